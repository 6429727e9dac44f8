//! The probes of one plan, which can be removed and set again.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::links::{Closing, Links};
use super::uprobes::{FileProbes, Uprobe, Uprobes};
use crate::internal::binary::Binary;
use crate::internal::plan::{FileId, file_id};

pub const EVERY_PROCESS: u32 = 0;

#[derive(Default)]
pub struct ProbeSet {
    pub files: Vec<(Arc<Binary>, FileProbes)>,
    /// The processes in which the probes are set, or [`EVERY_PROCESS`].
    pub pids: Vec<u32>,
    pub links: Links,
    /// The probes in Go's schedulers, which are set only if `is_off_cpu`.
    pub schedulers: Vec<(Arc<Binary>, Vec<Uprobe>)>,
    pub is_off_cpu: bool,
    pub scheduler_links: Links,
    /// Earlier links of the same probes.
    pub removed: Closing,
}

impl ProbeSet {
    /// Sets the probes, and returns the instructions that the kernel refused.
    pub fn set(&mut self, uprobes: &Uprobes) -> Result<Vec<(FileId, u64)>> {
        // The schedulers' probes come first, so that they see all of the first call.
        let mut refused = self.set_schedulers(uprobes)?;
        for (binary, probes) in &self.files {
            for &pid in &self.pids {
                let offsets = uprobes.attach_file(binary.file(), probes, pid, &mut self.links);
                let offsets = offsets.with_context(|| format!("can't set probes in {}", binary.path().display()))?;
                refused.extend(offsets.into_iter().map(|offset| (file_id(binary), offset)));
            }
        }
        Ok(refused)
    }

    /// Sets the probes of a plan that is armed already in one more process.
    pub fn add_process(&mut self, pid: u32, uprobes: &Uprobes) -> Result<()> {
        for (binary, probes) in &self.files {
            let refused = uprobes.attach_file(binary.file(), probes, pid, &mut self.links);
            let refused = refused.with_context(|| format!("can't set probes in {}", binary.path().display()))?;
            ensure!(refused.is_empty(), "the kernel refuses a probe in {}", binary.path().display());
        }
        for (binary, probes) in self.schedulers.iter().filter(|_| self.is_off_cpu) {
            uprobes.attach_scheduler(binary.file(), probes, pid, &mut self.scheduler_links)?;
        }
        self.pids.push(pid);
        Ok(())
    }

    pub fn set_schedulers(&mut self, uprobes: &Uprobes) -> Result<Vec<(FileId, u64)>> {
        let mut refused = Vec::new();
        for (binary, probes) in self.schedulers.iter().filter(|_| self.is_off_cpu) {
            for &pid in &self.pids {
                let offsets = uprobes.attach_scheduler(binary.file(), probes, pid, &mut self.scheduler_links);
                let offsets = offsets.with_context(|| format!("can't set probes in {}", binary.path().display()))?;
                refused.extend(offsets.into_iter().map(|offset| (file_id(binary), offset)));
            }
        }
        Ok(refused)
    }

    /// Removes the probes for good, so that they cannot be set again.
    pub fn clear(&mut self, closing: &mut Closing) {
        self.files.clear();
        self.schedulers.clear();
        closing.start(&mut self.scheduler_links);
        closing.take_over(&mut self.removed);
        closing.start(&mut self.links);
    }
}
