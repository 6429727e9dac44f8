//! Probes that time a function's callees from inside the function: one on each call, and one soon after it. No other
//! caller pays for them, and they work alike for a callee in another file and for one behind a pointer.

use tracer_common::site::Place;

use super::body::{Body, NodeId, Successor, Way};
use super::entry::MOST_PASSED;
use super::exits::ExitPoint;
use super::file::{Callee, File};
use super::point::Point;
use crate::internal::isa::{Decoded, Instruction};
use crate::internal::recording::INDIRECT;

pub enum Target {
    Named(String),
    /// Where the callee's address is as the call is made.
    At(Place),
}

#[derive(Default)]
pub struct CalleePoints {
    pub starts: Vec<(Point, Target)>,
    pub ends: Vec<Point>,
    /// How many calls have no place for a probe before or after them.
    pub untimed: usize,
    /// Each callee's name, and the address of a call of it or a tail jump to it.
    pub calls: Vec<(String, u64)>,
}

/// Finds the probes around a function's calls.
#[derive(Clone, Copy)]
pub struct Finder<'a> {
    pub file: &'a File<'a>,
    pub body: &'a Body,
    /// They have probes in any case.
    pub exits: &'a [ExitPoint],
}

impl Finder<'_> {
    pub fn point(&self, id: NodeId) -> Option<Point> {
        let (Self { file, body, .. }, node) = (self, self.body.node(id));
        let frame = file
            .frames
            .frame_at(node.instruction.address())
            .filter(|_| body.has_uneven_stack)
            .or(node.depth.frame(file.arch));
        Some(Point::new(body, id, frame.or_else(|| file.frames.frame_at(node.instruction.address()))?))
            .filter(|_| body.can_probe(file, id))
    }

    /// The cheapest probe at or soon after the instruction that a callee returns to.
    pub fn end_after(&self, mut id: NodeId) -> Option<Point> {
        let (Self { file, body, exits }, mut first) = (self, None);
        for _ in 0..=MOST_PASSED {
            let (node, here) = (body.node(id), self.point(id));
            let is_probed_anyway = node.instruction.is_call() || exits.iter().any(|exit| exit.point.node == id);
            if here.is_some_and(|here| !here.is_stepped() || is_probed_anyway) {
                return here;
            }
            first = first.or(here);
            match node.next {
                // A probe in a later loop would fire on each of its turns.
                Successor::Node(next) if first.is_some() && self.heads_loop(next) => break,
                Successor::Node(next) if body.is_quick(file, id) || first.is_none() && !node.instruction.is_slow() => {
                    id = next
                }
                _ => break,
            }
        }
        first
    }

    fn heads_loop(&self, id: NodeId) -> bool {
        let address = |id| self.body.node(id).instruction.address();
        self.body.is_in_loop(id) && self.body.predecessors(id).any(|(from, _)| address(from) >= address(id))
    }

    /// The probe for a call, and where `target` is as seen from there. If the call instruction itself can take no probe,
    /// the only instruction that leads to it is probed instead.
    pub fn start(&self, id: NodeId, target: Place) -> Option<(Point, Place)> {
        if let Some(start) = self.point(id) {
            return Some((start, target));
        }
        let [(before, Way::Next)] = self.body.predecessors(id).collect::<Vec<_>>()[..] else { return None };
        let (earlier, is_exact) = (&self.body.node(before).instruction, !self.body.node(id).has_hidden_predecessor);
        let start = self.point(before).filter(|_| is_exact && !earlier.is_slow())?;
        let target = match target.register {
            _ if target == Place::UNKNOWN => target,
            ip if ip == self.file.arch.abi().ip => {
                Place::new(ip, target.offset.checked_add(earlier.length() as i32)?).dereferenced()
            }
            register if earlier.written().contains(register) => Place::UNKNOWN,
            _ => target,
        };
        Some((start, target))
    }
}

pub fn choose(file: &File, body: &Body, exits: &[ExitPoint]) -> CalleePoints {
    let finder = Finder { file, body, exits };
    let start_of = |id: NodeId| {
        let (call, callee) = (&body.node(id).instruction, file.callee(&body.node(id).instruction));
        match file.name(callee) {
            Some(name) => Some((finder.start(id, Place::UNKNOWN)?.0, Target::Named(name))),
            None => finder.start(id, pointer(file, call, callee)).map(|(start, place)| (start, Target::At(place))),
        }
    };
    let mut points = CalleePoints::default();
    for (id, node) in body.ids().filter(|(_, node)| node.instruction.is_call()) {
        let Successor::Node(next) = node.next else { continue };
        match start_of(id).zip(finder.end_after(next)) {
            Some((start, end)) => {
                points.starts.push(start);
                points.ends.push(end);
            }
            None => points.untimed += 1,
        }
    }
    for node in &body.nodes {
        let callee = match node.branch {
            Successor::Tail(callee) => Some(callee),
            _ => node.instruction.is_call().then(|| file.callee(&node.instruction)),
        };
        let name = callee.map(|callee| file.name(callee).unwrap_or_else(|| INDIRECT.to_owned()));
        points.calls.extend(name.map(|name| (name, node.instruction.address())));
    }
    points.ends.extend(body.landing_pads.iter().filter_map(|&pad| finder.end_after(pad)));
    points
}

/// Where the callee's address is as a call or a jump is made.
pub fn pointer(file: &File, call: &Instruction, callee: Callee) -> Place {
    let place = match callee {
        Callee::Linked { slot, .. } => {
            let distance = i32::try_from(slot.wrapping_sub(call.address()) as i64).ok();
            distance.map(|distance| Place::new(file.arch.abi().ip, distance).dereferenced())
        }
        _ => call.pointer(),
    };
    place.unwrap_or(Place::UNKNOWN)
}
