//! An async function's polls, and the awaits at which its calls were suspended.

use tracer_common::pairing::LONG_POLL_NS;

use super::page::{Page, Table};
use crate::internal::analysis::{AwaitRow, AwaitTable};
use crate::internal::recording::{AsyncTally, FunctionId, View};
use crate::internal::words::{count, duration, plural};

const MOST_AWAITS: usize = 8;
const MOST_CANCELLATIONS: usize = 3;

pub(super) fn write(page: &mut Page, view: &View, function: FunctionId) {
    let Some(AwaitTable { polling, awaits }) = AwaitTable::new(view, function) else { return };
    let futures = view.period.futures(function);
    let slow = if view.range.is_some() { "in range" } else { "slow" };
    let mut table = Table::new(2, &["times", "total", "typical", slow]);
    let rows = || [&polling].into_iter().chain(awaits.iter().take(MOST_AWAITS));
    for (rank, &AwaitRow { count: times, sum_ns, typical_ns, slow_ns, .. }) in rows().enumerate() {
        let times = if rank == 0 { futures.map(|it| it.polls) } else { Some(times) };
        let means = [typical_ns, slow_ns].map(|ns| page.style.latency(Some(ns).filter(|&ns| ns > 0)));
        table.push([times.map_or("-".into(), count), duration(sum_ns)].into_iter().chain(means));
    }
    page.gap();
    let labels: Vec<_> = rows().map(|row| row.label.clone()).collect();
    page.table_with_names_last(&table, "in polls, or suspended at", &labels);
    if let Some(more) = awaits.len().checked_sub(MOST_AWAITS).filter(|&more| more > 0) {
        page.line(&format!("  and {}; --format json lists every one", plural(more as u64, "more await")));
    }
    futures.and_then(long_polls).iter().for_each(|sentence| page.paragraph("  ", sentence));
}

/// A sentence on the polls that kept other tasks from their threads, if there were any.
pub(crate) fn long_polls(futures: &AsyncTally) -> Option<String> {
    let (limit, longest) = (duration(LONG_POLL_NS), duration(futures.longest_poll_ns));
    let polls = match futures.long_polls {
        _ if futures.longest_poll_ns < LONG_POLL_NS => return None,
        0 | 1 => format!("A poll held its thread for {longest}"),
        polls => format!("{} polls held their thread for {limit} or more, the longest for {longest}", count(polls)),
    };
    Some(format!("{polls}, while no other task could run on it."))
}

/// What follows an async function's name to say where its calls were cancelled, if any were.
pub(crate) fn cancellations(futures: &AsyncTally) -> Option<String> {
    let mut places = futures.below(&[]);
    places.retain(|(_, time)| time.cancelled > 0);
    places.sort_by_key(|(_, time)| std::cmp::Reverse(time.cancelled));
    let phrases = places.iter().take(MOST_CANCELLATIONS).map(|(site, time)| {
        let on = site.on.as_ref().map(|on| format!(" on {on}")).unwrap_or_default();
        format!("{} at {}{on}", count(time.cancelled), site.at)
    });
    let more = if places.len() > MOST_CANCELLATIONS { ", and more elsewhere" } else { "" };
    Some(phrases.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty()).map(|phrases| phrases + more)
}
