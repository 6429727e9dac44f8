//! Statistics as JSON. The keys are a contract: add to them, and never rename or drop one.

mod waits;

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::RangeInclusive;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use tracer_common::buckets;

use super::awaits::AsyncFields;
use super::values;
use crate::internal::analysis::{Cohort, ENOUGH_SAMPLES, Explanation, Line, LineTable, Subjects};
use crate::internal::recording::{
    Call, CallKind, CallValues, Counted, Exit, Expressions, Function, FunctionId, GoWait, Latency, Listed, Listing,
    Losses, Note, OpenCall, Skipped, Split, StackId, View, WaitNotes,
};

pub(super) const FORMAT: u32 = 1;

/// The fields that a function and a group both have. Without calls, the minimum, maximum, mean and percentiles are
/// `null`.
#[derive(Serialize)]
pub(super) struct Statistics {
    pub count: u64,
    pub sum_ns: u64,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub mean_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub p999_ns: Option<u64>,
    buckets: Vec<(u64, u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
}

impl Statistics {
    pub fn new(latency: &Latency, off_cpu: bool) -> Self {
        let total = latency.total();
        let [p50_ns, p90_ns, p99_ns, p999_ns] = [50.0, 90.0, 99.0, 99.9].map(|percent| latency.percentile(percent));
        let bounded = latency.buckets().iter().map(|(index, calls)| (buckets::bounds(*index), calls.count));
        Self {
            count: total.count,
            sum_ns: total.sum_ns,
            min_ns: latency.min_ns(),
            max_ns: latency.max_ns(),
            mean_ns: total.mean_ns(),
            p50_ns,
            p90_ns,
            p99_ns,
            p999_ns,
            buckets: bounded.map(|((low, high), count)| (low, high, count)).collect(),
            split: off_cpu.then(|| total.split()),
        }
    }
}

/// What `--counters` adds to a function, and to its slow and typical calls.
#[derive(Serialize)]
struct Counters {
    counters: serde_json::Map<String, Value>,
    counted_calls: u64,
    ipc: Option<f64>,
}

impl Counters {
    fn new(view: &View, counted: &Counted) -> Option<Self> {
        let recorded = &view.recording.about().counters;
        (!recorded.is_empty() && view.group().is_none()).then(|| Self {
            counters: recorded.iter().map(|&counter| (counter.to_string(), counted.total(counter).into())).collect(),
            counted_calls: counted.calls,
            ipc: counted.ipc(recorded),
        })
    }
}

/// The JSON of a [`Cohort`]: the slow or the typical calls of an explanation.
#[derive(Serialize)]
struct CohortFields {
    range_ns: (u64, Option<u64>),
    count: u64,
    sum_ns: u64,
    samples: u64,
    split: Option<Split>,
    #[serde(flatten)]
    counters: Option<Counters>,
}

#[derive(Serialize)]
struct Group<'a> {
    key: &'a str,
    #[serde(flatten)]
    statistics: Statistics,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    symbol: &'a str,
    aliases: &'a [String],
    object: &'a str,
    build_id: Option<&'a str>,
    offset: u64,
    exit: Exit,
    kind: CallKind,
    instances: u32,
    skipped_instances: u32,
    entered: u64,
    unwound: u64,
    in_flight: u64,
    lost: u64,
    truncated: u64,
    filtered: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreadable: Option<&'a BTreeMap<String, u64>>,
    #[serde(flatten)]
    statistics: Statistics,
    #[serde(flatten)]
    futures: Option<AsyncFields<'a>>,
    floor_ns: u64,
    cost_ns: u64,
    nested_probe_ns: u64,
    coverage: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Group<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    callees: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_ns: Option<u64>,
    #[serde(flatten)]
    counters: Option<Counters>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Value>>,
    slowest: Vec<Value>,
    running: Vec<Value>,
    explanation: Option<Value>,
}

/// Serializes one function at a time, so that ten thousand of them take no more memory than one.
struct FunctionRows<'a>(&'a View<'a>);

