//! The message that takes the charts' place while there is no call to chart.

use super::Scene;
use super::canvas::Canvas;
use crate::internal::recording::CallKind;
use crate::internal::text::{UNWOUND_ASYNC, UNWOUND_SPAN};
use crate::internal::tui::theme::{FAINT, PLAIN, STRONG};
use crate::internal::words::{count, plural};

pub fn draw(scene: &Scene, canvas: &mut Canvas) {
    let (headline, reasons) = words(scene);
    canvas.rule(false);
    let mut y = canvas.paragraph(2, 2, &headline, STRONG).saturating_add(1);
    for reason in reasons {
        canvas.write(2, y, "•", FAINT);
        y = canvas.paragraph(4, y, &reason, PLAIN);
    }
}

fn words(scene: &Scene) -> (String, Vec<String>) {
    let (recording, model, is_live) = (scene.recording(), scene.model, scene.trace.is_live());
    let selection = &model.selection;
    let what = match (&selection.ids[..], recording.functions().len()) {
        ([], 0) if is_live => return ("Setting the probes.".into(), Vec::new()),
        ([], 0) => return ("No function was traced.".into(), Vec::new()),
        ([], _) => {
            return (
                format!("No function's name holds `{}`. Esc clears the filter.", scene.state.table.filter),
                Vec::new(),
            );
        }
        (ids, _) if scene.state.group.is_some() => {
            return (format!("No call to {} is in this group. Esc shows all groups.", model.names.of(ids)), Vec::new());
        }
        (ids, _) if selection.tally.is_idle() && ids.iter().any(|&id| scene.period().filtered(id) > 0) => {
            let filter = recording.expressions().filter.join(" && ");
            return (format!("No call to {} has passed --where.", model.names.of(ids)), vec![filter]);
        }
        (_, functions @ 2..) if !model.totals.has_calls => format!("any of {}", plural(functions as u64, "function")),
        (ids, _) => model.names.of(ids).into(),
    };
    if !selection.tally.is_idle() {
        let (unwound, lost) = (count(selection.tally.unwound), count(selection.tally.lost));
        let outcomes = [
            match recording.kind(selection.ids[0]) {
                CallKind::Function | CallKind::Inlined => {
                    format!("{unwound} left by exception, panic, longjmp, exec or thread exit")
                }
                CallKind::Async => format!("{unwound} {UNWOUND_ASYNC}"),
                CallKind::Span => format!("{unwound} {UNWOUND_SPAN}"),
            },
            format!("{lost} lost: entered, but not timed"),
        ];
        return (format!("No call to {what} has returned."), outcomes.into());
    }
    let is_dropped = selection.ids.iter().all(|&id| recording.is_dropped(id));
    let headline = match is_live && !is_dropped {
        true => format!("Waiting for a call to {what} in {}.", recording.about().target),
        false => format!("There was no call to {what}."),
    };
    (headline, if model.totals.has_calls { Vec::new() } else { scene.trace.waiting.clone() })
}
