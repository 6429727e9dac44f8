//! A call's values as text, and what a reader must know of filters, groups and values that could not be read.

use std::collections::BTreeMap;

use super::calls::{arguments, register};
use super::cut;
use crate::internal::recording::{About, Call, CallValues, NOT_GROUPED, OTHER_KEYS, OpenCall, View};
use crate::internal::words::{count, duration, percent, percent_of, plural, printable};

/// In a sentence or a heading, a key is cut to this many columns.
const KEY_COLUMNS: usize = 200;
/// The keys that a listed call gives anyway.
const EVIDENT_KEYS: [&str; 9] = ["pid", "thread", "ret", "arg0", "arg1", "arg2", "arg3", "arg4", "arg5"];
const MOST_UNREADABLE: usize = 5;

/// A group's key for people: printable, and visible even if it is blank.
pub(crate) fn key(key: &str) -> String {
    if key.trim().is_empty() { format!("\"{}\"", printable(key)) } else { printable(key).into() }
}

fn shown(values: &CallValues) -> Option<String> {
    values.shown_text().map(|text| printable(&text).into())
}

/// The values of `--show`; or else so many argument registers and the result, unless none is known, as for a span.
pub(crate) fn call_values(call: &Call, values: &CallValues, registers: usize) -> Option<String> {
    let is_known = call.arguments != [None; 6] || call.result.is_some();
    shown(values).or_else(|| {
        is_known.then(|| format!("({}) = {}", arguments(&call.arguments, registers), register(call.result)))
    })
}

pub(crate) fn open_call_values(call: &OpenCall, values: &CallValues, registers: usize) -> Option<String> {
    shown(values)
        .or_else(|| (call.arguments != [None; 6]).then(|| format!("({})", arguments(&call.arguments, registers))))
}

/// `group: KEY`, unless the rest of the call's entry gives the key already.
pub(crate) fn call_group(about: &About, values: &CallValues) -> Option<String> {
    let (by, group) = about.by.as_deref().zip(values.group.as_deref())?;
    let is_shown = values.shown.iter().any(|(expression, _)| **expression == *by);
    (!is_shown && (!EVIDENT_KEYS.contains(&by) || !values.shown.is_empty())).then(|| format!("group: {}", key(group)))
}

/// A phrase for each choice that narrows which calls the figures are of.
pub(crate) fn restrictions(view: &View) -> Vec<String> {
    let (under, filter) = (&view.recording.about().under, &view.recording.expressions().filter);
    let phrases = [
        under.as_ref().map(|parent| format!("only calls inside {parent}")),
        (!filter.is_empty()).then(|| format!("only calls where {}", filter.join(" && "))),
        view.group().map(|group| format!("only the group {}", cut(&key(group), KEY_COLUMNS))),
    ];
    phrases.into_iter().flatten().collect()
}

/// Each note that applies, as a label and a sentence.
pub(crate) fn value_notes(view: &View) -> Vec<(&'static str, String)> {
    let notes = [("Filtered", filtered(view)), ("Unreadable", unreadable(view)), ("Group", group_note(view))];
    notes.into_iter().filter_map(|(label, note)| Some((label, note?))).collect()
}

fn sum(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

fn filtered(view: &View) -> Option<String> {
    let left_out = sum(view.period.details().values().map(|details| details.filtered));
    let changed = view.recording.refiltered_ns(view.period);
    if left_out == 0 && changed.is_none() && view.recording.expressions().filter.is_empty() {
        return None;
    }
    let all = left_out.saturating_add(sum(view.period.tallies().values().map(|tally| tally.entered)));
    let mut note = match view.group() {
        Some(_) => format!("--where left out {} of all groups", plural(left_out, "call")),
        None => {
            format!("--where left out {} of {} ({})", count(left_out), plural(all, "call"), percent_of(left_out, all))
        }
    };
    if let Some(ns) = changed {
        note += &format!("; it changed at {}, so the figures mix two sets of calls", duration(ns));
    }
    Some(note)
}

fn unreadable(view: &View) -> Option<String> {
    let mut counts = BTreeMap::<&str, u64>::new();
    for (expression, &number) in view.period.details().values().flat_map(|details| &details.unreadable) {
        let total = counts.entry(expression).or_default();
        *total = total.saturating_add(number);
    }
    let mut counts: Vec<_> = counts.into_iter().filter(|(_, number)| *number > 0).collect();
    counts.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    let (few, rest) = counts.split_at(counts.len().min(MOST_UNREADABLE));
    let phrases = few.iter().map(|(expression, number)| format!("{expression} in {}", plural(*number, "call")));
    let rest = (!rest.is_empty()).then(|| format!("and {}", plural(rest.len() as u64, "more expression")));
    let list = phrases.chain(rest).collect::<Vec<_>>().join(", ");
    let scope = if view.group().is_some() { " of all groups" } else { "" };
    (!few.is_empty()).then(|| format!("{list}{scope} (null, paged out or optimized away)"))
}

/// What the figures of one group lack.
pub(crate) fn group_note(view: &View) -> Option<String> {
    let (narrowed, about) = (view.period.narrowed()?, view.recording.about());
    let clauses = [
        (narrowed.untimed > 0).then(|| {
            format!(
                "only timed calls have a group, which leaves out {} unwound, lost or running",
                count(narrowed.untimed)
            )
        }),
        (about.callees || !about.counters.is_empty()).then(|| "callees and counters are not kept by group".into()),
        (narrowed.has_folded_keys && &*narrowed.key != OTHER_KEYS)
            .then(|| format!("some of its calls may be counted in {OTHER_KEYS}")),
        (narrowed.ungrouped_share > 0.0).then(|| {
            format!("{} of the samples have no group, so its stacks may lack some", percent(narrowed.ungrouped_share))
        }),
    ];
    let clauses: Vec<String> = clauses.into_iter().flatten().collect();
    (!clauses.is_empty()).then(|| clauses.join("; "))
}

/// What a reader of a table of groups must know about one of its rows.
pub(crate) fn group_caveat(key: &str) -> Option<String> {
    match key {
        OTHER_KEYS => Some(format!(
            "{OTHER_KEYS} has the calls of the keys with the least time. A key that was folded into it and came back \
             lacks its earlier calls."
        )),
        NOT_GROUPED => {
            Some(format!("{NOT_GROUPED} has the calls that were counted under another --by, or under none."))
        }
        _ => None,
    }
}
