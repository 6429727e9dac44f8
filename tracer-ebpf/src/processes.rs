//! Keeps the maps of traced processes and threads up to date as they start, exec and end.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use tracer_common::events::Freed;
use tracer_common::pairing::{Machine, task_key};
use tracer_common::settings::{Scope, process};
use tracer_common::table::{FREE, Table};
use tracer_common::totals::Counter;

use crate::kernel::Kernel;
use crate::scope::{is_target, visible_ids};
use crate::{maps, profile, ring, wakers};

const CLONE_THREAD: u64 = 0x1_0000;

/// `task_newtask(task, clone_flags)`, in the parent.
#[raw_tracepoint]
fn task_started(context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::new() else { return 0 };
    if !is_target(&kernel, (visible_ids(&kernel) >> 32) as u32) {
        return 0;
    }
    if kernel.settings().scope == Scope::ListedAndDescendants {
        if maps::DESCENDANTS.insert(context.arg::<u64>(0), 0, 0).is_err() {
            kernel.count(Counter::DescendantTableFull);
        }
    } else if context.arg::<u64>(1) & CLONE_THREAD == 0 {
        kernel.count(Counter::UntracedChild);
    }
    0
}

/// `sched_process_exec`, in the new program.
#[raw_tracepoint]
fn task_execed(context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::new() else { return 0 };
    forget_thread(&kernel);
    let pid = (visible_ids(&kernel) >> 32) as u32;
    // SAFETY: the map is preallocated, so the byte stays readable even if it is deleted meanwhile.
    if let Some(state) = unsafe { maps::PROCESSES.get(pid) } {
        state.set(process::TRACED);
        if kernel.settings().sample_bytes != 0 {
            ring::send_freed(&kernel, Freed::EVERYTHING);
        }
        debug!(&context, "process {} runs a new program", pid);
    }
    0
}

/// `sched_process_exit`, in each thread.
#[raw_tracepoint]
fn task_exited(_context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::new() else { return 0 };
    // A thread that has been blocked since the profile began would otherwise never be seen.
    if kernel.settings().profile && Kernel::armed().is_some() {
        profile::thread(&kernel);
    }
    forget_thread(&kernel);
    if kernel.settings().scope == Scope::ListedAndDescendants {
        let _ = maps::DESCENDANTS.remove(kernel.task());
    }
    0
}

/// Frees the current thread's record. Its open calls stay, since one may be a fiber's that another thread resumes.
#[inline(always)]
pub fn forget_thread(kernel: &Kernel) {
    wakers::forget_thread(kernel);
    if let Some(thread) = kernel.threads().find(task_key(kernel.task())) {
        thread.owner.set(0);
        kernel.threads().retag(thread, FREE);
    }
}
