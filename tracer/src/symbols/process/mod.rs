//! Finds and opens the files that running processes map, through `/proc`.

mod maps;
mod overlay;
mod pagemap;
mod placement;
mod variables;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;

pub(crate) use self::maps::{Area, memory_areas};
pub use self::maps::{Mapping, mapped_id};
pub use self::overlay::is_in_overlay;
pub use self::variables::variable_names;
use crate::internal::binary::{Binary, CopyUp, FileId, Root, open_file};

impl Mapping {
    /// Opens the exact file that thread `tid` maps or mapped here, never a newer file at the same path.
    pub fn open(&self, tid: u32) -> io::Result<File> {
        self.open_for_reading(tid).map(|(file, _)| file)
    }

    pub fn open_binary(&self, tid: u32) -> Result<Binary> {
        self.binary(self.open_for_reading(tid)?, tid)
    }

    /// Opens the original or, if that is out of reach, an overlayfs copy with the same code.
    fn open_for_reading(&self, tid: u32) -> io::Result<Opened> {
        match self.open_original(tid)? {
            (_, Some(CopyUp::Unreachable { has_same_code: false })) => Err(ErrorKind::NotFound.into()),
            opened => Ok(opened),
        }
    }

    /// Opens the mapped file. If overlayfs has put that out of reach, opens the copy that replaced it.
    pub(super) fn open_original(&self, tid: u32) -> io::Result<Opened> {
        let (Range { start, end }, process) = (&self.addresses, PathBuf::from(format!("/proc/{tid}")));
        // `map_files` needs `CAP_SYS_ADMIN` and a mapping that is still there.
        let openers: [&dyn Fn() -> io::Result<File>; 4] = [
            &|| open_file(&process.join(format!("map_files/{start:x}-{end:x}"))),
            &|| Root::of(tid).and_then(|root| root.open(&root.own_path(self.file_path()))),
            &|| open_file(&process.join("exe")),
            &|| open_file(self.file_path()),
        ];
        let is_same = |file: &File| {
            file.metadata().is_ok_and(|it| it.ino() == self.file.inode) || mapped_id(file) == Some(self.file)
        };
        let mut files = openers.iter().enumerate().filter_map(|(index, open)| Some((index, open().ok()?)));
        let opened = files.find_map(|(index, file)| {
            // A copy-up can change a file's device and inode, but `map_files` still leads to its path in the overlay.
            let is_same = is_same(&file);
            let (file, copy_up) = (is_same || index == 0).then(|| overlay::original(file, self, tid))?;
            (is_same || copy_up.is_some()).then_some((file, copy_up))
        });
        opened.ok_or_else(|| ErrorKind::PermissionDenied.into())
    }

    pub(super) fn binary(&self, (file, copy_up): Opened, tid: u32) -> Result<Binary> {
        let mut binary = Binary::from_file(file, self.file_path(), Some(Root::of(tid).unwrap_or(Root::Ours)))?;
        binary.copy_up = copy_up;
        Ok(binary)
    }

    /// Whether overlayfs has copied the file up since thread `tid` mapped it, which leaves its [`FileId`] as it was.
    pub(crate) fn predates_copy_up(&self, tid: u32) -> bool {
        self.file.inode != 0
            && self.file.major == 0
            && self.open_original(tid).is_ok_and(|(_, copy_up)| copy_up.is_some())
    }
}

/// An open file, and whether it is the original or the copy if overlayfs has copied it up.
type Opened = (File, Option<CopyUp>);

impl Binary {
    /// The ids under which `/proc/PID/maps` shows this file. Each container of an image has an id of its own for it.
    pub(crate) fn mapped_ids(&self) -> Vec<FileId> {
        let in_overlay = if let Some(CopyUp::Original(id)) = self.copy_up { Some(id) } else { None };
        mapped_id(self.file()).into_iter().chain(in_overlay).chain(overlay::ids_in_other_mounts(self)).collect()
    }

