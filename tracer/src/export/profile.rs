//! A profile's functions, lines and threads, as JSON and CSV. Values are nanoseconds or bytes.

use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::csv::{text, write_rows};
use crate::internal::analysis::{Breakdown, FunctionIndex, LineTable, Subjects};
use crate::internal::recording::{FrameKind, View, WHOLE_PROCESS};
use crate::internal::text::timing_command;

const COLUMNS: &str = "name,object,kind,start_unix_ns,duration_ns,weight,unit,self,self_events,total";

fn unit(breakdown: &Breakdown) -> &'static str {
    if breakdown.weight.is_bytes() { "bytes" } else { "nanoseconds" }
}

fn kind(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::User => "user",
        FrameKind::Inline => "inline",
        FrameKind::Kernel => "kernel",
        FrameKind::Marker => "marker",
    }
}

/// Every function, the one with the most self cost first.
fn every_function(breakdown: &Breakdown) -> Vec<FunctionIndex> {
    breakdown.ranked(|function| function.own.amount.saturating_add(1))
}

/// Typed rather than a `serde_json::Value`: a large program has a hundred thousand calls and lines, and each would take
/// most of a kilobyte as a `Value`.
#[derive(Serialize)]
struct Document<'a> {
    allocator_calls: u64,
    command: Option<String>,
    events: u64,
    functions: Vec<Function<'a>>,
    idle: Vec<Idle<'a>>,
    lines: Vec<Line<'a>>,
    samples: u64,
    threads: Vec<Named<'a>>,
    total: u64,
    unit: &'static str,
    weight: String,
}

#[derive(Serialize)]
struct Function<'a> {
    callees: Vec<Named<'a>>,
    callers: Vec<Named<'a>>,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Line<'a>>>,
    name: &'a str,
    object: Option<&'a str>,
    #[serde(rename = "self")]
    own: u64,
    self_events: u64,
    total: u64,
}

#[derive(Serialize)]
struct Idle<'a> {
    stack: Vec<&'a str>,
    thread: &'a str,
    threads: f64,
    total: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    file: Option<&'a str>,
    function: &'a str,
    line: Option<u32>,
    total: u64,
}

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
    total: u64,
}

/// A profile as a field of the JSON report.
pub(super) struct Json<'a>(pub &'a View<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(view) = self;
        let (breakdown, frames) = (Breakdown::new(view, view.weight()), view.recording.frames());
        let (neighbours, name) = (breakdown.neighbours(), |spender: FunctionIndex| &*breakdown.functions[spender].name);
        let subjects =
            view.recording.lines.as_ref().map(|it| it.pattern.as_ref().map_or(Subjects::OwnCode, Subjects::Matching));
        let tables = subjects.map(|subjects| LineTable::all(view, WHOLE_PROCESS, subjects)).unwrap_or_default();
        let tables: FxHashMap<&str, _> = tables.iter().map(|table| (&*table.name, table)).collect();
        let function = |spender: FunctionIndex| {
            let (function, call) =
                (&breakdown.functions[spender], |&(other, total)| Named { name: name(other), total });
            let [callers, callees] = neighbours[spender].each_ref().map(|side| side.iter().map(call).collect());
            let frame = &frames[function.frame as usize];
            Function {
                callees,
                callers,
                kind: kind(frame.kind),
                lines: tables.get(&*function.name).map(|table| own_lines(table)),
                name: &function.name,
                object: frame.object.as_deref(),
                own: function.own.amount,
                self_events: function.own.events,
                total: function.total,
            }
        };
        let lines = breakdown.lines.iter().map(|&(frame, spender, cost)| {
            let frame = &frames[frame as usize];
            Line { file: frame.source_file.as_deref(), function: name(spender), line: frame.line, total: cost.amount }
        });
        let threads = breakdown.threads.iter().map(|thread| Named { name: &thread.name, total: thread.cost.amount });
        let busy = Breakdown::without_idle(view, breakdown.weight);
        let idle = busy.set_apart.waits.iter().map(|wait| {
            let stack = view.recording.stack(wait.stack).filter(|frame| frame.kind != FrameKind::Kernel);
            let stack = stack.map(|frame| &*frame.name).collect();
            Idle { stack, thread: &wait.thread, threads: wait.threads, total: wait.blocked_ns }
        });
        let hottest = busy.hottest().filter(|_| !busy.is_all_idle(view)).map(|hottest| &frames[hottest.frame as usize]);
        let document = Document {
            allocator_calls: view.period.allocator.count,
            command: hottest.map(|frame| timing_command(view.recording, breakdown.weight, frame)),
            events: breakdown.all.events,
            functions: every_function(&breakdown).into_iter().map(function).collect(),
            idle: idle.collect(),
            lines: lines.collect(),
            samples: breakdown.samples,
            threads: threads.collect(),
            total: breakdown.all.amount,
            unit: unit(&breakdown),
            weight: breakdown.weight.key(),
        };
        document.serialize(serializer)
    }
}

fn own_lines<'a>(table: &'a LineTable) -> Vec<Line<'a>> {
    let lines = table.lines.iter().map(|(place, line)| (place.unzip(), line.total()));
    lines.map(|((file, line), total)| Line { file, function: &table.name, line, total }).collect()
}

pub(super) fn csv(view: &View, with_heading: bool, out: &mut dyn Write) -> Result<()> {
    if with_heading {
        writeln!(out, "{COLUMNS}")?;
    }
    let breakdown = Breakdown::new(view, view.weight());
    let rows = every_function(&breakdown).into_iter().map(|spender| {
        let function = &breakdown.functions[spender];
        let frame = &view.recording.frames()[function.frame as usize];
        let mut row =
            Vec::from([&function.name, frame.object.as_deref().unwrap_or_default(), kind(frame.kind)].map(text));
        row.extend([view.unix_ns(view.period.start_ns), view.period.duration_ns()].map(|it| it.to_string()));
        row.extend([breakdown.weight.key(), unit(&breakdown).to_owned()]);
        row.extend([function.own.amount, function.own.events, function.total].map(|it| it.to_string()));
        row
    });
    write_rows(rows, out)
}
