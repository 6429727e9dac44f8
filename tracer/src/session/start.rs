//! From a request to live probes.

use std::process;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use tracer_common::settings::{Scope, Settings};
use tracer_common::site::Site;

use super::budget::Budget;
use super::collect::Collector;
use super::debuggers::Debuggers;
use super::launch::PausedChild;
use super::members::Members;
use super::no_calls::NoCallDiagnosis;
use super::probes::Probes;
use super::processes::uretprobe_version;
use super::signals::SignalListener;
use super::target::{self, ExitWatcher};
use super::view_queue::ViewQueue;
use super::{Cgroup, Extensions, Followed, Frontend, Message, Request, Session, allocators, heap};
use crate::internal::binary::stop_downloading;
use crate::internal::capture::{Capture, Config, MappingFeed, Pace, ValueSizes, rights};
use crate::internal::console;
use crate::internal::names::bare_name;
use crate::internal::plan::{Builtin, Costs, kills_under_seccomp};
use crate::internal::recording::{About, Exit, Profiled};
use crate::internal::stacks::{KernelSymbols, Unwinder, interrupt_entries};
use crate::internal::symbols::processes_mapping;
use crate::internal::words::{plural, printable};

/// Room for the functions that a view adds while the trace runs.
const SPARE_FUNCTIONS: u32 = 2048;
const SPARE_SITES: u32 = 8 * SPARE_FUNCTIONS;
const SITES_PER_URETPROBE: u32 = 16;
/// Room for the functions of the allocators that a heap profile finds later.
const SPARE_ALLOCATORS: u32 = 512;
const SITES_PER_ALLOCATOR: u32 = 8;

