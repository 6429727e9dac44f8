//! Keeps a heap profile's probes in step with its processes and their allocators.
//!
//! Probes on `malloc` in every process would slow the whole host, so each process gets its own once funclat learns of
//! it. Nothing holds the process back until then, so each such delay is counted as a loss.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::members::{Members, News, is_alive};
use super::{Followed, Message, Probes, Session, allocators, target};
use crate::internal::binary::{Binary, FileId};
use crate::internal::capture::now_ns;
use crate::internal::recording::LossCause;
use crate::internal::symbols::{Mapping, code_mappings};
use crate::internal::words::{duration, plural, printable};

/// How often the loop looks for new processes and files. A look that finds none makes no system call.
pub(super) const POLL: Duration = Duration::from_millis(5);
/// After setting probes for this long, the loop gets a turn.
const TURN_NS: u64 = 50_000_000;
/// Dropping the blocks of departed processes reads the whole table, so it is done at most this often.
const TIDY_NS: u64 = 5_000_000_000;

pub(super) struct HeapFollower {
    members: Members,
    /// The processes that are still to get probes, each with the time at which it appeared.
    unprobed: VecDeque<(u32, u64)>,
    /// The files that have been looked at. An allocator among them has the time from which it had probes.
    files: FxHashMap<(FileId, PathBuf), Option<u64>>,
    /// The processes whose blocks are still in the kernel's table.
    departed: FxHashSet<u32>,
    tidied_at: u64,
    /// How many processes got their probes late, and the longest delay; and how many ended without any.
    late: u64,
    longest_ns: u64,
    missed: u64,
}

impl HeapFollower {
    pub fn new(members: Members) -> Self {
        Self {
            members,
            unprobed: VecDeque::new(),
            files: FxHashMap::default(),
            departed: FxHashSet::default(),
            tidied_at: 0,
            late: 0,
            longest_ns: 0,
            missed: 0,
        }
    }
}

/// Adds to the first plan the allocators of running processes that it lacks, as it does those of descendants.
pub(super) fn plan_for_running(probes: &mut Probes, pids: &[u32]) -> Result<()> {
    let (mut seen, mut files) = (FxHashSet::default(), Vec::<Arc<Binary>>::new());
    for (tid, mappings) in pids.iter().filter_map(|&pid| code_mappings(pid).ok()) {
        let new = mappings.iter().filter(|mapping| mapping.file.inode != 0 && seen.insert(mapping.file));
        for binary in new.filter_map(|mapping| mapping.open_binary(tid).ok()) {
            if !probes.has_searched(&binary) && !files.iter().any(|known| known.shares_inode_with(&binary)) {
                files.push(Arc::new(binary));
            }
        }
    }
    let found = allocators::among(files);
    if found.0.is_empty() { Ok(()) } else { probes.add_allocators(found, None) }
}

impl Session {
    /// Sets probes in the processes and the allocators that have appeared. If `is_last`, it only counts them as missed.
    pub(super) fn follow_heap(&mut self, is_last: bool) -> Result<()> {
        let Some(mut heap) = self.heap.take() else { return Ok(()) };
        let followed = self.follow_members(&mut heap, is_last);
        self.heap = Some(heap);
        followed
    }

    fn follow_members(&mut self, heap: &mut HeapFollower, is_last: bool) -> Result<()> {
        let cgroup = self.followed.as_ref().map(Followed::cgroup).or(self.request.cgroup.as_ref());
        let (mut mapped, mut left) = (Vec::new(), FxHashSet::default());
        for news in heap.members.news(cgroup, is_last) {
            match news {
                News::Joined { pid, time } => heap.unprobed.push_back((pid, time)),
                News::Mapped { pid, time, mapping } => mapped.push((pid, time, mapping)),
                News::Unexplored(pid) => {
                    let (time, (_, mappings)) = (now_ns(), code_mappings(pid).unwrap_or_default());
                    mapped.extend(mappings.into_iter().map(|mapping| (pid, time, mapping)));
                }
                News::Left(pid) => {
                    if let Some(at) = heap.unprobed.iter().position(|&(waiting, _)| waiting == pid) {
                        heap.unprobed.remove(at);
                        self.count_missed(heap);
                    }
                    left.insert(pid);
                }
                News::Missed => self.collector.count_loss(LossCause::AllocatorLate),
            }
        }
        self.release(heap, &left)?;
        let began_at = now_ns();
        while let Some((pid, time)) = heap.unprobed.pop_front_if(|_| is_last || now_ns() - began_at < TURN_NS) {
            if is_last || !self.probe_member(pid) {
                self.count_missed(heap);
            } else {
                self.collector.count_loss(LossCause::AllocatorLate);
                (heap.late, heap.longest_ns) = (heap.late + 1, heap.longest_ns.max(now_ns().saturating_sub(time)));
            }
        }
        let files = self.probes.plan.files.len();
        for (pid, time, mapping) in mapped.into_iter().filter(|(.., mapping)| mapping.file.inode != 0) {
            let key = (mapping.file, mapping.path.clone());
            let probed_from = match heap.files.get(&key) {
                Some(&known) => known,
                None => *heap.files.entry(key).or_insert(self.explore(pid, &mapping, is_last)?),
            };
            if probed_from.is_some_and(|probed_from| time < probed_from) {
                self.collector.count_loss(LossCause::AllocatorLate);
            }
        }
        if self.probes.plan.files.len() > files {
            self.count_unreachable(heap);
        }
        if is_last {
            self.note_delays(heap);
        }
        Ok(())
    }

