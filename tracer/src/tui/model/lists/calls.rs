//! Single calls: the slowest, and those that are still running.

use std::cmp::Reverse;

use super::{Link, List, ListEntry};
use crate::internal::analysis::from_function;
use crate::internal::recording::{Call, FunctionId, Listed, Recording, StackId, State, View, WaitNotes};
use crate::internal::text::{call_group, call_values, chain, key, open_call_values, state_phrase, thread};
use crate::internal::tui::model::causes::shorten_scopes;
use crate::internal::tui::model::{RowNames, RowSelection};
use crate::internal::words::{clock, duration};

const MOST_WAITS: usize = 3;

pub fn slowest(view: &View, selection: &RowSelection) -> List {
    let mut calls: Vec<&Listed<Call>> = selection.ids.iter().flat_map(|&id| view.slowest_listed(Some(id))).collect();
    calls.sort_by_key(|call| Reverse(call.latency_ns));
    let is_split = view.period.off_cpu;
    // Values say more of a call than its time and thread, so they take those columns.
    let has_values = calls.iter().any(|call| gist(view.recording, call).is_some());
    let headings: &[&str] = match (has_values, is_split) {
        (true, true) => &["latency", "blocked", "values"],
        (true, false) => &["latency", "values"],
        (false, true) => &["latency", "blocked", "began", "thread/tid"],
        (false, false) => &["latency", "began", "thread/tid"],
    };
    let empty_message = match view.range {
        _ if view.group().is_some() => "Only a function's slowest calls are listed, and none of them is in this group.",
        Some(_) => "Only a function's slowest calls are kept, and none of them is in this range.",
        None => "No call is listed yet.",
    };
    List::new(headings, empty_message, &calls, |call| {
        let blocked = is_split.then(|| duration(call.blocked_ns));
        let began = clock(view.unix_ns(call.start_ns), "%H:%M:%S%.3f");
        let (thread, mut details) = (thread(&call.thread, call.tid), details(view.recording, call));
        let (began, name) = match has_values {
            true => {
                details.push(format!("began {began} in {thread}"));
                (None, gist(view.recording, call).unwrap_or_else(|| format!("(none, in {thread})")))
            }
            false => (Some(began), thread),
        };
        ListEntry {
            figures: [Some(duration(call.latency_ns)), blocked, began].into_iter().flatten().collect(),
            name,
            details,
            group: call.values.group.clone(),
            call: Some((*call).clone()),
            ..ListEntry::default()
        }
    })
}

/// A call's values, or else its group if that says something new.
fn gist(recording: &Recording, call: &Listed<Call>) -> Option<String> {
    match call.values.shown.is_empty() {
        true => call_group(recording.about(), &call.values).and(call.values.group.as_deref()).map(key),
        false => call_values(call, &call.values, 0),
    }
}

fn details(recording: &Recording, call: &Listed<Call>) -> Vec<String> {
    let mut waits: Vec<_> = call.off_cpu_waits().collect();
    waits.sort_by_key(|wait| Reverse(wait.duration_ns));
    let waits = waits.iter().take(MOST_WAITS).map(|wait| {
        let (time, state) = (duration(wait.duration_ns), state_phrase(State::from(&wait.activity)));
        format!("{time} {state} in {}", location(recording, call.function, wait.stack))
    });
    let values = with_pid(call_values(call, &call.values, 6).as_deref(), call.pid);
    let group = call_group(recording.about(), &call.values);
    match call.values.shown.is_empty() {
        true => group.into_iter().chain(waits).chain([values]).collect(),
        false => [values].into_iter().chain(waits).chain(group).collect(),
    }
}

/// The calls in flight of every function, not only of the selected one.
pub fn running(recording: &Recording, group: Option<&str>, names: &RowNames) -> List {
    let calls = View::of(recording).running();
    let mut calls: Vec<_> = calls.filter(|(_, values)| group.is_none() || values.group.as_deref() == group).collect();
    calls.sort_by_key(|(call, _)| Reverse(call.age_ns));
    let mut list = List::new(&["age", "thread/tid", "function"], "No call is in flight.", &calls, |(call, values)| {
        let earlier = call.blocked_in.and_then(|stack| WaitNotes::of(recording.stack(stack)).earlier);
        let (older, state) =
            (if earlier.is_some() { ">" } else { "" }, if earlier == Some(false) { "running" } else { "blocked" });
        let blocked = call.blocked_in.map(|stack| format!("{state} in {}", location(recording, call.function, stack)));
        let (name, shown) = (names.of(&[call.function]), open_call_values(call, values, 6));
        let mut details: Vec<_> = call_group(recording.about(), values).into_iter().chain(blocked).collect();
        details.insert(if values.shown.is_empty() { details.len() } else { 0 }, with_pid(shown.as_deref(), call.pid));
        ListEntry {
            figures: vec![format!("{older}{}", duration(call.age_ns)), thread(&call.thread, call.tid)],
            name: shown
                .filter(|_| !values.shown.is_empty())
                .map_or(name.to_string(), |shown| format!("{name} {shown}")),
            details,
            link: Some(Link::Function(call.function)),
            ..ListEntry::default()
        }
    });
    if group.is_some() {
        return List { empty_message: "No listed call in flight is in this group.".into(), ..list };
    }
    let in_flight = recording.total().tallies().values().map(|tally| tally.in_flight).fold(0, u64::saturating_add);
    list.left_out = list.left_out.max((in_flight as usize).saturating_sub(list.entries.len()));
    if list.left_out > 0 {
        list.empty_message = "Calls are in flight, but none is old enough to be listed.".into();
    }
    list
}

fn with_pid(values: Option<&str>, pid: u32) -> String {
    values.map_or(format!("pid {pid}"), |values| format!("{values}, pid {pid}"))
}

fn location(recording: &Recording, function: FunctionId, stack: StackId) -> String {
    let frames = from_function(recording, function, stack).iter().map(|&id| (&recording.frames()[id as usize], 1.0));
    shorten_scopes(&chain(&frames.collect::<Vec<_>>()))
}
