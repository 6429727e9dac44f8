//! Async calls: one begins with a future's first poll, is suspended between polls, and ends with the last.
//!
//! The call is known by the future's address, so any thread can poll it. During a poll it is a span of that thread, and
//! has the thread's samples and waits. A step that does not fit the call's state does nothing, so the planner may put
//! a probe where other code passes too.

use super::close::Ending;
use super::options::{counters, off_cpu, values};
use super::{Machine, nesting, spans, task_key, thread_of};
use crate::actions::Verb;
use crate::awaits::{Await, AwaitId, DEEPEST_AWAIT, DynamicAwait, read_state, state};
use crate::records::{Call, Thread};
use crate::site::Site;
use crate::table::{Key, Table};
use crate::totals::{CellKey, Counter};
use crate::{Shared, buckets};

/// A poll at least this long is counted as one that kept other tasks from its thread.
pub const LONG_POLL_NS: u64 = 1_000_000;

/// The different awaits that one call adds up apart. The shortest of any more count as [`Await::other`].
const KEPT_AWAITS: usize = 8;

/// The side record of an async call.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Future {
    /// Where its state is, or for C++ its frame.
    pub address: Shared<u64>,
    /// When the poll under way began; 0 while the call is suspended.
    pub polled_at: Shared<u64>,
    suspended_at: Shared<u64>,
    polling_ns: Shared<u64>,
    longest_poll_ns: Shared<u64>,
    polls: Shared<u32>,
    long_polls: Shared<u32>,
    pub root: Shared<AwaitId>,
    /// [`CellKey::NESTED`], or 0.
    nested: Shared<u32>,
    /// Where a loop has got to. The verifier would track local variables turn by turn.
    cursor: Shared<u64>,
    at: Shared<AwaitId>,
    /// How many of `awaits` are in use. The first is [`Await::other`].
    used: Shared<u32>,
    awaits: [Suspensions; KEPT_AWAITS + 1],
}

#[derive(Debug, Default)]
#[repr(C)]
struct Suspensions {
    at: Shared<AwaitId>,
    count: Shared<u32>,
    sum_ns: Shared<u64>,
}

/// What an action says of a future. It fits one register, since a global function of BPF takes only five.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Step(pub u64);

impl Step {
    #[inline(always)]
    pub const fn new(verb: Verb, state: u8, flags: u16, root: AwaitId) -> Self {
        Self(verb as u64 | (state as u64) << 8 | (flags as u64) << 16 | (root as u64) << 32)
    }

    #[inline(always)]
    const fn is(self, verb: Verb) -> bool {
        self.0 as u8 == verb as u8
    }

    #[inline(always)]
    fn state(self, machine: &impl Machine, address: u64) -> Option<u8> {
        if self.reads_state() {
            read_state(address, |address| machine.read_user(address))
        } else {
            Some((self.0 >> 8) as u8)
        }
    }

    #[inline(always)]
    const fn reads_state(self) -> bool {
        (self.0 >> 8) as u8 == state::IN_MEMORY
    }

    #[inline(always)]
    const fn has(self, flags: u16) -> bool {
        (self.0 >> 16) as u16 & flags != 0
    }

    #[inline(always)]
    const fn root(self) -> AwaitId {
        (self.0 >> 32) as AwaitId
    }
}

/// What is left for the interpreter to do after a [`Step`]. Closing a call from inside one would take too much stack.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Sequel {
    Nothing,
    /// The poll is the future's first.
    Open,
    Return,
    Unwind,
}

impl From<u32> for Sequel {
    #[inline(always)]
    fn from(number: u32) -> Self {
        match number {
            0 => Self::Nothing,
            1 => Self::Open,
            2 => Self::Return,
            _ => Self::Unwind,
        }
    }
}

#[inline(always)]
fn future<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Future> {
    machine.side_record(call.slot.get())
}

#[inline(always)]
pub(super) fn is_async(machine: &impl Machine, call: &Call) -> bool {
    machine.extras().futures && call.has(Site::ASYNC)
}

