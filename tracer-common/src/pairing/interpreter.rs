//! The general path: runs a site's [`Action`]s in order.

use super::close::Ending;
use super::futures::{self, Sequel, Step};
use super::options::callees;
use super::options::why::{DEEPEST_CALLEE, Descent};
use super::probe::{is_taken, note_step};
use super::{Frame, Machine, Registers, enter, leave, value_at};
use crate::Shared;
use crate::actions::{Action, KeyKind, Verb, When};
use crate::records::Call;
use crate::site::{Register, Site};
use crate::table::{Key, Table};
use crate::totals::Counter;
use crate::values::Buffer;

/// What the actions of one hit share. The `Shared` fields are stored at once, where the compiler would otherwise keep a
/// second copy of each on the stack.
struct Hit {
    frame: Frame,
    /// When the probe fired or, after a call has been opened, when that was done.
    now: Shared<u64>,
    /// Actions for this way of the branch do not run.
    other_way: Shared<When>,
    /// Actions before this position are skipped, because a test has failed.
    resume_at: u32,
}

/// A uprobe was hit, in a trace that [runs actions](crate::settings::Features::actions).
#[inline(always)]
pub fn run_actions(machine: &impl Machine, registers: &impl Registers, site: &Site) {
    let hit =
        &mut Hit { frame: Frame::default(), now: Shared::new(0), other_way: Shared::new(When::Taken), resume_at: 0 };
    hit.now.set(machine.now());
    hit.other_way.set(if is_taken(registers, site) { When::NotTaken } else { When::Taken });
    let Some(frame) = Frame::at(machine, registers, site) else { return };
    hit.frame = frame;
    machine.each_action(site, |position, action| {
        if position >= hit.resume_at && action.when != hit.other_way.get() {
            run(machine, registers, hit, position, action);
        }
    });
    note_step(machine, registers, site, &hit.frame);
}

#[inline(always)]
fn run(machine: &impl Machine, registers: &impl Registers, hit: &mut Hit, position: u32, action: &Action) {
    if matches!(action.verb, Verb::Test | Verb::IfRemembered | Verb::UnlessRemembered) {
        if !passes(machine, registers, &hit.frame, action) {
            hit.resume_at = position + 1 + u32::from(action.guarded);
        }
        return;
    }
    if action.verb == Verb::Remember {
        return match key_value(machine, registers, &hit.frame, action) {
            Some(value) => machine.remember(hit.frame.own_key(action.memo), value),
            None => _ = machine.forget(hit.frame.own_key(action.memo)),
        };
    }
    if machine.extras().futures && action.verb as u8 >= Verb::Poll as u8 {
        return step_future(machine, registers, hit, position, action);
    }
    if machine.extras().why && action.verb == Verb::Ascend {
        return end_callees(machine, &hit.frame, 0);
    }
    if machine.extras().why && action.verb == Verb::Descend {
        return descend(machine, registers, &hit.frame, action);
    }
    let Some(key) = key(machine, registers, &hit.frame, action) else { return unreadable_key(machine, action) };
    if action.verb == Verb::Open {
        enter::enter(machine, registers, action, &hit.frame, key);
        hit.now.set(machine.now());
        return;
    }
    let Some(call) = machine.calls().find(key) else {
        if action.edge.ends_call() {
            leave::unmatched(machine, action.flags);
        }
        return;
    };
    if action.verb == Verb::Unwind {
        machine.close(call.slot.get(), call.start.get(), Ending::Vanished, 0, 0);
    } else if action.verb != Verb::Close {
        let hit = &*hit;
        machine.in_own_frame(move || switch_callee(machine, registers, hit, action, call));
    } else if let Some(ending) = leave::follow(machine, registers, &action.edge, call, hit.now.get()) {
        if machine.extras().why && action.key == KeyKind::Frame {
            end_callees(machine, &hit.frame, 1);
        }
        leave::end(machine, call, ending, hit.now.get(), hit.frame.owner(), action.key == KeyKind::Frame);
    }
}

/// Ends the callees of `--why` that are over, as seen from `above` bytes above this frame. One byte is enough to end a
/// callee that has taken over the frame.
#[inline(always)]
fn end_callees(machine: &impl Machine, frame: &Frame, above: u64) {
    machine.repeat(DEEPEST_CALLEE, move || machine.ascend(frame.thread_key(machine), frame.offset.wrapping_add(above)));
}

#[inline(always)]
fn descend(machine: &impl Machine, registers: &impl Registers, frame: &Frame, action: &Action) {
    let mut slot = 0;
    if action.state & Descent::NO_PARENT == Descent::NO_PARENT {
        let Some(call) = machine.calls().find(frame.key(None)) else { return };
        slot = call.slot.get();
    }
    let target = value_at(machine, registers, &action.value).unwrap_or(0);
    let callee_frame = registers.fixed(Register::SP).wrapping_sub(8).wrapping_sub(frame.base);
    machine.descend(
        frame.thread_key(machine),
        Descent::new(action.row, action.state, slot),
        frame.offset,
        callee_frame,
        target,
    );
}

