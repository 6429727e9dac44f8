//! Ends a call in its caller, at the first emulated instruction after the `call`. That spares a function whose `ret`
//! would be single-stepped, and times one that leaves by a tail jump to its end. It needs every call to be known.

mod search;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::site::{Place, Register, Site};

pub use self::search::{is_entered_from_nearby, references};
use super::body::{Body, NodeId, Successor};
use super::entry::MOST_PASSED;
use super::exits::ExitPoint;
use super::file::File;
use super::point::Point;
use super::study::Sites;
use crate::internal::binary::{Binary, CodeSymbol};
use crate::internal::isa::{self, Arch, Decoded, Instruction};

/// Each call takes a probe, and where probes are perf events each takes a tenth of a second to remove.
pub const MOST_CALLS: usize = 32;

/// The most code of callers that is read for one file, which takes some 20 ms.
const MOST_READ: u64 = 512 << 10;

/// How many tail jumps in a row are checked for code that returns twice.
const MOST_HOPS: u32 = 2;

/// The exits in their callers, by function, of those of `functions` that are better off with them.
pub fn choose(file: &File, functions: &[(u64, &Sites)]) -> FxHashMap<u64, Vec<ExitPoint>> {
    // On arm64 the kernel simulates `ret`. Go can find any function through its own table. `--callees` ends its last
    // callee at the function's own exit, and a heap profile takes the allocator's stack there. A span's probe in a
    // caller needs that caller's frame.
    let needs_own_exits = file.options.callees || !file.options.allocators.is_empty() || file.has_spans;
    if file.arch != Arch::X86_64 || file.binary.is_go() || needs_own_exits {
        return FxHashMap::default();
    }
    let functions: Vec<_> = functions.iter().filter(|&&(address, sites)| could_gain(address, sites)).collect();
    let addresses: Vec<u64> = functions.iter().map(|&&(address, _)| address).collect();
    // A file that can't be read has changed, which the caller of the planner reports.
    let references = search::references(file.binary, &addresses).unwrap_or_default();
    let mut callers = Callers { file, bodies: FxHashMap::default(), read: 0, by_name: FxHashMap::default() };
    let choose = |&(address, sites): &(u64, &Sites)| {
        let ends = references.get(&address).filter(|ends| (1..=MOST_CALLS).contains(&ends.len()))?;
        let exits: Vec<_> = ends.iter().map(|&end| callers.exit_after(end)).collect::<Option<_>>()?;
        let is_exact = || {
            !search::is_entered_from_nearby(file.binary, address, sites.entry.point.address())
                && returns_once(file, address)
        };
        (is_gain(sites, &exits) && is_exact()).then_some((address, exits))
    };
    functions.into_iter().filter_map(choose).collect()
}

fn could_gain(address: u64, sites: &Sites) -> bool {
    let entry = &sites.entry.point;
    let is_dear = |exit: &ExitPoint| match exit.leads_to {
        Successor::Return => exit.point.is_stepped() && exit.point.node != entry.node,
        _ => true,
    };
    sites.exits.iter().any(is_dear)
        && sites.exits.iter().all(|exit| exit.leads_to != Successor::Restart)
        && entry.address().wrapping_sub(address) < Site::ENTRY_REACH
}

/// Which exits and which calls are the common ones is not known, so no call may come to cost more.
fn is_gain(own: &Sites, in_callers: &[ExitPoint]) -> bool {
    let stepped = |exits: &[ExitPoint]| exits.iter().filter(|exit| exit.point.is_stepped()).count();
    stepped(in_callers) == 0 || stepped(in_callers) < in_callers.len() && stepped(&own.exits) == own.exits.len()
}

/// Whether each call returns at most once, and to its return address. Code such as `setjmp` has to read that address to
/// do otherwise. Its second return would end whichever call has the frame by then.
fn returns_once(file: &File, function: u64) -> bool {
    let (mut pending, mut seen) = (vec![(function, 0)], FxHashSet::from_iter([function]));
    while let Some((address, hops)) = pending.pop() {
        let size = file.binary.function_size(address);
        let Ok(body) = Body::read(file, address, size) else { return false };
        if body.nodes.iter().any(|node| node.pops_target || isa::uses_return_address(&node.instruction, node.depth)) {
            return false;
        }
        let tails = body.nodes.iter().flat_map(|node| node.ways()).filter_map(|(_, successor)| match successor {
            Successor::Tail(callee) if hops < MOST_HOPS => file.definition(callee),
            _ => None,
        });
        pending.extend(tails.filter(|&next| seen.insert(next)).map(|next| (next, hops + 1)));
    }
    true
}

