//! Plans a C++20 coroutine, as gcc and clang split it: a ramp that allocates the frame, a function that resumes it, and
//! one that destroys it.
//!
//! A call is known by its frame. It is over when the frame's first word, the pointer to the resume function, is
//! cleared, or when the frame is freed. Any other way out of the ramp or the resume function is a suspension.

use tracer_common::awaits::state;
use tracer_common::site::Register;

use super::placement::{Event, NO_END, NO_START, Probes, Spot, spot};
use super::pointers::{Flow, Holder, Pointers, follow};
use super::suspension_points::{SuspensionPoints, frame_store};
use super::{CopyPlan, Exit, Planner};
use crate::internal::isa::{Decoded, Move, Operand};
use crate::internal::plan::body::{NodeId, Successor};
use crate::internal::plan::graph::{Doubt, Graph, flood};
use crate::internal::plan::hosts::Hosts;
use crate::internal::plan::{Origin, exits};
use crate::internal::values::Instance;

const NO_FRAME: Doubt = "no call that allocates its frame was found";
const NO_RAMP: Doubt = "it is inlined wherever it starts; build it with -g, which says where";
const INLINED_RESUME: Doubt = "the function that resumes it is inlined, so not all of its polls can be seen";
const RUNS_INLINE: Doubt = "it runs a part of its body there, before it is first suspended";
const NO_COMPLETION: Doubt = "it neither marks its frame as done nor frees it with `operator delete`";

impl Planner<'_, '_> {
    pub(super) fn add_coroutine(&mut self, ramps: &[u64], hosts: &mut Hosts) {
        let (function, file) = (self.row.function, self.row.file);
        if function.has_inlined_resume {
            return self.record(None, Err(INLINED_RESUME.to_owned()));
        }
        let mut points = SuspensionPoints::default();
        let mut plan = |address: u64, plan: &mut dyn FnMut(&Graph) -> Result<CopyPlan, String>| {
            let (host, _) = hosts.locate(address)?;
            Ok::<_, String>((host, plan(&Graph::new(file, hosts.body(host)))?))
        };
        let resumes = function.polls.iter().map(|&address| plan(address, &mut |graph| resume(graph, &mut points)));
        let mut others = match resumes.collect::<Result<Vec<_>, _>>() {
            Ok(plans) if !plans.is_empty() && ramps.len() + function.instances.len() > 0 => plans,
            failure => return self.record(None, Err(failure.err().unwrap_or(NO_RAMP.to_owned()))),
        };
        // Without such a probe, a call is cancelled when its frame's place is used again.
        others.extend(function.drops.iter().filter_map(|&address| plan(address, &mut destroy).ok()));
        let whole = ramps.iter().map(|&address| (address, None));
        let starts = whole.chain(function.instances.iter().map(|it| (it.host.address, Some(it))));
        let starts: Vec<_> = starts
            .map(|(host, instance)| {
                (instance, plan(host, &mut |graph| ramp(graph, instance, &function.polls, &mut points)))
            })
            .collect();

        let root = self.awaits.of_code(self.row.owner(), others[0].0, || points.awaits());
        for (instance, planned) in starts {
            let origin = Some(Box::new(|_: &Spot, address| Origin::Line(address)) as Box<_>);
            let verdict =
                planned.map(|(host, plan)| self.add_copy(hosts.body(host), CopyPlan { root, origin, ..plan }));
            self.record(instance, verdict);
        }
        others.into_iter().for_each(|(host, plan)| self.add_copy(hosts.body(host), plan));
    }
}

fn resume(graph: &Graph, points: &mut SuspensionPoints) -> Result<CopyPlan, String> {
    let flow = from_entry(graph);
    let start = first_spot(graph, &flow, 0).ok_or(NO_START)?;
    let mut plan = until_exits(graph, &flow, start.node, &first_word_stores(graph, &flow))?;
    if plan.probes.is_empty() && plan.exits.iter().all(|exit| exit.state != state::RETURNED) {
        return Err(NO_COMPLETION.to_owned());
    }
    // gcc destroys a coroutine by resuming it, after the call has been cancelled.
    let is_gcc = graph.file.function_at(graph.address(0)).is_some_and(|name| name.ends_with(".actor"));
    plan.probes.push((Event::Resumes { is_expected: !is_gcc }, start));
    points.read_dispatch(graph, &flow, is_gcc);
    points.read_stores(graph, &flow);
    Ok(plan)
}

fn destroy(graph: &Graph) -> Result<CopyPlan, String> {
    let start = first_spot(graph, &from_entry(graph), 0).ok_or(NO_START)?;
    Ok(CopyPlan { probes: vec![(Event::Dropped, start)], ..CopyPlan::default() })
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
fn ramp(
    graph: &Graph,
    instance: Option<&Instance>,
    resumes: &[u64],
    points: &mut SuspensionPoints,
) -> Result<CopyPlan, String> {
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
    let allocated = calls.iter().find_map(allocation);
    let other_calls = calls.len() - usize::from(allocated.is_some());
    let elided = || instance.and_then(|_| elided_frame(graph, &is_own, resumes));
    let (next, flow, stores) = allocated.or_else(elided).ok_or(NO_FRAME)?;
    let start = first_spot(graph, &flow, next).ok_or(NO_START)?;
    let mut plan = match instance {
        Some(_) if other_calls > 0 => return Err(RUNS_INLINE.to_owned()),
        Some(_) => CopyPlan { probes: vec![(Event::Stores(state::SUSPENDED), start)], ..CopyPlan::default() },
        None => {
            let later = flood(stores.iter().copied(), |id| graph.next_or_pad(id), |_| true);
            let clears = |id: &NodeId| later.contains(id) || graph.instruction(*id).stored_constant() == Some(0);
            until_exits(graph, &flow, start.node, &stores.iter().copied().filter(clears).collect::<Vec<_>>())?
        }
    };
    plan.probes.push((Event::Begins(state::UNPOLLED), start));
    points.read_stores(graph, &flow);
    Ok(plan)
}

/// clang can put the frame of an inlined coroutine in its caller's. The frame is then where the resume function's address
/// is stored.
fn elided_frame(
    graph: &Graph,
    is_own: &dyn Fn(NodeId) -> bool,
    resumes: &[u64],
) -> Option<(NodeId, Flow, Vec<NodeId>)> {
    let takes_resume = |&id: &NodeId| graph.instruction(id).reference().is_some_and(|it| resumes.contains(&it.address));
    let store = |load: NodeId| {
        let register = (0..32).map(Register).find(|&it| graph.instruction(load).written().contains(it))?;
        let mut intact =
            graph.straight_on(load).skip(1).take_while(|&id| !graph.instruction(id).written().contains(register));
        intact.find_map(|id| match graph.instruction(id).moves()[..] {
            [Move { to: Operand::Memory(base, at), from, .. }] if from == Operand::Register(register) && is_own(id) => {
                Some((id, base, at))
            }
            _ => None,
        })
    };
    // With several such stores, the optimizer has copied the instance.
    let [(store, base, at)] =
        graph.body.ids().map(|(id, _)| id).filter(takes_resume).filter_map(store).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let mut known = Pointers::default();
    known.assign(Holder::FUTURE, base.into(), at);
    Some((store, follow(graph, store, known, |id, _| graph.is_anchor(id)), vec![store]))
}
