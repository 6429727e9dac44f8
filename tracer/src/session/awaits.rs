//! Turns what the kernel has added up for async calls into figures and samples.
//!
//! Suspended time is exact, but it goes into samples as well, with the awaits as their stacks. So every view of stacks
//! shows it beside the time in polls.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::awaits::AwaitId;
use tracer_common::records::Call;

use super::function_table::FunctionTable;
use crate::internal::binary::while_intact;
use crate::internal::capture::{AwaitCell, Capture, memory};
use crate::internal::plan::AwaitTable;
use crate::internal::recording::{AwaitTime, DetailedUpdate, Frame, GroupKey};
use crate::internal::stacks::{Location, Sampler, Suspensions, Unwinder};

/// Adds one epoch's cells to the update's figures, and has their samples made. `group` names a key of the kernel's.
pub fn add_cells(
    cells: Vec<AwaitCell>,
    (table, functions): (&AwaitTable, &FunctionTable),
    group: impl Fn(Option<u64>) -> Option<GroupKey>,
    update: &mut DetailedUpdate,
    sampler: &mut Sampler,
) {
    let mut by_await = FxHashMap::<AwaitId, Vec<AwaitCell>>::default();
    cells.into_iter().for_each(|cell| by_await.entry(cell.at).or_default().push(cell));
    for (at, cells) in by_await {
        let Some(function) = table.row(at).and_then(|row| functions.get(row)).map(|it| it.id) else { continue };
        let (tally, path) = (&mut update.details.tallies.entry(function).or_default().futures, table.path(at));
        let mut time = AwaitTime::default();
        for &AwaitCell { count, sum_ns, is_cancelled, .. } in &cells {
            let (count, cancelled) = if is_cancelled { (0, count) } else { (count, 0) };
            time.add(&AwaitTime { count, sum_ns, cancelled });
        }
        tally.longest_poll_ns = cells.iter().map(|it| it.longest_poll_ns).fold(tally.longest_poll_ns, u64::max);
        if path.is_empty() {
            tally.polls += time.count;
            tally.polling_ns += time.sum_ns;
            tally.long_polls += cells.iter().map(|it| it.long_polls).sum::<u64>();
            continue;
        }
        tally.awaits.entry(path).or_default().add(&time);
        let timed = cells.iter().filter(|it| !it.is_cancelled);
        let describe = |cell: &AwaitCell| Suspensions {
            bucket: cell.bucket,
            is_outermost: !cell.is_nested,
            group: group(cell.group),
            count: cell.count,
            sum_ns: cell.sum_ns,
        };
        sampler.suspended(function, table.stack(at), timed.map(describe).collect());
    }
}

/// The stack of awaits of an open call, if it is async and suspended.
pub fn stack_of(call: &Call, table: &AwaitTable, capture: &Capture) -> Option<Vec<Frame>> {
    let (root, address) = capture.suspended_future(call)?;
    let at = table.locate(root, call.pid.get(), address, |address| memory::read_word(call.pid.get(), address).ok());
    // A poll that has begun meanwhile may have changed what was read.
    (capture.suspended_future(call) == Some((root, address))).then(|| table.stack(at))
}

/// Lets the kernel follow the awaits of `dyn Future`s into the types that it has newly seen there.
pub fn resolve_dynamic(table: &mut AwaitTable, capture: &mut Capture, unwinder: &mut Unwinder) -> Result<()> {
    for seen in capture.unresolved_awaits()? {
        let id = match unwinder.locate(seen.pid, seen.poll_function) {
            Location::Code(binary, address) => {
                while_intact(&[&binary], || table.of_dynamic(seen, Some((&binary, address)))).ok().flatten()
            }
            Location::File(_) | Location::Unknown => table.of_dynamic(seen, None),
        };
        capture.write_awaits(&table.nodes)?;
        id.map(|id| capture.resolve_await(seen, id)).transpose()?;
    }
    Ok(())
}
