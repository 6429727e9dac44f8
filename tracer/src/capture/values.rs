//! The kernel side of values: the programs' maps, the pools of buffers, and the set of keys.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use tracer_common::Shared;
use tracer_common::arch::Arch;
use tracer_common::pairing::options::Values;
use tracer_common::records::Call;
use tracer_common::totals::counts_index;
use tracer_common::values::{
    Buffer, Head, KernelField, Literal, Operation, Page, Pool, Program, ProgramId, Step, keys,
};

use super::Capture;
use super::kernel_types::KernelTypes;
use super::loader::Loader;
use super::maps::{Keyed, Mapped};
use super::totals::UnreadableCount;
use crate::internal::plan::{Contents, Layout, ValueTables};
use crate::internal::recording::CallValues;

/// The pool has this many bytes for each call that can be open, unless the buffers are smaller.
const POOL_BYTES_PER_CALL: u32 = 256;
/// A buffer's id must fit in 32 bits.
const MOST_POOL_BYTES: u32 = 1 << 30;

/// For expressions that a view adds: how many buffers there are, and their bytes. Few calls get the large ones.
const SPARE_POOLS: [(u32, u32); 2] = [(8192, 768), (256, 16 << 10)];

const NO_ROOM: &str = "there is no room for these expressions; start funclat again with them";

/// How much the maps hold.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueSizes {
    programs: u32,
    steps: u32,
    literals: u32,
    /// A program uses the first whose buffers are large enough.
    pools: Vec<Pool>,
}

impl ValueSizes {
    /// Room for the tables, for replanning and, if `is_interactive`, for other expressions. `None` if no value is read.
    pub fn new(tables: &ValueTables, open_calls: u32, is_interactive: bool) -> Option<Self> {
        let bytes = tables.programs.iter().map(|&(_, bytes)| bytes).max().filter(|&bytes| bytes > 0);
        let own = bytes.map(|bytes| {
            // Twice the calls, so that a search for a free buffer ends soon.
            let total = open_calls.max(1024).saturating_mul(POOL_BYTES_PER_CALL.min(2 * bytes));
            (total.min(MOST_POOL_BYTES) / bytes, bytes)
        });
        let mut pools = Vec::<Pool>::new();
        for (buffers, bytes) in own.into_iter().chain(SPARE_POOLS.into_iter().filter(|_| is_interactive)) {
            pools.push(Pool { start: pools.last().map_or(0, Pool::end), buffers, bytes });
        }
        let room = |used: usize, spare: u32| 3 * used as u32 + if is_interactive { spare } else { 0 };
        (!pools.is_empty()).then(|| Self {
            programs: room(tables.programs.len(), 4096),
            steps: room(tables.steps.len(), 32_768),
            literals: room(tables.literals.len(), 64),
            pools,
        })
    }

    pub(super) fn maps(&self) -> [(&'static str, u32); 5] {
        [
            ("VALUE_PROGRAMS", self.programs),
            ("VALUE_STEPS", self.steps),
            ("VALUE_LITERALS", self.literals),
            ("VALUE_PAGES", self.pools.last().map_or(0, Pool::end).div_ceil(Page::BYTES)),
            ("KEYS", keys::HELD_KEYS),
        ]
    }
}

/// A buffer that the kernel has sent, or a copy of an open call's.
#[derive(Clone, Copy)]
pub(crate) struct ValueEvent<'a> {
    pub head: &'a Head,
    pub contents: Contents<'a>,
}

pub(crate) struct ValueMaps {
    programs: Mapped<Shared<Program>>,
    steps: Mapped<Shared<Step>>,
    literals: Mapped<Shared<Literal>>,
    pages: Mapped<Page>,
    of_calls: Mapped<Values>,
    keys: Keyed<u64, u64>,
    filtered: Mapped<Shared<u64>>,
    pools: Vec<Pool>,
    functions: u32,
    layouts: Vec<Arc<Layout>>,
    /// How many programs and steps the maps have.
    written: (usize, usize),
    /// By [`KernelField`].
    kernel_offsets: OnceCell<[u64; 4]>,
    /// Those from `CgroupSet` on, which a kernel without cgroups lacks.
    cgroup_offsets: OnceCell<[u64; 4]>,
}

