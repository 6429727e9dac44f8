//! What a reader must know before trusting the table: what it leaves out, and what the probes did to it.

use super::page::{Page, Table};
use super::report::ReportContext;
use super::value_notes;
use crate::internal::names::bare_name;
use crate::internal::recording::{CallKind, Function, FunctionDetails, FunctionId, Losses, Recording, Tally, View};
use crate::internal::words::{count, duration, percent, percent_of, plural};

/// How many names or notes of one kind are spelled out.
const FEW: usize = 3;
const MOST_UNTIMED_ROWS: usize = 10;
/// Single-stepping that costs a smaller share of one CPU is not worth a change of options.
const NOTABLE_STEPPING: f64 = 0.01;
/// Nested probes that take a smaller share of a function's time are not mentioned.
const NOTABLE_NESTING: f64 = 0.01;

pub(crate) const UNWOUND_SPAN: &str = "began, but never reached its end";
pub(crate) const UNWOUND_ASYNC: &str = "dropped before it completed, or left by a panic";
const VANISHED: &str = "an inlined call is not seen if the optimizer removed it, or merged it whole with other code";

/// Whether the probes make up a third or more of the median call.
pub fn is_near_floor(function: &Function, tally: &Tally) -> bool {
    tally.latency.percentile(50.0).is_some_and(|median_ns| median_ns < function.floor_ns.saturating_mul(3))
}

/// A phrase for each kind of loss that happened.
pub fn losses(losses: &Losses) -> Vec<String> {
    let dropped = [(losses.samples, "stack sample"), (losses.events, "event")];
    let dropped = dropped.into_iter().filter(|(number, _)| *number > 0);
    let dropped = dropped.map(|(number, noun)| format!("{} that did not fit in the buffer", plural(number, noun)));
    dropped.chain(losses.causes.iter().map(|(cause, number)| counted(*number, cause))).collect()
}

/// A cause is recorded in the plural, with its noun first or second, and scripts know it by that wording.
fn counted(number: u64, cause: &str) -> String {
    const SINGULARS: [(&str, &str); 7] = [
        ("s and waits of threads ", "s or wait of a thread "),
        ("s ", " "),
        (" that were ", " that was "),
        (" and are ", " and is "),
        (" which are ", " which is "),
        (" they ", " it "),
        (" their ", " its "),
    ];
    // For the causes whose recorded wording gives none, by how that ends.
    const ADVICE: [(&str, &str); 3] = [
        ("no room among the threads", " (raise --max-open-calls)"),
        ("timings that found no room", " (raise --max-open-calls)"),
        ("no room among the histogram buckets", " (trace fewer functions, or leave out --by)"),
    ];
    let advice = ADVICE.iter().find(|(ending, _)| cause.ends_with(ending)).map_or("", |(_, advice)| advice);
    let singulars = SINGULARS.iter().filter(|_| number == 1);
    let cause = singulars.fold(cause.to_owned(), |cause, (many, one)| cause.replacen(many, one, 1));
    format!("{} {cause}{advice}", count(number))
}

/// For formats that show timed calls alone: a sentence for each kind of thing that they leave out.
pub fn omissions(view: &View) -> Vec<String> {
    let total = |count: fn(&Tally) -> u64| view.period.tallies().values().map(count).fold(0, u64::saturating_add);
    let untimed = [(total(|tally| tally.unwound), "unwound"), (total(|tally| tally.lost), "lost")];
    let untimed = untimed.into_iter().filter(|(number, _)| *number > 0);
    let untimed = untimed.map(|(number, outcome)| format!("not timed: {} {outcome}", plural(number, "call")));
    let lost = losses(&view.period.losses).into_iter().map(|loss| format!("lost: {loss}"));
    let values = value_notes(view).into_iter().map(|(label, note)| format!("{}: {note}", label.to_lowercase()));
    let partial = (0..)
        .zip(view.recording.functions())
        .filter_map(|(id, function)| Some(format!("{} {}", bare_name(&function.name), instances(view.recording, id)?)));
    let vanished = view.recording.functions().iter().any(Function::is_inlined).then(|| VANISHED.to_owned());
    untimed.chain(lost).chain(budget(view)).chain(values).chain(partial.take(FEW)).chain(vanished).collect()
}

