//! `--container`, `--pod` and `--by container`, under real runtimes. Every name has the sandbox's in it, since funclat
//! sees all the containers of the host.

use funclat_tests::{Compiler, Containerd, Podman, Sandbox, Traced, Tracer};

const UID: &str = "7c9e6679-7425-40de-944b-e07fc1f90ae7";

fn groups(traced: &Traced) -> Vec<(String, u64)> {
    let groups = traced.function("work").rows("groups");
    let mut groups: Vec<_> = groups.iter().map(|group| (group.text("key").to_owned(), group.number("count"))).collect();
    groups.sort();
    groups
}

#[track_caller]
fn wait_for_note(tracer: &Tracer, note: &str, times: usize) {
    tracer.process.wait_for(note, |process| process.stderr().matches(note).count() >= times);
}

/// The target of a trace that sees no call.
#[track_caller]
fn target(sandbox: &Sandbox, args: &str) -> String {
    sandbox.start_trace(&format!("--hz 0 {args} work")).stop().json.text("target").to_owned()
}

#[test]
fn a_container_is_found_by_name_or_id_and_only_its_calls_count() {
    let sandbox = Sandbox::default();
    let (podman, name) = (Podman::new(&sandbox, &[]), sandbox.unique_name());
    let [db, replica] = ["db", "db-replica"].map(|it| format!("{name}-{it}"));
    let options = format!("{} localhost/test", podman.isolation(""));
    let id = podman.start(&db, &options);
    podman.start("before", &options);
    podman.output(&format!("rename before {replica}"));

    let tracer = sandbox.start_trace(&format!("--container {db} work"));
    podman.work(&db, 100);
    podman.work(&replica, 7);
    let traced = tracer.stop();
    traced.function("work").assert_calls(100, 0);
    assert_eq!(traced.json.text("target"), format!("container {db}"));
    for (typed, found) in [(&id[..12], &db), (&format!("cri-o://{id}"), &db), (&format!("' /{db}-r'"), &replica)] {
        assert_eq!(target(&sandbox, &format!("--container {typed}")), format!("container {found}"));
    }
    sandbox.run(&format!("funclat --container {name} work")).assert_refused(2, &["any of", &id[..12], &replica]);
    sandbox.run(&format!("funclat --container {name}-bd work")).assert_refused(1, &["no running container", &db]);
    sandbox.run("funclat --container '' work").assert_refused(2, &["empty"]);
    sandbox.run(&format!("funclat --container {db} -p 1 work")).assert_refused(2, &["cannot be used with"]);
    let profile = sandbox.run(&format!("funclat profile wall -d 0.1 --container {db}")).assert_status(0);
    profile.assert_says(&[&format!("container {db}")]);
}

#[test]
fn containers_of_one_image_share_a_row_and_are_told_apart_by_a_key() {
    let sandbox = Sandbox::default();
    let (podman, pod) = (Podman::new(&sandbox, &[]), sandbox.unique_name());
    let [first, second, outside] = ["first", "second", "outside"].map(|it| format!("{pod}-{it}"));
    podman.create_pod(&pod);
    podman.start(&first, &format!("--pod {pod} localhost/test"));
    podman.start(&second, &format!("--pod {pod} localhost/test"));
    podman.start(&outside, &format!("{} localhost/test", podman.isolation("")));
    let puppets = [&first, &second, &outside].map(|container| podman.puppet(container));
    let lower = podman.output("image inspect --format {{.GraphDriver.Data.UpperDir}} localhost/test");
    let on_host = sandbox.start(&format!("{lower}/puppet"));
    on_host.order("nap 1");

    let tracers = [format!("--pod {pod}"), format!("-x {lower}/puppet")];
    let [of_pod, of_file] = tracers.map(|target| sandbox.start_trace(&format!("{target} --by container work")));
    for (puppet, calls) in puppets.iter().chain([&on_host]).zip([10, 20, 30, 40]) {
        puppet.order(&format!("work {calls}"));
    }
    // This process has exited before funclat hears of it.
    podman.work(&second, 5);
    let inside = [(first, 10), (second, 25)];
    assert_eq!(groups(&of_pod.stop()), inside);
    assert_eq!(
        groups(&of_file.stop()),
        [("[host]".to_owned(), 40), inside[0].clone(), (outside, 30), inside[1].clone()]
    );
}

#[test]
fn another_container_of_the_image_survives_copying_its_probed_code() {
    let sandbox = Sandbox::default();
    let (podman, name) = (Podman::new(&sandbox, &["cases/copies_code.c"]), sandbox.unique_name());
    let options = format!("{} localhost/test", podman.isolation(""));
    podman.start(&name, &options);
    let tracer = sandbox.start_trace(&format!("--container {name} -x /copies_code moved"));
    podman.output(&format!("run --rm --pull never {options} /copies_code mremap call"));
    tracer.stop();
}

