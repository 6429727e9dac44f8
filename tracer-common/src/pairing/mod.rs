//! Pairs entries with exits. The BPF programs run this state machine; the tests run it on plain memory.
//!
//! A function's call is known by its process and its frame, the word below its caller's stack, and not by its thread.
//! That makes recursion, signal handlers and migrating fibers right. No probe fires for a call that an exception or a
//! `longjmp` ends, so it stays open until its frame is entered again, or user space finds the frame gone. Actions can
//! also key a call by its thread or by a value: see [`crate::actions::CallKey`].

mod caller;
mod close;
mod enter;
mod entry;
mod frame;
mod futures;
mod interpreter;
mod leave;
mod machine;
mod nesting;
pub mod options;
mod probe;
mod spans;
#[cfg(test)]
mod tests;

pub use close::{Ending, close, finish};
pub use enter::{CHAIN_LIMIT, faulted};
pub use frame::{Frame, GO_STACK_TOP, goroutine_key, task_key};
pub use futures::{Future, LONG_POLL_NS, Sequel, Step, count_future, step_future};
pub use interpreter::run_actions;
pub use machine::{Machine, Registers};
pub use nesting::{bring_to_top, innermost, listed};
pub use options::attached::ATTACHED_LIMIT;
pub use options::callees::{INDIRECT_CALLEE, stop_timer};
pub use options::counters::{arrived, switched};
pub use options::off_cpu::waits;
pub use options::under::await_parent;
pub use probe::{about_to_end, hit, returned};
pub use spans::{DEEPEST_SPAN, MOST_REPEATS, Span, find_innermost_span, innermost_span, nest, next_span};

use crate::records::{Call, Thread};
use crate::site::{Place, Register};
use crate::table::{Key, Table};

/// The record that a [`Call::link`] names, unless its slot has been taken again. The call may have ended.
#[inline(always)]
pub fn linked(machine: &impl Machine, link: u64) -> Option<&Call> {
    machine.calls().record(link as u32).filter(|call| call.serial.get() == (link >> 32) as u32)
}

/// Takes a slot for a call.
#[inline(always)]
fn claim_call(machine: &impl Machine, key: Key) -> Option<&Call> {
    machine.calls().claim(key).inspect(|call| call.renew())
}

/// The thread or goroutine that began the call, unless it is gone.
#[inline(always)]
fn thread_of<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Thread> {
    machine.threads().record(call.thread.get()).filter(|thread| thread.owner.get() == call.owner.get())
}

/// The value at `place`, if it can be read.
///
/// Match on the answer at once. If it is kept, the compiler may save an unset register for `None`, which the verifier
/// refuses.
#[inline(always)]
pub fn value_at(machine: &impl Machine, registers: &impl Registers, place: &Place) -> Option<u64> {
    let base = match place.register {
        Register::UNKNOWN => return None,
        Register::ZERO => 0,
        Register::RESULT => registers.fixed(Register::RESULT),
        other => registers.any(other),
    };
    let mut value = base.wrapping_add_signed(place.offset.into());
    if place.in_memory {
        value = machine.read_user(value)?;
    }
    Some(if place.narrow { value & u64::from(u32::MAX) } else { value })
}