/// What follows a function's name to say which of its inlined instances its row lacks.
pub(crate) fn instances(recording: &Recording, id: FunctionId) -> Option<String> {
    let FunctionDetails { kind, instances, skipped_instances, .. } = *recording.details(id);
    let function = recording.function(id);
    let is_other_row = |other: &Function| other.is_inlined() && bare_name(&other.name) == bare_name(&function.name);
    match kind {
        CallKind::Inlined | CallKind::Async if skipped_instances > 0 => Some(format!(
            "lacks the calls of {skipped_instances} of its {}, which can't be timed",
            plural(instances.into(), "instance")
        )),
        CallKind::Function if function.reason.ends_with(Function::TIMES_POLLS) => {
            Some("times each poll; the async function's own name times whole calls".to_owned())
        }
        CallKind::Function if instances > 0 && !recording.functions().iter().any(is_other_row) => Some(format!(
            "is also inlined in {}, whose calls it lacks; --inlined times those",
            plural(instances.into(), "place")
        )),
        _ => None,
    }
}

/// A sentence on the stacks that were folded, if any were.
pub(crate) fn folding(view: &View) -> Option<String> {
    let share = percent(view.folded_share()?);
    Some(format!(
        "{share} of the stacks' weight has [folded] in place of its last frames, thread or waker: to bound memory, \
         light stacks were folded into their callers, with no weight lost"
    ))
}

fn budget(view: &View) -> Option<String> {
    let duty = view.period.losses.duty?;
    let longest = match duty.longest_ns {
        Some(ns) => format!("counts are of that part alone, and a call longer than {} may be lost", duration(ns)),
        None if duty.off_ns > 0 => "counts are of that part alone".to_owned(),
        None => "calls of any length were timed".to_owned(),
    };
    Some(format!("coverage was {}: {longest}", percent(duty.coverage())))
}

pub(super) fn write(page: &mut Page, context: &ReportContext) {
    untimed_calls(page, context);
    page.gap();
    never_called(page, context);
    partly_timed(page, context);
    skipped(page, &context.view);
    for (label, note) in value_notes(&context.view) {
        page.paragraph(&format!("{label}: "), &format!("{note}."));
    }
    let lost = losses(&context.view.period.losses);
    if !lost.is_empty() {
        page.paragraph("Lost: ", &format!("{}.", lost.join("; ")));
    }
    folding(&context.view).iter().for_each(|folding| page.paragraph("Folded: ", &format!("{folding}.")));
    if let Some(budget) = budget(&context.view) {
        let is_gap = context.view.period.losses.duty.is_some_and(|duty| duty.off_ns > 0 && duty.longest_ns.is_none());
        page.paragraph(if is_gap { "Gaps: " } else { "Budget: " }, &format!("{budget}."));
    }
    probes(page, context);
    nesting(page, context);
    stepping(page, context);
}

