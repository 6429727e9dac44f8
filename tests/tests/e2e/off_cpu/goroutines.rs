//! The waits of goroutines: in traced calls, in profiles, and in `funclat stacks`.

use funclat_tests::{Process, Row, Sandbox};

use super::{causes, names};

const FIXTURE: &str = "stacks/go_waits.go";

/// Starts the program with 30 goroutines parked on channels, and one on a mutex.
pub fn start_parked(sandbox: &Sandbox, program: &str) -> Process {
    let target = sandbox.start(&format!("./{program} parked 30"));
    target.wait_for_stdout("done here\n");
    target
}

#[test]
fn a_call_is_blocked_half_on_a_channel_and_half_on_a_mutex_each_with_its_waker() {
    let sandbox = Sandbox::with(FIXTURE);
    sandbox.output("strip go_waits");
    let traced = sandbox.trace("--off-cpu --range 5ms.. main.handle -- ./go_waits mixed 200");
    let handle = traced.function("main.handle").assert_calls(200, 0);
    assert_eq!(handle.number("split/unknown_ns"), 0);
    // A loaded machine can delay a call before it waits, but the waker's sleep is the same for both.
    let blocked_ns = handle.number("explanation/slow/split/blocked_ns") / handle.number("explanation/slow/count");
    for (reason, waiter, waker) in [("channel", "awaitReply", "sendReply"), ("mutex", "lockTable", "releaseTable")] {
        let cause = causes(handle).into_iter().find(|cause| cause["reason"] == reason);
        let cause = cause.unwrap_or_else(|| panic!("no wait for a {reason} in {}", traced.output));
        assert!((0.25..0.75).contains(&(cause.number("slow_ns") as f64 / blocked_ns as f64)), "{}", traced.output);
        assert!(names(&cause).starts_with(&format!("main.handle main.{waiter} ")), "{}", cause.brief());
        let (woken_by, meanwhile) = (cause.row("waker"), cause.row("waker").row("meanwhile"));
        assert!(names(&woken_by).contains(waker) && names(&meanwhile).contains(waker), "{}", cause.brief());
        assert_eq!(meanwhile["reason"], "sleep");
    }
    traced.output.assert_says(&["waiting for a channel", "waiting for a mutex", "woken by a goroutine"]);
}

#[test]
fn each_wait_has_its_reason_and_its_stack() {
    let sandbox = Sandbox::with(FIXTURE);
    for (way, state, reason, frame) in [
        ("sleep", "sleep", Some("sleep"), "time.Sleep"),
        ("network", "network", Some("network"), "main.askPeer"),
        ("syscall", "blocked", Some("syscall"), "main.readPipe"),
        ("gc", "blocked", Some("gc"), "runtime.GC"),
        ("runnable", "runqueue", None, "main.takeTurns"),
    ] {
        let traced = sandbox.trace(&format!("--off-cpu --range 0.. main.handle -- ./go_waits {way} 8"));
        let handle = traced.function("main.handle").assert_calls(8, 0);
        assert_eq!(handle.number("split/unknown_ns"), 0, "{}", traced.output);
        let is_it = |it: &Row| it["state"] == state && it["reason"].as_str() == reason && names(it).contains(frame);
        assert!(causes(handle).iter().any(is_it), "{way}: {}", traced.output);
    }
}

#[test]
fn parked_goroutines_are_in_stacks_in_a_block_profile_and_among_the_running_calls() {
    let sandbox = Sandbox::with(FIXTURE);
    let target = start_parked(&sandbox, "go_waits");
    let pid = target.pid();
    let groups = Row::parse(&sandbox.output(&format!("funclat stacks -p {pid} --format json"))).row("goroutines");
    let group_in = |function: &str| {
        let holds = |group: &Row| group.rows("frames").iter().any(|frame| frame["name"] == function);
        let group = groups.rows("stacks").into_iter().find(holds).unwrap_or_else(|| panic!("{}", groups.brief()));
        (group.number("count"), group.text("wait").to_owned(), group["ids"][0].as_u64() == Some(1))
    };
    assert_eq!(group_in("main.awaitReply"), (30, "channel".into(), false));
    assert_eq!(group_in("main.lockTable"), (1, "mutex".into(), false));
    assert_eq!(group_in("main.park"), (1, "syscall".into(), true));
    sandbox.run(&format!("funclat stacks -p {pid}")).assert_says(&["30 goroutines waiting for a channel: "]);

    let profiler = sandbox.start(&format!("funclat profile block -p {pid} -o block.folded"));
    profiler.wait_until_tracing();
    (0..10).for_each(|_| target.order("sleep"));
    profiler.signal(libc::SIGINT);
    profiler.wait().assert_status(0);
    let stacks = sandbox.folded("block.folded");
    let [channels, mutex] = ["main.awaitReply", "main.lockTable"].map(|frame| stacks.through(&[frame]).total_ns());
    assert!(mutex >= 200_000_000 && channels == 30 * mutex, "{stacks}");
    assert!((100_000_000..mutex).contains(&stacks.through(&["main.handle", "[go: sleep]"]).total_ns()), "{stacks}");
    stacks.assert_share(&["runtime.stopm"], ..=0.0).assert_share(&["runtime.bgsweep"], ..=0.0);

    let tracer = sandbox.start_trace(&format!("-p {pid} main.handle"));
    target.order("forever");
    tracer.stop().output.assert_says(&["Still running", "main.handle > main.awaitReply"]);
}

#[test]
fn a_runtime_that_is_not_recognised_has_unknown_waits_and_the_reason() {
    let sandbox = Sandbox::with(FIXTURE);
    sandbox.output("sh -c 'sed s/runtime.mcall/runtime.xcall/g go_waits > odd && chmod +x odd'");
    let traced = sandbox.trace("--off-cpu main.handle -- ./odd channel 2");
    let handle = traced.function("main.handle").assert_calls(2, 0);
    assert_eq!(handle.number("split/unknown_ns"), handle.number("sum_ns"));
    traced.output.assert_says(&["the waits of goroutines stay unknown", "no function mcall"]);

    let target = start_parked(&sandbox, "odd");
    let output = sandbox.run(&format!("funclat stacks -p {}", target.pid())).assert_status(0);
    output.assert_says(&["The goroutines are not known", "mcall"]);
}
