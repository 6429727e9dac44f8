//! Divides a wait by what its waker was doing meanwhile, and that one's waker, and so on.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tracer_common::wakers::LONGEST_CHAIN;

use super::catalog::{FrameIndex, NoteRoom};
use super::history::{FollowedWaker, History, Party, PastWait, Wakeup};
use super::namer::Namer;
use super::unwind::StackTrace;
use crate::internal::recording::{Note, State, WaitKind, Waker};

/// A wait is divided into at most this many parts with a chain of their own. The rest of it counts as not known.
const MOST_PARTS: usize = 4;
/// A chain that holds less than this part of a wait is not worth its frames.
const SMALLEST_PART: u64 = 16;

/// Chains, as the frames that precede a waker's own stack, each with its time.
type Parts = FxHashMap<Vec<FrameIndex>, u64>;

pub struct Chains<'a> {
    pub history: &'a History,
    pub namer: &'a mut Namer,
    pub room: NoteRoom,
}

fn overlap(left: &Range<u64>, right: &Range<u64>) -> Range<u64> {
    left.start.max(right.start)..left.end.min(right.end).max(left.start.max(right.start))
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

impl Chains<'_> {
    /// Returns the wait's waker with each of its chains, the heaviest first, and the time that the chain stands for. The
    /// times add up to the wait, which was of this `kind`, in the process `pid`.
    pub fn divide(&mut self, wakeup: &Wakeup, kind: WaitKind, pid: u32, blocked: Range<u64>) -> Vec<(Waker, u64)> {
        let (plain, total_ns) = (self.namer.waker(wakeup.trace.as_ref(), &wakeup.thread), length(&blocked));
        let Some(waker) = wakeup.waker.as_ref().filter(|_| plain.thread.is_some() && leads_on(kind)) else {
            return vec![(plain, total_ns)];
        };
        let unknown = self.link(waker, pid, None, None, None);
        let mut parts: Vec<_> = self.meanwhile(waker, pid, blocked, 1).into_iter().collect();
        parts.retain(|(frames, ns)| *ns >= total_ns / SMALLEST_PART && *frames != unknown);
        parts.sort_unstable_by_key(|(_, ns)| Reverse(*ns));
        parts.truncate(MOST_PARTS);
        let rest_ns = total_ns - parts.iter().map(|(_, ns)| ns).sum::<u64>();
        match parts.first_mut() {
            Some((_, ns)) if rest_ns < total_ns / SMALLEST_PART => *ns += rest_ns,
            _ => parts.insert(parts.partition_point(|(_, ns)| *ns >= rest_ns), (unknown, rest_ns)),
        }
        let with_chain = |(frames, ns): (Vec<FrameIndex>, u64)| {
            (Waker { stack: self.namer.catalog.noted(&frames, plain.stack, &[], self.room), ..plain.clone() }, ns)
        };
        parts.into_iter().map(with_chain).collect()
    }

    /// What the `depth`th waker of a chain was doing `during` the wait of a thread of the process `pid`. The times add
    /// up to no more than that wait.
    fn meanwhile(&mut self, waker: &FollowedWaker, pid: u32, during: Range<u64>, depth: u32) -> Parts {
        let (history, mut parts) = (self.history, Parts::default());
        let past = history.of(waker.owner);
        let forgotten_until = past.map_or(0, |past| past.forgotten_until).max(history.forgotten_until);
        let known = overlap(&during, &(waker.known_since.max(forgotten_until)..u64::MAX));
        let (mut running_ns, mut rest) = (length(&known), during.clone());
        for wait in past.iter().flat_map(|past| &past.waits) {
            let whole = overlap(&rest, &(wait.blocked.start..wait.end));
            if whole.is_empty() {
                continue;
            }
            (running_ns, rest.start) = (running_ns - length(&overlap(&known, &whole)), whole.end);
            let blocked = overlap(&whole, &wait.blocked);
            if length(&blocked) < length(&whole) {
                let link = self.link(waker, pid, Some(State::RunQueue), None, None);
                *parts.entry(link).or_default() += length(&whole) - length(&blocked);
            }
            if !blocked.is_empty() {
                self.add_blocked(&mut parts, waker, pid, wait, blocked, depth);
            }
        }
        let samples = past.iter().flat_map(|past| &past.samples).filter(|(time, _)| during.contains(time));
        // The samples say where it ran, and only how long is exact. So the last one stands for them all, as a chain
        // for each would be too light to keep.
        let sample = samples.map(|(_, trace)| trace).next_back();
        if running_ns > 0 {
            *parts.entry(self.link(waker, pid, Some(State::OnCpu), sample, None)).or_default() += running_ns;
        }
        parts
    }

    fn add_blocked(
        &mut self,
        parts: &mut Parts,
        waker: &FollowedWaker,
        pid: u32,
        wait: &PastWait,
        blocked: Range<u64>,
        depth: u32,
    ) {
        let (trace, wakeup) = (wait.trace.as_ref(), wait.wakeup.as_deref());
        if self.namer.is_birth(trace) {
            return;
        }
        let kind = self.namer.wait_kind(trace, wakeup.and_then(|it| it.trace.as_ref()));
        let link = self.link(waker, pid, Some(State::Blocked(kind)), trace, wait.values.as_deref());
        let mut rest_ns = length(&blocked);
        if let Some((wakeup, next)) = wakeup.and_then(|it| Some((it, it.waker.as_ref()?)))
            && depth < LONGEST_CHAIN
            && leads_on(kind)
        {
            let mut further = self.meanwhile(next, waker.party.pid, blocked, depth + 1);
            let unknown_ns = std::mem::take(&mut rest_ns) - further.values().sum::<u64>();
            further.insert(self.link(next, waker.party.pid, None, None, None), unknown_ns);
            let waking = self.namer.user_frames(wakeup.trace.as_ref());
            for (frames, ns) in further {
                *parts.entry([&frames[..], &waking, &link].concat()).or_default() += ns;
            }
        }
        *parts.entry(link).or_default() += rest_ns;
    }

    /// The frames of a [`crate::internal::recording::Link`], up to where the waker ended the wait.
    fn link(
        &mut self,
        waker: &FollowedWaker,
        woken_pid: u32,
        state: Option<State>,
        trace: Option<&StackTrace>,
        values: Option<&str>,
    ) -> Vec<FrameIndex> {
        let has_details = self.room == NoteRoom::Details;
        let mut frames = vec![self.namer.note(Note::Meanwhile(state))];
        frames.extend(values.filter(|_| has_details).map(|values| self.namer.note(Note::Values(values))));
        frames.extend(self.namer.user_frames(trace));
        frames.extend(self.namer.go_note(trace.filter(|_| state != Some(State::OnCpu))));
        frames.push(self.namer.note(Note::Waker(&waker.party.name)));
        frames.extend(self.identity(&waker.party, woken_pid));
        frames
    }

    /// The notes that tell a thread from others of its name, as far as there is room for them.
    pub fn identity(&mut self, party: &Party, woken_pid: u32) -> Vec<FrameIndex> {
        let has_title = party.pid != woken_pid && !party.title.is_empty();
        let notes = [
            (party.pid != 0).then_some(Note::Pid(party.pid)),
            has_title.then_some(Note::Title(&party.title)),
            party.values.as_deref().map(Note::Values),
        ];
        notes.into_iter().flatten().filter(|_| self.room == NoteRoom::Details).map(|it| self.namer.note(it)).collect()
    }
}

/// A sleep or a wait for the disk is its own cause, whoever ends it.
fn leads_on(kind: WaitKind) -> bool {
    !matches!(kind, WaitKind::Sleep | WaitKind::Disk)
}
