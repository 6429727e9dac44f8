//! Why a function's slow calls are slow: how they differ from its typical calls.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::causes::{CauseFinder, SampledStack, split_notes};
use super::from_function;
use crate::internal::recording::{
    Bound, Bucket, Frame, FunctionId, GoWait, Latency, LatencyRange, Moment, Note, SUSPENDED, Selection, StackTime,
    State, View, WaitNotes, Waker, Weight,
};

/// With fewer samples, a share can be off by twenty points.
pub const ENOUGH_SAMPLES: u64 = 30;
const MOST_CAUSES: usize = 4;
/// A branch with this share of some time stands for all of that time.
pub const NEARLY_ALL: f64 = 0.9;

#[derive(Clone, Debug)]
pub struct Explanation<'a> {
    pub function: FunctionId,
    pub slow: Cohort,
    pub typical: Cohort,
    /// The causes that add most to a slow call come first. If the range takes in the typical calls, the largest do.
    pub causes: Vec<Cause<'a>>,
}

/// The calls in a range of latencies.
#[derive(Clone, Debug)]
pub struct Cohort {
    pub range_ns: RangeInclusive<u64>,
    pub calls: Bucket,
    pub samples: u64,
    /// The CPU time that the samples add up to. For async calls it includes the time suspended, which is known too.
    pub sampled_cpu_ns: u64,
}

#[derive(Clone, Debug)]
pub struct Cause<'a> {
    pub state: State,
    /// From the traced function down, each with the share of this cause's time that passes through it. After
    /// them come markers for why a goroutine waits and who had the CPU, and then where the wakers' chains end.
    pub frames: Vec<(&'a Frame, f64)>,
    /// The cause is the rest of the last frame's time, after larger causes below that frame were split off.
    pub is_remainder: bool,
    /// The cause's share of the slow calls' time.
    pub share: f64,
    /// The cause's time in the mean slow call, and in the mean typical call.
    pub slow_ns: u64,
    pub typical_ns: u64,
    pub samples: u64,
    /// The waker that ended most of the wait, and its share of the wait. Its stack starts with its heaviest chain.
    pub waker: Option<(&'a Waker, f64)>,
}

impl<'a> Cause<'a> {
    /// The frames of its own stack.
    pub(crate) fn stack(&self) -> &[(&'a Frame, f64)] {
        self.frames.split(|(frame, _)| Note::of(frame).is_some()).next().unwrap_or_default()
    }

    /// [`Self::stack`] without the shares.
    pub(crate) fn stack_frames(&self) -> Vec<&'a Frame> {
        self.stack().iter().map(|&(frame, _)| frame).collect()
    }

    pub(crate) fn notes(&self) -> WaitNotes<'a> {
        WaitNotes::of(self.frames.iter().map(|&(frame, _)| frame).take_while(|frame| !is_meanwhile(frame)))
    }

    /// What the last waker of each heavy chain was doing, with the share of the wait that leads there. The first is the
    /// end of the chain of [`Self::waker`].
    pub(crate) fn chain_ends(&self) -> Vec<(Option<State>, Moment<'a>, f64)> {
        let mut ends: Vec<(_, Moment, _)> = Vec::new();
        for &(frame, share) in &self.frames {
            match (Note::of(frame), ends.last_mut()) {
                (Some(Note::Meanwhile(state)), _) => ends.push((state, Moment::default(), share)),
                (Some(Note::Go(wait)), Some((_, moment, _))) => moment.go_wait = Some(wait),
                (None, Some((_, moment, _))) => moment.frames.push(frame),
                _ => {}
            }
        }
        ends
    }
}

fn is_meanwhile(frame: &Frame) -> bool {
    matches!(Note::of(frame), Some(Note::Meanwhile(_)))
}

impl<'a> Explanation<'a> {
    /// Compares the view's range, or the slowest 1%, with the middle half of the calls. `None` if no call is in range.
    pub fn new(view: &View<'a>, function: FunctionId) -> Option<Self> {
        Self::of_stacks(view, function, |_| true)
    }

