//! Judges from `.eh_frame` whether a function without a symbol starts at an address. An entry (FDE) there is not
//! enough, since cold parts, stubs and trampolines have entries too, and no call enters them.

use gimli::{
    AArch64, BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, EhFrame, EndianSlice, FrameDescriptionEntry,
    LittleEndian, UnwindContext, UnwindSection, Vendor, X86_64,
};

use crate::internal::binary::Binary;
use crate::internal::isa::{Arch, Decoded, Decoder, Flow, Thunk};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = FrameDescriptionEntry<Bytes<'a>>;

/// A tail call may skip its target's `endbr64` or `bti`, which has this many bytes.
const LANDING_MARK: u64 = 4;

struct Frames<'a> {
    binary: &'a Binary,
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    /// In the section's order, in which gcc puts a cold part right after its function.
    entries: Vec<Entry<'a>>,
}

/// The error completes a sentence whose subject is the address, and gives the next step.
pub fn check(binary: &Binary, address: u64) -> Result<(), String> {
    check_in(&Frames::read(binary), address)
}

fn check_in(frames: &Frames, address: u64) -> Result<(), String> {
    let binary = frames.binary;
    if binary.stubs().any(|stubs| stubs.contains(&address)) {
        return Err("is a stub that jumps to a linked function; give that function's name".to_owned());
    }
    let Some(index) = frames.covering(address) else {
        return Err("is in no function that .eh_frame lists, so it may be data, or the middle of an instruction; \
                    give an address as funclat's stacks print it, or install the debug symbols"
            .to_owned());
    };
    let entry = &frames.entries[index];
    let name = |entry: &Entry| format!("{}+{:#x}", binary.name(), entry.initial_address());
    if entry.is_signal_trampoline()
        || frames.is_outermost(entry)
        || Thunk::at(binary, entry.initial_address()).is_some()
    {
        return Err("is in an entry point or a trampoline, which nothing calls; give a function that it calls".into());
    }
    let before = index.checked_sub(1).map(|before| &frames.entries[before]);
    if let Some(owner) = before.filter(|before| frames.owns(before, entry)) {
        return Err(format!("is in a cold part of {0}, which jumps to it; give {0}", name(owner)));
    }
    if !frames.begins_as_called(entry) || frames.jumps_into_a_function(index) {
        return Err("is in code that is entered by a jump, such as a function's cold part; give that function".into());
    }
    match address - entry.initial_address() {
        0 => Ok(()),
        inside => Err(format!("is {inside:#x} bytes into a function, and not its start; give {}", name(entry))),
    }
}

impl<'a> Frames<'a> {
    fn read(binary: &'a Binary) -> Self {
        let (address, bytes) = binary.section(".eh_frame").unwrap_or_default();
        let (mut section, bases) = (EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(address));
        section.set_vendor(if binary.arch() == Arch::Arm64 { Vendor::AArch64 } else { Vendor::Default });
        let (mut entries, mut listed) = (Vec::new(), section.entries(&bases));
        while let Ok(Some(entry)) = listed.next() {
            if let CieOrFde::Fde(partial) = entry {
                entries.extend(partial.parse(EhFrame::cie_from_offset));
            }
        }
        Self { binary, section, bases, entries }
    }

    fn covering(&self, address: u64) -> Option<usize> {
        self.entries.iter().position(|entry| entry.contains(address))
    }

