//! The report: a verdict, a table of functions, what qualifies it, the top few in detail, and why their slow calls are slow.

use rustc_hash::{FxHashMap, FxHashSet};

use super::page::{Page, Table};
use super::{Style, calls, detail, explanation, notes, readable_names, restrictions};
use crate::internal::names::bare_name;
use crate::internal::recording::{FunctionId, Latency, Tally, View};
use crate::internal::words::{clock, count, duration, plural, rate};

const MOST_ROWS: usize = 100;

/// What every part of a report needs: the view, and the called functions with their names.
pub(super) struct ReportContext<'a> {
    pub view: View<'a>,
    /// The functions with the most time come first.
    pub called: Vec<(FunctionId, &'a Tally)>,
    /// Each called function's name, short enough for a sentence.
    names: FxHashMap<FunctionId, String>,
}

impl<'a> ReportContext<'a> {
    fn new(view: View<'a>) -> Self {
        let called = view.called();
        let mut context = Self { view, called, names: FxHashMap::default() };
        let ids: Vec<_> = context.called.iter().map(|&(id, _)| id).collect();
        context.names = ids.iter().copied().zip(context.names_of(&ids, 40)).collect();
        context
    }

    /// Names that are distinct from those of all overloads and instances, so that each means the same in every part
    /// of a report and in every interval.
    pub fn names_of(&self, ids: &[FunctionId], width: usize) -> Vec<String> {
        let recording = self.view.recording;
        let mut functions: Vec<_> = ids.iter().map(|&id| recording.function(id)).collect();
        let bare: FxHashSet<String> = functions.iter().map(|function| bare_name(&function.name)).collect();
        let named: FxHashSet<FunctionId> = ids.iter().copied().collect();
        let others = (0..).zip(recording.functions()).filter(|(id, _)| !ids.is_empty() && !named.contains(id));
        functions.extend(others.map(|(_, other)| other).filter(|other| bare.contains(&bare_name(&other.name))));
        let mut names = readable_names(&functions, width);
        names.truncate(ids.len());
        names
    }

    pub fn name(&self, function: FunctionId) -> &str {
        self.names.get(&function).unwrap_or(&self.view.recording.function(function).name)
    }
}

pub fn report(view: &View, style: Style) -> String {
    report_and_verdict(view, style).0
}

/// The report, and on their own the sentences with which it opens.
pub(crate) fn report_and_verdict(view: &View, style: Style) -> (String, Option<String>) {
    let (mut page, context) = (Page::new(style), ReportContext::new(*view));
    heading(&mut page, view);
    let worst = explanation::worst(&context);
    let verdict = explanation::verdict(style, &context, worst.first());
    if let Some(verdict) = &verdict {
        page.gap();
        page.paragraph("", verdict);
    }
    table(&mut page, &context);
    if !view.is_profile() || !view.recording.functions().is_empty() {
        notes::write(&mut page, &context);
    }
    detail::write(&mut page, &context);
    calls::write_slowest(&mut page, &context);
    calls::write_running(&mut page, &context);
    explanation::write(&mut page, &context, &worst);
    explanation::write_tree(&mut page, &context);
    if view.is_profile() {
        super::profile::write(&mut page, view);
    }
    super::lines::write(&mut page, &context);
    explanation::write_next(&mut page, &context, worst.first());
    (page.text.trim_end().to_owned() + "\n", verdict)
}

fn heading(page: &mut Page, view: &View) {
    let (about, period) = (view.recording.about(), view.period);
    if page.style.timestamp {
        page.line(&clock(view.unix_ns(period.end_ns), "%H:%M:%S"));
    }
    let mut heading = format!("{}, for {}", about.target, duration(period.duration_ns()));
    if period.start_ns >= 1_000_000 {
        heading += &format!(" from {}", duration(period.start_ns));
    }
    heading.extend(restrictions(view).iter().map(|restriction| format!(", {restriction}")));
    page.paragraph("", &heading);
}

pub(super) const LATENCY_HEADINGS: [&str; 6] = ["p50", "p90", "p99", "p99.9", "max", "total"];

pub(super) fn latency_cells(latency: &Latency, style: Style) -> impl Iterator<Item = String> {
    let percentiles =
        [50.0, 90.0, 99.0, 99.9, 100.0].into_iter().map(move |percent| style.latency(latency.percentile(percent)));
    percentiles.chain([duration(latency.sum_ns())])
}

fn table(page: &mut Page, context: &ReportContext) {
    let View { recording, period, .. } = context.view;
    let (shown, rest) = context.called.split_at(context.called.len().min(MOST_ROWS));
    if shown.is_empty() {
        return;
    }
    let mut table = Table::new(0, &[&["calls", "/s"][..], &LATENCY_HEADINGS].concat());
    for &(id, tally) in shown {
        let calls = [count(tally.latency.count()), recording.rate(id, period).map_or("-".into(), rate)];
        table.push(calls.into_iter().chain(latency_cells(&tally.latency, page.style)));
    }
    let ids: Vec<_> = shown.iter().map(|&(id, _)| id).collect();
    let flags: Vec<bool> =
        shown.iter().map(|&(id, tally)| notes::is_near_floor(recording.function(id), tally)).collect();
    let mut names =
        context.names_of(&ids, table.room(page.style).saturating_sub(2 * usize::from(flags.contains(&true))));
    names.iter_mut().zip(flags).filter(|(_, is_flagged)| *is_flagged).for_each(|(name, _)| name.push_str(" ~"));
    page.gap();
    page.table(&table, recording.noun(ids), &names);
    if !rest.is_empty() {
        let calls = rest.iter().map(|(_, tally)| tally.latency.count()).fold(0, u64::saturating_add);
        let (functions, calls) = (plural(rest.len() as u64, "more function"), plural(calls, "call"));
        page.paragraph("", &format!("and {functions} with {calls}; --format csv lists every one"));
    }
}
