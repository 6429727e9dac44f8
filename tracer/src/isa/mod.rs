//! Decodes x86-64 and arm64 machine code, on a host of either kind. The rest of the crate sees an instruction only
//! through [`Decoded`].

mod arm64;
mod moves;
mod path;
mod thunk;
mod x86;

use enum_dispatch::enum_dispatch;
pub use tracer_common::arch::Arch;
use tracer_common::site::{Condition, Place, Register};

pub(crate) use self::moves::{ALIGNMENT_GAP, Move, Operand, clobbered_by_call};
pub(crate) use self::path::{ControlPath, PathStep, Switch, stack_top_write, switch};
pub(crate) use self::thunk::Thunk;
use crate::internal::binary::Binary;

#[enum_dispatch(Decoded)]
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    X86(x86::X86Instruction),
    Arm64(arm64::Arm64Instruction),
}

/// The instructions before or after some instruction, nearest first.
pub type Neighbours<'a, 'b> = &'a mut dyn Iterator<Item = &'b Instruction>;

#[enum_dispatch]
pub trait Decoded {
    fn address(&self) -> u64;
    fn end(&self) -> u64;
    fn mnemonic(&self) -> String;
    fn is_nop(&self) -> bool;
    /// Whether the instruction is an `endbr64` or `bti`, which only marks a valid target for indirect branches.
    fn is_landing_mark(&self) -> bool;

    fn flow(&self) -> Flow;
    /// The target of a direct branch, jump or call, and 0 for any other instruction.
    fn target(&self) -> u64;
    /// The fixed address from which an indirect call or jump reads its target.
    fn slot(&self) -> Option<u64>;
    /// Where an indirect call finds its target.
    fn pointer(&self) -> Option<Place>;
    /// The condition on which a branch is taken, or `None` if a probe can't evaluate it.
    fn condition(&self) -> Option<Condition>;

    /// Whether a probe on the instruction fires and leaves the instruction working. `bytes` starts with its encoding.
    fn is_probeable(&self, bytes: &[u8]) -> bool;
    /// Whether the kernel emulates the instruction. It single-steps the others, at several times the cost.
    fn is_emulated(&self) -> bool;
    /// Whether the instruction can take long by itself, page faults aside.
    fn is_slow(&self) -> bool;
    /// Whether a probe may be moved past the instruction, which leaves it out of the measured time. Memory behind an
    /// arbitrary pointer may have to be read from disk, so the instruction may touch only the stack, thread-local or
    /// static data, or what the `also_safe` registers point to.
    fn is_quick(&self, also_safe: [Register; 2]) -> bool;
    fn exclusive(&self) -> Option<Exclusive>;

    /// The registers that the instruction may write.
    fn written(&self) -> RegisterSet;
    /// Where the value that the instruction writes to `register` can be found before the instruction, if anywhere.
    fn source_of(&self, register: Register) -> Option<Place>;
    fn depth_after(&self, before: Depth) -> Depth;
    /// Where the instruction stores the link register, if it does.
    fn saves_link(&self) -> Option<Place>;
    /// Whether the instruction, as the target of a call, uses the return address as data.
    fn takes_return_address(&self) -> bool;

    /// The constant address that the instruction takes or reads, if any.
    fn reference(&self) -> Option<Reference>;
    /// How the `later` instructions use this one's [`Self::reference`].
    fn usage(&self, later: Neighbours) -> Use;
    /// Where an indirect jump's target comes from, judged by the `earlier` instructions, nearest first.
    fn origin(&self, earlier: Neighbours) -> Origin;
    /// The constant that the instruction puts in a register, if that may be an address.
    fn loaded_address(&self, binary: &Binary) -> Option<u64>;
    /// Whether the instruction loads Go's goroutine from thread-local storage.
    fn loads_goroutine(&self) -> bool;
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// A conditional branch, which goes to its target or to the next instruction.
    Branch,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    SystemCall,
    Trap,
}

/// One half of an arm64 load-exclusive/store-exclusive pair, which is retried if anything interrupts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive {
    Load,
    Store,
}

/// A constant address in an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub address: u64,
    /// The address is relative to the instruction pointer, so it cannot be a number that only looks like an address.
    pub is_relative: bool,
}

/// How a function uses an address that it takes: to read data, or as a label to jump to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Data,
    Label,
    Unclear,
}

/// Where an indirect jump's target comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A sum, such as a table's address plus one of its entries. No function pointer is made that way.
    Computed,
    /// An indexed load from an array.
    Array,
    /// Any other source, such as a function pointer.
    Pointer,
}

impl Instruction {
    pub fn at(binary: &Binary, address: u64) -> Option<Self> {
        Decoder::at(binary, address).next()
    }

    pub fn length(&self) -> usize {
        self.end().wrapping_sub(self.address()) as usize
    }

    /// Whether the instruction may write memory, other than by saving a register on the stack.
    pub(crate) fn may_store(&self) -> bool {
        match self {
            Self::X86(instruction) => instruction.may_store(),
            Self::Arm64(instruction) => instruction.may_store(),
        }
    }

    /// Whether the instruction is an access that other threads see in order, which no compiler moves or repeats.
    pub(crate) fn is_atomic(&self) -> bool {
        match self {
            Self::X86(instruction) => instruction.is_atomic(),
            Self::Arm64(instruction) => instruction.is_atomic(),
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow(), Flow::Call | Flow::IndirectCall)
    }

    /// Whether this is a conditional branch whose outcome a probe can evaluate.
    pub fn is_conditional(&self) -> bool {
        self.condition().is_some_and(|condition| condition != Condition::ALWAYS)
    }

