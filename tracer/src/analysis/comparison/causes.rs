//! Finds the stacks in which two recordings differ.
//!
//! Both sides' stacks are laid over each other by their functions' names. From the leaves up, a subtree becomes a cause
//! once the change that no cause below it explains is large, and more than sampling would make by chance.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::noise::SIGNIFICANT;
use crate::internal::analysis::{Cause, NEARLY_ALL};
use crate::internal::names::bare_name;
use crate::internal::recording::{Frame, FrameId, FrameKind, Recording, StackTime, State, Waker};

/// A cause holds at least this share of all the change,
const SMALLEST_OF_CHANGE: f64 = 0.12;
/// and at least this share of the larger side.
const SMALLEST_OF_WHOLE: f64 = 0.01;
/// What is left of a state is a cause at this fraction of that size, since a state says much by itself.
const SMALLEST_REST: f64 = 0.4;
/// The only frame of a sample whose stack could not be copied.
pub(super) const LOST: &str = "[lost]";
const MANY_CAUSES: usize = 3;
/// Frames below this depth are not compared, which bounds the recursion.
const DEEPEST: usize = 256;

/// A subtree of the call tree whose cost has changed.
pub(crate) struct ChangedCause<'a> {
    /// The recording that the frames and the waker belong to: the one in which the cause costs more.
    pub side: usize,
    /// Its `typical_ns` is the cost before, and its `slow_ns` the cost after. Its `share` is of all the change.
    pub cause: Cause<'a>,
    /// The number of waits or allocations, before and after, scaled as the cost is.
    pub events: [f64; 2],
}

impl ChangedCause<'_> {
    pub fn amounts(&self) -> [u64; 2] {
        [self.cause.typical_ns, self.cause.slow_ns]
    }

    pub fn change(&self) -> f64 {
        self.cause.slow_ns as f64 - self.cause.typical_ns as f64
    }
}

/// One side's samples of one stack, scaled to what is compared: the mean call, or a profile of the same length.
#[derive(Clone, Copy)]
pub(super) struct ScaledStack<'a> {
    pub side: usize,
    pub state: State,
    pub frames: &'a [FrameId],
    pub amount: f64,
    pub events: f64,
    pub samples: u64,
    pub waker: Option<&'a Waker>,
}

impl<'a> ScaledStack<'a> {
    pub fn new(side: usize, frames: &'a [FrameId], time: &StackTime<'a>, amount_scale: f64, event_scale: f64) -> Self {
        Self {
            side,
            state: State::from(&time.place.activity),
            frames,
            amount: time.weight as f64 * amount_scale,
            events: time.events as f64 * event_scale,
            samples: time.count,
            waker: time.place.activity.waker(),
        }
    }
}

pub(super) fn amounts(stacks: &[ScaledStack]) -> [f64; 2] {
    sums(stacks, |stack| stack.amount)
}

fn sums(stacks: &[ScaledStack], figure: impl Fn(&ScaledStack) -> f64) -> [f64; 2] {
    let mut sums = [0.0; 2];
    stacks.iter().for_each(|stack| sums[stack.side] += figure(stack));
    sums
}

fn change(stacks: &[ScaledStack]) -> f64 {
    let [before, after] = amounts(stacks);
    after - before
}

/// Samples are taken to be Poisson, with equal weights within a stack.
fn variance(stacks: &[ScaledStack]) -> f64 {
    stacks.iter().map(|stack| stack.amount.powi(2) / stack.samples.max(1) as f64).sum()
}

/// Whether sampling alone would seldom make a difference of `change` in these stacks.
pub(super) fn exceeds_noise(change: f64, stacks: &[ScaledStack]) -> bool {
    change.abs() > SIGNIFICANT * variance(stacks).sqrt()
}

/// The smallest change that is worth naming. `unsampled` is the cost before and after that has no stacks.
///
/// Time in the run queue does not count here. It follows the machine's other load, and would hide the program's own
/// changes on a busy host.
pub(super) fn smallest_change(stacks: &[ScaledStack], unsampled: [f64; 2]) -> f64 {
    let by_state = by_state(stacks);
    let own = by_state.iter().filter(|(state, _)| **state != State::RunQueue);
    let parts = own.map(|(_, stacks)| amounts(stacks)).chain([unsampled]);
    let changed: f64 = parts.clone().map(|[before, after]| (after - before).abs()).sum();
    let [before, after] = [0, 1].map(|side| parts.clone().map(|part| part[side]).sum::<f64>());
    (SMALLEST_OF_CHANGE * changed).max(SMALLEST_OF_WHOLE * before.max(after)).max(1.0)
}

fn by_state<'a>(stacks: &[ScaledStack<'a>]) -> BTreeMap<State, Vec<ScaledStack<'a>>> {
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    stacks.iter().for_each(|stack| by_state.entry(stack.state).or_default().push(*stack));
    by_state
}

