//! The checks that load the real BPF programs, and probe funclat's own empty functions.

use anyhow::Result;
use tracer_common::settings::{Scope, Settings};

use super::{Finding, Status};
use crate::internal::capture::{AttachMode, Capture, Config, Inspector, MappingFeed, has_links, needs, perf_counters};
use crate::internal::plan::{Costs, kills_under_seccomp};
use crate::internal::recording::PerfCounter;
use crate::internal::session::uretprobe_version;
use crate::internal::words::duration;

pub fn run(has_rights: bool) -> Vec<Finding> {
    let untested = |why| {
        ["attaching", "CPU stacks", "--off-cpu", "--counters", "funclat stacks"]
            .map(|name| Finding::new(name, Status::Untested, why))
    };
    if !has_rights {
        let why = "needs the rights";
        return [Finding::new("probes", Status::Untested, why)].into_iter().chain(untested(why)).collect();
    }
    match probe().map_err(needs::explain) {
        Ok((mut capture, costs)) => {
            vec![
                probe_cost(&costs),
                attaching(),
                sampling(&mut capture),
                off_cpu(&mut capture),
                counters(),
                thread_stacks(),
            ]
        }
        Err(error) => {
            let fix = "run as root on the host, outside any seccomp filter, on a kernel with CONFIG_BPF_SYSCALL, \
                       CONFIG_BPF_EVENTS and CONFIG_UPROBE_EVENTS";
            [Finding::failed("probes", format!("{error:#}"), fix)].into_iter().chain(untested("needs probes")).collect()
        }
    }
}

fn probe() -> Result<(Capture, Costs)> {
    let mut capture = Capture::new(Config {
        settings: Settings { scope: Scope::Listed, slower_than_ns: u64::MAX, ..Settings::default() },
        attach: AttachMode::Auto,
        pids: Vec::new(),
        functions: 0,
        sites: 0,
        is_changeable: false,
        open_calls: 64,
        ring_bytes: 1 << 20,
    })?;
    let costs = capture.calibrate(!kills_under_seccomp(uretprobe_version()))?;
    Ok((capture, costs))
}

fn probe_cost(costs: &Costs) -> Finding {
    let [probe, step, uretprobe, floor] =
        [costs.emulated_ns, costs.step_ns, costs.uretprobe_ns, costs.sites_floor_ns].map(duration);
    let detail = format!(
        "one costs {probe}, and {step} more if single-stepped; a uretprobe {uretprobe}; an empty function reads {floor}"
    );
    Finding::ok("probes", detail)
}

fn attaching() -> Finding {
    let slow = "a perf event for each probe, which takes an open file and is slow to remove";
    match [false, true].map(|by_pid| has_links(by_pid).unwrap_or(false)) {
        [_, true] => Finding::ok("attaching", "uprobe_multi: thousands of probes at once"),
        [true, _] => Finding::limited(
            "attaching",
            format!("for one process, {slow}"),
            "use a kernel whose uprobe_multi sees every thread, as in Linux 6.6.35 and 6.10",
        ),
        _ => Finding::limited("attaching", slow, "use a kernel with uprobe_multi, as in Linux 6.6.35"),
    }
}

fn sampling(capture: &mut Capture) -> Finding {
    match MappingFeed::open().and_then(|_| capture.start_sampling(10_000_000)) {
        Ok(()) => Finding::ok("CPU stacks", "sampled by a timer on each CPU"),
        Err(error) => {
            let fix = "add CAP_SYS_ADMIN or set kernel.perf_event_paranoid to 2; or trace with --hz 0";
            Finding::limited("CPU stacks", format!("{error:#}"), fix)
        }
    }
}

fn off_cpu(capture: &mut Capture) -> Finding {
    match capture.set_off_cpu(true) {
        Ok(()) => Finding::ok("--off-cpu", "the scheduler's tracepoints attach"),
        Err(error) => Finding::limited("--off-cpu", format!("{error:#}"), "use a kernel with CONFIG_TRACEPOINTS"),
    }
}

fn counters() -> Finding {
    let (mut present, mut absent, mut first_missing) = (Vec::new(), Vec::new(), None);
    for counter in PerfCounter::ALL {
        let missing = perf_counters::check(counter).err();
        if missing.is_some() { &mut absent } else { &mut present }.push(counter.to_string());
        first_missing = first_missing.or(missing);
    }
    let present = if present.is_empty() { "none".into() } else { present.join(", ") };
    match first_missing {
        None => Finding::ok("--counters", present),
        Some(missing) => Finding::limited(
            "--counters",
            format!("{present}; no {}: {}", absent.join(", "), missing.cause),
            missing.fix,
        ),
    }
}

fn thread_stacks() -> Finding {
    match Inspector::new().and_then(|inspector| inspector.list(std::process::id())) {
        Ok(_) => Finding::ok("funclat stacks", "a task iterator reads threads without stopping them"),
        Err(error) => {
            Finding::limited("funclat stacks", format!("{error:#}"), "use a kernel with CONFIG_DEBUG_INFO_BTF")
        }
    }
}
