//! Sets uprobes: thousands in one `uprobe_multi` link or, on older kernels, a perf event each.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use perf_event_open_sys::bindings::perf_event_attr;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};

use super::deferred::Deferred;
use super::helper_process;
use super::links::Links;
use super::loader::{self, Loader};
use crate::internal::sys;

/// The kernel's own `ENOTSUPP`, with which it refuses an instruction.
const REFUSED: Errno = Errno::from_raw_os_error(524);

/// Where a perf event's `config` has the offset of a semaphore: the kernel's `PERF_UPROBE_REF_CTR_OFFSET_SHIFT`.
const REF_CTR_OFFSET_SHIFT: u32 = 32;

pub const EVENT_SOURCE: &str = "/sys/bus/event_source/devices/uprobe/type";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AttachMode {
    /// `multi` where the kernel has it
    #[default]
    Auto,
    /// One link for all of a file's probes (Linux 6.6)
    Multi,
    /// A perf event for each probe, which is slow to remove
    Perf,
}

pub struct Uprobes {
    hit: Deferred,
    returned: Deferred,
    goroutine_switched: Deferred,
    /// The number of the `uprobe` perf event source; `None` if `uprobe_multi` links are used.
    event_source: Option<u32>,
}

/// Which program a probe runs.
#[derive(Clone, Copy)]
enum Role {
    Hit,
    Return,
    Scheduler,
}

/// A probe's offset in its file, and its cookie.
#[derive(Clone, Copy)]
pub struct Uprobe {
    pub offset: u64,
    pub cookie: u64,
    /// The number of the function that the probe lies in.
    pub function: u32,
    /// The offset in the file of a marker's semaphore. The kernel raises it in each process for as long as that has the
    /// breakpoint, so however funclat ends, the semaphore is lowered again.
    pub semaphore: Option<u32>,
}

#[derive(Default)]
pub struct FileProbes {
    pub hits: Vec<Uprobe>,
    /// The probes of `hits` that also set a uretprobe.
    pub returns: Vec<Uprobe>,
}

impl Uprobes {
    pub fn load(loader: &Arc<Loader>, mode: AttachMode, by_pid: bool, is_heap: bool) -> Result<Self> {
        let use_links = mode != AttachMode::Perf && has_links(by_pid)?;
        if mode == AttachMode::Multi && !use_links {
            bail!(
                "this kernel has no working uprobe_multi (Linux 6.6, and 6.6.35 for one process); leave out --attach"
            );
        }
        let event_source = if use_links { None } else { Some(event_source()?) };
        let attach_type = if use_links { sys::ATTACH_UPROBE_MULTI } else { 0 };
        log::debug!("attaching by {}", if use_links { "uprobe_multi" } else { "perf events" });
        let hit = match (is_heap, loader.runs_actions()) {
            (true, _) => Deferred::new(loader, "heap_hit", attach_type),
            (false, true) => Deferred::new(loader, "action_hit", attach_type),
            (false, false) => Deferred::pairing(loader, "hit", attach_type)?,
        };
        hit.get()?;
        let goroutine_switched = Deferred::new(loader, "goroutine_switched", attach_type);
        Ok(Self {
            hit,
            returned: Deferred::pairing(loader, "returned", attach_type)?,
            goroutine_switched,
            event_source,
        })
    }

    pub fn uses_perf_events(&self) -> bool {
        self.event_source.is_some()
    }

    /// Fails if there are not enough descriptors for this many probes. Call it before any probe is set.
    pub fn check_room(&self, probes: usize) -> Result<()> {
        const OTHER_FILES: u64 = 256;
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
        match limit.current {
            Some(files) if self.event_source.is_some() && probes as u64 + OTHER_FILES > files => bail!(
                "{probes} probes need an open file each on this kernel, and the limit is {files}; narrow the pattern, or raise `ulimit -n`"
            ),
            _ => Ok(()),
        }
    }

    /// Sets probes in one process, or with `pid` 0 in all. Returns the offsets whose instruction the kernel refused.
    pub fn attach_file(&self, file: &File, probes: &FileProbes, pid: u32, links: &mut Links) -> Result<Vec<u64>> {
        let hits = self.attach(file, &probes.hits, Role::Hit, pid, links)?;
        Ok([hits, self.attach(file, &probes.returns, Role::Return, pid, links)?].concat())
    }

