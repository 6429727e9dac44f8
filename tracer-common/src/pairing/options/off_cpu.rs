//! `--off-cpu`: splits a call's time into running, runnable and blocked. The scheduler's programs keep totals for each
//! thread, and a call takes their growth between its start and its end.

use super::side_record;
use crate::Shared;
use crate::pairing::Machine;
use crate::records::{Call, Thread};
use crate::totals::Cell;

/// The thread's totals at the start of a call. Once the call is over, the call's own.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Waits {
    pub runqueue_ns: Shared<u64>,
    pub blocked_ns: Shared<u64>,
}

/// The option can be switched on during a trace, so each call says for itself whether it has a record.
#[inline(always)]
pub fn waits<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Waits> {
    side_record(machine, call, call.has(Call::HAS_WAITS))
}

/// Runs before the clock is read, so that a preemption after that reading counts as the call's wait.
#[inline(always)]
pub fn start(machine: &impl Machine, call: &Call, thread: &Thread) {
    if let Some(waits) = side_record::<Waits>(machine, call, machine.control().off_cpu_since.get() != 0) {
        call.mark(Call::HAS_WAITS);
        waits.runqueue_ns.set(thread.runqueue_ns.get());
        waits.blocked_ns.set(thread.blocked_ns.get());
    }
}

#[inline(always)]
pub fn settle(machine: &impl Machine, call: &Call, thread: &Thread) {
    if let Some(waits) = waits(machine, call) {
        waits.runqueue_ns.set(thread.runqueue_ns.get().wrapping_sub(waits.runqueue_ns.get()));
        waits.blocked_ns.set(thread.blocked_ns.get().wrapping_sub(waits.blocked_ns.get()));
    }
}

/// Adds to the own total of an async call that is suspended.
#[inline(always)]
pub fn add_blocked(machine: &impl Machine, call: &Call, blocked_ns: u64) {
    waits(machine, call).inspect(|waits| waits.blocked_ns.set(waits.blocked_ns.get() + blocked_ns));
}

#[inline(always)]
pub fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    if let Some(from) = waits(machine, from)
        && let Some(to) = side_record::<Waits>(machine, to, true)
    {
        to.runqueue_ns.set(from.runqueue_ns.get());
        to.blocked_ns.set(from.blocked_ns.get());
    }
}

/// Adds a timed call's waits to its bucket. If they are not known, all its time is unknown.
#[inline(always)]
pub fn count(machine: &impl Machine, call: &Call, cell: &Cell) {
    let (since, latency) = (machine.control().off_cpu_since.get(), call.latency_ns.get());
    if since == 0 {
        return;
    }
    if call.began.get() >= since
        && !call.has(Call::AWAY)
        && let Some(waits) = waits(machine, call)
    {
        // A preemption inside a probe can fall outside the two clock readings, so the waits can exceed the latency.
        waits.blocked_ns.set(waits.blocked_ns.get().min(latency));
        waits.runqueue_ns.set(waits.runqueue_ns.get().min(latency - waits.blocked_ns.get()));
        cell.blocked_ns.add(waits.blocked_ns.get());
        cell.runqueue_ns.add(waits.runqueue_ns.get());
    } else {
        call.mark(Call::AWAY);
        cell.unknown_ns.add(latency);
    }
}
