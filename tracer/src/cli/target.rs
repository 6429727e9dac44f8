//! The options that choose processes, which `trace`, `list` and `profile` share.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::debug_files::DebugArgs;
use super::find::WHAT;
use crate::internal::capture::rights;
use crate::internal::containers::Selector;
use crate::internal::session::{Cgroup, Followed, Request, find_program, process_of, processes_named};
use crate::internal::symbols::Query;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Start this with the probes already live, and stop when it ends
    #[arg(last = true, conflicts_with_all = ["pids", "names"])]
    command: Vec<OsString>,
    /// Only this process. Without -x, search every file that it maps
    #[arg(short, long = "pid", value_name = "PID", value_parser = parse_pids, help_heading = WHAT)]
    pids: Vec<Pids>,
    /// Every running process of this name, as if each were given by -p
    #[arg(short, long = "name", value_name = "NAME", help_heading = WHAT)]
    names: Vec<OsString>,
    /// Every process of this container, now or later; a unique prefix of its name or id is enough
    #[arg(long, value_name = "NAME", conflicts_with_all = ["pids", "names", "command"], help_heading = WHAT)]
    container: Option<String>,
    /// Every process of this pod, now or later; a unique prefix is enough
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with_all = ["pids", "names", "command"], help_heading = WHAT)]
    pod: Option<String>,
    /// Every process of this cgroup and those below it, now or later, such as a service
    #[arg(long, value_name = "PATH", help_heading = WHAT)]
    #[arg(conflicts_with_all = ["pids", "names", "container", "pod", "command"])]
    cgroup: Option<PathBuf>,
    #[command(flatten)]
    debug: DebugArgs,
    /// Also trace the descendants of the process or command
    #[arg(short, long, help_heading = WHAT)]
    follow: bool,
    /// Print each step, and its time
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone)]
pub struct Pids(pub Vec<u32>);

/// Parses a list of pids, as `pidof` and `pgrep` print it.
pub fn parse_pids(text: &str) -> Result<Pids, String> {
    let words = text.split(|character: char| character == ',' || character.is_whitespace()).filter(|it| !it.is_empty());
    let pids: Option<Vec<u32>> =
        words.map(|word| word.parse::<i32>().ok()?.try_into().ok().filter(|&it| it > 0)).collect();
    pids.filter(|pids| !pids.is_empty()).map(Pids).ok_or_else(|| "give a process id; `pidof NAME` finds it".to_owned())
}

impl TargetArgs {
    /// The exit status for funclat's own failure. With a command it is 125, since 1 could be the command's status.
    pub fn failure_status(&self) -> u8 {
        if self.command.is_empty() { 1 } else { 125 }
    }

    /// The options that would select the same target again, without the command.
    pub fn options(&self) -> Vec<String> {
        let pids = self.pids.iter().flat_map(|pids| &pids.0).map(|pid| ("-p", pid.to_string()));
        let cgroup = self.cgroup.iter().map(|path| ("--cgroup", path.display().to_string()));
        let folders = self.debug.debug_dir.iter().map(|path| ("--debug-dir", path.display().to_string()));
        let names = self.names.iter().map(|name| ("-n", name.to_string_lossy().into_owned()));
        let container = self.container.iter().map(|name| ("--container", name.clone()));
        let pod = self.pod.iter().map(|name| ("--pod", name.clone()));
        let pairs = pids.chain(names).chain(container).chain(pod).chain(cgroup).chain(folders);
        let pairs = pairs.flat_map(|(option, value)| [option.to_owned(), value]);
        pairs.chain(self.follow.then(|| "-f".to_owned())).collect()
    }

    /// With both options, the container is one of that pod, as in `kubectl logs POD -c CONTAINER`.
    fn selector(&self) -> Result<Option<Selector>> {
        Ok(match (self.pod.clone().map(Selector::Pod), &self.container) {
            (Some(pod), Some(name)) => Some(pod.container(name)?),
            (pod, name) => pod.or(name.clone().map(Selector::Container)),
        })
    }

    /// A request that has a target, but no patterns or files yet; and the container or pod, if that is the target. Also
    /// applies `-v` and `--debug-dir`.
    pub fn into_request(self) -> Result<(Request, Option<Followed>)> {
        if self.verbose {
            super::logger::start();
        }
        rights::check_proc()?;
        let followed = self.selector()?.map(Followed::find).transpose()?;
        self.debug.apply();
        let mut pids = self.pids.into_iter().flat_map(|pids| pids.0).map(process_of).collect::<Result<Vec<_>>>()?;
        for name in &self.names {
            pids.extend(processes_named(name)?);
        }
        let cgroup = self.cgroup.as_deref().map(Cgroup::find).transpose()?;
        let cgroup = cgroup.or_else(|| followed.as_ref().map(|followed| followed.cgroup().clone()));
        pids.extend(cgroup.iter().flat_map(Cgroup::representatives));
        pids.sort_unstable();
        pids.dedup();
        let program = self.command.first().map(|program| find_program(program)).transpose()?;
        let query = Query { pids, command: program, ..Query::default() };
        Ok((Request { query, command: self.command, cgroup, follow: self.follow, ..Request::default() }, followed))
    }
}
