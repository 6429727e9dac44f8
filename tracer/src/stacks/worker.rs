//! The worker thread, which names stacks and attributes them to calls. It is separate because reading debug info can
//! take seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use rustc_hash::FxHashSet;
use tracer_common::events::{Freed, WaitEnd};

use super::attribution::{Attribution, CallKey, CallTag, SampleValues, StackKey};
use super::group_folding::GroupFolding;
use super::history::{FollowedWaker, Party};
use super::namer::Namer;
use super::profile::ProfileSamples;
use super::quota::{memory_weight, time_weight};
use super::unwind::StackTrace;
use super::waits::{Sink, Waits};
use crate::internal::recording::{
    Activity, Call, Frame, FrameId, FunctionId, GroupKey, GroupedSample, Listed, Note, OpenCall, SUSPENDED, Wait,
    WaitKind,
};

/// One unwound stack from the kernel, not yet named.
pub struct RawSample {
    /// The thread or goroutine; for a waker, the one that it woke. For an allocation, the block's address.
    pub owner: u64,
    /// When the stack was taken; for a waker, when the wait began. For an allocation, the block's size.
    pub time: u64,
    /// For a timer's sample, nanoseconds. Otherwise, how many waits or allocations the sample stands for. It is 0 for
    /// a stack that only tells what a waker was doing.
    pub weight: u64,
    pub pid: u32,
    pub thread: String,
    /// `None` if the stack was lost.
    pub trace: Option<StackTrace>,
    pub tags: Vec<CallTag>,
}

/// How often and how long the async calls of one bucket and group were suspended at one await.
pub struct Suspensions {
    pub bucket: u16,
    pub is_outermost: bool,
    pub group: Option<GroupKey>,
    pub count: u64,
    pub sum_ns: u64,
}

/// Where an open call waits.
pub enum WaitPlace {
    Blocked(StackTrace),
    /// The frames of an async call's awaits.
    Suspended(Vec<Frame>),
}

/// A call that began before the trace, with its thread's stack.
#[derive(Clone)]
pub(crate) struct EarlierCall {
    pub call: OpenCall,
    pub is_blocked: bool,
    pub trace: StackTrace,
}

pub enum Job {
    Running(RawSample),
    Waiting(RawSample),
    Waking(RawSample),
    /// Who has ended the wait that a thread or goroutine began at some time.
    WokenBy(u64, u64, FollowedWaker),
    /// Likewise, who had the CPU for which it waited; `None` if the CPU was idle.
    QueuedBehind(u64, u64, Option<Party>),
    /// The values of the call that a thread or goroutine is in.
    Values(u64, String),
    /// A profile follows goroutines, so it is to leave out the waits of Go's runtime itself.
    HideGoRuntime,
    Resumed(WaitEnd),
    /// In a profile, a long wait that has not ended, with its length so far.
    StillWaiting(WaitEnd),
    Allocated(RawSample),
    Freed(Freed),
    /// A function, and the frames of a stack of its awaits.
    Suspended(FunctionId, Vec<Frame>, Vec<Suspensions>),
    Rejected(CallKey),
    /// A call ended. `listed` is set if the update is to list it.
    Ended {
        call: CallKey,
        latency_ns: u64,
        group: Option<GroupKey>,
        listed: Option<Box<Listed<Call>>>,
    },
    /// The calls from before the trace that the next batch is to list.
    Earlier(Vec<EarlierCall>),
    /// Requests a [`SampleBatch`]. `shown` are the open calls to list, with their stacks if they are blocked.
    TakeBatch {
        open: FxHashSet<CallKey>,
        shown: Vec<(Listed<OpenCall>, Option<WaitPlace>)>,
        is_last: bool,
    },
}

/// The worker's contribution to an update.
#[derive(Default)]
pub(crate) struct SampleBatch {
    pub frames: Vec<Frame>,
    pub stacks: Vec<Vec<FrameId>>,
    pub samples: Vec<GroupedSample>,
    pub calls: Vec<Listed<Call>>,
    pub open_calls: Vec<Listed<OpenCall>>,
}

