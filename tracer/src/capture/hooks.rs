//! The programs that run on tracepoints.

use std::ffi::CStr;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::perf_event_attr;
use tracer_common::waits::SchedulerFacts;

use super::kernel_types::KernelTypes;
use super::links::Links;
use super::loader::Loader;
use super::maps::Mapped;
use crate::internal::sys;

/// Fires in a thread that has just got a CPU, since Linux 6.15.
const ARRIVAL: &CStr = c"sched_exit_tp";
const KPROBE_SOURCE: &str = "/sys/bus/event_source/devices/kprobe/type";

pub type Logger = aya_log::EbpfLogger<&'static dyn log::Log>;

/// Loads a program, and runs it on the tracepoint until the result is closed.
pub(super) fn link(loader: &Loader, name: &str, tracepoint: &CStr) -> Result<OwnedFd> {
    link_loaded(&loader.program(name, 0)?, tracepoint)
}

fn link_loaded(program: &OwnedFd, tracepoint: &CStr) -> Result<OwnedFd> {
    sys::link_tracepoint(program.as_fd(), tracepoint)
        .with_context(|| format!("can't attach to the tracepoint {tracepoint:?}"))
}

fn attach(loader: &Loader, name: &str, tracepoint: &CStr, links: &mut Links) -> Result<OwnedFd> {
    let program = loader.program(name, 0)?;
    links.push(link_loaded(&program, tracepoint)?);
    Ok(program)
}

/// Follows threads as they start, exec and end. Returns the reader of the programs' log, under `-v`.
pub fn watch_processes(loader: &Loader, with_children: bool, links: &mut Links) -> Result<Option<Logger>> {
    attach(loader, "task_exited", c"sched_process_exit", links)?;
    attach(loader, "signalled", c"signal_deliver", links)?;
    let logging = attach(loader, "task_execed", c"sched_process_exec", links)?;
    if with_children {
        attach(loader, "task_started", c"task_newtask", links)?;
    }
    if !log::log_enabled!(log::Level::Debug) {
        return Ok(None);
    }
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", sys::number(logging.as_fd())))?;
    let id = info.lines().find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok());
    Ok(id.and_then(|id| {
        Logger::init_from_id(id).inspect_err(|error| log::debug!("no log from the BPF programs: {error}")).ok()
    }))
}

/// Attaches the programs that attribute each CPU's perf counters to the threads that run on it.
pub fn meter_threads(loader: &Loader, links: &mut Links) -> Result<()> {
    attach(loader, "meter_switch", c"sched_switch", links)?;
    if let Err(error) = attach(loader, "meter_arrival", ARRIVAL, links) {
        log::debug!("a call with a switch that goes unseen will have no counts: {error:#}");
    }
    Ok(())
}

pub fn watch_scheduler(loader: &Loader, links: &mut Links) -> Result<()> {
    let facts = scheduler_facts(loader)?;
    let arrivals = attach(loader, "arrived", ARRIVAL, links).map(drop).or_else(|_| probe_arrivals(loader, links));
    if let Err(error) = &arrivals {
        log::debug!("a long wait at a busy place may have no stack: {error:#}");
    }
    facts[0].sees_arrivals.set(arrivals.is_ok().into());
    if let Ok(types) = KernelTypes::read() {
        let offset = |structure, field| types.offsets(structure, [field]).map_or(0, |[offset]| offset);
        facts[0].run_delay_offset.set(run_delay_offset(&types).unwrap_or(0));
        facts[0].memory_offset.set(offset("task_struct", "mm"));
        facts[0].arguments_offset.set(offset("mm_struct", "arg_start"));
    }
    attach(loader, "woken", c"sched_wakeup", links)?;
    attach(loader, "waking", c"sched_waking", links)?;
    attach(loader, "switched", c"sched_switch", links).map(drop)
}

/// Tells the programs where the kernel's code for interrupts begins.
pub fn mark_interrupts(loader: &Loader, entries: &[Range<u64>]) -> Result<()> {
    for ([start, length], entry) in scheduler_facts(loader)?[0].interrupt_entries.iter().zip(entries) {
        start.set(entry.start);
        length.set(entry.end - entry.start);
    }
    Ok(())
}

fn scheduler_facts(loader: &Loader) -> Result<Mapped<SchedulerFacts>> {
    // SAFETY: the facts are `Shared` integers.
    unsafe { Mapped::new(&loader.map("SCHEDULER")?) }
}

/// The offset of `sched_info.run_delay` in `task_struct`. A kernel without CONFIG_SCHED_INFO has no such field.
fn run_delay_offset(types: &KernelTypes) -> Result<u64> {
    Ok(types.offsets("task_struct", ["sched_info"])?[0] + types.offsets("sched_info", ["run_delay"])?[0])
}

/// For a kernel without [`ARRIVAL`]: a kprobe on the first function that a thread runs when it gets a CPU.
fn probe_arrivals(loader: &Loader, links: &mut Links) -> Result<()> {
    let source = std::fs::read_to_string(KPROBE_SOURCE).context("this kernel has no kprobes")?.trim().parse()?;
    let program = loader.program("arrival_probed", 0)?;
    let link = |function: &CStr| {
        let mut event = perf_event_attr { type_: source, ..perf_event_attr::default() };
        event.__bindgen_anon_3.kprobe_func = sys::address(function);
        // The program runs on every CPU, whichever the event names.
        sys::link_perf_event(program.as_fd(), &mut event, -1, rustix::thread::sched_getcpu() as i32, 0)
    };
    // gcc renames the function when it changes its parameters.
    let link = link(c"finish_task_switch.isra.0").or_else(|_| link(c"finish_task_switch"));
    links.push(link.context("can't probe finish_task_switch")?);
    Ok(())
}
