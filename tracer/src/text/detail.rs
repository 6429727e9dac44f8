//! One function at a time: its histogram, time split, counters, groups and callees.

use super::page::{Page, Table};
use super::report::ReportContext;
use super::{CounterTable, groups};
use crate::internal::analysis::Bins;
use crate::internal::names::bare_name;
use crate::internal::recording::{CallKind, FunctionDetails, FunctionId, Latency, Split, Tally, View};
use crate::internal::words::{count, duration, percent_of, plural};

const HISTOGRAMS: usize = 3;
/// More functions show counters, groups and callees than a histogram, since the user asked for those.
const BREAKDOWNS: usize = 10;
const MOST_LINES: usize = 20;
const MOST_CALL_SITES: usize = 3;
const HISTOGRAM_ROWS: usize = 12;

pub(super) fn write(page: &mut Page, context: &ReportContext) {
    let timed = context.called.iter().filter(|(_, tally)| tally.latency.count() > 0);
    for (rank, &(id, tally)) in timed.enumerate().take(BREAKDOWNS) {
        let is_bare = tally.counters.is_empty() && tally.groups.is_empty() && tally.callees.is_empty();
        if rank >= HISTOGRAMS && is_bare && !context.view.recording.function(id).is_async() {
            continue;
        }
        page.gap();
        let name = &context.names_of(&[id], page.style.width)[0];
        match context.view.recording.kind(id) {
            CallKind::Function | CallKind::Inlined => page.paragraph("", name),
            kind => page.paragraph("", &format!("{name} ({})", kind.noun())),
        }
        if rank < HISTOGRAMS {
            histogram(page, &tally.latency);
        }
        if context.view.period.off_cpu {
            split(page, tally.latency.total().split(), tally.latency.sum_ns());
        }
        super::awaits::write(page, &context.view, id);
        counters(page, &context.view, tally);
        groups::write(page, &context.view, tally);
        callees(page, &context.view, id, tally);
    }
}

fn histogram(page: &mut Page, latency: &Latency) {
    let (bins, style) = (Bins::decimal(latency, HISTOGRAM_ROWS), page.style);
    let counts = bins.counts(latency);
    let end_ns = bins.max_ns(bins.len().saturating_sub(1)).saturating_add(1);
    let edges: Vec<String> =
        (0..bins.len()).map(|bin| bins.start_ns(bin)).chain([end_ns]).map(|ns| style.latency(Some(ns))).collect();
    let edge_width = edges.iter().map(String::len).max().unwrap_or(0);
    let most = counts.iter().copied().max().unwrap_or(0);
    let count_width = count(most).len();
    let mut end = 0;
    // A run of empty bins shares one row.
    for run in counts.chunk_by(|&left, &right| left == 0 && right == 0) {
        let (calls, low, high) = (run[0], &edges[end], &edges[end + run.len()]);
        end += run.len();
        let label = format!("  {low:>edge_width$} - {high:>edge_width$}  {:>count_width$} ", count(calls));
        let room = style.width.saturating_sub(label.len()).min(60);
        page.line(&(label + &bar(calls as f64 / most as f64 * room as f64)));
    }
}

/// Draws a bar in eighths of a column. It rounds up, so that even one call is visible.
fn bar(columns: f64) -> String {
    let eighths = (columns * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

fn split(page: &mut Page, split: Split, sum_ns: u64) {
    let parts = [("on CPU", split.on_cpu_ns), ("run queue", split.runqueue_ns), ("blocked", split.blocked_ns)];
    let parts = parts.into_iter().chain((split.unknown_ns > 0).then_some(("unknown", split.unknown_ns)));
    let parts: Vec<_> = parts.map(|(part, ns)| format!("{part} {}", percent_of(ns, sum_ns))).collect();
    page.line(&format!("  {}", parts.join(", ")));
}

fn counters(page: &mut Page, view: &View, tally: &Tally) {
    let Some(counters) = CounterTable::new(view.recording.about(), tally, view.range) else { return };
    let [heading, columns @ ..] = counters.headings.each_ref().map(String::as_str);
    let (mut table, mut names) = (Table::new(2, &columns), Vec::new());
    for [name, figures @ ..] in counters.rows {
        names.push(name);
        table.push(figures);
    }
    page.gap();
    page.table(&table, heading, &names);
    counters.note.iter().for_each(|note| page.paragraph("  ", note));
}

/// Where a function calls one of its callees: `at db.cc:12, 40`.
pub(crate) fn call_sites(details: &FunctionDetails, callee: &str) -> Option<String> {
    let sites = details.call_sites(callee);
    let file = format!("{}:", sites.first()?.rsplit_once(':')?.0);
    let later = sites[1..].iter().map(|site| site.strip_prefix(&file).unwrap_or(site));
    let more = (sites.len() > MOST_CALL_SITES).then_some("…");
    let shown: Vec<&str> = [&*sites[0]].into_iter().chain(later).take(MOST_CALL_SITES).chain(more).collect();
    // A pointer may lead to the callee from only some of the calls through one.
    Some(format!("at {}", shown.join(if details.call_sites.contains_key(callee) { ", " } else { " or " })))
}

fn callees(page: &mut Page, view: &View, id: FunctionId, tally: &Tally) {
    if !view.has_callees() {
        return;
    }
    let range_ns = view.range_ns(id);
    let calls = tally.latency.within(&range_ns.clone().unwrap_or(0..=u64::MAX));
    let callees = tally.callees_within(range_ns.as_ref());
    let (shown, rest) = callees.split_at(callees.len().min(MOST_LINES));
    let mut rows: Vec<_> = shown.iter().map(|(name, time)| (name.to_string(), time.count, time.sum_ns)).collect();
    // Overloads keep their parameters.
    let bare: Vec<String> = rows.iter().map(|(name, ..)| bare_name(name)).collect();
    for ((name, ..), own) in rows.iter_mut().zip(&bare) {
        if bare.iter().filter(|other| *other == own).count() == 1 {
            name.clone_from(own);
        }
    }
    for ((name, ..), (callee, _)) in rows.iter_mut().zip(shown) {
        name.extend(call_sites(view.recording.details(id), callee).map(|sites| format!(" {sites}")));
    }
    if !rest.is_empty() {
        let number = rest.iter().map(|(_, time)| time.count).fold(0, u64::saturating_add);
        let sum_ns = rest.iter().map(|(_, time)| time.sum_ns).fold(0, u64::saturating_add);
        rows.push((format!("({})", plural(rest.len() as u64, "more callee")), number, sum_ns));
    }
    rows.push(("(self)".into(), calls.count, tally.self_ns(range_ns.as_ref())));
    let mut table = Table::new(2, &["calls", "mean", "total", "share"]);
    for &(_, number, sum_ns) in &rows {
        let mean = page.style.latency(sum_ns.checked_div(number));
        table.push([count(number), mean, duration(sum_ns), percent_of(sum_ns, calls.sum_ns)]);
    }
    let heading = view.range.map_or("callee".into(), |range| format!("callee, in calls of {range}"));
    page.gap();
    page.table(&table, &heading, &rows.into_iter().map(|(name, ..)| name).collect::<Vec<_>>());
}
