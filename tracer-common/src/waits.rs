//! Chooses the waits whose stacks are copied, where there are too many to copy them all.
//!
//! A wait has two chances. As it begins, one in so many is chosen. When it ends its length is known, and one that was
//! long for its location gets better odds. One random draw decides both, so whatever was chosen early is chosen late too,
//! and a wait always weighs the inverse of its final odds. That keeps the weights unbiased.

use crate::Shared;

/// A wait this long always has its stack, and stands for itself alone.
pub const LONG_WAIT_NS: u64 = 50_000_000;

/// How many hashes tell apart the locations in the code where threads wait. Each has its own rate, so that a busy
/// location does not crowd out a rare one.
pub const WAIT_LOCATIONS: u32 = 256;

/// A window is 2^27 ns, about an eighth of a second.
const WINDOW_BITS: u32 = 27;

/// About how many stacks are copied at one location in one window, on one CPU: as waits begin, and as they end.
const EARLY_COPIES: u64 = 64;
const LATE_COPIES: u64 = 16;

/// How much threads wait at one location on one CPU, in this window and in the one before.
#[derive(Debug, Default)]
#[repr(C)]
pub struct WaitRate {
    window: Shared<u64>,
    waits: [Shared<u64>; 2],
    waited_ns: [Shared<u64>; 2],
}

/// The chance that the stack of a thread's current wait is copied.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Odds {
    draw: Shared<u32>,
    early_weight: Shared<u32>,
    /// The most time that one late copy stands for.
    span_ns: Shared<u64>,
}

impl WaitRate {
    /// Counts a wait that begins, and sets its odds from a random `draw`. Returns its weight, if it is chosen now.
    #[inline(always)]
    pub fn begin(&self, odds: &Odds, now: u64, draw: u32) -> Option<u64> {
        let window = now >> WINDOW_BITS;
        if self.window.get() != window {
            for [current, before] in [&self.waits, &self.waited_ns] {
                before.set(if self.window.get() + 1 == window { current.get() } else { 0 });
                current.set(0);
            }
            self.window.set(window);
        }
        self.waits[0].set(self.waits[0].get() + 1);
        let most = |[current, before]: &[Shared<u64>; 2]| current.get().max(before.get());
        let weight = most(&self.waits) / EARLY_COPIES + 1;
        odds.draw.set(draw);
        odds.early_weight.set(weight as u32);
        odds.span_ns.set(most(&self.waited_ns) / LATE_COPIES);
        odds.is_chosen(weight).then_some(weight)
    }

    /// Counts a wait that has ended. A long one is left out, so that it does not worsen the odds of the next.
    #[inline(always)]
    pub fn end(&self, length_ns: u64) {
        if length_ns < LONG_WAIT_NS {
            self.waited_ns[0].set(self.waited_ns[0].get() + length_ns);
        }
    }
}

impl Odds {
    /// Resets the odds. Unless [`WaitRate::begin`] follows, the wait is only timed, and never chosen late.
    #[inline(always)]
    pub fn clear(&self) {
        self.early_weight.set(0);
    }

    /// Whether only some of the waits at this location had their stacks copied as they began.
    #[inline(always)]
    pub fn is_sampled(&self) -> bool {
        self.early_weight.get() > 1
    }

    /// The wait's weight if this length gets it chosen, or gives it a lower weight than it had. Any greater length
    /// would choose it too, so the waker's program can ask with the length so far.
    #[inline(always)]
    pub fn late_weight(&self, length_ns: u64) -> Option<u64> {
        if !self.is_sampled() {
            return None;
        }
        let weight = if length_ns >= LONG_WAIT_NS { 1 } else { self.span_ns.get() / length_ns.max(1) + 1 };
        (weight < u64::from(self.early_weight.get()) && self.is_chosen(weight)).then_some(weight)
    }

    #[inline(always)]
    fn is_chosen(&self, weight: u64) -> bool {
        (u64::from(self.draw.get()) * weight) >> 32 == 0
    }
}

/// How many ranges of kernel code can be marked as the entries of interrupts.
pub const INTERRUPT_ENTRIES: usize = 8;

/// What user space has learnt of the running kernel, for the programs that follow its scheduler.
#[derive(Debug, Default)]
#[repr(C)]
pub struct SchedulerFacts {
    /// Not 0 if a program runs in each thread that has just got a CPU.
    pub sees_arrivals: Shared<u64>,
    /// Where `task_struct` keeps the time that the thread has spent in run queues; 0 if it does not.
    pub run_delay_offset: Shared<u64>,
    /// Where `task_struct` keeps its `mm_struct`, and where that keeps the address of the command line.
    pub memory_offset: Shared<u64>,
    pub arguments_offset: Shared<u64>,
    /// The programs set this once a possible waker has found no room.
    pub is_crowded: Shared<u64>,
    /// The start and the length of each range of kernel code where interrupts begin; all zeros where the kernel hides its addresses.
    pub interrupt_entries: [[Shared<u64>; 2]; INTERRUPT_ENTRIES],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_of_every_length_keep_their_weight_and_few_are_copied() {
        const LENGTHS_NS: [u64; 5] = [5_000, 40_000, 1_000_000, 12_000_000, LONG_WAIT_NS];
        let (rate, odds, mut random) = (WaitRate::default(), Odds::default(), fastrand::Rng::with_seed(1));
        let (mut now, mut copies, mut made, mut weighed) = (1, 0, [0u64; 5], [0u64; 5]);
        for number in 1..=4_000_000u64 {
            let class = [1, 2, 400, 20_000, 100_000].iter().rposition(|every| number % every == 0).unwrap();
            let early = rate.begin(&odds, now, random.u32(..));
            let late = odds.late_weight(LENGTHS_NS[class]);
            rate.end(LENGTHS_NS[class]);
            now += LENGTHS_NS[class];
            made[class] += 1;
            weighed[class] += late.or(early).unwrap_or(0);
            copies += u64::from(early.is_some()) + u64::from(late.is_some());
        }
        // The last two are each longer than a sixteenth of a window.
        assert_eq!(weighed[3..], made[3..]);
        for (weighed, made) in weighed.into_iter().zip(made) {
            assert!(weighed.abs_diff(made) < made / 15, "{made} waits weigh {weighed}");
        }
        assert!(copies < (now >> WINDOW_BITS) * (EARLY_COPIES + LATE_COPIES), "{copies} copies");
    }
}
