//! The start of a call.

use super::close::Ending;
use super::entry::Entry;
use super::options::values::{self, Admission};
use super::options::{self, under};
use super::{Frame, Machine, Registers, caller, claim_call, nesting, spans};
use crate::Shared;
use crate::actions::KeyKind;
use crate::arch::IS_ARM64;
use crate::records::{Call, NO_LINK, Thread};
use crate::settings::Scope;
use crate::site::{Register, Site};
use crate::table::{FREE, Key, Table};
use crate::totals::Counter;
use crate::values::{Buffer, BufferId, Program};

/// The most traced calls that can end at one return, through tail calls.
pub const CHAIN_LIMIT: u32 = 4096;

/// The kernel's `MAX_URETPROBE_DEPTH`: it sets no uretprobe deeper than this.
const RETURN_PROBE_LIMIT: u16 = 64;

/// Opens a call under `key`, after dealing with the call that has that key now, if there is one.
#[inline(always)]
pub fn enter(machine: &impl Machine, registers: &impl Registers, entry: &impl Entry, frame: &Frame, key: Key) {
    let return_address = match Register::LINK {
        Some(link) => registers.fixed(link) & !machine.settings().signature_bits,
        None => machine.read_user(frame.base.wrapping_add(frame.offset)).unwrap_or(0),
    };
    let is_closed = machine.settings().has_budget && machine.control().is_closed.get() != 0;
    let recorded = entry.has(Site::COUNTED | Site::PARENT) && !is_closed;

    let mut before = None;
    if let Some(old) = machine.calls().find(key) {
        if is_retry(old, registers) {
            return old.flags.set(old.flags.get() & !Call::FAULTED);
        }
        // The uretprobe's trampoline starts a page. A `call` would have replaced its address on the stack, so if the
        // address is still there, tail jumps that no probe saw have led back to this function.
        let came_round = entry.has(Site::URETPROBE) && return_address.is_multiple_of(4096);
        let jumped_here = came_round
            || caller::has_jumped(old, entry, return_address)
            || old.has(Call::JUMPING)
                && old.jump_target.get() == entry.row()
                && old.return_address.get() == return_address;
        if jumped_here {
            let is_new_call = recorded
                && (came_round || old.body.get() != entry.row())
                && under::is_wanted(machine, entry.flags(), under::parent_inside(machine, Some(old)));
            old.flags.set(old.flags.get() & !Call::JUMPING);
            run_body(old, entry);
            if !is_new_call {
                return;
            }
            machine.bring_to_top(old.slot.get(), frame.owner());
            before = vacate_slot(machine, old);
        }
        if before.is_none() {
            old.mark(if jumped_here { Call::JUMPING } else { 0 });
            machine.close(old.slot.get(), old.start.get(), Ending::Vanished, 0, 0);
        }
    }
    if !recorded {
        return;
    }
    let start = &Start {
        key,
        return_address: before.map_or(return_address, |call| call.return_address.get()),
        before: Shared::new(before),
        buffer: Shared::new(Buffer::NONE),
    };
    // The values are read beside `open`, and not in it, since the stack has no room for both.
    if machine.extras().values && entry.values() != Program::NONE {
        start.buffer.set(machine.begin_values(entry.values(), start.return_address, key.tag()));
    }
    machine.in_own_frame(
        #[inline(always)]
        move || open(machine, registers, entry, frame, start),
    );
    if machine.extras().values {
        Buffer::get(machine.reader(), start.buffer.get()).inspect(|unused| unused.release());
    }
}

/// What is known of a call before it has a record. The compiler keeps no second copy of a `Shared` field on the stack.
struct Start<'a> {
    key: Key,
    return_address: u64,
    /// The call that reached it by a tail jump.
    before: Shared<Option<&'a Call>>,
    /// Its values, until the record takes them.
    buffer: Shared<BufferId>,
}

