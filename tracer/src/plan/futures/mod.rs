//! Plans the row of an async function, whose calls last from a future's first poll to its last. `docs/async.md` says
//! what is timed.

mod awaits;
mod coroutine;
mod placement;
mod pointers;
mod rust;
mod source;
mod state_machine;
mod suspension_points;

use std::sync::Arc;

use tracer_common::actions::{Action, CallKey};
use tracer_common::awaits::{AwaitId, state};
use tracer_common::site::{Place, Site};

pub use self::awaits::AwaitTable;
use self::awaits::Owner;
use self::placement::{Event, Probes, Spot};
use super::actions::when;
use super::body::{Body, NodeId, Way};
use super::file::File;
use super::hosts::Hosts;
use super::inlined::listed;
use super::{CallStart, Origin, Plan, Planned, RowAction};
use crate::internal::binary::Binary;
use crate::internal::isa::Decoded;
use crate::internal::names::bare_name;
use crate::internal::recording::{CallKind, ListedInstance, Probe, ProbeRole, Skipped};
use crate::internal::symbols::AsyncFunction;
use crate::internal::values::{Instance, Resolver};

/// The row that is being planned.
pub(super) struct AsyncRow<'a> {
    pub binary: &'a Arc<Binary>,
    pub file: &'a File<'a>,
    pub name: &'a str,
    pub function: &'a AsyncFunction,
    pub id: u32,
    /// Those of [`Site`], for the actions that begin a poll.
    pub flags: u16,
}

type FindOrigin = dyn Fn(&Spot, u64) -> Origin;

/// The probes of one copy of the function's code.
#[derive(Default)]
struct CopyPlan {
    probes: Probes,
    /// Exits of the host, where the future's address is gone. The probes that begin a poll remember it for these.
    exits: Vec<Exit>,
    root: AwaitId,
    /// Gives expressions their meaning where a call begins.
    origin: Option<Box<FindOrigin>>,
}

struct Exit {
    node: NodeId,
    way: Option<Way>,
    frame: Place,
    state: u8,
}

/// What the planners of both languages work with.
struct Planner<'p, 'a> {
    plan: &'p mut Plan,
    row: &'p AsyncRow<'a>,
    awaits: &'p mut AwaitTable,
    resolver: Resolver<'a>,
    planned: Planned,
}

impl Plan {
    /// Adds the probes of each copy of the function that can be timed, and the reason for each other. `None` if none can.
    pub(super) fn add_async(&mut self, row: &AsyncRow, hosts: &mut Hosts, awaits: &mut AwaitTable) -> Option<Planned> {
        let resolver = Resolver::new(row.binary);
        let mut planner = Planner { plan: self, row, awaits, resolver, planned: row.without_probes() };
        match &row.function.ramps {
            Some(ramps) => planner.add_coroutine(ramps, hosts),
            None => planner.add_rust(hosts),
        }
        let mut planned = planner.planned;
        let probes = &mut planned.function.probes;
        probes.sort_by_key(|probe| (probe.role, probe.address));
        probes.dedup();
        planned.function.offset = row.binary.code_offset(planned.starts.first()?.address)?;
        Some(planned)
    }
}

impl<'a> AsyncRow<'a> {
    fn owner(&self) -> Owner<'a> {
        Owner { row: self.id, name: self.name, object: self.binary.name() }
    }

    fn without_probes(&self) -> Planned {
        let names = [self.name, &self.function.symbol];
        let row = Planned::of_instances(self.id, CallKind::Async, names, self.binary, self.function.instances.len());
        // The later polls of a call that `--where` rejects must find it, or they would seem to lack a first.
        Planned { keeps_rejected: true, ..row }
    }
}

