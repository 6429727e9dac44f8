//! Finds where the polls of one copy of a Rust `async fn` begin and end, whether it has a symbol or is inlined.
//!
//! A poll begins at the **dispatch**, which reads the future's state and branches on it, and ends where the next state
//! is stored. An optimizer that inlines the function makes two exceptions. A first poll, whose state it knows, jumps
//! past the dispatch. And a last poll need not store a state that nothing reads.

use std::collections::BTreeMap;

use tracer_common::awaits::state;

use super::pointers::{Flow, Holder, Pointers, Sighting, follow, work_back};
use crate::internal::isa::{self, Decoded, Move, Operand};
use crate::internal::plan::body::{NodeId, Successor};
use crate::internal::plan::graph::{Doubt, Edge, Graph, Nodes, flood};
use crate::internal::symbols::is_resumed_panic;
use crate::internal::values::Instance;

const NO_DISPATCH: Doubt = "its future lives in registers, or its code reads no state as rustc's does since 1.78";
const UNKNOWN_JUMPS: Doubt = "its host has a jump whose targets are not all known";
const NO_ADDRESS: Doubt = "the future's address can't be found where a first poll begins";
const UNSEEN_STORE: Doubt = "a poll stores a byte that may be its state, through a pointer that can't be followed";
const DISSOLVED: Doubt = "it makes no call, so a first poll may have no code of its own left";

/// The most instructions between a dispatch's first branch and its panic for a future that has returned.
const DISPATCH_REACH: usize = 24;

/// One copy of a poll function or of its drop glue.
pub struct Copy<'a> {
    pub graph: &'a Graph<'a>,
    /// What is known from the host's entry on.
    pub pointers: &'a Flow,
    /// `None` if it is the whole function.
    pub instance: Option<&'a Instance>,
}

/// Where polls begin, and all that they then run.
pub struct Start {
    pub node: NodeId,
    /// For a dispatch, its load of the state. A first poll has none.
    pub load: Option<Sighting>,
    /// Knows the future's address, which is that of its state.
    pub flow: Flow,
    /// The instructions that run during the poll, up to and with the stores.
    pub inside: Nodes,
    /// The stores of the next state, with that state if it is a constant.
    pub stores: BTreeMap<NodeId, (Sighting, Option<u8>)>,
    /// Where a last poll ends without a store.
    pub exits: Vec<Edge>,
    /// Where a panic leaves the poll without a store.
    pub pads: Vec<NodeId>,
}

