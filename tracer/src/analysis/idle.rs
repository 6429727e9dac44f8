//! Finds the waits in a profile in which threads only wait for work.
//!
//! Such waits outweigh everything else, since each parked thread adds a second every second. Samples are summed by
//! thread name and stack, so the rules read a wait's stack, its mean length and its total. They lean towards keeping a
//! wait: setting a real stall apart does more harm than leaving an idle thread in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::NEARLY_ALL;
use super::blame::is_own_code;
use crate::internal::names::bare_name;
use crate::internal::recording::{
    Activity, Frame, FrameKind, SampleKey, Selection, StackId, StackTime, View, WHOLE_PROCESS, WaitKind, Weight,
};

/// A thread that a timer wakes for housekeeping waits at least this long each time. Ten times a second is usual.
const SHORTEST_TIMER_NS: f64 = 90e6;
/// The most frames of the program's own code above a wait that is in a thread's main loop.
const WORKER_DEPTH: usize = 2;
const EVENT_LOOP_DEPTH: usize = 4;

const CONDITION_WAITS: [&str; 4] = ["pthread_cond_", "condition_variable", "Condvar::wait", "thread::park"];
const JOINS: [&str; 2] = ["pthread_join", "__pthread_clockjoin"];
const EVENT_WAITS: [&str; 5] = ["epoll_wait", "epoll_pwait", "epoll_pwait2", "accept", "accept4"];
/// Where language runtimes park a thread that has no task, and where PostgreSQL awaits a client's next command.
const KNOWN_IDLE: [&str; 8] = [
    "pq_getbyte",
    "runtime.findRunnable",
    "runtime.findrunnable",
    "runtime.stopm",
    "runtime.sysmon",
    "tokio::runtime::scheduler::multi_thread::worker::Context::park",
    "tokio::runtime::scheduler::current_thread::Context::park",
    "rayon_core::sleep::Sleep::sleep",
];
/// A function with one of these words in its name waits for another thread, and not for work.
const CONTENTION_WORDS: [&str; 4] = ["lock", "rwlock", "mutex", "stall"];

/// The threads of one name that wait for work in one stack.
#[derive(Clone, Debug)]
pub(crate) struct IdleWait {
    pub thread: String,
    pub stack: StackId,
    pub blocked_ns: u64,
    /// How many threads were in this wait, on average.
    pub threads: f64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct IdleWaits {
    /// The longest total comes first.
    pub waits: Vec<IdleWait>,
    /// The keys of the waits' samples.
    keys: FxHashSet<SampleKey>,
}

/// The sum of some samples of one thread name, whose stacks have the same functions outside the kernel.
#[derive(Default)]
struct WaitTotals {
    blocked_ns: u64,
    waits: u64,
    kinds: Vec<WaitKind>,
}

impl IdleWaits {
    /// Finds none for a weight without blocked time.
    pub fn find(view: &View, weight: Weight) -> Self {
        Self::find_also(view, weight, &BTreeSet::new())
    }

    /// For two profiles that are compared. A wait that is idle in one is idle in both, or it would look new or gone.
    pub fn find_in_both(views: &[View; 2], weight: Weight) -> [Self; 2] {
        let mut sites = BTreeSet::new();
        let found = views.each_ref().map(|view| Self::find(view, weight));
        for (view, idle) in views.iter().zip(&found) {
            sites.extend(idle.waits.iter().map(|wait| site(view, &wait.thread, wait.stack)));
        }
        views.each_ref().map(|view| Self::find_also(view, weight, &sites))
    }

    /// All waits at the `known` sites are idle.
    fn find_also(view: &View, weight: Weight, known: &BTreeSet<Site>) -> Self {
        let mut idle = Self::default();
        if !matches!(weight, Weight::Wall | Weight::OffCpu | Weight::Block) {
            return idle;
        }
        let selection = Selection { function: Some(WHOLE_PROCESS), range: None, weight: Weight::Block };
        let mut by_site = BTreeMap::<Site, Vec<StackTime>>::new();
        for time in view.period.stacks(&selection) {
            by_site.entry(site(view, &time.place.thread, time.place.stack)).or_default().push(time);
        }
        let period_ns = view.period.duration_ns().max(1) as f64;
        for (site, mut times) in by_site {
            let Some(stack) = times.iter().map(|time| time.place.stack).min() else { continue };
            let frames: Vec<_> = user_frames(view, stack).collect();
            if !known.contains(&site) && !WaitTotals::new(&times).is_idle(&frames, period_ns) {
                // Parked threads can share a stack with busy ones. Their waits have no waker, and so another key.
                times.retain(|time| {
                    let totals = WaitTotals::new(&[*time]);
                    totals.lasts_throughout(period_ns) && totals.is_idle(&frames, period_ns)
                });
            }
            let blocked_ns = WaitTotals::new(&times).blocked_ns;
            if blocked_ns > 0 {
                let threads = blocked_ns as f64 / period_ns;
                idle.waits.push(IdleWait { thread: site.0.into(), stack, blocked_ns, threads });
                idle.keys.extend(times.iter().map(|time| time.place.clone()));
            }
        }
        idle.waits.sort_by_key(|wait| Reverse(wait.blocked_ns));
        idle
    }

