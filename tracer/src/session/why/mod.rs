//! `--why`: moves probes down from a traced function, into the callees that hold its slow calls' extra time.

mod level;
mod positions;
mod search;
mod survey;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::totals::Counter;

use self::search::Search;
use super::{Message, Session};
use crate::internal::names::bare_name;
use crate::internal::plan::Code;
use crate::internal::recording::{DetailedUpdate, FunctionDetails, FunctionId, Latency};
use crate::internal::stacks::{Location, function_frame};

/// How often the probes' cost is read while callees are timed. A loop of short calls is slowed for about this long.
pub(super) const COST_POLL: Duration = Duration::from_millis(10);
/// Probes that take this share of one CPU are in a burst.
const BURST_SHARE: f64 = 0.3;
/// Several functions are watched for this long before one is picked.
const CHOOSING: Duration = Duration::from_secs(1);
/// A tree whose search has made no step is sent to the views this often.
const REFRESH: Duration = Duration::from_secs(1);
/// How long the end of a trace waits for source lines.
const LINES_PATIENCE: Duration = Duration::from_secs(2);
/// A trace that ends with the search goes on for this long, for more samples of what was found.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct WhyRequest {
    pub depth: u32,
    /// Nothing else says when the trace is to end.
    pub ends_trace: bool,
}

pub(super) struct Why {
    request: WhyRequest,
    began: Instant,
    /// The calls of each function, until one is picked.
    candidates: BTreeMap<FunctionId, Latency>,
    /// The kernel's number of the function, its id, and the search below it.
    followed: Option<(u32, FunctionId, Search)>,
    /// What else is known of each function. An update replaces all of that at once.
    pub details: BTreeMap<FunctionId, FunctionDetails>,
    /// The code at the kernel's keys for indirect calls.
    targets: FxHashMap<u64, Option<(String, Code)>>,
    /// When the probes' cost was last read, and what it was.
    polled: (Instant, u64),
    sent_at: Instant,
    done_at: Option<Instant>,
}

impl Why {
    pub fn new(request: WhyRequest) -> Self {
        let (now, (candidates, details, targets)) = (Instant::now(), Default::default());
        Self {
            request,
            began: now,
            candidates,
            followed: None,
            details,
            targets,
            polled: (now, 0),
            sent_at: now,
            done_at: None,
        }
    }

    pub fn is_timing_callees(&self) -> bool {
        self.followed.is_some() && self.done_at.is_none()
    }
}

impl Session {
    /// Takes in an update's figures, moves the probes if they show where to go, and adds the tree to the update.
    pub(super) fn follow_slow_calls(&mut self, update: &mut DetailedUpdate, is_last: bool) -> Result<()> {
        let Some(mut why) = self.why.take() else { return Ok(()) };
        self.add_cells(&mut why);
        let mut has_moved = why.followed.is_none() && !is_last && self.pick_function(&mut why, update);
        if let Some((_, _, search)) = why.followed.as_mut().filter(|_| why.done_at.is_none()) {
            has_moved |= !is_last && search.drop_hot_calls(false);
            let surveyed = search.surveyed();
            let progress = search.advance(is_last, &|code| self.probes.calls_of(code));
            progress.into_iter().filter(|_| !is_last).for_each(|line| self.to_view.send(Message::Note(line)));
            has_moved |= search.surveyed() != surveyed;
        }
        if has_moved && !is_last {
            self.move_timers(&mut why)?;
        }
        if let Some((_, id, search)) = &mut why.followed
            && (has_moved || is_last || why.sent_at.elapsed() >= REFRESH || update.details.functions.contains_key(id))
        {
            let details = why.details.entry(*id).or_default();
            let tree = search.tree(if is_last { LINES_PATIENCE } else { Duration::ZERO });
            if std::mem::replace(&mut details.why, tree) != details.why || update.details.functions.contains_key(id) {
                update.details.functions.insert(*id, details.clone());
            }
            why.sent_at = Instant::now();
        }
        if why.request.ends_trace && why.done_at.is_some_and(|at| at.elapsed() >= LINGER) {
            self.early_end = Some("the search is over".to_owned());
        }
        self.why = Some(why);
        Ok(())
    }

