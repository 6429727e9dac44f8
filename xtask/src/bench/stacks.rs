//! What stacks cost the target while they are sampled, and what they cost funclat to report.

use std::cell::Cell;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use funclat_tests::{Finished, Process, Sandbox};

use super::figure::{Figure, Figures};
use super::{Topic, median, peers};
use crate::install::sysroot;
use crate::shell::Run;

pub const TOPIC: Topic = Topic {
    name: "stacks",
    about: "the cost of sampling, of --off-cpu, and of their report",
    packages: &["linux-perf"],
    run,
};

/// The tracers take turns, so that a change in the machine's load reaches them all.
const ROUNDS: usize = 5;
/// At 99 Hz the cost is below the noise, so it is measured at this rate, and scaled.
pub(super) const FAST_HZ: f64 = 4999.0;
const RUSTC_HZ: f64 = 499.0;

fn run(figures: &mut Figures) -> Result<()> {
    let sandbox = Sandbox::with("bench/busy.c");
    sampling(&sandbox, figures)?;
    switching(&sandbox, figures)?;
    goroutine_switches(figures)?;
    long_run(&sandbox, figures)?;
    rustc_report(figures)
}

/// The nanoseconds of a round of a target such as `busy.c`, under whatever `attach` starts for its pid.
pub(super) fn round_ns<T>(sandbox: &Sandbox, line: &str, attach: impl FnOnce(u32) -> T) -> Result<(f64, T)> {
    let target = sandbox.start(line);
    target.wait_until_stopped();
    let tracer = attach(target.pid());
    target.signal(libc::SIGCONT);
    Ok((target.wait().assert_status(0).stdout.trim().parse()?, tracer))
}

pub(super) fn untraced_ns(sandbox: &Sandbox, line: &str) -> Result<f64> {
    Ok(round_ns(sandbox, line, |_| ())?.0)
}

fn sampling(sandbox: &Sandbox, figures: &mut Figures) -> Result<()> {
    const WORK: &str = "./busy compute 60000";
    let (mut slowdowns, mut stalled) = (Vec::new(), Vec::new());
    let start = |pid| sandbox.start_trace(&format!("--hz {FAST_HZ} -p {pid} work"));
    for _ in 0..ROUNDS {
        let untraced = untraced_ns(sandbox, WORK)?;
        let (sampled, tracer) = round_ns(sandbox, WORK, start)?;
        tracer.finish().function("work").assert_calls(1, 0);
        slowdowns.push(sampled / untraced - 1.0);

        let stopped = |pid| Some(start(pid)).inspect(|tracer| tracer.process.signal(libc::SIGSTOP));
        let (unread, tracer) = round_ns(sandbox, WORK, stopped)?;
        let tracer = tracer.context("no tracer")?;
        tracer.process.signal(libc::SIGCONT);
        let traced = tracer.finish();
        traced.function("work").assert_calls(1, 0);
        ensure!(traced.json.number("losses/samples") > 0, "a stopped reader lost no sample");
        stalled.push(unread / sampled);
    }
    let slowdown = median(slowdowns);
    figures.add(Figure::new("one sample", slowdown / (1.0 + slowdown) / FAST_HZ * 1e6, "us"));
    figures.add(Figure::new("slowdown at 99 Hz", slowdown * 99.0 / FAST_HZ * 100.0, "%").at_most(1.0));
    figures.add(Figure::new("target's time, reader stopped over running", median(stalled), "x").at_most(1.02));
    Ok(())
}

fn switching(sandbox: &Sandbox, figures: &mut Figures) -> Result<()> {
    const WORK: &str = "./busy switch 25000";
    let (mut rates, mut ours, mut unchained, mut theirs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let untraced = untraced_ns(sandbox, WORK)?;
        rates.push(1e9 / untraced);
        let (traced, tracer) = round_ns(sandbox, WORK, |pid| sandbox.start_trace(&format!("--off-cpu -p {pid} work")))?;
        ensure!(tracer.finish().function("work").number("split/blocked_ns") > 0, "funclat saw no wait");
        ours.push(traced - untraced);

        let without_chains = |pid| {
            let tracer = sandbox.start(&format!("env FUNCLAT_CHAINS=0 funclat --off-cpu -p {pid} work"));
            tracer.wait_until_tracing();
            tracer
        };
        let (traced, tracer) = round_ns(sandbox, WORK, without_chains)?;
        tracer.wait().assert_status(0);
        unchained.push(traced - untraced);

        let (traced, peer) = round_ns(sandbox, WORK, |pid| offcputime(sandbox, pid))?;
        ensure!(peers::stop(peer).stdout.contains("busy"), "offcputime saw no wait");
        theirs.push(traced - untraced);
    }
    figures.add(Figure::new("switches of the untraced target", median(rates), "/s"));
    let chained = Figure::new("--off-cpu: added to each switch, following wakers", ours.clone(), "ns");
    figures.add(chained.beside("not following them", unchained).at_most(1.2));
    let added = Figure::new("--off-cpu: added to each switch", ours, "ns");
    figures.add(added.beside("offcputime", theirs).at_most(1.0));
    Ok(())
}

