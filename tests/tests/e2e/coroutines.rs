//! C++20 coroutines, as gcc and clang compile them.

use funclat_tests::{Compiler, Sandbox};

use crate::async_calls::{await_at, position};
use crate::values::assert_groups;

const SOURCE: &str = "futures/coroutines.cpp";

fn count_calls(compiler: Compiler, flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.build(SOURCE, compiler, flags);
    let traced = sandbox.trace("-x ./coroutines fetch_rows read_page scan serve -- ./coroutines");
    assert_eq!((traced.functions.len(), traced.skipped.len()), (4, 0), "{flags}: {:?}", traced.skipped);
    assert_eq!(traced.json["losses"]["causes"].to_string(), "{}");
    let fetch = traced.function("fetch_rows").assert_calls(100, 10);
    assert_eq!((fetch.text("kind"), fetch.number("cancelled"), fetch.number("polls")), ("async", 10, 300), "{flags}");
    assert!(fetch.number("min_ns") >= 4_000_000);
    for (text, cancelled) in [("The first.", 10), ("The second.", 0)] {
        let point = await_at(fetch, &position(SOURCE, text));
        assert_eq!((point.number("count"), point.number("cancelled")), (100, cancelled), "{flags}");
    }
    let queued = await_at(traced.function("read_page").assert_calls(60, 0), &position(SOURCE, "// Queued."));
    assert_eq!((queued.number("count"), queued.text("on")), (30, "Queued"), "{flags}");
    traced.function("scan").assert_calls(15, 0);
    traced.function("serve").assert_calls(20, 0);
    sandbox
}

#[test]
fn a_call_of_gccs_lasts_until_its_final_suspension() {
    count_calls(Compiler::Gcc, "-O0");
    group_and_resume(&count_calls(Compiler::Gcc, ""), "'*fetch_rows*.actor*'");
}

#[test]
fn a_call_of_clangs_lasts_until_its_final_suspension() {
    count_calls(Compiler::Clang, "-O0");
    group_and_resume(&count_calls(Compiler::Clang, ""), "_Z10fetch_rowsi.resume");
}

fn group_and_resume(sandbox: &Sandbox, resume: &str) {
    let traced = sandbox.trace("-x ./coroutines --by count fetch_rows -- ./coroutines");
    assert_groups(traced.function("fetch_rows"), &[("0", 50), ("1", 50)]);
    sandbox.trace(&format!("-x ./coroutines {resume} -- ./coroutines")).output.assert_says(&["times each poll"]);
}