    fn add_cells(&mut self, why: &mut Why) {
        let Some((_, _, search)) = &mut why.followed else { return };
        let (totals, unwinder) = (&self.capture.totals, self.collector.unwinder());
        let mut find = |key: u64| {
            let [address, pid] = totals.label(key)?;
            let Location::Code(binary, address) = unwinder.locate(pid as u32, address) else { return None };
            Some((function_frame(&binary, address).name, Code { binary, address }))
        };
        let mut locate = |key: u64| why.targets.entry(key).or_insert_with(|| find(key)).clone();
        totals.take_why_cells().iter().for_each(|cell| search.add(cell, &mut locate));
    }

    /// Begins the search below the function whose slow calls take the most extra time, once that is known.
    fn pick_function(&mut self, why: &mut Why, update: &DetailedUpdate) -> bool {
        for (&id, tally) in &update.slice.tallies {
            why.candidates.entry(id).or_default().merge(&tally.latency);
        }
        let rows = self.probes.plan.functions.iter();
        let mut rows = rows.filter_map(|row| Some((row, self.collector.functions.get(row.id)?.id, row.code()?)));
        let picked = match self.probes.plan.functions.len() {
            1 => rows.next(),
            _ if why.began.elapsed() < CHOOSING => None,
            _ => {
                let ranked =
                    rows.filter_map(|it| Some((why.candidates.get(&it.1)?.excess_ns(self.request.range)?, it)));
                ranked.max_by_key(|(ns, _)| *ns).map(|(_, it)| it)
            }
        };
        let Some((row, id, code)) = picked else { return false };
        let (name, limits) = (row.function.name.clone(), (why.request.depth, self.costs.emulated_ns));
        self.to_view.send(Message::Note(format!("why: timing the calls that {} makes", bare_name(&name))));
        let search = Search::new(name, code, self.request.range, limits, &|code| self.probes.calls_of(code));
        why.followed = Some((row.id, id, search));
        true
    }

    /// Sets the probes that the search needs now. If they can't be set, the search ends and the trace goes on.
    fn move_timers(&mut self, why: &mut Why) -> Result<()> {
        let Some((number, _, search)) = &why.followed else { return Ok(()) };
        let mut surveyed = search.surveyed();
        // A call counts for a level only if the level's probes are there from its start to its end.
        self.capture.survey(*number, surveyed & self.capture.surveyed());
        self.probe_everywhere_if_needed()?;
        if let Err(error) = self.probes.time_callees(*number, search.timed_calls(), &mut self.capture, &self.costs) {
            self.to_view.send(Message::Note(format!("why: stopped, since the next probes can't be set: {error:#}")));
            self.probes.time_callees(*number, Vec::new(), &mut self.capture, &self.costs)?;
            surveyed = 0;
        }
        self.switch_plans()?;
        self.capture.survey(*number, surveyed);
        why.done_at = (surveyed == 0).then(Instant::now);
        why.polled = (Instant::now(), self.probe_time_ns()?);
        Ok(())
    }

    /// Stops timing calls in loops if the probes have just taken much of a CPU. The totals would show that only once the
    /// traced call has ended, many times later than it should have.
    pub(super) fn watch_cost_of_timers(&mut self) -> Result<()> {
        let now = (Instant::now(), self.probe_time_ns()?);
        let Some(Why { polled, followed: Some((_, _, search)), .. }) = &mut self.why else { return Ok(()) };
        let (since, before_ns) = std::mem::replace(polled, now);
        let is_burst = (now.1 - before_ns) as f64 >= BURST_SHARE * since.elapsed().max(COST_POLL).as_nanos() as f64;
        let Some(surveyed) = (is_burst && search.may_have_hot_calls()).then(|| search.surveyed()) else {
            return Ok(());
        };
        // The latest totals clear the calls that are long enough.
        self.tick()?;
        let Some(mut why) = self.why.take() else { return Ok(()) };
        if why.followed.as_mut().is_some_and(|(_, _, it)| it.surveyed() == surveyed && it.drop_hot_calls(true)) {
            self.move_timers(&mut why)?;
        }
        self.why = Some(why);
        Ok(())
    }

    fn probe_time_ns(&self) -> Result<u64> {
        let totals = &self.capture.totals;
        Ok(self.costs.of_hits(totals.total(Counter::Hit)?, totals.total(Counter::SteppedHit)?))
    }
}
