//! `--why`: times the callees of a traced call, and those of its callees, along the paths that user space has chosen.
//!
//! A **node** is a function on such a path. Each thread has a stack of the callees that are running. A node's probes
//! count only if the top of that stack is a call from the node's parent into this very frame, so other callers of the
//! function are left out. While a node is **surveyed**, its callees' totals wait on the traced call for its latency.
//!
//! Time in a run queue is left out throughout. It falls on whatever runs when the machine is busy, and names no callee.

use super::{callees, off_cpu};
use crate::pairing::{Machine, linked};
use crate::records::{Call, Thread};
use crate::site::Site;
use crate::table::{Key, Table};
use crate::totals::{CellKey, Counter};
use crate::{Shared, buckets};

/// There is a bit for each node in [`crate::settings::Control::surveyed`].
pub const MOST_NODES: u32 = 64;

/// The most callees that run inside each other on one thread.
pub const DEEPEST_CALLEE: u32 = 16;

/// A call instruction of a node: the node's number, then the call's among those of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct CallSite(pub u32);

impl CallSite {
    /// Stands for the traced calls themselves, in a cell whose group has a bit for each node that they were surveyed for.
    pub const TRACED: Self = Self(CellKey::FUNCTION);
    pub const MOST_IN_NODE: u32 = 1 << 16;

    #[inline(always)]
    pub const fn new(node: u32, index: u32) -> Self {
        Self(node * Self::MOST_IN_NODE + index)
    }

    #[inline(always)]
    pub const fn node(self) -> u32 {
        self.0 / Self::MOST_IN_NODE % MOST_NODES
    }

    pub const fn index(self) -> u32 {
        self.0 % Self::MOST_IN_NODE
    }
}

/// What an action says of a callee that is about to start. It fits one register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descent(pub u64);

impl Descent {
    /// The parent of a node that is the traced function itself.
    pub const NO_PARENT: u8 = 0x7f;
    /// Added to the parent: the callee is reached by a tail jump, and takes over the frame.
    pub const TAIL_JUMP: u8 = 0x80;

    /// `slot` is that of the traced call, if there is no parent.
    #[inline(always)]
    pub const fn new(site: u32, parent: u8, slot: u32) -> Self {
        Self((site & CellKey::FUNCTION) as u64 | (parent as u64) << 24 | (slot as u64) << 32)
    }
}

/// The side record of a thread.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Timers {
    depth: Shared<u64>,
    running: [Timer; DEEPEST_CALLEE as usize],
}

#[derive(Debug, Default)]
#[repr(C)]
struct Timer {
    /// A link to the traced call.
    call: Shared<u64>,
    /// The callee has ended once a probe fires in this frame or above.
    ends_at: Shared<u64>,
    callee_frame: Shared<u64>,
    /// 0, or the key of a callee that is reached through a pointer.
    target: Shared<u64>,
    started_at: Shared<u64>,
    site: Shared<u32>,
    _padding: u32,
}

impl Timers {
    #[inline(always)]
    fn at(&self, depth: u64) -> Option<&Timer> {
        self.running.get(crate::opaque(depth) as usize)
    }

    #[inline(always)]
    fn top(&self) -> Option<&Timer> {
        self.at(self.depth.get().wrapping_sub(1))
    }
}

#[inline(always)]
fn timers(machine: &impl Machine, thread: Key) -> Option<(&Thread, &Timers)> {
    let thread = machine.threads().find(thread)?;
    Some((thread, machine.side_record(thread.slot.get())?))
}

/// A clock that stands still while the thread waits for a CPU.
#[inline(always)]
fn own_time(machine: &impl Machine, thread: &Thread) -> u64 {
    machine.now().wrapping_sub(thread.runqueue_ns.get())
}

