//! The loop of a running trace, and its end.

use std::future::pending;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until, timeout};
use tracer_common::totals::Counter;

use super::budget::Budget;
use super::collect::Collector;
use super::debug_facts::{DebugFacts, Facts};
use super::no_calls::TraceState;
use super::signals::SignalListener;
use super::{Command, Message, Session, heap, target, why};
use crate::internal::capture::{SweepMode, WRITER_SIGNAL, now_ns};
use crate::internal::recording::DetailedUpdate;
use crate::internal::words::plural;

const TICK: Duration = Duration::from_millis(250);
/// The kernel's list of the slowest calls is reset this often, so that every stretch of time has its own.
const TICKS_PER_PERIOD: u64 = 4;
/// While no call has come, a view is sent the likely reasons once in this many ticks.
const TICKS_PER_DIAGNOSIS: u64 = 12;
/// A call younger than this is not checked for being unwound, since that reads the target's memory.
const YOUNG_NS: u64 = 10_000_000;
/// How long an update waits for stacks to be named. Stacks that take longer come with a later update.
const NAMING_TIMEOUT: Duration = Duration::from_millis(100);
/// An interval of a profile is nothing but its stacks, so its last update is held back for them for up to this long.
const PROFILE_NAMING_TIMEOUT: Duration = Duration::from_secs(5);
/// While an update is held, the loop goes on, and checks for its stacks this often.
const NAMING_POLL: Duration = Duration::from_millis(20);
/// Ctrl-C reaches the command too. If the command ends within this time, funclat exits with its status.
const COMMAND_GRACE: Duration = Duration::from_secs(1);

enum Stop {
    Exited(u32),
    Signal(Signal),
    Elapsed,
    Asked,
    /// The probes had to be removed, for this reason.
    Early(String),
}

impl Session {
    pub(super) async fn run(mut self, mut commands: UnboundedReceiver<Command>) -> Result<Option<ExitStatus>> {
        let stop = self.trace(&mut commands).await;
        let ended = stop.and_then(|stop| self.finish(&stop).map(|()| stop));
        let closing = self.capture.into_closing();
        let why = match &ended {
            Ok(Stop::Exited(pid)) => format!("process {pid} exited"),
            Ok(Stop::Elapsed) => "the time is up".to_owned(),
            Ok(Stop::Signal(_) | Stop::Asked) => "stopped".to_owned(),
            Ok(Stop::Early(reason)) => reason.clone(),
            Err(error) => format!("{error:#}"),
        };
        let mut status = None;
        if let Some(mut child) = self.child.take() {
            if matches!(ended, Ok(Stop::Signal(Signal::INT))) {
                let _ = timeout(COMMAND_GRACE, self.exits.next()).await;
            }
            status = child.try_wait().ok().flatten();
            if status.is_none() {
                self.to_view.send(Message::Note(format!("the command goes on running, as pid {}", child.id())));
                // A program that outlives its trace would otherwise collect zombies.
                let _ = std::thread::Builder::new().spawn(move || child.wait());
            }
        }
        if let Some(left) = closing.backlog() {
            let note = format!("removing {left} probes, the busiest first; the kernel takes some 50 ms for each");
            self.to_view.send(Message::Note(note));
        }
        self.to_view.send(Message::End(why));
        self.to_view.close();
        drop(closing);
        log::debug!("removed the probes");
        ended.map(|_| status)
    }

