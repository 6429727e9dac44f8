//! `-n`: the processes of one name.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::internal::error::UsageError;
use crate::internal::symbols::{other_processes, process_areas};
use crate::internal::words::printable;

/// The kernel keeps this much of a process's name.
const NAME_BYTES: usize = 15;
const MOST_SUGGESTED: usize = 5;

/// Finds them as `pgrep -x` does, apart from funclat itself, kernel threads and those that have exited. A name that the
/// kernel has cut can also be given in full.
pub fn processes_named(typed: &OsStr) -> Result<Vec<u32>> {
    let typed = typed.as_bytes().trim_ascii();
    ensure!(!typed.is_empty(), UsageError("the name after -n is empty; give a process's name, as ps shows it".into()));
    let read = |pid| Some((pid, fs::read(format!("/proc/{pid}/comm")).ok()?.strip_suffix(b"\n")?.to_vec()));
    let all: Vec<(u32, Vec<u8>)> = other_processes().filter_map(read).collect();
    let is_named =
        |pid, name: &[u8]| name == typed || name.len() == NAME_BYTES && typed.starts_with(name) && runs(pid, typed);
    let named: Vec<u32> = all.iter().filter(|(pid, name)| is_named(*pid, name)).map(|(pid, _)| *pid).collect();
    // A process that may not be read stays, so that the later error asks for the rights.
    let is_live = |pid: &u32| match process_areas(*pid) {
        Ok((_, areas)) => !areas.is_empty(),
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    let (live, shown) = (Vec::from_iter(named.iter().copied().filter(is_live)), String::from_utf8_lossy(typed));
    let problem = format!("no running process is called '{}'", printable(&shown));
    match similar(&shown, all.iter().map(|(_, name)| name)) {
        _ if !live.is_empty() => Ok(live),
        _ if !named.is_empty() => bail!("{problem}; those of that name have exited, or are kernel threads"),
        _ if shown.parse::<u32>().is_ok() => bail!("{problem}; give a process id with -p"),
        names if names.is_empty() => bail!("{problem}; `ps -e` shows the names"),
        names => bail!("{problem}; near names: {}", printable(&names.join(", "))),
    }
}

/// Whether the process's executable, or a word of its command line such as a script, is a file of this name.
fn runs(pid: u32, name: &[u8]) -> bool {
    let is_it = |path: &[u8]| Path::new(OsStr::from_bytes(path)).file_name().is_some_and(|it| it.as_bytes() == name);
    fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| is_it(path.as_os_str().as_bytes()))
        || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.split(|&byte| byte == 0).take(3).any(is_it))
}

fn similar<'a>(typed: &str, names: impl Iterator<Item = &'a Vec<u8>>) -> Vec<String> {
    let typed = typed.rsplit_once('/').map_or(typed, |(_, name)| name).to_lowercase();
    let rank = |name: &Vec<u8>| {
        let name = String::from_utf8_lossy(name).into_owned();
        let edits = strsim::osa_distance(&name.to_lowercase(), &typed);
        (edits <= (typed.len() / 4).max(1) || name.to_lowercase().contains(&typed)).then_some((edits, name))
    };
    let near: BTreeSet<_> = names.filter_map(rank).collect();
    near.into_iter().take(MOST_SUGGESTED).map(|(_, name)| name).collect()
}
