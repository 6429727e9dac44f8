//! The report's first and last words, and `report --call`.

use funclat_tests::{Finished, Row, Sandbox};

use super::{causes, names};

/// The report's paragraph after its heading, on one line.
fn verdict(output: &Finished) -> String {
    output.stdout.split("\n\n").nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The command that the report closes with.
#[track_caller]
fn next_command(output: &Finished) -> &str {
    let (_, rest) = output.stdout.rsplit_once("\nNext, ").unwrap_or_else(|| panic!("no next command in {output}"));
    rest.lines().nth(1).unwrap().trim()
}

#[test]
fn the_suggested_command_leads_to_a_verdict_that_names_the_root_cause() {
    let sandbox = Sandbox::with("stacks/lock_chain.c");
    let first = sandbox.run("funclat commit -- ./lock_chain sleep 100").assert_status(0);
    assert!(verdict(&first).starts_with("A typical call of commit took "), "{first}");
    assert_eq!(next_command(&first), "funclat commit --off-cpu -- ./lock_chain sleep 100");

    let second = sandbox.run(next_command(&first)).assert_status(0);
    for phrase in ["time was spent waiting for a lock in commit at lock_chain.c:", "behind thread flusher (pid "] {
        assert!(verdict(&second).contains(phrase), "{second}");
    }
    assert!(verdict(&second).contains("which was asleep in write_journal at lock_chain.c:"), "{second}");
    assert!(!second.stdout.contains("Next, "), "{second}");
}

/// Only the last call sleeps, so its sleep would come first by its excess over a typical call.
#[test]
fn a_range_that_has_the_typical_calls_ranks_its_causes_by_their_time() {
    let sandbox = Sandbox::with("stacks/one_call.c");
    let traced = sandbox.trace("--off-cpu --range 0.. -x ./one_call request -- ./one_call busy");
    let causes = causes(traced.function("request"));
    let rank = |state: &str| causes.iter().position(|cause| cause["state"] == state).expect(state);
    assert!(rank("cpu") < rank("sleep"), "{}", traced.output);
}

#[test]
fn one_call_is_a_timeline_of_where_it_ran_and_waited() {
    let sandbox = Sandbox::with("stacks/one_call.c");
    // At real-time priority nothing comes between the three steps.
    let line = "funclat --off-cpu --hz 499 -o run.funclat -x ./one_call request -- chrt --rr 1 ./one_call";
    let traced = sandbox.run(line).assert_status(0);
    assert_eq!(next_command(&traced), "funclat report run.funclat --call 1");
    let text = sandbox.output(next_command(&traced));
    let place = |part: &str| text.find(part).unwrap_or_else(|| panic!("no {part} in {text}"));
    assert!(
        ["This call of request took", "request > parse", "asleep", "request > fetch", "request > render"]
            .map(place)
            .is_sorted()
    );

    let call = Row::parse(&sandbox.output("funclat report run.funclat --call 1 --format json"));
    let steps = call.rows("steps");
    assert_eq!(steps.iter().map(|step| step.number("duration_ns")).sum::<u64>(), call.number("latency_ns"));
    let on_cpu_ns: u64 = steps.iter().filter(|it| it["state"] == "cpu").map(|it| it.number("duration_ns")).sum();
    assert!(call["arguments"][0] == 4 && on_cpu_ns >= 80_000_000, "{}", call.brief());
    assert!(on_cpu_ns.abs_diff(call.number("on_cpu_ns")) < 1_000_000, "{}", call.brief());
    let sleep = steps.iter().find(|step| step["state"] == "sleep").unwrap();
    // The timer is set before the thread leaves its CPU, so the wait can be a little under 150 ms. It ends no earlier.
    let end_ns = sleep.number("offset_ns") + sleep.number("duration_ns");
    assert!(end_ns >= 190_000_000 && names(sleep).contains("request fetch"), "{}", sleep.brief());
    let waits = steps.iter().filter(|step| step["state"] != "cpu" && step["state"] != "runqueue");
    assert_eq!(waits.map(|step| step.number("duration_ns")).sum::<u64>(), call.number("blocked_ns"));

    for (options, phrase) in
        [("--call 99", "give --call a number"), ("--call 0", "--call"), ("--call 1 --format csv", "JSON")]
    {
        sandbox.run(&format!("funclat report run.funclat {options}")).assert_refused(2, &[phrase]);
    }
}
