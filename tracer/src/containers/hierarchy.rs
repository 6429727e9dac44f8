//! The version 2 cgroup hierarchy, and the names that container runtimes and the kubelet give its folders.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::internal::binary::below;
use crate::internal::proc;

/// Where the hierarchy is mounted: for funclat, and then for the first process, which sees all of it where funclat's
/// own container sees only a part.
pub fn roots() -> Vec<PathBuf> {
    let of = |process| proc::mounts(process).into_iter().filter(|it| it.file_system == b"cgroup2").map(|it| it.point);
    let of_init = of("1").map(|point| below(Path::new("/proc/1/root"), &point));
    of("self").chain(of_init).filter(|root| inode(root).is_some()).collect()
}

/// The mount that shows the most. A cgroup is older than those below it, and so has a lower id.
pub(super) fn widest_root() -> Option<PathBuf> {
    roots().into_iter().min_by_key(|root| inode(root))
}

/// The cgroup's id, which tells it from an earlier one at the same path.
pub fn inode(cgroup: &Path) -> Option<u64> {
    fs::metadata(cgroup).ok().map(|it| it.ino())
}

pub fn children(cgroup: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())).map(|entry| entry.path())
}

/// Whether a process is in the cgroup or below it.
pub fn is_populated(cgroup: &Path) -> bool {
    fs::read_to_string(cgroup.join("cgroup.events")).is_ok_and(|events| events.lines().any(|it| it == "populated 1"))
}

pub(super) fn populated_below(root: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(children(root)));
    while let Some(cgroup) = pending.pop() {
        if is_populated(&cgroup) {
            pending.extend(children(&cgroup));
            found.push(cgroup);
        }
    }
    found.sort();
    found
}

/// The cgroup with this id, which is `root` or one below it.
pub(super) fn with_id(root: PathBuf, id: u64) -> Option<PathBuf> {
    if inode(&root) == Some(id) { Some(root) } else { children(&root).find_map(|child| with_id(child, id)) }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn name(cgroup: &Path) -> Option<&str> {
    cgroup.file_name()?.to_str()
}

/// The id of the container that has this cgroup, if the name shows one.
pub(super) fn container_id(cgroup: &Path) -> Option<&str> {
    let name = name(cgroup)?.trim_end_matches(".scope");
    let (prefix, id) = name.rsplit_once(['-', ':']).unwrap_or(("", name));
    // conmon, which watches a container from outside, has a cgroup with the same id.
    (is_id(id) && !prefix.contains("conmon")).then_some(id)
}

/// The id of the pod whose cgroup holds this container's.
pub(super) fn pod_id(container: &Path) -> Option<String> {
    let parent = name(container.parent()?)?;
    if is_id(parent) {
        return name(container)?.starts_with("libpod-").then(|| parent.to_owned());
    }
    // systemd's names have `_` for `-`. A static pod's id is 32 digits, and any other is a UUID.
    let id = parent.trim_end_matches(".slice").rsplit_once("pod")?.1.trim_start_matches('_').replace('_', "-");
    (id.len() >= 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')).then_some(id)
}

/// Whether this is the cgroup that an OCI `cgroupsPath` asks for, which is a path or systemd's `SLICE:PREFIX:NAME`.
pub(super) fn is_at(root: &Path, cgroup: &Path, cgroups_path: &str) -> bool {
    match cgroups_path.split(':').collect::<Vec<_>>()[..] {
        [_, prefix, unit] => name(cgroup) == Some(&format!("{prefix}-{unit}.scope")),
        _ => cgroups_path.starts_with('/') && below(root, Path::new(cgroups_path)) == cgroup,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_layout_gives_the_container_and_its_pod() {
        let (id, uid) = ("0123456789abcdef".repeat(4), "7c9e6679-7425-40de-944b-e07fc1f90ae7");
        let slice =
            format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        let layouts = [
            (format!("docker/{id}"), None),
            (format!("system.slice/docker-{id}.scope"), None),
            (format!("system.slice/nerdctl-{id}.scope"), None),
            (format!("machine.slice/libpod-{id}.scope"), None),
            (format!("system.slice/db.service/libpod-payload-{id}"), None),
            (format!("libpod_parent/{id}/libpod-{id}"), Some(&*id)),
            (format!("machine.slice/machine-libpod_pod_{id}.slice/libpod-{id}.scope"), Some(&*id)),
            (format!("kubepods/burstable/pod{uid}/{id}"), Some(uid)),
            (format!("kubepods/pod{}/crio-{id}", &id[..32]), Some(&id[..32])),
            (format!("{slice}/cri-containerd-{id}.scope"), Some(uid)),
            (format!("{slice}/crio-{id}.scope"), Some(uid)),
            (format!("containerd.service/kubepods-pod{uid}.slice:cri-containerd:{id}"), None),
        ];
        for (path, pod) in layouts {
            let cgroup = Path::new(&path);
            assert_eq!((container_id(cgroup), pod_id(cgroup).as_deref()), (Some(&*id), pod), "for {path}");
        }
        for other in [format!("crio-conmon-{id}.scope"), format!("machine-libpod_pod_{id}.slice"), slice] {
            assert_eq!(container_id(Path::new(&other)), None, "for {other}");
        }
    }
}
