//! `funclat profile KIND`.

use anyhow::{Result, bail};

use super::find::MEASURE;
use super::run::RunArgs;
use super::target::TargetArgs;
use super::trace::OPEN_CALLS;
use crate::internal::error::UsageError;
use crate::internal::export::Kind;
use crate::internal::output::Format;
use crate::internal::plan::ExitMode;
use crate::internal::recording::{About, Profiled, Weight};
use crate::internal::session::{Extensions, Request};

const EXAMPLES: &str = "\
Examples:
  funclat profile -p 412                          where a process spends its CPU time
  funclat profile mutex -p 412 -d 10              whose locks its threads wait for
  funclat profile heap -o heap.svg -- ./app       what a command allocates and never frees
  funclat profile -p 412 --listen 6060            /debug/pprof/profile, block and mutex";

const TARGETS: [&str; 6] = ["pids", "names", "container", "pod", "cgroup", "command"];

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum ProfileKind {
    /// Time on a CPU
    #[default]
    Cpu,
    /// All the time of every thread, running or waiting
    Wall,
    /// Time blocked, by the stack that waits
    Block,
    /// Time that others waited on futexes, by the stack that released them
    Mutex,
    /// Bytes allocated and still in use; every call of malloc and free pays for probes
    Heap,
}

#[derive(clap::Args)]
#[command(args_override_self = true, after_help = EXAMPLES)]
#[command(
    override_usage = "funclat profile [KIND] [OPTIONS] <-p PID | -n NAME | --container NAME | --pod NAME | --cgroup PATH | -- COMMAND...>"
)]
#[command(group = clap::ArgGroup::new("target").args(TARGETS).required(true).multiple(true))]
#[command(mut_arg("command", |it| it.help("Start this, and stop when it ends")))]
#[command(mut_arg("pids", |it| it.help("This process, with all of its threads")))]
#[command(mut_arg("follow", |it| it.help("Also profile the descendants of the process or command")))]
#[command(mut_arg("files", |it| it.help("Also write this file: .funclat, .json, .csv, .pb.gz, .folded, .svg or .html")))]
#[command(mut_arg("weight", |it| it.help("What the outputs show, of what is recorded [default: KIND]")))]
#[command(mut_arg("listen", |it| it.help("Serve the report and /debug/pprof/*; a bare port binds loopback")))]
#[command(mut_arg("range", |it| it.hide(true)), mut_arg("per_function", |it| it.hide(true)))]
#[command(mut_arg("microseconds", |it| it.hide(true)), mut_arg("milliseconds", |it| it.hide(true)))]
pub struct ProfileArgs {
    #[arg(value_enum, ignore_case = true, default_value_t)]
    kind: ProfileKind,
    #[command(flatten)]
    target: TargetArgs,

    /// Samples of each running thread's stack a second
    #[arg(long, default_value_t = 99, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    #[arg(help_heading = MEASURE)]
    hz: u32,
    /// For heap: sample one allocation in about this many bytes
    #[arg(long, default_value_t = 4096, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 30))]
    #[arg(help_heading = MEASURE)]
    sample_bytes: u32,
    #[command(flatten)]
    run: RunArgs,
}

impl ProfileArgs {
    pub fn failure_status(&self) -> u8 {
        self.target.failure_status()
    }

    fn refuse_what_needs_calls(&self) -> Result<()> {
        let needs_calls = |kind| matches!(kind, Kind::Calls | Kind::IntervalLog | Kind::Distribution | Kind::Timeline);
        let option = match self.run.output.files.iter().find(|path| Kind::of(path).is_ok_and(needs_calls)) {
            Some(path) => format!("-o {}", path.display()),
            None if self.run.output.format == Some(Format::Bcc) => "--format bcc".to_owned(),
            None => return Ok(()),
        };
        bail!(UsageError(format!(
            "{option} is about timed calls, and a profile has none; leave it out, or time a function with `funclat PATTERN`"
        )))
    }
}

pub fn run(args: ProfileArgs) -> Result<u8> {
    args.refuse_what_needs_calls()?;
    let weight = [Weight::Cpu, Weight::Wall, Weight::Block, Weight::Mutex, Weight::Heap][args.kind as usize];
    // A client of the server may ask for any profile, so record all the cheap ones.
    let off_cpu = !matches!(args.kind, ProfileKind::Cpu | ProfileKind::Heap) || args.run.output.listen.is_some();
    let sample_hz = if off_cpu || args.kind == ProfileKind::Cpu { args.hz } else { 0 };
    let mut options = args.target.options();
    options.extend(args.run.user.iter().flat_map(|name| ["--user".to_owned(), name.clone()]));
    let (request, followed) = args.target.into_request()?;
    let profile = Profiled {
        weight,
        sample_bytes: if args.kind == ProfileKind::Heap { args.sample_bytes } else { 0 },
        options,
        command: request.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        files: Vec::new(),
    };
    args.run.output.check(&About { sample_hz, off_cpu, profile: Some(profile.clone()), ..About::default() })?;
    let request = Request {
        // The allocator is called from everywhere, and only probes at its return sites never alter the stack, whatever
        // the process does.
        exit: if args.kind == ProfileKind::Heap { ExitMode::Sites } else { ExitMode::Auto },
        open_calls: OPEN_CALLS,
        sample_hz,
        off_cpu,
        profile: Some(profile),
        ..request
    };
    args.run.show(request, Extensions::default(), followed)
}
