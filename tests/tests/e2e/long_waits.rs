//! A long wait has its own stack, weight and waker, even in code that waits too often for every stack to be copied.

use std::time::{Duration, Instant};

use funclat_tests::{Folded, Sandbox};

const STALLS: u64 = 4;
const STALL_NS: u64 = 100_000_000;

/// Bounds the stalls' time. A stall that was not sampled would weigh nothing, and one that was weighted as many would
/// outweigh the whole run.
#[track_caller]
fn assert_stalls(stacks: &Folded, least_ns: u64, run: Duration) {
    let stalled_ns = stacks.through(&["main", "ask_slowly", "ask"]).total_ns();
    // The peer can begin its sleep before the caller is off its CPU.
    assert!((least_ns / 10 * 9..run.as_nanos() as u64).contains(&stalled_ns), "{stalled_ns} ns of stalls in\n{stacks}");
}

#[test]
fn each_stall_has_its_stack_and_the_whole_stack_of_its_waker() {
    let (sandbox, start) = (Sandbox::with("stacks/long_waits.c"), Instant::now());
    let options = "--off-cpu --hz 0 --range 80ms.. -o slow.folded -o all.funclat";
    let traced = sandbox.trace(&format!("{options} -x ./long_waits ask -- ./long_waits {STALLS} 100"));
    assert_stalls(&sandbox.folded("slow.folded"), STALLS * STALL_NS, start.elapsed());
    let ask = traced.function("ask");
    assert!(ask.number("explanation/slow/samples") >= STALLS, "{}", traced.output);
    assert_eq!(ask.number("split/unknown_ns"), 0);
    let report = traced.output.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let waker = ["by thread peer (pid ", ") in peer > answer_late > answer"];
    assert!(waker.iter().all(|part| report.contains(part)), "{}", traced.output);
}

/// These stalls end before the profile looks for waits that are still under way.
#[test]
fn a_profile_has_each_stall_once() {
    let (sandbox, start) = (Sandbox::with("stacks/long_waits.c"), Instant::now());
    sandbox.output("funclat profile wall -o wall.folded -- ./long_waits 6 20");
    assert_stalls(&sandbox.folded("wall.folded"), 6 * 20_000_000, start.elapsed());
}

#[test]
fn a_stall_that_outlasts_the_trace_has_its_stack() {
    let (sandbox, start) = (Sandbox::with("stacks/long_waits.c"), Instant::now());
    let tracer = sandbox.start_trace("--off-cpu --hz 0 -o wall.folded -x ./long_waits ask");
    let target = sandbox.start("./long_waits 0 0 stuck");
    target.wait_for("its stall", |it| it.stdout() == "stuck\n" && it.status_field("State").unwrap().starts_with('S'));
    std::thread::sleep(Duration::from_nanos(STALL_NS));
    assert_eq!(tracer.stop().function("ask").number("in_flight"), 1);
    assert_stalls(&sandbox.folded("wall.folded"), STALL_NS, start.elapsed());
}
