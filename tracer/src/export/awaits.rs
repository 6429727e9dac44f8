//! What JSON adds to the row of an async function.

use std::sync::Arc;

use serde::Serialize;

use crate::internal::recording::{AsyncTally, AwaitSite, AwaitTime, FunctionId, View};

#[derive(Default, Serialize)]
pub(super) struct AsyncFields<'a> {
    cancelled: u64,
    polls: u64,
    polling_ns: u64,
    longest_poll_ns: u64,
    long_polls: u64,
    awaits: Vec<Await<'a>>,
}

/// Its figures include those of the awaits below it.
#[derive(Serialize)]
struct Await<'a> {
    at: &'a str,
    on: Option<&'a str>,
    count: u64,
    sum_ns: u64,
    cancelled: u64,
    awaits: Vec<Self>,
}

impl<'a> AsyncFields<'a> {
    /// `None` for another kind of row, and in a report of one group, by which polls are not kept.
    pub fn new(view: &View<'a>, function: FunctionId) -> Option<Self> {
        let describe = |futures: &'a AsyncTally| Self {
            cancelled: futures.cancelled(),
            polls: futures.polls,
            polling_ns: futures.polling_ns,
            longest_poll_ns: futures.longest_poll_ns,
            long_polls: futures.long_polls,
            awaits: below(futures, &[]),
        };
        let is_kept = view.recording.function(function).is_async() && view.group().is_none();
        is_kept.then(|| view.period.futures(function).map_or_else(Self::default, describe))
    }
}

fn below<'a>(futures: &'a AsyncTally, path: &[Arc<AwaitSite>]) -> Vec<Await<'a>> {
    let sites = futures.below(path).into_iter();
    let describe = |(site, time): (&'a Arc<AwaitSite>, AwaitTime)| Await {
        at: &site.at,
        on: site.on.as_deref(),
        count: time.count,
        sum_ns: time.sum_ns,
        cancelled: time.cancelled,
        awaits: below(futures, &[path, std::slice::from_ref(site)].concat()),
    };
    sites.map(describe).collect()
}
