//! `funclat diff BEFORE AFTER`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::recordings::FilterArgs;
use crate::internal::analysis::{Comparison, GroupChoice, Measure, Pair, ProfileComparison};
use crate::internal::console::{is_closed_pipe, print, warn};
use crate::internal::error::UsageError;
use crate::internal::export::{Export, Kind, comparison, lists_groups};
use crate::internal::names::bare_name;
use crate::internal::recording::{LatencyRange, Recording, View, Weight};
use crate::internal::text::{self, Style};
use crate::internal::words::{self, duration};

/// How many regressions the error of `--fail-over` lists.
const MOST_LISTED: usize = 20;
const DEFAULT_FAIL_ON: [Measure; 3] = [Measure::P50, Measure::P90, Measure::P99];

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum DiffFormat {
    #[default]
    Text,
    Json,
    Csv,
}

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct DiffArgs {
    before: PathBuf,
    after: PathBuf,
    /// The functions to compare; all by default
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,
    /// Exit with status 1 if a function got slower, or a profile's total rose, by more than this, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_over: Option<f64>,
    /// What --fail-over looks at [default: p50,p90,p99]
    #[arg(long, value_enum, ignore_case = true, value_name = "LIST", value_delimiter = ',')]
    #[arg(requires = "fail_over")]
    fail_on: Vec<Measure>,
    /// Compare only this group of --by: its key, or a unique part of it
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    group: Option<GroupChoice>,
    /// The format of standard output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: DiffFormat,
    /// Also write this file: .svg (a differential flame graph), .folded, .json or .csv
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Compare only the stacks of calls of this latency: 2ms.., p99..
    #[arg(long, value_name = "LO..HI")]
    range: Option<LatencyRange>,
    /// What .folded and .svg show, and what is compared of profiles [default: a profile's kind; wall if both traces have --off-cpu, else cpu]
    #[arg(long, value_enum, ignore_case = true)]
    weight: Option<Weight>,
    #[command(flatten)]
    filter: FilterArgs,
}

fn parse_percent(text: &str) -> Result<f64> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    percent
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .context("give a percentage of 0 or more, as in `10`")
}

pub fn run(args: DiffArgs) -> Result<()> {
    let exports = args.files.iter().map(|path| Export::prepare(path)).collect::<Result<Vec<_>>>()?;
    if !exports.iter().all(|export| comparison::KINDS.contains(&export.kind()))
        || args.files.iter().any(|path| lists_groups(path))
    {
        bail!(UsageError("diff writes .svg, .folded, .json and .csv; `funclat report` writes the others".into()));
    }
    let load = |path: &PathBuf| args.filter.open(std::slice::from_ref(path), &args.patterns)?.load();
    let (before, after) = (load(&args.before)?, load(&args.after)?);
    match [&before, &after].map(|recording| recording.about().profile.is_some()) {
        [false, false] => compare_traces(&args, &exports, before, after),
        [true, true] => compare_profiles(&args, &exports, [&before, &after]),
        [is_first, _] => {
            let (profile, trace) = if is_first { (&args.before, &args.after) } else { (&args.after, &args.before) };
            bail!(
                "{} is a profile and {} is a trace of calls; compare two of one kind",
                profile.display(),
                trace.display()
            )
        }
    }
}

