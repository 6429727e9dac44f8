//! Plans the row of an inlined function: a span over each of its instances. `docs/inlined.md` says what is timed.

mod borders;
mod copies;
mod region;
mod rehearsal;

use std::sync::Arc;

use tracer_common::actions::{Action, CallKey, Nesting};
use tracer_common::site::{Edge, Outcome, Site};

use self::borders::{Crossing, Event, Spot};
use self::region::Region;
use super::actions::when;
use super::body::Body;
use super::file::File;
use super::graph::Graph;
use super::hosts::Hosts;
use super::{CallStart, Origin, Plan, Planned, RowAction};
use crate::internal::binary::Binary;
use crate::internal::isa::Decoded;
use crate::internal::names::{bare_name, demangle};
use crate::internal::recording::{CallKind, ListedInstance, Probe, ProbeRole, Skipped, source_position};
use crate::internal::values::{InlinedFunction, Instance};
use crate::internal::words::plural;

const OVERLAPPING: &str = "its code is mixed with that of another instance";

/// The row that is being planned.
pub(super) struct InlinedRow<'a> {
    pub binary: &'a Arc<Binary>,
    pub file: &'a File<'a>,
    pub name: &'a str,
    pub function: &'a InlinedFunction,
    pub id: u32,
    /// Those of [`Site`], for the actions that open.
    pub flags: u16,
    pub reads_values: bool,
}

/// An instance's probes and whether it is below their floor, or why it has none.
type Verdict = Result<(Vec<Crossing>, bool), String>;

impl Plan {
    /// Adds the probes of each instance that can be timed, and the reason for each other. `None` if none can.
    pub(super) fn add_inlined(&mut self, row: &InlinedRow, hosts: &mut Hosts) -> Option<Planned> {
        let InlinedRow { binary, function, .. } = *row;
        let mut planned = row.without_probes();
        let mut instances: Vec<&Instance> = function.instances.iter().collect();
        instances.sort_by_key(|instance| instance.host.address);
        for instances in instances.chunk_by(|left, right| left.host.address == right.host.address) {
            let body = host_body(hosts, instances[0].host.address);
            let verdicts = match &body {
                Ok(body) => judge(row, body, instances),
                Err(why) => vec![Err(why.clone()); instances.len()],
            };
            let mut crossings = Vec::new();
            for (instance, verdict) in instances.iter().zip(verdicts) {
                let (skipped, (own, is_short)) = (verdict.as_ref().err().cloned(), verdict.unwrap_or_default());
                crossings.extend(own.into_iter().map(|crossing| (crossing, instance)));
                planned.instances.push(ListedInstance { is_short, skipped, ..listed(binary, instance) });
            }
            crossings.sort_by_key(|(crossing, _)| crossing.turn());
            if let Ok(body) = body {
                crossings.iter().for_each(|(it, instance)| self.add_crossing(row, body, instance, it, &mut planned));
            }
        }
        for ListedInstance { host, at, skipped, .. } in &planned.instances {
            let place =
                format!("in {}{}", bare_name(host), at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default());
            let reason = skipped.as_ref().map(|why| format!("its instance {place}: {why}"));
            self.skipped.extend(reason.map(|reason| Skipped { name: row.name.to_owned(), reason }));
            planned.details.skipped_instances += u32::from(skipped.is_some());
        }
        if function.missing_units > 0 {
            let files = plural(function.missing_units as u64, ".dwo file");
            let reason =
                format!("any instances in {files} that could not be found; give their folder with --debug-dir");
            self.skipped.push(Skipped { name: row.name.to_owned(), reason });
        }
        finish(planned)
    }

