//! Looks up a few names in the running kernel's BTF: <https://docs.kernel.org/bpf/btf.html>.
//! The BTF crates build all 150,000 types first, which takes longer than the rest of `funclat stacks`.

use std::fs::File;
use std::io::{self, Read};

use anyhow::{Context, Result};
use aya_obj::btf::BtfKind;
use memmap2::{Mmap, MmapMut, MmapOptions};

const PATH: &str = "/sys/kernel/btf/vmlinux";
/// The size of a `btf_type`, and of a `btf_member`.
const RECORD_BYTES: usize = 12;

pub struct KernelTypes {
    bytes: Mmap,
    strings: usize,
    /// The offset of each type in `bytes`. The first type has the id 1.
    starts: Vec<usize>,
    /// The ids of each kind's types. A search for a structure then passes over the functions, which are most of them.
    by_kind: [Vec<u32>; 32],
}

/// Linux 6.16 and later can map the file, which saves copying its six megabytes.
fn map_or_read() -> io::Result<Mmap> {
    let mut file = File::open(PATH)?;
    // SAFETY: the kernel's own types never change.
    unsafe { MmapOptions::new().map_copy_read_only(&file) }.or_else(|_| {
        let mut copy = MmapMut::map_anon(file.metadata()?.len() as usize)?;
        file.read_exact(&mut copy)?;
        copy.make_read_only()
    })
}

impl KernelTypes {
    pub fn read() -> Result<Self> {
        let bytes = map_or_read().with_context(|| {
            format!("can't read {PATH}; looking at threads needs a kernel built with CONFIG_DEBUG_INFO_BTF")
        })?;
        Self::index(bytes).with_context(|| format!("{PATH} is in a newer format than this funclat reads"))
    }

    fn index(bytes: Mmap) -> Option<Self> {
        let mut types = Self { bytes, strings: 0, starts: Vec::new(), by_kind: Default::default() };
        let header = types.word(4)?;
        let mut at = header + types.word(8)?;
        let end = at + types.word(12)?;
        types.strings = header + types.word(16)?;
        while at < end {
            types.starts.push(at);
            let (kind, members) = types.shape(at)?;
            types.by_kind[kind as usize].push(types.starts.len() as u32);
            at += RECORD_BYTES
                + match kind {
                    BtfKind::Int | BtfKind::Var | BtfKind::DeclTag => 4,
                    BtfKind::Array => 12,
                    BtfKind::Enum | BtfKind::FuncProto => 8 * members,
                    BtfKind::Struct | BtfKind::Union | BtfKind::DataSec | BtfKind::Enum64 => RECORD_BYTES * members,
                    _ => 0,
                };
        }
        Some(types)
    }

    fn word(&self, at: usize) -> Option<usize> {
        Some(u32::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?) as usize)
    }

    /// A type's kind, and its number of members.
    fn shape(&self, start: usize) -> Option<(BtfKind, usize)> {
        let info = self.word(start + 4)?;
        Some((BtfKind::try_from((info >> 24 & 0x1f) as u32).ok()?, info & 0xffff))
    }

    fn is_named(&self, record: usize, name: &str) -> bool {
        let rest = self.word(record).and_then(|offset| self.bytes.get(self.strings + offset..));
        matches!(rest.and_then(|rest| rest.strip_prefix(name.as_bytes())), Some([0, ..]))
    }

    pub fn id(&self, kind: BtfKind, name: &str) -> Result<u32> {
        let is_it = |&id: &u32| self.is_named(self.starts[id as usize - 1], name);
        self.by_kind[kind as usize].iter().copied().find(is_it).with_context(|| format!("this kernel has no {name}"))
    }

    /// The byte offsets of a structure's fields.
    pub fn offsets<const N: usize>(&self, structure: &str, fields: [&str; N]) -> Result<[u64; N]> {
        let (id, mut offsets) = (self.id(BtfKind::Struct, structure)? as usize, [0; N]);
        for (offset, field) in offsets.iter_mut().zip(fields) {
            let bits =
                self.bit_offset(id, field).with_context(|| format!("this kernel's {structure} has no {field}"))?;
            *offset = bits as u64 / 8;
        }
        Ok(offsets)
    }

    /// The offset of a field in bits. It also looks inside anonymous members, which kernels with randomized layouts
    /// have.
    fn bit_offset(&self, id: usize, field: &str) -> Option<usize> {
        let start = *self.starts.get(id.checked_sub(1)?)?;
        let (BtfKind::Struct | BtfKind::Union, members) = self.shape(start)? else { return None };
        (1..=members).map(|place| start + place * RECORD_BYTES).find_map(|member| {
            let bits = self.word(member + 8)? & 0xff_ffff;
            match self.is_named(member, "") {
                true => Some(bits + self.bit_offset(self.word(member + 4)?, field)?),
                false => self.is_named(member, field).then_some(bits),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_agree_with_a_full_parser_and_offsets_with_the_kernels_interface() -> Result<()> {
        let (types, parsed) = (KernelTypes::read()?, aya_obj::btf::Btf::from_sys_fs()?);
        for (kind, name) in [(BtfKind::Func, "bpf_iter_task"), (BtfKind::Struct, "task_struct")] {
            assert_eq!(types.id(kind, name)?, parsed.id_by_type_name_kind(name, kind)?);
        }
        // The last two are in unions that have no name.
        assert_eq!(types.offsets("perf_event_attr", ["config", "sample_freq", "bp_len"])?, [8, 16, 64]);
        assert!(types.offsets("task_struct", ["com"]).is_err());
        Ok(())
    }
}
