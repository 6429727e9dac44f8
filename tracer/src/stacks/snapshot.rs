//! Takes a snapshot of every thread's state and stack, without stopping any thread.

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;
use tracer_common::events::{STACK_BYTES, StackDetail};
use tracer_common::threads::ThreadRecord;

use super::copy::StackCopy;
use super::unwind::{StackTrace, Unwinder};
use crate::internal::capture::{Inspector, memory, thread_name};
use crate::internal::recording::ThreadState;
use crate::internal::symbols::thread_ids;

/// The sizes in which a stack is read. Most stacks fit in the smaller one, and bytes past a stack's end are wasted.
const READ_BYTES: [usize; 2] = [16 << 10, STACK_BYTES];
/// When to give up on a thread that never stays off its CPU long enough to be read, and that no timer catches running.
const TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(200);
/// How often to try reading an off-CPU thread before setting a timer. A timer always shows the thread as running,
/// however rarely it runs.
const TRIES_OFF_CPU: u32 = 4;

pub struct ThreadStack {
    /// The thread's id in funclat's pid namespace. `inner_tid` is its id in its own.
    pub tid: u32,
    pub inner_tid: u32,
    pub name: String,
    pub state: ThreadState,
    /// `None` if the stack could not be read.
    pub trace: Option<StackTrace>,
    /// The kernel record that the stack was unwound from. `None` if the thread was running.
    pub(super) off_cpu: Option<ThreadRecord>,
}

impl ThreadStack {
    /// Whether the thread has not run at all between this stack and a `later` record.
    pub(crate) fn has_rested_until(&self, later: &ThreadRecord) -> bool {
        self.off_cpu.is_some_and(|record| record.has_rested_until(later))
    }

    fn running(record: &ThreadRecord, trace: Option<StackTrace>) -> Self {
        let (tid, inner_tid, name) = (record.tid, record.inner_tid, thread_name(&record.name));
        Self { tid, inner_tid, name, state: ThreadState::Running, trace, off_cpu: None }
    }

    fn off_cpu(record: &ThreadRecord, trace: StackTrace) -> Option<Self> {
        Some(Self { state: state(record)?, off_cpu: Some(*record), ..Self::running(record, Some(trace)) })
    }
}

/// Decodes the kernel's `TASK_` bits. Returns `None` for a thread that has exited.
fn state(record: &ThreadRecord) -> Option<ThreadState> {
    const INTERRUPTIBLE: u32 = 0x1;
    const UNINTERRUPTIBLE: u32 = 0x2;
    const STOPPED_TRACED_OR_FROZEN: u32 = 0x4 | 0x8 | 0x8000;
    const DEAD: u32 = 0x80;
    Some(match record.state {
        bits if bits & DEAD != 0 => return None,
        bits if bits & STOPPED_TRACED_OR_FROZEN != 0 => ThreadState::Stopped,
        bits if bits & UNINTERRUPTIBLE != 0 => ThreadState::Uninterruptible,
        bits if bits & INTERRUPTIBLE != 0 => ThreadState::Blocked,
        _ => ThreadState::Runnable,
    })
}

/// Returns a process's threads, sorted by id, without those that exit meanwhile. Empty if the process is gone.
///
/// An off-CPU thread's stack is read from its memory, and is kept only if the thread did not run meanwhile. A timer
/// catches the running threads. The unwinder's mappings are not advanced, so older copies in a ring buffer can still be
/// unwound afterwards.
pub fn snapshot(inspector: &mut Inspector, unwinder: &mut Unwinder, pid: u32) -> Result<Vec<ThreadStack>> {
    snapshot_of(inspector, unwinder, pid, thread_ids(pid).collect())
}

/// Like [`snapshot`], for the `pending` threads alone.
pub(crate) fn snapshot_of(
    inspector: &mut Inspector,
    unwinder: &mut Unwinder,
    pid: u32,
    mut pending: FxHashSet<u32>,
) -> Result<Vec<ThreadStack>> {
    let mut threads = Vec::new();
    let (mut records, mut deadline, mut tries) = (inspector.list(pid)?, None, 0);
    while !pending.is_empty() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let wanted = pending.iter().filter_map(|tid| records.get(tid));
        let (mut found, later) = off_cpu_stacks(inspector, unwinder, pid, wanted)?;
        inspector.caught(|tid, detail, bytes| {
            let trace = Some(unwind(unwinder, pid, detail, bytes));
            found.extend(records.get(&tid).or(later.get(&tid)).map(|record| ThreadStack::running(record, trace)));
        });
        threads.extend(found.into_iter().filter(|thread| pending.remove(&thread.tid)));

        records = later;
        pending.retain(|tid| match records.get(tid) {
            Some(record) => state(record).is_some(),
            None => Path::new(&format!("/proc/{pid}/task/{tid}")).exists(),
        });
        inspector.release(|tid| pending.contains(&tid));
        tries += 1;
        let needs_timer = |tid: &&u32| tries >= TRIES_OFF_CPU || records.get(tid).is_some_and(|it| it.on_cpu != 0);
        pending.iter().filter(needs_timer).try_for_each(|&tid| inspector.catch(tid))?;
        deadline = deadline.or(Some(Instant::now() + TIMEOUT));
        std::thread::sleep(PAUSE);
    }
    inspector.release(|_| false);
    threads.extend(pending.iter().filter_map(|tid| Some(ThreadStack::running(records.get(tid)?, None))));
    threads.sort_unstable_by_key(|thread| thread.tid);
    Ok(threads)
}

/// Reads the stacks of the threads that stay off their CPUs throughout. Also returns the second list of thread records,
/// which was read to prove that.
pub(super) fn off_cpu_stacks<'a>(
    inspector: &Inspector,
    unwinder: &mut Unwinder,
    pid: u32,
    records: impl Iterator<Item = &'a ThreadRecord>,
) -> Result<(Vec<ThreadStack>, FxHashMap<u32, ThreadRecord>)> {
    let (mut read, mut buffer) = (Vec::new(), vec![0; STACK_BYTES]);
    for record in records.filter(|record| record.on_cpu == 0) {
        read.extend(read_stack(unwinder, pid, record, &mut buffer)?.map(|trace| (record, trace)));
    }
    let later = inspector.list(pid)?;
    read.retain(|(record, _)| later.get(&record.tid).is_some_and(|later| record.has_rested_until(later)));
    Ok((read.into_iter().filter_map(|(it, trace)| ThreadStack::off_cpu(it, trace)).collect(), later))
}

/// `None` for a thread that is exiting.
fn read_stack(
    unwinder: &mut Unwinder,
    pid: u32,
    record: &ThreadRecord,
    buffer: &mut [u8],
) -> Result<Option<StackTrace>> {
    let sp = StackCopy::from_event(pid, &record.detail, &[], &[]).registers.sp();
    let mut trace = StackTrace::default();
    for wanted in READ_BYTES {
        let length = match memory::read(record.tid, sp, &mut buffer[..wanted]) {
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("no permission to read the memory of process {pid}; run funclat with sudo")
            }
            Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => return Ok(None),
            // The kernel's own worker threads, such as io_uring's, have no user stack.
            Err(_) => 0,
        };
        trace = unwind(unwinder, pid, &record.detail, &buffer[..length]);
        if !trace.is_truncated || length < wanted {
            break;
        }
    }
    Ok(Some(trace))
}

fn unwind(unwinder: &mut Unwinder, pid: u32, detail: &StackDetail, bytes: &[u8]) -> StackTrace {
    unwinder.unwind(&StackCopy { time: 0, ..StackCopy::from_event(pid, detail, &[], bytes) }).trace
}
