//! Compares two recordings, function by function.

mod causes;
mod extra_time;
mod noise;
mod profiles;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use causes::ChangedCause;
pub(crate) use extra_time::{Explainer, ExtraTime, GroupEffect};
pub(crate) use profiles::{CostChange, ProfileComparison};

use crate::internal::recording::merge::{Key, Matcher, lasting_key};
use crate::internal::recording::{Bucket, Function, FunctionId, Latency, Period, Recording, Tally};

/// How many stretches of time a recording is cut into, to see how much it varies by itself.
const BLOCKS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Measure {
    #[value(skip)]
    Rate,
    Mean,
    P50,
    P90,
    P99,
    #[value(name = "p99.9", alias = "p999")]
    P999,
    /// The mean call's time on a CPU, with --off-cpu
    OnCpu,
    /// Its time waiting for a CPU
    Runqueue,
    /// Its time blocked
    Blocked,
}

/// One measure before and after, in calls a second or in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub measure: Measure,
    pub before: f64,
    pub after: f64,
    pub is_noise: bool,
}

/// One function's calls in one recording. It covers several instances where they cannot be matched one to one.
#[derive(Default)]
pub struct Side {
    pub ids: Vec<FunctionId>,
    pub tally: Tally,
    floor_ns: u64,
    /// Each block's calls, and the seconds for which they were counted.
    blocks: Vec<Latency>,
    seconds: Vec<f64>,
}

pub struct Pair<'a> {
    pub function: &'a Function,
    /// Before, and after.
    pub sides: [Side; 2],
    /// Empty unless both recordings traced the function.
    pub changes: Vec<Change>,
}

/// One group of a function, before and after.
pub(crate) struct GroupPair<'a> {
    pub key: &'a str,
    pub sides: [Side; 2],
    pub changes: Vec<Change>,
}

pub struct Comparison<'a> {
    pub recordings: [&'a Recording; 2],
    /// The functions with the most time come first.
    pub pairs: Vec<Pair<'a>>,
}

impl Measure {
    /// The measure's label for people, and its key in JSON.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Rate => ("calls/s", "rate"),
            Self::Mean => ("mean", "mean_ns"),
            Self::P50 => ("p50", "p50_ns"),
            Self::P90 => ("p90", "p90_ns"),
            Self::P99 => ("p99", "p99_ns"),
            Self::P999 => ("p99.9", "p999_ns"),
            Self::OnCpu => ("on CPU", "on_cpu_ns"),
            Self::Runqueue => ("run queue", "runqueue_ns"),
            Self::Blocked => ("blocked", "blocked_ns"),
        }
    }
}

impl Change {
    /// The change in percent; infinite if the value before was 0.
    pub fn percent(&self) -> f64 {
        if self.after == self.before { 0.0 } else { (self.after / self.before - 1.0) * 100.0 }
    }
}

impl<'a> Comparison<'a> {
    pub fn new(recordings: [&'a Recording; 2]) -> Self {
        let mut matcher = Matcher::default();
        let mut rows = BTreeMap::<FunctionId, (&Function, [Vec<FunctionId>; 2])>::new();
        for (side, recording) in recordings.into_iter().enumerate() {
            let functions: Vec<_> = recording.functions().iter().collect();
            for ((id, &function), row) in (0..).zip(&functions).zip(matcher.admit(side, &functions)) {
                rows.entry(row).or_insert((function, Default::default())).1[side].push(id);
            }
        }
        // Instances that cannot be paired are compared as one, so that a regression in them is still seen.
        let mut pooled = BTreeMap::<Result<FunctionId, Key>, (&Function, [Vec<FunctionId>; 2])>::new();
        for (row, (function, ids)) in rows {
            let key = ids.iter().any(Vec::is_empty).then(|| lasting_key(function));
            let key = key.filter(|key| matcher.ambiguous().contains(key)).map_or(Ok(row), Err);
            let pool = pooled.entry(key).or_insert((function, Default::default()));
            pool.1.iter_mut().zip(ids).for_each(|(pool, ids)| pool.extend(ids));
        }
        let pair = |(function, [before, after]): (&'a Function, [Vec<FunctionId>; 2])| {
            let sides = [Side::new(recordings[0], before, None), Side::new(recordings[1], after, None)];
            let is_split = recordings.iter().all(|recording| recording.total().off_cpu);
            Pair { function, changes: changes(&sides, is_split), sides }
        };
        let mut pairs: Vec<Pair> = pooled.into_values().map(pair).collect();
        pairs.sort_by_cached_key(|pair| std::cmp::Reverse(pair.sides.iter().map(|it| it.tally.latency.sum_ns()).max()));
        Self { recordings, pairs }
    }

    /// Whether both recordings have their calls' waits.
    pub(crate) fn is_split(&self) -> bool {
        self.recordings.iter().all(|recording| recording.total().off_cpu)
    }

    /// The key of `--by`, if both recordings have the same.
    pub(crate) fn shared_key(&self) -> Option<&'a str> {
        let [before, after] = self.recordings.map(|recording| recording.about().by.as_deref());
        before.filter(|_| before == after)
    }

