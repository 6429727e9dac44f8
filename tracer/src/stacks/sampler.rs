//! Turns the ring buffer's events into samples: unwinds each stack, and queues it for the worker thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tracer_common::events::{
    CPU_STACK, CallEnd, EnclosingCall, FREED, Freed, HEAP_STACK, OtherThread, WAIT_STACK, WAKER, WaitEnd,
};
use tracer_common::records;
use tracer_common::site::Site;

use super::attribution::{CallTag, call_key};
use super::blocked::blocked_in;
use super::copy::StackCopy;
use super::history::{FollowedWaker, Party};
use super::namer::Namer;
use super::ongoing_waits::wait_so_far;
use super::titles::Titles;
use super::unwind::{Location, Unwinder};
use super::worker::{self, EarlierCall, Job, RawSample, SampleBatch, Suspensions, WaitPlace};
use crate::internal::capture::{OpenCalls, StackEvent, StackTops, thread_name};
use crate::internal::names::is_c_runtime;
use crate::internal::recording::{Call, CallValues, Frame, FunctionId, GroupKey, Listed, OpenCall};

/// While the worker's queue holds this much, further stacks are dropped and only their weight is kept.
const BACKLOG_BYTES: usize = 16 << 20;

/// The stack of a younger open call is not read: if it is blocked, that is only by chance.
const BLOCKED_AGE_NS: u64 = 1_000_000;
/// The most open calls whose stacks are read for one update.
const MAX_BLOCKED: usize = 16;

/// An open call that an update lists, with its stack of awaits if it is suspended.
type ShownCall<'a> = (&'a records::Call, Listed<OpenCall>, Option<Vec<Frame>>);

pub struct Sampler {
    pub unwinder: Unwinder,
    tops: StackTops,
    period_ns: u64,
    unsent: Vec<Job>,
    job_sender: mpsc::Sender<Vec<Job>>,
    backlog: Arc<AtomicUsize>,
    results: mpsc::Receiver<SampleBatch>,
    /// How many batches have been requested from the worker and not yet received.
    outstanding: usize,
    open_calls: Vec<Listed<OpenCall>>,
    lost: u64,
    /// Present in a profile of several processes.
    titles: Option<Titles>,
}

impl Sampler {
    /// `period_ns` is the sampling timer's period. Times in the samples are relative to `origin_ns`.
    pub fn new(unwinder: Unwinder, tops: StackTops, period_ns: u64, origin_ns: u64, is_profile: bool) -> Result<Self> {
        let ((job_sender, job_receiver), (result_sender, results)) = (mpsc::channel(), mpsc::channel());
        let backlog = Arc::<AtomicUsize>::default();
        let (shared, with_libc) = (backlog.clone(), unwinder.pinned().any(|binary| is_c_runtime(binary.name())));
        let thread = std::thread::Builder::new().name("names".into());
        thread
            .spawn(move || {
                worker::run(Namer::new(with_libc), origin_ns, is_profile, job_receiver, shared, result_sender)
            })
            .context("can't start a thread")?;
        let (unsent, open_calls) = (Vec::new(), Vec::new());
        Ok(Self {
            unwinder,
            tops,
            period_ns,
            unsent,
            job_sender,
            backlog,
            results,
            outstanding: 0,
            open_calls,
            lost: 0,
            titles: None,
        })
    }

    /// From now, samples have their process's title in place of its name, if it has given itself one.
    pub(crate) fn use_titles(&mut self) {
        self.titles = Some(Titles::default());
    }

    pub(super) fn queue(&mut self, mut job: Job) {
        if let Some(titles) = &mut self.titles
            && let Job::Running(raw) | Job::Waiting(raw) | Job::Waking(raw) | Job::Allocated(raw) = &mut job
        {
            titles.rename(raw.pid, &mut raw.thread);
        }
        self.backlog.fetch_add(job.bytes(), Ordering::Relaxed);
        self.unsent.push(job);
    }

