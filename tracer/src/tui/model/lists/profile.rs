//! A profile's lists: its functions, one function's callers and callees, source lines, and threads.

use super::{Link, List, ListEntry, top::origin};
use crate::internal::analysis::{Breakdown, Cost, FunctionIndex};
use crate::internal::recording::{Recording, Weight};
use crate::internal::text::{amount, function_names, source_line, wait_site};
use crate::internal::tui::state::{Tab, UiState};
use crate::internal::words::{count, pad, percent, percent_of, printable};

/// A generous limit, since the list widget cuts names to fit the screen.
const WIDEST_NAME: usize = 200;
const LABEL_COLUMNS: usize = 24;

struct Lister<'a> {
    recording: &'a Recording,
    breakdown: &'a Breakdown,
    search: String,
}

pub fn profile(recording: &Recording, breakdown: &Breakdown, state: &UiState) -> List {
    let lister = Lister { recording, breakdown, search: state.search.trim().to_lowercase() };
    match state.tab {
        Tab::Graph => lister.graph(state.graphed.as_deref()),
        Tab::Lines => lister.lines(),
        Tab::Threads => lister.threads(),
        _ => lister.top(state.ranks_by_total),
    }
}

impl Lister<'_> {
    fn name(&self, index: FunctionIndex) -> String {
        function_names(self.recording, self.breakdown, &[index], WIDEST_NAME).concat()
    }

    fn share(&self, amount: u64) -> String {
        percent(self.breakdown.share(amount))
    }

    /// An entry whose figures are a cost and then `more`, and which links to a function.
    fn entry(&self, cost: Cost, more: Vec<String>, name: String, index: Option<FunctionIndex>) -> ListEntry {
        let weight = self.breakdown.weight;
        let events = weight.event().map(|_| count(cost.events));
        let figures = [self.share(cost.amount), amount(weight, cost.amount)].into_iter().chain(events).chain(more);
        ListEntry { figures: figures.collect(), name, ..index.map(|it| self.linking_to(it)).unwrap_or_default() }
    }

    fn linking_to(&self, index: FunctionIndex) -> ListEntry {
        let function = &self.breakdown.functions[index];
        let frame = &self.recording.frames()[function.frame as usize];
        ListEntry {
            details: vec![frame.name.clone(), origin(frame)],
            link: Some(Link::Frame(function.frame)),
            function: Some(function.name.clone()),
            ..ListEntry::default()
        }
    }

    /// A list whose headings match the figures of [`Self::entry`].
    fn list<T>(
        &self,
        share: &str,
        more: &[&str],
        empty_message: &str,
        items: &[T],
        entry: impl FnMut(&T) -> ListEntry,
    ) -> List {
        let weight = self.breakdown.weight;
        let (unit, events) =
            (if weight.is_bytes() { "bytes" } else { "time" }, weight.event().map(|it| format!("{it}s")));
        let headings: Vec<_> = [share, unit].into_iter().chain(events.as_deref()).chain(more.iter().copied()).collect();
        List::new(&headings, empty_message, items, entry)
    }

    fn top(&self, ranks_by_total: bool) -> List {
        let functions = &self.breakdown.functions;
        let mut ranked =
            self.breakdown.ranked(|it| if ranks_by_total { it.total } else { it.own.amount.saturating_add(1) });
        ranked.retain(|&it| self.search.is_empty() || functions[it].name.to_lowercase().contains(&self.search));
        let [own, total] = if ranks_by_total { ["self", "▾total"] } else { ["▾self", "total"] };
        let empty_message = match functions.is_empty() {
            true => "Every thread is idle. 5 shows where they wait.",
            false => "No function matches the search.",
        };
        self.list(own, &[total, "function"], empty_message, &ranked, |&it| {
            self.entry(functions[it].own, vec![self.share(functions[it].total)], self.name(it), Some(it))
        })
    }

    fn graph(&self, graphed: Option<&str>) -> List {
        let functions = &self.breakdown.functions;
        let chosen = functions.iter().position(|function| Some(function.name.as_str()) == graphed);
        let Some(center) = chosen.or(self.breakdown.ranked(|function| function.own.amount).first().copied()) else {
            return List::default();
        };
        let [callers, callees] = self.breakdown.neighbours().swap_remove(center);
        let rows: Vec<_> = [("", center, functions[center].total)]
            .into_iter()
            .chain(callers.iter().take(super::MOST_ENTRIES / 2).map(|&(it, amount)| ("  from ", it, amount)))
            .chain(callees.iter().map(|&(it, amount)| ("  calls ", it, amount)))
            .collect();
        List::new(
            &["total", "", "of it", "function, its callers and its callees"],
            "",
            &rows,
            |&(prefix, it, total)| ListEntry {
                figures: vec![
                    self.share(total),
                    amount(self.breakdown.weight, total),
                    percent_of(total, functions[center].total),
                ],
                name: format!("{prefix}{}", self.name(it)),
                ..self.linking_to(it)
            },
        )
    }

    fn lines(&self) -> List {
        let empty_message =
            "No source lines: the program has no debug info. Build it with -g, or install its debug package.";
        self.list("share", &["line"], empty_message, &self.breakdown.lines, |&(frame, index, cost)| {
            let frame = &self.recording.frames()[frame as usize];
            let name = format!("{} {}", pad(&printable(&source_line(frame)), LABEL_COLUMNS), self.name(index));
            ListEntry {
                details: vec![frame.name.clone(), origin(frame)],
                ..self.entry(cost, Vec::new(), name, Some(index))
            }
        })
    }

    fn threads(&self) -> List {
        let parts: &[&str] = if self.breakdown.weight == Weight::Wall { &["CPU", "queue", "blocked"] } else { &[] };
        let headings = [parts, &["thread, and its top function"]].concat();
        let mut list = self.list("share", &headings, "", &self.breakdown.threads, |thread| {
            let split = thread.parts[..parts.len()].iter().map(|&ns| percent_of(ns, thread.cost.amount));
            let function = thread.chiefly.map(|it| self.name(it)).unwrap_or_default();
            self.entry(
                thread.cost,
                split.collect(),
                format!("{} {function}", pad(&printable(&thread.name), 16)),
                thread.chiefly,
            )
        });
        list.entries.extend(self.breakdown.set_apart.waits.iter().take(super::MOST_ENTRIES).map(|wait| {
            let blanks = vec![String::new(); parts.len() + usize::from(self.breakdown.weight.event().is_some())];
            let site = printable(&wait_site(self.recording, wait.stack)).into_owned();
            ListEntry {
                figures: [vec!["idle".into(), amount(self.breakdown.weight, wait.blocked_ns)], blanks].concat(),
                name: format!("{} {site}", pad(&printable(&wait.thread), 16)),
                ..ListEntry::default()
            }
        }));
        list
    }
}
