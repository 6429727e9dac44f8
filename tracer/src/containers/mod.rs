//! Finds the containers and pods that run on this node, from what is on the node: the cgroups, the runtimes' state and
//! the kubelet's log folder. It calls no runtime and no API server.

mod choice;
pub mod hierarchy;
mod kubelet;
mod membership;
mod runtimes;

use std::path::{Path, PathBuf};

pub use choice::{Chosen, Selector};
pub use membership::Membership;

/// How many digits of an id the runtimes show.
const SHORT_ID: usize = 12;

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    /// In a pod of Kubernetes, this is the name within the pod.
    pub name: Option<String>,
    pub pod: Option<PodName>,
    /// It only holds its pod's namespaces.
    pub is_sandbox: bool,
    pub cgroup: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodName {
    /// Podman's pods have none.
    pub namespace: Option<String>,
    pub name: String,
}

/// What a runtime or the kubelet says of a container.
#[derive(Clone, Debug, Default)]
struct Description {
    name: Option<String>,
    pod: Option<PodName>,
    is_sandbox: bool,
    /// `linux.cgroupsPath` of its configuration.
    cgroups_path: String,
    hostname: String,
}

impl PodName {
    pub fn label(&self) -> String {
        self.namespace.as_ref().map_or(self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }
}

impl Container {
    /// The name that reports use: `db`, `NAMESPACE/POD/db`, or else the start of the id.
    pub fn label(&self) -> String {
        let name = self.name.as_deref().unwrap_or_else(|| short(&self.id));
        let pod = self.pod.as_ref().filter(|pod| pod.namespace.is_some());
        pod.map_or(name.to_owned(), |pod| format!("{}/{name}", pod.label()))
    }

    /// The cgroup that holds all of its pod's containers, and the pod's id.
    pub fn pod_cgroup(&self) -> Option<(&Path, String)> {
        Some((self.cgroup.parent()?, hierarchy::pod_id(&self.cgroup)?))
    }
}

fn short(id: &str) -> &str {
    if hierarchy::is_id(id) { &id[..SHORT_ID] } else { id }
}

/// The containers that have a process now.
pub fn running() -> Vec<Container> {
    let Some(root) = hierarchy::widest_root() else { return Vec::new() };
    let (described, logs) = (runtimes::describe_all(), kubelet::Logs::read());
    let cgroups = hierarchy::populated_below(&root);
    let mut found = Vec::new();
    for cgroup in cgroups.iter().filter(|cgroup| !is_podman_pod(cgroup, &cgroups)) {
        // `ctr run` takes any name for an id, so only the configuration ties such a container to its cgroup.
        let by_path = || described.iter().find(|(_, it)| hierarchy::is_at(&root, cgroup, &it.cgroups_path));
        let Some(id) = hierarchy::container_id(cgroup).or_else(|| Some(by_path()?.0)) else { continue };
        let own = described.get(id).cloned();
        let of_kubelet = || logs.describe(id).filter(|_| own.as_ref().is_none_or(|own| own.pod.is_none()));
        let Description { name, pod, is_sandbox, .. } = of_kubelet().or(own).unwrap_or_default();
        found.push(Container { id: id.to_owned(), name, pod, is_sandbox, cgroup: cgroup.clone() });
    }
    // Podman keeps a pod's name only in its database, but gives it to the pod's infra container as the host name.
    let infra = found.iter().filter(|it| it.pod.is_none() && it.name.as_ref().is_some_and(|it| it.ends_with("-infra")));
    let pods = infra.filter_map(|it| Some((it.pod_cgroup()?.0.to_owned(), described.get(&it.id)?.hostname.clone())));
    for (cgroup, name) in pods.collect::<Vec<_>>() {
        for member in found.iter_mut().filter(|it| it.cgroup.parent() == Some(&cgroup)) {
            member.pod = Some(PodName { namespace: None, name: name.clone() });
        }
    }
    found
}

/// Without systemd, Podman names a pod's cgroup by a bare id, as Docker does a container's.
fn is_podman_pod(cgroup: &Path, all: &[PathBuf]) -> bool {
    hierarchy::container_id(cgroup).is_some()
        && all.iter().any(|child| child.parent() == Some(cgroup) && hierarchy::pod_id(child).is_some())
}
