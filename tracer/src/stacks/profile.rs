//! Collects a profile's samples, which belong to threads and not to traced calls: CPU time, waits, lock releases and
//! allocations.

use rustc_hash::FxHashMap;
use tracer_common::events::{Freed, WaitEnd};

use super::attribution::{SampleValues, StackKey};
use super::goroutines::{go_wait, is_only_runtime};
use super::history::Wakeup;
use super::namer::Namer;
use super::quota::memory_weight;
use super::unwind::StackTrace;
use super::worker::RawSample;
use crate::internal::recording::{Activity, GoWait, Sample, WHOLE_PROCESS, WaitKind};

#[derive(Default)]
pub struct ProfileSamples {
    /// Where goroutines are followed, a thread that waits for one to run is no news, and neither is the runtime's own work.
    pub hides_go_runtime: bool,
    ready: FxHashMap<StackKey, SampleValues>,
    /// How much of each ongoing long wait has been counted already, by thread or goroutine.
    counted: FxHashMap<u64, WaitEnd>,
    /// The sampled blocks that are not freed yet, by process and address, each with its index in `sites`.
    blocks: FxHashMap<(u32, u64), (usize, SampleValues)>,
    /// The allocation sites, each as the key under which its freed blocks are counted.
    sites: Vec<StackKey>,
    site_indexes: FxHashMap<StackKey, usize>,
}

impl ProfileSamples {
    pub fn add(&mut self, key: StackKey, values: SampleValues) {
        self.ready.entry(key).or_default().add(values);
    }

    /// Counts the new part of an ongoing wait. Its weight is 1, because every long wait is counted, sampled or not.
    pub fn still_waiting(&mut self, namer: &mut Namer, wait: &RawSample, so_far: WaitEnd) {
        let counted = self.counted.insert(so_far.owner, so_far).filter(|counted| counted.start == so_far.start);
        self.add_wait(namer, wait, None, &so_far, counted, 1);
    }

    pub fn resumed(&mut self, namer: &mut Namer, wait: &RawSample, waker: Option<&Wakeup>, end: &WaitEnd) {
        let counted = self.counted.remove(&end.owner).filter(|counted| counted.start == end.start);
        let waits = if counted.is_some() { 1 } else { wait.weight };
        let kind = self.add_wait(namer, wait, waker, end, counted, waits);
        let is_release = |waker: &&Wakeup| match wait.trace.as_ref().and_then(go_wait) {
            Some(GoWait::Mutex) => true,
            _ => kind == Some(WaitKind::Lock) && namer.releases_futex(waker.trace.as_ref()),
        };
        if let Some(waker) = waker.filter(is_release) {
            let trace = waker.trace.as_ref().map(|trace| StackTrace { kernel: Vec::new(), ..trace.clone() });
            let key = StackKey {
                stack: namer.stack(trace.as_ref()),
                activity: Activity::Releasing,
                thread: waker.thread.clone(),
            };
            self.add(key, SampleValues { count: 1, events: waits, weight: end.blocked_ns.saturating_mul(waits) });
        }
    }

    fn add_wait(
        &mut self,
        namer: &mut Namer,
        wait: &RawSample,
        waker: Option<&Wakeup>,
        end: &WaitEnd,
        counted: Option<WaitEnd>,
        waits: u64,
    ) -> Option<WaitKind> {
        if self.hides_go_runtime && wait.trace.as_ref().is_some_and(is_only_runtime) {
            return None;
        }
        let stack = namer.stack(wait.trace.as_ref());
        let kind = namer.wait_kind(wait.trace.as_ref(), waker.and_then(|waker| waker.trace.as_ref()));
        let (blocked_ns, runqueue_ns) = counted.map_or((0, 0), |counted| (counted.blocked_ns, counted.runqueue_ns));
        let parts = [
            (Activity::Blocked { kind, waker: None }, end.blocked_ns.saturating_sub(blocked_ns)),
            (Activity::RunQueue, end.runqueue_ns.saturating_sub(runqueue_ns)),
        ];
        // All parts of a wait share one stack copy, so only the first part counts the copy.
        let mut copies = u64::from(counted.is_none());
        for (activity, ns) in parts.into_iter().filter(|(_, ns)| *ns > 0) {
            let count = std::mem::take(&mut copies);
            let values = SampleValues { count, events: count * waits, weight: ns.saturating_mul(waits) };
            let stack = namer.with_go_note(stack, wait.trace.as_ref().filter(|_| activity != Activity::RunQueue));
            self.add(StackKey { stack, activity, thread: wait.thread.clone() }, values);
        }
        Some(kind)
    }

    pub fn allocated(&mut self, namer: &mut Namer, raw: RawSample) {
        let RawSample { owner: address, time: size, weight: blocks, pid, thread, mut trace, .. } = raw;
        if let Some(trace) = trace.as_mut().filter(|trace| trace.user.len() > 1) {
            // Drop the allocator's own frame: the stack was copied as the allocator returned.
            trace.user.remove(0);
        }
        let key = StackKey { stack: namer.stack(trace.as_ref()), activity: Activity::Allocated, thread };
        let values = SampleValues { count: 1, events: blocks, weight: size.saturating_mul(blocks) };
        let mut sample = key.sample(WHOLE_PROCESS, None, true, values);
        namer.fold(&mut sample, memory_weight(values.weight));
        let key = StackKey { stack: sample.stack, activity: sample.activity, thread: sample.thread };
        let site =
            *self.site_indexes.entry(StackKey { activity: Activity::Freed, ..key.clone() }).or_insert_with_key(|key| {
                self.sites.push(key.clone());
                self.sites.len() - 1
            });
        // If the address is still in use, its block was freed by a function that has no probe.
        self.freed(pid, address);
        self.blocks.insert((pid, address), (site, values));
        self.add(key, values);
    }

    pub fn freed(&mut self, pid: u32, address: u64) {
        let blocks: Vec<_> = match address {
            Freed::EVERYTHING => {
                self.blocks.extract_if(|(owner, _), _| *owner == pid).map(|(_, block)| block).collect()
            }
            _ => self.blocks.remove(&(pid, address)).into_iter().collect(),
        };
        blocks.into_iter().for_each(|(site, values)| self.add(self.sites[site].clone(), values));
    }

    /// Takes the samples collected since the last call.
    pub fn take(&mut self) -> impl Iterator<Item = Sample> + use<> {
        std::mem::take(&mut self.ready).into_iter().map(|(key, values)| key.sample(WHOLE_PROCESS, None, true, values))
    }
}
