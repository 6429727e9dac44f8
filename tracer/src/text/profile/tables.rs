//! The tables of a profile's report.

use super::{function_names, source_line};
use crate::internal::analysis::{Breakdown, Cost, FunctionIndex, NEARLY_ALL, is_own_code};
use crate::internal::names::bare_name;
use crate::internal::recording::{Frame, FrameKind, Recording, StackId, View, Weight};
use crate::internal::text::page::{Page, Table};
use crate::internal::text::{amount, chain, cut};
use crate::internal::words::{count, duration, pad, percent, percent_of, plural, printable};

const MOST_FUNCTIONS: usize = 15;
const MOST_ROWS: usize = 10;
const MOST_STACKS: usize = 5;
/// How many functions the call graph takes from each top list, and how many callers and callees it shows for each.
const MOST_GRAPHED: usize = 4;
const MOST_NEIGHBOURS: usize = 4;
const WAIT_SITE_FRAMES: usize = 4;
/// A smaller share of the total gets no row in the call graph or among the heaviest stacks.
const NOTABLE: f64 = 0.01;

pub fn write(page: &mut Page, view: &View, breakdown: &Breakdown) {
    if breakdown.all.amount == 0 {
        return;
    }
    let neighbours = breakdown.neighbours();
    by_own_cost(page, view, breakdown);
    let callers = notable_callers(breakdown, &neighbours);
    by_total_cost(page, view, breakdown, &callers);
    if breakdown.weight != Weight::Cpu {
        stacks(page, view, breakdown);
    }
    let mut graphed = breakdown.ranked(|function| function.own.amount);
    graphed.truncate(MOST_GRAPHED);
    let forks = callers.iter().filter(|&it| !graphed.contains(it) && neighbours[*it][1].len() > 1);
    graphed.extend(forks.take(MOST_GRAPHED).collect::<Vec<_>>());
    graphed.sort_by_key(|&it| std::cmp::Reverse(breakdown.functions[it].total));
    call_graph(page, view, breakdown, &graphed, &neighbours);
    lines(page, view, breakdown);
    threads(page, view, breakdown);
}

/// A table for [`cost_cells`]. `own` is the heading of the share, and `more` are the headings of further columns.
fn cost_table(breakdown: &Breakdown, own: &str, more: &[&str]) -> Table {
    let unit = if breakdown.weight.is_bytes() { "bytes" } else { "time" };
    let events = breakdown.weight.event().map(|event| format!("{event}s"));
    Table::new(0, &[own, unit].into_iter().chain(events.as_deref()).chain(more.iter().copied()).collect::<Vec<_>>())
}

fn cost_cells(breakdown: &Breakdown, cost: Cost) -> impl Iterator<Item = String> + use<> {
    let events = breakdown.weight.event().map(|_| count(cost.events));
    [percent(breakdown.share(cost.amount)), amount(breakdown.weight, cost.amount)].into_iter().chain(events)
}

fn print(page: &mut Page, table: &Table, heading: &str, names: &[String], (all, noun): (usize, &str)) {
    page.gap();
    page.table(table, heading, names);
    if all > names.len() {
        page.line(&format!("and {}", plural((all - names.len()) as u64, &format!("more {noun}"))));
    }
}

pub fn by_own_cost(page: &mut Page, view: &View, breakdown: &Breakdown) {
    let ranked = breakdown.ranked(|function| function.own.amount);
    let shown = &ranked[..ranked.len().min(MOST_FUNCTIONS)];
    let mut table = cost_table(breakdown, "self", &["total"]);
    for function in shown.iter().map(|&it| &breakdown.functions[it]) {
        table.push(cost_cells(breakdown, function.own).chain([percent(breakdown.share(function.total))]));
    }
    let names = function_names(view.recording, breakdown, shown, table.room(page.style));
    let heading = if breakdown.weight.is_bytes() { breakdown.weight.title() } else { "Flat" };
    if !shown.is_empty() {
        print(page, &table, &format!("{heading}, by function"), &names, (ranked.len(), "function"));
    }
}

