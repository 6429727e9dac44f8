//! What the samples say of a place at which `--why` has ended.

use super::{Cause, Explanation};
use crate::internal::recording::{Bound, CalleeTree, Finding, Frame, FunctionId, LatencyRange, State, View};

/// The greatest cause of extra time in the stacks that pass through the tree's row at `at`.
pub(crate) fn leaf_cause<'a>(view: &View<'a>, function: FunctionId, tree: &CalleeTree, at: usize) -> Option<Cause<'a>> {
    let range = view.range.unwrap_or(LatencyRange { low: Some(Bound::Nanoseconds(tree.slow_from_ns)), high: None });
    let (view, path) = (View { range: Some(range), ..*view }, tree.path(at));
    let [.., caller, leaf] = path[..] else { return None };
    let caller_at = tree.rows[..at].iter().rposition(|row| row.depth == caller.depth)?;
    let others = tree.children(caller_at).filter(|&it| it != at).map(|it| &tree.rows[it]);
    let others: Vec<_> = others.filter(|row| row.finding != Finding::Minor).map(|row| &row.name).collect();
    // The C library's functions have several names, of which a stack may show another than the caller used.
    let is_named_alike = !leaf.is_own() && leaf.finding != Finding::Library;
    let name = if is_named_alike { &leaf.name } else { &caller.name };
    let passes = |frames: &mut dyn Iterator<Item = &Frame>| {
        let mut from_it = frames.skip_while(|frame| frame.name != *name).peekable();
        from_it.peek().is_some() && from_it.all(|frame| is_named_alike || !others.contains(&&frame.name))
    };
    let causes = Explanation::of_stacks(&view, function, passes)?.causes;
    // The probes' times leave out waits for a CPU. A cause is the leaf's if it has a good part of what they found there.
    causes
        .into_iter()
        .find(|cause| cause.state != State::RunQueue)
        .filter(|cause| cause.samples > 0 && cause.slow_ns as f64 >= leaf.slow.ns_a_call() / 4.0)
}
