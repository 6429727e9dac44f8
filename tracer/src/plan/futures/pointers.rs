//! Follows pointers through a function: which registers and stack slots hold one address, each at its own offset.
//!
//! The debug info seldom says where an inlined future is, so this is how its address is found at each probe.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tracer_common::site::{Place, Register};

use crate::internal::isa::{self, Decoded, Move, Operand};
use crate::internal::plan::body::NodeId;
use crate::internal::plan::graph::Graph;

/// Two pointers further apart than this are related only through an aligned stack pointer, whose distance is made up.
const FARTHEST: u64 = isa::ALIGNMENT_GAP as u64 / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Holder {
    Register(u8),
    /// A word of the stack, by the register that addresses it. The offset counts from the frame if that register does.
    Slot(u8, i64),
    /// Nothing that the code can write: it keeps a value that was noted once.
    Note(u32),
}

impl Holder {
    /// The address that a poll's probes know the future by.
    pub const FUTURE: Self = Self::Note(0);

    /// One of the function's arguments, as it was passed.
    pub const fn argument(number: usize) -> Self {
        Self::Note(1 + number as u32)
    }

    const FIRST_FREE_NOTE: u32 = 8;
}

impl From<Register> for Holder {
    fn from(register: Register) -> Self {
        Self::Register(register.0)
    }
}

/// An unknown base and an offset from it. Bases mean something only within one [`Pointers`].
type Value = (u32, i64);

/// What is certain before one instruction.
#[derive(Clone, Debug, Default)]
pub struct Pointers {
    values: BTreeMap<Holder, Value>,
    bases: u32,
}

/// [`Pointers`] before each instruction that was reached.
pub type Flow = FxHashMap<NodeId, Rc<Pointers>>;

/// How a probe computes an address: the value at a place, plus an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub place: Place,
    pub offset: i32,
}

impl Pointers {
    /// At a function's first instruction, with its first two arguments noted.
    pub fn at_entry(graph: &Graph) -> Self {
        let mut pointers = Self::default();
        for (number, &register) in graph.file.arch.abi().c_arguments[..2].iter().enumerate() {
            pointers.assign(Holder::argument(number), register.into(), 0);
        }
        pointers
    }

    fn value(&mut self, holder: Holder) -> Value {
        *self.values.entry(holder).or_insert_with(|| {
            self.bases += 1;
            (self.bases, 0)
        })
    }

    pub fn assign(&mut self, to: Holder, from: Holder, offset: i64) {
        let (base, own) = self.value(from);
        self.values.insert(to, (base, own.wrapping_add(offset)));
    }

    /// `to` less `from`, if that is constant.
    pub fn distance(&self, from: Holder, to: Holder) -> Option<i64> {
        let (from, to) = (self.values.get(&from)?, self.values.get(&to)?);
        Some(to.1.wrapping_sub(from.1)).filter(|distance| from.0 == to.0 && distance.unsigned_abs() < FARTHEST)
    }

    /// Notes what every register and slot holds now, and returns the notes.
    pub fn note_all(&mut self) -> Vec<Holder> {
        let slots = self.values.keys().copied().filter(|holder| matches!(holder, Holder::Slot(..)));
        let holders: Vec<_> = (0..32).map(Holder::Register).chain(slots).collect();
        let notes: Vec<_> = (Holder::FIRST_FREE_NOTE..).map(Holder::Note).take(holders.len()).collect();
        notes.iter().zip(holders).for_each(|(&note, holder)| self.assign(note, holder, 0));
        notes
    }

    pub fn forget(&mut self, holders: &[Holder]) {
        holders.iter().for_each(|holder| _ = self.values.remove(holder));
    }

    /// How a probe on this instruction gets the future's address. A register is preferred to a slot.
    pub fn future(&self, graph: &Graph, id: NodeId) -> Option<Address> {
        self.values.keys().find_map(|&holder| {
            let offset = self.distance(holder, Holder::FUTURE)? as i32;
            let place = match holder {
                Holder::Register(number) => Place::new(Register(number), 0),
                Holder::Slot(number, at) => {
                    let at = at + slot_origin(graph, id, Register(number))?;
                    Place::new(Register(number), at.try_into().ok()?).dereferenced()
                }
                Holder::Note(_) => return None,
            };
            Some(Address { place, offset })
        })
    }

