//! In a profile, every thread of the target is watched, in a traced call or not.

use tracer_common::events::{FIRST_RUN, FirstRun};
use tracer_common::pairing::{Machine, task_key};
use tracer_common::records::Thread;
use tracer_common::settings::Scope;
use tracer_common::table::Table;
use tracer_common::totals::Counter;

use crate::kernel::Kernel;
use crate::wakers::Woken;
use crate::{maps, registers, ring};

/// The record of the thread that runs now, made on first sight if it is the target's.
#[inline(always)]
pub fn thread(kernel: &Kernel) -> Option<&Thread> {
    // A thread keeps its record when it is moved out of the cgroup, so ask each time.
    if kernel.settings().scope == Scope::Cgroup {
        kernel.admit()?;
    }
    let thread = match kernel.threads().find(task_key(kernel.task())) {
        // This program may have interrupted a probe that was filling in the record.
        Some(thread) => Some(thread).filter(|thread| thread.owner.get() == kernel.pid_tgid())?,
        None => {
            let ids = kernel.admit()?;
            let Some(thread) = kernel.threads().claim(task_key(kernel.task())) else {
                kernel.count(Counter::ThreadUnwatched);
                return None;
            };
            thread.start(ids, registers::user_registers(), kernel.pid_tgid());
            thread
        }
    };
    if thread.has_run.get() == 0 {
        thread.has_run.set(1);
        let time = maps::SWITCHED_AT.get(0).map_or(0, |time| time.get());
        ring::send(kernel, |event: &mut FirstRun| *event = FirstRun { kind: FIRST_RUN, tid: thread.tid.get(), time });
    }
    Some(thread)
}

/// Takes the wait that a task has been in since before the profile. Such a thread has no record, as it has not run yet.
#[inline(always)]
pub fn earlier_wait(kernel: &Kernel, task: u64) -> Option<Woken> {
    if !kernel.settings().profile {
        return None;
    }
    // SAFETY: a deleted entry stays readable until the programs that run now have ended.
    let [owner, left_at] = *unsafe { maps::EARLIER_WAITS.get(task) }?;
    maps::EARLIER_WAITS.remove(task).ok().map(|()| Woken { owner, left_at, distance: 0 })
}

/// Notes when this CPU last switched threads. A thread that was blocked when the profile began is first seen as it
/// runs, and this time is the end of that wait.
#[inline(always)]
pub fn note_switch(kernel: &Kernel) {
    if let Some(time) = maps::SWITCHED_AT.get(0) {
        time.set(kernel.now());
    }
}