impl Planner<'_, '_> {
    /// Lists an inlined copy, and says why it or a whole function is not timed if it is not.
    fn record(&mut self, instance: Option<&Instance>, verdict: Result<(), String>) {
        let listing = instance.map(|instance| listed(self.row.binary, instance));
        if let Err(why) = &verdict {
            let place = |ListedInstance { host, at, .. }: &ListedInstance| {
                format!(
                    "its instance in {}{}: ",
                    bare_name(host),
                    at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default()
                )
            };
            let reason = format!("{}{why}", listing.as_ref().map(place).unwrap_or_default());
            self.plan.skipped.push(Skipped { name: self.row.name.to_owned(), reason });
            self.planned.details.skipped_instances += 1;
            self.planned.details.instances += u32::from(instance.is_none());
        }
        self.planned.instances.extend(listing.map(|it| ListedInstance { skipped: verdict.err(), ..it }));
    }

    fn add_copy(&mut self, body: &Body, mut copy: CopyPlan) {
        let (row, memo) = (self.row.id, u64::from(self.row.id) | 1 << 62);
        copy.probes.sort_by_key(|(event, spot)| (spot.node, spot.way, *event));
        copy.probes.dedup();
        // A poll passes one of its ends. Which is not known, so it is priced as most of them are.
        let is_end = |event: &Event| matches!(event, Event::Stored | Event::Left(_) | Event::Stores(_));
        let ends = copy.probes.iter().filter(|(event, _)| is_end(event)).map(|(_, spot)| spot.node);
        let ends = ends.chain(copy.exits.iter().map(|exit| exit.node));
        let (emulated, stepped): (Vec<_>, Vec<_>) = ends.partition(|&id| body.node(id).instruction.is_emulated());
        self.planned.shape.stepped_exits |= u32::from(stepped.len() > emulated.len());
        for (event, spot) in &copy.probes {
            let (key, instruction) = (CallKey::Value(spot.address.place), body.node(spot.node).instruction);
            let (mut actions, role) = match *event {
                Event::Begins(state) => {
                    (Action::begin_poll(row, key, state, self.row.flags, copy.root).to_vec(), ProbeRole::Entry)
                }
                Event::Resumes { is_expected } => {
                    let flags = if is_expected { self.row.flags & Site::ALWAYS_ENTERED } else { 0 };
                    (vec![Action::resume(row, key, flags)], ProbeRole::Entry)
                }
                Event::Stored => (vec![Action::end_poll(row, key, state::IN_MEMORY)], ProbeRole::Return),
                Event::Left(state) | Event::Stores(state) => {
                    (vec![Action::end_poll(row, key, state)], ProbeRole::Return)
                }
                Event::Dropped => (vec![Action::cancel(row, key)], ProbeRole::Return),
            };
            if role == ProbeRole::Entry && !copy.exits.is_empty() {
                actions.push(Action::remember(memo, key));
            }
            if let (Event::Begins(_), Some(origin)) = (event, &copy.origin) {
                let (binary, address) = (Arc::clone(self.row.binary), instruction.address());
                self.planned.starts.push(CallStart { binary, address, origin: origin(spot, address), pushes: None });
            }
            let actions = actions.into_iter().map(|action| action.offset_by(spot.address.offset));
            self.add_probe(body, (spot.node, spot.way, body.frame_at(self.row.file, spot.node)), actions, role);
        }
        for Exit { node, way, frame, state } in copy.exits {
            let end = Action::end_poll(row, CallKey::Memo(memo), state);
            self.add_probe(body, (node, way, Some(frame)), [end], ProbeRole::Return);
        }
    }

    fn add_probe(
        &mut self,
        body: &Body,
        (node, way, frame): (NodeId, Option<Way>, Option<Place>),
        actions: impl IntoIterator<Item = Action>,
        role: ProbeRole,
    ) {
        let (file, instruction) = (self.row.file.id, body.node(node).instruction);
        let offset = self.plan.add_site(self.row.binary, &instruction, frame, false);
        let place = |action: Action| RowAction { file, offset, action: action.when(when(way)), semaphore: None };
        self.planned.actions.extend(actions.into_iter().map(place));
        let (address, stepped) = (instruction.address(), !instruction.is_emulated());
        self.planned.shape.entry_stepped |= role == ProbeRole::Entry && stepped;
        self.planned.function.probes.push(Probe {
            role,
            address,
            offset,
            instruction: instruction.mnemonic(),
            stepped,
        });
    }
}
