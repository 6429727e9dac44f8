//! The end of the report: typical calls beside the slow ones, and the stacks that make the difference.

use super::chain::{chain, chain_end};
use super::page::{Page, Table};
use super::report::ReportContext;
use crate::internal::analysis::{
    Cause, Cohort, ENOUGH_SAMPLES, Explanation, NEARLY_ALL, await_chain, has_untraced_waits, state_phrase,
};
use crate::internal::recording::{Frame, Function, LatencyRange, State, Tally, View, WaitKind};
use crate::internal::words::{count, duration, percent, percent_of, plural};

const MOST_FUNCTIONS: usize = 3;
/// A function with less than this share of the worst function's excess time is not explained.
const NOTABLE_EXCESS: f64 = 0.1;

pub(super) fn write(page: &mut Page, context: &ReportContext) {
    let view = &context.view;
    if view.recording.about().sample_hz == 0 && !view.period.off_cpu {
        return;
    }
    if let (Some(_), None, Some(&(id, _))) = (view.group(), view.range, context.called.first()) {
        // A group can be slow in every call, which a comparison of its own calls would not show.
        let all = View { range: Some(LatencyRange::default()), ..*view };
        Explanation::new(&all, id).iter().for_each(|explanation| explain(page, context, &all, explanation));
    }
    let mut ranked: Vec<_> =
        context.called.iter().filter_map(|&(id, tally)| Some((id, excess_ns(view, tally)?))).collect();
    ranked.sort_by_key(|(_, excess_ns)| std::cmp::Reverse(*excess_ns));
    let Some(&(_, worst_ns)) = ranked.first() else {
        if let Some(range) = view.range.filter(|_| !context.called.is_empty()) {
            page.gap();
            page.line(&format!("No call's latency is in {range}."));
        }
        return;
    };
    let notable = ranked.iter().take(MOST_FUNCTIONS).filter(|(_, ns)| *ns as f64 >= NOTABLE_EXCESS * worst_ns as f64);
    for (rank, explanation) in notable.filter_map(|&(id, _)| Explanation::new(view, id)).enumerate() {
        if rank == 0 || explanation.slow.samples > 0 {
            explain(page, context, view, &explanation);
        }
    }
}

/// How much longer the slow calls take than as many median calls. With `--range`, which may pick fast calls, it is
/// their whole time.
fn excess_ns(view: &View, tally: &Tally) -> Option<u64> {
    let slow = tally.latency.within(&view.range.unwrap_or(LatencyRange::TAIL).resolve(&tally.latency));
    let typical_ns = if view.range.is_some() { 0 } else { tally.latency.percentile(50.0)? };
    (slow.count > 0).then(|| slow.sum_ns.saturating_sub(slow.count.saturating_mul(typical_ns)))
}

fn explain(page: &mut Page, context: &ReportContext, view: &View, explanation: &Explanation) {
    let Explanation { function, slow, typical, causes } = explanation;
    let name = context.name(*function);
    let latency = &view.period.tally(*function).latency;
    let (title, label) = match view.range {
        Some(range) if range == LatencyRange::default() => {
            (format!("Where these calls of {name} spend their time"), "all".into())
        }
        Some(range) => (format!("Where calls of {name} in {range} spend their time"), range.to_string()),
        None => {
            let label = match slow.calls.count {
                1 => "slowest".into(),
                number => format!("slowest {}", percent_of(number, latency.count()).replace(".0%", "%")),
            };
            let from_ns = (*slow.range_ns.start()).max(latency.min_ns().unwrap_or(0));
            (format!("Why {name} is slow"), format!("{label}, from {}", duration(from_ns)))
        }
    };
    page.gap();
    page.paragraph("", &title);
    cohorts(page, view, [typical, slow], &["typical".into(), label]);
    for cause in causes {
        page.gap();
        write_cause(page, view, cause);
    }
    page.gap();
    let mut closing = match slow.samples {
        0 => "No sample fell in these calls: trace for longer, or raise --hz.".into(),
        samples @ ..ENOUGH_SAMPLES => {
            format!("This rests on {}, too few to trust: trace for longer, or raise --hz.", plural(samples, "sample"))
        }
        samples => format!("This rests on {}.", plural(samples, "sample")),
    };
    if view.recording.function(*function).reason == Function::PAIRED_BY_KEY {
        closing =
            "A span that --key pairs belongs to no thread, so it has no stacks, and its waits are unknown.".into();
    } else if has_untraced_waits(view.period, slow) {
        closing += " --off-cpu shows where they wait.";
    }
    page.paragraph("  ", &closing);
}

