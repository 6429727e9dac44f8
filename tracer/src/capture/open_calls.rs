//! Looks over the open calls, and ends those whose frames are gone: no probe fires when a call is unwound.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tracer_common::pairing::{GO_STACK_TOP, goroutine_key};
use tracer_common::records::{Call, Thread};
use tracer_common::site::{Register, Site};
use tracer_common::table::{FREE, Set, Table};

use super::deferred::Deferred;
use super::loader::Loader;
use super::maps::{Keyed, Mapped};
use super::{memory, sys};
use crate::internal::proc;
use crate::internal::symbols::{Area, memory_areas};

const PAGE: u64 = 4096;

pub struct OpenCalls {
    tags: Mapped<Set>,
    calls: Keyed<u32, Call>,
    threads: Threads,
    abandon: Deferred,
    peek: OwnedFd,
}

struct Threads {
    sets: Mapped<Set>,
    records: Mapped<Thread>,
}

impl Table for Threads {
    type Record = Thread;

    fn sets(&self) -> u32 {
        self.sets.len() as u32
    }

    fn set(&self, index: u32) -> Option<&Set> {
        self.sets.get(index as usize)
    }

    fn record(&self, slot: u32) -> Option<&Thread> {
        self.records.get(slot as usize)
    }
}

/// How much evidence a sweep needs to end a call.
#[derive(Clone, Copy)]
pub enum SweepMode {
    /// While tracing, a call is ended only on proof, since it may yet return. Calls that began at or after
    /// `began_before` are left alone.
    Proof { began_before: u64 },
    /// At the end, a call whose thread has gone, or has popped its frame, is unwound.
    Final,
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    /// 0 on x86-64.
    pub link: u64,
}

type Mappings = FxHashMap<u32, Vec<Area>>;

/// What one sweep has read of the processes.
#[derive(Default)]
struct Seen {
    mappings: Mappings,
    /// By the kernel's own pid.
    ended: FxHashMap<u64, bool>,
}

impl OpenCalls {
    pub fn new(loader: &Arc<Loader>) -> Result<Self> {
        // SAFETY: all of these are `Shared` integers.
        let (tags, calls, sets, records) = unsafe {
            let (tags, thread_tags) =
                (Mapped::new(&loader.map("CALL_TAGS")?)?, Mapped::new(&loader.map("THREAD_TAGS")?)?);
            (tags, Keyed::new(loader.map("CALLS")?)?, thread_tags, Mapped::new(&loader.map("THREADS")?)?)
        };
        Ok(Self {
            tags,
            calls,
            threads: Threads { sets, records },
            abandon: Deferred::pairing(loader, "abandon", 0)?,
            peek: loader.program("peek_registers", 0)?,
        })
    }

    /// Copies of the calls that are open now.
    pub fn list(&self) -> Vec<Call> {
        let slots = (0..).zip(self.tags.iter().flat_map(|set| &set.tags)).filter(|(_, tag)| tag.get() != FREE);
        slots
            .filter_map(|(slot, _)| self.calls.get(slot))
            .filter(|call| call.is_open() && !call.has(Call::ATTACHED))
            .collect()
    }

    /// Ends the calls that are over, and returns the rest. A call that returns meanwhile is safe: the kernel ends a
    /// call only if it still has the start that was seen here.
    pub fn sweep(&self, mode: SweepMode) -> Result<Vec<Call>> {
        let (mut open, mut seen) = (Vec::new(), Seen::default());
        // End the innermost calls first, so that each is the top of its thread's list as it ends, and leaves no dead link there.
        let mut calls = self.list();
        calls.sort_by_cached_key(|call| std::cmp::Reverse(call.start.get()));
        for call in calls {
            if !call.has(Call::HAS_SUCCESSOR) && self.is_over(&call, mode, &mut seen) {
                self.end(&call, false)?;
            } else {
                open.push(call);
            }
        }
        Ok(open)
    }

