//! Builds the output of `funclat stacks`: a snapshot of all threads and goroutines, with named frames and mutex owners.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use tracer_common::goroutines::{IN_SYSCALL, PREEMPTED, RUNNABLE};

use super::goroutines::{GoProcess, GoroutineStack, go_wait};
use super::mutexes::mutex_waits;
use super::titles::read_title;
use super::{Namer, ThreadStack, Unwinder, snapshot};
use crate::internal::capture::{Inspector, MappingFeed};
use crate::internal::recording::{GoWait, Goroutine, GoroutineState, ProcessDump, Thread, ThreadDump, ThreadState};

/// `name` is the name of the process.
pub fn dump_threads(inspector: &mut Inspector, pid: u32, name: String) -> Result<ThreadDump> {
    dump_process(inspector, pid, name).map(|dump| dump.threads)
}

pub(crate) fn dump_process(inspector: &mut Inspector, pid: u32, name: String) -> Result<ProcessDump> {
    let mut unwinder = Unwinder::new(MappingFeed::default());
    unwinder.watch(pid);
    let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64);
    let threads = snapshot(inspector, &mut unwinder, pid)?;
    ensure!(!threads.is_empty(), "process {pid} has just exited");
    log::debug!("read the stacks");
    let mut mutexes = mutex_waits(inspector, pid, &threads)?;
    log::debug!("read the mutexes");
    let goroutines = GoProcess::open(&mut unwinder, pid).map(|process| process?.goroutines(&mut unwinder));

    let title = read_title(pid);
    let mut namer = Namer::new(false);
    let named = threads.into_iter().map(|ThreadStack { tid, inner_tid, name, state, trace, .. }| {
        let is_waiting = matches!(state, ThreadState::Blocked | ThreadState::Uninterruptible);
        let wait = is_waiting.then(|| namer.wait_kind(trace.as_ref(), None));
        Thread { tid, inner_tid, name, state, wait, stack: namer.stack(trace.as_ref()), mutex: mutexes.remove(&tid) }
    });
    let threads = named.collect();
    let goroutines = goroutines.map(|read| Ok(read?.into_iter().map(|it| goroutine(&mut namer, it)).collect()));
    let (frames, stacks) = namer.take_new();
    log::debug!("named the frames");
    Ok(ProcessDump { threads: ThreadDump { pid, name, unix_ns, frames, stacks, threads }, title, goroutines })
}

fn goroutine(namer: &mut Namer, GoroutineStack { header, trace, .. }: GoroutineStack) -> Goroutine {
    let state = match header.state {
        _ if header.is_running() => GoroutineState::Running,
        RUNNABLE => GoroutineState::Runnable,
        IN_SYSCALL => GoroutineState::Waiting(Some(GoWait::SystemCall)),
        PREEMPTED => GoroutineState::Waiting(Some(GoWait::Collector)),
        _ => GoroutineState::Waiting(trace.as_ref().and_then(go_wait)),
    };
    Goroutine { id: header.id, state, stack: (!header.is_running()).then(|| namer.stack(trace.as_ref())) }
}
