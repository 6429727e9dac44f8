//! Finds functions: which files a query names, and which of their symbols its patterns select.
//!
//! - [`locate`] turns the names in a [`Query`] into open files, with the help of [`process`] for running processes and
//!   [`loader`] for commands and libraries.
//! - [`mod@search`] matches the patterns against those files' symbols.
//! - [`spans`] finds markers, and the points of `--from` and `--to`.
//!
//! Nothing here needs root or runs the target's code.

mod loader;
mod locate;
mod other_copies;
mod process;
mod query;
mod search;
mod spans;

pub use loader::{command_files, script_interpreter};
pub use locate::target_files;
pub(crate) use process::{Area, memory_areas, other_processes, process_areas};
pub use process::{
    Mapping, code_mappings, files_of_processes, mapped_id, process_files, processes_mapping, thread_ids, variable_names,
};
pub use query::Query;
pub(crate) use search::{
    AsyncFunction, InlinedIndex, InlinedScope, inlined_in, is_poll_function, is_resumed_panic, search_with_inlined,
};
pub use search::{FileMatches, Found, MAX_FUNCTIONS, Match, functions_named, search};
pub(crate) use spans::{
    FoundMarker, FoundPairs, PointKind, PointMatch, SpanMatch, SpanQuery, is_marker_pattern, search_pairs, search_span,
};