impl ValueMaps {
    pub(super) fn new(loader: &Loader, sizes: ValueSizes, functions: u32) -> Result<Self> {
        // SAFETY: zeros are valid in each, and all that the programs write is `Shared` integers.
        unsafe {
            Ok(Self {
                programs: Mapped::new(&loader.map("VALUE_PROGRAMS")?)?,
                steps: Mapped::new(&loader.map("VALUE_STEPS")?)?,
                literals: Mapped::new(&loader.map("VALUE_LITERALS")?)?,
                pages: Mapped::new(&loader.map("VALUE_PAGES")?)?,
                of_calls: Mapped::new(&loader.map("CALL_VALUES")?)?,
                keys: Keyed::new(loader.map("KEYS")?)?,
                filtered: Mapped::new(&loader.map("FILTERED")?)?,
                pools: sizes.pools,
                functions,
                layouts: Vec::new(),
                written: (1, 0),
                kernel_offsets: OnceCell::new(),
                cgroup_offsets: OnceCell::new(),
            })
        }
    }

    /// Writes what the tables have gained since the last time.
    fn write(&mut self, tables: &ValueTables) -> Result<()> {
        let fits = tables.programs.len() <= self.programs.len()
            && tables.steps.len() <= self.steps.len()
            && tables.literals.len() <= self.literals.len();
        ensure!(fits, NO_ROOM);
        self.literals.iter().zip(&tables.literals).for_each(|(entry, literal)| entry.set(*literal));
        for (entry, mut step) in self.steps.iter().zip(tables.steps.iter().copied()).skip(self.written.1) {
            if step.operation == Operation::Kernel {
                step.operand = match step.operand.checked_sub(KernelField::CgroupSet as u64) {
                    Some(index) => self.cgroup_offsets()?[index as usize],
                    None => self.kernel_offsets()?[step.operand as usize],
                };
            }
            entry.set(step);
        }
        for (entry, &(program, bytes)) in self.programs.iter().zip(&tables.programs).skip(self.written.0) {
            let pool = self.pools.iter().find(|pool| pool.bytes >= bytes);
            entry.set(Program { pool: *pool.context(NO_ROOM)?, ..program });
        }
        self.layouts.clone_from(&tables.layouts);
        self.written = (tables.programs.len(), tables.steps.len());
        Ok(())
    }

    fn kernel_offsets(&self) -> Result<[u64; 4]> {
        if let Some(known) = self.kernel_offsets.get() {
            return Ok(*known);
        }
        let types = KernelTypes::read()?;
        let [thread, address_space] = types.offsets("task_struct", ["thread", "mm"])?;
        let [start, end] = types.offsets("mm_struct", ["arg_start", "arg_end"])?;
        // On arm64, `tp_value` starts the structure `uw`.
        let [pointer] = types.offsets("thread_struct", [if Arch::NATIVE == Arch::Arm64 { "uw" } else { "fsbase" }])?;
        Ok(*self.kernel_offsets.get_or_init(|| [thread + pointer, address_space, start, end]))
    }

    fn cgroup_offsets(&self) -> Result<[u64; 4]> {
        if let Some(known) = self.cgroup_offsets.get() {
            return Ok(*known);
        }
        let types = KernelTypes::read()?;
        let offset = |structure, field| types.offsets(structure, [field]).map(|[offset]| offset);
        let (set, cgroup) = (offset("task_struct", "cgroups")?, offset("css_set", "dfl_cgrp")?);
        let offsets = [set, cgroup, offset("cgroup", "kn")?, offset("kernfs_node", "id")?];
        Ok(*self.cgroup_offsets.get_or_init(|| offsets))
    }

