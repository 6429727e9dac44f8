//! How instructions copy data between registers and memory. That is all a prologue does with a function's parameters.

use tracer_common::arch::Register;

use super::{Arch, Instruction, RegisterSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Vector(u8),
    /// The bytes at a register plus an offset.
    Memory(Register, i64),
    /// A register plus an offset.
    Sum(Register, i64),
    /// Any other value.
    Unknown,
}

/// The low `bytes` of `to` become those of `from`.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub to: Operand,
    pub from: Operand,
    pub bytes: u8,
}

/// How far an instruction that aligns the stack pointer is taken to lower it. The true distance varies from call to
/// call, so nothing reaches across it, and any distance will do.
pub(crate) const ALIGNMENT_GAP: i64 = 1 << 20;

impl Instruction {
    /// The instruction's moves, which happen all at once. It may write other general-purpose registers too. Masking a
    /// `bool` counts as moving it.
    pub(crate) fn moves(&self) -> Vec<Move> {
        match self {
            Self::X86(instruction) => instruction.moves(),
            Self::Arm64(instruction) => instruction.moves(),
        }
    }

    /// The register and the offset from which the instruction loads or compares a value of at most `bytes` bytes.
    pub(crate) fn loaded(&self, bytes: u8) -> Option<(Register, i64)> {
        let compared = if let Self::X86(instruction) = self { instruction.compared() } else { None };
        let mut sources = self.moves().into_iter().map(|it| (it.from, it.bytes)).chain(compared);
        sources.find_map(|source| match source {
            (Operand::Memory(base, offset), size) if size <= bytes => Some((base, offset)),
            _ => None,
        })
    }

    /// The value that the instruction stores, if the instruction itself holds it.
    pub(crate) fn stored_constant(&self) -> Option<u64> {
        if let Self::X86(instruction) = self { instruction.stored_constant() } else { None }
    }

    /// The value that the instruction puts in the register or its low part, if the instruction itself holds it.
    pub(crate) fn assigned_constant(&self, register: Register) -> Option<u64> {
        if let Self::X86(instruction) = self { instruction.assigned_constant(register) } else { None }
    }

    /// Whether the instruction is known to use the register's value.
    pub(crate) fn reads(&self, register: Register) -> bool {
        match self {
            Self::X86(instruction) => instruction.reads(register),
            Self::Arm64(instruction) => instruction.reads(register),
        }
    }
}

/// The registers that a called function need not preserve.
pub(crate) fn clobbered_by_call(arch: Arch) -> RegisterSet {
    use tracer_common::arch::x86_64::{AX, CX, DI, DX, R8, R9, R10, R11, SI};
    match arch {
        Arch::X86_64 => [AX, CX, DX, SI, DI, R8, R9, R10, R11].into_iter().collect(),
        Arch::Arm64 => (0..=18).chain([30]).map(Register).collect(),
    }
}
