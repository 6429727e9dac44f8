//! Splits the time of threads in traced calls into running, runnable and blocked. Threads are known by their task's
//! address.
//!
//! Some kernels fire no tracepoint while certain tasks run, as in sandboxes that keep their own supervisor out of
//! traces. A wake-up by such a task goes unseen, and so does the switch from it to a traced thread. So [`arrive`], which
//! runs in the traced thread itself, ends every wait that the switch has not.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{kprobe, raw_tracepoint};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use tracer_common::events::{WAIT_STACK, WAKER_STACK};
use tracer_common::pairing::{self, Frame, Machine, task_key};
use tracer_common::records::Thread;
use tracer_common::site::Register;
use tracer_common::table::{Table, mix};
use tracer_common::waits::WAIT_LOCATIONS;
use tracer_common::wakers::LONGEST_CHAIN;

use crate::carriers::Runner;
use crate::helpers::{cpu, is_some, read_kernel};
use crate::kernel::Kernel;
use crate::registers::saved_register;
use crate::stacks::Stack;
use crate::{holders, maps, processes, profile, waits, wakers};

/// The state in which a thread leaves its CPU for good.
const TASK_DEAD: u32 = 0x80;

/// `sched_switch(preempt, previous, next, previous_state)`, still in the previous thread.
#[raw_tracepoint]
fn switched(context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::armed() else { return 0 };
    holders::note_switch(&kernel);
    let now = get_cpu(&kernel, context.arg(2));
    let state = context.arg::<u64>(3) as u32;
    let runnable = context.arg::<u64>(0) as u8 != 0 || state == 0;
    if state == TASK_DEAD {
        // The dead thread has run since `sched_process_exit`, and may have got new records meanwhile.
        processes::forget_thread(&kernel);
    } else {
        leave_cpu(&kernel, &context, runnable, now);
    }
    if kernel.settings().profile {
        profile::note_switch(&kernel);
    }
    0
}

/// `sched_exit_tp`, since Linux 6.15.
#[raw_tracepoint]
fn arrived(context: RawTracePointContext) -> i32 {
    arrive(&context);
    0
}

/// The start of `finish_task_switch`, on older kernels.
#[kprobe]
fn arrival_probed(context: ProbeContext) -> u32 {
    arrive(&context);
    0
}

/// `sched_switch` again, for `--counters`. It also runs while funclat calibrates.
#[raw_tracepoint]
fn meter_switch(context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::new() else { return 0 };
    if let Some(previous) = kernel.threads().find(task_key(context.arg(1))) {
        pairing::switched(&kernel, previous, true);
        kernel.meter(previous.slot.get()).inspect(|meter| meter.left_cpu.set(cpu()));
    }
    if let Some(next) = kernel.threads().find(task_key(context.arg(2))) {
        pairing::switched(&kernel, next, false);
    }
    0
}

/// `sched_exit_tp` again, for `--counters`.
#[raw_tracepoint]
fn meter_arrival(_context: RawTracePointContext) -> i32 {
    if let Some(kernel) = Kernel::new()
        && let Some(thread) = kernel.threads().find(task_key(kernel.task()))
    {
        pairing::arrived(&kernel, thread, cpu());
    }
    0
}

/// `sched_waking(task)` runs in the waker, but can come before the thread has left its CPU.
#[raw_tracepoint]
fn waking(context: RawTracePointContext) -> i32 {
    let Some(kernel) = Kernel::armed() else { return 0 };
    let Runner { thread, watched, .. } = Runner::of(&kernel, context.arg(0));
    let earlier = if is_some(thread) { None } else { profile::earlier_wait(&kernel, context.arg(0)) };
    let thread = thread.filter(|thread| thread.left_at.get() != 0);
    if !is_some(thread) && !is_some(watched) && earlier.is_none() {
        return 0;
    }
    let now = kernel.now();
    let Some(woken) = earlier.or_else(|| waits::wake(&kernel, thread, watched, now)) else { return 0 };
    let waker = Runner::of(&kernel, kernel.task());
    let stack = Stack::of_running(&kernel, waker.thread, waker.goroutine);
    if stack.send(&kernel, &context, WAKER_STACK, woken.owner, woken.left_at, 0) && wakers::is_on(&kernel) {
        // What a kernel thread waits for says nothing about the program.
        let is_new = !waker.is_known && woken.distance < LONGEST_CHAIN && wakers::memory_map(&kernel) != 0;
        let known_since = || if wakers::is_target(&kernel) { wakers::unchanged_since(&kernel, now) } else { now };
        let watched = if is_new { wakers::watch_thread(&kernel, known_since()) } else { waker.watched };
        wakers::send_waker(&kernel, woken, watched, waker.thread, now);
    }
    0
}

/// `sched_wakeup(task)` comes in order with the switches, but often on another CPU than the waker's.
#[raw_tracepoint]
fn woken(context: RawTracePointContext) -> i32 {
    if let Some(kernel) = Kernel::armed()
        && let Some(thread) = record(&kernel, context.arg(0))
        && thread.left_at.get() != 0
        && thread.woken_at.get() == 0
    {
        thread.woken_at.set(kernel.now());
    }
    0
}

/// [`Runner::thread`], without the search for the rest.
#[inline(always)]
fn record(kernel: &Kernel, task: u64) -> Option<&Thread> {
    if kernel.settings().go { Runner::of(kernel, task).thread } else { kernel.threads().find(task_key(task)) }
}

#[inline(always)]
fn sees_arrivals() -> bool {
    maps::SCHEDULER.get(0).is_some_and(|facts| facts.sees_arrivals.get() != 0)
}

