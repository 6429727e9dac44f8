//! The steps of a wait, which are the same for a thread and for a goroutine.

use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use tracer_common::events::{WAIT_END, WaitEnd};
use tracer_common::pairing::Machine;
use tracer_common::records::Thread;
use tracer_common::waits::WAIT_LOCATIONS;
use tracer_common::wakers::Watched;

use crate::helpers::retest;
use crate::kernel::Kernel;
use crate::wakers::{self, Woken};
use crate::{maps, ring};

/// A chain shows the values of a waker's call with a wait that is at least this long.
const NOTABLE_WAIT_NS: u64 = 1_000_000;

/// Begins a wait at `location`, which is `None` if the stack is of no interest. Returns the wait's weight, if its
/// stack is to be copied now.
#[inline(always)]
pub fn begin(thread: &Thread, location: Option<u32>, runnable: bool, now: u64) -> Option<u64> {
    // No event ended the last wait, so the length of that wait is unknown.
    if thread.left_at.get() != 0 {
        thread.unseen_at.set(thread.left_at.get());
        thread.left_at.set(0);
    }
    if location.is_none() && !runnable {
        return None;
    }
    thread.odds.clear();
    thread.wait_location.set(location.unwrap_or(WAIT_LOCATIONS));
    thread.woken_at.set(if runnable { now } else { 0 });
    thread.left_at.set(now);
    // SAFETY: the helper takes nothing.
    maps::WAIT_RATES.get(thread.wait_location.get())?.begin(&thread.odds, now, unsafe { bpf_get_prandom_u32() })
}

#[inline(always)]
pub fn mark_copied(thread: &Thread) {
    thread.sampled_at.set(thread.left_at.get());
    thread.copied_wait.set(thread.left_at.get());
}

#[inline(always)]
pub fn late_weight(thread: &Thread, now: u64) -> Option<u64> {
    thread.odds.late_weight(now.saturating_sub(thread.left_at.get()))
}

/// Whether the stack of the current wait has been copied, or will be as the wait ends.
#[inline(always)]
pub fn is_chosen(thread: &Thread, now: u64) -> bool {
    thread.copied_wait.get() == thread.left_at.get() || late_weight(thread, now).is_some()
}

/// Notes a wake-up, and tells whether its waker is wanted. `thread` must be waiting.
#[inline(always)]
pub fn wake(kernel: &Kernel, thread: Option<&Thread>, watched: Option<&Watched>, now: u64) -> Option<Woken> {
    let watched = watched.filter(|watched| watched.left_at.get() != 0 && watched.woken_at.get() == 0);
    watched.inspect(|watched| watched.woken_at.set(now));
    match thread.filter(|thread| is_chosen(thread, now)) {
        Some(thread) => Some(Woken { owner: thread.owner.get(), left_at: thread.left_at.get(), distance: 0 }),
        None => wakers::wake(kernel, watched?, now),
    }
}

/// Ends a wait whose stack can still be read. `copy` sends the stack, given its owner, its start and its weight. A
/// wait that only a chain needs has the weight 0.
#[inline(always)]
pub fn end(
    kernel: &Kernel,
    thread: Option<&Thread>,
    watched: Option<&Watched>,
    now: u64,
    copy: impl FnOnce(u64, u64, u64),
) {
    let (mut owner, mut left_at, mut weight) = (0, 0, 0);
    if let Some(thread) = retest(thread)
        && thread.left_at.get() != 0
        && let Some(late) = late_weight(thread, now)
    {
        mark_copied(thread);
        (owner, left_at, weight) = (thread.owner.get(), thread.left_at.get(), late);
    }
    let copied_wait = retest(thread).map_or(0, |thread| thread.copied_wait.get());
    if let Some(watched) = retest(watched)
        && watched.left_at.get() > copied_wait
        && wakers::choose(kernel, watched, now)
    {
        (owner, left_at, weight) = (watched.owner.get(), watched.left_at.get(), 0);
    }
    if left_at != 0 {
        copy(owner, left_at, weight);
    }
    retest(thread).filter(|thread| thread.left_at.get() != 0).inspect(|thread| resume(kernel, thread, now));
    let Some(watched) = retest(watched).filter(|watched| watched.left_at.get() != 0) else { return };
    let is_copied = watched.left_at.get() <= copied_wait;
    if !is_copied && watched.is_chosen.get() != 0 {
        let woken_at = if watched.woken_at.get() == 0 { now } else { watched.woken_at.get() };
        send_end(kernel, retest(thread), watched.owner.get(), watched.left_at.get(), woken_at, now);
    }
    watched.arrive(now, is_copied || watched.is_chosen.get() != 0);
}

/// Adds the current wait to the thread's totals.
#[inline(always)]
pub fn resume(kernel: &Kernel, thread: &Thread, now: u64) {
    let left_at = thread.left_at.get();
    thread.left_at.set(0);
    // The wait began before `--off-cpu` was last switched on, and parts of it went unseen.
    if left_at < kernel.control().off_cpu_since.get() {
        return;
    }
    // The wake-up went unseen, so the wait cannot be split into blocked and runnable time.
    if thread.woken_at.get() == 0 {
        thread.unseen_at.set(left_at);
        thread.woken_at.set(now);
    }
    let woken_at = thread.woken_at.get().max(left_at);
    let (blocked_ns, runqueue_ns) = (woken_at - left_at, now.saturating_sub(woken_at));
    thread.blocked_ns.set(thread.blocked_ns.get().wrapping_add(blocked_ns));
    thread.runqueue_ns.set(thread.runqueue_ns.get().wrapping_add(runqueue_ns));
    maps::WAIT_RATES.get(thread.wait_location.get()).inspect(|rate| rate.end(blocked_ns + runqueue_ns));
    if thread.copied_wait.get() == left_at {
        send_end(kernel, Some(thread), thread.owner.get(), left_at, woken_at, now);
    }
}

#[inline(always)]
fn send_end(kernel: &Kernel, calls: Option<&Thread>, owner: u64, start: u64, woken_at: u64, now: u64) {
    let (blocked_ns, runqueue_ns) = (woken_at.saturating_sub(start), now.saturating_sub(woken_at));
    if let Some(thread) = calls.filter(|_| blocked_ns >= NOTABLE_WAIT_NS && wakers::is_on(kernel)) {
        wakers::send_values(kernel, thread);
    }
    ring::send(kernel, |event: &mut WaitEnd| {
        *event = WaitEnd { kind: WAIT_END, _padding: 0, owner, start, blocked_ns, runqueue_ns };
    });
}