/// Calls that are not in the table, or are in it only in part.
fn untimed_calls(page: &mut Page, context: &ReportContext) {
    type Column = (&'static str, fn(&Tally) -> u64, &'static str);
    const COLUMNS: [Column; 4] = [
        ("unwound", |tally| tally.unwound, "left by exception, panic, longjmp, exec or thread exit"),
        ("in flight", |tally| tally.in_flight, "still running"),
        ("lost", |tally| tally.lost, "entered, but not timed"),
        ("truncated", |tally| tally.truncated, "timed only up to a tail jump"),
    ];
    let mut rows: Vec<_> =
        context.called.iter().filter(|(_, tally)| COLUMNS.iter().any(|column| column.1(tally) > 0)).collect();
    if rows.is_empty() {
        return;
    }
    rows.sort_by_key(|(_, tally)| std::cmp::Reverse((tally.lost, tally.unwound)));
    let columns: Vec<_> = COLUMNS.iter().filter(|column| rows.iter().any(|(_, tally)| column.1(tally) > 0)).collect();
    let headings: Vec<_> = ["entered", "timed"].into_iter().chain(columns.iter().map(|column| column.0)).collect();
    let mut table = Table::new(0, &headings);
    let mut push = |tally: &Tally| {
        let counts =
            [tally.entered, tally.latency.count()].into_iter().chain(columns.iter().map(|column| column.1(tally)));
        table.push(counts.map(count));
    };
    let (shown, rest) = rows.split_at(rows.len().min(MOST_UNTIMED_ROWS));
    shown.iter().for_each(|(_, tally)| push(tally));
    if !rest.is_empty() {
        let mut others = Tally::default();
        rest.iter().for_each(|(_, tally)| others.merge(tally));
        push(&others);
    }
    let ids: Vec<_> = shown.iter().map(|(id, _)| *id).collect();
    let mut names = context.names_of(&ids, table.room(page.style).min(40));
    names.push(plural(rest.len() as u64, "other"));
    page.gap();
    page.table(&table, "not timed in full", &names[..shown.len() + usize::from(!rest.is_empty())]);
    let has_unwound =
        |kind| rows.iter().any(|(id, tally)| tally.unwound > 0 && context.view.recording.kind(*id) == kind);
    if has_unwound(CallKind::Span) {
        page.line(&format!("  unwound span: {UNWOUND_SPAN}"));
    }
    if has_unwound(CallKind::Async) {
        page.line(&format!("  unwound async call: {UNWOUND_ASYNC}"));
    }
    for (heading, _, meaning) in columns
        .iter()
        .filter(|it| it.0 != "unwound" || has_unwound(CallKind::Function) || has_unwound(CallKind::Inlined))
    {
        page.line(&format!("  {heading}: {meaning}"));
    }
    for id in ids {
        let places = context.view.period.futures(id).and_then(super::awaits::cancellations);
        places
            .iter()
            .for_each(|places| page.paragraph("  ", &format!("{} was cancelled: {places}.", context.name(id))));
    }
}

fn never_called(page: &mut Page, context: &ReportContext) {
    let View { recording, period, .. } = context.view;
    let ids = (0..).take(recording.functions().len());
    let (filtered, idle): (Vec<FunctionId>, Vec<FunctionId>) =
        ids.filter(|&id| period.tally(id).is_idle()).partition(|&id| period.filtered(id) > 0);
    let lead = if context.called.is_empty() { "No calls to " } else { "Not called: " };
    let leads = match context.view.group() {
        Some(_) => ["No calls in this group: "; 2],
        None => [lead, "No call passed --where: "],
    };
    for (lead, ids) in leads.into_iter().zip([idle, filtered]).filter(|(_, ids)| !ids.is_empty()) {
        let names = context.names_of(&ids[..ids.len().min(FEW)], 40).join(", ");
        page.paragraph("", &format!("{lead}{names}{}.", and_more(ids.len())));
    }
}

fn and_more(total: usize) -> String {
    if total > FEW { format!(" and {} more", count((total - FEW) as u64)) } else { String::new() }
}

fn partly_timed(page: &mut Page, context: &ReportContext) {
    let recording = context.view.recording;
    let idle = (0..).take(recording.functions().len()).filter(|&id| context.view.period.tally(id).is_idle());
    let ids = context.called.iter().map(|&(id, _)| id).chain(idle);
    let mut notes = ids.filter_map(|id| Some((id, instances(recording, id)?)));
    for (id, note) in notes.by_ref().take(FEW) {
        page.paragraph("", &format!("{} {note}.", context.names_of(&[id], 40)[0]));
    }
    if notes.next().is_some() {
        page.paragraph("", "More rows lack inlined calls; `funclat list` shows their instances.");
    }
    if recording.functions().iter().any(Function::is_inlined) {
        page.paragraph("Note: ", &format!("{VANISHED}."));
    }
}

