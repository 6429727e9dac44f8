//! The times of one function's callees in the traced calls that watched them all, and what holds the slow calls' excess.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use tracer_common::buckets;

use crate::internal::recording::{Bucket, CalleeTime, Latency, LatencyRange, Watched, bucket_range};

/// Times by the bucket of the traced call that they were part of.
pub type Times = BTreeMap<u16, CalleeTime>;

/// The tail is the slowest 1% of the calls, or this many if that is more.
pub const ENOUGH_SLOW_CALLS: u64 = 6;
/// The slow calls are picked to hold this share of the tail's excess.
const TAIL_SHARE: f64 = 2.0 / 3.0;
/// No slow call weighs more than this many median ones, so that one stray stall cannot pick a callee.
const HEAVIEST_CALL: f64 = 2.0;
/// An interrupt adds less than this to the call that it falls on.
const LONGEST_INTERRUPT_NS: f64 = 1e6;

/// Which calls are slow.
#[derive(Clone, Copy)]
pub enum Slow {
    /// Those that take this much longer than the median. The median moves with the number of probes.
    By(u64),
    In(LatencyRange),
}

impl Slow {
    /// Takes in the calls that have at least half the excess of those that make up most of the tail's time.
    pub fn of_tail(latency: &Latency) -> Self {
        let (median_ns, mut left) = (median_ns(latency), (latency.count() / 100).max(ENOUGH_SLOW_CALLS));
        let in_tail = |(_, calls): &(u16, Bucket)| {
            let count = calls.count.min(left);
            left -= count;
            (count > 0).then(|| (calls.mean_ns().unwrap_or(0).saturating_sub(median_ns), count))
        };
        let tail: Vec<_> = latency.buckets().iter().rev().map_while(in_tail).collect();
        let mut needed_ns = tail.iter().map(|&(ns, count)| (ns * count) as f64).sum::<f64>() * TAIL_SHARE;
        let last = tail.iter().find(|&&(ns, count)| {
            needed_ns -= (ns * count) as f64;
            needed_ns <= 0.0
        });
        Self::By(last.map_or(0, |(ns, _)| ns / 2))
    }
}

/// Whether so few calls are slow, and by so little, that interrupts may be all that they have in common.
pub fn may_be_interrupts(slow: &Watched, typical: &Watched) -> bool {
    slow.calls < ENOUGH_SLOW_CALLS && slow.ns_a_call() - typical.ns_a_call() < LONGEST_INTERRUPT_NS
}

fn median_ns(latency: &Latency) -> u64 {
    latency.percentile(50.0).unwrap_or(0)
}

pub fn add_calls(latency: &mut Latency, bucket: u16, calls: CalleeTime) {
    let (low_ns, high_ns) = buckets::bounds(bucket);
    let mean_ns = (calls.sum_ns / calls.count.max(1)).clamp(low_ns, high_ns);
    latency.add(&Bucket { count: calls.count, sum_ns: calls.sum_ns, ..Bucket::default() }, mean_ns, mean_ns);
}

/// The slow calls of a survey, and the typical ones: the middle half of those that are faster.
pub struct Cohorts<'a> {
    latency: &'a Latency,
    pub slow_from_ns: u64,
    slow: RangeInclusive<u16>,
    typical: RangeInclusive<u16>,
}

impl<'a> Cohorts<'a> {
    pub fn new(latency: &'a Latency, slow: Slow) -> Self {
        let slow = match slow {
            Slow::By(excess_ns) => buckets::index(median_ns(latency) + excess_ns) + 1..=u16::MAX,
            Slow::In(range) => bucket_range(&range.resolve(latency)),
        };
        let slow_from_ns = buckets::bounds(*slow.start()).0;
        let faster = latency.buckets().iter().take_while(|(bucket, _)| bucket < slow.start());
        let faster: u64 = faster.map(|(_, calls)| calls.count).sum();
        let at = |rank: u64| latency.at_rank(rank.max(1)).map_or(0, buckets::index);
        let typical = if faster == 0 { RangeInclusive::new(1, 0) } else { at(faster / 4)..=at(faster - faster / 4) };
        Self { latency, slow_from_ns, slow, typical }
    }

    /// The traced calls themselves.
    pub fn traced(&self) -> Times {
        let time = |(bucket, it): &(u16, Bucket)| (*bucket, CalleeTime { count: it.count, sum_ns: it.sum_ns });
        self.latency.buckets().iter().map(time).collect()
    }

