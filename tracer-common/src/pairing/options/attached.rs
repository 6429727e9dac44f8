//! Lists of records that must wait for a call's latency: the totals of `--callees`, and the calls under a parent with a
//! range. Each record takes a slot of the call table.
//!
//! With fibers, one thread can add to a list while another ends its call. So the head changes only by an atomic swap,
//! and no value of the head ever belongs to two calls: a list ends in the link of its own call, and a list that takes no
//! more records has [`NO_LINK`] as its head.

use super::{side_record, under, values};
use crate::Shared;
use crate::pairing::{Machine, futures, linked};
use crate::records::{Call, NO_LINK};
use crate::table::{FREE, Table};

/// The most records that one call holds.
pub const ATTACHED_LIMIT: u32 = 16_384;

#[derive(Debug, Default)]
#[repr(C)]
pub struct Attachments {
    /// Beside a call, a link to the first record of its list. Beside such a record, a link to the next.
    next: Shared<u64>,
    count: Shared<u64>,
}

#[inline(always)]
fn attachments<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Attachments> {
    side_record(machine, call, machine.extras().attaches_records())
}

#[inline(always)]
pub fn start(machine: &impl Machine, call: &Call) {
    if let Some(list) = attachments(machine, call) {
        list.next.set(call.link());
        list.count.set(0);
    }
}

/// Hands the list over to the slot that its call moves to.
#[inline(always)]
pub fn transfer(machine: &impl Machine, to: &Call, from: &Call) {
    if let Some(to) = attachments(machine, to)
        && let Some(from) = attachments(machine, from)
    {
        to.next.set(from.next.get());
        to.count.set(from.count.get());
        from.next.set(NO_LINK);
    }
}

/// Puts a record on the list of `call`, if that call still has this `link` and has room. Frees the record if not.
#[inline(always)]
pub fn attach(machine: &impl Machine, call: &Call, link: u64, record: &Call) -> bool {
    if let Some(list) = attachments(machine, call)
        && let Some(entry) = attachments(machine, record)
    {
        let head = list.next.get();
        entry.next.set(head);
        let has_room = head != NO_LINK && call.link() == link && list.count.get() < ATTACHED_LIMIT.into();
        if has_room && list.next.replace(head, record.link()) {
            list.count.set(list.count.get() + 1);
            return true;
        }
    }
    free(machine, record);
    false
}

#[inline(always)]
fn free(machine: &impl Machine, record: &Call) {
    values::release(machine, record);
    machine.calls().retag(record, FREE);
}

/// Frees the records of a finished call, and closes its list. If the call has a latency, `count` gets the call and each
/// record. `count` captures nothing, since captures would take stack.
#[inline(always)]
pub fn flush<M: Machine>(machine: &M, call: &Call, count: impl Fn(&M, &Call, &Call)) {
    if !machine.extras().attaches_records() {
        return;
    }
    // Twice the limit leaves turns for records that arrive meanwhile.
    machine.repeat(2 * ATTACHED_LIMIT * futures::COUNTING_TURNS, move || {
        let Some(list) = attachments(machine, call) else { return false };
        let head = list.next.get();
        let Some(record) = linked(machine, head).filter(|record| record.has(Call::ATTACHED)) else {
            return !list.next.replace(head, NO_LINK);
        };
        if !call.has(Call::UNWOUND | Call::DROPPED) && under::count_childs_future(machine, call, record) {
            return true;
        }
        let Some(entry) = attachments(machine, record) else { return false };
        if !list.next.replace(head, entry.next.get()) {
            return true;
        }
        if !call.has(Call::UNWOUND | Call::DROPPED) {
            count(machine, call, record);
        }
        free(machine, record);
        true
    });
}