    /// Like [`Self::mapped_ids`], with those of overlays that only this process can see, as in a rootless container.
    /// `process` is its folder below `/proc`.
    pub(crate) fn mapped_ids_in(&self, process: &str, areas: &[Area]) -> Vec<FileId> {
        let mut ids = self.mapped_ids();
        let others = areas.iter().map(|area| area.file).filter(|id| !ids.contains(id));
        ids.extend(overlay::ids_in_own_mounts(self, process, others));
        ids
    }
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = u32> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn thread_ids(pid: u32) -> impl Iterator<Item = u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// A process's memory areas, and the thread that they were read from. Once the main thread has exited, only the other
/// threads show them.
pub(crate) fn process_areas(pid: u32) -> io::Result<(u32, Vec<Area>)> {
    let areas = memory_areas(pid)?;
    if !areas.is_empty() {
        return Ok((pid, areas));
    }
    let mut others = thread_ids(pid).filter(|&tid| tid != pid).filter_map(|tid| Some((tid, memory_areas(tid).ok()?)));
    Ok(others.find(|(_, areas)| !areas.is_empty()).unwrap_or((pid, areas)))
}

/// A process's executable mappings, and the thread that they were read from.
pub fn code_mappings(pid: u32) -> io::Result<(u32, Vec<Mapping>)> {
    let (tid, areas) = process_areas(pid)?;
    Ok((tid, areas.into_iter().map(|area| area.mapping).filter(|mapping| mapping.executable).collect()))
}

/// The executable and libraries that a process maps, even if they have been deleted or are in a container.
pub fn process_files(pid: u32) -> Result<Vec<Arc<Binary>>> {
    let (tid, areas) = match process_areas(pid) {
        Ok(found) => found,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("no permission to see what process {pid} maps; run funclat with sudo")
        }
        Err(_) => bail!("there is no process {pid}; check the pid with ps"),
    };
    ensure!(!areas.is_empty(), "process {pid} has exited or is a kernel thread; check the pid with ps");
    let mut seen = FxHashSet::default();
    let mut is_new_file = |area: &&Area| area.file.inode != 0 && seen.insert(area.file);
    let open = |area: &Area| area.binary(area.open_original(tid)?, tid);
    // JIT compilers map files that are not ELF.
    let mut files: Vec<_> = areas.iter().filter(|area| area.executable).filter(&mut is_new_file).map(open).collect();
    // A file whose code was all copied elsewhere, as to huge pages, still has its data mapped next to the copy.
    let beside_code = areas.windows(2).filter(|pair| pair[0].executable != pair[1].executable).flatten();
    let copied = beside_code.filter(is_new_file).filter_map(|area| open(area).ok());
    files.extend(copied.filter(|binary| binary.placement(&areas).is_some_and(|it| it.runs_code())).map(Ok));
    if files.iter().all(Result::is_err) {
        let cause = files.into_iter().find_map(Result::err).map_or("it maps none".to_owned(), |it| it.to_string());
        bail!("cannot read any file that process {pid} runs: {cause}");
    }
    Ok(files.into_iter().flatten().map(Arc::new).collect())
}

/// The files that these processes map, each opened once. Fails if a file that a process still maps cannot be opened.
pub fn files_of_processes(pids: &[u32]) -> Result<Vec<Arc<Binary>>> {
    let (mut seen, mut files) = (FxHashSet::default(), Vec::new());
    for &pid in pids {
        let Ok((tid, mappings)) = code_mappings(pid) else { continue };
        for mapping in mappings.iter().filter(|mapping| mapping.file.inode != 0 && seen.insert(mapping.file)) {
            let is_mapped = || code_mappings(pid).is_ok_and(|(_, now)| now.contains(mapping));
            match mapping.open_for_reading(tid) {
                Ok(opened) => files.extend(mapping.binary(opened, tid).map(Arc::new)),
                Err(_) => ensure!(!is_mapped(), "{}, which process {pid} maps, can't be read", mapping.path.display()),
            }
        }
    }
    Ok(files)
}

/// The other processes that map this file's code now, among those that funclat has the right to inspect.
pub fn processes_mapping(binary: &Binary) -> Vec<u32> {
    let ids = binary.mapped_ids();
    let maps_it = |pid| code_mappings(pid).is_ok_and(|(_, mappings)| mappings.iter().any(|it| ids.contains(&it.file)));
    other_processes().filter(|&pid| maps_it(pid)).collect()
}

pub(crate) fn other_processes() -> impl Iterator<Item = u32> {
    numbered_entries("/proc").filter(|&pid| pid != std::process::id())
}