/// Records a new call.
#[inline(always)]
fn open(machine: &impl Machine, registers: &impl Registers, entry: &impl Entry, frame: &Frame, start: &Start) {
    let Some(thread) = thread(machine, registers, entry, frame) else { return };
    let has_own_frame = entry.key_kind() == KeyKind::Frame;
    let parent = start.before.get().or_else(|| nesting::around(machine, thread, entry.row(), has_own_frame, frame));
    let mut under = under::parent_inside(machine, parent);
    // A new span looks even without `--under`, to drop those that have ended before their slots are taken again.
    if machine.extras().actions && (!has_own_frame || under::is_on(machine)) {
        let span = spans::innermost_span(machine, thread, frame);
        if under == NO_LINK {
            under = under::parent_inside(machine, span);
        }
    }
    if !under::is_wanted(machine, entry.flags(), under) {
        return nesting::forget_if_idle(machine, thread, frame.goroutine);
    }
    let mut flags = under::call_flags(machine, entry.flags(), under);
    if machine.extras().values && start.buffer.get() != Buffer::NONE && flags & u32::from(Site::COUNTED) != 0 {
        match machine.admit_values(start.buffer.get(), entry.row()) {
            Admission::Counted => {}
            Admission::Undecided => flags |= Call::UNDECIDED,
            Admission::Dropped if start.before.get().is_none() && !entry.has(Site::PARENT) => {
                thread.probe_ns.set(thread.probe_ns.get() + u64::from(entry.cost_ns()));
                return nesting::forget_if_idle(machine, thread, frame.goroutine);
            }
            Admission::Dropped | Admission::Uncounted => flags &= !u32::from(Site::COUNTED),
        }
    }
    let counted = flags & u32::from(Site::COUNTED) != 0;

    let return_probes = parent.map_or(0, |call| call.return_probes.get()) + u16::from(entry.has(Site::URETPROBE));
    if entry.has(Site::URETPROBE) && return_probes > RETURN_PROBE_LIMIT {
        return lose(machine, entry, counted, Counter::TooManyReturnProbes);
    }
    if caller::is_unknown(machine, registers, entry, start.return_address) {
        return lose(machine, entry, counted, Counter::UnknownCaller);
    }
    let Some(call) = claim_call(machine, start.key) else {
        nesting::forget_if_idle(machine, thread, frame.goroutine);
        return lose(machine, entry, counted, Counter::CallTableFull);
    };
    if counted
        && flags & (Call::PROVISIONAL | Call::UNDECIDED) == 0
        && let Some(counts) = machine.counts(entry.row())
    {
        counts.entered.add(1);
    }

    call.chain.set(0);
    if let Some(before) = start.before.get() {
        call.chain.set(before.chain.get() + 1);
        before.flags.set(before.flags.get() & !Call::JUMPING | Call::HAS_SUCCESSOR);
    }
    call.flags.set(flags | key_flags(entry));
    call.was_away.set(0);
    call.frame.set(frame.offset);
    call.goroutine.set(frame.goroutine);
    call.return_address.set(start.return_address);
    call.owner.set(thread.owner.get());
    call.thread.set(thread.slot.get());
    call.pid.set(thread.pid.get());
    call.tid.set(thread.tid.get());
    call.parent.set(parent.map_or(NO_LINK, Call::link));
    call.return_probes.set(return_probes);
    call.function.set(entry.row());
    run_body(call, entry);
    if frame.goroutine == 0 {
        save_arguments(call, registers, Register::C_ARGUMENTS);
    } else {
        save_arguments(call, registers, Register::GO_ARGUMENTS);
    }

    thread.probe_ns.set(thread.probe_ns.get() + u64::from(entry.cost_ns()));
    call.probe_ns.set(thread.probe_ns.get());
    if machine.extras().values {
        let taken = if call.has(Site::COUNTED) { start.buffer.get() } else { Buffer::NONE };
        start.buffer.set(start.buffer.get() - taken);
        values::start(machine, call, taken);
    }
    options::start(machine, call, thread, under);
    call.began.set(machine.now());
    call.start.set(call.began.get());
    // The call goes on its list last, because a timer sample or a preemption drops calls that are not open from it.
    match entry.key_kind() {
        KeyKind::Frame => thread.top.set(call.link()),
        KeyKind::Scope | KeyKind::Thread => spans::push(machine, thread, call),
        KeyKind::Value | KeyKind::Computed | KeyKind::Memo => nesting::forget_if_idle(machine, thread, frame.goroutine),
    }
}

/// A call that is known by a value belongs to no thread, so its time is not split into running and waiting.
#[inline(always)]
fn key_flags(entry: &impl Entry) -> u32 {
    match entry.key_kind() {
        KeyKind::Frame => 0,
        KeyKind::Scope => Site::SPAN.into(),
        KeyKind::Thread => Call::KEYED_BY_THREAD | u32::from(Site::SPAN),
        KeyKind::Value | KeyKind::Computed | KeyKind::Memo => Call::KEYED_BY_VALUE | Call::AWAY,
    }
}

