//! `funclat profile`, on a program with planted answers and beside `perf`.

mod processes;

use std::collections::BTreeMap;

use funclat_tests::{
    Browser, Finished, Folded, Process, Report, Request, Row, Sandbox, Terminal, fixture_path, served_address,
    system_library,
};

use crate::consumers::{pprof, pprof_top, query_csv, report};
use crate::page::width;

const FILES: &str = "-o run.json -o run.folded -o run.pb.gz -o run.funclat";

/// A heap profile probes the C library, so the sandbox gets a private copy of it.
fn planted() -> Sandbox {
    let sandbox = Sandbox::with("profile/planted.c");
    sandbox.copy(system_library("libc.so.6"), "libc.so.6");
    sandbox
}

fn start(sandbox: &Sandbox, line: &str) -> Process {
    let target = sandbox.start(line);
    target.order("nothing");
    target.wait_for("its threads to block", |it| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", it.pid())).unwrap().flatten();
        let states = threads.map(|thread| std::fs::read_to_string(thread.path().join("stat")).unwrap());
        states.filter(|stat| stat.contains("(idler) S") || stat.contains("(planted) S")).count() == 2
    });
    target
}

fn attach(sandbox: &Sandbox, target: &Process, args: &str) -> Process {
    let funclat = sandbox.start(&format!("funclat profile {args} -p {} {FILES}", target.pid()));
    funclat.wait_until_tracing();
    funclat
}

struct Outputs {
    output: Finished,
    report: Report,
    profile: Row,
    stacks: Folded,
}

/// Reads [`FILES`], and checks that they agree with each other, with `go tool pprof` and with a replay.
#[track_caller]
fn finish(sandbox: &Sandbox, funclat: Process) -> Outputs {
    let output = funclat.wait().assert_status(0);
    let (live, stacks) = (Report::parse(&sandbox.read("run.json")), sandbox.folded("run.folded"));
    let profile = live.json.row("profile");
    assert_eq!(profile.number("total"), stacks.total_ns());
    for (rows, part) in [("functions", "self"), ("threads", "total")] {
        assert_eq!(profile.rows(rows).iter().map(|row| row.number(part)).sum::<u64>(), stacks.total_ns(), "{rows}");
    }
    assert_eq!(*report(sandbox, "run.funclat").json.row("profile"), *profile);
    assert!(output.stdout.lines().all(|line| line.chars().count() <= 80), "{output}");
    Outputs { output, report: live, profile, stacks }
}

#[track_caller]
fn named(row: &Row, list: &str, name: &str) -> Row {
    let found = row.rows(list).into_iter().find(|row| row.text("name") == name);
    found.unwrap_or_else(|| panic!("no {name} among the {list} of {}", row.brief()))
}

impl Outputs {
    #[track_caller]
    fn assert_pprof_agrees(&self, sandbox: &Sandbox, source: &str, function: &str) {
        assert_eq!(pprof_top(sandbox, source)[function], self.stacks.through(&[function]).total_ns());
    }
}

#[test]
fn cpu_time_is_split_by_function_caller_line_and_thread_name() {
    let sandbox = planted();
    let more = "-o run.csv -o run.svg -o run.html";
    let run = finish(&sandbox, sandbox.start(&format!("funclat profile --hz 1999 {FILES} {more} -- ./planted split")));
    run.stacks.assert_share(&["main", "split", "heavy"], 0.72..0.78).assert_share(&["split", "light"], 0.22..0.28);
    run.assert_pprof_agrees(&sandbox, "run.pb.gz", "heavy");

    let share = |row: &Row, key| row.number(key) as f64 / run.profile.number("total") as f64;
    let [heavy, split] = ["heavy", "split"].map(|name| named(&run.profile, "functions", name));
    assert!(share(&heavy, "self") > 0.65 && share(&split, "self") < 0.01 && share(&split, "total") > 0.97);
    assert_eq!(named(&heavy, "callers", "split").number("total"), heavy.number("total"));
    assert_eq!(named(&split, "callees", "heavy").number("total"), heavy.number("total"));
    assert!((0.72..0.78).contains(&share(&named(&run.profile, "threads", "lifting"), "total")));
    assert!((0.22..0.28).contains(&share(&named(&run.profile, "threads", "resting"), "total")));
    let source = std::fs::read_to_string(fixture_path("profile/planted.c")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("The hottest line")).unwrap();
    assert_eq!(run.profile.rows("lines")[0].number("line"), line as u64);
    run.output.assert_says(&[
        "Flat",
        "Cumulative",
        "Call graph",
        "from split",
        &format!("planted.c:{line}"),
        "lifting",
    ]);

    assert_eq!(query_csv(&sandbox, "run.csv", "select name from t limit 1")[0]["name"], "heavy");
    assert!(sandbox.read("run.svg").contains("<title>heavy ("));
    let browser = Browser::start(&sandbox);
    browser.open(&format!("file://{}", sandbox.path("run.html").display()));
    assert!((width(&browser, "heavy") - share(&heavy, "total")).abs() < 0.01);
    browser.assert_no_errors();

    let command = run.output.stdout.lines().last().unwrap().trim();
    assert_eq!(command, "funclat heavy -- ./planted split");
    sandbox.trace(command.strip_prefix("funclat").unwrap()).function("heavy").assert_calls(20, 0);
}

