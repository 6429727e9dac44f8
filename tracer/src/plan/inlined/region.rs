//! Works out at which of a host's instructions a call of an inlined function is under way.
//!
//! The debug info gives the instance's instructions, but the optimizer mixes them with the host's. So the region is drawn
//! between the instance's own [anchors](Graph::is_anchor), and ends at the host's. Control that enters it begins a call.
//! Whether that is so at every entry is for gcc's marks to say, or else for [`super::copies`] to judge.

use super::copies;
use crate::internal::isa::{Decoded, Flow};
use crate::internal::plan::body::{NodeId, Successor};
use crate::internal::plan::graph::{Doubt, Edge, Graph, Nodes, flood};
use crate::internal::values::Instance;

const DISSOLVED: Doubt = "it has no call or branch of its own, and its other code may run any number of times a call";
const MIXED: Doubt = "its code is mixed with its host's, so not every way into it is a new call";
const SHARED: Doubt = "a call next to it was merged from several lines, and may be its own";
const SCATTERED: Doubt = "some of its calls run only code that was merged into its host's";
const RECURSIVE: Doubt = "it is inlined into the function itself";
const UNKNOWN_JUMPS: Doubt = "its host has a jump whose targets are not all known";

pub struct Region<'a> {
    pub graph: &'a Graph<'a>,
    pub instance: &'a Instance,
    /// Whether an address belongs to another instance of the same function.
    pub is_others: &'a dyn Fn(u64) -> bool,
    /// The whole instance is in a host's cleanup, as a destructor is.
    is_cleanup: bool,
    pub anchors: Nodes,
    /// Branches that are given to the host, but lie in the middle of a call.
    pub crossed: Nodes,
    /// The marks at which a call begins, even if control comes straight from the one before.
    cuts: Nodes,
    marks: Nodes,
    /// Marks of calls that take no instruction at all.
    pub instants: Vec<NodeId>,
    pub inside: Nodes,
}

impl<'a> Region<'a> {
    pub fn find(graph: &'a Graph, instance: &'a Instance, is_others: &'a dyn Fn(u64) -> bool) -> Result<Self, Doubt> {
        require(!instance.is_recursive, RECURSIVE)?;
        require(!graph.body.has_unknown_targets, UNKNOWN_JUMPS)?;
        let own = || instance.ranges.iter().flat_map(|range| graph.nodes_in(range.clone()));
        let marks: Option<Nodes> = instance.marks.iter().map(|&mark| graph.node_at(mark)).collect();
        let marks = marks.filter(|marks| marks.len() == instance.marks.len()).ok_or(DISSOLVED)?;
        let returns = |&id: &NodeId| graph.body.node(id).branch == Successor::Return;
        let mut anchors: Nodes = own().filter(|&id| graph.is_anchor(id) && !returns(&id)).collect();
        let is_cleanup = anchors.iter().chain(&marks).all(|id| graph.cleanup.contains(id));
        anchors.retain(|id| is_cleanup || !graph.cleanup.contains(id));
        let (crossed, cuts, instants, inside) = Default::default();
        let mut region =
            Self { graph, instance, is_others, is_cleanup, anchors, crossed, cuts, marks, instants, inside };
        // A loop that fills or copies memory becomes one call, which is given to the loop's body.
        let copies_memory = |&id: &NodeId| {
            let call = Some(graph.instruction(id)).filter(|it| it.flow() != Flow::Branch && !it.is_atomic());
            call.is_some_and(|call| graph.file.returns_first_argument(graph.file.callee(call)))
        };
        require(!region.marks.is_empty() || !region.anchors.iter().all(copies_memory), DISSOLVED)?;
        region.read_marks()?;
        region.draw();
        let doubtful = region.doubtful_entries()?;
        if !doubtful.is_empty() {
            region.cross_to(&doubtful);
            region.draw();
            require(region.doubtful_entries()?.is_empty(), MIXED)?;
        }
        if region.marks.is_empty() {
            copies::check_within(&region)?;
        }
        region.check_borders()?;
        region.widen();
        region.check_strays(own())?;
        Ok(region)
    }

    pub fn next(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.graph.after(id).iter().map(|edge| edge.to)
    }

    /// The edges to a node, but for those by which an exception gets to a handler.
    pub fn before(&self, id: NodeId) -> impl Iterator<Item = Edge> {
        self.graph.before(id).iter().copied().filter(|edge| self.is_cleanup || !self.graph.cleanup.contains(&edge.from))
    }

    pub fn previous(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.before(id).map(|edge| edge.from)
    }

    pub fn is_own(&self, id: NodeId) -> bool {
        self.instance.holds(self.graph.address(id))
    }

    pub fn has_line(&self, id: NodeId) -> bool {
        self.instance.host.row_at(self.graph.address(id)).line != 0
    }

