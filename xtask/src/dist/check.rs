//! Installs funclat in each way that docs/install.md gives, outside the checkout, and traces a real program with it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use funclat_tests::{Report, Sandbox, system_library};

use super::{CRATES, Packages, VERSION};
use crate::install;
use crate::shell::{Run, as_root, cargo, cargo_test, target_dir, workspace};

/// A way to install funclat. It leaves `bin/funclat` in the folder that it is given.
type Installer = fn(&Packages, &Path) -> Result<()>;

pub fn all(packages: &Packages) -> Result<()> {
    install::debian_packages(&["sqlite3"])?;
    let ways: [(&str, Installer); 4] =
        [("the tarball", from_tarball), ("the .deb", from_deb), ("the crates", from_crates), ("git", from_git)];
    for (source, install) in ways {
        let scratch = tempfile::tempdir()?;
        let prefix = scratch.path().join("usr");
        std::fs::create_dir(&prefix)?;
        install(packages, &prefix)
            .and_then(|()| trace_sqlite(&prefix.join("bin/funclat")))
            .with_context(|| format!("funclat from {source} does not work"))?;
        eprintln!("funclat from {source} traces SQLite");
    }
    Ok(())
}

/// Runs the tests of the image and of the DaemonSet, which are too slow to set up for every change.
pub fn image(archive: &Path) -> Result<()> {
    install::debian_packages(&["containerd", "gcc", "iproute2", "openssl", "podman", "runc"])?;
    install::kubernetes()?;
    let mut tests = cargo_test();
    tests.args(["--package", "funclat-tests", "--test", "e2e", "--", "--ignored", "image::"]);
    tests.env("FUNCLAT_IMAGE", archive).run()
}

fn from_tarball(packages: &Packages, prefix: &Path) -> Result<()> {
    Command::new("tar").arg("-xf").arg(&packages.tarball).arg("--strip-components=1").current_dir(prefix).run()
}

fn from_deb(packages: &Packages, prefix: &Path) -> Result<()> {
    let root = format!("--root={}", prefix.with_file_name("").display());
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH")?);
    let options = ["--force-not-root", "--force-script-chrootless", "--log=/dev/null", "--install"];
    Command::new("dpkg").arg(root).args(options).arg(&packages.deb).env("PATH", path).run()
}

fn from_crates(packages: &Packages, prefix: &Path) -> Result<()> {
    for file in &packages.crates {
        Command::new("tar").arg("-xf").arg(file).current_dir(prefix).run()?;
    }
    let [common, funclat] = CRATES.map(|name| prefix.join(format!("{name}-{VERSION}")));
    let patch = format!("patch.crates-io.{}.path='{}'", CRATES[0], common.display());
    // The patch changes the lock file, which `cargo install --locked` would refuse to do.
    cargo(["update", "--quiet", "--workspace", "--config", &patch]).current_dir(&funclat).run()?;
    cargo_install(prefix)?.args(["--config", &patch, "--path"]).arg(funclat).run()
}

/// Installs the last commit; uncommitted changes are left out.
fn from_git(_: &Packages, prefix: &Path) -> Result<()> {
    cargo_install(prefix)?.arg("--git").arg(format!("file://{}", workspace().display())).arg("funclat").run()
}

/// `cargo install` of a debug build, since its dependencies are already compiled.
fn cargo_install(prefix: &Path) -> Result<Command> {
    let mut command = cargo(["install", "--quiet", "--locked", "--debug", "--root"]);
    command.arg(prefix).arg("--target-dir").arg(target_dir()?).current_dir(prefix);
    Ok(command)
}

fn trace_sqlite(funclat: &Path) -> Result<()> {
    let sandbox = Sandbox::default();
    sandbox.copy_command("sqlite3");
    sandbox.copy(system_library("libsqlite3.so.0"), "libsqlite3.so.0");
    let query = "select random() from generate_series(1, 1000)";
    let mut trace = as_root("env");
    trace.arg("LD_LIBRARY_PATH=.").arg(funclat).current_dir(sandbox.path("."));
    trace.args(["-o", "report.json", "-x", "./libsqlite3.so.0", "sqlite3_randomness"]);
    trace.args(["--", "./sqlite3", ":memory:", query]).read()?;
    let calls = Report::parse(&sandbox.read("report.json")).function("sqlite3_randomness").number("count");
    ensure!(calls == 1000, "it counted {calls} of 1000 calls");
    Ok(())
}
