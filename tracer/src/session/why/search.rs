//! The search of `--why`: which functions' callees are timed now, and the tree of what has been found.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tracer_common::pairing::options::why::{CallSite, MOST_NODES};

use super::level::{Callee, Level, Survey};
use super::positions::Positions;
use super::survey::{self, Cohorts, ENOUGH_SLOW_CALLS, Slow, may_be_interrupts};
use crate::internal::capture::WhyCell;
use crate::internal::names::bare_name;
use crate::internal::plan::{Code, OutgoingCall, TimedCalls};
use crate::internal::recording::{CalleeTree, Finding, INDIRECT, LatencyRange, TreeRow};
use crate::internal::words::{percent, plural};

/// The first level says which calls are slow, so it watches long enough to see those that are rare.
const FIRST_LOOK: Duration = Duration::from_millis(1200);
/// After this long, a level makes do with [`FEWEST_SLOW_CALLS`].
const PATIENCE: Duration = Duration::from_secs(2);
const FEWEST_SLOW_CALLS: u64 = 3;
/// After this long on the first level, the search says that it has found nothing yet.
const STALLED: Duration = Duration::from_secs(5);
/// Slow calls are worth following if they take this much longer than typical ones, in typical calls and in probes, and
/// if their excess is this share of all the time.
const LEAST_EXCESS: (f64, f64, f64) = (0.5, 50.0, 0.01);
/// So many callees of a level get their source lines.
const LOCATED_CALLEES: usize = 8;

/// Lists a function's calls, or says why it can't be probed.
pub type ReadCalls<'a> = &'a dyn Fn(&Code) -> Result<BTreeMap<u32, OutgoingCall>, String>;

pub struct Search {
    name: String,
    /// The traced function comes first.
    levels: Vec<Level>,
    /// When each level's survey began.
    began: Vec<Instant>,
    /// Set by `--range`, or else once the first level has been judged.
    slow: Option<Slow>,
    most_depth: u32,
    probe_ns: u64,
    used_nodes: u32,
    /// The traced function's row and slow calls, as the first level saw them.
    top: CalleeTree,
    positions: Positions,
    has_told_of_stall: bool,
}

impl Search {
    pub fn new(name: String, code: Code, range: Option<LatencyRange>, limits: (u32, u64), read: ReadCalls) -> Self {
        let calls = read(&code).unwrap_or_default();
        let (survey, callees) = Default::default();
        Self {
            name,
            levels: vec![Level { code, entry: None, depth: 0, node: Some(0), calls, survey, callees }],
            began: vec![Instant::now()],
            slow: range.map(Slow::In),
            most_depth: limits.0,
            probe_ns: limits.1,
            used_nodes: 1,
            top: CalleeTree::default(),
            positions: Positions::default(),
            has_told_of_stall: false,
        }
    }

    /// A bit for each node whose times are wanted. It is 0 once the search is over.
    pub fn surveyed(&self) -> u64 {
        self.levels.iter().fold(0, |nodes, level| nodes | nodes_of(level))
    }

    /// The calls to time: all those of the levels that are surveyed, and those that lead there.
    pub fn timed_calls(&self) -> Vec<TimedCalls> {
        let timed = |level: &Level| {
            let all = level.node.iter().flat_map(|&node| level.calls.keys().map(move |&index| (index, node)));
            let followed = level.callees.iter().filter_map(|it| Some((it, it.level.filter(|&at| self.is_open(at))?)));
            let on_the_way = followed.flat_map(|(callee, at)| {
                let entry = self.levels[at].entry.as_ref().map(|(node, _)| *node);
                callee.calls.iter().filter_map(move |&index| Some((index, entry?)))
            });
            let parent = level.entry.as_ref().map(|(node, _)| *node);
            TimedCalls { caller: level.code.clone(), parent, nodes: all.chain(on_the_way).collect() }
        };
        self.levels.iter().map(timed).collect()
    }

    fn is_open(&self, at: usize) -> bool {
        let level = &self.levels[at];
        level.node.is_some() || level.callees.iter().filter_map(|it| it.level).any(|below| self.is_open(below))
    }

