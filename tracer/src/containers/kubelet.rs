//! Names containers from the kubelet's log folder, which is the same under every runtime.

use std::path::Path;

use super::{Description, PodName};
use crate::internal::binary::Root;

const FOLDER: &str = "/var/log/containers";

/// The kubelet cuts a long name to fit the file system, and takes an id of this many digits as enough.
const SHORTEST_ID: usize = 6;

/// The start of each container's id, and its description.
pub(super) struct Logs(Vec<(String, Description)>);

impl Logs {
    /// Reads funclat's own folder and the first process's, which is the node's when funclat runs in a pod.
    pub fn read() -> Self {
        let roots = [Root::Ours].into_iter().chain(Root::of(1).ok().filter(|root| !root.is_ours()));
        let links = roots.flat_map(|root| root.list(Path::new(FOLDER)));
        Self(links.filter_map(|link| parse(link.file_name()?.to_str()?)).collect())
    }

    pub fn describe(&self, id: &str) -> Option<Description> {
        self.0.iter().find(|(start, _)| id.starts_with(start)).map(|(_, description)| description.clone())
    }
}

/// A link is called `POD_NAMESPACE_CONTAINER-ID.log`.
fn parse(link: &str) -> Option<(String, Description)> {
    let (names, id) = link.strip_suffix(".log")?.rsplit_once('-').filter(|(_, id)| id.len() >= SHORTEST_ID)?;
    let [pod, namespace, name] = names.split('_').collect::<Vec<_>>()[..] else { return None };
    let pod = Some(PodName { namespace: Some(namespace.to_owned()), name: pod.to_owned() });
    Some((id.to_owned(), Description { name: Some(name.to_owned()), pod, ..Description::default() }))
}