fn skipped(page: &mut Page, view: &View) {
    let skipped = view.recording.skipped();
    if !skipped.is_empty() && view.period.start_ns == view.recording.total().start_ns {
        let phrases = skipped.iter().take(FEW).map(|it| format!("{} ({})", bare_name(&it.name), it.reason));
        page.paragraph(
            "",
            &format!("Not traced: {}{}.", phrases.collect::<Vec<_>>().join(", "), and_more(skipped.len())),
        );
    }
}

fn probes(page: &mut Page, context: &ReportContext) {
    let View { recording, period, .. } = context.view;
    let floors = context.called.iter().map(|(id, _)| recording.function(*id).floor_ns);
    let (Some(lowest), Some(highest)) = (floors.clone().min(), floors.max()) else { return };
    let floor = match (duration(lowest), duration(highest)) {
        (lowest, highest) if lowest == highest => lowest,
        (lowest, highest) => format!("{lowest} to {highest}"),
    };
    let cost_ns = recording.probe_cost_ns(period);
    let (cost, share) = (duration(cost_ns), percent_of(cost_ns, period.duration_ns()));
    page.paragraph(
        "",
        &format!("Probe floor: {floor}, included above. Probes cost the target at least {cost}, {share} of a CPU."),
    );
    if context.called.iter().any(|&(id, tally)| is_near_floor(recording.function(id), tally)) {
        page.paragraph("~ ", "Near the floor: a third or more of the median call is the probes' own time.");
    }
}

fn nesting(page: &mut Page, context: &ReportContext) {
    let share = |tally: &Tally| (tally.nested_probe_ns as f64 / tally.latency.sum_ns().max(1) as f64).min(1.0);
    let outer: Vec<_> = context.called.iter().filter(|(_, tally)| share(tally) >= NOTABLE_NESTING).collect();
    let describe = |&&(id, tally): &&(FunctionId, &Tally)| {
        let per_call = duration(tally.nested_probe_ns / tally.latency.count().max(1));
        format!("{} of {} ({per_call} a call)", percent(share(tally)), context.name(id))
    };
    if !outer.is_empty() {
        let phrases = outer.iter().take(FEW).map(describe).collect::<Vec<_>>().join(", ");
        page.paragraph("", &format!("The probes of nested traced calls are about {phrases}{}.", and_more(outer.len())));
    }
}

fn stepping(page: &mut Page, context: &ReportContext) {
    let View { recording, period, .. } = context.view;
    let share = |&(id, tally): &(FunctionId, &Tally)| {
        (id, tally.entered as f64 * recording.function(id).stepping_ns as f64 / period.duration_ns().max(1) as f64)
    };
    let mut costly: Vec<_> = context.called.iter().map(share).filter(|(_, share)| *share >= NOTABLE_STEPPING).collect();
    costly.sort_by(|left, right| right.1.total_cmp(&left.1));
    for &(id, share) in costly.iter().take(FEW) {
        let function = recording.function(id);
        let (name, cost) = (context.name(id), duration(function.stepping_ns));
        let mut note = format!("{name} pays {cost} a call for single-stepping, {} of a CPU.", percent(share));
        if let Some(risk) = &function.uretprobe_risk {
            note += &format!(" --exit uretprobe would cost less, at a risk: {}.", risk.trim_end_matches('.'));
        }
        page.paragraph("", &note);
    }
}

#[test]
fn a_single_loss_reads_in_the_singular() {
    let cases = [
        (
            1,
            Losses::EARLIER_CALLS,
            "1 return with no open call, as when the call began before the trace or before a fork",
        ),
        (2, "callee timings that found no room", "2 callee timings that found no room (raise --max-open-calls)"),
        (1, "callee timings that found no room", "1 callee timing that found no room (raise --max-open-calls)"),
        (1, "samples and waits of threads that found no room", "1 sample or wait of a thread that found no room"),
        (1, "chains of calls that were too long to their end", "1 chain of calls that was too long to its end"),
    ];
    cases.into_iter().for_each(|(number, cause, shown)| assert_eq!(counted(number, cause), shown));
}