impl Session {
    /// `command` is the request's command, ready to be started.
    pub(super) fn start(
        frontend: Frontend,
        request: Request,
        extensions: Extensions,
        followed: Option<Followed>,
        command: Option<process::Command>,
        mut to_view: ViewQueue,
    ) -> Result<Self> {
        let mut notes = Vec::new();
        let mut warn = |warning: &str| match frontend {
            Frontend::Cli => console::warn(warning),
            Frontend::Library => notes.push(Message::Note(warning.to_owned())),
        };
        // A command does not run yet, so the start takes nothing from it.
        let pace = request.budget.filter(|_| command.is_none()).and_then(Pace::if_busy);
        let why = extensions.why.map(super::why::Why::new);
        let mut probes = Probes::find_with(&request, extensions)?;
        probes.require_native()?;
        probes.pairs.require_pairs()?;
        probes.notes.drain(..).for_each(|note| warn(&note));
        probes.require_functions()?;
        log::debug!("planned {}", plural(probes.plan.site_count() as u64, "probe"));
        rights::check()?;
        target::check_pid_namespaces(request.pids(), probes.is_everywhere)?.iter().for_each(|warning| warn(warning));
        stop_downloading();
        let mut no_calls = NoCallDiagnosis::default();
        if !request.query.pids.is_empty() {
            no_calls.observe(&request, &probes, None);
            no_calls.copies().for_each(&mut warn);
        }

        // Fork before any BPF map exists, so that the child inherits none of their descriptors.
        let paused = command.map(PausedChild::fork).transpose()?;
        let exits = ExitWatcher::of(paused.as_ref().map_or(request.pids(), |it| std::slice::from_ref(&it.pid)))?;
        let pids: Vec<u32> = exits.pids().collect();
        let is_heap = request.sample_bytes() > 0;
        let heap_members = is_heap.then(|| Members::new(&request, &pids));
        let heap_members = heap_members.transpose().map_err(rights::explain)?;
        let probed = heap_members.as_ref().map_or(pids.clone(), Members::pids);
        let unnamed: Vec<u32> = probed.iter().copied().filter(|pid| !pids.contains(pid)).collect();
        if is_heap && paused.is_none() {
            heap::plan_for_running(&mut probes, &probed)?;
        }
        if is_heap && probes.is_empty() && !probed.is_empty() {
            warn(&format!("so far, {}", allocators::NONE_FOUND));
        }

        if request.off_cpu {
            // The kernel's symbols take as long to read as the programs take to load, so both happen at once. If no
            // thread can start, the symbols are read when they are needed.
            let _ = std::thread::Builder::new().spawn(KernelSymbols::shared);
        }
        let values = ValueSizes::new(&probes.values.tables, request.open_calls, request.is_interactive);
        let config = config(&request, &probes, &pids, probed);
        let mut capture = Capture::with_features(config, probes.features(), values, pace).map_err(rights::explain)?;
        let has_uretprobes = probes.plan.functions.iter().any(|planned| planned.function.exit == Exit::Uretprobe);
        let try_uretprobe = (has_uretprobes || request.is_interactive) && !kills_under_seccomp(uretprobe_version());
        let costs = match probes.plan.functions.is_empty() && !request.is_interactive {
            true => Costs::TYPICAL,
            false => capture.calibrate(try_uretprobe).map_err(rights::explain)?,
        };
        log::debug!("measured {costs:?}");
        pids.iter().try_for_each(|&pid| capture.list_process(pid, paused.is_some()))?;
        unnamed.iter().try_for_each(|&pid| capture.list_process(pid, false))?;
        let found = if request.pids().is_empty() { Vec::new() } else { target::descendants(&pids) };
        let (untraced, descendants) = if request.follow { (0, found) } else { (found.len() as u64, Vec::new()) };
        descendants.iter().try_for_each(|&(pid, _)| capture.list_process(pid, false))?;

        request.cgroup.iter().try_for_each(|cgroup| capture.list_cgroup(&cgroup.open()?))?;
        let members = request.cgroup.iter().flat_map(Cgroup::processes);
        let running = request.pids().iter().copied().chain(members).chain(descendants.iter().map(|&(pid, _)| pid));
        let running: Vec<u32> = running.collect();
        let unwinder = unwinder(&request, &probes, running.clone()).map_err(rights::explain)?;
        if let Some(period_ns) = request.sample_period_ns() {
            capture.start_sampling(period_ns).map_err(rights::explain)?;
        }
        if request.off_cpu {
            capture.mark_interrupts(&interrupt_entries())?;
        }
        capture.set_off_cpu(request.off_cpu).map_err(rights::explain)?;
        let signals = match frontend {
            Frontend::Cli => SignalListener::for_stop_signals()?,
            Frontend::Library => SignalListener::default(),
        };
        let gate = request.budget.map(|_| capture.gate()).transpose()?;
        let mut debuggers = Debuggers::default();
        if !probes.plan.files.is_empty() {
            debuggers.warnings(running.iter().copied()).iter().for_each(|warning| warn(warning));
        }
        // The probes are set last, since the target pays for them from here on.
        probes.attach(&mut capture, &costs).map_err(rights::explain)?;
        probes.require_functions()?;
        log::debug!("set the probes");

        let about = about(&request, &probes, &pids, followed.as_ref());
        let banner = banner(&request, &probes, &about);
        let mut collector = Collector::new(&request, &capture, unwinder)?;
        collector.values.follow(&probes.values);
        collector.pending.details.expressions = Some(probes.expressions());
        collector.pending.details.objects = probes.objects();
        capture.arm();
        let budget = gate.zip(request.budget).map(|(gate, share)| Budget::start(gate, costs, share)).transpose()?;
        running.into_iter().try_for_each(|pid| collector.find_blocked_threads(pid))?;
        if frontend == Frontend::Cli {
            // Scripts wait for this line, and it must not mix with the command's output.
            let _ = std::io::Write::write_all(&mut std::io::stderr(), banner.as_bytes());
        }

        collector.functions.follow(&probes.plan, &mut collector.pending);
        to_view.send(Message::Start(Box::new(about)));
        to_view.send(Message::Update(Box::new(std::mem::take(&mut collector.pending))));
        notes.into_iter().for_each(|note| to_view.send(note));
        let mut session = Self {
            debug_facts: probes.read_debug_facts(),
            request,
            probes,
            capture,
            costs,
            budget,
            why,
            collector,
            to_view,
            held_update: None,
            exits,
            followed,
            heap: heap_members.map(heap::HeapFollower::new),
            signals,
            child: None,
            // A heap profile sees to its own processes.
            descendants: if is_heap { Vec::new() } else { descendants },
            untraced,
            no_calls,
            without_first_thread: Vec::new(),
            debuggers,
            notes: Default::default(),
            has_warned_of_cost: false,
            early_end: None,
        };
        // The first callees get their probes before a command runs, so that a short one is not over by then.
        session.follow_slow_calls(&mut Default::default(), false)?;
        session.child = paused.map(PausedChild::release).transpose()?;
        Ok(session)
    }
}

/// `running` are the traced processes that exist already, if they are named.
fn unwinder(request: &Request, probes: &Probes, mut running: Vec<u32>) -> Result<Unwinder> {
    if !request.needs_mappings() && !probes.values.request().groups_by(Builtin::Caller) {
        return Ok(Unwinder::new(MappingFeed::default()));
    }
    let mut unwinder = Unwinder::new(MappingFeed::open()?);
    // A profile pins nothing: pinning the C library would read its debug info, which a heap profile does not need.
    probes.binaries().filter(|_| request.profile.is_none()).for_each(|binary| unwinder.pin(binary));
    if running.is_empty() && request.command.is_empty() {
        running.extend(probes.binaries().flat_map(|binary| processes_mapping(binary)));
    }
    running.into_iter().for_each(|pid| unwinder.watch(pid));
    Ok(unwinder)
}

