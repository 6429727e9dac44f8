//! Speed and memory, each figure beside a peer's from the same run: absolute times vary with the host, ratios hold.
//!
//! A topic is a file here with a `TOPIC`, and a line in [`TOPICS`].

mod budget;
mod callgrind;
mod calls;
mod debug_info;
mod expressions;
mod fallback;
mod figure;
mod futures;
mod peers;
mod placement;
mod profile;
mod recordings;
mod rocksdb;
mod stacks;
mod startup;
mod threads;
mod tui;
mod why;

use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use funclat_tests::Sandbox;

use crate::{install, shell};
use figure::Figures;

const TOPICS: &[Topic] = &[
    // One topic a line, in the order of docs/performance.md.
    calls::TOPIC,
    expressions::TOPIC,
    futures::TOPIC,
    why::TOPIC,
    rocksdb::TOPIC,
    startup::TOPIC,
    debug_info::TOPIC,
    fallback::TOPIC,
    budget::TOPIC,
    stacks::TOPIC,
    threads::TOPIC,
    profile::TOPIC,
    recordings::TOPIC,
    tui::TOPIC,
    placement::TOPIC,
];

struct Topic {
    name: &'static str,
    about: &'static str,
    /// Debian packages, beside [`PACKAGES`].
    packages: &'static [&'static str],
    /// Runs as root. In a `Sandbox`, `funclat` is the release build.
    run: fn(&mut Figures) -> Result<()>,
}

const PACKAGES: &[&str] = &["bpftrace", "g++", "libbpf-tools"];

#[derive(clap::Args)]
pub struct Options {
    /// The topics to measure [default: all]
    #[arg(value_name = "TOPIC", value_parser = topic_names())]
    topics: Vec<String>,
    /// Of the topics calls, rocksdb, startup and budget, measure only the rows whose names start with this
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Measure this many rounds in those topics
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// Measure this binary, instead of building one
    #[arg(long, value_name = "FILE")]
    funclat: Option<PathBuf>,
}

fn topic_names() -> PossibleValuesParser {
    TOPICS.iter().map(|topic| PossibleValue::new(topic.name).help(topic.about)).into()
}

pub fn run(options: Options) -> Result<()> {
    let funclat = options.funclat.map_or_else(shell::build_release, |path| Ok(path.canonicalize()?))?;
    ensure!(funclat.ends_with("funclat"), "the benchmarks run `funclat` by name; copy {} to that", funclat.display());
    if !shell::is_root() {
        // Only the measuring runs as root: the build stays the user's.
        let mut again = shell::as_root(std::env::current_exe()?);
        again.args(["bench", "--funclat"]).arg(funclat).args(options.topics);
        again.args(options.only.iter().map(|text| format!("--only={text}")));
        return Err(again.args(options.rounds.map(|rounds| format!("--rounds={rounds}"))).exec()).context("no sudo");
    }
    funclat_tests::use_funclat_binary(funclat);

    let is_chosen = |topic: &&Topic| options.topics.is_empty() || options.topics.iter().any(|name| name == topic.name);
    let mut figures = Figures::new(options.only, options.rounds);
    for topic in TOPICS.iter().filter(is_chosen) {
        install::debian_packages(&[PACKAGES, topic.packages].concat())?;
        figures.heading(&format!("{}: {}", topic.name, topic.about));
        (topic.run)(&mut figures).with_context(|| format!("the benchmark `{}` failed", topic.name))?;
    }
    figures.verdict()
}

/// Runs a target at real-time priority, so that the host's other work does not interrupt it.
fn realtime_output(sandbox: &Sandbox, line: &str) -> String {
    sandbox.output(&format!("chrt --fifo 1 {line}"))
}

/// The median of repeated measurements.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quartiles(values)[1]
}

fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarters| values[values.len() * quarters / 4])
}
