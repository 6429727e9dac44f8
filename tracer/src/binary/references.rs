//! Finds everything in an x86-64 file that may refer to some addresses. It decodes nothing, so it misses no reference
//! for want of understanding the code around it, and may report bytes that only look like one.

use std::io;
use std::os::unix::fs::FileExt;

use memchr::memmem::Finder;
use object::LittleEndian as LE;
use object::elf;

use super::Binary;
use super::symbol_table::{SymbolTable, is_defined};

const CHUNK_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub target: u64,
    /// Where the pointer or the displacement starts.
    pub at: u64,
}

/// In each method, `targets` must be sorted.
impl Binary {
    /// The targets that other files can link to, or look up with `dlsym`.
    pub(crate) fn exported(&self, targets: &[u64]) -> Vec<u64> {
        let defined = SymbolTable::dynamic(&self.elf).entries.iter().filter(|entry| is_defined(entry));
        defined.map(|entry| entry.st_value.get(LE)).filter(|address| targets.binary_search(address).is_ok()).collect()
    }

    /// The places that hold a target's address once the file is loaded.
    pub(crate) fn pointers_to(&self, targets: &[u64]) -> io::Result<Vec<Reference>> {
        let relocations = self.relocation_table(elf::DT_RELA, elf::DT_RELASZ).unwrap_or_default().iter();
        let mut found: Vec<_> = relocations
            .map(|it| Reference { target: it.r_addend.get(LE) as u64, at: it.r_offset.get(LE) })
            .filter(|reference| targets.binary_search(&reference.target).is_ok())
            .collect();
        // A file with a fixed address needs no relocations, and packed ones leave their addends in aligned words.
        let is_packed = self.elf.dynamic_value(elf::DT_RELR).is_some();
        for segment in &self.elf.segments {
            if !self.is_position_independent() {
                self.search(segment, targets, false, &mut found)?;
            } else if is_packed && !segment.executable {
                let mut words = Vec::new();
                self.search(segment, targets, false, &mut words)?;
                found.extend(words.into_iter().filter(|word| word.at.is_multiple_of(8)));
            }
        }
        Ok(found)
    }

    /// The displacements in the code that lead to a target, as those of `call`, `jmp`, `lea` and `mov` do.
    pub(crate) fn displacements_to(&self, targets: &[u64]) -> io::Result<Vec<Reference>> {
        let mut found = Vec::new();
        for segment in self.elf.segments.iter().filter(|segment| segment.executable) {
            self.search(segment, targets, true, &mut found)?;
        }
        // The zeros of the padding before a function would lead to it too. So the bytes in front must be the opcode of a
        // `call`, `jmp` or `jcc`, or a ModRM byte that selects an address relative to the instruction pointer.
        found.retain(|reference| match self.bytes_at(reference.at.wrapping_sub(2)) {
            Some([_, 0xe8 | 0xe9, ..] | [0x0f, 0x80..=0x8f, ..]) => true,
            Some([_, modrm, ..]) => modrm & 0xc7 == 5,
            _ => true,
        });
        found.extend(targets.iter().flat_map(|&target| self.short_jumps_to(target)));
        Ok(found)
    }

    /// The one-byte displacements of `jmp` and `jcc` that lead to a target from code without a symbol. Where a symbol
    /// says how to decode the code, the planner looks for these itself.
    fn short_jumps_to(&self, target: u64) -> impl Iterator<Item = Reference> {
        let starts = target.saturating_sub(129)..target.saturating_add(127);
        let jumps = starts.filter(move |&start| match self.bytes_at(start) {
            Some(&[0xeb | 0x70..=0x7f, distance, ..]) => {
                start.wrapping_add(2).wrapping_add_signed(distance.cast_signed().into()) == target
            }
            _ => false,
        });
        jumps
            .filter(|&start| self.symbol_covering(start).is_none())
            .map(move |start| Reference { target, at: start + 1 })
    }

    /// How many bytes [`Self::displacements_to`] searches. Targets that are close together share a pass over the code.
    pub(crate) fn search_bytes(&self, targets: &[u64]) -> u64 {
        let passes = targets.chunk_by(|left, right| left >> 16 == right >> 16).count() as u64;
        self.code_segments().map(|(_, bytes)| bytes.len() as u64).sum::<u64>().saturating_mul(passes)
    }

    /// Throughout a chunk, the upper half of a target's displacement takes at most two values, which a substring search
    /// finds at the speed of memory. The file is read, and not its mapping, so that it does not stay in funclat's memory.
    fn search(
        &self,
        segment: &super::Segment,
        targets: &[u64],
        is_relative: bool,
        found: &mut Vec<Reference>,
    ) -> io::Result<()> {
        let base = |at: u64| if is_relative { at.wrapping_add(4) } else { 0 };
        let mut buffer = vec![0; CHUNK_BYTES + 3];
        for offset in segment.range.clone().step_by(CHUNK_BYTES).filter(|_| !targets.is_empty()) {
            let chunk = &mut buffer[..(segment.range.end - offset).min(CHUNK_BYTES + 3)];
            self.file().read_exact_at(chunk, offset as u64)?;
            let start = segment.address.wrapping_add((offset - segment.range.start) as u64);
            let ends = [start, start.wrapping_add(CHUNK_BYTES as u64 - 1)].map(base);
            let mut halves: Vec<u16> =
                targets.iter().flat_map(|target| ends.map(|base| (target.wrapping_sub(base) >> 16) as u16)).collect();
            halves.sort_unstable();
            halves.dedup();
            for half in halves.into_iter().map(u16::to_le_bytes) {
                let (finder, mut from) = (Finder::new(&half), 0);
                // Matches can overlap, so `find_iter` would skip some.
                while let Some(index) = chunk.get(from + 2..).and_then(|rest| Some(from + finder.find(rest)?)) {
                    let word = i32::from_le_bytes([chunk[index], chunk[index + 1], half[0], half[1]]);
                    let at = start.wrapping_add(index as u64);
                    let target =
                        if is_relative { base(at).wrapping_add_signed(word.into()) } else { word as u32 as u64 };
                    found.extend(targets.binary_search(&target).is_ok().then_some(Reference { target, at }));
                    from = index + 1;
                }
            }
        }
        Ok(())
    }
}
