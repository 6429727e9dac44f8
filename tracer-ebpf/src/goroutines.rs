//! Splits the time of goroutines into running, runnable and waiting, from probes in Go's own scheduler.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_attach_cookie;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use tracer_common::events::{WAIT_STACK, WAKER_STACK};
use tracer_common::goroutines::{DEAD, RUNNABLE, SAVED_IP, SAVED_SP, STEPPED, SWITCHES_UNSEEN, WAITING, has_thread};
use tracer_common::pairing::{GO_STACK_TOP, Machine, Registers, goroutine_key};
use tracer_common::records::Thread;
use tracer_common::site::Register;
use tracer_common::table::{FREE, Key, Table, mix};
use tracer_common::totals::Counter;
use tracer_common::waits::WAIT_LOCATIONS;
use tracer_common::wakers::Watched;

use crate::kernel::Kernel;
use crate::registers::Probed;
use crate::stacks::Stack;
use crate::{carriers, waits, wakers};

/// The probes come before the change of state, so no other thread can act on the new state until they are done.
#[uprobe]
fn goroutine_switched(context: ProbeContext) -> u32 {
    // SAFETY: the pointer is this program's context.
    let cookie = unsafe { bpf_get_attach_cookie(context.as_ptr()) };
    let Some(kernel) = Kernel::new().filter(|it| it.control().generation.get() == (cookie >> 32) as u32) else {
        return 0;
    };
    kernel.count(Counter::Hit);
    if cookie as u32 & STEPPED != 0 {
        kernel.count(Counter::SteppedHit);
    }
    let (registers, [first, second, third, ..]) = (Probed(context.as_ptr().cast()), Register::GO_ARGUMENTS);
    let (goroutine, old, new) = (registers.fixed(first), registers.fixed(second) as u32, registers.fixed(third) as u32);
    let is_unseen = cookie as u32 & SWITCHES_UNSEEN != 0;
    // The thread's own switches tell of a system call.
    if kernel.control().goroutine_stamp() == 0 || !is_unseen && has_thread(old) && has_thread(new) {
        return 0;
    }
    let key = goroutine_key(kernel.pid_tgid(), goroutine);
    let (calls, now) = (kernel.threads().find(key), kernel.now());
    if is_unseen {
        carriers::release(&kernel, calls);
        calls.inspect(|calls| calls.unseen_at.set(now));
        wakers::goroutine(&kernel, key.tag()).inspect(|watched| watched.stamp.set(0));
        return 0;
    }
    let watched = watched(&kernel, key, old, now);
    if has_thread(old) {
        carriers::release(&kernel, calls);
        if new == DEAD {
            calls.filter(|calls| !calls.is_in_call()).inspect(|calls| forget(&kernel, calls));
        } else {
            watched.inspect(|watched| watched.leave(now, new == RUNNABLE));
            park(&kernel, &context, goroutine, calls, new == RUNNABLE, now);
        }
    } else if has_thread(new) {
        run(&kernel, &context, goroutine, calls, watched, now);
        carriers::carry(&kernel, goroutine, calls);
    } else if new == RUNNABLE && old == WAITING {
        ready(&kernel, &context, calls, watched, now);
    }
    0
}

/// The record of a goroutine that is leaving the state `old`, made on first sight if its process is traced.
#[inline(always)]
fn watched(kernel: &Kernel, key: Key, old: u32, now: u64) -> Option<&'static Watched> {
    if !wakers::is_on(kernel) {
        return None;
    }
    if let Some(watched) = wakers::goroutine(kernel, key.tag()) {
        if old == DEAD {
            watched.start(key.tag(), watched.stamp.get(), now);
        }
        return Some(watched);
    }
    kernel.admit()?;
    let watched = wakers::watch_goroutine(kernel, key.tag())?;
    // Under a budget the probes have been off at times.
    if old == WAITING && !kernel.settings().has_budget {
        watched.leave(wakers::unchanged_since(kernel, now), false);
        watched.known_since.set(watched.left_at.get());
    }
    Some(watched)
}

