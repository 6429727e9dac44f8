//! The probes of one plan, which can be removed and set again.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::links::{Closing, Links};
use super::uprobes::{FileProbes, Uprobe, Uprobes};
use crate::internal::binary::Binary;
use crate::internal::plan::{FileId, file_id};

#[derive(Default)]
pub struct ProbeSet {
    pub files: Vec<(Arc<Binary>, FileProbes)>,
    /// If this is empty, the probes are set in every process.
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
            for &pid in if self.pids.is_empty() { &[0] } else { self.pids.as_slice() } {
                let offsets = uprobes.attach_file(binary.file(), probes, pid, &mut self.links);
                let offsets = offsets.with_context(|| format!("can't set probes in {}", binary.path().display()))?;
                refused.extend(offsets.into_iter().map(|offset| (file_id(binary), offset)));
            }
        }
        Ok(refused)
    }

    pub fn set_schedulers(&mut self, uprobes: &Uprobes) -> Result<Vec<(FileId, u64)>> {
        let mut refused = Vec::new();
        for (binary, probes) in self.schedulers.iter().filter(|_| self.is_off_cpu) {
            for &pid in if self.pids.is_empty() { &[0] } else { self.pids.as_slice() } {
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
