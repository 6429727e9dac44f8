//! Puts a wait together from its events, and turns it into the samples of the calls that it was in.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::events::WaitEnd;

use super::attribution::{Attribution, CallKey, SampleValues, StackKey};
use super::chains::Chains;
use super::history::{FollowedWaker, History, Party, PastWait, Wakeup};
use super::namer::Namer;
use super::quota::time_weight;
use super::symbolizer::function_frame;
use super::unwind::{Location, StackTrace};
use super::worker::RawSample;
use crate::internal::recording::{Activity, Note, Wait};

/// The waits that have begun, by thread or goroutine. A wait's stack and its waker can arrive in either order, and each
/// entry holds the time at which its wait began.
#[derive(Default)]
pub struct Waits {
    stacks: FxHashMap<u64, RawSample>,
    wakeups: FxHashMap<u64, (u64, Wakeup)>,
    /// Who had the CPU that the thread waited for; `None` if it was idle.
    holders: FxHashMap<u64, (u64, Option<Party>)>,
    /// The values that are to go with a thread's next event.
    values: FxHashMap<u64, String>,
    /// The waits that a signal has ended, until it is clear whether they go on.
    interrupted: FxHashMap<u64, EndedWait>,
    pub history: History,
}

pub struct EndedWait {
    pub stack: RawSample,
    pub wakeup: Option<Rc<Wakeup>>,
    holder: Option<Option<Party>>,
    pub end: WaitEnd,
    /// While it is held back: its calls were not among the open ones at the last update.
    was_missing: bool,
}

/// Where the samples of ended waits go.
pub struct Sink<'a> {
    pub namer: &'a mut Namer,
    pub attribution: &'a mut Attribution,
    /// The start of the trace.
    pub origin_ns: u64,
}

impl Waits {
    pub fn begin(&mut self, stack: RawSample) {
        self.stacks.insert(stack.owner, stack);
    }

    pub fn ongoing(&self, so_far: &WaitEnd) -> Option<&RawSample> {
        self.stacks.get(&so_far.owner).filter(|stack| stack.time == so_far.start)
    }

    /// Only the first wake-up of a wait ends it.
    pub fn wake(&mut self, RawSample { owner, time, thread, trace, .. }: RawSample) {
        if self.wakeups.get(&owner).is_none_or(|(start, _)| *start != time) {
            self.wakeups.insert(owner, (time, Wakeup { thread, trace, waker: None }));
        }
    }

    pub fn name_waker(&mut self, owner: u64, start: u64, mut waker: FollowedWaker) {
        waker.party.values = self.values.remove(&waker.owner);
        if let Some((_, wakeup)) = self.wakeups.get_mut(&owner).filter(|(known, _)| *known == start) {
            wakeup.waker.get_or_insert(waker);
        }
    }

    pub fn name_holder(&mut self, owner: u64, start: u64, holder: Option<Party>) {
        self.holders.insert(owner, (start, holder));
    }

    pub fn add_values(&mut self, owner: u64, values: String) {
        self.values.insert(owner, values);
    }

    /// `None` if the wait's stack was not wanted.
    pub fn end(&mut self, end: WaitEnd) -> Option<EndedWait> {
        let wakeup = self.wakeups.remove(&end.owner).filter(|(start, _)| *start == end.start);
        let holder = self.holders.remove(&end.owner).filter(|(start, _)| *start == end.start);
        let stack = self.stacks.remove(&end.owner).filter(|stack| stack.time == end.start)?;
        Some(EndedWait {
            stack,
            wakeup: wakeup.map(|(_, it)| Rc::new(it)),
            holder: holder.map(|(_, it)| it),
            end,
            was_missing: false,
        })
    }

    /// Keeps a wait for the chains of later ones.
    pub fn remember(&mut self, EndedWait { stack, wakeup, end, .. }: &EndedWait) {
        let (woken_at, values) = (end.start + end.blocked_ns, self.values.remove(&end.owner));
        let (blocked, trace, wakeup) = (end.start..woken_at, stack.trace.clone(), wakeup.clone());
        self.history.add_wait(end.owner, PastWait { blocked, end: woken_at + end.runqueue_ns, trace, wakeup, values });
    }

    /// Adds a wait to its calls. One that a signal has interrupted is held back: if the thread's next wait is in the
    /// same place, the two are one wait, and the second one's waker has ended it.
    pub fn count(&mut self, mut wait: EndedWait, sink: &mut Sink) {
        if wait.end.blocked_ns == 0 {
            return self.add(wait, sink);
        }
        match self.interrupted.remove(&wait.end.owner) {
            Some(first) if first.goes_on_as(&wait) => {
                wait.end.start = first.end.start;
                wait.end.blocked_ns += first.end.blocked_ns;
                wait.end.runqueue_ns += first.end.runqueue_ns;
            }
            first => first.into_iter().for_each(|first| self.add(first, sink)),
        }
        match wait.wakeup.as_ref().is_some_and(|it| sink.namer.is_signal(it.trace.as_ref())) {
            true => drop(self.interrupted.insert(wait.end.owner, wait)),
            false => self.add(wait, sink),
        }
    }