    /// Like [`Self::new`], with the causes in those stacks only that pass the test.
    pub(super) fn of_stacks(
        view: &View<'a>,
        function: FunctionId,
        passes: impl Fn(&mut dyn Iterator<Item = &Frame>) -> bool,
    ) -> Option<Self> {
        let mut paths = BTreeMap::<(State, Option<GoWait>), Vec<SampledStack>>::new();
        let mut cohort = |range: LatencyRange, is_slow: bool| {
            let selection = Selection { function: Some(function), range: Some(range), weight: Weight::Wall };
            let times = view.recording.times_to_explain(view.period, &selection);
            let cohort = Cohort::new(view, function, range, &times);
            let scales = Cohort::scales(&cohort.calls, &times);
            for time in times.iter().filter(|time| passes(&mut view.recording.stack(time.place.stack))) {
                let state = State::from(&time.place.activity);
                let per_call_ns = time.weight as f64 * scales[state.part()];
                let (frames, notes) =
                    split_notes(view.recording, from_function(view.recording, function, time.place.stack));
                let go_wait = WaitNotes::of(notes.iter().map(|&id| &view.recording.frames()[id as usize])).go_wait;
                paths.entry((state, go_wait)).or_default().push(SampledStack {
                    frames,
                    notes,
                    slow_ns: if is_slow { per_call_ns } else { 0.0 },
                    typical_ns: if is_slow { 0.0 } else { per_call_ns },
                    samples: if is_slow { time.count } else { 0 },
                    waker: time.place.activity.waker(),
                });
            }
            cohort
        };
        let slow = cohort(view.range.unwrap_or_else(|| slow_range(&view.period.tally(function).latency)), true);
        let typical = cohort(LatencyRange::TYPICAL, false);
        let mut finder =
            CauseFinder { recording: view.recording, call_ns: slow.calls.mean_ns()?.max(1) as f64, causes: Vec::new() };
        paths.into_iter().for_each(|((state, _), paths)| finder.divide(state, paths, 0));
        let mut causes = finder.causes;
        // Calls that take in the typical ones differ from those only by chance, so their time itself ranks the causes.
        let is_slower = slow.range_ns.start() > typical.range_ns.start();
        causes
            .sort_by_key(|cause| i128::from(if is_slower { cause.typical_ns } else { 0 }) - i128::from(cause.slow_ns));
        // Only causes that repeat a state are dropped, so that every state stays in sight.
        while causes.len() > MOST_CAUSES {
            let is_second = |&at: &usize| causes[..at].iter().any(|larger| larger.state == causes[at].state);
            let Some(least) = (0..causes.len()).rfind(is_second) else { break };
            causes.remove(least);
        }
        Some(Self { function, slow, typical, causes })
    }
}

/// The range of slow calls: the slowest 1%, or the whole peak if that 1% is the top of a narrow, separate peak. Within
/// such a peak, a few percent of latency decide which calls are in the 1%, and that could hide one of two causes that
/// take equally long.
pub fn slow_range(latency: &Latency) -> LatencyRange {
    let from_ns = *LatencyRange::TAIL.resolve(latency).start();
    let foot_ns = from_ns / 4 * 3;
    let (peak, valley) = (latency.within(&(foot_ns..=u64::MAX)).count, latency.within(&(from_ns / 2..=foot_ns)).count);
    let lowest =
        latency.buckets().iter().map(|(index, _)| tracer_common::buckets::bounds(*index)).find(|it| it.1 >= foot_ns);
    match lowest {
        Some((low_ns, _)) if peak <= latency.count() / 10 && valley <= peak / 10 => {
            LatencyRange { low: Some(Bound::Nanoseconds(low_ns)), high: None }
        }
        _ => LatencyRange::TAIL,
    }
}

impl Cohort {
    fn new(view: &View, function: FunctionId, range: LatencyRange, times: &[StackTime]) -> Self {
        let range_ns = view.period.resolve(function, &range);
        let calls = view.period.tally(function).latency.within(&range_ns);
        let samples = times.iter().map(|time| time.count).fold(0, u64::saturating_add);
        let suspended = times.iter().filter(|time| time.place.thread == SUSPENDED).map(|time| time.weight);
        Self {
            range_ns,
            calls,
            samples,
            sampled_cpu_ns: suspended.fold(sampled_ns(times)[0] as u64, u64::saturating_add),
        }
    }

    /// For each [`State::part`], the factor that turns a sample's weight into time in the mean of `calls`.
    pub fn scales(calls: &Bucket, times: &[StackTime]) -> [f64; 3] {
        // The time split is exact and samples are not. So where the split is known, samples only apportion each of its
        // parts.
        let (split, sampled_ns) = (calls.split(), sampled_ns(times));
        let scales = match split.unknown_ns {
            0 => [(split.on_cpu_ns, 0), (split.runqueue_ns, 1), (split.blocked_ns, 2)]
                .map(|(exact_ns, part)| exact_ns as f64 / sampled_ns[part].max(1.0)),
            _ => [(calls.sum_ns as f64 / sampled_ns.iter().sum::<f64>().max(1.0)).min(1.0); 3],
        };
        scales.map(|scale| scale / calls.count.max(1) as f64)
    }
}

fn sampled_ns(times: &[StackTime]) -> [f64; 3] {
    let mut sampled_ns = [0.0; 3];
    times.iter().for_each(|time| sampled_ns[State::from(&time.place.activity).part()] += time.weight as f64);
    sampled_ns
}
