//! Which goroutine each of Go's threads runs. The register that holds it in Go code says nothing on the runtime's own
//! stack or in C, so the probes in the runtime keep a note with the thread.

use tracer_common::pairing::{Machine, goroutine_key, task_key};
use tracer_common::records::Thread;
use tracer_common::table::{Key, Table};
use tracer_common::wakers::Watched;

use crate::{registers, wakers};

/// Whom the kernel schedules when it schedules a task: the goroutine that the task runs, or else its thread.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    /// Its record, if it has been in a traced call or is profiled.
    pub thread: Option<&'a Thread>,
    pub watched: Option<&'a Watched>,
    /// The goroutine whose stack the task is on, or else 0.
    pub goroutine: u64,
    /// Whether the task itself is watched.
    pub is_known: bool,
}

impl<'a> Runner<'a> {
    #[inline(always)]
    pub fn of(kernel: &'a impl Machine, task: u64) -> Self {
        let (thread, watched) = (kernel.threads().find(task_key(task)), wakers::thread(kernel, task));
        let own = Self { thread, watched, goroutine: 0, is_known: watched.is_some() };
        let Some(carrier) = watched.filter(|it| kernel.settings().go && it.goroutine_stamp.get() != 0) else {
            return own;
        };
        // Between goroutines the thread waits for work, which is part of no chain.
        let Some(goroutine) = carried(kernel, carrier) else { return Self { watched: None, ..own } };
        let key = carrier.goroutine_key.get();
        let calls = kernel.threads().find(Key::from_tag(key));
        let calls = calls.filter(|it| !kernel.settings().profile || it.is_in_call());
        if thread.is_some_and(Thread::is_in_call) {
            // A traced C function that the goroutine has called takes the wait, so the goroutine's calls miss it.
            calls.inspect(|calls| calls.unseen_at.set(kernel.now()));
            return Self { watched: None, ..own };
        }
        if calls.is_none() && kernel.settings().profile {
            return Self { goroutine, ..own };
        }
        Self { thread: calls, watched: wakers::goroutine(kernel, key), goroutine, is_known: true }
    }
}

/// The goroutine that a thread runs, if that is known.
#[inline(always)]
pub fn carried(kernel: &impl Machine, carrier: &Watched) -> Option<u64> {
    let is_current = carrier.goroutine_stamp.get() == kernel.control().goroutine_stamp();
    Some(carrier.goroutine.get()).filter(|&goroutine| goroutine != 0 && is_current)
}

/// Notes that the current thread runs this goroutine from now on. `calls` is the goroutine's record, if it has one.
#[inline(always)]
pub fn carry(kernel: &impl Machine, goroutine: u64, calls: Option<&Thread>) {
    let watch = || kernel.admit().and_then(|_| wakers::watch_thread(kernel, 0));
    let Some(carrier) = wakers::thread(kernel, kernel.task()).or_else(watch) else { return };
    let stamp = kernel.control().goroutine_stamp();
    carrier.goroutine_key.set(goroutine_key(kernel.pid_tgid(), goroutine).tag());
    carrier.goroutine_stamp.set(stamp);
    carrier.goroutine.set(goroutine);
    if let Some(calls) = calls {
        calls.registers.set(registers::user_registers());
        calls.carrier.set(kernel.task().wrapping_add(stamp));
    }
}

/// Notes that the current thread no longer runs a goroutine.
#[inline(always)]
pub fn release(kernel: &impl Machine, calls: Option<&Thread>) {
    wakers::thread(kernel, kernel.task()).inspect(|carrier| carrier.goroutine.set(0));
    if let Some(calls) = calls {
        if !calls.is_carried(kernel.task(), kernel.control()) {
            calls.unseen_at.set(kernel.now());
        }
        calls.carrier.set(0);
    }
}
