//! The pane beside the charts: its tabs, and why it is empty when it is.

use super::canvas::Canvas;
use super::{Scene, flame, list};
use crate::internal::recording::{View, Weight};
use crate::internal::text::summary;
use crate::internal::tui::model::offered_tabs;
use crate::internal::tui::state::{Pane, Tab};
use crate::internal::tui::theme::{BADGE, FAINT, PLAIN, STRONG};
use crate::internal::words::{percent, plural};

pub fn draw(scene: &Scene, canvas: &mut Canvas) {
    let (model, state, has_focus) = (scene.model, scene.state, scene.has_focus(Pane::Detail));
    canvas.rule(has_focus);
    let mut x = 0;
    for (tab, label, _) in model.panes.tabs(state.tab, &offered_tabs(scene.recording(), state)) {
        let style = match (tab == state.tab, has_focus) {
            (true, true) => BADGE,
            (true, false) => STRONG.underlined(),
            (false, _) => FAINT,
        };
        x = canvas.write(x, 0, &label, style);
    }
    if state.in_profile && model.breakdown.all.amount == 0 && model.breakdown.set_apart.waits.is_empty() {
        return;
    }
    if !state.in_profile && state.tab.shows_stacks() && model.weights.samples == 0 {
        canvas.paragraph(1, 2, why_no_samples(scene), FAINT);
        return;
    }
    if state.tab == Tab::Flame { flame::draw(scene, canvas) } else { list::draw(scene, canvas) }
}

pub fn draw_summary(scene: &Scene, canvas: &mut Canvas) {
    let view = View { period: scene.period(), ..View::of(scene.recording()) };
    canvas.paragraph(0, 0, &summary(&view, &scene.model.breakdown), PLAIN);
}

/// The status line's summary: the search, the kind of time, and the number of samples.
pub fn basis(scene: &Scene) -> String {
    let (model, state) = (scene.model, scene.state);
    let time = match state.weight {
        Weight::OffCpu | Weight::Block => "off-CPU",
        Weight::Wall if scene.period().off_cpu => "wall",
        _ => "CPU",
    };
    let search = match (state.search.trim(), state.tab) {
        ("", _) => String::new(),
        (search, Tab::Flame) => format!("/{search} {}, ", percent(model.weights.share(model.matches.1))),
        (search, _) => format!("/{search}, "),
    };
    if state.in_profile {
        return search.trim_end_matches(", ").into();
    }
    format!("{search}{time}, {}", plural(model.weights.samples, "sample"))
}

fn why_no_samples(scene: &Scene) -> &'static str {
    let (is_split, is_live, weight) = (scene.period().off_cpu, scene.trace.is_live(), scene.state.weight);
    match () {
        _ if scene.state.range.is_some() && scene.model.selection.selected.count == 0 => "No call is in this range.",
        _ if weight == Weight::OffCpu && !is_split && is_live => "Off-CPU time is not traced. o switches it on.",
        _ if weight == Weight::OffCpu && !is_split => "Off-CPU time was not traced.",
        _ if weight == Weight::OffCpu => "No wait of these calls was sampled. w shows their CPU time.",
        _ if scene.recording().about().sample_hz == 0 => "CPU stacks are off: --hz is 0.",
        _ if !is_split && is_live => "No CPU sample fell in these calls yet. If they wait, o shows where.",
        _ if is_live => "No sample fell in these calls yet. Short and rare calls need time, or a higher --hz.",
        _ => "No sample fell in these calls.",
    }
}
