//! Follows the threads and goroutines that may end a traced call's wait, so that user space can tell what a waker was
//! doing meanwhile.
//!
//! Who will be a waker is not known beforehand, so this must cost little. A wait is only timed, and its stack is copied
//! as it ends, if it was long enough and a budget allows. Each record tells since when nothing has gone unreported.

use crate::Shared;
use crate::table::{WAYS, mix};

/// A chain has at most this many wakers.
pub const LONGEST_CHAIN: u32 = 4;

/// A shorter wait of a possible waker is not worth a stack.
const SHORTEST_WAIT_NS: u64 = 50_000;
/// A short wait passes for running if the run before it was this many times as long.
const NEGLIGIBLE: u64 = 8;

/// A window of the budget is 2^27 ns, about an eighth of a second.
const WINDOW_BITS: u32 = 27;
/// The stacks that one window allows in each class: for those that have been wakers, and for the others.
const COPIES: [u64; 2] = [128, 24];
/// Each class of waits is eight times as long as the one before, so that many short waits crowd out no long one. The
/// last class is the timer's samples.
const CLASSES: u32 = 7;
pub const BUDGETS: u32 = 2 * CLASSES;

pub const WATCHED_SETS: u32 = 2048;
pub const WATCHED_GOROUTINES: u32 = 1 << 16;

/// A thread or a goroutine that may be a waker.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Watched {
    /// As in [`crate::records::Thread::owner`].
    pub owner: Shared<u64>,
    /// The record is void once this differs from the stamp in force, since events were missed in between.
    pub stamp: Shared<u64>,
    /// When it stopped running, and when it could run again; 0 while it runs.
    pub left_at: Shared<u64>,
    pub woken_at: Shared<u64>,
    pub arrived_at: Shared<u64>,
    /// Since this time it has been running, but for the waits that user space has been sent.
    pub known_since: Shared<u64>,
    /// How many wake-ups away from a traced call it has been, at the least; 0 if it has been in no chain.
    pub distance: Shared<u32>,
    /// Not 0 if the stack of its current wait is to be copied.
    pub is_chosen: Shared<u32>,
    /// For a thread of Go's: the goroutine that it runs, that one's key, and the [`Control::goroutine_stamp`] at which
    /// it began to. The stamp stays once the goroutine has left.
    ///
    /// [`Control::goroutine_stamp`]: crate::settings::Control::goroutine_stamp
    pub goroutine: Shared<u64>,
    pub goroutine_key: Shared<u64>,
    pub goroutine_stamp: Shared<u64>,
}

/// The threads whose tasks hash alike. A thread that finds its set full is not watched, which costs less at each of its
/// switches than a search for room elsewhere.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct WatchedSet {
    tasks: [Shared<u64>; WAYS as usize],
    records: [Watched; WAYS as usize],
}

/// The stacks that all CPUs have copied in one class and one window.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct Budget {
    window: Shared<u64>,
    copies: Shared<u64>,
}

impl WatchedSet {
    #[inline(always)]
    pub const fn index(task: u64) -> u32 {
        mix(task) as u32 % WATCHED_SETS
    }

    #[inline(always)]
    pub fn find(&self, task: u64) -> Option<&Watched> {
        self.way(self.tasks.iter().position(|it| it.get() == task)?)
    }

    /// The record still holds what its last user left there.
    #[inline(always)]
    pub fn claim(&self, task: u64) -> Option<&Watched> {
        self.way(self.tasks.iter().position(|it| it.get() == 0 && it.replace(0, task))?)
    }

    #[inline(always)]
    pub fn free(&self, task: u64) {
        self.tasks.iter().filter(|it| it.get() == task).for_each(|it| it.publish(0));
    }

    /// With `opaque`, the verifier merges the four ways in which a search can end.
    #[inline(always)]
    fn way(&self, way: usize) -> Option<&Watched> {
        self.records.get(crate::opaque(way as u64) as usize % WAYS as usize)
    }
}

impl Watched {
    #[inline(always)]
    pub fn start(&self, owner: u64, stamp: u64, known_since: u64) {
        self.owner.set(owner);
        self.stamp.set(stamp);
        self.left_at.set(0);
        self.arrived_at.set(0);
        self.known_since.set(known_since);
        self.distance.set(0);
        self.goroutine.set(0);
        self.goroutine_stamp.set(0);
    }

