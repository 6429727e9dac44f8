//! Runs a trace from start to end. The view has a thread of its own, so that it never holds up collection.

mod allocators;
mod awaits;
mod budget;
mod by_name;
mod cgroup;
mod collect;
mod commands;
mod debug_facts;
mod debuggers;
mod earlier_calls;
mod event_loop;
mod extensions;
mod file_usage;
mod first_thread;
mod function_table;
mod groups;
mod heap;
mod incidents;
mod labels;
mod launch;
mod listed;
mod members;
mod messages;
mod no_calls;
mod overhead;
mod probes;
mod processes;
mod request;
mod restarts;
mod selection;
mod signals;
mod start;
mod target;
mod values;
mod view_queue;
mod why;

use std::process::{self, Child, ExitStatus};

use anyhow::Result;
pub(crate) use by_name::processes_named;
pub use cgroup::Cgroup;
pub(crate) use extensions::Extensions;
pub use launch::{CannotRun, find_program};
pub(crate) use messages::{Command, Feed, Message};
pub use probes::Probes;
pub use processes::kernel_version;
pub(crate) use processes::uretprobe_version;
pub use request::{By, Request, Under};
pub(crate) use restarts::Followed;
use rustc_hash::FxHashSet;
pub use target::{name_of, process_of};
use tokio::time::Instant;
pub(crate) use why::WhyRequest;

use self::budget::Budget;
use self::collect::Collector;
use self::debuggers::Debuggers;
use self::no_calls::NoCallDiagnosis;
use self::signals::SignalListener;
use self::target::ExitWatcher;
use self::view_queue::ViewQueue;
use crate::internal::capture::Capture;
use crate::internal::plan::Costs;
use crate::internal::recording::DetailedUpdate;

/// Who runs the session, which decides what the session may do to the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frontend {
    /// The `funclat` command: the session prints as it starts, and Ctrl-C ends it.
    Cli,
    /// Another program: warnings become notes, and the signals that end a program are left to it.
    Library,
}

struct Session {
    request: Request,
    probes: Probes,
    capture: Capture,
    costs: Costs,
    budget: Option<Budget>,
    why: Option<why::Why>,
    collector: Collector,
    to_view: ViewQueue,
    /// The update that ends an interval, held until its stacks are named, and the time at which it was made.
    held_update: Option<(Box<DetailedUpdate>, Instant)>,
    exits: ExitWatcher,
    followed: Option<Followed>,
    /// Present in a heap profile.
    heap: Option<heap::HeapFollower>,
    signals: SignalListener,
    child: Option<Child>,
    /// The descendants that `--follow` found at the start, each with its start time.
    descendants: Vec<(u32, u64)>,
    /// The number of child processes that went untraced for lack of `--follow`.
    untraced: u64,
    no_calls: NoCallDiagnosis,
    /// The traced processes that have lost their first thread since the start.
    without_first_thread: Vec<u32>,
    debuggers: Debuggers,
    /// Until they have been read.
    debug_facts: Option<debug_facts::DebugFacts>,
    /// The one-time warnings that have already been given.
    notes: FxHashSet<String>,
    has_warned_of_cost: bool,
    /// Why the trace cannot go on.
    early_end: Option<String>,
}

/// Runs a trace, and gives `view` the feed once the probes are live. `command` is the request's command, ready to be
/// started. Returns once the view has returned and every probe is gone, with the command's status if it has ended.
pub(crate) fn run(
    request: Request,
    command: Option<process::Command>,
    view: impl FnOnce(Feed) -> Result<()> + Send,
) -> Result<Option<ExitStatus>> {
    run_for(Frontend::Cli, request, Extensions::default(), None, command, view)
}

/// Like [`run`], for either frontend. `followed` is the container or pod whose cgroup the request has.
pub(crate) fn run_for(
    frontend: Frontend,
    request: Request,
    extensions: Extensions,
    followed: Option<Followed>,
    command: Option<process::Command>,
    view: impl FnOnce(Feed) -> Result<()> + Send,
) -> Result<Option<ExitStatus>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let ((to_view, messages), (commands, orders)) = (ViewQueue::new(), tokio::sync::mpsc::unbounded_channel());
    let session = Session::start(frontend, request, extensions, followed, command, to_view)?;
    std::thread::scope(|scope| {
        let viewer = scope.spawn(|| view(Feed { messages, commands }));
        let status = runtime.block_on(session.run(orders));
        let shown = viewer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        status.and_then(|status| shown.map(|()| status))
    })
}