    /// Whether no call is under way at this node. A branch with no line may be anyone's.
    fn is_barrier(&self, id: NodeId) -> bool {
        let is_neutral = self.crossed.contains(&id) || self.graph.after(id).len() > 1 && !self.has_line(id);
        self.graph.is_anchor(id) && !self.anchors.contains(&id) && !is_neutral
    }

    /// Whether a call that is under way before the edge goes on after it.
    pub fn continues(&self, edge: Edge) -> bool {
        self.inside.contains(&edge.from) && self.inside.contains(&edge.to) && !self.cuts.contains(&edge.to)
    }

    /// The nodes at which control enters the region, in the order of their addresses.
    pub fn entries(&self) -> Vec<NodeId> {
        let is_entry = |&id: &NodeId| self.graph.is_root(id) || self.before(id).any(|edge| !self.continues(edge));
        let mut entries: Vec<_> = self.inside.iter().copied().filter(is_entry).collect();
        entries.sort_unstable_by_key(|&id| self.graph.address(id));
        entries
    }

    /// The edges by which control leaves the region.
    pub fn exits(&self) -> Vec<Edge> {
        let edges = self.inside.iter().flat_map(|&id| self.graph.after(id)).copied();
        let mut exits: Vec<_> = edges.filter(|&edge| !self.continues(edge)).collect();
        exits.sort_unstable_by_key(|edge| (edge.to, edge.from));
        exits
    }

    /// The loop through a node that passes no barrier. Empty if there is none.
    pub fn loop_through(&self, id: NodeId) -> Nodes {
        let ahead =
            flood([id], |id| self.next(id), |it| !self.is_barrier(it) && (it == id || !self.cuts.contains(&it)));
        flood(ahead.get(&id).copied(), |id| self.previous(id), |id| ahead.contains(&id))
    }

    /// Whether control can come round to a node with no call on the way, and past none of `avoided`. Only such a loop can
    /// be vectorized.
    fn is_in_tight_loop(&self, id: NodeId, avoided: &Nodes) -> bool {
        flood([id], |id| self.next(id), |id| !self.graph.instruction(id).is_call() && !avoided.contains(&id))
            .contains(&id)
    }

    fn read_marks(&mut self) -> Result<(), Doubt> {
        let graph = self.graph;
        for mark in self.marks.clone() {
            let is_join = self.before(mark).count() + usize::from(graph.is_root(mark)) > 1;
            let mut ahead = graph.straight_on(mark).take_while(|id| *id == mark || !self.marks.contains(id));
            if !ahead.any(|id| self.anchors.contains(&id)) {
                // At a label, the mark may be the last thing of the block before.
                require((!is_join || self.is_own(mark)) && !self.is_in_tight_loop(mark, &Nodes::default()), DISSOLVED)?;
                // gcc moves a short block above the branch that guards it, and the mark goes along.
                require(graph.straight_on(mark).all(|id| graph.after(id).len() <= 1), DISSOLVED)?;
                if graph.is_anchor(mark) {
                    self.instants.push(mark);
                    continue;
                }
                self.anchors.insert(mark);
            }
            let own_loop = if is_join { self.loop_through(mark) } else { Nodes::default() };
            if own_loop.is_empty() {
                self.cuts.insert(mark);
            } else {
                copies::check_leading_loop(self, mark, &own_loop)?;
            }
        }
        self.instants.sort_unstable();
        Ok(())
    }

    /// The anchors, all that lies between two of them, and what leads from a mark to the first.
    fn draw(&mut self) {
        let anchors = || self.anchors.iter().copied();
        let after = flood(anchors(), |id| self.next(id), |id| !self.is_barrier(id) && !self.cuts.contains(&id));
        let previous = |id| (!self.cuts.contains(&id)).then(|| self.previous(id)).into_iter().flatten();
        let mut inside = flood(anchors(), previous, |id| after.contains(&id));
        inside.extend(anchors());
        for &mark in self.marks.iter().filter(|mark| !self.instants.contains(mark)) {
            inside.extend(self.graph.straight_on(mark).take_while(|id| !self.anchors.contains(id)));
        }
        self.inside = inside;
    }

    /// The entries that may be in the middle of a call.
    fn doubtful_entries(&self) -> Result<Vec<NodeId>, Doubt> {
        match self.marks.is_empty() {
            true => copies::doubtful_entries(self).ok_or(MIXED),
            false => Ok(self.entries().into_iter().filter(|id| !self.marks.contains(id)).collect()),
        }
    }

