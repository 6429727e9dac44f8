//! `-n`. Every name has the sandbox's in it, so that it matches only this test's processes.

use funclat_tests::{Process, Sandbox};

fn start_as(sandbox: &Sandbox, name: &str) -> Process {
    if !sandbox.path(name).exists() {
        sandbox.output(&format!("ln puppet {name}"));
    }
    let puppet = sandbox.start(&format!("./{name}"));
    puppet.order("work 7");
    puppet
}

#[test]
fn a_name_means_each_process_that_has_exactly_that_name_now() {
    let sandbox = Sandbox::with("puppet.c");
    let name = sandbox.unique_name();
    let [first, second, zombie, longer] = [&name, &name, &name, &format!("{name}2")].map(|it| start_as(&sandbox, it));
    zombie.send("exit 0");
    zombie.wait_for("its end", Process::has_ended);
    assert_eq!(sandbox.output(&format!("funclat stacks -n {name} --format json")).lines().count(), 2);
    let tracer = sandbox.start_trace(&format!("-n ' {name}' --by pid work"));
    first.order("threads 25");
    second.order("work 20");
    longer.order("work 5000");
    start_as(&sandbox, &name);
    drop((first, second));
    assert_eq!(tracer.finish().function("work").assert_calls(120, 0).rows("groups").len(), 2);

    sandbox.run(&format!("funclat -n {name} work")).assert_refused(1, &["have exited"]);
    let near = [format!("{}2", name.to_uppercase()), format!("/usr/bin/{name}2")];
    for typed in near {
        sandbox.run(&format!("funclat -n {typed} work")).assert_refused(1, &["near names", &format!("{name}2")]);
    }
    sandbox.run(&format!("funclat -n {} work", longer.pid())).assert_refused(1, &["with -p"]);
    sandbox.run("funclat -n '' work").assert_refused(2, &["empty"]);
    sandbox
        .run(&format!("funclat profile -d 0.1 -n {name}2"))
        .assert_status(0)
        .assert_says(&[&longer.pid().to_string()]);
}

#[test]
fn a_name_that_the_kernel_has_cut_can_be_given_in_full() {
    let sandbox = Sandbox::with("puppet.c");
    let names = ["-server-one", "-server-two"].map(|end| sandbox.unique_name() + end);
    let puppets = names.each_ref().map(|name| start_as(&sandbox, name));
    let tracers = [&*names[0], &names[0][..15]].map(|name| sandbox.start_trace(&format!("-n {name} work")));
    puppets[0].order("work 100");
    puppets[1].order("work 20");
    for (tracer, calls) in tracers.into_iter().zip([100, 120]) {
        tracer.stop().function("work").assert_calls(calls, 0);
    }
}