fn is_stripped(frame: &Frame) -> bool {
    frame.name.contains("+0x")
}

pub(super) struct CauseSearch<'a> {
    recordings: [&'a Recording; 2],
    /// For each side, by frame: a number that frames of the same function share on both sides.
    functions: [Vec<u32>; 2],
}

/// The search within one state.
struct Walk<'s, 'a> {
    search: &'s CauseSearch<'a>,
    /// The cost of the whole state, before and after.
    amounts: [f64; 2],
    smallest: f64,
    /// The variance that one more sample on each side would add. It keeps a side with few samples from reading as zero.
    least_variance: f64,
    causes: Vec<ChangedCause<'a>>,
}

impl<'a> CauseSearch<'a> {
    pub fn new(recordings: [&'a Recording; 2]) -> Self {
        let names = recordings.map(|it| it.frames().iter().map(|frame| &*frame.name).collect::<FxHashSet<_>>());
        let (mut by_function, mut by_name) = (FxHashMap::default(), FxHashMap::default());
        let functions = [0, 1].map(|side| {
            let number = |frame: &'a Frame| {
                let is_kernel = frame.kind == FrameKind::Kernel;
                *by_name.entry((&*frame.name, is_kernel)).or_insert_with(|| {
                    // A stripped function is named by its address, which another build changes.
                    let has_moved = is_stripped(frame) && !names[1 - side].contains(&*frame.name);
                    let function = if has_moved { String::new() } else { bare_name(&frame.name) };
                    let next = by_function.len() as u32;
                    *by_function.entry((function, is_kernel)).or_insert(next)
                })
            };
            recordings[side].frames().iter().map(number).collect()
        });
        Self { recordings, functions }
    }

