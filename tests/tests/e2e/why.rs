//! `--why`: planted causes at the end of a path of calls, and those of real servers.

use funclat_tests::{CallTree, Row, Sandbox, Terminal, Traced, for_seeds, redis_prefix, wait_until};

use crate::async_calls::position;

const SOURCE: &str = "stacks/deep_calls.cpp";

/// Follows the fixture's slow calls until the search ends the trace.
fn follow(sandbox: &Sandbox, way: &str, options: &str) -> Traced {
    let target = sandbox.start(&format!("./deep_calls {way}"));
    let traced = sandbox.trace(&format!("-p {} -x ./deep_calls {options} serve", target.pid()));
    assert!(!target.has_ended());
    traced
}

/// Checks the path to the main cause, and returns the last callee on it.
#[track_caller]
fn assert_cause(traced: &Traced, path: &[&str]) -> Row {
    assert_eq!(traced.functions[0]["why"]["cause"], serde_json::json!(path), "{}", traced.output);
    let below =
        |row: Row, name: &&str| row.rows("callees").into_iter().find(|it| it.text("name") == *name).unwrap_or(row);
    path[1..].iter().fold(traced.functions[0].clone(), below)
}

#[test]
fn a_callee_that_is_called_more_often_is_found_behind_a_pointer_and_in_inlined_code() {
    let sandbox = Sandbox::default();
    sandbox.build(SOURCE, funclat_tests::Compiler::Gcc, "-g");
    let traced = follow(&sandbox, "often", "--why --callees -o run.funclat");
    let page = assert_cause(&traced, &["serve", "scan", "read_page"]);
    assert_eq!([page.text("finding"), page.text("inlined_in")], ["more_often", "each_page"]);
    assert_eq!(page["call_sites"][0], position(SOURCE, "The pages."));
    // The same function's calls from elsewhere are not among these.
    assert_eq!(page.number("typical/count"), page.number("typical/calls"));
    assert_eq!((page.number("slow/count") - page.number("slow/calls")) % 40, 0);
    let serve = traced.function("serve");
    assert_eq!(serve.number("entered"), serve.number("count") + serve.number("in_flight"));
    traced.output.assert_says(&["level 1: scan has", "It is called more often"]);

    let tree = |report: &str| report.split_once("Below serve").unwrap().1.to_owned();
    assert_eq!(tree(&sandbox.output("funclat report run.funclat")), tree(&traced.output.stdout));
}

#[test]
fn a_search_goes_through_exceptions_and_recursion_and_stops_at_its_depth() {
    let sandbox = Sandbox::with(SOURCE);
    let thrown = follow(&sandbox, "throw", "--why=2");
    assert_eq!(assert_cause(&thrown, &["serve", "scan", "give_up"]).text("finding"), "too_deep");
    thrown.output.assert_says(&["to go deeper", "--why=12"]);

    let recursed = follow(&sandbox, "recursion", "--why --budget 20");
    assert_cause(&recursed, &["serve", "scan", "descend", "descend", "descend", "usleep"]);
    recursed.output.assert_says(&["asleep"]);
}

#[test]
fn a_loop_of_short_calls_loses_its_probes_and_is_left_to_the_samples() {
    let traced = follow(&Sandbox::with(SOURCE), "hot", "--why");
    let scan = assert_cause(&traced, &["serve", "scan", "(self)"]);
    assert!(scan.rows("callees").iter().all(|it| it.number("count") < 10 * it.number("calls")), "{}", traced.output);
}

#[test]
fn random_call_trees_have_their_planted_cause_named() {
    for_seeds(2, |rng| {
        let (sandbox, tree) = (Sandbox::default(), CallTree::new(rng, 5, true));
        let target = tree.start(&sandbox);
        let traced = sandbox.trace(&format!("-p {} -x ./tree --why request", target.pid()));
        assert!(tree.is_explained_by(traced.function("request")), "{:?} in {}", tree.cause, traced.output);
    });
}

#[test]
fn calls_that_are_all_alike_have_no_cause() {
    let traced = Sandbox::with("puppet.c").trace("-x ./puppet --why work -- ./puppet work 1000");
    assert!(traced.function("work")["why"]["cause"].is_null(), "{}", traced.output);
}

#[test]
fn the_command_that_stalls_redis_is_named() {
    let (sandbox, prefix) = (Sandbox::default(), redis_prefix());
    sandbox.copy(prefix.join("bin/redis-server"), "redis-server");
    let options = "--port 0 --unixsocket redis.sock --save '' --enable-debug-command yes";
    let server = sandbox.start(&format!("env LD_LIBRARY_PATH={}/lib ./redis-server {options}", prefix.display()));
    assert!(wait_until(|| sandbox.path("redis.sock").exists()));
    sandbox.output("redis-cli -s redis.sock debug populate 100000");
    let _clients = ["-i 0.001 get key:1", "-i 0.05 keys none*"]
        .map(|it| sandbox.start(&format!("redis-cli -s redis.sock -r -1 {it}")));
    let traced = sandbox.trace(&format!("-p {} -x ./redis-server --why processCommand", server.pid()));
    let cause = traced.functions[0]["why"]["cause"].to_string();
    assert!(cause.contains(r#""call","keysCommand""#), "{}", traced.output);
}

#[test]
fn the_screen_shows_the_tree_as_it_grows() {
    let sandbox = Sandbox::with(SOURCE);
    let target = sandbox.start("./deep_calls often");
    let terminal = Terminal::open(&sandbox, (120, 40));
    terminal.enter(&format!("funclat -p {} -x ./deep_calls --why serve", target.pid())).wait_for("5 callees");
    terminal.press("5").wait_until("the tree", |screen| screen.contains("   read_page") && screen.contains("  scan"));
    terminal.press("q").wait_for("Below serve");
}

#[test]
fn what_has_no_calls_to_probe_is_refused() {
    let sandbox = Sandbox::with("futures/shapes.rs");
    sandbox.run("funclat -x ./shapes --why descend -- ./shapes calls").assert_refused(2, &["--why probes"]);
    sandbox.run("funclat -x ./shapes --why --exit uretprobe main").assert_refused(2, &["leave out --exit"]);
    sandbox.run("funclat -x ./shapes --why=0 main").assert_refused(2, &["1..=12"]);
}
