//! The project's tasks: `cargo xtask --help` lists them.

mod bench;
mod cross;
mod dist;
mod ebpf;
mod imports;
mod install;
mod memory;
mod picture;
mod shell;
mod soak;
mod survey;
mod vm;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use clap::Parser;

use shell::{Run, as_root, cargo};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Build funclat and run it, through sudo if needed
    Run {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Install what the tests need and run them all, through sudo if needed
    Test {
        /// Passed on to `cargo test`, such as a part of a test's name
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run the end-to-end tests on older kernels, under qemu
    Vm(vm::Options),
    /// Build the tarball, the .deb, the OCI image and the crates
    Dist(dist::Options),
    /// Measure speed and memory beside other tracers, through sudo if needed
    Bench(bench::Options),
    /// Follow a server whose processes die mid-call, and check that every call is counted and nothing grows
    Soak(soak::Options),
    /// Plan every function of large files, and check each probe with objdump
    Survey {
        /// By default libc, libstdc++, RocksDB, MariaDB, PostgreSQL, Redis and rustc
        files: Vec<std::path::PathBuf>,
        /// Plan the inlined instances of only the functions with such a name
        #[arg(long, value_name = "REGEX", default_value = ".")]
        instances: String,
    },
    /// Trace RocksDB in a terminal, and draw the screen as docs/tui.svg
    Picture(picture::Options),
    /// Check the formatting, the imports and the lints of every crate
    Lint,
    /// Rebuild the committed BPF objects from tracer-ebpf/
    BuildEbpf,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Run { args } => {
            let funclat = shell::build_release()?;
            Err(as_root(&funclat).args(args).exec()).context("cannot start funclat")
        }
        Task::Test { args } => test(&args),
        Task::Vm(options) => vm::run(options),
        Task::Dist(options) => dist::run(options),
        Task::Bench(options) => bench::run(options),
        Task::Soak(options) => soak::run(options),
        Task::Survey { files, instances } => survey::run(files, &instances),
        Task::Picture(options) => picture::run(options),
        Task::Lint => lint(),
        Task::BuildEbpf => ebpf::build(),
    }
}

fn test(args: &[OsString]) -> Result<()> {
    install::debian_packages(install::FOR_TESTS)?;
    install::redis_with_debug_info()?;
    shell::cargo_test().arg("--workspace").args(args).run()
}

fn lint() -> Result<()> {
    cargo(["fmt", "--all", "--check"]).run()?;
    imports::check()?;
    cargo(["clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"]).run()?;
    ebpf::lint()
}
