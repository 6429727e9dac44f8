//! Finds the files that a query names. `-x` and `LIB:` take a path, a command or a library name.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Query;
use super::loader::{DEFAULT_FOLDERS, command_files, has_library_name, installed_library, system_subfolders};
use super::other_copies::{in_use, is_build_of, tuned_build};
use super::process::{code_mappings, process_files};
use crate::internal::binary::{Binary, Root};
use crate::internal::error::UsageError;

type Binaries = Vec<Arc<Binary>>;

/// Resolves the file names of one query, and caches the results.
pub struct Locator<'a> {
    query: &'a Query,
    processes: Vec<(u32, Binaries)>,
    located: FxHashMap<OsString, Binaries>,
    default_files: Option<Binaries>,
    pub notes: Vec<String>,
}

/// Every file that a query's processes map, or that its command links.
pub fn target_files(query: &Query) -> Result<Binaries> {
    if query.pids.is_empty() && query.command.is_none() {
        Ok(Binaries::new())
    } else {
        Locator::new(query)?.default_files()
    }
}

impl<'a> Locator<'a> {
    pub fn new(query: &'a Query) -> Result<Self> {
        let processes = files_by_process(&query.pids)?;
        let mut locator =
            Self { query, processes, located: FxHashMap::default(), default_files: None, notes: Vec::new() };
        // A wrong `-x` is an error even if every pattern names its own library.
        for name in &query.files {
            locator.find(name)?;
        }
        Ok(locator)
    }

    /// The files for a pattern that names no library.
    pub fn default_files(&mut self) -> Result<Binaries> {
        if let Some(files) = &self.default_files {
            return Ok(files.clone());
        }
        let mut files = Binaries::new();
        if self.query.files.is_empty() {
            files.extend(self.processes.iter().flat_map(|(_, files)| files.clone()));
            files.extend(self.query.command.as_deref().map(command_files).transpose()?.into_iter().flatten());
        }
        for name in &self.query.files {
            files.extend(self.find(name)?);
        }
        let nowhere = "say where the function is: -x FILE, -p PID, LIB:PATTERN or -- COMMAND";
        ensure!(!files.is_empty(), UsageError(nowhere.to_owned()));
        let mut seen = FxHashSet::default();
        files.retain(|file| seen.insert(file.identity()));
        Ok(self.default_files.insert(files).clone())
    }

    /// The files of `-x`, of the processes and of the command. There are none if the query has no target.
    pub fn files_in_reach(&mut self) -> Result<Binaries> {
        let mut files: Binaries = self.processes.iter().flat_map(|(_, files)| files.clone()).collect();
        files.extend(self.query.command.as_deref().and_then(|it| command_files(it).ok()).into_iter().flatten());
        for name in &self.query.files {
            files.extend(self.find(name)?);
        }
        let mut seen = FxHashSet::default();
        files.retain(|file| seen.insert(file.identity()));
        Ok(files)
    }

    /// The files that `name` means. There are several if the processes map different copies.
    pub fn find(&mut self, name: &OsStr) -> Result<Binaries> {
        ensure!(!name.is_empty(), UsageError("a file's name is empty; name an executable or a library".to_owned()));
        if !self.located.contains_key(name) {
            let files = self.locate(name)?;
            self.located.insert(name.to_owned(), files);
        }
        Ok(self.located[name].clone())
    }

    fn locate(&mut self, name: &OsStr) -> Result<Binaries> {
        // A shell expands `~` in `-x ~/app`, but not in a quoted `'~/app:parse*'`.
        let in_home = Path::new(name).strip_prefix("~").ok().zip(std::env::home_dir());
        let path = in_home.map_or(name.into(), |(rest, home)| home.join(rest));
        let ours = self.on_this_system(&path);
        if self.processes.is_empty() {
            let (binary, note) = ours?;
            self.notes.extend(note);
            return Ok(self.copies_that_run(binary, &path));
        }
        let local = ours.as_ref().ok().map(|(binary, _)| &**binary);
        let copies = self.processes.iter().flat_map(|(_, files)| mapped_copies(files, &path, local));
        let copies: Binaries = copies.collect();
        if !copies.is_empty() {
            return Ok(copies);
        }
        let mut theirs = Binaries::new();
        for file in self.processes.iter().filter_map(|(pid, files)| in_root_of(*pid, files, &path)) {
            if !theirs.iter().any(|other| other.shares_inode_with(&file)) {
                theirs.push(file);
            }
        }
        let programs = self.processes.iter().filter_map(|(_, files)| static_program(files, &path));
        let programs: Binaries = programs.collect();
        // A static program loads no library, but its children may.
        let mut files = if theirs.is_empty() { vec![ours?.0] } else { theirs };
        if programs.is_empty() {
            let path = files[0].path().display();
            self.notes.push(format!("{path} is not mapped by the process now; calls will count once it is loaded"));
        }
        files.splice(..0, programs);
        Ok(files)
    }

