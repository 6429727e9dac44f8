//! The one data model. A session emits [`Update`]s; every view reads the [`Recording`] that they add up to.
//!
//! A recording holds the names of functions, frames and stacks. The figures are in a [`Period`]: the total, an
//! interval, or a range of time from the [`History`].

mod awaits;
mod callee_tree;
mod counters;
mod details;
pub mod file;
mod fit;
mod function;
mod goroutines;
#[cfg(test)]
mod group_tests;
mod groups;
mod history;
mod latency;
mod listing;
mod losses;
pub mod merge;
mod notes;
mod period;
mod range;
mod samples;
mod slowest;
mod stack;
mod steps;
mod tally;
#[cfg(test)]
mod tests;
mod threads;
mod update;
mod value;
mod view;
mod weight;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

pub(crate) use awaits::{AsyncTally, AwaitPath, AwaitSite, AwaitTime, SUSPENDED};
pub(crate) use callee_tree::{CalleeTree, Finding, TreeRow, Watched};
pub use counters::{Counted, PerfCounter};
pub(crate) use details::{
    CallValues, DetailedUpdate, Expressions, FunctionDetails, GroupedSample, INDIRECT, Listed, ObjectFile, Parameter,
    TallyDetails, source_position,
};
pub use function::{Exit, Function, FunctionId, Probe, ProbeRole, WHOLE_PROCESS};
pub(crate) use goroutines::{GoWait, Goroutine, GoroutineState, ProcessDump};
pub(crate) use groups::{GroupKey, NOT_GROUPED, OTHER_KEYS, UNREADABLE_KEY};
pub use history::{History, overlaps};
pub use latency::{Bucket, Latency, Split, bucket_range};
pub(crate) use listing::{ListedFunction, ListedInstance, ListedMarker, Listing};
pub(crate) use losses::LossCause;
pub use losses::{Duty, Losses};
pub(crate) use notes::{Link, Moment, Note, WaitNotes};
pub use period::Period;
pub use range::{Bound, LatencyRange, parse_duration};
pub use samples::{SampleKey, Selection, StackTime};
pub(crate) use stack::FOLDED;
pub use stack::{Activity, Frame, FrameId, FrameKind, Sample, StackId, State, WaitKind, Waker};
pub(crate) use steps::CallStep;
pub use tally::{CalleeTime, Tally};
pub use threads::{MutexWait, Thread, ThreadDump, ThreadState};
pub use update::{About, Call, OpenCall, Profiled, Slice, Update, Wait};
pub(crate) use value::{CallKind, Value};
pub(crate) use view::LineRequest;
pub use view::View;
pub use weight::Weight;

pub use crate::internal::names::Skipped;

#[derive(Clone, Debug, Default)]
pub struct Recording {
    about: About,
    functions: Vec<Function>,
    function_details: BTreeMap<FunctionId, FunctionDetails>,
    objects: BTreeMap<String, ObjectFile>,
    /// What the views are to show by source line. No file stores it.
    pub(crate) lines: Option<LineRequest>,
    expressions: Expressions,
    /// When `--where` last changed, if it did after the start. This is the end of the slice that brought the change,
    /// since that slice also holds calls from while the new probes were set.
    refiltered_ns: Option<u64>,
    /// When each function was probed. The end is `u64::MAX` until it is dropped.
    probed_ns: Vec<Range<u64>>,
    skipped: Vec<Skipped>,
    frames: Vec<Frame>,
    stacks: Vec<Vec<FrameId>>,
    /// The marker `[folded]`, once it is announced.
    folded: Option<FrameId>,
    has_lines: bool,
    open_calls: Vec<OpenCall>,
    /// For each of `open_calls`.
    open_values: Vec<CallValues>,
    total: Period,
    history: History,
    skips_history: bool,
    /// The functions that appear twice in some stack.
    recursive: BTreeSet<FunctionId>,
}

impl Recording {
    pub fn new(about: About) -> Self {
        Self { about, ..Self::default() }
    }

    /// A recording that keeps no history, for views that read only the total.
    pub fn without_history(about: About) -> Self {
        Self { skips_history: true, ..Self::new(about) }
    }

    /// A recording whose history keeps only tallies, which is all that the HTML report reads of it.
    pub(crate) fn for_page(about: About) -> Self {
        let mut recording = Self::new(about);
        recording.history.has_only_tallies = true;
        recording
    }

    pub fn apply(&mut self, update: &Update) {
        self.apply_detailed(&update.clone().into());
    }

