//! Builds what is released, into `target/dist/`: a tarball, a Debian package, an OCI image and the crates.

mod check;
mod image;
mod notices;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::install;
use crate::shell::{Run, cargo, target_dir, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The crates to package, each after its dependencies.
const CRATES: [&str; 2] = ["tracer-common", "funclat"];

#[derive(clap::Args)]
pub struct Options {
    /// Then install each package in a temporary folder and trace with it, and run the image, through sudo if needed
    #[arg(long)]
    check: bool,
    /// Build, and check, only the image
    #[arg(long)]
    image: bool,
    /// Package this static binary, and do not build one
    #[arg(long, value_name = "FILE")]
    funclat: Option<PathBuf>,
}

struct Packages {
    tarball: PathBuf,
    deb: PathBuf,
    crates: Vec<PathBuf>,
}

pub fn run(options: Options) -> Result<()> {
    install::debian_packages(&["binutils"])?;
    let out = target_dir()?.join("dist");
    fs::create_dir_all(&out)?;
    let scratch = tempfile::tempdir()?;
    let name = format!("funclat-{VERSION}-{}-linux", std::env::consts::ARCH);
    let prefix = scratch.path().join(&name);
    let binary = options.funclat.map_or_else(build_static, Ok)?;
    require_static(&binary)?;
    tree::fill(&prefix, &binary)?;

    let image = out.join(format!("{name}.oci.tar"));
    image::build(&prefix, &image)?;
    if options.image {
        eprintln!("Wrote {}", image.display());
        return if options.check { check::image(&image) } else { Ok(()) };
    }
    let packages =
        Packages { tarball: tarball(&prefix, &name, &out)?, deb: deb(&prefix, &out)?, crates: crates(&out)? };
    let files = [&packages.tarball, &packages.deb, &image].into_iter().chain(&packages.crates);
    let sums = Command::new("sha256sum").args(files.filter_map(|file| file.file_name())).current_dir(&out).read()?;
    fs::write(out.join("SHA256SUMS"), format!("{sums}\n"))?;
    eprintln!("Wrote to {}:\n{sums}", out.display());
    if options.check { check::all(&packages).and_then(|()| check::image(&image)) } else { Ok(()) }
}

/// Builds the static binary. Only the last step differs from a plain release build, so the two share their
/// dependencies.
fn build_static() -> Result<PathBuf> {
    cargo(["rustc", "--locked", "--release", "--package", "funclat", "--bin", "funclat", "--"])
        .args(["-Ctarget-feature=+crt-static", "-Cstrip=symbols"])
        .run()?;
    Ok(target_dir()?.join("release/funclat"))
}

fn require_static(binary: &Path) -> Result<()> {
    let headers = Command::new("readelf").args(["--program-headers", "--dynamic"]).arg(binary).read()?;
    ensure!(!headers.contains("INTERP") && !headers.contains("NEEDED"), "{} is not static", binary.display());
    Ok(())
}

/// The modification time of the files in a package. It is the last commit's, so that a second build gives the same
/// bytes.
fn commit_time() -> Result<String> {
    Command::new("git").args(["log", "-1", "--format=%ct"]).current_dir(workspace()).read()
}

/// A `tar` that writes the same bytes for the same files, whoever runs it and when.
fn tar(file: &Path) -> Result<Command> {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--owner=root:0", "--group=root:0"]);
    tar.arg(format!("--mtime=@{}", commit_time()?)).arg("--file").arg(file);
    Ok(tar)
}

fn tarball(prefix: &Path, name: &str, out: &Path) -> Result<PathBuf> {
    let tarball = out.join(format!("{name}.tar.gz"));
    tar(&tarball)?.args(["--gzip", name]).current_dir(prefix.join("..")).run()?;
    Ok(tarball)
}

fn deb(prefix: &Path, out: &Path) -> Result<PathBuf> {
    let scratch = tempfile::tempdir()?;
    let (root, usr) = (scratch.path().join("root"), scratch.path().join("root/usr"));
    fs::create_dir_all(root.join("DEBIAN"))?;
    fs::create_dir_all(root.join("etc/funclat"))?;
    Command::new("cp").arg("-a").arg(prefix).arg(&usr).run()?;
    // Debian's zsh looks in site-functions only under /usr/local.
    fs::rename(usr.join("share/zsh/site-functions"), usr.join("share/zsh/vendor-completions"))?;
    fs::copy(workspace().join("packaging/prerm"), root.join("DEBIAN/prerm"))?;

    let architecture = Command::new("dpkg").arg("--print-architecture").read()?;
    let usage = Command::new("du").args(["-sk", "--apparent-size", "usr"]).current_dir(&root).read()?;
    let kilobytes = usage.trim_end_matches("usr").trim();
    let control = fs::read_to_string(workspace().join("packaging/control"))?;
    let control = format!("{control}Version: {VERSION}\nArchitecture: {architecture}\nInstalled-Size: {kilobytes}\n");
    fs::write(root.join("DEBIAN/control"), control)?;
    tree::open_to_all(&root)?;

    let deb = out.join(format!("funclat_{VERSION}_{architecture}.deb"));
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.args(["--root-owner-group", "-Zxz", "--build"]).arg(root).arg(&deb);
    dpkg.env("SOURCE_DATE_EPOCH", commit_time()?).read()?;
    Ok(deb)
}

fn crates(out: &Path) -> Result<Vec<PathBuf>> {
    cargo(["package", "--locked", "--allow-dirty"]).args(CRATES.map(|name| format!("--package={name}"))).run()?;
    let collect = |name| {
        let file = format!("{name}-{VERSION}.crate");
        fs::copy(target_dir()?.join("package").join(&file), out.join(&file))?;
        Ok(out.join(file))
    };
    CRATES.into_iter().map(collect).collect()
}