    /// Handles a stack event. `function` maps the BPF programs' index of a function to its id.
    pub fn stack(&mut self, event: StackEvent, function: impl Fn(u32) -> Option<FunctionId>) {
        let StackEvent { head, calls, copy } = event;
        let has_room = self.backlog.load(Ordering::Relaxed) < BACKLOG_BYTES;
        let is_own = matches!(head.kind, CPU_STACK | WAIT_STACK) && head.weight > 0;
        self.lost += u64::from(copy.is_some() && !has_room);
        let copy =
            copy.filter(|_| has_room).map(|(detail, bytes)| StackCopy::from_event(head.pid, detail, calls, bytes));
        let unwound = copy.as_ref().map(|copy| (copy, self.unwinder.unwind(copy)));
        let is_threads_own = |copy: &StackCopy| copy.base == 0 && copy.registers.sp() != 0;
        if let Some((_, unwound)) = unwound.as_ref().filter(|(copy, it)| is_threads_own(copy) && !it.is_fiber) {
            // A Go thread runs on many stacks, so it has no single stack top to learn.
            let is_go = matches!(unwound.trace.user.last(), Some(Location::Code(binary, _)) if binary.is_go());
            self.tops.learn(head.tid, (!unwound.trace.is_truncated && !is_go).then_some(unwound.last_sp));
        }
        let is_inside = |call: &&EnclosingCall| unwound.as_ref().is_none_or(|(copy, it)| it.is_inside(copy, call));
        let tags = if is_own { call_tags(head.owner, calls.iter().filter(is_inside), function) } else { Vec::new() };
        let (thread, trace) = (thread_name(&head.thread_name), unwound.map(|(_, unwound)| unwound.trace));
        let raw =
            RawSample { owner: head.owner, time: head.time, weight: head.weight, pid: head.pid, thread, trace, tags };
        self.queue(match head.kind {
            CPU_STACK => Job::Running(RawSample { weight: head.weight * self.period_ns, ..raw }),
            WAIT_STACK => Job::Waiting(raw),
            HEAP_STACK => Job::Allocated(raw),
            _ => Job::Waking(raw),
        });
    }

    /// Handles the news of who has ended a wait, or has had the CPU.
    pub(crate) fn other_thread(&mut self, event: &OtherThread) {
        let party =
            Party { pid: event.pid, name: thread_name(&event.name), title: thread_name(&event.title), values: None };
        self.queue(match event.kind {
            WAKER => {
                let waker = FollowedWaker { party, owner: event.other, known_since: event.known_since };
                Job::WokenBy(event.owner, event.start, waker)
            }
            _ => Job::QueuedBehind(event.owner, event.start, (event.other != 0).then_some(party)),
        });
    }

    pub(crate) fn thread_values(&mut self, owner: u64, values: &CallValues) {
        values.shown_text().into_iter().for_each(|text| self.queue(Job::Values(owner, text)));
    }

    pub fn wait_ended(&mut self, end: WaitEnd) {
        self.queue(Job::Resumed(end));
    }

    /// Adds the time that a function's async calls were suspended in this stack of awaits.
    pub(crate) fn suspended(&mut self, function: FunctionId, frames: Vec<Frame>, all: Vec<Suspensions>) {
        self.queue(Job::Suspended(function, frames, all));
    }

    pub fn freed(&mut self, block: Freed) {
        self.queue(Job::Freed(block));
    }

    pub(crate) fn free_all(&mut self, pid: u32) {
        self.freed(Freed { kind: FREED, pid, address: Freed::EVERYTHING });
    }

    /// Handles the end of a call. Its samples get its `group`. A `listed` call comes back in a later batch, with its
    /// waits filled in.
    pub(crate) fn end_call(&mut self, end: &CallEnd, group: Option<GroupKey>, listed: Option<Listed<Call>>) {
        let (call, listed) = (call_key(end.owner, end.start, end.flags), listed.map(Box::new));
        self.queue(Job::Ended { call, latency_ns: end.latency_ns, group, listed });
    }

    /// Drops the samples of a call that `--where` has rejected as it ended.
    pub(crate) fn forget_call(&mut self, end: &CallEnd) {
        self.queue(Job::Rejected(call_key(end.owner, end.start, end.flags)));
    }

    /// Sends the queued jobs to the worker. Call it after each read of the ring buffer.
    pub fn flush(&mut self) {
        if !self.unsent.is_empty() {
            // If the worker has failed, `receive` reports that.
            let _ = self.job_sender.send(std::mem::take(&mut self.unsent));
        }
    }

    /// How many stacks were dropped since the last call, because they came faster than they could be named.
    pub fn take_lost(&mut self) -> u64 {
        std::mem::take(&mut self.lost)
    }

    /// Counts the waits that are still under way when the trace stops.
    pub fn cut_waits(&mut self, open: &[records::Call], kernel: &OpenCalls, stopped_at: u64) {
        for thread in open.iter().filter_map(|call| kernel.thread(call.thread.get(), call.owner.get())) {
            wait_so_far(thread, stopped_at).into_iter().for_each(|wait| self.wait_ended(wait));
        }
    }