    async fn trace(&mut self, commands: &mut UnboundedReceiver<Command>) -> Result<Stop> {
        let start = Instant::now();
        let every = |period| {
            let mut timer = interval_at(start + period, period);
            timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
            timer
        };
        let (mut ticks, mut intervals) = (every(TICK), self.request.interval.map(every));
        let deadline = self.request.duration.and_then(|duration| start.checked_add(duration));
        let ring = target::readable(self.capture.ring_descriptor()?)?;
        let (mut count, mut polls) = (0u64, every(NAMING_POLL));
        let mut cost_polls = every(why::COST_POLL);
        let mut heap_polls = every(heap::POLL);
        let mut writers = SignalListener::new([WRITER_SIGNAL])?;
        loop {
            if let Some(reason) = self.early_end.take() {
                return Ok(Stop::Early(reason));
            }
            // While the view lags, the kernel goes on counting, and counts the events that it has no room for.
            let view_keeps_up = self.to_view.flush();
            tokio::select! {
                biased;
                signal = self.signals.next() => return Ok(Stop::Signal(signal)),
                incident = self.capture.next_incident() => self.handle(incident)?,
                _ = writers.next() => self.handle_incidents()?,
                pid = self.exits.next() => match self.exits.is_empty() {
                    true => return Ok(Stop::Exited(pid)),
                    false => self.capture.unlist_process(pid)?,
                },
                () = or_never(deadline.map(sleep_until)) => return Ok(Stop::Elapsed),
                command = commands.recv() => match command {
                    None | Some(Command::Stop) => return Ok(Stop::Asked),
                    Some(command) => self.execute(command)?,
                },
                _ = or_never(intervals.as_mut().map(|it| it.tick())), if view_keeps_up && self.held_update.is_none() => {
                    self.held_update = Some((self.next_update()?, Instant::now()));
                    self.capture.start_period();
                    self.end_interval_if_named()?;
                    ticks.reset();
                }
                _ = cost_polls.tick(), if self.why.as_ref().is_some_and(why::Why::is_timing_callees) => {
                    self.watch_cost_of_timers()?;
                }
                _ = polls.tick(), if self.held_update.is_some() => self.end_interval_if_named()?,
                _ = ticks.tick() => if view_keeps_up && self.held_update.is_none() {
                    self.tick()?;
                    count += 1;
                    self.run_periodic_checks(count)?;
                } else {
                    self.handle_incidents()?;
                },
                _ = heap_polls.tick(), if self.heap.is_some() => {
                    self.follow_heap(false)?;
                    heap_polls.reset();
                }
                ready = ring.readable(), if view_keeps_up => if self.collector.read_events(&mut self.capture) {
                    ready?.clear_ready();
                },
            }
        }
    }

    pub(super) fn tick(&mut self) -> Result<()> {
        self.release_update();
        let update = self.next_update()?;
        self.to_view.send(Message::Update(update));
        Ok(())
    }

    fn end_interval_if_named(&mut self) -> Result<()> {
        let Some((update, since)) = &mut self.held_update else { return Ok(()) };
        self.collector.add_late_stacks(update)?;
        if self.request.profile.is_none() || !self.collector.is_naming() || since.elapsed() >= PROFILE_NAMING_TIMEOUT {
            self.release_update();
            self.to_view.send(Message::IntervalEnd);
        }
        Ok(())
    }

    /// Sends the held update. Unless the caller then sends `IntervalEnd`, the interval merges with the next one.
    fn release_update(&mut self) {
        if let Some((update, _)) = self.held_update.take() {
            self.to_view.send(Message::Update(update));
        }
    }

    fn next_update(&mut self) -> Result<Box<DetailedUpdate>> {
        self.handle_incidents()?;
        self.find_unreported_exits(now_ns().saturating_sub(TICK.as_nanos() as u64))?;
        self.capture.follow_cpus();
        self.collector.resolve_dynamic_awaits(&mut self.capture, &mut self.probes.names)?;
        self.follow_restarts()?;
        self.debug_facts.as_ref().and_then(DebugFacts::poll).into_iter().for_each(|facts| self.add_facts(facts));
        let open = self.capture.open_calls.sweep(SweepMode::Proof { began_before: now_ns() - YOUNG_NS })?;
        let now_ns = now_ns();
        let mut update = self.collector.slice(&mut self.capture, &self.probes.names, now_ns, false)?;
        let duty = self.budget.as_ref().map(|budget| budget.take_duty(now_ns));
        self.add_costs(&mut update.slice, duty)?;
        self.warn_of_cost(&update.slice);
        self.budget.take_if(|budget| budget.has_failed()).map(Budget::finish).transpose()?;
        self.collector.add_calls(
            &mut update,
            (&self.capture, &self.probes.names),
            &open,
            now_ns,
            Some(NAMING_TIMEOUT),
        )?;
        self.follow_slow_calls(&mut update, false)?;
        // Stop tracing the descendants that have exited, since their pids may be reused.
        let gone = self.descendants.extract_if(.., |&mut (pid, start)| target::start_time(pid) != Some(start));
        gone.collect::<Vec<_>>().into_iter().try_for_each(|(pid, _)| self.capture.unlist_process(pid))?;
        Ok(Box::new(update))
    }

