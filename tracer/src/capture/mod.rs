//! The kernel side: the only part that loads programs, sets probes and reads maps.

#[cfg(test)]
mod action_tests;
mod by_process;
mod calibrate;
mod clock;
mod config;
mod cpus;
mod deferred;
mod earlier_waits;
mod empty;
mod events;
mod futures;
mod gate;
mod goroutines;
mod guard;
mod helper_process;
mod hooks;
mod inspector;
mod kernel_types;
mod leases;
mod links;
mod loader;
mod mappings;
mod maps;
pub mod memory;
pub mod needs;
mod open_calls;
mod pace;
pub mod perf_counters;
mod points;
mod probe_set;
pub mod rights;
mod safeguards;
mod stack_tops;
mod timers;
mod totals;
mod uprobes;
mod values;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aya::maps::{Map, MapData, RingBuf};
pub use clock::now_ns;
pub(crate) use config::OPEN_CALLS;
pub use config::{Config, LABELS};
pub(crate) use earlier_waits::EarlierWaits;
pub(crate) use events::Record;
pub use events::{Event, StackEvent, thread_name};
pub(crate) use futures::AwaitCell;
pub use gate::Gate;
pub(crate) use guard::Incident;
pub use inspector::Inspector;
pub(crate) use leases::{Overwrite, WRITER_SIGNAL};
pub use links::Closing;
pub use mappings::{Change, ChangeKind, MappingFeed};
pub use open_calls::{OpenCalls, SweepMode};
pub(crate) use pace::Pace;
use rustc_hash::FxHashMap;
pub use stack_tops::StackTops;
pub(crate) use totals::WhyCell;
pub use totals::{RawTally, Totals};
use tracer_common::Shared;
use tracer_common::heap::Allocator;
use tracer_common::settings::{Control, Features, Scope, process};
use tracer_common::totals::Counter;
pub use uprobes::{AttachMode, has_links};
pub(crate) use values::{ValueEvent, ValueMaps, ValueSizes};

use self::deferred::Deferred;
use self::futures::FutureMaps;
use self::links::Links;
use self::loader::Loader;
use self::maps::{Barrier, Keyed, Mapped};
use self::perf_counters::Counters;
use self::points::{NO_ROOM, PointMaps, Room};
use self::probe_set::{EVERY_PROCESS, ProbeSet};
use self::safeguards::Safeguards;
use self::timers::Timers;
use self::uprobes::Uprobes;
use crate::internal::plan::{FileId, Plan, SchedulerProbes};
use crate::internal::sys;

fn possible_cpus() -> Result<u32> {
    Ok(aya::util::nr_cpus().map_err(|(path, error)| anyhow::anyhow!(error).context(path))? as u32)
}

fn online_cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(path, error)| anyhow::anyhow!(error).context(path))
}

