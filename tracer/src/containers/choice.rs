//! Chooses the container or the pod that `--container` or `--pod` names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Container, hierarchy, running, short};
use crate::internal::error::UsageError;
use crate::internal::words::printable;

const MOST_LISTED: usize = 20;

/// A name or an id, as it was typed.
#[derive(Clone, Debug)]
pub enum Selector {
    Container(String),
    Pod(String),
}

/// A running container or pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chosen {
    pub label: String,
    id: String,
    /// `None` for a pod whose containers share no cgroup.
    cgroup: Option<PathBuf>,
}

impl Chosen {
    pub fn cgroup(&self) -> Result<&Path> {
        let Some(cgroup) = &self.cgroup else {
            bail!("the containers of pod {} share no cgroup; give one of them with --container", printable(&self.label))
        };
        Ok(cgroup)
    }

    /// The end of the label that has as many parts as `typed`: `db-0/postgres` of `prod/db-0/postgres`.
    fn name_like(&self, typed: &str) -> &str {
        let start = self.label.rmatch_indices('/').nth(typed.matches('/').count());
        start.map_or(&self.label, |(slash, _)| &self.label[slash + 1..])
    }

    fn is_named(&self, typed: &str) -> bool {
        self.name_like(typed) == typed || self.id == typed
    }

    fn starts_with(&self, typed: &str) -> bool {
        self.name_like(typed).starts_with(typed) || self.id.starts_with(typed)
    }
}

impl Selector {
    pub fn noun(&self) -> &'static str {
        if matches!(self, Self::Pod(_)) { "pod" } else { "container" }
    }

    /// Drops what tools print before a name: `docker inspect` a slash, `kubectl` the runtime before an id.
    fn text(&self) -> &str {
        let (Self::Container(text) | Self::Pod(text)) = self;
        let text = text.trim();
        text.split_once("://").map_or(text, |(_, id)| id).trim_start_matches('/')
    }

    fn candidates(&self) -> Vec<Chosen> {
        let describe = |it: Container| match self {
            Self::Container(_) if it.is_sandbox => None,
            Self::Container(_) => Some(Chosen { label: it.label(), id: it.id, cgroup: Some(it.cgroup) }),
            Self::Pod(_) => {
                let (cgroup, id) = it.pod_cgroup().map(|(cgroup, id)| (cgroup.to_owned(), id)).unzip();
                Some(Chosen { label: it.pod?.label(), id: id.unwrap_or_default(), cgroup })
            }
        };
        let mut all: Vec<_> = running().into_iter().filter_map(describe).collect();
        all.sort();
        all.dedup();
        all
    }

    /// Those that have the whole name or id or, if there are none, those that start with it.
    fn matches<'a>(&self, all: &'a [Chosen]) -> Vec<&'a Chosen> {
        // `kubectl get pods -o name` prints `pod/NAME`, but `pod` could be a namespace too.
        let bare = self.text().strip_prefix("pod/").filter(|_| matches!(self, Self::Pod(_)));
        let tests = [Chosen::is_named, Chosen::starts_with].into_iter();
        let tries = tests.flat_map(|test| [self.text()].into_iter().chain(bare).map(move |typed| (test, typed)));
        let mut found = tries.map(|(test, typed)| all.iter().filter(|it| test(it, typed)).collect::<Vec<_>>());
        found.find(|found| !found.is_empty()).unwrap_or_default()
    }

    pub fn choose(&self) -> Result<Chosen> {
        let (noun, typed) = (self.noun(), printable(self.text()));
        ensure!(!typed.is_empty(), UsageError(format!("the name after --{noun} is empty; give a {noun}'s name")));
        ensure!(
            !hierarchy::roots().is_empty(),
            "no cgroup2 file system is mounted, which --{noun} needs; if funclat runs in a container, mount the host's \
             /sys/fs/cgroup in it, and otherwise use -n NAME or -p PID, with --follow"
        );
        let all = self.candidates();
        match self.matches(&all)[..] {
            [only] => Ok(only.clone()),
            [] if !rustix::process::geteuid().is_root() => {
                bail!("no {noun} that this user can see is called '{typed}'; run funclat with sudo")
            }
            [] if all.is_empty() => bail!(
                "no {noun} runs on this host; run funclat on the {noun}'s node, in the host's pid namespace, \
                 or use -n NAME if the runtime makes only version 1 cgroups"
            ),
            [] => bail!("no running {noun} is called '{typed}'; these run on this host:{}", list(&self.nearest(&all))),
            ref several => {
                bail!(UsageError(format!(
                    "'{typed}' could be any of these {noun}s; give more of one's name:{}",
                    list(several)
                )))
            }
        }
    }

    /// The selector for one container of this pod.
    pub fn container(&self, name: &str) -> Result<Self> {
        let pod = self.choose()?.label;
        // The containers of Podman's pods have names that stand alone.
        Ok(Self::Container(if pod.contains('/') { format!("{pod}/{}", name.trim()) } else { name.to_owned() }))
    }

    fn nearest<'a>(&self, all: &'a [Chosen]) -> Vec<&'a Chosen> {
        let (mut all, typed) = (Vec::from_iter(all), self.text().to_lowercase());
        let distance = |it: &Chosen| strsim::osa_distance(it.name_like(&typed), &typed);
        all.sort_by_cached_key(|it| (!it.label.to_lowercase().contains(&typed), distance(it)));
        all
    }

    /// What has taken the place of `gone`: one of the same name or, if a prefix chose that, the prefix's only match. So
    /// `web` follows a Deployment to its next pod, but `db` does not go on to `db-replica`.
    pub fn successor(&self, gone: &Chosen) -> Option<Chosen> {
        let all = self.candidates();
        let mut found: Vec<_> = all.iter().filter(|it| it.label == gone.label).collect();
        if found.is_empty() {
            found = self.matches(&all);
            found.retain(|it| it.is_named(self.text()) || !gone.is_named(self.text()));
        }
        if let [only] = found[..] { Some(only.clone()) } else { None }
    }
}

fn list(all: &[&Chosen]) -> String {
    let line = |it: &&Chosen| format!("\n  {}", printable(format!("{}  {}", it.label, short(&it.id)).trim_end()));
    let more = all.len().checked_sub(MOST_LISTED).filter(|&more| more > 0).map(|more| format!("\n  and {more} more"));
    all.iter().take(MOST_LISTED).map(line).chain(more).collect()
}
