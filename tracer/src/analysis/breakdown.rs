//! A profile added up by function, by call, by source line and by thread.
//!
//! CPU time counts as the self cost of the frame that ran. Every wait and allocation ends in the same few library
//! functions, so those count as the self cost of the program's own innermost frame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::NEARLY_ALL;
use super::blame::{is_own_code, significant_depth};
use super::idle::IdleWaits;
use crate::internal::names::bare_name;
use crate::internal::recording::{
    Activity, Frame, FrameId, FrameKind, Selection, StackId, StackTime, State, View, WHOLE_PROCESS, Weight,
};

/// An index into [`Breakdown::functions`].
pub type FunctionIndex = usize;

/// Amounts are nanoseconds or bytes, as the weight says.
#[derive(Clone, Debug, Default)]
pub struct Breakdown {
    pub weight: Weight,
    pub all: Cost,
    pub samples: u64,
    /// The time in waits that last about the whole period, as those of idle threads do.
    pub idle: u64,
    /// Unsorted. Overloads and instances of one name count as one function.
    pub functions: Vec<FunctionCost>,
    /// The cost of each edge of the call graph, by caller and callee.
    calls: FxHashMap<(FunctionIndex, FunctionIndex), u64>,
    /// The cost by each stack's innermost source line in the program's own code, the costliest first.
    pub lines: Vec<(FrameId, FunctionIndex, Cost)>,
    pub threads: Vec<ThreadCost>,
    /// The costliest first. Stacks with the same functions are merged.
    pub stacks: Vec<(StackId, Cost)>,
    pub states: BTreeMap<State, u64>,
    /// The waits that [`Breakdown::without_idle`] has left out of every other field.
    pub(crate) set_apart: IdleWaits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub amount: u64,
    /// The number of waits or allocations, estimated from the samples.
    pub events: u64,
}

#[derive(Clone, Debug)]
pub struct FunctionCost {
    /// Without parameters or generic arguments.
    pub name: String,
    /// One of the function's frames; one that is not inlined, if there is any.
    pub frame: FrameId,
    pub own: Cost,
    /// The cost of all stacks that contain the function. A recursion counts once.
    pub total: u64,
    /// The cost that timing this function would catch first: its own, that of code inlined into it, and that of the
    /// libraries it calls.
    pub timeable: u64,
    /// The part of `timeable` that is in idle waits; see [`Breakdown::idle`].
    idle: u64,
    /// The variance of the sampling error in `own.amount`.
    pub(crate) own_variance: f64,
    pub is_own_code: bool,
}

#[derive(Clone, Debug)]
pub struct ThreadCost {
    pub name: String,
    pub cost: Cost,
    /// The cost on a CPU, in the run queue and blocked, indexed by [`State::part`].
    pub parts: [u64; 3],
    /// The function with the most own cost.
    pub chiefly: Option<FunctionIndex>,
}

impl Cost {
    fn add(&mut self, time: &StackTime) {
        self.amount = self.amount.saturating_add(time.weight);
        self.events = self.events.saturating_add(time.events);
    }
}

fn grow(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// A source file, a line number, and the function that the line is in.
type SourceLine<'a> = (Option<&'a str>, Option<u32>, FunctionIndex);

#[derive(Default)]
struct BreakdownBuilder<'a> {
    breakdown: Breakdown,
    by_frame: FxHashMap<FrameId, FunctionIndex>,
    by_full_name: FxHashMap<(&'a str, bool), FunctionIndex>,
    by_name: FxHashMap<(String, bool), FunctionIndex>,
    /// By function: the number of the last stack that counted it, so that a recursion counts once.
    seen_in: Vec<usize>,
    calls: FxHashMap<(FunctionIndex, FunctionIndex), (u64, usize)>,
    lines: FxHashMap<SourceLine<'a>, (FrameId, FunctionIndex, Cost)>,
    threads: BTreeMap<&'a str, (ThreadCost, FxHashMap<FunctionIndex, u64>)>,
    stacks: FxHashMap<Vec<FunctionIndex>, (StackId, Cost)>,
}

