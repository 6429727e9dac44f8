//! The copies that an x86-64 instruction makes.

use iced_x86::{Mnemonic as M, OpKind, Register as Reg};
use tracer_common::arch::Register;
use tracer_common::arch::x86_64::SP;

use super::X86Instruction;
use super::registers::{self, register, source_of};
use crate::internal::isa::moves::{ALIGNMENT_GAP, Move, Operand};

const COPIES: [M; 23] = [
    M::Mov,
    M::Movzx,
    M::Movsx,
    M::Movsxd,
    M::Movd,
    M::Movq,
    M::Movss,
    M::Movsd,
    M::Movlps,
    M::Movlpd,
    M::Movaps,
    M::Movups,
    M::Movapd,
    M::Movupd,
    M::Movdqa,
    M::Movdqu,
    M::Vmovd,
    M::Vmovq,
    M::Vmovss,
    M::Vmovsd,
    M::Vmovaps,
    M::Vmovups,
    M::Vmovdqu,
];

impl X86Instruction {
    pub(in crate::internal::isa) fn moves(&self) -> Vec<Move> {
        let [(to, to_bytes), (from, from_bytes)] = [0, 1].map(|index| self.operand(index));
        let (one, bytes) = (|from, bytes| vec![Move { to, from, bytes }], to_bytes.min(from_bytes));
        let sum = |register| source_of(&self.0, register).filter(|it| !it.narrow);
        let sum = |register| sum(register).map_or(Operand::Unknown, |it| Operand::Sum(it.register, it.offset.into()));
        match (self.0.mnemonic(), to) {
            (M::Push, _) => vec![
                Move { to: Operand::Memory(SP, -8), from: to, bytes: 8 },
                Move { to: Operand::Register(SP), from: sum(SP), bytes: 8 },
            ],
            (M::Call, _) | (M::Pop, _) => vec![Move {
                to: Operand::Register(SP),
                from: Operand::Sum(SP, if self.0.mnemonic() == M::Pop { 8 } else { 0 }),
                bytes: 8,
            }],
            (M::Cmp | M::Test | M::Nop | M::Ucomisd | M::Ucomiss, _) => Vec::new(),
            (M::Xchg, _) => vec![Move { to, from, bytes }, Move { to: from, from: to, bytes }],
            (M::And, Operand::Register(SP)) => one(Operand::Sum(SP, -ALIGNMENT_GAP), 8),
            (M::And, _) if matches!(self.0.try_immediate(1), Ok(1)) => one(to, 1),
            (M::Add | M::Sub | M::Lea, Operand::Register(register)) => one(sum(register), 8),
            (mnemonic, _) if COPIES.contains(&mnemonic) && self.0.op_count() == 2 && from != Operand::Unknown => {
                let is_double = matches!(mnemonic, M::Movq | M::Vmovq | M::Movsd);
                one(
                    from,
                    if is_double {
                        8
                    } else if mnemonic == M::Movss {
                        4
                    } else {
                        bytes
                    },
                )
            }
            (_, Operand::Memory(..) | Operand::Vector(_)) => one(Operand::Unknown, to_bytes),
            _ => Vec::new(),
        }
    }

    /// The first operand of a comparison, and its size.
    pub(in crate::internal::isa) fn compared(&self) -> Option<(Operand, u8)> {
        matches!(self.0.mnemonic(), M::Cmp | M::Test).then(|| self.operand(0))
    }

    pub(in crate::internal::isa) fn stored_constant(&self) -> Option<u64> {
        self.0.try_immediate(1).ok().filter(|_| self.0.mnemonic() == M::Mov && self.0.op0_kind() == OpKind::Memory)
    }

    pub(in crate::internal::isa) fn assigned_constant(&self, register: Register) -> Option<u64> {
        let is_assignment = self.0.mnemonic() == M::Mov && self.operand(0).0 == Operand::Register(register);
        self.0.try_immediate(1).ok().filter(|_| is_assignment)
    }

    pub(in crate::internal::isa) fn reads(&self, register: Register) -> bool {
        registers::read(&self.0).contains(register)
    }

    /// An operand and its size.
    fn operand(&self, index: u32) -> (Operand, u8) {
        let it = &self.0;
        let (operand, bytes) = match it.try_op_kind(index).ok().filter(|_| index < it.op_count()) {
            Some(OpKind::Register) => match it.op_register(index) {
                Reg::AH | Reg::BH | Reg::CH | Reg::DH => (None, 1),
                named if named.is_vector_register() => (Some(Operand::Vector(named.number() as u8)), named.size()),
                named => (register(named).map(Operand::Register), named.size()),
            },
            Some(OpKind::Memory) if it.memory_index() == Reg::None && it.segment_prefix() == Reg::None => {
                let base = register(it.memory_base()).filter(|_| it.memory_base().is_gpr64());
                (
                    base.map(|base| Operand::Memory(base, it.memory_displacement64().cast_signed())),
                    it.memory_size().size(),
                )
            }
            _ => (None, 0),
        };
        (operand.unwrap_or(Operand::Unknown), bytes.min(64) as u8)
    }
}
