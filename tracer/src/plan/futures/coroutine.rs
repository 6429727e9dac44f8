//! Plans a C++20 coroutine, as gcc and clang split it: a ramp that allocates the frame, a function that resumes it, and
//! one that destroys it.
//!
//! A call is known by its frame. It is over when the frame's first word, the pointer to the resume function, is
//! cleared, or when the frame is freed. Any other way out of the ramp or the resume function is a suspension.

use std::collections::BTreeMap;

use tracer_common::awaits::state;
use tracer_common::site::Register;

use super::awaits::BareAwaits;
use super::placement::{Event, NO_END, NO_START, Probes, Spot, spot};
use super::pointers::{Flow, Holder, Pointers, follow};
use super::source::Lines;
use super::state_machine::Doubt;
use super::{CopyPlan, Exit, Planner};
use crate::internal::isa::{Decoded, Operand};
use crate::internal::names::bare_name;
use crate::internal::plan::body::{NodeId, Successor};
use crate::internal::plan::graph::{Graph, flood};
use crate::internal::plan::hosts::Hosts;
use crate::internal::plan::{Origin, exits};
use crate::internal::values::Instance;

const NO_FRAME: Doubt = "no call that allocates its frame was found";
const NO_RAMP: Doubt = "it is inlined wherever it starts; build it with -g, which says where";
const RUNS_INLINE: Doubt = "it runs a part of its body there, before it is first suspended";
const NO_COMPLETION: Doubt = "it neither marks its frame as done nor frees it with `operator delete`";

/// The most indexes of suspension points that are told apart.
const MOST_INDEXES: u8 = 128;

impl Planner<'_, '_> {
    pub(super) fn add_coroutine(&mut self, ramps: &[u64], hosts: &mut Hosts) {
        let function = self.row.function;
        let resumed: Result<Vec<_>, _> =
            function.polls.iter().map(|&address| self.add_resume(address, hosts)).collect();
        let root = match resumed.map(|roots| roots.first().copied()) {
            Ok(Some(root)) if !ramps.is_empty() || !function.instances.is_empty() => root,
            failure => return self.record(None, Err(failure.err().unwrap_or(NO_RAMP.to_owned()))),
        };
        let whole = ramps.iter().map(|&address| (address, None));
        for (host, instance) in whole.chain(function.instances.iter().map(|it| (it.host.address, Some(it)))) {
            let verdict = self.with_graph(hosts, host, |_, graph| {
                let origin = Some(Box::new(|_: &Spot, address| Origin::Line(address)) as Box<_>);
                Ok(CopyPlan { root, origin, ..ramp(graph, instance)? })
            });
            self.record(instance, verdict);
        }
        for &address in &function.drops {
            let verdict = self.with_graph(hosts, address, |_, graph| {
                let probes = vec![(Event::Dropped, first_spot(graph, &from_entry(graph), 0).ok_or(NO_START)?)];
                Ok(CopyPlan { probes, ..CopyPlan::default() })
            });
            self.record(None, verdict.map_err(|why| format!("the function that destroys it: {why}")));
        }
    }

    fn with_graph(
        &mut self,
        hosts: &mut Hosts,
        address: u64,
        plan: impl FnOnce(&mut Self, &Graph) -> Result<CopyPlan, String>,
    ) -> Result<(), String> {
        let (host, _) = hosts.locate(address)?;
        let plan = plan(self, &Graph::new(self.row.file, hosts.body(host)))?;
        self.add_copy(hosts.body(host), plan);
        Ok(())
    }

    /// Returns the root of the coroutine's awaits.
    fn add_resume(&mut self, address: u64, hosts: &mut Hosts) -> Result<u32, String> {
        let mut root = 0;
        self.with_graph(hosts, address, |planner, graph| {
            let flow = from_entry(graph);
            let start = first_spot(graph, &flow, 0).ok_or(NO_START)?;
            // gcc destroys a coroutine by resuming it, after the call has been cancelled.
            let is_gcc = graph.file.function_at(address).is_some_and(|name| name.ends_with(".actor"));
            let mut plan = until_exits(graph, &flow, start.node, &first_word_stores(graph, &flow))?;
            if plan.probes.is_empty() && plan.exits.iter().all(|exit| exit.state != state::RETURNED) {
                return Err(NO_COMPLETION.to_owned());
            }
            plan.probes.push((Event::Resumes { is_expected: !is_gcc }, start));
            root = planner.awaits.of_code(planner.row.owner(), address, || suspension_points(graph, &flow, is_gcc));
            Ok(plan)
        })?;
        Ok(root)
    }
}

