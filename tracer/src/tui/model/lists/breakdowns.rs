//! A function's calls by `--by` key, its time by callee, and its counters.

use std::cmp::Reverse;

use super::{Link, List, ListEntry};
use crate::internal::names::bare_name;
use crate::internal::recording::{About, Bucket, CalleeTime, Recording, Tally, View};
use crate::internal::text::{CounterTable, group_caveat, key};
use crate::internal::text::{TREE_HEADINGS, call_sites, tree_lines};
use crate::internal::tui::model::RowSelection;
use crate::internal::words::{count, duration, percent_of, plural};

const SELF: &str = "(self)";

/// What `--why` has found below a selected function.
pub fn callee_tree(view: &View, selection: &RowSelection) -> Option<List> {
    let (id, tree) = selection.ids.iter().find_map(|&id| Some((id, view.recording.details(id).why.as_ref()?)))?;
    let heading = format!("callee, in calls of {} or more", duration(tree.slow_from_ns));
    let lines = tree_lines(&View { range: None, ..*view }, id, tree);
    Some(List::new(&[&TREE_HEADINGS[..], &[&heading]].concat(), "", &lines, |line| ListEntry {
        figures: line.figures.to_vec(),
        name: " ".repeat(line.row.depth as usize) + &line.label,
        details: if line.sentences.is_empty() { vec![line.row.name.clone()] } else { line.sentences.clone() },
        link: (!line.row.is_own()).then(|| Link::Name(line.row.name.clone())),
        ..ListEntry::default()
    }))
}

pub fn callees(recording: &Recording, selection: &RowSelection, compares: bool) -> List {
    if !recording.about().callees {
        return List {
            empty_message: "Callees are timed only with --callees, or where --why follows them.".into(),
            ..List::default()
        };
    }
    let times = |range_ns, calls: &Bucket| {
        let mut times = selection.tally.callees_within(range_ns);
        times.push((SELF, CalleeTime { count: calls.count, sum_ns: selection.tally.self_ns(range_ns) }));
        times.retain(|(_, time)| time.count > 0);
        times.sort_by_key(|(_, time)| Reverse(time.sum_ns));
        times
    };
    let typical_ns = selection.typical_range().resolve(&selection.tally.latency);
    let (selected, typical) =
        (times(selection.range_ns.as_ref(), &selection.selected), times(Some(&typical_ns), &selection.typical));
    let headings =
        if compares { ["share", "a call", "typical", "callee"] } else { ["share", "calls", "mean", "callee"] };
    List::new(&headings, "No call is in this range.", &selected, |&(name, time)| {
        let mean = |sum_ns: u64, calls| sum_ns.checked_div(calls).map_or("-".into(), duration);
        let in_typical = typical.iter().find(|(other, _)| *other == name);
        let figures = match compares {
            true => [
                mean(time.sum_ns, selection.selected.count),
                in_typical.map_or("-".into(), |(_, time)| mean(time.sum_ns, selection.typical.count)),
            ],
            false => [count(time.count), mean(time.sum_ns, time.count)],
        };
        ListEntry {
            figures: [percent_of(time.sum_ns, selection.selected.sum_ns)].into_iter().chain(figures).collect(),
            name: match selection.ids[..] {
                _ if name == SELF => name.into(),
                [id] if let Some(sites) = call_sites(recording.details(id), name) => {
                    format!("{} {sites}", bare_name(name))
                }
                _ => bare_name(name),
            },
            details: vec![name.into(), format!("{} in {}", duration(time.sum_ns), plural(time.count, "call"))],
            link: (name != SELF).then(|| Link::Name(name.into())),
            ..ListEntry::default()
        }
    })
}

/// `tally` has all groups, even while `selection` is narrowed to one.
pub fn groups(about: &About, tally: &Tally, selection: &RowSelection) -> List {
    let Some(by) = &about.by else {
        return List { empty_message: "Calls are grouped only with --by.".into(), ..List::default() };
    };
    let range_ns = selection.range_ns.clone().unwrap_or(0..=u64::MAX);
    let groups = tally.groups.iter().map(|(group, latency)| (group.as_str(), latency, latency.within(&range_ns)));
    let mut groups: Vec<_> = groups.filter(|(.., selected)| selected.count > 0).collect();
    groups.sort_by_key(|(.., selected)| Reverse(selected.sum_ns));
    let (calls, whole_ns) =
        (if selection.range_ns.is_some() { "in range" } else { "calls" }, tally.latency.within(&range_ns).sum_ns);
    List::new(
        &[calls, "p50", "p99", "time", by],
        "No call is in this range.",
        &groups,
        |&(group, latency, selected)| {
            let [p50, p99, max] =
                [50.0, 99.0, 100.0].map(|percent| latency.percentile(percent).map_or("-".into(), duration));
            let facts = format!("{} in {}; max {max}", duration(latency.sum_ns()), plural(latency.count(), "call"));
            ListEntry {
                figures: vec![count(selected.count), p50, p99, percent_of(selected.sum_ns, whole_ns)],
                name: key(group),
                details: vec![facts, group_caveat(group).unwrap_or_else(|| key(group))],
                group: Some(group.into()),
                ..ListEntry::default()
            }
        },
    )
}

pub fn counters(about: &About, selection: &RowSelection) -> List {
    let Some(CounterTable { headings, rows, note }) = CounterTable::new(about, &selection.tally, selection.range())
    else {
        return List { empty_message: "No call has ended in this time.".into(), ..List::default() };
    };
    let [names, typical, slow, all, _] = headings.each_ref().map(String::as_str);
    List::new(&[typical, slow, all, names], "", &rows, |[name, figures @ .., total]| ListEntry {
        figures: figures.into(),
        name: name.clone(),
        details: [(!total.is_empty()).then(|| format!("{total} in all")), note.clone()].into_iter().flatten().collect(),
        ..ListEntry::default()
    })
}
