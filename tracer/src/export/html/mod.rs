//! The report as one page that needs nothing else. `types.js` describes the data that its scripts read.

mod detail;
mod tree;

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use crate::internal::analysis::TimeColumn;
use crate::internal::recording::{View, Weight};
use crate::internal::text::{self, Style};
use crate::internal::words::{self, printable};
use detail::{FunctionDetail, ProfileData};
use tree::PageTree;

/// Only this many functions, those with the most time, get charts and stacks. That keeps the page small enough to
/// attach to a ticket.
const MOST_DETAILED: usize = 200;

const MOST_COLUMNS: usize = 100;

const HEAD: &str = concat!(include_str!("head.html"), "<style>\n", include_str!("page.css"), "</style>\n");
const BODY: &str = include_str!("body.html");
const SCRIPTS: [&str; 10] = [
    include_str!("types.js"),
    include_str!("words.js"),
    include_str!("patch.js"),
    include_str!("tables.js"),
    include_str!("charts.js"),
    include_str!("flame.js"),
    include_str!("causes.js"),
    include_str!("view.js"),
    include_str!("live.js"),
    include_str!("main.js"),
];

/// Writes the whole page. A live page keeps asking its server for new [`data`].
pub fn page(view: &View, is_live: bool, out: &mut dyn Write) -> Result<()> {
    let data = serde_json::to_string(&describe(view, is_live))?;
    let text = text::report(view, Style::default()).replace('&', "&amp;").replace('<', "&lt;");
    writeln!(out, "{HEAD}{BODY}<noscript><pre>{text}</pre></noscript>")?;
    write!(out, "<script id=\"data\" type=\"application/json\">")?;
    // In a script element, only `<` can end the data or start a comment.
    for (at, piece) in data.split('<').enumerate() {
        write!(out, "{}{piece}", if at == 0 { "" } else { "\\u003c" })?;
    }
    writeln!(out, "</script>")?;
    Ok(writeln!(out, "<script>\n\"use strict\";\n{}</script>", SCRIPTS.concat())?)
}

pub fn data(view: &View, is_live: bool, out: &mut dyn Write) -> Result<()> {
    Ok(serde_json::to_writer(out, &describe(view, is_live)).map_err(io::Error::from)?)
}

/// The call tree and the samples are not kept as a [`Value`], in which each number would take 32 bytes.
#[derive(Serialize)]
struct PageData {
    #[serde(flatten)]
    summary: Value,
    profile: Option<ProfileData>,
    functions: Vec<PageFunction>,
    #[serde(flatten)]
    tree: PageTree,
}

#[derive(Serialize)]
struct PageFunction {
    #[serde(flatten)]
    summary: Value,
    detail: Option<FunctionDetail>,
}

fn describe(view: &View, is_live: bool) -> PageData {
    let (View { recording, period, .. }, about) = (*view, view.recording.about());
    let called = view.called();
    let names = text::readable_names(&called.iter().map(|&(id, _)| recording.function(id)).collect::<Vec<_>>(), 60);
    let mut tree = PageTree::new();
    let detailed: Vec<_> = called.iter().take(MOST_DETAILED).map(|&(id, _)| id).collect();
    let columns = TimeColumn::of(recording.history(), period.start_ns..period.end_ns, MOST_COLUMNS);
    let mut details = detail::details(view, &detailed, &columns, &mut tree).into_iter();
    let functions = called.iter().zip(names).map(|(&(id, tally), name)| {
        let function = recording.function(id);
        let summary = json!({
            "id": id, "name": name, "fullName": printable(&function.name), "object": printable(&function.object),
            "kind": recording.kind(id), "instances": text::instances(recording, id), "filtered": period.filtered(id),
            "figures": detail::figures(&tally.latency), "rate": recording.rate(id, period),
            "untimed": {"unwound": tally.unwound, "still running": tally.in_flight, "lost": tally.lost},
            "cancelled": period.futures(id).and_then(text::cancellations).map(|it| printable(&it).into_owned()),
            "truncated": tally.truncated, "floor": function.floor_ns, "nearFloor": text::is_near_floor(function, tally),
        });
        PageFunction { summary, detail: details.next() }
    });
    let functions = functions.collect();
    let profile = view.is_profile().then(|| detail::profile(view, &mut tree));
    let mut warnings = text::omissions(view);
    warnings.extend(text::folding(view));
    warnings.extend(text::restrictions(view));
    warnings.extend(view.range.map(|range| format!("stacks and single calls are kept only for latencies of {range}")));
    let began = words::clock(view.unix_ns(period.start_ns), "%Y-%m-%d %H:%M:%S %z");
    let cost = words::percent_of(recording.probe_cost_ns(period), period.duration_ns());
    let has_probes = !recording.functions().is_empty() || period.allocator.count > 0;
    let cost =
        if has_probes { format!(" The probes' cost, as a lower bound, was {cost} of a CPU.") } else { String::new() };
    // The initial choice in the page's menu of weights. A profile's page holds only samples of the chosen weight, so it
    // shows all of them.
    let weight = match view.weight() {
        weight @ (Weight::Cpu | Weight::OffCpu) if !view.is_profile() => weight,
        Weight::Block if !view.is_profile() => Weight::OffCpu,
        _ => Weight::Wall,
    };
    let ids = (0..).take(recording.functions().len()).filter(|_| view.group().is_none());
    let idle = ids.filter(|&id| period.tally(id).is_idle() && period.filtered(id) == 0).count();
    let clock = |ns: u64, format: &str| words::clock(view.unix_ns(ns), format);
    let span_ns = period.end_ns.saturating_sub(period.start_ns);
    let format = match span_ns / 1_000_000_000 {
        ..10 => "%H:%M:%S%.3f",
        10..86_400 => "%H:%M:%S",
        _ => "%b %d %H:%M",
    };
    let columns = columns.iter().map(|it| (it.start_ns, it.end_ns, clock(it.start_ns, "%H:%M:%S%.3f")));
    let (report, verdict) = text::report_and_verdict(view, Style { width: 110, ..Style::default() });
    // On a live page the verdict's length would change with each refresh, and move the charts under the pointer.
    let verdict = verdict.filter(|_| !is_live).unwrap_or_default();
    let summary = json!({
        "clock": ([0, span_ns / 2, span_ns].map(|ns| clock(period.start_ns + ns, format))),
        "columns": columns.collect::<Vec<_>>(),
        "live": is_live, "title": printable(&about.target), "verdict": printable(&verdict),
        "subtitle": printable(&format!(
            "{} from {began} on {}, Linux {}.{cost}",
            words::duration(period.duration_ns()), about.host, about.kernel
        )),
        "warnings": warnings.iter().map(|warning| printable(warning)).collect::<Vec<_>>(),
        "start": period.start_ns, "end": period.end_ns, "offCpu": period.off_cpu,
        "by": about.by.as_deref().map(printable), "showsValues": !recording.expressions().show.is_empty(),
        "noun": recording.noun(called.iter().map(|&(id, _)| id)),
        "weight": weight.key(), "neverCalled": idle,
        "text": report,
    });
    PageData { summary, profile, functions, tree }
}
