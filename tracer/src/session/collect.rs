//! Turns what the kernel has gathered into updates.

mod stuck;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tracer_common::records::Call;
use tracer_common::site::Site;
use tracer_common::totals::Counter;

use self::stuck::{StuckCalls, Trace};
use super::function_table::FunctionTable;
use super::labels::Labels;
use super::listed::{ListedCalls, is_in_flight};
use super::values::ValueDecoder;
use super::{Request, awaits};
use crate::internal::capture::{Capture, Event, Inspector, OpenCalls, RawTally, Record, now_ns, rights};
use crate::internal::plan::Names;
use crate::internal::recording::{DetailedUpdate, FunctionId, LossCause, Losses, Slice, Tally};
use crate::internal::stacks::{OngoingWaits, Sampler, Unwinder};

/// The counters in which the BPF programs count losses.
const CAUSES: &[(Counter, LossCause)] = &[
    (Counter::ValuePoolFull, LossCause::ValuePoolFull),
    (Counter::CallTableFull, LossCause::CallTableFull),
    (Counter::ThreadTableFull, LossCause::ThreadTableFull),
    (Counter::CellTableFull, LossCause::BucketTableFull),
    (Counter::TooManyReturnProbes, LossCause::UretprobesTooDeep),
    (Counter::UnknownCaller, LossCause::CallerUnknown),
    (Counter::ChainTooLong, LossCause::TailCallChainTooLong),
    (Counter::TooManyChildren, LossCause::UnderBufferFull),
    (Counter::ParentAway, LossCause::UnderParentSwitched),
    (Counter::UnreadableGoroutine, LossCause::GoroutineUnreadable),
    (Counter::UnreadableKey, LossCause::KeyUnreadable),
    (Counter::UnmatchedReturn, LossCause::UnmatchedReturn),
    (Counter::UnmatchedSpanEnd, LossCause::UnmatchedSpanEnd),
    (Counter::UnmatchedPoll, LossCause::UnmatchedPoll),
    (Counter::AwaitDropped, LossCause::AwaitTableFull),
    (Counter::CalleeDropped, LossCause::CalleeTableFull),
    (Counter::DescendantTableFull, LossCause::DescendantTableFull),
    (Counter::ThreadUnwatched, LossCause::ThreadUnwatched),
    (Counter::AllocationUnseen, LossCause::AllocationUnseen),
    (Counter::BlockTableFull, LossCause::AllocationTableFull),
];

pub struct Collector {
    pub functions: FunctionTable,
    pub is_off_cpu: bool,
    /// Whether any call has entered.
    pub has_calls: bool,
    /// Whether code has run without its probes: in a copy, in a gap, or after they were withdrawn.
    pub lacked_probes: bool,
    /// The process that was last seen to copy probed code.
    pub last_copier: Option<u32>,
    /// How long the probes were missing since the last slice.
    pub gap_ns: u64,
    /// What the next update will announce.
    pub pending: DetailedUpdate,
    pub values: ValueDecoder,
    labels: Labels,
    listed: ListedCalls,
    sampler: Sampler,
    /// Present in a profile that records waits.
    ongoing_waits: Option<OngoingWaits>,
    /// In such a profile of Go programs: the kernel's table, in which to enter the goroutines that are parked already.
    parked: Option<OpenCalls>,
    /// Present if calls from before the trace can be told from later ones.
    stuck: Option<StuckCalls>,
    /// The end of the last slice, from the start of the trace.
    end_ns: u64,
    in_flight: BTreeMap<FunctionId, u64>,
}