    /// A callee in all, the slow and the typical calls.
    pub fn watched(&self, times: &Times) -> [Watched; 3] {
        [&(0..=u16::MAX), &self.slow, &self.typical].map(|range| {
            let mut sum = CalleeTime::default();
            times.iter().filter(|(bucket, _)| range.contains(bucket)).for_each(|(_, time)| sum.add(time));
            let calls = self.latency.buckets().iter().filter(|(bucket, _)| range.contains(bucket));
            Watched { calls: calls.map(|(_, it)| it.count).sum(), count: sum.count, sum_ns: sum.sum_ns }
        })
    }

    /// The callee's share of the time that slow calls take beyond typical ones.
    pub fn excess_share(&self, times: &Times) -> f64 {
        let [typical_ns, whole_typical_ns] = [times, &self.traced()].map(|it| self.watched(it)[2].ns_a_call());
        let slow = || self.latency.buckets().iter().filter(|(bucket, _)| self.slow.contains(bucket));
        let excess_ns = |calls: &Bucket| (calls.sum_ns as f64 / calls.count as f64 - whole_typical_ns).max(1.0);
        let mut to_median = slow().map(|(_, calls)| calls.count).sum::<u64>().div_ceil(2);
        let median = slow().find(|(_, calls)| {
            to_median = to_median.saturating_sub(calls.count);
            to_median == 0
        });
        let heaviest_ns = median.map_or(0.0, |(_, calls)| HEAVIEST_CALL * excess_ns(calls));
        let (mut held, mut whole) = (0.0, 0.0);
        for (bucket, calls) in slow() {
            let own_ns = times.get(bucket).map_or(0, |it| it.sum_ns) as f64 / calls.count as f64 - typical_ns;
            let weight = excess_ns(calls).min(heaviest_ns) * calls.count as f64;
            held += weight * own_ns / excess_ns(calls);
            whole += weight;
        }
        if whole > 0.0 { (held / whole).clamp(0.0, 1.0) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls, each kind as its number and the times of its two callees.
    fn survey(kinds: &[(u64, [u64; 2])]) -> (Latency, [Times; 2]) {
        let (mut latency, mut callees) = (Latency::default(), <[Times; 2]>::default());
        for &(count, times) in kinds {
            let (bucket, time) = (buckets::index(times.iter().sum()), |ns| CalleeTime { count, sum_ns: count * ns });
            add_calls(&mut latency, bucket, time(times.iter().sum()));
            callees.iter_mut().zip(times).for_each(|(callee, ns)| callee.entry(bucket).or_default().add(&time(ns)));
        }
        (latency, callees)
    }

    #[test]
    fn one_stray_stall_does_not_take_the_excess_from_the_callee_that_is_often_slow() {
        let (latency, [often, once]) = survey(&[(1000, [100, 900]), (20, [5100, 900]), (1, [100, 60_000])]);
        let cohorts = Cohorts::new(&latency, Slow::of_tail(&latency));
        assert_eq!(cohorts.watched(&often).map(|it| it.calls), [1021, 21, 1000]);
        assert!(cohorts.excess_share(&often) > 0.9 && cohorts.excess_share(&once) < 0.1);
    }

    #[test]
    fn rare_long_stalls_are_the_slow_calls_where_they_outweigh_the_rest_of_the_tail() {
        let (latency, [rare, _]) = survey(&[(10_000, [100, 900]), (200, [100, 2900]), (2, [1_000_000, 900])]);
        assert_eq!(Cohorts::new(&latency, Slow::of_tail(&latency)).watched(&rare)[1].calls, 2);
    }

    #[test]
    fn a_few_slow_calls_are_evidence_only_if_they_are_slower_than_an_interrupt_makes_them() {
        for (count, ns, is_chance) in [(4, 85_000, true), (6, 85_000, false), (3, 5_000_000, false)] {
            let (latency, _) = survey(&[(1000, [7000, 0]), (count, [ns, 0])]);
            let cohorts = Cohorts::new(&latency, Slow::of_tail(&latency));
            let [_, slow, typical] = cohorts.watched(&cohorts.traced());
            assert_eq!((slow.calls, may_be_interrupts(&slow, &typical)), (count, is_chance));
        }
    }

    #[test]
    fn a_range_that_takes_every_call_is_compared_with_nothing() {
        let (latency, [_, large]) = survey(&[(100, [250, 750])]);
        assert_eq!(Cohorts::new(&latency, Slow::In(LatencyRange::default())).excess_share(&large), 0.75);
    }
}
