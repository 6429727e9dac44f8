//! Running a session and showing it, for `trace` and `profile`.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::find::WHAT;
use crate::internal::output::{Output, OutputArgs, ValueOutputArgs};
use crate::internal::recording::parse_duration;
use crate::internal::session::{self, Extensions, Feed, Followed, Frontend, Request, WhyRequest};
use crate::internal::tui::{self, Screen};

#[derive(clap::Args)]
pub struct RunArgs {
    /// Run the command as this user
    #[arg(long, value_name = "NAME", requires = "command", help_heading = WHAT)]
    pub user: Option<String>,

    /// Stop after this long; a bare number is seconds
    #[arg(short, long, value_name = "T", value_parser = parse_seconds, help_heading = "Output")]
    duration: Option<Duration>,
    /// Report this often; a bare number is seconds
    #[arg(short, long, value_name = "T", value_parser = parse_interval, help_heading = "Output")]
    interval: Option<Duration>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub values: ValueOutputArgs,
}

pub fn parse_seconds(text: &str) -> Result<Duration> {
    let is_bare = text.trim().parse::<f64>().is_ok();
    let duration = parse_duration(&if is_bare { format!("{}s", text.trim()) } else { text.to_owned() })?;
    ensure!(!duration.is_zero(), "give a time above 0");
    Ok(duration)
}

fn parse_interval(text: &str) -> Result<Duration> {
    let interval = parse_seconds(text)?;
    ensure!(interval >= Duration::from_millis(50), "the shortest interval is 50ms");
    Ok(interval)
}

impl RunArgs {
    /// Whether expressions must not read text from the target, since `--listen` would serve it with no password.
    pub fn forbids_text(&self) -> bool {
        self.output.listen.is_some() && !self.values.serve_text
    }

    /// Runs a session, with the screen or with reports. Returns funclat's exit status.
    pub fn show(self, request: Request, extensions: Extensions, followed: Option<Followed>) -> Result<u8> {
        let (mut request, args) =
            (Request { duration: self.duration, interval: self.interval, ..request }, &self.output);
        let extensions = Extensions { forbids_text: self.forbids_text(), ..extensions };
        self.values.check(request.by.is_some() || !extensions.expressions.by.is_empty())?;
        self.values.check_lines(request.sample_hz > 0 || request.off_cpu || request.profile.is_some())?;
        let output = Output::prepare(args, request.interval.is_some())?.with_values(&self.values);
        let is_batch =
            request.duration.or(request.interval).or(request.slower_than).is_some() || !request.command.is_empty();
        let screen = args.opens_tui(is_batch).then(Screen::find).transpose()?;
        request.is_interactive = screen.is_some();
        let ends_trace = !is_batch && screen.is_none() && args.listen.is_none();
        let extensions = Extensions { why: extensions.why.map(|why| WhyRequest { ends_trace, ..why }), ..extensions };
        let mut command = request.process_command();
        if let (Some(name), Some(command)) = (&self.user, &mut command) {
            super::user::run_as(command, name)?;
        }
        if let (Some(screen), Some(command)) = (&screen, &mut command) {
            screen.divert(command)?;
        }
        let status = session::run_for(Frontend::Cli, request, extensions, followed, command, |feed| match screen {
            Some(screen) => tui::run(screen, feed, output, args),
            None => print_reports(feed, output),
        })?;
        Ok(status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))).unwrap_or(0) as u8)
    }
}

fn print_reports(feed: Feed, mut output: Output) -> Result<()> {
    let followed = output.follow_session(feed, drop);
    // Report a failure during the trace first, since it may be why `finish` fails.
    followed.and(output.finish())
}
