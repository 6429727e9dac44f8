//! Reads what the kernel added up in one epoch.

use std::cell::RefCell;

use anyhow::Result;
use aya::maps::{Map, MapData, PerCpuArray};
use rustc_hash::FxHashMap;
use tracer_common::Shared;
use tracer_common::pairing::options::why::CallSite;
use tracer_common::readings::ReadingCell;
use tracer_common::records::Label;
use tracer_common::totals::{Cell, CellKey, CellQuota, Counter, Counts, DirectCell, counts_index};

use super::config::cell_quota;
use super::futures::AwaitCell;
use super::loader::Loader;
use super::maps::{Keyed, Mapped};
use crate::internal::recording::{Bucket, CalleeTime, Counted, Latency, Tally};

/// One function's calls, with groups and callees still known by the kernel's keys.
#[derive(Default)]
pub struct RawTally {
    pub tally: Tally,
    /// By the group's key; `None` is the remainder.
    pub groups: FxHashMap<Option<u64>, Latency>,
    /// The callee, the calling call's bucket, and the time.
    pub callees: Vec<(u64, u16, CalleeTime)>,
}

/// The calls of one function that could not read the same values.
pub(crate) struct UnreadableCount {
    pub function: u32,
    /// See [`CellKey::UNREADABLE`].
    pub layout: u16,
    pub words: u64,
    pub calls: u64,
}

/// The times of one call site of `--why`, in the traced calls of one bucket.
pub(crate) struct WhyCell {
    pub site: CallSite,
    /// The key of an indirect call's target. For [`CallSite::TRACED`], the nodes that the calls were surveyed for.
    pub key: u64,
    pub bucket: u16,
    pub time: CalleeTime,
}

pub struct Totals {
    /// What [`Self::take`] has found. The released [`RawTally`] has no field for it.
    pub(super) unreadable: RefCell<Vec<UnreadableCount>>,
    pub(super) awaits: RefCell<Vec<AwaitCell>>,
    why: RefCell<Vec<WhyCell>>,
    counts: Mapped<Counts>,
    direct_cells: Mapped<DirectCell>,
    cells: Keyed<CellKey, Cell>,
    quotas: Mapped<CellQuota>,
    reading_cells: Keyed<CellKey, ReadingCell>,
    labels: Keyed<u64, Label>,
    counters: PerCpuArray<MapData, u64>,
    /// The counters, as last read.
    counted: [u64; Counter::COUNT as usize],
    functions: u32,
    is_grouped: bool,
}

impl Totals {
    pub fn new(loader: &Loader, functions: u32, is_grouped: bool) -> Result<Self> {
        // SAFETY: all of these are plain integers, and those that are mapped are `Shared`.
        let (counts, direct_cells, cells, quotas, reading_cells, labels) = unsafe {
            (
                Mapped::new(&loader.map("COUNTS")?)?,
                Mapped::new(&loader.map("DIRECT_CELLS")?)?,
                Keyed::new(loader.map("CELLS")?)?,
                Mapped::new(&loader.map("CELL_QUOTAS")?)?,
                Keyed::new(loader.map("READING_CELLS")?)?,
                Keyed::new(loader.map("LABELS")?)?,
            )
        };
        let counters = Map::PerCpuArray(loader.map("COUNTERS")?.data).try_into()?;
        let counted = Default::default();
        let totals = Self {
            unreadable: RefCell::default(),
            awaits: RefCell::default(),
            why: RefCell::default(),
            counts,
            direct_cells,
            cells,
            quotas,
            reading_cells,
            labels,
            counters,
            counted,
            functions,
            is_grouped,
        };
        (0..2).for_each(|epoch| totals.refill_quotas(epoch));
        Ok(totals)
    }

    fn refill_quotas(&self, epoch: u32) {
        let cpus = self.quotas.len() as u32 / 2;
        (0..cpus).for_each(|cpu| self.quotas[CellQuota::index(cpu, epoch) as usize].0.set(cell_quota(cpus)));
    }