/// Takes a step for the future at `address`, on the running thread, whose stack frame is at `frame`.
#[inline(always)]
pub fn step_future(machine: &impl Machine, key: Key, address: u64, step: Step, frame: u64, now: u64) -> Sequel {
    let Some((call, future)) = machine.calls().find(key).and_then(|call| Some((call, future(machine, call)?))) else {
        return if step.is(Verb::Poll) { poll_unknown(machine, address, step) } else { Sequel::Nothing };
    };
    if step.is(Verb::Adopt) {
        adopt(machine, call, future, address, step.root());
        return Sequel::Nothing;
    }
    if step.is(Verb::Cancel) {
        locate(machine, call, future);
        return Sequel::Unwind;
    }
    let is_here = future.polled_at.get() != 0 && call.owner.get() == machine.pid_tgid() && call.frame.get() == frame;
    match (step.is(Verb::Poll), step.state(machine, address)) {
        // A first poll can pass a dispatch, which reads the state, and then the probe for those that skip it.
        (true, Some(state::UNPOLLED)) if !is_here || step.reads_state() => Sequel::Open,
        (true, Some(state::SUSPENDED..)) => {
            resume(machine, call, future, frame, now);
            Sequel::Nothing
        }
        (false, Some(state)) if is_here && state != state::UNPOLLED => end_poll(machine, call, future, state, now),
        _ => Sequel::Nothing,
    }
}

/// A poll of a future that has no open call.
#[inline(always)]
fn poll_unknown(machine: &impl Machine, address: u64, step: Step) -> Sequel {
    let Some(state) = step.state(machine, address) else {
        machine.admit().inspect(|_| machine.count(Counter::UnreadableKey));
        return Sequel::Nothing;
    };
    let is_expected = !step.has(Site::ALWAYS_ENTERED) || machine.settings().has_budget;
    if state >= state::SUSPENDED && !is_expected && machine.admit().is_some() {
        machine.count(Counter::UnmatchedPoll);
    }
    if state == state::UNPOLLED { Sequel::Open } else { Sequel::Nothing }
}

/// Makes an async call, in its first poll, of a call that has just been opened.
#[inline(always)]
fn adopt(machine: &impl Machine, call: &Call, future: &Future, address: u64, root: AwaitId) {
    let Some(thread) = thread_of(machine, call).filter(|_| !call.has(Site::ASYNC)) else { return };
    let outer = nesting::listed(machine, thread, thread.spans.get());
    let is_nested = outer.is_some_and(|outer| outer.has(Site::ASYNC) && outer.has(Site::COUNTED));
    future.nested.set(if is_nested { CellKey::NESTED } else { 0 });
    future.address.set(address);
    future.root.set(root);
    future.at.set(Await::other(root));
    future.polled_at.set(call.began.get());
    future.polling_ns.set(0);
    future.longest_poll_ns.set(0);
    future.polls.set(1);
    future.long_polls.set(0);
    future.used.set(1);
    future.awaits[0].start(Await::other(root));
    call.flags.set(call.flags.get() & !Call::AWAY | u32::from(Site::ASYNC | Site::SPAN));
    spans::push(machine, thread, call);
}

#[inline(always)]
fn resume(machine: &impl Machine, call: &Call, future: &Future, frame: u64, now: u64) {
    let Some(thread) = running_thread(machine) else { return call.was_away.set(1) };
    let mut suspended_ns = 0;
    if future.polled_at.get() == 0 {
        suspended_ns = now.saturating_sub(future.suspended_at.get());
        locate(machine, call, future);
        add_suspension(machine, future, suspended_ns);
        future.polls.set(future.polls.get().saturating_add(1));
    } else {
        // C++ can resume a coroutine, even on another thread, before the poll that suspended it has returned.
        suspend(machine, call, future, now);
    }
    call.owner.set(thread.owner.get());
    call.thread.set(thread.slot.get());
    call.tid.set(thread.tid.get());
    call.frame.set(frame);
    call.return_address.set(machine.read_user(frame).unwrap_or(0));
    // Each of these turns the call's own total into a mark on its thread's, and turns it back when the poll ends.
    off_cpu::add_blocked(machine, call, suspended_ns);
    swap_totals(machine, call, thread);
    future.polled_at.set(now);
    spans::push(machine, thread, call);
}

/// The running thread's record, made on first sight.
#[inline(always)]
fn running_thread(machine: &impl Machine) -> Option<&Thread> {
    let key = task_key(machine.task());
    if let Some(thread) = machine.threads().find(key) {
        return Some(thread);
    }
    let ids = machine.admit()?;
    let Some(thread) = machine.threads().claim(key) else {
        machine.count(Counter::ThreadTableFull);
        return None;
    };
    thread.start(ids, machine.saved_registers(), machine.pid_tgid());
    Some(thread)
}

