//! The worker thread, which names stacks and attributes them to calls. It is separate because reading debug info can
//! take seconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::events::{Freed, WaitEnd};

use super::attribution::{Attribution, CallKey, CallTag, SampleValues, StackKey};
use super::group_folding::GroupFolding;
use super::namer::Namer;
use super::profile::ProfileSamples;
use super::quota::{memory_weight, time_weight};
use super::unwind::StackTrace;
use crate::internal::recording::{
    Activity, Call, Frame, FrameId, FunctionId, GroupKey, GroupedSample, Listed, OpenCall, SUSPENDED, Wait, WaitKind,
};

/// One unwound stack from the kernel, not yet named.
pub struct RawSample {
    /// The thread or goroutine; for a waker, the one that it woke. For an allocation, the block's address.
    pub owner: u64,
    /// When the stack was taken; for a waker, when the wait began. For an allocation, the block's size.
    pub time: u64,
    /// For a timer's sample, nanoseconds. Otherwise, how many waits or allocations the sample stands for.
    pub weight: u64,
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

pub enum Job {
    Running(RawSample),
    Waiting(RawSample),
    Waking(RawSample),
    Resumed(WaitEnd),
    /// In a profile, a long wait that has not ended, with its length so far.
    StillWaiting(WaitEnd),
    /// An allocation, and the id of its process.
    Allocated(RawSample, u32),
    Freed(Freed),
    /// A function, and the frames of a stack of its awaits.
    Suspended(FunctionId, Vec<Frame>, Vec<Suspensions>),
    /// A call ended. `listed` is set if the update is to list it.
    Rejected(CallKey),
    Ended {
        call: CallKey,
        latency_ns: u64,
        group: Option<GroupKey>,
        listed: Option<Box<Listed<Call>>>,
    },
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
    /// The stack that each thread or goroutine waits in, and its waker's stack. Either can arrive first.
    waits: FxHashMap<u64, RawSample>,
    wakers: FxHashMap<u64, RawSample>,
    calls: Vec<Listed<Call>>,
    groups: GroupFolding,
}

impl Job {
    /// Roughly how much memory the job takes.
    pub fn bytes(&self) -> usize {
        let trace = match self {
            Self::Running(raw) | Self::Waiting(raw) | Self::Waking(raw) | Self::Allocated(raw, _) => raw.trace.as_ref(),
            Self::Ended { listed: Some(listed), .. } => return 256 + listed.values.footprint(),
            _ => None,
        };
        256 + trace.map_or(0, |trace| size_of_val(&trace.user[..]) + size_of_val(&trace.kernel[..]))
    }

    /// The weight, in samples, of the stacks that the job names.
    fn weight(&self) -> u32 {
        match self {
            Self::Resumed(wait) | Self::StillWaiting(wait) => time_weight(wait.blocked_ns + wait.runqueue_ns),
            Self::Allocated(raw, _) => memory_weight(raw.time.saturating_mul(raw.weight)),
            _ => 1,
        }
    }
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
        waits: FxHashMap::default(),
        wakers: FxHashMap::default(),
        calls: Vec::new(),
        groups: GroupFolding::default(),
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
            Job::Running(RawSample { weight, thread, trace, tags, .. }) => {
                let key = StackKey { stack: self.namer.stack(trace.as_ref()), activity: Activity::OnCpu, thread };
                let values = SampleValues { count: 1, events: 1, weight };
                self.attribution.add(&tags, &key, values, None);
                self.profile.iter_mut().for_each(|profile| profile.add(key.clone(), values));
            }
            Job::Waiting(wait) => drop(self.waits.insert(wait.owner, wait)),
            Job::Waking(waker) => {
                if self.wakers.get(&waker.owner).is_none_or(|known| known.time != waker.time) {
                    self.wakers.insert(waker.owner, waker);
                }
            }
            Job::Resumed(end) => {
                let waker = self.wakers.remove(&end.owner).filter(|waker| waker.time == end.start);
                if let Some(wait) = self.waits.remove(&end.owner).filter(|wait| wait.time == end.start) {
                    if let Some(profile) = &mut self.profile {
                        profile.resumed(&mut self.namer, &wait, waker.as_ref(), &end);
                    }
                    if !wait.tags.is_empty() {
                        self.add_wait(wait, waker, &end);
                    }
                }
            }
            Job::StillWaiting(so_far) => {
                let wait = self.waits.get(&so_far.owner).filter(|wait| wait.time == so_far.start)?;
                self.profile.as_mut()?.still_waiting(&mut self.namer, wait, so_far);
            }
            Job::Allocated(raw, pid) => self.profile.as_mut()?.allocated(&mut self.namer, pid, raw),
            Job::Freed(Freed { pid, address, .. }) => self.profile.as_mut()?.freed(pid, address),
            Job::Suspended(function, frames, all) => {
                let activity = Activity::Blocked { kind: WaitKind::Other, waker: None };
                let key = StackKey { stack: self.namer.of_frames(frames), activity, thread: SUSPENDED.to_owned() };
                for Suspensions { bucket, is_outermost, group, count, sum_ns } in all {
                    let values = SampleValues { count, events: count, weight: sum_ns };
                    self.attribution.add_ended(function, (bucket, group), (key.clone(), is_outermost), values);
                }
            }
            Job::Rejected(call) => self.attribution.forget(call),
            Job::Ended { call, latency_ns, group, listed } => {
                let waits = self.attribution.end(call, latency_ns, group);
                self.calls.extend(listed.map(|it| Listed { call: Call { waits, ..it.call }, values: it.values }));
            }
            Job::TakeBatch { open, shown, is_last } => return Some(self.take_batch(&open, shown, is_last)),
        }
        None
    }

    /// A wait is blocked until the wake-up, and in the run queue from then on.
    fn add_wait(&mut self, wait: RawSample, waker: Option<RawSample>, end: &WaitEnd) {
        let stack = self.namer.stack(wait.trace.as_ref());
        let blocked = (end.blocked_ns > 0).then(|| Activity::Blocked {
            kind: self.namer.wait_kind(wait.trace.as_ref(), waker.as_ref().and_then(|waker| waker.trace.as_ref())),
            waker: waker.map(|waker| self.namer.waker(waker.trace.as_ref(), &waker.thread)),
        });
        let queued = (end.runqueue_ns > 0).then_some(Activity::RunQueue);
        let (mut start_ns, mut count) = (wait.time.saturating_sub(self.origin_ns), 1);
        for (activity, duration_ns) in [(blocked, end.blocked_ns), (queued, end.runqueue_ns)] {
            let Some(activity) = activity else { continue };
            let key = StackKey { stack, activity: activity.clone(), thread: wait.thread.clone() };
            // Both parts share one stack copy, so only the first part counts the copy.
            let count = std::mem::take(&mut count);
            let values =
                SampleValues { count, events: count * wait.weight, weight: duration_ns.saturating_mul(wait.weight) };
            self.attribution.add(&wait.tags, &key, values, Some(&Wait { start_ns, duration_ns, activity, stack }));
            start_ns += duration_ns;
        }
    }

    fn take_batch(
        &mut self,
        open: &FxHashSet<CallKey>,
        shown: Vec<(Listed<OpenCall>, Option<WaitPlace>)>,
        is_last: bool,
    ) -> SampleBatch {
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
        let open_calls = shown.into_iter().map(with_stack).collect();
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