struct Worker {
    /// The start of the trace.
    origin_ns: u64,
    namer: Namer,
    attribution: Attribution,
    /// Set only in a profile.
    profile: Option<ProfileSamples>,
    waits: Waits,
    calls: Vec<Listed<Call>>,
    groups: GroupFolding,
    earlier: Vec<EarlierCall>,
}

impl Job {
    /// Roughly how much memory the job takes.
    pub fn bytes(&self) -> usize {
        let trace = match self {
            Self::Running(raw) | Self::Waiting(raw) | Self::Waking(raw) | Self::Allocated(raw) => raw.trace.as_ref(),
            Self::Ended { listed: Some(listed), .. } => return 256 + listed.values.footprint(),
            Self::Values(_, values) => return 256 + values.len(),
            _ => None,
        };
        256 + trace_bytes(trace)
    }

    /// The weight, in samples, of the stacks that the job names.
    fn weight(&self) -> u32 {
        match self {
            Self::Resumed(wait) | Self::StillWaiting(wait) => time_weight(wait.blocked_ns + wait.runqueue_ns),
            Self::Allocated(raw) => memory_weight(raw.time.saturating_mul(raw.weight)),
            _ => 1,
        }
    }
}

pub fn trace_bytes(trace: Option<&StackTrace>) -> usize {
    trace.map_or(0, |trace| size_of_val(&trace.user[..]) + size_of_val(&trace.kernel[..]))
}

/// `backlog` counts the bytes of the jobs that are waiting.
pub fn run(
    namer: Namer,
    origin_ns: u64,
    is_profile: bool,
    batches: Receiver<Vec<Job>>,
    backlog: Arc<AtomicUsize>,
    results: Sender<SampleBatch>,
) {
    let mut worker = Worker {
        origin_ns,
        namer,
        attribution: Attribution::default(),
        profile: is_profile.then(ProfileSamples::default),
        waits: Waits::default(),
        calls: Vec::new(),
        groups: GroupFolding::default(),
        earlier: Vec::new(),
    };
    for job in batches.into_iter().flatten() {
        backlog.fetch_sub(job.bytes(), Ordering::Relaxed);
        if worker.handle(job).is_some_and(|batch| results.send(batch).is_err()) {
            return;
        }
    }
}

impl Worker {
    fn handle(&mut self, job: Job) -> Option<SampleBatch> {
        self.namer.weight = Some(job.weight());
        match job {
            Job::Running(RawSample { owner, time, weight, thread, trace, tags, .. }) => {
                if !tags.is_empty() || self.profile.is_some() {
                    let key = StackKey { stack: self.namer.stack(trace.as_ref()), activity: Activity::OnCpu, thread };
                    let values = SampleValues { count: 1, events: 1, weight };
                    let start_ns = time.saturating_sub(self.origin_ns);
                    let sample = Wait { start_ns, duration_ns: weight, activity: Activity::OnCpu, stack: key.stack };
                    self.attribution.add(&tags, &key, values, Some(&sample));
                    self.profile.iter_mut().for_each(|profile| profile.add(key.clone(), values));
                }
                if let Some(trace) = trace.filter(|_| self.profile.is_none()) {
                    self.waits.history.add_sample(owner, time, trace);
                }
            }
            Job::Waiting(wait) => self.waits.begin(wait),
            Job::Waking(waker) => self.waits.wake(waker),
            Job::WokenBy(owner, start, waker) => self.waits.name_waker(owner, start, waker),
            Job::QueuedBehind(owner, start, holder) => self.waits.name_holder(owner, start, holder),
            Job::Values(owner, values) => self.waits.add_values(owner, values),
            Job::HideGoRuntime => self.profile.as_mut()?.hides_go_runtime = true,
            Job::Resumed(end) => {
                let wait = self.waits.end(end)?;
                match &mut self.profile {
                    Some(profile) => profile.resumed(&mut self.namer, &wait.stack, wait.wakeup.as_deref(), &end),
                    None => self.waits.remember(&wait),
                }
                if !wait.stack.tags.is_empty() {
                    self.with_waits(|waits, sink| waits.count(wait, sink));
                }
            }
            Job::StillWaiting(so_far) => {
                self.profile.as_mut()?.still_waiting(&mut self.namer, self.waits.ongoing(&so_far)?, so_far);
            }
            Job::Allocated(raw) => self.profile.as_mut()?.allocated(&mut self.namer, raw),
            Job::Freed(Freed { pid, address, .. }) => self.profile.as_mut()?.freed(pid, address),
            Job::Suspended(function, frames, all) => {
                let activity = Activity::Blocked { kind: WaitKind::Other, waker: None };
                let key = StackKey { stack: self.namer.of_frames(frames), activity, thread: SUSPENDED.to_owned() };
                for Suspensions { bucket, is_outermost, group, count, sum_ns } in all {
                    let values = SampleValues { count, events: count, weight: sum_ns };
                    self.attribution.add_ended(function, (bucket, group), (key.clone(), is_outermost), values);
                }
            }
            Job::Rejected(call) => {
                self.with_waits(|waits, sink| waits.end_call(call, sink));
                self.attribution.forget(call);
            }
            Job::Ended { call, latency_ns, group, listed } => {
                self.with_waits(|waits, sink| waits.end_call(call, sink));
                let waits = self.attribution.end(call, latency_ns, group);
                self.calls.extend(listed.map(|it| Listed { call: Call { waits, ..it.call }, values: it.values }));
            }
            Job::Earlier(calls) => self.earlier = calls,
            Job::TakeBatch { open, shown, is_last } => return Some(self.take_batch(&open, shown, is_last)),
        }
        None
    }

