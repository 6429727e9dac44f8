//! Targets in other namespaces and in cgroups, and funclat inside a namespace itself.

use std::path::PathBuf;

use funclat_tests::{Compiler, Process, Sandbox, wait_until};

use crate::targets::start_puppet;

/// Runs a command in new user, pid and mount namespaces, whose root is an overlay of `image/` and holds the system's
/// libraries. Also returns the command's pid as seen from outside.
pub fn start_container(sandbox: &Sandbox, command: &str) -> (Process, u32) {
    sandbox.output("sh -ec 'mkdir -p root layers image/old image/proc image/usr/lib image/usr/bin; cp -a /lib* image'");
    let steps = [
        "mount -t tmpfs layers layers; mkdir layers/upper layers/work",
        "mount -t overlay overlay -o lowerdir=image,upperdir=layers/upper,workdir=layers/work root",
        "for it in /usr/lib/*-linux-gnu /usr/lib/ld-* /usr/lib64; do test ! -e $it || { \
           if test -d $it; then mkdir -p root$it; else touch root$it; fi; mount --rbind $it root$it; }; done",
        "cd root; pivot_root . old",
    ];
    sandbox.write("enter.sh", format!("{}\nexport LD_LIBRARY_PATH=/plugins\nexec {command}", steps.join("\n")));
    let container = sandbox.start("unshare --map-root-user --pid --fork --mount sh -e enter.sh");
    let program = PathBuf::from(command.split(' ').next().unwrap());
    let runs = |pid: u32| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| path == program);
    container.wait_for("its program", |_| container.child().is_some_and(runs));
    let pid = container.child().unwrap();
    (container, pid)
}

#[test]
fn a_container_is_traced_with_named_stacks() {
    let sandbox = Sandbox::with("puppet.c");
    sandbox.output("sh -ec 'mkdir -p image/app; mv puppet image/app'");
    let (container, pid) = start_container(&sandbox, "/app/puppet");
    container.order("work 1");
    for file in ["", "-x /app/puppet", "-x puppet"] {
        let tracer = sandbox.start_trace(&format!("-p {pid} {file} --by pid --hz 999 -o out.folded work compute"));
        container.order("threads 25");
        container.order("compute 50000");
        let traced = tracer.stop();
        assert_eq!(traced.function("work").assert_calls(100, 0).rows("groups")[0].text("key"), pid.to_string());
        assert!(sandbox.read("out.folded").contains(";main;"), "{}", sandbox.read("out.folded"));
    }
}

#[test]
fn a_library_that_a_container_loads_later_is_found_there_by_name_or_path() {
    for name in ["late", "liblate.so", "/plugins/liblate.so"] {
        let sandbox = Sandbox::with("cases/late_library.c");
        sandbox.build("plugin_host.c", Compiler::Gcc, "");
        sandbox.output("sh -ec 'mkdir -p image/plugins; mv liblate.so image/plugins; mv plugin_host image'");
        let (container, pid) = start_container(&sandbox, "/plugin_host");
        container.order("ready");
        let tracer = sandbox.start_trace(&format!("-p {pid} -x {name} late_function"));
        container.order("load");
        container.order("call");
        let traced = tracer.stop();
        traced.function("late_function").assert_calls(100, 0);
        traced.output.assert_says(&["once it is loaded"]);
    }
}

#[test]
fn a_library_that_was_deleted_or_replaced_is_traced_as_it_was_loaded() {
    for change in ["rm liblate.so", "cp liblate.so new; mv new liblate.so"] {
        let sandbox = Sandbox::with("cases/late_library.c");
        sandbox.build("plugin_host.c", Compiler::Gcc, "");
        let host = sandbox.start("./plugin_host");
        host.order("load");
        sandbox.output(&format!("sh -ec '{change}'"));
        for file in ["", "-x late", "-x ./liblate.so"] {
            let tracer = sandbox.start_trace(&format!("-p {} {file} late_function", host.pid()));
            host.order("call");
            tracer.stop().function("late_function").assert_calls(100, 0);
        }
    }
}