    /// Leaves the waits of Go's runtime itself out of a profile.
    pub(crate) fn hide_go_runtime(&mut self) {
        self.queue(Job::HideGoRuntime);
    }

    /// Has the next batch list these calls too.
    pub(crate) fn list_earlier(&mut self, calls: Vec<EarlierCall>) {
        self.queue(Job::Earlier(calls));
    }

    /// Requests a batch from the worker, and returns what is ready within `timeout`; the rest comes with a later batch.
    /// `None` requests the last batch and waits for everything. `shown` are the `open` calls that the update lists,
    /// oldest first.
    pub(crate) fn take_batch(
        &mut self,
        open: &[records::Call],
        shown: Vec<ShownCall>,
        kernel: &OpenCalls,
        timeout: Option<Duration>,
    ) -> Result<SampleBatch> {
        let with_trace = |(rank, (record, call, awaits)): (usize, (_, Listed<OpenCall>, Option<_>))| {
            let is_notable = rank < MAX_BLOCKED && call.age_ns >= BLOCKED_AGE_NS;
            let mut blocked = || is_notable.then(|| blocked_in(&mut self.unwinder, record, open, kernel))?;
            (call, awaits.map(WaitPlace::Suspended).or_else(|| blocked().map(WaitPlace::Blocked)))
        };
        let shown = shown.into_iter().enumerate().map(with_trace).collect();
        let open = open.iter().map(|call| call_key(call.owner.get(), call.start.get(), call.flags.get())).collect();
        self.queue(Job::TakeBatch { open, shown, is_last: timeout.is_none() });
        self.flush();
        self.outstanding += 1;
        self.receive(timeout)
    }

    /// Whether the worker still owes a batch.
    pub(crate) fn is_behind(&self) -> bool {
        self.outstanding > 0
    }

    /// Merges the requested batches that arrive within `timeout`. `None` waits for all of them.
    pub(crate) fn receive(&mut self, timeout: Option<Duration>) -> Result<SampleBatch> {
        let (deadline, mut all) = (timeout.map(|timeout| Instant::now() + timeout), SampleBatch::default());
        while self.outstanding > 0 {
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            let batch = match self.results.recv_timeout(left) {
                Ok(batch) => batch,
                Err(mpsc::RecvTimeoutError::Timeout) => break,
                Err(mpsc::RecvTimeoutError::Disconnected) => bail!("naming stacks failed; --hz 0 traces without them"),
            };
            self.outstanding -= 1;
            all.frames.extend(batch.frames);
            all.stacks.extend(batch.stacks);
            all.samples.extend(batch.samples);
            all.calls.extend(batch.calls);
            self.open_calls = batch.open_calls;
        }
        Ok(SampleBatch { open_calls: self.open_calls.clone(), ..all })
    }
}

/// Returns a tag for each of `calls` that is counted, outermost first.
pub(super) fn call_tags<'a>(
    owner: u64,
    calls: impl Iterator<Item = &'a EnclosingCall>,
    function: impl Fn(u32) -> Option<FunctionId>,
) -> Vec<CallTag> {
    let (mut tags, mut parent) = (Vec::<CallTag>::new(), None);
    let mut calls: Vec<_> = calls.collect();
    calls.sort_unstable_by_key(|call| call.start);
    calls.dedup_by_key(|call| call.start);
    for (at, call) in calls.iter().enumerate() {
        let (has, key) = (|flag: u32| call.flags & flag != 0, call_key(owner, call.start, call.flags));
        // A span may have been abandoned unseen, so it leaves its samples to a later one that may have taken its place.
        let may_replace = |later: &&EnclosingCall| {
            later.function == call.function && (has(records::Call::KEYED_BY_THREAD) || later.frame == call.frame)
        };
        let is_replaced = call.is_span() && calls[at + 1..].iter().any(may_replace);
        if let Some(function) = function(call.function).filter(|_| has(Site::COUNTED.into())) {
            tags.push(CallTag {
                call: key,
                function,
                is_outermost: tags.iter().all(|outer| outer.is_recursive),
                is_recursive: is_replaced || tags.iter().any(|outer| outer.function == function && !outer.is_recursive),
                decided_by: has(records::Call::PROVISIONAL).then(|| parent.unwrap_or(key)),
            });
        }
        if has(Site::PARENT.into()) {
            parent = Some(key);
        }
    }
    tags
}
