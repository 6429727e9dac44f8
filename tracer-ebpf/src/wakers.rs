//! Watches the threads and goroutines that may be wakers, and tells user space who has ended a wait.
//!
//! The target's own are watched from the start. Any other thread is, once it has woken a traced call or its waker.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use tracer_common::events::{OtherThread, THREAD_VALUES, WAKER};
use tracer_common::pairing::options::values::shown;
use tracer_common::pairing::{self, Machine};
use tracer_common::records::Thread;
use tracer_common::settings::Scope;
use tracer_common::wakers::{BUDGETS, Budget, LONGEST_CHAIN, WATCHED_SETS, Watched, WatchedSet};

use crate::helpers::{read_kernel, write_thread_name};
use crate::{maps, ring, scope, values};

#[map]
static WATCHED_THREADS: Array<WatchedSet> = Array::with_max_entries(WATCHED_SETS, 0);
/// By goroutine key. Go uses a dead goroutine's address again, so entries are never deleted.
#[map]
static WATCHED_GOROUTINES: HashMap<u64, Watched> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static WAKER_BUDGETS: Array<Budget> = Array::with_max_entries(BUDGETS, 0);

/// The zeros that a new record starts as. They are static to save stack.
static UNWATCHED: [u64; size_of::<Watched>() / 8] = [0; _];

/// A profile has no calls whose wakers to follow.
#[inline(always)]
pub fn is_on(kernel: &impl Machine) -> bool {
    may_be_on(kernel) && kernel.control().off_cpu_since.get() != 0
}

#[inline(always)]
fn may_be_on(kernel: &impl Machine) -> bool {
    !kernel.settings().profile && !kernel.features().has_no_chains
}

#[inline(always)]
pub fn thread(kernel: &impl Machine, task: u64) -> Option<&'static Watched> {
    // Go's threads have records in any case, for the goroutines that they run.
    if !may_be_on(kernel) && !kernel.settings().go {
        return None;
    }
    let watched = WATCHED_THREADS.get(WatchedSet::index(task))?.find(task)?;
    let stamp = kernel.control().off_cpu_since.get();
    if watched.stamp.get() != stamp {
        watched.start(watched.owner.get(), stamp, kernel.now());
    }
    Some(watched)
}

/// Whether the current thread is among those that are watched from the start.
#[inline(always)]
pub fn is_target(kernel: &impl Machine) -> bool {
    kernel.settings().scope != Scope::Everyone && kernel.admit().is_some()
}

/// Starts to watch the current thread, which has no record.
#[inline(always)]
pub fn watch_thread(kernel: &impl Machine, known_since: u64) -> Option<&'static Watched> {
    let Some(watched) = WATCHED_THREADS.get(WatchedSet::index(kernel.task()))?.claim(kernel.task()) else {
        note_crowding();
        return None;
    };
    watched.start(kernel.pid_tgid(), kernel.control().off_cpu_since.get(), known_since);
    Some(watched)
}

#[inline(always)]
pub fn forget_thread(kernel: &impl Machine) {
    WATCHED_THREADS.get(WatchedSet::index(kernel.task())).inspect(|set| set.free(kernel.task()));
}

#[inline(always)]
pub fn goroutine(kernel: &impl Machine, key: u64) -> Option<&'static Watched> {
    // SAFETY: no entry is ever deleted.
    let watched = unsafe { WATCHED_GOROUTINES.get(key) }?;
    let stamp = kernel.control().goroutine_stamp();
    if watched.stamp.get() != stamp {
        watched.start(key, stamp, kernel.now());
    }
    Some(watched)
}

/// Starts to watch a goroutine of the current process, which has no record.
#[inline(always)]
pub fn watch_goroutine(kernel: &impl Machine, key: u64) -> Option<&'static Watched> {
    // SAFETY: zeros are a valid record, and the helper only reads it.
    let zeros = unsafe { &*(&raw const UNWATCHED).cast::<Watched>() };
    if WATCHED_GOROUTINES.insert(key, zeros, BPF_NOEXIST.into()).is_err() {
        note_crowding();
    }
    goroutine(kernel, key)
}

#[inline(always)]
fn note_crowding() {
    maps::SCHEDULER.get(0).inspect(|facts| facts.is_crowded.set(1));
}

