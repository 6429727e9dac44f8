//! Finds the file that a process mapped before overlayfs copied it up.
//!
//! Any change to a file of a container's image, even a `chmod`, copies it to the upper layer. From then on every path
//! through the overlay leads to the copy, including `/proc/PID/map_files` and `/proc/PID/exe`, so probes go there. But
//! a process that had the file mapped keeps running the original, which only a path into the lower layer reaches.

use std::cell::LazyCell;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, StatxFlags, fstatfs, statx};

use super::pagemap::MappedPage;
use super::{Mapping, mapped_id};
use crate::internal::binary::{Binary, CopyUp, FileId, Root, below, open_file};
use crate::internal::proc::{self, Mount};

pub fn is_in_overlay(file: &File) -> bool {
    fstatfs(file).is_ok_and(|it| it.f_type as u64 == crate::internal::sys::OVERLAYFS_SUPER_MAGIC)
}

/// Returns the file behind a mapping of thread `tid`. `current` is the file that the mapping's path leads to now.
pub fn original(current: File, mapping: &Mapping, tid: u32) -> (File, Option<CopyUp>) {
    let page = is_in_overlay(&current).then(|| MappedPage::find(mapping, tid)).flatten();
    let Some(page) = page.filter(|page| page.belongs_to(&current) == Some(false)) else { return (current, None) };
    let mut candidates = lower_paths(&current, mapping, tid).into_iter().filter_map(|path| open_file(&path).ok());
    match candidates.find(|file| page.belongs_to(file) == Some(true)) {
        Some(original) => (original, Some(CopyUp::Original(mapping.file))),
        None => {
            let has_same_code = page.has_same_bytes(&current);
            (current, Some(CopyUp::Unreachable { has_same_code }))
        }
    }
}

/// The ids that other overlay mounts give the same file of a layer that they share. A probe reaches it through all of them.
pub fn ids_in_other_mounts(binary: &Binary) -> Vec<FileId> {
    if !is_in_overlay(binary.file()) {
        return Vec::new();
    }
    let in_view = |(process, root): (&str, Root)| {
        let overlays = proc::mounts(process).into_iter().filter(|mount| mount.file_system == b"overlay");
        overlays.filter_map(move |mount| root.open(&below(&mount.point, binary.path())).ok())
    };
    // When funclat runs in a container, only the first process sees the host's mounts.
    let of_init = Root::of(1).ok().filter(|root| !root.is_ours()).map(|root| ("1", root));
    let files = [("self", Root::Ours)].into_iter().chain(of_init).flat_map(in_view);
    files.filter(|file| is_same_lower_file(file, binary.file())).filter_map(|file| mapped_id(&file)).collect()
}

/// Those of `ids` that an overlay in the process's own mount namespace may give the file. Only the inode's number is
/// compared, since the file may be out of reach, so a caller must also check the bytes.
pub fn ids_in_own_mounts(binary: &Binary, process: &str, ids: impl Iterator<Item = FileId>) -> Vec<FileId> {
    let mounts = LazyCell::new(|| proc::mounts(process));
    let is_overlay = |id: &FileId| {
        let device = format!("{}:{}", id.major, id.minor);
        mounts.iter().any(|mount| mount.file_system == b"overlay" && mount.device == device.as_bytes())
    };
    ids.filter(|id| id.inode as u32 == binary.identity().1 as u32).filter(is_overlay).collect()
}

/// Each overlay mount has its own device, and may put a layer's number in the upper half of an inode's. The rest is
/// the lower file's, and a copy-up gives a file a new change time.
fn is_same_lower_file(file: &File, other: &File) -> bool {
    let facts = |file: &File| file.metadata().ok().map(|it| (it.ino() as u32, it.len(), it.ctime(), it.ctime_nsec()));
    facts(file).is_some_and(|it| Some(it) == facts(other)) && (is_in_overlay(file) || is_in_overlay(other))
}

impl Binary {
    /// Whether a probe in one of the two files is in the other too.
    pub(crate) fn shares_inode_with(&self, other: &Self) -> bool {
        self.identity() == other.identity() || is_same_lower_file(self.file(), other.file())
    }

    /// A warning, if probes in this file will miss the process that it was opened for.
    pub(crate) fn copy_up_warning(&self) -> Option<String> {
        matches!(self.copy_up, Some(CopyUp::Unreachable { .. })).then(|| {
            format!(
                "The process loaded {} before overlayfs copied it up, and runs the original in the lower layer, which \
                 funclat cannot reach. Its calls will not be seen: run funclat on the host, or restart the process.",
                self.path().display()
            )
        })
    }
}

/// Guesses at the original's path, for the caller to check. The mount options hold the layers' paths as they were
/// typed, and the root and current folder of the process that mounted them are not recorded.
fn lower_paths(current: &File, mapping: &Mapping, tid: u32) -> Vec<PathBuf> {
    let mount_id = statx(current, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID).map(|it| it.stx_mnt_id).ok();
    let (theirs, ours) = (proc::mounts(tid), proc::mounts("self"));
    let own_path = Root::of(tid).unwrap_or(Root::Ours).own_path(mapping.file_path());
    let mut views = [(&theirs, &*own_path), (&ours, mapping.file_path())].into_iter();
    let Some((mount, inside)) = views.find_map(|(mounts, path)| {
        let mount = mounts.iter().find(|mount| Some(mount.id) == mount_id)?;
        Some((mount, mount.root.iter().chain(path.strip_prefix(&mount.point).ok()?).collect::<PathBuf>()))
    }) else {
        return Vec::new();
    };

    // Docker and containerd shorten a long list of layers by making its paths relative to a folder above the mount
    // point or the upper layer.
    let points = theirs.iter().chain(&ours).filter(|it| it.device == mount.device).map(|it| it.point.clone());
    let nearby: Vec<PathBuf> = points.chain(layers(mount, "upperdir")).filter(|path| path.is_absolute()).collect();
    let roots = ["/".to_owned(), "/proc/1/root".to_owned(), format!("/proc/{tid}/root")].map(PathBuf::from);
    let mut starts = vec![PathBuf::from(format!("/proc/{tid}/cwd")), PathBuf::from(".")];
    for root in &roots {
        starts.extend(nearby.iter().flat_map(|path| path.ancestors()).map(|folder| below(root, folder)));
    }
    let in_layer = |layer: PathBuf| {
        let (starts, path) = (if layer.is_absolute() { &roots[..] } else { &starts }, below(&layer, &inside));
        starts.iter().map(move |start| below(start, &path))
    };
    layers(mount, "lowerdir").into_iter().flat_map(in_layer).collect()
}

/// The folders of one mount option. `NAME=` holds a list in which `\` escapes a `:`, and each `NAME+=` holds one
/// folder.
fn layers(mount: &Mount, name: &str) -> Vec<PathBuf> {
    let mut layers = Vec::new();
    for value in mount.options.iter().filter_map(|option| option.strip_prefix(name.as_bytes())) {
        layers.extend(value.strip_prefix(b"+=").map(<[u8]>::to_vec));
        let (mut list, mut layer) = (value.strip_prefix(b"=").unwrap_or_default().iter(), Vec::new());
        while let Some(&byte) = list.next() {
            match byte {
                b':' => layers.push(std::mem::take(&mut layer)),
                b'\\' => layer.extend(list.next()),
                _ => layer.push(byte),
            }
        }
        layers.push(layer);
    }
    layers.into_iter().filter(|layer| !layer.is_empty()).map(|layer| OsString::from_vec(layer).into()).collect()
}
