//! What the options of a trace add to a call, one option to a file.
//!
//! An option keeps its state in a side record: an entry of an array of its own, at the index of the call's slot. A trace
//! without the option does not touch that array.

pub(super) mod attached;
pub(super) mod callees;
pub(super) mod counters;
pub(super) mod off_cpu;
pub(super) mod under;
pub mod values;
pub mod why;

pub use attached::Attachments;
pub use callees::Callee;
pub use off_cpu::Waits;
pub use under::Parent;
pub use values::Values;
pub use why::Timers;

use super::{Future, Machine, Span, futures};
use crate::readings::Reading;
use crate::records::{Call, Thread};
use crate::site::Site;

/// An array of one option's records, by the slot of their call.
pub trait SideTable<Record> {
    fn side_record(&self, slot: u32) -> Option<&Record>;
}

/// The side tables of all options. [`Timers`] are by the slot of a thread.
pub trait SideTables:
    SideTable<Attachments>
    + SideTable<Callee>
    + SideTable<Future>
    + SideTable<Values>
    + SideTable<Parent>
    + SideTable<Reading>
    + SideTable<Span>
    + SideTable<Timers>
    + SideTable<Waits>
{
}

/// The call's side record, if its option `is_on`.
#[inline(always)]
fn side_record<'a, Record>(machine: &'a impl SideTable<Record>, call: &Call, is_on: bool) -> Option<&'a Record> {
    if is_on { machine.side_record(call.slot.get()) } else { None }
}

/// A call is about to begin, and the clock is read next. `under` is the link to its `--under` parent.
#[inline(always)]
pub(super) fn start(machine: &impl Machine, call: &Call, thread: &Thread, under: u64) {
    under::start(machine, call, under);
    attached::start(machine, call);
    callees::start(machine, call);
    counters::start(machine, call, thread);
    off_cpu::start(machine, call, thread);
}

/// A call has ended on the thread that began it: turns the thread's running totals into the call's own.
#[inline(always)]
pub(super) fn settle(machine: &impl Machine, call: &Call, thread: &Thread) {
    off_cpu::settle(machine, call, thread);
    counters::settle(machine, call, thread);
}

/// A call has ended, in any way, and has its latency: counts the records that have waited for that.
#[inline(always)]
pub(super) fn flush(machine: &impl Machine, call: &Call) {
    attached::flush(machine, call, |machine, call, record| {
        if under::has_range(machine) && !record.has(Call::CALLEE_TOTAL) {
            under::count_child(machine, call, record);
        } else if call.has(Site::COUNTED) {
            callees::count(machine, call, record);
        }
    });
}

/// Copies a call to another slot, with all that it needs to be counted there.
#[inline(always)]
fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    to.copy_from(from);
    values::transfer(machine, to, from);
    counters::copy(machine, to, from);
    off_cpu::copy(machine, to, from);
    futures::copy(machine, to, from);
}

/// Moves a call that is still open to another slot.
#[inline(always)]
pub(super) fn relocate(machine: &impl Machine, to: &Call, from: &Call) {
    copy(machine, to, from);
    under::copy(machine, to, from);
    callees::copy(machine, to, from);
    attached::transfer(machine, to, from);
}
