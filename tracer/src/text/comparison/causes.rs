//! The part of `funclat diff` that says where the extra time went.

use crate::internal::analysis::{ChangedCause, ExtraTime};
use crate::internal::recording::{LatencyRange, Recording, State, View, Weight};
use crate::internal::text::page::Page;
use crate::internal::text::{amount, cause_sentences, cause_state};
use crate::internal::words::{duration, rate};

const MOST_CAUSES: usize = 6;
/// As a share of the listed changes.
const SMALLEST_REST: f64 = 0.02;

/// `+1.25ms` or `-812B`.
pub(super) fn signed(weight: Weight, change: f64) -> String {
    match change.abs().round() as u64 {
        0 => "0".into(),
        size => format!("{}{}", if change < 0.0 { '-' } else { '+' }, amount(weight, size)),
    }
}

pub(super) fn extra_time(page: &mut Page, recordings: [&Recording; 2], name: &str, extra: &ExtraTime) {
    let [before_ns, after_ns] = extra.mean_ns;
    let calls = match extra.range {
        None => format!("The mean call of {name}"),
        Some(LatencyRange::TAIL) => format!("Among the slowest 1%, the mean call of {name}"),
        Some(LatencyRange::TYPICAL) => format!("A typical call of {name}"),
        Some(range) => format!("In {range}, the mean call of {name}"),
    };
    let (size, direction) =
        (duration(before_ns.abs_diff(after_ns)), if after_ns < before_ns { "less" } else { "longer" });
    let summary = format!("{calls} takes {size} {direction}, from {} to {}.", duration(before_ns), duration(after_ns));
    let is_split = recordings.iter().all(|recording| recording.total().off_cpu);
    let ending = match extra.causes.is_empty() && extra.unsampled_ns.is_none() {
        false => "The difference is here:",
        true if !is_split && recordings.iter().any(|recording| recording.about().sample_hz == 0) => {
            "To see where, record both with --off-cpu and without --hz 0."
        }
        true => "No stack stands out: the change is spread thin, or there are too few samples.",
    };
    page.gap();
    page.paragraph("", &format!("{summary} {ending}"));
    let mut unsampled = extra.unsampled_ns;
    let write_unsampled = |page: &mut Page, ns: [u64; 2]| {
        let (state, advice) = match is_split {
            true => ("away from its thread", "a parked fiber or goroutine has no stack to sample"),
            false => ("off the CPU", "record both with --off-cpu to see where it waits"),
        };
        write_cost(page, Weight::Wall, ns, &format!("{state}: "), "");
        page.paragraph(INDENT, advice);
    };
    for cause in extra.causes.iter().take(MOST_CAUSES) {
        let larger = unsampled.take_if(|[before, after]| before.abs_diff(*after) as f64 > cause.change().abs());
        larger.into_iter().for_each(|ns| write_unsampled(page, ns));
        write_cause(page, recordings, Weight::Wall, cause, " a call");
    }
    unsampled.into_iter().for_each(|ns| write_unsampled(page, ns));
    let change = |[before, after]: [u64; 2]| after as f64 - before as f64;
    let listed = extra.causes.iter().take(MOST_CAUSES).map(ChangedCause::amounts).chain(extra.unsampled_ns);
    write_rest(page, Weight::Wall, change(extra.mean_ns), listed.map(change).collect());
}

pub(super) fn write_causes(
    page: &mut Page,
    recordings: [&Recording; 2],
    weight: Weight,
    causes: &[ChangedCause],
    all: f64,
) {
    let shown = &causes[..causes.len().min(MOST_CAUSES)];
    shown.iter().for_each(|cause| write_cause(page, recordings, weight, cause, ""));
    write_rest(page, weight, all, shown.iter().map(ChangedCause::change).collect());
}

/// Gives what the listed changes leave of `all`, unless that is next to nothing.
fn write_rest(page: &mut Page, weight: Weight, all: f64, listed: Vec<f64>) {
    let rest = all - listed.iter().sum::<f64>();
    if !listed.is_empty() && rest.abs() >= SMALLEST_REST * listed.iter().map(|change| change.abs()).sum::<f64>() {
        page.gap();
        page.line(&format!("{:>10}  in smaller changes", signed(weight, rest)));
    }
}

/// As wide as the lead of [`write_cost`].
const INDENT: &str = "            ";

fn write_cost(page: &mut Page, weight: Weight, [before, after]: [u64; 2], state: &str, more: &str) {
    let costs = match [before, after].map(|it| amount(weight, it)) {
        [_, after] if before == 0 => format!("{after}, and none seen before"),
        [before, _] if after == 0 => format!("none seen, and {before} before"),
        [before, after] => format!("from {before} to {after}"),
    };
    page.gap();
    page.paragraph(
        &format!("{:>10}  ", signed(weight, after as f64 - before as f64)),
        &format!("{state}{costs}{more}"),
    );
}

/// `per` completes the number of waits: nothing, or ` a call`.
fn write_cause(page: &mut Page, recordings: [&Recording; 2], weight: Weight, changed: &ChangedCause, per: &str) {
    let cause = &changed.cause;
    let has_states = matches!(weight, Weight::Wall | Weight::OffCpu | Weight::Block);
    let view = View::of(recordings[changed.side]);
    let state = if has_states { format!("{}: ", cause_state(&view, cause)) } else { String::new() };
    // The counts tell "it waits more often" from "each wait is longer".
    let event = weight.event().or(matches!(cause.state, State::Blocked(_)).then_some("wait"));
    let counts = event.filter(|_| changed.events.iter().all(|events| *events > 0.0)).map(|event| {
        let [before, after] = changed.events.map(rate);
        format!(", and from {before} to {after} {event}s{per}")
    });
    write_cost(page, weight, changed.amounts(), &state, &counts.unwrap_or_default());
    if cause.state != State::RunQueue {
        let (_, location) = cause_sentences(&view, cause);
        location.iter().for_each(|sentence| page.paragraph(INDENT, sentence));
    }
}
