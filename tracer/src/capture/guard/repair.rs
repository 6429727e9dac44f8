//! Takes breakpoints out of a process where the kernel would not know them as probes, and so would kill it with SIGTRAP:
//! in a copy of its code, and in the bytes that a debugger saves to write back later.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use memmap2::MmapOptions;
use tracer_common::syscalls::{PIECE_BYTES, Syscall};

use super::breakpoints::{Breakpoints, FoundProbe};
use crate::internal::binary::Binary;
use crate::internal::symbols::{Area, memory_areas};
use crate::internal::sys::process::write_memory;

/// The search for a buffer covers at most this much memory, plus four times the size of the code in the buffer.
const SEARCHED_BYTES: u64 = 64 << 20;

/// A probed file whose code was found, and whether its breakpoints are gone from there.
pub(super) type Repair = (Arc<Binary>, io::Result<()>);

struct Process {
    /// `/proc/PID/mem`, through which even read-only code can be written.
    memory: File,
    areas: Vec<Area>,
    /// Its folder below `/proc`.
    folder: String,
    tid: Option<u32>,
}

impl Process {
    /// `folder` is the process's folder below `/proc`. `tid` is its id in funclat's pid namespace, if known.
    fn open(folder: &str, tid: Option<u32>) -> io::Result<Self> {
        let path = format!("/proc/{folder}/mem");
        let memory = File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path))?;
        Ok(Self { memory, areas: memory_areas(folder)?, folder: folder.to_owned(), tid })
    }

    /// The areas that map this inode. An identical file elsewhere has none of the probes.
    fn areas_of(&self, binary: &Binary) -> impl Iterator<Item = &Area> {
        let ids = binary.mapped_ids_in(&self.folder, &self.areas);
        self.areas.iter().filter(move |area| ids.contains(&area.file))
    }

    fn is_anonymous(&self, address: u64) -> bool {
        self.areas.iter().any(|area| area.addresses.contains(&address) && area.file.inode == 0)
    }

    /// Keeps the probes of files that the process maps. `in_original` filters them further: it is told whether a probe
    /// lies in the file's own mapping.
    fn keep(&self, probes: Vec<FoundProbe>, in_original: impl Fn(bool) -> bool) -> Vec<FoundProbe> {
        let mut known: Vec<(Arc<Binary>, Vec<&Area>)> = Vec::new();
        let is_kept = |it: &FoundProbe| {
            let at = known.iter().position(|(binary, _)| Arc::ptr_eq(binary, &it.binary)).unwrap_or_else(|| {
                known.push((Arc::clone(&it.binary), self.areas_of(&it.binary).collect()));
                known.len() - 1
            });
            let areas = &known[at].1;
            !areas.is_empty() && in_original(areas.iter().any(|area| area.addresses.contains(&it.position)))
        };
        probes.into_iter().filter(is_kept).collect()
    }

    fn copies_in(&self, breakpoints: &Breakpoints, range: Range<u64>) -> Vec<FoundProbe> {
        let mut copies = self.keep(breakpoints.find_aligned(&self.memory, range), |in_original| !in_original);
        // Without a breakpoint, a file with the same bytes is only another installation of the library.
        copies.retain(|it| it.covered.is_some() || self.is_anonymous(it.position));
        copies
    }

    /// Finds the probes in the buffer from which the process is about to copy `length` bytes of code back. The buffer
    /// is likely to fit tightly, so the smallest areas are searched first.
    fn buffer(&self, breakpoints: &Breakpoints, length: u64) -> Vec<FoundProbe> {
        let size = |area: &Area| area.addresses.end - area.addresses.start;
        let is_possible = |area: &&Area| area.file.inode == 0 && area.is_readable() && size(area) >= length;
        let mut areas: Vec<&Area> = self.areas.iter().filter(is_possible).collect();
        areas.sort_by_key(|area| size(area));
        let mut allowance = SEARCHED_BYTES + 4 * length;
        areas.retain(|area| allowance.checked_sub(size(area)).map(|left| allowance = left).is_some());
        let searches = [Breakpoints::find_aligned, Breakpoints::find_anywhere].into_iter();
        let found =
            searches.flat_map(|find| areas.iter().map(move |it| find(breakpoints, &self.memory, it.addresses.clone())));
        found.map(|it| self.keep(it, |_| true)).find(|it| it.iter().any(|it| it.covered.is_some())).unwrap_or_default()
    }

    fn restore(&self, probes: &[FoundProbe]) -> Option<Repair> {
        // Opening `mem` for writing takes CAP_DAC_OVERRIDE, but `process_vm_writev` reaches a copy that is still
        // writable.
        let write = |position, bytes: &[u8]| {
            let written = self.memory.write_all_at(bytes, position);
            self.tid.filter(|_| written.is_err()).map_or(written, |tid| write_memory(tid, position, bytes))
        };
        restore(probes, write)
    }
}

