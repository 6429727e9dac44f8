//! Single calls: those that the kernel lists as they end, and those that are still open.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::events::CallEnd;
use tracer_common::records;
use tracer_common::site::Site;
use tracer_common::totals::SlowestCalls;

use super::function_table::FunctionTable;
use crate::internal::capture::thread_name;
use crate::internal::recording::{Call, CallValues, FunctionId, GroupKey, Listed, OpenCall};
use crate::internal::stacks::Sampler;

const MOST_OPEN_CALLS: usize = 100;

pub struct ListedCalls {
    /// The start of the trace, on the kernel's clock.
    pub origin_ns: u64,
    pub slower_than_ns: Option<u64>,
    pub ended: Vec<Listed<Call>>,
}

impl ListedCalls {
    /// Handles the end of a call. A sampled call goes through the sampler, which names its stacks; other calls are
    /// listed at once.
    pub fn receive(&mut self, end: &CallEnd, values: CallValues, functions: &FunctionTable, sampler: &mut Sampler) {
        let group = values.group.clone();
        let mut call =
            (end.listed != 0).then(|| self.call(end, functions)).flatten().map(|call| Listed { call, values });
        if end.flags & records::Call::SAMPLED != 0 {
            sampler.end_call(end, group, call.take());
        }
        self.ended.extend(call);
    }

    /// Takes the ended calls that are worth listing: those past `--slower-than`, each function's slowest,
    /// and the slowest of each group.
    pub fn take(&mut self) -> Vec<Listed<Call>> {
        self.ended.sort_unstable_by_key(|call| Reverse(call.latency_ns));
        let mut ranks = FxHashMap::<FunctionId, usize>::default();
        let mut groups = FxHashSet::<(FunctionId, GroupKey)>::default();
        let is_wanted = |call: &Listed<Call>| {
            let rank = ranks.entry(call.function).or_default();
            *rank += 1;
            let leads_group = call.values.group.clone().is_some_and(|group| groups.insert((call.function, group)));
            *rank <= SlowestCalls::KEPT
                || leads_group
                || self.slower_than_ns.is_some_and(|limit| call.latency_ns >= limit)
        };
        std::mem::take(&mut self.ended).into_iter().filter(is_wanted).collect()
    }

    fn call(&self, end: &CallEnd, functions: &FunctionTable) -> Option<Call> {
        let function = functions.get(end.function)?;
        let is_split = end.flags & records::Call::AWAY == 0;
        Some(Call {
            function: function.id,
            start_ns: end.start.saturating_sub(self.origin_ns),
            latency_ns: end.latency_ns,
            pid: end.pid,
            tid: end.tid,
            thread: thread_name(&end.thread_name),
            arguments: std::array::from_fn(|at| function.arguments[at].then_some(end.arguments[at])),
            result: (end.flags & records::Call::HAS_RESULT != 0).then_some(end.result),
            runqueue_ns: if is_split { end.runqueue_ns } else { 0 },
            blocked_ns: if is_split { end.blocked_ns } else { 0 },
            waits: Vec::new(),
        })
    }

    /// The oldest of the counted calls that are open at `now_ns`.
    pub fn open<'a>(
        &self,
        calls: &'a [records::Call],
        functions: &FunctionTable,
        now_ns: u64,
        mut values: impl FnMut(&records::Call) -> CallValues,
    ) -> Vec<(&'a records::Call, Listed<OpenCall>)> {
        let mut calls: Vec<_> = calls.iter().filter(|call| is_in_flight(call)).collect();
        calls.sort_by_key(|call| call.start.get());
        let describe = |call: &records::Call| {
            let (function, pid, tid) = (functions.get(call.function.get())?, call.pid.get(), call.tid.get());
            let name = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).unwrap_or_default();
            Some(OpenCall {
                function: function.id,
                age_ns: now_ns.saturating_sub(call.start.get()),
                pid,
                tid,
                thread: thread_name(name.strip_suffix(b"\n").unwrap_or(&name)),
                arguments: std::array::from_fn(|at| function.arguments[at].then(|| call.arguments[at].get())),
                blocked_in: None,
            })
        };
        let list = |record| Some((record, Listed { call: describe(record)?, values: values(record) }));
        calls.into_iter().filter_map(list).take(MOST_OPEN_CALLS).collect()
    }
}

/// Whether an open call has been counted as entered.
pub fn is_in_flight(call: &records::Call) -> bool {
    call.has(Site::COUNTED) && !call.has(records::Call::PROVISIONAL)
}