    /// Adds one cell of the kernel's. `locate` names the code that an indirect call went to.
    pub fn add(&mut self, cell: &WhyCell, locate: &mut impl FnMut(u64) -> Option<(String, Code)>) {
        for at in 0..self.levels.len() {
            let level = &self.levels[at];
            let Some(node) = level.node else { continue };
            if cell.site == CallSite::TRACED {
                if cell.key >> node & 1 != 0 {
                    survey::add_calls(&mut self.levels[at].survey.traced, cell.bucket, cell.time);
                }
            } else if cell.site.node() == node {
                let Some((name, code)) = callee_of(level, cell, locate) else { continue };
                let (times, known) = self.levels[at].survey.sites.entry((name, cell.site.index())).or_default();
                times.entry(cell.bucket).or_default().add(&cell.time);
                *known = code.or(known.take());
            } else if let Some((_, name)) = level.entry.as_ref().filter(|(entry, _)| *entry == cell.site.node()) {
                let parent = self.levels.iter().find(|it| it.callees.iter().any(|callee| callee.level == Some(at)));
                if parent.and_then(|parent| callee_of(parent, cell, locate)).is_some_and(|(callee, _)| callee == *name)
                {
                    self.levels[at].survey.entered.entry(cell.bucket).or_default().add(&cell.time);
                }
            }
        }
    }

    /// Whether a burst of probes may come from calls that can be dropped.
    pub fn may_have_hot_calls(&self) -> bool {
        self.levels.iter().any(|level| level.node.is_some() && !level.hot_calls(self.probe_ns, true).is_empty())
    }

    /// Stops timing the calls that cost too much, and tells whether there were any. Their levels begin again.
    pub fn drop_hot_calls(&mut self, is_burst: bool) -> bool {
        let mut has_dropped = false;
        for (level, began) in self.levels.iter_mut().zip(&mut self.began).filter(|(it, _)| it.node.is_some()) {
            let hot = level.hot_calls(self.probe_ns, is_burst);
            if !hot.is_empty() {
                level.calls.retain(|index, _| !hot.contains(index));
                (level.survey, *began, has_dropped) = (Survey::default(), Instant::now(), true);
            }
        }
        has_dropped
    }

    /// Ends the surveys that have seen enough, and begins those below them. Returns a line of progress for each step.
    /// If this `is_last`, what has been seen must do.
    pub fn advance(&mut self, is_last: bool, read: ReadCalls) -> Vec<String> {
        let mut progress = Vec::new();
        for at in 0..self.levels.len() {
            if self.levels[at].node.is_some() && self.judge(at, is_last) {
                self.levels[at].node = None;
                progress.extend(self.descend(at, read));
                progress.extend(self.surveyed().eq(&0).then(|| "why: done, and its probes are removed".to_owned()));
            }
        }
        let is_stalled = self.levels[0].node.is_some() && self.began[0].elapsed() >= STALLED;
        if is_stalled && !std::mem::replace(&mut self.has_told_of_stall, true) {
            progress
                .push("why: no slow calls to follow so far; still watching. --range picks calls by hand".to_owned());
        }
        progress
    }

    /// Compares a level's callees, and tells whether that is final.
    fn judge(&mut self, at: usize, is_last: bool) -> bool {
        let (level, watched_for) = (&self.levels[at], if is_last { Duration::MAX } else { self.began[at].elapsed() });
        let slow_calls = self.slow.unwrap_or_else(|| Slow::of_tail(&level.survey.traced));
        let cohorts = Cohorts::new(&level.survey.traced, slow_calls);
        let [all, slow, typical] = cohorts.watched(&cohorts.traced());
        let mut callees = level.compare(&cohorts, self.probe_ns);
        let mut is_final = slow.calls >= if watched_for < PATIENCE { ENOUGH_SLOW_CALLS } else { FEWEST_SLOW_CALLS };
        if at == 0 {
            let excess_ns = slow.ns_a_call() - typical.ns_a_call();
            let is_notable = excess_ns
                >= (LEAST_EXCESS.0 * typical.ns_a_call()).max(LEAST_EXCESS.1 * self.probe_ns as f64)
                && excess_ns * slow.calls as f64 >= LEAST_EXCESS.2 * all.sum_ns as f64;
            is_final &= self.slow.is_some() || !may_be_interrupts(&slow, &typical);
            let finding = match self.slow {
                None if !is_notable && all.calls >= 2 * ENOUGH_SLOW_CALLS => Finding::NoExcess,
                None if !is_notable || watched_for < FIRST_LOOK => Finding::Unfinished,
                _ if !is_final => Finding::Unfinished,
                _ => summary(&callees),
            };
            // A later stall may yet give the traced function something to follow.
            is_final = finding == Finding::Followed;
            let row =
                TreeRow { name: self.name.clone(), all, slow, typical, excess: 1000, finding, ..TreeRow::default() };
            self.top = CalleeTree { slow_from_ns: cohorts.slow_from_ns, rows: vec![row] };
            self.slow = self.slow.or(is_final.then_some(slow_calls));
        }
        callees.iter_mut().filter(|_| !is_final).for_each(|callee| callee.row.finding = Finding::Minor);
        for index in callees.iter().take(LOCATED_CALLEES).filter_map(|it| it.calls.first()) {
            self.positions.ask(&level.code.binary, level.calls[index].address);
        }
        self.levels[at].callees = callees;
        is_final
    }

