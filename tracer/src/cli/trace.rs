//! `funclat PATTERN`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::find::{FindArgs, MEASURE};
use super::run::RunArgs;
use super::values::ValueArgs;
use crate::internal::capture::AttachMode;
use crate::internal::error::UsageError;
use crate::internal::plan::ExitMode;
use crate::internal::recording::{About, CalleeTree, PerfCounter, parse_duration};
use crate::internal::session::{Extensions, Request, Under, WhyRequest};

#[derive(clap::Args)]
pub struct TraceArgs {
    #[command(flatten)]
    find: FindArgs,

    /// Samples of the CPU stack each second inside traced calls; 0 turns them off
    #[arg(long, default_value_t = 99, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000))]
    #[arg(help_heading = MEASURE)]
    hz: u32,
    /// Split each call into on-CPU, run-queue and blocked time; record where it blocked and who woke it
    #[arg(long, help_heading = MEASURE)]
    off_cpu: bool,
    /// Follow the slow calls down to their cause, through at most DEPTH levels of callees; implies --off-cpu
    #[arg(long, value_name = "DEPTH", num_args = 0..=1, require_equals = true, default_missing_value = "8")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(CalleeTree::DEEPEST)), help_heading = MEASURE)]
    why: Option<u32>,
    /// Print each slower call as it ends
    #[arg(long, value_name = "T", value_parser = parse_duration, help_heading = MEASURE)]
    slower_than: Option<Duration>,
    /// Count only calls made inside PARENT; with a range, only when that call's latency is in it
    #[arg(long, value_name = "PARENT[#LO..HI]", help_heading = MEASURE)]
    under: Option<Under>,
    #[command(flatten)]
    values: ValueArgs,
    /// Count these in each call; cycles, instructions and misses need a PMU
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', value_name = "LIST", help_heading = MEASURE)]
    counters: Vec<PerfCounter>,
    /// Cap the probes' cost at this share of one CPU, by switching them off part of the time
    #[arg(long, value_name = "PERCENT", value_parser = parse_budget, help_heading = MEASURE)]
    budget: Option<f64>,
    #[command(flatten)]
    run: RunArgs,

    /// How probes are set
    #[arg(long, value_enum, ignore_case = true, default_value_t, value_name = "HOW", help_heading = RARE)]
    attach: AttachMode,
    /// Room for calls that are open at once, at 230 bytes each, and above the default for as many threads, at 150
    #[arg(long, default_value_t = OPEN_CALLS, value_name = "N", help_heading = RARE)]
    #[arg(value_parser = clap::value_parser!(u32).range(16..=1 << 23))]
    max_open_calls: u32,
    /// bcc's depth of nesting; funclat times nested calls at any depth
    #[arg(short = 'l', long = "level", value_name = "N", help_heading = RARE)]
    _level: Option<u32>,
}

pub const OPEN_CALLS: u32 = crate::internal::capture::OPEN_CALLS;
pub const RARE: &str = "Rarely needed";

fn parse_budget(text: &str) -> Result<f64> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = percent.filter(|percent| (0.1..=10_000.0).contains(percent));
    Ok(percent.context("give a percentage of one CPU from 0.1 to 10000, such as 5 or 2.5%")? / 100.0)
}

impl TraceArgs {
    pub fn failure_status(&self) -> u8 {
        self.find.target.failure_status()
    }
}

pub fn run(args: TraceArgs) -> Result<u8> {
    args.run.output.check(&About::default())?;
    let (span, inlined) = (args.find.span.to_query()?, args.find.inlined);
    let (request, followed) = args.find.into_request()?;
    ensure!(
        args.why.is_none() || request.exit != ExitMode::Uretprobe,
        UsageError("--why probes the calls in a function's code, which a uretprobe can't; leave out --exit".into())
    );
    let request = Request {
        exit: if args.why.is_some() { ExitMode::Sites } else { request.exit },
        attach: args.attach,
        open_calls: args.max_open_calls,
        sample_hz: args.hz,
        off_cpu: args.off_cpu || args.why.is_some(),
        counters: PerfCounter::ALL.into_iter().filter(|counter| args.counters.contains(counter)).collect(),
        budget: args.budget,
        under: args.under,
        slower_than: args.slower_than,
        range: args.run.output.range,
        ..request
    };
    let extensions = Extensions {
        expressions: args.values.expressions(),
        max_string: Some(args.values.max_string),
        span,
        inlined,
        why: args.why.map(|depth| WhyRequest { depth, ends_trace: false }),
        ..Extensions::default()
    };
    args.run.show(request, extensions, followed)
}