    fn with_waits(&mut self, work: impl FnOnce(&mut Waits, &mut Sink)) {
        let Self { waits, namer, attribution, origin_ns, .. } = self;
        work(waits, &mut Sink { namer, attribution, origin_ns: *origin_ns });
    }

    fn take_batch(
        &mut self,
        open: &FxHashSet<CallKey>,
        shown: Vec<(Listed<OpenCall>, Option<WaitPlace>)>,
        is_last: bool,
    ) -> SampleBatch {
        self.with_waits(|waits, sink| waits.end_calls_but((!is_last).then_some(open), sink));
        self.attribution.drop_unwound_calls(open);
        if is_last {
            self.attribution.finish();
        }
        let with_stack = |(Listed { call, values }, trace): (Listed<OpenCall>, Option<WaitPlace>)| {
            self.namer.weight = Some(time_weight(call.age_ns));
            let blocked_in = trace.map(|place| match place {
                WaitPlace::Blocked(trace) => self.namer.stack(Some(&trace)),
                WaitPlace::Suspended(frames) => self.namer.of_frames(frames),
            });
            Listed { call: OpenCall { blocked_in, ..call }, values }
        };
        let later: Vec<_> = shown.into_iter().map(with_stack).collect();
        let with_note = |EarlierCall { call, is_blocked, trace }| {
            self.namer.weight = Some(time_weight(call.age_ns));
            let (stack, note) = (self.namer.stack(Some(&trace)), self.namer.note(Note::Earlier { is_blocked }));
            Listed::plain(OpenCall { blocked_in: Some(self.namer.catalog.extended(stack, note)), ..call })
        };
        let open_calls = std::mem::take(&mut self.earlier).into_iter().map(with_note).chain(later).collect();
        let mut samples = self.attribution.take();
        if let Some(profile) = &mut self.profile {
            samples.iter_mut().for_each(|(sample, _)| sample.outermost = false);
            samples.extend(profile.take().map(|sample| (sample, None)));
        }
        // An allocation was folded when it was made, so that its free is counted under the same key.
        let times = samples.iter_mut().filter(|(it, _)| !matches!(it.activity, Activity::Allocated | Activity::Freed));
        for (sample, group) in times {
            let weight = time_weight(sample.weight).max(sample.count.try_into().unwrap_or(u32::MAX));
            self.namer.fold(sample, weight);
            group.take_if(|group| !self.groups.keeps(sample, group, weight));
        }
        let (frames, stacks) = self.namer.take_new();
        SampleBatch { frames, stacks, samples, calls: std::mem::take(&mut self.calls), open_calls }
    }
}