struct Callers<'a> {
    file: &'a File<'a>,
    /// By the address of the function; `None` if it can't be read with certainty.
    bodies: FxHashMap<u64, Option<Body>>,
    read: u64,
    /// The addresses and sizes of the file's functions, by mangled name. Empty until it is needed.
    by_name: FxHashMap<&'a str, Vec<(u64, u64)>>,
}

impl<'a> Callers<'a> {
    /// The probe for the call that returns to `end`. `None` if the instruction that ends there is not a call.
    fn exit_after(&mut self, end: u64) -> Option<ExitPoint> {
        let (file, last) = (self.file, end.checked_sub(1)?);
        // Only compiled code is sure to have no data after a call.
        file.frames.covering(last)?;
        let symbol = file.binary.symbol_covering(last)?;
        let owners = if symbol.is_fragment { self.owners(symbol) } else { vec![(symbol.address, symbol.size)] };
        owners.into_iter().find_map(|(address, size)| {
            let body = self.body(address, size).filter(|body| !body.has_unknown_targets)?;
            let is_call =
                |it: &Instruction| it.end() == end && it.is_call() && (it.target() != 0 || it.slot().is_some());
            let (call, _) = body.ids().find(|(_, node)| is_call(&node.instruction))?;
            exit_after(file, body, call)
        })
    }

    /// The functions that a `.cold` or `.warm` part is named after.
    fn owners(&mut self, fragment: CodeSymbol) -> Vec<(u64, u64)> {
        let (binary, by_name): (&'a Binary, _) = (self.file.binary, &mut self.by_name);
        if by_name.is_empty() {
            binary.for_each_symbol(|_| true, |it| by_name.entry(it.name).or_default().push((it.address, it.size)));
        }
        let name = fragment.name.split_once(".cold").or(fragment.name.split_once(".warm")).map(|(name, _)| name);
        name.and_then(|name| by_name.get(name)).cloned().unwrap_or_default()
    }

    fn body(&mut self, address: u64, size: u64) -> Option<&Body> {
        let read = || {
            self.read = self.read.saturating_add(size);
            (self.read <= MOST_READ).then(|| Body::read(self.file, address, size).ok())?
        };
        self.bodies.entry(address).or_insert_with(read).as_ref()
    }
}

/// Looks only at instructions that nothing but the call's return leads to. A probe past a join would slow down paths
/// that never call the function, and could take an unwound call for one that has returned.
fn exit_after(file: &File, body: &Body, call: NodeId) -> Option<ExitPoint> {
    let abi = file.arch.abi();
    let (mut id, mut passed, mut first) = (call, Vec::<&Instruction>::new(), None);
    while let Successor::Node(next) = body.node(id).next
        && !body.node(next).has_hidden_predecessor
        && body.predecessors(next).count() == 1
        && passed.len() <= MOST_PASSED
    {
        id = next;
        let result = result_after(&passed, abi.result);
        if file.options.needs_result && result == Place::UNKNOWN {
            break;
        }
        if body.can_probe(file, id) {
            let point = Point::new(body, id, Place::new(abi.sp, -abi.pushed_bytes()));
            let exit = ExitPoint { point, way: None, leads_to: Successor::Return, result };
            if !point.is_stepped() {
                return Some(exit);
            }
            first = first.or(Some(exit));
        }
        // With the stack pointer as the return left it, the call's frame is in the red zone and still looks open.
        let instruction = &body.node(id).instruction;
        if !body.is_quick(file, id)
            || instruction.written().contains(abi.sp)
            || file.needs_final_memory && instruction.may_store()
        {
            break;
        }
        passed.push(instruction);
    }
    first
}

/// Where the value that `register` had before these instructions is after them.
fn result_after(passed: &[&Instruction], register: Register) -> Place {
    let holds_it = |&place: &Place| {
        passed.iter().rev().try_fold(place, |place, it| it.place_before(place)) == Some(Place::new(register, 0))
    };
    let registers = std::iter::once(register).chain((0..16).map(Register));
    registers.map(|register| Place::new(register, 0)).find(holds_it).unwrap_or(Place::UNKNOWN)
}
