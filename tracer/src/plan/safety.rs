//! Whether the code that a function can reach leaves a uretprobe alone. The kernel swaps the return address for a
//! trampoline's, which kills a program that unwinds, walks, moves or switches its stack, or reads that address.

use rustc_hash::FxHashMap;

use super::body::{Body, Successor};
use super::file::{Callee, File};
use crate::internal::isa::{self, Decoded, Flow};

/// The kernel sets no uretprobe more than 64 deep; this limit leaves room for the calls of signal handlers.
const DEEPEST: u32 = 16;

/// The functions that one function calls; or, as the error, what its own code does that rules out a uretprobe.
pub type DirectCallees = Result<Vec<u64>, String>;

pub fn direct_callees(file: &File, body: &Body) -> DirectCallees {
    let mut callees = Vec::new();
    for node in &body.nodes {
        let callee = match (node.next, node.branch) {
            (Successor::Tail(callee), _) | (_, Successor::Tail(callee)) => callee,
            _ if node.instruction.is_call() => file.callee(&node.instruction),
            _ if node.instruction.flow() == Flow::SystemCall => {
                return Err(
                    "makes a system call, in which it can fork, be cancelled or run a signal handler".to_owned()
                );
            }
            _ => continue,
        };
        match callee {
            _ if file.symbol(callee) == Some("__stack_chk_fail") => {}
            Callee::Local(address) => callees.push(address),
            _ => {
                let whom = file.name(callee).unwrap_or_else(|| "through a pointer".to_owned());
                return Err(format!("calls {whom}, which might unwind or walk the stack"));
            }
        }
    }
    if body.has_unknown_targets {
        return Err("has an indirect jump whose targets are not all known".to_owned());
    }
    if body.has_uneven_stack {
        return Err(isa::LOSES_ITS_STACK.to_owned());
    }
    if let Some(fault) = isa::return_address_fault(file.arch, body.nodes.iter().map(|it| (&it.instruction, it.depth))) {
        return Err(fault.to_owned());
    }
    callees.sort_unstable();
    callees.dedup();
    Ok(callees)
}

/// The depth of calls below a function that is safe; or the address of an unsafe one that it reaches, and what that does.
type CallDepth = Result<u32, (u64, String)>;

/// The verdicts on a file's functions, each with all that it can reach.
#[derive(Default)]
pub struct Reach {
    /// `None` for a function that is being judged, which is how recursion shows.
    verdicts: FxHashMap<u64, Option<CallDepth>>,
}

impl Reach {
    /// Why the function at `address`, whose direct callees are known, can't take a uretprobe.
    pub fn risk(&mut self, file: &File, address: u64, own: &DirectCallees) -> Option<String> {
        let (culprit, fault) = self.judge(file, address, Some(own), 0).err()?;
        if culprit == address {
            return Some(format!("it {fault}"));
        }
        Some(format!("it reaches {}, which {fault}", file.name(Callee::Local(culprit))?))
    }

    fn judge(&mut self, file: &File, address: u64, own: Option<&DirectCallees>, level: u32) -> CallDepth {
        let too_deep = || (address, format!("nests calls more than {DEEPEST} deep"));
        match self.verdicts.get(&address) {
            Some(Some(verdict)) => return verdict.clone(),
            Some(None) => {
                return Err((address, "is recursive, and the kernel sets no uretprobe more than 64 deep".to_owned()));
            }
            None if level > 2 * DEEPEST => return Err(too_deep()),
            None => self.verdicts.insert(address, None),
        };
        let read = || {
            let size = file.binary.function_size(address);
            let body = Body::read(file, address, size).map_err(|_| "can't be read in full")?;
            direct_callees(file, &body)
        };
        let verdict = own.cloned().unwrap_or_else(read).map_err(|fault| (address, fault)).and_then(|callees| {
            let depth = callees
                .iter()
                .try_fold(0, |depth, &callee| Ok(depth.max(self.judge(file, callee, None, level + 1)? + 1)))?;
            if depth > DEEPEST { Err(too_deep()) } else { Ok(depth) }
        });
        self.verdicts.insert(address, Some(verdict.clone()));
        verdict
    }
}