/// A probe fires in `frame`: ends the innermost callee if that shows it to be over, and returns whether it did.
#[inline(always)]
pub fn ascend(machine: &impl Machine, thread: Key, frame: u64) -> bool {
    let Some((thread, timers)) = timers(machine, thread) else { return false };
    let Some(timer) = timers.top() else { return false };
    let call =
        linked(machine, timer.call.get()).filter(|call| call.is_open() && call.owner.get() == thread.owner.get());
    if call.is_some() && frame.wrapping_sub(timer.ends_at.get()).cast_signed() < 0 {
        return false;
    }
    timers.depth.set(timers.depth.get() - 1);
    let site = CallSite(timer.site.get());
    if let Some(call) = call.filter(|call| surveyed(machine, call) >> site.node() & 1 != 0) {
        let callee_ns = own_time(machine, thread).saturating_sub(timer.started_at.get());
        callees::add(machine, call, timer.target.get(), CellKey::WHY | site.0, callee_ns);
    }
    true
}

/// A callee is about to start, from `frame`. `target` is its address if it is reached through a pointer, or else 0.
#[inline(always)]
pub fn descend(machine: &impl Machine, thread: Key, descent: Descent, frame: u64, callee_frame: u64, target: u64) {
    let Some((thread, timers)) = timers(machine, thread) else { return };
    let (parent, is_tail) = ((descent.0 >> 24) as u8 & Descent::NO_PARENT, (descent.0 >> 31) & 1);
    let call = match timers.top() {
        _ if parent == Descent::NO_PARENT => machine.calls().record((descent.0 >> 32) as u32),
        Some(top) if top.callee_frame.get() == frame && CallSite(top.site.get()).node() == u32::from(parent) => {
            linked(machine, top.call.get())
        }
        _ => None,
    };
    let Some(call) = call else { return };
    let Some(timer) = timers.at(timers.depth.get()) else { return machine.count(Counter::CalleeDropped) };
    timer.call.set(call.link());
    timer.ends_at.set(frame.wrapping_add(is_tail));
    timer.callee_frame.set(if is_tail == 0 { callee_frame } else { frame });
    timer.target.set(if target == 0 { 0 } else { callees::indirect_key(machine, call, target) });
    timer.site.set(descent.0 as u32 & CellKey::FUNCTION);
    timer.started_at.set(own_time(machine, thread));
    timers.depth.set(timers.depth.get() + 1);
}

/// The nodes that have been surveyed for the whole of the call so far.
#[inline(always)]
pub(super) fn surveyed(machine: &impl Machine, call: &Call) -> u64 {
    callees::surveyed_at_start(machine, call) & machine.control().surveyed.get()
}

/// A finished call's latency, less its time in run queues where that is known.
#[inline(always)]
pub(super) fn own_latency(machine: &impl Machine, call: &Call) -> u64 {
    let waits = off_cpu::waits(machine, call).filter(|_| !call.has(Call::AWAY));
    call.latency_ns.get().saturating_sub(waits.map_or(0, |waits| waits.runqueue_ns.get()))
}

/// Counts a finished call among those that its nodes were surveyed in. From here on, that set no longer changes.
#[inline(always)]
pub fn count_survey(machine: &impl Machine, call: &Call) {
    let is_followed = u64::from(call.function.get()) == machine.control().followed_row.get() && call.has(Site::COUNTED);
    let nodes = if is_followed && !call.has(Call::UNWOUND | Call::DROPPED) { surveyed(machine, call) } else { 0 };
    callees::settle_surveyed(machine, call, nodes);
    if nodes == 0 {
        return;
    }
    let subject = CallSite::TRACED.0 | CellKey::WHY | (machine.epoch() * CellKey::ODD_EPOCH);
    let latency_ns = own_latency(machine, call);
    match machine.cell(CellKey { group: nodes, subject, bucket: buckets::index(latency_ns), cpu: 0 }) {
        Some(cell) => {
            cell.count.add(1);
            cell.sum_ns.add(latency_ns);
        }
        None => callees::settle_surveyed(machine, call, 0),
    }
}
