//! Where a function's calls spend the time that they have gained or lost.

use super::causes::{CauseSearch, ChangedCause, ScaledStack, amounts, exceeds_noise, smallest_change};
use super::{Comparison, GroupPair, Measure, Pair};
use crate::internal::analysis::{Cohort, from_function};
use crate::internal::recording::{Bucket, LatencyRange, Selection, State, WaitKind, Weight};

/// The mean call before and after, and the causes of the difference.
pub(crate) struct ExtraTime<'a> {
    /// The calls that are compared; all of them if there is no range.
    pub range: Option<LatencyRange>,
    pub mean_ns: [u64; 2],
    pub causes: Vec<ChangedCause<'a>>,
    /// The time in the mean call that no stack accounts for, if its change is large enough to be a cause.
    pub unsampled_ns: Option<[u64; 2]>,
}

/// Explains the changes of many functions, and matches the recordings' frames only once.
pub(crate) struct Explainer<'c, 'a> {
    comparison: &'c Comparison<'a>,
    search: CauseSearch<'a>,
    range: Option<LatencyRange>,
}

impl<'c, 'a> Explainer<'c, 'a> {
    /// With a `range`, only those calls are compared.
    pub fn new(comparison: &'c Comparison<'a>, range: Option<LatencyRange>) -> Self {
        Self { comparison, search: CauseSearch::new(comparison.recordings), range }
    }

    /// `None` if the latency is within noise, or a side has no call to compare. If only the tail has changed, the
    /// slowest 1% of each side are compared.
    pub fn explain(&self, pair: &Pair) -> Option<ExtraTime<'a>> {
        let has_changed = |measures: &[Measure]| {
            measures.iter().any(|&measure| pair.change(measure).is_some_and(|change| !change.is_noise))
        };
        let range = match self.range {
            Some(range) => Some(range),
            None if has_changed(&[Measure::Mean, Measure::OnCpu, Measure::Runqueue, Measure::Blocked]) => None,
            None if has_changed(&[Measure::P99, Measure::P999]) => Some(LatencyRange::TAIL),
            None if has_changed(&[Measure::P50, Measure::P90]) => Some(LatencyRange::TYPICAL),
            None => return None,
        };
        let is_split = self.comparison.is_split();
        let [before, after] = [0, 1].map(|side| self.mean_call(pair, side, range, is_split));
        let ((before_ns, before), (after_ns, after)) = before.zip(after)?;
        let has_stacks = is_split || self.comparison.recordings.iter().all(|it| it.about().sample_hz > 0);
        let stacks = if has_stacks { [before, after].concat() } else { Vec::new() };

        let (mean_ns, sampled_ns) = ([before_ns, after_ns], amounts(&stacks));
        let unsampled_ns = [0, 1].map(|side| (mean_ns[side] as f64 - sampled_ns[side]).max(0.0));
        let smallest = smallest_change(&stacks, unsampled_ns);
        let unseen = unsampled_ns[1] - unsampled_ns[0];
        let is_cause = has_stacks && unseen.abs() >= smallest && (is_split || exceeds_noise(unseen, &stacks));
        let causes = self.search.find(&stacks, smallest, is_split);
        Some(ExtraTime { range, mean_ns, causes, unsampled_ns: is_cause.then(|| unsampled_ns.map(|ns| ns as u64)) })
    }

    /// One side's mean latency, and its stacks, each with its time in the mean call.
    fn mean_call(
        &self,
        pair: &Pair,
        side: usize,
        range: Option<LatencyRange>,
        is_split: bool,
    ) -> Option<(u64, Vec<ScaledStack<'a>>)> {
        let recording = self.comparison.recordings[side];
        let (period, range) = (recording.total(), range.unwrap_or_default());
        // If only one side has its waits, they would all look new, or all gone.
        let weight = if is_split { Weight::Wall } else { Weight::Cpu };
        let (mut calls, mut times) = (Bucket::default(), Vec::new());
        for &id in &pair.sides[side].ids {
            calls.add(&period.tally(id).latency.within(&period.resolve(id, &range)));
            let selection = Selection { function: Some(id), range: Some(range), weight };
            times.extend(recording.times_to_explain(period, &selection));
        }
        let (mean_ns, scales, per_call) = (calls.mean_ns()?, Cohort::scales(&calls, &times), 1.0 / calls.count as f64);
        let mut stacks = Vec::new();
        for time in &times {
            let frames = from_function(recording, time.function, time.place.stack);
            stacks.push(ScaledStack::new(
                side,
                frames,
                time,
                scales[State::from(&time.place.activity).part()],
                per_call,
            ));
        }
        // The split is exact, so a part of it in which no sample fell still counts.
        let split = calls.split();
        let parts = [
            (State::OnCpu, split.on_cpu_ns),
            (State::RunQueue, split.runqueue_ns),
            (State::Blocked(WaitKind::Other), split.blocked_ns),
        ];
        for (state, ns) in parts.into_iter().filter(|(_, ns)| is_split && *ns > 0) {
            if stacks.iter().all(|stack| stack.state.part() != state.part()) {
                let amount = ns as f64 * per_call;
                stacks.push(ScaledStack { side, state, frames: &[], amount, events: 0.0, samples: 0, waker: None });
            }
        }
        Some((mean_ns, stacks))
    }
}

/// What one group adds to the change of its function's mean, in nanoseconds. Both parts of all groups sum to that change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GroupEffect {
    /// The group's share of the calls, before and after.
    pub shares: [f64; 2],
    /// Because its own calls got slower or faster.
    pub of_latency_ns: f64,
    /// Because there are more or fewer of them, and they are slower or faster than the mean call was.
    pub of_mix_ns: f64,
}

impl GroupEffect {
    /// `None` if the function has no calls on one side.
    pub fn new(pair: &Pair, group: &GroupPair) -> Option<Self> {
        let [whole, own] = [&pair.sides, &group.sides].map(|sides| sides.each_ref().map(|it| it.tally.latency.total()));
        let mean_ns = |calls: Bucket| (calls.count > 0).then(|| calls.sum_ns as f64 / calls.count as f64);
        let (whole_ns, _) = mean_ns(whole[0]).zip(mean_ns(whole[1]))?;
        let shares = [0, 1].map(|side| own[side].count as f64 / whole[side].count as f64);
        // A group that is new or gone has changed only the mix.
        let before_ns = mean_ns(own[0]).or(mean_ns(own[1]))?;
        let after_ns = mean_ns(own[1]).unwrap_or(before_ns);
        Some(Self {
            shares,
            of_latency_ns: shares[1] * (after_ns - before_ns),
            of_mix_ns: (shares[1] - shares[0]) * (before_ns - whole_ns),
        })
    }

    pub fn total_ns(&self) -> f64 {
        self.of_latency_ns + self.of_mix_ns
    }
}
