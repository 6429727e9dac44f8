//! `--counters`: each call's perf counters. The kernel counts per CPU, since that takes no descriptor for each thread and
//! covers processes that start later. A thread's share is worked out at every context switch.

use super::side_record;
use crate::pairing::Machine;
use crate::readings::{CONTEXT_SWITCHES, CPU_MIGRATIONS, KINDS, Meter, Reading};
use crate::records::{Call, Thread};
use crate::table::Table;
use crate::totals::CellKey;

#[inline(always)]
fn each_kind(machine: &impl Machine, mut visit: impl FnMut(usize)) {
    let wanted = machine.extras().counters;
    for kind in 0..KINDS {
        if wanted >> kind & 1 == 1 {
            visit(kind);
        }
    }
}

#[inline(always)]
fn meter<'a>(machine: &'a impl Machine, thread: &Thread) -> Option<&'a Meter> {
    if machine.extras().counters == 0 { None } else { machine.meter(thread.slot.get()) }
}

#[inline(always)]
fn reading<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Reading> {
    side_record(machine, call, machine.extras().counters != 0)
}

/// Corrects the meter if it disagrees on whether its thread is on a CPU. That means that a switch went unseen, and
/// some counts with it, so the readings get a gap.
#[inline(always)]
fn expect(meter: &Meter, is_off_cpu: bool) {
    let missed = (meter.switches.get() ^ u64::from(is_off_cpu)) & 1;
    meter.switches.add(missed);
    meter.offsets.gaps.add(missed);
}

/// The thread leaves this CPU, or gets it.
#[inline(always)]
pub fn switched(machine: &impl Machine, thread: &Thread, leaves: bool) {
    let Some(meter) = meter(machine, thread) else { return };
    expect(meter, !leaves);
    meter.switches.add(1);
    each_kind(machine, |kind| {
        let value = machine.read_counter(kind, &meter.offsets.gaps);
        meter.offsets.values[kind].add(if leaves { value } else { value.wrapping_neg() });
    });
}

/// The thread has just got this CPU. If the switch went unseen, the thread's counts resume now, and the context switch
/// and migration that the kernel counted for it are added by hand.
#[inline(always)]
pub fn arrived(machine: &impl Machine, thread: &Thread, cpu: u32) {
    let Some(meter) = meter(machine, thread).filter(|meter| meter.switches.get() & 1 == 1) else { return };
    switched(machine, thread, false);
    meter.offsets.values[CONTEXT_SWITCHES].add(1);
    meter.offsets.values[CPU_MIGRATIONS].add((meter.left_cpu.get() != cpu).into());
}

/// Reads the running thread's counts. A probe's program can be preempted between reading a counter and its offset, and
/// must then read again. The function is not inlined, to keep its locals off the deepest chain of stack frames.
#[inline(never)]
fn refresh(machine: &impl Machine, meter: &Meter) {
    expect(meter, false);
    for _ in 0..2 {
        let switches = meter.switches.get();
        meter.latest.gaps.set(meter.offsets.gaps.get());
        each_kind(machine, |kind| {
            let value = machine.read_counter(kind, &meter.offsets.gaps);
            meter.latest.values[kind].set(value.wrapping_add(meter.offsets.values[kind].get()));
        });
        if meter.switches.get() == switches {
            return;
        }
    }
    meter.offsets.gaps.add(1);
}

#[inline(always)]
fn assign(machine: &impl Machine, to: &Reading, from: &Reading) {
    each_kind(machine, |kind| to.values[kind].set(from.values[kind].get()));
    to.gaps.set(from.gaps.get());
}

#[inline(always)]
pub fn start(machine: &impl Machine, call: &Call, thread: &Thread) {
    if let (Some(meter), Some(reading)) = (meter(machine, thread), reading(machine, call)) {
        refresh(machine, meter);
        assign(machine, reading, &meter.latest);
    }
}

/// `owner` is leaving the call. One reading serves all the calls that end with it.
#[inline(always)]
pub fn stop(machine: &impl Machine, call: &Call, owner: u64) {
    if machine.extras().counters != 0
        && let Some(thread) = machine.threads().record(call.thread.get())
        && thread.owner.get() == owner
        && let Some(meter) = meter(machine, thread)
    {
        refresh(machine, meter);
    }
}

/// Turns the reading from the call's start into the call's own counts.
#[inline(always)]
pub fn settle(machine: &impl Machine, call: &Call, thread: &Thread) {
    if let (Some(meter), Some(reading)) = (meter(machine, thread), reading(machine, call)) {
        let Reading { values, gaps } = reading;
        each_kind(machine, |kind| values[kind].set(meter.latest.values[kind].get().wrapping_sub(values[kind].get())));
        gaps.set(meter.offsets.gaps.get().wrapping_sub(gaps.get()));
    }
}

#[inline(always)]
pub fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    if let (Some(to), Some(from)) = (reading(machine, to), reading(machine, from)) {
        assign(machine, to, from);
    }
}

/// Adds a timed call's counts to its bucket, unless its thread did other work meanwhile, as a goroutine's may.
#[inline(always)]
pub fn count(machine: &impl Machine, call: &Call, key: CellKey) {
    if let Some(reading) = reading(machine, call)
        && reading.gaps.get() == 0
        && !call.has(Call::AWAY)
        && call.goroutine.get() == 0
        && let Some(cell) = machine.reading_cell(CellKey { group: 0, ..key })
    {
        cell.calls.add(1);
        each_kind(machine, |kind| cell.totals[kind].add(reading.values[kind].get()));
    }
}
