//! Counts a profile's waits that are still under way.
//!
//! A thread may wait for the whole profile, so a long wait is counted bit by bit while it lasts. Every long wait is
//! counted, whether or not the kernel sampled it. Otherwise one long wait could be weighted as hundreds.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::events::{FirstRun, WaitEnd};
use tracer_common::records::Thread;
use tracer_common::waits::LONG_WAIT_NS;

use super::goroutines::GoProcess;
use super::snapshot::{off_cpu_stacks, snapshot};
use super::worker::{Job, RawSample};
use super::{Sampler, StackTrace, Unwinder};
use crate::internal::capture::{EarlierWaits, Inspector, OpenCalls};
use crate::internal::recording::ThreadState;

pub struct OngoingWaits {
    inspector: Inspector,
    origin_ns: u64,
    /// The threads that were blocked at the start and have not run since. Their waits use the thread id as `owner`.
    blocked_since_start: FxHashSet<u32>,
    /// Where to enter the waits from before the start, so that `mutex` learns who ends them.
    earlier_waits: Option<EarlierWaits>,
}

/// The thread's current wait, as if it ended at `now_ns`.
pub fn wait_so_far(thread: &Thread, now_ns: u64) -> Option<WaitEnd> {
    let (owner, start) = (thread.owner.get(), Some(thread.left_at.get()).filter(|start| (1..now_ns).contains(start))?);
    let woken_at = Some(thread.woken_at.get()).filter(|it| (start..now_ns).contains(it)).unwrap_or(now_ns);
    Some(WaitEnd { kind: 0, _padding: 0, owner, start, blocked_ns: woken_at - start, runqueue_ns: now_ns - woken_at })
}

/// Marks a wait as copied after user space has read its stack, so that the BPF programs report its waker and its end.
/// Returns false if the wait is already over.
pub(super) fn mark_copied(thread: &Thread, wait: &WaitEnd) -> bool {
    let copied = thread.copied_wait.get();
    thread.left_at.get() == wait.start && thread.copied_wait.replace(copied, wait.start)
}

/// The job for a wait whose stack user space has read.
fn waiting(pid: u32, thread: String, trace: Option<StackTrace>, owner: u64, time: u64) -> Job {
    Job::Waiting(RawSample { owner, time, weight: 1, pid, thread, trace, tags: Vec::new() })
}

/// A parked goroutine is on no thread, so it goes by the name of its process.
pub(crate) fn process_name(pid: u32) -> String {
    crate::internal::proc::status(pid).map(|status| status.name).unwrap_or_default()
}

/// The thread's name and the stack of those of a process's threads and goroutines that stay still, by their owner.
pub(super) fn waiting_stacks<'a>(
    inspector: &Inspector,
    unwinder: &mut Unwinder,
    pid: u32,
    records: impl Iterator<Item = &'a Thread>,
) -> Result<FxHashMap<u64, (String, Option<StackTrace>)>> {
    let (goroutines, threads): (Vec<_>, Vec<_>) = records.partition(|it| it.goroutine.get() != 0);
    let owners: FxHashMap<u32, u64> = threads.iter().map(|it| (it.tid.get(), it.owner.get())).collect();
    let listed = inspector.list(pid)?;
    let (found, _) = off_cpu_stacks(inspector, unwinder, pid, owners.keys().filter_map(|tid| listed.get(tid)))?;
    let mut stacks: FxHashMap<_, _> = found.into_iter().map(|it| (owners[&it.tid], (it.name, it.trace))).collect();
    if let Some(Ok(process)) = goroutines.first().and_then(|_| GoProcess::open(unwinder, pid)) {
        let (name, mut read) = (process_name(pid), |it: &Thread| process.read(unwinder, it.goroutine.get())?.trace);
        stacks.extend(goroutines.iter().filter_map(|it| Some((it.owner.get(), (name.clone(), Some(read(it)?))))));
    }
    Ok(stacks)
}

impl OngoingWaits {
    pub fn new(inspector: Inspector, origin_ns: u64) -> Self {
        Self { inspector, origin_ns, blocked_since_start: FxHashSet::default(), earlier_waits: None }
    }

    pub(crate) fn follow_wakers(&mut self, earlier_waits: EarlierWaits) {
        self.earlier_waits = Some(earlier_waits);
    }

