//! Container runtimes of a test's own, whose state and sockets are in its sandbox.

use std::path::{Path, PathBuf};

use crate::{Compiler, Process, Sandbox, wait_until};

/// Keeps a container of `puppet.c` alive.
const IDLE: &str = "/puppet nap 900000000";

/// A cgroup for a test's containers. Dropping it removes it from every hierarchy.
struct ParentCgroup(String);

impl ParentCgroup {
    fn new(sandbox: &Sandbox) -> Self {
        Self(sandbox.unique_name())
    }
}

impl Drop for ParentCgroup {
    fn drop(&mut self) {
        fn remove(folder: &Path) -> bool {
            let inside = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            inside.filter(|path| path.is_dir()).all(|path| remove(&path))
                && (std::fs::remove_dir(folder).is_ok() || !folder.exists())
        }
        let mounts = procfs::mounts().unwrap_or_default().into_iter().filter(|it| it.fs_vfstype.starts_with("cgroup"));
        let folders: Vec<PathBuf> = mounts.map(|mount| Path::new(&mount.fs_file).join(&self.0)).collect();
        let _ = wait_until(|| folders.iter().all(|folder| remove(folder)));
    }
}

/// Builds `image/`, a root folder that holds these programs, linked statically.
fn fill_image(sandbox: &Sandbox, sources: &[&str]) {
    sandbox.output("mkdir -p image");
    for source in sources {
        sandbox.build(source, Compiler::Gcc, "-static");
        sandbox.output(&format!("mv {} image", Path::new(source).file_stem().expect("a source has a name").display()));
    }
}

/// Podman with runc, and an image `test` that holds `/puppet`.
pub struct Podman<'a> {
    sandbox: &'a Sandbox,
    parent: ParentCgroup,
}

impl<'a> Podman<'a> {
    /// `others` are further fixtures for the image.
    pub fn new(sandbox: &'a Sandbox, others: &[&str]) -> Self {
        let configuration = format!(
            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=4096:4096']\n\
             [engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\n\
             [network]\nnetwork_config_dir = '{}'\n",
            sandbox.path("networks").display()
        );
        sandbox.write("containers.conf", configuration);
        // Podman 4.3 does not hand `--runtime-flag` to the process that cleans up after a container. That one would look
        // for runc's state in the wrong folder, and a restart would find the container's id still in use.
        let state = sandbox.path("podman/runc");
        sandbox.write("runc.sh", format!("#!/bin/sh\nexec /usr/sbin/runc --root {} \"$@\"\n", state.display()));
        sandbox.output("install runc.sh runc");
        let podman = Self { sandbox, parent: ParentCgroup::new(sandbox) };
        fill_image(sandbox, &[&["puppet.c"], others].concat());
        podman.import("test");
        podman
    }

    /// Makes an image of what `image/` holds now.
    pub fn import(&self, name: &str) {
        self.sandbox.output("tar --create --file image.tar --directory image .");
        self.output(&format!("import --quiet image.tar localhost/{name}"));
    }

    /// The command line of `podman ARGS`.
    pub fn line(&self, args: &str) -> String {
        let here = self.sandbox.path("podman").display().to_string();
        format!(
            "env CONTAINERS_CONF={} podman --root {here}/root --runroot {here}/run --tmpdir {here}/tmp \
             --storage-driver overlay --runtime {} {args}",
            self.sandbox.path("containers.conf").display(),
            self.sandbox.path("runc").display()
        )
    }

    #[track_caller]
    pub fn output(&self, args: &str) -> String {
        self.sandbox.output(&self.line(args)).trim().to_owned()
    }

    /// The options of every container and pod: no network, and a cgroup in `folder` below the test's own.
    pub fn isolation(&self, folder: &str) -> String {
        format!("--network none --cgroup-parent /{}/{folder}", self.parent.0)
    }

    /// Starts an idle container, and returns its id. `options` end with the image.
    #[track_caller]
    pub fn start(&self, name: &str, options: &str) -> String {
        self.output(&format!("run --detach --pull never --stop-timeout 0 --name {name} {options} {IDLE}"))
    }

    pub fn create_pod(&self, name: &str) {
        let infra = format!("--infra-image localhost/test --infra-command '{IDLE}'");
        self.output(&format!("pod create --name {name} {} {infra}", self.isolation("")));
    }

    /// Calls `work` this many times, in a new process of the container.
    #[track_caller]
    pub fn work(&self, container: &str, calls: u64) {
        self.output(&format!("exec {container} /puppet work {calls}"));
    }

    /// Starts a puppet in the container, which takes orders.
    #[track_caller]
    pub fn puppet(&self, container: &str) -> Process {
        let puppet = self.sandbox.start(&self.line(&format!("exec --interactive {container} /puppet")));
        puppet.order("nap 1");
        puppet
    }
}

impl Drop for Podman<'_> {
    fn drop(&mut self) {
        self.sandbox.run(&self.line("pod rm --all --force --time 0"));
        self.sandbox.run(&self.line("rm --all --force --time 0"));
        // conmon runs Podman once more after each container, which would make the folders again.
        let here = self.sandbox.path("podman").display().to_string();
        let is_ours = |process: procfs::process::Process| process.cmdline().is_ok_and(|it| it.concat().contains(&here));
        let _ = wait_until(|| !procfs::process::all_processes().into_iter().flatten().flatten().any(is_ours));
        self.sandbox.run("umount podman/root/overlay");
    }
}

/// containerd with runc. It has a mount namespace of its own, since its shims' sockets are always in `/run`.
pub struct Containerd<'a> {
    sandbox: &'a Sandbox,
    daemon: Process,
    parent: ParentCgroup,
}

impl<'a> Containerd<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Self {
        fill_image(sandbox, &["puppet.c"]);
        sandbox.write(
            "containerd.toml",
            "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri', 'io.containerd.internal.v1.opt']\n",
        );
        let daemon = sandbox.start(
            "unshare --mount sh -ec 'mount -t tmpfs run /run; \
             exec containerd --config containerd.toml --root $PWD/root --state $PWD/state --address $PWD/containerd.sock'",
        );
        daemon.wait_for("its start", |daemon| daemon.stderr().contains("successfully booted"));
        Self { sandbox, daemon, parent: ParentCgroup::new(sandbox) }
    }

    /// The command line of `ctr ARGS`.
    pub fn line(&self, args: &str) -> String {
        let socket = self.sandbox.path("containerd.sock");
        format!("nsenter --mount --target {} ctr --address {} {args}", self.daemon.pid(), socket.display())
    }

    /// Starts an idle container. `cgroup` is its path below the test's own cgroup.
    #[track_caller]
    pub fn run(&self, id: &str, cgroup: &str, options: &str) {
        let (parent, image) = (&self.parent.0, self.sandbox.path("image"));
        let place = format!("--cgroup /{parent}/{cgroup} --rootfs {}", image.display());
        self.sandbox.output(&self.line(&format!("run --detach --null-io {options} {place} {id} {IDLE}")));
    }

    /// Calls `work` this many times, in a new process of the container.
    #[track_caller]
    pub fn work(&self, id: &str, calls: u64) {
        self.sandbox.output(&self.line(&format!("tasks exec --exec-id work {id} /puppet work {calls}")));
    }
}

impl Drop for Containerd<'_> {
    fn drop(&mut self) {
        for id in self.sandbox.run(&self.line("tasks list --quiet")).stdout.lines() {
            self.sandbox.run(&self.line(&format!("tasks delete --force {id}")));
        }
    }
}
