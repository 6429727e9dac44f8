//! Answers the planner's questions about the processes that will run a file's code.

use std::sync::{Arc, LazyLock};

use procfs::KernelVersion;

use crate::internal::binary::Binary;
use crate::internal::plan::Surroundings;
use crate::internal::symbols::{Query, command_files, files_of_processes, processes_mapping};

/// Reading the files of more processes than this would delay the start, and one of them is likely to be a hazard.
const MOST_PROCESSES: usize = 64;

pub fn kernel_version() -> [u16; 3] {
    KernelVersion::current().map_or([0; 3], |version| [version.major.into(), version.minor.into(), version.patch])
}

/// The upstream version by which this kernel's uretprobes are judged. A distribution can backport the system call that
/// they make since Linux 6.11, and its number does not tell whether the fix for seccomp came too. So such a kernel is
/// taken for the first one that had the call.
pub(crate) fn uretprobe_version() -> [u16; 3] {
    const FIRST_WITH_SYSTEM_CALL: [u16; 3] = [6, 11, 0];
    static VERSION: LazyLock<[u16; 3]> = LazyLock::new(|| match kernel_version() {
        version if version < FIRST_WITH_SYSTEM_CALL && may_have_uretprobe_system_call() => FIRST_WITH_SYSTEM_CALL,
        version => version,
    });
    *VERSION
}

/// Both files name the kernel's functions to any user, and the first is much quicker to read.
fn may_have_uretprobe_system_call() -> bool {
    let names = || ["/sys/kernel/btf/vmlinux", "/proc/kallsyms"].into_iter().find_map(|path| std::fs::read(path).ok());
    cfg!(target_arch = "x86_64") && names().is_none_or(|it| memchr::memmem::find(&it, b"sys_uretprobe").is_some())
}

#[cfg(target_arch = "x86_64")]
fn cpu_has_shadow_stacks() -> bool {
    const CET_SHADOW_STACK: u32 = 1 << 7;
    std::arch::x86_64::__cpuid_count(7, 0).ecx & CET_SHADOW_STACK != 0
}

#[cfg(target_arch = "aarch64")]
fn cpu_has_shadow_stacks() -> bool {
    false
}

pub struct Processes<'a> {
    pub query: &'a Query,
    /// The probes will also be set in processes that the query does not name.
    pub is_everywhere: bool,
}

impl Processes<'_> {
    fn running(&self, binary: &Binary) -> Vec<u32> {
        let others = if self.is_everywhere { processes_mapping(binary) } else { Vec::new() };
        [&self.query.pids[..], &others].concat()
    }
}

impl Surroundings for Processes<'_> {
    fn files(&self, binary: &Binary) -> Result<Vec<Arc<Binary>>, String> {
        let (name, running) = (binary.name(), self.running(binary));
        if running.len() > MOST_PROCESSES {
            return Err(format!("{} processes map {name}, too many to check their signal handlers", running.len()));
        }
        let mut files = command_files(binary.path()).unwrap_or_default();
        files.extend(files_of_processes(&running).map_err(|error| error.to_string())?);
        if let Some(command) = &self.query.command {
            let linked = command_files(command).unwrap_or_default();
            if linked.iter().any(|file| file.identity() == binary.identity()) {
                files.extend(linked);
            } else if name.contains(".so") {
                return Err(format!("the command does not link {name}, so the program that will load it is unknown"));
            }
        }
        Ok(files)
    }

    fn has_shadow_stack(&self, binary: &Binary) -> bool {
        if !cpu_has_shadow_stacks() {
            return false;
        }
        // glibc turns shadow stacks on only when a tunable asks for them.
        let is_asked = std::env::var_os("GLIBC_TUNABLES").is_some_and(|it| it.to_string_lossy().contains("SHSTK"));
        let has_one = |pid: u32| {
            let status = crate::internal::proc::text(pid, "status").unwrap_or_default();
            status.lines().any(|line| line.starts_with("x86_Thread_features:") && line.contains("shstk"))
        };
        is_asked && self.query.command.is_some() || self.running(binary).into_iter().any(has_one)
    }

    fn kernel(&self) -> [u16; 3] {
        uretprobe_version()
    }
}
