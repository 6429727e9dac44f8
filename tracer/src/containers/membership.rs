//! Tells which container a process is in, for `--by container`.

use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

use super::{Container, running};
use crate::internal::proc;

/// The key of the processes that are in no container.
const HOST: &str = "[host]";

/// The containers are looked for only when a process is in a cgroup that has not been seen yet.
#[derive(Default)]
pub struct Membership(RefCell<Known>);

#[derive(Default)]
struct Known {
    /// By a cgroup's path, as `/proc/PID/cgroup` prints it.
    labels: FxHashMap<PathBuf, String>,
    containers: Vec<Container>,
}

impl Membership {
    /// `None` if the process has gone.
    pub fn label(&self, pid: u32) -> Option<String> {
        self.0.borrow_mut().label(pid)
    }
}

impl Known {
    fn label(&mut self, pid: u32) -> Option<String> {
        let cgroups = proc::text(pid, "cgroup").ok()?;
        let cgroup = Path::new(cgroups.lines().find_map(|line| line.strip_prefix("0::"))?);
        if !self.labels.contains_key(cgroup) {
            if self.innermost(cgroup).is_none() {
                self.containers = running();
            }
            let label = self.innermost(cgroup).map(Container::label);
            // A container that has just stopped is not listed, and its process must not pass for the host's.
            let is_alive =
                || proc::status(pid).is_ok_and(|status| !status.state.starts_with('Z') || status.threads > 1);
            self.labels.insert(cgroup.to_owned(), label.or_else(|| is_alive().then(|| HOST.to_owned()))?);
        }
        self.labels.get(cgroup).cloned()
    }

    /// Inside a cgroup namespace, a path is relative to that namespace's root, and so lacks the folders that the two share.
    fn innermost(&self, cgroup: &Path) -> Option<&Container> {
        let known: PathBuf = cgroup.components().filter(|it| matches!(it, Component::Normal(_))).collect();
        let mut outwards = known.ancestors().filter(|folder| folder.file_name().is_some());
        outwards.find_map(|folder| self.containers.iter().find(|it| it.cgroup.ends_with(folder)))
    }
}