/// The program's own functions, by total cost. If there are too many, callers that only pass their cost on to one
/// callee are left out.
fn notable_callers(breakdown: &Breakdown, neighbours: &[[Vec<(FunctionIndex, u64)>; 2]]) -> Vec<FunctionIndex> {
    let mut ranked = breakdown.ranked(|function| if function.is_own_code { function.total } else { 0 });
    let is_link = |index: FunctionIndex| {
        let total = breakdown.functions[index].total;
        let is_same = |amount: u64| amount.abs_diff(total) as f64 <= (1.0 - NEARLY_ALL) / 2.0 * total as f64;
        // Follow the heaviest callee through library frames, to the next function of the program's own.
        let path = std::iter::successors(Some(index), |&it| {
            neighbours[it][1].first().filter(|it| is_same(it.1)).map(|it| it.0)
        });
        let mut below = path.skip(1).take(MOST_ROWS).map(|it| &breakdown.functions[it]);
        below
            .find(|callee| callee.is_own_code)
            .is_some_and(|callee| is_same(callee.total) && callee.name != breakdown.functions[index].name)
    };
    let notable = ranked.partition_point(|&it| breakdown.share(breakdown.functions[it].total) >= NOTABLE);
    let mut excess = notable.saturating_sub(MOST_FUNCTIONS);
    ranked.retain(|&index| {
        let is_dropped = excess > 0 && is_link(index);
        excess -= usize::from(is_dropped);
        !is_dropped
    });
    ranked
}

fn by_total_cost(page: &mut Page, view: &View, breakdown: &Breakdown, ranked: &[FunctionIndex]) {
    let shown = &ranked[..ranked.len().min(MOST_FUNCTIONS)];
    let mut table = Table::new(0, &["total", if breakdown.weight.is_bytes() { "bytes" } else { "time" }, "self"]);
    for function in shown.iter().map(|&it| &breakdown.functions[it]) {
        let [total, own] = [function.total, function.own.amount].map(|it| percent(breakdown.share(it)));
        table.push([total, amount(breakdown.weight, function.total), own]);
    }
    let names = function_names(view.recording, breakdown, shown, table.room(page.style));
    let all = breakdown.functions.iter().filter(|function| function.is_own_code).count();
    if !shown.is_empty() {
        print(page, &table, "Cumulative, with callees", &names, (all, "function"));
    }
}

fn stacks(page: &mut Page, view: &View, breakdown: &Breakdown) {
    page.gap();
    page.line("Heaviest stacks");
    let notable =
        breakdown.stacks.iter().enumerate().filter(|(rank, it)| *rank == 0 || breakdown.share(it.1.amount) >= NOTABLE);
    for (_, &(stack, cost)) in notable.take(MOST_STACKS) {
        let frames: Vec<_> =
            without_libraries(view.recording.stack(stack).collect()).map(|frame| (frame, 1.0)).collect();
        page.paragraph(&format!("{:>5} ", percent(breakdown.share(cost.amount))), &chain(&frames));
    }
}

/// Drops the standard libraries' frames, except the one that the program's innermost frame calls.
fn without_libraries(frames: Vec<&Frame>) -> impl Iterator<Item = &Frame> {
    let are_own: Vec<bool> = frames.iter().map(|frame| is_own_code(frame, &bare_name(&frame.name))).collect();
    let last_own = are_own.iter().rposition(|&is_own| is_own);
    let is_kept = move |(at, frame): &(usize, &Frame)| {
        let is_code = matches!(frame.kind, FrameKind::User | FrameKind::Inline);
        !is_code || are_own[*at] || last_own.is_none_or(|last| *at == last + 1)
    };
    frames.into_iter().enumerate().filter(is_kept).map(|(_, frame)| frame)
}

fn call_graph(
    page: &mut Page,
    view: &View,
    breakdown: &Breakdown,
    graphed: &[FunctionIndex],
    neighbours: &[[Vec<(FunctionIndex, u64)>; 2]],
) {
    let (mut table, mut rows) = (Table::new(0, &["total", "self"]), Vec::new());
    let share = |amount| percent(breakdown.share(amount));
    for &index in graphed.iter().filter(|&&it| breakdown.share(breakdown.functions[it].total) >= NOTABLE) {
        let function = &breakdown.functions[index];
        let [callers, callees] = [0, 1].map(|side| {
            let notable = neighbours[index][side].iter().filter(|it| it.1 as f64 >= NOTABLE * function.total as f64);
            notable.take(MOST_NEIGHBOURS)
        });
        let lines = (callers.map(|&(caller, amount)| ("  from ", caller, amount, String::new())))
            .chain([("", index, function.total, share(function.own.amount))])
            .chain(callees.map(|&(callee, amount)| ("  calls ", callee, amount, String::new())));
        if !rows.is_empty() {
            table.push([]);
            rows.push(None);
        }
        for (lead, index, amount, own) in lines {
            table.push([share(amount), own]);
            rows.push(Some((lead, index)));
        }
    }
    let indexes: Vec<FunctionIndex> = rows.iter().flatten().map(|&(_, index)| index).collect();
    let mut names = function_names(view.recording, breakdown, &indexes, table.room(page.style) - 8).into_iter();
    let rows = rows
        .iter()
        .map(|row| row.map_or(String::new(), |(lead, _)| lead.to_owned() + &names.next().unwrap_or_default()));
    if !indexes.is_empty() {
        print(page, &table, "Call graph", &rows.collect::<Vec<_>>(), (0, ""));
    }
}