    /// Whether the stack at the entry's start is as a call leaves it.
    fn begins_as_called(&self, entry: &Entry<'a>) -> bool {
        let (register, offset) = if self.binary.arch() == Arch::Arm64 { (AArch64::SP, 0) } else { (X86_64::RSP, 8) };
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, entry.initial_address());
        row.is_ok_and(|row| *row.cfa() == CfaRule::RegisterAndOffset { register, offset })
    }

    /// Whether the rules say that there is no caller, as in `_start` and at the start of a thread.
    fn is_outermost(&self, entry: &Entry<'a>) -> bool {
        let undefined = CallFrameInstruction::Undefined { register: entry.cie().return_address_register() };
        let rules =
            [entry.cie().instructions(&self.section, &self.bases), entry.instructions(&self.section, &self.bases)];
        rules.into_iter().flat_map(|mut rules| std::iter::from_fn(move || rules.next().ok()?)).any(|it| it == undefined)
    }

    /// The targets of the entry's direct jumps that lie outside it.
    fn jumps_out(&self, entry: &Entry<'a>) -> impl Iterator<Item = u64> {
        let code = Decoder::at(self.binary, entry.initial_address()).take_while(|it| entry.contains(it.address()));
        let jumps = code.filter(|instruction| matches!(instruction.flow(), Flow::Branch | Flow::Jump));
        jumps.map(|jump| jump.target()).filter(|&target| !entry.contains(target))
    }

    /// Whether the code neither returns nor jumps away, as a cold part that throws or aborts.
    fn is_dead_end(&self, entry: &Entry<'a>) -> bool {
        let mut code = Decoder::at(self.binary, entry.initial_address()).take_while(|it| entry.contains(it.address()));
        self.jumps_out(entry).next().is_none() && !code.any(|it| matches!(it.flow(), Flow::Return | Flow::IndirectJump))
    }

    /// Whether `part`, which is listed after `function`, is joined to it by a jump that can be no tail call.
    fn owns(&self, function: &Entry<'a>, part: &Entry<'a>) -> bool {
        let is_no_callee = || !self.begins_as_called(part) || self.is_dead_end(part);
        let enters = |target| is_in_middle(part, target) || part.contains(target) && is_no_callee();
        self.begins_as_called(function)
            && (self.jumps_out(function).any(enters) || self.jumps_out(part).any(|it| is_in_middle(function, it)))
    }

    /// Whether the entry jumps into the middle of a function. A jump into its own cold part does not count.
    fn jumps_into_a_function(&self, index: usize) -> bool {
        let mut targets = self.jumps_out(&self.entries[index]);
        targets.any(|target| {
            let is_stub = self.binary.stubs().any(|stubs| stubs.contains(&target));
            let other = self.covering(target).filter(|&other| other != index + 1 && !is_stub);
            other.map(|it| &self.entries[it]).is_some_and(|it| is_in_middle(it, target) && self.begins_as_called(it))
        })
    }
}

fn is_in_middle(entry: &Entry, address: u64) -> bool {
    entry.contains(address) && ![0, LANDING_MARK].contains(&(address - entry.initial_address()))
}

#[cfg(test)]
mod tests {
    use funclat_tests::{Compiler, Sandbox};

    use super::*;
    use crate::internal::names::demangle;

    /// The check reads no symbol, so the symbols of a program that holds libc and libstdc++ can judge it.
    #[test]
    fn real_functions_pass_and_real_cold_parts_do_not() {
        let sandbox = Sandbox::default();
        sandbox.build("cases/cxx_throw.cpp", Compiler::Gcc, "-static");
        let binary = Binary::open(&sandbox.path("cxx_throw")).unwrap();
        let frames = Frames::read(&binary);
        let (mut counts, mut wrong) = ([0, 0], [Vec::new(), Vec::new()]);
        for address in frames.entries.iter().map(Entry::initial_address) {
            let Some(symbol) = binary.symbol_starting(address) else { continue };
            let kind = usize::from(symbol.is_fragment);
            counts[kind] += 1;
            if check_in(&frames, address).is_ok() == symbol.is_fragment {
                wrong[kind].push(demangle(symbol.name));
            }
        }
        assert!(counts[0] > 1000 && counts[1] > 20, "{counts:?}");
        // Hand-written functions share code, as the variants of memcpy do.
        assert!(wrong[0].len() < counts[0] / 20 && wrong[1].is_empty(), "{wrong:#?}");
    }
}
