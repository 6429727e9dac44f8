//! The functions in the selected stacks, those with the most time first.

use super::{Link, List, ListEntry};
use crate::internal::analysis::{CallTree, FrameLabels, LabelId, NodeWeight, Weights};
use crate::internal::recording::{Frame, FrameKind, Recording};
use crate::internal::tui::state::UiState;
use crate::internal::words::{duration, percent};

pub fn top(
    recording: &Recording,
    (tree, labels): (&CallTree, &FrameLabels),
    weights: &Weights,
    state: &UiState,
) -> List {
    let (totals, matches) = (weights.totals_by_label(tree), labels.matching(&state.search));
    let ranked = if state.ranks_by_total { &totals } else { &weights.own };
    let is_listed = |&name: &usize| {
        let is_code = labels.get(name as LabelId).frame.is_some();
        is_code && totals[name].selected > 0.0 && (state.search.trim().is_empty() || matches[name])
    };
    let mut names: Vec<usize> = (0..totals.len()).filter(is_listed).collect();
    names.sort_unstable_by(|&left, &right| {
        let by = |weights: &[NodeWeight]| weights[right].excess().total_cmp(&weights[left].excess());
        by(ranked).then_with(|| by(&totals)).then(left.cmp(&right))
    });
    let headings: &[&str] = match (state.compares, state.ranks_by_total) {
        (false, false) => &["▾self", "total", "waits", "function"],
        (false, true) => &["self", "▾total", "waits", "function"],
        (true, false) => &["▾self", "typical", "function"],
        (true, true) => &["▾total", "typical", "function"],
    };
    List::new(headings, "No function in these stacks matches the search.", &names, |&name| {
        let (time, label) = (ranked[name], labels.get(name as LabelId));
        let share = |ns| percent(weights.share(ns));
        let figures = match state.compares {
            true => {
                [time.selected, time.typical].map(|ns| if ns > 0.0 { duration(ns as u64) } else { "-".into() }).into()
            }
            false => vec![share(weights.own[name].selected), share(totals[name].selected), share(time.waiting)],
        };
        let details = describe(recording, labels, name as LabelId).into();
        ListEntry {
            figures,
            name: label.text.clone(),
            details,
            link: label.frame.map(Link::Frame),
            label: Some(name as LabelId),
            function: None,
            group: None,
            call: None,
        }
    })
}

/// A function's full name, and where it is from.
pub fn describe(recording: &Recording, labels: &FrameLabels, name: LabelId) -> [String; 2] {
    let label = labels.get(name);
    let Some(frame) = label.frame.map(|frame| &recording.frames()[frame as usize]) else {
        return [label.text.clone(), String::new()];
    };
    [frame.name.clone(), origin(frame)]
}

pub(super) fn origin(frame: &Frame) -> String {
    let kind = match frame.kind {
        FrameKind::Inline => Some("inlined"),
        FrameKind::Kernel => Some("kernel"),
        FrameKind::User | FrameKind::Marker => None,
    };
    let origin: Vec<&str> =
        [kind, frame.object.as_deref(), frame.source_file.as_deref()].into_iter().flatten().collect();
    origin.join(", ")
}