impl Breakdown {
    pub fn new(view: &View, weight: Weight) -> Self {
        Self::leaving_out(view, weight, IdleWaits::default())
    }

    /// Leaves out the time in which threads only wait for work.
    pub(crate) fn without_idle(view: &View, weight: Weight) -> Self {
        Self::leaving_out(view, weight, IdleWaits::find(view, weight))
    }

    pub(super) fn leaving_out(view: &View, weight: Weight, set_apart: IdleWaits) -> Self {
        let mut times = view.period.stacks(&Selection { function: Some(WHOLE_PROCESS), range: None, weight });
        times.retain(|time| !set_apart.contains(time.place));
        // Sort, so that ties and each function's representative frame come out the same in every run.
        times.sort_by_key(|time| (Reverse(time.weight), time.place.stack));
        let mut builder = BreakdownBuilder::default();
        (1..).zip(&times).for_each(|(number, time)| builder.add(view, time, number));
        Self { weight, set_apart, ..builder.finish() }
    }

    /// Whether idle threads were set apart, and hardly anything is left: under a hundredth of one thread's time.
    pub(crate) fn is_all_idle(&self, view: &View) -> bool {
        !self.set_apart.waits.is_empty() && self.all.amount < view.period.duration_ns() / 100
    }

    pub fn share(&self, amount: u64) -> f64 {
        amount as f64 / self.all.amount.max(1) as f64
    }

    /// The functions for which `amount` is not 0, the costliest first.
    pub fn ranked(&self, amount: impl Fn(&FunctionCost) -> u64) -> Vec<FunctionIndex> {
        let mut ranked: Vec<FunctionIndex> =
            (0..self.functions.len()).filter(|&it| amount(&self.functions[it]) > 0).collect();
        ranked.sort_by_key(|&it| (Reverse(amount(&self.functions[it])), Reverse(self.functions[it].total)));
        ranked
    }

    /// The function that is most worth timing. Idle waits do not count, since a call that always waits would never be
    /// seen to end.
    pub fn hottest(&self) -> Option<&FunctionCost> {
        let timeable = self.ranked(|function| function.timeable).into_iter().map(|it| &self.functions[it]);
        timeable.min_by_key(|function| Reverse(function.timeable - function.idle))
    }

    /// For each function, its callers and its callees, the costliest first. Each comes with the cost of the stacks that
    /// contain that call.
    pub fn neighbours(&self) -> Vec<[Vec<(FunctionIndex, u64)>; 2]> {
        let mut neighbours = vec![[Vec::new(), Vec::new()]; self.functions.len()];
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_unstable_by_key(|&(pair, amount)| (Reverse(amount), pair));
        for (&(caller, callee), &amount) in calls {
            neighbours[callee][0].push((caller, amount));
            neighbours[caller][1].push((callee, amount));
        }
        neighbours
    }
}

impl<'a> BreakdownBuilder<'a> {
    fn function_index(&mut self, frames: &'a [Frame], id: FrameId) -> FunctionIndex {
        *self.by_frame.entry(id).or_insert_with(|| {
            let (frame, functions) = (&frames[id as usize], &mut self.breakdown.functions);
            let is_kernel = frame.kind == FrameKind::Kernel;
            let function = *self.by_full_name.entry((&frame.name, is_kernel)).or_insert_with(|| {
                let bare =
                    Some(bare_name(&frame.name)).filter(|bare| !bare.is_empty() && frame.kind != FrameKind::Marker);
                *self.by_name.entry((bare.unwrap_or_else(|| frame.name.clone()), is_kernel)).or_insert_with_key(
                    |(name, _)| {
                        let (name, is_own_code) = (name.clone(), is_own_code(frame, name));
                        functions.push(FunctionCost {
                            name,
                            frame: id,
                            own: Cost::default(),
                            total: 0,
                            timeable: 0,
                            idle: 0,
                            own_variance: 0.0,
                            is_own_code,
                        });
                        self.seen_in.push(0);
                        functions.len() - 1
                    },
                )
            });
            if frames[functions[function].frame as usize].kind == FrameKind::Inline {
                functions[function].frame = id;
            }
            function
        })
    }

