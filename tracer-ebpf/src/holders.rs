//! Tells who had the CPU for which a traced call has waited.
//!
//! The thread that ran last may have run for a moment only. So each CPU remembers the last thread in whose run the
//! kernel's clock ticked, which picks threads in proportion to their time, and costs other switches one comparison.

use aya_ebpf::helpers::generated::bpf_jiffies64;
use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use tracer_common::events::{CPU_HOLDER, OtherThread};
use tracer_common::pairing::Machine;
use tracer_common::records::Thread;

use crate::kernel::Kernel;
use crate::{ring, waits, wakers};

/// A shorter wait for a CPU is the cost of the switch itself, so it does not matter who had the CPU.
const NOTABLE_QUEUE_NS: u64 = 100_000;

#[map]
static HOLDERS: PerCpuArray<Holder> = PerCpuArray::with_max_entries(1, 0);

#[repr(C)]
struct Holder {
    ticks: u64,
    thread: OtherThread,
}

/// The current thread is leaving its CPU.
#[inline(always)]
pub fn note_switch(kernel: &Kernel) {
    // SAFETY: the helper takes nothing.
    let ticks = unsafe { bpf_jiffies64() };
    if let Some(holder) = own().filter(|holder| holder.ticks != ticks) {
        holder.ticks = ticks;
        remember(kernel, &mut holder.thread);
    }
}

/// `thread` is getting the current thread's CPU.
#[inline(always)]
pub fn send(kernel: &Kernel, thread: &Thread, now: u64) {
    let woken_at = thread.woken_at.get();
    let is_notable = woken_at != 0 && woken_at + NOTABLE_QUEUE_NS <= now && thread.is_in_call();
    let Some(holder) = own().filter(|_| is_notable && waits::is_chosen(thread, now)) else { return };
    // The wait was too short for a tick.
    if holder.thread.time <= woken_at {
        remember(kernel, &mut holder.thread);
    }
    ring::send(kernel, |event: &mut OtherThread| {
        *event = holder.thread;
        (event.kind, event.owner, event.start) = (CPU_HOLDER, thread.owner.get(), thread.left_at.get());
    });
}

#[inline(always)]
fn own() -> Option<&'static mut Holder> {
    // SAFETY: only the program of `sched_switch` uses the record, and it runs with interrupts off.
    HOLDERS.get_ptr_mut(0).map(|holder| unsafe { &mut *holder })
}

#[inline(always)]
fn remember(kernel: &Kernel, thread: &mut OtherThread) {
    (thread.other, thread.time) = (kernel.pid_tgid(), kernel.now());
    wakers::describe_current(kernel, thread);
}
