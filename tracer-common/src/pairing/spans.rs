//! Spans that begin and end on one thread, and may nest.
//!
//! Spans of one row in one scope, which is a stack frame or a whole thread, form a stack. The outermost has the scope's
//! own key and counts the starts that are open inside it; each of those has a key that is made from its depth. A start
//! counts even if it gets no record, so that its end cannot close another span.
//!
//! Spans do not end in the order of frames, so each thread has a list of them apart from its list of calls. Samples and
//! `--under` follow that list, and pairing does not need it.

use super::nesting::{STACK_REACH, listed};
use super::{Frame, Machine, thread_of};
use crate::Shared;
use crate::actions::Nesting;
use crate::records::{Call, NO_LINK, Thread};
use crate::table::{Key, NO_SLOT, Table};

/// The most spans that nest in one scope. A start beyond them unwinds the oldest but one.
pub const DEEPEST_SPAN: u64 = 1024;

/// A span is taken to be abandoned once this many have begun inside it, if the stack has not grown meanwhile.
pub const MOST_REPEATS: u64 = 128;

/// The most spans of a thread's list that one probe looks at.
const LIST_LIMIT: u32 = 4096;

/// The side record of a span.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Span {
    /// A link to the span that was on top of the thread's list when this one began.
    next: Shared<u64>,
    /// For the outermost span of a scope, how many starts inside it have had no end.
    nested: Shared<u64>,
}

#[inline(always)]
fn span<'a>(machine: &'a impl Machine, call: &Call) -> Option<&'a Span> {
    machine.side_record(call.slot.get())
}

/// The link to the span below this one on its thread's list.
#[inline(always)]
pub fn next_span(machine: &impl Machine, call: &Call) -> u64 {
    span(machine, call).map_or(NO_LINK, |span| span.next.get())
}

/// Puts a span that has just begun on its thread's list.
#[inline(always)]
pub(super) fn push(machine: &impl Machine, thread: &Thread, call: &Call) {
    if let Some(span) = span(machine, call) {
        span.nested.set(0);
        span.next.set(thread.spans.get());
        thread.spans.set(call.link());
    }
}

#[inline(always)]
const fn key_at(scope: Key, depth: u64) -> Key {
    if depth == 0 { scope } else { Key::new(scope.tag(), depth % DEEPEST_SPAN) }
}

/// Takes one step of [`Nesting`] in a scope, at `frame` on the thread `owner`. Returns the tag of the key that the
/// action is about, or 0 for none. A span that has this key is about to end, and leaves its thread's list.
#[inline(always)]
pub fn nest(machine: &impl Machine, scope: Key, nesting: Nesting, frame: u64, owner: u64) -> u64 {
    let outermost = machine.calls().find(scope).and_then(|call| span(machine, call));
    let Some(Span { nested, .. }) = outermost else {
        return if nesting == Nesting::Repeated { 0 } else { scope.tag() };
    };
    let depth = match nesting {
        Nesting::Outermost => 0,
        Nesting::Deeper => {
            nested.set(nested.get() + 1);
            nested.get()
        }
        Nesting::Innermost => {
            let depth = nested.get();
            nested.set(depth.saturating_sub(1));
            depth
        }
        Nesting::Repeated if nested.get() < MOST_REPEATS => return 0,
        Nesting::Repeated => nested.get() + 1 - MOST_REPEATS,
    };
    let key = key_at(scope, depth);
    if let Some(call) = machine.calls().find(key) {
        let is_recursion = call.frame.get().wrapping_sub(frame).cast_signed() > 0;
        if nesting == Nesting::Repeated && is_recursion {
            return 0;
        }
        unlist(machine, call, owner);
    }
    key.tag()
}

/// Takes a span off its thread's list. One that is not there has been away from its thread.
#[inline(always)]
pub(super) fn unlist(machine: &impl Machine, call: &Call, owner: u64) {
    // Only a thread itself changes its list. It drops a span that has ended elsewhere when it next looks.
    let Some(thread) = thread_of(machine, call).filter(|_| call.owner.get() == owner) else { return };
    let was_away = call.was_away.get();
    call.was_away.set(1);
    if thread.spans.get() == call.link() {
        thread.spans.set(next_span(machine, call));
        return call.was_away.set(was_away);
    }
    thread.span_cursor.set(thread.spans.get());
    machine.repeat(LIST_LIMIT, move || {
        let above = listed(machine, thread, thread.span_cursor.get());
        let Some(above) = above.and_then(|above| span(machine, above)) else { return false };
        if above.next.get() != call.link() {
            thread.span_cursor.set(above.next.get());
            return true;
        }
        above.next.set(next_span(machine, call));
        call.was_away.set(was_away);
        false
    });
}

/// The slot of the innermost open span of the thread in `slot`, or [`NO_SLOT`]. `base` and `offset` are those of the
/// [`Frame`] that the thread is at. Spans above it that have ended, or whose frame is gone, leave the list.
#[inline(always)]
pub fn find_innermost_span(machine: &impl Machine, slot: u32, base: u64, offset: u64) -> u32 {
    let Some(thread) = machine.threads().record(slot) else { return NO_SLOT };
    machine.repeat(LIST_LIMIT, move || {
        let Some(call) = listed(machine, thread, thread.spans.get()) else {
            thread.spans.set(NO_LINK);
            return false;
        };
        if call.is_open() {
            if call.has(Call::KEYED_BY_THREAD) || is_in_frame(machine, call, base, offset) {
                return false;
            }
            call.was_away.set(1);
        }
        thread.spans.set(next_span(machine, call));
        true
    });
    thread.spans.get() as u32
}

/// Whether the thread is still in the frame that the span began in.
#[inline(always)]
fn is_in_frame(machine: &impl Machine, call: &Call, base: u64, offset: u64) -> bool {
    let saved = || machine.read_user(base.wrapping_add(call.return_slot()?));
    // A uretprobe on the function replaces its return address with that of a trampoline, which starts a page.
    let is_intact = |word: u64| word == call.return_address.get() || word.is_multiple_of(4096);
    // On arm64 a function without a frame of its own has its stack pointer one word above.
    call.frame.get().wrapping_add(8).wrapping_sub(offset) < STACK_REACH && saved().is_none_or(is_intact)
}

/// The innermost open span of a thread that is at `frame`.
#[inline(always)]
pub fn innermost_span<'a>(machine: &'a impl Machine, thread: &Thread, frame: &Frame) -> Option<&'a Call> {
    if thread.spans.get() == NO_LINK {
        return None;
    }
    machine.calls().record(machine.find_innermost_span(thread.slot.get(), frame.base, frame.offset))
}
