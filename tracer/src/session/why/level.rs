//! One function on the way down: the survey of its callees, and what that shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::survey::{Cohorts, Times};
use crate::internal::names::{is_c_runtime, is_in_go_runtime};
use crate::internal::plan::{Code, OutgoingCall};
use crate::internal::recording::{CalleeTime, Finding, Latency, TreeRow, Watched};

/// A callee is followed if it has this share of the traced calls' excess.
const NOTABLE_SHARE: f64 = 0.25;
/// Interrupts fall on code in proportion to its time. So a function's own code is blamed only for twice its share of a
/// typical call, or for this much.
const DECISIVE_SHARE: f64 = 0.6;
/// A callee that takes less than this many probes would be measured wrongly, and slowed.
const SHORTEST_IN_PROBES: f64 = 10.0;
/// A callee is hot if a traced call makes this many short calls of it.
const HOT_CALLS: f64 = 16.0;

pub struct Level {
    pub code: Code,
    /// The node of the calls that lead here, and the callee's name there. `None` for the traced function.
    pub entry: Option<(u32, String)>,
    pub depth: u32,
    /// The node of its own calls, while they are all timed.
    pub node: Option<u32>,
    pub calls: BTreeMap<u32, OutgoingCall>,
    pub survey: Survey,
    /// What the survey has shown. They are final once `node` is `None`.
    pub callees: Vec<Callee>,
}

#[derive(Default)]
pub struct Survey {
    pub traced: Latency,
    /// The function's own calls. Empty for the traced function.
    pub entered: Times,
    /// By the callee's name and the call's index: the times, and the callee's code if it is known.
    pub sites: BTreeMap<(String, u32), (Times, Option<Code>)>,
}

pub struct Callee {
    pub row: TreeRow,
    /// The indices of the calls of it, that with the most time in slow calls first.
    pub calls: Vec<u32>,
    pub code: Option<Code>,
    /// Its level, if it is followed.
    pub level: Option<usize>,
}

impl Level {
    /// The function's callees and its own code, the greatest excess first. Those to follow are [`Finding::Unfinished`].
    pub fn compare(&self, cohorts: &Cohorts, probe_ns: u64) -> Vec<Callee> {
        let mut own = if self.entry.is_some() { self.survey.entered.clone() } else { cohorts.traced() };
        let sites: Vec<_> = self.survey.sites.iter().collect();
        let mut callees = Vec::new();
        for sites in sites.chunk_by(|((left, _), _), ((right, _), _)| left == right) {
            let (mut times, mut sites) = (Times::new(), sites.to_vec());
            for (&bucket, time) in sites.iter().flat_map(|(_, (times, _))| times) {
                times.entry(bucket).or_default().add(time);
                own.entry(bucket).and_modify(|own| own.sum_ns = own.sum_ns.saturating_sub(time.sum_ns));
            }
            sites.sort_by_cached_key(|(_, (times, _))| Reverse(cohorts.watched(times).map(|it| it.sum_ns)[1]));
            let ((name, heaviest), (_, code)) = sites[0];
            let mut row = self.row(name, &times, cohorts);
            let code = code.clone().filter(|_| self.calls[heaviest].can_be_followed);
            row.finding = judge_callee(&row, code.as_ref(), probe_ns);
            callees.push(Callee {
                row,
                calls: sites.iter().map(|((_, index), _)| *index).collect(),
                code,
                level: None,
            });
        }
        let mut row = self.row(TreeRow::OWN, &own, cohorts);
        let typical_share = row.typical.ns_a_call() / cohorts.watched(&cohorts.traced())[2].ns_a_call().max(1.0);
        if row.excess_share() >= (2.0 * typical_share).clamp(NOTABLE_SHARE, DECISIVE_SHARE) {
            row.finding = Finding::OwnCode;
        }
        callees.push(Callee { row, calls: Vec::new(), code: None, level: None });
        callees.sort_by_key(|it| Reverse((it.row.excess, it.row.slow.sum_ns, it.row.all.sum_ns)));
        callees
    }

    fn row(&self, name: &str, times: &Times, cohorts: &Cohorts) -> TreeRow {
        let [all, slow, typical] = cohorts.watched(times);
        let excess = (cohorts.excess_share(times) * 1000.0).round() as u32;
        TreeRow { depth: self.depth + 1, name: name.to_owned(), all, slow, typical, excess, ..TreeRow::default() }
    }

    /// The indices of the calls in loops that are too short for their probes. A burst of probes may come from a call
    /// that has not ended, so then those that were never seen count too.
    pub fn hot_calls(&self, probe_ns: u64, is_burst: bool) -> Vec<u32> {
        let mut seen = BTreeMap::<u32, (CalleeTime, bool)>::new();
        let traced: BTreeMap<_, _> = self.survey.traced.buckets().iter().map(|(at, it)| (*at, it.count)).collect();
        for ((_, index), (times, _)) in &self.survey.sites {
            let (total, is_hot) = seen.entry(*index).or_default();
            for (bucket, time) in times {
                total.add(time);
                *is_hot |= time.count as f64 >= HOT_CALLS * *traced.get(bucket).unwrap_or(&1) as f64;
            }
        }
        let is_hot = |(index, call): &(&u32, &OutgoingCall)| match seen.get(index) {
            Some((total, _)) if !is_short(total.count, total.sum_ns, probe_ns) => false,
            Some((_, true)) => true,
            _ => is_burst && call.is_in_loop,
        };
        self.calls.iter().filter(is_hot).map(|(&index, _)| index).collect()
    }
}

/// Most processes of a host map these files, so the search keeps its probes out of them.
fn is_runtime(file: &str) -> bool {
    let others = ["libstdc++.", "libc++", "libgcc_s.", "libunwind", "libm.", "libm-", "[vdso"];
    is_c_runtime(file) || others.iter().any(|start| file.starts_with(start))
}

fn is_short(count: u64, sum_ns: u64, probe_ns: u64) -> bool {
    (sum_ns as f64) < count as f64 * probe_ns as f64 * SHORTEST_IN_PROBES
}

fn judge_callee(row: &TreeRow, code: Option<&Code>, probe_ns: u64) -> Finding {
    match code {
        _ if row.excess_share() < NOTABLE_SHARE => Finding::Minor,
        _ if is_called_more_often(&row.slow, &row.typical) => Finding::MoreOften,
        Some(code) if is_runtime(code.binary.name()) || code.binary.is_go() && is_in_go_runtime(&row.name) => {
            Finding::Library
        }
        _ if is_short(row.slow.count, row.slow.sum_ns, probe_ns) => Finding::TooShort,
        Some(_) => Finding::Unfinished,
        None => Finding::Unprobeable,
    }
}

/// Whether the number of calls has grown by the square of what their length has, or more.
fn is_called_more_often(slow: &Watched, typical: &Watched) -> bool {
    let times = slow.times_a_call() / typical.times_a_call();
    let length = slow.ns_a_call() / typical.ns_a_call() / times;
    typical.times_a_call() >= 0.5 && times > 1.0 && times >= length * length
}