#[test]
fn a_real_program_has_the_shares_that_perf_sees_in_the_same_run() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "query.sql",
        "with recursive numbers(n) as (select 1 union all select n + 1 from numbers where n < 3000000)
         select sum(n * n % 7), max(printf('%x', n)) from numbers;",
    );
    let funclat = "funclat profile --hz 4001 -o run.json -- sqlite3 :memory: '.read query.sql'";
    sandbox.output(&format!("perf record -q -N -e cpu-clock -F 4999 -o perf.data {funclat}"));
    let (samples, mut theirs) = (sandbox.output("perf script -i perf.data --comms sqlite3 -F ip,sym"), BTreeMap::new());
    let each = 1.0 / samples.lines().count() as f64;
    for name in samples.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        *theirs.entry(name).or_insert(0.0) += each;
    }
    let functions = Report::parse(&sandbox.read("run.json")).json.row("profile").rows("functions");
    let seen = || functions.iter().filter(|function| function.text("name") != "[lost]");
    let total: u64 = seen().map(|function| function.number("self")).sum();
    theirs.retain(|name, share| name.starts_with("sqlite3") && *share > 0.01);
    assert!(theirs.len() >= 3 && theirs["sqlite3VdbeExec"] > 0.1, "{theirs:?}");
    for (name, theirs) in theirs {
        let ours = seen().find(|it| it.text("name") == name).map_or(0, |it| it.number("self")) as f64 / total as f64;
        assert!((ours - theirs).abs() < 0.03, "{name} has {ours:.3} of the time, and {theirs:.3} in perf");
    }
}

#[test]
fn the_closing_command_works_for_a_program_behind_a_wrapper() {
    let sandbox = planted();
    let text = sandbox.output("funclat profile mutex -- env ./planted lock");
    let args = text.lines().last().unwrap().strip_prefix("  funclat ").unwrap();
    sandbox.trace(args).function("hog_lock").assert_calls(20, 0);
}

#[test]
fn mutex_blames_the_holder_and_block_the_waiter() {
    let sandbox = planted();
    let run = finish(&sandbox, sandbox.start(&format!("funclat profile mutex {FILES} -- ./planted lock")));
    run.stacks.assert_share(&["main", "lock", "hog_lock"], 0.99..).assert_share(&["need_lock"], ..=0.0);
    run.assert_pprof_agrees(&sandbox, "run.pb.gz", "hog_lock");
    assert_eq!(run.profile.text("command"), "funclat --off-cpu hog_lock -- ./planted lock");

    sandbox.output("funclat report run.funclat --weight block -o block.folded -o block.pb.gz");
    let waited_ns = sandbox.folded("block.folded").through(&["waiter", "need_lock"]).total_ns();
    assert_eq!(pprof_top(&sandbox, "block.pb.gz")["need_lock"], waited_ns);
    assert_eq!(run.stacks.through(&["hog_lock"]).total_ns(), waited_ns);
    assert!(waited_ns > 10 * 20_000_000, "{waited_ns} ns");
}

