//! The report of a profile: the top functions, their callers and callees, source lines and threads.

mod command;
mod phrases;
mod tables;

#[cfg(test)]
pub(crate) use command::SUBCOMMANDS;
pub use command::{is_subcommand, timing_command};
pub(crate) use phrases::idle_phrase;
pub use phrases::{basis, function_names, source_line};
pub(crate) use tables::wait_site;

use super::page::Page;
use super::{amount, notes, state_phrase};
use crate::internal::analysis::Breakdown;
use crate::internal::recording::{Skipped, View, Weight};
use crate::internal::words::{duration, percent, percent_of, plural};

/// With fewer samples, a share can be off by ten points.
const FEW_SAMPLES: u64 = 100;

pub(super) fn write(page: &mut Page, view: &View) {
    let breakdown = Breakdown::without_idle(view, view.weight());
    let other = [(Weight::Heap, Weight::Allocated), (Weight::Allocated, Weight::Heap)]
        .into_iter()
        .find_map(|(shown, other)| (shown == breakdown.weight).then(|| Breakdown::new(view, other)));
    page.gap();
    [&breakdown].into_iter().chain(&other).for_each(|it| page.paragraph("", &summary(view, it)));
    long_waits(page, &breakdown);
    costs(page, view, &breakdown);
    tables::write(page, view, &breakdown);
    other.iter().for_each(|other| tables::by_own_cost(page, view, other));
    tables::idle_threads(page, view, &breakdown);

    let timed = [&breakdown].into_iter().chain(&other).find(|it| it.all.amount > 0);
    page.gap();
    if breakdown.is_all_idle(view) {
        let left = if breakdown.weight == Weight::Wall { "The target was idle." } else { "Only idle threads waited." };
        return page.paragraph("", &format!("{left} Profile it under load, or see its threads with `funclat stacks`."));
    }
    match timed.map(|it| {
        it.hottest()
            .map(|hottest| timing_command(view.recording, it.weight, &view.recording.frames()[hottest.frame as usize]))
    }) {
        Some(Some(command)) => {
            page.line("To time each call of the hottest function:");
            page.line(&format!("  {command}"));
        }
        Some(None) => {
            page.paragraph("", "None of these can be timed by name: the program's functions are inlined or stripped.")
        }
        None => {}
    }
}

/// A sentence or two on the profile's total.
pub fn summary(view: &View, breakdown: &Breakdown) -> String {
    let (weight, all) = (breakdown.weight, breakdown.all);
    let is_net = weight == Weight::Heap && view.period.start_ns > view.recording.total().start_ns;
    let title = if is_net { "Growth of the bytes in use" } else { weight.title() };
    let idle = idle_phrase(&breakdown.set_apart);
    if all.amount == 0 {
        return match idle {
            Some(idle) => format!("{title}: none outside of {idle}."),
            None => format!("{title}: none was sampled. {}", why_none(weight)),
        };
    }
    let mut text = format!("{title}: {}", amount(weight, all.amount));
    if let Some(event) = weight.event() {
        text +=
            &format!(" in {}{}", if all.events > breakdown.samples { "about " } else { "" }, plural(all.events, event));
    }
    if weight == Weight::Cpu {
        text += &format!(", {} of a CPU", percent_of(all.amount, view.period.duration_ns()));
    }
    text += &format!(", {}.", basis(breakdown));
    text.extend(idle.map(|idle| format!(" This leaves out {idle}.")));
    if matches!(weight, Weight::Wall | Weight::OffCpu | Weight::Block) {
        let mut states: Vec<_> = breakdown.states.iter().collect();
        states.sort_by_key(|(_, ns)| std::cmp::Reverse(**ns));
        let phrases =
            states.iter().map(|&(&state, &ns)| format!("{} {}", percent(breakdown.share(ns)), state_phrase(state)));
        text += &format!(" Summed over threads, it is {}.", phrases.collect::<Vec<_>>().join(", "));
    }
    text
}

fn why_none(weight: Weight) -> &'static str {
    match weight {
        Weight::Cpu => "The target hardly ran; `funclat profile wall` shows where it waits.",
        Weight::Wall => "The target ended too soon; raise --hz.",
        Weight::OffCpu | Weight::Block => "No thread waited; `funclat profile cpu` shows where they run.",
        Weight::Mutex => "No thread woke another from a futex; `funclat profile block` shows every wait.",
        Weight::Heap => "Blocks from before the profile began are not seen.",
        Weight::Allocated => "The target allocated little, or not through malloc; a lower --sample-bytes sees more.",
    }
}

/// Points out the waits that are counted, but may not be what they seem.
fn long_waits(page: &mut Page, breakdown: &Breakdown) {
    let through = |name: &str| {
        breakdown
            .functions
            .iter()
            .filter(|function| function.name.ends_with(name))
            .map(|it| it.total)
            .max()
            .unwrap_or(0)
    };
    let (amount, what) = match breakdown.weight {
        Weight::Mutex => (
            through("pthread_cond_signal").saturating_add(through("pthread_cond_broadcast")),
            "on condition variables, where threads also wait for work",
        ),
        _ => (breakdown.idle, "that lasted about the whole time, so those threads may be stuck"),
    };
    if breakdown.share(amount) >= 0.01 {
        page.paragraph("", &format!("{} is in waits {what}.", percent(breakdown.share(amount))));
    }
}

/// Says what the profile cost the target, and what it missed.
fn costs(page: &mut Page, view: &View, breakdown: &Breakdown) {
    let (calls, cost_ns) = (view.period.allocator.count, view.period.allocator.sum_ns);
    if let Some(each_ns) = cost_ns.checked_div(calls) {
        let (each, share) = (duration(each_ns), percent_of(cost_ns, view.period.duration_ns()));
        let (calls, cost) = (plural(calls, "call"), duration(cost_ns));
        page.paragraph(
            "",
            &format!("Probes on {calls} of the allocator cost the target about {each} each: {cost}, {share} of a CPU."),
        );
    }
    for Skipped { name, reason } in view.recording.skipped().iter().filter(|_| breakdown.weight.is_bytes()) {
        page.paragraph("", &format!("Calls of {name} are not seen: {reason}."));
    }
    if breakdown.weight == Weight::Cpu && (1..FEW_SAMPLES).contains(&breakdown.samples) {
        page.paragraph("", "With so few samples the shares are rough; profile for longer, or raise --hz.");
    }
    let truncated = breakdown.functions.iter().find(|function| function.name == "[truncated]");
    if let Some(share) = truncated.map(|it| breakdown.share(it.total)).filter(|share| *share >= 0.01) {
        let share = percent(share);
        page.paragraph("", &format!("{share} is in stacks that end before their root, so callers' totals lack it."));
    }
    notes::folding(view).iter().for_each(|folding| page.paragraph("Folded: ", &format!("{folding}.")));
    let lost = notes::losses(&view.period.losses);
    if !lost.is_empty() {
        page.paragraph("Lost: ", &format!("{}.", lost.join("; ")));
    }
}