    /// The causes of at least `smallest`, the largest change first. `is_exact` says that each state's total was
    /// measured and not sampled, so that its change needs no test.
    pub fn find(&self, stacks: &[ScaledStack<'a>], smallest: f64, is_exact: bool) -> Vec<ChangedCause<'a>> {
        let mut causes = Vec::new();
        for (state, mut stacks) in by_state(stacks) {
            self.spread_lost(&mut stacks);
            let [amounts, samples] = [amounts(&stacks), sums(&stacks, |stack| stack.samples as f64)];
            let least_variance = (0..2).map(|side| (amounts[side] / samples[side].max(1.0)).powi(2)).sum();
            let mut walk = Walk { search: self, amounts, smallest, least_variance, causes: Vec::new() };
            // A busy machine preempts a thread wherever it happens to be, so the stacks of that time say nothing.
            let rest = if state == State::RunQueue { stacks } else { walk.claim(stacks, 0) };
            if change(&rest).abs() >= SMALLEST_REST * smallest && (is_exact || walk.is_significant(&rest)) {
                walk.add(&rest, 0, !walk.causes.is_empty());
            }
            causes.append(&mut walk.causes);
        }
        let changed: f64 = causes.iter().map(|cause| cause.change().abs()).sum();
        causes.iter_mut().for_each(|it| it.cause.share = it.change().abs() / changed.max(1.0));
        causes.sort_by(|left, right| right.change().abs().total_cmp(&left.change().abs()));
        causes
    }

    /// Shares the cost of each side's lost stacks among its others. A side that lost more would otherwise look cheaper
    /// in every function.
    fn spread_lost(&self, stacks: &mut Vec<ScaledStack<'a>>) {
        let is_lost = |stack: &ScaledStack| stack.frames.len() == 1 && self.frame(stack, 0).name == LOST;
        let (all, seen) = (amounts(stacks), sums(stacks, |stack| if is_lost(stack) { 0.0 } else { stack.amount }));
        stacks.retain(|stack| !is_lost(stack) || seen[stack.side] == 0.0);
        for stack in stacks.iter_mut().filter(|stack| seen[stack.side] > 0.0) {
            stack.amount *= all[stack.side] / seen[stack.side];
        }
    }

    fn frame(&self, stack: &ScaledStack, depth: usize) -> &'a Frame {
        &self.recordings[stack.side].frames()[stack.frames[depth] as usize]
    }

    /// Groups stacks by their function at `depth`. Those that end above it come second.
    fn branches(&self, stacks: &[ScaledStack<'a>], depth: usize) -> (Vec<Vec<ScaledStack<'a>>>, Vec<ScaledStack<'a>>) {
        let (mut branches, mut ended) = (BTreeMap::<u32, Vec<_>>::new(), Vec::new());
        for stack in stacks {
            match stack.frames.get(depth).filter(|_| depth < DEEPEST) {
                Some(&frame) => branches.entry(self.functions[stack.side][frame as usize]).or_default().push(*stack),
                None => ended.push(*stack),
            }
        }
        (branches.into_values().collect(), ended)
    }

    /// The waker that ended most of the waits, and its share. The threads of a pool differ in name, so stacks decide.
    fn waker(&self, stacks: &[ScaledStack<'a>]) -> Option<(&'a Waker, f64)> {
        let mut by_functions = BTreeMap::<BTreeSet<&str>, (&Waker, f64)>::new();
        for (waker, stack) in stacks.iter().filter_map(|stack| Some((stack.waker?, stack))) {
            let frames = self.recordings[stack.side].stack(waker.stack).filter(|it| it.kind != FrameKind::Kernel);
            by_functions.entry(frames.map(|frame| &*frame.name).collect()).or_insert((waker, 0.0)).1 += stack.amount;
        }
        let (waker, amount) = by_functions.into_values().max_by(|left, right| left.1.total_cmp(&right.1))?;
        Some((waker, amount / amounts(stacks).iter().sum::<f64>().max(f64::MIN_POSITIVE)))
    }
}

impl<'a> Walk<'_, 'a> {
    fn is_significant(&self, stacks: &[ScaledStack]) -> bool {
        change(stacks).abs() > SIGNIFICANT * (variance(stacks) + self.least_variance).sqrt()
    }

    /// Finds the causes in stacks that share their first `depth` frames, and returns the stacks that belong to none.
    fn claim(&mut self, stacks: Vec<ScaledStack<'a>>, depth: usize) -> Vec<ScaledStack<'a>> {
        let (known, (branches, mut rest)) = (self.causes.len(), self.search.branches(&stacks, depth));
        for branch in branches {
            // Where a system call spends its time is a detail of one cause.
            let is_worth_a_look = amounts(&branch).iter().any(|amount| *amount >= self.smallest)
                && self.search.frame(&branch[0], depth).kind != FrameKind::Kernel;
            rest.extend(if is_worth_a_look { self.claim(branch, depth + 1) } else { branch });
        }
        // A stripped function is left to its nearest caller with a name, which says more.
        let is_named = depth > 0 && stacks.first().is_some_and(|it| !is_stripped(self.search.frame(it, depth - 1)));
        if is_named && change(&rest).abs() >= self.smallest && self.is_significant(&rest) {
            self.add(&rest, depth, self.causes.len() > known);
            rest.clear();
        }
        if is_named && self.has_changed_throughout(&stacks, &self.causes[known..]) {
            self.causes.truncate(known);
            self.add(&stacks, depth, false);
            rest.clear();
        }
        rest
    }

    /// Whether a subtree is one cause although it has many: it was a small part of the cheaper side, and all of it has
    /// grown, as when a function is given more to do.
    fn has_changed_throughout(&self, stacks: &[ScaledStack], causes: &[ChangedCause]) -> bool {
        let (all, amounts) = (change(stacks), amounts(stacks));
        let cheaper = usize::from(all < 0.0);
        causes.len() >= MANY_CAUSES
            && causes.iter().all(|cause| cause.change() * all > 0.0)
            && amounts[cheaper] <= all.abs()
            && amounts[cheaper] < self.amounts[cheaper] / 2.0
    }

    /// Adds a cause for stacks that share their first `shared` frames. Its frames go on below those for as long as one
    /// callee holds most of the change.
    fn add(&mut self, stacks: &[ScaledStack<'a>], shared: usize, has_causes_below: bool) {
        let (all, [before, after]) = (change(stacks), amounts(stacks));
        let (side, state) = (usize::from(all > 0.0), stacks[0].state);
        let of_side = |stacks: &[ScaledStack<'a>]| Vec::from_iter(stacks.iter().copied().filter(|it| it.side == side));
        let (mut frames, mut below) = (Vec::new(), stacks.to_vec());
        let deepest = if state == State::RunQueue { 0 } else { DEEPEST };
        while frames.len() < deepest {
            let (branches, _) = self.search.branches(&below, frames.len());
            let share = |branch: &[ScaledStack]| change(branch) / all;
            let Some(branch) = branches.into_iter().max_by(|left, right| share(left).total_cmp(&share(right))) else {
                break;
            };
            let is_all = amounts(&branch).iter().zip(amounts(&below)).all(|(part, whole)| *part >= NEARLY_ALL * whole);
            let heaviest = of_side(&branch).into_iter().max_by(|left, right| left.amount.total_cmp(&right.amount));
            let is_clear = share(&branch) >= 0.5 && (is_all || self.is_significant(&branch));
            let Some(heaviest) = heaviest.filter(|_| is_clear) else { break };
            frames.push((self.search.frame(&heaviest, frames.len()), share(&branch).min(1.0)));
            below = branch;
        }
        let cause = Cause {
            state,
            is_remainder: has_causes_below && frames.len() <= shared.max(1),
            frames,
            share: 0.0,
            slow_ns: after as u64,
            typical_ns: before as u64,
            samples: stacks.iter().map(|stack| stack.samples).fold(0, u64::saturating_add),
            waker: self.search.waker(&of_side(stacks)),
        };
        self.causes.push(ChangedCause { side, cause, events: sums(stacks, |stack| stack.events) });
    }
}
