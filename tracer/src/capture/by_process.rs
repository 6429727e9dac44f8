//! A heap profile's probes, which are set in one process at a time, as processes come and go.

use std::sync::PoisonError;

use anyhow::Result;
use rustc_hash::FxHashSet;
use tracer_common::heap::Block;
use tracer_common::site::Site;

use super::Capture;
use super::maps::Keyed;
use super::uprobes::FileProbes;
use crate::internal::plan::{FilePlan, Plan};

impl Capture {
    /// Sets the armed plan's probes in one more process. Later plans reach it too.
    pub(crate) fn probe_process(&mut self, pid: u32) -> Result<()> {
        let mut armed = self.armed.lock().unwrap_or_else(PoisonError::into_inner);
        let each: usize = armed.files.iter().map(|(_, probes)| probes.hits.len() + probes.returns.len()).sum();
        self.uprobes.check_room(each * (self.config.pids.len() + 1))?;
        if let Err(error) = armed.add_process(pid, &self.uprobes) {
            // With only some of the probes, blocks that were freed would look like leaks.
            self.closing.start(&mut armed.links.take_of(|it| it == pid));
            return Err(error);
        }
        self.config.pids.push(pid);
        Ok(())
    }

    /// Removes the probes of processes that have exited, or are no longer profiled.
    pub(crate) fn release_processes(&mut self, pids: &FxHashSet<u32>) {
        let mut armed = self.armed.lock().unwrap_or_else(PoisonError::into_inner);
        self.config.pids.retain(|pid| !pids.contains(pid));
        armed.pids.retain(|pid| !pids.contains(pid));
        self.closing.start(&mut armed.links.take_of(|pid| pids.contains(&pid)));
        self.closing.start(&mut armed.scheduler_links.take_of(|pid| pids.contains(&pid)));
    }

    /// Makes room in the table of sampled blocks by dropping those of these processes.
    pub(crate) fn forget_blocks(&self, pids: &FxHashSet<u32>) -> Result<()> {
        // SAFETY: a block is plain integers.
        let blocks = unsafe { Keyed::<Block, u8>::new(self.loader.map("BLOCKS")?) }?;
        Ok(blocks.drain(|block, _| pids.contains(&(block.pid as u32)))?)
    }
}

/// An armed plan's probes act one by one as they are set in a new process. This puts them in an order in which no
/// allocation is seen before its return and its `free` can be.
pub(super) fn order_for_running_process(probes: &mut FileProbes, file: &FilePlan, plan: &Plan) {
    probes.hits.sort_by_cached_key(|probe| {
        let entry = file.sites.get(&probe.offset).filter(|site| site.has(Site::ENTERS))?;
        let allocator = plan.functions.iter().find(|it| it.id == entry.function)?.allocator.unwrap_or_default();
        Some((allocator.allocates(), !allocator.frees))
    });
}