    /// Enters the goroutines that are parked already in the kernel's table, as if they had parked as the profile began.
    pub(crate) fn begin_goroutines(&self, sampler: &mut Sampler, kernel: &OpenCalls, pid: u32) -> Option<()> {
        let process = GoProcess::open(&mut sampler.unwinder, pid)?.ok()?;
        let name = process_name(pid);
        for parked in process.goroutines(&mut sampler.unwinder).ok()?.into_iter().filter(|it| it.header.is_parked()) {
            let Some(record) = kernel.add_parked(pid, parked.address, self.origin_ns) else { continue };
            let owner = record.owner.get();
            // One that has left since it was read did so with no record to say that its wait is over.
            if process.header(parked.address) != Some(parked.header) {
                record.left_at.replace(self.origin_ns, 0);
            }
            sampler.queue(waiting(pid, name.clone(), parked.trace, owner, self.origin_ns));
        }
        Some(())
    }

    /// Records the stacks of a process's threads that are already blocked. The scheduler's tracepoints must be attached
    /// by now.
    pub fn begin(&mut self, sampler: &mut Sampler, pid: u32) -> Result<()> {
        for thread in snapshot(&mut self.inspector, &mut sampler.unwinder, pid)? {
            if !matches!(thread.state, ThreadState::Running | ThreadState::Runnable) {
                self.blocked_since_start.insert(thread.tid);
                if let Some((earlier_waits, record)) = self.earlier_waits.as_ref().zip(thread.off_cpu.as_ref()) {
                    earlier_waits.add(record.task, thread.tid.into(), self.origin_ns);
                }
                sampler.queue(waiting(pid, thread.name, thread.trace, thread.tid.into(), self.origin_ns));
            }
        }
        Ok(())
    }

    pub fn first_run(&mut self, sampler: &mut Sampler, run: FirstRun) {
        if self.blocked_since_start.remove(&run.tid) {
            sampler.wait_ended(self.since_start(run.tid, run.time));
        }
    }

    fn since_start(&self, tid: u32, now_ns: u64) -> WaitEnd {
        let (start, blocked_ns) = (self.origin_ns, now_ns.saturating_sub(self.origin_ns));
        WaitEnd { kind: 0, _padding: 0, owner: tid.into(), start, blocked_ns, runqueue_ns: 0 }
    }

    /// Counts the long waits up to `now_ns`. If `is_final`, counts the short ones too.
    pub fn count(&mut self, sampler: &mut Sampler, kernel: &OpenCalls, now_ns: u64, is_final: bool) -> Result<()> {
        let waits = kernel.threads().filter_map(|thread| Some((thread, wait_so_far(thread, now_ns)?)));
        let (long, short): (Vec<_>, Vec<_>) = waits.partition(|(_, wait)| now_ns - wait.start >= LONG_WAIT_NS);
        let mut unsampled = FxHashMap::<u32, Vec<_>>::default();
        for &(thread, wait) in long.iter().filter(|(thread, wait)| thread.copied_wait.get() < wait.start) {
            unsampled.entry(thread.pid.get()).or_default().push((thread, wait));
        }
        for (pid, waits) in unsampled {
            let records = waits.iter().map(|&(thread, _)| thread);
            let mut stacks = waiting_stacks(&self.inspector, &mut sampler.unwinder, pid, records)?;
            for (thread, wait) in waits {
                if let Some((name, trace)) = stacks.remove(&wait.owner).filter(|_| mark_copied(thread, &wait)) {
                    sampler.queue(waiting(pid, name, trace, wait.owner, wait.start));
                }
            }
        }
        long.into_iter().for_each(|(_, wait)| sampler.queue(Job::StillWaiting(wait)));
        short.into_iter().filter(|_| is_final).for_each(|(_, wait)| sampler.wait_ended(wait));

        // A thread's `FirstRun` event may be late or lost, so the kernel's own record of the thread is checked too.
        let seen: FxHashSet<u32> = kernel.threads().filter(|it| it.has_run.get() != 0).map(|it| it.tid.get()).collect();
        self.blocked_since_start
            .difference(&seen)
            .for_each(|&tid| sampler.queue(Job::StillWaiting(self.since_start(tid, now_ns))));
        Ok(())
    }
}
