//! A host's control flow with every edge spelled out: those of each jump table, and none after a call that cannot return.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tracer_common::site::Place;

use crate::internal::isa::{Decoded, Decoder, Flow, Instruction};
use crate::internal::plan::body::{Body, NodeId, Successor, Way};
use crate::internal::plan::file::{Callee, File};

pub type Nodes = FxHashSet<NodeId>;

/// Why a piece of a host's code, such as an inlined instance, cannot be timed truly.
pub type Doubt = &'static str;

/// A longer function is taken to return.
const LONGEST_DEAD_END: u64 = 2048;

/// What a handler calls first, in C++ and in Rust. From there on, an exception is over.
const CATCHES: [&str; 4] =
    ["__cxa_begin_catch", "panicking::try::cleanup", "catch_unwind::cleanup", "rust_panic_cleanup"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: NodeId,
    pub way: Way,
    pub to: NodeId,
}

pub struct Graph<'a> {
    pub file: &'a File<'a>,
    pub body: &'a Body,
    outgoing: Vec<SmallVec<[Edge; 2]>>,
    incoming: Vec<SmallVec<[Edge; 2]>>,
    by_address: Vec<(u64, NodeId)>,
    /// The code that runs only while an exception is on its way to a handler.
    pub cleanup: Nodes,
    pub catches: Nodes,
    frames: Vec<OnceCell<Option<Place>>>,
}

impl<'a> Graph<'a> {
    pub fn new(file: &'a File<'a>, body: &'a Body) -> Self {
        let mut by_address: Vec<_> = body.ids().map(|(id, node)| (node.instruction.address(), id)).collect();
        by_address.sort_unstable();
        let (outgoing, incoming) = (vec![SmallVec::new(); by_address.len()], vec![SmallVec::new(); by_address.len()]);
        let (cleanup, catches) = Default::default();
        let frames = vec![OnceCell::new(); by_address.len()];
        let mut graph = Self { file, body, outgoing, incoming, by_address, cleanup, catches, frames };
        let mut dead_ends = FxHashMap::default();
        for (from, node) in body.ids() {
            let callee = node.instruction.is_call().then(|| callee(file, &node.instruction));
            let local = callee.and_then(|callee| file.definition(callee));
            let is_before_trap =
                matches!(node.next, Successor::Node(next) if body.node(next).instruction.flow() == Flow::Trap);
            let never_returns = |address| *dead_ends.entry(address).or_insert_with(|| is_dead_end(file, address));
            if callee.is_some() && is_before_trap || local.is_some_and(never_returns) {
                continue;
            }
            let name = callee.filter(|_| !body.landing_pads.is_empty()).and_then(|callee| file.name(callee));
            graph.catches.extend(name.is_some_and(|name| CATCHES.iter().any(|it| name.ends_with(it))).then_some(from));
            for (way, successor) in node.ways() {
                for to in graph.targets(from, successor) {
                    graph.outgoing[from as usize].push(Edge { from, way, to });
                    graph.incoming[to as usize].push(Edge { from, way, to });
                }
            }
        }
        let next = |id| graph.after(id).iter().map(|edge| edge.to);
        let roots: Vec<_> = [0].into_iter().chain(graph.catches.iter().copied()).collect();
        let mut usual = flood(roots.iter().copied(), next, |_| true);
        usual.extend(roots);
        let pads = || body.landing_pads.iter().copied().filter(|pad| !usual.contains(pad));
        let mut cleanup = flood(pads(), next, |id| !usual.contains(&id));
        cleanup.extend(pads());
        // Code after a call that cannot return may have no other way to it.
        let is_reached = |id| usual.contains(&id) || cleanup.contains(&id);
        graph.incoming.iter_mut().for_each(|edges| edges.retain(|edge| is_reached(edge.from)));
        Self { cleanup, ..graph }
    }

