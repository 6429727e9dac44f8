//! The top line: the target, the time, what tracing costs, and what it lost.

use super::Scene;
use super::canvas::{Canvas, elapsed, moment, width_of};
use crate::internal::recording::Losses;
use crate::internal::text::key;
use crate::internal::tui::state::Window;
use crate::internal::tui::theme::{BADGE, FAINT, PLAIN, STRONG, WARNING};
use crate::internal::tui::trace::Stage;
use crate::internal::words::{count, duration, percent, percent_of};

const NARROWEST_TARGET: u16 = 12;

pub fn draw(scene: &Scene, canvas: &mut Canvas) {
    let (recording, period, totals) = (scene.recording(), scene.period(), &scene.model.totals);
    let stage = match scene.trace.stage {
        _ if scene.state.is_paused => " PAUSED ",
        Stage::Live => " funclat ",
        Stage::Ended => " ENDED ",
        Stage::Recorded => " RECORDING ",
    };
    let start = canvas.write(0, 0, stage, BADGE) + 1;

    let losses = &recording.total().losses;
    let causes = losses
        .causes
        .iter()
        .filter(|(cause, _)| ![Losses::EARLIER_CALLS, Losses::EARLIER_POLLS].contains(&&***cause))
        .map(|(_, number)| *number);
    let lost = [totals.lost_calls, losses.samples, losses.events].into_iter().chain(causes);
    let lost = lost.fold(0, u64::saturating_add);
    let since_ns = recording.total().start_ns;
    let window = match &scene.state.window {
        Window::Total => (since_ns >= 1_000_000).then(|| format!("since {}", moment(since_ns))),
        Window::LastSeconds(seconds) => Some(format!("last {seconds}s")),
        Window::Between(time_ns) if time_ns.end == u64::MAX => Some(format!("since {}", moment(period.start_ns))),
        Window::Between(_) => Some(format!("{}..{}", moment(period.start_ns), moment(period.end_ns))),
    };
    // Facts are placed from the right until the room runs out, so the most important come first.
    let facts = [
        (lost > 0).then(|| (format!("lost {} (i)", count(lost)), WARNING)),
        period.losses.duty.map(|duty| {
            let longest = duty.longest_ns.map(|ns| format!(" ≤{}", duration(ns))).unwrap_or_default();
            (format!("coverage {}{longest}", percent(duty.coverage())), WARNING)
        }),
        window.map(|window| (window, WARNING)),
        (totals.filtered > 0).then(|| (format!("filtered {}", count(totals.filtered)), WARNING)),
        (totals.unreadable > 0).then(|| (format!("unreadable {}", count(totals.unreadable)), WARNING)),
        recording.has_folded().then(|| ("light stacks folded".into(), WARNING)),
        Some((elapsed(scene.trace.now_ns()), PLAIN)),
        (!scene.state.in_profile || totals.probe_cost_ns > 0)
            .then(|| (format!("overhead {} CPU", percent_of(totals.probe_cost_ns, period.duration_ns())), PLAIN)),
        scene.trace.off_cpu_since_ns.filter(|_| !scene.state.in_profile).map(|_| ("off-CPU".into(), PLAIN)),
    ];
    // A group takes the target's place, since every chart is then of its calls alone.
    let group = scene.state.group.as_deref().map(|group| format!("group {}", key(group)));
    let narrowest = group.as_deref().map_or(NARROWEST_TARGET, |group| width_of(group).min(canvas.width / 2));
    let mut end = canvas.width;
    for (fact, style) in facts.into_iter().flatten() {
        if start + narrowest + width_of(&fact) <= end {
            let x = canvas.write_before(end, 0, &fact, style);
            end = canvas.write_before(x, 0, " │ ", FAINT);
        }
    }
    let about = recording.about();
    let under = about.under.as_ref().map(|parent| format!(", inside {parent}")).unwrap_or_default();
    let filter = Some(recording.expressions().filter.join(" && ")).filter(|filter| !filter.is_empty());
    let filter = filter.map(|filter| format!(", where {filter}")).unwrap_or_default();
    match group {
        Some(group) => canvas.write_cut(start..end, 0, &group, WARNING),
        None => canvas.write_cut(start..end, 0, &format!("{}{under}{filter}", about.target), STRONG),
    };
}
