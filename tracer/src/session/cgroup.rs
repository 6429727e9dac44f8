//! `--cgroup`: the processes of a container or a service, present and future.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use crate::internal::containers::hierarchy;
use crate::internal::symbols::code_mappings;

#[derive(Clone, Debug)]
pub struct Cgroup {
    pub folder: PathBuf,
}

impl Cgroup {
    /// Where the version 2 hierarchy is mounted.
    pub fn roots() -> Vec<PathBuf> {
        hierarchy::roots()
    }

    /// Takes a folder, or a path from the root of the hierarchy as `/proc/PID/cgroup` and `systemctl status` print it.
    pub fn find(typed: &Path) -> Result<Self> {
        let roots = Self::roots();
        ensure!(!roots.is_empty(), "no cgroup2 file system is mounted, which --cgroup needs; use -p PID --follow");
        let text = typed.display();
        let relative = ["0::", "/"].iter().find_map(|start| typed.strip_prefix(start).ok()).unwrap_or(typed);
        ensure!(!typed.as_os_str().is_empty(), "the cgroup's path is empty; /proc/PID/cgroup gives a process's");
        let mut folders = [typed.to_owned()].into_iter().chain(roots.iter().map(|root| root.join(relative)));
        let folder = folders.find(|folder| folder.join("cgroup.controllers").exists()).with_context(|| {
            format!("{text} is not a cgroup (version 2); the line of /proc/PID/cgroup that starts with 0:: gives one")
        })?;
        Ok(Self { folder })
    }

    pub fn open(&self) -> Result<File> {
        File::open(&self.folder).with_context(|| format!("cannot open {}", self.folder.display()))
    }

    /// The processes that are now in this cgroup or in one below it, except funclat.
    pub fn processes(&self) -> Vec<u32> {
        let (mut pids, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()));
            folders.extend(hierarchy::children(&folder));
        }
        pids.retain(|&pid| pid != 0 && pid != std::process::id());
        pids
    }

    /// A subset of the processes that together map every file that any process of the cgroup maps.
    pub fn representatives(&self) -> Vec<u32> {
        let (mut seen, mut pids) = (FxHashSet::default(), self.processes());
        pids.retain(|&pid| {
            let (tid, mappings) = code_mappings(pid).unwrap_or_default();
            mappings.iter().filter(|mapping| seen.insert((mapping.file, mapping.predates_copy_up(tid)))).count() > 0
        });
        pids
    }
}
