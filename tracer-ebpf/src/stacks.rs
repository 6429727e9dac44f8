//! Copies registers and stack for user space to unwind: most production code has no frame pointers.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::{map, perf_event};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::{PerfEventContext, ProbeContext};
use tracer_common::Shared;
use tracer_common::events::{
    CALLS_AT_EACH_END, CPU_STACK, EnclosingCall, KERNEL_FRAMES, PROBE_BUFFERS_TRIED, STACK_BYTES, STACK_TOPS,
    StackDetail, StackHead, WAKER_STACK,
};
use tracer_common::goroutines::{SAVED_IP, SAVED_SP};
use tracer_common::pairing::{self, Frame, GO_STACK_TOP, Machine, goroutine_key, task_key};
use tracer_common::records::{NO_LINK, Thread};
use tracer_common::site::{Register, Site};
use tracer_common::table::Table;
use tracer_common::totals::Counter;

use crate::carriers::Runner;
use crate::helpers::{cpu, write_thread_name};
use crate::kernel::Kernel;
use crate::registers::{saved_register, user_registers};
use crate::{maps, profile, ring, scope, wakers};

const PAGE: u64 = 4096;

/// Unreadable pages in a row that end a stack whose top is not known. Fewer may be an untouched array.
const HOLE_BYTES: u64 = 32 * PAGE;

/// The most open calls of one thread that are looked at.
const DEEPEST: u32 = 4096;
const CALL_BYTES: u64 = size_of::<EnclosingCall>() as u64;
const MOST_CALLS: u64 = 2 * CALLS_AT_EACH_END as u64;

/// Buffers to build events in: one for each CPU, and a few more, since an interrupted program keeps its buffer.
#[map]
static STACK_EVENTS: Array<StackEvent> = Array::with_max_entries(1, 0);

#[repr(C)]
struct StackEvent {
    head: StackHead,
    detail: StackDetail,
    /// The calls, then the stack, and a page to spare.
    rest: [u8; (MOST_CALLS * CALL_BYTES + PAGE) as usize + STACK_BYTES],
    /// The loops' progress lives here, where the verifier does not track it turn by turn.
    tried: Shared<u64>,
    copied: Shared<u64>,
    calls: Shared<u64>,
    entries: Shared<u64>,
    link: Shared<u64>,
    spans: Shared<u64>,
    is_busy: Shared<u64>,
}

/// The stack that runs now, or that of a goroutine which has left it.
pub struct Stack<'a> {
    /// The thread's record, if it has ever been in a traced call.
    pub thread: Option<&'a Thread>,
    /// The top of a goroutine's stack, or else 0.
    pub base: u64,
    /// The goroutine whose saved registers stand in for the thread's, or else 0.
    pub parked: u64,
}

#[perf_event]
fn timer_sample(context: PerfEventContext) -> u32 {
    let Some(kernel) = Kernel::armed() else { return 0 };
    let profiled = if kernel.settings().profile { profile::thread(&kernel) } else { None };
    let (stack, owner, weight) = if let Some((thread, base)) = in_traced_call(&kernel) {
        thread.sampled_at.set(kernel.now());
        (Stack { thread: Some(thread), base, parked: 0 }, thread.owner.get(), 1)
    } else if let Some(thread) = profiled {
        thread.sampled_at.set(kernel.now());
        (Stack::of_running(&kernel, Some(thread), 0), thread.owner.get(), 1)
    } else if wakers::is_on(&kernel)
        && let Runner { thread, watched: Some(watched), goroutine, .. } = Runner::of(&kernel, kernel.task())
        && wakers::may_copy(&kernel, watched.sample_budget(), kernel.now())
    {
        (Stack::of_running(&kernel, thread, goroutine), watched.owner.get(), 0)
    } else {
        return 0;
    };
    stack.send(&kernel, &context, CPU_STACK, owner, kernel.now(), weight);
    0
}