/// A switch is three hits of the probe in Go's scheduler: one goroutine parks, and the other is readied and run.
fn goroutine_switches(figures: &mut Figures) -> Result<()> {
    let sandbox = Sandbox::with("bench/turns.go");
    for (place, name) in [("inside", "in a traced call"), ("outside", "in no traced call")] {
        let (line, mut added) = (format!("./turns {place} 100000"), Vec::new());
        for _ in 0..ROUNDS {
            let untraced = untraced_ns(&sandbox, &line)?;
            let start = |pid| sandbox.start_trace(&format!("--off-cpu -p {pid} main.work"));
            let (traced, tracer) = round_ns(&sandbox, &line, start)?;
            ensure!(tracer.finish().function("main.work").number("split/unknown_ns") == 0, "funclat missed switches");
            added.push(traced - untraced);
        }
        figures.add(Figure::new(format!("--off-cpu: added to each goroutine switch, {name}"), added, "ns"));
    }
    Ok(())
}

pub(super) fn offcputime(sandbox: &Sandbox, pid: u32) -> Process {
    let peer = sandbox.start(&format!("offcputime -p {pid}"));
    // offcputime prints nothing until it ends, so its BPF link is the sign that it is ready.
    let is_link =
        |entry: std::fs::DirEntry| std::fs::read_link(entry.path()).is_ok_and(|it| it.ends_with("anon_inode:bpf_link"));
    peer.wait_for("its link", |it| {
        std::fs::read_dir(format!("/proc/{}/fd", it.pid())).into_iter().flatten().flatten().any(is_link)
    });
    peer
}

/// Ends a tracer as Ctrl-C does. Returns the milliseconds until it was gone, and its peak resident megabytes.
fn stop(tracer: Process) -> (f64, f64, Finished) {
    let (began, peak_kb) = (Instant::now(), Cell::new(0.0));
    let has_ended = |it: &Process| {
        let peak = it.status_field("VmHWM").and_then(|peak| peak.trim_end_matches(" kB").parse().ok());
        peak_kb.set(peak.unwrap_or(peak_kb.get()));
        it.has_ended()
    };
    has_ended(&tracer);
    tracer.signal(libc::SIGINT);
    tracer.wait_for("its end", has_ended);
    (began.elapsed().as_secs_f64() * 1e3, peak_kb.get() * 1024.0 / 1e6, tracer.wait().assert_status(0))
}

fn long_run(sandbox: &Sandbox, figures: &mut Figures) -> Result<()> {
    let peak_mb = |rounds: u64| {
        let start = |_| sandbox.start_trace("--off-cpu -x ./busy work");
        anyhow::Ok(stop(round_ns(sandbox, &format!("./busy switch {rounds}"), start)?.1.process).1)
    };
    let figure = Figure::new("peak resident, a run ten times as long", peak_mb(600_000)?, "MB");
    figures.add(figure.beside("the short run", peak_mb(60_000)?).at_most(1.1));
    Ok(())
}

fn rustc_report(figures: &mut Figures) -> Result<()> {
    let (sandbox, sysroot) = (Sandbox::default(), sysroot()?);
    let libraries = std::fs::read_dir(sysroot.join("lib"))?.flatten().map(|it| it.file_name().display().to_string());
    let driver =
        libraries.into_iter().find(|name| name.starts_with("librustc_driver")).context("rustc has no driver")?;
    sandbox.copy(sysroot.join("lib").join(&driver), &driver);
    sandbox.copy(sysroot.join("bin/rustc"), "rustc");
    let function = |at| {
        format!(
            "pub fn f{at}(text: &str) -> Vec<String> {{ text.split(' ').filter_map(|word| word.parse::<u32>().ok())\
             .map(|number| (number, format!(\"{{number}} {at}\"))).collect::<std::collections::BTreeMap<_, _>>()\
             .into_values().collect() }}\n"
        )
    };
    sandbox.write("input.rs", (0..1500).map(function).collect::<String>());
    let (root, own) = (sysroot.display(), sandbox.path("").display().to_string());
    let rustc = format!(
        "env LD_LIBRARY_PATH={own}:{root}/lib ./rustc --sysroot {root} --crate-type lib --emit metadata input.rs"
    );

    let tracer = sandbox.start_trace(&format!(
        "--hz {RUSTC_HZ} -o rustc.folded -x ./{driver} passes::analysis resolver_for_lowering_raw"
    ));
    sandbox.output(&rustc);
    let (ours_ms, peak_mb, _) = stop(tracer.process);
    let stacks = sandbox.folded("rustc.folded");
    let samples = stacks.total_ns() as f64 * RUSTC_HZ / 1e9;

    sandbox.output(&format!("perf record -q -N -e cpu-clock -F {RUSTC_HZ} --call-graph dwarf -o perf.data {rustc}"));
    let script = |fields: &[&str]| {
        Command::new("perf").args(["script", "--no-inline", "-i"]).arg(sandbox.path("perf.data")).args(fields).read()
    };
    let theirs = script(&["-G", "-F", "time"])?.lines().count() as f64;
    let began = Instant::now();
    script(&[])?;
    let theirs_ms = began.elapsed().as_secs_f64() * 1e3 * samples / theirs;

    figures.add(Figure::new("rustc: samples", samples, "").beside("perf", theirs));
    // `run_compiler`'s frame takes half a megabyte, so the few frames above it are past the end of every stack copy.
    let whole = stacks.share(&["rustc_interface::interface::run_compiler::{closure#1}"]);
    figures.add(Figure::new("rustc: stacks that reach run_compiler", 100.0 * whole, "%"));
    figures.add(Figure::new("rustc: from stop to report", ours_ms, "ms").beside("perf script", theirs_ms).at_most(1.0));
    figures.add(Figure::new("rustc: peak resident", peak_mb, "MB").at_most(300.0));
    Ok(())
}