fn cohorts(page: &mut Page, view: &View, cohorts: [&Cohort; 2], labels: &[String]) {
    let has_unknown = cohorts.iter().any(|cohort| cohort.calls.unknown_ns > 0);
    let parts: &[&str] = match view.period.off_cpu {
        true => &["on CPU", "run queue", "blocked", "unknown"][..3 + usize::from(has_unknown)],
        false => &["samples"],
    };
    let mut table = Table::new(2, &[&["calls", "mean"], parts].concat());
    for Cohort { calls, samples, .. } in cohorts {
        let (split, mean) = (calls.split(), |ns: u64| page.style.latency(ns.checked_div(calls.count)));
        let mut cells = vec![count(calls.count), mean(calls.sum_ns)];
        match view.period.off_cpu {
            true => cells.extend([split.on_cpu_ns, split.runqueue_ns, split.blocked_ns, split.unknown_ns].map(mean)),
            false => cells.push(count(*samples)),
        }
        table.push(cells);
    }
    page.table(&table, "", labels);
}

fn write_cause(page: &mut Page, view: &View, cause: &Cause) {
    let (summary, location) = cause_sentences(view, cause);
    page.paragraph(&format!("  {:>4}  ", percent(cause.share)), &summary);
    location.iter().for_each(|sentence| page.paragraph("        ", sentence));
}

/// A sentence on what a cause costs; and sentences on its stack, and on who ends its wait.
pub fn cause_sentences(view: &View, cause: &Cause) -> (String, Vec<String>) {
    let typical = if cause.typical_ns == 0 { "none seen".into() } else { duration(cause.typical_ns) };
    let frames: Vec<_> = cause.frames.iter().map(|&(frame, _)| frame).collect();
    let is_row = |frame: &Frame| view.recording.functions().iter().any(|it| it.is_async() && it.name == frame.name);
    let is_suspended = frames.first().is_some_and(|frame| frame.symbol.is_none() && is_row(frame));
    let state = if is_suspended { "suspended" } else { state_phrase(cause.state) };
    let summary = format!("{state}: {} a call (typical: {typical})", duration(cause.slow_ns));
    if is_suspended {
        let place = Some(await_chain(&frames)).filter(|chain| !chain.is_empty());
        return (summary, vec![place.map_or("at other awaits".into(), |chain| format!("at {chain}"))]);
    }
    let mut location = vec![match (cause.frames.is_empty(), cause.is_remainder) {
        (true, _) => "in many different stacks".into(),
        (_, true) => format!("elsewhere in {}", chain(&cause.frames)),
        (_, false) => chain(&cause.frames),
    }];
    // A sleep or a disk wait is always ended by the timer or the disk, so its waker is not worth printing.
    let is_informative = matches!(cause.state, State::Blocked(WaitKind::Lock | WaitKind::Network | WaitKind::Other));
    if let Some((waker, share)) = cause.waker.filter(|_| is_informative) {
        let often = if share < NEARLY_ALL { format!(" ({} of the wait)", percent(share)) } else { String::new() };
        let stack = chain_end(view.recording.stack(waker.stack));
        let in_stack = if stack.is_empty() { stack } else { format!(" in {stack}") };
        let who = waker.thread.as_ref().map_or("an interrupt".into(), |thread| format!("thread {thread}"));
        location.push(format!("woken{often} by {who}{in_stack}"));
    }
    (summary, location)
}
