//! Writes an OCI image of the static binary, as an archive of an image layout. It needs no daemon and no base image.
//! The format: <https://github.com/opencontainers/image-spec/blob/main/image-layout.md>.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{VERSION, tar, tree};
use crate::shell::Run;

/// The files of a package that the image holds too.
const FILES: [&str; 2] = ["bin/funclat", "share/doc/funclat/copyright"];

/// `prefix` is the tree that [`tree::fill`] has made.
pub fn build(prefix: &Path, archive: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (layer, layout) = (scratch.path().join("layer.tar"), scratch.path().join("layout"));
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    write_layer(prefix, &scratch.path().join("root"), &layer)?;
    let unpacked_digest = digest(&layer)?;
    Command::new("gzip").arg("--no-name").arg(&layer).run()?;
    let layer = add_blob(&layout, "layer.v1.tar+gzip", &layer.with_extension("tar.gz"))?;

    let add_json = |kind: &str, contents: Value| {
        let file = scratch.path().join("blob.json");
        fs::write(&file, contents.to_string())?;
        add_blob(&layout, kind, &file)
    };
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {
            "Entrypoint": ["funclat"],
            "Env": ["PATH=/usr/local/bin"],
            "WorkingDir": "/tmp",
            "Labels": {
                "org.opencontainers.image.title": "funclat",
                "org.opencontainers.image.version": VERSION,
                "org.opencontainers.image.licenses": env!("CARGO_PKG_LICENSE"),
            },
        },
        "rootfs": {"type": "layers", "diff_ids": [unpacked_digest]},
    });
    let config = add_json("config.v1+json", config)?;
    let kind = "manifest.v1+json";
    let mut manifest = add_json(
        kind,
        json!({"schemaVersion": 2, "mediaType": media_type(kind), "config": config, "layers": [layer]}),
    )?;

    // Podman reads the name from the first annotation, and containerd from the second.
    let name = format!("localhost/funclat:{VERSION}");
    manifest["annotations"] = json!({"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name});
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    fs::write(layout.join("index.json"), json!({"schemaVersion": 2, "manifests": [manifest]}).to_string())?;
    fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    // `docker load` reads only this list, unless Docker keeps its images in containerd.
    let for_docker = json!([{"Config": blob_path(&config)?, "RepoTags": [name], "Layers": [blob_path(&layer)?]}]);
    fs::write(layout.join("manifest.json"), for_docker.to_string())?;
    tree::open_to_all(&layout)?;
    tar(archive)?.args(["oci-layout", "index.json", "manifest.json", "blobs"]).current_dir(layout).run()
}

fn write_layer(prefix: &Path, root: &Path, layer: &Path) -> Result<()> {
    let local = root.join("usr/local");
    fs::create_dir_all(&local)?;
    Command::new("cp").arg("--parents").args(FILES).arg(&local).current_dir(prefix).run()?;
    tree::open_to_all(root)?;
    fs::create_dir(root.join("tmp"))?;
    fs::set_permissions(root.join("tmp"), Permissions::from_mode(0o1777))?;
    tar(layer)?.args(["tmp", "usr"]).current_dir(root).run()
}

fn media_type(kind: &str) -> String {
    format!("application/vnd.oci.image.{kind}")
}

fn digest(file: &Path) -> Result<String> {
    let line = Command::new("sha256sum").stdin(fs::File::open(file)?).read()?;
    Ok(format!("sha256:{}", line.trim_end_matches([' ', '-'])))
}

/// Moves the file into the layout, and returns its descriptor.
fn add_blob(layout: &Path, kind: &str, file: &Path) -> Result<Value> {
    let descriptor = json!({"mediaType": media_type(kind), "digest": digest(file)?, "size": fs::metadata(file)?.len()});
    fs::rename(file, layout.join(blob_path(&descriptor)?))?;
    Ok(descriptor)
}

fn blob_path(descriptor: &Value) -> Result<String> {
    Ok(format!("blobs/{}", descriptor["digest"].as_str().context("a descriptor has a digest")?.replace(':', "/")))
}