    #[inline(always)]
    pub fn leave(&self, now: u64, runnable: bool) {
        self.known_since.set(self.known_since(now));
        self.is_chosen.set(0);
        self.woken_at.set(if runnable { now } else { 0 });
        self.left_at.set(now);
    }

    /// Ends the current wait. It `is_reported` if user space has its stack and its end.
    #[inline(always)]
    pub fn arrive(&self, now: u64, is_reported: bool) {
        let left_at = self.left_at.get();
        let (wait_ns, run_ns) = (now.saturating_sub(left_at), left_at.saturating_sub(self.arrived_at.get()));
        if !is_reported && (wait_ns >= SHORTEST_WAIT_NS || wait_ns * NEGLIGIBLE > run_ns) {
            self.known_since.set(now);
        }
        self.arrived_at.set(now);
        self.left_at.set(0);
    }

    /// For one that is running now. If it still seems to wait, the end of that wait went unseen.
    #[inline(always)]
    pub fn known_since(&self, now: u64) -> u64 {
        if self.left_at.get() == 0 { self.known_since.get() } else { now }
    }

    /// Notes that it has woken one that is `distance` wake-ups from a traced call.
    #[inline(always)]
    pub fn wakes(&self, distance: u32) {
        if distance < self.distance.get().wrapping_sub(1) {
            self.distance.set(distance + 1);
        }
    }

    /// The [`Budget`] that the stack of its current wait would be taken from; `None` if the wait is too short.
    #[inline(always)]
    pub fn wait_budget(&self, now: u64) -> Option<u32> {
        let wait_ns = now.saturating_sub(self.left_at.get());
        // In arithmetic, since the verifier would follow every branch.
        let reaches = |class: u32| crate::opaque((SHORTEST_WAIT_NS << (3 * class)).wrapping_sub(wait_ns + 1)) >> 63;
        (wait_ns >= SHORTEST_WAIT_NS).then(|| self.budget((1..CLASSES - 1).map(reaches).sum::<u64>() as u32))
    }

    #[inline(always)]
    pub fn sample_budget(&self) -> u32 {
        self.budget(CLASSES - 1)
    }

    #[inline(always)]
    fn budget(&self, class: u32) -> u32 {
        2 * class + u32::from(self.distance.get() == 0)
    }
}

impl Budget {
    /// Takes one copy from the budget that has this `index`. A race between CPUs only lets a few more through.
    #[inline(always)]
    pub fn take(&self, index: u32, now: u64) -> bool {
        if self.window.get() != now >> WINDOW_BITS {
            self.window.set(now >> WINDOW_BITS);
            self.copies.set(0);
        }
        let has_room = self.copies.get() < if index.is_multiple_of(2) { COPIES[0] } else { COPIES[1] };
        if has_room {
            self.copies.add(1);
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reported_or_negligible_wait_keeps_the_past_known() {
        let watched = Watched::default();
        let mut now = 0;
        let mut known_after = |run_ns, wait_ns, is_reported| {
            watched.leave(now + run_ns, false);
            now += run_ns + wait_ns;
            watched.arrive(now, is_reported);
            watched.known_since(now) < now
        };
        assert!(known_after(1000, 9_000_000, true) && known_after(1_000_000, 5000, false));
        assert!(!known_after(10_000, 5000, false) && !known_after(9_000_000, 60_000, false));
        watched.leave(now + 1, false);
        assert_eq!(watched.known_since(now + 9), now + 9, "the wait has not been seen to end");
    }

    #[test]
    fn short_waits_and_bystanders_spend_budgets_of_their_own() {
        let (watched, budgets) = (Watched::default(), [(); BUDGETS as usize].map(|()| Budget::default()));
        watched.leave(1, false);
        let copies = |wait_ns: u64| {
            let take = || watched.wait_budget(1 + wait_ns).is_some_and(|at| budgets[at as usize].take(at, 0));
            (0..1000).filter(|_| take()).count() as u64
        };
        assert_eq!([49_000, 60_000, 70_000, 400_000, 1 << 40].map(copies), [0, COPIES[1], 0, COPIES[1], COPIES[1]]);
        watched.wakes(0);
        watched.wakes(2);
        assert_eq!((watched.distance.get(), copies(60_000)), (1, COPIES[0]));
    }
}
