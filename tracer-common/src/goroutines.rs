//! What funclat relies on in Go's runtime, to follow goroutines as the kernel's tracepoints follow threads.
//!
//! Nearly every change of a goroutine's state is a call of `casgstatus(g, old, new)`, and the states have had these
//! numbers since before Go passed arguments in registers.

pub const RUNNABLE: u32 = 1;
pub const RUNNING: u32 = 2;
pub const IN_SYSCALL: u32 = 3;
pub const WAITING: u32 = 4;
pub const DEAD: u32 = 6;
pub const COPYING_STACK: u32 = 8;
/// It has stopped itself for the collector to scan its stack.
pub const PREEMPTED: u32 = 9;
/// The collector has found that nothing can end its wait.
pub const LEAKED: u32 = 10;
/// This bit is added to a state while the collector scans the goroutine's stack.
pub const SCANNING: u32 = 0x1000;

/// Where `g.sched` keeps the stack pointer and the instruction pointer of a goroutine that is off its own stack. The
/// planner checks both against the code that writes them.
pub const SAVED_SP: u64 = 56;
pub const SAVED_IP: u64 = 64;

/// In place of a site, the cookie of a probe in the runtime has these bits. Without `SWITCHES_UNSEEN`, the probed
/// function takes a goroutine, its old state and its new one.
pub const STEPPED: u32 = 1;
/// The function takes a goroutine that hands its thread straight to another, with no change of state that a probe sees.
pub const SWITCHES_UNSEEN: u32 = 2;

/// Whether a goroutine in this state has a thread.
#[inline(always)]
pub const fn has_thread(state: u32) -> bool {
    (1u32 << RUNNING | 1 << IN_SYSCALL | 1 << COPYING_STACK) >> (state % 32) & 1 != 0
}