/// `pids` are the processes that the request names, and `probed` those that get probes, unless all do.
fn config(request: &Request, probes: &Probes, pids: &[u32], probed: Vec<u32>) -> Config {
    let scope = match pids {
        [] if request.cgroup.is_some() => Scope::Cgroup,
        [] => Scope::Everyone,
        _ if request.follow => Scope::ListedAndDescendants,
        _ => Scope::Listed,
    };
    let mut sites = probes.plan.files.iter().flat_map(|file| file.sites.values());
    let go = sites.any(|site| site.has(Site::GO)) || request.is_interactive && probes.binaries().any(|it| it.is_go());
    let spare = u32::from(request.is_interactive);
    let spare_allocators = if request.sample_bytes() > 0 { SPARE_ALLOCATORS } else { 0 };
    let uretprobes = probes.plan.functions.iter().filter(|it| it.function.exit == Exit::Uretprobe).count() as u32;
    // Each site brings room for a few actions.
    let site_count = (probes.plan.site_count() + probes.plan.row_actions().count()) as u32;
    Config {
        settings: Settings { scope, go, ..request.settings() },
        attach: request.attach,
        pids: if probes.is_everywhere { Vec::new() } else { probed },
        functions: probes.names.function_count() + spare * SPARE_FUNCTIONS + spare_allocators,
        // Planning around a refused instruction can take a few more sites. So can replacing a uretprobe that is no
        // longer safe once the probes have to be set in every process.
        sites: site_count
            + site_count / 8
            + 16
            + SITES_PER_ALLOCATOR * spare_allocators
            + SITES_PER_URETPROBE * uretprobes
            + spare.max(probes.features().why.into()) * SPARE_SITES,
        is_changeable: true,
        open_calls: request.open_calls,
        // At a high rate, the samples of one deep stack would fill the small ring in a tenth of a second.
        ring_bytes: if request.off_cpu
            || request.sample_hz > 250
            || request.profile.is_some()
            || request.slower_than.is_some()
            || !probes.values.request().by.is_empty()
        {
            16 << 20
        } else {
            4 << 20
        },
    }
}

fn about(request: &Request, probes: &Probes, pids: &[u32], followed: Option<&Followed>) -> About {
    let mut target = match (request.command.first(), pids) {
        (Some(program), [pid]) => format!("{} (pid {pid})", program.display()),
        (_, []) if let Some(followed) = followed => followed.title(),
        (_, []) if let Some(cgroup) = &request.cgroup => format!("cgroup {}", cgroup.folder.display()),
        (_, []) => format!("every process that maps {}", few(probes.binaries().map(|it| it.name().to_owned()), "file")),
        _ => few(pids.iter().map(|&pid| format!("pid {pid} ({})", target::name_of(pid))), "process"),
    };
    if request.follow && !pids.is_empty() {
        target += " and descendants";
    }
    let system = rustix::system::uname();
    About {
        start_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64),
        host: system.nodename().to_string_lossy().into_owned(),
        kernel: system.release().to_string_lossy().into_owned(),
        target,
        arguments: std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect(),
        sample_hz: request.sample_hz,
        off_cpu: request.off_cpu,
        callees: request.callees,
        counters: request.counters.clone(),
        by: probes.expressions().key(),
        under: request.under.as_ref().map(ToString::to_string),
        slower_than_ns: request.slower_than_ns(),
        profile: request.profile.clone().map(|profile| Profiled { files: probes.profiled_files.clone(), ..profile }),
    }
}

fn few(names: impl Iterator<Item = String>, noun: &str) -> String {
    let names: Vec<_> = names.collect();
    if names.len() <= 3 { names.join(", ") } else { plural(names.len() as u64, noun) }
}

fn banner(request: &Request, probes: &Probes, about: &About) -> String {
    let what = match &probes.plan.functions[..] {
        _ if let Some(profile) = &request.profile => format!("a {} profile", profile.weight.key()),
        [only] => bare_name(&only.function.name).to_string(),
        _ => probes.plan.describe_rows(),
    };
    let until = match request.duration {
        Some(duration) => format!(" for {}.", humantime::format_duration(duration)),
        None if request.command.is_empty() => ". Ctrl-C ends it.".to_owned(),
        None => ".".to_owned(),
    };
    let is_widened = probes.is_everywhere
        && request.profile.is_none()
        && (!request.command.is_empty() || !request.pids().is_empty() || request.cgroup.is_some());
    let cost = if is_widened { " Other processes that map the same files pay for the probes too." } else { "" };
    let cost = if request.sample_bytes() > 0 { " Every call of malloc and free pays for probes." } else { cost };
    printable(&format!("Tracing {what} in {}{until}{cost}", about.target)).into_owned() + "\n"
}
