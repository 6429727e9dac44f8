//! The checks of the host's settings, which set no probe.

use std::fs;

use super::{Finding, Status};
use crate::internal::binary::configured_servers;
use crate::internal::capture::needs;
use crate::internal::capture::rights::{self, CapabilitySet, holds};
use crate::internal::plan::kills_under_seccomp;
use crate::internal::session::{Cgroup, uretprobe_version};
use crate::internal::stacks::KernelSymbols;

/// The version is only shown: a distribution's backports make it no guide to what the kernel offers.
pub fn kernel(may_try: bool) -> Finding {
    let system = rustix::system::uname();
    let name = format!("Linux {} on {}", system.release().to_string_lossy(), system.machine().to_string_lossy());
    match needs::missing().join(", ") {
        lacks if !lacks.is_empty() => Finding::limited(
            "kernel",
            format!("{name} lacks {lacks}"),
            "use a kernel that has it, built in or backported",
        ),
        _ if may_try => Finding::ok("kernel", format!("{name} has all that funclat needs")),
        _ => Finding::new("kernel", Status::Untested, format!("{name}; trying its features needs the rights")),
    }
}

pub fn rights() -> Finding {
    match rights::check() {
        Ok(()) if holds(CapabilitySet::SYS_ADMIN) => Finding::ok("rights", "CAP_SYS_ADMIN, as root has"),
        Ok(()) => Finding::ok("rights", "CAP_BPF and CAP_PERFMON"),
        Err(error) => {
            let message = error.to_string();
            let (cause, fix) = message.split_once("; ").unwrap_or((&message, "run funclat as root on the host"));
            Finding::failed("rights", cause, fix)
        }
    }
}

pub fn lockdown() -> Finding {
    judge_lockdown(&fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default())
}

fn judge_lockdown(levels: &str) -> Finding {
    match levels.split(['[', ']']).nth(1) {
        Some("confidentiality") => Finding::failed(
            "lockdown",
            "confidentiality, which keeps BPF programs from reading the kernel's memory",
            "boot with lockdown=integrity",
        ),
        Some(level) => Finding::ok("lockdown", format!("{level}, which allows tracing")),
        None => Finding::ok("lockdown", "none that /sys/kernel/security shows"),
    }
}

pub fn return_probes() -> Finding {
    match kills_under_seccomp(uretprobe_version()) {
        false => Finding::ok("uretprobes", "used where they are safe"),
        true => Finding::limited(
            "uretprobes",
            "not used, since this kernel's number does not show the fix for CVE-2025-21834, without which they kill a \
             process under seccomp; some exits cost more",
            "use Linux 6.12.14, 6.13.3 or later",
        ),
    }
}

pub fn other_users() -> Finding {
    match holds(CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_READ_SEARCH)
        || holds(CapabilitySet::SYS_PTRACE | CapabilitySet::DAC_OVERRIDE)
    {
        true => Finding::ok("other users", "their processes and files can be read"),
        false => Finding::limited(
            "other users",
            "their memory and private files can't be read, so -p may fail or miss unwound calls",
            "add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
        ),
    }
}

pub fn deleted_files() -> Finding {
    match holds(CapabilitySet::SYS_ADMIN) || holds(CapabilitySet::CHECKPOINT_RESTORE) {
        true => Finding::ok("deleted files", "a library that was replaced after loading can be traced"),
        false => Finding::limited(
            "deleted files",
            "a library that was replaced after loading can't be opened",
            "add CAP_CHECKPOINT_RESTORE",
        ),
    }
}

pub fn kernel_names() -> Finding {
    match KernelSymbols::shared().is_empty() {
        false => Finding::ok("kernel frames", "named from /proc/kallsyms"),
        true => Finding::limited(
            "kernel frames",
            "/proc/kallsyms hides its addresses, so kernel frames have no names",
            "add CAP_SYSLOG, and set kernel.kptr_restrict to 1 or 0",
        ),
    }
}

pub fn processes() -> Finding {
    match rights::pid_namespace("self") {
        None => Finding::ok("processes", "all of the host's are visible"),
        Some(_) => Finding::limited(
            "processes",
            "funclat is in a pid namespace: a process outside it, or in one below, has no pid and no stacks",
            "share the host's, with `docker run --pid=host` or `hostPID: true`",
        ),
    }
}

pub fn cgroups() -> Finding {
    match Cgroup::roots().first() {
        Some(root) => Finding::ok("--cgroup", format!("version 2, at {}", root.display())),
        None => Finding::limited("--cgroup", "no cgroup2 file system is mounted", "mount -t cgroup2 none /mnt"),
    }
}

pub fn debug_servers() -> Finding {
    match configured_servers().join(", ") {
        servers if servers.is_empty() => Finding::ok("debug files", "local ones only, as DEBUGINFOD_URLS is not set"),
        servers => Finding::ok("debug files", format!("local ones, then from {servers}")),
    }
}

#[test]
fn only_the_strictest_lockdown_is_a_lack() {
    let levels = [
        "",
        "[none] integrity confidentiality",
        "none [integrity] confidentiality",
        "none integrity [confidentiality]",
    ];
    assert_eq!(levels.map(|levels| judge_lockdown(levels).fix.is_some()), [false, false, false, true]);
}