#[test]
fn a_container_that_restarts_is_followed_until_its_image_changes() {
    let sandbox = Sandbox::default();
    let (podman, name) = (Podman::new(&sandbox, &[]), sandbox.unique_name());
    let isolation = podman.isolation("");
    podman.start(&name, &format!("{isolation} localhost/test"));
    let tracer = sandbox.start_trace(&format!("--container {name} work"));
    podman.work(&name, 100);
    podman.output(&format!("restart --time 0 {name}"));
    wait_for_note(&tracer, "now tracing the new container", 1);
    podman.work(&name, 20);

    podman.start(&format!("{name}-replica"), &format!("{isolation} localhost/test"));
    let stops = tracer.process.stderr().matches("has stopped").count();
    podman.output(&format!("rm --force --time 0 {name}"));
    wait_for_note(&tracer, "has stopped", stops + 1);
    podman.work(&format!("{name}-replica"), 5000);
    sandbox.build("puppet.c", Compiler::Gcc, "-static -O1");
    sandbox.output("mv puppet image");
    podman.import("next");
    podman.start(&name, &format!("{isolation} localhost/next"));
    let traced = tracer.finish();
    traced.function("work").assert_calls(120, 0);
    traced.output.assert_says(&["another copy of puppet", "start the trace again"]);
}

/// CRI-O starts conmon as Podman does, with the pod in the container's name.
#[test]
fn a_pod_of_cri_o_is_followed_through_a_restart_and_a_replacement() {
    let sandbox = Sandbox::default();
    let (podman, namespace) = (Podman::new(&sandbox, &[]), sandbox.unique_name());
    let start = |container: &str, pod: &str, uid: &str, attempt: u32| {
        let name = format!("k8s_{container}_{pod}_{namespace}_{uid}_{attempt}");
        podman.start(&name, &format!("{} localhost/test", podman.isolation(&format!("kubepods/pod{uid}"))))
    };
    start("POD", "web-5d9c7-abcde", UID, 0);
    let first = start("app", "web-5d9c7-abcde", UID, 0);
    let tracer = sandbox.start_trace(&format!("--pod {namespace}/web work"));
    podman.work(&first, 100);
    podman.output(&format!("rm --force --time 0 {first}"));
    podman.work(&start("app", "web-5d9c7-abcde", UID, 1), 20);

    podman.output("rm --all --force --time 0");
    let replacement = start("app", "web-5d9c7-vwxyz", &UID.replace('7', "8"), 0);
    wait_for_note(&tracer, &format!("now tracing the new pod {namespace}/web-5d9c7-vwxyz"), 1);
    podman.work(&replacement, 3);
    tracer.stop().function("work").assert_calls(123, 0);
}

#[test]
fn containerd_names_a_container_by_its_id_its_annotations_or_the_files_of_docker_and_the_kubelet() {
    let sandbox = Sandbox::default();
    let (containerd, name) = (Containerd::start(&sandbox), sandbox.unique_name());
    let new_id = || format!("{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..));
    let [of_prod, of_test, of_docker, of_kubelet] = [(); 4].map(|()| new_id());
    containerd.run(&name, "plain", "");
    for (id, namespace, uid) in [(&of_prod, "prod", UID), (&of_test, "test", &*UID.replace('7', "8"))] {
        let annotations = [("container-name", "postgres"), ("sandbox-name", &name), ("sandbox-namespace", namespace)];
        let options = annotations.map(|(key, value)| format!("--annotation io.kubernetes.cri.{key}={value}")).join(" ");
        let slice = format!("kubepods-pod{}.slice", uid.replace('-', "_"));
        containerd.run(id, &format!("{slice}/cri-containerd-{id}.scope"), &options);
    }
    let folder = format!("docker/containers/{of_docker}");
    sandbox.output(&format!("install -D /dev/null {folder}/hostname"));
    sandbox.write(&format!("{folder}/config.v2.json"), format!(r#"{{"ID": "{of_docker}", "Name": "/{name}-docker"}}"#));
    let mount =
        format!("--mount type=bind,src={}/hostname,dst=/etc/hostname,options=bind", sandbox.path(&folder).display());
    containerd.run(&of_docker, &format!("docker/{of_docker}"), &mount);
    containerd.run(&of_kubelet, &format!("pod{UID}/{of_kubelet}"), "");

    let cases = [
        (format!("--container {name}"), &name),
        (format!("--pod prod/{name}"), &of_prod),
        (format!("--pod test/{name} --container postgres"), &of_test),
        (format!("--container {name}-docker"), &of_docker),
    ];
    let tracers = cases.each_ref().map(|(target, _)| sandbox.start_trace(&format!("--hz 0 {target} work")));
    (1..).zip(&cases).for_each(|(calls, (_, id))| containerd.work(id, calls));
    for (calls, tracer) in (1..).zip(tracers) {
        tracer.stop().function("work").assert_calls(calls, 0);
    }
    let both = [format!("prod/{name}"), format!("test/{name}")];
    sandbox.run(&format!("funclat --pod pod/{name} work")).assert_refused(2, &[&both[0], &both[1]]);

    sandbox.output(&format!("install -D /dev/null log/containers/{name}-0_logged_redis-cache-{of_kubelet}.log"));
    let trace = format!("mount --bind log /var/log; funclat -d 0.1 --pod {name}-0 --container redis work");
    let logged = sandbox.run(&format!("unshare --mount sh -ec '{trace}'")).assert_status(0);
    logged.assert_says(&[&format!("container logged/{name}-0/redis-cache")]);
}
