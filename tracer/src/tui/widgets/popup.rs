//! Popups: the help, all about a function or a call, or the captured output.

use ratatui::widgets::{Block, BorderType};

use super::canvas::{Canvas, wrap};
use super::{Scene, help};
use crate::internal::recording::{Call, Listed, View};
use crate::internal::text::{Style, instances, losses, probe_plan, value_notes};
use crate::internal::tui::state::{Pane, Popup, Tab};
use crate::internal::tui::theme::{ACCENT, KEY, PLAIN};
use crate::internal::words::{self, count, duration, pad, plural};

const KEY_COLUMNS: usize = 11;
const MOST_PLANS: usize = 20;

/// For each line: a highlighted start, and the rest.
type PopupLines = Vec<(String, String)>;

fn lines(scene: &Scene) -> PopupLines {
    let width = scene.model.panes.popup().width.saturating_sub(4);
    let plain =
        |text: &str| text.lines().flat_map(|line| wrap(line, width)).map(|line| (String::new(), line)).collect();
    match scene.state.popup {
        Some(Popup::Function) if let Some(call) = call_under_cursor(scene) => {
            let view = View { period: scene.period(), ..View::of(scene.recording()) };
            let text = view.call_text(call, Style { width: width.into(), ..Style::default() });
            text.lines().map(|line| (String::new(), line.to_owned())).collect()
        }
        Some(Popup::Function) => plain(&about_function(scene, width)),
        Some(Popup::Output) if scene.captured_output.is_empty() => plain("Nothing has been written."),
        Some(Popup::Output) => plain(&scene.captured_output.replace('\t', "    ")),
        Some(Popup::Help) | None => keys(if scene.state.in_profile { help::PROFILE_KEYS } else { help::KEYS }, width),
    }
}

fn call_under_cursor<'a>(scene: &'a Scene) -> Option<&'a Listed<Call>> {
    let is_in_list = scene.state.tab == Tab::Slowest && scene.state.focus == Pane::Detail && !scene.state.in_profile;
    scene.model.list.entries.get(scene.model.list_cursor(scene.state)).filter(|_| is_in_list)?.call.as_ref()
}

fn keys(sections: &[(&str, &[(&str, &str)])], width: u16) -> PopupLines {
    let mut lines = PopupLines::new();
    for (section, keys) in sections {
        lines.push((section.to_string(), String::new()));
        for (key, meaning) in *keys {
            let mut key = format!("  {key}");
            let wrapped = wrap(meaning, width.saturating_sub(KEY_COLUMNS as u16));
            lines.extend(wrapped.into_iter().map(|line| (pad(&std::mem::take(&mut key), KEY_COLUMNS), line)));
        }
        lines.push(Default::default());
    }
    lines.pop();
    lines
}

fn about_function(scene: &Scene, width: u16) -> String {
    let (recording, ids) = (scene.recording(), &scene.model.selection.ids);
    let mut text = String::new();
    for &id in ids.iter().take(MOST_PLANS).filter(|_| !scene.state.in_profile) {
        let (function, tally) = (recording.function(id), scene.period_of_all_groups().tally(id));
        text += &probe_plan(function, Style { width: width.into(), ..Style::default() });
        text +=
            &format!("  symbol   {}\n  floor    {}\n", words::printable(&function.symbol), duration(function.floor_ns));
        let outcomes = [(tally.unwound, "unwound"), (tally.in_flight, "in flight"), (tally.lost, "lost")];
        let outcomes: String =
            outcomes.iter().map(|(number, outcome)| format!(", {} {outcome}", count(*number))).collect();
        text +=
            &format!("  calls    {} entered: {} timed{outcomes}\n", count(tally.entered), count(tally.latency.count()));
        if tally.truncated > 0 {
            text += &format!("           {} timed only up to a tail jump\n", count(tally.truncated));
        }
        text.extend(instances(recording, id).map(|note| format!("           it {note}\n")));
        text += if recording.is_dropped(id) { "  dropped: its probes are gone\n\n" } else { "\n" };
    }
    if ids.len() > MOST_PLANS {
        text += &format!("and {}; g gives each a row\n\n", plural((ids.len() - MOST_PLANS) as u64, "more instance"));
    }
    let view = View { period: scene.period(), ..View::of(recording) };
    text.extend(value_notes(&view).iter().map(|(label, note)| format!("{label}: {}.\n\n", words::printable(note))));
    let calls = Some(scene.model.totals.lost_calls).filter(|calls| *calls > 0).map(|calls| plural(calls, "call"));
    let lost: Vec<String> = calls.into_iter().chain(losses(&recording.total().losses)).collect();
    text + &format!("Lost in the whole trace: {}.", if lost.is_empty() { "nothing".into() } else { lost.join("; ") })
}

pub fn furthest_scroll(scene: &Scene) -> usize {
    (lines(scene).len() + 2).saturating_sub(scene.model.panes.popup().height.into())
}

pub fn draw(scene: &Scene, canvas: &mut Canvas) {
    let (lines, furthest) = (lines(scene), furthest_scroll(scene));
    let scroll = scene.state.scroll.min(furthest);
    let title = match scene.state.popup {
        Some(Popup::Function) if call_under_cursor(scene).is_some() => " call ",
        Some(Popup::Function) => " function ",
        Some(Popup::Output) => " output ",
        Some(Popup::Help) | None => " keys ",
    };
    let height = (lines.len() + 2).min(canvas.height.into()) as u16;
    let mut canvas = canvas.part(0, 0, canvas.width, height);
    canvas.widget(Block::bordered().border_type(BorderType::Rounded).border_style(ACCENT));
    canvas.write(2, 0, title, KEY);
    if scroll < furthest {
        canvas.write_before(canvas.width - 2, height - 1, &format!(" ↓{} ", furthest - scroll), KEY);
    }
    let mut inside = canvas.part(2, 1, canvas.width - 4, height - 2);
    for (y, (lead, rest)) in (0..inside.height).zip(lines.iter().skip(scroll)) {
        let x = inside.write(0, y, lead, KEY);
        inside.write(x, y, rest, PLAIN);
    }
}
