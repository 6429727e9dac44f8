//! What funclat needs of a kernel. Each need is tried, since distributions backport features to old version numbers.

use std::io;
use std::path::Path;

use anyhow::{Error, Result, ensure};
use aya::maps::MapType;
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported, is_map_supported, is_program_supported};
use aya_obj::generated::bpf_cmd;
use perf_event_open_sys::bindings::perf_event_attr;
use rustix::io::Errno;

use super::uprobes;
use crate::internal::sys;

/// A kernel feature's name, with the version or option that brings it, and a test that is true if the kernel lacks it.
type Need = (&'static str, fn() -> bool);

/// If one of these is missing, the other features can't be tested.
const FOUNDATIONS: &[Need] = &[
    ("the bpf system call (CONFIG_BPF_SYSCALL, and no sandbox that hides it)", || {
        // SAFETY: the attributes hold no address.
        is_absent(unsafe { sys::bpf_open(bpf_cmd::BPF_MAP_CREATE, &mut sys::attributes()) })
    }),
    ("the perf_event_open system call (CONFIG_PERF_EVENTS, and no sandbox that hides it)", || {
        is_absent(sys::open_perf_event(&mut perf_event_attr::default(), -1, -1))
    }),
    ("BPF programs on probes (CONFIG_BPF_EVENTS)", || matches!(is_program_supported(ProgramType::KProbe), Ok(false))),
];

const FEATURES: &[Need] = &[
    ("uprobes (CONFIG_UPROBE_EVENTS, and a mounted /sys)", || !Path::new(uprobes::EVENT_SOURCE).exists()),
    ("BTF (CONFIG_DEBUG_INFO_BTF)", || !Path::new("/sys/kernel/btf/vmlinux").exists()),
    ("the BPF ring buffer (Linux 5.8)", || matches!(is_map_supported(MapType::RingBuf), Ok(false))),
    ("attach cookies (Linux 5.15)", || lacks_helper(BpfHelper::BPF_FUNC_get_attach_cookie)),
    ("bpf_task_pt_regs (Linux 5.15)", || lacks_helper(BpfHelper::BPF_FUNC_task_pt_regs)),
    ("bpf_loop (Linux 5.17)", || lacks_helper(BpfHelper::BPF_FUNC_loop)),
    ("hash maps that can grow safely inside a probe (Linux 6.1)", lacks_allocator),
];

fn is_absent<T>(result: io::Result<T>) -> bool {
    result.is_err_and(|error| sys::errno(&error) == Some(Errno::NOSYS))
}

fn lacks_helper(helper: BpfHelper) -> bool {
    matches!(is_helper_supported(ProgramType::KProbe, helper), Ok(false))
}

/// `bpf_mem_alloc` can't be detected from user space, but the user ring buffer came in the same release.
fn lacks_allocator() -> bool {
    matches!(is_map_supported(MapType::UserRingBuf), Ok(false))
}

/// Refuses a kernel without `bpf_mem_alloc`. Any other missing feature causes an error later, but such a kernel loads
/// the programs, and can deadlock in them.
pub fn check() -> Result<()> {
    ensure!(!lacks_allocator(), "funclat needs the BPF features of Linux 6.1, built in or backported");
    Ok(())
}

pub fn missing() -> Vec<&'static str> {
    let unmet = |needs: &'static [Need]| needs.iter().filter(|(_, is_lacking)| is_lacking()).map(|(what, _)| *what);
    unmet(FOUNDATIONS).next().map_or_else(|| unmet(FEATURES).collect(), |foundation| vec![foundation])
}

/// Adds the kernel's missing features, if there are any, to an error.
pub fn explain(error: Error) -> Error {
    match missing().join(", ") {
        lacks if lacks.is_empty() => error,
        lacks => error.context(format!("this kernel lacks {lacks}")),
    }
}
