//! Patterns as people paste them, from the real output of other tools.

use funclat_tests::{Compiler, Sandbox};

use crate::patterns::assert_selects;

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

#[test]
fn an_offset_or_empty_parentheses_leave_the_function() {
    let sandbox = Sandbox::with("names/store.cpp");
    let get_impl = &["store::Table::GetImpl(int)"];
    let cases: &[(&str, &[&str])] = &[
        ("store::Table::GetImpl+0x1a", get_impl),
        ("'store::Table::GetImpl(int)+26'", get_impl),
        ("'./store(_ZN5store5Table7GetImplEi+0x1a) [0x55d0c0de]'", get_impl),
        ("'GetImpl()'", get_impl),
        ("'Cache::Get()'", &["store::Cache<int>::Get(int)", "store::Cache<double>::Get(double)"]),
        ("'size()'", &["store::Table::size()"]),
    ];
    assert_selects(&sandbox, "store", cases);
    sandbox.run("funclat list -x store GetImpl+0x1a").assert_says(&["+0x1a is ignored"]);
    let point = sandbox.run("funclat list -x store --from GetImpl+0x1a --to MultiGet");
    point.assert_refused(2, &["offset into a function", "FILE:LINE"]);
    sandbox.run("funclat list -x store '#1  0x00007f1c in ?? ()'").assert_refused(2, &["has no name"]);
}

#[test]
fn each_line_of_gdbs_backtrace_selects_its_function() {
    for flags in ["", "-g"] {
        let sandbox = Sandbox::default();
        sandbox.build("names/store.cpp", Compiler::Gcc, flags);
        let output = sandbox.output("gdb -nx -batch -ex 'break hidden' -ex run -ex backtrace ./store");
        let frames: Vec<_> = output.lines().filter(|line| line.starts_with('#')).map(quoted).collect();
        assert_eq!(
            sandbox.list(&format!("-x store {}", frames.join(" "))).names(),
            ["(anonymous namespace)::hidden(int)", "main"]
        );
    }
}

#[test]
fn a_rust_name_with_its_hash_selects_that_instance() {
    let sandbox = Sandbox::with("names/engine.rs");
    for function in sandbox.list("-x lib.so '*handle_pending_applies*' Countdown::next").functions {
        let symbol = function.text("symbol");
        // perf and bpftrace demangle it as C++, which leaves Rust's escapes.
        for style in ["rust", "gnu-v3"] {
            let name = sandbox.output(&format!("c++filt --format {style} {}", quoted(symbol)));
            assert!(name.contains("::h"), "{name}");
            let listed = sandbox.list(&format!("-x lib.so {}", quoted(&format!("  12: {name}"))));
            assert_eq!(listed.functions.iter().map(|it| it.text("symbol")).collect::<Vec<_>>(), [symbol], "for {name}");
        }
    }
    let stale = sandbox.run("funclat list -x lib.so engine::Peer::handle_pending_applies::h0123456789abcdef");
    stale.assert_refused(1, &["the hash is not that of this build", "engine::Peer<T>::handle_pending_applies"]);
}

#[test]
fn each_line_of_a_go_panic_selects_its_function_or_is_known_for_a_source_line() {
    let sandbox = Sandbox::with("names/panics.go");
    let panic = sandbox.run("./panics").stderr;
    let lines: Vec<_> = panic.lines().skip_while(|line| !line.starts_with("goroutine ")).skip(1).collect();
    let (sources, frames): (Vec<&str>, Vec<&str>) = lines.iter().partition(|line| line.starts_with('\t'));
    assert!(frames.len() == 4 && frames[0].contains("[...]"), "{panic}");
    for (frame, end) in frames.into_iter().zip([").Put", "]", "main.(*Server).Serve", "main.main"]) {
        let listed = sandbox.list(&format!("-x panics {}", quoted(frame)));
        assert!(!listed.names().is_empty() && listed.names().iter().all(|it| it.ends_with(end)), "for {frame}");
    }
    let source = sandbox.run(&format!("funclat list -x panics {}", quoted(sources[0])));
    source.assert_refused(2, &["panics.go:9 is a source line"]);
}