    /// Takes in the host's branches between the region and these of its entries.
    fn cross_to(&mut self, doubtful: &[NodeId]) {
        let sure: Nodes = self.entries().into_iter().filter(|id| !doubtful.contains(id)).collect();
        let is_hosts_branch = |id| self.graph.after(id).len() > 1 && !(self.is_others)(self.graph.address(id));
        let passes = |id: NodeId| {
            !self.anchors.contains(&id) && !sure.contains(&id) && (!self.graph.is_anchor(id) || is_hosts_branch(id))
        };
        let after = flood(self.anchors.iter().copied(), |id| self.next(id), passes);
        let between = flood(doubtful.iter().copied(), |id| self.previous(id), |id| after.contains(&id));
        self.crossed = between.into_iter().filter(|&id| self.graph.is_anchor(id)).collect();
    }

    fn check_borders(&self) -> Result<(), Doubt> {
        let graph = self.graph;
        for entry in self.entries() {
            require(graph.straight_on(entry).any(|id| self.anchors.contains(&id)), MIXED)?;
        }
        require(self.inside.iter().all(|&id| graph.body.node(id).branch != Successor::Restart), RECURSIVE)?;
        let is_merged_call = |id: NodeId| {
            let has_effect = !graph.file.returns_first_argument(graph.file.callee(graph.instruction(id)));
            graph.instruction(id).is_call() && !self.has_line(id) && !graph.after(id).is_empty() && has_effect
        };
        let following = self.exits().into_iter().filter_map(|edge| graph.straight_on(edge.to).last());
        require(!following.filter(|id| !self.anchors.contains(id)).any(is_merged_call), SHARED)
    }

    /// Takes in the instance's plain instructions on either side, since a load can be the slow part of a call.
    fn widen(&mut self) {
        let graph = self.graph;
        let is_free =
            |&id: &NodeId| !graph.is_anchor(id) && !self.inside.contains(&id) && !(self.is_others)(graph.address(id));
        let only_previous = |&id: &NodeId| {
            let mut previous = self.previous(id);
            previous.next().filter(|_| previous.next().is_none() && !graph.is_root(id))
        };
        let mut runs = Vec::<Vec<NodeId>>::new();
        for edge in self.exits() {
            runs.push(graph.straight_on(edge.to).take_while(|id| is_free(id) && only_previous(id).is_some()).collect());
        }
        for entry in self.entries().into_iter().filter(|_| self.marks.is_empty()) {
            for last in self.previous(entry) {
                let earlier = std::iter::successors(Some(last), only_previous).take(graph.body.nodes.len());
                runs.push(earlier.take_while(is_free).collect());
            }
        }
        for run in runs {
            let is_work = |&id: &NodeId| self.is_own(id) && graph.instruction(id).flow() == Flow::Next;
            let kept = run.iter().rposition(is_work).map_or(0, |last| last + 1);
            self.inside.extend(&run[..kept]);
        }
    }

    /// Refuses an instance that also works where the region does not see it: in a vectorized loop, or in a copy whose
    /// branches the optimizer has decided.
    fn check_strays(&self, own: impl Iterator<Item = NodeId>) -> Result<(), Doubt> {
        let graph = self.graph;
        let strays = own.filter(|id| !self.inside.contains(id) && !graph.cleanup.contains(id) && self.has_line(*id));
        let strays: Vec<_> = strays
            .filter(|&id| graph.instruction(id).flow() == Flow::Next && !graph.instruction(id).is_nop())
            .collect();
        let seen: Nodes = self.inside.iter().chain(&self.instants).copied().collect();
        require(!strays.iter().any(|&id| self.is_in_tight_loop(id, &seen)), SCATTERED)?;
        if !self.marks.is_empty() {
            return Ok(());
        }
        // An instruction that was only moved up leads on to the region, and a store is never moved up.
        let is_store = |id: NodeId| {
            let is_on_stack = graph.body.is_quick(graph.file, id) && graph.instruction(id).reference().is_none();
            graph.instruction(id).may_store() && !is_on_stack
        };
        let leading =
            flood(self.entries().into_iter().filter(|_| !strays.is_empty()), |id| self.previous(id), |_| true);
        let apart = strays.into_iter().filter(|&id| is_store(id) || !leading.contains(&id));
        require(!flood(apart, |id| self.previous(id), |id| !seen.contains(&id)).contains(&0), SCATTERED)
    }

    /// Whether a call does nothing that could take longer than its probes do.
    pub fn is_short(&self) -> bool {
        let graph = self.graph;
        let is_quick = |&id: &NodeId| {
            let is_tail = matches!(graph.body.node(id).branch, Successor::Tail(_));
            !graph.instruction(id).is_call() && graph.instruction(id).flow() != Flow::SystemCall && !is_tail
        };
        self.anchors.iter().all(is_quick) && self.anchors.iter().all(|&id| self.loop_through(id).is_empty())
    }
}

pub fn require(holds: bool, doubt: Doubt) -> Result<(), Doubt> {
    if holds { Ok(()) } else { Err(doubt) }
}