    fn targets(&self, from: NodeId, successor: Successor) -> Vec<NodeId> {
        let mut targets = match (successor, self.body.cases.get(&from)) {
            (Successor::Node(to), _) => vec![to],
            (Successor::Restart, _) => vec![0],
            (Successor::Table, Some(cases)) => cases.iter().filter_map(|&address| self.node_at(address)).collect(),
            (Successor::Table, None) => self.body.table_targets.clone(),
            _ => Vec::new(),
        };
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    pub fn after(&self, id: NodeId) -> &[Edge] {
        &self.outgoing[id as usize]
    }

    pub fn before(&self, id: NodeId) -> &[Edge] {
        &self.incoming[id as usize]
    }

    pub fn instruction(&self, id: NodeId) -> &Instruction {
        &self.body.node(id).instruction
    }

    pub fn address(&self, id: NodeId) -> u64 {
        self.instruction(id).address()
    }

    pub fn node_at(&self, address: u64) -> Option<NodeId> {
        self.nodes_in(address..address.saturating_add(1)).next()
    }

    pub fn nodes_in(&self, range: std::ops::Range<u64>) -> impl Iterator<Item = NodeId> {
        let rest = &self.by_address[self.by_address.partition_point(|it| it.0 < range.start)..];
        rest.iter().take_while(move |it| it.0 < range.end).map(|it| it.1)
    }

    /// Whether control gets here by no edge: at the entry, or by an exception.
    pub fn is_root(&self, id: NodeId) -> bool {
        id == 0 || self.body.node(id).has_hidden_predecessor && self.body.landing_pads.contains(&id)
    }

    pub fn is_catch(&self, id: NodeId) -> bool {
        self.catches.contains(&id)
    }

    /// Whether the instruction is an **anchor**: a call, a branch or an atomic access. An optimizer moves, merges and
    /// speculates the others freely, so they say nothing of how often their source runs.
    pub fn is_anchor(&self, id: NodeId) -> bool {
        let node = self.body.node(id);
        node.instruction.is_atomic()
            || !matches!(node.instruction.flow(), Flow::Next | Flow::Jump | Flow::Trap)
            || matches!(node.branch, Successor::Tail(_) | Successor::Return)
    }

    /// Where an exception that leaves this call resumes the host.
    pub fn landing_pad(&self, call: NodeId) -> Option<NodeId> {
        let (_, pad) =
            self.body.call_sites.iter().find(|(range, _)| range.contains(&(self.instruction(call).end() - 1)))?;
        self.node_at(*pad)
    }

    /// Where control goes from an instruction, by an exception too.
    pub fn next_or_pad(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let pad = self.instruction(id).is_call().then(|| self.landing_pad(id)).flatten();
        self.after(id).iter().map(|edge| edge.to).chain(pad)
    }

    /// [`Body::frame_at`], worked out once.
    pub fn frame_at(&self, id: NodeId) -> Option<Place> {
        *self.frames[id as usize].get_or_init(|| self.body.frame_at(self.file, id))
    }

    /// The node, and those that must follow it, up to and with the first anchor.
    pub fn straight_on(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let next = |&id: &NodeId| self.after(id).first().filter(|_| !self.is_anchor(id)).map(|edge| edge.to);
        std::iter::successors(Some(id), next).take(self.by_address.len())
    }
}

/// The nodes that one or more steps lead to from `starts`, through none that `passes` refuses.
pub fn flood<Next: Iterator<Item = NodeId>>(
    starts: impl IntoIterator<Item = NodeId>,
    step: impl Fn(NodeId) -> Next,
    passes: impl Fn(NodeId) -> bool,
) -> Nodes {
    let (mut reached, mut pending) = (Nodes::default(), Vec::from_iter(starts));
    while let Some(id) = pending.pop() {
        pending.extend(step(id).filter(|&next| passes(next) && reached.insert(next)));
    }
    reached
}

/// Rust calls even the file's own functions through the global offset table.
fn callee(file: &File, call: &Instruction) -> Callee {
    let (start, table) = file.binary.section(".got").unwrap_or_default();
    let slot = call.slot().filter(|slot| (start..start + table.len() as u64).contains(slot));
    let own = slot.filter(|&slot| file.binary.import_at(slot).is_none()).and_then(|slot| file.binary.pointer_at(slot));
    own.map_or_else(|| file.callee(call), Callee::Local)
}

/// Whether the function at `address` has no way back to its caller, as one that panics or throws has none.
fn is_dead_end(file: &File, address: u64) -> bool {
    let size = file.binary.function_size(address);
    if !(1..LONGEST_DEAD_END).contains(&size) {
        return false;
    }
    let mut code = Decoder::at(file.binary, address).take_while(|it| it.address() < address + size);
    let stays = |it: &Instruction| match it.flow() {
        Flow::Jump | Flow::Branch => (address..address + size).contains(&it.target()),
        flow => !matches!(flow, Flow::Return | Flow::IndirectJump),
    };
    code.try_fold(address, |_, it| stays(&it).then_some(it.end())) == Some(address + size)
}
