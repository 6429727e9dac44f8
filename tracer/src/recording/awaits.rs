//! The polls of async calls, and the awaits at which they were suspended.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Frame, FrameKind};

/// Stands for the thread's name in a sample of suspended time, which is spent on no thread.
pub(crate) const SUSPENDED: &str = "[suspended]";

/// One `.await` or `co_await`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AwaitSite {
    /// `main.rs:12`, or without debug info `await #2`, or else [`Self::OTHER`].
    pub at: String,
    /// The type or the async function that is awaited, if the debug info says.
    pub on: Option<String>,
}

/// An await of a traced function, then those of the async functions below it.
pub(crate) type AwaitPath = Vec<Arc<AwaitSite>>;

/// The figures of one async function. Those of polls and suspensions are of its timed calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AsyncTally {
    pub polls: u64,
    pub polling_ns: u64,
    /// Of cancelled calls too, since a long poll may be why they were given up.
    pub longest_poll_ns: u64,
    /// The polls of at least [`tracer_common::pairing::LONG_POLL_NS`].
    pub long_polls: u64,
    pub awaits: BTreeMap<AwaitPath, AwaitTime>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AwaitTime {
    pub count: u64,
    pub sum_ns: u64,
    /// The calls that were dropped while suspended there.
    pub cancelled: u64,
}

impl AwaitSite {
    /// The awaits that could not be read, and the shortest of a call that has too many to keep apart.
    pub const OTHER: &str = "other awaits";
    const FRAME_PREFIX: &str = "[await ";

    /// The last frame of a suspended call's stack. Its name has the line, so that views keep two awaits apart.
    pub fn frame(&self) -> Frame {
        let what = match (&self.on, self.at.strip_prefix("await ")) {
            (Some(on), _) => format!("{on} at {}", self.at),
            (None, Some(number)) => number.to_owned(),
            (None, None) if self.at == Self::OTHER => "elsewhere".to_owned(),
            (None, None) => format!("at {}", self.at),
        };
        let name = format!("{}{what}]", Self::FRAME_PREFIX);
        Frame { name, symbol: None, object: None, source_file: None, line: None, kind: FrameKind::User }
    }
}

impl Frame {
    /// For an [`AwaitSite::frame`], what it says after the word `await`.
    pub(crate) fn awaited(&self) -> Option<&str> {
        self.name.strip_prefix(AwaitSite::FRAME_PREFIX)?.strip_suffix(']').filter(|_| self.object.is_none())
    }
}

impl AwaitTime {
    pub fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum_ns = self.sum_ns.saturating_add(other.sum_ns);
        self.cancelled = self.cancelled.saturating_add(other.cancelled);
    }
}

impl AsyncTally {
    pub fn add(&mut self, other: &Self) {
        self.polls = self.polls.saturating_add(other.polls);
        self.polling_ns = self.polling_ns.saturating_add(other.polling_ns);
        self.longest_poll_ns = self.longest_poll_ns.max(other.longest_poll_ns);
        self.long_polls = self.long_polls.saturating_add(other.long_polls);
        other.awaits.iter().for_each(|(path, time)| self.awaits.entry(path.clone()).or_default().add(time));
    }

    /// The calls that were dropped before they completed. They are among the unwound ones.
    pub fn cancelled(&self) -> u64 {
        self.awaits.values().map(|time| time.cancelled).fold(0, u64::saturating_add)
    }

    /// The awaits that come right after `path`, each with all that is below it, the longest first.
    pub fn below(&self, path: &[Arc<AwaitSite>]) -> Vec<(&Arc<AwaitSite>, AwaitTime)> {
        let mut sums = BTreeMap::<_, AwaitTime>::new();
        let within = self.awaits.range(path.to_vec()..).take_while(|(own, _)| own.starts_with(path));
        for (site, time) in within.filter_map(|(own, time)| Some((own.get(path.len())?, time))) {
            sums.entry(site).or_default().add(time);
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, time)| std::cmp::Reverse(time.sum_ns));
        sums
    }

    /// An estimate of the memory in use, in bytes. A live trace shares the sites, but one that is read back does not.
    pub(super) fn footprint(&self) -> usize {
        let site = |site: &Arc<AwaitSite>| 80 + site.at.len() + site.on.as_ref().map_or(0, String::len);
        self.awaits.keys().map(|path| 96 + path.iter().map(site).sum::<usize>()).sum()
    }
}
