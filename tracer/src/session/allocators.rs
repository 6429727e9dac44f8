//! Finds the `malloc` family in a process. A function that another file overrides is never called, so its probes cost
//! nothing: every file that defines one is probed, and the loader's order does not matter.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_common::heap::Allocator;

use crate::internal::binary::Binary;
use crate::internal::plan::{FileId, file_id};
use crate::internal::symbols::{FileMatches, functions_named};

const fn allocates(size: u8) -> Allocator {
    Allocator { size, factor: 0, frees: false, stores: false }
}

const FREES: Allocator = Allocator { frees: true, ..allocates(0) };
const RESIZES: Allocator = Allocator { frees: true, ..allocates(2) };

const FAMILY: [(&str, Allocator); 17] = [
    ("malloc", allocates(1)),
    ("valloc", allocates(1)),
    ("pvalloc", allocates(1)),
    ("mallocx", allocates(1)),
    ("calloc", Allocator { factor: 2, ..allocates(1) }),
    ("memalign", allocates(2)),
    ("aligned_alloc", allocates(2)),
    ("posix_memalign", Allocator { stores: true, ..allocates(3) }),
    ("realloc", RESIZES),
    ("rallocx", RESIZES),
    ("reallocarray", Allocator { factor: 3, ..RESIZES }),
    ("free", FREES),
    ("cfree", FREES),
    ("free_sized", FREES),
    ("free_aligned_sized", FREES),
    ("dallocx", FREES),
    ("sdallocx", FREES),
];

/// The prefixes that these names have in programs with jemalloc (C or Rust) or tcmalloc built in.
const PREFIXES: [&str; 4] = ["", "je_", "_rjem_", "tc_"];

/// C++'s `new`, `new[]`, `delete` and `delete[]`. A replacement allocator defines its own, which do not call `malloc`.
const OPERATORS: [(&str, Allocator); 4] =
    [("_Znwm", allocates(1)), ("_Znam", allocates(1)), ("_ZdlPv", FREES), ("_ZdaPv", FREES)];
const OPERATOR_ENDINGS: [&str; 6] =
    ["", "m", "RKSt9nothrow_t", "St11align_val_t", "mSt11align_val_t", "St11align_val_tRKSt9nothrow_t"];

/// The functions to probe, and what each one does, by its file and address.
pub type Allocators = (Vec<FileMatches>, FxHashMap<(FileId, u64), Allocator>);

pub const NONE_FOUND: &str = "the target has no function called malloc: it is static and stripped, or has an allocator of \
                              its own, as Go does. Profile a build with symbols, or use its runtime's heap profile";

pub fn among(files: Vec<Arc<Binary>>) -> Allocators {
    let prefixed = PREFIXES.iter().flat_map(|prefix| FAMILY.map(|(name, role)| (format!("{prefix}{name}"), role)));
    let operators =
        OPERATOR_ENDINGS.iter().flat_map(|end| OPERATORS.map(|(name, role)| (format!("{name}{end}"), role)));
    let known: FxHashMap<String, Allocator> = prefixed.chain(operators).collect();
    let (mut found, mut roles) = Allocators::default();
    // The dynamic loader has a small allocator of its own, which it uses only until the real one is ready.
    for binary in files.into_iter().filter(|binary| !binary.name().starts_with("ld-linux")) {
        let functions = functions_named(&binary, |name| known.contains_key(name));
        if functions.iter().any(|(name, _)| name.ends_with("malloc")) {
            roles.extend(functions.iter().map(|(name, function)| ((file_id(&binary), function.address), known[*name])));
            let functions = functions.into_iter().map(|(_, function)| function).collect();
            found.push(FileMatches { binary, functions });
        }
    }
    (found, roles)
}
