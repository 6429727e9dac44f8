//! Plans each copy of a Rust poll function, and of the glue that drops its future.

use std::collections::{BTreeMap, BTreeSet};

use tracer_common::awaits::state;
use tracer_common::site::Place;

use super::awaits::BareAwaits;
use super::placement::{self, Event, Spot};
use super::pointers::{Address, Holder, Pointers, Sighting, follow};
use super::source::Lines;
use super::state_machine::{Copy, Start};
use super::{CopyPlan, Exit, Planner};
use crate::internal::isa;
use crate::internal::names::{async_function_of, bare_name};
use crate::internal::plan::Origin;
use crate::internal::plan::body::Successor;
use crate::internal::plan::graph::{Doubt, Graph};
use crate::internal::plan::hosts::Hosts;
use crate::internal::values::{Instance, Scope};

/// How many awaits are numbered where not even the code shows how many there are.
const NUMBERED_AWAITS: u8 = 32;

/// A poll function or drop glue, and the instance if it is inlined.
type Part<'a> = (bool, Option<&'a Instance>);

impl Planner<'_, '_> {
    pub(super) fn add_rust(&mut self, hosts: &mut Hosts) {
        let (function, mut by_host) = (self.row.function, BTreeMap::<u64, Vec<Part>>::new());
        for (is_poll, whole, instances) in
            [(true, &function.polls, &function.instances), (false, &function.drops, &function.inlined_drops)]
        {
            whole.iter().for_each(|&address| by_host.entry(address).or_default().push((is_poll, None)));
            instances.iter().for_each(|it| by_host.entry(it.host.address).or_default().push((is_poll, Some(it))));
        }
        let (mut state_offsets, mut empty_drops) = (BTreeSet::new(), Vec::new());
        for (host, parts) in by_host {
            let body = match hosts.locate(host) {
                Ok((host, _)) => hosts.body(host),
                Err(why) => {
                    parts.iter().filter(|part| part.0).for_each(|part| self.record(part.1, Err(why.clone())));
                    continue;
                }
            };
            let graph = &Graph::new(self.row.file, body);
            let pointers = &follow(graph, 0, Pointers::at_entry(graph), |_, _| false);
            for (is_poll, instance) in parts {
                let copy = Copy { graph, pointers, instance };
                if !is_poll && instance.is_none() && is_empty_glue(graph) {
                    empty_drops.push(host);
                }
                let plan = if is_poll { self.poll_plan(&copy, host, &mut state_offsets) } else { Ok(drop_plan(&copy)) };
                let verdict = plan.map(|plan| self.add_copy(body, plan)).map_err(str::to_owned);
                if is_poll {
                    self.record(instance, verdict);
                }
            }
        }
        // Glue that has nothing to drop reads no state, so its offset comes from the polls.
        let place = Place::new(self.row.file.arch.abi().c_arguments[0], 0);
        let dropped = |&offset: &i32| (Event::Dropped, Spot { node: 0, way: None, address: Address { place, offset } });
        for host in empty_drops {
            let probes = state_offsets.iter().map(dropped).collect();
            self.add_copy(hosts.body(host), CopyPlan { probes, ..CopyPlan::default() });
        }
    }

    /// `state_offsets` gets the place of the state in the future, if that is known.
    fn poll_plan(&mut self, copy: &Copy, host: u64, state_offsets: &mut BTreeSet<i32>) -> Result<CopyPlan, Doubt> {
        let starts = copy.starts();
        let by_stores = starts.as_ref().map_err(|doubt| *doubt).and_then(|starts| placement::polls(copy, starts));
        let mut plan = match by_stores {
            Ok(probes) => CopyPlan { probes, ..CopyPlan::default() },
            Err(_) if copy.instance.is_none() => by_returns(copy)?,
            Err(doubt) => return Err(doubt),
        };
        let of = self.resolver.future_of(&copy.instance.map_or(Scope::Function { address: host }, Instance::scope));
        let of_argument = |load: &Sighting| {
            let base = (0..2).find_map(|at| copy.pointers[&load.node].distance(Holder::argument(at), load.base.into()));
            Some(base.filter(|_| copy.instance.is_none())? + load.offset)
        };
        let offset = copy.dispatches()?.iter().find_map(of_argument);
        let described = || Some(self.resolver.future_layout(of?)?.state_offset.cast_signed());
        state_offsets.extend(offset.or_else(described).map(|offset| offset as i32));
        let (owner, address) = (self.row.owner(), copy.instance.map_or(host, Instance::address));
        plan.root = of.and_then(|of| self.awaits.of_type(owner, &self.resolver, of)).unwrap_or_else(|| {
            self.awaits.of_code(owner, address, || bare_awaits(copy, starts.as_deref().unwrap_or_default(), owner.name))
        });
        plan.origin = Some(Box::new(move |&Spot { address, .. }, _| Origin::Future {
            of,
            host,
            register: address.place.register,
            slot: address.place.in_memory.then_some(address.place.offset),
            offset: address.offset,
        }));
        Ok(plan)
    }
}

