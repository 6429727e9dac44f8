//! What the kernel adds up. Every total has a copy per epoch, and as a rule per CPU.

use crate::Shared;

/// One function's figures that no latency bucket holds. They only grow.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Counts {
    pub entered: Shared<u64>,
    pub unwound: Shared<u64>,
    pub lost: Shared<u64>,
    pub nested_probe_ns: Shared<u64>,
}

/// The index of a function's [`Counts`], given room for `functions`.
#[inline(always)]
pub const fn counts_index(functions: u32, cpu: u32, epoch: u32, function: u32) -> u32 {
    (cpu * 2 + epoch) * functions + function
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct CellKey {
    /// The key of a group, or a callee.
    pub group: u64,
    /// The function's number in the low 24 bits, and flags above them.
    pub subject: u32,
    pub bucket: u16,
    /// The CPU that owns the cell, or [`Self::ANY_CPU`].
    pub cpu: u16,
}

impl CellKey {
    pub const FUNCTION: u32 = (1 << 24) - 1;
    pub const ODD_EPOCH: u32 = 1 << 24;
    pub const TRUNCATED: u32 = 1 << 25;
    pub const REMAINDER: u32 = 1 << 26;
    /// The cell holds a callee's calls, under the bucket of the calling call.
    pub const CALLEE: u32 = 1 << 27;
    /// The cell counts calls whose values could not be read. Its bucket is a [`crate::values::Program::layout`], and its
    /// group has a bit for each such word.
    pub const UNREADABLE: u32 = 1 << 28;
    /// The low bits are an [`crate::awaits::AwaitId`], and the cell holds the suspensions there, under the bucket of
    /// their call. That of a root holds the polls, with the number of long ones in [`Cell::blocked_ns`].
    pub const AWAIT: u32 = 1 << 29;
    /// Both bits: the low ones are a [`crate::pairing::options::why::CallSite`], and the cell holds its calls, under the
    /// bucket of the traced call.
    pub const WHY: u32 = Self::CALLEE | Self::UNREADABLE;
    /// With [`Self::AWAIT`]: another traced async call was polling the call, and has this time too.
    pub const NESTED: u32 = 1 << 30;
    /// With [`Self::AWAIT`]: the cell counts the calls that were cancelled there, and has their longest poll.
    pub const CANCELLED: u32 = 1 << 31;

    /// The cell is one that all CPUs share.
    pub const ANY_CPU: u16 = u16::MAX;
}

/// How many more cells of its own a CPU may make in an epoch. Past them it uses those that all CPUs share, so that
/// copies of the common buckets never take the room of the rare ones, however many CPUs there are.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct CellQuota(pub Shared<u32>);

impl CellQuota {
    #[inline(always)]
    pub const fn index(cpu: u32, epoch: u32) -> u32 {
        cpu * 2 + epoch
    }

    /// Takes one cell of the quota, and tells whether there was any left.
    #[inline(always)]
    pub fn take(&self) -> bool {
        let left = self.0.get();
        self.0.set(left.saturating_sub(1));
        left != 0
    }
}

/// The calls of one bucket. A cell exists only while it is in use.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Cell {
    pub count: Shared<u64>,
    pub sum_ns: Shared<u64>,
    /// The minimum with its bits inverted, so that a new cell can be all zeros.
    pub inverted_min_ns: Shared<u64>,
    pub max_ns: Shared<u64>,
    pub runqueue_ns: Shared<u64>,
    pub blocked_ns: Shared<u64>,
    pub unknown_ns: Shared<u64>,
}

/// A cell in an array, which spares the usual buckets of a plain trace the search of a hash map. The first key to reach
/// it in an epoch keeps it, and other keys go to the hash map.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct DirectCell {
    /// The subject and bucket of its key; 0 while it is free.
    tag: Shared<u64>,
    pub cell: Cell,
}

impl DirectCell {
    /// How many each CPU has for an epoch. One function's latencies can span a factor of 16 and not collide.
    pub const PER_CPU: u32 = 512;
    const TAKEN: u64 = 1 << 63;

    #[inline(always)]
    pub const fn first_index(cpu: u32, epoch: u32) -> u32 {
        (cpu * 2 + epoch) * Self::PER_CPU
    }

    /// Where a key without a group belongs.
    #[inline(always)]
    pub const fn index(cpu: u32, key: &CellKey) -> u32 {
        /// [`DirectCell::PER_CPU`] over the golden ratio, which keeps functions with like latencies apart.
        const STRIDE: u32 = 317;
        let place = key.subject.wrapping_mul(STRIDE).wrapping_add(key.bucket as u32) % Self::PER_CPU;
        Self::first_index(cpu, key.subject / CellKey::ODD_EPOCH % 2) + place
    }

