//! What each possible waker has been doing of late: its last few waits, and the timer's last few samples of it.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::unwind::StackTrace;
use super::worker::trace_bytes;

/// How many waits, and how many samples, are kept of one thread or goroutine.
const MOST_EACH: usize = 32;
/// Past this, the older half of everything is forgotten.
const MOST_BYTES: usize = 2 << 20;

/// A thread that has had a part in a wait.
#[derive(Clone, Default)]
pub struct Party {
    pub pid: u32,
    pub name: String,
    pub title: String,
    /// What `--show` read of the call that it was in.
    pub values: Option<String>,
}

/// Who ended a wait.
pub struct Wakeup {
    pub thread: String,
    /// `None` if the stack was lost.
    pub trace: Option<StackTrace>,
    /// `None` for an interrupt, and for Go's scheduler.
    pub waker: Option<FollowedWaker>,
}

pub struct FollowedWaker {
    pub party: Party,
    pub owner: u64,
    /// From this time up to the wake-up it was running, but for the waits that have been reported.
    pub known_since: u64,
}

pub struct PastWait {
    pub blocked: Range<u64>,
    /// When it ran again.
    pub end: u64,
    pub trace: Option<StackTrace>,
    pub wakeup: Option<Rc<Wakeup>>,
    pub values: Option<String>,
}

/// Both lists are in order of time.
#[derive(Default)]
pub struct Past {
    pub waits: VecDeque<PastWait>,
    pub samples: VecDeque<(u64, StackTrace)>,
    /// The end of the last wait that was dropped from the list.
    pub forgotten_until: u64,
}

#[derive(Default)]
pub struct History {
    by_owner: FxHashMap<u64, Past>,
    bytes: usize,
    /// Any thread's waits that ended before this time may have been forgotten.
    pub forgotten_until: u64,
}

impl PastWait {
    fn bytes(&self) -> usize {
        let waker = self.wakeup.as_ref().map_or(0, |it| 256 + trace_bytes(it.trace.as_ref()));
        256 + trace_bytes(self.trace.as_ref()) + waker + self.values.as_ref().map_or(0, String::len)
    }
}

fn sample_bytes((_, trace): &(u64, StackTrace)) -> usize {
    256 + trace_bytes(Some(trace))
}

impl History {
    pub fn of(&self, owner: u64) -> Option<&Past> {
        self.by_owner.get(&owner)
    }

    pub fn add_wait(&mut self, owner: u64, wait: PastWait) {
        let past = self.by_owner.entry(owner).or_default();
        self.bytes += wait.bytes();
        past.waits.push_back(wait);
        if let Some(oldest) = (past.waits.len() > MOST_EACH).then(|| past.waits.pop_front()).flatten() {
            self.bytes -= oldest.bytes();
            past.forgotten_until = oldest.end;
        }
        self.trim();
    }

    pub fn add_sample(&mut self, owner: u64, time: u64, trace: StackTrace) {
        let (samples, sample) = (&mut self.by_owner.entry(owner).or_default().samples, (time, trace));
        self.bytes += sample_bytes(&sample);
        samples.push_back(sample);
        if samples.len() > MOST_EACH {
            self.bytes -= samples.pop_front().as_ref().map_or(0, sample_bytes);
        }
        self.trim();
    }

    fn trim(&mut self) {
        if self.bytes <= MOST_BYTES {
            return;
        }
        let ends = self
            .by_owner
            .values()
            .flat_map(|past| past.waits.iter().map(|wait| wait.end).chain(past.samples.iter().map(|(time, _)| *time)));
        let mut ends: Vec<u64> = ends.collect();
        let middle = ends.len() / 2;
        let until = *ends.select_nth_unstable(middle).1;
        (self.forgotten_until, self.bytes) = (self.forgotten_until.max(until), 0);
        self.by_owner.retain(|_, past| {
            past.waits.retain(|wait| wait.end > until);
            past.samples.retain(|(time, _)| *time > until);
            self.bytes +=
                past.waits.iter().map(PastWait::bytes).chain(past.samples.iter().map(sample_bytes)).sum::<usize>();
            past.waits.len() + past.samples.len() > 0
        });
    }
}
