//! Compares two profiles: in all, by stack, by function and by thread. Idle threads are left out of both.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::causes::{CauseSearch, ChangedCause, LOST, ScaledStack, amounts, exceeds_noise, smallest_change};
use super::noise::{RESOLUTION, SIGNIFICANT};
use crate::internal::analysis::{Breakdown, Cost, FunctionIndex, IdleWaits, significant_depth};
use crate::internal::recording::{FrameKind, Recording, Selection, View, WHOLE_PROCESS, Weight};

/// A cost before and after, in nanoseconds or bytes. The one before is scaled by [`ProfileComparison::scale`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CostChange {
    pub before: f64,
    pub after: f64,
    pub is_noise: bool,
}

pub(crate) struct FunctionChange {
    /// A side that has the function, and its index in that side's breakdown.
    pub found_in: (usize, FunctionIndex),
    pub own: CostChange,
    /// With its callees, before and after.
    pub totals: [f64; 2],
}

pub(crate) struct ProfileComparison<'a> {
    pub views: [View<'a>; 2],
    pub breakdowns: [Breakdown; 2],
    /// What the costs before were multiplied by, to make the profiles equally long. `None` if totals are compared.
    pub scale: Option<f64>,
    pub total: CostChange,
    pub causes: Vec<ChangedCause<'a>>,
    /// In each list, changes beyond noise come first, and then the larger ones.
    pub functions: Vec<FunctionChange>,
    pub threads: Vec<(String, CostChange)>,
}

impl CostChange {
    pub fn change(&self) -> f64 {
        self.after - self.before
    }

    /// Infinite if the cost before was 0.
    pub fn percent(&self) -> f64 {
        if self.after == self.before { 0.0 } else { (self.after / self.before - 1.0) * 100.0 }
    }

    /// Each side is a cost, and the variance of its sampling error.
    fn new([(before, before_variance), (after, after_variance)]: [(f64, f64); 2]) -> Self {
        let chance = SIGNIFICANT * (before_variance + after_variance).sqrt();
        Self { before, after, is_noise: (after - before).abs() <= chance.max(RESOLUTION * before) }
    }

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.is_noise.cmp(&other.is_noise).then(other.change().abs().total_cmp(&self.change().abs()))
    }
}

impl<'a> ProfileComparison<'a> {
    /// Both recordings must be profiles that have `weight`.
    pub fn new(recordings: [&'a Recording; 2], weight: Weight) -> Self {
        let views = recordings.map(|recording| View { weight: Some(weight), ..View::of(recording) });
        let [before, after] = IdleWaits::find_in_both(&views, weight);
        let breakdowns =
            [(&views[0], before), (&views[1], after)].map(|(view, idle)| Breakdown::leaving_out(view, weight, idle));
        // A command does a fixed amount of work however long that takes, and bytes in use are a level and not a flow.
        let is_command = |it: &&Recording| it.about().profile.as_ref().is_some_and(|it| !it.command.is_empty());
        let [before_ns, after_ns] = recordings.map(|recording| recording.total().duration_ns().max(1) as f64);
        let scale = (!recordings.iter().all(is_command) && weight != Weight::Heap).then(|| after_ns / before_ns);
        let scales = [scale.unwrap_or(1.0), 1.0];

        let (mut stacks, mut by_thread) = (Vec::new(), BTreeMap::<&str, Vec<ScaledStack>>::new());
        for (side, recording) in recordings.into_iter().enumerate() {
            let times = recording.total().stacks(&Selection { function: Some(WHOLE_PROCESS), range: None, weight });
            for time in times.iter().filter(|time| !breakdowns[side].set_apart.contains(time.place)) {
                let depth = significant_depth(recording.stack(time.place.stack), &time.place.activity);
                let frames = &recording.stacks()[time.place.stack as usize][..depth];
                let stack = ScaledStack::new(side, frames, time, scales[side], scales[side]);
                stacks.push(stack);
                by_thread.entry(&time.place.thread).or_default().push(stack);
            }
        }
        let compare = |stacks: &[ScaledStack]| {
            let [before, after] = amounts(stacks);
            let is_tiny = (after - before).abs() <= RESOLUTION * before;
            CostChange { before, after, is_noise: is_tiny || !exceeds_noise(after - before, stacks) }
        };
        let mut threads: Vec<_> = by_thread.iter().map(|(name, stacks)| (name.to_string(), compare(stacks))).collect();
        threads.sort_by(|left, right| left.1.order(&right.1));
        let causes = CauseSearch::new(recordings).find(&stacks, smallest_change(&stacks, [0.0; 2]), false);
        let functions = functions(recordings, &breakdowns, scales);
        Self { views, breakdowns, scale, total: compare(&stacks), causes, functions, threads }
    }

    pub fn weight(&self) -> Weight {
        self.breakdowns[1].weight
    }
}

/// Matches functions by name. A function is left out if it has no cost of its own on either side.
fn functions(recordings: [&Recording; 2], breakdowns: &[Breakdown; 2], scales: [f64; 2]) -> Vec<FunctionChange> {
    let mut indexes = FxHashMap::<(&str, bool), [Option<FunctionIndex>; 2]>::default();
    for (side, breakdown) in breakdowns.iter().enumerate() {
        for (index, function) in breakdown.functions.iter().enumerate() {
            let is_kernel = recordings[side].frames()[function.frame as usize].kind == FrameKind::Kernel;
            indexes.entry((&function.name, is_kernel)).or_default()[side] = Some(index);
        }
    }
    // For each side: how much a function's cost would grow if it had its share of the lost stacks. A change within
    // that much is noise.
    let unseen = breakdowns.each_ref().map(|breakdown| {
        let lost = breakdown.functions.iter().find(|it| it.name == LOST).map_or(0, |it| it.own.amount);
        lost as f64 / breakdown.all.amount.saturating_sub(lost).max(1) as f64
    });
    let compare = |indexes: [Option<FunctionIndex>; 2]| {
        let sides = [0, 1].map(|side| indexes[side].map(|index| &breakdowns[side].functions[index]));
        let own = [0, 1].map(|side| {
            let (Cost { amount, .. }, variance) = sides[side].map(|it| (it.own, it.own_variance)).unwrap_or_default();
            (
                amount as f64 * scales[side],
                (variance + (amount as f64 * unseen[side] / SIGNIFICANT).powi(2)) * scales[side].powi(2),
            )
        });
        let totals = [0, 1].map(|side| sides[side].map_or(0, |function| function.total) as f64 * scales[side]);
        let found_in = [1, 0].into_iter().find_map(|side| Some((side, indexes[side]?)))?;
        own.iter().any(|(amount, _)| *amount > 0.0).then(|| FunctionChange {
            found_in,
            own: CostChange::new(own),
            totals,
        })
    };
    let mut functions: Vec<_> = indexes.into_values().filter_map(compare).collect();
    functions.sort_by(|left, right| left.own.order(&right.own).then(left.found_in.cmp(&right.found_in)));
    functions
}
