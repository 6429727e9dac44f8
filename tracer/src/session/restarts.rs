//! Follows a container or a pod that restarts. Its new processes run the same files of the same image, so the probes
//! reach them already, and only the cgroup that admits calls has to change.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Cgroup, Message, Session};
use crate::internal::binary::Binary;
use crate::internal::containers::{Chosen, Selector, hierarchy};
use crate::internal::symbols::process_files;
use crate::internal::words::printable;

/// While it waits for a restart, funclat spends at most one part in this many of its time on looking for it.
const LOOKING_SHARE: u32 = 20;

/// A new container's files are compared at doubling intervals up to this one, since a script often runs first.
const LAST_COMPARISON: Duration = Duration::from_secs(64);

/// The container or pod that `--container` or `--pod` has chosen.
pub(crate) struct Followed {
    selector: Selector,
    chosen: Chosen,
    cgroup: Cgroup,
    inode: Option<u64>,
    /// The cgroups below it. In a pod, a new one is a container that has started again.
    children: BTreeSet<PathBuf>,
    /// While it is stopped: when to look for it next.
    next_look: Option<Instant>,
    /// When a container started, and how long after that its files are compared next.
    comparison: Option<(Instant, Duration)>,
}

impl Followed {
    pub fn find(selector: Selector) -> Result<Self> {
        let chosen = selector.choose()?;
        Self::new(selector, chosen)
    }

    fn new(selector: Selector, chosen: Chosen) -> Result<Self> {
        let folder = chosen.cgroup()?.to_owned();
        let (inode, children) = (hierarchy::inode(&folder), hierarchy::children(&folder).collect());
        Ok(Self { selector, chosen, cgroup: Cgroup { folder }, inode, children, next_look: None, comparison: None })
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// For example, `pod prod/db-0`.
    pub fn title(&self) -> String {
        format!("{} {}", self.selector.noun(), printable(&self.chosen.label))
    }

    fn is_running(&self) -> bool {
        hierarchy::inode(&self.cgroup.folder) == self.inode && hierarchy::is_populated(&self.cgroup.folder)
    }

    fn successor(&mut self) -> Option<Self> {
        let start = Instant::now();
        if self.next_look.is_some_and(|next| start < next) {
            return None;
        }
        let found = self.selector.successor(&self.chosen);
        self.next_look = Some(start + LOOKING_SHARE * start.elapsed());
        Self::new(self.selector.clone(), found?).ok()
    }

    /// Whether a container has started lately, and it is time to look at its files.
    fn is_comparison_due(&mut self) -> bool {
        let children: BTreeSet<_> = hierarchy::children(&self.cgroup.folder).collect();
        if !children.is_subset(&self.children) {
            self.comparison = Some((Instant::now(), Duration::ZERO));
        }
        self.children = children;
        let Some((start, _)) = self.comparison.filter(|(start, after)| start.elapsed() >= *after) else { return false };
        self.comparison = Some((start, 2 * start.elapsed())).filter(|(_, after)| *after <= LAST_COMPARISON);
        true
    }

    /// The name of a probed file that no process of the container runs, although one runs another file at its path.
    fn replaced_file<'a>(&self, mut probed: impl Iterator<Item = &'a Binary>) -> Option<&'a str> {
        let files = self.cgroup.representatives().into_iter().filter_map(|pid| process_files(pid).ok()).flatten();
        let files: Vec<_> = files.collect();
        let is_replaced = |probed: &&Binary| {
            files.iter().any(|it| it.path() == probed.path()) && !files.iter().any(|it| it.shares_inode_with(probed))
        };
        probed.find(is_replaced).map(Binary::name)
    }
}

impl Session {
    pub(super) fn follow_restarts(&mut self) -> Result<()> {
        let Some(followed) = &mut self.followed else { return Ok(()) };
        if followed.is_running() {
            followed.next_look = None;
        } else {
            let is_news = followed.next_look.is_none();
            let Some((next, folder)) = followed.successor().and_then(|it| it.cgroup.open().ok().map(|open| (it, open)))
            else {
                let note = format!("{} has stopped; the trace goes on when it runs again", followed.title());
                is_news.then(|| self.to_view.send(Message::Note(note)));
                return Ok(());
            };
            self.capture.list_cgroup(&folder)?;
            *followed = Followed { comparison: Some((Instant::now(), Duration::ZERO)), ..next };
            let note =
                format!("now tracing the new {}; calls that it made before now are not counted", followed.title());
            self.to_view.send(Message::Note(note));
        }
        // A heap profile sets probes in each new file.
        if self.heap.is_none()
            && followed.is_comparison_due()
            && let Some(file) = followed.replaced_file(self.probes.binaries().map(|binary| &**binary))
        {
            let reason =
                format!("{} now runs another copy of {}, which has no probes", followed.title(), printable(file));
            // A pod's init container can have another file at the same path, so a pod has until the last comparison.
            if matches!(followed.selector, Selector::Container(_)) || followed.comparison.is_none() {
                self.to_view.send(Message::Note(format!("{reason}; start the trace again")));
                self.early_end = Some(reason);
            } else if self.notes.insert(reason.clone()) {
                self.to_view.send(Message::Note(format!("{reason}; the trace ends if that lasts")));
            }
        }
        Ok(())
    }
}
