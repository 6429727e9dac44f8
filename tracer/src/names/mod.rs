//! The names of functions: demangling, parsing, and the patterns that select them. Nothing here reads a file.

mod demangle;
mod futures;
mod name;
mod pasted;
mod pattern;
mod runtime;
mod skipped;
mod symbol;
mod types;

pub(crate) use demangle::without_suffix;
pub use demangle::{demangle, demangle_with_link_hash, is_mangled, legacy_hash_end, looks_like_go};
pub use futures::{CoroutinePart, async_function_of, coroutine_part, dropped_type, is_rust_symbol};
pub use name::{Name, NameDetail, is_word, render, strip_spaces};
pub use pattern::{Candidate, MatchKind, Pattern, bare_name, bare_path, split_library};
pub use runtime::is_c_runtime;
pub(crate) use runtime::is_in_go_runtime;
pub use skipped::Skipped;
pub use symbol::{Symbol, SymbolKind, Version, split_version};
pub use types::same_types;
