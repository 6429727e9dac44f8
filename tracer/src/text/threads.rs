//! `funclat stacks`: deadlocks first, and then each distinct stack with its threads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::explanation::wait_phrase;
use super::page::Page;
use super::{Style, chain, state_phrase, thread};
use crate::internal::names::bare_name;
use crate::internal::recording::{
    Frame, FrameKind, Goroutine, GoroutineState, MutexWait, ProcessDump, State, Thread, ThreadDump, ThreadState,
    WaitKind,
};
use crate::internal::words::{count, plural};

/// How many thread names, and how many mutexes, one group lists. JSON has them all.
const MOST_LISTED: usize = 8;
const INDENT: &str = "    ";

/// The threads that wait for each mutex, by its address.
type Waiters<'a> = BTreeMap<u64, (&'a MutexWait, Vec<&'a Thread>)>;

pub fn threads(dump: &ThreadDump, style: Style) -> String {
    write(dump, &dump.name, style, |_| ())
}

impl ProcessDump {
    /// Like [`threads`], with the goroutines.
    pub(crate) fn text(&self, style: Style) -> String {
        // A title is what tells the processes of one server apart. A path would only repeat the name.
        let name = if self.title.contains(' ') && !self.title.starts_with(['/', '.']) {
            &self.title
        } else {
            &self.threads.name
        };
        write(&self.threads, name, style, |page| match &self.goroutines {
            None => {}
            Some(Ok(all)) => goroutines(page, &self.threads, all),
            Some(Err(why)) => {
                page.gap();
                page.paragraph("", &format!("The goroutines are not known: this is a Go program, but {why}."));
            }
        })
    }
}

fn goroutines(page: &mut Page, dump: &ThreadDump, all: &[Goroutine]) {
    let groups = Goroutine::groups(all);
    page.gap();
    page.line(&format!("{}, {}", plural(all.len() as u64, "goroutine"), plural(groups.len() as u64, "distinct stack")));
    for group in groups {
        let state = match group[0].state {
            GoroutineState::Running => "running, in the threads above",
            GoroutineState::Runnable => "waiting for a thread",
            GoroutineState::Waiting(wait) => wait_phrase(State::Blocked(WaitKind::Other), wait),
        };
        let mut ids: Vec<_> = group.iter().take(MOST_LISTED).map(|it| it.id.to_string()).collect();
        ids.extend(
            (group.len() > MOST_LISTED).then(|| format!("and {} more", count((group.len() - MOST_LISTED) as u64))),
        );
        page.gap();
        page.paragraph("", &format!("{} {state}: {}", plural(group.len() as u64, "goroutine"), ids.join(", ")));
        stack(page, group[0].stack.iter().flat_map(|&id| dump.stack(id)));
    }
}

/// `after_threads` writes what comes between the threads and the closing note.
fn write(dump: &ThreadDump, name: &str, style: Style, after_threads: impl FnOnce(&mut Page)) -> String {
    let (mut page, groups) = (Page::new(style), dump.groups());
    let (all, distinct) = (plural(dump.threads.len() as u64, "thread"), plural(groups.len() as u64, "distinct stack"));
    page.paragraph("", &format!("pid {} ({name}): {all}, {distinct}, innermost frame first", dump.pid));
    dump.deadlocks().iter().for_each(|cycle| deadlock(&mut page, dump, cycle));
    let contended = waiters(&dump.threads);
    for group in &groups {
        page.gap();
        page.paragraph("", &format!("{} {}: {}", plural(group.len() as u64, "thread"), state(group), names(group)));
        mutexes(&mut page, dump, group, &contended);
        stack(&mut page, dump.stack(group[0].stack));
    }
    after_threads(&mut page);
    unnamed(&mut page, dump);
    page.text
}

/// Names the files whose frames have no symbol, and so are shown by address.
fn unnamed(page: &mut Page, dump: &ThreadDump) {
    let is_unnamed =
        |frame: &&Frame| frame.kind == FrameKind::User && frame.symbol.is_none() && frame.name.contains("+0x");
    let files: BTreeSet<_> = dump.frames.iter().filter(is_unnamed).filter_map(|it| it.object.as_deref()).collect();
    if !files.is_empty() {
        let files = Vec::from_iter(files).join(", ");
        page.gap();
        page.paragraph(
            "",
            &format!(
                "Functions without a symbol in {files}: install the debug files, or use --debug-dir or DEBUGINFOD_URLS."
            ),
        );
    }
}

fn waiters<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Waiters<'a> {
    let mut waiters = Waiters::new();
    for (thread, mutex) in threads.into_iter().filter_map(|thread| Some((thread, thread.mutex.as_ref()?))) {
        waiters.entry(mutex.address).or_insert((mutex, Vec::new())).1.push(thread);
    }
    waiters
}

fn deadlock(page: &mut Page, dump: &ThreadDump, cycle: &[&Thread]) {
    let is_timed = cycle.iter().any(|thread| thread.mutex.as_ref().is_some_and(|mutex| mutex.timed));
    let who = match cycle.len() {
        1 => "a thread waits for a mutex that it holds itself".into(),
        threads => format!("{threads} threads wait for each other"),
    };
    page.gap();
    page.paragraph("", &format!("Deadlock{}: {who}", if is_timed { ", until a timed lock gives up" } else { "" }));
    for (waiter, mutex) in cycle.iter().filter_map(|waiter| Some((waiter, waiter.mutex.as_ref()?))) {
        page.paragraph("  ", &format!("{} waits for {}", label(waiter), held_mutex(dump, waiter, mutex)));
        let frames = dump.stack(waiter.stack).filter(|frame| frame.kind != FrameKind::Kernel);
        page.paragraph(INDENT, &format!("in {}", chain(&frames.map(|frame| (frame, 1.0)).collect::<Vec<_>>())));
    }
}