/// The thread or goroutine that runs now, and the base of its stack, if it is in a traced call.
#[inline(always)]
fn in_traced_call(kernel: &Kernel) -> Option<(&Thread, u64)> {
    let mut goroutine = 0;
    let mut thread = None;
    if kernel.settings().go {
        goroutine = saved_register(user_registers(), Register::GOROUTINE);
        thread = kernel.threads().find(goroutine_key(kernel.pid_tgid(), goroutine));
    }
    if thread.is_none() {
        goroutine = 0;
        thread = kernel.threads().find(task_key(kernel.task()));
    }
    let thread = thread.filter(|thread| thread.is_in_call())?;
    let sp = saved_register(user_registers(), Register::SP);
    let frame = Frame::new(kernel, sp, goroutine)?;
    // Go reads the clock on its thread's own stack, which says nothing of the calls on the goroutine's.
    let is_elsewhere = goroutine != 0 && !kernel.read_user(goroutine).is_some_and(|low| low <= sp && sp < frame.base);
    let is_in_span =
        kernel.extras().actions && !is_elsewhere && pairing::innermost_span(kernel, thread, &frame).is_some();
    (is_elsewhere || pairing::innermost(kernel, thread, &frame).is_some() || is_in_span).then_some((thread, frame.base))
}

/// Runs `fill` on a buffer that no other program is using.
#[inline(always)]
fn with_buffer(kernel: &Kernel, fill: impl FnOnce(&mut StackEvent)) {
    let mut buffers = (0..PROBE_BUFFERS_TRIED).filter_map(|step| STACK_EVENTS.get_ptr_mut(cpu() + step));
    // SAFETY: the flag is made to be shared.
    let Some(event) = buffers.find(|&event| unsafe { &(*event).is_busy }.replace(0, 1)) else {
        return kernel.count(Counter::SampleLost);
    };
    // SAFETY: whoever sets the flag is the buffer's only user until it clears it.
    let event = unsafe { &mut *event };
    fill(event);
    event.is_busy.publish(0);
}

impl<'a> Stack<'a> {
    #[inline(always)]
    pub fn of_parked(kernel: &Kernel, thread: Option<&'a Thread>, goroutine: u64) -> Self {
        Self { thread, base: kernel.read_user(goroutine.wrapping_add(GO_STACK_TOP)).unwrap_or(0), parked: goroutine }
    }

    /// The stack of the current thread, which runs `goroutine` unless that is 0.
    #[inline(always)]
    pub fn of_running(kernel: &Kernel, thread: Option<&'a Thread>, goroutine: u64) -> Self {
        let plain = Self { thread, base: 0, parked: 0 };
        if !kernel.settings().go || goroutine == 0 && thread.is_some_and(Thread::is_in_call) {
            return plain;
        }
        // Between goroutines, the register leads to the bounds of the runtime's own stack. That stack lies in Go's heap,
        // so a copy without bounds would be as long as any can be.
        let registers = user_registers();
        let current = if goroutine == 0 { saved_register(registers, Register::GOROUTINE) } else { goroutine };
        let (stack, sp) = (Self::of_parked(kernel, thread, current), saved_register(registers, Register::SP));
        let is_on_own_stack = kernel.read_user(current).is_some_and(|low| low <= sp && sp < stack.base);
        if goroutine == 0 && !is_on_own_stack {
            return plain;
        }
        // C and the runtime make their system calls after the goroutine has saved its registers. Elsewhere, as in the
        // vDSO, the saved ones may be stale.
        let has_saved = !is_on_own_stack && saved_register(registers, Register::SYSCALL) as i32 >= 0;
        Self { parked: if has_saved { goroutine } else { 0 }, ..stack }
    }

    /// Sends the stack as an event about `owner`. If the ring is nearly full, sends only its weight and its calls.
    /// Returns whether a user stack was sent, which is not so for a waker that is an interrupt.
    #[inline(always)]
    pub fn send(
        &self,
        kernel: &Kernel,
        context: &impl EbpfContext,
        kind: u32,
        owner: u64,
        time: u64,
        weight: u64,
    ) -> bool {
        let mut has_user_stack = false;
        with_buffer(kernel, |event| {
            (event.head.kind, event.head.owner, event.head.time, event.head.weight) = (kind, owner, time, weight);
            self.fill_and_send(kernel, context, event, user_registers(), kind == WAKER_STACK);
            has_user_stack = event.head.is_lost == 0 && event.detail.registers[Register::SP.0 as usize] != 0;
        });
        has_user_stack
    }

