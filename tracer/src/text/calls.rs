//! Single calls: the slowest, those past `--slower-than`, and those still running.

mod timeline;

use super::chain::chain;
use super::page::Page;
use super::report::ReportContext;
use super::{Style, call_group, call_values, open_call_values, readable_names};
use crate::internal::analysis::await_chain;
use crate::internal::recording::{Call, CallValues, Value, View, WaitNotes};
use crate::internal::words::{clock, duration, pad, plural, printable};

const MOST_CALLS: usize = 5;
/// Younger calls are not listed as still running: they are not stuck, and merely happened to be in flight.
const NOTABLE_AGE_NS: u64 = 1_000_000;

/// Formats a register: small numbers, negative ones too, in decimal, the rest in hex, and `?` if it was not read.
pub fn register(value: Option<u64>) -> String {
    value.map_or(Value::Unreadable, Value::Register).to_string()
}

/// The first `wanted` argument registers.
pub fn arguments(registers: &[Option<u64>; 6], wanted: usize) -> String {
    registers.iter().take(wanted).map(|&value| register(value)).collect::<Vec<_>>().join(", ")
}

pub fn thread(name: &str, tid: u32) -> String {
    printable(&format!("{name}/{tid}")).into()
}

/// Formats the calls past `--slower-than`. Each takes one line, however long, so that grep finds it whole.
#[derive(Default)]
pub struct CallStream {
    names: Vec<String>,
}

impl CallStream {
    pub fn has_begun(&self) -> bool {
        !self.names.is_empty()
    }

    pub fn lines(&mut self, view: &View, calls: &[&Call], style: Style) -> String {
        let none = CallValues::default();
        self.lines_with_values(view, &calls.iter().map(|&call| (call, &none)).collect::<Vec<_>>(), style)
    }

    pub(crate) fn lines_with_values(&mut self, view: &View, calls: &[(&Call, &CallValues)], style: Style) -> String {
        let (mut page, functions) = (Page::new(style), view.recording.functions());
        if !calls.is_empty() && self.names.len() < functions.len() {
            if !self.has_begun() {
                page.line(&format!("{:15} {:22} {:>8}  call", "began", "thread/tid", "latency"));
            }
            self.names = readable_names(&functions.iter().collect::<Vec<_>>(), 40);
        }
        for (call, values) in calls {
            let group = call_group(view.recording.about(), values).map(|group| format!(", {group}"));
            page.line(&format!(
                "{} {} {:>8}  {}{}{}",
                clock(view.unix_ns(call.start_ns), "%H:%M:%S%.6f"),
                pad(&thread(&call.thread, call.tid), 22),
                style.latency(Some(call.latency_ns)),
                self.names[call.function as usize],
                after_space(call_values(call, values, 6)),
                group.unwrap_or_default(),
            ));
        }
        page.text
    }
}

fn after_space(values: Option<String>) -> String {
    values.map(|values| format!(" {values}")).unwrap_or_default()
}

pub(super) fn write_slowest(page: &mut Page, context: &ReportContext) {
    let view = &context.view;
    for (rank, call) in view.slowest_listed(None).take(MOST_CALLS).enumerate() {
        if rank == 0 {
            page.gap();
            // The kernel lists the slowest calls of a function, which need not include a group's slowest.
            let title = if view.group().is_some() { "Slowest listed calls" } else { "Slowest calls" };
            page.line(&view.range.map_or(title.into(), |range| format!("{title} of {range}")));
        }
        let (name, began) = (context.name(call.function), clock(view.unix_ns(call.start_ns), "%H:%M:%S%.3f"));
        let lead = format!("  {:>6}  ", page.style.latency(Some(call.latency_ns)));
        let mut summary = format!("{began} {} {name}", thread(&call.thread, call.tid));
        for (wait, ns) in [("blocked", call.blocked_ns), ("run queue", call.runqueue_ns)] {
            if ns > call.latency_ns / 10 {
                summary += &format!(", {wait} {}", duration(ns));
            }
        }
        page.paragraph(&lead, &summary);
        let values = |wanted| call_values(call, &call.values, wanted);
        let values = values(4).filter(|all| lead.len() + all.len() <= page.style.width).or_else(|| values(3));
        for line in group_line(view, &call.values).into_iter().chain(values) {
            page.paragraph(&" ".repeat(lead.len()), &line);
        }
    }
}

/// A report of one group names it only in its heading.
fn group_line(view: &View, values: &CallValues) -> Option<String> {
    call_group(view.recording.about(), values).filter(|_| view.group().is_none())
}

pub(super) fn write_running(page: &mut Page, context: &ReportContext) {
    let recording = context.view.recording;
    let mut open: Vec<_> = context.view.running().filter(|(call, _)| call.age_ns >= NOTABLE_AGE_NS).collect();
    if open.is_empty() {
        return;
    }
    open.sort_by_key(|(call, _)| std::cmp::Reverse(call.age_ns));
    page.gap();
    page.line("Still running");
    for (call, values) in open.iter().take(MOST_CALLS) {
        let earlier = call.blocked_in.and_then(|stack| WaitNotes::of(recording.stack(stack)).earlier);
        let lead =
            format!("  {:>6}  ", format!("{}{}", if earlier.is_some() { ">" } else { "" }, duration(call.age_ns)));
        let (thread, name) = (thread(&call.thread, call.tid), context.name(call.function));
        let rest = earlier.map_or(after_space(open_call_values(call, values, 4)), |_| ", from before the trace".into());
        page.paragraph(&lead, &format!("{thread} {name}{rest}"));
        group_line(&context.view, values).iter().for_each(|line| page.paragraph(&" ".repeat(lead.len()), line));
        if let Some(stack) = call.blocked_in {
            let state = if earlier == Some(false) { "running" } else { "blocked" };
            let frames: Vec<_> = recording.stack(stack).map(|frame| (frame, 1.0)).collect();
            let place = match frames.last().and_then(|(frame, _)| frame.awaited()) {
                Some(_) => format!("suspended at {}", await_chain(&recording.stack(stack).collect::<Vec<_>>())),
                None => format!("{state} in {}", chain(&frames)),
            };
            page.paragraph(&" ".repeat(lead.len()), &place);
        }
    }
    if open.len() > MOST_CALLS {
        page.line(&format!("  and {}", plural((open.len() - MOST_CALLS) as u64, "younger call")));
    }
}