    /// Given where a value is after the instruction, returns where it was before, if it existed then.
    pub fn place_before(&self, place: Place) -> Option<Place> {
        if !self.written().contains(place.register) {
            return Some(place);
        }
        let source = self.source_of(place.register)?;
        let before = Place::new(source.register, source.offset.checked_add(place.offset)?);
        // A `Place` truncates to 32 bits last, so it cannot express an offset that is added after a truncation.
        (!source.narrow || place.narrow || place.offset == 0).then(|| before.narrowed(place.narrow || source.narrow))
    }
}

/// Decodes in address order, until the bytes end or are not a valid instruction.
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, and a box would cost an allocation each")]
pub enum Decoder<'a> {
    X86(x86::Decoder<'a>),
    Arm64(arm64::Decoder<'a>),
}

impl<'a> Decoder<'a> {
    /// `bytes` are those of `binary` at `address`.
    pub fn new(binary: &'a Binary, bytes: &'a [u8], address: u64) -> Self {
        match binary.arch() {
            Arch::X86_64 => Self::X86(x86::Decoder::new(bytes, address)),
            Arch::Arm64 => Self::Arm64(arm64::Decoder::new(binary, bytes, address)),
        }
    }

    pub fn at(binary: &'a Binary, address: u64) -> Self {
        Self::new(binary, binary.bytes_at(address).unwrap_or_default(), address)
    }

    /// A decoder that continues at a branch's target, and inherits what this one knows of the addresses in registers.
    pub fn branch(&self, binary: &'a Binary, target: u64) -> Self {
        let mut other = Self::at(binary, target);
        if let (Self::Arm64(this), Self::Arm64(other)) = (self, &mut other) {
            other.addresses.clone_from(&this.addresses);
        }
        other
    }
}

impl Iterator for Decoder<'_> {
    type Item = Instruction;

    fn next(&mut self) -> Option<Instruction> {
        match self {
            Self::X86(decoder) => decoder.decode().map(Instruction::X86),
            Self::Arm64(decoder) => decoder.decode().map(Instruction::Arm64),
        }
    }
}

/// Visits what look like the targets of direct calls and jumps in `code`, without decoding it.
pub fn guess_targets(arch: Arch, code: &[u8], address: u64, visit: impl FnMut(u64)) {
    match arch {
        Arch::X86_64 => x86::guess_targets(code, address).for_each(visit),
        Arch::Arm64 => arm64::guess_targets(code, address).for_each(visit),
    }
}

/// The length of the shortest instruction.
pub fn min_instruction_length(arch: Arch) -> u8 {
    match arch {
        Arch::X86_64 => 1,
        Arch::Arm64 => 4,
    }
}

/// Why a uretprobe could disturb this code, or `None` if it cannot. Each instruction comes with the stack depth before
/// it.
pub fn return_address_fault<'a>(
    arch: Arch,
    code: impl Iterator<Item = (&'a Instruction, Depth)> + Clone,
) -> Option<&'static str> {
    match arch {
        Arch::X86_64 => x86::return_address_fault(code.filter_map(|(it, depth)| Some((x86::inner(it)?, depth)))),
        // arm64 is not analysed: a probe on `ret` costs no more than a uretprobe there, so little would be gained.
        Arch::Arm64 => Some("has its return address in a register, where funclat does not follow it"),
    }
}

/// Whether an x86-64 instruction, at this stack depth, takes or changes its own function's return address, or returns to
/// another. Unlike [`return_address_fault`], this does not count what the code could do through a pointer to its stack.
pub(crate) fn uses_return_address(instruction: &Instruction, before: Depth) -> bool {
    x86::inner(instruction).is_none_or(|instruction| x86::uses_return_address(instruction, before))
}

/// The reason that [`return_address_fault`] gives for code whose stack depth is not known throughout.
pub const LOSES_ITS_STACK: &str = "moves its stack pointer in a way that can't be followed";

/// A set of general-purpose registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegisterSet(u32);

impl RegisterSet {
    pub fn contains(self, register: Register) -> bool {
        self.0.checked_shr(register.0.into()).is_some_and(|bits| bits & 1 == 1)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<Registers: IntoIterator<Item = Register>>(registers: Registers) -> Self {
        Self(registers.into_iter().fold(0, |bits, register| bits | 1u32.checked_shl(register.0.into()).unwrap_or(0)))
    }
}

/// How far the stack pointer and the frame pointer are below the stack pointer at the function's entry, where known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    pub sp: Option<i32>,
    pub bp: Option<i32>,
}

impl Depth {
    pub const AT_ENTRY: Self = Self { sp: Some(0), bp: None };

    /// See [`tracer_common::site::Site::frame`].
    pub fn frame(self, arch: Arch) -> Option<Place> {
        let above = entry_frame(arch).offset;
        let from = |register, depth: Option<i32>| Some(Place::new(register, depth?.checked_add(above)?));
        from(arch.abi().sp, self.sp).or(from(arch.abi().bp, self.bp))
    }

    /// The depth of `place`, if it is relative to the stack pointer or the frame pointer.
    pub fn of(self, place: Place, arch: Arch) -> Option<i32> {
        let bases = [(arch.abi().sp, self.sp), (arch.abi().bp, self.bp)];
        bases.into_iter().find(|&(base, _)| base == place.register && !place.narrow)?.1?.checked_sub(place.offset)
    }
}

/// Where a call's frame is at the function's first instruction, and again at its return.
pub fn entry_frame(arch: Arch) -> Place {
    Place::new(arch.abi().sp, arch.abi().pushed_bytes() - 8)
}