    /// For a query without `-p`: `found`, which `name` resolved to, and the other copies that run in its place.
    fn copies_that_run(&mut self, found: Arc<Binary>, name: &Path) -> Binaries {
        let shown = found.path().display().to_string();
        let Some(command) = &self.query.command else {
            let mut others = Vec::from_iter(tuned_build(&found));
            others.extend(in_use(&found));
            let mut seen = FxHashSet::from_iter([found.identity()]);
            others.retain(|other| seen.insert(other.identity()));
            self.notes.extend(others.iter().map(|other| match other.copy_up {
                Some(_) => {
                    format!("also tracing {shown} as it was before overlayfs copied it up, since a process runs that")
                }
                None => format!("also tracing {}, which is another build of {shown}", other.path().display()),
            }));
            return [found].into_iter().chain(others).collect();
        };
        let linked = command_files(command).unwrap_or_default();
        let loaded = linked.iter().find(|it| it.identity() != found.identity() && is_build_of(it.path(), found.path()));
        if let Some(loaded) = loaded {
            self.notes.push(format!("using {}, which the command loads in place of {shown}", loaded.path().display()));
        }
        static_program(&linked, name).into_iter().chain([loaded.cloned().unwrap_or(found)]).collect()
    }

    /// Resolves `path` outside any process. Returns the file, and a note if the name could have meant another file.
    fn on_this_system(&self, path: &Path) -> Result<(Arc<Binary>, Option<String>)> {
        if path.as_os_str().as_bytes().contains(&b'/') {
            return Ok((Arc::new(Binary::open(path)?), None));
        }
        let name = path.to_string_lossy();
        let linked = self.query.command.as_deref().and_then(|command| command_files(command).ok()).unwrap_or_default();
        let linked = linked.into_iter().find(|file| file.provides_library(&name));
        let here = path.is_file().then(|| Binary::open(path).map(Arc::new));
        // A stray text file called `c` must not hide libc, but a broken `lib.so` is surely the file that was meant.
        let here_error = match here {
            Some(Ok(binary)) => {
                let other = linked.filter(|linked| linked.identity() != binary.identity());
                let note = other.map(|it| format!("using ./{name}, but the command loads {}", it.path().display()));
                return Ok((binary, note));
            }
            Some(Err(error)) if name.contains(".so") => return Err(error),
            other => other.and_then(Result::err),
        };
        if let Some(linked) = linked {
            return Ok((linked, None));
        }
        match (which::which(path).ok().map(|path| Binary::open(&path)), installed_library(&name)) {
            (Some(Ok(command)), library) => {
                let command_path = command.path().display();
                let note = library.map(|it| format!("'{name}' is {command_path}; for the library, use {}", it.name()));
                Ok((Arc::new(command), note))
            }
            (_, Some(library)) => Ok((Arc::new(library), None)),
            (command, None) => Err(here_error.or(command.and_then(Result::err)).unwrap_or_else(|| {
                anyhow!(
                    "'{name}' is not a file in this folder, a command on PATH or an installed library; give its path"
                )
            })),
        }
    }
}

