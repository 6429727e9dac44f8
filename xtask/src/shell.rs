//! Running other programs.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
pub use funclat_tests::cargo;

pub trait Run {
    /// Runs to the end, and fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;
    /// Like [`Self::run`], and returns the program's standard output, trimmed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(output.status.success(), "{self:?} failed ({})", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the workspace")
}

/// Cargo's build folder, found from this program's place in it: `target/PROFILE/xtask`.
pub fn target_dir() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("xtask must be run by cargo")?.to_owned())
}

pub fn build_release() -> Result<PathBuf> {
    cargo(["build", "--locked", "--release", "--package", "funclat"]).run()?;
    Ok(target_dir()?.join("release/funclat"))
}

/// `cargo test`, through sudo if needed. Only the test programs run as root: the build stays the user's.
pub fn cargo_test() -> Command {
    const RUNNER: &str =
        r#"target.'cfg(all())'.runner = ["sh", "-c", 'exec sudo -E env "PATH=$PATH" "HOME=$HOME" "$@"', "sh"]"#;
    let mut command = cargo(["test", "--locked", "--no-fail-fast"]);
    if !is_root() {
        command.args(["--config", RUNNER]);
    }
    command
}

pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg("env");
    for name in ["PATH", "HOME"] {
        sudo.args(std::env::var(name).map(|value| format!("{name}={value}")));
    }
    sudo.arg(program);
    sudo
}