    pub fn contains(&self, key: &SampleKey) -> bool {
        self.keys.contains(key)
    }

    pub fn blocked_ns(&self) -> u64 {
        self.waits.iter().map(|wait| wait.blocked_ns).fold(0, u64::saturating_add)
    }

    /// How many threads were idle, on average.
    pub fn threads(&self) -> f64 {
        self.waits.iter().map(|wait| wait.threads).sum()
    }
}

/// A thread's name, and the functions of its stack outside the kernel.
type Site<'a> = (&'a str, Vec<&'a str>);

fn site<'a>(view: &View<'a>, thread: &'a str, stack: StackId) -> Site<'a> {
    (thread, user_frames(view, stack).map(|frame| &*frame.name).collect())
}

fn user_frames<'a>(view: &View<'a>, stack: StackId) -> impl Iterator<Item = &'a Frame> {
    view.recording.stack(stack).filter(|frame| frame.kind != FrameKind::Kernel)
}

impl WaitTotals {
    fn new(times: &[StackTime]) -> Self {
        let mut totals = Self::default();
        for time in times {
            totals.blocked_ns = totals.blocked_ns.saturating_add(time.weight);
            totals.waits = totals.waits.saturating_add(time.events);
            if let Activity::Blocked { kind, .. } = time.place.activity {
                totals.kinds.push(kind);
            }
        }
        totals
    }

    /// A wait that began before the period adds time to it, but no event. There is at least one for each thread.
    fn mean_ns(&self, period_ns: f64) -> f64 {
        let blocked_ns = self.blocked_ns as f64;
        blocked_ns / (self.waits as f64).max(blocked_ns / period_ns).max(1.0)
    }

    fn lasts_throughout(&self, period_ns: f64) -> bool {
        self.mean_ns(period_ns) >= NEARLY_ALL * period_ns
    }

    fn is_idle(&self, frames: &[&Frame], period_ns: f64) -> bool {
        let threads = self.blocked_ns as f64 / period_ns;
        let names: Vec<String> = frames.iter().map(|frame| bare_name(&frame.name)).collect();
        let has = |is_wanted: &dyn Fn(&str) -> bool| names.iter().any(|name| is_wanted(name));
        if has(&|name| KNOWN_IDLE.iter().any(|known| name.starts_with(known))) {
            return true;
        }
        // Without its frames, a wait cannot be told from one for a lock.
        let is_unknown = frames.last().is_none_or(|frame| frame.kind == FrameKind::Marker);
        if is_unknown || self.kinds.contains(&WaitKind::Disk) || has(&names_contention) {
            return false;
        }
        if self.lasts_throughout(period_ns) {
            return true;
        }
        let own = || frames.iter().zip(&names).filter(|(frame, name)| is_own_code(frame, name));
        let depth = own().filter(|(frame, _)| frame.kind == FrameKind::User).count();
        // A stack that was cut short only looks shallow.
        let is_whole = frames.iter().all(|frame| frame.kind != FrameKind::Marker);
        let is_worker = depth <= WORKER_DEPTH
            && threads >= 0.5
            && !has(&|name| name == "main")
            && has(&|name| CONDITION_WAITS.iter().any(|wait| name.contains(wait)));
        let is_event_loop =
            depth <= EVENT_LOOP_DEPTH && has(&|name| EVENT_WAITS.contains(&name.trim_start_matches("__libc_")));
        // The thread that is being joined has its own stacks in the profile.
        let is_joining = depth <= WORKER_DEPTH && has(&|name| JOINS.iter().any(|join| name.starts_with(join)));
        if is_whole && (is_worker || is_joining || is_event_loop) {
            return true;
        }
        // Threads that do nothing but wait add up to a whole number. Threads that also work seldom do.
        let whole = threads.round();
        let only_waits = whole >= 1.0 && (whole - threads).abs() <= (0.02 + 0.005 * whole).min(0.2);
        // A thread that waits for replies, or sleeps inside a task, is being held up.
        let is_held_up = self.kinds.contains(&WaitKind::Network)
            || self.kinds.contains(&WaitKind::Sleep) && has_sleep(&names) && own().count() > 1;
        only_waits && self.mean_ns(period_ns) >= SHORTEST_TIMER_NS && !is_held_up
    }
}