    /// Like [`Self::send`], for a uprobe program, whose context is the registers.
    #[inline(always)]
    pub fn send_from_probe(
        &self,
        kernel: &Kernel,
        context: &ProbeContext,
        kind: u32,
        owner: u64,
        time: u64,
        weight: u64,
    ) {
        with_buffer(kernel, |event| {
            (event.head.kind, event.head.owner, event.head.time, event.head.weight) = (kind, owner, time, weight);
            self.fill_and_send(kernel, context, event, context.as_ptr() as u64, false);
        });
    }

    #[inline(always)]
    fn fill_and_send(
        &self,
        kernel: &Kernel,
        context: &impl EbpfContext,
        event: &mut StackEvent,
        registers: u64,
        is_waker: bool,
    ) {
        let ids = scope::visible_ids(kernel);
        // The last quarter of the ring is kept for small events.
        let used = ring::used_bytes();
        let is_lost = used >= u64::from(kernel.settings().ring_bytes / 4 * 3);
        let head = &mut event.head;
        (head.is_lost, head.pid, head.tid) = (is_lost.into(), (ids >> 32) as u32, ids as u32);
        write_thread_name(&mut head.thread_name);

        let mut bytes = size_of::<StackHead>() as u64;
        if is_lost {
            self.list_calls(kernel, event, 0);
        } else {
            self.fill_detail(kernel, context, &mut event.detail, registers);
            // An interrupt lands on any thread, whose stack says nothing of the wake-up and could fill the ring.
            if is_waker && is_in_interrupt(kernel, event) {
                event.detail.registers.fill(0);
            } else if self.parked != 0 {
                let saved = |offset| kernel.read_user(self.parked.wrapping_add(offset)).unwrap_or(0);
                let registers = &mut event.detail.registers;
                registers[Register::SP.0 as usize] = saved(SAVED_SP);
                registers[Register::IP.0 as usize] = saved(SAVED_IP);
                registers[Register::SYSCALL.0 as usize] = u64::MAX;
                if let Some(link) = Register::LINK {
                    registers[link.0 as usize] = 0;
                }
            }
            self.list_calls(kernel, event, size_of::<StackDetail>());
            let top = if self.base == 0 { known_top(ids as u32) } else { self.base };
            copy_user_stack(kernel, event, top);
            bytes += size_of::<StackDetail>() as u64 + event.copied.get().min(STACK_BYTES as u64);
        }
        bytes += event.calls.get().min(MOST_CALLS) * CALL_BYTES;
        let (ring, flags) = ((&raw const maps::EVENTS).cast_mut().cast(), ring::wakeup(kernel, used, bytes));
        // SAFETY: `bytes` is within the event, and the map's address is its definition's.
        if unsafe { helpers::bpf_ringbuf_output(ring, (&raw mut *event).cast(), bytes, flags) } != 0 || is_lost {
            kernel.count(Counter::SampleLost);
        }
    }

    #[inline(always)]
    fn fill_detail(&self, kernel: &Kernel, context: &impl EbpfContext, detail: &mut StackDetail, registers: u64) {
        (detail.taken_at, detail.base) = (kernel.now(), self.base);
        detail.last_probe = self.thread.map_or(0, |thread| thread.last_probe.get());
        let (saved, frames) = (&mut detail.registers, &mut detail.kernel);
        // SAFETY: each helper writes at most the size that it is given, and checks what it reads.
        unsafe {
            helpers::bpf_probe_read_kernel(saved.as_mut_ptr().cast(), size_of_val(saved) as u32, registers as _);
            detail.kernel_bytes =
                helpers::bpf_get_stack(context.as_ptr(), frames.as_mut_ptr().cast(), size_of_val(frames) as u32, 0);
        }
    }

