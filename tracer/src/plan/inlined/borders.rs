//! Chooses the instructions at which probes see control cross a region's border.

use super::region::Region;
use crate::internal::isa::{Decoded, Flow};
use crate::internal::plan::body::{NodeId, Successor, Way};
use crate::internal::plan::entry::MOST_PASSED;
use crate::internal::plan::graph::{Doubt, Edge, Graph, Nodes, flood};

const NO_START: Doubt = "the kernel can probe no instruction that runs only as it begins";
const NO_END: Doubt = "the kernel can probe no instruction that runs as it ends";

/// In the order in which they act at one [`Spot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Ends,
    /// It ends in a tail jump of its host.
    Truncates,
    /// No call can be under way here, so one that is has been left by an exception or a `longjmp`.
    Unwinds,
    Begins,
    /// The end of a call that has begun at this same instruction.
    EndsAtOnce,
}

/// Where a probe sees an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub node: NodeId,
    /// The event lies after the instruction, and not before it.
    is_departure: bool,
    /// The way out of the instruction that counts; `None` for any.
    pub way: Option<Way>,
}

impl Spot {
    fn before(node: NodeId) -> Self {
        Self { node, is_departure: false, way: None }
    }

    fn after(node: NodeId, way: Option<Way>) -> Self {
        Self { node, is_departure: true, way }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub event: Event,
    pub spot: Spot,
    /// For a start: the probe is on the call's first instruction, where its parameters can be read.
    pub is_first: bool,
}

impl Crossing {
    /// The order in which a host's crossings act.
    pub fn turn(&self) -> impl Ord + use<> {
        (self.spot.node, self.spot.is_departure, self.event)
    }
}

/// With `reads_values`, starts stay on a call's first instruction, even if that costs a single step.
pub fn crossings(region: &Region, reads_values: bool) -> Result<Vec<Crossing>, Doubt> {
    let (graph, mut found) = (region.graph, Vec::new());
    let mut add = |event, spot, is_first| found.push(Crossing { event, spot, is_first });
    for entry in region.entries() {
        let spots = starts(region, entry, reads_values).ok_or(NO_START)?;
        spots.into_iter().for_each(|spot| add(Event::Begins, spot, spot == Spot::before(entry)));
    }
    for &node in &region.instants {
        let spot =
            from(region, node, false).or_else(|| on_edge(region, *graph.before(node).first()?)).ok_or(NO_START)?;
        [Event::Begins, Event::EndsAtOnce].into_iter().for_each(|event| add(event, spot, spot == Spot::before(node)));
    }
    for exits in region.exits().chunk_by(|left, right| left.to == right.to) {
        ends(region, exits).ok_or(NO_END)?.into_iter().for_each(|(event, spot)| add(event, spot, false));
    }
    for &node in &region.inside {
        for (way, successor) in graph.body.node(node).ways() {
            let event = match successor {
                Successor::Tail(_) => Event::Truncates,
                Successor::Return => Event::Ends,
                _ => continue,
            };
            let is_conditional = graph.instruction(node).is_conditional();
            let is_known = is_conditional || graph.instruction(node).flow() != Flow::Branch;
            let spot = Spot::after(node, Some(way).filter(|_| is_conditional));
            add(event, Some(spot).filter(|_| is_known && can_probe(graph, node)).ok_or(NO_END)?, false);
        }
    }
    unwinds(region).into_iter().for_each(|spot| add(Event::Unwinds, spot, false));
    Ok(found)
}

fn can_probe(graph: &Graph, id: NodeId) -> bool {
    graph.body.can_probe(graph.file, id) && graph.body.frame_at(graph.file, id).is_some()
}

fn is_emulated(graph: &Graph, spot: &Spot) -> bool {
    graph.instruction(spot.node).is_emulated()
}

fn starts(region: &Region, entry: NodeId, reads_values: bool) -> Option<Vec<Spot>> {
    let graph = region.graph;
    let (within, from_outside): (Vec<_>, Vec<_>) = region.before(entry).partition(|&edge| region.continues(edge));
    let after = within.is_empty().then(|| from(region, entry, !reads_values)).flatten().map(|spot| vec![spot]);
    let before: Option<Vec<_>> = from_outside.into_iter().map(|edge| on_edge(region, edge)).collect();
    let before = before.filter(|_| !graph.is_root(entry));
    let is_cheap =
        |spots: &Option<Vec<Spot>>| spots.as_ref().is_some_and(|it| it.iter().all(|it| is_emulated(graph, it)));
    if !reads_values && !is_cheap(&after) && is_cheap(&before) { before } else { after.or(before) }
}

/// The probes for all the exits that lead to one node.
fn ends(region: &Region, exits: &[Edge]) -> Option<Vec<(Event, Spot)>> {
    let (graph, to) = (region.graph, exits[0].to);
    // LLVM merges the calls that panic, and then gives them no line.
    let last = graph.straight_on(to).last().unwrap_or(to);
    if graph.instruction(last).flow() == Flow::Trap {
        return Some(Vec::new());
    }
    let fails = graph.instruction(last).is_call() && graph.after(last).is_empty() && !region.has_line(last);
    let event = if fails { Event::Unwinds } else { Event::Ends };
    let on_edges: Vec<_> = exits.iter().map(|&edge| on_edge(region, edge)).collect();
    let cheap = on_edges.iter().flatten().filter(|spot| is_emulated(graph, spot));
    let mut found: Vec<_> = cheap.map(|&spot| (event, spot)).collect();
    if found.len() == exits.len() {
        return Some(found);
    }
    // A probe past a join also fires where no call was under way, and must not find one that was abandoned.
    let others = region.before(to).filter(|edge| !exits.contains(edge));
    let guards: Option<Vec<_>> = others.map(|edge| Some((Event::Unwinds, on_edge(region, edge)?))).collect();
    let after = from(region, to, !region.inside.contains(&to)).zip(guards);
    let on_edges: Option<Vec<_>> = on_edges.into_iter().map(|spot| Some((event, spot?))).collect();
    match after {
        Some((spot, guards)) if on_edges.is_none() || guards.is_empty() => {
            found.extend(guards.into_iter().chain([(event, spot)]));
            Some(found)
        }
        _ => on_edges,
    }
}

/// Where an exception has left the instance. Without a probe there, the call is found to be unwound only later.
fn unwinds(region: &Region) -> Vec<Spot> {
    let graph = region.graph;
    let calls = region.anchors.iter().filter(|&&id| graph.instruction(id).is_call());
    let pads: Nodes = calls.filter_map(|&id| graph.landing_pad(id)).collect();
    let mut places = Vec::new();
    for pad in pads {
        let on_way = |id| region.next(id).filter(move |_| !graph.is_catch(id));
        let catches = flood([pad], on_way, |id| graph.cleanup.contains(&id) || graph.is_catch(id));
        let (own, others): (Vec<_>, Vec<_>) = catches
            .into_iter()
            .chain([pad])
            .filter(|&id| graph.is_catch(id))
            .partition(|id| region.anchors.contains(id));
        places.extend(if own.is_empty() { vec![pad] } else { others });
    }
    places.into_iter().filter_map(|id| from(region, id, true)).collect()
}

/// A probe that fires whenever control gets to `id`. With `may_pass`, an emulated one soon after is preferred.
fn from(region: &Region, id: NodeId, may_pass: bool) -> Option<Spot> {
    let (graph, mut first) = (region.graph, None);
    for (passed, node) in graph.straight_on(id).take(MOST_PASSED).enumerate() {
        if passed > 0 && (graph.before(node).len() > 1 || graph.is_root(node)) {
            break;
        }
        if can_probe(graph, node) {
            if !may_pass || graph.instruction(node).is_emulated() {
                return Some(Spot::before(node));
            }
            first = first.or(Some(Spot::before(node)));
        }
        let takes_no_time = !graph.instruction(node).is_slow() || graph.instruction(node).flow() == Flow::Jump;
        let must_pass = first.is_none() && takes_no_time && !graph.is_anchor(node);
        let changes_sides =
            |edge: &Edge| region.inside.contains(&edge.from) != region.inside.contains(&edge.to) && first.is_some();
        let is_others = (region.is_others)(graph.address(node)) && !region.inside.contains(&node);
        if is_others
            || graph.after(node).iter().any(changes_sides)
            || !(must_pass || graph.body.is_quick(graph.file, node))
        {
            break;
        }
    }
    first
}

/// A probe that fires whenever control is about to take this edge.
fn on_edge(region: &Region, mut edge: Edge) -> Option<Spot> {
    let (graph, mut first) = (region.graph, None);
    let is_inside = region.inside.contains(&edge.from);
    for _ in 0..MOST_PASSED {
        let (node, instruction) = (edge.from, graph.instruction(edge.from));
        let is_jump = instruction.flow() == Flow::Jump;
        if instruction.is_conditional() && can_probe(graph, node) && (instruction.is_emulated() || first.is_none()) {
            return Some(Spot::after(node, Some(edge.way)));
        }
        let is_others = (region.is_others)(instruction.address()) && !is_inside && !is_jump;
        // The probe fires before its instruction, so a slow one would fall on the wrong side of the border.
        if is_others || graph.is_anchor(node) || !is_jump && instruction.is_slow() {
            break;
        }
        let is_quick = is_jump || graph.body.is_quick(graph.file, node);
        if can_probe(graph, node) && (is_quick || !is_inside) {
            if instruction.is_emulated() {
                return Some(Spot::after(node, None));
            }
            first = first.or(Some(Spot::after(node, None)));
        }
        match graph.before(node) {
            [only]
                if is_quick
                    && !graph.is_root(node)
                    && (region.continues(*only) || !is_inside && !region.inside.contains(&only.from)) =>
            {
                edge = *only
            }
            _ => break,
        }
    }
    first
}
