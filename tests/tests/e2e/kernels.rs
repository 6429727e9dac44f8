//! What differs between kernels. `cargo xtask vm --quick` runs these on the older ones.

use funclat_tests::{Compiler, Sandbox, system_library};
use procfs::KernelVersion;

use crate::off_cpu::{causes, names};
use crate::spans::Marked;
use crate::targets::start_puppet;

#[test]
fn the_programs_load_and_count_with_every_option_by_argument() {
    count_with_every_option("arg0", ["0", "1", "2"]);
}

#[test]
fn the_programs_load_and_count_with_every_option_by_result() {
    count_with_every_option("ret", ["1", "2", "3"]);
}

/// The verifier checks only the code that the options enable. Grouping by an argument runs at the entry, and by a
/// result at the exit.
fn count_with_every_option(by: &str, keys: [&str; 3]) {
    let sandbox = Sandbox::with("puppet.c");
    let puppet = start_puppet(&sandbox);
    let options = "--follow --off-cpu --callees --slower-than 10s --under 'obey#1ns..' --counters faults,cs,migrations";
    let more = format!("--counters page-faults --budget 50 --by {by}");
    let tracer = sandbox.start_trace(&format!("-x puppet -p {} {options} {more} work nap", puppet.pid()));
    puppet.order("work 3");
    puppet.order("nap 20000");
    let traced = tracer.stop();
    let groups = traced.function("work").assert_calls(3, 0).rows("groups");
    let mut found: Vec<_> = groups.iter().map(|group| group.text("key")).collect();
    found.sort_unstable();
    assert_eq!(found, keys);
    assert!(traced.function("nap").assert_calls(1, 0).number("counters/context-switches") >= 1);
}

#[test]
fn the_programs_load_and_pair_spans() {
    let marked = Marked::start();
    let options = "--off-cpu --counters cs --under usdt:app:session#1ns.. --from query --to query%return --key arg0";
    let tracer =
        marked.trace(&format!("{options} usdt:app:guarded"), "guarded 1, log_in 1, guarded 5, query 20000, log_out 1");
    let traced = tracer.stop();
    traced.function("usdt:app:guarded").assert_calls(3, 2);
    traced.function("query → query%return").assert_calls(1, 0);
    assert_eq!(marked.semaphores(), "0 0 0");
}

#[test]
fn the_programs_load_and_time_async_calls() {
    let sandbox = Sandbox::with("futures/shapes.rs");
    let options = "--off-cpu --counters cs --under descend#1ns.. --by depth";
    let traced = sandbox.trace(&format!("-x ./shapes {options} descend -- ./shapes calls"));
    assert_eq!(traced.function("shapes::descend").assert_calls(30, 0).number("polls"), 90);
}

#[test]
fn the_programs_load_and_time_callees_for_why() {
    let options = "--why --range 0.. --counters cs --under main --by arg0";
    let traced = Sandbox::with("stacks/lock_chain.c")
        .trace(&format!("-x ./lock_chain {options} commit -- ./lock_chain sleep 100"));
    let locks = traced.function("commit").rows("callees").into_iter().find(|it| it.is_called("pthread_mutex_lock"));
    assert!(locks.is_some_and(|it| it.number("count") == it.number("calls")), "{}", traced.output);
}

#[test]
fn the_programs_load_and_read_text_and_the_kernels_fields() {
    let options = r#"--by 'sql(str(arg0))' --by worker --where 'str(arg0) ~ "ELECT"' --show ret --by title"#;
    let traced = Sandbox::with("values/raw.c").trace(&format!("-x ./raw {options} take -- ./raw words"));
    let keys = [("SELECT a, 0, ./raw words", 10), ("select b, 0, ./raw words", 10)];
    crate::values::assert_groups(traced.function("take"), &keys);
}

/// A trace goes on without the program that runs as a thread gets its CPU, but then it has no chains.
#[test]
fn the_programs_load_and_follow_a_threads_waker() {
    let traced =
        Sandbox::with("stacks/timer_waker.c").trace("--off-cpu --range 0.. --show arg0 wait_for_row -- ./timer_waker");
    let cause = causes(traced.function("wait_for_row")).into_iter().find(|cause| cause["state"] == "lock");
    let is_known = |state: &str| state == "lock" || state == "sleep";
    assert!(
        cause.is_some_and(|it| it["waker"]["meanwhile"]["state"].as_str().is_some_and(is_known)),
        "{}",
        traced.output
    );
}