#[test]
fn funclat_in_a_pid_namespace_uses_that_namespaces_numbers() {
    let sandbox = Sandbox::with("puppet.c");
    let inside = |line: &str| {
        let output = sandbox.run(&format!("unshare --pid --fork --mount-proc {line}")).assert_status(0);
        (funclat_tests::Report::parse(&sandbox.read("out.json")), output)
    };
    let trace = "funclat -o out.json -o out.folded --hz 999 --by pid";
    let (report, _) = inside(&format!("{trace} -f work compute -- ./puppet threads 5 fork 7 compute 50000"));
    let groups = report.function("work").assert_calls(27, 0).rows("groups");
    assert!(groups.len() == 2 && groups.iter().all(|it| (2..50).contains(&it.text("key").parse().unwrap())));
    assert!(sandbox.read("out.folded").contains("main;"), "{}", sandbox.read("out.folded"));

    // The command runs in a pid namespace of its own, nested inside funclat's.
    let (report, _) = inside(&format!("{trace} -f -x puppet work -- unshare --pid --fork ./puppet threads 5 fork 7"));
    report.function("work").assert_calls(27, 0);

    let hosts_proc = sandbox.run("unshare --pid --fork funclat work -- ./puppet work 1");
    hosts_proc.assert_refused(125, &["/proc", "--mount-proc"]);
}

/// A cgroup with one child cgroup. Dropping it removes both, with any processes in them.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    pub fn new(sandbox: &Sandbox) -> Self {
        let root = sandbox.output("findmnt --noheadings --first-only --types cgroup2 --output TARGET");
        let folder = PathBuf::from(root.trim()).join(sandbox.path("").file_name().unwrap());
        std::fs::create_dir_all(folder.join("below")).expect("cgroups can be made");
        Self(folder)
    }

    pub fn take(&self, path: &str, process: &Process) {
        std::fs::write(self.0.join(path).join("cgroup.procs"), process.pid().to_string()).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = wait_until(|| {
            [self.0.join("below"), self.0.clone()].iter().all(|it| std::fs::remove_dir(it).is_ok() || !it.exists())
        });
    }
}

#[test]
fn a_cgroup_means_its_processes_while_they_are_in_it_or_below() {
    let sandbox = Sandbox::with("puppet.c");
    let cgroup = Cgroup::new(&sandbox);
    let [member, later, bystander] = [(); 3].map(|()| start_puppet(&sandbox));
    cgroup.take("", &member);
    let as_proc_shows = format!("0::/{}", cgroup.0.file_name().unwrap().display());
    let tracer = sandbox.start_trace(&format!("--cgroup {as_proc_shows} work"));
    member.order("threads 250");
    member.order("exec 200");
    member.order("work 4");
    later.order("work 5000");
    cgroup.take("below", &later);
    later.order("work 30");
    cgroup.take("..", &member);
    member.order("work 5000");
    bystander.order("work 5000");
    tracer.stop().function("work").assert_calls(1234, 0);

    sandbox.run("funclat --cgroup /no/such work").assert_refused(1, &["not a cgroup", "/proc/PID/cgroup"]);
    cgroup.take("..", &later);
    sandbox.run(&format!("funclat --cgroup {} work", cgroup.0.display())).assert_refused(1, &["no process", "-x"]);
}

#[test]
fn a_profile_of_a_cgroup_has_its_processes_while_they_are_in_it() {
    let sandbox = Sandbox::with("puppet.c");
    let cgroup = Cgroup::new(&sandbox);
    let [member, later] = [(); 2].map(|()| start_puppet(&sandbox));
    cgroup.take("", &member);
    let funclat =
        sandbox.start(&format!("funclat profile wall --hz 999 -o run.folded --cgroup {}", cgroup.0.display()));
    funclat.wait_until_tracing();
    cgroup.take("below", &later);
    later.order("nap 100000");
    member.order("work 1");
    cgroup.take("..", &member);
    member.order("compute 100000");
    funclat.signal(libc::SIGINT);
    funclat.wait().assert_status(0).assert_says(&[&format!("funclat --cgroup {}", cgroup.0.display())]);
    let stacks = sandbox.folded("run.folded");
    assert!(stacks.through(&["main", "nap"]).total_ns() >= 90_000_000, "{stacks}");
    stacks.assert_share(&["compute"], ..=0.0);
}