fn state(group: &[&Thread]) -> String {
    let wait = match group[0].wait {
        _ if group.iter().all(|thread| thread.mutex.is_some()) => "waiting for a mutex",
        // Most threads in a futex are idle on a condition variable, so "waiting for a lock" would mislead.
        None | Some(WaitKind::Lock) => "blocked",
        Some(kind) => state_phrase(State::Blocked(kind)),
    };
    match group[0].state {
        ThreadState::Running => "running".into(),
        ThreadState::Runnable => state_phrase(State::RunQueue).into(),
        ThreadState::Uninterruptible => format!("{wait}, uninterruptibly"),
        ThreadState::Blocked => wait.into(),
        ThreadState::Stopped => "stopped".into(),
    }
}

fn label(it: &Thread) -> String {
    thread(&it.name, it.tid)
}

/// Lists threads as `worker (8), main/412`. Up to three threads of one name are listed with their ids.
fn names(threads: &[&Thread]) -> String {
    let mut by_name = BTreeMap::<_, Vec<&Thread>>::new();
    threads.iter().for_each(|thread| by_name.entry(&thread.name).or_default().push(thread));
    let mut by_name: Vec<_> = by_name.into_values().collect();
    by_name.sort_by_key(|same| (Reverse(same.len()), same[0].tid));
    let (shown, rest) = by_name.split_at(by_name.len().min(MOST_LISTED));
    let shown = shown.iter().map(|same| match same.len() {
        ..=3 => same.iter().map(|it| label(it)).collect::<Vec<_>>().join(", "),
        number => format!("{} ({})", same[0].name, count(number as u64)),
    });
    let more =
        (!rest.is_empty()).then(|| format!("and {} more", count(rest.iter().map(Vec::len).sum::<usize>() as u64)));
    shown.chain(more).collect::<Vec<_>>().join(", ")
}

fn mutex_name(mutex: &MutexWait) -> String {
    format!("mutex {}", mutex.name.clone().unwrap_or_else(|| format!("{:#x}", mutex.address)))
}

fn held_mutex(dump: &ThreadDump, waiter: &Thread, mutex: &MutexWait) -> String {
    let owner = dump.owner(waiter).map(label).unwrap_or_else(|| {
        let cause = if mutex.shared { "is in another process" } else { "held it across a fork" };
        format!("thread {}, which has exited or {cause}", mutex.owner_inner_tid)
    });
    format!("{}, held by {owner}", mutex_name(mutex))
}

/// Lists the contended mutexes that the group's threads hold, and the mutexes that they wait for.
fn mutexes(page: &mut Page, dump: &ThreadDump, group: &[&Thread], contended: &Waiters) {
    let member = |tid| group.binary_search_by_key(&tid, |thread| thread.tid).ok().map(|at| group[at]);
    let subject = |threads: &[&Thread]| if threads.len() == group.len() { String::new() } else { names(threads) + " " };
    let held = contended.values().filter_map(|(mutex, waiters)| {
        let (owner, waiters) = (subject(&[member(mutex.owner_tid?)?]), plural(waiters.len() as u64, "thread"));
        Some(format!("{owner}holding {}, wanted by {waiters}", mutex_name(mutex)))
    });
    let wanted = waiters(group.iter().copied()).into_values();
    let wanted = wanted.map(|(mutex, it)| format!("{}waiting for {}", subject(&it), held_mutex(dump, it[0], mutex)));
    for lines in [held.collect::<Vec<_>>(), wanted.collect()] {
        lines.iter().take(MOST_LISTED).for_each(|line| page.paragraph("  ", line));
        if lines.len() > MOST_LISTED {
            page.line(&format!("  and {} more", count((lines.len() - MOST_LISTED) as u64)));
        }
    }
}

/// Prints each user frame on one line, however long, so that grep finds it whole. The kernel's frames share one line.
fn stack<'a>(page: &mut Page, frames: impl Iterator<Item = &'a Frame>) {
    let (kernel, user): (Vec<_>, Vec<_>) = frames.map(|it| (it, 1.0)).partition(|(it, _)| it.kind == FrameKind::Kernel);
    let kernel = Some(chain(&kernel)).filter(|line| !line.is_empty());
    let lines: Vec<_> = kernel.into_iter().chain(user.iter().rev().map(|(frame, _)| frame_line(frame))).collect();
    for same in lines.chunk_by(|a, b| a == b) {
        let times = if same.len() > 1 { format!(" ({} times)", count(same.len() as u64)) } else { String::new() };
        page.line(&format!("{INDENT}{}{times}", same[0]));
    }
}

fn frame_line(frame: &Frame) -> String {
    let location = match (&frame.source_file, frame.line, &frame.object) {
        (Some(file), Some(line), _) => format!(" at {}:{line}", file.rsplit('/').next().unwrap_or(file)),
        // A frame without a symbol already has its file in its name.
        (_, _, Some(object)) if frame.symbol.is_some() => format!(" in {object}"),
        _ => String::new(),
    };
    let name = if frame.symbol.is_some() { bare_name(&frame.name) } else { frame.name.clone() };
    format!("{name}{location}{}", if frame.kind == FrameKind::Inline { " (inlined)" } else { "" })
}