/// A whole function has stored its state by the time that it returns, wherever and however it does so.
fn by_returns(copy: &Copy) -> Result<CopyPlan, Doubt> {
    let (graph, mut plan) = (copy.graph, CopyPlan::default());
    for load in copy.dispatches()? {
        let spots = placement::at_load(copy, load).ok_or(placement::NO_START)?;
        plan.probes.extend(spots.into_iter().map(|spot| (Event::Begins(state::IN_MEMORY), spot)));
    }
    for (node, _) in graph.body.ids().filter(|(_, it)| it.branch == Successor::Return) {
        if !graph.body.can_probe(graph.file, node) {
            return Err(placement::NO_END);
        }
        plan.exits.push(Exit { node, way: None, frame: isa::entry_frame(graph.file.arch), state: state::IN_MEMORY });
    }
    Ok(plan)
}

/// Whether the function only returns, and drops no other type as well: the compiler merges functions that are alike.
fn is_empty_glue(graph: &Graph) -> bool {
    let mut symbols = 0;
    let is_empty = graph.body.node(0).branch == Successor::Return && graph.body.can_probe(graph.file, 0);
    is_empty && {
        graph.file.binary.for_each_symbol(|address| address == graph.address(0), |_| symbols += 1);
        symbols == 1
    }
}

/// Drop glue begins with a dispatch of its own. One that is not found is no loss of truth: the call is then cancelled
/// when its future's place is used again.
fn drop_plan(copy: &Copy) -> CopyPlan {
    let mut loads = copy.first_of(copy.tested_bytes());
    if copy.instance.is_none() {
        loads.retain(|load| copy.pointers[&load.node].distance(Holder::argument(0), load.base.into()).is_some());
    }
    let spots = loads.into_iter().filter_map(|load| placement::at_load(copy, load)).flatten();
    CopyPlan { probes: spots.map(|spot| (Event::Dropped, spot)).collect(), ..CopyPlan::default() }
}

/// Numbers the awaits, and takes their lines from the stores of their states.
fn bare_awaits(copy: &Copy, starts: &[Start], function: &str) -> BareAwaits {
    let (lines, function) = (Lines::new(copy.graph.file.binary), bare_name(function));
    let stores: Vec<_> = starts.iter().flat_map(|start| &start.stores).map(|(&id, &(_, state))| (id, state)).collect();
    let highest =
        stores.iter().map(|&(_, state)| state).collect::<Option<Vec<_>>>().and_then(|it| it.into_iter().max());
    let describe = |(number, state): (u32, u8)| {
        let own = stores.iter().filter(|&&(_, own)| own == Some(state));
        let mut frames = own.flat_map(|&(id, _)| lines.frames(copy.graph.address(id)));
        let is_poll =
            |name: &str| async_function_of(name).is_some_and(|name| name == function) || name.starts_with("{async_");
        (number, frames.find_map(|(name, position)| position.filter(|_| is_poll(&name))), None)
    };
    let states = state::SUSPENDED..=highest.unwrap_or(state::SUSPENDED + NUMBERED_AWAITS);
    BareAwaits { state_at: 0, first_state: state::SUSPENDED.into(), awaits: (1..).zip(states).map(describe).collect() }
}
