//! The kernel's side of async calls: the table of awaits, the totals by await, and the futures that are open.

use anyhow::{Result, ensure};
use tracer_common::Shared;
use tracer_common::awaits::{Await, AwaitId, DynamicAwait};
use tracer_common::pairing::Future;
use tracer_common::records::Call;
use tracer_common::site::Site;
use tracer_common::totals::{Cell, CellKey};

use super::Capture;
use super::loader::Loader;
use super::maps::{Keyed, Mapped};
use super::points::NO_ROOM;

pub(super) struct FutureMaps {
    awaits: Mapped<Shared<Await>>,
    futures: Mapped<Future>,
    dynamic: Keyed<DynamicAwait, AwaitId>,
    /// How many awaits the kernel has. A node is complete by the time that a plan is attached.
    written: usize,
}

/// One cell of [`CellKey::AWAIT`].
pub(crate) struct AwaitCell {
    pub at: AwaitId,
    /// The key of the calls' group; `None` is the remainder.
    pub group: Option<u64>,
    pub bucket: u16,
    pub is_nested: bool,
    pub is_cancelled: bool,
    pub count: u64,
    pub sum_ns: u64,
    pub longest_poll_ns: u64,
    pub long_polls: u64,
}

impl AwaitCell {
    pub(super) fn new(key: &CellKey, cell: &Cell) -> Self {
        let has = |flag: u32| key.subject & flag != 0;
        Self {
            at: key.subject & CellKey::FUNCTION,
            group: (!has(CellKey::REMAINDER)).then_some(key.group),
            bucket: key.bucket,
            is_nested: has(CellKey::NESTED),
            is_cancelled: has(CellKey::CANCELLED),
            count: cell.count.get(),
            sum_ns: cell.sum_ns.get(),
            longest_poll_ns: cell.max_ns.get(),
            long_polls: cell.blocked_ns.get(),
        }
    }
}

impl FutureMaps {
    pub fn new(loader: &Loader) -> Result<Self> {
        // SAFETY: both are plain integers. The programs do not write the first, and the second's are `Shared`.
        let (awaits, futures) =
            unsafe { (Mapped::new(&loader.map("AWAITS")?)?, Mapped::new(&loader.map("CALL_FUTURES")?)?) };
        // SAFETY: keys and values are plain integers.
        let dynamic = unsafe { Keyed::new(loader.map("DYNAMIC_AWAITS")?)? };
        Ok(Self { awaits, futures, dynamic, written: 0 })
    }
}

impl Capture {
    /// Call it before a plan that uses these awaits is attached.
    pub(crate) fn write_awaits(&mut self, nodes: &[Await]) -> Result<()> {
        let Some(maps) = &mut self.futures else { return Ok(()) };
        ensure!(nodes.len() <= maps.awaits.len(), NO_ROOM);
        maps.awaits.iter().zip(nodes).skip(maps.written).for_each(|(entry, node)| entry.set(*node));
        maps.written = nodes.len();
        Ok(())
    }

    /// The types that the kernel has seen behind a `dyn Future`, and has no node for yet.
    pub(crate) fn unresolved_awaits(&self) -> Result<Vec<DynamicAwait>> {
        let mut found = Vec::new();
        let note = |&seen: &DynamicAwait, &id: &AwaitId| {
            found.extend((id == DynamicAwait::UNRESOLVED).then_some(seen));
            false
        };
        self.futures.as_ref().map(|maps| maps.dynamic.drain(note)).transpose()?;
        Ok(found)
    }

    /// The node must have been written.
    pub(crate) fn resolve_await(&self, seen: DynamicAwait, id: AwaitId) -> Result<()> {
        Ok(self.futures.iter().try_for_each(|maps| maps.dynamic.set(seen, id))?)
    }

    /// Those of the epoch that ended last.
    pub(crate) fn take_await_cells(&self) -> Vec<AwaitCell> {
        self.totals.awaits.take()
    }

    /// The root of the awaits and the future's address, if this open call is async and suspended.
    pub(crate) fn suspended_future(&self, call: &Call) -> Option<(AwaitId, u64)> {
        let future = self.futures.as_ref()?.futures.get(call.slot.get() as usize)?;
        (call.has(Site::ASYNC) && future.polled_at.get() == 0).then(|| (future.root.get(), future.address.get()))
    }
}
