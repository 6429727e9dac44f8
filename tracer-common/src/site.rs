//! A probed instruction. One address has one probe, whose cookie selects a [`Site`].
//!
//! A site says where the frame is and how the instruction branches. It also holds all that a plain function needs, an
//! entry and two exits, which is the fast path. Anything more is a list of [`crate::actions::Action`]s.

use crate::arch::IS_ARM64;
pub use crate::arch::{Condition, Register};

/// A [`crate::values::Program`]'s index. Programs are only ever added, so an open call can keep its id through a change
/// of plan.
pub type ProgramId = u32;

/// The id of a probe that reads no value.
pub const NO_PROGRAM: ProgramId = 0;

/// Where a value is at a probe: a register plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Place {
    pub offset: i32,
    pub register: Register,
    /// Only the low 32 bits count.
    pub narrow: bool,
    /// The register plus the offset is the value's address, and not the value.
    pub in_memory: bool,
    _padding: u8,
}

impl Place {
    pub const UNKNOWN: Self = Self::new(Register::UNKNOWN, 0);

    pub const fn new(register: Register, offset: i32) -> Self {
        Self { offset, register, narrow: false, in_memory: false, _padding: 0 }
    }

    pub const fn narrowed(self, narrow: bool) -> Self {
        Self { narrow, ..self }
    }

    pub const fn dereferenced(self) -> Self {
        Self { in_memory: true, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Outcome {
    /// The call goes on.
    Stays,
    Returns,
    /// A tail jump that is not followed.
    Truncates,
    /// A jump to the entry of [`Edge::target`]: a tail call, or a loop if that function is the one running.
    Jumps,
}

/// What one way out of the probed instruction means for the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Edge {
    pub outcome: Outcome,
    pub target: u32,
    pub result: Place,
}

impl Edge {
    pub const STAYS: Self = Self { outcome: Outcome::Stays, target: 0, result: Place::UNKNOWN };

    #[inline(always)]
    pub const fn ends_call(&self) -> bool {
        matches!(self.outcome, Outcome::Returns | Outcome::Truncates)
    }
}

/// The roles of one instruction, in the order in which they act: a function is entered, a callee ends, a callee starts,
/// the call leaves. The fast path runs only the first and the last; the planner turns the others into actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Site {
    /// Identifies the call: the word below its caller's stack pointer, where x86-64 pushes the return address.
    pub frame: Place,
    /// The function that [`Self::ENTERS`] enters.
    pub function: u32,
    /// The estimated cost of the entered call's probes, which is charged to the traced calls around it.
    pub cost_ns: u32,
    pub taken: Edge,
    pub not_taken: Edge,
    /// The callee that [`Self::STARTS_CALLEE`] starts: a constant names one of the plan, anything else is an address.
    pub callee: Place,
    /// The estimated cost of this probe, if only `--callees` needs it.
    pub callee_cost_ns: u32,
    pub flags: u16,
    pub condition: Condition,
    /// How far from the frame the entered function keeps its return address, or [`Self::NEVER_SAVED`].
    pub saved_at: i32,
    /// The index of its first action times 256, plus how many it has.
    actions: u32,
    /// What is read of the entered call.
    values: ProgramId,
    _padding: u32,
}

impl Site {
    pub const ENTERS: u16 = 1;
    /// The entered function has a row in the report.
    pub const COUNTED: u16 = 1 << 1;
    /// The entered function is a parent of `--under`.
    pub const PARENT: u16 = 1 << 2;
    /// The entered function's return is seen by a uretprobe.
    pub const URETPROBE: u16 = 1 << 3;
    /// Go code: a register holds the goroutine, and its stack can move.
    pub const GO: u16 = 1 << 4;
    /// The kernel single-steps the instruction, since it cannot emulate it.
    pub const STEPPED: u16 = 1 << 5;
    /// Every call that leaves here had its entry recorded, if tracing had begun.
    pub const ALWAYS_ENTERED: u16 = 1 << 6;
    pub const STARTS_CALLEE: u16 = 1 << 7;
    pub const ENDS_CALLEE: u16 = 1 << 8;
    /// The return address is only in the link register so far. It is at [`Self::saved_at`] whenever a callee runs.
    pub const SAVES_LATER: u16 = 1 << 9;
    /// The entered function has no exit probes. Each `call` of it is followed by one instead.
    pub const ENDS_IN_CALLER: u16 = 1 << 10;
    /// Never on a site. On a call: it is a future's, and has a [`crate::pairing::Future`].
    pub const ASYNC: u16 = 1 << 15;
    /// Never on a site. On a call: it is on its thread's list of spans. On an action that closes: it ends any span.
    pub const SPAN: u16 = 1 << 14;

    /// The entry probe of a function that ends in its callers is less than this many bytes from its start.
    pub const ENTRY_REACH: u64 = 64;

    /// The return address stays in the link register, or goes to a place that is not known.
    pub const NEVER_SAVED: i32 = i32::MAX;

    pub const fn new(frame: Place) -> Self {
        Self {
            frame,
            function: 0,
            cost_ns: 0,
            taken: Edge::STAYS,
            not_taken: Edge::STAYS,
            callee: Place::UNKNOWN,
            callee_cost_ns: 0,
            flags: 0,
            condition: Condition::ALWAYS,
            saved_at: if IS_ARM64 { Self::NEVER_SAVED } else { 0 },
            actions: 0,
            values: NO_PROGRAM,
            _padding: 0,
        }
    }

    /// How many different actions a site can start at.
    pub const ACTION_INDEXES: u32 = 1 << 24;

    /// Points the site at `count` actions, from the index `first` on.
    pub const fn with_actions(self, first: u32, count: u8) -> Self {
        Self { actions: first << 8 | count as u32, ..self }
    }

    /// The index of its first action, and how many it has.
    #[inline(always)]
    pub const fn actions(&self) -> (u32, u32) {
        (self.actions >> 8, self.actions & 0xff)
    }

    pub const fn with_values(self, values: ProgramId) -> Self {
        Self { values, ..self }
    }

    #[inline(always)]
    pub const fn values(&self) -> ProgramId {
        self.values
    }

    #[inline(always)]
    pub const fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }
}
