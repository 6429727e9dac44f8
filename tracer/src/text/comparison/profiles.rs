//! `funclat diff` of two profiles.

use super::causes::{signed, write_causes};
use super::{percent_change, recordings};
use crate::internal::analysis::{CostChange, ProfileComparison};
use crate::internal::text::page::{Page, Table};
use crate::internal::text::{Style, amount, function_names, idle_phrase};
use crate::internal::words::{duration, plural};

const MOST_FUNCTIONS: usize = 15;
const MOST_THREADS: usize = 10;

pub(crate) fn profile_comparison(comparison: &ProfileComparison, style: Style) -> String {
    let (mut page, weight) = (Page::new(style), comparison.weight());
    let sides = comparison.views.map(|view| view.recording);
    let idle =
        comparison.breakdowns.each_ref().map(|it| idle_phrase(&it.set_apart).map(|it| format!("leaving out {it}")));
    recordings(&mut page, sides, idle);
    page.gap();
    page.paragraph("", &summary(comparison));
    write_causes(&mut page, sides, weight, &comparison.causes, comparison.total.change());

    let table = |changes: &mut dyn Iterator<Item = &CostChange>| {
        let mut table = Table::new(0, &["before", "after", "change", ""]);
        for it in changes {
            let [before, after] = [it.before, it.after].map(|cost| amount(weight, cost as u64));
            let relative = if it.after == 0.0 { "gone".into() } else { percent_change(it.percent()) };
            let mark = if it.is_noise { "~" } else { "" };
            table.push([before, after, signed(weight, it.change()), format!("{mark}{relative}")]);
        }
        table
    };
    let print = |page: &mut Page, table: &Table, heading: &str, names: &[String], (all, noun): (usize, &str)| {
        page.gap();
        page.table(table, heading, names);
        if all > names.len() {
            page.line(&format!("and {}; --format json lists every one", plural((all - names.len()) as u64, noun)));
        }
    };
    let functions = &comparison.functions[..comparison.functions.len().min(MOST_FUNCTIONS)];
    if !functions.is_empty() {
        let table = table(&mut functions.iter().map(|function| &function.own));
        let names = functions.iter().flat_map(|function| {
            let (side, index) = function.found_in;
            function_names(sides[side], &comparison.breakdowns[side], &[index], table.room(style))
        });
        let all = (comparison.functions.len(), "more function");
        print(&mut page, &table, "Self cost, by function", &names.collect::<Vec<_>>(), all);
    }
    // A lone thread would repeat the total.
    let threads = &comparison.threads
        [..if comparison.threads.len() > 1 { comparison.threads.len().min(MOST_THREADS) } else { 0 }];
    if !threads.is_empty() {
        let names: Vec<_> = threads.iter().map(|(name, _)| name.clone()).collect();
        let all = (comparison.threads.len(), "more name");
        print(&mut page, &table(&mut threads.iter().map(|(_, change)| change)), "Threads", &names, all);
    }
    if functions.iter().map(|it| &it.own).chain(threads.iter().map(|it| &it.1)).any(|change| change.is_noise) {
        page.line("  ~ within noise");
    }
    page.text
}

fn summary(comparison: &ProfileComparison) -> String {
    let (weight, total) = (comparison.weight(), comparison.total);
    if total.before == 0.0 && total.after == 0.0 {
        return format!("{}: none was sampled in either profile.", weight.title());
    }
    let [before, after] = [total.before, total.after].map(|cost| amount(weight, cost as u64));
    let noise = if total.is_noise { ", which is within noise" } else { "" };
    let mut text = format!("{}: from {before} to {after}, {}{noise}.", weight.title(), percent_change(total.percent()));
    if comparison.scale.is_some_and(|scale| (scale - 1.0).abs() >= 0.01) {
        let length = duration(comparison.views[1].period.duration_ns());
        text += &format!(" The figures before are scaled to a profile of {length}.");
    }
    match (comparison.causes.is_empty(), total.is_noise) {
        (false, _) => text + " These stacks changed most:",
        (true, false) => text + " No stack stands out.",
        (true, true) => text,
    }
}