    /// Writes the open calls `offset` bytes past the head.
    #[inline(always)]
    fn list_calls(&self, kernel: &Kernel, event: &mut StackEvent, offset: usize) {
        event.calls.set(0);
        if let Some(thread) = self.thread {
            event.link.set(thread.top.get());
            event.spans.set(thread.spans.get());
            kernel.repeat(DEEPEST, || {
                let Some(call) = pairing::listed(kernel, thread, event.link.get()) else {
                    // The spans follow the calls.
                    event.link.set(event.spans.get());
                    event.spans.set(NO_LINK);
                    return event.link.get() != NO_LINK;
                };
                let is_span = kernel.extras().actions && call.has(Site::SPAN);
                event.link.set(if is_span { pairing::next_span(kernel, call) } else { call.parent.get() });
                if call.is_open() {
                    // Once the list is full, its second half is overwritten in a circle, to keep the outermost calls.
                    let (seen, half) = (event.calls.get() as usize, CALLS_AT_EACH_END);
                    let place = seen % half + if seen < half { 0 } else { half };
                    let first = (&raw mut *event).wrapping_byte_add(size_of::<StackHead>() + offset);
                    // SAFETY: the event has aligned room for the whole list, in place of the detail or after it.
                    unsafe { first.cast::<EnclosingCall>().add(place).write(call.into()) };
                    event.calls.set(seen as u64 + 1);
                }
                true
            });
        }
        event.head.calls = event.calls.get().min(MOST_CALLS) as u16;
    }
}

/// Whether the event's kernel stack passes through the entry of an interrupt. Where those are not known, whatever
/// entered the kernel by no system call is taken for one.
#[inline(always)]
fn is_in_interrupt(kernel: &Kernel, event: &StackEvent) -> bool {
    let Some(facts) = maps::SCHEDULER.get(0).filter(|facts| facts.interrupt_entries[0][1].get() != 0) else {
        return (event.detail.registers[Register::SYSCALL.0 as usize] as i32) < 0;
    };
    event.tried.set(0);
    event.entries.set(0);
    // The helper has zeroed the frames past the last.
    kernel.repeat(KERNEL_FRAMES as u32, || {
        let address = event.detail.kernel[event.tried.get() as usize % KERNEL_FRAMES];
        event.tried.set(event.tried.get() + 1);
        // In arithmetic, since the verifier would follow every branch.
        let holds = |[start, length]: &[Shared<u64>; 2]| {
            let offset = address.wrapping_sub(start.get());
            tracer_common::opaque(offset.wrapping_sub(length.get()) & !offset) >> 63
        };
        event.entries.set(facts.interrupt_entries.iter().map(holds).sum());
        address != 0 && event.entries.get() == 0
    });
    event.entries.get() != 0
}

#[inline(always)]
fn known_top(tid: u32) -> u64 {
    maps::STACK_TOPS.get(tid % STACK_TOPS).filter(|top| top.tid.get() == tid).map_or(0, |top| top.address.get())
}

/// Copies a page at a time, since a read fails whole if any of it is unmapped or was never touched.
#[inline(always)]
fn copy_user_stack(kernel: &Kernel, event: &mut StackEvent, top: u64) {
    let sp = event.detail.registers[Register::SP.0 as usize];
    let height = top.wrapping_sub(sp);
    let (limit, hole) = if height <= STACK_BYTES as u64 { (height, height) } else { (STACK_BYTES as u64, HOLE_BYTES) };
    event.tried.set(0);
    event.copied.set(0);
    // A kernel thread has no user stack, and neither has an interrupt.
    if sp == 0 {
        return;
    }
    kernel.repeat(STACK_BYTES as u32 / PAGE as u32 + 1, || {
        let tried = event.tried.get();
        if tried >= limit || tried - event.copied.get() > hole {
            return false;
        }
        let address = sp.wrapping_add(tried);
        let length = ((PAGE - address % PAGE).min(limit - tried).wrapping_sub(1) & (PAGE - 1)) + 1;
        let offset = event.calls.get().min(MOST_CALLS) * CALL_BYTES + tracer_common::opaque(tried) % STACK_BYTES as u64;
        let destination = event.rest.as_mut_ptr().wrapping_add(offset as usize);
        // SAFETY: the buffer has a page to spare past any offset, and the helper checks the source.
        let failed =
            unsafe { helpers::bpf_probe_read_user(destination.cast(), length as u32, address as *const c_void) };
        event.tried.set(tried + length);
        if failed == 0 {
            event.copied.set(tried + length);
        }
        true
    });
}
