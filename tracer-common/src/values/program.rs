//! What user space compiles expressions into.

pub use crate::site::ProgramId;

/// All the values of the calls that begin at one probe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Program {
    /// The index of the first step that runs as the call begins, and how many there are.
    pub early: [u32; 2],
    /// Likewise, as it ends.
    pub late: [u32; 2],
    /// A bit for each word that is the value of an expression.
    pub fields: u64,
    /// How much of the buffer user space needs, to read the values.
    pub bytes: u32,
    /// User space's number for what the fields mean. Programs that differ only in their steps share it.
    pub layout: u16,
    pub flags: u16,
    pub pool: super::Pool,
    pub _padding: u32,
}

impl Program {
    /// The id of a probe that reads no value.
    pub const NONE: ProgramId = crate::site::NO_PROGRAM;

    /// It has steps of [`Operation::Key`].
    pub const GROUPS: u16 = 1;
    /// It has values for listed calls.
    pub const SHOWS: u16 = 1 << 1;
    /// Whether the call counts is known only as it ends.
    pub const FILTERS_LATE: u16 = 1 << 2;
    /// The key is known only as the call ends.
    pub const GROUPS_LATE: u16 = 1 << 3;
    /// A call that is rejected still needs its record: it can pass its entry again, or its end must find it.
    pub const KEEPS_REJECTED: u16 = 1 << 4;

    #[inline(always)]
    pub const fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }
}

/// What a step does. `left` and `right` are the words that the step names, and its result goes to the word `to`. A
/// result is unreadable if a word that it depends on is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Operation {
    /// No value: the result is unreadable.
    #[default]
    Fail,
    /// `right`.
    Copy,
    /// The register with the number `operand`. Only as the call begins.
    Register,
    /// The field at the offset `operand` of the current task or, for a `size` of 1, of the kernel's structure at `left`.
    Kernel,
    /// The `size` bytes at `left + operand` in the target.
    Load,
    Add,
    Subtract,
    Multiply,
    Divide,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// `left`, rounded down to a power of two.
    FloorPowerOfTwo,
    /// `left` if the word with the number `operand` is not 0, else `right`.
    Select,
    /// Copies up to `size` of the `right` bytes at the address `left` to the buffer's bytes at `text_at`. The result is
    /// their number, with [`super::CUT`] if there were more.
    Text,
    /// Like `Text`, but stores the shape of the SQL statement there.
    Sql,
    /// Like `Text`, for the name of the current thread.
    ThreadName,
    /// 0, 1 or 2, as the text at `text_at` with the length `left` sorts before, as or after the literal `operand`.
    Compare,
    /// 1 if that text contains the literal `operand`, else 0.
    Contains,
    /// Rejects the call unless `left <= operand` or, with a `size` of 1, unless `left > operand`.
    Require,
    /// Adds `left` to the call's key and, if `size` is not 0, the text at `text_at` whose length it is.
    Key,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Step {
    pub operation: Operation,
    pub to: u8,
    pub left: u8,
    /// With [`Self::IMMEDIATE`], `operand` takes the place of a word.
    pub right: u8,
    pub size: u16,
    /// A multiple of 8.
    pub text_at: u16,
    pub operand: u64,
}

impl Step {
    pub const IMMEDIATE: u8 = 0xff;
}

/// What an [`Operation::Kernel`] step reads. The planner puts this in `operand`, and the loader replaces it with the
/// running kernel's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum KernelField {
    ThreadPointer,
    AddressSpace,
    ArgumentsStart,
    ArgumentsEnd,
    /// This and the next three lead from a task to the id of its version 2 cgroup.
    CgroupSet,
    Cgroup,
    CgroupNode,
    NodeId,
}

/// The text of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Literal {
    pub length: u64,
    /// Each byte in lower and in upper case; both are as typed where case matters.
    pub cases: [[u8; 2]; Self::MOST_BYTES],
}

impl Literal {
    pub const MOST_BYTES: usize = 1024;
}
