//! Reads what the runtimes keep about their containers. Each runtime leaves a monitor process beside a container:
//! containerd, and so Docker, a shim; Podman and CRI-O, conmon. The monitor leads to the container's OCI bundle,
//! wherever the runtime has been told to keep its state.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Description, PodName};
use crate::internal::binary::Root;
use crate::internal::proc;

/// Any user can start a process that looks like a monitor, so what it leads to is read with a limit.
const MOST_BYTES: u64 = 16 << 20;

type Descriptions = BTreeMap<String, Description>;

/// A bundle's `config.json`: <https://github.com/opencontainers/runtime-spec/blob/main/config.md>.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    annotations: BTreeMap<String, String>,
    hostname: String,
    linux: Linux,
    mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Linux {
    cgroups_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mount {
    source: PathBuf,
}

/// Docker's `config.v2.json`.
#[derive(Deserialize)]
struct DockerConfig {
    #[serde(rename = "Name")]
    name: String,
}

/// An entry in the list of containers that Podman's storage keeps.
#[derive(Deserialize)]
struct Stored {
    id: String,
    #[serde(default)]
    names: Vec<String>,
}

/// By the containers' ids. Some of them may have stopped.
pub(super) fn describe_all() -> Descriptions {
    let (mut found, mut namespaces, mut stores) = (Descriptions::new(), BTreeSet::new(), BTreeMap::new());
    for pid in procfs::process::all_processes().into_iter().flatten().flatten().map(|it| it.pid.cast_unsigned()) {
        match proc::text(pid, "comm").unwrap_or_default().trim_end() {
            "containerd-shim" => found.extend(of_containerd(pid, &mut namespaces).unwrap_or_default()),
            "conmon" => found.extend(of_conmon(pid, &mut stores)),
            _ => {}
        }
    }
    found
}

fn read<T: DeserializeOwned>(root: &Root, path: &Path) -> Option<T> {
    serde_json::from_reader(BufReader::new(root.open(path).ok()?.take(MOST_BYTES))).ok()
}

/// A shim runs in the bundle of the first container that it serves. The bundles of all containers of that containerd
/// namespace lie side by side, so `seen` has the folders that were read already.
fn of_containerd(shim: u32, seen: &mut BTreeSet<(PathBuf, PathBuf)>) -> Option<Descriptions> {
    let (root, link) = (Root::of(shim).ok()?, |name| std::fs::read_link(format!("/proc/{shim}/{name}")).ok());
    let bundles = root.own_path(link("cwd")?.parent()?);
    let describe = |bundle: PathBuf| {
        let (id, config) = (bundle.file_name()?.to_str()?, read::<Config>(&root, &bundle.join("config.json"))?);
        let name = config.annotations.get("nerdctl/name").cloned().or_else(|| docker_name(&root, id, &config));
        Some((id.to_owned(), describe(name, config)))
    };
    seen.insert((link("ns/mnt")?, bundles.clone()))
        .then(|| root.list(&bundles).into_iter().filter_map(describe).collect())
}

/// Docker mounts `/etc/hostname` and its like from the folder in which it keeps the container's name.
fn docker_name(root: &Root, id: &str, config: &Config) -> Option<String> {
    let own = Path::new("containers").join(id);
    let folder = config.mounts.iter().filter_map(|mount| mount.source.parent()).find(|it| it.ends_with(&own))?;
    Some(read::<DockerConfig>(root, &folder.join("config.v2.json"))?.name.trim_start_matches('/').to_owned())
}

/// `stores` has the lists of containers that were read already, by their folders.
fn of_conmon(conmon: u32, stores: &mut BTreeMap<PathBuf, Vec<Stored>>) -> Option<(String, Description)> {
    let (root, line) = (Root::of(conmon).ok()?, proc::text(conmon, "cmdline").ok()?);
    let option = |name| line.split('\0').skip_while(|word| *word != name).nth(1);
    let (id, bundle) = (option("-c")?, Path::new(option("-b")?));
    let config: Config = read(&root, &bundle.join("config.json")).unwrap_or_default();
    // The bundle is `STORE/ID/userdata`. `podman rename` changes the name in the store, and not conmon's arguments.
    let store = bundle.parent()?.parent()?;
    let lists = ["containers.json", "volatile-containers.json"].map(|name| store.join(name));
    let stored = stores.entry(store.to_owned());
    let stored = stored.or_insert_with(|| lists.iter().filter_map(|it| read::<Vec<_>>(&root, it)).flatten().collect());
    let name = stored.iter().find(|it| it.id == id).and_then(|it| it.names.first()).map(String::as_str);
    Some((id.to_owned(), describe(name.or(option("-n")).map(str::to_owned), config)))
}

fn describe(name: Option<String>, config: Config) -> Description {
    let Config { annotations, hostname, linux: Linux { cgroups_path }, .. } = config;
    let annotation = |key| annotations.get(&format!("io.kubernetes.cri.{key}")).map(String::as_str);
    // CRI-O and cri-dockerd put it all in the name. containerd has annotations, and no container name for a sandbox.
    let of_kubernetes = match name.as_deref().unwrap_or_default().split('_').collect::<Vec<_>>()[..] {
        ["k8s", container, pod, namespace, _uid, _attempt, ..] => Some((container, pod, namespace)),
        _ => (annotation("sandbox-name").zip(annotation("sandbox-namespace")))
            .map(|(pod, namespace)| (annotation("container-name").unwrap_or(SANDBOX), pod, namespace)),
    };
    let Some((container, pod, namespace)) = of_kubernetes else {
        return Description { name, cgroups_path, hostname, ..Description::default() };
    };
    let pod = Some(PodName { namespace: Some(namespace.to_owned()), name: pod.to_owned() });
    Description { name: Some(container.to_owned()), pod, is_sandbox: container == SANDBOX, cgroups_path, hostname }
}

/// The name of a pod's sandbox. Kubernetes allows no upper case in a container's own name.
const SANDBOX: &str = "POD";