    /// Like [`Self::attach_file`], for the probes in Go's scheduler.
    pub fn attach_scheduler(&self, file: &File, probes: &[Uprobe], pid: u32, links: &mut Links) -> Result<Vec<u64>> {
        self.attach(file, probes, Role::Scheduler, pid, links)
    }

    fn attach(&self, file: &File, probes: &[Uprobe], role: Role, pid: u32, links: &mut Links) -> Result<Vec<u64>> {
        if probes.is_empty() {
            return Ok(Vec::new());
        }
        let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        if self.event_source.is_none() || probes.len() == 1 {
            match self.link(&path, probes, role, pid) {
                Ok(link) => {
                    links.push_probe(link, probes[0].function, pid);
                    return Ok(Vec::new());
                }
                // The process has just exited, which the session will notice.
                Err(error) if sys::errno(&error) == Some(Errno::SRCH) => return Ok(Vec::new()),
                Err(error) if !matches!(sys::errno(&error), Some(REFUSED | Errno::OPNOTSUPP | Errno::NOEXEC)) => {
                    return Err(anyhow!(error));
                }
                Err(_) if probes.len() == 1 => return Ok(vec![probes[0].offset]),
                Err(_) => {}
            }
        }
        // One refused instruction fails a whole link, and the error does not say which, so each half is tried on its
        // own.
        let (left, right) = probes.split_at(probes.len() / 2);
        Ok([self.attach(file, left, role, pid, links)?, self.attach(file, right, role, pid, links)?].concat())
    }

    fn link(&self, path: &CStr, probes: &[Uprobe], role: Role, pid: u32) -> io::Result<OwnedFd> {
        let (program, on_return) = match role {
            Role::Hit => (&self.hit, false),
            Role::Return => (&self.returned, true),
            Role::Scheduler => (&self.goroutine_switched, false),
        };
        let program = program.get().map_err(io::Error::other)?;
        let Some(source) = self.event_source else {
            let (offsets, cookies): (Vec<_>, Vec<_>) = probes.iter().map(|probe| (probe.offset, probe.cookie)).unzip();
            let semaphores: Vec<u64> = probes.iter().map(|probe| probe.semaphore.unwrap_or(0).into()).collect();
            // SAFETY: the closure only makes a system call, and cannot panic since the arrays have the same length.
            return unsafe {
                helper_process::run(|| {
                    sys::link_uprobes(program, path, &offsets, &semaphores, &cookies, on_return, pid)
                })
            };
        };
        let config = u64::from(probes[0].semaphore.unwrap_or(0)) << REF_CTR_OFFSET_SHIFT | u64::from(on_return);
        let mut event = perf_event_attr { type_: source, config, ..perf_event_attr::default() };
        event.__bindgen_anon_3.uprobe_path = sys::address(path);
        event.__bindgen_anon_4.probe_offset = probes[0].offset;
        // The program runs on every CPU, whichever the event names.
        let (pid, cpu) = if pid == 0 { (-1, 0) } else { (pid as i32, -1) };
        let cookie = probes[0].cookie;
        // SAFETY: the closure only makes system calls.
        unsafe { helper_process::run(|| sys::link_perf_event(program, &mut event, pid, cpu, cookie)) }
    }
}

/// Whether the kernel has working `uprobe_multi` links, tested by linking to `/`. A kernel that has them answers EBADF,
/// since `/` is not a regular file. `by_pid` also needs the fix that makes the pid filter match all threads: a kernel
/// with that fix answers EINVAL to a negative pid.
pub fn has_links(by_pid: bool) -> Result<bool> {
    let program = loader::empty_uprobe(sys::ATTACH_UPROBE_MULTI).context("can't load a BPF program for uprobes")?;
    let answer = |pid| {
        sys::link_uprobes(program.as_fd(), c"/", &[0], &[0], &[0], false, pid)
            .err()
            .and_then(|error| sys::errno(&error))
    };
    Ok(answer(0) == Some(Errno::BADF) && (!by_pid || answer(u32::MAX) == Some(Errno::INVAL)))
}

fn event_source() -> Result<u32> {
    let text = std::fs::read_to_string(EVENT_SOURCE).with_context(|| format!("can't read {EVENT_SOURCE}"))?;
    Ok(text.trim().parse()?)
}