    fn descend(&mut self, at: usize, read: ReadCalls) -> Vec<String> {
        let (mut callees, depth) = (std::mem::take(&mut self.levels[at].callees), self.levels[at].depth + 1);
        let (mut progress, mut taken) = (Vec::new(), Vec::<u32>::new());
        for callee in callees.iter_mut().filter(|it| it.row.finding == Finding::Unfinished) {
            let Some((code, Ok(calls))) = callee.code.clone().map(|code| (code.clone(), read(&code))) else {
                callee.row.finding = Finding::Unprobeable;
                continue;
            };
            // One call has one timer, and the traced function's own calls have theirs.
            let is_free = !code.is(&self.levels[0].code) && !taken.contains(&callee.calls[0]);
            if calls.is_empty() || !is_free || depth >= self.most_depth || self.used_nodes + 2 > MOST_NODES {
                callee.row.finding = if calls.is_empty() { Finding::OwnCode } else { Finding::TooDeep };
                continue;
            }
            let (name, share) = (bare_name(&callee.row.name), percent(callee.row.excess_share()));
            let sites = plural(calls.len() as u64, "call");
            progress.push(format!("why: level {depth}: {name} has {share} of the extra time; timing its {sites}"));
            callee.calls.retain(|index| !taken.contains(index));
            taken.extend(&callee.calls);
            callee.level = Some(self.levels.len());
            let (entry, node) = (Some((self.used_nodes, callee.row.name.clone())), Some(self.used_nodes + 1));
            self.levels.push(Level { code, entry, depth, node, calls, survey: Survey::default(), callees: Vec::new() });
            self.began.push(Instant::now());
            self.used_nodes += 2;
        }
        self.levels[at].callees = callees;
        progress
    }

    /// `None` before the first call. `patience` is how long to wait for source lines.
    pub fn tree(&mut self, patience: Duration) -> Option<CalleeTree> {
        self.positions.receive(patience);
        let mut tree = Some(self.top.clone()).filter(|top| top.rows.iter().any(|root| root.all.calls > 0))?;
        self.add_rows(&self.levels[0], &mut tree.rows);
        Some(tree)
    }

    fn add_rows(&self, level: &Level, rows: &mut Vec<TreeRow>) {
        for callee in level.callees.iter().filter(|it| it.row.all.count > 0) {
            let call = callee.calls.first().and_then(|index| level.calls.get(index));
            let (at, inlined) =
                call.map(|call| self.positions.get(&level.code.binary, call.address)).unwrap_or_default();
            let below = callee.level.map(|at| &self.levels[at]);
            let finding = below.filter(|it| it.node.is_none()).map_or(callee.row.finding, |it| summary(&it.callees));
            rows.push(TreeRow { at, inlined, finding, ..callee.row.clone() });
            below.into_iter().for_each(|below| self.add_rows(below, rows));
        }
    }
}

fn nodes_of(level: &Level) -> u64 {
    level.node.map_or(0, |node| 1 << node | level.entry.as_ref().map_or(0, |(entry, _)| 1 << entry))
}

fn summary(callees: &[Callee]) -> Finding {
    if callees.iter().all(|it| it.row.finding == Finding::Minor) { Finding::Spread } else { Finding::Followed }
}

/// The name and the code of a cell's callee. `None` if its call is no longer timed.
fn callee_of(
    level: &Level,
    cell: &WhyCell,
    locate: &mut impl FnMut(u64) -> Option<(String, Code)>,
) -> Option<(String, Option<Code>)> {
    let call = level.calls.get(&cell.site.index())?;
    let (found, code) = match call.local {
        Some(address) => (None, Some(Code { address, ..level.code.clone() })),
        None => locate(cell.key).unzip(),
    };
    // A slot that is bound lazily leads to a stub at first.
    let is_stub = |code: &Code| code.binary.stubs().any(|stubs| stubs.contains(&code.address));
    Some((call.name.clone().or(found).unwrap_or_else(|| INDIRECT.to_owned()), code.filter(|code| !is_stub(code))))
}
