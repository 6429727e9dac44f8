//! Chooses the instructions at which probes see a poll begin and end. One that the kernel emulates is preferred.

use tracer_common::awaits::state;

use super::pointers::{Address, Flow, Sighting, work_back};
use super::state_machine::{Copy, Start};
use crate::internal::isa::{self, Decoded, Move, Operand};
use crate::internal::plan::body::{NodeId, Successor, Way};
use crate::internal::plan::entry::MOST_PASSED;
use crate::internal::plan::graph::{Doubt, Edge, Graph, Nodes, flood};

pub const NO_START: Doubt =
    "the kernel can probe no instruction at which a poll begins and the future's address is known";
pub const NO_END: Doubt = "the kernel can probe no instruction at which a poll ends and the future's address is known";
const LEAVES_HOST: Doubt = "a poll can leave its host without storing a state";

/// In the order in which they act at one instruction. A state is one of [`state`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A poll has stored its state.
    Stored,
    Dropped,
    /// A poll that has stored none is over.
    Left(u8),
    Begins(u8),
    /// A C++ coroutine is resumed. If it `is_expected` to have an open call, one that has none is counted.
    Resumes {
        is_expected: bool,
    },
    /// A poll is about to store this state.
    Stores(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub node: NodeId,
    /// The way out of the instruction that counts; `None` for any.
    pub way: Option<Way>,
    pub address: Address,
}

pub type Probes = Vec<(Event, Spot)>;

/// A probe on the instruction, if it can have one at which the future's address is known.
pub fn spot(graph: &Graph, flow: &Flow, node: NodeId, way: Option<Way>) -> Option<Spot> {
    let can_probe = graph.body.can_probe(graph.file, node) && graph.frame_at(node).is_some();
    Some(Spot { node, way, address: flow.get(&node).filter(|_| can_probe)?.future(graph, node)? })
}

fn is_cheap(graph: &Graph, spot: &Spot) -> bool {
    graph.instruction(spot.node).is_emulated()
}

/// Emulated instructions that control passes on its way along these edges, and on no way that misses them. `find` makes
/// the probe for one. No instruction in between is slow, and each `may_pass`.
fn cheaply_along(
    graph: &Graph,
    edges: impl IntoIterator<Item = Edge>,
    may_pass: &dyn Fn(NodeId) -> bool,
    find: &dyn Fn(NodeId, Option<Way>) -> Option<Spot>,
) -> Option<Vec<Spot>> {
    let (mut pending, mut spots): (Vec<_>, Vec<_>) = (edges.into_iter().collect(), Vec::new());
    for _ in 0..2 * MOST_PASSED {
        let Some(Edge { from, way, .. }) = pending.pop() else { return Some(spots).filter(|it| !it.is_empty()) };
        let instruction = graph.instruction(from);
        if instruction.is_conditional() && instruction.is_emulated() {
            spots.push(find(from, Some(way))?);
            continue;
        }
        if graph.is_anchor(from) || instruction.flow() != isa::Flow::Jump && (instruction.is_slow() || !may_pass(from))
        {
            return None;
        }
        match instruction.is_emulated().then(|| find(from, None)).flatten() {
            Some(spot) => spots.push(spot),
            None if graph.is_root(from) => return None,
            None => pending.extend(graph.before(from)),
        }
    }
    None
}

/// The probes for a load of the state that a branch follows: a dispatch, or the start of drop glue.
pub fn at_load(copy: &Copy, load: Sighting) -> Option<Vec<Spot>> {
    let graph = copy.graph;
    let before_load = |node: NodeId, way: Option<Way>| {
        let known = work_back(graph, node, copy.pointers.get(&node)?, &[load], |id| id != node && graph.is_anchor(id))?;
        spot(graph, &Flow::from_iter([(node, known.into())]), node, way)
    };
    let known = work_back(graph, load.node, copy.pointers.get(&load.node)?, &[load], |_| false)?;
    let flow = super::pointers::follow(graph, load.node, known, |id, _| graph.is_anchor(id));
    let run = graph.straight_on(load.node).take_while(|&id| id == load.node || graph.before(id).len() == 1);
    let on_run: Vec<_> = run.filter_map(|id| spot(graph, &flow, id, None)).collect();
    let earlier = || {
        let edges = Some(graph.before(load.node)).filter(|_| !graph.is_root(load.node))?;
        // The host may be storing the future itself.
        let spots =
            cheaply_along(graph, edges.iter().copied(), &|id| !graph.instruction(id).may_store(), &before_load)?;
        spots.iter().all(|spot| spot.way.is_none() || !graph.body.is_in_loop(spot.node)).then_some(spots)
    };
    let cheap = on_run.iter().find(|spot| is_cheap(graph, spot)).map(|&spot| vec![spot]);
    cheap.or_else(earlier).or(on_run.first().map(|&spot| vec![spot]))
}

