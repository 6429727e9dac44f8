//! Attached programs. The kernel detaches one when its descriptor closes, so none outlives funclat, however it ends.
//!
//! A perf-event probe takes some 50 ms to close, and only one closes at a time: `perf_uprobe_destroy` waits out a grace
//! period with `event_mutex` held. So the probes that cost the target most are closed first. One tracefs event with
//! many probes would close at once, but it outlives a killed tracer, and `unregister_trace_uprobe` frees its probes
//! while they are in use if anyone deletes it.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::vec::IntoIter;

use super::helper_process;

/// The most threads that close links at once. Concurrent closes share the grace periods that are waited out unlocked.
const MOST_CLOSERS: usize = 32;

struct Link {
    descriptor: Option<OwnedFd>,
    /// For a link of uprobes, the function that its first probe lies in.
    function: Option<u32>,
    /// The process that a link of uprobes is limited to, or else 0.
    pid: u32,
    calls: u64,
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.function.is_some() {
            let close = || {
                self.descriptor = None;
                Ok(())
            };
            // SAFETY: closing the descriptor only makes a system call.
            let _ = unsafe { helper_process::run(close) };
        }
    }
}

#[derive(Default)]
pub struct Links(Vec<Link>);

/// Links that are being closed. Dropping this waits until they are gone.
#[derive(Default)]
pub struct Closing {
    closers: Vec<JoinHandle<()>>,
    queues: Vec<Weak<Mutex<IntoIter<Link>>>>,
    /// The guard and the leases, which must outlast every probe. The mutex only keeps this type `Sync`.
    safeguards: Option<Mutex<Box<dyn Send>>>,
}

impl Links {
    pub fn push(&mut self, link: OwnedFd) {
        self.0.push(Link { descriptor: Some(link), function: None, pid: 0, calls: 0 });
    }

    pub fn push_probe(&mut self, link: OwnedFd, function: u32, pid: u32) {
        self.0.push(Link { descriptor: Some(link), function: Some(function), pid, calls: 0 });
    }

    /// Takes the links of the processes that `is_chosen`.
    pub fn take_of(&mut self, is_chosen: impl Fn(u32) -> bool) -> Self {
        Self(self.0.extract_if(.., |link| is_chosen(link.pid)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds each function's latest calls to the counts that decide which links are closed first.
    pub fn count_calls(&mut self, calls_of: impl Fn(u32) -> u64) {
        self.0.iter_mut().for_each(|link| link.calls += link.function.map_or(0, &calls_of));
    }

    fn take_busiest_first(&mut self) -> IntoIter<Link> {
        self.0.sort_by_key(|link| std::cmp::Reverse(link.calls));
        std::mem::take(&mut self.0).into_iter()
    }
}

impl Closing {
    /// Takes all the links, and starts to close them in the background.
    pub fn start(&mut self, links: &mut Links) {
        self.closers.retain(|closer| !closer.is_finished());
        self.queues.retain(|queue| queue.strong_count() > 0);
        let closers = links.0.len().min(MOST_CLOSERS);
        // If no thread can start, the links are dropped here instead.
        let queue = Arc::new(Mutex::new(links.take_busiest_first()));
        self.queues.push(Arc::downgrade(&queue));
        for queue in std::iter::repeat_n(queue, closers) {
            let close = move || std::iter::from_fn(|| queue.lock().ok()?.next()).for_each(drop);
            self.closers.extend(std::thread::Builder::new().name("link-closer".into()).spawn(close));
        }
    }

    pub(super) fn keep_until_done(&mut self, safeguards: impl Send + 'static) {
        self.safeguards = Some(Mutex::new(Box::new(safeguards)));
    }

    pub fn take_over(&mut self, other: &mut Self) {
        self.closers.append(&mut other.closers);
        self.queues.append(&mut other.queues);
    }

    pub fn is_done(&self) -> bool {
        self.closers.iter().all(JoinHandle::is_finished)
    }

    /// How many links are left, if that is enough to keep the user waiting.
    pub fn backlog(&self) -> Option<usize> {
        let waiting: usize = self.queues.iter().filter_map(|queue| Some(queue.upgrade()?.lock().ok()?.len())).sum();
        (waiting > MOST_CLOSERS).then(|| waiting + self.closers.iter().filter(|closer| !closer.is_finished()).count())
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.closers.drain(..).for_each(|closer| drop(closer.join()));
    }
}

#[test]
fn the_probes_of_the_busiest_functions_are_closed_first() {
    let mut links = Links::default();
    for function in [0, 1, 1, 2] {
        links.push_probe(std::io::pipe().unwrap().0.into(), function, 0);
    }
    links.count_calls(|function| [0, 5, 4][function as usize]);
    links.count_calls(|function| [0, 0, 3][function as usize]);
    assert_eq!(links.take_busiest_first().flat_map(|link| link.function).collect::<Vec<_>>(), [2, 1, 1, 0]);
}
