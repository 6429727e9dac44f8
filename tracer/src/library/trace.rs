//! Starts and ends a trace on behalf of another program.

use std::ffi::OsString;
use std::process;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::mpsc::UnboundedSender;

use super::{Error, Report};
use crate::internal::binary::stop_downloading;
use crate::internal::capture::{OPEN_CALLS, rights};
use crate::internal::recording::{About, Recording};
use crate::internal::session::{self, Command, Extensions, Feed, Frontend, Message, Request, find_program, process_of};
use crate::internal::symbols::Query;

/// Each trace starts by probing this program's own calibration functions and counting their calls, so two traces must
/// not start at the same time.
static STARTING: Mutex<()> = Mutex::new(());

/// Describes a trace: which functions to time, where, and for how long. [`start`](Self::start) runs it.
#[derive(Clone, Debug)]
#[must_use = "nothing is traced until `start` is called"]
pub struct Tracer {
    patterns: Vec<String>,
    files: Vec<OsString>,
    pids: Vec<u32>,
    command: Option<Vec<OsString>>,
    duration: Option<Duration>,
}

impl Tracer {
    /// Times the functions that match a pattern, written as on the command line: `Get`, `DBImpl::*` or `c:read`.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { patterns: vec![pattern.into()], files: Vec::new(), pids: Vec::new(), command: None, duration: None }
    }

    /// Also times the functions that match another pattern.
    pub fn pattern(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Looks for the functions in this executable or library, like `-x`: a path, a command, or a name such as `ssl`.
    /// Without a pid or a command, every process that maps the file is traced. It can be given several times.
    pub fn file(mut self, file: impl Into<OsString>) -> Self {
        self.files.push(file.into());
        self
    }

    /// Traces this running process, like `-p`. It can be given several times, and cannot be the calling process.
    pub fn pid(mut self, pid: u32) -> Self {
        self.pids.push(pid);
        self
    }

    /// Starts a program with these arguments once the probes are live, and traces it. The program inherits the caller's
    /// environment and standard streams, and goes on running if the trace ends first.
    pub fn command(mut self, program_and_arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.command = Some(program_and_arguments.into_iter().map(Into::into).collect());
        self
    }

    /// Ends the trace after this long, like `-d`.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = Some(duration);
        self
    }

    /// Sets the probes, and returns once they are live: every call that begins afterwards is counted.
    ///
    /// # Errors
    /// If the target does not exist, no match can be traced, or the rights or the kernel do not allow tracing.
    pub fn start(&self) -> Result<Trace, Error> {
        self.request().and_then(Trace::start).map_err(Error)
    }

    fn request(&self) -> anyhow::Result<Request> {
        ensure!(self.command.is_none() || self.pids.is_empty(), "give a trace either pids or a command, not both");
        ensure!(self.duration != Some(Duration::ZERO), "give a duration above 0");
        rights::check_proc()?;
        let mut pids = self.pids.iter().map(|&id| process_of(id)).collect::<anyhow::Result<Vec<_>>>()?;
        pids.sort_unstable();
        pids.dedup();
        // To repair a target, the guard may have to stop it, which would stop the guard's own threads too.
        ensure!(!pids.contains(&process::id()), "a process cannot trace itself; trace it from another process");
        let program = self.command.as_ref().map(|words| words.first().context("the command is empty")).transpose()?;
        let query = Query {
            patterns: self.patterns.clone(),
            files: self.files.clone(),
            pids,
            command: program.map(|program| find_program(program)).transpose()?,
            ..Query::default()
        };
        let command = self.command.clone().unwrap_or_default();
        Ok(Request { query, command, duration: self.duration, open_calls: OPEN_CALLS, ..Request::default() })
    }
}

/// A running trace. Dropping it stops the trace, waits until the probes are gone, and discards the results.
#[derive(Debug)]
#[must_use = "dropping a trace stops it"]
pub struct Trace {
    commands: UnboundedSender<Command>,
    /// `None` once the thread has been joined.
    thread: Option<JoinHandle<anyhow::Result<Report>>>,
}

impl Trace {
    fn start(request: Request) -> anyhow::Result<Self> {
        let _starting = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
        // A download would draw a progress bar on the caller's terminal.
        stop_downloading();
        let (on_start, started) = mpsc::channel();
        // The session runs a tokio runtime, which cannot be nested in one that the caller's thread may be running.
        let thread = thread::Builder::new().name("funclat".to_owned()).spawn(move || run(request, &on_start))?;
        match started.recv() {
            Ok(commands) => Ok(Self { commands, thread: Some(thread) }),
            Err(_) => Err(join(thread).err().context("the trace ended before it started")?),
        }
    }

    /// Waits until the duration is up or the traced processes have exited, and until the probes are gone.
    /// A trace of a file alone, with no duration, does not end by itself: use [`stop`](Self::stop).
    ///
    /// # Errors
    /// If the kernel refused something while the trace ran.
    pub fn wait(mut self) -> Result<Report, Error> {
        join(self.thread.take().expect("only `wait` and `drop` take the thread")).map_err(Error)
    }

    /// Ends the trace now, and waits until the probes are gone.
    ///
    /// # Errors
    /// As for [`wait`](Self::wait).
    pub fn stop(self) -> Result<Report, Error> {
        self.ask_to_stop();
        self.wait()
    }

    fn ask_to_stop(&self) {
        // Sending fails only if the trace has already ended.
        let _ = self.commands.send(Command::Stop);
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.ask_to_stop();
            let _ = thread.join();
        }
    }
}

/// Runs a session to its end. Once the probes are live, `on_start` is sent the means to stop it.
fn run(request: Request, on_start: &mpsc::Sender<UnboundedSender<Command>>) -> anyhow::Result<Report> {
    let (mut recording, mut notes) = (Recording::default(), Vec::new());
    let command = request.process_command();
    let exit_status = session::run_for(
        Frontend::Library,
        request,
        Extensions::default(),
        None,
        command,
        |Feed { messages, commands }| {
            let _ = on_start.send(commands);
            for message in messages {
                match message {
                    // The arguments are the calling program's, which say nothing of the trace and may hold secrets.
                    Message::Start(about) => recording = Recording::new(About { arguments: Vec::new(), ..*about }),
                    Message::Update(update) => recording.apply_detailed(&update),
                    Message::Note(note) => notes.push(note),
                    Message::IntervalEnd | Message::Waiting(_) | Message::End(_) => {}
                }
            }
            Ok(())
        },
    )?;
    Ok(Report { recording, notes, exit_status })
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
