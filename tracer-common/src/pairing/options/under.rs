//! `--under`: counts only the calls that are made inside a parent. If the parent has a range of latencies, a finished
//! call waits, attached to the parent, until the parent's own latency is known.

use super::{attached, side_record, values};
use crate::Shared;
use crate::pairing::{Machine, claim_call, close, futures, linked};
use crate::records::{Call, NO_LINK};
use crate::settings::Under;
use crate::site::Site;
use crate::table::{HIDDEN, Key, Table};
use crate::totals::Counter;

#[derive(Debug, Default)]
#[repr(C)]
pub struct Parent {
    /// A link to the innermost parent around the call.
    link: Shared<u64>,
}

#[inline(always)]
pub fn is_on(machine: &impl Machine) -> bool {
    machine.extras().under != Under::Off
}

#[inline(always)]
pub fn has_range(machine: &impl Machine) -> bool {
    machine.extras().under == Under::InRange
}

#[inline(always)]
fn parent_link(machine: &impl Machine, call: &Call) -> u64 {
    side_record::<Parent>(machine, call, is_on(machine)).map_or(NO_LINK, |parent| parent.link.get())
}

#[inline(always)]
pub fn start(machine: &impl Machine, call: &Call, link: u64) {
    side_record::<Parent>(machine, call, is_on(machine)).inspect(|parent| parent.link.set(link));
}

#[inline(always)]
pub fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    start(machine, to, parent_link(machine, from));
}

/// A link to the parent of a call that is made inside `outer`. A fiber's call can outlive the parent that it began in,
/// so the parent must still be open.
#[inline(always)]
pub fn parent_inside(machine: &impl Machine, outer: Option<&Call>) -> u64 {
    let Some(outer) = outer.filter(|_| is_on(machine)) else { return NO_LINK };
    if outer.has(Site::PARENT) {
        return outer.link();
    }
    let link = parent_link(machine, outer);
    if linked(machine, link).is_some_and(Call::is_open) { link } else { NO_LINK }
}

/// Whether a call that is opened with these flags counts without a parent. The option does not apply to funclat's own
/// empty functions, the only ones that have [`Site::ALWAYS_ENTERED`] when it is on.
#[inline(always)]
pub fn counts_anywhere(machine: &impl Machine, flags: u16) -> bool {
    !is_on(machine) || flags & Site::ALWAYS_ENTERED != 0
}

/// Whether a call with these flags, inside the parent `link`, needs a record at all.
#[inline(always)]
pub fn is_wanted(machine: &impl Machine, flags: u16, link: u64) -> bool {
    counts_anywhere(machine, flags) || flags & Site::PARENT != 0 || link != NO_LINK
}

/// The flags of a call inside the parent `link`: it may not count, or not yet.
#[inline(always)]
pub fn call_flags(machine: &impl Machine, flags: u16, link: u64) -> u32 {
    match machine.extras().under {
        _ if counts_anywhere(machine, flags) => flags.into(),
        _ if link == NO_LINK => (flags & !Site::COUNTED).into(),
        Under::InRange => u32::from(flags) | Call::PROVISIONAL,
        Under::Off | Under::AnyLatency => flags.into(),
    }
}

/// Calls inside a parent that was off its thread's list for a while may have been missed, which the report must say.
#[inline(always)]
pub fn finish(machine: &impl Machine, call: &Call, is_leaving: bool) {
    if is_on(machine) && call.has(Site::PARENT) && is_leaving && call.was_away.get() != 0 {
        machine.count(Counter::ParentAway);
    }
}

/// Keeps a copy of a finished call until its parent's latency tells whether it counts.
#[inline(always)]
pub fn await_parent(machine: &impl Machine, call: &Call) {
    keep_copy(machine, call);
    values::release(machine, call);
}

#[inline(always)]
fn keep_copy(machine: &impl Machine, call: &Call) {
    let Some(parent) = linked(machine, parent_link(machine, call)).filter(|parent| parent.is_open()) else {
        // A parent that was unwound has no latency, so nothing is missed. Only a fiber's call returns after its parent.
        if !call.has(Call::UNWOUND | Call::DROPPED | Call::TRUNCATED) {
            machine.count(Counter::ParentAway);
        }
        return;
    };
    let mut cause = Counter::CallTableFull;
    if let Some(kept) = claim_call(machine, Key::new(call.began.get(), call.frame.get())) {
        machine.calls().retag(kept, HIDDEN);
        super::copy(machine, kept, call);
        kept.mark(Call::ATTACHED);
        if attached::attach(machine, parent, parent_link(machine, call), kept) {
            return;
        }
        cause = Counter::TooManyChildren;
    }
    machine.count(cause);
    if let Some(counts) = machine.counts(call.function.get()) {
        counts.entered.add(1);
        counts.lost.add(1);
    }
}

#[inline(always)]
fn is_in_range(machine: &impl Machine, parent: &Call) -> bool {
    let [low, high] = machine.settings().parent_ns;
    (low..=high).contains(&parent.latency_ns.get())
}

/// Takes one turn at counting the polls and awaits of an async call that has waited for `parent`. Returns false once
/// there is nothing left to count.
#[inline(always)]
pub fn count_childs_future(machine: &impl Machine, parent: &Call, child: &Call) -> bool {
    has_range(machine)
        && futures::is_async(machine, child)
        && is_in_range(machine, parent)
        && futures::count_next(machine, child)
}

/// Counts a call that has waited for `parent`, if the parent's latency is in range.
#[inline(always)]
pub fn count_child(machine: &impl Machine, parent: &Call, child: &Call) {
    if is_in_range(machine, parent)
        && let Some(counts) = machine.counts(child.function.get())
    {
        counts.entered.add(1);
        values::count_unreadable(machine, child);
        close::count(machine, child);
    }
}