    /// Compares a function's groups, those with the most time first. There are none without a shared key.
    pub(crate) fn groups<'p>(&self, pair: &'p Pair) -> Vec<GroupPair<'p>> {
        let is_split = self.is_split();
        let keys = pair.sides.iter().flat_map(|side| side.tally.groups.keys()).filter(|_| self.shared_key().is_some());
        let group = |key: &'p String| {
            let sides = [0, 1].map(|at| Side::new(self.recordings[at], pair.sides[at].ids.clone(), Some(key)));
            GroupPair { key, changes: changes(&sides, is_split), sides }
        };
        let mut groups: Vec<_> = keys.collect::<BTreeSet<_>>().into_iter().map(group).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.sides.iter().map(|it| it.tally.latency.sum_ns()).max()));
        groups
    }
}

impl Pair<'_> {
    pub fn is_ambiguous(&self) -> bool {
        self.sides.iter().any(|side| side.ids.len() > 1)
    }

    pub fn change(&self, measure: Measure) -> Option<&Change> {
        self.changes.iter().find(|change| change.measure == measure)
    }
}

impl Side {
    fn new(recording: &Recording, ids: Vec<FunctionId>, group: Option<&str>) -> Self {
        let mut side = Self::default();
        let periods = recording.history().periods();
        for block in periods.chunks(periods.len().div_ceil(BLOCKS).max(1)).filter(|_| !ids.is_empty()) {
            let mut latency = Latency::default();
            let tallies = block.iter().flat_map(|period| ids.iter().map(|&id| period.tally(id)));
            tallies.filter_map(|tally| tally.latency_of(group)).for_each(|calls| latency.merge(calls));
            let seconds = |period: &Period| period.duration_ns() as f64 / 1e9 * recording.coverage(ids[0], period);
            side.blocks.push(latency);
            side.seconds.push(block.iter().map(seconds).sum());
        }
        for &id in &ids {
            let tally = recording.total().tally(id);
            match group {
                None => side.tally.merge(tally),
                Some(_) => tally.latency_of(group).into_iter().for_each(|calls| side.tally.latency.merge(calls)),
            }
            side.floor_ns = side.floor_ns.max(recording.function(id).floor_ns);
        }
        Self { ids, ..side }
    }
}

fn changes(sides: &[Side; 2], is_split: bool) -> Vec<Change> {
    let latencies = sides.each_ref().map(|side| &side.tally.latency);
    let blocks = sides.each_ref().map(|side| &side.blocks[..]);
    let mut changes = Vec::new();

    let seconds = sides.each_ref().map(|side| side.seconds.iter().sum::<f64>());
    if seconds.iter().all(|seconds| *seconds > 0.0) {
        let [before, after] = [0, 1].map(|at| latencies[at].count() as f64 / seconds[at]);
        let counts = |side: &Side| side.blocks.iter().map(|it| it.count() as f64).zip(side.seconds.clone()).collect();
        let is_noise = !noise::rates_differ(sides.each_ref().map(counts));
        changes.push(Change { measure: Measure::Rate, before, after, is_noise });
    }
    // Different probes or another machine shift every latency by the difference of the probe floors, so that much is no
    // change.
    let is_tiny = |before: f64, after: f64, of_ns: f64| {
        (after - before).abs() <= noise::RESOLUTION * of_ns + sides[0].floor_ns.abs_diff(sides[1].floor_ns) as f64
    };
    for (measure, percent) in [(Measure::P50, 50.0), (Measure::P90, 90.0), (Measure::P99, 99.0), (Measure::P999, 99.9)]
    {
        let [Some(before), Some(after)] = latencies.map(|it| it.percentile(percent).map(|ns| ns as f64)) else {
            return changes;
        };
        let is_noise =
            is_tiny(before, after, before) || !noise::percentiles_differ(blocks, (before * after).sqrt() as u64);
        changes.push(Change { measure, before, after, is_noise });
    }
    type MeanPart = (Measure, fn(&Bucket) -> u64);
    const PARTS: [MeanPart; 4] = [
        (Measure::Mean, |calls| calls.sum_ns),
        (Measure::OnCpu, |calls| calls.split().on_cpu_ns),
        (Measure::Runqueue, |calls| calls.split().runqueue_ns),
        (Measure::Blocked, |calls| calls.split().blocked_ns),
    ];
    let totals = latencies.map(Latency::total);
    for (measure, part_ns) in PARTS.into_iter().take(if is_split { PARTS.len() } else { 1 }) {
        let [before, after] = totals.map(|calls| part_ns(&calls) as f64 / calls.count as f64);
        let call_ns = totals[0].sum_ns as f64 / totals[0].count as f64;
        let is_noise = is_tiny(before, after, call_ns) || !noise::means_differ(blocks, part_ns);
        changes.push(Change { measure, before, after, is_noise });
    }
    changes
}