    /// The values of `--show` in the buffer of a call that has not ended.
    pub(super) fn shown_so_far(&self, event: ValueEvent) -> Option<CallValues> {
        let layout = self.programs.get(event.head.program.get() as usize)?.get().layout;
        let shown = self.layouts.get(usize::from(layout))?.shown(event.contents, false);
        Some(CallValues { shown, ..CallValues::default() })
    }

    /// Runs `read` on the buffer of an open call. `None` if it has none, or has ended meanwhile.
    pub fn of_open_call<T>(&self, call: &Call, read: impl FnOnce(ProgramId, Contents) -> T) -> Option<T> {
        let id = self.of_calls.get(call.slot.get() as usize)?.buffer.get();
        let buffer = self.pages.get((id.checked_sub(1)? / Page::BYTES) as usize)?.buffer(id);
        let is_held = || buffer.head.holder.get() == call.link();
        let program = is_held().then(|| buffer.head.program.get())?;
        let length = (self.programs.get(program as usize)?.get().bytes as usize).checked_sub(size_of::<Head>())?;
        let bytes: Vec<u8> = Buffer::contents(buffer).iter().take(length).map(Shared::get).collect();
        let unreadable = buffer.head.unreadable.get();
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        is_held().then(|| read(program, Contents { unreadable, bytes: &bytes }))
    }

    /// Empties the counts of filtered calls of an epoch that no program writes to, and returns them by function.
    pub(super) fn take_filtered(&self, epoch: u32) -> FxHashMap<u32, u64> {
        let mut counts = FxHashMap::default();
        for cpu in 0..self.filtered.len() as u32 / (2 * self.functions) {
            let entries = &self.filtered[counts_index(self.functions, cpu, epoch, 0) as usize..];
            for (function, entry) in (0..self.functions).zip(entries).filter(|(_, entry)| entry.get() != 0) {
                *counts.entry(function).or_default() += entry.get();
                entry.set(0);
            }
        }
        counts
    }
}

/// The figures of one epoch that are about values.
pub(crate) struct ValueCounts {
    /// By function.
    pub filtered: FxHashMap<u32, u64>,
    pub unreadable: Vec<UnreadableCount>,
}

impl Capture {
    pub(crate) fn values(&self) -> Option<&ValueMaps> {
        self.values.as_ref()
    }

    /// Whether `--where` is, or has been, in force.
    pub(crate) fn filters_calls(&self) -> bool {
        self.filters_calls
    }

    pub(crate) fn note_filter(&mut self, has_filter: bool) {
        self.filters_calls |= has_filter;
    }

    /// Makes the tables' programs ready for the next plan.
    pub(crate) fn write_values(&mut self, tables: &ValueTables) -> Result<()> {
        if tables.steps.is_empty() {
            return Ok(());
        }
        self.values.as_mut().context(NO_ROOM)?.write(tables)?;
        self.loader.choose_programs(&self.config.settings, &self.features);
        self.control().has_late_values.set(tables.programs.iter().any(|(program, _)| program.late[1] != 0).into());
        Ok(())
    }

    /// Those of the epoch that ended last.
    pub(crate) fn take_value_counts(&mut self) -> ValueCounts {
        ValueCounts { filtered: std::mem::take(&mut self.filtered), unreadable: self.totals.unreadable.take() }
    }

    /// Lets the kernel add keys again, after removing from its set those that `is_wanted` refuses.
    pub(crate) fn end_key_turn(&self, is_wanted: Option<impl Fn(u64) -> bool>) -> Result<()> {
        if let Some((maps, is_wanted)) = self.values.as_ref().zip(is_wanted) {
            maps.keys.drain(|&key, _| !is_wanted(key))?;
        }
        self.control().added_keys.set(0);
        Ok(())
    }
}
