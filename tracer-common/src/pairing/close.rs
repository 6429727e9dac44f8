//! The end of a call, and of those that reached it by tail calls.

use super::enter::CHAIN_LIMIT;
use super::options::{self, counters, off_cpu, under, values};
use super::{Machine, futures, linked, nesting, thread_of};
use crate::buckets;
use crate::records::{Call, Thread};
use crate::site::Site;
use crate::table::{FREE, HIDDEN, Table};
use crate::totals::{CellKey, Counter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Ending {
    Returned = 0,
    /// The call left by a tail jump that is not followed.
    Truncated = 1,
    /// The call's frame is gone or its key was opened again, and no probe saw it leave.
    Vanished = 2,
    /// The call's probes were removed.
    Dropped = 3,
}

impl From<u32> for Ending {
    #[inline(always)]
    fn from(number: u32) -> Self {
        match number {
            0 => Self::Returned,
            1 => Self::Truncated,
            2 => Self::Vanished,
            _ => Self::Dropped,
        }
    }
}

/// Ends the call in `slot` if it is still the one that began at `start`. `owner` is the thread that is leaving it
/// now; 0 if the end is noticed later.
#[inline(always)]
pub fn close(machine: &impl Machine, slot: u32, start: u64, ending: Ending, now: u64, owner: u64) {
    let Some(last) = machine.calls().record(slot) else { return };
    if start == 0 || !last.start.replace(start, 0) {
        return;
    }
    machine.calls().retag(last, HIDDEN);
    let (verdict, end) = match ending {
        Ending::Returned => (0, now),
        Ending::Truncated => (Call::TRUNCATED, now),
        // The jump led elsewhere than planned, as when another library overrides its target.
        Ending::Vanished if last.has(Call::JUMPING) => (Call::TRUNCATED, last.jumped_at.get()),
        Ending::Vanished => (Call::UNWOUND, 0),
        Ending::Dropped => (Call::DROPPED, 0),
    };
    last.mark(verdict);
    last.ended.set(end);
    conclude(machine, last, owner);

    if last.chain.get() != 0 {
        machine.repeat(CHAIN_LIMIT, move || {
            // User space may have ended the earlier call already, if the probes of just that function were removed.
            let Some(call) = linked(machine, last.parent.get()) else { return false };
            if !call.start.replace(call.began.get(), 0) {
                return false;
            }
            // Both come from the record, since what the loop captures takes stack.
            call.mark(last.flags.get() & (Call::TRUNCATED | Call::UNWOUND | Call::DROPPED | Call::HAS_RESULT));
            call.ended.set(last.ended.get());
            call.result.set(last.result.get());
            conclude(machine, call, owner);
            last.parent.set(call.parent.get());
            let has_more = call.chain.get() != 0;
            machine.calls().retag(call, FREE);
            has_more
        });
    }
    machine.calls().retag(last, FREE);
}

/// The parts of a call's end. They run one after the other, since the stack has no room for one inside another.
#[inline(always)]
fn conclude(machine: &impl Machine, call: &Call, owner: u64) {
    if values::has_buffer(machine, call) {
        machine.conclude_values(call);
    }
    machine.finish(call, call.ended.get(), owner);
    if machine.extras().callees {
        machine.stop_callee(call);
    }
    if machine.extras().why {
        machine.count_survey(call);
    }
    if under::has_range(machine) && call.has(Call::PROVISIONAL) && call.has(Site::COUNTED) {
        machine.await_parent(call);
    } else if futures::is_async(machine, call) && call.has(Site::COUNTED) {
        machine.count_future(call);
    }
    options::flush(machine, call);
}

/// Takes a call that is over off its thread's list, and counts it unless it must wait for its `--under` parent.
#[inline(always)]
pub fn finish(machine: &impl Machine, call: &Call, end: u64, owner: u64) {
    let start = call.began.get();
    let thread = thread_of(machine, call);
    call.latency_ns.set(end.saturating_sub(start));
    match thread {
        Some(thread) if call.owner.get() == owner => {
            settle(machine, call, thread, start);
            nesting::pop(machine, thread, call, true);
            nesting::forget_if_idle(machine, thread, call.goroutine.get());
        }
        _ => {
            if let Some(thread) = thread {
                call.mark(if thread.sampled_at.get() >= start { Call::SAMPLED } else { 0 });
                nesting::pop(machine, thread, call, false);
            }
            call.probe_ns.set(0);
            call.was_away.set(1);
        }
    }
    call.mark(u32::from(call.was_away.get()) * Call::AWAY);
    under::finish(machine, call, owner != 0);
    if !call.has(Site::COUNTED) {
        if machine.extras().values && call.has(Call::UNDECIDED) && call.has(Call::SAMPLED) {
            // User space drops the samples that it has held for the call.
            machine.report(call, false);
        }
    } else if under::has_range(machine) && call.has(Call::PROVISIONAL) {
        return;
    } else {
        count(machine, call);
    }
    values::release(machine, call);
}

/// Turns the thread's running totals, saved at the start, into the call's own.
#[inline(always)]
fn settle(machine: &impl Machine, call: &Call, thread: &Thread, start: u64) {
    call.probe_ns.set(thread.probe_ns.get().wrapping_sub(call.probe_ns.get()));
    options::settle(machine, call, thread);
    if thread.sampled_at.get() >= start {
        call.mark(Call::SAMPLED);
    }
    // The thread is running, so a wait that is still open has ended unseen.
    if thread.left_at.get().max(thread.unseen_at.get()) >= start {
        call.mark(Call::AWAY);
    }
    if machine.extras().go && call.goroutine.get() != 0 && !thread.is_carried(machine.task(), machine.control()) {
        call.mark(Call::AWAY);
    }
}

/// Adds a finished call to the totals.
#[inline(always)]
pub fn count(machine: &impl Machine, call: &Call) {
    let (function, latency) = (call.function.get(), call.latency_ns.get());
    if call.has(Call::UNWOUND | Call::DROPPED) {
        if let Some(counts) = machine.counts(function) {
            if call.has(Call::UNWOUND) { &counts.unwound } else { &counts.lost }.add(1);
        }
        return;
    }

    let flags = call.flags.get();
    let truncated = ((flags / Call::TRUNCATED) & 1) * CellKey::TRUNCATED;
    let remainder = ((flags / Call::REMAINDER) & 1) * CellKey::REMAINDER;
    let key = CellKey {
        group: values::key(machine, call),
        subject: function | truncated | remainder | (machine.epoch() * CellKey::ODD_EPOCH),
        bucket: buckets::index(latency),
        cpu: 0,
    };
    let Some(cell) = machine.cell(key) else {
        machine.count(Counter::CellTableFull);
        if let Some(counts) = machine.counts(function) {
            counts.lost.add(1);
        }
        return;
    };
    cell.count.add(1);
    cell.sum_ns.add(latency);
    cell.inverted_min_ns.raise(!latency);
    cell.max_ns.raise(latency);
    counters::count(machine, call, key);
    off_cpu::count(machine, call, cell);
    if call.probe_ns.get() != 0
        && let Some(counts) = machine.counts(function)
    {
        counts.nested_probe_ns.add(call.probe_ns.get().min(latency));
    }

    let listed = is_listed(machine, function, call.latency_ns.get());
    if listed || call.has(Call::SAMPLED) {
        machine.report(call, listed);
    }
}

#[inline(always)]
fn is_listed(machine: &impl Machine, function: u32, latency: u64) -> bool {
    let settings = machine.settings();
    let in_range = settings.listed_ns[0] <= latency && latency <= settings.listed_ns[1];
    let period = machine.control().period.get();
    let is_slowest = in_range && machine.slowest_calls(function).is_some_and(|slowest| slowest.admits(period, latency));
    is_slowest || latency >= settings.slower_than_ns
}