impl Serialize for FunctionRows<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.0.recording.functions().len() as FunctionId).map(|id| row(self.0, id)))
    }
}

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    start_unix_ns: u64,
    duration_ns: u64,
    host: &'a str,
    kernel: &'a str,
    target: &'a str,
    probe_cost_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    expressions: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    functions: FunctionRows<'a>,
    skipped: &'a [Skipped],
    losses: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    folded_share: Option<f64>,
    /// With `--budget`: a longer call may have been cut off.
    longest_visible_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<super::profile::Json<'a>>,
}

/// One object, on one line.
pub fn json(view: &View, out: &mut dyn Write) -> Result<()> {
    let (View { recording, period, .. }, about) = (view, view.recording.about());
    let document = Document {
        format: FORMAT,
        start_unix_ns: view.unix_ns(period.start_ns),
        duration_ns: period.duration_ns(),
        host: &about.host,
        kernel: &about.kernel,
        target: &about.target,
        probe_cost_ns: recording.probe_cost_ns(period),
        expressions: expressions(view),
        group: view.group(),
        functions: FunctionRows(view),
        skipped: recording.skipped(),
        losses: losses(&period.losses),
        folded_share: view.folded_share(),
        longest_visible_ns: period.losses.duty.and_then(|duty| duty.longest_ns),
        profile: view.is_profile().then_some(super::profile::Json(view)),
    };
    Ok(values::write_line(&document, out)?)
}

fn expressions(view: &View) -> Option<Value> {
    let Expressions { show, by, filter, .. } = view.recording.expressions();
    [show, by, filter].iter().any(|list| !list.is_empty()).then(|| json!({"show": show, "by": by, "where": filter}))
}

pub(super) fn losses(losses: &Losses) -> Value {
    json!({
        "samples": losses.samples, "events": losses.events,
        "causes": losses.causes, "causes_by_key": losses.causes_by_key(),
    })
}

fn row<'a>(view: &View<'a>, id: FunctionId) -> FunctionRow<'a> {
    let (View { recording, period, .. }, about) = (*view, view.recording.about());
    let (function, tally, range_ns) = (recording.function(id), period.tally(id), view.range_ns(id));
    let group = |(key, latency): (&'a String, _)| Group { key, statistics: Statistics::new(latency, period.off_cpu) };
    let callees = tally.callees_within(range_ns.as_ref()).into_iter();
    let details = recording.details(id);
    let callees = callees.map(|(name, time)| {
        json!({"name": name, "count": time.count, "sum_ns": time.sum_ns, "call_sites": details.call_sites(name)})
    });
    let mut callees: Vec<_> = callees.filter(|_| view.has_callees()).collect();
    details.why.iter().for_each(|tree| super::callee_tree::nest(tree, &mut callees));
    let running = view.running().filter(|(call, _)| call.function == id);
    FunctionRow {
        name: &function.name,
        symbol: &function.symbol,
        aliases: &function.aliases,
        object: &function.object,
        build_id: function.build_id.as_deref(),
        offset: function.offset,
        exit: function.exit,
        kind: details.kind,
        instances: details.instances,
        skipped_instances: details.skipped_instances,
        entered: tally.entered,
        unwound: tally.unwound,
        in_flight: tally.in_flight,
        lost: tally.lost,
        truncated: tally.truncated,
        filtered: period.filtered(id),
        unreadable: period.details().get(&id).map(|details| &details.unreadable).filter(|counts| !counts.is_empty()),
        statistics: Statistics::new(&tally.latency, period.off_cpu),
        futures: AsyncFields::new(view, id),
        floor_ns: function.floor_ns,
        cost_ns: function.cost_ns,
        nested_probe_ns: tally.nested_probe_ns,
        coverage: recording.coverage(id, period),
        groups: about.by.is_some().then(|| tally.groups.iter().map(group).collect()),
        callees: (view.has_callees() || details.why.is_some()).then_some(callees),
        why: details.why.as_ref().map(super::callee_tree::why),
        self_ns: view.has_callees().then(|| tally.self_ns(range_ns.as_ref())),
        counters: Counters::new(view, &tally.counted()),
        lines: recording
            .lines
            .as_ref()
            .map(|_| LineTable::all(view, id, Subjects::Traced).iter().flat_map(lines).collect()),
        slowest: view.slowest_listed(Some(id)).map(|call| slow_call(view, call)).collect(),
        running: running.map(|(call, values)| open_call(view, call, values)).collect(),
        explanation: Explanation::new(view, id).map(|it| explanation(view, &it)),
    }
}

