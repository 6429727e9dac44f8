//! Finds the calls that began before the trace and are still running: people attach during the stall. No probe saw
//! them begin, so they are known only as a traced function's frame on a stack, with no record of a call.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::records::Call;

use crate::internal::capture::{Inspector, OpenCalls};
use crate::internal::recording::{FunctionId, OpenCall, ThreadState};
use crate::internal::session::Request;
use crate::internal::session::function_table::FunctionTable;
use crate::internal::stacks::{EarlierCall, GoProcess, Location, StackTrace, Unwinder, process_name, snapshot_of};
use crate::internal::symbols::{processes_mapping, thread_ids};

/// The search of the processes is given up after this long, since the trace's events wait meanwhile.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// The calls that were found are looked for again this often.
const LOOK_EVERY_NS: u64 = 1_000_000_000;
const MOST_CALLS: usize = 100;

/// A thread's id, or a goroutine's address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Runner {
    Thread(u32),
    Goroutine(u64),
}

#[derive(Default)]
pub struct StuckCalls {
    /// The processes that are still to be searched.
    unsearched: Vec<u32>,
    /// No process is named, so those to search are the ones that map the traced files.
    is_everywhere: bool,
    /// Once a call has been lost, a frame without a record no longer shows that its call is an earlier one.
    pub has_lost_calls: bool,
    inspector: Option<Inspector>,
    looked_at: u64,
    found: Vec<(Runner, EarlierCall)>,
}

/// What the search needs of the trace.
pub struct Trace<'a> {
    pub functions: &'a FunctionTable,
    pub kernel: &'a OpenCalls,
    pub unwinder: &'a mut Unwinder,
}

impl StuckCalls {
    /// `None` for a trace in which a later call can have no record too, or in which no call can be earlier.
    pub fn new(request: &Request) -> Option<Self> {
        let records_every_call = request.under.is_none() && request.budget.is_none();
        let is_everywhere = request.pids().is_empty() && request.cgroup.is_none();
        (records_every_call && request.profile.is_none() && request.command.is_empty())
            .then(|| Self { is_everywhere, ..Self::default() })
    }

    pub fn add_process(&mut self, pid: u32) {
        self.unsearched.push(pid);
    }

    /// The calls as of the last look. Their age is that of the trace, which they are older than.
    pub fn list(&self, age_ns: u64) -> Vec<EarlierCall> {
        let aged = |it: &EarlierCall| EarlierCall { call: OpenCall { age_ns, ..it.call.clone() }, ..it.clone() };
        self.found.iter().map(|(_, call)| aged(call)).collect()
    }

    /// Without `now_ns`, a look is due in any case.
    pub fn look_if_due(&mut self, trace: Trace, now_ns: Option<u64>) {
        if now_ns.is_none_or(|now_ns| now_ns >= self.looked_at + LOOK_EVERY_NS) {
            self.looked_at = now_ns.unwrap_or(0);
            self.look(trace);
        }
    }

    /// The first time, searches every thread. Later, drops the calls that have ended. The probes must be armed.
    fn look(&mut self, mut trace: Trace) {
        if std::mem::take(&mut self.is_everywhere) {
            let pids = trace.unwinder.pinned().flat_map(processes_mapping).filter(|&pid| pid != std::process::id());
            self.unsearched = Vec::from_iter(pids.collect::<FxHashSet<_>>());
        }
        let mut wanted = FxHashMap::<u32, Option<FxHashSet<Runner>>>::default();
        for (runner, EarlierCall { call, .. }) in std::mem::take(&mut self.found) {
            wanted.entry(call.pid).or_default().get_or_insert_default().insert(runner);
        }
        wanted.extend(self.unsearched.drain(..).map(|pid| (pid, None)));
        let began = Instant::now();
        for (pid, runners) in wanted.into_iter().take_while(|_| began.elapsed() < SEARCH_TIME) {
            if let Err(error) = self.search_threads(&mut trace, pid, runners.as_ref()) {
                log::debug!("process {pid} was not searched for calls from before the trace: {error:#}");
            }
            self.search_goroutines(&mut trace, pid, runners.as_ref());
        }
        self.found.truncate(MOST_CALLS);
        if self.found.is_empty() {
            self.inspector = None;
        }
    }

