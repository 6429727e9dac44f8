//! Calls counted by time and by latency.

use std::ops::Range;

use super::Bins;
use crate::internal::recording::{FunctionId, History, Period};

#[derive(Default)]
pub struct HeatMap {
    pub bins: Bins,
    pub time_ns: Range<u64>,
    /// By column, then by bin. A period that spans columns is shared among them, so counts can be fractions.
    pub calls: Vec<Vec<f64>>,
}

impl HeatMap {
    /// Adds up the calls of `functions`, or of one of their groups, in `columns` equal parts of `time_ns`.
    pub fn new(
        history: &History,
        functions: &[FunctionId],
        group: Option<&str>,
        time_ns: Range<u64>,
        columns: usize,
        bins: Bins,
    ) -> Self {
        let mut calls = vec![vec![0.0; bins.len()]; columns];
        history.spread(time_ns.clone(), columns, |column, period, share| {
            for latency in functions.iter().filter_map(|&id| period.tally(id).latency_of(group)) {
                bins.assign(latency, |bin, bucket| calls[column][bin] += bucket.count as f64 * share);
            }
        });
        Self { bins, time_ns, calls }
    }

    pub fn columns(&self) -> usize {
        self.calls.len()
    }

    fn span_ns(&self) -> u128 {
        self.time_ns.end.saturating_sub(self.time_ns.start).into()
    }

    pub fn start_ns(&self, column: usize) -> u64 {
        self.time_ns.start + (self.span_ns() * column as u128 / self.columns().max(1) as u128) as u64
    }

    /// The edge between columns that is nearest to a moment.
    pub fn edge(&self, ns: u64) -> usize {
        let since_ns = u128::from(ns.saturating_sub(self.time_ns.start)).min(self.span_ns());
        ((since_ns * self.columns() as u128 + self.span_ns() / 2) / self.span_ns().max(1)) as usize
    }

    /// The columns that a range of time covers; always at least one.
    pub fn columns_of(&self, time_ns: &Range<u64>) -> Range<usize> {
        let start = self.edge(time_ns.start).min(self.columns().saturating_sub(1));
        start..self.edge(time_ns.end).max(start + 1)
    }

    /// The time that some columns cover. With the last column it is open-ended, so that it follows a live trace.
    pub fn time_of(&self, columns: Range<usize>) -> Range<u64> {
        self.start_ns(columns.start)..if columns.end < self.columns() { self.start_ns(columns.end) } else { u64::MAX }
    }
}

/// Whole periods of a history, as one column of a heat map. Unlike those of a [`HeatMap`], such columns differ in width,
/// and no call is ever shared between two.
pub(crate) struct TimeColumn<'a> {
    pub start_ns: u64,
    pub end_ns: u64,
    periods: &'a [Period],
}

impl<'a> TimeColumn<'a> {
    /// Cuts `time_ns` into at most `most` columns.
    pub fn of(history: &'a History, time_ns: Range<u64>, most: usize) -> Vec<Self> {
        let periods = history.periods();
        let periods = &periods[periods.partition_point(|period| period.start_ns < time_ns.start)..];
        let periods = &periods[..periods.partition_point(|period| period.end_ns <= time_ns.end)];
        let span_ns = u128::from(time_ns.end.saturating_sub(time_ns.start)) + 1;
        let place =
            |period: &Period| u128::from(period.start_ns.saturating_sub(time_ns.start)) * most as u128 / span_ns;
        let column = |periods: &'a [Period]| {
            let (start_ns, end_ns) = (periods[0].start_ns, periods[periods.len() - 1].end_ns);
            Self { start_ns, end_ns, periods }
        };
        periods.chunk_by(|left, right| place(left) == place(right)).map(column).collect()
    }

    /// The calls of a function, or of one of its groups, that ended in this column, by bin.
    pub fn counts(&self, function: FunctionId, group: Option<&str>, bins: &Bins) -> Vec<u64> {
        let mut counts = vec![0u64; bins.len()];
        for latency in self.periods.iter().filter_map(|period| period.tally(function).latency_of(group)) {
            bins.assign(latency, |bin, calls| counts[bin] = counts[bin].saturating_add(calls.count));
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::internal::recording::{Function, Recording, Slice, Tally, Update};

    /// Function 0 is fast in the first period and slow in the second. Function 1 is fast in both.
    fn heat_map(functions: &[FunctionId], columns: usize) -> HeatMap {
        let mut recording = Recording::default();
        recording.apply(&Update { functions: vec![Function::default(); 2], ..Update::default() });
        for (second, latency_ns) in [(0, 1_000), (1, 900_000)] {
            let tally = |ns| {
                let mut tally = Tally::default();
                (0..4).for_each(|_| tally.latency.record(ns));
                tally
            };
            let tallies = [(0, tally(latency_ns)), (1, tally(1_000))].into();
            let slice = Slice { start_ns: second << 30, end_ns: (second + 1) << 30, tallies, ..Slice::default() };
            recording.apply(&Update { slice, ..Update::default() });
        }
        let bins = Bins::with_round_ends(&recording.total().tally(0).latency, 0, 2);
        HeatMap::new(recording.history(), functions, None, 0..2 << 30, columns, bins)
    }

    #[test]
    fn calls_are_counted_where_their_time_and_latency_meet() {
        assert_eq!(heat_map(&[0], 2).calls, [[4.0, 0.0], [0.0, 4.0]]);
        assert_eq!(heat_map(&[0, 1], 2).calls, [[8.0, 0.0], [4.0, 4.0]]);
        assert_eq!(heat_map(&[0], 4).calls, [[2.0, 0.0], [2.0, 0.0], [0.0, 2.0], [0.0, 2.0]]);
    }

    #[test]
    fn columns_and_times_convert_both_ways() {
        let map = heat_map(&[0], 4);
        assert_eq!([map.time_of(1..2), map.time_of(2..4)], [1 << 29..1 << 30, 1 << 30..u64::MAX]);
        assert_eq!([1..2, 2..4].map(|columns| map.columns_of(&map.time_of(columns))), [1..2, 2..4]);
        assert_eq!(map.columns_of(&(u64::MAX - 1..u64::MAX)), 3..4);
    }
}