/// Follows the frame through a function that gets it as its argument.
fn from_entry(graph: &Graph) -> Flow {
    let mut known = Pointers::at_entry(graph);
    known.assign(Holder::FUTURE, Holder::argument(0), 0);
    follow(graph, 0, known, |_, _| false)
}

/// A probe that fires once, soon after control gets to `node`, and before anything is stored.
fn first_spot(graph: &Graph, flow: &Flow, node: NodeId) -> Option<Spot> {
    let mut run = Vec::new();
    for id in graph.straight_on(node).take_while(|&id| id == node || graph.before(id).len() == 1) {
        run.extend(spot(graph, flow, id, None));
        if graph.instruction(id).may_store() && !run.is_empty() {
            break;
        }
    }
    run.iter().find(|spot| graph.instruction(spot.node).is_emulated()).or(run.first()).copied()
}

/// The offset in the frame and the size of what an instruction stores there.
fn frame_store(graph: &Graph, flow: &Flow, id: NodeId) -> Option<(i64, u8)> {
    graph.instruction(id).moves().into_iter().find_map(|moved| {
        let Operand::Memory(base, at) = moved.to else { return None };
        Some((at - flow.get(&id)?.distance(base.into(), Holder::FUTURE)?, moved.bytes))
    })
}

fn first_word_stores(graph: &Graph, flow: &Flow) -> Vec<NodeId> {
    let ids = graph.body.ids().map(|(id, _)| id);
    ids.filter(|&id| frame_store(graph, flow, id).is_some_and(|(offset, bytes)| offset == 0 && bytes >= 8)).collect()
}

/// Whether the instruction calls or jumps to `operator delete`, a promise's own included, with the frame.
fn frees_frame(graph: &Graph, flow: &Flow, id: NodeId) -> bool {
    let (file, instruction) = (graph.file, graph.instruction(id));
    let first = file.arch.abi().c_arguments[0];
    let leaves = instruction.is_call() || matches!(graph.body.node(id).branch, Successor::Tail(_));
    let is_delete = |name: String| name.contains("operator delete") || name == "free";
    leaves
        && flow.get(&id).is_some_and(|known| known.distance(first.into(), Holder::FUTURE) == Some(0))
        && file.name(file.callee(instruction)).is_some_and(is_delete)
}

/// The probes that end a poll which began at `start`: at each of `clears`, where the frame is freed, and at the exits.
fn until_exits(graph: &Graph, flow: &Flow, start: NodeId, clears: &[NodeId]) -> Result<CopyPlan, String> {
    let frees: Vec<_> = graph.body.ids().map(|(id, _)| id).filter(|&id| frees_frame(graph, flow, id)).collect();
    let mut probes = Probes::new();
    for &id in clears.iter().chain(frees.iter().filter(|&&id| graph.instruction(id).is_call())) {
        let state = if graph.cleanup.contains(&id) { state::PANICKED } else { state::RETURNED };
        probes.push((Event::Stores(state), spot(graph, flow, id, None).ok_or(NO_END)?));
    }
    let exit = |exit: exits::ExitPoint| {
        let next = graph.after(exit.point.node).iter().filter(|edge| exit.way.is_none_or(|way| way == edge.way));
        let mut run = next.flat_map(|edge| graph.straight_on(edge.to)).chain([exit.point.node]);
        let is_freed = matches!(exit.leads_to, Successor::Tail(_)) && run.any(|id| frees.contains(&id));
        let state = if is_freed { state::RETURNED } else { state::SUSPENDED };
        Exit { node: exit.point.node, way: exit.way, frame: exit.point.frame, state }
    };
    let exits = exits::choose(graph.file, graph.body, start)?.into_iter().map(exit).collect();
    Ok(CopyPlan { probes, exits, ..CopyPlan::default() })
}