/// The time that the current thread has spent in run queues, by the scheduler's own account.
#[inline(always)]
fn run_delay_ns(kernel: &Kernel) -> Option<u64> {
    let offset = maps::SCHEDULER.get(0)?.run_delay_offset.get();
    (offset != 0).then(|| read_kernel(kernel.task() + offset))
}

/// `now` is 0 if the clock is still to be read.
#[inline(always)]
fn leave_cpu(kernel: &Kernel, context: &RawTracePointContext, runnable: bool, now: u64) {
    let Runner { mut thread, mut watched, goroutine, is_known } = Runner::of(kernel, kernel.task());
    if !kernel.settings().profile {
        // An entry probe can be preempted after it has read the clock, and before its call is on the thread's list.
        thread = thread.filter(|it| runnable || it.is_in_call());
    } else if thread.is_none_or(|thread| thread.goroutine.get() == 0) {
        (thread, watched) = (profile::thread(kernel), None);
    }
    let is_new = !is_known && wakers::is_on(kernel) && (thread.is_some() || wakers::is_target(kernel));
    if !is_some(thread) && !is_some(watched) && !is_new {
        return;
    }
    let now = if now == 0 { kernel.now() } else { now };
    if is_new {
        let known_since = if wakers::is_target(kernel) { wakers::unchanged_since(kernel, now) } else { now };
        watched = wakers::watch_thread(kernel, known_since);
    }
    watched.inspect(|watched| watched.leave(now, runnable));
    let Some(thread) = thread else { return };
    if !runnable {
        thread.run_delay_ns.set(run_delay_ns(kernel).unwrap_or(0));
    }
    if let Some(weight) = waits::begin(thread, location(kernel, thread, runnable), runnable, now) {
        waits::mark_copied(thread);
        let stack = Stack::of_running(kernel, Some(thread), goroutine);
        stack.send(kernel, context, WAIT_STACK, thread.owner.get(), now, weight);
    }
}

/// A hash of where in its code the current thread waits; `None` if its stack is of no interest.
#[inline(always)]
fn location(kernel: &Kernel, thread: &Thread, runnable: bool) -> Option<u32> {
    let sp = saved_register(thread.registers.get(), Register::SP);
    let frame = Frame::new(kernel, sp, 0)?;
    // A goroutine can be on a stack that is not its own, so there is no telling which of its calls it has left.
    let is_goroutine = kernel.settings().go && thread.goroutine.get() != 0;
    let depth = match if is_goroutine { None } else { pairing::innermost(kernel, thread, &frame) } {
        Some(call) => call.frame.get().wrapping_sub(sp) << 32 | u64::from(call.function.get()),
        // Threads that run the same code differ only in the pages of their stacks.
        None if is_goroutine => sp % 2048,
        None if kernel.settings().profile => sp % 4096,
        None if kernel.extras().actions && pairing::innermost_span(kernel, thread, &frame).is_some() => sp % 4096,
        None => return None,
    };
    // A preemption can come at any instruction, so all preemptions share one location.
    let location = if runnable { 0 } else { saved_register(thread.registers.get(), Register::IP) ^ mix(depth) };
    Some(mix(location) as u32 % WAIT_LOCATIONS)
}

/// The thread is about to run. Its memory is not mapped yet, so a wait whose stack is to be copied, or whose wake-up
/// went unseen, is left to [`arrive`]. Returns the time, or 0 if the clock was not read.
#[inline(always)]
fn get_cpu(kernel: &Kernel, task: u64) -> u64 {
    let Some(thread) = record(kernel, task) else { return 0 };
    if thread.left_at.get() == 0 {
        // The thread left its CPU unseen. If it is in a call, that call has a wait of unknown length.
        if thread.is_in_call() {
            thread.unseen_at.set(kernel.now());
        }
        return 0;
    }
    let (now, woken_at) = (kernel.now(), thread.woken_at.get());
    holders::send(kernel, thread, now);
    if woken_at != 0 && waits::late_weight(thread, now).is_none() || !sees_arrivals() {
        waits::resume(kernel, thread, now);
    }
    now
}

/// The current thread has just got its CPU, and its stacks are still as they were while it waited.
#[inline(always)]
fn arrive(context: &impl EbpfContext) {
    let Some(kernel) = Kernel::armed() else { return };
    let Runner { thread, mut watched, goroutine, is_known } = Runner::of(&kernel, kernel.task());
    if !is_known && wakers::is_on(&kernel) && wakers::is_target(&kernel) {
        let since = wakers::unchanged_since(&kernel, kernel.now());
        watched = wakers::watch_thread(&kernel, since).inspect(|watched| watched.leave(since, false));
    }
    let waiting = thread.filter(|thread| thread.left_at.get() != 0);
    if waiting.is_none() && watched.is_none_or(|watched| watched.left_at.get() == 0) {
        return;
    }
    let now = kernel.now();
    // The wake-up went unseen, or a pending signal kept the thread from sleeping.
    if let Some(thread) = waiting.filter(|thread| thread.woken_at.get() == 0)
        && let Some(run_delay_ns) = run_delay_ns(&kernel)
    {
        thread.woken_at.set(now.saturating_sub(run_delay_ns.wrapping_sub(thread.run_delay_ns.get())).max(1));
    }
    waits::end(&kernel, thread, watched, now, |owner, left_at, weight| {
        Stack::of_running(&kernel, thread, goroutine).send(&kernel, context, WAIT_STACK, owner, left_at, weight);
    });
}