/// Whether the thread asked to sleep. A wait for events that times out is also of the kind [`WaitKind::Sleep`].
fn has_sleep(names: &[String]) -> bool {
    names.iter().any(|name| name.ends_with("nanosleep"))
}

/// Whether a name has a word of [`CONTENTION_WORDS`], as `LWLockAcquire` and `row_lock_wait` do and `read_block` does not.
fn names_contention(name: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    let starts_word = |at: usize| {
        let bytes = name.as_bytes();
        at == 0 || bytes[at].is_ascii_uppercase() || !bytes[at - 1].is_ascii_alphabetic()
    };
    CONTENTION_WORDS.iter().any(|word| lowercase.match_indices(word).any(|(at, _)| starts_word(at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: f64 = 1e9;

    /// Judges `waits` waits that add up to `seconds`, in a profile of ten seconds. Names after `|` are the C library's.
    fn is_idle(stack: &str, kind: WaitKind, seconds: f64, waits: u64) -> bool {
        let (own, library) = stack.split_once(" | ").unwrap();
        let frame = |name: &str, object: &str| Frame {
            name: name.into(),
            symbol: None,
            object: Some(object.into()),
            source_file: None,
            line: None,
            kind: if name.starts_with('[') { FrameKind::Marker } else { FrameKind::User },
        };
        let frames: Vec<_> =
            own.split(' ').map(|name| frame(name, "app")).chain([frame(library, "libc.so.6")]).collect();
        let totals = WaitTotals { blocked_ns: (seconds * SECOND) as u64, waits, kinds: vec![kind] };
        totals.is_idle(&frames.iter().collect::<Vec<_>>(), 10.0 * SECOND)
    }

    #[test]
    fn parked_threads_pools_event_loops_and_timers_are_idle() {
        assert!(is_idle("main serve session read_command | recv", WaitKind::Network, 30.0, 3));
        assert!(is_idle("main serve session read_command | recv", WaitKind::Network, 30.0, 0));
        assert!(is_idle("worker next_job | pthread_cond_wait", WaitKind::Lock, 74.0, 90_000));
        assert!(is_idle("main aeMain aeProcessEvents aeApiPoll | epoll_wait", WaitKind::Network, 3.0, 90_000));
        assert!(is_idle("main a b c WalWriterMain WaitLatch | epoll_wait", WaitKind::Sleep, 9.97, 50));
        assert!(is_idle("main | pthread_join", WaitKind::Lock, 7.0, 4));
        assert!(is_idle("ticker | clock_nanosleep", WaitKind::Sleep, 9.99, 10));
    }

    #[test]
    fn locks_disks_replies_and_stalls_are_findings_however_long_they_last() {
        assert!(!is_idle("worker update | pthread_mutex_lock", WaitKind::Lock, 10.0, 1));
        assert!(!is_idle("main a b XactLockTableWait WaitLatch | epoll_wait", WaitKind::Other, 10.0, 1));
        assert!(!is_idle("worker save | fdatasync", WaitKind::Disk, 10.0, 1));
        assert!(!is_idle("main query | recv", WaitKind::Network, 9.99, 20));
        assert!(!is_idle("main handle | clock_nanosleep", WaitKind::Sleep, 9.99, 50));
        assert!(!is_idle("run Write JoinBatchGroup AwaitState | pthread_cond_wait", WaitKind::Lock, 70.0, 90_000));
        assert!(!is_idle("run Write DelayWrite Wait | pthread_cond_wait", WaitKind::Lock, 74.0, 200));
        assert!(!is_idle("[truncated] AwaitState | pthread_cond_wait", WaitKind::Lock, 74.0, 90_000));
    }

    #[test]
    fn a_lock_is_found_as_a_word_of_a_name() {
        assert!(
            ["LWLockAcquire", "row_lock_wait", "__lll_lock_wait", "port::Mutex::Wait"].map(names_contention)
                == [true; 4]
        );
        assert!(["read_block", "clock_nanosleep", "BlockCache::get", "install"].map(names_contention) == [false; 4]);
    }
}
