//! `--off-cpu`: the split of a call's time, its waits, their wakers, and the explanation that rests on them.

mod chains;
mod goroutines;
mod stuck;
mod verdict;

use funclat_tests::{Compiler, Finished, Row, Sandbox, system_library};

pub fn causes(function: &Row) -> Vec<Row> {
    function.row("explanation").rows("causes")
}

/// The names in the `stack` of a cause or of a waker, root first.
pub fn names(row: &Row) -> String {
    row["stack"].as_array().into_iter().flatten().filter_map(|name| name.as_str()).collect::<Vec<_>>().join(" ")
}

fn current_cpu() -> i32 {
    procfs::process::Process::myself().unwrap().stat().unwrap().processor.unwrap()
}

/// The report's last section, on one line.
#[track_caller]
fn explanation(output: &Finished) -> String {
    let start = output.stdout.find("\nWhy ").or_else(|| output.stdout.find("\nWhere "));
    let text = &output.stdout[start.unwrap_or_else(|| panic!("no explanation in {output}"))..];
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The cause that mentions `frame`: its share, and its full text.
#[track_caller]
fn cause(output: &Finished, state: &str, frame: &str) -> (f64, String) {
    let causes = output.stdout.split("\n\n").map(|block| block.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut causes = causes.filter_map(|text| Some((text.split_once(&format!("% {state}"))?.0.parse().ok()?, text)));
    let found = causes.find(|(_, text): &(f64, _)| text.contains(frame));
    found.unwrap_or_else(|| panic!("no cause `{state}` in {frame}: {}", explanation(output)))
}

/// The steal time of all CPUs: the time that the hypervisor ran something else.
fn stolen_ns() -> f64 {
    std::fs::read_to_string("/proc/stat").unwrap().split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() * 1e7
}

fn two_causes_are_told_apart(exit: &str) {
    let sandbox = Sandbox::with("stacks/two_causes.c");
    let stolen_before = stolen_ns();
    let options = format!("--off-cpu --hz 997 --range 8ms.. -o slow.folded -o all.funclat --exit {exit}");
    let traced = sandbox.trace(&format!("{options} -x ./two_causes request -- ./two_causes 3000"));
    let truth = |key: &str| -> f64 {
        traced.output.stderr.split_whitespace().find_map(|word| word.strip_prefix(key)?.parse().ok()).unwrap()
    };

    let slow = sandbox.folded("slow.folded");
    slow.assert_share(&["_start", "main", "request"], 0.99..).assert_share(&["outside_work"], ..=0.0);
    // On a loaded machine a short call can be slow too, by waiting for a CPU.
    let [crunch, lock] = ["crunch", "read_table"].map(|frame| slow.share(&["request", frame]));
    let true_share = truth("crunch_ns=") / (truth("crunch_ns=") + truth("lock_ns="));
    assert!((crunch / (crunch + lock) - true_share).abs() < 0.05, "crunch should have {true_share} of\n{slow}");

    let request = traced.function("request").assert_calls(3000, 0);
    let percent = |ns: f64| 100.0 * ns / request.number("explanation/slow/sum_ns") as f64;
    // The fixture's clock counts a wait for a CPU as part of the cause that it interrupted.
    let queued = percent(request.number("explanation/slow/split/runqueue_ns") as f64);
    for (state, frame, key) in
        [("waiting for a lock", "read_table", "lock_ns="), ("on CPU", "request > crunch", "crunch_ns=")]
    {
        let ((share, explained), true_share) = (cause(&traced.output, state, frame), percent(truth(key)));
        assert!((true_share - queued - 5.0..true_share + 5.0).contains(&share), "{true_share}% should be {explained}");
    }
    let (_, explained) = cause(&traced.output, "waiting for a lock", "read_table");
    assert!(explained.contains("thread holder") && explained.contains("rebuild_table"), "{explained}");

    // The thread's own clock leaves out stolen time.
    let stolen = stolen_ns() - stolen_before;
    let (on_cpu, own) = (request.number("split/on_cpu_ns") as f64, truth("cpu_ns="));
    assert!((0.97 * own..1.03 * own + stolen).contains(&on_cpu), "{on_cpu} ns on a CPU, but its clock says {own}");

    sandbox.output("funclat report all.funclat --range ..p50 -o fast.folded -o fast.svg");
    let fast = sandbox.folded("fast.folded");
    fast.assert_share(&["short_work"], 0.8..).assert_share(&["crunch"], ..=0.0);
    assert!(sandbox.read("fast.svg").contains("short_work"));
}

#[test]
fn two_causes_are_told_apart_with_exit_sites() {
    two_causes_are_told_apart("sites");
}

#[test]
fn two_causes_are_told_apart_with_a_uretprobe() {
    two_causes_are_told_apart("uretprobe");
}

#[test]
fn each_wait_has_its_kind_and_its_waker() {
    let sandbox = Sandbox::with("stacks/waits.c");
    let ways = [
        ("sleep", "asleep", "usleep"),
        ("network", "waiting for the network", "in peer > answer > write which meanwhile"),
        ("poll", "waiting for the network", "poll"),
        ("pipe", "blocked", "by thread peer (pid"),
        ("disk", "waiting for the disk", "fsync"),
        ("queue", "waiting for a CPU", "traced"),
    ];
    for (way, state, frame) in ways {
        let calls = if way == "queue" { 5 } else { 30 };
        let options = "--off-cpu --range 0.. -o wall.folded -x ./waits traced";
        let traced = sandbox.trace(&format!("{options} -- ./waits {way} {calls}"));
        cause(&traced.output, state, frame);
        let stacks = sandbox.folded("wall.folded");
        stacks.assert_share(&["_start", "main", "traced"], 0.99..).assert_share(&["bpf_trace_run4"], ..=0.0);
    }
}

#[test]
fn the_deep_stack_of_a_thread_that_interrupts_land_on_crowds_out_no_wait() {
    let sandbox = Sandbox::with("stacks/waits.c");
    sandbox.build("stacks/shapes.c", Compiler::Gcc, "");
    let cpu = current_cpu();
    let _bystander = sandbox.start(&format!("taskset -c {cpu} ./shapes huge 100000"));
    let tracer = sandbox.start_trace("--off-cpu -x ./waits traced");
    tracer.process.signal(libc::SIGSTOP);
    sandbox.output(&format!("taskset -c {cpu} ./waits sleep 100"));
    tracer.process.signal(libc::SIGCONT);
    let traced = tracer.stop();
    traced.function("traced").assert_calls(100, 0);
    assert_eq!(traced.json.number("losses/samples"), 0);
}

#[test]
fn waits_too_frequent_to_copy_keep_their_weight() {
    let sandbox = Sandbox::with("stacks/waits.c");
    let traced = sandbox.trace("--off-cpu --hz 0 --range 0.. -o waits.folded -x ./waits traced -- ./waits nap 10000");
    let function = traced.function("traced").assert_calls(10_000, 0);
    let waited = function.number("split/blocked_ns") + function.number("split/runqueue_ns");
    let ratio = sandbox.folded("waits.folded").total_ns() as f64 / waited as f64;
    assert!((0.6..1.6).contains(&ratio), "the stacks hold {ratio} of the time waited");
    assert!(function.number("explanation/slow/samples") < 9000, "{}", function.brief());
}

#[test]
fn a_call_that_never_returns_is_listed_with_its_stack() {
    let sandbox = Sandbox::with("stacks/waits.c");
    for options in ["--hz 0", "--exit uretprobe", "--off-cpu -o wall.folded"] {
        let tracer = sandbox.start_trace(&format!("{options} -x ./waits traced"));
        let target = sandbox.start("./waits forever 1");
        target
            .wait_for("its pause", |it| it.stdout() == "stuck\n" && it.status_field("State").unwrap().starts_with('S'));
        std::thread::sleep(std::time::Duration::from_millis(50));
        let traced = tracer.stop();
        assert_eq!(traced.function("traced").number("in_flight"), 1);
        traced.output.assert_says(&["Still running", &format!("waits/{}", target.pid()), "never_returns > pause"]);
    }
    assert!(sandbox.folded("wall.folded").through(&["main", "traced", "never_returns"]).total_ns() >= 50_000_000);
}

#[test]
fn rocksdb_waits_for_its_write_group_and_for_the_disk() {
    let sandbox = Sandbox::default();
    sandbox.copy(system_library("librocksdb.so.7.8"), "librocksdb.so.7.8");
    let folder = tempfile::tempdir_in("/var/tmp").unwrap();
    let command =
        format!("db_bench --benchmarks=fillrandom --threads=4 --sync=1 --num=500 --db={}", folder.path().display());
    // At real-time priority, a loaded machine does not make the CPU what the group's leader waits for.
    let traced =
        sandbox.trace(&format!("--off-cpu --range 0.. -x ./librocksdb.so.7.8 DBImpl::Write -- chrt --rr 1 {command}"));
    traced.function("rocksdb::DBImpl::Write").assert_calls(2000, 0);
    let (_, explained) = cause(&traced.output, "waiting for a lock", "JoinBatchGroup");
    assert!(explained.contains("WriteThread::"), "{explained}");
    cause(&traced.output, "waiting for the disk", "fdatasync");
    let waker = &chains::chain(traced.function("rocksdb::DBImpl::Write"), "lock")[0];
    let is_sync = |end: &Row| end["state"] == "disk" && names(end).contains("fdatasync");
    assert!(waker.rows("chain_ends").iter().any(is_sync), "{}", traced.output);
}
