//! Tells a new call from the rest of the one before, where the compiler has not marked where calls begin.
//!
//! Unrolling, peeling and jump threading copy an instance's code, and the debug info still has one instance. A copy of
//! an anchor has the source of the original, and that is all there is to go by.

use super::region::{Region, require};
use crate::internal::isa::Decoded;
use crate::internal::plan::body::NodeId;
use crate::internal::plan::graph::{Doubt, Nodes, flood};

const COPIED: Doubt = "its start was copied, and the copy may be a new call or a part of the same one";
const LOOPED: Doubt = "it starts with a loop that may be its own or its host's";

/// What an instruction shares with its copies: its file, line and column, the innermost instance that it is in, and
/// whether it is a call.
type Source = (u32, u32, u32, Option<usize>, bool);

fn source(region: &Region, id: NodeId) -> Source {
    let (instruction, instance) = (region.graph.instruction(id), region.instance);
    let row = instance.host.row_at(instruction.address());
    let nested = instance.nested.iter().rposition(|it| it.ranges.iter().any(|it| it.contains(&instruction.address())));
    (row.file, row.line, row.column, nested, instruction.is_call())
}

/// The first anchor after each entry.
fn heads(region: &Region) -> Vec<(NodeId, NodeId)> {
    let head = |entry| region.graph.straight_on(entry).last().unwrap_or(entry);
    region.entries().into_iter().map(|entry| (entry, head(entry))).collect()
}

/// The entries that may be in the middle of a call. `None` if calls can begin in several ways and one can follow
/// another, so that nothing tells.
pub fn doubtful_entries(region: &Region) -> Option<Vec<NodeId>> {
    let (heads, graph) = (heads(region), region.graph);
    if heads.iter().all(|&(_, head)| source(region, head) == source(region, heads[0].1)) {
        return Some(Vec::new());
    }
    let outside = |id| !region.inside.contains(&id);
    let thrown_to = |id| graph.instruction(id).is_call().then(|| graph.landing_pad(id)).flatten();
    let follows = |reached: &Nodes, entry| region.previous(entry).any(|id| reached.contains(&id));
    let later = flood(region.inside.iter().copied(), |id| region.next(id).chain(thrown_to(id)), outside);
    if !heads.iter().any(|&(entry, _)| follows(&later, entry)) {
        return Some(Vec::new());
    }
    let mut first =
        flood([0].into_iter().filter(|&id| outside(id)), |id| region.next(id).chain(thrown_to(id)), outside);
    first.insert(0);
    let starts = heads.iter().filter(|&&(entry, _)| graph.is_root(entry) || follows(&first, entry));
    let starts: Vec<Source> = starts.map(|&(_, head)| source(region, head)).collect();
    let doubtful = heads.iter().filter(|&&(_, head)| !starts.contains(&source(region, head)));
    Some(doubtful.map(|&(entry, _)| entry).collect::<Vec<_>>()).filter(|doubtful| !doubtful.is_empty())
}

/// Refuses a region within which one call may run into the next.
pub fn check_within(region: &Region) -> Result<(), Doubt> {
    let heads: Nodes = heads(region).into_iter().map(|(_, head)| head).collect();
    let sources: Vec<(NodeId, Source)> = region.anchors.iter().map(|&id| (id, source(region, id))).collect();
    let starts: Vec<Source> = sources.iter().filter(|(id, _)| heads.contains(id)).map(|&(_, source)| source).collect();
    let later = flood(region.anchors.iter().copied(), |id| region.next(id), |id| region.inside.contains(&id));
    for &(id, _) in sources.iter().filter(|(id, source)| starts.contains(source) && later.contains(id)) {
        let own_loop = region.loop_through(id);
        match (heads.contains(&id), own_loop.is_empty()) {
            (true, false) => check_leading_loop(region, id, &own_loop)?,
            // The host knew how some calls begin, and jumps past that.
            (true, true) => require(sources.iter().filter(|it| it.1 == source(region, id)).count() == 1, COPIED)?,
            // A loop's test is copied to before the loop.
            (false, false) => {
                require(!region.graph.instruction(id).is_call() && is_all_own(region, &own_loop), LOOPED)?
            }
            (false, true) => return Err(COPIED),
        }
    }
    if !region.crossed.is_empty() {
        require(region.crossed.iter().all(|&id| region.loop_through(id).is_empty()), LOOPED)?;
        let distinct: rustc_hash::FxHashSet<Source> = sources.iter().map(|&(_, source)| source).collect();
        require(distinct.len() == sources.len(), COPIED)?;
    }
    Ok(())
}

/// Refuses a loop that a call begins in, unless it is the function's own. A host's `while (!attempt())` can leave none
/// of its code in its loop. But there the way back starts later in the source than the loop's first anchor, and in a
/// `for` or a `while` it starts earlier, at the test.
pub fn check_leading_loop(region: &Region, start: NodeId, own_loop: &Nodes) -> Result<(), Doubt> {
    let (graph, instance) = (region.graph, region.instance);
    let place = |id: NodeId| {
        let nested = instance.nested.iter().find(|it| it.ranges.iter().any(|it| it.contains(&graph.address(id))));
        let row = instance.host.row_at(graph.address(id));
        nested.map_or((row.line.into(), row.column.into()), |it| it.place)
    };
    let head = graph.straight_on(start).last().unwrap_or(start);
    let way_in: Nodes = graph.straight_on(start).collect();
    // A loop that tests at its top gets back there by a step such as `i++`, or by a jump of its `for`.
    let goes_back = |latch: NodeId, next: NodeId| {
        let is_step =
            |id| region.is_own(id) && region.has_line(id) && place(id).0 <= place(head).0 && place(id) < place(latch);
        place(latch) < place(head) || graph.straight_on(next).take_while(|id| !way_in.contains(id)).any(is_step)
    };
    let anchors = own_loop.iter().filter(|&&id| graph.is_anchor(id));
    let mut ways_back =
        anchors.flat_map(|&id| graph.after(id)).filter(|edge| graph.straight_on(edge.to).last() == Some(head));
    require(is_all_own(region, own_loop) && ways_back.all(|edge| goes_back(edge.from, edge.to)), LOOPED)
}

/// A plain instruction with no line may be anyone's. A branch with none may be what is left of a host's loop.
fn is_all_own(region: &Region, nodes: &Nodes) -> bool {
    nodes.iter().all(|&id| match region.has_line(id) {
        true => region.is_own(id) || region.graph.instruction(id).is_nop(),
        false => !region.graph.is_anchor(id),
    })
}
