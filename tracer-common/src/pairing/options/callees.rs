//! `--callees`: times what a call spends in each function that it calls. A callee's total belongs to the bucket of the
//! calling call, so it waits, attached to that call, until the latency is known.

use super::why::{self, CallSite};
use super::{attached, side_record};
use crate::pairing::{Machine, Registers, claim_call, thread_of, value_at};
use crate::records::{Call, Label};
use crate::site::{Place, Register};
use crate::table::{Key, Table, mix};
use crate::totals::{CellKey, Counter};
use crate::{Shared, buckets};

/// Marks a callee that is known by a [`Label`] and not by its number in the plan. This bit alone is a callee whose
/// address could not be read or kept.
pub const INDIRECT_CALLEE: u64 = 1 << 63;

/// Beside an open call, the callee that runs now. Beside a [`Call::CALLEE_TOTAL`], one callee's calls so far.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Callee {
    id: Shared<u64>,
    /// 0 while no callee runs.
    started_at: Shared<u64>,
    calls: Shared<u64>,
    sum_ns: Shared<u64>,
    /// Beside an open call, the nodes that `--why` surveyed as it began. Beside a total, the subject of its cell if it is
    /// of `--why`, and otherwise 0.
    why: Shared<u64>,
}

#[inline(always)]
fn callee<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Callee> {
    side_record(machine, call, machine.extras().callees)
}

#[inline(always)]
pub fn start(machine: &impl Machine, call: &Call) {
    if let Some(callee) = callee(machine, call) {
        callee.started_at.set(0);
        callee.why.set(machine.control().surveyed.get());
    }
}

#[inline(always)]
pub(super) fn surveyed_at_start(machine: &impl Machine, call: &Call) -> u64 {
    callee(machine, call).map_or(0, |callee| callee.why.get())
}

#[inline(always)]
pub(super) fn settle_surveyed(machine: &impl Machine, call: &Call, nodes: u64) {
    callee(machine, call).inspect(|callee| callee.why.set(nodes));
}

#[inline(always)]
pub fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    if let Some(to) = callee(machine, to)
        && let Some(from) = callee(machine, from)
    {
        to.id.set(from.id.get());
        to.why.set(from.why.get());
        to.started_at.set(from.started_at.get());
    }
}

/// Adds the cost of a callee's probe to the call's thread.
#[inline(always)]
pub fn charge(machine: &impl Machine, call: &Call, cost_ns: u32) {
    // A call that has been away may run on another thread now, which must not write to the first thread's record.
    if let Some(thread) = thread_of(machine, call)
        && call.was_away.get() == 0
    {
        thread.probe_ns.set(thread.probe_ns.get() + u64::from(cost_ns));
    }
}

/// `place` is a constant for a callee of the plan, and otherwise holds the callee's address.
#[inline(always)]
pub fn start_timer(machine: &impl Machine, registers: &impl Registers, call: &Call, place: &Place) {
    let id = match value_at(machine, registers, place) {
        Some(number) if place.register == Register::ZERO => number,
        Some(address) => indirect_key(machine, call, address),
        None => INDIRECT_CALLEE,
    };
    if let Some(callee) = callee(machine, call) {
        callee.id.set(id);
        callee.started_at.set(machine.now());
    }
}

/// Adds the running callee, if there is one, to its total.
#[inline(always)]
pub fn stop_timer(machine: &impl Machine, call: &Call, now: u64) {
    let Some(running) = callee(machine, call) else { return };
    let started_at = running.started_at.get();
    running.started_at.set(0);
    if started_at == 0 || now < started_at {
        return;
    }
    add(machine, call, running.id.get(), 0, now - started_at);
}

/// The key of a callee at this address of the call's process.
#[inline(always)]
pub(super) fn indirect_key(machine: &impl Machine, call: &Call, address: u64) -> u64 {
    let words = [address, call.pid.get().into()];
    let key = (address ^ mix(words[1])) | INDIRECT_CALLEE;
    if machine.label(key, Label { words }) { key } else { INDIRECT_CALLEE }
}

/// Adds one call of a callee to its total, which is attached to `call`. For `why`, see [`Callee`].
#[inline(always)]
pub(super) fn add(machine: &impl Machine, call: &Call, id: u64, why: u32, callee_ns: u64) {
    let key = Key::new(mix(call.began.get()) ^ call.frame.get() ^ call.owner.get() ^ u64::from(why) << 32, id);
    // No closure: the compiler would give it a stack frame of its own, on the deepest chain of calls.
    let record = match machine.calls().find(key) {
        None => new_total(machine, call, key),
        found => found,
    };
    let Some(total) = record.and_then(|record| callee(machine, record)) else {
        return machine.count(Counter::CalleeDropped);
    };
    total.id.set(id);
    total.why.set(why.into());
    total.calls.set(total.calls.get() + 1);
    total.sum_ns.set(total.sum_ns.get() + callee_ns);
}

/// Attaches an empty total to `call`.
#[inline(always)]
fn new_total<'a>(machine: &'a impl Machine, call: &Call, key: Key) -> Option<&'a Call> {
    let record = claim_call(machine, key)?;
    record.flags.set(Call::ATTACHED | Call::CALLEE_TOTAL);
    if let Some(total) = callee(machine, record) {
        total.calls.set(0);
        total.sum_ns.set(0);
    }
    attached::attach(machine, call, call.link(), record).then_some(record)
}

/// Adds the total in `record` to the bucket of the finished `call`.
#[inline(always)]
pub fn count(machine: &impl Machine, call: &Call, record: &Call) {
    let Some(total) = callee(machine, record) else { return };
    let (subject, latency_ns) = match total.why.get() as u32 {
        0 => (call.function.get() | CellKey::CALLEE, call.latency_ns.get()),
        why if surveyed_at_start(machine, call) >> CallSite(why).node() & 1 == 0 => return,
        why => (why, why::own_latency(machine, call)),
    };
    let subject = subject | (machine.epoch() * CellKey::ODD_EPOCH);
    let key = CellKey { group: total.id.get(), subject, bucket: buckets::index(latency_ns), cpu: 0 };
    let Some(cell) = machine.cell(key) else { return machine.count(Counter::CalleeDropped) };
    cell.count.add(total.calls.get());
    cell.sum_ns.add(total.sum_ns.get());
}
