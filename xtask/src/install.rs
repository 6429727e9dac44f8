//! Installs what a task needs and the machine lacks, saying so first.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::shell::{Run, as_root, cargo};

pub const FOR_TESTS: &[&str] = &[
    "binutils",
    "binutils-aarch64-linux-gnu",
    "chromium",
    "clang",
    "containerd",
    "debuginfod",
    "default-jdk-headless",
    "dwz",
    "g++",
    "g++-aarch64-linux-gnu",
    "gdb",
    "gdb-multiarch",
    "golang-go",
    "iproute2",
    "libc++-dev",
    "libc++abi-dev",
    "libhdrhistogram-java",
    "libstdc++6-arm64-cross",
    "linux-perf",
    "man-db",
    "mariadb-client-core",
    "mariadb-server-core",
    "musl-tools",
    "podman",
    "postgresql",
    "prometheus",
    "qemu-user",
    "redis-tools",
    "rocksdb-tools",
    "runc",
    "sqlite3",
    "systemtap-sdt-dev",
    "tmux",
    "xz-utils",
];

const BPF_LINKER_VERSION: &str = "0.13.0";
/// bpf-linker reads rustc's bitcode, so it needs the LLVM that rustc was built with.
const LLVM_VERSION: u32 = 22;

pub fn debian_packages(wanted: &[&str]) -> Result<()> {
    if which::which("dpkg-query").is_err() {
        eprintln!("Not a Debian system: install the equivalents of {} yourself.", wanted.join(", "));
        return Ok(());
    }
    let known = Command::new("dpkg-query").args(["--show", "--showformat=${Package} ${db:Status-Status}\n"]).read()?;
    let installed: Vec<_> = known.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    let missing: Vec<_> = wanted.iter().copied().filter(|package| !installed.contains(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt-get: {}", missing.join(" "));
    // One unreachable source fails the update, though the others may hold all that is missing.
    if let Err(error) = as_root("apt-get").args(["update", "-qq"]).run() {
        eprintln!("Going on with the package lists as they are: {error}");
    }
    as_root("env")
        .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq", "--no-install-recommends"])
        .args(missing)
        .run()
}

/// Debian's Redis has no debug info, and conda-forge's has.
pub fn redis_with_debug_info() -> Result<()> {
    conda_packages(&funclat_tests::redis_prefix(), "redis-server", &["redis-server=8.8"])
}

/// An API server, which judges manifests as a cluster does. Debian has none.
pub fn kubernetes() -> Result<()> {
    let packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"];
    conda_packages(&funclat_tests::kubernetes_prefix(), "kube-apiserver", &packages)
}

/// Does nothing if `program` is in the prefix already.
fn conda_packages(prefix: &Path, program: &str, packages: &[&str]) -> Result<()> {
    if prefix.join("bin").join(program).exists() {
        return Ok(());
    }
    let names = packages.join(" ");
    if which::which("micromamba").is_err() {
        eprintln!("No micromamba: one test needs conda-forge's {names} in {}.", prefix.display());
        return Ok(());
    }
    eprintln!("Installing {names} from conda-forge in {}", prefix.display());
    Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .run()
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into())
}

/// The BPF target has no prebuilt `core`, so it is compiled from these sources.
pub fn rust_src() -> Result<()> {
    let sources = sysroot()?.join("lib/rustlib/src");
    if sources.join("rust/library/core").exists() {
        return Ok(());
    }
    eprintln!("Installing rust-src with rustup");
    if Command::new("rustup").args(["component", "add", "rust-src"]).run().is_ok() {
        return Ok(());
    }
    if which::which("micromamba").is_err() {
        bail!("rust-src is missing, and neither rustup nor micromamba can fetch it; install it for this toolchain");
    }
    eprintln!("Installing rust-src from conda-forge instead");
    let rustc = Command::new("rustc").arg("--version").read()?;
    let version = rustc.split(' ').nth(1).context("rustc printed no version")?;
    let download = tempfile::tempdir()?;
    let prefix = download.path().join("prefix");
    Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--no-deps", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .arg(format!("rust-src={version}"))
        .run()?;
    std::fs::create_dir_all(&sources)?;
    Command::new("cp").arg("-r").arg(prefix.join("lib/rustlib/src/rust")).arg(sources).run()
}

pub fn bpf_linker() -> Result<()> {
    if which::which("bpf-linker").is_ok() {
        return Ok(());
    }
    debian_packages(&[&format!("llvm-{LLVM_VERSION}-dev")])?;
    eprintln!("Installing bpf-linker {BPF_LINKER_VERSION} with cargo");
    cargo(["install", "bpf-linker", "--version", BPF_LINKER_VERSION, "--no-default-features"])
        .arg(format!("--features=llvm-{LLVM_VERSION}"))
        .env("PATH", format!("/usr/lib/llvm-{LLVM_VERSION}/bin:{}", std::env::var("PATH")?))
        .run()
}
