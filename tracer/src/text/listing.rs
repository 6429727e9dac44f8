//! `funclat list`: each function's probes, why they were chosen, and what a call will cost.

use super::Style;
use super::page::Page;
use crate::internal::names::bare_name;
use crate::internal::recording::{
    CallKind, Exit, Function, ListedFunction, ListedInstance, ListedMarker, Listing, Parameter, ProbeRole, Skipped,
};
use crate::internal::words::{count, duration, plural};

const MOST_ALIASES: usize = 5;

pub fn listing(functions: &[Function], skipped: &[Skipped]) -> String {
    full_listing(&Listing::of_functions(functions, skipped))
}

pub(crate) fn full_listing(Listing { functions: rows, markers, skipped }: &Listing) -> String {
    let mut page = Page::new(Style::for_stdout());
    for ListedFunction { function, kind, parameters, inlined_at, .. } in rows {
        page.gap();
        describe(&mut page, function, *kind, parameters);
        inlined_at.iter().for_each(|instance| describe_instance(&mut page, instance));
    }
    for marker in markers {
        page.gap();
        describe_marker(&mut page, marker);
    }
    // A row shows its own instances.
    let has_row = |name: &str| {
        rows.iter().any(|row| matches!(row.kind, CallKind::Inlined | CallKind::Async) && row.function.name == name)
    };
    for Skipped { name, reason } in
        skipped.iter().filter(|it| !it.reason.starts_with("its instance") || !has_row(&it.name))
    {
        page.gap();
        page.line(name);
        page.paragraph("  skipped  ", reason);
    }
    let probes = rows.iter().map(|row| row.function.probes.len() as u64).sum();
    let uretprobes = rows.iter().filter(|row| row.function.exit == Exit::Uretprobe).count() as u64;
    let spans = rows.iter().filter(|row| row.kind == CallKind::Span).count();
    let others = [(spans, "span"), (markers.len(), "marker")].into_iter().filter(|&(number, _)| number > 0);
    let others: String = others.map(|(number, noun)| format!(", {}", plural(number as u64, noun))).collect();
    page.gap();
    page.line(&format!(
        "{}{others}, {}, {}, {} skipped",
        plural((rows.len() - spans) as u64, "function"),
        plural(probes, "probed instruction"),
        plural(uretprobes, "uretprobe"),
        count(skipped.len() as u64),
    ));
    page.text
}

/// One function's part of the listing.
pub fn probe_plan(function: &Function, style: Style) -> String {
    let mut page = Page::new(style);
    let kind = if function.is_inlined() { CallKind::Inlined } else { CallKind::Function };
    describe(&mut page, function, if function.is_async() { CallKind::Async } else { kind }, &[]);
    page.text
}

fn describe_instance(page: &mut Page, ListedInstance { host, at, address, is_short, skipped, .. }: &ListedInstance) {
    let at = at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
    let remark = match skipped {
        Some(why) => format!("; not timed: {why}"),
        None if *is_short => "; counted, but with no call or loop it is below the probes' floor".to_owned(),
        None => String::new(),
    };
    page.paragraph("  instance ", &format!("in {}{at}, {address:#x}{remark}", bare_name(host)));
}

fn describe_marker(page: &mut Page, marker: &ListedMarker) {
    page.line(&marker.name);
    let addresses: Vec<_> = marker.addresses.iter().map(|address| format!("{address:#x}")).collect();
    let semaphore = if marker.has_semaphore { ", with a semaphore" } else { "" };
    page.paragraph("  marker   ", &format!("in {}, at {}{semaphore}", marker.object, addresses.join(", ")));
    describe_values(page, &marker.arguments);
    page.line(&format!("  pair     {}", marker.pair.as_deref().unwrap_or("none; give it to --from or --to")));
}

/// One on each line, since a type's name can hold commas, and be longer than a line.
fn describe_values(page: &mut Page, values: &[Parameter]) {
    for (at, Parameter { name, type_name }) in values.iter().enumerate() {
        page.line(&format!("  {:8} {name}: {type_name}", if at == 0 { "values" } else { "" }));
    }
}

fn describe(page: &mut Page, function: &Function, kind: CallKind, parameters: &[Parameter]) {
    let is_span = kind != CallKind::Function;
    // The name is not wrapped, so that it can be searched for and pasted as a pattern.
    page.line(&function.name);
    function.aliases.iter().take(MOST_ALIASES).for_each(|alias| page.line(&format!("  also     {alias}")));
    if function.aliases.len() > MOST_ALIASES {
        page.line(&format!("  also     {} more", function.aliases.len() - MOST_ALIASES));
    }
    page.line(&format!("  in       {}, at file offset {:#x}", function.object, function.offset));
    describe_values(page, parameters);
    let exit = match function.exit {
        Exit::Sites => "sites",
        Exit::Uretprobe => "uretprobe",
    };
    match kind {
        CallKind::Span => page.paragraph("  span     ", &function.reason),
        CallKind::Inlined => page.paragraph("  inlined  ", &function.reason),
        CallKind::Async => page.paragraph("  async    ", &function.reason),
        CallKind::Function => page.paragraph("  exit     ", &format!("{exit}: {}", function.reason)),
    }
    for (at, probe) in function.probes.iter().enumerate() {
        let role = match probe.role {
            ProbeRole::Entry if kind == CallKind::Async => "start of a poll",
            ProbeRole::Return if kind == CallKind::Async => "end of a poll, or drop",
            ProbeRole::Entry if is_span => "start",
            ProbeRole::Return if is_span => "end",
            ProbeRole::Entry => "entry",
            ProbeRole::Return => "return",
            ProbeRole::FollowedJump => "tail jump, followed",
            ProbeRole::TruncatingJump => "tail jump, stops the clock",
            ProbeRole::Loop => "loop to the entry",
            ProbeRole::Callee => "callee",
        };
        let (lead, how) =
            (if at == 0 { "probes" } else { "" }, if probe.stepped { "single-stepped" } else { "emulated" });
        page.line(&format!("  {lead:8} {:<#10x} {:8} {how:14}  {role}", probe.address, probe.instruction));
    }
    let mut cost =
        format!("about {} a {}", duration(function.cost_ns), if kind == CallKind::Async { "poll" } else { "call" });
    if function.stepping_ns > 0 {
        cost += &format!(", {} of it single-stepping", duration(function.stepping_ns));
    }
    if let Some(risk) = &function.uretprobe_risk {
        cost += &format!(". --exit uretprobe would cost less, at a risk: {risk}");
    }
    page.paragraph("  cost     ", &cost);
}