#[test]
fn threads_that_were_blocked_before_count_in_full_also_if_the_target_is_killed() {
    for (kind, is_killed) in [("wall", true), ("block", false), ("wall", false)] {
        let sandbox = planted();
        let target = start(&sandbox, "./planted");
        let funclat = attach(&sandbox, &target, &format!("{kind} -d 1h"));
        target.order("lock");
        if is_killed {
            target.signal(libc::SIGKILL)
        } else {
            funclat.signal(libc::SIGINT)
        }
        let run = finish(&sandbox, funclat);
        let [idle_ns, awaiting_ns] = ["idle", "await_order"].map(|name| run.stacks.through(&[name]).total_ns());
        assert!((20 * 20_000_000..=run.report.json.number("duration_ns")).contains(&idle_ns), "{}", run.stacks);
        assert!(awaiting_ns > 0 && awaiting_ns < idle_ns - 20 * 20_000_000, "{}", run.stacks);
        run.assert_pprof_agrees(&sandbox, "run.pb.gz", "idle");
        run.output.assert_says(&["idler", "waiter", "need_lock"]);
        assert!(is_killed || idle_ns >= run.report.json.number("duration_ns") / 100 * 99, "{}", run.output);
        let function = run.profile.text("command").strip_prefix(&format!("funclat -p {} --off-cpu ", target.pid()));
        assert!(function.is_some_and(|function| is_killed || function != "idle"), "{}", run.output);
    }
}

#[test]
fn a_pool_s_idle_workers_are_counted_and_are_not_the_finding() {
    let sandbox = Sandbox::with("profile/pool.c");
    let run = finish(&sandbox, sandbox.start(&format!("funclat profile block {FILES} -- ./pool 0 8000")));
    assert_eq!(run.profile.text("command"), "funclat --off-cpu commit -- ./pool 0 8000", "{}", run.output);
    let (findings, idle) = run.output.stdout.split_once("Idle threads").unwrap();
    let first = findings.lines().skip_while(|line| !line.starts_with("Flat")).nth(1).unwrap();
    assert!(first.starts_with("commit ") && findings.contains(" idle") && idle.contains("next_job"), "{}", run.output);

    // Three of the four workers are idle, unless they wait for a CPU. The files keep their waits.
    let idle = run.profile.rows("idle");
    let workers = idle.iter().find(|wait| wait.text("thread") == "worker").unwrap();
    assert!((1.0..4.0).contains(&workers["threads"].as_f64().unwrap()), "{}", run.output);
    assert_eq!(workers.number("total"), run.stacks.through(&["next_job", "pthread_cond_wait"]).total_ns());
}

#[test]
fn a_wait_that_lasts_is_counted_in_each_interval() {
    let sandbox = planted();
    let target = start(&sandbox, "./planted");
    let lines = sandbox.output(&format!("funclat profile block -d 1 -i 0.25 --format json -p {}", target.pid()));
    assert!(!lines.is_empty());
    for interval in lines.lines().map(|line| Report::parse_interval(line).json) {
        let idle = named(&interval.row("profile"), "functions", "idle");
        assert_eq!(idle.number("total"), interval.number("duration_ns"));
    }
}

#[track_caller]
fn assert_leaks_are_told_from_churn(sandbox: &Sandbox, run: &Outputs) {
    let assert_near = |stacks: &Folded, function: &str, bytes: u64| {
        let found = stacks.through(&["heap", function]).total_ns();
        assert!(found.abs_diff(bytes) <= bytes / 10, "{function} has {found} bytes, not {bytes}, in\n{stacks}");
    };
    assert_near(&run.stacks, "leak_small", 10_000_000);
    for function in ["leak_zeroed", "leak_grown", "leak_aligned", "leak_by_memalign"] {
        assert_near(&run.stacks, function, 2_000_000);
    }
    assert_near(&run.stacks, "churn", 0);
    assert_near(&run.stacks, "first_size", 0);
    sandbox.output("funclat report run.funclat --weight allocated -o allocated.folded");
    assert_near(&sandbox.folded("allocated.folded"), "churn", 40_000_000);
    run.assert_pprof_agrees(sandbox, "run.pb.gz", "leak_small");
    assert_eq!(run.report.json["losses"]["causes"], serde_json::json!({}));
    assert!(run.profile.number("allocator_calls") >= 30_000);
    run.output.assert_says(&["Bytes in use", "Bytes allocated", "calls of the allocator cost the target"]);
}

#[test]
fn a_leak_is_told_from_churn() {
    let sandbox = planted();
    let run = finish(&sandbox, sandbox.start(&format!("funclat profile heap {FILES} -- ./planted heap")));
    assert_leaks_are_told_from_churn(&sandbox, &run);
}

#[test]
fn the_heap_is_that_of_the_library_that_supplies_malloc() {
    let sandbox = planted();
    sandbox.copy(system_library("libjemalloc.so.2"), "libjemalloc.so.2");
    let target = start(&sandbox, "env LD_PRELOAD=libjemalloc.so.2 ./planted");
    let funclat = attach(&sandbox, &target, "heap");
    target.order("heap");
    funclat.signal(libc::SIGINT);
    assert_leaks_are_told_from_churn(&sandbox, &finish(&sandbox, funclat));
    target.wait().assert_status(0);
}

