//! Searching and planning a damaged ELF file gives a result or an error, never a panic or a hang.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use funclat_tests::{Compiler, Sandbox, for_seeds};
use object::{Object, ObjectSection};

use super::{ExitMode, Names, Options, Plan, Surroundings};
use crate::internal::binary::Binary;
use crate::internal::symbols::{Query, search};

fn query(file: &Path, pattern: &str) -> Query {
    Query { patterns: vec![pattern.to_owned()], files: vec![file.into()], ..Query::default() }
}

/// Overwrites a few fields of the headers or of one section. Damage at uniformly random offsets would mostly miss the
/// bytes that funclat reads.
fn damaged(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let file = object::File::parse(original).unwrap();
    let sections = file.sections().filter_map(|section| section.file_range()).filter(|&(_, size)| size > 0);
    let mut parts: Vec<_> = sections.map(|(start, size)| start as usize..(start + size) as usize).collect();
    let section_headers = u64::from_le_bytes(original[0x28..0x30].try_into().unwrap()) as usize;
    parts.extend([0..0x40, 0x40..0x300, section_headers..original.len(), section_headers..original.len()]);

    let (mut bytes, part) = (original.to_vec(), random.choice(parts).unwrap());
    for _ in 0..1 << random.usize(..7) {
        let width = 1 << random.usize(..4);
        let at = random.usize(part.start..part.end.min(part.start + 0x4000)) / width * width;
        let values = [0, 1, u64::MAX, u64::MAX - 8, i64::MAX as u64, random.u64(..0x5000), random.u64(..)];
        let value = random.choice(values).unwrap().to_le_bytes();
        bytes[at..].iter_mut().zip(&value[..width]).for_each(|(byte, new)| *byte = *new);
    }
    if random.u8(..20) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
    bytes
}

/// A process that maps no other file and has no hazard.
pub(super) struct Alone;

impl Surroundings for Alone {
    fn files(&self, _: &Binary) -> Result<Vec<Arc<Binary>>, String> {
        Ok(Vec::new())
    }

    fn has_shadow_stack(&self, _: &Binary) -> bool {
        false
    }

    fn kernel(&self) -> [u16; 3] {
        [6, 14, 0]
    }
}

fn survives_damage(source: &str, flags: &str, output: &str, patterns: &'static [&str], seeds: u64) {
    let sandbox = Sandbox::default();
    sandbox.build(source, Compiler::Gcc, flags);
    let (original, path) = (std::fs::read(sandbox.path(output)).unwrap(), sandbox.path("damaged"));
    assert!(!search(&query(&sandbox.path(output), patterns[0])).unwrap().files.is_empty());
    for_seeds(seeds, move |random| {
        std::fs::write(&path, damaged(&original, random)).unwrap();
        for pattern in patterns {
            let Ok(found) = search(&query(&path, pattern)) else { continue };
            for file in &found.files {
                assert!(file.functions.iter().all(|function| file.binary.code_offset(function.address).is_some()));
            }
            let exit = random.choice([ExitMode::Auto, ExitMode::Sites, ExitMode::Uretprobe]).unwrap();
            let options = Options { exit, callees: random.bool(), ..Options::default() };
            let plan = Plan::new(&found.files, &[], &options, &Alone, &mut Names::default());
            for file in &plan.files {
                assert!(file.sites.keys().all(|&offset| file.binary.code_address(offset).is_some()));
            }
        }
    });
}

#[test]
fn damaged_c_and_cpp_files_are_read_or_refused() {
    survives_damage("names/store.cpp", "-g", "store", &["*", "*always_inlined"], 100);
    survives_damage("names/versions.c", "-s", "libversions.so.2", &["*", "convert@V1"], 200);
    survives_damage("cases/ifunc.c", "-no-pie", "ifunc", &["*"], 200);
    survives_damage("cases/computed_goto.c", "", "computed_goto", &["*"], 200);
    survives_damage("cases/cxx_throw.cpp", "", "cxx_throw", &["*"], 200);
}

#[test]
fn damaged_rust_and_go_files_are_read_or_refused() {
    survives_damage("names/engine.rs", "-g", "lib.so", &["handle_pending_applies"], 30);
    survives_damage("names/server.go", "-ldflags=-s", "server", &["main.*"], 60);
}
