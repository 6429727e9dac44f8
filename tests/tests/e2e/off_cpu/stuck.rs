//! Calls that are already stuck as the trace begins, and the stacks of a whole family of processes.

use funclat_tests::{Row, Sandbox, Traced};

use super::goroutines::start_parked;

/// Each running call from before the trace, as its thread and where that is.
fn earlier(traced: &Traced, function: &str) -> Vec<String> {
    let running = traced.function(function).rows("running").into_iter().filter(|it| it["began_before_trace"] == true);
    let describe = |call: Row| {
        let state = if call["running_in"].is_array() { "running_in" } else { "blocked_in" };
        assert!(call[state].as_array().unwrap().contains(&function.into()), "{}", call.brief());
        format!("{} {state}", call.text("thread"))
    };
    let mut found: Vec<_> = running.map(describe).collect();
    found.sort_unstable();
    found
}

#[test]
fn calls_from_before_the_trace_are_listed_while_they_last_and_no_later_call_is() {
    let sandbox = Sandbox::with("stacks/stalls.c");
    let target = sandbox.start("./stalls");
    target.wait_for_stdout("done here\n");
    let traced = sandbox.trace("-d 0.1 -x ./stalls serve");
    assert_eq!(earlier(&traced, "serve"), ["locked blocked_in", "spinner running_in", "veteran blocked_in"]);
    traced.output.assert_says(&["serve, from before the trace", "running in run > serve > spin"]);
    assert!(traced.function("serve").number("in_flight") <= 1, "only the call of `busy` can have been counted");

    let tracer = sandbox.start_trace(&format!("-i 0.3 -p {} serve step", target.pid()));
    target.order("nudge");
    tracer.process.wait_for("the call of `locked`", |it| it.stdout().contains("locked/"));
    target.order("release");
    assert_eq!(earlier(&tracer.stop(), "serve"), ["spinner running_in", "veteran blocked_in"]);

    // A rejected call has no record either.
    let filtered = sandbox.trace(&format!("-d 0.1 -p {} --where 'arg0 == 0' serve", target.pid()));
    assert_eq!(earlier(&filtered, "serve"), [""; 0]);
}

#[test]
fn a_goroutines_call_from_before_the_trace_is_the_verdict() {
    let sandbox = Sandbox::with("stacks/go_waits.go");
    let target = start_parked(&sandbox, "go_waits");
    target.order("forever");
    let tracer = sandbox.start_trace(&format!("-d 0.3 -p {} main.handle", target.pid()));
    target.order("forever");
    let traced = tracer.finish();
    assert_eq!(earlier(&traced, "main.handle"), ["go_waits blocked_in"]);
    let text = traced.output.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains("has not returned since before the trace began"), "{text}");
    assert!(text.contains("It is blocked in main.awaitReply at go_waits.go:"), "{text}");
    assert!(text.ends_with(&format!("funclat stacks -p {}", target.pid())), "{text}");
}

#[test]
fn stacks_follows_descendants_and_passes_over_a_zombie() {
    let sandbox = Sandbox::default();
    // `sleep` collects no child, so the one that has exited stays a zombie.
    sandbox.write("family.sh", "(exec -a 'worker: idle' sleep 100) & sleep 0.1 & exec sleep 100");
    let parent = sandbox.start("bash family.sh");
    let dumps = |options: &str| {
        let lines = sandbox.output(&format!("funclat stacks -p {} --format json {options}", parent.pid()));
        lines.lines().map(|line| Row::parse(line).text("title").to_owned()).collect::<Vec<_>>()
    };
    assert!(funclat_tests::wait_until(|| dumps("-f") == ["sleep", "worker: idle"]), "{:?}", dumps("-f"));
    assert_eq!(dumps(""), ["sleep"]);
    sandbox.run(&format!("funclat stacks -f -p {}", parent.pid())).assert_says(&["(worker: idle): 1 thread"]);
}
