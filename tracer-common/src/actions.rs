//! What a probe does, as an ordered list. A call begins at one point, is known by a key, and ends at another.
//!
//! The BPF programs run the actions and know nothing of the kind of call that they add up to. The planner decides that.

use crate::awaits::{AwaitId, state};
use crate::site::{Edge, Place, Site};
use crate::values::{Program, ProgramId};

/// How an open call is found again. Every key also includes the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKey {
    /// The stack frame, as for a function. Such calls nest, own their thread's samples and waits, and are unwound when
    /// their frame goes.
    Frame,
    /// The row and the stack frame: a span that ends in the function that it begins in, and is unwound when that
    /// frame goes.
    Scope(Nesting),
    /// The row and the thread or goroutine: a span that outlives the frame that opened it, but not its thread.
    Thread(Nesting),
    /// The row and the value at this place, so any thread can close the call.
    Value(Place),
    /// Likewise, for the value that this program reads.
    Computed(ProgramId),
    /// The row and the value that [`Action::remember`] kept under this memo, which is then forgotten.
    Memo(u64),
}

/// Which span an action is about, among those of its row that are open in one frame or thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Nesting {
    /// The one that no other encloses.
    Outermost,
    /// A new one, inside all that are open.
    Deeper,
    /// The one that began last.
    Innermost,
    /// The one that a new start shows to be abandoned: see [`crate::pairing::MOST_REPEATS`].
    Repeated,
}

impl From<u32> for Nesting {
    #[inline(always)]
    fn from(number: u32) -> Self {
        match number {
            0 => Self::Outermost,
            1 => Self::Deeper,
            2 => Self::Innermost,
            _ => Self::Repeated,
        }
    }
}

/// A [`CallKey`] without its place: the kernel refuses the BTF of an enum that carries data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum KeyKind {
    Frame,
    Scope,
    Thread,
    Value,
    Computed,
    Memo,
}

/// On which way of the probed instruction's branch an action runs. An instruction that is no branch counts as taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum When {
    Always,
    Taken,
    NotTaken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Verb {
    /// Begins a call. A call that is still open under the same key is unwound.
    Open,
    /// Ends the call, or follows it through a jump, as [`Action::edge`] says.
    Close,
    /// Ends the call's running callee, and starts to time the one that [`Action::value`] names.
    StartCallee,
    EndCallee,
    /// Skips the next [`Action::guarded`] actions unless [`Action::value`] can be read and is within [`Action::bounds`].
    Test,
    /// Ends the call as unwound, if it is open.
    Unwind,
    /// Keeps the value of its key under [`Action::memo`], for a later action in the same stack frame.
    Remember,
    /// Forgets [`Action::memo`], and skips the next [`Action::guarded`] actions unless the frame had it.
    IfRemembered,
    /// Forgets [`Action::memo`], and skips the next [`Action::guarded`] actions if the frame had it.
    UnlessRemembered,
    /// Ends the callees of `--why` that this frame shows to be over.
    Ascend,
    /// Starts to time the callee at the call site in [`Action::row`].
    Descend,
    /// A poll of a future begins, in [`Action::state`]. It resumes the call, and skips the next [`Action::guarded`]
    /// actions, unless it is the future's first.
    Poll,
    /// Makes an async call of the one that has just been opened.
    Adopt,
    /// A poll ends, and leaves the future in [`Action::state`]: the call is suspended, returns or is unwound.
    EndPoll,
    /// The future is dropped.
    Cancel,
}

/// One step of a probe. Each verb has a constructor, and ignores the fields that its constructor does not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Action {
    pub verb: Verb,
    pub when: When,
    pub key: KeyKind,
    pub guarded: u8,
    /// The number of the row that the call counts in.
    pub row: u32,
    /// Where a [`CallKey::Value`] is.
    pub key_place: Place,
    /// What reads a [`CallKey::Computed`].
    pub key_program: ProgramId,
    pub value: Place,
    pub edge: Edge,
    /// The estimated cost of the probes that this action accounts for. It is charged to the traced calls around them.
    pub cost_ns: u32,
    /// See [`Site::saved_at`].
    pub saved_at: i32,
    /// What is read of the call that it opens.
    pub values: ProgramId,
    /// Those of [`Site`].
    pub flags: u16,
    pub nesting: Nesting,
    /// One of [`state`]. For [`Verb::Descend`], the parent as [`crate::pairing::options::why::Descent`] has it.
    pub state: u8,
    /// Is added to the value of a [`CallKey::Value`].
    pub key_offset: i32,
    /// The root of a future's awaits.
    pub awaits: AwaitId,
    /// Tells apart the values that are remembered for one stack frame.
    pub memo: u64,
    /// The lowest and the highest value that pass a test.
    pub bounds: [u64; 2],
}

