//! Which processes a heap profile covers, and which code they map, from perf's records of forks and mappings.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cgroup, Request, target};
use crate::internal::capture::{Change, ChangeKind, MappingFeed, now_ns};
use crate::internal::proc;
use crate::internal::symbols::Mapping;

/// No record tells that a process has been moved to or from a cgroup, so the cgroup is listed at this interval.
const CGROUP_NS: u64 = 20_000_000;
/// The interval at which descendants are checked for having exited.
const EXITS_NS: u64 = 250_000_000;
/// With many processes, those looks take at most one part in this many of funclat's time.
const LOOKING_SHARE: u64 = 20;

pub(super) enum News {
    Joined {
        pid: u32,
        time: u64,
    },
    Left(u32),
    Mapped {
        pid: u32,
        time: u64,
        mapping: Mapping,
    },
    /// The process may have mappings that no news has told of.
    Unexplored(u32),
    /// Records were lost, so a process may have come and gone unseen.
    Missed,
}

struct Member {
    /// Forks before this time were of earlier processes with the same pid, or made this one.
    since_ns: u64,
    /// It was named with `-p`, or is the command, so the session itself watches for its exit.
    is_named: bool,
    /// It has left. It stays until the next look, since records of its forks may still be unread.
    has_left: bool,
}

pub(super) struct Members {
    feed: MappingFeed,
    /// Changes that were made while the buffers were read. Earlier ones may have been passed over on another CPU.
    held: Vec<Change>,
    by_pid: FxHashMap<u32, Member>,
    has_children: bool,
    next_look_ns: u64,
}

impl Members {
    /// Starts to follow the `named` processes and, as the request asks, their descendants or its cgroup.
    pub fn new(request: &Request, named: &[u32]) -> Result<Self> {
        let feed = MappingFeed::open()?;
        let mut others: Vec<u32> = request.cgroup.iter().flat_map(Cgroup::processes).collect();
        if request.follow {
            others.extend(target::descendants(named).into_iter().map(|(pid, _)| pid));
        }
        let since_ns = now_ns();
        let member = |is_named| move |&pid: &u32| (pid, Member { since_ns, is_named, has_left: false });
        // One that has lost its first thread can't be probed. The first look finds it, and has it counted as missed.
        others.retain(|&pid| !target::has_lost_first_thread(pid));
        let by_pid = others.iter().map(member(false)).chain(named.iter().map(member(true))).collect();
        let has_children = request.follow || request.cgroup.is_some();
        Ok(Self { feed, held: Vec::new(), by_pid, has_children, next_look_ns: 0 })
    }

    pub fn pids(&self) -> Vec<u32> {
        self.by_pid.iter().filter(|(_, member)| !member.has_left).map(|(&pid, _)| pid).collect()
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.by_pid.get(&pid).is_some_and(|member| !member.has_left)
    }

    /// What has happened since the last call, in order.
    pub fn news(&mut self, cgroup: Option<&Cgroup>, is_last: bool) -> Vec<News> {
        let (read_at, mut news) = (now_ns(), Vec::new());
        self.feed.read(|change| self.held.push(change));
        self.held.sort_by_key(|change| change.time);
        let later = self.held.split_off(self.held.partition_point(|change| change.time <= read_at));
        let mut has_missed = false;
        for Change { time, pid, kind } in std::mem::replace(&mut self.held, later) {
            match kind {
                ChangeKind::Forked { parent } => self.forked(parent, pid, time, &mut news),
                ChangeKind::Mapped(mapping) if self.by_pid.contains_key(&pid) => {
                    news.push(News::Mapped { pid, time, mapping });
                }
                ChangeKind::Missed => has_missed = true,
                _ => {}
            }
        }
        if has_missed {
            news.extend(self.pids().into_iter().map(News::Unexplored).chain([News::Missed]));
        }
        if self.has_children && (has_missed || is_last || read_at >= self.next_look_ns) {
            self.look(cgroup, has_missed || self.next_look_ns == 0, &mut news);
            let least_ns = if cgroup.is_some() { CGROUP_NS } else { EXITS_NS };
            self.next_look_ns = read_at + least_ns.max(LOOKING_SHARE * (now_ns() - read_at));
        }
        news
    }

    fn forked(&mut self, parent: u32, pid: u32, time: u64, news: &mut Vec<News>) {
        if pid == 0 || self.by_pid.get(&pid).is_some_and(|known| time <= known.since_ns) {
            return;
        }
        news.extend(self.by_pid.remove(&pid).filter(|earlier| !earlier.has_left).map(|_| News::Left(pid)));
        if self.has_children && self.by_pid.contains_key(&parent) {
            self.join(pid, time, news);
        }
    }

    fn join(&mut self, pid: u32, time: u64, news: &mut Vec<News>) {
        self.by_pid.insert(pid, Member { since_ns: time, is_named: false, has_left: false });
        news.push(News::Joined { pid, time });
    }

    /// Compares the members with what the kernel lists. Descendants are searched for only if `may_lack_forks`.
    fn look(&mut self, cgroup: Option<&Cgroup>, may_lack_forks: bool, news: &mut Vec<News>) {
        self.by_pid.retain(|_, member| !member.has_left);
        let present: FxHashSet<u32> = match cgroup {
            Some(cgroup) => cgroup.processes().into_iter().collect(),
            None => {
                let known = self.pids();
                let found = if may_lack_forks { target::descendants(&known) } else { Vec::new() };
                known.into_iter().chain(found.into_iter().map(|(pid, _)| pid)).filter(|&pid| is_alive(pid)).collect()
            }
        };
        for (&pid, member) in self.by_pid.iter_mut().filter(|(pid, it)| !it.is_named && !present.contains(pid)) {
            member.has_left = true;
            news.push(News::Left(pid));
        }
        for pid in present {
            if !self.by_pid.contains_key(&pid) {
                self.join(pid, now_ns(), news);
                news.push(News::Unexplored(pid));
            }
        }
    }
}

pub(super) fn is_alive(pid: u32) -> bool {
    proc::status(pid).is_ok_and(|status| !status.state.starts_with('Z') || status.threads > 1)
}