fn join<T>(thread: std::thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The longest that the ring goes unread while an epoch ends.
const RING_PATIENCE: Duration = Duration::from_millis(25);

pub struct Capture {
    pub totals: Totals,
    pub open_calls: OpenCalls,
    config: Config,
    features: Features,
    loader: Arc<Loader>,
    uprobes: Arc<Uprobes>,
    control: Mapped<Control>,
    points: PointMaps,
    /// Present if calls have values, or may get them.
    values: Option<ValueMaps>,
    /// Present if calls can be async.
    futures: Option<FutureMaps>,
    /// The calls that `--where` left out in the epoch that ended last, by function.
    filtered: FxHashMap<u32, u64>,
    filters_calls: bool,
    processes: Keyed<u32, u8>,
    ring: RingBuf<MapData>,
    barrier: Arc<Barrier>,
    logger: Option<hooks::Logger>,
    /// The generation of the plan that was attached last.
    generation: u32,
    /// The probes that act now. A [`Gate`] shares them.
    armed: Arc<Mutex<ProbeSet>>,
    /// The probes of a plan that is attached but not yet armed.
    staged: ProbeSet,
    /// The probes in Go's schedulers that the next plan is to have.
    schedulers: Vec<SchedulerProbes>,
    hook_links: Links,
    scheduler_links: Links,
    sampler: Deferred,
    timers: Option<Timers>,
    counters: Counters,
    closing: Closing,
    /// This field comes last, so that it is dropped after every probe is gone.
    safeguards: Safeguards,
}

impl Capture {
    /// Loads the programs. No probe is set yet.
    pub fn new(config: Config) -> Result<Self> {
        Self::with_features(config, Features::default(), None, None)
    }

    pub(crate) fn with_features(
        mut config: Config,
        mut features: Features,
        values: Option<ValueSizes>,
        pace: Option<Pace>,
    ) -> Result<Self> {
        needs::check()?;
        config.settings.callees |= features.why;
        features.actions |= config.settings.callees;
        config.settings.go |= features.goroutines;
        features.has_no_chains = std::env::var_os("FUNCLAT_CHAINS").is_some_and(|value| value == "0");
        let reads_values = std::mem::replace(&mut features.values, values.is_some());
        let mut sizes = config.size(&features)?;
        sizes.extend(values.iter().flat_map(ValueSizes::maps));
        let loader = Arc::new(Loader::new(&config.settings, &features, &sizes)?.with_pace(pace));
        // The probes pay nothing for values until they have some.
        loader.choose_programs(&config.settings, &Features { values: reads_values, ..features });
        log::debug!("made the maps");
        let mut hook_links = Links::default();
        let counters = Counters::start(&loader, config.settings.counters)?;
        if config.settings.counters != 0 {
            hooks::meter_threads(&loader, &mut hook_links)?;
        }
        let sampler = Deferred::new(&loader, "timer_sample", 0);
        let (uprobes, others, safeguards) = std::thread::scope(|scope| {
            let safeguards = scope.spawn(|| Safeguards::new(&loader, !config.settings.profile));
            let uprobes = scope.spawn(|| {
                let is_heap = config.settings.sample_bytes > 0;
                Uprobes::load(&loader, config.attach, is_heap || !config.pids.is_empty(), is_heap)
            });
            let logger = hooks::watch_processes(
                &loader,
                matches!(config.settings.scope, Scope::Listed | Scope::ListedAndDescendants),
                &mut hook_links,
            );
            let others = logger.and_then(|logger| Ok((logger, OpenCalls::new(&loader)?)));
            // This thread would only wait meanwhile. A failure is reported if sampling starts.
            let _ = sampler.get();
            (join(uprobes), others, join(safeguards))
        });
        let (uprobes, (logger, open_calls)) = (Arc::new(uprobes?), others?);
        // SAFETY: zeros are valid in each, the programs write to none, and what user space writes is `Shared`.
        let (control, processes) =
            unsafe { (Mapped::new(&loader.map("CONTROL")?)?, Keyed::new(loader.map("PROCESSES")?)?) };
        log::debug!("loaded the programs");
        Ok(Self {
            totals: Totals::new(&loader, config.settings.functions, features.values)?,
            values: values.map(|sizes| ValueMaps::new(&loader, sizes, config.settings.functions)).transpose()?,
            futures: features.futures.then(|| FutureMaps::new(&loader)).transpose()?,
            filtered: FxHashMap::default(),
            filters_calls: false,
            ring: Map::RingBuf(loader.map("EVENTS")?.data).try_into()?,
            points: PointMaps::new(&loader, features.actions)?,
            barrier: Arc::new(Barrier::new()?),
            generation: Control::CALIBRATING,
            armed: Arc::default(),
            staged: ProbeSet::default(),
            schedulers: Vec::new(),
            scheduler_links: Links::default(),
            sampler,
            timers: None,
            closing: Closing::default(),
            counters,
            open_calls,
            config,
            features,
            loader,
            uprobes,
            control,
            processes,
            logger,
            hook_links,
            safeguards,
        })
    }

    fn control(&self) -> &Control {
        &self.control[0]
    }

    /// Traces a process from now or, `after_exec`, once it runs another program.
    pub fn list_process(&self, pid: u32, after_exec: bool) -> Result<()> {
        let state = if after_exec { process::BEFORE_EXEC } else { process::TRACED };
        self.processes.set(pid, state).context("there are too many processes to follow")
    }

    pub fn list_cgroup(&self, folder: &File) -> Result<()> {
        // SAFETY: the map takes descriptors' numbers, and is never read.
        let cgroups = unsafe { Keyed::<u32, u32>::new(self.loader.map("CGROUP")?) }?;
        cgroups.set(0, sys::number(folder.as_fd())).context("the kernel does not take the cgroup")
    }

    /// From the next plan on, the probes are set in every process, and the programs pick whom to count.
    pub(crate) fn probe_everywhere(&mut self) {
        self.config.pids.clear();
        self.control().is_everywhere.set(1);
    }

    pub(crate) fn uses_perf_events(&self) -> bool {
        self.uprobes.uses_perf_events()
    }

    pub fn unlist_process(&self, pid: u32) -> Result<()> {
        Ok(self.processes.delete(&[pid])?)
    }

    /// Refuses a plan that is too large, before any of its probes is set.
    pub fn check_room(&self, plan: &Plan) -> Result<()> {
        let fits = plan.site_count() <= self.config.sites as usize
            && plan.functions.iter().all(|it| it.id < self.config.settings.functions);
        ensure!(fits, NO_ROOM);
        let returns =
            plan.functions.iter().filter(|it| it.function.exit == crate::internal::recording::Exit::Uretprobe).count();
        self.uprobes.check_room((plan.site_count() + returns) * self.config.pids.len().max(1))
    }

    /// Sets a plan's probes, which do nothing until [`Self::arm`]. Returns the instructions that the kernel refused;
    /// if there are any, the plan must be made again without them.
    pub fn attach(&mut self, plan: &Plan) -> Result<Vec<(FileId, u64)>> {
        self.loader.end_pace();
        let runs_actions = self.features.actions;
        self.staged.clear(&mut self.closing);
        // Even and odd generations use different halves of the sites. The new one must not get the armed plan's half.
        let armed = self.control().generation.get();
        self.generation += if armed != Control::DISARMED && (self.generation + 1) % 2 == armed % 2 { 2 } else { 1 };
        let half = if self.config.is_changeable { self.generation % 2 } else { 0 };
        let mut room = Room::new(calibrate::SITES + half * self.config.sites, self.config.sites);

        for (function, allocator) in plan.functions.iter().filter_map(|it| Some((it.id, it.allocator?))) {
            // SAFETY: zeros are a valid allocator, and the programs only read it.
            let allocators = unsafe { Mapped::<Shared<Allocator>>::new(&self.loader.map("ALLOCATORS")?)? };
            allocators[function as usize].set(allocator);
        }
        let is_heap = self.config.settings.sample_bytes > 0;
        self.staged.pids.clone_from(&self.config.pids);
        // The whole host would pay for probes on malloc, so a heap profile with no process yet sets none.
        if self.config.pids.is_empty() && !is_heap {
            self.staged.pids.push(EVERY_PROCESS);
        }
        for file in &plan.files {
            self.safeguards.protect(&self.loader, file)?;
            let mut probes = self.points.write(&plan.points(file, runs_actions), self.generation, &mut room)?;
            if is_heap {
                by_process::order_for_running_process(&mut probes, file, plan);
            }
            self.staged.files.push((Arc::clone(&file.binary), probes));
        }
        self.stage_schedulers()?;
        self.staged.set(&self.uprobes)
    }

    /// Switches, in one write, from the probes that acted so far to those last attached.
    pub fn arm(&mut self) {
        let mut armed = self.armed.lock().unwrap_or_else(PoisonError::into_inner);
        self.control[0].follows_goroutines.set((!self.staged.schedulers.is_empty()).into());
        self.control[0].generation.set(self.generation);
        std::mem::replace(&mut *armed, std::mem::take(&mut self.staged)).clear(&mut self.closing);
    }

    /// Stops counting, and starts to remove every probe.
    pub fn disarm(&mut self) {
        self.control().generation.set(Control::DISARMED);
        self.armed.lock().unwrap_or_else(PoisonError::into_inner).clear(&mut self.closing);
        self.staged.clear(&mut self.closing);
        self.timers.take().into_iter().for_each(|timers| timers.join(&mut self.hook_links));
        self.closing.start(&mut self.hook_links);
        self.closing.start(&mut self.scheduler_links);
    }

    /// Removes every probe. The result tells when the last one is gone.
    pub fn into_closing(mut self) -> Closing {
        self.disarm();
        self.closing.keep_until_done(self.safeguards);
        self.closing
    }

    pub fn start_sampling(&mut self, period_ns: u64) -> Result<()> {
        self.timers = Some(Timers::start(&self.sampler, period_ns)?);
        Ok(())
    }

    /// Gives the CPUs that have come online their timers and counters. One that is not ready is tried the next time.
    pub(crate) fn follow_cpus(&mut self) {
        let timers = self.timers.as_mut().map_or(Ok(()), Timers::follow_cpus);
        if let Err(error) = timers.and(self.counters.follow_cpus()) {
            log::debug!("a CPU came online, but {error:#}");
        }
    }

    /// `entries` are the kernel's code through which interrupts begin. Their wake-ups get no user stack.
    pub(crate) fn mark_interrupts(&self, entries: &[std::ops::Range<u64>]) -> Result<()> {
        hooks::mark_interrupts(&self.loader, entries)
    }

    pub fn stack_tops(&self) -> Result<StackTops> {
        StackTops::new(&self.loader)
    }

    pub fn set_off_cpu(&mut self, on: bool) -> Result<()> {
        if !on {
            self.control().off_cpu_since.set(0);
            self.closing.start(&mut self.scheduler_links);
            self.switch_schedulers(false)?;
        } else if self.scheduler_links.is_empty() {
            let mut links = Links::default();
            hooks::watch_scheduler(&self.loader, &mut links)?;
            self.switch_schedulers(true)?;
            self.scheduler_links = links;
            self.control().off_cpu_since.set(now_ns());
        }
        Ok(())
    }

    /// From now, the calls of this function add up the callees of the nodes that have a bit in `nodes`.
    pub(crate) fn survey(&self, function: u32, nodes: u64) {
        self.control().followed_row.set(function.into());
        self.control().surveyed.set(nodes);
    }

    pub(crate) fn surveyed(&self) -> u64 {
        self.control().surveyed.get()
    }

    /// Empties the lists of slowest calls.
    pub fn start_period(&self) {
        self.control().period.set(self.control().period.get() + 1);
    }

    /// Returns once every program that is running now has ended.
    pub fn wait_for_programs(&self) -> Result<()> {
        Ok(self.barrier.wait()?)
    }

    /// Ends the epoch and returns its totals. `is_quiet` promises that no traced thread can be running a program.
    /// On a crowded host the wait for the programs can take seconds, so `meanwhile` gets turns to empty the ring.
    pub fn turn_epoch(
        &mut self,
        is_quiet: bool,
        mut meanwhile: impl FnMut(&mut Self),
    ) -> Result<FxHashMap<u32, RawTally>> {
        let ended = self.control().epoch.get();
        self.control().epoch.set(ended ^ 1);
        if !is_quiet {
            let (barrier, (passed, has_passed)) = (Arc::clone(&self.barrier), mpsc::channel::<()>());
            let waiter = std::thread::Builder::new().spawn(move || {
                let _hang_up_when_done = passed;
                barrier.wait()
            })?;
            while has_passed.recv_timeout(RING_PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                meanwhile(self);
            }
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        let tallies = self.totals.take(ended)?;
        self.filtered = self.values.as_ref().map(|maps| maps.take_filtered(ended)).unwrap_or_default();
        let mut armed = self.armed.lock().unwrap_or_else(PoisonError::into_inner);
        armed.links.count_calls(|function| tallies.get(&function).map_or(0, |raw| raw.tally.entered));
        Ok(tallies)
    }

    /// A descriptor that is readable when the ring is filling up.
    pub fn ring_descriptor(&self) -> Result<OwnedFd> {
        Ok(self.ring.as_fd().try_clone_to_owned()?)
    }

    /// Reads events until the ring is empty, and tells whether it got there. It stops after one ring's worth, so that a
    /// busy target cannot keep it here.
    pub fn read_events(&mut self, mut handle: impl FnMut(Event, &OpenCalls)) -> bool {
        self.read_records(|record, open_calls| {
            if let Record::Event(event) = record {
                handle(event, open_calls);
            }
        })
    }

    /// Like [`Self::read_events`], with values too.
    pub(crate) fn read_records(&mut self, mut handle: impl FnMut(Record, &OpenCalls)) -> bool {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        let mut read = 0;
        while read < self.config.ring_bytes as usize {
            let Some(bytes) = self.ring.next() else { return true };
            read += bytes.len();
            if let Some(event) = Record::decode(&bytes, self.values.as_ref()) {
                handle(event, &self.open_calls);
            }
        }
        false
    }

    fn forget_calibration(&mut self) -> Result<()> {
        self.read_events(|_, _| {});
        self.start_period();
        self.totals.growth(Counter::Hit)?;
        self.totals.growth(Counter::SteppedHit)?;
        self.totals.clear_labels()
    }
}