    /// Counts the call as unwound or, if its probes were `dropped`, as lost.
    pub fn end(&self, call: &Call, dropped: bool) -> io::Result<()> {
        sys::run(
            self.abandon.get().map_err(io::Error::other)?,
            [call.slot.get().into(), call.start.get(), dropped.into()],
        )
    }

    /// The record in `slot`, if it is still `owner`'s.
    pub fn thread(&self, slot: u32, owner: u64) -> Option<&Thread> {
        self.threads.record(slot).filter(|thread| thread.owner.get() == owner)
    }

    /// The records of the threads that are alive.
    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        let records = self.threads.sets.iter().flat_map(|set| &set.tags).zip(self.threads.records.iter());
        records.filter(|(tag, thread)| tag.get() != FREE && thread.owner.get() != 0).map(|(_, thread)| thread)
    }

    /// Makes a record for a goroutine that has been waiting since `left_at`, unless it has one. `pid` must be the
    /// kernel's own number of the process.
    pub(crate) fn add_parked(&self, pid: u32, goroutine: u64, left_at: u64) -> Option<&Thread> {
        let (ids, key) = (u64::from(pid) << 32 | u64::from(pid), goroutine_key(u64::from(pid) << 32, goroutine));
        let thread = self.threads.find(key).is_none().then(|| self.threads.claim(key)).flatten()?;
        thread.start(ids, 0, key.tag());
        thread.goroutine.set(goroutine);
        thread.odds.clear();
        thread.woken_at.set(0);
        thread.copied_wait.set(left_at);
        thread.left_at.set(left_at);
        Some(thread)
    }

    /// The registers with which the call's thread last entered the kernel. That was at most a timer tick ago, if it is running.
    pub fn registers(&self, call: &Call) -> Option<Registers> {
        let thread = self.thread(call.thread.get(), call.owner.get()).filter(|_| call.goroutine.get() == 0)?;
        sys::run(self.peek.as_fd(), [call.thread.get().into(), 0, 0]).ok()?;
        let link = thread.link.get() & !memory::signature_bits();
        let registers = Registers { ip: thread.ip.get(), sp: thread.sp.get(), bp: thread.bp.get(), link };
        (thread.owner.get() == call.owner.get()).then_some(registers)
    }

    /// Whether the call's thread has moved above the call's frame, on the same stack.
    pub fn looks_popped(&self, call: &Call) -> bool {
        self.is_popped(call, &mut Mappings::default())
    }

    fn is_over(&self, call: &Call, mode: SweepMode, seen: &mut Seen) -> bool {
        let thread = self.thread(call.thread.get(), call.owner.get());
        let is_go = call.goroutine.get() != 0;
        // A call that is not known by its frame lasts as long as its thread, or else its process.
        if call.has(Call::KEYED_BY_THREAD) && !is_go {
            return thread.is_none();
        }
        if call.has(Call::KEYED_BY_THREAD | Call::KEYED_BY_VALUE) {
            return *seen.ended.entry(call.owner.get() >> 32).or_insert_with(|| self.has_process_ended(call));
        }
        let mappings = &mut seen.mappings;
        match (mode, thread) {
            (SweepMode::Proof { began_before }, Some(_)) if call.start.get() >= began_before => return false,
            (SweepMode::Final, None) if !is_go => return true,
            _ if call.pid.get() == 0 => return thread.is_none(),
            _ => {}
        }
        // The first thread may have exited, and its id then reaches no memory.
        let id = if thread.is_some() && !is_go { call.tid.get() } else { call.pid.get() };
        match return_address(id, call) {
            Ok(Some(word)) if word != call.return_address.get() && call.return_address.get() != 0 => {
                // A uretprobe, ours or another tracer's, puts its trampoline there; and the trampoline overwrites it.
                let is_trampoline = word % PAGE == 0
                    && mapped(mappings, id).iter().any(|it| it.addresses.start == word && it.is("[uprobes]"));
                let in_trampoline = || {
                    call.has(Site::URETPROBE)
                        && self
                            .registers(call)
                            .is_some_and(|it| it.sp.wrapping_sub(call.frame.get()).wrapping_add(32) <= 40)
                };
                if !is_trampoline && !in_trampoline() && !self.may_be_in_link(call, mode) {
                    return true;
                }
            }
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => {
                if let Some(thread) = thread.filter(|_| is_go && sys::errno(&error) == Some(Errno::SRCH)) {
                    self.forget(thread, call.owner.get());
                }
                return true;
            }
        }
        matches!(mode, SweepMode::Final) && self.is_popped(call, mappings)
    }

    /// A process in a pid namespace below funclat's has no pid to ask about. Then the end of every thread of it that has
    /// entered a traced call stands for its end; with goroutines nothing does, and the call stays in flight.
    fn has_process_ended(&self, call: &Call) -> bool {
        let is_sibling = |thread: &Thread| thread.owner.get() >> 32 == call.owner.get() >> 32;
        match Pid::from_raw(call.pid.get() as i32) {
            Some(pid) => test_kill_process(pid) == Err(Errno::SRCH) || is_zombie(pid),
            None => call.goroutine.get() == 0 && !self.threads().any(is_sibling),
        }
    }

    /// On arm64 the stack holds a live call's return address only from its prologue to its epilogue.
    fn may_be_in_link(&self, call: &Call, mode: SweepMode) -> bool {
        if Register::LINK.is_none() {
            return false;
        }
        let holds_it =
            |it: Registers| it.link == call.return_address.get() && it.sp <= call.frame.get().wrapping_add(8);
        let has_jumped = |now: Call| now.body.get() != call.body.get();
        call.has(Site::SAVES_LATER) && matches!(mode, SweepMode::Proof { .. })
            || self.registers(call).is_some_and(holds_it)
            || self.calls.get(call.slot.get()).is_none_or(has_jumped)
    }

    fn is_popped(&self, call: &Call, mappings: &mut Mappings) -> bool {
        let frame = call.frame.get();
        let Some(Registers { sp, .. }) = self.registers(call).filter(|it| it.sp > frame.saturating_add(8)) else {
            return false;
        };
        // Fibers' stacks can share a mapping. A thread's own is `[stack]`, or has a guard page below.
        let maps = mapped(mappings, call.tid.get());
        let Some(at) = maps.iter().position(|it| it.addresses.start <= frame && sp < it.addresses.end) else {
            return false;
        };
        let is_guard = |below: &Area| below.addresses.end == maps[at].addresses.start && !below.is_readable();
        maps[at].is("[stack]") || at.checked_sub(1).is_some_and(|below| is_guard(&maps[below]))
    }

    /// Frees the record of a goroutine whose process is gone.
    fn forget(&self, thread: &Thread, owner: u64) {
        // The swap is atomic because the thread of `--budget` sweeps too.
        if thread.owner.replace(owner, 0) {
            self.threads.retag(thread, FREE);
        }
    }
}

/// Whether the process has ended, and only waits for its parent. A first thread that has exited alone is a zombie too.
fn is_zombie(pid: Pid) -> bool {
    proc::status(pid.as_raw_nonzero()).is_ok_and(|status| status.state.starts_with('Z') && status.threads <= 1)
}

fn mapped(mappings: &mut Mappings, id: u32) -> &[Area] {
    mappings.entry(id).or_insert_with(|| memory_areas(id).unwrap_or_default())
}

/// What is now where the call keeps its return address; `None` if that is unknown, or its goroutine's stack was moving.
fn return_address(id: u32, call: &Call) -> io::Result<Option<u64>> {
    let base = || match call.goroutine.get() {
        0 => Ok(0),
        goroutine => memory::read_word(id, goroutine.wrapping_add(GO_STACK_TOP)),
    };
    let before = base()?;
    let word = memory::read_word(id, before.wrapping_add(call.return_slot().unwrap_or(call.frame.get())));
    let address = |word: u64| call.return_slot().map(|_| word & !memory::signature_bits());
    if base()? == before { word.map(address) } else { Ok(None) }
}
