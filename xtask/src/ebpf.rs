//! Builds `tracer-ebpf` into the objects that are committed inside `tracer/`, so that installing needs no BPF toolchain.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use crate::install;
use crate::shell::{Run, cargo, target_dir, workspace};

const TARGET: &str = "bpfel-unknown-none";
/// The object for each processor, and the Cargo features that it is built with.
const OBJECTS: [(&str, &str); 2] = [("tracer/bpf/funclat.bpf.o", ""), ("tracer/bpf/funclat-arm64.bpf.o", "arm64")];
const SOURCE_HASH: &str = "tracer/bpf/sources.crc32";
const SOURCES: [&str; 5] = [
    "tracer-common/Cargo.toml",
    "tracer-common/src",
    "tracer-ebpf/Cargo.lock",
    "tracer-ebpf/Cargo.toml",
    "tracer-ebpf/src",
];

pub fn build() -> Result<()> {
    install::bpf_linker()?;
    OBJECTS.iter().try_for_each(|(name, features)| build_object(name, features))?;
    Ok(fs::write(workspace().join(SOURCE_HASH), source_hash()?)?)
}

fn build_object(name: &str, features: &str) -> Result<()> {
    bpf_cargo("build")?.args(["--features", features]).run()?;

    let object = workspace().join(name);
    fs::create_dir_all(object.parent().context("the object is in a folder")?)?;
    let linked = build_dir()?.join(TARGET).join("release/tracer-ebpf");
    // BTF is derived from DWARF, which is dead weight afterwards. `--strip-debug` keeps `.BTF` and `.BTF.ext`.
    Command::new(objcopy()?).arg("--strip-debug").arg(linked).arg(&object).run()?;
    drop_line_info(&object)?;
    Command::new("chmod").arg("644").arg(&object).run()?;

    let bytes = fs::read(&object)?;
    let text = String::from_utf8_lossy(&bytes);
    for (local, _) in path_prefixes()? {
        ensure!(!text.contains(&*local.to_string_lossy()), "{name} still names {}", local.display());
    }
    eprintln!("Wrote {name} ({} bytes)", bytes.len());
    Ok(())
}

/// Cuts `.BTF.ext` after its function info: <https://docs.kernel.org/bpf/btf.html#btf-ext-section>. The kernel is given
/// no line info, and aya would copy a whole section's for each function, which takes over 10 MB at every start.
fn drop_line_info(object: &Path) -> Result<()> {
    const HEADER_LEN: usize = 4;
    const LINE_INFO_OFF: usize = 16;
    const LINE_INFO_LEN: usize = 20;
    const CORE_RELO_OFF: usize = 24;
    const CORE_RELO_LEN: usize = 28;
    let file = tempfile::NamedTempFile::new()?;
    let section = format!(".BTF.ext={}", file.path().display());
    Command::new(objcopy()?).args(["--remove-section=.rel.BTF.ext", "--dump-section", &section]).arg(object).run()?;

    let mut bytes = fs::read(&file)?;
    let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]) as usize;
    ensure!(word(CORE_RELO_LEN) == 0, "the object has CO-RE relocations, which funclat does not apply");
    bytes.truncate(word(HEADER_LEN) + word(LINE_INFO_OFF));
    bytes.copy_within(LINE_INFO_OFF..LINE_INFO_OFF + 4, CORE_RELO_OFF);
    bytes[LINE_INFO_LEN..][..4].fill(0);
    fs::write(&file, bytes)?;
    Command::new(objcopy()?).args(["--update-section", &section]).arg(object).run()
}

pub fn lint() -> Result<()> {
    cargo(["fmt", "--check", "--manifest-path", "tracer-ebpf/Cargo.toml"]).run()?;
    bpf_cargo("clippy")?.args(["--locked", "--", "-D", "warnings"]).run()
}

fn build_dir() -> Result<PathBuf> {
    Ok(target_dir()?.join("ebpf"))
}

fn bpf_cargo(subcommand: &str) -> Result<Command> {
    install::rust_src()?;
    // aya insists on a processor, but only for its own access to registers, which the programs don't use.
    let mut flags = [r#"--cfg=bpf_target_arch="x86_64""#, "-Cdebuginfo=2", "-Clink-arg=--btf", "-Ctarget-cpu=v3"]
        .map(String::from)
        .to_vec();
    for (local, neutral) in path_prefixes()? {
        flags.push(format!("--remap-path-prefix={}={neutral}", local.display()));
    }
    let mut command = cargo([subcommand, "--release", "--target", TARGET, "-Zbuild-std=core"]);
    command
        .current_dir(workspace().join("tracer-ebpf"))
        .env("CARGO_TARGET_DIR", build_dir()?)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // Lets stable Rust build `core` and use the atomic intrinsics.
        .env("RUSTC_BOOTSTRAP", "1");
    Ok(command)
}

/// The build machine's folders that BTF would name, each with its replacement.
fn path_prefixes() -> Result<Vec<(PathBuf, &'static str)>> {
    let mut prefixes = vec![(workspace().to_owned(), ".."), (install::sysroot()?.join("lib/rustlib/src/rust"), "rust")];
    let home = std::env::home_dir().context("HOME is not set")?;
    let cargo_home = std::env::var_os("CARGO_HOME").map_or(home.join(".cargo"), PathBuf::from);
    for registry in fs::read_dir(cargo_home.join("registry/src"))? {
        prefixes.push((registry?.path(), "crates"));
    }
    Ok(prefixes)
}

/// The toolchain's own `llvm-objcopy`: GNU's is often built without BPF.
fn objcopy() -> Result<PathBuf> {
    let libraries = Command::new("rustc").args(["--print", "target-libdir"]).read()?;
    Ok(Path::new(&libraries).with_file_name("bin/rust-objcopy"))
}

fn source_hash() -> Result<String> {
    let mut hasher = crc32fast::Hasher::new();
    for entry in SOURCES.iter().flat_map(|source| WalkDir::new(workspace().join(source)).sort_by_file_name()) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| ["rs", "toml", "lock"].iter().any(|known| extension == *known)) {
            hasher.update(path.strip_prefix(workspace())?.as_os_str().as_encoded_bytes());
            hasher.update(&fs::read(path)?);
        }
    }
    // The objects are hashed too, so that neither can be left out of a commit.
    for (name, _) in OBJECTS {
        hasher.update(&fs::read(workspace().join(name))?);
    }
    Ok(format!("{:08x}\n", hasher.finalize()))
}

#[test]
fn the_committed_objects_were_built_from_these_sources() -> Result<()> {
    let recorded = fs::read_to_string(workspace().join(SOURCE_HASH))?;
    ensure!(recorded == source_hash()?, "tracer/bpf/ is stale: run `cargo xtask build-ebpf` and commit it");
    Ok(())
}
