//! The probes in Go's scheduler. They belong to a plan, but are set only while `--off-cpu` is on.

use std::sync::{Arc, PoisonError};

use anyhow::{Result, ensure};
use tracer_common::settings::cookie;

use super::uprobes::Uprobe;
use super::{Capture, OpenCalls};
use crate::internal::plan::SchedulerProbes;

impl Capture {
    /// Names the probes that the next plan is to have. They must cover every Go program that it traces, or be none.
    pub(crate) fn plan_schedulers(&mut self, schedulers: &[SchedulerProbes]) {
        self.schedulers = schedulers.to_vec();
    }

    pub(crate) fn follows_goroutines(&self) -> bool {
        !self.schedulers.is_empty()
    }

    /// A second handle on the tables of calls and threads.
    pub(crate) fn another_open_calls(&self) -> Result<OpenCalls> {
        OpenCalls::new(&self.loader)
    }

    pub(super) fn stage_schedulers(&mut self) -> Result<()> {
        self.staged.is_off_cpu = !self.scheduler_links.is_empty();
        for scheduler in &self.schedulers {
            self.safeguards.protect(&self.loader, &scheduler.file())?;
            let probe = |(&offset, &(_, role))| Uprobe {
                offset,
                cookie: cookie(self.generation, role),
                function: u32::MAX,
                semaphore: None,
            };
            self.staged.schedulers.push((Arc::clone(&scheduler.binary), scheduler.points.iter().map(probe).collect()));
        }
        Ok(())
    }

    /// Sets or removes the armed plan's probes in the schedulers, as `--off-cpu` is switched during a trace.
    pub(super) fn switch_schedulers(&mut self, on: bool) -> Result<()> {
        let mut armed = self.armed.lock().unwrap_or_else(PoisonError::into_inner);
        armed.is_off_cpu = on;
        if !on {
            self.closing.start(&mut armed.scheduler_links);
        } else if !armed.links.is_empty() {
            // Without links, `--budget` has removed the probes, and will set these with the rest.
            ensure!(armed.set_schedulers(&self.uprobes)?.is_empty(), "the kernel refuses the probes in Go's scheduler");
        }
        Ok(())
    }
}