/// When one of the target's that is seen for the first time came to be in its present state, at the latest: as
/// `--off-cpu` began, unless earlier events may have found no room.
#[inline(always)]
pub fn unchanged_since(kernel: &impl Machine, now: u64) -> u64 {
    let is_crowded = maps::SCHEDULER.get(0).is_none_or(|facts| facts.is_crowded.get() != 0);
    if is_crowded { now } else { kernel.control().off_cpu_since.get() }
}

/// Whether a stack that only a chain would need is to be copied. Such stacks leave half of the ring to those of calls.
#[inline(always)]
pub fn may_copy(kernel: &impl Machine, budget: u32, now: u64) -> bool {
    WAKER_BUDGETS.get(budget).is_some_and(|it| it.take(budget, now))
        && ring::used_bytes() < u64::from(kernel.settings().ring_bytes / 2)
}

/// Decides whether the stack of the current wait is to be copied as the wait ends.
#[inline(always)]
pub fn choose(kernel: &impl Machine, watched: &Watched, now: u64) -> bool {
    if watched.is_chosen.get() == 0 && watched.wait_budget(now).is_some_and(|budget| may_copy(kernel, budget, now)) {
        watched.is_chosen.set(1);
    }
    watched.is_chosen.get() != 0
}

/// A wait whose waker is wanted.
#[derive(Clone, Copy)]
pub struct Woken {
    pub owner: u64,
    pub left_at: u64,
    /// How many wake-ups it is from a traced call; [`LONGEST_CHAIN`] if it is in no chain.
    pub distance: u32,
}

/// Notes a wake-up of one that is only watched, and tells whether its waker is wanted.
#[inline(always)]
pub fn wake(kernel: &impl Machine, watched: &Watched, now: u64) -> Option<Woken> {
    let distance = if watched.distance.get() == 0 { LONGEST_CHAIN } else { watched.distance.get() };
    choose(kernel, watched, now).then(|| Woken { owner: watched.owner.get(), left_at: watched.left_at.get(), distance })
}

/// The current thread's address space; 0 for a kernel thread.
#[inline(always)]
pub fn memory_map(kernel: &impl Machine) -> u64 {
    maps::SCHEDULER.get(0).map_or(0, |facts| read_kernel(kernel.task() + facts.memory_offset.get()))
}

/// Tells user space who the waker is, after its stack has been sent.
#[inline(always)]
pub fn send_waker(kernel: &impl Machine, woken: Woken, waker: Option<&Watched>, calls: Option<&Thread>, now: u64) {
    if let Some(waker) = waker.filter(|_| woken.distance < LONGEST_CHAIN) {
        waker.wakes(woken.distance);
    }
    if let Some(thread) = calls {
        send_values(kernel, thread);
    }
    let (other, known_since) = waker.map_or((0, now), |waker| (waker.owner.get(), waker.known_since(now)));
    ring::send(kernel, |event: &mut OtherThread| {
        (event.kind, event.owner, event.start) = (WAKER, woken.owner, woken.left_at);
        (event.other, event.known_since, event.time) = (other, known_since, now);
        describe_current(kernel, event);
    });
}

/// Fills in the current thread's pid, name and title.
#[inline(always)]
pub fn describe_current(kernel: &impl Machine, event: &mut OtherThread) {
    event.pid = (scope::visible_ids(kernel) >> 32) as u32;
    write_thread_name(&mut event.name);
    let arguments_offset = maps::SCHEDULER.get(0).map_or(0, |facts| facts.arguments_offset.get());
    let title = read_kernel(memory_map(kernel) + arguments_offset) as *const c_void;
    // SAFETY: the helper checks the source, writes at most this many bytes, and zeroes them if it fails.
    unsafe { bpf_probe_read_user_str(event.title.as_mut_ptr().cast(), size_of_val(&event.title) as u32, title) };
}

/// Sends what `--show` has read of the innermost call of a thread that is not running that call's probes.
#[inline(always)]
pub fn send_values(kernel: &impl Machine, thread: &Thread) {
    if kernel.extras().values
        && let Some(call) = pairing::listed(kernel, thread, thread.top.get())
            .or_else(|| pairing::listed(kernel, thread, thread.spans.get()))
        && call.is_open()
        && let Some((buffer, program)) = shown(kernel, call)
    {
        let key = buffer.head.key.get();
        buffer.head.key.set(thread.owner.get());
        values::send(kernel, buffer, program, THREAD_VALUES);
        buffer.head.key.set(key);
    }
}