/// The probes of all the polls of one copy.
pub fn polls(copy: &Copy, starts: &[Start]) -> Result<Probes, Doubt> {
    let graph = copy.graph;
    let inside: Nodes = starts.iter().flat_map(|start| &start.inside).copied().collect();
    let exits: Nodes = starts.iter().flat_map(|start| &start.exits).map(|edge| edge.to).collect();
    let mut probes = Probes::new();
    for start in starts {
        if start.inside.iter().any(|&id| matches!(graph.body.node(id).branch, Successor::Return | Successor::Tail(_))) {
            return Err(LEAVES_HOST);
        }
        for (&store, &(_, state)) in &start.stores {
            match at_store(graph, start, (store, state), &inside, &exits) {
                Some(found) => probes.extend(found),
                // Without a probe, the panic is noticed when the future is dropped.
                None if graph.cleanup.contains(&store) => {}
                None => return Err(NO_END),
            }
        }
        for &edge in &start.exits {
            let find = |node, way| spot(graph, &start.flow, node, way);
            let on_edge = cheaply_along(graph, [edge], &|_| true, &find).filter(|it| !loops(graph, start, it));
            let after =
                || graph.straight_on(edge.to).take_while(|id| !inside.contains(id)).find_map(|id| find(id, None));
            let spots = on_edge.or_else(|| Some(vec![after()?])).ok_or(NO_END)?;
            probes.extend(spots.into_iter().map(|spot| (Event::Left(state::RETURNED), spot)));
        }
        let pads = start
            .pads
            .iter()
            .filter_map(|&pad| graph.straight_on(pad).find_map(|id| spot(graph, &start.flow, id, None)));
        probes.extend(pads.map(|spot| (Event::Left(state::PANICKED), spot)));
    }
    let ends: Nodes = probes.iter().map(|(_, spot)| spot.node).collect();
    for start in starts {
        let (state, spots) = match start.load {
            Some(load) => (state::IN_MEMORY, at_load(copy, load)),
            None => (state::UNPOLLED, first_poll(copy, start, &ways_in(graph, start, starts), &ends)),
        };
        probes.extend(spots.ok_or(NO_START)?.into_iter().map(|spot| (Event::Begins(state), spot)));
    }
    Ok(probes)
}

/// The edges by which the host comes to a first poll. Later polls often join it at its first instruction, and they
/// need not pay for its probe.
fn ways_in(graph: &Graph, first: &Start, starts: &[Start]) -> Vec<Edge> {
    let ends = starts.iter().flat_map(|it| it.stores.keys().copied().chain(it.exits.iter().map(|edge| edge.from)));
    let roots: Vec<_> = graph.body.ids().map(|(id, _)| id).filter(|&id| graph.is_root(id)).chain(ends).collect();
    let begins = |id| id == first.node || starts.iter().any(|it| it.load.is_some() && it.node == id);
    let mut between_polls = flood(roots.iter().copied(), |id| graph.next_or_pad(id), |id| !begins(id));
    between_polls.extend(roots);
    graph.before(first.node).iter().copied().filter(|edge| between_polls.contains(&edge.from)).collect()
}

/// Whether one poll can pass any of these probes many times.
fn loops(graph: &Graph, start: &Start, spots: &[Spot]) -> bool {
    let next = |id| graph.after(id).iter().map(|edge| edge.to);
    let goes_on = |id| start.inside.contains(&id) && !start.stores.contains_key(&id);
    spots.iter().any(|spot| flood([spot.node], next, goes_on).contains(&spot.node))
}

