//! Tells processes of one name apart by the titles that they have written over their arguments, as servers do.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::internal::capture::{now_ns, thread_name};
use crate::internal::proc;

/// Past this many titles, further processes go by their names.
const MOST_TITLES: usize = 256;
const LONGEST_TITLE: usize = 64;
const MOST_PROCESSES: usize = 4096;
/// A process sets its title soon after its fork, so the time between reads doubles from the first of these to the second.
const READ_INTERVAL_NS: (u64, u64) = (1_000_000, 1_000_000_000);
/// The kernel cuts a name to this many bytes.
const NAME_BYTES: usize = 15;

#[derive(Default)]
pub(super) struct Titles {
    by_pid: FxHashMap<u32, Process>,
    known: FxHashSet<String>,
}

#[derive(Default)]
struct Process {
    name: String,
    title: Option<String>,
    next_read_ns: u64,
    interval_ns: u64,
}

/// The first word of a command line, which is all of a title. Empty if the process has exited.
pub(super) fn read_title(pid: u32) -> String {
    thread_name(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).trim_end().to_owned()
}

impl Titles {
    /// Replaces a thread's name with its process's title, unless the thread has a name of its own.
    pub fn rename(&mut self, pid: u32, thread: &mut String) {
        let now_ns = now_ns();
        if self.by_pid.len() >= MOST_PROCESSES && !self.by_pid.contains_key(&pid) {
            self.by_pid.clear();
        }
        let process = self.by_pid.entry(pid).or_default();
        if now_ns >= process.next_read_ns {
            process.interval_ns = (2 * process.interval_ns).clamp(READ_INTERVAL_NS.0, READ_INTERVAL_NS.1);
            process.next_read_ns = now_ns + process.interval_ns;
            let title = read_title(pid);
            if let Some(name) = proc::text(pid, "comm").ok().filter(|_| !title.is_empty()) {
                process.name = name.trim_end_matches('\n').to_owned();
                let has_room = |title: &String| self.known.len() < MOST_TITLES || self.known.contains(title);
                process.title = lasting_title(&process.name, &title).filter(has_room);
                self.known.extend(process.title.clone());
            }
        }
        if let Some(title) = process.title.as_ref().filter(|_| *thread == process.name) {
            thread.clone_from(title);
        }
    }
}

/// What stays the same in a title while its process lives; `None` if it is only the path of a program.
fn lasting_title(name: &str, title: &str) -> Option<String> {
    let file = title.rsplit('/').next()?;
    let is_path = !file.contains(' ') || file == name || name.len() >= NAME_BYTES && file.starts_with(name);
    if is_path && !title.contains(": ") {
        return None;
    }
    // PostgreSQL follows its client's address with the port, and then with the command that is running.
    let client_end = title.find("[local]").map(|at| at + "[local]".len()).or_else(|| title.find('('));
    let end = client_end.filter(|_| title.starts_with("postgres: ")).unwrap_or(title.len());
    Some(title[..end].chars().take(LONGEST_TITLE).collect())
}

#[test]
fn a_title_loses_what_changes_and_a_path_is_no_title() {
    for (name, title, expected) in [
        ("postgres", "postgres: checkpointer", Some("postgres: checkpointer")),
        ("postgres", "postgres: ann shop [local] idle in transaction", Some("postgres: ann shop [local]")),
        ("postgres", "postgres: 15/main: ann shop ::1(40122) SELECT", Some("postgres: 15/main: ann shop ::1")),
        ("nginx", "nginx: master process /usr/sbin/nginx", Some("nginx: master process /usr/sbin/nginx")),
        ("redis-server", "redis-rdb-bgsave *:6379", Some("redis-rdb-bgsave *:6379")),
        ("postgres", "/usr/lib/postgresql/15/bin/postgres", None),
        ("my app", "/opt/my tools/my app", None),
        ("a name that is ", "./a name that is long", None),
        ("script.py", "python3", None),
    ] {
        assert_eq!(lasting_title(name, title).as_deref(), expected);
    }
}
