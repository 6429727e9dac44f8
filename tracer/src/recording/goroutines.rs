//! Why a goroutine waits, and a process's goroutines at one moment.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{StackId, ThreadDump, WaitKind};

/// The runtime's own number for the reason changes from release to release, so the reason is told from the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GoWait {
    Channel,
    Mutex,
    WaitGroup,
    Condition,
    Sleep,
    Network,
    Collector,
    SystemCall,
}

/// Each reason with its key, and the starts of the names of the functions that wait for it.
const WAITS: [(GoWait, &str, &[&str]); 8] = [
    (GoWait::Channel, "channel", &["runtime.chanrecv", "runtime.chansend", "runtime.selectgo", "runtime.block"]),
    (
        GoWait::Mutex,
        "mutex",
        &[
            "sync.runtime_SemacquireMutex",
            "sync.runtime_SemacquireRWMutex",
            "internal/sync.runtime_SemacquireMutex",
            "internal/poll.runtime_Semacquire",
        ],
    ),
    (GoWait::WaitGroup, "waitgroup", &["sync.(*WaitGroup).Wait"]),
    (GoWait::Condition, "cond", &["sync.runtime_notifyListWait"]),
    (GoWait::Sleep, "sleep", &["time.Sleep"]),
    (GoWait::Network, "network", &["runtime.netpollblock"]),
    (
        GoWait::Collector,
        "gc",
        &["runtime.gc", "runtime.GC", "runtime.bgs", "runtime.forcegc", "runtime.stopTheWorld", "runtime.asyncPreempt"],
    ),
    (
        GoWait::SystemCall,
        "syscall",
        &[
            "syscall.",
            "runtime/internal/syscall.",
            "internal/runtime/syscall",
            "runtime.cgocall",
            "runtime.notetsleepg",
        ],
    ),
];

/// Only the packages that wait on a program's behalf can give the reason.
const WAITING_PACKAGES: [&str; 5] = ["runtime", "internal/", "sync.", "time.Sleep", "syscall."];

impl GoWait {
    /// `names` are those of a blocked goroutine's functions, leaf first.
    pub fn of<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let starts = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let mut inner = names.take_while(|name| starts(name, &WAITING_PACKAGES));
        inner.find_map(|name| WAITS.iter().find(|(.., functions)| starts(name, functions))).map(|(wait, ..)| *wait)
    }

    /// One word, for markers and JSON.
    pub fn key(self) -> &'static str {
        WAITS[self as usize].1
    }

    pub fn from_key(key: &str) -> Option<Self> {
        WAITS.iter().find(|it| it.1 == key).map(|it| it.0)
    }

    /// `None` where only the kernel's frames can tell.
    pub fn kind(self) -> Option<WaitKind> {
        match self {
            Self::Channel | Self::Mutex | Self::WaitGroup | Self::Condition => Some(WaitKind::Lock),
            Self::Sleep => Some(WaitKind::Sleep),
            Self::Network => Some(WaitKind::Network),
            Self::Collector | Self::SystemCall => None,
        }
    }
}

/// A process's threads and, for a Go program, its goroutines.
pub(crate) struct ProcessDump {
    /// It holds the goroutines' frames and stacks too.
    pub threads: ThreadDump,
    /// The first word of its command line, which is all of a title that it has given itself.
    pub title: String,
    /// By id. The error says why they could not be read.
    pub goroutines: Option<Result<Vec<Goroutine>, String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Goroutine {
    pub id: u64,
    pub state: GoroutineState,
    /// `None` for one that is running, whose stack is its thread's.
    pub stack: Option<StackId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GoroutineState {
    Running,
    Runnable,
    Waiting(Option<GoWait>),
}

impl Goroutine {
    /// The goroutines with the same state and stack, the largest group first.
    pub fn groups(goroutines: &[Self]) -> Vec<Vec<&Self>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        goroutines.iter().for_each(|it| groups.entry((it.state, it.stack)).or_default().push(it));
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (Reverse(group.len()), group[0].id));
        groups
    }
}

#[test]
fn the_innermost_function_of_the_runtime_gives_the_reason_and_no_caller_of_the_program_does() {
    let of = |names: &str| GoWait::of(names.split(' ')).map(GoWait::key);
    assert_eq!(
        of("runtime.gopark runtime.semacquire1 sync.runtime_Semacquire sync.(*WaitGroup).Wait"),
        Some("waitgroup")
    );
    assert_eq!(of("runtime.gopark runtime.gcParkAssist runtime.mallocgc runtime.chansend main.f"), Some("gc"));
    assert_eq!(of("runtime.gopark main.park runtime.gcBgMarkWorker"), None);
    assert!(WAITS.iter().all(|&(wait, key, _)| wait.key() == key));
}
