//! A pattern that matches nothing says why.

use funclat_tests::{Compiler, Sandbox};

#[test]
fn each_reason_is_given_with_the_next_step() {
    let sandbox = Sandbox::default();
    sandbox.build("names/store.cpp", Compiler::Gcc, "-g");
    sandbox.output("strip -o bare store");
    let cases: [(&str, &[&str]); 11] = [
        ("store MultiGte", &["near names", "store::Table::MultiGet"]),
        ("store multiget", &["near names", "store::Table::MultiGet"]),
        ("store Cache::GetImpl", &["near names", "store::Table::GetImpl(int)"]),
        ("store 'parse(float)'", &["near names", "parse(double)"]),
        ("store pending", &["names that contain 'pending'", "'*pending*'", "apply_pending"]),
        ("store puts", &["only imports puts", "libc.so.6 defines it", "-x"]),
        ("store global_counter", &["a variable"]),
        ("store 'GetImpl|MultiGet'", &["add -r"]),
        ("store xyzzy", &["no name is like it", "funclat list"]),
        ("store GetImpl xyzzy", &["no function matches 'xyzzy' in store"]),
        ("bare GetImpl", &["bare is stripped", "/usr/lib/debug/.build-id/"]),
    ];
    for (args, phrases) in cases {
        sandbox.run(&format!("funclat list -x {args}")).assert_refused(1, phrases);
    }
    sandbox.run("funclat list -x store Get --exclude '*'").assert_refused(1, &["--exclude leaves out every match"]);
    sandbox.run("funclat list -x store Get --exclude Put").assert_status(0).assert_says(&["leaves nothing out"]);
}

#[test]
fn the_likeliest_cause_comes_first_and_libraries_that_nobody_named_are_not_listed() {
    let sandbox = Sandbox::with("names/store.cpp");
    sandbox.output("strip -o bare store");
    let cases = [
        ("MultiGte -- ./store", "near names"),
        ("xyzzy -- ./store", "if it was inlined"),
        ("'GetImpl|MultiGet' -- ./store", "add -r"),
        ("0x55d0a1 -- ./store", "FILE+0xADDRESS"),
        // The libraries have many names that contain this word, and some that are near it.
        ("alloc -- ./bare", "bare is stripped"),
        ("pthread_mutex_lokc -- ./bare", "near names"),
    ];
    for (args, cause) in cases {
        let output = sandbox.run(&format!("funclat list {args}")).assert_status(1);
        let lines: Vec<_> = output.stderr.lines().collect();
        assert!(lines[0].ends_with("libraries that it loads") && lines[1].contains(cause), "{output}");
        assert_eq!(output.stderr.contains("/usr/lib/debug"), args.ends_with("bare"), "{output}");
        assert!(!output.stderr.contains("libstdc++"), "{output}");
    }
}