    /// The cell, if it is this key's or was free.
    #[inline(always)]
    pub fn claim(&self, key: &CellKey) -> Option<&Cell> {
        let (tag, held) = (Self::TAKEN | u64::from(key.subject) << 16 | u64::from(key.bucket), self.tag.get());
        (held == tag || held == 0 && self.tag.replace(0, tag)).then_some(&self.cell)
    }

    /// Frees the cell, and returns what it held. No program may be writing to its epoch.
    pub fn take(&self) -> Option<(CellKey, Cell)> {
        let take = |word: &Shared<u64>| {
            let value = word.get();
            word.set(0);
            Shared::new(value)
        };
        let tag = Some(self.tag.get()).filter(|&tag| tag != 0)?;
        self.tag.set(0);
        let key = CellKey { subject: (tag >> 16) as u32, bucket: tag as u16, ..CellKey::default() };
        let cell = Cell {
            count: take(&self.cell.count),
            sum_ns: take(&self.cell.sum_ns),
            inverted_min_ns: take(&self.cell.inverted_min_ns),
            max_ns: take(&self.cell.max_ns),
            runqueue_ns: take(&self.cell.runqueue_ns),
            blocked_ns: take(&self.cell.blocked_ns),
            unknown_ns: take(&self.cell.unknown_ns),
        };
        Some((key, cell))
    }
}

/// The slowest latencies so far, so that only a call that beats one of them costs an event.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct SlowestCalls {
    period: Shared<u64>,
    lowest: Shared<u64>,
    latencies: [Shared<u64>; Self::KEPT],
}

impl SlowestCalls {
    pub const KEPT: usize = 10;

    /// Adds the latency if it is among the slowest of this period, and tells whether it is. A race between CPUs can
    /// only admit a call too many.
    #[inline(always)]
    pub fn admits(&self, period: u64, latency_ns: u64) -> bool {
        if self.period.get() != period {
            self.latencies.iter().for_each(|entry| entry.set(0));
            self.period.set(period);
        } else if latency_ns <= self.lowest.get() {
            return false;
        }
        // One pass of an insertion sort, in arithmetic: the verifier would follow every branch.
        let (mut moving, mut kept) = (latency_ns, 0);
        for entry in &self.latencies {
            let held = entry.get();
            let gain = moving.wrapping_sub(held) & crate::opaque((held.wrapping_sub(moving) as i64 >> 63) as u64);
            kept = held + gain;
            entry.set(kept);
            moving -= gain;
        }
        self.lowest.set(kept);
        true
    }
}

/// What the programs count apart from any function: mostly the causes of loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Counter {
    CallTableFull,
    ThreadTableFull,
    CellTableFull,
    TooManyReturnProbes,
    ChainTooLong,
    TooManyChildren,
    UnreadableGoroutine,
    UnmatchedReturn,
    UnmatchedSpanEnd,
    CalleeDropped,
    DescendantTableFull,
    ThreadUnwatched,
    AllocationUnseen,
    BlockTableFull,
    SampleLost,
    EventLost,
    /// Probe hits, and those of them that were single-stepped.
    Hit,
    SteppedHit,
    UntracedChild,
    /// An `--under` parent was off its thread for a while, or a call outlived it.
    ParentAway,
    ValuePoolFull,
    /// A function that ends in its callers was entered from elsewhere.
    UnknownCaller,
    /// A future that has no open call was polled again.
    UnmatchedPoll,
    AwaitDropped,
    /// The value that a call is known by could not be read.
    UnreadableKey,
}

impl Counter {
    pub const COUNT: u32 = Self::UnreadableKey as u32 + 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direct_cell_serves_one_key_until_it_is_taken() {
        let (direct, first) = (DirectCell::default(), CellKey::default());
        let other = CellKey { subject: 7 | CellKey::TRUNCATED, bucket: 900, ..first };
        for (key, rival) in [(first, other), (other, first)] {
            (0..2).for_each(|_| direct.claim(&key).unwrap().count.add(1));
            assert!(direct.claim(&rival).is_none());
            assert_eq!(direct.take().map(|(key, cell)| (key, cell.count.get())), Some((key, 2)));
            assert!(direct.take().is_none());
        }
    }

    #[test]
    fn a_list_admits_exactly_the_calls_among_the_slowest_so_far() {
        let (list, mut random) = (SlowestCalls::default(), fastrand::Rng::with_seed(2));
        for period in 1..4 {
            let mut seen = Vec::new();
            for latency in (0..2000).map(|_| random.u64(1..100_000)) {
                let slower = seen.iter().filter(|&&other| other >= latency).count();
                assert_eq!(list.admits(period, latency), slower < SlowestCalls::KEPT);
                seen.push(latency);
            }
        }
    }
}
