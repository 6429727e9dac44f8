//! What the page shows of one function: its histogram, heat map, stacks and single calls.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::tree::{BinnedSamples, PageTree, SampleRow};
use crate::internal::analysis::{AwaitRow, AwaitTable, Bins, Explanation, IdleWaits, TimeColumn};
use crate::internal::recording::{
    Bucket, Call, CallValues, FunctionId, Latency, Listed, OpenCall, SUSPENDED, View, WHOLE_PROCESS, WaitNotes,
};
use crate::internal::text::{self, LineListing};
use crate::internal::words::{self, printable};

const MOST_BINS: u16 = 90;
const MOST_GROUPS: usize = 100;
/// Only this many groups of all functions, those with the most time, get charts and stacks of their own.
const MOST_DETAILED_GROUPS: usize = 30;
const MOST_AWAITS: usize = 50;
const MOST_RUNNING: usize = 20;
const MOST_LISTINGS: usize = 50;
const MOST_LINES: usize = 200;

#[derive(Serialize)]
pub(super) struct FunctionDetail {
    #[serde(flatten)]
    summary: Value,
    samples: Vec<SampleRow>,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    key: String,
    figures: Vec<Option<u64>>,
    /// The group's calls and their time, in each of its function's bins that has any.
    bins: Vec<(usize, u64, u64)>,
    notes: Vec<String>,
    detail: Option<FunctionDetail>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProfileData {
    title: &'static str,
    is_bytes: bool,
    lines: Vec<LineListing>,
    samples: Vec<SampleRow>,
    idle: Option<IdleData>,
}

#[derive(Serialize)]
struct IdleData {
    phrase: String,
    samples: Vec<SampleRow>,
}

fn histogram(bins: &Bins, latency: &Latency) -> Vec<Value> {
    let row = |(bin, calls): (usize, Bucket)| {
        let split = calls.split();
        let split = [split.on_cpu_ns, split.runqueue_ns, split.blocked_ns, split.unknown_ns];
        json!([bins.start_ns(bin), bins.max_ns(bin), calls.count, calls.sum_ns, split])
    };
    bins.totals(latency).into_iter().enumerate().map(row).collect()
}

/// Calls, p50, p90, p99, p99.9, the maximum and the total.
pub(super) fn figures(latency: &Latency) -> Vec<Option<u64>> {
    let percentiles = [50.0, 90.0, 99.0, 99.9, 100.0].map(|percent| latency.percentile(percent));
    [&[Some(latency.count())], &percentiles[..], &[Some(latency.sum_ns())]].concat()
}

pub(super) fn details(
    view: &View,
    functions: &[FunctionId],
    columns: &[TimeColumn],
    tree: &mut PageTree,
) -> Vec<FunctionDetail> {
    let mut details = without_groups(view, functions, columns, tree);
    if view.group().is_some() {
        return details;
    }
    let mut all = Vec::new();
    for (at, (&id, detail)) in functions.iter().zip(&mut details).enumerate() {
        let bins = Bins::fitted(&view.period.tally(id).latency, MOST_BINS);
        for (rank, (key, latency)) in view.period.tally(id).groups_by_time().into_iter().take(MOST_GROUPS).enumerate() {
            let notes = Vec::from_iter(text::group_caveat(key));
            let totals = bins.totals(latency).into_iter().enumerate().filter(|(_, calls)| calls.count > 0);
            let bins = totals.map(|(bin, calls)| (bin, calls.count, calls.sum_ns)).collect();
            detail.groups.push(Group { key: text::key(key), figures: figures(latency), bins, notes, detail: None });
            all.push((Reverse(latency.sum_ns()), at, rank, key));
        }
    }
    all.sort_unstable();
    for &(_, at, rank, key) in all.iter().take(MOST_DETAILED_GROUPS) {
        let narrowed = View { period: &view.period.of_group(&key.into()), ..*view };
        let group = &mut details[at].groups[rank];
        group.detail = without_groups(&narrowed, &functions[at..=at], columns, tree).pop();
        group.notes.extend(text::group_note(&narrowed).map(|note| format!("Note: {note}.")));
    }
    details
}

fn without_groups(
    view: &View,
    functions: &[FunctionId],
    columns: &[TimeColumn],
    tree: &mut PageTree,
) -> Vec<FunctionDetail> {
    let bins = |id| Bins::fitted(&view.period.tally(id).latency, MOST_BINS);
    let mut by_function: FxHashMap<_, _> =
        functions.iter().map(|&id| (id, (bins(id), BinnedSamples::default()))).collect();
    for (sample, _) in view.samples() {
        if let Some((bins, samples)) = by_function.get_mut(&sample.function) {
            let bin = sample.bucket.map(|bucket| bins.bin_of_bucket(bucket) as u16);
            let waker = match sample.thread == SUSPENDED {
                true => Some(tree.suspension(view, sample.stack)),
                false => tree.waker(view, &sample.activity),
            };
            samples.add(sample.stack, &sample.activity, (bin, waker), sample.count, sample.weight);
        }
    }
    let detail = |&id: &FunctionId| {
        let ((bins, samples), tally) = (&by_function[&id], view.period.tally(id));
        let running = view.running().filter(|(call, _)| call.function == id).take(MOST_RUNNING);
        let callees = tally.callees_within(view.range_ns(id).as_ref()).into_iter();
        let callees = callees.map(|(name, time)| {
            let sites = text::call_sites(view.recording.details(id), name).map(|sites| format!(" {sites}"));
            json!([printable(&format!("{name}{}", sites.unwrap_or_default())), time.count, time.sum_ns])
        });
        let summary = json!({
            "bins": histogram(bins, &tally.latency), "heat": heat(view, id, columns, bins),
            "groupCount": tally.groups.len(), "callees": callees.collect::<Vec<_>>(), "causes": causes(view, id),
            "awaits": awaits(view, id), "why": why(view, id),
            "counters": text::CounterTable::new(view.recording.about(), tally, view.range),
            "lines": LineListing::requested(view, id, MOST_LISTINGS, MOST_LINES),
            "slowest": view.slowest_listed(Some(id)).map(|call| slow_call(view, call)).collect::<Vec<_>>(),
            "running": running.map(|(call, values)| open_call(view, call, values)).collect::<Vec<_>>(),
        });
        FunctionDetail { summary, samples: tree.add(view.recording, Some(id), samples), groups: Vec::new() }
    };
    functions.iter().map(detail).collect()
}

pub(super) fn profile(view: &View, tree: &mut PageTree) -> ProfileData {
    let idle = IdleWaits::find(view, view.weight());
    let mut samples = [BinnedSamples::default(), BinnedSamples::default()];
    for time in view.times() {
        let samples = &mut samples[usize::from(idle.contains(time.place))];
        samples.add(time.place.stack, &time.place.activity, (None, None), time.count, time.weight);
    }
    let [samples, idle_samples] = samples.map(|samples| tree.add(view.recording, None, &samples));
    let idle = text::idle_phrase(&idle).map(|phrase| IdleData { phrase, samples: idle_samples });
    let lines = LineListing::requested(view, WHOLE_PROCESS, MOST_LISTINGS, MOST_LINES);
    ProfileData { title: view.weight().title(), is_bytes: view.weight().is_bytes(), lines, samples, idle }
}

/// For each column of the heat map, the bins that have calls, and how many.
fn heat(view: &View, id: FunctionId, columns: &[TimeColumn], bins: &Bins) -> Vec<Vec<(usize, u64)>> {
    let sparse = |counts: Vec<u64>| counts.into_iter().enumerate().filter(|(_, calls)| *calls > 0).collect();
    columns.iter().map(|column| sparse(column.counts(id, view.group(), bins))).collect()
}

fn awaits(view: &View, id: FunctionId) -> Value {
    let Some(AwaitTable { polling, awaits }) = AwaitTable::new(view, id) else { return Value::Null };
    let futures = view.period.futures(id);
    let row = |it: &AwaitRow, times| json!([printable(&it.label), times, it.sum_ns, it.typical_ns, it.slow_ns]);
    let shown = awaits.iter().take(MOST_AWAITS).map(|it| row(it, Some(it.count)));
    let rows: Vec<_> = [row(&polling, futures.map(|it| it.polls))].into_iter().chain(shown).collect();
    json!({
        "rows": rows, "more": awaits.len().saturating_sub(MOST_AWAITS), "isInRange": view.range.is_some(),
        "longPolls": futures.and_then(text::long_polls),
    })
}

fn why(view: &View, id: FunctionId) -> Value {
    let Some(tree) = &view.recording.details(id).why else { return Value::Null };
    let rows = text::tree_lines(view, id, tree).into_iter().map(|line| {
        let sentences: Vec<_> = line.sentences.iter().map(|sentence| printable(sentence)).collect();
        json!({"depth": line.row.depth, "label": printable(&line.label), "figures": line.figures, "found": sentences})
    });
    json!({"from": tree.slow_from_ns, "headings": text::TREE_HEADINGS, "rows": rows.collect::<Vec<_>>()})
}

fn causes(view: &View, id: FunctionId) -> Value {
    let Some(explanation) = Explanation::new(view, id) else { return Value::Null };
    let Explanation { slow, causes, .. } = &explanation;
    let causes = causes.iter().map(|cause| {
        let (_, location) = explanation.sentences(view, cause);
        let text_lines = location.iter().map(|sentence| printable(sentence)).collect::<Vec<_>>().join("\n");
        json!([text::cause_state(view, cause), text_lines, cause.share, cause.slow_ns, cause.typical_ns])
    });
    let from_ns = (*slow.range_ns.start()).max(view.period.tally(id).latency.min_ns().unwrap_or(0));
    let mut causes = json!({"calls": slow.calls.count, "samples": slow.samples, "rows": causes.collect::<Vec<_>>()});
    if *slow.range_ns.end() == u64::MAX {
        causes["from"] = from_ns.into();
    }
    causes
}

fn slow_call(view: &View, call: &Listed<Call>) -> Value {
    json!({
        "latency": call.latency_ns, "runqueue": call.runqueue_ns, "blocked": call.blocked_ns,
        "began": words::clock(view.unix_ns(call.start_ns), "%H:%M:%S%.3f"),
        "thread": format!("{}/{}", printable(&call.thread), call.tid),
        "values": with_group(view, &call.values, text::call_values(call, &call.values, 4)),
    })
}

fn open_call(view: &View, call: &OpenCall, values: &CallValues) -> Value {
    let values = with_group(view, values, text::open_call_values(call, values, 4));
    let chain = |stack| text::chain(&view.recording.stack(stack).map(|frame| (frame, 1.0)).collect::<Vec<_>>());
    let blocked_in = call.blocked_in.map(|stack| printable(&chain(stack)).into_owned());
    let earlier = call.blocked_in.and_then(|stack| WaitNotes::of(view.recording.stack(stack)).earlier);
    let values = if earlier.is_some() { "began before the trace".to_owned() } else { values };
    let place = blocked_in.map(|stack| if earlier == Some(false) { format!("not blocked: in {stack}") } else { stack });
    json!([call.age_ns, text::thread(&call.thread, call.tid), values, place])
}

fn with_group(view: &View, values: &CallValues, shown: Option<String>) -> String {
    let group = text::call_group(view.recording.about(), values).filter(|_| view.group().is_none());
    group.into_iter().chain(shown).collect::<Vec<_>>().join("\n")
}