#[inline(always)]
fn swap_totals(machine: &impl Machine, call: &Call, thread: &Thread) {
    call.probe_ns.set(thread.probe_ns.get().wrapping_sub(call.probe_ns.get()));
    off_cpu::settle(machine, call, thread);
    counters::stop(machine, call, thread.owner.get());
    counters::settle(machine, call, thread);
}

#[inline(always)]
fn end_poll(machine: &impl Machine, call: &Call, future: &Future, state: u8, now: u64) -> Sequel {
    if state >= state::SUSPENDED {
        suspend(machine, call, future, now);
        // A future that is dropped unseen can no longer be read, so its outermost await is noted now.
        let index = u16::from(state).wrapping_sub(state::SUSPENDED.into());
        let root = machine.await_node(future.root.get()).filter(|root| root.state_at == 0 && index < root.children);
        future.at.set(root.map_or(Await::other(future.root.get()), |root| root.first_child + u32::from(index)));
        return Sequel::Nothing;
    }
    count_poll(future, now);
    spans::unlist(machine, call, call.owner.get());
    if state == state::RETURNED { Sequel::Return } else { Sequel::Unwind }
}

#[inline(always)]
fn suspend(machine: &impl Machine, call: &Call, future: &Future, now: u64) {
    let polled_at = future.polled_at.get();
    count_poll(future, now);
    future.suspended_at.set(now);
    future.polled_at.set(0);
    let Some(thread) = thread_of(machine, call) else { return call.was_away.set(1) };
    swap_totals(machine, call, thread);
    call.mark(if thread.sampled_at.get() >= polled_at { Call::SAMPLED } else { 0 });
    call.mark(if thread.left_at.get().max(thread.unseen_at.get()) >= polled_at { Call::AWAY } else { 0 });
    spans::unlist(machine, call, machine.pid_tgid());
}

#[inline(always)]
fn count_poll(future: &Future, now: u64) {
    let poll_ns = now.saturating_sub(future.polled_at.get());
    future.polling_ns.set(future.polling_ns.get() + poll_ns);
    future.longest_poll_ns.set(future.longest_poll_ns.get().max(poll_ns));
    future.long_polls.set(future.long_polls.get() + u32::from(poll_ns >= LONG_POLL_NS));
}

/// Reads from the future's memory at which await it is suspended.
#[inline(always)]
fn locate(machine: &impl Machine, call: &Call, future: &Future) {
    future.cursor.set(future.address.get());
    future.at.set(future.root.get());
    machine.repeat(DEEPEST_AWAIT, move || {
        let Some(node) = machine.await_node(future.at.get()) else { return false };
        let resolve = |poll_function| {
            machine.await_node(machine.dynamic_await(DynamicAwait {
                poll_function,
                pid: call.pid.get(),
                at: future.at.get(),
            }))
        };
        let Some((address, at)) = node.descend(future.cursor.get(), |address| machine.read_user(address), resolve)
        else {
            return false;
        };
        future.cursor.set(address);
        future.at.set(at);
        true
    });
    if future.at.get() == future.root.get() {
        future.at.set(Await::other(future.root.get()));
    }
}

impl Suspensions {
    #[inline(always)]
    fn start(&self, at: AwaitId) {
        self.at.set(at);
        self.count.set(0);
        self.sum_ns.set(0);
    }

    #[inline(always)]
    fn add(&self, count: u32, sum_ns: u64) {
        self.count.set(self.count.get().saturating_add(count));
        self.sum_ns.set(self.sum_ns.get() + sum_ns);
    }
}

/// The total at an index that is kept in the record, whose bound the verifier must see again.
#[inline(always)]
fn total(future: &Future, index: u64) -> Option<&Suspensions> {
    future.awaits.get(crate::opaque(index) as usize)
}

/// Adds a suspension to the total of the await that has just been located.
#[inline(always)]
fn add_suspension(machine: &impl Machine, future: &Future, suspended_ns: u64) {
    // The low half counts the totals that were looked at. The high half is the shortest of them, or 0 for none.
    future.cursor.set(0);
    machine.repeat(future.used.get(), move || {
        let (index, shortest) = (future.cursor.get() & u64::from(u32::MAX), future.cursor.get() >> 32);
        let (Some(this), Some(rival)) = (total(future, index), total(future, shortest)) else { return false };
        if this.at.get() == future.at.get() {
            return false;
        }
        let is_shorter = shortest == 0 || this.sum_ns.get() < rival.sum_ns.get();
        future.cursor.set((index + 1) | if is_shorter { index } else { shortest } << 32);
        true
    });
    let (index, shortest) = (future.cursor.get() & u64::from(u32::MAX), future.cursor.get() >> 32);
    let [other, ..] = &future.awaits;
    match (total(future, index), total(future, shortest)) {
        (Some(own), _) => {
            if index == u64::from(future.used.get()) {
                future.used.set(index as u32 + 1);
                own.start(future.at.get());
            }
            own.add(1, suspended_ns);
        }
        (None, Some(evicted)) if evicted.sum_ns.get() < suspended_ns => {
            other.add(evicted.count.get(), evicted.sum_ns.get());
            evicted.start(future.at.get());
            evicted.add(1, suspended_ns);
        }
        _ => other.add(1, suspended_ns),
    }
}

