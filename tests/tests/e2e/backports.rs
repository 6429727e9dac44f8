//! A kernel is judged by what it offers. Here the running kernel gives an old number, as one with backports does.

use funclat_tests::{Report, Row, Sandbox};

/// `setarch` makes `uname` say 2.6, and the mount makes `/proc` say what RHEL 9 does.
fn under_old_number(sandbox: &Sandbox, args: &str) -> String {
    sandbox.write("release", "5.14.0-570.12.1.el9_6.x86_64\n");
    let line = format!("mount --bind release /proc/sys/kernel/osrelease; exec setarch --uname-2.6 funclat {args}");
    sandbox.output(&format!("unshare --mount sh -ec '{line}'"))
}

fn finding(doctor: &str, name: &str) -> Row {
    Row::parse(doctor).rows("findings").into_iter().find(|it| it.text("name") == name).expect("the doctor checks it")
}

#[test]
fn an_old_number_stops_no_feature() {
    let sandbox = Sandbox::with("puppet.c");
    let options = "-o out.json -o out.folded --off-cpu --by title";
    under_old_number(&sandbox, &format!("{options} work nap -- ./puppet threads 25 nap 20000"));
    Report::parse(&sandbox.read("out.json")).function("work").assert_calls(100, 0);
    assert!(sandbox.read("out.folded").contains("main;"), "{}", sandbox.read("out.folded"));

    let [old, own] =
        [under_old_number(&sandbox, "doctor --format json"), sandbox.output("funclat doctor --format json")];
    assert_eq!(finding(&old, "kernel").text("status"), "ok");
    for name in ["probes", "attaching", "CPU stacks", "--off-cpu", "funclat stacks"] {
        assert_eq!(finding(&old, name).text("status"), finding(&own, name).text("status"), "{name}");
    }
}

#[test]
fn the_system_call_of_uretprobes_under_an_old_number_is_taken_to_lack_its_fix() {
    let sandbox = Sandbox::with("puppet.c");
    let has_system_call = std::fs::read_to_string("/proc/kallsyms").unwrap().contains("sys_uretprobe");
    let status = if has_system_call { "limited" } else { "ok" };
    assert_eq!(finding(&under_old_number(&sandbox, "doctor --format json"), "uretprobes").text("status"), status);
    let listing = under_old_number(&sandbox, "list --exit uretprobe work -- ./puppet");
    assert_eq!(listing.contains("CVE-2025-21834"), has_system_call, "{listing}");
}