/// The frame is the result of the first call whose result then has its first word stored.
fn ramp(graph: &Graph, instance: Option<&Instance>) -> Result<CopyPlan, String> {
    let is_own = |id: NodeId| instance.is_none_or(|instance| instance.holds(graph.address(id)));
    let is_own_call = |id: NodeId| graph.instruction(id).is_call() && is_own(id) && !graph.cleanup.contains(&id);
    let mut calls: Vec<_> = graph.body.ids().map(|(id, _)| id).filter(|&id| is_own_call(id)).collect();
    calls.sort_unstable_by_key(|&id| graph.address(id));
    let allocation = |&call: &NodeId| {
        let (next, mut known) = (graph.after(call).first()?.to, Pointers::default());
        known.assign(Holder::FUTURE, graph.file.arch.abi().result.into(), 0);
        let flow = follow(graph, next, known, |id, _| id == call);
        let stores = first_word_stores(graph, &flow);
        (!stores.is_empty()).then_some((next, flow, stores))
    };
    let (next, flow, stores) = calls.iter().find_map(allocation).ok_or(NO_FRAME)?;
    let start = first_spot(graph, &flow, next).ok_or(NO_START)?;
    let mut plan = match instance {
        Some(_) if calls.len() > 1 => return Err(RUNS_INLINE.to_owned()),
        Some(_) => CopyPlan { probes: vec![(Event::Stores(state::SUSPENDED), start)], ..CopyPlan::default() },
        None => {
            let later = flood(stores.iter().copied(), |id| graph.next_or_pad(id), |_| true);
            let clears = |id: &NodeId| later.contains(id) || graph.instruction(*id).stored_constant() == Some(0);
            until_exits(graph, &flow, start.node, &stores.iter().copied().filter(clears).collect::<Vec<_>>())?
        }
    };
    plan.probes.push((Event::Begins(state::UNPOLLED), start));
    Ok(plan)
}

/// The resume function first branches on the index of the suspension point. Each index is stored at its `co_await`.
fn suspension_points(graph: &Graph, flow: &Flow, is_gcc: bool) -> BareAwaits {
    let load = |id: NodeId| {
        let (base, at) = graph.instruction(id).loaded(2)?;
        Some(at - flow.get(&id)?.distance(base.into(), Holder::FUTURE)?)
    };
    // A debug build first jumps to its dispatch, or stores its argument.
    let Some(offset) = graph.straight_on(0).find_map(load) else {
        return BareAwaits { state_at: 0, first_state: 0, awaits: Vec::new() };
    };
    let lines = Lines::new(graph.file.binary);
    let mut points = BTreeMap::new();
    for (id, _) in graph.body.ids().filter(|&(id, _)| frame_store(graph, flow, id).is_some_and(|it| it.0 == offset)) {
        let Some(index) = stored_index(graph, id) else { continue };
        let position = lines.frames(graph.address(id)).pop().and_then(|(_, position)| position);
        let names = graph.straight_on(id).flat_map(|id| {
            let callee =
                graph.file.name(graph.file.callee(graph.instruction(id))).filter(|_| graph.instruction(id).is_call());
            lines.frames(graph.address(id)).into_iter().map(|(name, _)| name).chain(callee.map(|it| bare_name(&it)))
        });
        let on = names.into_iter().find_map(|name| name.strip_suffix("::await_suspend").map(str::to_owned));
        points.entry(index).or_insert((position, on));
    }
    // gcc counts in twos, and gives 2 to the initial suspension.
    let number = |index: u8| if is_gcc { u32::from(index / 2).saturating_sub(1) } else { u32::from(index) + 1 };
    let describe = |index: u8| {
        let (position, on) = points.remove(&index).unwrap_or_default();
        (number(index), position, on)
    };
    let awaits = (0..=MOST_INDEXES).map(describe).collect();
    BareAwaits { state_at: offset as i32, first_state: 0, awaits }
}

/// The constant that a store writes, which gcc first puts in a register.
fn stored_index(graph: &Graph, store: NodeId) -> Option<u8> {
    let through_register = || {
        let Operand::Register(register) = graph.instruction(store).moves().first()?.from else { return None };
        let previous = |&id: &NodeId| if let [only] = graph.before(id) { Some(only.from) } else { None };
        let mut earlier = std::iter::successors(previous(&store), previous).take(graph.body.nodes.len());
        let source = graph
            .instruction(earlier.find(|&id| graph.instruction(id).written().contains(register))?)
            .source_of(register)?;
        (source.register == Register::ZERO).then_some(source.offset as u64)
    };
    graph.instruction(store).stored_constant().or_else(through_register).map(|word| word as u8)
}
