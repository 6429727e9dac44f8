//! The end of the report: typical calls beside the slow ones, and the stacks that make the difference.

mod tree;
mod verdict;
mod waits;

pub(super) use self::tree::write as write_tree;
pub(crate) use self::tree::{TREE_HEADINGS, tree_lines};
pub(super) use self::verdict::{sentences as verdict, write_next};
use self::waits::place;
pub(super) use self::waits::{queue_sentence, wait_phrase, waker_sentences};
use super::chain::{chain_keeping, is_named};
use super::page::{Page, Table};
use super::report::ReportContext;
use crate::internal::analysis::{Cause, Cohort, ENOUGH_SAMPLES, Explanation, await_chain, has_untraced_waits};
use crate::internal::recording::{Frame, FrameKind, Function, LatencyRange, Note, State, View};
use crate::internal::words::{count, duration, percent, percent_of, plural};

const MOST_FUNCTIONS: usize = 3;
/// A function with less than this share of the worst function's excess time is not explained.
const NOTABLE_EXCESS: f64 = 0.1;

/// The explanations of the functions whose slow calls cost the most, the worst first.
pub(super) fn worst<'a>(context: &ReportContext<'a>) -> Vec<Explanation<'a>> {
    let view = &context.view;
    let mut ranked: Vec<_> =
        context.called.iter().filter_map(|&(id, tally)| Some((id, tally.latency.excess_ns(view.range)?))).collect();
    ranked.sort_by_key(|(_, excess_ns)| std::cmp::Reverse(*excess_ns));
    let worst_ns = ranked.first().map_or(0, |&(_, ns)| ns);
    let notable = ranked.iter().take(MOST_FUNCTIONS).filter(|(_, ns)| *ns as f64 >= NOTABLE_EXCESS * worst_ns as f64);
    let explanations = notable.filter(|_| has_samples(view)).filter_map(|&(id, _)| Explanation::new(view, id));
    explanations.enumerate().filter(|(rank, it)| *rank == 0 || it.slow.samples > 0).map(|(_, it)| it).collect()
}

fn has_samples(view: &View) -> bool {
    view.recording.about().sample_hz > 0 || view.period.off_cpu
}

pub(super) fn write(page: &mut Page, context: &ReportContext, worst: &[Explanation]) {
    let view = &context.view;
    if !has_samples(view) {
        return;
    }
    if let (Some(_), None, Some(&(id, _))) = (view.group(), view.range, context.called.first()) {
        // A group can be slow in every call, which a comparison of its own calls would not show.
        let all = View { range: Some(LatencyRange::default()), ..*view };
        Explanation::new(&all, id).iter().for_each(|explanation| explain(page, context, &all, explanation));
    }
    if let Some(range) = view.range.filter(|_| worst.is_empty() && !context.called.is_empty()) {
        page.gap();
        page.line(&format!("No call's latency is in {range}."));
    }
    worst.iter().for_each(|explanation| explain(page, context, view, explanation));
}

/// `slowest`, or `slowest 4%`.
fn slow_label(view: &View, Explanation { function, slow, .. }: &Explanation) -> String {
    match slow.calls.count {
        1 => "slowest".into(),
        number => {
            format!("slowest {}", percent_of(number, view.period.tally(*function).latency.count()).replace(".0%", "%"))
        }
    }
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
            let label = slow_label(view, explanation);
            let from_ns = (*slow.range_ns.start()).max(latency.min_ns().unwrap_or(0));
            (format!("Why {name} is slow"), format!("{label}, from {}", duration(from_ns)))
        }
    };
    page.gap();
    page.paragraph("", &title);
    cohorts(page, view, [typical, slow], &["typical".into(), label]);
    for cause in causes {
        page.gap();
        write_cause(page, cause, explanation.sentences(view, cause));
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

fn write_cause(page: &mut Page, cause: &Cause, (summary, location): (String, Vec<String>)) {
    page.paragraph(&format!("  {:>4}  ", percent(cause.share)), &summary);
    location.iter().for_each(|sentence| page.paragraph("        ", sentence));
}

/// A sentence on what a cause costs; and sentences on its stack, and on the chain of those who end its wait.
pub fn cause_sentences(view: &View, cause: &Cause) -> (String, Vec<String>) {
    sentences(view, cause, &[])
}

impl Explanation<'_> {
    /// Like [`cause_sentences`], with a stack that keeps what tells the cause from the others.
    pub(crate) fn sentences(&self, view: &View, cause: &Cause) -> (String, Vec<String>) {
        let telling: Vec<_> = self.causes.iter().filter_map(|other| first_difference(cause, other)).collect();
        sentences(view, cause, &telling)
    }
}

/// The first frame of a cause's stack that the other's does not have: the first that has a name, if one does.
fn first_difference<'a>(cause: &Cause<'a>, other: &Cause) -> Option<&'a Frame> {
    let is_own =
        |frame: &&Frame| frame.kind != FrameKind::Kernel && other.stack().iter().all(|(it, _)| it.name != frame.name);
    let mut own = cause.stack().iter().map(|&(frame, _)| frame).filter(is_own);
    own.clone().find(|frame| is_named(frame)).or(own.next())
}

/// Says where an async call is suspended, if the stack is one of awaits.
fn awaits(view: &View, frames: &[&Frame]) -> Option<String> {
    let is_row = |frame: &Frame| view.recording.functions().iter().any(|it| it.is_async() && it.name == frame.name);
    frames.first().filter(|frame| frame.symbol.is_none() && is_row(frame))?;
    let chain = await_chain(frames);
    Some(if chain.is_empty() { "at other awaits".into() } else { format!("at {chain}") })
}

/// The words with which the report begins a cause. They say more than its state does of an await or a goroutine's wait.
pub(crate) fn cause_state(view: &View, cause: &Cause) -> &'static str {
    state_phrase(cause, awaits(view, &cause.stack_frames()).is_some())
}

fn state_phrase(cause: &Cause, is_suspended: bool) -> &'static str {
    if is_suspended { "suspended" } else { wait_phrase(cause.state, cause.notes().go_wait) }
}

fn sentences(view: &View, cause: &Cause, telling: &[&Frame]) -> (String, Vec<String>) {
    let notes = cause.notes();
    let typical = if cause.typical_ns == 0 { "none seen".into() } else { duration(cause.typical_ns) };
    let awaits = awaits(view, &cause.stack_frames());
    let state = state_phrase(cause, awaits.is_some());
    let summary = format!("{state}: {} a call (typical: {typical})", duration(cause.slow_ns));
    if let Some(awaits) = awaits {
        return (summary, vec![awaits]);
    }
    let mut location = vec![match (chain_keeping(cause.stack(), telling), cause.is_remainder) {
        (stack, _) if stack.is_empty() => "in many different stacks".into(),
        (stack, true) => format!("elsewhere in {stack}"),
        (stack, false) => stack,
    }];
    if let (State::Blocked(kind), Some((waker, share))) = (cause.state, cause.waker) {
        let ends = cause.chain_ends();
        location.extend(waker_sentences(view.recording, kind, waker, [share, ends.first().map_or(1.0, |end| end.2)]));
        location.extend(ends.iter().skip(1).filter_map(|(state, moment, share)| {
            let doing = wait_phrase((*state)?, moment.go_wait);
            Some(format!("for {} of the wait, the last waker was instead {doing}{}", percent(*share), place(moment)))
        }));
    }
    let behind = cause.frames.iter().find(|(frame, _)| matches!(Note::of(frame), Some(Note::Behind(_))));
    location.extend(behind.and_then(|&(_, share)| queue_sentence(&notes, share)));
    (summary, location)
}