impl Action {
    const fn new(verb: Verb, row: u32, key: CallKey) -> Self {
        let key_program = if let CallKey::Computed(program) = key { program } else { Program::NONE };
        let (key, key_place, nesting, memo) = match key {
            CallKey::Frame => (KeyKind::Frame, Place::UNKNOWN, Nesting::Outermost, 0),
            CallKey::Scope(nesting) => (KeyKind::Scope, Place::UNKNOWN, nesting, 0),
            CallKey::Thread(nesting) => (KeyKind::Thread, Place::UNKNOWN, nesting, 0),
            CallKey::Value(place) => (KeyKind::Value, place, Nesting::Outermost, 0),
            CallKey::Computed(_) => (KeyKind::Computed, Place::UNKNOWN, Nesting::Outermost, 0),
            CallKey::Memo(memo) => (KeyKind::Memo, Place::UNKNOWN, Nesting::Outermost, memo),
        };
        Self {
            verb,
            when: When::Always,
            key,
            guarded: 0,
            row,
            key_place,
            key_program,
            value: Place::UNKNOWN,
            edge: Edge::STAYS,
            cost_ns: 0,
            saved_at: Site::NEVER_SAVED,
            values: Program::NONE,
            flags: 0,
            nesting,
            state: state::IN_MEMORY,
            key_offset: 0,
            awaits: 0,
            memo,
            bounds: [0; 2],
        }
    }

    pub const fn open(row: u32, key: CallKey, flags: u16) -> Self {
        Self { flags, ..Self::new(Verb::Open, row, key) }
    }

    /// With [`Site::ALWAYS_ENTERED`] among the flags, an end that finds no open call is counted as a cause of loss.
    pub const fn close(row: u32, key: CallKey, flags: u16, edge: Edge) -> Self {
        Self { flags, edge, ..Self::new(Verb::Close, row, key) }
    }

    /// A constant `callee` is a number in the plan; any other value is the callee's address.
    pub const fn start_callee(callee: Place) -> Self {
        Self { value: callee, ..Self::new(Verb::StartCallee, 0, CallKey::Frame) }
    }

    pub const fn end_callee() -> Self {
        Self::new(Verb::EndCallee, 0, CallKey::Frame)
    }

    pub const fn test(value: Place, bounds: [u64; 2], guarded: u8) -> Self {
        Self { value, bounds, guarded, ..Self::new(Verb::Test, 0, CallKey::Frame) }
    }

    pub const fn unwind(row: u32, key: CallKey) -> Self {
        Self::new(Verb::Unwind, row, key)
    }

    /// `value` is a [`CallKey::Value`] or a [`CallKey::Computed`].
    pub const fn remember(memo: u64, value: CallKey) -> Self {
        Self { memo, ..Self::new(Verb::Remember, 0, value) }
    }

    pub const fn if_remembered(memo: u64, guarded: u8) -> Self {
        Self { memo, guarded, ..Self::new(Verb::IfRemembered, 0, CallKey::Frame) }
    }

    pub const fn unless_remembered(memo: u64, guarded: u8) -> Self {
        Self { memo, guarded, ..Self::new(Verb::UnlessRemembered, 0, CallKey::Frame) }
    }

    /// The three actions that begin a poll, and a call if it is the first. `flags` are those of [`Self::open`]. With
    /// [`Site::ALWAYS_ENTERED`] among them, a later poll that finds no open call is counted.
    pub const fn begin_poll(row: u32, key: CallKey, state: u8, flags: u16, awaits: AwaitId) -> [Self; 3] {
        [
            Self { state, guarded: 2, flags: flags & Site::ALWAYS_ENTERED, ..Self::new(Verb::Poll, row, key) },
            Self::open(row, key, flags & !Site::ALWAYS_ENTERED),
            Self { awaits, ..Self::new(Verb::Adopt, row, key) },
        ]
    }

    /// A poll that is never the first.
    pub const fn resume(row: u32, key: CallKey, flags: u16) -> Self {
        Self { state: state::SUSPENDED, flags, ..Self::new(Verb::Poll, row, key) }
    }

    pub const fn end_poll(row: u32, key: CallKey, state: u8) -> Self {
        Self { state, ..Self::new(Verb::EndPoll, row, key) }
    }

    pub const fn cancel(row: u32, key: CallKey) -> Self {
        Self::new(Verb::Cancel, row, key)
    }

    pub const fn ascend() -> Self {
        Self::new(Verb::Ascend, 0, CallKey::Frame)
    }

    /// `target` is where the callee's address is, if it is reached through a pointer.
    pub const fn descend(site: u32, parent: u8, target: Place) -> Self {
        Self { state: parent, value: target, ..Self::new(Verb::Descend, site, CallKey::Frame) }
    }

    pub const fn offset_by(self, key_offset: i32) -> Self {
        Self { key_offset, ..self }
    }

    pub const fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    pub const fn costing(self, cost_ns: u32) -> Self {
        Self { cost_ns, ..self }
    }
}
