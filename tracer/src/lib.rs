//! Times the functions of running Linux programs, with uprobes and BPF. This is the library behind the `funclat`
//! command. It can run a trace, and it can read a recording.
//!
//! # Tracing
//!
//! A [`Tracer`] describes a trace and starts it, which needs root, or `CAP_BPF` and `CAP_PERFMON`. The running [`Trace`]
//! ends in a [`Report`].
//!
//! ```no_run
//! # fn main() -> Result<(), funclat::Error> {
//! let ten_seconds = std::time::Duration::from_secs(10);
//! let trace = funclat::Tracer::new("DBImpl::Get").pid(412).duration(ten_seconds).start()?;
//! let report = trace.wait()?;
//! report.save("run.funclat")?;
//! # Ok(()) }
//! ```
//!
//! # Reading a recording
//!
//! [`Report::open`] gives the same results from a `.funclat` file, whether this library or the command wrote it.
//!
//! ```no_run
//! # fn main() -> Result<(), funclat::Error> {
//! let report = funclat::Report::open("run.funclat")?;
//! for function in report.functions() {
//!     println!("{}: {} calls, p99 {:?}", function.name(), function.count(), function.quantile(0.99));
//! }
//! # Ok(()) }
//! ```
//!
//! # What a trace does to the calling process
//!
//! The library never prints, exits or downloads, and leaves SIGINT, SIGTERM and SIGHUP alone. A trace does this:
//!
//! - It catches SIGURG, by which the kernel says that a probed file is about to be overwritten, and SIGBUS, in case a
//!   file that it has mapped is truncated. Earlier handlers still get the signals that are theirs.
//! - It raises the soft limit on open files to the hard limit.
//! - It starts threads, and short-lived child processes that send no SIGCHLD.
//! - It probes a few empty functions in the calling executable, to measure what a probe costs. So the crate must be
//!   linked into the executable, not into a shared library.
//!
//! The handlers and the limit stay after the trace. The modules that version 0.1 made public still work, but are
//! deprecated and hidden.

#[allow(deprecated, reason = "it builds on `internal`, which is deprecated only for other crates")]
mod deprecated;
#[allow(deprecated, reason = "it builds on `internal`, which is deprecated only for other crates")]
mod library;

/// The crate's own modules. They sit one level down because their names at the root belong to [`deprecated`].
///
/// Other crates reach these items only through the deprecated paths. Rust ignores `#[deprecated]` on a re-export, so the
/// items inherit it from here instead; they still use each other without a warning.
#[cfg_attr(not(test), deprecated = "use the items at the root of the crate")]
#[path = "."]
mod internal {
    pub mod analysis;
    pub mod binary;
    pub mod capture;
    pub mod cli;
    pub mod console;
    pub mod containers;
    pub mod doctor;
    pub mod error;
    pub mod export;
    pub mod expression;
    pub mod isa;
    pub mod names;
    pub mod output;
    pub mod plan;
    pub mod proc;
    pub mod recording;
    pub mod serve;
    pub mod session;
    pub mod sources;
    pub mod stacks;
    pub mod symbols;
    pub mod sys;
    pub mod text;
    pub mod tui;
    pub mod values;
    pub mod words;
}

pub use deprecated::*;
pub use library::{Error, FunctionStats, GroupStats, Report, Trace, Tracer};

/// The `funclat` command.
#[doc(hidden)]
#[allow(deprecated, reason = "`internal` is deprecated only for other crates")]
pub fn main() -> std::process::ExitCode {
    internal::cli::main()
}
