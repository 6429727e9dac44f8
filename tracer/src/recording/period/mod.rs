//! Slices, added up: the whole trace, one interval, or a stretch that a person picked.

mod grouped;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use self::grouped::Narrowed;
use super::fit::SampleFit;
use super::groups::{KeyRanking, MAX_KEYS};
use super::samples::{SampleTable, ids};
use super::slowest::SlowestCalls;
use super::{
    AsyncTally, Call, CallValues, CalleeTime, DetailedUpdate, Duty, FunctionId, GroupedSample, Latency, LatencyRange,
    Listed, Losses, Sample, Selection, Slice, StackTime, Tally, TallyDetails, Update, WHOLE_PROCESS, bucket_range,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Period {
    /// From the start of the trace.
    pub start_ns: u64,
    pub end_ns: u64,
    /// Whether any call's time was split. The time of calls that were not split is `unknown_ns`.
    pub off_cpu: bool,
    pub losses: Losses,
    /// As in [`Slice::allocator`].
    pub allocator: CalleeTime,
    /// Less than `end_ns - start_ns` where merged recordings leave gaps.
    duration_ns: u64,
    has_slices: bool,
    tallies: BTreeMap<FunctionId, Tally>,
    /// The functions with calls in flight.
    running: Vec<FunctionId>,
    details: BTreeMap<FunctionId, TallyDetails>,
    keys: KeyRanking,
    samples: SampleTable,
    slowest: SlowestCalls,
    narrowed: Option<Narrowed>,
}

impl Period {
    /// Adds the slice that comes next.
    pub fn add(&mut self, slice: &Slice) {
        self.add_tallies(slice);
        slice.samples.iter().for_each(|sample| self.samples.add((sample.clone(), None)));
        self.slowest.add(slice.calls.iter().zip(std::iter::repeat(&CallValues::default())));
        self.fold_keys(MAX_KEYS);
    }

    /// Adds the slice of the update that comes next.
    pub(crate) fn add_detailed(&mut self, update: &DetailedUpdate) {
        self.add_tallies(&update.slice);
        self.add_details(&update.details.tallies, None);
        update.samples().for_each(|(sample, group)| self.samples.add((sample.clone(), group.clone())));
        self.slowest.add(update.calls());
        self.fold_keys(MAX_KEYS);
    }

    fn add_details(&mut self, details: &BTreeMap<FunctionId, TallyDetails>, only: Option<FunctionId>) {
        details.range(ids(only)).for_each(|(function, it)| self.details.entry(*function).or_default().add(it));
    }

    /// Adds all but the samples and single calls of the slice that comes next.
    pub(super) fn add_tallies(&mut self, slice: &Slice) {
        self.extend(slice.start_ns, slice.end_ns, slice.end_ns.saturating_sub(slice.start_ns), &slice.losses);
        self.off_cpu |= slice.off_cpu;
        self.allocator.add(&slice.allocator);
        let merge = if slice.off_cpu { Latency::merge } else { Latency::merge_unsplit };
        for (function, tally) in &slice.tallies {
            self.tallies.entry(*function).or_default().merge_with(tally, merge);
            self.running.extend((tally.in_flight > 0).then_some(function));
        }
    }

    /// Adds the period that comes next: only one function's figures, or all.
    pub(super) fn append(&mut self, next: &Self, only: Option<FunctionId>, max_keys: usize) {
        self.extend(next.start_ns, next.end_ns, next.duration_ns, &next.losses);
        self.off_cpu |= next.off_cpu;
        self.allocator.add(&next.allocator);
        for (function, tally) in next.tallies.range(ids(only)) {
            self.tallies.entry(*function).or_default().merge(tally);
            self.running.extend((tally.in_flight > 0).then_some(function));
        }
        self.samples.merge(&next.samples, only);
        self.add_details(&next.details, only);
        self.slowest.add(next.slowest.all().filter(|(call, _)| ids(only).contains(&call.function)));
        self.fold_keys(max_keys);
    }

    fn extend(&mut self, start_ns: u64, end_ns: u64, duration_ns: u64, losses: &Losses) {
        // A period or slice without a duty had its probes on throughout.
        let covered = |on_ns| Duty { on_ns, ..Duty::default() };
        match (&mut self.losses.duty, losses.duty) {
            (Some(duty), None) => duty.add(&covered(duration_ns)),
            (duty @ None, Some(_)) => *duty = Some(covered(self.duration_ns)),
            _ => {}
        }
        self.losses.add(losses);
        if !std::mem::replace(&mut self.has_slices, true) {
            self.start_ns = start_ns;
        }
        self.end_ns = end_ns;
        self.duration_ns = self.duration_ns.saturating_add(duration_ns);
        for function in self.running.drain(..) {
            self.tallies.entry(function).or_default().in_flight = 0;
        }
    }

    /// The time that was traced, without any gaps.
    pub fn duration_ns(&self) -> u64 {
        self.duration_ns
    }

    /// Whether no call began or ended, and nothing was sampled or lost.
    pub fn is_uneventful(&self) -> bool {
        self.tallies.values().all(Tally::is_still)
            && self.details.is_empty()
            && self.samples == SampleTable::default()
            && self.losses == Losses { duty: self.losses.duty, ..Losses::default() }
    }

    /// Empty for a function that was not called.
    pub fn tally(&self, function: FunctionId) -> &Tally {
        static NOTHING: LazyLock<Tally> = LazyLock::new(Tally::default);
        self.tallies.get(&function).unwrap_or(&NOTHING)
    }

    /// The tallies of the functions whose calls began, ended or were in flight.
    pub fn tallies(&self) -> &BTreeMap<FunctionId, Tally> {
        &self.tallies
    }

    /// What `--where` left out of each function, and which of its values could not be read.
    pub(crate) fn details(&self) -> &BTreeMap<FunctionId, TallyDetails> {
        &self.details
    }

    /// The polls and awaits of an async function. A period of one group has none, since they are not kept by group.
    pub(crate) fn futures(&self, function: FunctionId) -> Option<&AsyncTally> {
        self.details.get(&function).map(|details| &details.futures).filter(|_| self.narrowed.is_none())
    }

    pub(crate) fn filtered(&self, function: FunctionId) -> u64 {
        self.details.get(&function).map_or(0, |details| details.filtered)
    }

    /// A range in nanoseconds, with percentiles read from this period's calls of a function.
    pub fn resolve(&self, function: FunctionId, range: &LatencyRange) -> RangeInclusive<u64> {
        range.resolve(&self.tally(function).latency)
    }

    /// The sampled time, in no order. A stack comes once for each function, group, thread and activity.
    pub fn stacks(&self, selection: &Selection) -> Vec<StackTime<'_>> {
        self.samples.select(selection, |function| Some(bucket_range(&self.resolve(function, &selection.range?))))
    }

    /// Like [`Self::stacks`], with the samples of each traced function fitted to its calls.
    pub(super) fn fitted_stacks(&self, selection: &Selection, recursive: &BTreeSet<FunctionId>) -> Vec<StackTime<'_>> {
        let mut times = Vec::new();
        for function in self.samples.functions(selection.function) {
            if function == WHOLE_PROCESS {
                times.extend(self.stacks(&Selection { function: Some(function), ..*selection }));
                continue;
            }
            let fit = self.fit(function, selection.range, recursive);
            for (key, by_bucket) in self.samples.by_key(function).filter(|(key, _)| selection.includes(key)) {
                let mut time = StackTime { function, place: key, count: 0, events: 0, weight: 0 };
                by_bucket.iter().for_each(|in_bucket| fit.apply(key, in_bucket, |in_bucket| time.add(&in_bucket)));
                times.extend((time.weight > 0).then_some(time));
            }
        }
        times
    }

    pub(super) fn fitted_samples<'a>(
        &'a self,
        range: Option<LatencyRange>,
        recursive: &'a BTreeSet<FunctionId>,
    ) -> impl Iterator<Item = GroupedSample> {
        self.samples.functions(None).flat_map(move |function| {
            let fit = self.fit(function, range, recursive);
            self.samples.by_group_and_key(function).flat_map(move |(group, key, by_bucket)| {
                let mut samples = Vec::new();
                by_bucket
                    .iter()
                    .for_each(|it| fit.apply(key, it, |in_bucket| samples.push(in_bucket.sample(function, key))));
                samples.into_iter().map(|sample| (sample, group.clone()))
            })
        })
    }

    fn fit(&self, function: FunctionId, range: Option<LatencyRange>, recursive: &BTreeSet<FunctionId>) -> SampleFit {
        let wanted = range.map(|range| bucket_range(&self.resolve(function, &range)));
        SampleFit::new(
            self.samples.by_key(function),
            &self.tally(function).latency,
            wanted,
            recursive.contains(&function),
        )
    }

    /// Every sample, with its latency bucket.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.samples.samples().map(|(sample, _)| sample)
    }

    /// The slowest calls of one function or of all, the slowest first.
    pub fn slowest(&self, function: Option<FunctionId>, range: Option<LatencyRange>) -> impl Iterator<Item = &Call> {
        self.slowest_listed(function, range).map(|listed| &listed.call)
    }

    /// Like [`Self::slowest`], with each call's values.
    pub(crate) fn slowest_listed(
        &self,
        function: Option<FunctionId>,
        range: Option<LatencyRange>,
    ) -> impl Iterator<Item = &Listed<Call>> {
        let mut is_in_range = self.range_test(range);
        self.slowest.of_functions.iter().filter(move |call| ids(function).contains(&call.function) && is_in_range(call))
    }

    /// A test of whether a call's latency is in a range.
    pub(super) fn range_test(&self, range: Option<LatencyRange>) -> impl FnMut(&Call) -> bool {
        let mut resolved = BTreeMap::new();
        move |&Call { function, latency_ns, .. }| {
            range.is_none_or(|range| {
                resolved.entry(function).or_insert_with(|| self.resolve(function, &range)).contains(&latency_ns)
            })
        }
    }

    /// One slice that adds up to this period.
    pub fn to_slice(&self) -> Slice {
        self.to_update().update.slice
    }

    /// An update that announces nothing, and whose slice adds up to this period.
    pub(super) fn to_update(&self) -> DetailedUpdate {
        let slice = Slice {
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            off_cpu: self.off_cpu,
            tallies: self.tallies.clone(),
            losses: self.losses.clone(),
            allocator: self.allocator,
            ..Slice::default()
        };
        let mut update = DetailedUpdate::from(Update { slice, ..Update::default() });
        update.details.tallies.clone_from(&self.details);
        update.set_samples(self.samples.samples());
        update.set_calls(self.slowest.all().map(Listed::cloned));
        update
    }

    /// An estimate of the memory in use, in bytes.
    pub(super) fn footprint(&self) -> usize {
        let tallies: usize = self.tallies.values().map(Tally::footprint).sum();
        let expressions = self.details.values().flat_map(|details| details.unreadable.keys());
        let details = 64 * self.details.len() + expressions.map(|text| 400 + text.len()).sum::<usize>();
        let awaits: usize = self.details.values().map(|details| details.futures.footprint()).sum();
        tallies + details + awaits + self.keys.footprint() + self.slowest.footprint() + self.samples.footprint()
    }
}
