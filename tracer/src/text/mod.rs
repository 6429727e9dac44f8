//! Reports for people, and bcc's table for scripts. Each is a function of a [`View`](crate::internal::recording::View).

mod amount;
mod awaits;
mod bcc;
mod calls;
mod chain;
mod comparison;
mod counters;
mod detail;
mod explanation;
mod groups;
mod lines;
mod listing;
mod names;
mod notes;
mod page;
mod profile;
mod report;
mod threads;
mod values;

pub use amount::amount;
pub(crate) use awaits::{cancellations, long_polls};
pub use bcc::bcc;
pub use calls::{CallStream, arguments, register, thread};
pub use chain::chain;
pub use comparison::{change, comparison};
pub(crate) use comparison::{comparison_in_range, percent_change, profile_comparison};
pub use counters::CounterTable;
pub(crate) use detail::call_sites;
pub use explanation::cause_sentences;
pub(crate) use explanation::{TREE_HEADINGS, cause_state, tree_lines};
pub(crate) use lines::{LineListing, ListingLimits};
pub(crate) use listing::full_listing;
pub use listing::{listing, probe_plan};
pub use names::{cut, readable_names, short_names};
pub(crate) use notes::{UNWOUND_ASYNC, UNWOUND_SPAN, folding, instances};
pub use notes::{is_near_floor, losses, omissions};
pub(crate) use page::Page;
pub use page::{Style, Unit};
#[cfg(test)]
pub(crate) use profile::SUBCOMMANDS;
pub use profile::{basis, function_names, is_subcommand, source_line, summary, timing_command};
pub(crate) use profile::{idle_phrase, wait_site};
pub use report::report;
pub(crate) use report::report_and_verdict;
pub use threads::threads;
pub(crate) use values::{
    call_group, call_values, group_caveat, group_note, key, open_call_values, restrictions, value_notes,
};

pub use crate::internal::analysis::state_phrase;
