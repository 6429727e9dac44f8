//! The probes of `--why`: timers on chosen calls of the traced function, and of functions below it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_common::actions::{Action, When};
use tracer_common::pairing::options::why::{CallSite, Descent};
use tracer_common::site::Place;

use super::body::{Body, NodeId, Successor};
use super::callees::{Finder, pointer};
use super::file::{Callee, File};
use super::hosts::straight_on;
use super::point::Point;
use super::{Options, Origin, Plan, Planned, RowAction, Surroundings};
use crate::internal::binary::Binary;
use crate::internal::isa::Decoded;

/// A function, by the address of its first instruction.
#[derive(Clone)]
pub(crate) struct Code {
    pub binary: Arc<Binary>,
    pub address: u64,
}

/// A call or a tail jump that can be timed.
#[derive(Clone)]
pub(crate) struct OutgoingCall {
    pub address: u64,
    /// `None` if only the address that it goes to can name the callee.
    pub name: Option<String>,
    /// The callee's address in this file, unless it is reached through a pointer.
    pub local: Option<u64>,
    pub is_in_loop: bool,
    /// The probes inside the callee will know its frame.
    pub can_be_followed: bool,
}

/// The calls of one function that are to be timed.
pub(crate) struct TimedCalls {
    pub caller: Code,
    /// The node of the calls that lead to it. `None` for the traced function.
    pub parent: Option<u32>,
    /// The node of each call, by its index.
    pub nodes: BTreeMap<u32, u32>,
}

struct Timer {
    call: OutgoingCall,
    start: Point,
    target: Place,
    is_tail: bool,
    /// `None` where the function leaves right after the call, so that a probe of its caller ends both.
    end: Option<Point>,
}

impl Planned {
    /// `None` for a row that is not a function.
    pub(crate) fn code(&self) -> Option<Code> {
        let start = self.starts.first()?;
        let Origin::Function(address) = start.origin else { return None };
        Some(Code { binary: Arc::clone(&start.binary), address })
    }
}

impl Code {
    pub fn is(&self, other: &Self) -> bool {
        (self.binary.identity(), self.address) == (other.binary.identity(), other.address)
    }

    /// The function's calls by index, or why it can't be probed.
    pub fn calls(
        &self,
        options: &Options,
        surroundings: &dyn Surroundings,
    ) -> Result<BTreeMap<u32, OutgoingCall>, String> {
        let file = File::new(&self.binary, options, surroundings);
        Ok(timers(&file, &self.body(&file)?).map(|(index, timer)| (index, timer.call)).collect())
    }

    fn body(&self, file: &File) -> Result<Body, String> {
        let body = Body::read(file, self.address, self.binary.function_size(self.address))?;
        match !body.is_go && self.binary.hides_goroutine(self.address) {
            true => Err("its goroutine is in no register".to_owned()),
            false => Ok(body),
        }
    }
}

/// A call keeps its index when the kernel refuses a probe on another.
fn timers<'a>(file: &'a File, body: &'a Body) -> impl Iterator<Item = (u32, Timer)> {
    let finder = Finder { file, body, exits: &[] };
    let calls = body.ids().filter_map(|(id, node)| match (node.branch, node.next) {
        (Successor::Tail(callee), _) => Some((id, callee, None)),
        (_, Successor::Node(next)) if node.instruction.is_call() => {
            Some((id, file.callee(&node.instruction), Some(next)))
        }
        _ => None,
    });
    let timer = move |(id, callee, next): (NodeId, Callee, Option<NodeId>)| {
        let node = body.node(id);
        let local = if let Callee::Local(address) = callee { Some(address) } else { None };
        let target = if local.is_some() { Place::UNKNOWN } else { pointer(file, &node.instruction, callee) };
        let (start, target) = if next.is_some() { finder.start(id, target)? } else { (finder.point(id)?, target) };
        let end = match next.filter(|&next| !returns_at_once(file, body, next)) {
            Some(next) => Some(finder.end_after(next)?),
            None => None,
        };
        let call = OutgoingCall {
            address: node.instruction.address(),
            name: file.name(callee),
            local,
            is_in_loop: body.is_in_loop(id),
            can_be_followed: !body.node(start.node).instruction.written().contains(file.arch.abi().sp)
                || start.node == id,
        };
        Some(Timer { call, start, target, is_tail: next.is_none(), end })
    };
    (0..CallSite::MOST_IN_NODE - 1).zip(calls).filter_map(move |(index, call)| Some((index, timer(call)?)))
}

fn returns_at_once(file: &File, body: &Body, from: NodeId) -> bool {
    let returns = |id: NodeId| body.node(id).branch == Successor::Return && !body.node(id).instruction.is_conditional();
    straight_on(body, from).find(|&id| returns(id) || !body.is_quick(file, id)).is_some_and(returns)
}

impl Plan {
    /// Adds the timers to the row with this number, if the plan has it.
    pub(crate) fn add_callee_timers(
        &mut self,
        row: u32,
        functions: &[TimedCalls],
        options: &Options,
        surroundings: &dyn Surroundings,
    ) {
        let Some(row) = self.functions.iter().position(|it| it.id == row) else { return };
        // At one instruction, every callee that is over must end before any starts.
        let (mut ends, mut starts) = (BTreeMap::new(), Vec::new());
        for TimedCalls { caller, parent, nodes } in functions.iter().filter(|it| !it.nodes.is_empty()) {
            let file = File::new(&caller.binary, options, surroundings);
            let Ok(body) = caller.body(&file) else { continue };
            let mut probe = |point: Point| {
                let offset = self.add_site(&caller.binary, &point.instruction, Some(point.frame), body.is_go);
                ends.insert((file.id, offset), Action::ascend());
                (file.id, offset)
            };
            for (index, timer) in timers(&file, &body) {
                let Some(&node) = nodes.get(&index) else { continue };
                let parent = parent.map_or(Descent::NO_PARENT, |it| it as u8);
                let parent = if timer.is_tail { parent | Descent::TAIL_JUMP } else { parent };
                let is_conditional = timer.is_tail && timer.start.instruction.is_conditional();
                let action = Action::descend(CallSite::new(node, index).0, parent, timer.target);
                starts.push((probe(timer.start), action.when(if is_conditional { When::Taken } else { When::Always })));
                timer.end.map(&mut probe);
            }
            let finder = Finder { file: &file, body: &body, exits: &[] };
            body.landing_pads.iter().filter_map(|&pad| finder.end_after(pad)).for_each(|point| _ = probe(point));
        }
        let actions = ends.into_iter().chain(starts);
        let actions = actions.map(|((file, offset), action)| RowAction { file, offset, action, semaphore: None });
        self.functions[row].parent_actions.extend(actions);
    }
}