impl Collector {
    /// The trace's clock starts at this call.
    pub fn new(request: &Request, capture: &Capture, unwinder: Unwinder) -> Result<Self> {
        let is_profile = request.profile.is_some();
        let inspector = (is_profile && request.off_cpu).then(Inspector::new).transpose()?;
        let origin_ns = now_ns();
        let period_ns = request.sample_period_ns().unwrap_or(0);
        let mut sampler = Sampler::new(unwinder, capture.stack_tops()?, period_ns, origin_ns, is_profile)?;
        if is_profile && (request.follow || request.cgroup.is_some() || request.pids().len() > 1) {
            sampler.use_titles();
        }
        let mut ongoing_waits = inspector.map(|inspector| OngoingWaits::new(inspector, origin_ns));
        if let Some(ongoing_waits) = &mut ongoing_waits {
            ongoing_waits.follow_wakers(capture.earlier_waits()?);
        }
        let profiles_goroutines = ongoing_waits.is_some() && capture.follows_goroutines();
        if profiles_goroutines {
            sampler.hide_go_runtime();
        }
        // The kernel knows a goroutine by a pid that only its first pid namespace can see.
        let can_enter_parked = profiles_goroutines && rights::pid_namespace("self").is_none();
        Ok(Self {
            sampler,
            ongoing_waits,
            parked: can_enter_parked.then(|| capture.another_open_calls()).transpose()?,
            stuck: StuckCalls::new(request),
            functions: FunctionTable::default(),
            is_off_cpu: request.off_cpu,
            has_calls: false,
            lacked_probes: false,
            last_copier: None,
            gap_ns: 0,
            pending: DetailedUpdate::default(),
            values: ValueDecoder::default(),
            labels: Labels::default(),
            listed: ListedCalls { origin_ns, slower_than_ns: request.slower_than_ns(), ended: Vec::new() },
            end_ns: 0,
            in_flight: BTreeMap::new(),
        })
    }

    /// Finds the threads of a process that were already blocked when the trace began. Call it once the trace is armed.
    pub fn find_blocked_threads(&mut self, pid: u32) -> Result<()> {
        self.stuck.iter_mut().for_each(|stuck| stuck.add_process(pid));
        if let Some((ongoing_waits, kernel)) = self.ongoing_waits.as_ref().zip(self.parked.as_ref()) {
            ongoing_waits.begin_goroutines(&mut self.sampler, kernel, pid);
        }
        self.ongoing_waits.iter_mut().try_for_each(|ongoing_waits| ongoing_waits.begin(&mut self.sampler, pid))
    }

