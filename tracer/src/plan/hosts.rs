//! The functions that spans' points and inlined instances lie in, each read once.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tracer_common::site::Place;

use crate::internal::isa::{self, Decoded, Flow, Instruction};
use crate::internal::plan::body::{Body, NodeId, Successor, Way};
use crate::internal::plan::entry::MOST_PASSED;
use crate::internal::plan::file::File;
use crate::internal::plan::values::Needs;

pub struct Hosts<'a> {
    pub file: &'a File<'a>,
    /// By the function's address: its code, or why that cannot be read with certainty.
    bodies: BTreeMap<u64, Result<Body, String>>,
    /// Their instructions, by address.
    positions: FxHashMap<u64, Position>,
}

/// An instruction that is proven reachable: the address of its function, and its node there.
pub type Position = (u64, NodeId);

impl<'a> Hosts<'a> {
    pub fn new(file: &'a File<'a>) -> Self {
        Self { file, bodies: BTreeMap::new(), positions: FxHashMap::default() }
    }

    pub fn read(&mut self, function: u64) -> Result<&mut Body, String> {
        let Self { file, bodies, positions } = self;
        let read = || {
            let body = Body::read(file, function, file.binary.function_size(function))?;
            for (id, node) in body.ids() {
                positions.entry(node.instruction.address()).or_insert((function, id));
            }
            if body.nodes.is_empty() { Err("it has no instructions".to_owned()) } else { Ok(body) }
        };
        bodies.entry(function).or_insert_with(read).as_mut().map_err(|why| why.clone())
    }

    /// The body of a function that has been read.
    pub fn body(&self, function: u64) -> &Body {
        self.bodies[&function].as_ref().expect("a position is in a function that could be read")
    }

    /// Finds the instruction that starts at `address`, or says why none is known to.
    pub fn locate(&mut self, address: u64) -> Result<Position, String> {
        // In a stripped file nothing else says which function a cold part belongs to.
        if let Some(&position) = self.positions.get(&address) {
            return Ok(position);
        }
        let function = self.function_around(address).ok_or("no function is known to hold it")?;
        self.read(function).map_err(|why| format!("its function can't be read: {why}"))?;
        self.positions.get(&address).copied().ok_or_else(|| "its function is not known to reach it".to_owned())
    }

    fn function_around(&self, address: u64) -> Option<u64> {
        let binary = self.file.binary;
        match binary.symbol_covering(address) {
            Some(symbol) if symbol.is_fragment => {
                let mut owners = Vec::new();
                let name = [".cold", ".warm"].iter().find_map(|suffix| symbol.name.rsplit_once(suffix))?.0;
                binary.for_each_symbol(|_| true, |it| owners.extend((it.name == name).then_some(it.address)));
                // Static functions of several source files can have the same name.
                let holds = |body: Body| body.nodes.iter().any(|it| it.instruction.address() == address);
                owners.into_iter().find(|&owner| Body::read(self.file, owner, 0).is_ok_and(holds))
            }
            Some(symbol) => Some(symbol.address),
            None => {
                let starts_function =
                    |&start: &u64| self.file.frames.frame_at(start) == Some(isa::entry_frame(self.file.arch));
                binary.frame_range(address).map(|range| range.start).filter(starts_function)
            }
        }
    }

    /// Whether nothing runs at an address that could not be located: its function is known in full, or there is none
    /// and it is padding.
    pub fn is_dead(&self, address: u64) -> bool {
        match self.function_around(address).and_then(|function| self.bodies.get(&function)) {
            Some(Ok(body)) if !body.has_unknown_targets => true,
            _ => Instruction::at(self.file.binary, address).is_some_and(|it| it.is_nop() || it.flow() == Flow::Trap),
        }
    }

    /// Whether `address` is in the middle of an instruction of a function that has been read.
    pub fn is_inside_instruction(&self, address: u64) -> bool {
        let mut nodes = self.bodies.values().flatten().flat_map(|body| &body.nodes);
        nodes.any(|it| it.instruction.address() < address && address < it.instruction.end())
    }

    /// Where the function's frame is at this instruction, if that is known.
    pub fn frame_at(&self, (function, id): Position) -> Option<Place> {
        self.body(function).frame_at(self.file, id)
    }

    /// Keeps the probes of the function's entry and exits from being moved over this instruction.
    pub fn pin(&mut self, (function, id): Position) {
        let file = self.file;
        let Ok(body) = self.read(function) else { return };
        // The entry probe stays before a pinned instruction, but it needs one instruction that it can be on.
        let start: Vec<_> = straight_on(body, 0).take(MOST_PASSED + 2).collect();
        let first = start.iter().position(|&id| body.can_probe(file, id)).unwrap_or(0);
        let id = start.get(first + 1).filter(|_| start[..=first].contains(&id)).map_or(id, |&after| after);
        body.nodes[id as usize].has_hidden_predecessor = true;
    }

    /// Keeps the function's entry probe from being moved over a write to what a key is read from.
    pub fn keep_intact(&mut self, function: u64, needs: &Needs) {
        let Ok(body) = self.read(function) else { return };
        let keeps = |&id: &NodeId| {
            let instruction = &body.node(id).instruction;
            let overwrites = needs.registers.iter().any(|&it| instruction.written().contains(it));
            !(overwrites || needs.memory && instruction.may_store())
        };
        let after_write = straight_on(body, 0).take(MOST_PASSED + 2).skip_while(keeps).nth(1);
        if let Some(id) = after_write {
            body.nodes[id as usize].has_hidden_predecessor = true;
        }
    }
}

/// The node, and those that follow it where no branch is taken.
pub fn straight_on(body: &Body, id: NodeId) -> impl Iterator<Item = NodeId> {
    std::iter::successors(
        Some(id),
        |&id| if let Successor::Node(next) = body.node(id).next { Some(next) } else { None },
    )
}

/// Where control can go from a node within its function, and by which way. A jump to the entry leads to node 0.
pub fn successors(body: &Body, id: NodeId) -> impl Iterator<Item = (Way, NodeId)> {
    body.node(id).ways().into_iter().flat_map(move |(way, successor)| {
        let (one, table) = match successor {
            Successor::Node(next) => (Some(next), &[][..]),
            Successor::Restart => (Some(0), &[][..]),
            Successor::Table => (None, &body.table_targets[..]),
            _ => (None, &[][..]),
        };
        one.into_iter().chain(table.iter().copied()).map(move |next| (way, next))
    })
}
