//! A wait in words: what it is for, the chain of those who end it, and who had the CPU.

use crate::internal::analysis::{NEARLY_ALL, state_phrase};
use crate::internal::recording::{GoWait, Link, Moment, Recording, State, WaitKind, WaitNotes, Waker};
use crate::internal::text::chain::chain_end;
use crate::internal::words::percent;

/// A thread that is ahead in the queue for less of the time than this is not named.
const NOTABLE_SHARE: f64 = 0.1;

/// Completes "the time was spent", with the reason for a goroutine's wait where that says more than its state.
pub fn wait_phrase(state: State, go_wait: Option<GoWait>) -> &'static str {
    match go_wait {
        Some(GoWait::Channel) => "waiting for a channel",
        Some(GoWait::Mutex) => "waiting for a mutex",
        Some(GoWait::WaitGroup) => "waiting for a WaitGroup",
        Some(GoWait::Condition) => "waiting for a condition variable",
        Some(GoWait::Collector) => "waiting for the garbage collector",
        Some(GoWait::SystemCall) if state == State::Blocked(WaitKind::Other) => "in a system call",
        other => state_phrase(other.and_then(GoWait::kind).map_or(state, State::Blocked)),
    }
}

/// Two sentences for each waker of a chain: where it ended the wait, and what it was doing until then. `shares` are
/// those of the wait that the first waker ends, and that leads to the chain's end.
pub fn waker_sentences(recording: &Recording, kind: WaitKind, waker: &Waker, shares: [f64; 2]) -> Vec<String> {
    // A sleep or a disk wait is always ended by the timer or the disk, so its waker is not worth printing.
    if matches!(kind, WaitKind::Sleep | WaitKind::Disk) {
        return Vec::new();
    }
    let links = Link::chain(waker.thread.as_deref(), recording.stack(waker.stack));
    let mut sentences = Vec::new();
    for (at, link) in links.iter().enumerate() {
        let often = part(if at == 0 { shares[0] } else { 1.0 });
        sentences.push(format!("woken{often} by {}{}", who(link), place(&link.waking)));
        let often = part(if at + 1 == links.len() { shares[1] } else { 1.0 });
        let is_news = |values: &&str| Some(*values) != link.waking.values;
        let meanwhile =
            link.meanwhile.clone().map(|(state, it)| (state, Moment { values: it.values.filter(is_news), ..it }));
        sentences.extend(meanwhile.as_ref().map(|(state, moment)| match state {
            Some(state) => {
                format!("which meanwhile{often} was {}{}", wait_phrase(*state, moment.go_wait), place(moment))
            }
            None => "what that did meanwhile is not known".to_owned(),
        }));
    }
    sentences
}

/// Who had the CPU for `share` of a wait in the run queue.
pub fn queue_sentence(notes: &WaitNotes, share: f64) -> Option<String> {
    Some(match notes.behind.filter(|_| share >= NOTABLE_SHARE)? {
        Some(thread) => format!("queued{} behind thread {thread}{}", part(share), identity(notes.pid, notes.title)),
        None => format!("the CPU that it got had been idle{}", part(share)),
    })
}

fn part(share: f64) -> String {
    if share < NEARLY_ALL { format!(" ({} of the wait)", percent(share)) } else { String::new() }
}

pub fn who(link: &Link) -> String {
    let has = |name: &str| link.waking.frames.iter().any(|frame| frame.name.eq_ignore_ascii_case(name));
    let name = match link.thread {
        None => "an interrupt".to_owned(),
        Some(_) if has("runtime.goexit") || has("runtime.goexit.abi0") => "a goroutine".to_owned(),
        Some(_) if has("runtime.checkTimers") || has("runtime.(*timers).check") => "a timer of Go's".to_owned(),
        Some(_) if has("runtime.findRunnable") || has("runtime.injectglist") => "Go's network poller".to_owned(),
        Some(thread) => format!("thread {thread}"),
    };
    name + &identity(link.pid, link.title)
}

fn identity(pid: Option<u32>, title: Option<&str>) -> String {
    match (pid, title) {
        (Some(pid), Some(title)) => {
            // Where the title is only the program's path, its last part will do.
            let title = if title.starts_with(['/', '.']) { title.rsplit('/').next().unwrap_or(title) } else { title };
            format!(" (pid {pid}, {})", title.trim_end())
        }
        (Some(pid), None) => format!(" (pid {pid})"),
        (None, _) => String::new(),
    }
}

pub fn place(moment: &Moment) -> String {
    let values = moment.values.map(|values| format!(", with {values},")).unwrap_or_default();
    match chain_end(moment.frames.iter().copied()) {
        stack if stack.is_empty() => values.trim_end_matches(',').to_owned(),
        stack => format!("{values} in {stack}"),
    }
}
