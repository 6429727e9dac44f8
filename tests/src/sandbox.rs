//! A private folder to run commands in. Probes bind to files, so tests that probe only files of their own sandbox
//! neither see each other nor touch any other process.

use std::fs::{self, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::fixture::{self, Compiler};
use crate::{Finished, Process, Report};

/// `None` if the build failed, which every test would otherwise try again.
static FUNCLAT: OnceLock<Option<PathBuf>> = OnceLock::new();

/// The binary under test: `$FUNCLAT`, or else the debug build, brought up to date.
pub fn funclat_binary() -> &'static Path {
    let build = || {
        let status = cargo(["build", "--quiet", "--workspace", "--bin", "funclat"]).status();
        status.expect("cargo runs").success().then(|| target_dir().join("debug/funclat"))
    };
    let path = FUNCLAT.get_or_init(|| std::env::var_os("FUNCLAT").map(PathBuf::from).or_else(build));
    path.as_deref().expect("funclat builds")
}

/// A cargo command in the workspace. It drops the variables that the parent cargo has set, since build scripts watch
/// those and would run again.
pub fn cargo<const N: usize>(args: [&str; N]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(args).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(""));
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

/// Chooses the binary under test, before the first command.
pub fn use_funclat_binary(path: PathBuf) {
    FUNCLAT.set(Some(path)).expect("no command has run yet");
}

pub(crate) fn target_dir() -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target");
    std::env::var_os("CARGO_TARGET_DIR").map_or_else(default, PathBuf::from)
}

/// Where the system keeps a library such as `libc.so.6`. Read it, or [`Sandbox::copy`] it; never probe it.
pub fn system_library(name: &str) -> PathBuf {
    let path = PathBuf::from(format!("/usr/lib/{}-linux-gnu/{name}", std::env::consts::ARCH));
    assert!(path.exists(), "{} is missing: `cargo xtask test` installs it", path.display());
    path
}

/// Where `cargo xtask test` installs a Redis that has debug info.
pub fn redis_prefix() -> PathBuf {
    target_dir().join("redis")
}

/// Where `cargo xtask dist --check` installs Kubernetes.
pub fn kubernetes_prefix() -> PathBuf {
    target_dir().join("kubernetes")
}

pub struct Sandbox {
    dir: TempDir,
    reports: AtomicU32,
    number: u32,
}

impl Default for Sandbox {
    fn default() -> Self {
        // Readable by all, for programs that are run as another user.
        let dir = tempfile::Builder::new().prefix("funclat-").permissions(Permissions::from_mode(0o755)).tempdir();
        Self { dir: dir.expect("a temporary folder"), reports: AtomicU32::new(0), number: fastrand::u32(..) }
    }
}

impl Sandbox {
    /// A sandbox that holds one fixture, built the default way.
    pub fn with(source: &str) -> Self {
        let sandbox = Self::default();
        sandbox.build(source, Compiler::Gcc, "");
        sandbox
    }

    /// Builds a fixture into the sandbox: `cases/recursion.c` becomes `./recursion`. `flags` come after `-O2`.
    pub fn build(&self, source: &str, compiler: Compiler, flags: &str) {
        self.build_for(std::env::consts::ARCH, source, compiler, flags);
    }

    /// Like [`Self::build`], for an architecture as Rust names it.
    pub fn build_for(&self, arch: &str, source: &str, compiler: Compiler, flags: &str) {
        self.copy(fixture::build_for(arch, source, compiler, flags).join("."), ".");
        fs::set_permissions(self.dir.path(), Permissions::from_mode(0o755)).expect("the sandbox is ours");
    }

    /// Copies a file into the sandbox. Commands prefer the sandbox's libraries to the system's.
    pub fn copy(&self, from: impl AsRef<Path>, name: &str) {
        // Let `cp` write the file. If this process did, a fork in another thread could inherit the descriptor, and
        // running the file would fail with ETXTBSY.
        let status = Command::new("cp").arg("-rL").arg(from.as_ref()).arg(self.path(name)).status();
        assert!(status.expect("cp runs").success(), "cannot copy {}", from.as_ref().display());
    }

    /// Copies a command on `PATH` into the sandbox.
    pub fn copy_command(&self, name: &str) {
        self.copy(
            which::which(name).unwrap_or_else(|_| panic!("{name} is missing: `cargo xtask test` installs it")),
            name,
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A name that nothing else on the host has. It is in lower case, and short enough for a process.
    pub fn unique_name(&self) -> String {
        format!("test-{:08x}", self.number)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap_or_else(|error| panic!("cannot write {name}: {error}"));
    }

    /// Starts a command line, split as a shell would but with nothing expanded. `funclat` is the binary under test.
    pub fn start(&self, line: &str) -> Process {
        let words = shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in {line}"));
        let binaries = funclat_binary().parent().expect("the binary is in a folder");
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.dir.path())
            .env("PATH", format!("{}:{}:/usr/sbin", binaries.display(), std::env::var("PATH").unwrap_or_default()))
            .env("LD_LIBRARY_PATH", self.dir.path())
            .env("DEBUGINFOD_CACHE_PATH", self.path("debuginfod-cache"))
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("COLUMNS");
        Process::start(command, line)
    }

    /// Runs a command line to its end, whatever its status.
    pub fn run(&self, line: &str) -> Finished {
        self.start(line).wait()
    }

    /// Runs a command line that must succeed, and returns its standard output.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        self.run(line).assert_status(0).stdout
    }

    /// Runs `funclat list` with these arguments.
    #[track_caller]
    pub fn list(&self, args: &str) -> Report {
        Report::parse_listing(&self.output(&format!("funclat list --format json {args}")))
    }

    /// Runs a trace that ends by itself and must succeed.
    #[track_caller]
    pub fn trace(&self, args: &str) -> Traced {
        self.spawn_tracer(args).finish()
    }

    /// Starts a trace and waits until its probes are live.
    #[track_caller]
    pub fn start_trace(&self, args: &str) -> Tracer {
        let tracer = self.spawn_tracer(args);
        tracer.process.wait_until_tracing();
        tracer
    }

    fn spawn_tracer(&self, args: &str) -> Tracer {
        let name = format!("report-{}.json", self.reports.fetch_add(1, Ordering::Relaxed));
        Tracer { process: self.start(&format!("funclat -o {name} {args}")), report: self.path(&name) }
    }
}

/// A running funclat that also writes a JSON report.
pub struct Tracer {
    pub process: Process,
    report: PathBuf,
}

impl Tracer {
    /// Ends the trace as Ctrl-C does.
    #[track_caller]
    pub fn stop(self) -> Traced {
        self.process.signal(libc::SIGINT);
        self.finish()
    }

    /// Waits for the trace to end by itself, with status 0.
    #[track_caller]
    pub fn finish(self) -> Traced {
        self.finish_with(0)
    }

    #[track_caller]
    pub fn finish_with(self, status: i32) -> Traced {
        let output = self.process.wait().assert_status(status);
        let json = fs::read_to_string(&self.report).unwrap_or_else(|error| panic!("no report ({error}) from {output}"));
        Traced { report: Report::parse(&json), output }
    }
}

pub struct Traced {
    pub report: Report,
    pub output: Finished,
}

impl Deref for Traced {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}
