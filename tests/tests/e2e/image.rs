//! The OCI image, and the manual's ways to run it. `cargo xtask dist --check` builds the image and runs these.

use std::path::Path;

use funclat_tests::{ApiServer, Containerd, Podman, Report, Sandbox};
use serde_json::{Value, json};

const IMAGE: &str = concat!("localhost/funclat:", env!("CARGO_PKG_VERSION"));

const HIERARCHY: &str = "--volume /sys/fs/cgroup:/host/sys/fs/cgroup:ro";

fn archive() -> String {
    std::env::var("FUNCLAT_IMAGE").expect("`cargo xtask dist --check` gives the image's path")
}

fn project_file(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name)).unwrap()
}

#[test]
#[ignore = "needs the image"]
fn the_image_traces_another_container_with_the_manuals_options() {
    let sandbox = Sandbox::default();
    let (podman, name) = (Podman::new(&sandbox, &[]), sandbox.unique_name());
    podman.output(&format!("load --quiet --input {}", archive()));
    assert!(project_file("docs/containers.md").contains(&format!("--privileged --pid host {HIERARCHY}")));
    let isolation = podman.isolation("");
    podman.start(&name, &format!("{isolation} localhost/test"));
    let puppet = podman.puppet(&name);
    for cgroups in ["host", "private"] {
        let options = format!("--rm --pull never --privileged --pid host --cgroupns {cgroups} {HIERARCHY} {isolation}");
        let args = format!("--container {name} --by container --off-cpu --format json work nap");
        let tracer = sandbox.start(&podman.line(&format!("run {options} {IMAGE} {args}")));
        tracer.wait_until_tracing();
        puppet.order("threads 25");
        puppet.order("nap 20000");
        tracer.signal(libc::SIGINT);
        let output = tracer.wait().assert_status(0);
        let groups = Report::parse(&output.stdout).function("work").assert_calls(100, 0).rows("groups");
        assert_eq!(groups[0].text("key"), name);
        output.assert_says(&["nanosleep"]);
    }
}

#[test]
#[ignore = "needs the image"]
fn containerd_imports_and_runs_the_image() {
    let sandbox = Sandbox::default();
    let containerd = Containerd::start(&sandbox);
    sandbox.output(&containerd.line(&format!("images import {}", archive())));
    let version = sandbox.output(&containerd.line(&format!("run --rm --cgroup '' {IMAGE} version funclat --version")));
    assert_eq!(version.trim(), concat!("funclat ", env!("CARGO_PKG_VERSION")));
}

#[test]
#[ignore = "needs a Kubernetes API server"]
fn an_api_server_takes_the_daemonset_and_the_manuals_debug_command() {
    let sandbox = Sandbox::default();
    let (server, manifest) = (ApiServer::start(&sandbox), project_file("packaging/daemonset.yaml"));
    let page = project_file("docs/containers.md");
    assert!(page.contains(&manifest[manifest.find("apiVersion").unwrap()..]), "the manual has another DaemonSet");
    sandbox.write("misspelt.yaml", manifest.replace("hostPID", "hostPid"));
    server
        .kubectl("create --validate=strict --filename misspelt.yaml")
        .assert_status(1)
        .assert_says(&["unknown field"]);
    sandbox.write("daemonset.yaml", manifest);
    let created = server.kubectl("create --validate=strict --filename daemonset.yaml --output json").assert_status(0);
    let created: Value = serde_json::from_str(&created.stdout).unwrap();

    sandbox.write("node.json", json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}).to_string());
    server.kubectl("create --filename node.json").assert_status(0);
    let page = page.replace("\\\n", "");
    let debug = page.lines().find_map(|line| line.strip_prefix("kubectl debug ")).expect("the manual has the command");
    // No node runs the pod, so there is nothing to attach to.
    server.kubectl(&format!("debug --attach=false {}", debug.replace("NODE", "node"))).assert_status(0);
    let pods: Value = serde_json::from_str(&server.kubectl("get pods --output json").assert_status(0).stdout).unwrap();

    for (pod, words, skipped) in
        [(&created["spec"]["template"]["spec"], "args", 0), (&pods["items"][0]["spec"], "command", 1)]
    {
        let container = &pod["containers"][0];
        assert_eq!([&pod["hostPID"], &container["securityContext"]["privileged"]], [true, true], "{pod}");
        let words = container[words].as_array().unwrap().iter().skip(skipped).map(|word| word.as_str().unwrap());
        let line = shlex::try_join(words).unwrap().replace("postgres", &sandbox.unique_name());
        // The options are right if funclat gets as far as looking for the container, of which there is none.
        sandbox.run(&format!("funclat {line}")).assert_refused(1, &["on this host"]);
    }
}