impl Copy<'_> {
    pub fn is_own(&self, id: NodeId) -> bool {
        self.instance.is_none_or(|instance| instance.holds(self.graph.address(id)))
    }

    fn has_line(&self, id: NodeId) -> bool {
        self.instance.is_none_or(|instance| instance.host.row_at(self.graph.address(id)).line != 0)
    }

    fn is_foreign(&self, id: NodeId) -> bool {
        !self.is_own(id) && self.has_line(id) && !self.graph.cleanup.contains(&id)
    }

    fn is_own_anchor(&self, id: NodeId) -> bool {
        let returns = self.instance.is_some() && self.graph.body.node(id).branch == Successor::Return;
        self.graph.is_anchor(id)
            && self.is_own(id)
            && self.has_line(id)
            && !returns
            && !self.graph.cleanup.contains(&id)
    }

    /// The copy's loads of a byte that a branch follows, but for those of the functions that are inlined into it.
    pub fn tested_bytes(&self) -> Vec<Sighting> {
        let graph = self.graph;
        let is_direct = |id| self.instance.is_none_or(|instance| instance.holds_directly(graph.address(id)));
        let test = |node: NodeId| {
            let (base, offset) = graph.instruction(node).loaded(1)?;
            let branch = graph.straight_on(node).last()?;
            let branches = matches!(graph.instruction(branch).flow(), isa::Flow::Branch | isa::Flow::IndirectJump);
            let is_own = is_direct(node) || !self.has_line(node) && is_direct(branch);
            (branches && is_own && self.pointers.contains_key(&node)).then_some(Sighting { node, base, offset })
        };
        graph.body.ids().filter_map(|(id, _)| test(id)).collect()
    }

    /// Of these loads, those that the host's entry leads to past none of the others.
    pub fn first_of(&self, mut loads: Vec<Sighting>) -> Vec<Sighting> {
        let nodes: Nodes = loads.iter().map(|load| load.node).collect();
        let reached =
            flood([0], |id| self.next(id).filter(|_| !nodes.contains(&id)).collect::<Vec<_>>().into_iter(), |_| true);
        loads.retain(|load| load.node == 0 || reached.contains(&load.node));
        loads
    }

    fn next(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.graph.after(id).iter().map(|edge| edge.to)
    }

    pub fn dispatches(&self) -> Result<Vec<Sighting>, Doubt> {
        let mut loads = self.tested_bytes();
        loads.retain(|load| self.leads_to_panic(load.node));
        if self.instance.is_none() {
            let is_of_argument = |load: &Sighting| {
                (0..2).any(|at| self.pointers[&load.node].distance(Holder::argument(at), load.base.into()).is_some())
            };
            loads = self.first_of(loads).into_iter().filter(is_of_argument).collect();
        }
        if loads.is_empty() { Err(NO_DISPATCH) } else { Ok(loads) }
    }

    /// Whether branches on this byte alone lead to the panic for a future that is polled after it has returned.
    fn leads_to_panic(&self, load: NodeId) -> bool {
        let graph = self.graph;
        let mut nearest: Vec<_> = graph.straight_on(load).last().into_iter().collect();
        // arm64's jump tables are not read. A whole function is known to have that panic from its other references.
        let is_unread =
            |id: NodeId| graph.body.has_unknown_targets && graph.instruction(id).flow() == isa::Flow::IndirectJump;
        for _ in 0..DISPATCH_REACH {
            let is_panic = |&id: &NodeId| is_resumed_panic(graph.file.binary, graph.instruction(id));
            if nearest.iter().any(|id| is_panic(id) || self.instance.is_none() && is_unread(*id)) {
                return true;
            }
            nearest.retain(|&id| !graph.instruction(id).is_call());
            nearest = nearest.iter().flat_map(|&id| self.next(id)).collect();
            nearest.retain(|&id| graph.instruction(id).loaded(1).is_none());
            nearest.sort_unstable();
            nearest.dedup();
        }
        false
    }

    pub fn starts(&self) -> Result<Vec<Start>, Doubt> {
        if self.graph.body.has_unknown_targets {
            return Err(UNKNOWN_JUMPS);
        }
        let loads = self.dispatches()?;
        let at_dispatch = |&load: &Sighting| {
            let mut known = Pointers::clone(&self.pointers[&load.node]);
            known.assign(Holder::FUTURE, load.base.into(), load.offset);
            Start { load: Some(load), ..self.run(load.node, known, &loads) }
        };
        let mut starts: Vec<Start> = loads.iter().map(at_dispatch).collect();
        if self.instance.is_none() {
            return Ok(starts);
        }
        let is_working = |&id: &NodeId| self.graph.instruction(id).is_call() && !self.graph.after(id).is_empty();
        if !starts.iter().flat_map(|start| &start.inside).any(|id| is_working(id) && !self.graph.cleanup.contains(id)) {
            return Err(DISSOLVED);
        }
        let mut judged: Nodes = Nodes::default();
        loop {
            let (certain, possible) = self.first_polls(&starts, &loads);
            let mut found: Vec<_> = possible.union(&certain).copied().filter(|id| judged.insert(*id)).collect();
            if found.is_empty() {
                return if starts.iter().any(|start| self.may_store_unseen(start)) {
                    Err(UNSEEN_STORE)
                } else {
                    Ok(starts)
                };
            }
            found.sort_unstable();
            for node in found {
                // Code that only follows a poll, and stores no state, is what the optimizer moved out of that poll.
                match self.first_poll(node, &starts, &loads) {
                    Some(start) if certain.contains(&node) || !start.stores.is_empty() => starts.push(start),
                    None if certain.contains(&node) || starts.iter().any(|it| it.inside.contains(&node)) => {
                        return Err(NO_ADDRESS);
                    }
                    _ => {}
                }
            }
        }
    }

    /// A poll that stores no state is taken to be the last. That is safe only if each byte that it does store is known to
    /// be another.
    fn may_store_unseen(&self, start: &Start) -> bool {
        let (graph, sp) = (self.graph, self.graph.file.arch.abi().sp);
        let is_direct = |id| !self.has_line(id) || self.instance.is_none_or(|it| it.holds_directly(graph.address(id)));
        let is_unknown = |id: NodeId, moved: &Move| {
            let Operand::Memory(base, _) = moved.to else { return false };
            moved.bytes == 1 && base != sp && start.flow[&id].distance(base.into(), Holder::FUTURE).is_none()
        };
        let previous = |id| graph.before(id).iter().map(|edge| edge.from);
        let sources = || start.exits.iter().map(|edge| edge.from);
        let is_within = |id| start.inside.contains(&id) && !start.stores.contains_key(&id) && id != start.node;
        let mut leading = flood(sources(), previous, is_within).into_iter().chain(sources());
        leading.any(|id| is_direct(id) && graph.instruction(id).moves().iter().any(|moved| is_unknown(id, moved)))
    }

    /// The store that the instruction makes over the future's state, if it makes one.
    fn store(&self, node: NodeId, known: &Pointers) -> Option<(Sighting, Option<u8>)> {
        let instruction = self.graph.instruction(node);
        instruction.moves().into_iter().find_map(|moved| {
            let Operand::Memory(base, at) = moved.to else { return None };
            let offset = known.distance(base.into(), Holder::FUTURE)?;
            let byte = u8::try_from(offset - at).ok().filter(|&byte| byte < moved.bytes)?;
            let state = instruction.stored_constant().map(|word| (word >> (8 * byte.min(7))) as u8);
            Some((Sighting { node, base, offset }, state))
        })
    }

    /// Follows a poll from `node`, before which the future's address is `known`.
    fn run(&self, node: NodeId, known: Pointers, loads: &[Sighting]) -> Start {
        let graph = self.graph;
        let is_barrier = |id: NodeId| {
            graph.instruction(id).is_call() && self.is_foreign(id) || id != node && loads.iter().any(|it| it.node == id)
        };
        let flow = follow(graph, node, known, |id, known| is_barrier(id) || self.store(id, known).is_some());
        let all: BTreeMap<_, _> = flow.iter().filter_map(|(&id, known)| Some((id, self.store(id, known)?))).collect();
        // The host stores there too, when it puts its next future or a variable in the place of this one.
        let is_own_store = |&(id, &(_, state)): &(&NodeId, &(Sighting, Option<u8>))| match state {
            Some(state::UNPOLLED) => false,
            Some(state::PANICKED..) if graph.instruction(*id).moves().iter().all(|it| it.bytes == 1) => true,
            _ => !self.is_foreign(*id),
        };
        let stores: BTreeMap<_, _> = all.iter().filter(is_own_store).map(|(&id, &store)| (id, store)).collect();

        let goes_on = |id: &NodeId| flow.contains_key(id) && !all.contains_key(id) && !is_barrier(*id);
        let mut previous = BTreeMap::<NodeId, Vec<NodeId>>::new();
        for &id in flow.keys().filter(|id| goes_on(id)) {
            graph.next_or_pad(id).for_each(|next| previous.entry(next).or_default().push(id));
        }
        let ends = flow.keys().copied().filter(|&id| stores.contains_key(&id) || self.is_own_anchor(id));
        let ends: Vec<_> = ends.chain([node]).collect();
        let mut inside = flood(ends.iter().copied(), |id| previous.get(&id).into_iter().flatten().copied(), |_| true);
        inside.extend(ends);

        let mut within: Vec<_> = inside.iter().copied().filter(goes_on).collect();
        within.sort_unstable();
        let leaves = |edge: &Edge| {
            let last = graph.straight_on(edge.to).last().unwrap_or(edge.to);
            let is_dead_end = graph.after(last).is_empty() && graph.body.node(last).branch == Successor::None;
            (!inside.contains(&edge.to) || edge.to == node && loads.iter().any(|it| it.node == node))
                && !is_dead_end
                && !graph.cleanup.contains(&edge.from)
        };
        let exits = within.iter().flat_map(|&id| graph.after(id)).copied().filter(leaves).collect();
        let calls = within.iter().filter(|&id| graph.instruction(*id).is_call() && !graph.cleanup.contains(id));
        let mut pads: Vec<_> =
            calls.filter_map(|&id| graph.landing_pad(id)).filter(|pad| !inside.contains(pad)).collect();
        pads.sort_unstable();
        pads.dedup();
        Start { node, load: None, flow, inside, stores, exits, pads }
    }

    /// Where the host gets to the copy's code past no dispatch: from its entry, and from the end of a poll.
    fn first_polls(&self, starts: &[Start], loads: &[Sighting]) -> (Nodes, Nodes) {
        let graph = self.graph;
        let is_inside = |id: &NodeId| starts.iter().any(|start| start.inside.contains(id));
        let is_own_code = |id: NodeId| {
            let is_store = self.is_own(id) && self.has_line(id) && starts.iter().any(|it| it.stores.contains_key(&id));
            self.is_own_anchor(id) || is_store && !graph.cleanup.contains(&id)
        };
        let is_start = |id: NodeId| is_own_code(id) || loads.iter().any(|load| load.node == id);
        let reach = |roots: Vec<NodeId>| {
            let mut reached =
                flood(roots.iter().copied(), |id| graph.next_or_pad(id).filter(move |_| !is_start(id)), |_| true);
            reached.extend(roots);
            reached.retain(|&id| is_own_code(id));
            reached
        };
        // A store is followed by the copy's last branches, and by calls that cannot read the state, such as `memcpy`.
        let is_tail = |id: NodeId| !is_inside(&id) && (!graph.is_anchor(id) || !self.is_foreign(id));
        let stores = || starts.iter().flat_map(|start| start.stores.keys().copied());
        let tail = flood(stores(), |id| self.next(id), is_tail);
        let beyond = tail.iter().copied().chain(stores()).flat_map(|id| self.next(id)).filter(|id| !tail.contains(id));
        let exits = starts.iter().flat_map(|start| start.exits.iter().map(|edge| edge.to));
        (reach(vec![0]), reach(beyond.chain(exits).collect()))
    }

    fn first_poll(&self, node: NodeId, starts: &[Start], loads: &[Sighting]) -> Option<Start> {
        let here = self.pointers.get(&node)?;
        let sightings: Vec<_> = starts.iter().flat_map(|start| start.stores.values().map(|store| store.0)).collect();
        let stops = |id: NodeId| {
            self.graph.instruction(id).is_call() && self.is_foreign(id) || loads.iter().any(|load| load.node == id)
        };
        // A future at a fixed place in the host's own is there for the first poll too.
        let by_argument = || {
            let there = &starts[0].flow[&starts[0].node];
            let offset = |at| Some((Holder::argument(at), there.distance(Holder::argument(at), Holder::FUTURE)?));
            let ((argument, offset), mut known) = ((0..2).find_map(offset)?, Pointers::clone(here));
            known.assign(Holder::FUTURE, argument, offset);
            Some(known)
        };
        let known = work_back(self.graph, node, here, &sightings, stops).or_else(by_argument)?;
        Some(self.run(node, known, loads))
    }
}
