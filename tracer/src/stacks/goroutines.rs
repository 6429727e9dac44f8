//! Reads goroutines from outside their process, without stopping it.

use std::sync::Arc;

use tracer_common::events::{EnclosingCall, STACK_BYTES};
use tracer_common::goroutines::{COPYING_STACK, RUNNING};
use tracer_common::goroutines::{IN_SYSCALL, LEAKED, PREEMPTED, RUNNABLE, SAVED_IP, SAVED_SP, SCANNING, WAITING};
use tracer_common::pairing::GO_STACK_TOP;
use tracer_common::records::Call;

use super::copy::{StackCopy, StackMemory, UnwindRegisters};
use super::unwind::{Location, StackTrace, Unwinder};
use crate::internal::binary::Binary;
use crate::internal::capture::memory;
use crate::internal::plan::GoRuntime;
use crate::internal::recording::GoWait;
use crate::internal::symbols::code_mappings;

/// A larger count is no count of goroutines, each of which takes 2 KB or more.
const MOST_GOROUTINES: u64 = 1 << 26;
/// How often to read a goroutine that keeps changing, before its stack is given up as lost.
const TRIES: usize = 4;

/// A process that runs a Go runtime whose layout is known.
pub struct GoProcess {
    pid: u32,
    /// A thread that is alive, through which the memory is read.
    tid: u32,
    runtime: GoRuntime,
    /// An address in the process, less that in the file.
    bias: u64,
}

/// The fields of a goroutine that say where it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub id: u64,
    pub state: u32,
    top: u64,
    sp: u64,
    ip: u64,
}

pub struct GoroutineStack {
    pub address: u64,
    pub header: Header,
    /// `None` if it is running, or never stayed still.
    pub trace: Option<StackTrace>,
}

impl Header {
    pub fn is_running(&self) -> bool {
        matches!(self.state, RUNNING | COPYING_STACK)
    }

    pub fn is_runnable(&self) -> bool {
        self.state == RUNNABLE
    }

    pub fn is_parked(&self) -> bool {
        matches!(self.state, WAITING | PREEMPTED | LEAKED)
    }

    fn has_saved_registers(&self) -> bool {
        self.is_parked() || matches!(self.state, RUNNABLE | IN_SYSCALL)
    }
}

impl GoProcess {
    /// `None` if the process has no Go in it. The error says why its goroutines can't be read.
    pub fn open(unwinder: &mut Unwinder, pid: u32) -> Option<Result<Self, String>> {
        let (tid, mappings) = code_mappings(pid).ok()?;
        // A mapping can start with other bytes than code, but only code has an address.
        let ends = mappings.iter().flat_map(|it| [it.addresses.start, it.addresses.start.midpoint(it.addresses.end)]);
        let (binary, bias): (Arc<Binary>, _) = ends.into_iter().find_map(|at| match unwinder.locate(pid, at) {
            Location::Code(binary, address) if binary.is_go() => Some((binary, at.wrapping_sub(address))),
            _ => None,
        })?;
        Some(GoRuntime::read(&binary).map(|runtime| Self { pid, tid, runtime, bias }))
    }

    /// Every goroutine that is alive, by id.
    pub fn goroutines(&self, unwinder: &mut Unwinder) -> Result<Vec<GoroutineStack>, String> {
        let addresses = self.addresses().ok_or("its list of goroutines can't be read")?;
        let mut all: Vec<_> = addresses.into_iter().filter_map(|address| self.read(unwinder, address)).collect();
        all.sort_unstable_by_key(|it| it.header.id);
        Ok(all)
    }

    /// The runtime publishes a longer array before it raises the count, so they are read in the other order.
    fn addresses(&self) -> Option<Vec<u64>> {
        let word = |address: u64| memory::read_word(self.tid, address.wrapping_add(self.bias)).ok();
        let count = word(self.runtime.count_at).filter(|&count| count <= MOST_GOROUTINES)?;
        let mut words = vec![[0; 8]; count as usize];
        let length = memory::read(self.tid, word(self.runtime.array_at)?, words.as_flattened_mut()).ok()?;
        (length == 8 * words.len()).then(|| words.into_iter().map(u64::from_le_bytes).collect())
    }