    /// Counts every sampled block of these processes as freed.
    pub fn free_blocks_of<'a>(&mut self, pids: impl IntoIterator<Item = &'a u32>, capture: &mut Capture) {
        // Their last allocations may still be in the ring.
        self.read_events(capture);
        pids.into_iter().for_each(|&pid| self.sampler.free_all(pid));
    }

    /// Counts a loss due to missing probes, which only user space can notice.
    pub fn count_loss(&mut self, cause: LossCause) {
        self.pending.slice.losses.add_cause(cause, 1);
        self.lacked_probes = true;
    }

    /// Handles the events in the ring buffer, and returns whether it is now empty.
    pub fn read_events(&mut self, capture: &mut Capture) -> bool {
        let began_at = now_ns();
        let is_empty = capture.read_records(|record, _| match record {
            Record::Values(event) => self.values.receive(event, &mut self.sampler.unwinder),
            Record::Event(event) => self.receive(event),
            Record::OtherThread(event) => self.sampler.other_thread(event),
            Record::ThreadValues(owner, values) => self.sampler.thread_values(owner, &values),
        });
        self.sampler.flush();
        if is_empty {
            self.sampler.unwinder.caught_up(began_at);
        }
        is_empty
    }

    fn receive(&mut self, event: Event) {
        match event {
            Event::CallEnd(end) if end.flags & u32::from(Site::COUNTED) == 0 => self.sampler.forget_call(&end),
            Event::CallEnd(end) => {
                self.listed.receive(&end, self.values.of_ended(&end), &self.functions, &mut self.sampler);
            }
            Event::Stack(stack) => self.sampler.stack(stack, |number| Some(self.functions.get(number)?.id)),
            Event::WaitEnd(end) => self.sampler.wait_ended(end),
            Event::Freed(block) => self.sampler.freed(block),
            Event::FirstRun(run) => self.ongoing_waits.iter_mut().for_each(|it| it.first_run(&mut self.sampler, run)),
        }
    }

    /// Copies the stacks of the waits that have not ended, and of the calls from before the trace. Call it as the trace
    /// stops, while the kernel still follows the threads.
    pub fn copy_unfinished_waits(&mut self, capture: &mut Capture) {
        self.look_for_stuck_calls(capture, None);
        if self.is_off_cpu {
            let now_ns = now_ns();
            self.read_events(capture);
            self.sampler
                .copy_unfinished_waits(&capture.open_calls, now_ns, |number| Some(self.functions.get(number)?.id));
        }
    }

    /// Without `now_ns` it looks even if it has just done so.
    fn look_for_stuck_calls(&mut self, capture: &Capture, now_ns: Option<u64>) {
        // A call that a filter rejects or that has no probes has no record either.
        self.stuck.take_if(|_| self.lacked_probes || capture.filters_calls());
        if let Some(stuck) = &mut self.stuck {
            let (functions, kernel) = (&self.functions, &capture.open_calls);
            stuck.look_if_due(Trace { functions, kernel, unwinder: &mut self.sampler.unwinder }, now_ns);
        }
    }

    /// Ends a slice at `now_ns`. `is_quiet` promises that no traced thread is left to run a probe.
    pub fn slice(
        &mut self,
        capture: &mut Capture,
        names: &Names,
        now_ns: u64,
        is_quiet: bool,
    ) -> Result<DetailedUpdate> {
        let mut raw = capture.turn_epoch(is_quiet, |capture| _ = self.read_events(capture))?;
        self.read_events(capture);
        let end_ns = now_ns.saturating_sub(self.listed.origin_ns);
        let mut slice = Slice {
            start_ns: std::mem::replace(&mut self.end_ns, end_ns),
            end_ns,
            off_cpu: self.is_off_cpu,
            losses: losses(capture)?,
            ..Slice::default()
        };
        slice.losses.samples += self.sampler.take_lost();
        slice.losses.add(&self.pending.slice.losses);
        for (number, details) in self.values.end_turn(&mut raw, capture)? {
            self.has_calls = true;
            self.pending.details.tallies.extend(self.functions.get(number).map(|function| (function.id, details)));
        }
        let (tables, group) = ((&names.awaits, &self.functions), |key| self.values.group_of_turn(key));
        awaits::add_cells(capture.take_await_cells(), tables, group, &mut self.pending, &mut self.sampler);
        for (number, raw) in raw {
            if let Some(&function) = self.functions.get(number) {
                slice.tallies.insert(function.id, self.name_callees(raw, names, capture));
            } else if self.functions.allocators.contains(&number) {
                slice.allocator.count += raw.tally.entered;
            }
        }
        self.has_calls |= !slice.tallies.is_empty();
        self.derive_in_flight(&mut slice);
        let mut update = std::mem::take(&mut self.pending);
        update.slice = slice;
        Ok(update)
    }

    /// Adds the samples, the listed calls and the oldest of `open` to an update. `timeout` limits the wait for stacks
    /// to be named. It is `None` for the last update, which waits for every stack, and counts the calls in flight from
    /// `open`, since those no longer change.
    pub fn add_calls(
        &mut self,
        update: &mut DetailedUpdate,
        (capture, names): (&Capture, &Names),
        open: &[Call],
        now_ns: u64,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let is_final = timeout.is_none();
        if let Some(ongoing_waits) = &mut self.ongoing_waits {
            ongoing_waits.count(&mut self.sampler, &capture.open_calls, now_ns, is_final)?;
        }
        if is_final {
            self.sampler.cut_waits(open, &capture.open_calls, now_ns);
            update.slice.tallies.values_mut().for_each(|tally| tally.in_flight = 0);
            let in_flight = open.iter().filter(|call| is_in_flight(call));
            for (call, function) in in_flight.filter_map(|call| Some((call, self.functions.get(call.function.get())?)))
            {
                let tally = update.slice.tallies.entry(function.id).or_default();
                tally.in_flight += 1;
                tally.entered += u64::from(call.has(Call::UNDECIDED));
            }
        }
        let has_lost_calls = update.slice.tallies.values().any(|tally| tally.lost > 0);
        self.stuck.iter_mut().for_each(|stuck| stuck.has_lost_calls |= has_lost_calls);
        if !is_final {
            self.look_for_stuck_calls(capture, Some(now_ns));
        }
        self.sampler.list_earlier(self.stuck.iter().flat_map(|stuck| stuck.list(self.end_ns)).collect());
        let values = |call: &Call| self.values.of_open(call, capture, &mut self.sampler.unwinder);
        let shown = self.listed.open(open, &self.functions, now_ns, values);
        let with_awaits = |(call, listed)| (call, listed, awaits::stack_of(call, &names.awaits, capture));
        let shown = shown.into_iter().map(with_awaits).collect();
        let batch = self.sampler.take_batch(open, shown, &capture.open_calls, timeout)?;
        self.listed.ended.extend(batch.calls);
        (update.frames, update.stacks) = (batch.frames, batch.stacks);
        update.set_samples(batch.samples);
        update.set_calls(self.listed.take());
        update.set_open_calls(batch.open_calls);
        Ok(())
    }

    pub fn unwinder(&mut self) -> &mut Unwinder {
        &mut self.sampler.unwinder
    }

    pub fn resolve_dynamic_awaits(&mut self, capture: &mut Capture, names: &mut Names) -> Result<()> {
        awaits::resolve_dynamic(&mut names.awaits, capture, &mut self.sampler.unwinder)
    }

    /// Whether stacks of the last update are still being named.
    pub fn is_naming(&self) -> bool {
        self.sampler.is_behind()
    }

    /// Adds to a held update the stacks that have been named since it was made, without waiting for more.
    pub fn add_late_stacks(&mut self, update: &mut DetailedUpdate) -> Result<()> {
        let batch = self.sampler.receive(Some(Duration::ZERO))?;
        update.frames.extend(batch.frames);
        update.stacks.extend(batch.stacks);
        let earlier = update.take_samples();
        update.set_samples(earlier.into_iter().chain(batch.samples));
        update.set_open_calls(batch.open_calls);
        self.listed.ended.extend(batch.calls);
        Ok(())
    }

    fn name_callees(&mut self, raw: RawTally, names: &Names, capture: &Capture) -> Tally {
        let RawTally { mut tally, callees, .. } = raw;
        let unwinder = &mut self.sampler.unwinder;
        for (key, bucket, time) in callees {
            let by_bucket = tally.callees.entry(self.labels.callee(key, names, &capture.totals, unwinder)).or_default();
            by_bucket.entry(Some(bucket)).or_default().add(&time);
        }
        tally
    }

    /// A call never ends in an earlier epoch than it entered in, so what has not ended is in flight.
    fn derive_in_flight(&mut self, slice: &mut Slice) {
        for (&function, tally) in &slice.tallies {
            let open = self.in_flight.entry(function).or_default();
            *open = (*open + tally.entered).saturating_sub(tally.latency.count() + tally.unwound + tally.lost);
        }
        self.in_flight.retain(|_, open| *open > 0);
        for (&function, &open) in &self.in_flight {
            slice.tallies.entry(function).or_default().in_flight = open;
        }
    }
}

fn losses(capture: &mut Capture) -> Result<Losses> {
    let totals = &mut capture.totals;
    let (samples, events) = (totals.growth(Counter::SampleLost)?, totals.growth(Counter::EventLost)?);
    let mut losses = Losses { samples, events, ..Losses::default() };
    for &(counter, cause) in CAUSES {
        losses.add_cause(cause, totals.growth(counter)?);
    }
    Ok(losses)
}
