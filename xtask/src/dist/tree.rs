//! The files that a package installs, laid out as under `/usr` or `/usr/local`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::notices;
use crate::shell::{Run, workspace};

const GENERATED: [(&str, &str); 4] = [
    ("man", "share/man/man1/funclat.1"),
    ("bash", "share/bash-completion/completions/funclat"),
    ("zsh", "share/zsh/site-functions/_funclat"),
    ("fish", "share/fish/vendor_completions.d/funclat.fish"),
];

pub fn fill(prefix: &Path, binary: &Path) -> Result<()> {
    let place = |name: &str| {
        let path = prefix.join(name);
        fs::create_dir_all(path.parent().context("each file is in a folder")?)?;
        anyhow::Ok(path)
    };
    fs::copy(binary, place("bin/funclat")?)?;
    for (what, name) in GENERATED {
        fs::write(place(name)?, Command::new(binary).args(["--generate", what]).read()? + "\n")?;
    }
    Command::new("gzip").args(["--best", "--no-name"]).arg(prefix.join(GENERATED[0].1)).run()?;
    fs::copy(workspace().join("packaging/funclat@.service"), place("lib/systemd/system/funclat@.service")?)?;
    fs::copy(workspace().join("packaging/daemonset.yaml"), place("share/doc/funclat/daemonset.yaml")?)?;
    fs::write(place("share/doc/funclat/copyright")?, notices::collect()?)?;
    Command::new("cp").arg("-r").arg(workspace().join("docs/.")).arg(prefix.join("share/doc/funclat")).run()?;
    open_to_all(prefix)
}

/// Gives the files the usual permissions, whatever the builder's umask is.
pub fn open_to_all(folder: &Path) -> Result<()> {
    Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(folder).run()
}
