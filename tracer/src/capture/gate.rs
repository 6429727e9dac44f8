//! What `--budget` needs of the kernel side, for a thread of its own: switching probes, and what they cost.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use aya::maps::{Map, MapData, PerCpuArray};
use tracer_common::settings::Control;
use tracer_common::totals::Counter;

use super::maps::Mapped;
use super::probe_set::ProbeSet;
use super::uprobes::Uprobes;
use super::{Capture, OpenCalls};
use crate::internal::plan::Costs;

pub struct Gate {
    pub open_calls: OpenCalls,
    control: Mapped<Control>,
    counters: PerCpuArray<MapData, u64>,
    uprobes: Arc<Uprobes>,
    probes: Arc<Mutex<ProbeSet>>,
}

impl Capture {
    pub fn gate(&self) -> Result<Gate> {
        Ok(Gate {
            open_calls: OpenCalls::new(&self.loader)?,
            // SAFETY: zeros are valid, and every field is `Shared`.
            control: unsafe { Mapped::new(&self.loader.map("CONTROL")?) }?,
            counters: Map::PerCpuArray(self.loader.map("COUNTERS")?.data).try_into()?,
            uprobes: Arc::clone(&self.uprobes),
            probes: Arc::clone(&self.armed),
        })
    }
}

impl Gate {
    /// While calls are not admitted, those that are open are still timed to their end.
    pub fn admit(&self, is_open: bool) {
        self.control[0].is_closed.set(u64::from(!is_open));
    }

    /// Must not be called while [`Self::is_removing`]: an old probe beside its successor would count each call twice.
    pub fn set_probes(&self) -> Result<()> {
        let mut probes = self.probes.lock().unwrap_or_else(PoisonError::into_inner);
        if probes.links.is_empty() {
            self.control[0].window.add(1);
            probes.set(&self.uprobes)?;
        }
        Ok(())
    }

    /// With `uprobe_multi` the breakpoints go within moments; only the kernel's tidying up takes long.
    pub fn remove_probes(&self) {
        let probes = &mut *self.probes.lock().unwrap_or_else(PoisonError::into_inner);
        probes.removed.start(&mut probes.links);
        probes.removed.start(&mut probes.scheduler_links);
    }

    pub fn is_removing(&self) -> bool {
        !self.probes.lock().unwrap_or_else(PoisonError::into_inner).removed.is_done()
    }

    /// The cost of every probe hit so far, in any process, whether its call was counted or not.
    pub fn spent_ns(&self, costs: &Costs) -> Result<u64> {
        let hits = |counter: Counter| anyhow::Ok(self.counters.get(&(counter as u32), 0)?.iter().sum::<u64>());
        Ok(costs.of_hits(hits(Counter::Hit)?, hits(Counter::SteppedHit)?))
    }
}