fn lines(page: &mut Page, view: &View, breakdown: &Breakdown) {
    let shown = &breakdown.lines[..breakdown.lines.len().min(MOST_ROWS)];
    if shown.is_empty() {
        page.gap();
        return page.paragraph(
            "",
            "No source lines: the program has no debug info. Build it with -g, or install its debug package.",
        );
    }
    let mut table = cost_table(breakdown, "share", &[]);
    shown.iter().for_each(|&(.., cost)| table.push(cost_cells(breakdown, cost)));
    let rows =
        shown.iter().map(|&(frame, index, _)| (source_line(&view.recording.frames()[frame as usize]), Some(index)));
    let names = with_functions(view, breakdown, rows.collect(), table.room(page.style));
    print(page, &table, "Source lines", &names, (breakdown.lines.len(), "line"));
}

fn threads(page: &mut Page, view: &View, breakdown: &Breakdown) {
    let shown = &breakdown.threads[..breakdown.threads.len().min(MOST_ROWS)];
    let parts: &[&str] = if breakdown.weight == Weight::Wall { &["CPU", "queue", "blocked"] } else { &[] };
    let mut table = cost_table(breakdown, "share", parts);
    for thread in shown {
        let split = thread.parts.map(|ns| percent_of(ns, thread.cost.amount));
        table.push(cost_cells(breakdown, thread.cost).chain(split.into_iter().take(parts.len())));
    }
    let rows = shown.iter().map(|thread| (thread.name.clone(), thread.chiefly));
    let names = with_functions(view, breakdown, rows.collect(), table.room(page.style));
    print(page, &table, "Threads, and their top function", &names, (breakdown.threads.len(), "name"));
}

/// Lists the waits that the other tables leave out, so that a reader can check that they are idle.
pub fn idle_threads(page: &mut Page, view: &View, breakdown: &Breakdown) {
    let waits = &breakdown.set_apart.waits;
    let shown = &waits[..waits.len().min(MOST_ROWS)];
    if shown.is_empty() {
        return;
    }
    let mut table = Table::new(0, &["threads", "time"]);
    shown.iter().for_each(|wait| table.push([format!("{:.1}", wait.threads), duration(wait.blocked_ns)]));
    let names = shown.iter().map(|wait| format!("{}: {}", wait.thread, wait_site(view.recording, wait.stack)));
    page.gap();
    page.table_with_names_last(&table, "Idle threads, and where they wait for work", &names.collect::<Vec<_>>());
    if waits.len() > shown.len() {
        page.line(&format!("and {}", plural((waits.len() - shown.len()) as u64, "more stack")));
    }
}

/// The last few functions of a wait that have names, which tell what the thread is for.
pub fn wait_site(recording: &Recording, stack: StackId) -> String {
    let frames = recording.stack(stack).filter(|frame| frame.kind != FrameKind::Kernel).collect();
    let mut frames: Vec<_> = without_libraries(frames).map(|frame| (frame, 1.0)).collect();
    if frames.iter().filter(|(frame, _)| frame.symbol.is_some()).count() > 1 {
        frames.retain(|(frame, _)| frame.symbol.is_some() || frame.kind != FrameKind::User);
    }
    chain(&frames[frames.len().saturating_sub(WAIT_SITE_FRAMES)..])
}

/// Formats each row as a label and a function's name, together at most `room` wide.
fn with_functions(
    view: &View,
    breakdown: &Breakdown,
    rows: Vec<(String, Option<FunctionIndex>)>,
    room: usize,
) -> Vec<String> {
    let labels: Vec<String> = rows.iter().map(|(label, _)| cut(&printable(label), room / 2).into()).collect();
    let width = labels.iter().map(|label| unicode_width::UnicodeWidthStr::width(label.as_str())).max().unwrap_or(0) + 2;
    let indexes: Vec<FunctionIndex> = rows.iter().filter_map(|row| row.1).collect();
    let mut names = function_names(view.recording, breakdown, &indexes, room.saturating_sub(width)).into_iter();
    let row = |(label, (_, index)): (&String, &(String, Option<FunctionIndex>))| {
        pad(label, width) + &index.and_then(|_| names.next()).unwrap_or_default()
    };
    labels.iter().zip(&rows).map(row).collect()
}
