//! Runs the probes of all of a function's instances in one host along every path of that host. The instances share one
//! key, and each has chosen its probes alone, so this shows whether they keep out of each other's way.

use rustc_hash::{FxHashMap, FxHashSet};

use super::borders::{Crossing, Event};
use super::region::Region;
use crate::internal::plan::body::{NodeId, Successor, Way};
use crate::internal::plan::graph::Graph;

/// The index of an instance that would be miscounted, if there is one.
pub fn first_miscounted(graph: &Graph, planned: &[(&Region, &[Crossing])]) -> Option<usize> {
    let (mut crossings, mut owners) = (FxHashMap::<NodeId, Vec<(&Crossing, usize)>>::default(), FxHashMap::default());
    for (at, (region, own)) in planned.iter().enumerate() {
        own.iter().for_each(|crossing| crossings.entry(crossing.spot.node).or_default().push((crossing, at)));
        owners.extend(region.anchors.iter().filter(|&&id| graph.is_anchor(id)).map(|&id| (id, at)));
    }
    crossings.values_mut().for_each(|here| here.sort_unstable_by_key(|(crossing, _)| crossing.turn()));
    // A handler goes on with the call that it is a part of, if any.
    let handlers = graph
        .catches
        .iter()
        .map(|id| (*id, owners.get(id).copied().filter(|&at| !planned[at].0.entries().contains(id))));
    let (mut seen, mut pending) = (FxHashSet::default(), handlers.chain([(0, None)]).collect::<Vec<_>>());
    while let Some((node, before)) = pending.pop() {
        if !seen.insert((node, before)) {
            continue;
        }
        let leaves = graph
            .body
            .node(node)
            .ways()
            .into_iter()
            .filter(|it| matches!(it.1, Successor::Return | Successor::Tail(_)));
        let ways =
            graph.after(node).iter().map(|edge| (edge.way, Some(edge.to))).chain(leaves.map(|(way, _)| (way, None)));
        let (here, owner) = (crossings.get(&node).map_or(&[][..], Vec::as_slice), owners.get(&node).copied());
        for (way, to) in ways {
            match pass(here, way, before, owner) {
                Err(at) => return Some(at),
                Ok(Some(open)) if to.is_none() => return Some(open),
                Ok(open) => pending.extend(to.map(|to| (to, open))),
            }
        }
    }
    None
}

/// Which instance has a call open after an instruction, given the one before it and the one whose anchor it is. The
/// error is an instance that goes wrong there.
fn pass(
    here: &[(&Crossing, usize)],
    way: Way,
    mut open: Option<usize>,
    owner: Option<usize>,
) -> Result<Option<usize>, usize> {
    let mut is_covered = owner.is_none() || open == owner;
    let here = || here.iter().filter(|(crossing, _)| crossing.spot.way.is_none_or(|it| it == way));
    for &(crossing, at) in here() {
        let is_alike = |other: usize| here().any(|&(it, at)| at == other && it.turn() == crossing.turn());
        if open.is_some_and(|other| crossing.event == Event::Begins || !is_alike(other)) {
            return Err(at);
        }
        open = (crossing.event == Event::Begins).then_some(at);
        is_covered |= open == owner;
    }
    owner.filter(|_| !is_covered).map_or(Ok(open), Err)
}