/// Each file is opened once for all the processes. Two containers of one image have files that look different and are
/// one inode to the kernel's probes, so probing both would count each call twice.
fn files_by_process(pids: &[u32]) -> Result<Vec<(u32, Binaries)>> {
    let (mut found, mut known, mut first_gone) = (Vec::new(), FxHashMap::<u64, Binaries>::default(), None);
    let mut share = |file: Arc<Binary>| {
        let alike = known.entry(file.elf.data().len() as u64).or_default();
        alike.iter().find(|other| other.shares_inode_with(&file)).cloned().unwrap_or_else(|| {
            alike.push(file.clone());
            file
        })
    };
    for &pid in pids {
        match process_files(pid) {
            Ok(files) => found.push((pid, files.into_iter().map(&mut share).collect())),
            // One of a server's workers can exit at any time, and the others are still to be traced.
            Err(error) if has_exited(pid) => first_gone = first_gone.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    first_gone.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

fn has_exited(pid: u32) -> bool {
    const PF_EXITING: u32 = 4;
    let stat = procfs::process::Process::new(pid.cast_signed()).and_then(|process| process.stat());
    stat.map_or_else(|error| matches!(error, procfs::ProcError::NotFound(_)), |stat| stat.flags & PF_EXITING != 0)
}

/// The files in `mapped` that `path` means: the same file, the file that used to have that path, or else files with
/// that name.
fn mapped_copies(mapped: &[Arc<Binary>], path: &Path, ours: Option<&Binary>) -> Binaries {
    let paths: Vec<PathBuf> =
        [Some(path), ours.map(Binary::path)].into_iter().flatten().filter_map(real_path).collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_name = |file: &Binary| file.provides_library(&name);
    let is_library_name = !path.is_file() && path.parent() == Some(Path::new(""));
    let tests: [&dyn Fn(&Binary) -> bool; 3] = [
        &|file| is_library_name && has_name(file),
        &|file| paths.iter().any(|it| it == file.path()) || ours.is_some_and(|it| it.identity() == file.identity()),
        &has_name,
    ];
    let mut copies = tests.iter().map(|test| mapped.iter().filter(|file| test(file)).cloned().collect::<Binaries>());
    copies.find(|copies| !copies.is_empty()).unwrap_or_default()
}

/// The program in `loaded`, if it is statically linked and `name` means a part of the C library.
fn static_program(loaded: &[Arc<Binary>], name: &Path) -> Option<Arc<Binary>> {
    let [program] = loaded else { return None };
    program.has_linked_in(&name.to_string_lossy()).then(|| program.clone())
}

/// Recovers the path that was typed as a pattern's `LIB:`. A pattern is UTF-8, so any other bytes in the path were
/// replaced with U+FFFD.
pub fn as_typed(text: &Path) -> PathBuf {
    let mut path = PathBuf::new();
    if !text.to_string_lossy().contains(char::REPLACEMENT_CHARACTER) {
        return text.to_owned();
    }
    for part in text {
        let entries = std::fs::read_dir(Path::new(".").join(&path)).into_iter().flatten().flatten();
        let names = entries.map(|entry| entry.file_name());
        let alike: Vec<_> = names.filter(|name| name.to_string_lossy() == part.to_string_lossy()).collect();
        path.push(if let [only] = &alike[..] { only } else { part });
    }
    path
}

/// The path as the kernel would print it, also for a file that is gone.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).or(Some(path))
}

/// The file that a process in a container would get if it loaded this absolute path, or a library of this name.
fn in_root_of(pid: u32, mapped: &[Arc<Binary>], path: &Path) -> Option<Arc<Binary>> {
    let tid = code_mappings(pid).ok()?.0;
    let root = Root::of(tid).ok().filter(|root| !root.is_ours())?;
    let open = |path: &Path| Binary::from_file(root.open(path).ok()?, path, Root::of(tid).ok()).ok().map(Arc::new);
    if path.parent() != Some(Path::new("")) {
        return path.is_absolute().then(|| open(path))?;
    }
    let environment = procfs::process::Process::new(tid.cast_signed()).and_then(|it| it.environ()).unwrap_or_default();
    let given = environment.get(OsStr::new("LD_LIBRARY_PATH")).into_iter().flat_map(std::env::split_paths);
    let used = mapped.iter().filter_map(|file| Some(root.own_path(file.path().parent()?)));
    let (folders, subfolders) = (given.chain(used).chain(DEFAULT_FOLDERS.map(PathBuf::from)), system_subfolders());
    let folders = folders.flat_map(|folder| subfolders.below(&folder).collect::<Vec<_>>());
    let mut paths = folders.flat_map(|folder| root.list(&folder));
    let name = path.to_string_lossy();
    paths.find_map(|path| has_library_name(&path.file_name()?.to_string_lossy(), &name).then(|| open(&path))?)
}