    fn add_facts(&mut self, facts: Facts) {
        self.debug_facts = None;
        let Collector { functions, pending, .. } = &mut self.collector;
        let details = facts.details.into_iter().filter_map(|(number, it)| Some((functions.get(number)?.id, it)));
        pending.details.functions.extend(details);
        self.why.iter_mut().for_each(|why| why.details.extend(pending.details.functions.clone()));
        for note in facts.notes.into_iter().filter(|note| self.notes.insert(note.clone())) {
            self.to_view.send(Message::Note(note));
        }
    }

    fn run_periodic_checks(&mut self, ticks: u64) -> Result<()> {
        if ticks.is_multiple_of(TICKS_PER_PERIOD) {
            self.capture.start_period();
        }
        // This is done at doubling intervals, since with -x alone it reads the mappings of every process.
        if ticks.is_power_of_two() && !self.collector.has_calls && self.request.profile.is_none() {
            self.no_calls.observe(&self.request, &self.probes, self.child.as_ref().map(|child| child.id()));
        }
        if ticks % TICKS_PER_PERIOD == 1 && !self.probes.plan.files.is_empty() {
            let callers = self.capture.open_calls.threads().map(|thread| thread.pid.get());
            let warnings = self.debuggers.warnings(self.exits.pids().chain(callers));
            warnings.into_iter().for_each(|warning| self.to_view.send(Message::Note(warning)));
        }
        if ticks.is_multiple_of(TICKS_PER_DIAGNOSIS) && !self.collector.has_calls && self.request.is_interactive {
            let reasons = self.reasons_for_no_calls(false)?;
            self.to_view.send(Message::Waiting(reasons));
        }
        Ok(())
    }

    fn reasons_for_no_calls(&mut self, is_over: bool) -> Result<Vec<String>> {
        self.untraced += self.capture.totals.growth(Counter::UntracedChild)?;
        let (request, probes, child) = (&self.request, &self.probes, self.child.as_mut());
        let (untraced, lacked_probes) = (self.untraced, self.collector.lacked_probes);
        Ok(self.no_calls.reasons(TraceState { request, probes, child, untraced, lacked_probes, is_over }))
    }

    /// Sends the last update. Open calls are swept while the probes are still armed: afterwards, a call that has
    /// returned would look unwound.
    fn finish(&mut self, stop: &Stop) -> Result<()> {
        self.release_update();
        // No later update can report an incident that the guard's threads are still to read.
        self.capture.collect_incidents();
        self.handle_incidents()?;
        self.follow_heap(true)?;
        self.collector.copy_unfinished_waits(&mut self.capture);
        self.capture.open_calls.sweep(SweepMode::Final)?;
        let now_ns = now_ns();
        self.capture.disarm();
        let duty = self.budget.as_ref().map(|budget| budget.take_duty(now_ns));
        self.budget.take().map(Budget::finish).transpose()?;
        self.debug_facts.as_ref().map(DebugFacts::finish).into_iter().for_each(|facts| self.add_facts(facts));
        let is_quiet = matches!(stop, Stop::Exited(_)) && !self.request.follow;
        let mut update = self.collector.slice(&mut self.capture, &self.probes.names, now_ns, is_quiet)?;
        self.add_costs(&mut update.slice, duty)?;
        self.collector.add_calls(
            &mut update,
            (&self.capture, &self.probes.names),
            &self.capture.open_calls.list(),
            now_ns,
            None,
        )?;
        self.follow_slow_calls(&mut update, true)?;
        self.to_view.send(Message::Update(Box::new(update)));
        log::debug!("read the last totals");

        self.untraced += self.capture.totals.growth(Counter::UntracedChild)?;
        if !self.collector.has_calls && self.request.profile.is_none() {
            let reasons = self.reasons_for_no_calls(true)?;
            self.to_view.send(Message::Note(format!("no call was seen. {}", reasons.join(" "))));
            self.to_view.send(Message::Waiting(reasons));
        } else if self.untraced > 0 {
            let children = plural(self.untraced, "child process");
            self.to_view.send(Message::Note(format!("{children} went untraced; --follow traces children too")));
        }
        Ok(())
    }
}

async fn or_never<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
