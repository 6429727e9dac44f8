//! The `co_await`s of a C++ coroutine. Each stores its index in the frame, and the resume function branches on that.

use std::collections::BTreeMap;

use tracer_common::site::Register;

use super::awaits::BareAwaits;
use super::pointers::{Flow, Holder};
use super::source::Lines;
use crate::internal::isa::{Decoded, Operand};
use crate::internal::names::bare_name;
use crate::internal::plan::body::NodeId;
use crate::internal::plan::graph::Graph;

/// The highest index that is told from the others.
const LAST_INDEX: u8 = 127;

#[derive(Default)]
pub struct SuspensionPoints {
    /// Where the frame has the index. clang reads none if there is only one point to resume at.
    offset: Option<i64>,
    is_gcc: bool,
    /// By index: the file and the line, and the type of the awaiter.
    points: BTreeMap<u8, (Option<super::awaits::SourceLine>, Option<String>)>,
}

impl SuspensionPoints {
    pub fn read_dispatch(&mut self, graph: &Graph, flow: &Flow, is_gcc: bool) {
        let load = |id: NodeId| {
            let (base, at) = graph.instruction(id).loaded(2)?;
            Some(at - flow.get(&id)?.distance(base.into(), Holder::FUTURE)?)
        };
        let branch = graph.straight_on(0).last().filter(|&id| graph.after(id).len() > 1);
        (self.offset, self.is_gcc) = (branch.and_then(|_| graph.straight_on(0).find_map(load)), is_gcc);
    }

    pub fn read_stores(&mut self, graph: &Graph, flow: &Flow) {
        let lines = Lines::new(graph.file.binary);
        let is_of_index = |&id: &NodeId| frame_store(graph, flow, id).is_some_and(|it| Some(it.0) == self.offset);
        for store in graph.body.ids().map(|(id, _)| id).filter(is_of_index).collect::<Vec<_>>() {
            let Some(index) = stored_index(graph, store) else { continue };
            let position = lines.frames(graph.address(store)).pop().and_then(|(_, position)| position);
            let functions = |id: NodeId| {
                let call = Some(graph.instruction(id)).filter(|it| it.is_call());
                let callee = call.and_then(|call| graph.file.name(graph.file.callee(call))).map(|it| bare_name(&it));
                lines.frames(graph.address(id)).into_iter().map(|(name, _)| name).chain(callee)
            };
            // Only the awaiter's own functions name it. A debug build makes a few calls before the first of them.
            let following =
                std::iter::successors(
                    Some(store),
                    |&id| if let [only] = graph.after(id) { Some(only.to) } else { None },
                );
            let mut names = following.take(64).flat_map(functions);
            let on = names.find_map(|name| name.strip_suffix("::await_suspend").map(str::to_owned));
            self.points.entry(index).or_insert((position, on));
        }
    }

    pub fn awaits(mut self) -> BareAwaits {
        let describe = |index: u8| {
            let (position, on) = self.points.remove(&index).unwrap_or_default();
            // gcc counts in twos, and gives 2 to the initial suspension.
            let number = if self.is_gcc { u32::from(index / 2).saturating_sub(1) } else { u32::from(index) + 1 };
            (number, position, on)
        };
        let awaits = (0..=LAST_INDEX).filter(|_| self.offset.is_some()).map(describe).collect();
        BareAwaits { state_at: self.offset.unwrap_or(0) as i32, first_state: 0, awaits }
    }
}

/// The offset in the frame and the size of what an instruction stores there.
pub fn frame_store(graph: &Graph, flow: &Flow, id: NodeId) -> Option<(i64, u8)> {
    graph.instruction(id).moves().into_iter().find_map(|moved| {
        let Operand::Memory(base, at) = moved.to else { return None };
        Some((at - flow.get(&id)?.distance(base.into(), Holder::FUTURE)?, moved.bytes))
    })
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