/// `ends` has the probes that end polls. One of those must not come between this probe and the poll.
fn first_poll(copy: &Copy, start: &Start, ways_in: &[Edge], ends: &Nodes) -> Option<Vec<Spot>> {
    let graph = copy.graph;
    let here = spot(graph, &start.flow, start.node, None);
    let sighting = here.filter(|it| !it.address.place.in_memory).map(|Spot { node, address, .. }| Sighting {
        node,
        base: address.place.register,
        offset: address.offset.into(),
    });
    let earlier = |node: NodeId, way: Option<Way>| {
        let stops = |id| id != node && graph.is_anchor(id);
        let known = work_back(graph, node, copy.pointers.get(&node)?, &[sighting?], stops)?;
        spot(graph, &Flow::from_iter([(node, known.into())]), node, way)
    };
    // The parameters are stored in the future just before, and a probe on another call's last branch is not this one's.
    let before = cheaply_along(graph, ways_in.iter().copied(), &|id| !graph.instruction(id).may_store(), &earlier);
    let passes_end = |spot: &Spot| {
        graph.straight_on(spot.node).skip(1).take_while(|&id| id != start.node).any(|id| ends.contains(&id))
    };
    let before = before.filter(|spots| spots.iter().all(|it| it.way.is_none() && !passes_end(it)));
    let cheap = here.filter(|spot| is_cheap(graph, spot)).map(|spot| vec![spot]);
    cheap.or(before.filter(|_| !graph.is_root(start.node))).or(here.map(|spot| vec![spot]))
}

fn at_store(
    graph: &Graph,
    start: &Start,
    (store, state): (NodeId, Option<u8>),
    inside: &Nodes,
    exits: &Nodes,
) -> Option<Probes> {
    // Other paths may join. Wherever the state in memory is still this poll's, a probe that reads it is right for them.
    let is_last = |id: NodeId| graph.instruction(id).may_store() || graph.instruction(id).is_slow();
    let mut run = Vec::new();
    for id in
        graph.straight_on(store).skip(1).take(MOST_PASSED).take_while(|id| !inside.contains(id) && !exits.contains(id))
    {
        run.push(id);
        if is_last(id) {
            break;
        }
    }
    let stops = |id| id != store && (!run.contains(&id) || run.last() == Some(&id));
    let flow = super::pointers::follow(graph, store, (*start.flow[&store]).clone(), |id, _| stops(id));
    let after: Vec<_> = run.iter().filter_map(|&id| spot(graph, &flow, id, None)).collect();
    let read = |spot: Option<&Spot>| spot.map(|&spot| vec![(Event::Stored, spot)]);

    let find = |node, way| spot(graph, &start.flow, node, way);
    let stores = |spot: Spot| Some((Event::Stores(state.or_else(|| state_to_come(graph, spot, store))?), spot));
    let known = |spots: Vec<Spot>| spots.into_iter().map(stores).collect();
    let earlier = || {
        let edges = graph.before(store).iter().copied().filter(|edge| start.inside.contains(&edge.from));
        let is_within = |id| start.inside.contains(&id) && id != start.node;
        let spots =
            cheaply_along(graph, edges.filter(|_| store != start.node && !graph.is_root(store)), &is_within, &find)?;
        known(Some(spots).filter(|spots| !loops(graph, start, spots))?)
    };
    let is_cheap_after = after.iter().find(|spot| is_cheap(graph, spot) && !graph.instruction(spot.node).is_call());
    read(is_cheap_after).or_else(earlier).or_else(|| known(vec![find(store, None)?])).or_else(|| read(after.first()))
}

/// The state that a poll which passes the probe goes on to store. An optimizer merges the stores of several states into
/// one of a register, and sets that to a constant on each way there.
fn state_to_come(graph: &Graph, spot: Spot, store: NodeId) -> Option<u8> {
    let [Move { from: Operand::Register(register), bytes: 1, .. }] = graph.instruction(store).moves()[..] else {
        return None;
    };
    let next = match spot.way {
        Some(way) => graph.after(spot.node).iter().find(|edge| edge.way == way)?.to,
        None => spot.node,
    };
    let ahead: Vec<_> = graph.straight_on(next).take_while(|&id| id != store).collect();
    let only_way =
        |&id: &NodeId| if let [edge] = graph.before(id) { (!graph.is_root(id)).then_some(edge.from) } else { None };
    let behind = std::iter::successors(Some(spot.node), only_way).take(MOST_PASSED);
    let mut instructions = ahead.into_iter().rev().chain(behind).map(|id| graph.instruction(id));
    let last_write = instructions.find(|it| it.is_call() || it.written().contains(register))?;
    Some(last_write.assigned_constant(register)? as u8)
}
