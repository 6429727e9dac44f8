//! Reads the stacks of the long waits that traced calls are still in when the trace stops. The BPF programs copy a long
//! wait's stack when the wait ends, which is too late for these waits, so user space reads them.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::events::EnclosingCall;
use tracer_common::records::{Call, Thread};
use tracer_common::waits::LONG_WAIT_NS;

use super::ongoing_waits::{mark_copied, wait_so_far, waiting_stacks};
use super::sampler::call_tags;
use super::worker::{Job, RawSample};
use super::{Sampler, StackTrace};
use crate::internal::capture::{Inspector, OpenCalls};
use crate::internal::recording::FunctionId;

impl Sampler {
    /// The ring buffer must have been read after `now_ns`. `function` maps the BPF programs' index of a function to its
    /// id.
    pub(crate) fn copy_unfinished_waits(
        &mut self,
        kernel: &OpenCalls,
        now_ns: u64,
        function: impl Fn(u32) -> Option<FunctionId>,
    ) {
        let mut by_owner = FxHashMap::<u64, Vec<EnclosingCall>>::default();
        for call in kernel.list().iter().filter(|call| !call.has(Call::AWAY)) {
            by_owner.entry(call.owner.get()).or_default().push(call.into());
        }
        // A copy from the start of the wait cannot be used if it was sampled, since it then stands for other waits too.
        let waits: Vec<_> = kernel
            .threads()
            .filter(|thread| thread.odds.is_sampled() && by_owner.contains_key(&thread.owner.get()))
            .filter_map(|thread| Some((thread, wait_so_far(thread, now_ns)?)))
            .filter(|(_, wait)| now_ns - wait.start >= LONG_WAIT_NS)
            .collect();
        if waits.is_empty() {
            return;
        }
        let mut stacks = FxHashMap::default();
        if let Err(error) = self.read_threads(waits.iter().map(|&(thread, _)| thread), &mut stacks) {
            log::debug!("the stacks of unfinished waits are lost: {error:#}");
        }
        for (thread, wait) in waits.into_iter().filter(|(thread, wait)| mark_copied(thread, wait)) {
            let (name, trace) = stacks.remove(&wait.owner).unwrap_or_default();
            let tags = call_tags(wait.owner, by_owner.get(&wait.owner).into_iter().flatten(), &function);
            let (owner, time, pid) = (wait.owner, wait.start, thread.pid.get());
            self.queue(Job::Waiting(RawSample { owner, time, weight: 1, pid, thread: name, trace, tags }));
        }
    }

    fn read_threads<'a>(
        &mut self,
        threads: impl Iterator<Item = &'a Thread>,
        stacks: &mut FxHashMap<u64, (String, Option<StackTrace>)>,
    ) -> Result<()> {
        let (inspector, mut by_process) = (Inspector::new()?, FxHashMap::<u32, Vec<&Thread>>::default());
        // A process outside funclat's pid namespace has pid 0, and cannot be read.
        threads.filter(|it| it.pid.get() != 0).for_each(|it| by_process.entry(it.pid.get()).or_default().push(it));
        for (pid, threads) in by_process {
            stacks.extend(waiting_stacks(&inspector, &mut self.unwinder, pid, threads.into_iter())?);
        }
        Ok(())
    }
}
