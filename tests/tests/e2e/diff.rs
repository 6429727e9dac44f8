//! `funclat diff`.

use funclat_tests::{Browser, Compiler, Sandbox};
use serde_json::Value;

use crate::consumers::{query_csv, recorded_shop};

#[test]
fn a_regression_fails_the_gate_and_is_red_in_the_flame_graph() {
    let (sandbox, before) = recorded_shop();
    sandbox.build("shop.c", Compiler::Gcc, "-O1");
    let after = sandbox.trace("--off-cpu --hz 999 -o slow.funclat take_order print_receipt -- ./shop 250 1200");

    let failed =
        sandbox.run("funclat diff shop.funclat slow.funclat --fail-over 50% -o d.json -o d.csv -o d.svg -o d.folded");
    failed.assert_status(1).assert_says(&[
        "slower by more than 50%",
        "take_order: p50",
        "only before: price",
        "only after: print_receipt",
    ]);
    let document: Value = serde_json::from_str(&sandbox.read("d.json")).unwrap();
    let changes =
        &document["functions"].as_array().unwrap().iter().find(|it| it["name"] == "take_order").unwrap()["changes"];
    for (side, report) in [("before", &before), ("after", &after.report)] {
        assert_eq!(changes["p99_ns"][side], report.function("take_order").number("p99_ns") as f64);
    }
    let (on_cpu, blocked) = (&changes["on_cpu_ns"], &changes["blocked_ns"]);
    assert!(
        on_cpu["noise"] == false && on_cpu["percent"].as_f64() > Some(100.0) && blocked["noise"] == true,
        "{changes}"
    );
    assert_eq!(query_csv(&sandbox, "d.csv", r#"select noise from t where measure = "on_cpu_ns""#)[0]["noise"], "false");

    // With half as many orders the total wait is halved, but the wait per order stays the same.
    let folded = sandbox.read("d.folded");
    let times = |line: &str| line.rsplitn(3, ' ').take(2).map(|ns| ns.parse().unwrap()).collect::<Vec<f64>>();
    let waits: Vec<_> = folded.lines().filter(|line| line.contains("print_receipt")).map(times).collect();
    let ratio = waits.iter().map(|it| it[0]).sum::<f64>() / waits.iter().map(|it| it[1]).sum::<f64>();
    assert!((0.6..3.0).contains(&ratio), "{folded}");
    sandbox.output("funclat diff shop.funclat slow.funclat --weight cpu -o cpu.svg");
    let browser = Browser::start(&sandbox);
    browser.open(&format!("file://{}", sandbox.path("cpu.svg").display()));
    let fill = "[...document.querySelectorAll('g > title')].find(it => it.textContent.startsWith('add_tax')).nextElementSibling.getAttribute('fill')";
    assert!(browser.evaluate(fill).as_str().unwrap().starts_with("rgb(255,"));

    let passes = [
        "shop.funclat slow.funclat --fail-over 50 --fail-on blocked",
        "slow.funclat shop.funclat --fail-over 5 --fail-on p50",
    ];
    passes.iter().for_each(|args| drop(sandbox.output(&format!("funclat diff {args}"))));
}

/// Each cause's state, the functions of its stack, and its change in microseconds.
fn causes(parent: &Value) -> Vec<(&str, Vec<&str>, i64)> {
    let causes = parent["causes"].as_array().unwrap().iter().filter(|cause| cause["state"] != "runqueue");
    let causes = causes.map(|cause| {
        let stack = cause["stack"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect();
        let change_ns = cause["after"].as_i64().unwrap() - cause["before"].as_i64().unwrap();
        (cause["state"].as_str().unwrap(), stack, change_ns / 1000)
    });
    causes.collect()
}

/// The change in each state and function. Asserts that every cause is in one of them.
#[track_caller]
fn change_us<const N: usize>(causes: &[(&str, Vec<&str>, i64)], places: [(&str, &str); N]) -> [i64; N] {
    let mut sums = [0; N];
    for (state, stack, change_us) in causes {
        let at = places.iter().position(|place| place.0 == *state && stack.contains(&place.1));
        sums[at.unwrap_or_else(|| panic!("an unplanted cause among {causes:?}"))] += change_us;
    }
    sums
}

fn diff_json(sandbox: &Sandbox, args: &str) -> Value {
    serde_json::from_str(&sandbox.output(&format!("funclat diff --format json {args}"))).unwrap()
}

#[test]
fn the_extra_time_is_traced_to_the_stacks_that_changed_and_to_no_other() {
    let sandbox = Sandbox::with("profile/pool.c");
    for (name, options, args) in [("a", "--off-cpu", "0 500"), ("b", "--off-cpu", "4000 5500"), ("c", "", "0 5500")] {
        sandbox.output(&format!("funclat {options} --by caller --hz 999 -o {name}.funclat run_job -- ./pool {args}"));
    }
    for (files, sign) in [("a.funclat b.funclat", 1), ("b.funclat a.funclat", -1)] {
        let document = diff_json(&sandbox, files);
        let found = causes(&document["functions"][0]["extra_time"]);
        let [checking_us, committing_us] = change_us(&found, [("cpu", "check"), ("sleep", "commit")]);
        assert!((3000..5000).contains(&(sign * checking_us)) && sign * committing_us > 4000, "{found:?}");
    }
    let text = sandbox.output("funclat diff a.funclat b.funclat").split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in ["longer, from", "asleep: from", "run_job > check", "is due to worker", "its calls went from"] {
        assert!(text.contains(phrase), "no {phrase} in {text}");
    }
    assert_eq!(diff_json(&sandbox, "b.funclat b.funclat")["functions"][0]["extra_time"], Value::Null);
    sandbox.run("funclat diff a.funclat b.funclat --range 1h..").assert_says(&["Not both recordings have a call"]);

    // The waits of one side alone must not read as new or as gone.
    let document = diff_json(&sandbox, "a.funclat c.funclat");
    let extra = &document["functions"][0]["extra_time"];
    assert!(
        causes(extra).iter().all(|cause| cause.0 == "cpu") && extra["unsampled"]["after"].as_u64() > Some(5_000_000)
    );
    sandbox.run("funclat diff a.funclat c.funclat").assert_says(&["off the CPU", "record both with --off-cpu"]);
}

#[test]
fn two_profiles_differ_in_the_function_that_got_slower() {
    let sandbox = Sandbox::with("profile/pool.c");
    for (name, args) in [("a", "0 500"), ("b", "4000 5500")] {
        sandbox.output(&format!("funclat profile wall --hz 999 -o {name}.funclat -- ./pool {args}"));
    }
    let files = "a.funclat b.funclat --weight cpu";
    let failed = sandbox.run(&format!("funclat diff {files} --fail-over 100 -o d.json -o d.csv -o d.folded -o d.svg"));
    failed.assert_status(1).assert_says(&["CPU time rose by more than 100%", "run_job > check"]);
    let profile = &serde_json::from_str::<Value>(&sandbox.read("d.json")).unwrap()["profile"];
    let found = causes(profile);
    assert!((300_000..500_000).contains(&change_us(&found, [("cpu", "check")])[0]), "{found:?}");
    let rows = query_csv(&sandbox, "d.csv", r#"select name, noise from t where name in ("check", "parse")"#);
    assert_eq!(
        Value::from(rows),
        serde_json::json!([{"name": "check", "noise": "false"}, {"name": "parse", "noise": "true"}])
    );
    assert_eq!(profile["threads"][0]["name"], "worker");
    assert!(sandbox.read("d.folded").contains("run_job;check ") && sandbox.read("d.svg").contains("<title>check ("));
    sandbox.output("funclat diff b.funclat a.funclat --weight cpu --fail-over 0");

    // The idle workers wait longer too, which is an effect and not a cause.
    let document = diff_json(&sandbox, "a.funclat b.funclat --weight block");
    let found = causes(&document["profile"]);
    assert!(found[0].1.contains(&"commit") && found.iter().all(|cause| !cause.1.contains(&"next_job")), "{found:?}");
}

#[test]
fn a_recording_is_within_noise_of_itself_and_a_gate_with_nothing_to_judge_fails() {
    let (sandbox, _) = recorded_shop();
    let same = sandbox.output("funclat diff shop.funclat shop.funclat --fail-over 0");
    assert_eq!(same.matches("~0%").count(), 12, "{same}");
    sandbox
        .run("funclat diff shop.funclat shop.funclat refund --fail-over 10")
        .assert_status(1)
        .assert_says(&["nothing to judge"]);
    sandbox.run("funclat diff shop.funclat shop.funclat --fail-over nan").assert_refused(2, &["percentage"]);
    sandbox.run("funclat diff shop.funclat shop.funclat -o d.hlog").assert_refused(2, &[".svg"]);
}

#[test]
fn rust_functions_match_without_their_hash_and_instances_are_called_ambiguous() {
    let sandbox = Sandbox::default();
    let symbols = ["a", "b"].map(|build| {
        sandbox.build("instances.rs", Compiler::Gcc, &format!("-Cmetadata={build}"));
        sandbox.trace(&format!("-o {build}.funclat alone generic -- ./instances")).function("instances::alone")["symbol"].clone()
    });
    assert_ne!(symbols[0], symbols[1]);

    let merged = sandbox.run("funclat report a.funclat b.funclat --format json").assert_status(0);
    merged.assert_says(&["instances::generic in instances is ambiguous"]);
    let merged = funclat_tests::Report::parse(&merged.stdout);
    merged.function("instances::alone").assert_calls(20, 0);
    assert_eq!((merged.functions.len(), merged.total("count")), (5, 60));

    sandbox.run("funclat diff a.funclat b.funclat -o d.json").assert_status(0).assert_says(&["Ambiguous"]);
    let document: Value = serde_json::from_str(&sandbox.read("d.json")).unwrap();
    let pooled: Vec<_> =
        document["functions"].as_array().unwrap().iter().filter(|it| it["ambiguous"] == true).collect();
    assert!(pooled.len() == 1 && pooled[0]["before"]["count"] == 20 && pooled[0]["after"]["count"] == 20, "{pooled:?}");
}
