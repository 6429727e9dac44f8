//! The processes to trace: which they are, and when they are gone.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::task::Poll;

use anyhow::{Context, Result, bail, ensure};
use procfs::process::Process;
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::internal::capture::rights::pid_namespace;
use crate::internal::proc;

/// The process that a process or thread id belongs to.
pub fn process_of(id: u32) -> Result<u32> {
    match proc::status(id) {
        Ok(status) => Ok(status.tgid.cast_unsigned()),
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH)) => {
            bail!("there is no process {id}; check the pid with ps")
        }
        Err(error) => bail!("cannot read /proc/{id}/status: {error}; run funclat with sudo"),
    }
}

pub fn name_of(pid: u32) -> String {
    Process::new(pid.cast_signed()).and_then(|process| process.stat()).map_or("?".to_owned(), |stat| stat.comm)
}

/// Whether the first thread has exited. The kernel limits a probe to a process by that thread's memory, which it gives
/// up as it exits.
pub fn has_lost_first_thread(pid: u32) -> bool {
    Process::new(pid.cast_signed()).and_then(|process| process.stat()).is_ok_and(|stat| stat.state == 'Z')
}

/// Whether a signal or a debugger has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    proc::status(pid).is_ok_and(|status| status.state.starts_with(['T', 't']))
}

/// Whether funclat is outside the host's pid namespace and the process is in another one. BPF then cannot learn the pid
/// that funclat knows: it gets only the host's and the task's own (`bpf_get_ns_current_pid_tgid`).
pub(super) fn is_in_nested_namespace(pid: u32) -> bool {
    // A first thread that has exited still shows its pid namespace.
    pid_namespace("self").is_some_and(|ours| pid_namespace(pid).is_some_and(|its| its != ours))
}

/// Returns a warning if a target is in a nested pid namespace, or fails if its calls could not be counted there.
pub fn check_pid_namespaces(pids: &[u32], is_everywhere: bool) -> Result<Option<String>> {
    let Some(pid) = pids.iter().find(|&&pid| is_in_nested_namespace(pid)) else { return Ok(None) };
    let cause = format!("process {pid} is in a pid namespace below funclat's, which is not the host's");
    let next = "run funclat in the host's pid namespace, or in the process's with `nsenter -pm -t`";
    ensure!(!is_everywhere, "{cause}, so its calls can't be told from others; {next}");
    Ok(Some(format!("{cause}, so its calls will have no stacks or thread ids; {next}")))
}

/// The time at which the process started, which tells it from a later process with the same pid.
pub fn start_time(pid: u32) -> Option<u64> {
    Some(Process::new(pid.cast_signed()).and_then(|process| process.stat()).ok()?.starttime)
}

/// The children of these processes, their children, and so on; each with its [`start_time`].
pub fn descendants(ancestors: &[u32]) -> Vec<(u32, u64)> {
    let mut children = FxHashMap::<u32, Vec<(u32, u64)>>::default();
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    for stat in processes.filter_map(|process| process.stat().ok()) {
        let pid = stat.pid.cast_unsigned();
        if pid != std::process::id() && !ancestors.contains(&pid) {
            children.entry(stat.ppid.cast_unsigned()).or_default().push((pid, stat.starttime));
        }
    }
    let (mut found, mut parents) = (Vec::new(), ancestors.to_vec());
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        parents.extend(own.iter().map(|&(pid, _)| pid));
        found.extend(own);
    }
    found
}

/// Watches the processes whose exit ends the trace.
#[derive(Default)]
pub struct ExitWatcher(Vec<(u32, AsyncFd<OwnedFd>)>);

impl ExitWatcher {
    /// Leaves out those that have exited since they were named, as a server's workers do, unless all of them have.
    pub fn of(pids: &[u32]) -> Result<Self> {
        let mut watcher = Self::default();
        let failures: Vec<_> = pids.iter().filter_map(|&pid| Some((pid, watcher.watch(pid).err()?))).collect();
        match failures.into_iter().find(|&(pid, _)| watcher.is_empty() || start_time(pid).is_some()) {
            Some((_, error)) => Err(error),
            None => Ok(watcher),
        }
    }

    pub fn watch(&mut self, pid: u32) -> Result<()> {
        let id = Pid::from_raw(pid.cast_signed()).context("0 is no process")?;
        let descriptor =
            pidfd_open(id, PidfdFlags::empty()).with_context(|| format!("process {pid} has just exited"))?;
        self.0.push((pid, readable(descriptor)?));
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|(pid, _)| *pid)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for the next process to exit; forever if none is watched.
    pub async fn next(&mut self) -> u32 {
        poll_fn(|context| {
            let ended = self.0.iter().position(|(_, descriptor)| descriptor.poll_read_ready(context).is_ready());
            ended.map_or(Poll::Pending, |at| Poll::Ready(self.0.swap_remove(at).0))
        })
        .await
    }
}

pub fn readable(descriptor: OwnedFd) -> Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and keeps its number, for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }.map_err(std::io::Error::from)?)
}
