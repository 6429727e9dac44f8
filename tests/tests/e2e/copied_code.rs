//! A program that copies its code, breakpoints and all, goes on running, and the report says what was not seen.

use funclat_tests::{Sandbox, Traced};

const WAYS: [&str; 8] = ["mremap", "mremap-rwx", "back", "back-rwx", "back-malloc", "memfd", "unmapped", "sealed"];

#[track_caller]
fn assert_copies(traced: &Traced, processes: u64) {
    let causes = traced.json.row("losses").row("causes");
    let copies = causes.as_object().unwrap().iter().filter(|(cause, _)| cause.contains("a copy of the probed code"));
    assert_eq!(copies.map(|(_, count)| count.as_u64().unwrap()).sum::<u64>(), processes, "{}", traced.output);
    assert!(!traced.output.stderr.contains("did not run"), "{}", traced.output);
}

#[test]
fn a_bystander_survives_every_way_of_copying_even_after_the_trace() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    let tracer = sandbox.start_trace("-x ./copies_code moved");
    let copiers = WAYS.map(|way| {
        sandbox.output(&format!("./copies_code {way} call"));
        let later = sandbox.start("./copies_code");
        later.order("call");
        later.order(way);
        later
    });
    let traced = tracer.stop();
    traced.function("moved").assert_calls(1000 * WAYS.len() as u64, 0);
    assert_copies(&traced, 2 * WAYS.len() as u64);
    for copier in copiers {
        copier.order("call");
        copier.wait().assert_status(0);
    }
}

/// The host sees no mount of a rootless container, and its overlay gives the probed file another device.
#[test]
fn a_rootless_container_survives_copying_code_that_is_probed_in_its_layer_or_through_a_sibling() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    sandbox.output("sh -ec 'mkdir layer empty merged; mv copies_code layer'");
    sandbox.write("enter.sh", "mount -t overlay -o lowerdir=layer:empty overlay merged; exec merged/copies_code $*");
    let contained = "unshare --map-root-user --mount sh -e enter.sh";
    let sibling = sandbox.start(contained);
    sibling.order("call");
    let in_sibling = format!("/proc/{}/root{}", sibling.pid(), sandbox.path("merged").display());
    for folder in ["./layer", &in_sibling] {
        let tracer = sandbox.start_trace(&format!("-x {folder}/copies_code moved"));
        for way in ["mremap", "back-malloc", "memfd"] {
            sandbox.output(&format!("{contained} call {way} call"));
        }
        let traced = tracer.stop();
        traced.function("moved").assert_calls(3000, 0);
        assert_copies(&traced, 3);
    }
}

#[test]
fn a_command_that_copies_at_once_survives_and_the_silence_is_explained() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    for options in ["", "--attach perf --exit sites"] {
        let traced = sandbox.trace(&format!("{options} moved -- ./copies_code mremap call"));
        traced.function("moved").assert_calls(0, 0);
        traced.output.assert_says(&["copied the code of copies_code", "huge pages"]);
        assert_copies(&traced, 1);
    }
}

#[test]
fn another_thread_can_run_the_code_while_it_is_replaced() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    let target = sandbox.start("./copies_code");
    target.order("busy");
    let tracer = sandbox.start_trace(&format!("-p {} moved", target.pid()));
    target.order("mremap");
    target.order("call");
    let traced = tracer.stop();
    assert_eq!(traced.function("moved").number("unwound"), 0);
    assert_copies(&traced, 1);
    target.wait().assert_status(0);
}

#[test]
fn a_call_that_returns_in_the_copy_is_lost_and_not_unwound() {
    let traced = Sandbox::with("cases/copies_code.c").trace("moved -- ./copies_code call inside call");
    assert_eq!(["count", "lost", "unwound"].map(|key| traced.function("moved").number(key)), [1000, 1, 0]);
}

#[test]
fn the_probes_stay_where_nothing_is_copied_and_another_files_copy_is_not_reported() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    sandbox.copy(sandbox.path("copies_code"), "twin");
    let tracers = ["copies_code", "twin"].map(|file| sandbox.start_trace(&format!("-x ./{file} moved")));
    sandbox.output("./copies_code call protect call");
    sandbox.output("./twin mremap call");
    let [own, twin] = tracers.map(|tracer| tracer.stop());
    own.function("moved").assert_calls(2000, 0);
    assert_copies(&own, 0);
    assert_copies(&twin, 1);
}

/// funclat cannot run while the held thread occupies the CPU that they share, so the thread is stopped and then
/// resumed.
#[test]
fn a_process_that_shares_one_cpu_with_funclat_survives() {
    let sandbox = Sandbox::with("cases/copies_code.c");
    for way in ["mremap", "back-rwx", "memfd"] {
        let line = format!("taskset -c 0 funclat moved -- ./copies_code {way} call");
        sandbox.run(&line).assert_status(0).assert_says(&["done call", "copied the code"]);
    }
}