#[inline(always)]
fn forget(kernel: &Kernel, calls: &Thread) {
    calls.owner.set(0);
    kernel.threads().retag(calls, FREE);
}

/// The goroutine has saved its registers, and its thread is on the runtime's stack.
#[inline(always)]
fn park(kernel: &Kernel, context: &ProbeContext, goroutine: u64, calls: Option<&Thread>, runnable: bool, now: u64) {
    let Some(thread) = calls.or_else(|| profiled(kernel, goroutine)) else { return };
    let stack = Stack::of_parked(kernel, Some(thread), goroutine);
    let word = |offset| kernel.read_user(goroutine.wrapping_add(offset)).unwrap_or(0);
    // Every wait is in `gopark`, so its depth in the stack is what tells one location from another.
    let location = if runnable { 0 } else { word(SAVED_IP) ^ mix(stack.base.wrapping_sub(word(SAVED_SP))) };
    if let Some(weight) = waits::begin(thread, Some(mix(location) as u32 % WAIT_LOCATIONS), runnable, now) {
        waits::mark_copied(thread);
        stack.send_from_probe(kernel, context, WAIT_STACK, thread.owner.get(), now, weight);
    }
}

/// In a profile, every goroutine of the target gets a record as it first waits.
#[inline(always)]
fn profiled(kernel: &Kernel, goroutine: u64) -> Option<&Thread> {
    let ids = if kernel.settings().profile { kernel.admit()? } else { return None };
    let key = goroutine_key(kernel.pid_tgid(), goroutine);
    let Some(thread) = kernel.threads().claim(key) else {
        kernel.count(Counter::ThreadUnwatched);
        return None;
    };
    thread.start(ids, 0, key.tag());
    thread.goroutine.set(goroutine);
    Some(thread)
}

/// The current thread ends a goroutine's wait: for the goroutine that it runs, or else for a timer or the network.
#[inline(always)]
fn ready(kernel: &Kernel, context: &ProbeContext, calls: Option<&Thread>, watched: Option<&Watched>, now: u64) {
    let calls = calls.filter(|thread| thread.left_at.get() != 0);
    calls.inspect(|thread| thread.woken_at.set(now));
    let Some(woken) = waits::wake(kernel, calls, watched, now) else { return };

    let current = Probed(context.as_ptr().cast()).fixed(Register::GOROUTINE);
    let waker = wakers::thread(kernel, kernel.task()).and_then(|it| carriers::carried(kernel, it)).unwrap_or(0);
    // A goroutine that wakes another has nearly always stepped onto the runtime's stack to do so.
    let shown = if waker == 0 { current } else { waker };
    let base = kernel.read_user(shown.wrapping_add(GO_STACK_TOP)).unwrap_or(0);
    let stack = Stack { thread: None, base, parked: if shown == current { 0 } else { shown } };
    stack.send_from_probe(kernel, context, WAKER_STACK, woken.owner, woken.left_at, 0);
    if wakers::is_on(kernel) && waker != 0 {
        let key = goroutine_key(kernel.pid_tgid(), waker);
        let watched = wakers::goroutine(kernel, key.tag()).or_else(|| wakers::watch_goroutine(kernel, key.tag()));
        wakers::send_waker(kernel, woken, watched, kernel.threads().find(key), now);
    }
}

/// The goroutine is about to run, and its stack is still as it was while it waited.
#[inline(always)]
fn run(
    kernel: &Kernel,
    context: &ProbeContext,
    goroutine: u64,
    calls: Option<&Thread>,
    watched: Option<&Watched>,
    now: u64,
) {
    // One that has helped the collector goes on without being runnable in between.
    calls.filter(|thread| thread.woken_at.get() == 0).inspect(|thread| thread.woken_at.set(now));
    waits::end(kernel, calls, watched, now, |owner, left_at, weight| {
        Stack::of_parked(kernel, calls, goroutine).send_from_probe(kernel, context, WAIT_STACK, owner, left_at, weight);
    });
}
