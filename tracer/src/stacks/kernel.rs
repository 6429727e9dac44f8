//! Classifies kernel stacks: whether a thread was in a probe or an interrupt, and what it was waiting for. Lists of
//! function names are leaf first, and the tables hold prefixes of names.

use std::ops::Range;

use super::kallsyms::KernelSymbols;
use crate::internal::recording::WaitKind;
use crate::internal::sys::syscall_numbers as nr;

/// The frames between a tracepoint and the BPF program that took the stack.
const TRACING: [&str; 4] = ["bpf_trace_run", "__bpf_trace_", "__traceiter_", "bpf_prog_"];
const PROBING: [&str; 9] = [
    "asm_exc_int3",
    "exc_int3",
    "asm_exc_debug",
    "uprobe_notify_resume",
    "__x64_sys_uretprobe",
    "__do_sys_uretprobe",
    "el0_dbg",
    "el0_brk64",
    "el0_softstp",
];
/// Every interrupt's stack has one of these functions. Unlike their callees, they lie in a few address ranges.
const INTERRUPT_ENTRIES: [&str; 5] =
    ["asm_sysvec_", "asm_common_interrupt", "fred_extint", "el0t_64_irq", "el1h_64_irq"];
const INTERRUPTS: [&str; 8] = [
    "asm_sysvec_",
    "asm_common_interrupt",
    "sysvec_",
    "common_interrupt",
    "fred_sysvec_",
    "fred_extint",
    "el0t_64_irq",
    "el1h_64_irq",
];

/// A wake-up through one of these interrupts a wait. A signal that is sent to be read from a descriptor, as PostgreSQL
/// sets a latch, comes another way. So does a timer's if the process has such a descriptor, hence the last two.
const SIGNALLING: [&str; 4] = ["signal_wake_up", "complete_signal", "it_real_fn", "posix_timer_fn"];

/// The first kind that matches any frame wins, so a kernel lock that is taken for a socket or a file counts as network
/// or disk time.
const WAITS: [(WaitKind, &[&str]); 4] = [
    (
        WaitKind::Network,
        &["sk_", "sock_", "__sock_", "inet_", "inet6_", "tcp_", "udp_", "unix_", "__skb_wait", "rpc_wait"],
    ),
    (
        WaitKind::Disk,
        &["io_schedule", "blk_", "submit_bio", "folio_wait", "jbd2_", "ext4_", "xfs_", "xlog_", "btrfs_", "vfs_fsync"],
    ),
    (
        WaitKind::Lock,
        &[
            "futex_",
            "do_futex",
            "__mutex_lock",
            "rt_mutex_",
            "rwsem_down",
            "locks_lock",
            "fcntl_setlk",
            "do_semtimedop",
        ],
    ),
    (WaitKind::Sleep, &["do_nanosleep", "hrtimer_nanosleep"]),
];

fn is_one_of(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

fn outermost(names: &[&str], starts: &[&str]) -> Option<usize> {
    names.iter().rposition(|name| is_one_of(name, starts))
}

/// How many frames at the leaf come from funclat's own tracing.
pub fn tracing_frames(names: &[&str]) -> usize {
    outermost(names, &TRACING).map_or(0, |last| last + 1)
}

/// The address ranges of the kernel's interrupt entry points. Empty if the kernel hides its addresses.
pub fn interrupt_entries() -> Vec<Range<u64>> {
    KernelSymbols::shared().ranges(|name| is_one_of(name, &INTERRUPT_ENTRIES))
}

pub fn is_in_probe(names: &[&str]) -> bool {
    outermost(names, &PROBING).is_some()
}

pub fn is_signalling(names: &[&str]) -> bool {
    outermost(names, &SIGNALLING).is_some()
}

/// Whether a thread is getting a CPU for the first time, which looks like the end of a wait.
pub fn is_birth(names: &[&str]) -> bool {
    outermost(names, &["schedule_tail"]).is_some()
}

/// How many frames at the leaf belong to an interrupt and not to the interrupted thread.
pub fn interrupt_frames(names: &[&str]) -> Option<usize> {
    outermost(names, &INTERRUPTS).map(|last| last + 1)
}

/// Classifies a wait by its kernel frames, or else by its system call. Calls such as `poll` can wait for anything, so
/// for them the waker's frames decide.
pub fn wait_kind(names: &[&str], syscall: Option<u64>, waker: &[&str]) -> WaitKind {
    let by_frames = |names| WAITS.iter().find(|(_, starts)| outermost(names, starts).is_some()).map(|(kind, _)| *kind);
    by_frames(names).unwrap_or_else(|| match syscall.map_or(-1, |number| number as i64) {
        nr::SYS_futex | nr::SYS_futex_waitv | nr::SYS_flock | nr::SYS_semop | nr::SYS_semtimedop => WaitKind::Lock,
        nr::SYS_fsync | nr::SYS_fdatasync | nr::SYS_sync | nr::SYS_syncfs | nr::SYS_msync => WaitKind::Disk,
        nr::SYS_sync_file_range | nr::SYS_io_getevents => WaitKind::Disk,
        nr::SYS_accept | nr::SYS_accept4 | nr::SYS_connect | nr::SYS_recvfrom | nr::SYS_recvmsg => WaitKind::Network,
        nr::SYS_recvmmsg | nr::SYS_sendto | nr::SYS_sendmsg | nr::SYS_sendmmsg => WaitKind::Network,
        nr::SYS_nanosleep | nr::SYS_clock_nanosleep => WaitKind::Sleep,
        _ if waker.contains(&"hrtimer_wakeup") => WaitKind::Sleep,
        _ => by_frames(waker).filter(|kind| *kind == WaitKind::Network).unwrap_or(WaitKind::Other),
    })
}