    pub(crate) fn apply_detailed(&mut self, update: &DetailedUpdate) {
        if let Some(has_groups) = self.regroups(update) {
            self.total.regroup(has_groups);
            self.history.regroup(has_groups);
        }
        if let Some(expressions) = &update.details.expressions {
            let is_refiltered = expressions.filter != self.expressions.filter;
            if self.total.duration_ns() > 0 && (is_refiltered || expressions.key() != self.about.by) {
                self.history.boundary_ns = Some(update.slice.end_ns);
                self.refiltered_ns = is_refiltered.then_some(update.slice.end_ns).or(self.refiltered_ns);
            }
            self.about.by = expressions.key();
            self.expressions.replace(expressions.clone());
        }
        self.function_details.extend(update.details.functions.clone());
        self.objects.extend(update.details.objects.clone());
        self.functions.extend_from_slice(&update.functions);
        self.probed_ns.resize(self.functions.len(), update.slice.start_ns..u64::MAX);
        for &function in &update.dropped {
            self.probed_ns[function as usize].end = update.slice.end_ns;
        }
        self.skipped.extend_from_slice(&update.skipped);
        let marker = update.frames.iter().position(|frame| frame.kind == FrameKind::Marker && frame.name == FOLDED);
        self.folded = self.folded.or(marker.map(|at| (self.frames.len() + at) as FrameId));
        self.has_lines |= update.frames.iter().any(|frame| frame.line.is_some());
        self.frames.extend_from_slice(&update.frames);
        self.stacks.extend_from_slice(&update.stacks);
        (self.open_calls, self.open_values) =
            update.open_calls().map(|(call, values)| (call.clone(), values.clone())).unzip();
        update.slice.samples.iter().for_each(|sample| self.note_recursion(sample));
        self.total.add_detailed(update);
        if !self.skips_history {
            self.history.add(update, self.total.tallies().len());
        }
    }

    /// If an update that is not applied yet changes `--by`: the argument for [`Period::regroup`].
    pub(crate) fn regroups(&self, update: &DetailedUpdate) -> Option<bool> {
        let key = update.details.expressions.as_ref()?.key();
        (key != self.about.by).then_some(key.is_some())
    }

    fn note_recursion(&mut self, sample: &Sample) {
        if let Some(function) = self.functions.get(sample.function as usize)
            && !self.recursive.contains(&sample.function)
            && self.stack(sample.stack).filter(|frame| function.runs_in(frame)).nth(1).is_some()
        {
            self.recursive.insert(sample.function);
        }
    }

