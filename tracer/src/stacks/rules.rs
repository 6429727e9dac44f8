//! Unwinds one frame with the compiler's own tables: DWARF call frame information (CFI), or Go's pclntab. Unwinding
//! stops at code that has neither. Frame pointers are never tried, since a stale one gives a plausible but wrong stack.

use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian,
    Location, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow, Value,
};
use rustc_hash::FxHashMap;
use tracer_common::arch::IS_ARM64;

use super::copy::{StackMemory, UnwindRegisters};
use super::dwarf;
use crate::internal::binary::Binary;
use crate::internal::isa::{Decoded, Flow, Instruction};
use crate::internal::plan::Frames;

/// A file's cache of rules is cleared when it holds this many addresses.
const MAX_RULES: usize = 1 << 15;

self_cell::self_cell!(
    struct FrameTables {
        owner: Arc<Binary>,
        #[covariant]
        dependent: Frames,
    }
);

pub struct UnwindRules {
    tables: FrameTables,
    known: FxHashMap<u64, Rule>,
}

enum Rule {
    Unknown,
    /// The outermost frame of a thread, a fiber or a goroutine.
    Root,
    /// The function has this many bytes on the stack.
    FrameSize(u64),
    /// Likewise, and it returns to the instruction at which Go's signal handler made its caller call it.
    Injected(u64),
    CfiRow(CfiRow),
}

/// One row of the CFI table: how to compute the canonical frame address (CFA) and the caller's registers.
struct CfiRow {
    cfa: CfaRule<usize>,
    registers: Box<[(gimli::Register, RegisterRule<usize>)]>,
    is_signal: bool,
    is_from_debug_file: bool,
}

pub enum UnwindStep {
    /// `is_interrupted` is set if a signal interrupted the caller, so that its address does not follow a call.
    Caller {
        registers: UnwindRegisters,
        is_interrupted: bool,
    },
    Root,
    Unknown,
}

impl UnwindRules {
    pub fn new(binary: Arc<Binary>) -> Self {
        Self { tables: FrameTables::new(binary, |binary| Frames::new(binary)), known: FxHashMap::default() }
    }

    /// Unwinds one frame. `address` is a virtual address of the file, inside the current instruction or the call.
    pub fn step(&mut self, address: u64, registers: &UnwindRegisters, memory: &StackMemory) -> UnwindStep {
        if self.known.len() >= MAX_RULES {
            self.known.clear();
        }
        let (binary, frames) = (self.tables.borrow_owner(), self.tables.borrow_dependent());
        let step = match self.known.entry(address).or_insert_with(|| find(binary, frames, address)) {
            Rule::Unknown => None,
            Rule::Root => Some(UnwindStep::Root),
            Rule::FrameSize(frame_size) => registers
                .returning_from(*frame_size, memory)
                .map(|registers| UnwindStep::Caller { registers, is_interrupted: false }),
            Rule::Injected(frame_size) => registers
                .returning_from(*frame_size, memory)
                .map(|registers| UnwindStep::Caller { registers, is_interrupted: true }),
            Rule::CfiRow(row) => row
                .caller(binary, registers, memory)
                .map(|registers| UnwindStep::Caller { registers, is_interrupted: row.is_signal }),
        };
        step.unwrap_or(UnwindStep::Unknown)
    }

    /// Whether a return address is a function's first byte, with no call before it. `makecontext` puts such an address
    /// at the root of a fiber's stack.
    pub fn is_fiber_root(&self, address: u64) -> bool {
        let frames = self.tables.borrow_dependent();
        frames.covering(address).is_some_and(|it| it.initial_address() == address)
            && frames.covering(address.wrapping_sub(1)).is_none()
    }
}