    pub fn header(&self, address: u64) -> Option<Header> {
        let mut words = vec![[0; 8]; self.runtime.state_offset as usize / 8 + 2];
        memory::read(self.tid, address, words.as_flattened_mut()).ok().filter(|&length| length == 8 * words.len())?;
        let word = |offset: u64| u64::from_le_bytes(words[offset as usize / 8]);
        let (state, id) = (word(self.runtime.state_offset) as u32 & !SCANNING, word(self.runtime.state_offset + 8));
        Some(Header { id, state, top: word(GO_STACK_TOP), sp: word(SAVED_SP), ip: word(SAVED_IP) })
    }

    /// `None` if the goroutine is dead.
    pub fn read(&self, unwinder: &mut Unwinder, address: u64) -> Option<GoroutineStack> {
        let (header, bytes) = self.copy(address)?;
        let trace = bytes.map(|bytes| unwinder.unwind(&self.stack_copy(&header, &bytes, &[])).trace);
        Some(GoroutineStack { address, header, trace })
    }

    /// The stack of a goroutine that waits inside `call`.
    pub fn blocked_in(&self, unwinder: &mut Unwinder, call: &Call) -> Option<StackTrace> {
        let (header, bytes) = self.copy(call.goroutine.get()).filter(|(it, _)| !it.is_runnable())?;
        let (bytes, calls) = (bytes?, [call.into()]);
        let copy = self.stack_copy(&header, &bytes, &calls);
        let unwound = unwinder.unwind(&copy);
        unwound.is_inside(&copy, &calls[0]).then_some(unwound.trace)
    }

    /// A goroutine can run and park again in the same place, which its header would not show. So its stack is read
    /// twice, and kept only if nothing has changed.
    fn copy(&self, address: u64) -> Option<(Header, Option<Vec<u8>>)> {
        let mut header = self.header(address)?;
        for _ in 0..TRIES {
            if !header.has_saved_registers() {
                return header.is_running().then_some((header, None));
            }
            let read = || {
                let mut bytes = vec![0; header.top.saturating_sub(header.sp).min(STACK_BYTES as u64) as usize];
                memory::read(self.tid, header.sp, &mut bytes).ok().map(|_| bytes)
            };
            let (bytes, later) = (read(), self.header(address)?);
            if later == header && bytes == read() {
                return Some((header, bytes));
            }
            header = later;
        }
        (header.is_running() || header.has_saved_registers()).then_some((header, None))
    }

    fn stack_copy<'a>(&self, header: &Header, bytes: &'a [u8], calls: &'a [EnclosingCall]) -> StackCopy<'a> {
        StackCopy {
            pid: self.pid,
            // Time 0 keeps the unwinder from advancing its mappings, which older copies in the ring buffer still need.
            time: 0,
            registers: UnwindRegisters::new(header.ip, header.sp, 0, 0),
            memory: StackMemory { start: header.sp, bytes },
            syscall: None,
            kernel: &[],
            last_probe: 0,
            calls,
            base: header.top,
        }
    }
}

/// The names of a stack's Go functions, from the leaf to the first frame that is not Go's.
fn go_names(trace: &StackTrace) -> impl Iterator<Item = &str> {
    trace.user.iter().map_while(|location| match location {
        Location::Code(binary, address) => binary.go()?.function(*address)?.name(),
        _ => None,
    })
}

/// Why a blocked stack waits, if it is a goroutine's.
pub fn go_wait(trace: &StackTrace) -> Option<GoWait> {
    GoWait::of(go_names(trace))
}

/// Whether a stack is Go's, and has no function of the program: that of an idle thread, or of a goroutine that the
/// runtime keeps for itself.
pub fn is_only_runtime(trace: &StackTrace) -> bool {
    let is_runtime =
        |name: &str| ["runtime.", "runtime/internal/", "internal/runtime/"].iter().any(|it| name.starts_with(it));
    go_names(trace).next().is_some() && go_names(trace).all(is_runtime)
}