    fn add_crossing(
        &mut self,
        row: &InlinedRow,
        body: &Body,
        instance: &Instance,
        crossing: &Crossing,
        planned: &mut Planned,
    ) {
        let Crossing { event, spot: Spot { node, way, .. }, is_first } = *crossing;
        let (instruction, key) = (body.node(node).instruction, CallKey::Scope(Nesting::Outermost));
        let (address, offset) =
            (instruction.address(), self.add_site(row.binary, &instruction, body.frame_at(row.file, node), body.is_go));
        let close = |outcome| Action::close(row.id, key, Site::SPAN, Edge { outcome, ..Edge::STAYS });
        let (action, role) = match event {
            Event::Begins => (Action::open(row.id, key, row.flags), ProbeRole::Entry),
            Event::Ends | Event::EndsAtOnce => (close(Outcome::Returns), ProbeRole::Return),
            Event::Truncates => (close(Outcome::Truncates), ProbeRole::TruncatingJump),
            Event::Unwinds => (Action::unwind(row.id, key), ProbeRole::Return),
        };
        planned.actions.push(RowAction { file: row.file.id, offset, action: action.when(when(way)), semaphore: None });
        if event == Event::Begins {
            let origin = Origin::Instance {
                die: instance.die,
                host: instance.host.address,
                address: is_first.then_some(address),
            };
            planned.starts.push(CallStart { binary: Arc::clone(row.binary), address, origin, pushes: None });
        }
        let (stepped, shape) = (!instruction.is_emulated(), &mut planned.shape);
        shape.entry_stepped |= event == Event::Begins && stepped;
        shape.stepped_exits |= u32::from(event == Event::Ends && stepped);
        planned.function.probes.push(Probe { role, address, offset, instruction: instruction.mnemonic(), stepped });
    }
}

impl InlinedRow<'_> {
    fn without_probes(&self) -> Planned {
        let names = [self.name, &self.function.symbol];
        Planned::of_instances(self.id, CallKind::Inlined, names, self.binary, self.function.instances.len())
    }
}

fn host_body<'h>(hosts: &'h mut Hosts, address: u64) -> Result<&'h Body, String> {
    let (host, _) = hosts.locate(address)?;
    let body = hosts.body(host);
    if !body.is_go && hosts.file.binary.hides_goroutine(host) {
        return Err("its host is Go code whose goroutine is in no register".to_owned());
    }
    Ok(body)
}

fn judge(row: &InlinedRow, body: &Body, instances: &[&Instance]) -> Vec<Verdict> {
    let graph = Graph::new(row.file, body);
    let is_others = |own: usize| {
        move |address: u64| {
            let mut others = instances.iter().enumerate().filter(|&(at, _)| at != own);
            others.any(|(_, other)| other.holds(address) || other.marks.contains(&address))
        }
    };
    let others: Vec<_> = (0..instances.len()).map(is_others).collect();
    let plan = |(instance, is_others)| {
        let region = Region::find(&graph, instance, is_others)?;
        borders::crossings(&region, row.reads_values).map(|crossings| (region, crossings))
    };
    let mut planned: Vec<_> =
        instances.iter().copied().zip(others.iter().map(|it| it as &dyn Fn(u64) -> bool)).map(plan).collect();
    loop {
        let kept = planned.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref().ok()?)));
        let (places, kept): (Vec<_>, Vec<_>) =
            kept.map(|(at, (region, crossings))| (at, (region, &crossings[..]))).unzip();
        let Some(at) = (!kept.is_empty()).then(|| rehearsal::first_miscounted(&graph, &kept)).flatten() else { break };
        planned[places[at]] = Err(OVERLAPPING);
    }
    let verdict =
        |planned: Result<(Region, _), &str>| planned.map(|(region, it)| (it, region.is_short())).map_err(str::to_owned);
    planned.into_iter().map(verdict).collect()
}

fn finish(mut planned: Planned) -> Option<Planned> {
    planned.actions.dedup_by(|later, earlier| (later.offset, later.action) == (earlier.offset, earlier.action));
    let probes = &mut planned.function.probes;
    probes.sort_by_key(|probe| (probe.role, probe.address));
    probes.dedup();
    planned.function.offset = probes.first().filter(|probe| probe.role == ProbeRole::Entry)?.offset;
    Some(planned)
}

/// An instance as `funclat list` shows it, before it is judged.
pub(crate) fn listed(binary: &Binary, instance: &Instance) -> ListedInstance {
    let host = binary.symbol_starting(instance.host.address);
    ListedInstance {
        host: host.map_or_else(|| format!("{}+{:#x}", binary.name(), instance.host.address), |it| demangle(it.name)),
        at: instance.call_site.as_ref().map(|(file, line)| source_position(&file.to_string_lossy(), *line)),
        host_address: instance.host.address,
        address: instance.address(),
        is_short: false,
        skipped: None,
    }
}