fn find(binary: &Binary, frames: &Frames, address: u64) -> Rule {
    if let Some(function) = binary.go().and_then(|go| go.function(address)) {
        // On arm64 Go's signal handler injects calls to these two, with a larger frame than the pclntab records.
        let is_injected = IS_ARM64 && matches!(function.name(), Some("runtime.asyncPreempt" | "runtime.sigpanic"));
        return match function.frame_size(address) {
            _ if function.is_top_frame() => Rule::Root,
            _ if function.switches_stacks() || is_injected => Rule::Unknown,
            Some(frame_size) if function.name() == Some("runtime.asyncPreempt") => Rule::Injected(frame_size),
            Some(frame_size) => Rule::FrameSize(frame_size),
            None => Rule::Unknown,
        };
    }
    if let Some(rule) = IS_ARM64.then(|| by_instruction(binary, address)).flatten() {
        return rule;
    }
    if let Some((row, is_signal)) = frames.row_at(address) {
        return Rule::of(&row, is_signal, false);
    }
    // Only GNU ld emits CFI for PLT stubs, so assume that a stub has no frame.
    if binary.stubs().any(|stubs| stubs.contains(&address)) {
        return Rule::FrameSize(0);
    }
    let mut section = DebugFrame::new(binary.debug_frames(), LittleEndian);
    section.set_address_size(8);
    section.set_vendor(Frames::vendor(binary));
    let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
    let row = section.unwind_info_for_address(&bases, &mut context, address, DebugFrame::cie_from_offset);
    row.map_or(Rule::Unknown, |row| Rule::of(row, false, true))
}

/// Covers what arm64's CFI leaves out: the kernel's signal trampoline and, before LLVM 15, every epilogue.
fn by_instruction(binary: &Binary, address: u64) -> Option<Rule> {
    if Instruction::at(binary, address).is_some_and(|it| it.flow() == Flow::Return) {
        return Some(Rule::FrameSize(0));
    }
    let starts = [address.wrapping_add(1), address & !3, (address & !3).wrapping_sub(4)];
    let context = starts.into_iter().find_map(|start| dwarf::signal_context(binary.bytes_at(start)?))?;
    let saved = |number: u16| (gimli::Register(number), RegisterRule::Offset(context + 8 * i64::from(number)));
    let (cfa, registers) =
        (CfaRule::RegisterAndOffset { register: dwarf::SP, offset: 0 }, (0..=dwarf::IP.0).map(saved));
    Some(Rule::CfiRow(CfiRow { cfa, registers: registers.collect(), is_signal: true, is_from_debug_file: false }))
}

impl Rule {
    fn of(row: &UnwindTableRow<usize>, is_signal: bool, is_from_debug_file: bool) -> Self {
        // No rule for the return address means the root on x86-64. On arm64 it means that the link register still holds
        // it.
        if row.register(dwarf::RETURN).map_or(!IS_ARM64, |rule| rule == RegisterRule::Undefined) {
            return Self::Root;
        }
        let registers = row.registers().filter(|(register, _)| *register <= dwarf::IP).cloned().collect();
        Self::CfiRow(CfiRow { cfa: row.cfa().clone(), registers, is_signal, is_from_debug_file })
    }
}

impl CfiRow {
    fn caller(&self, binary: &Binary, registers: &UnwindRegisters, memory: &StackMemory) -> Option<UnwindRegisters> {
        let evaluate = |expression: &UnwindExpression<usize>, cfa| {
            let section = if self.is_from_debug_file { binary.debug_frames() } else { binary.section(".eh_frame")?.1 };
            evaluate(section.get(expression.offset..)?.get(..expression.length)?, cfa, registers, memory)
        };
        let cfa = match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => registers.get(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = UnwindRegisters::default();
        dwarf::preserved().for_each(|register| caller.set(register, registers.get(register)));
        caller.set(dwarf::SP, Some(cfa));
        for (register, rule) in &self.registers {
            // In an epilogue the CFI still places a popped register on the stack, but its value is back in the
            // register.
            let saved_at = |address| match address < registers.sp() && *register != dwarf::IP {
                true => registers.get(*register),
                false => memory.word(address),
            };
            let value = match rule {
                RegisterRule::SameValue => registers.get(*register),
                RegisterRule::Offset(offset) => saved_at(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(*other),
                RegisterRule::Expression(expression) => evaluate(expression, Some(cfa)).and_then(saved_at),
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(cfa)),
                RegisterRule::Undefined | RegisterRule::Architectural | RegisterRule::Constant(_) => None,
            };
            caller.set(*register, value);
        }
        let sp = caller.get(dwarf::SP)?;
        match caller.get(dwarf::IP) {
            Some(_) => Some(caller),
            None => Some(caller.returned_to(caller.get(dwarf::RETURN)?, sp)),
        }
    }
}

fn evaluate(code: &[u8], cfa: Option<u64>, registers: &UnwindRegisters, memory: &StackMemory) -> Option<u64> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(256);
    cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
    let mut need = evaluation.evaluate();
    loop {
        need = match need.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().last()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