    /// A thread's call is an earlier one if the thread has entered no traced function since the probes were armed; or
    /// if it has, but has no open call of this function while it stays off its CPU.
    fn search_threads(&mut self, trace: &mut Trace, pid: u32, only: Option<&FxHashSet<Runner>>) -> Result<()> {
        let inspector = match &mut self.inspector {
            Some(inspector) => inspector,
            none => none.insert(Inspector::new()?),
        };
        let tids = thread_ids(pid).filter(|&tid| only.is_none_or(|only| only.contains(&Runner::Thread(tid))));
        let mut threads = snapshot_of(inspector, trace.unwinder, pid, tids.collect())?;
        threads
            .retain(|it| it.trace.as_ref().is_some_and(|stack| !traced_in(trace.functions, stack, false).is_empty()));
        if threads.is_empty() {
            return Ok(());
        }
        let (open, has_entered) = (trace.kernel.list(), trace.kernel.threads().map(|it| it.tid.get()));
        let (has_entered, later): (FxHashSet<u32>, _) = (has_entered.collect(), inspector.list(pid)?);
        for thread in threads {
            let has_rested = later.get(&thread.tid).is_some_and(|later| thread.has_rested_until(later));
            if has_entered.contains(&thread.tid) && (self.has_lost_calls || !has_rested) {
                continue;
            }
            let is_blocked = !matches!(thread.state, ThreadState::Running | ThreadState::Runnable);
            let call = OpenCall { pid, tid: thread.tid, thread: thread.name, ..OpenCall::default() };
            let found = EarlierCall { call, is_blocked, trace: thread.trace.unwrap_or_default() };
            let own = open.iter().filter(|call| call.tid.get() == thread.tid);
            self.add(trace.functions, Runner::Thread(thread.tid), found, own);
        }
        Ok(())
    }

    /// A goroutine keeps no record between its calls. So its call is an earlier one if it is parked in the same place
    /// before, between and after two readings of the open calls, and is in neither.
    fn search_goroutines(&mut self, trace: &mut Trace, pid: u32, only: Option<&FxHashSet<Runner>>) -> Option<()> {
        let is_wanted = !self.has_lost_calls && trace.functions.has_go();
        let process = is_wanted.then(|| GoProcess::open(trace.unwinder, pid))??.ok()?;
        let read = |runner: &Runner| if let Runner::Goroutine(at) = *runner { Some(at) } else { None };
        let mut parked = match only {
            Some(only) => only.iter().filter_map(read).filter_map(|at| process.read(trace.unwinder, at)).collect(),
            None => process.goroutines(trace.unwinder).ok()?,
        };
        parked.retain(|it| it.trace.as_ref().is_some_and(|stack| !traced_in(trace.functions, stack, true).is_empty()));
        let mut open = FxHashMap::<u64, Vec<Call>>::default();
        for _ in 0..2 {
            let own = trace.kernel.list().into_iter().filter(|call| call.pid.get() == pid);
            own.for_each(|call| open.entry(call.goroutine.get()).or_default().push(call));
            parked.retain(|it| process.header(it.address) == Some(it.header));
        }
        let thread = process_name(pid);
        for goroutine in parked {
            let call = OpenCall { pid, tid: pid, thread: thread.clone(), ..OpenCall::default() };
            let found = EarlierCall { call, is_blocked: !goroutine.header.is_runnable(), trace: goroutine.trace? };
            let own = open.get(&goroutine.address).into_iter().flatten();
            self.add(trace.functions, Runner::Goroutine(goroutine.address), found, own);
        }
        Some(())
    }

    /// Adds a call for each traced function on a stack that has none among the `open` calls of that stack.
    fn add<'a>(
        &mut self,
        functions: &FunctionTable,
        runner: Runner,
        found: EarlierCall,
        open: impl Iterator<Item = &'a Call>,
    ) {
        // After a tail jump, a call runs another function's code.
        let numbers = open.flat_map(|call| [call.function.get(), call.body.get()]);
        let recorded: Vec<_> = numbers.filter_map(|number| Some(functions.get(number)?.id)).collect();
        let traced = traced_in(functions, &found.trace, matches!(runner, Runner::Goroutine(_)));
        for function in traced.into_iter().filter(|function| !recorded.contains(function)) {
            self.found
                .push((runner, EarlierCall { call: OpenCall { function, ..found.call.clone() }, ..found.clone() }));
        }
    }
}

/// The traced functions on a stack, outermost first: those written in Go, or the others.
fn traced_in(functions: &FunctionTable, stack: &StackTrace, is_go: bool) -> Vec<FunctionId> {
    let mut found = Vec::new();
    for location in stack.user.iter().rev() {
        if let Location::Code(binary, address) = location
            && let Some(function) = functions.at(binary, *address).filter(|function| !found.contains(function))
            && binary.go_function(*address).is_some() == is_go
        {
            found.push(function);
        }
    }
    found
}