    /// Adds the wait that is held back for a call which has ended.
    pub fn end_call(&mut self, call: CallKey, sink: &mut Sink) {
        if self.interrupted.get(&call.0).is_some_and(|wait| wait.stack.tags.iter().any(|tag| tag.call == call)) {
            self.interrupted.remove(&call.0).into_iter().for_each(|wait| self.add(wait, sink));
        }
    }

    /// Adds the waits that are held back for calls which were unwound; without `open`, all. A call must be missing twice
    /// in a row, since it may have begun after the list was read.
    pub fn end_calls_but(&mut self, open: Option<&FxHashSet<CallKey>>, sink: &mut Sink) {
        let over = self.interrupted.extract_if(|_, wait| {
            let Some(open) = open else { return true };
            let is_missing = wait.stack.tags.iter().any(|tag| !open.contains(&tag.call));
            std::mem::replace(&mut wait.was_missing, is_missing) && is_missing
        });
        over.collect::<Vec<_>>().into_iter().for_each(|(_, wait)| self.add(wait, sink));
    }

    /// A wait is blocked until the wake-up, and in the run queue from then on.
    fn add(&self, EndedWait { stack: raw, wakeup, holder, end, .. }: EndedWait, sink: &mut Sink) {
        sink.namer.weight = Some(time_weight(end.blocked_ns + end.runqueue_ns));
        let (trace, room) = (raw.trace.as_ref(), sink.namer.catalog.note_room(end.blocked_ns + end.runqueue_ns));
        let stack = sink.namer.stack(trace);
        let mut chains = Chains { history: &self.history, namer: sink.namer, room };
        // Each part is its stack and its activities, the heaviest first, with their times.
        let mut parts = Vec::new();
        if end.blocked_ns > 0 {
            let kind = chains.namer.wait_kind(trace, wakeup.as_ref().and_then(|it| it.trace.as_ref()));
            let blocked = |waker| Activity::Blocked { kind, waker };
            let activities = wakeup.map_or(vec![(blocked(None), end.blocked_ns)], |wakeup| {
                let wakers = chains.divide(&wakeup, kind, raw.pid, end.start..end.start + end.blocked_ns);
                wakers.into_iter().map(|(waker, ns)| (blocked(Some(waker)), ns)).collect()
            });
            parts.push((chains.namer.with_go_note(stack, trace), end.blocked_ns, activities));
        }
        if end.runqueue_ns > 0 {
            let stack = holder.map_or(stack, |holder| {
                let mut notes = vec![chains.namer.note(Note::Behind(holder.as_ref().map(|it| &*it.name)))];
                notes.extend(holder.iter().filter(|it| it.pid != raw.pid).flat_map(|it| chains.identity(it, raw.pid)));
                chains.namer.catalog.noted(&[], stack, &notes, room)
            });
            parts.push((stack, end.runqueue_ns, vec![(Activity::RunQueue, end.runqueue_ns)]));
        }
        let (mut start_ns, mut count) = (end.start.saturating_sub(sink.origin_ns), 1);
        for (stack, duration_ns, activities) in parts {
            let mut listed = Some(Wait { start_ns, duration_ns, activity: activities[0].0.clone(), stack });
            for (activity, ns) in activities {
                // All of these share one stack copy, so only the first counts the copy.
                let count = std::mem::take(&mut count);
                let values = SampleValues { count, events: count * raw.weight, weight: ns.saturating_mul(raw.weight) };
                let key = StackKey { stack, activity, thread: raw.thread.clone() };
                sink.attribution.add(&raw.tags, &key, values, listed.take().as_ref());
            }
            start_ns += duration_ns;
        }
    }
}

impl EndedWait {
    /// Whether `next` is in the same place of the same calls. Waits that stand for others are not joined, since some
    /// may have come between them.
    fn goes_on_as(&self, next: &Self) -> bool {
        let calls = |wait: &Self| wait.stack.tags.iter().map(|tag| tag.call).collect::<Vec<_>>();
        let is_same_place =
            self.stack.trace.as_ref().zip(next.stack.trace.as_ref()).is_some_and(|(a, b)| is_same(a, b));
        is_same_place && calls(self) == calls(next) && (self.stack.weight, next.stack.weight) == (1, 1)
    }
}

/// Whether two stacks have the same functions. A compiler can copy a loop's call to several addresses.
fn is_same(left: &StackTrace, right: &StackTrace) -> bool {
    let name = |location: &Location| match location {
        Location::Code(binary, address) => Some(function_frame(binary, *address).name),
        _ => None,
    };
    left.user.iter().map(name).eq(right.user.iter().map(name))
}