#[inline(always)]
fn step_future(machine: &impl Machine, registers: &impl Registers, hit: &mut Hit, position: u32, action: &Action) {
    let address = match action.key {
        KeyKind::Memo => machine.forget(hit.frame.own_key(action.memo)),
        _ => key_place(machine, registers, action).unwrap_or(0),
    };
    let step = Step::new(action.verb, action.state, action.flags, action.awaits);
    let key = hit.frame.value_key(action.row, address);
    let sequel = machine.step_future(key, address, step, hit.frame.offset, hit.now.get());
    if sequel != Sequel::Open {
        hit.resume_at = position + 1 + u32::from(action.guarded);
    }
    if let Some(ending) = futures::ending(sequel)
        && let Some(call) = machine.calls().find(key)
    {
        leave::end(machine, call, ending, hit.now.get(), hit.frame.owner(), false);
    }
}

/// Whether the actions that this one guards are to run.
#[inline(always)]
fn passes(machine: &impl Machine, registers: &impl Registers, frame: &Frame, action: &Action) -> bool {
    if action.verb == Verb::Test {
        let [low, high] = action.bounds;
        return value_at(machine, registers, &action.value).is_some_and(|value| (low..=high).contains(&value));
    }
    let memo = frame.own_key(action.memo);
    if !machine.is_remembered(memo) {
        return action.verb == Verb::UnlessRemembered;
    }
    machine.forget(memo);
    action.verb == Verb::IfRemembered
}

/// The key of the call that the action is about. `None` if it is a value that cannot be read, or if there is no span
/// to unwind.
#[inline(always)]
fn key(machine: &impl Machine, registers: &impl Registers, frame: &Frame, action: &Action) -> Option<Key> {
    let has_uretprobe = action.verb == Verb::Open && action.flags & Site::URETPROBE != 0;
    Some(match action.key {
        KeyKind::Frame => frame.key(has_uretprobe.then_some(action.row)),
        KeyKind::Scope | KeyKind::Thread => {
            let scope = match action.key {
                KeyKind::Scope => frame.own_key(action.row.into()),
                _ => frame.value_key(action.row, frame.owner()),
            };
            let tag = machine.nest(scope, action.nesting, frame.offset, frame.owner());
            (tag != 0).then_some(Key::from_tag(tag))?
        }
        KeyKind::Memo => {
            let memo = frame.own_key(action.memo);
            frame.value_key(action.row, machine.is_remembered(memo).then(|| machine.forget(memo))?)
        }
        KeyKind::Value | KeyKind::Computed => {
            frame.value_key(action.row, key_value(machine, registers, frame, action)?)
        }
    })
}

/// The value that the action's call is known by, or a hash of it.
#[inline(always)]
fn key_value(machine: &impl Machine, registers: &impl Registers, frame: &Frame, action: &Action) -> Option<u64> {
    if action.key != KeyKind::Computed || !machine.extras().values {
        return key_place(machine, registers, action);
    }
    let buffer = Buffer::get(machine.reader(), machine.begin_values(action.key_program, 0, frame.pid_tgid))?;
    let (hash, fault) = (buffer.head.key.get(), buffer.fault(Buffer::FIRST_FREE_WORD));
    buffer.release();
    (fault == 0).then_some(hash)
}

#[inline(always)]
fn key_place(machine: &impl Machine, registers: &impl Registers, action: &Action) -> Option<u64> {
    Some(value_at(machine, registers, &action.key_place)?.wrapping_add_signed(action.key_offset.into()))
}

/// A call that cannot be opened is lost. One that cannot be closed stays in flight, until its key is opened again.
#[inline(always)]
fn unreadable_key(machine: &impl Machine, action: &Action) {
    if action.verb != Verb::Unwind && machine.admit().is_some() {
        let counted = action.verb == Verb::Open && action.flags & Site::COUNTED != 0;
        enter::lose(machine, action, counted, Counter::UnreadableKey);
    }
}

/// Ends the call's running callee, and starts the next one if the action says so.
#[inline(always)]
fn switch_callee(machine: &impl Machine, registers: &impl Registers, hit: &Hit, action: &Action, call: &Call) {
    if call.owner.get() != hit.frame.owner() {
        call.was_away.set(1);
    }
    callees::stop_timer(machine, call, hit.now.get());
    callees::charge(machine, call, action.cost_ns);
    if action.verb == Verb::StartCallee {
        callees::start_timer(machine, registers, call, &action.value);
    }
}