/// Notes that the call now runs the code of the entered function.
#[inline(always)]
fn run_body(call: &Call, entry: &impl Entry) {
    call.body.set(entry.row());
    if IS_ARM64 {
        let saves_later = u32::from(Site::SAVES_LATER);
        call.flags.set(call.flags.get() & !saves_later | u32::from(entry.flags()) & saves_later);
        call.saved_at.set(entry.saved_at());
    }
}

/// Whether the entry probe fires again for the same call, after a signal handler has dealt with a fault of its
/// instruction. The handler may have left by `siglongjmp` instead; only other arguments tell such a new call apart.
#[inline(always)]
fn is_retry(call: &Call, registers: &impl Registers) -> bool {
    let [a, b, c, d, e, f] = Register::C_ARGUMENTS;
    // Without `opaque` the compiler would keep all twelve words on the stack until the last is read.
    let change = |at: usize, register| crate::opaque(call.arguments[at].get() ^ registers.fixed(register));
    call.has(Call::FAULTED)
        && call.jumped_at.get() == registers.fixed(Register::IP)
        && change(0, a) | change(1, b) | change(2, c) | change(3, d) | change(4, e) | change(5, f) == 0
}

/// The thread gets a signal for a fault of the instruction at `ip`.
#[inline(always)]
pub fn faulted(machine: &impl Machine, thread: &Thread, ip: u64) {
    if thread.last_probe.get() == ip
        && let Some(call) = nesting::listed(machine, thread, thread.top.get())
        && !call.has(Call::JUMPING)
    {
        call.jumped_at.set(ip);
        call.mark(Call::FAULTED);
    }
}

#[inline(always)]
fn save_arguments(call: &Call, registers: &impl Registers, [a, b, c, d, e, f]: [Register; 6]) {
    call.arguments[0].set(registers.fixed(a));
    call.arguments[1].set(registers.fixed(b));
    call.arguments[2].set(registers.fixed(c));
    call.arguments[3].set(registers.fixed(d));
    call.arguments[4].set(registers.fixed(e));
    call.arguments[5].set(registers.fixed(f));
}

/// Moves a call that made a tail call out of its frame's slot, which its successor needs.
#[inline(always)]
fn vacate_slot<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Call> {
    if u32::from(call.chain.get()) + 1 >= CHAIN_LIMIT {
        machine.count(Counter::ChainTooLong);
        return None;
    }
    let start = call.start.get();
    let Some(moved) = machine.calls().claim_hidden(Key::new(start, call.frame.get())) else {
        machine.count(Counter::CallTableFull);
        return None;
    };
    moved.renew();
    if start == 0 || !call.start.replace(start, 0) {
        machine.calls().retag(moved, FREE);
        return None;
    }
    options::relocate(machine, moved, call);
    // No key finds the moved call. If its successor is not recorded, user space must end it at the time of its jump.
    moved.mark(Call::JUMPING);
    moved.start.publish(start);
    machine.calls().retag(call, FREE);
    Some(moved)
}

/// The record of the thread or goroutine, made on first sight if it is in scope.
#[inline(always)]
fn thread<'a>(
    machine: &'a impl Machine,
    registers: &impl Registers,
    entry: &impl Entry,
    frame: &Frame,
) -> Option<&'a Thread> {
    let key = frame.thread_key(machine);
    if let Some(thread) = machine.threads().find(key) {
        // The thread's process may have been moved out of the cgroup since.
        return (machine.settings().scope != Scope::Cgroup || machine.admit().is_some()).then_some(thread);
    }
    let ids = machine.admit()?;
    let Some(thread) = machine.threads().claim(key) else {
        let counted = entry.has(Site::COUNTED) && under::counts_anywhere(machine, entry.flags());
        lose(machine, entry, counted, Counter::ThreadTableFull);
        return None;
    };
    thread.start(ids, registers.address(), frame.owner());
    if machine.extras().go && frame.goroutine != 0 {
        thread.goroutine.set(frame.goroutine);
        machine.carry(thread);
    }
    Some(thread)
}

#[inline(always)]
pub fn lose(machine: &impl Machine, entry: &impl Entry, counted: bool, cause: Counter) {
    machine.count(cause);
    if counted && let Some(counts) = machine.counts(entry.row()) {
        counts.entered.add(1);
        counts.lost.add(1);
    }
}