    fn count_missed(&mut self, heap: &mut HeapFollower) {
        heap.missed += 1;
        self.collector.count_loss(LossCause::AllocatorLate);
    }

    /// A new plan replaces every probe, and the kernel sets none in a process whose first thread has exited.
    fn count_unreachable(&mut self, heap: &HeapFollower) {
        for pid in heap.members.pids().into_iter().filter(|&pid| target::has_lost_first_thread(pid) && is_alive(pid)) {
            self.collector.count_loss(LossCause::ProbeGap);
            self.note_once(format!("the first thread of process {pid} has exited, so it has no probes from now on"));
        }
    }

    /// Returns whether the process has probes now.
    fn probe_member(&mut self, pid: u32) -> bool {
        if target::start_time(pid).is_none() || target::has_lost_first_thread(pid) {
            return false;
        }
        // The BPF programs report a listed process's `exec`, which ends its blocks.
        let probed = self.capture.list_process(pid, false).and_then(|()| self.capture.probe_process(pid));
        if let Err(error) = &probed
            && target::start_time(pid).is_some()
        {
            self.note_once(format!("a process gets no probes, so its allocations are left out: {error:#}"));
        }
        probed.is_ok()
    }

    fn release(&mut self, heap: &mut HeapFollower, left: &FxHashSet<u32>) -> Result<()> {
        if !left.is_empty() {
            self.capture.release_processes(left);
            // A process that never got probes was never listed.
            left.iter().for_each(|&pid| _ = self.capture.unlist_process(pid));
            // A command's profile shows what was never freed, so there the blocks of an exited process stay.
            if self.request.command.is_empty() {
                self.collector.free_blocks_of(left, &mut self.capture);
            }
            heap.departed.extend(left);
        }
        if !heap.departed.is_empty() && now_ns() - heap.tidied_at >= TIDY_NS {
            heap.departed.retain(|&pid| !heap.members.contains(pid));
            self.capture.forget_blocks(&std::mem::take(&mut heap.departed))?;
            heap.tidied_at = now_ns();
        }
        Ok(())
    }

    /// Probes the file's allocator, if it has one. Returns the time from which it has probes, which may be never.
    fn explore(&mut self, pid: u32, mapping: &Mapping, is_last: bool) -> Result<Option<u64>> {
        if mapping.open(pid).is_err() {
            self.note_once("a file that the target loaded can't be read, so any allocator in it is unseen".to_owned());
        }
        // JIT compilers map files that are not ELF.
        let Ok(binary) = mapping.open_binary(pid).map(Arc::new) else { return Ok(None) };
        if self.probes.has_searched(&binary) {
            return Ok(Some(0));
        }
        let found = allocators::among(vec![Arc::clone(&binary)]);
        if found.0.is_empty() {
            return Ok(None);
        }
        let added = (!is_last && self.early_end.is_none())
            .then(|| self.probes.add_allocators(found, Some((&mut self.capture, &self.costs))));
        let (outcome, probed_from) = match added {
            Some(Ok(())) => {
                self.switch_plans()?;
                self.collector.pending.details.objects = self.probes.objects();
                ("its allocations count from now".to_owned(), now_ns())
            }
            Some(Err(error)) => (format!("its allocations are left out: {error:#}"), u64::MAX),
            None => ("the profile ended before it had probes".to_owned(), u64::MAX),
        };
        let path = binary.path().display().to_string();
        self.note_once(format!("process {pid} has loaded another allocator, {}; {outcome}", printable(&path)));
        Ok(Some(probed_from))
    }

    fn note_delays(&mut self, heap: &HeapFollower) {
        if heap.late > 0 {
            let (processes, longest) = (plural(heap.late, "new process"), duration(heap.longest_ns));
            let note =
                format!("{processes} ran for up to {longest} without probes; allocations until then are left out");
            self.to_view.send(Message::Note(note));
        }
        if heap.missed > 0 {
            let note =
                format!("{} got no probes at all, as happens to short-lived ones", plural(heap.missed, "process"));
            self.to_view.send(Message::Note(note));
        }
    }
}