    /// Empties an epoch that no program writes to, and returns it by function.
    pub fn take(&self, epoch: u32) -> Result<FxHashMap<u32, RawTally>> {
        let mut tallies = FxHashMap::<u32, RawTally>::default();
        for cpu in 0..self.counts.len() as u32 / (2 * self.functions) {
            let first = counts_index(self.functions, cpu, epoch, 0) as usize;
            for (function, counts) in (0..self.functions).zip(&self.counts[first..]) {
                let fields = [&counts.entered, &counts.unwound, &counts.lost, &counts.nested_probe_ns];
                let [entered, unwound, lost, nested_probe_ns] = fields.map(|field| field.get());
                if entered | unwound | lost | nested_probe_ns != 0 {
                    fields.iter().for_each(|field| field.set(0));
                    let tally = &mut tallies.entry(function).or_default().tally;
                    tally.entered += entered;
                    tally.unwound += unwound;
                    tally.lost += lost;
                    tally.nested_probe_ns += nested_probe_ns;
                }
            }
            let direct = &self.direct_cells[DirectCell::first_index(cpu, epoch) as usize..];
            for (key, cell) in direct[..DirectCell::PER_CPU as usize].iter().filter_map(DirectCell::take) {
                self.add(tallies.entry(key.subject & CellKey::FUNCTION).or_default(), &key, &cell);
            }
        }
        drain_epoch(&self.cells, epoch, |key, cell| match key.subject {
            subject if subject & CellKey::AWAIT != 0 => self.awaits.borrow_mut().push(AwaitCell::new(key, cell)),
            subject if subject & CellKey::WHY == CellKey::WHY => {
                let time = CalleeTime { count: cell.count.get(), sum_ns: cell.sum_ns.get() };
                let site = CallSite(subject & CellKey::FUNCTION);
                self.why.borrow_mut().push(WhyCell { site, key: key.group, bucket: key.bucket, time });
            }
            subject => self.add(tallies.entry(subject & CellKey::FUNCTION).or_default(), key, cell),
        })?;
        drain_epoch(&self.reading_cells, epoch, |key, cell| {
            let raw = tallies.entry(key.subject & CellKey::FUNCTION).or_default();
            let counted = Counted { calls: cell.calls.get(), totals: cell.totals.each_ref().map(Shared::get) };
            raw.tally.counters.entry(key.bucket).or_default().add(&counted);
        })?;
        self.refill_quotas(epoch);
        Ok(tallies)
    }

    fn add(&self, raw: &mut RawTally, key: &CellKey, cell: &Cell) {
        let (count, sum_ns) = (cell.count.get(), cell.sum_ns.get());
        if key.subject & CellKey::UNREADABLE != 0 {
            let (function, layout, words) = (key.subject & CellKey::FUNCTION, key.bucket, key.group);
            return self.unreadable.borrow_mut().push(UnreadableCount { function, layout, words, calls: count });
        }
        if key.subject & CellKey::CALLEE != 0 {
            return raw.callees.push((key.group, key.bucket, CalleeTime { count, sum_ns }));
        }
        let (runqueue_ns, blocked_ns, unknown_ns) =
            (cell.runqueue_ns.get(), cell.blocked_ns.get(), cell.unknown_ns.get());
        let bucket = Bucket { count, sum_ns, runqueue_ns, blocked_ns, unknown_ns };
        let (min_ns, max_ns) = (!cell.inverted_min_ns.get(), cell.max_ns.get());
        raw.tally.latency.add(&bucket, min_ns, max_ns);
        if key.subject & CellKey::TRUNCATED != 0 {
            raw.tally.truncated += count;
        }
        if self.is_grouped {
            let group = (key.subject & CellKey::REMAINDER == 0).then_some(key.group);
            raw.groups.entry(group).or_default().add(&bucket, min_ns, max_ns);
        }
    }

    pub(crate) fn take_why_cells(&self) -> Vec<WhyCell> {
        self.why.take()
    }

    pub(crate) fn total(&self, counter: Counter) -> Result<u64> {
        Ok(self.counters.get(&(counter as u32), 0)?.iter().sum())
    }

    pub fn label(&self, key: u64) -> Option<[u64; 2]> {
        self.labels.get(key).map(|label| label.words)
    }

    pub fn clear_labels(&self) -> Result<()> {
        Ok(self.labels.drain(|_, _| true)?)
    }

    /// How much a counter grew since it was last asked for.
    pub fn growth(&mut self, counter: Counter) -> Result<u64> {
        let total = self.total(counter)?;
        Ok(total - std::mem::replace(&mut self.counted[counter as usize], total))
    }
}

fn drain_epoch<T: Default>(
    cells: &Keyed<CellKey, T>,
    epoch: u32,
    mut add: impl FnMut(&CellKey, &T),
) -> std::io::Result<()> {
    cells.drain(|key, cell| {
        let is_of_epoch = u32::from(key.subject & CellKey::ODD_EPOCH != 0) == epoch;
        if is_of_epoch {
            add(key, cell);
        }
        is_of_epoch
    })
}