#[test]
fn pprof_fetches_every_kind_from_the_server() {
    let sandbox = planted();
    let target = start(&sandbox, "./planted");
    let funclat = attach(&sandbox, &target, "heap --listen 0");
    let address = served_address(&funclat);
    let url = |path: &str| format!("http://{address}/debug/pprof/{path}");
    target.order("lock");
    target.order("heap");
    for (path, function) in [("block", "need_lock"), ("mutex", "hog_lock"), ("heap", "leak_small"), ("allocs", "churn")]
    {
        funclat.wait_for(path, |_| pprof_top(&sandbox, &url(path)).contains_key(function));
    }
    let has_cpu_time = |_: &Process| {
        target.send("split");
        let top = pprof(&sandbox, &format!("-top {}", url("profile?seconds=1")));
        top.contains("Type: cpu") && top.contains("heavy")
    };
    let is_seen = std::cell::Cell::new(false);
    funclat.wait_for("CPU time", |it| is_seen.replace(is_seen.get() || has_cpu_time(it)));

    let without_heap = sandbox.start(&format!("funclat profile -p {} --listen 0", target.pid()));
    let refusal = Request::get(&served_address(&without_heap), "/debug/pprof/heap").answer();
    assert!(refusal.status == 404 && String::from_utf8_lossy(&refusal.body).contains("funclat profile heap"));
}

#[test]
fn a_key_of_the_screen_times_the_hottest_function() {
    let sandbox = planted();
    let target = start(&sandbox, "./planted");
    (0..200).for_each(|_| target.send("split"));
    let terminal = Terminal::open(&sandbox, (100, 30));
    terminal.enter(&format!("funclat profile --hz 1999 -p {}", target.pid()));
    // Wait for over a thousand samples, when the count gets a comma.
    let is_settled =
        |screen: &str| screen.split_once("from ").is_some_and(|it| it.1.split(' ').next().unwrap().contains(','));
    terminal.wait_until("the top list", is_settled);
    terminal.press("Enter").wait_for("from split");
    terminal.press("4").wait_for("planted.c:");
    terminal.press("5").wait_for("resting");
    terminal.press("2 +").wait_until("its calls", |screen| screen.contains("▸ heavy") && screen.contains(", mean "));
    terminal.press("BSpace").wait_for("time it");
    terminal.press("q").wait_for_prompt();
    let text = terminal.scrollback();
    assert!(text.contains("p99") && text.contains(&format!("funclat -p {} heavy", target.pid())), "{text}");
}

#[test]
fn what_a_profile_cannot_do_is_refused() {
    let sandbox = planted();
    for (args, status, phrase) in [
        ("", 2, "-p PID"),
        ("disk -- ./planted", 2, "mutex"),
        ("-o run.hlog -- ./planted", 2, "timed calls"),
        ("--range 1ms.. -- ./planted", 2, "timed calls"),
        ("--weight heap -- ./planted", 2, "funclat profile heap"),
        ("-- ./missing", 127, "missing"),
    ] {
        sandbox.run(&format!("funclat profile {args}")).assert_refused(status, &[phrase]);
    }
    for kind in ["cpu", "mutex"] {
        sandbox.output(&format!("funclat profile {kind} -o {kind}.funclat -- ./planted nothing"));
    }
    sandbox.run("funclat report cpu.funclat mutex.funclat").assert_refused(1, &["can't be merged"]);
    for (args, phrase) in [
        ("cpu.funclat mutex.funclat", "--weight"),
        ("cpu.funclat mutex.funclat --weight block", "cpu.funclat has nothing to compare"),
        ("cpu.funclat cpu.funclat --range p99..", "timed calls"),
        ("cpu.funclat cpu.funclat --fail-over 5 --fail-on p50", "timed calls"),
    ] {
        sandbox.run(&format!("funclat diff {args}")).assert_refused(2, &[phrase]);
    }
    sandbox.output("funclat diff cpu.funclat mutex.funclat --weight cpu -o diff.svg");
    sandbox.output("funclat -o trace.funclat obey -- ./planted nothing");
    sandbox.run("funclat diff trace.funclat cpu.funclat").assert_refused(1, &["cpu.funclat is a profile"]);
}
