//! The options that choose functions and their probes, which `trace` and `list` share.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::spans::SpanArgs;
use super::target::TargetArgs;
use crate::internal::names::split_library;
use crate::internal::plan::ExitMode;
use crate::internal::session::{Followed, Request};
use crate::internal::symbols::Query;

#[derive(clap::Args)]
pub struct FindArgs {
    /// A function: Get, DBImpl::Get, 'parse(int)', a glob such as 'DBImpl::*', a symbol, or LIB:PATTERN; or a pair of
    /// markers, usdt:PROVIDER:NAME
    #[arg(value_name = "PATTERN", required_unless_present_any = ["from", "to", "key"], value_parser = pattern_parser())]
    patterns: Vec<String>,

    /// An executable or library: a path, a command, or a name such as ssl. Alone, every process that maps it
    #[arg(short = 'x', long = "exec", value_name = "FILE", help_heading = WHAT)]
    executables: Vec<OsString>,
    #[command(flatten)]
    pub span: SpanArgs,
    #[command(flatten)]
    pub target: TargetArgs,
    /// Patterns are regular expressions
    #[arg(short, long, alias = "regexp", help_heading = WHAT)]
    regex: bool,
    /// Leave matches out
    #[arg(long, value_name = "PATTERN", value_parser = pattern_parser(), help_heading = WHAT)]
    exclude: Vec<String>,
    /// Also time the inlined instances of functions that have a symbol, as a second row
    #[arg(long, help_heading = WHAT)]
    pub inlined: bool,
    /// How returns are seen
    #[arg(long, value_enum, ignore_case = true, default_value_t, value_name = "HOW", help_heading = WHAT)]
    exit: ExitMode,
    /// Time each function's direct callees, and its self time
    #[arg(long, help_heading = MEASURE)]
    callees: bool,
}

pub const WHAT: &str = "What to trace";
pub const MEASURE: &str = "What to measure";

/// Symbols are read with U+FFFD in place of bytes that are not UTF-8. Patterns are read the same way, so that they
/// match.
fn pattern_parser() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|pattern| pattern.to_string_lossy().into_owned())
}

fn names_file(pattern: &str) -> bool {
    split_library(pattern).0.is_some_and(|library| library != "usdt")
}

impl FindArgs {
    pub fn into_request(self) -> Result<(Request, Option<Followed>)> {
        let (request, followed) = self.target.into_request()?;
        let has_no_target = request.query.pids.is_empty() && self.executables.is_empty();
        if let Some(cgroup) = request.cgroup.as_ref().filter(|_| has_no_target) {
            let (has_file, folder) = (self.patterns.iter().all(|it| names_file(it)), cgroup.folder.display());
            ensure!(has_file, "no process is in {folder} now, so there is nowhere to search; name the file with -x");
        }
        let (patterns, regex, exclude, files) = (self.patterns, self.regex, self.exclude, self.executables);
        let query = Query { patterns, regex, exclude, files, ..request.query };
        Ok((Request { query, exit: self.exit, callees: self.callees, ..request }, followed))
    }
}
