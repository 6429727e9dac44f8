//! The detail pane's lists. Each is a table of figures, then a name.

mod breakdowns;
mod calls;
mod lines;
mod profile;
mod top;

pub use breakdowns::{callee_tree, callees, counters, groups};
pub use calls::{running, slowest};
pub use lines::lines;
pub use profile::profile;
pub use top::{describe, top};

use crate::internal::analysis::LabelId;
use crate::internal::recording::{Call, FrameId, FunctionId, GroupKey, Listed};

/// Further entries are only counted, and can be found by searching.
const MOST_ENTRIES: usize = 200;

#[derive(Default)]
pub struct List {
    /// The last heading is that of the column of names.
    pub headings: Vec<String>,
    pub entries: Vec<ListEntry>,
    /// The number of entries past [`MOST_ENTRIES`].
    pub left_out: usize,
    /// Shown when there are no entries.
    pub empty_message: String,
}

#[derive(Default)]
pub struct ListEntry {
    pub figures: Vec<String>,
    pub name: String,
    /// Shown below the list while the cursor is on this entry.
    pub details: Vec<String>,
    pub link: Option<Link>,
    /// The label of this function's boxes in the flame graph.
    pub label: Option<LabelId>,
    /// In a profile: the bare name of the entry's function.
    pub function: Option<String>,
    /// The group that Enter narrows the screen to.
    pub group: Option<GroupKey>,
    /// The call that `i` explains.
    pub call: Option<Listed<Call>>,
}

/// The function that `+` goes to from a list's entry or a flame graph's box.
#[derive(Clone, Debug)]
pub enum Link {
    Frame(FrameId),
    Name(String),
    Function(FunctionId),
}

impl List {
    fn new<T>(headings: &[&str], empty_message: &str, items: &[T], entry: impl FnMut(&T) -> ListEntry) -> Self {
        Self {
            headings: headings.iter().map(|&heading| heading.into()).collect(),
            entries: items.iter().take(MOST_ENTRIES).map(entry).collect(),
            left_out: items.len().saturating_sub(MOST_ENTRIES),
            empty_message: empty_message.into(),
        }
    }
}