    /// Adds one stack. `number` must be unique to the stack, and not 0.
    fn add(&mut self, view: &View<'a>, time: &StackTime<'a>, number: usize) {
        let (frames, key) = (view.recording.frames(), time.place);
        let ids = &view.recording.stacks()[key.stack as usize];
        let ids = &ids[..significant_depth(view.recording.stack(key.stack), &key.activity)];
        let path: Vec<FunctionIndex> = ids.iter().map(|&id| self.function_index(frames, id)).collect();
        let (breakdown, state) = (&mut self.breakdown, State::from(&key.activity));
        breakdown.all.add(time);
        grow(&mut breakdown.samples, time.count);
        grow(breakdown.states.entry(state).or_default(), time.weight);

        for &function in path.iter().filter(|&&it| std::mem::replace(&mut self.seen_in[it], number) != number) {
            grow(&mut breakdown.functions[function].total, time.weight);
        }
        for pair in path.windows(2).filter(|pair| pair[0] != pair[1]) {
            let (amount, seen_in) = self.calls.entry((pair[0], pair[1])).or_default();
            if std::mem::replace(seen_in, number) != number {
                grow(amount, time.weight);
            }
        }

        let last_own = |is_wanted: fn(&Frame) -> bool| {
            let steps = ids.iter().copied().zip(path.iter().copied());
            steps
                .rev()
                .find(|&(id, function)| breakdown.functions[function].is_own_code && is_wanted(&frames[id as usize]))
        };
        let blamed = last_own(|_| true).filter(|_| key.activity != Activity::OnCpu).map(|(_, function)| function);
        let timeable = last_own(|frame| frame.kind == FrameKind::User && frame.symbol.is_some());
        if let Some((id, function)) = last_own(|frame| frame.source_file.is_some() && frame.line.is_some()) {
            let frame = &frames[id as usize];
            let key = (frame.source_file.as_deref(), frame.line, function);
            self.lines.entry(key).or_insert((id, function, Cost::default())).2.add(time);
        }
        let is_idle = matches!(key.activity, Activity::Blocked { .. })
            && (time.weight / time.events.max(1)) as f64 >= NEARLY_ALL * view.period.duration_ns() as f64;
        let idle = if is_idle { time.weight } else { 0 };
        grow(&mut breakdown.idle, idle);
        if let Some((_, function)) = timeable {
            grow(&mut breakdown.functions[function].idle, idle);
            grow(&mut breakdown.functions[function].timeable, time.weight);
        }
        let (thread, by_function) = self.threads.entry(&key.thread).or_insert_with(|| {
            let name = key.thread.clone();
            (ThreadCost { name, cost: Cost::default(), parts: [0; 3], chiefly: None }, FxHashMap::default())
        });
        thread.cost.add(time);
        grow(&mut thread.parts[state.part()], time.weight);
        if let Some(owner) = blamed.or(path.last().copied()) {
            breakdown.functions[owner].own.add(time);
            breakdown.functions[owner].own_variance += (time.weight as f64).powi(2) / time.count.max(1) as f64;
            grow(by_function.entry(owner).or_default(), time.weight);
        }
        self.stacks.entry(path).or_insert((key.stack, Cost::default())).1.add(time);
    }

    fn finish(self) -> Breakdown {
        let mut breakdown = self.breakdown;
        breakdown.calls = self.calls.into_iter().map(|(pair, (amount, _))| (pair, amount)).collect();
        breakdown.lines = self.lines.into_values().collect();
        breakdown.lines.sort_unstable_by_key(|&(frame, _, cost)| (Reverse(cost.amount), frame));
        breakdown.stacks = self.stacks.into_values().collect();
        breakdown.stacks.sort_unstable_by_key(|&(stack, cost)| (Reverse(cost.amount), stack));
        let threads = self.threads.into_values().map(|(thread, by_function)| {
            let chiefly = by_function.into_iter().max_by_key(|&(function, amount)| (amount, Reverse(function)));
            ThreadCost { chiefly: chiefly.map(|(function, _)| function), ..thread }
        });
        breakdown.threads = threads.collect();
        breakdown.threads.sort_by_key(|thread| Reverse(thread.cost.amount));
        breakdown
    }
}
