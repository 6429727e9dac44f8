//! `funclat report FILE...`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::recordings::FilterArgs;
use super::run::parse_seconds;
use crate::internal::console::{is_closed_pipe, print, warn};
use crate::internal::error::UsageError;
use crate::internal::export::Kind;
use crate::internal::output::{Format, Output, OutputArgs, ValueOutputArgs};
use crate::internal::recording::{About, View, parse_duration};
use crate::internal::text::{Style, Unit};
use crate::internal::tui::{self, Screen};
use crate::internal::words::{clock, duration};

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct ReportArgs {
    /// Recordings, which are merged; then any patterns of the functions to show
    #[arg(required = true, value_name = "FILE")]
    words: Vec<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
    /// List only the slower of the calls that were recorded with --slower-than
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    slower_than: Option<Duration>,
    /// Explain the Nth slowest call alone, as a timeline of where it ran and waited
    #[arg(long, value_name = "N", conflicts_with_all = ["slower_than", "interval", "files", "tui", "listen", "lines"])]
    call: Option<NonZeroUsize>,
    /// Report each stretch of this length; a bare number is seconds
    #[arg(short, long, value_name = "T", value_parser = parse_seconds, help_heading = "Output")]
    interval: Option<Duration>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    values: ValueOutputArgs,
}

pub fn run(args: ReportArgs) -> Result<()> {
    let (files, patterns) = files_and_patterns(&args.words);
    let mut recordings = args.filter.open(&files, &patterns)?;
    let mut output = Output::prepare(&args.output, args.interval.is_some())?.with_values(&args.values);
    let is_batch = args.interval.or(args.slower_than).is_some() || !args.output.files.is_empty() || args.call.is_some();
    if args.call.is_some() && matches!(args.output.format, Some(Format::Bcc | Format::Csv)) {
        bail!(UsageError("--call prints text or JSON; leave out --format, or give json".into()));
    }
    let screen = args.output.opens_tui(is_batch).then(Screen::find).transpose()?;
    let about = raise_threshold(recordings.about().clone(), args.slower_than)?;
    args.output.check(&about)?;
    args.values.check_lines(about.sample_hz > 0 || about.off_cpu || about.profile.is_some())?;
    let began = clock(about.start_unix_ns, "%Y-%m-%d %H:%M:%S");
    warn(&format!("recorded {began} on {}, Linux {}: funclat {}", about.host, about.kernel, about.arguments.join(" ")));
    // The calls past --slower-than are printed as they are read, and --call is to print only one.
    output.start_replay(About { slower_than_ns: about.slower_than_ns.filter(|_| args.call.is_none()), ..about })?;

    // A closed standard output must not keep the files from being written.
    let unless_closed =
        |shown: Result<()>| shown.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) });
    let mut pending_ns = 0u64;
    while let Some(update) = recordings.next_update(output.recording())? {
        unless_closed(output.update_detailed(&update))?;
        let length_ns = update.slice.end_ns - update.slice.start_ns;
        pending_ns += length_ns;
        if args
            .interval
            .is_some_and(|interval| u128::from(pending_ns) + u128::from(length_ns / 2) >= interval.as_nanos())
        {
            unless_closed(output.end_interval())?;
            pending_ns = 0;
        }
    }
    recordings.finish()?;
    args.values.check(output.recording().about().by.is_some())?;
    let group = output.find_group()?;
    if let Some(rank) = args.call {
        let recording = output.recording();
        let narrowed = group.map(|key| recording.total().of_group(&key));
        return explain_call(
            &args.output.view(recording, narrowed.as_ref().unwrap_or(recording.total())),
            rank,
            &args.output,
        );
    }
    let server = output.take_server();
    let browsed = screen
        .map_or(Ok(()), |screen| tui::browse_group(screen, output.recording().clone(), &args.output, output.group()));
    output.finish().and(browsed)?;
    server.into_iter().for_each(|server| server.stay());
    Ok(())
}

fn explain_call(view: &View, rank: NonZeroUsize, args: &OutputArgs) -> Result<()> {
    let Some(call) = view.slowest_listed(None).nth(rank.get() - 1) else {
        bail!(UsageError(match view.slowest_listed(None).count() {
            0 => "--call needs a listed call, and there is none here; trace a function, or widen the selection".into(),
            listed => format!("only the slowest calls are listed, here {listed}; give --call a number up to that"),
        }));
    };
    let unit = args.microseconds.then_some(Unit::Microseconds).or(args.milliseconds.then_some(Unit::Milliseconds));
    let shown = match args.format {
        Some(Format::Json) => view.call_json(call),
        _ => view.call_text(call, Style { unit, ..Style::for_stdout() }),
    };
    print(|out| Ok(out.write_all(shown.as_bytes())?))
}

/// The first word is a file, and so is any other that exists or is named like a recording.
fn files_and_patterns(words: &[PathBuf]) -> (Vec<PathBuf>, Vec<String>) {
    let is_file = |word: &PathBuf| {
        *word == words[0] || word.exists() && !word.is_dir() || Kind::of(word).is_ok_and(|kind| kind == Kind::Recording)
    };
    let (files, patterns): (Vec<_>, Vec<_>) = words.iter().cloned().partition(is_file);
    (files, patterns.iter().map(|pattern| pattern.to_string_lossy().into()).collect())
}

fn raise_threshold(about: About, wanted: Option<Duration>) -> Result<About> {
    match (wanted.map(|wanted| wanted.as_nanos() as u64), about.slower_than_ns) {
        (None, _) => Ok(about),
        (Some(wanted_ns), Some(kept_ns)) if wanted_ns >= kept_ns => {
            Ok(About { slower_than_ns: Some(wanted_ns), ..about })
        }
        (_, Some(kept_ns)) => bail!("only calls slower than {} were recorded; raise --slower-than", duration(kept_ns)),
        (Some(wanted_ns), None) => bail!(
            "only the slowest few calls were recorded; see them with `--range {}..`, or record with --slower-than",
            duration(wanted_ns)
        ),
    }
}
