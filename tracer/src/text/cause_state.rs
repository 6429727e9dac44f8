//! A cause's state, for the views that show it apart from its time.

use super::cause_sentences;
use crate::internal::analysis::Cause;
use crate::internal::recording::View;

/// The words with which the report begins a cause. They say more than its state does of an await or a goroutine's wait.
pub(crate) fn cause_state(view: &View, cause: &Cause) -> String {
    let (summary, _) = cause_sentences(view, cause);
    summary.split(": ").next().unwrap_or_default().to_owned()
}