/// How the call ends after a step, if it does.
#[inline(always)]
pub(super) fn ending(sequel: Sequel) -> Option<Ending> {
    match sequel {
        Sequel::Nothing | Sequel::Open => None,
        Sequel::Return => Some(Ending::Returned),
        Sequel::Unwind => Some(Ending::Vanished),
    }
}

/// Copies what [`count_future`] needs.
#[inline(always)]
pub(super) fn copy(machine: &impl Machine, to: &Call, from: &Call) {
    type Words = [Shared<u64>; size_of::<Future>() / 8];
    // SAFETY: a record is cells of plain integers with no padding, and is aligned as a word is.
    let words = |future: &Future| unsafe { &*core::ptr::from_ref(future).cast::<Words>() };
    if is_async(machine, from)
        && let (Some(to), Some(from)) = (future(machine, to), future(machine, from))
    {
        words(to).iter().zip(words(from)).for_each(|(to, from)| to.set(from.get()));
    }
}

/// How many turns of [`count_next`] one call can take.
pub(super) const COUNTING_TURNS: u32 = KEPT_AWAITS as u32 + 2;

/// Adds the polls and the awaits of a call that has been counted to the totals.
#[inline(always)]
pub fn count_future(machine: &impl Machine, call: &Call) {
    machine.repeat(COUNTING_TURNS, move || count_next(machine, call));
}

/// Moves one of the call's figures into the totals. Returns false if none was left. A call that has waited for its
/// `--under` parent is counted inside a loop already, and the stack has no room for another.
#[inline(always)]
pub(super) fn count_next(machine: &impl Machine, call: &Call) -> bool {
    let Some(future) = future(machine, call).filter(|it| it.polls.get() != 0 && !call.has(Call::DROPPED)) else {
        return false;
    };
    let total = total(future, u64::from(future.used.get()).wrapping_sub(1)).filter(|_| !call.has(Call::UNWOUND));
    let subject = match total {
        Some(total) => {
            future.used.set(future.used.get() - 1);
            if total.count.get() == 0 {
                return true;
            }
            total.at.get() | future.nested.get()
        }
        // An unwound call was cancelled, unless it was in a poll.
        None if call.has(Call::UNWOUND) && future.polled_at.get() != 0 => return false,
        None if call.has(Call::UNWOUND) => future.at.get() | CellKey::CANCELLED,
        None => future.root.get(),
    };
    match (cell(machine, call, subject), total) {
        (Some(cell), Some(total)) => {
            cell.count.add(total.count.get().into());
            cell.sum_ns.add(total.sum_ns.get());
        }
        (Some(cell), None) if call.has(Call::UNWOUND) => {
            cell.count.add(1);
            cell.max_ns.raise(future.longest_poll_ns.get());
        }
        (Some(cell), None) => {
            cell.count.add(future.polls.get().into());
            cell.sum_ns.add(future.polling_ns.get());
            cell.max_ns.raise(future.longest_poll_ns.get());
            cell.blocked_ns.add(future.long_polls.get().into());
        }
        (None, _) => {}
    }
    if total.is_none() {
        future.polls.set(0);
    }
    true
}

#[inline(always)]
fn cell<'a>(machine: &'a impl Machine, call: &Call, subject: u32) -> Option<&'a crate::totals::Cell> {
    let remainder = ((call.flags.get() / Call::REMAINDER) & 1) * CellKey::REMAINDER;
    let subject = subject | CellKey::AWAIT | remainder | (machine.epoch() * CellKey::ODD_EPOCH);
    let key =
        CellKey { group: values::key(machine, call), subject, bucket: buckets::index(call.latency_ns.get()), cpu: 0 };
    machine.cell(key).or_else(|| {
        machine.count(Counter::AwaitDropped);
        None
    })
}