    /// What is certain after the instruction. `None` if it changes nothing.
    fn after(&self, graph: &Graph, id: NodeId) -> Option<Self> {
        let (instruction, sp) = (graph.instruction(id), graph.file.arch.abi().sp);
        let (moves, mut written) = (instruction.moves(), instruction.written());
        if instruction.is_call() {
            written = isa::clobbered_by_call(graph.file.arch);
        }
        let is_written = |number: u8| written.contains(Register(number));
        if moves.is_empty() && !(0..32).any(is_written) {
            return None;
        }
        let slot = |base: Register, at: i64| Some(Holder::Slot(base.0, at - slot_origin(graph, id, base)?));
        let mut next = self.clone();
        let mut read = |Move { from, bytes, .. }: &Move| {
            let (holder, offset) = match *from {
                _ if *bytes != 8 => return None,
                Operand::Register(register) => (register.into(), 0),
                Operand::Sum(register, offset) => (register.into(), offset),
                Operand::Memory(base, at) => (slot(base, at)?, 0),
                Operand::Vector(_) | Operand::Unknown => return None,
            };
            let (base, own) = next.value(holder);
            Some((base, own.wrapping_add(offset)))
        };
        let values: Vec<_> = moves.iter().map(&mut read).collect();

        // Slots that count from the stack pointer itself move with it.
        let moves_slots = written.contains(sp) && graph.frame_at(id).is_none_or(|it| it.register != sp);
        next.values.retain(|holder, _| match *holder {
            Holder::Register(number) => !is_written(number),
            Holder::Slot(number, _) => !(moves_slots && number == sp.0),
            Holder::Note(_) => true,
        });
        for (Move { to, bytes, .. }, value) in moves.into_iter().zip(values) {
            let holder = match to {
                Operand::Register(register) => register.into(),
                Operand::Memory(base, at) => {
                    let Some(holder @ Holder::Slot(number, at)) = slot(base, at) else { continue };
                    let covered = Holder::Slot(number, at - 7)..Holder::Slot(number, at + i64::from(bytes.max(1)));
                    next.values.retain(|holder, _| !covered.contains(holder));
                    holder
                }
                _ => continue,
            };
            next.values.remove(&holder);
            next.values.extend(value.map(|value| (holder, value)));
        }
        Some(next)
    }

    /// What is certain whichever of the two held. `None` if that is all of `self`.
    fn join(&self, other: &Self) -> Option<Self> {
        let (mut joined, mut bases, mut own_bases) = (Self::default(), FxHashMap::default(), FxHashMap::default());
        let mut has_split = false;
        for (&holder, &(own, offset)) in &self.values {
            let Some(&(others, other_offset)) = other.values.get(&holder) else { continue };
            let next = bases.len() as u32 + 1;
            let base = *bases.entry((own, others, offset.wrapping_sub(other_offset))).or_insert(next);
            has_split |= *own_bases.entry(own).or_insert(base) != base;
            joined.values.insert(holder, (base, offset));
        }
        joined.bases = bases.len() as u32;
        (has_split || joined.values.len() < self.values.len()).then_some(joined)
    }
}

/// What a [`Holder::Slot`] of this register counts from, as an offset from the register. `None` if it is no stack's.
fn slot_origin(graph: &Graph, id: NodeId, base: Register) -> Option<i64> {
    let abi = graph.file.arch.abi();
    let frame = (base == abi.sp || base == abi.bp).then(|| graph.frame_at(id))??;
    if frame.register == base { Some(frame.offset.into()) } else { (base == abi.sp).then_some(0) }
}

/// Carries `known` from before `start` along every path, those of exceptions too, but not past a node that `stops`.
pub fn follow(graph: &Graph, start: NodeId, known: Pointers, stops: impl Fn(NodeId, &Pointers) -> bool) -> Flow {
    let mut flow = Flow::from_iter([(start, Rc::new(known))]);
    // The order of addresses is near that of control, which saves most repeats.
    let mut pending = std::collections::BTreeSet::from([(graph.address(start), start)]);
    while let Some((_, id)) = pending.pop_first() {
        let before = Rc::clone(&flow[&id]);
        if stops(id, &before) {
            continue;
        }
        let after = before.after(graph, id).map_or(before, Rc::new);
        for next in graph.next_or_pad(id) {
            let joined = match flow.get(&next) {
                None => Some(Rc::clone(&after)),
                Some(known) => known.join(&after).map(Rc::new),
            };
            if let Some(joined) = joined {
                flow.insert(next, joined);
                pending.insert((graph.address(next), next));
            }
        }
    }
    flow
}

/// An instruction at which a register is known to be `offset` bytes before the future's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub node: NodeId,
    pub base: Register,
    pub offset: i64,
}

/// Adds the future's address to what is `known` before `start`, by following every pointer from there to a sighting.
pub fn work_back(
    graph: &Graph,
    start: NodeId,
    known: &Pointers,
    sightings: &[Sighting],
    stops: impl Fn(NodeId) -> bool,
) -> Option<Pointers> {
    let mut known = known.clone();
    let notes = known.note_all();
    let is_last = |id| stops(id) || sightings.iter().any(|sighting| sighting.node == id);
    let flow = follow(graph, start, known.clone(), |id, _| is_last(id));
    let (note, offset) = sightings.iter().find_map(|sighting| {
        let there = flow.get(&sighting.node)?;
        notes.iter().find_map(|&note| Some((note, there.distance(note, sighting.base.into())? + sighting.offset)))
    })?;
    known.assign(Holder::FUTURE, note, offset);
    known.forget(&notes);
    Some(known)
}
