//! What the ring buffer carries. Every event starts with its kind. None is sent for an ordinary call.

use crate::Shared;
use crate::arch::Arch;
use crate::records::Call;
use crate::site::Site;

pub const CALL_END: u32 = 1;
pub const CPU_STACK: u32 = 2;
pub const WAIT_STACK: u32 = 3;
pub const WAKER_STACK: u32 = 4;
pub const WAIT_END: u32 = 5;
pub const HEAP_STACK: u32 = 6;
pub const FREED: u32 = 7;
pub const FIRST_RUN: u32 = 8;
/// A [`crate::values::Buffer`], sent just before the end of its listed call.
pub const VALUES: u32 = 9;
/// A [`crate::values::Buffer`] whose key the kernel did not hold.
pub const NEW_KEY: u32 = 10;
/// An [`OtherThread`] that has ended a wait. It follows that thread's [`WAKER_STACK`].
pub const WAKER: u32 = 20;
/// An [`OtherThread`] that has had the CPU for which another has waited.
pub const CPU_HOLDER: u32 = 21;
/// A [`crate::values::Buffer`] of an open call, with the call's thread in place of its key. That thread's [`WAKER`] or
/// [`WAIT_END`] follows.
pub const THREAD_VALUES: u32 = 22;

/// The end of a call that is to be listed, or during which a stack was copied.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CallEnd {
    pub kind: u32,
    pub function: u32,
    /// The flags of [`crate::records::Call`].
    pub flags: u32,
    pub listed: u32,
    pub owner: u64,
    pub frame: u64,
    pub start: u64,
    pub latency_ns: u64,
    pub runqueue_ns: u64,
    pub blocked_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: [u8; 16],
    pub arguments: [u64; 6],
    pub result: u64,
    /// See [`crate::pairing::options::Values::key`].
    pub group: u64,
}

pub const KERNEL_FRAMES: usize = 64;

/// Of more than twice this many open calls, a stack event tells of the innermost and the outermost so many.
pub const CALLS_AT_EACH_END: usize = 64;

/// The most of a user stack that is copied.
pub const STACK_BYTES: usize = 256 << 10;

/// A program tries this many buffers for a stack event, from that of its CPU on, since it may have interrupted another.
pub const PROBE_BUFFERS_TRIED: u32 = 4;

/// Starts a stack event. Then come [`StackDetail`], the open calls and the stack's bytes; or, if it is lost, the calls.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct StackHead {
    pub kind: u32,
    /// The number of [`EnclosingCall`]s, which are in no order.
    pub calls: u16,
    pub is_lost: u16,
    /// The thread or goroutine that this is about: for a waker, the one that it woke. For an allocation, its address.
    pub owner: u64,
    /// For a waker, when the wait began. For an allocation, its size.
    pub time: u64,
    /// The number of timer ticks, waits or allocations that this one stands for. A wait's stack can come a second
    /// time, as the wait ends, and then replaces the first. It is 0 for a stack that is
    /// only to tell what a waker was doing.
    pub weight: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread_name: [u8; 16],
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct StackDetail {
    pub taken_at: u64,
    /// The kernel's `pt_regs`, by [`crate::site::Register`]; zeros for a waker that is an interrupt.
    pub registers: [u64; Arch::NATIVE.abi().saved_words],
    /// What the frames of calls count from: the top of a goroutine's stack, or else 0.
    pub base: u64,
    pub last_probe: u64,
    pub kernel_bytes: i64,
    pub kernel: [u64; KERNEL_FRAMES],
}

/// What a stack event tells of a [`Call`] that was open on its thread.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct EnclosingCall {
    pub start: u64,
    pub frame: u64,
    pub return_address: u64,
    pub function: u32,
    pub flags: u32,
}

impl EnclosingCall {
    /// Whether it is a span of its thread.
    pub fn is_span(&self) -> bool {
        self.flags & u32::from(Site::SPAN) != 0
    }
}

impl From<&Call> for EnclosingCall {
    #[inline(always)]
    fn from(call: &Call) -> Self {
        Self {
            start: call.began.get(),
            frame: call.frame.get(),
            return_address: call.return_address.get(),
            function: call.function.get(),
            flags: call.flags.get(),
        }
    }
}

/// Where user space found a thread's stack to end. Threads share [`STACK_TOPS`] of these, by the remainder of their id.
#[derive(Debug, Default)]
#[repr(C)]
pub struct StackTop {
    pub address: Shared<u64>,
    pub tid: Shared<u32>,
    _padding: u32,
}

pub const STACK_TOPS: u32 = 4096;

/// A thread whose stack was copied as it left its CPU runs again.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct WaitEnd {
    pub kind: u32,
    pub _padding: u32,
    pub owner: u64,
    /// The time in the wait's [`StackHead`].
    pub start: u64,
    pub blocked_ns: u64,
    pub runqueue_ns: u64,
}

/// A thread that has had a part in another's wait.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct OtherThread {
    pub kind: u32,
    pub pid: u32,
    /// Who waits, and since when.
    pub owner: u64,
    pub start: u64,
    /// For a waker, its own `owner`, or 0 if it is not watched. For the holder of a CPU, 0 if the CPU was idle.
    pub other: u64,
    /// See [`crate::wakers::Watched::known_since`].
    pub known_since: u64,
    pub time: u64,
    pub name: [u8; 16],
    /// The first word of its command line, which is all of a title that the process has given itself. The other words
    /// can hold passwords.
    pub title: [u8; 96],
}

/// A block whose allocation was sampled is freed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Freed {
    pub kind: u32,
    pub pid: u32,
    pub address: u64,
}

impl Freed {
    /// In place of an address: the process runs another program.
    pub const EVERYTHING: u64 = 0;
}

/// A profile sees a thread run for the first time.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct FirstRun {
    pub kind: u32,
    pub tid: u32,
    /// When it got its CPU; 0 if it has had it from the start.
    pub time: u64,
}