fn lines(table: &LineTable) -> Vec<Value> {
    let row = |(place, line): (&Option<(&str, u32)>, &Line)| {
        let (file, number) = place.unzip();
        json!({
            "file": file, "line": number, "on_cpu_ns": line.on_cpu, "off_cpu_ns": line.off_cpu,
            "slow_ns": line.slow_ns as u64, "typical_ns": line.typical_ns as u64,
        })
    };
    table.lines.iter().map(row).collect()
}

fn slow_call(view: &View, call: &Listed<Call>) -> Value {
    let waited = |ns| view.period.off_cpu.then_some(ns);
    json!({
        "start_unix_ns": view.unix_ns(call.start_ns), "latency_ns": call.latency_ns,
        "pid": call.pid, "tid": call.tid, "thread": call.thread,
        "arguments": call.arguments, "result": call.result,
        "runqueue_ns": waited(call.runqueue_ns), "blocked_ns": waited(call.blocked_ns),
        "values": values::object(&call.values, values::exact), "group": call.values.group,
    })
}

fn open_call(view: &View, call: &OpenCall, read: &CallValues) -> Value {
    let earlier = call.blocked_in.and_then(|stack| WaitNotes::of(view.recording.stack(stack)).earlier);
    let stack = call.blocked_in.map(|stack| names(view, stack));
    json!({
        "age_ns": call.age_ns, "pid": call.pid, "tid": call.tid, "thread": call.thread, "arguments": call.arguments,
        "blocked_in": stack.as_ref().filter(|_| earlier != Some(false)),
        "running_in": stack.as_ref().filter(|_| earlier == Some(false)), "began_before_trace": earlier.is_some(),
        "values": values::object(read, values::exact), "group": read.group,
    })
}

fn names<'a>(view: &View<'a>, stack: StackId) -> Vec<&'a str> {
    view.recording.stack(stack).filter(|frame| Note::of(frame).is_none()).map(|frame| &*frame.name).collect()
}

fn explanation(view: &View, explanation: &Explanation) -> Value {
    let bounds = |range: &RangeInclusive<u64>| (*range.start(), Some(*range.end()).filter(|&high| high < u64::MAX));
    let cohort = |Cohort { range_ns, calls, samples, .. }: &Cohort| CohortFields {
        range_ns: bounds(range_ns),
        count: calls.count,
        sum_ns: calls.sum_ns,
        samples: *samples,
        split: view.period.off_cpu.then(|| calls.split()),
        counters: Counters::new(view, &view.period.tally(explanation.function).counted_within(range_ns)),
    };
    let causes = explanation.causes.iter().map(|cause| {
        let notes = cause.notes();
        json!({
            "state": cause.state.key(), "share": cause.share, "slow_ns": cause.slow_ns, "typical_ns": cause.typical_ns,
            "samples": cause.samples, "stack": cause.stack().iter().map(|(frame, _)| &frame.name).collect::<Vec<_>>(),
            "remainder": cause.is_remainder, "reason": notes.go_wait.map(GoWait::key),
            "waker": waits::cause_waker(view, cause), "behind": waits::behind(&notes),
        })
    });
    json!({
        "slow": cohort(&explanation.slow), "typical": cohort(&explanation.typical),
        "enough_samples": explanation.slow.samples >= ENOUGH_SAMPLES, "causes": causes.collect::<Vec<_>>(),
    })
}

/// `funclat list --format json`.
pub fn listing(functions: &[Function], skipped: &[Skipped]) -> String {
    full_listing(&Listing::of_functions(functions, skipped))
}

pub(crate) fn full_listing(listing: &Listing) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        format: u32,
        #[serde(flatten)]
        listing: &'a Listing<'a>,
    }
    let listing = Document { format: FORMAT, listing };
    serde_json::to_string(&listing).expect("strings and numbers always serialize") + "\n"
}
