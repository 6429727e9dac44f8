//! The waits that were under way as a profile began. Their threads have no records, so the BPF programs are told of them.

use anyhow::Result;

use super::Capture;
use super::maps::Keyed;

pub(crate) struct EarlierWaits(Keyed<u64, [u64; 2]>);

impl Capture {
    pub(crate) fn earlier_waits(&self) -> Result<EarlierWaits> {
        // SAFETY: the map holds plain integers.
        Ok(EarlierWaits(unsafe { Keyed::new(self.loader.map("EARLIER_WAITS")?) }?))
    }
}

impl EarlierWaits {
    /// Has the next thread that wakes `task` send its stack, as the waker of the wait that `owner` began at `start_ns`.
    pub fn add(&self, task: u64, owner: u64, start_ns: u64) {
        // The map is as large as the table of threads, whose overflow is counted as a loss.
        let _ = self.0.set(task, [owner, start_ns]);
    }
}
