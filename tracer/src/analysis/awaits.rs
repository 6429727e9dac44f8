//! Where an async function's calls are suspended, slow calls beside typical ones.

use std::collections::BTreeMap;

use super::{is_own_code, slow_range};
use crate::internal::names::bare_name;
use crate::internal::recording::{
    Frame, FunctionId, LatencyRange, SUSPENDED, Selection, StackId, View, Weight, source_position,
};

/// Where Cargo keeps the sources of dependencies.
const DEPENDENCY_FOLDERS: [&str; 2] = ["/registry/src/", "/git/checkouts/"];

pub(crate) struct AwaitTable {
    /// The time in polls. It has no count.
    pub polling: AwaitRow,
    /// Those that add most to a slow call come first.
    pub awaits: Vec<AwaitRow>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AwaitRow {
    /// The function's own await, those of the async functions below it, and what the last one awaits.
    pub label: String,
    pub count: u64,
    pub sum_ns: u64,
    /// The time in the mean typical call, and in the mean slow call.
    pub typical_ns: u64,
    pub slow_ns: u64,
}

impl AwaitTable {
    /// Compares the view's range, or the slowest 1%, with the middle half of the calls. `None` unless the function is async
    /// and has timed calls.
    pub fn new(view: &View, function: FunctionId) -> Option<Self> {
        let latency = &view.period.tally(function).latency;
        if !view.recording.function(function).is_async() || latency.count() == 0 {
            return None;
        }
        let mut polling = AwaitRow { label: "in polls".to_owned(), ..AwaitRow::default() };
        let mut rows = BTreeMap::<String, AwaitRow>::new();
        let mut add = |range: Option<LatencyRange>, field: fn(&mut AwaitRow) -> &mut u64| {
            let calls = range.map_or(latency.total(), |range| latency.within(&range.resolve(latency)));
            let divisor = if range.is_some() { calls.count.max(1) } else { 1 };
            let times = view.period.stacks(&Selection { function: Some(function), range, weight: Weight::Wall });
            let mut left_ns = calls.sum_ns;
            for time in times.iter().filter(|time| time.place.thread == SUSPENDED) {
                let row = rows.entry(label(view, time.place.stack)).or_default();
                *field(row) = field(row).saturating_add(time.weight / divisor);
                row.count = row.count.saturating_add(if range.is_none() { time.events } else { 0 });
                left_ns = left_ns.saturating_sub(time.weight);
            }
            *field(&mut polling) = left_ns / divisor;
        };
        add(None, |row| &mut row.sum_ns);
        add(Some(LatencyRange::TYPICAL), |row| &mut row.typical_ns);
        add(Some(view.range.unwrap_or_else(|| slow_range(latency))), |row| &mut row.slow_ns);
        let mut awaits: Vec<_> = rows.into_iter().map(|(label, row)| AwaitRow { label, ..row }).collect();
        awaits.sort_by_key(|row| (i128::from(row.typical_ns) - i128::from(row.slow_ns), std::cmp::Reverse(row.sum_ns)));
        Some(Self { polling, awaits })
    }
}

fn label(view: &View, stack: StackId) -> String {
    await_chain(&view.recording.stack(stack).collect::<Vec<_>>())
}

/// A stack of awaits as `main.rs:38 on reserve > main.rs:52 on tokio::sync::Mutex::lock`. It ends where the program's own
/// code does: what a library awaits in its turn says little.
pub(crate) fn await_chain<'a>(frames: &[&'a Frame]) -> String {
    let crate_of = |frame: &'a Frame| frame.name.trim_start_matches('<').split("::").next();
    let is_own = |frame: &'a Frame| {
        let is_dependency = |file: &str| DEPENDENCY_FOLDERS.iter().any(|folder| file.contains(folder));
        crate_of(frame) == crate_of(frames[0])
            || is_own_code(frame, &bare_name(&frame.name)) && !frame.source_file.as_deref().is_some_and(is_dependency)
    };
    let links = frames.windows(2).take_while(|pair| is_own(pair[0]));
    let link = |pair: &[&Frame]| {
        let at =
            pair[0].source_file.as_deref().zip(pair[0].line).map(|(file, line)| source_position(file, line.into()));
        match (pair[1].awaited(), at) {
            (Some(rest), Some(at)) if let Some(on) = rest.strip_suffix(&format!(" at {at}")) => format!("{at} on {on}"),
            (Some(_), Some(at)) => at,
            (Some(rest), None) => format!("await {rest}"),
            (None, at) => format!("{} on {}", at.unwrap_or_default(), pair[1].name),
        }
    };
    links.map(link).collect::<Vec<_>>().join(" > ")
}