#[test]
fn the_programs_load_and_follow_goroutines_and_their_wakers() {
    let options = "--off-cpu --range 0.. --show arg1 --callees --counters cs --under main.main";
    let traced = Sandbox::with("stacks/go_waits.go").trace(&format!("{options} main.handle -- ./go_waits channel 3"));
    let handle = traced.function("main.handle").assert_calls(3, 0);
    assert_eq!(handle.number("split/unknown_ns"), 0);
    let cause = causes(handle).into_iter().find(|cause| cause["reason"] == "channel");
    let waker = cause.unwrap_or_else(|| panic!("{}", traced.output)).row("waker");
    assert!(names(&waker).contains("main.sendReply") && waker["meanwhile"].is_object(), "{}", traced.output);
}

#[test]
fn the_programs_load_and_profile_goroutines() {
    let sandbox = Sandbox::with("stacks/go_waits.go");
    sandbox.output("funclat profile block -o block.folded -- ./go_waits sleep 2");
    // Go sets a sleep's deadline before it parks, so a thread that is held up in between is parked for less than it sleeps.
    assert!(sandbox.folded("block.folded").through(&["main.handle", "time.Sleep", "[go: sleep]"]).total_ns() > 0);
}

#[test]
fn the_programs_load_and_profile_a_sleep() {
    let sandbox = Sandbox::with("puppet.c");
    let puppet = start_puppet(&sandbox);
    let profiler = sandbox.start(&format!("funclat profile wall -p {} -o wall.folded", puppet.pid()));
    profiler.wait_until_tracing();
    puppet.order("nap 50000");
    puppet.wait().assert_status(0);
    profiler.wait().assert_status(0);
    assert!(sandbox.folded("wall.folded").through(&["obey", "nap"]).total_ns() > 0);
}

#[test]
fn the_programs_load_and_weigh_the_heap() {
    let sandbox = Sandbox::with("puppet.c");
    sandbox.copy(system_library("libc.so.6"), "libc.so.6");
    sandbox.output("funclat profile heap -o heap.folded -- ./puppet leak 8000000");
    assert!(sandbox.folded("heap.folded").through(&["obey"]).total_ns() >= 8_000_000);
}

#[test]
fn links_are_used_where_the_kernel_has_them_and_named_where_it_does_not() {
    let sandbox = Sandbox::with("puppet.c");
    let output = sandbox.run("funclat --attach multi work -- ./puppet quietly 1");
    match KernelVersion::current().expect("the kernel has a version") {
        version if version < KernelVersion::new(6, 6, 0) => output.assert_refused(125, &["uprobe_multi", "Linux 6.6"]),
        _ => output.assert_status(0).assert_says(&["work"]),
    }
}

#[test]
fn what_a_kernel_lacks_is_named() {
    let sandbox = Sandbox::with("puppet.c");
    sandbox.build("without_call.c", Compiler::Gcc, "");
    for (wrapper, lack) in [
        ("./without_call bpf", "CONFIG_BPF_SYSCALL"),
        ("./without_call perf_event_open", "CONFIG_PERF_EVENTS"),
        (r#"unshare -m sh -c 'mount -t tmpfs none /sys/bus/event_source && exec "$@"' sh"#, "CONFIG_UPROBE_EVENTS"),
    ] {
        let output = sandbox.run(&format!("{wrapper} funclat --attach perf work -- ./puppet work 1"));
        output.assert_refused(125, &["this kernel lacks", lack]);
    }
}

#[test]
fn other_system_calls_pay_for_the_guard_only_where_the_kernel_has_no_better_hook() {
    let output = Sandbox::with("puppet.c").run("funclat -v work -- ./puppet quietly 1").assert_status(0);
    let version = KernelVersion::current().expect("the kernel has a version");
    let has_none = version < KernelVersion::new(6, 14, 0) || (version.major == 7 && version.minor < 2);
    assert_eq!(output.stderr.contains("the guard watches every system call"), has_none, "{output}");
}