    /// A period's time by stack, as every view shows it: fitted to the exact figures of the selected calls.
    pub(crate) fn times<'a>(&self, period: &'a Period, selection: &Selection) -> Vec<StackTime<'a>> {
        period.fitted_stacks(selection, &self.recursive)
    }

    /// The time by stack that explains a function's slow calls.
    ///
    /// funclat 0.1 did not fit samples, and its recordings, which count no probe hits, keep the explanations that it
    /// gave.
    pub(crate) fn times_to_explain<'a>(&self, period: &'a Period, selection: &Selection) -> Vec<StackTime<'a>> {
        match self.total.allocator.sum_ns == 0 {
            true => period.stacks(selection),
            false => self.times(period, selection),
        }
    }

    /// Forgets the figures of all groups but one: see [`Period::of_group`].
    pub(crate) fn narrow(&mut self, key: &GroupKey) {
        self.total = self.total.of_group(key);
        self.history.narrow(key);
    }

    /// Forgets the figures so far. Names and ids stay.
    pub fn reset(&mut self) {
        let now_ns = self.total.end_ns;
        self.total = Period::default();
        self.total.add(&Slice { start_ns: now_ns, end_ns: now_ns, ..Slice::default() });
        self.history = History::default();
    }

    pub fn about(&self) -> &About {
        &self.about
    }

    /// By [`FunctionId`].
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    pub(crate) fn kind(&self, id: FunctionId) -> CallKind {
        self.details(id).kind
    }

    pub(crate) fn details(&self, id: FunctionId) -> &FunctionDetails {
        static NONE: LazyLock<FunctionDetails> = LazyLock::new(FunctionDetails::default);
        self.function_details.get(&id).unwrap_or(&NONE)
    }

    pub(crate) fn has_callee_tree(&self) -> bool {
        (0..self.functions().len() as FunctionId).any(|id| self.details(id).why.is_some())
    }

    pub(crate) fn object(&self, name: &str) -> Option<&ObjectFile> {
        self.objects.get(name)
    }

    /// Whether any sampled frame has a source line.
    pub(crate) fn has_lines(&self) -> bool {
        self.has_lines
    }

    /// A heading for these rows: `function`, `span`, or `name` if they are of several kinds.
    pub(crate) fn noun(&self, ids: impl IntoIterator<Item = FunctionId>) -> &'static str {
        let mut kinds = ids.into_iter().map(|id| self.kind(id));
        let first = kinds.next().unwrap_or_default();
        if kinds.all(|kind| kind == first) { first.noun() } else { "name" }
    }

    /// The expressions in force at the last update. An older recording has its key only in [`About::by`].
    pub(crate) fn expressions(&self) -> &Expressions {
        &self.expressions
    }

    /// When `--where` last changed, if that was within a period, whose figures then mix two sets of calls.
    pub(crate) fn refiltered_ns(&self, period: &Period) -> Option<u64> {
        self.refiltered_ns.filter(|&ns| period.start_ns < ns && ns <= period.end_ns)
    }

    pub fn is_dropped(&self, id: FunctionId) -> bool {
        self.probed_ns[id as usize].end != u64::MAX
    }

    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// By [`FrameId`].
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// By [`StackId`]; each is root first.
    pub fn stacks(&self) -> &[Vec<FrameId>] {
        &self.stacks
    }

    /// Root first.
    pub fn stack(&self, id: StackId) -> impl DoubleEndedIterator<Item = &Frame> + ExactSizeIterator + Clone {
        self.stacks[id as usize].iter().map(|&frame| &self.frames[frame as usize])
    }

    /// Whether light stacks were folded into their callers at any time.
    pub(crate) fn has_folded(&self) -> bool {
        self.folded.is_some()
    }

    /// The oldest calls that were running at the last update.
    pub fn open_calls(&self) -> &[OpenCall] {
        &self.open_calls
    }

    /// Everything since the start, or since the last reset.
    pub fn total(&self) -> &Period {
        &self.total
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// The most recent stretch, as [`History::between`] gives it.
    pub fn last(&self, duration: Duration, only: Option<FunctionId>) -> Period {
        let duration_ns = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        self.history.between(self.total.end_ns.saturating_sub(duration_ns)..u64::MAX, only)
    }

    /// The share of a period for which a function's probes were on.
    pub fn coverage(&self, function: FunctionId, period: &Period) -> f64 {
        let probed = &self.probed_ns[function as usize];
        let probed_ns = probed.end.min(period.end_ns).saturating_sub(probed.start.max(period.start_ns));
        let duty = period.losses.duty.unwrap_or_default().coverage();
        duty * match period.end_ns.saturating_sub(period.start_ns) {
            span_ns if span_ns > 0 && span_ns == period.duration_ns() => probed_ns as f64 / span_ns as f64,
            // A merge with gaps does not record which of its recordings probed the function.
            _ => 1.0,
        }
    }

    /// Timed calls a second, while the function's probes were on.
    pub fn rate(&self, function: FunctionId, period: &Period) -> Option<f64> {
        let seconds = period.duration_ns() as f64 / 1e9 * self.coverage(function, period);
        (seconds > 0.0).then(|| period.tally(function).latency.count() as f64 / seconds)
    }

    /// An estimate of the memory in use, in bytes.
    pub fn footprint(&self) -> usize {
        let function = |it: &Function| {
            let aliases: usize = it.aliases.iter().map(|alias| size_of::<String>() + alias.len()).sum();
            size_of::<Function>() + it.name.len() + it.symbol.len() + aliases + size_of_val(&it.probes[..])
        };
        let frame = |it: &Frame| size_of::<Frame>() + it.name.len() + it.symbol.as_ref().map_or(0, String::len);
        let stack = |it: &Vec<FrameId>| size_of_val(it) + size_of_val(&it[..]);
        let names = self.functions.iter().map(function).chain(self.frames.iter().map(frame));
        names.chain(self.stacks.iter().map(stack)).sum::<usize>() + self.total.footprint() + self.history.footprint()
    }

    /// The CPU time that the probes took from the target: their hits, times what each kind of hit was measured to cost.
    pub fn probe_cost_ns(&self, period: &Period) -> u64 {
        if period.allocator.sum_ns > 0 {
            return period.allocator.sum_ns;
        }
        // Older recordings did not count the hits, so each call is taken to have passed the typical probes.
        let costs = period.tallies().iter().map(|(&id, tally)| tally.entered.saturating_mul(self.function(id).cost_ns));
        costs.fold(0, u64::saturating_add)
    }
}