/// Writes each file, and then standard output.
fn write_all(
    args: &DiffArgs,
    exports: &[Export],
    text: impl Fn(Style) -> String,
    write: impl Fn(Kind, &mut dyn Write) -> Result<()>,
) -> Result<()> {
    exports.iter().try_for_each(|export| export.replace(|out| write(export.kind(), out)))?;
    let printed = print(|out| match args.format {
        DiffFormat::Text => Ok(out.write_all(text(Style::for_stdout()).as_bytes())?),
        DiffFormat::Json => write(Kind::Json, out),
        DiffFormat::Csv => write(Kind::Csv, out),
    });
    // `| head` must not turn a regression into a success.
    printed.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn compare_profiles(args: &DiffArgs, exports: &[Export], profiles: [&Recording; 2]) -> Result<()> {
    let options =
        [("--range", args.range.is_some()), ("--group", args.group.is_some()), ("--fail-on", !args.fail_on.is_empty())];
    if let Some((option, _)) = options.iter().find(|(_, is_given)| *is_given) {
        bail!(UsageError(format!("{option} is about timed calls, and a profile has none; leave it out")));
    }
    let [before, after] = profiles.map(|profile| View::of(profile).weight());
    let Some(weight) = args.weight.or((before == after).then_some(after)) else {
        let [before, after] = [before, after].map(Weight::key);
        bail!(UsageError(format!(
            "these are a {before} profile and a {after} profile; choose what to compare with --weight"
        )));
    };
    for (path, profile) in [&args.before, &args.after].into_iter().zip(profiles) {
        if let Some(why) = profile.about().lacks(weight) {
            bail!(UsageError(format!("{} has nothing to compare: {why}", path.display())));
        }
    }
    let compared = ProfileComparison::new(profiles, weight);
    let text = |style| text::profile_comparison(&compared, style);
    write_all(args, exports, text, |kind, out| comparison::write_profiles(kind, &compared, out))?;

    let (Some(limit), total) = (args.fail_over, compared.total) else { return Ok(()) };
    ensure!(total.before > 0.0 || total.after > 0.0, "--fail-over has nothing to judge: neither profile has a sample");
    if total.percent() > limit {
        let [before, after] = [total.before, total.after].map(|cost| text::amount(weight, cost as u64));
        let (title, change) = (weight.title(), text::percent_change(total.percent()));
        ensure!(total.is_noise, "{title} rose by more than {limit}%: {change}, from {before} to {after}");
        warn(&format!("{title} rose by more than {limit}%, but within noise; longer profiles tell more"));
    }
    Ok(())
}

fn compare_traces(args: &DiffArgs, exports: &[Export], mut before: Recording, mut after: Recording) -> Result<()> {
    if before.about().under != after.about().under {
        warn("the recordings differ in --under, so they do not count the same calls");
    }
    if before.expressions().filter != after.expressions().filter {
        warn("the recordings differ in --where, so they do not count the same calls");
    }
    let has_same_key = before.about().by == after.about().by;
    if let Some(choice) = &args.group {
        ensure!(has_same_key, UsageError("--group needs recordings with the same --by".into()));
        let key = choice.find(&[before.total(), after.total()])?;
        [&mut before, &mut after].into_iter().for_each(|recording| recording.narrow(&key));
    } else if !has_same_key {
        warn("the recordings differ in --by, so their groups are not compared");
    }
    let compared = Comparison::new([&before, &after]);
    let text = |style| text::comparison_in_range(&compared, args.range, style);
    write_all(args, exports, text, |kind, out| comparison::write(kind, &compared, args.range, args.weight, out))?;
    let measures = if args.fail_on.is_empty() { &DEFAULT_FAIL_ON } else { &args.fail_on[..] };
    args.fail_over.map_or(Ok(()), |limit| check_regressions(&compared, limit, measures))
}

fn check_regressions(compared: &Comparison, limit: f64, measures: &[Measure]) -> Result<()> {
    let watched =
        |pair: &Pair| measures.iter().filter_map(|&measure| pair.change(measure).copied()).collect::<Vec<_>>();
    let changes: Vec<_> =
        compared.pairs.iter().flat_map(|pair| watched(pair).into_iter().map(move |it| (pair, it))).collect();
    ensure!(
        !changes.is_empty(),
        "--fail-over has nothing to judge: no function has calls in both recordings, with the figures of --fail-on. \
         Functions are matched by their file's name and their symbol"
    );
    let over = changes.iter().filter(|(_, change)| change.percent() > limit);
    let (within_noise, regressions): (Vec<_>, Vec<_>) = over.partition(|(_, change)| change.is_noise);
    if !within_noise.is_empty() {
        let figures = words::plural(within_noise.len() as u64, "figure");
        warn(&format!("{figures} rose by more than {limit}%, but within noise; longer recordings tell more"));
    }
    let lines = regressions.iter().take(MOST_LISTED).map(|(pair, change)| {
        let (name, [before, after]) =
            (bare_name(&pair.function.name), [change.before, change.after].map(|ns| duration(ns as u64)));
        format!(
            "\n  {}: {} {}, from {before} to {after}",
            words::printable(&name),
            change.measure.names().0,
            text::change(change)
        )
    });
    ensure!(regressions.is_empty(), "slower by more than {limit}%:{}", lines.collect::<String>());
    Ok(())
}
