//! Profiles of processes that fork, exec, load libraries, rename themselves, or are waiting already.

use funclat_tests::{Compiler, Process, Report, Sandbox, system_library};

use super::{FILES, attach, named};
use crate::containers::Cgroup;

const MB: u64 = 1_000_000;
const WATCHED: &str = "-i 0.1 --format json";

/// A heap profile probes the C library, so the sandbox gets private copies of it.
fn family() -> Sandbox {
    let sandbox = Sandbox::with("profile/family.c");
    sandbox.output("mkdir other");
    ["libc.so.6", "other/libc.so.6"].iter().for_each(|name| sandbox.copy(system_library("libc.so.6"), name));
    sandbox
}

fn start(sandbox: &Sandbox) -> Process {
    let target = sandbox.start("./family room-for-a-title");
    target.order("nothing");
    target
}

/// A delay is counted once the probes are set, so this also waits for those.
fn wait_for_delays(funclat: &Process, delays: u64) {
    funclat.wait_for("the probes", |funclat| {
        let lines = funclat.stdout();
        let intervals = lines.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(Report::parse_interval);
        intervals.filter_map(|it| it.json["losses"]["causes_by_key"]["allocator_late"].as_u64()).sum::<u64>() == delays
    });
}

/// Ends the profile, and returns the bytes of `leak` that are in use, and those that were allocated.
fn leaked(sandbox: &Sandbox, funclat: Process, notes: &[&str]) -> [u64; 2] {
    funclat.signal(libc::SIGINT);
    funclat.wait().assert_status(0).assert_says(notes);
    sandbox.output("funclat report run.funclat --weight allocated -o allocated.folded");
    ["run.folded", "allocated.folded"].map(|file| sandbox.folded(file).through(&["leak"]).total_ns())
}

/// A breakpoint gives a process its own copy of a page of code.
fn has_breakpoints(process: &Process) -> bool {
    let areas = procfs::process::Process::new(process.pid().cast_signed()).unwrap().smaps().unwrap();
    let is_code = |area: &&procfs::process::MemoryMap| area.perms.contains(procfs::process::MMPermissions::EXECUTE);
    areas.iter().filter(is_code).any(|area| area.extension.map["Anonymous"] > 0)
}

#[test]
fn the_heap_follows_forks_and_allocators_that_come_with_dlopen_and_exec() {
    let sandbox = family();
    sandbox.build("profile/arena.c", Compiler::Gcc, "");
    let [target, bystander] = [(); 2].map(|()| start(&sandbox));
    target.order("fork");
    let funclat = attach(&sandbox, &target, &format!("heap -f {WATCHED}"));
    target.order("leak");
    for (delays, order) in (1..).zip(["fork", "load", "exec"]) {
        target.order(order);
        wait_for_delays(&funclat, delays);
        target.order("leak");
    }
    assert!(has_breakpoints(&target) && !has_breakpoints(&bystander));
    let notes = ["1 new process ran for up to", "another allocator", "libarena.so", "other/libc.so.6"];
    // The `exec` has ended two of the blocks.
    assert_eq!(leaked(&sandbox, funclat, &notes), [2 * MB, 4 * MB]);
    target.wait().assert_status(0);
}

#[test]
fn the_heap_of_a_cgroup_is_that_of_the_processes_which_are_in_it_now() {
    let sandbox = family();
    let cgroup = Cgroup::new(&sandbox);
    let [first, later] = [(); 2].map(|()| start(&sandbox));
    cgroup.take("", &first);
    let funclat = sandbox.start(&format!("funclat profile heap --cgroup {} {WATCHED} {FILES}", cgroup.0.display()));
    funclat.wait_until_tracing();
    [&first, &later].iter().for_each(|process| process.order("leak"));
    assert!(has_breakpoints(&first) && !has_breakpoints(&later));
    cgroup.take("below", &later);
    wait_for_delays(&funclat, 1);
    later.order("leak");
    later.order("fork");
    wait_for_delays(&funclat, 2);
    later.order("leak");
    later.order("quit");
    cgroup.take("..", &first);
    assert_eq!(leaked(&sandbox, funclat, &["2 new processes ran for up to"]), [MB, 3 * MB]);
}

#[test]
fn mutex_charges_a_wait_that_began_before_the_profile() {
    let sandbox = family();
    let target = start(&sandbox);
    target.order("hold");
    target.wait_for("the waiter to block", |it| {
        let threads = procfs::process::Process::new(it.pid().cast_signed()).unwrap().tasks().unwrap();
        threads.flatten().all(|thread| thread.stat().unwrap().state == 'S')
    });
    let funclat = attach(&sandbox, &target, "mutex");
    target.order("nap");
    target.order("yield");
    funclat.signal(libc::SIGINT);
    let run = super::finish(&sandbox, funclat);
    sandbox.output("funclat report run.funclat --weight block -o block.folded");
    let waited_ns = sandbox.folded("block.folded").through(&["need_lock"]).total_ns();
    assert!(waited_ns >= 50_000_000, "{waited_ns} ns");
    assert_eq!(run.stacks.through(&["let_go"]).total_ns(), waited_ns, "{}", run.output);
}

#[test]
fn processes_of_one_name_go_by_their_titles() {
    let sandbox = family();
    let target = start(&sandbox);
    target.order("fork");
    let funclat = attach(&sandbox, &target, "wall -f");
    target.order("nap");
    funclat.signal(libc::SIGINT);
    let run = super::finish(&sandbox, funclat);
    assert_eq!(run.profile.rows("threads").len(), 2, "{}", run.output);
    for name in ["family", "family: worker"] {
        assert!(named(&run.profile, "threads", name).number("total") >= 50_000_000, "{}", run.output);
    }
}