fn restore(probes: &[FoundProbe], mut write: impl FnMut(u64, &[u8]) -> io::Result<()>) -> Option<Repair> {
    let binary = Arc::clone(&probes.first()?.binary);
    let mut covered = probes.iter().filter_map(|it| Some((it.position, it.covered.as_ref()?)));
    Some((binary, covered.try_for_each(|(position, bytes)| write(position, bytes))))
}

fn range(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

/// Repairs the copy of probed code that this system call makes live, if there is one.
pub(super) fn copy(breakpoints: &Breakpoints, call: &Syscall) -> io::Result<Option<Repair>> {
    let process = Process::open(&call.tid.to_string(), Some(call.tid))?;
    let in_memory = |start| process.restore(&process.copies_in(breakpoints, range(start, call.length)));
    // A thread that was stopped has finished its system call, so the copy is where it will run.
    let is_done = call.is_stopped != 0;
    Ok(match call.kind {
        Syscall::RUNS_MEMORY => in_memory(if is_done { call.address } else { call.source }),
        // A private mapping can be written even if its file is sealed. A shared mapping can be written only through its
        // file.
        Syscall::RUNS_FILE => {
            let mapped = is_done.then(|| in_memory(call.address)).flatten();
            mapped.filter(|(_, result)| result.is_ok()).or_else(|| in_file(breakpoints, &process, call))
        }
        _ => process.restore(&process.buffer(breakpoints, call.length)),
    })
}

fn in_file(breakpoints: &Breakpoints, process: &Process, call: &Syscall) -> Option<Repair> {
    let path = format!("/proc/{}/fd/{}", call.tid, call.source as u32);
    let file = File::open(&path).ok()?;
    let identity = file.metadata().map(|it| (it.dev(), it.ino())).ok()?;
    let mut probes = process.keep(breakpoints.find_aligned(&file, range(call.offset, call.length)), |_| true);
    probes.retain(|it| it.covered.is_some() && it.binary.identity() != identity);
    let binary = Arc::clone(&probes.first()?.binary);
    // The file is written through a mapping, since hugetlbfs has no `write`.
    let open = || {
        let file = File::options().read(true).write(true).open(&path)?;
        // SAFETY: only bytes that were just read from the file are written, by a plain copy.
        unsafe { MmapOptions::new().offset(call.offset).len(call.length as usize).map_mut(&file) }
    };
    match open() {
        Ok(mut mapped) => restore(&probes, |position, bytes| {
            mapped[(position - call.offset) as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        }),
        Err(error) => Some((binary, Err(error))),
    }
}

/// Puts the true instruction back where a debugger is about to read it, if that is at a probe.
pub(super) fn for_debugger(breakpoints: &Breakpoints, call: &Syscall) -> io::Result<Option<Repair>> {
    // The debugger names its target as its own `/proc` does, which may be a container's.
    let target = match call.kind {
        Syscall::READS_PROCESS => format!("/proc/{}", call.source as u32),
        _ => {
            let opened = fs::read_link(format!("/proc/{}/fd/{}", call.tid, call.source as u32))?;
            let Some(folder) = opened.to_str().and_then(|it| it.strip_suffix("/mem")) else { return Ok(None) };
            folder.to_owned()
        }
    };
    let process = Process::open(&format!("{}/root{target}", call.tid), None)?;
    let piece = range(call.address - call.address % PIECE_BYTES, PIECE_BYTES);
    let mut probes = process.keep(breakpoints.find_aligned(&process.memory, piece), |in_original| in_original);
    probes.retain(|it| range(call.address, call.length).contains(&it.position));
    Ok(process.restore(&probes))
}
