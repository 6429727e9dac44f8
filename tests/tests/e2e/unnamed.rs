//! `FILE+0xADDRESS` selects a function that has no name, and nothing that is not a function's start.

use funclat_tests::{Compiler, Sandbox};

/// The pattern for a symbol of `named`, in `file`.
fn pattern(sandbox: &Sandbox, file: &str, symbol: &str, inside: u64) -> String {
    let symbols = sandbox.output("nm named");
    let line = symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).expect("the symbol is there");
    format!("{file}+{:#x}", u64::from_str_radix(&line[..16], 16).unwrap() + inside)
}

#[test]
fn a_frame_without_a_name_is_a_pattern_for_its_function() {
    for flags in ["", "-no-pie"] {
        let sandbox = Sandbox::default();
        sandbox.build("names/unnamed.c", Compiler::Gcc, flags);
        let checked = pattern(&sandbox, "unnamed", "checked", 0);
        let traced = sandbox.trace(&format!("--hz 999 -o run.folded -o run.funclat {checked} -- ./unnamed"));
        assert_eq!(traced.function(&checked).assert_calls(100, 0).text("kind"), "function");
        assert!(sandbox.read("run.folded").contains(&format!("main;{checked}")), "{}", sandbox.read("run.folded"));
        sandbox.run(&format!("funclat report run.funclat {checked}")).assert_status(0).assert_says(&[&checked]);

        let address = checked.trim_start_matches("unnamed");
        let spellings = [
            checked.clone(),
            format!("./{checked}"),
            format!("-x unnamed 'unnamed{}'", address.to_uppercase().replace("+0X", " + 0x00")),
            format!("'./unnamed({address}) [0x55d0c0de]'"),
        ];
        for spelling in spellings {
            assert_eq!(sandbox.list(&spelling).names(), [&checked], "for {spelling}");
        }
        assert_eq!(sandbox.list(&format!("named{address}")).names(), ["checked"]);
        assert_eq!(sandbox.list(&format!("-x unnamed main {checked} --exclude {checked}")).names(), ["main"]);
        let span = sandbox.trace(&format!("--from {checked} --to {checked}%return -- ./unnamed"));
        span.functions[0].assert_calls(100, 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn calls_that_enter_by_a_jump_or_pass_a_cold_part_are_counted() {
    let sandbox = Sandbox::with("names/unnamed.c");
    for (symbol, calls) in [("target", 200), ("leaf", 100), ("neighbour", 100)] {
        let name = pattern(&sandbox, "unnamed", symbol, 0);
        sandbox.trace(&format!("{name} -- ./unnamed")).function(&name).assert_calls(calls, 0);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_address_that_starts_no_function_is_refused_with_the_one_that_does() {
    let sandbox = Sandbox::with("names/unnamed.c");
    let at = |symbol, inside| pattern(&sandbox, "unnamed", symbol, inside);
    let stubs = sandbox.output("objdump --section-headers --section .plt named");
    let stubs = stubs.lines().find(|line| line.contains(".plt")).and_then(|line| line.split_whitespace().nth(3));
    let cases = [
        (at("checked", 1), format!("not its start; give {}", at("checked", 0))),
        (at("checked.cold", 0), format!("cold part of {}", at("checked", 0))),
        (at("leaf_cold", 0), format!("cold part of {}", at("leaf", 0))),
        (at("table", 0), "may be data".to_owned()),
        (at("main", 5), "0x5 bytes into main".to_owned()),
        (at("sink", 0), "outside the code".to_owned()),
        (at("_start", 0), "entry point".to_owned()),
        (format!("unnamed+0x{}", stubs.unwrap()), "a stub".to_owned()),
        ("unnamed+0xffffffffffffffff".to_owned(), "outside the code".to_owned()),
        ("libnosuch.so.1+0x1000".to_owned(), "give its path".to_owned()),
    ];
    for (pattern, reason) in cases {
        sandbox.run(&format!("funclat {pattern} -- ./unnamed")).assert_refused(125, &[&reason]);
    }
}

#[test]
fn an_address_is_refused_where_two_builds_have_the_files_name() {
    let sandbox = Sandbox::default();
    for (folder, flags) in [("old", "-O1"), ("new", "")] {
        sandbox.build("names/unnamed.c", Compiler::Gcc, flags);
        sandbox.output(&format!("install -D unnamed {folder}/unnamed"));
    }
    let checked = pattern(&sandbox, "unnamed", "checked", 0);
    sandbox.run(&format!("funclat list -x old/unnamed -x new/unnamed {checked}")).assert_refused(1, &["another build"]);
}
