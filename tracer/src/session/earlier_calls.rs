//! Finds calls that began before the trace and are still running. No probe saw them enter, but their stacks show them.

use tracer_common::site::Site;

use super::file_usage::describe_process;
use super::probes::Probes;
use super::{Request, target};
use crate::internal::binary::Binary;
use crate::internal::capture::{Inspector, MappingFeed};
use crate::internal::names::bare_name;
use crate::internal::stacks::{Location, Unwinder, function_frame, snapshot};

/// Reading one process's stacks takes some milliseconds.
const MOST_PROCESSES: usize = 8;

impl Request {
    /// The running processes that it names: those of `-p` and, with `--follow`, their descendants.
    pub(crate) fn running_processes(&self) -> Vec<u32> {
        let descendants = if self.follow { target::descendants(self.pids()) } else { Vec::new() };
        self.pids().iter().copied().chain(descendants.into_iter().map(|(pid, _)| pid)).collect()
    }
}

/// A sentence about the first such call in these processes. Use it only if no call has entered during the trace.
pub fn find(probes: &Probes, pids: &[u32]) -> Option<String> {
    let mut inspector = Inspector::new().ok()?;
    let mut unwinder = Unwinder::new(MappingFeed::default());
    pids.iter().take(MOST_PROCESSES).find_map(|&pid| {
        snapshot(&mut inspector, &mut unwinder, pid).ok()?.into_iter().find_map(|thread| {
            let name = thread.trace?.user.iter().find_map(|location| match location {
                Location::Code(binary, address) if is_traced(probes, binary, *address) => {
                    Some(function_frame(binary, *address).name)
                }
                _ => None,
            })?;
            Some(format!(
                "{} has been inside {}, in thread {}, since before the trace began, and only calls that begin later \
                 count: `funclat stacks -p {pid}` shows where it is.",
                describe_process(pid),
                bare_name(&name),
                thread.tid
            ))
        })
    })
}

fn is_traced(probes: &Probes, binary: &Binary, address: u64) -> bool {
    let start = |address| binary.symbol_covering(address).map(|symbol| symbol.address);
    let Some(function) = start(address) else { return false };
    let Some(offset) = binary.code_offset(function) else { return false };
    probes.plan.files.iter().filter(|file| file.binary.identity() == binary.identity()).any(|file| {
        let entry = file.sites.range(offset..).find(|(_, site)| site.has(Site::ENTERS) && site.has(Site::COUNTED));
        entry.and_then(|(&offset, _)| start(binary.code_address(offset)?)) == Some(function)
    })
}
