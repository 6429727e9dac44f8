//! What the samples say of a place at which `--why` has ended.

use super::{Cause, Explanation};
use crate::internal::recording::{Bound, CalleeTree, Finding, Frame, FunctionId, LatencyRange, State, TreeRow, View};

/// A leaf is looked for in stacks by its own name, or that of one of its nearest callers.
const NEAREST_ROWS: usize = 3;

/// The greatest cause of extra time in the stacks that pass through the tree's row at `at`.
pub(crate) fn leaf_cause<'a>(view: &View<'a>, function: FunctionId, tree: &CalleeTree, at: usize) -> Option<Cause<'a>> {
    let range = view.range.unwrap_or(LatencyRange { low: Some(Bound::Nanoseconds(tree.slow_from_ns)), high: None });
    let (view, path) = (View { range: Some(range), ..*view }, tree.path(at));
    let is_elsewhere = |row: &&TreeRow| row.finding != Finding::Minor && path.iter().all(|it| it.name != row.name);
    let others: Vec<_> = tree.rows.iter().filter(is_elsewhere).map(|row| &row.name).collect();
    let below = |row: &&TreeRow| {
        let passes = |frames: &mut dyn Iterator<Item = &Frame>| {
            let mut from_it = frames.skip_while(|frame| frame.name != row.name).peekable();
            from_it.peek().is_some() && from_it.all(|frame| !others.contains(&&frame.name))
        };
        // The probes' times leave out waits for a CPU. A cause is the leaf's if it has a good part of what they found.
        let causes = Explanation::of_stacks(&view, function, passes)?.causes;
        let cause = causes.into_iter().find(|cause| cause.state != State::RunQueue)?;
        (cause.samples > 0 && cause.slow_ns as f64 >= tree.rows[at].slow.ns_a_call() / 4.0).then_some(cause)
    };
    // A function that ends in a tail jump is in no stack, and one of the C library may be there by another name.
    path.iter().rev().take(NEAREST_ROWS).find_map(below)
}
