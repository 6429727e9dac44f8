//! A stack on a line or two, `caller > callee`, without the frames that every stack has.

use crate::internal::analysis::{NEARLY_ALL, is_own_code};
use crate::internal::names::{bare_name, bare_path, is_c_runtime};
use crate::internal::recording::{Frame, FrameKind, Note};
use crate::internal::words::percent;

/// A long chain keeps this many frames at its start, and this many at its end.
const ENDS: (usize, usize) = (4, 7);
/// How many frames [`chain_end`] keeps.
const LAST_FRAMES: usize = 4;
/// Frames that every system call, interrupt or wait has.
const KERNEL_PLUMBING: [&str; 18] = [
    "entry_",
    "do_syscall",
    "x64_sys",
    "se_sys",
    "do_sys",
    "asm_",
    "irqentry",
    "exit_to_user",
    "syscall_exit",
    "schedule",
    "io_schedule",
    "preempt_",
    "futex",
    "do_futex",
    "wait_for_co",
    "wait_on_bit",
    "out_of_line_wait",
    "bit_wait",
];

/// Each frame comes with the share of the time that passes through it. The share is printed wherever it drops.
pub fn chain(frames: &[(&Frame, f64)]) -> String {
    chain_keeping(frames, &[])
}

/// Like [`chain`]. However long it is, it keeps the `telling` frames.
pub(super) fn chain_keeping(frames: &[(&Frame, f64)], telling: &[&Frame]) -> String {
    let (user, kernel) = links(frames);
    let mut user = shortened(user, telling);
    // Of the kernel's frames, the first names the subsystem, and the last what it does or waits for.
    match &kernel[..] {
        [] => {}
        [only] => user.push(format!("kernel: {only}")),
        [first, last] => user.push(format!("kernel: {first} > {last}")),
        [first, .., last] => user.push(format!("kernel: {first} > … > {last}")),
    }
    user.join(" > ")
}

/// The last few frames outside the kernel, for a stack whose start says little, such as a waker's.
pub(super) fn chain_end<'a>(frames: impl Iterator<Item = &'a Frame>) -> String {
    let (user, _) = links(&frames.map(|frame| (frame, 1.0)).collect::<Vec<_>>());
    let is_last = |at: usize| at + 1 == user.len();
    let named = user.iter().enumerate().filter(|&(at, (frame, _))| is_named(frame) || is_last(at));
    let named: Vec<_> = named.map(|(_, (_, text))| &**text).collect();
    named[named.len().saturating_sub(LAST_FRAMES)..].join(" > ")
}

/// Whether a frame has a name to know it by, and not only a file and an address.
pub(super) fn is_named(frame: &Frame) -> bool {
    frame.symbol.is_some() || !frame.name.contains("+0x")
}

/// Puts `…` for the middle of a long chain. Frames without a name go first, since they tell a reader nothing.
fn shortened(links: Vec<(&Frame, String)>, telling: &[&Frame]) -> Vec<String> {
    if links.len() <= ENDS.0 + ENDS.1 + 1 {
        return links.into_iter().map(|(_, text)| text).collect();
    }
    let named: Vec<usize> = (0..links.len()).filter(|&at| is_named(links[at].0)).collect();
    let at_ends: Vec<usize> = named.iter().take(ENDS.0).chain(named.iter().rev().take(ENDS.1)).copied().collect();
    let last = links.len() - 1;
    let mut kept: Vec<String> = Vec::new();
    for (at, (frame, text)) in links.into_iter().enumerate() {
        // A share holds for all that follows it, so its frame stays too.
        let is_kept = at == 0 || at == last || at_ends.contains(&at) || text.ends_with("%)");
        if is_kept || telling.iter().any(|it| std::ptr::eq(*it, frame)) {
            kept.push(text);
        } else if kept.last().is_none_or(|last| last != "…") {
            kept.push("…".into());
        }
    }
    kept
}

pub(super) fn is_runtime(frame: &Frame) -> bool {
    frame.name == "_start" || frame.object.as_deref().is_some_and(is_c_runtime) || is_go_runtime(frame)
}

fn is_go_runtime(frame: &Frame) -> bool {
    crate::internal::names::is_in_go_runtime(&frame.name)
}

/// The names to print: those of user frames, each with its frame, and those of kernel frames.
fn links<'a>(frames: &[(&'a Frame, f64)]) -> (Vec<(&'a Frame, String)>, Vec<String>) {
    let is_own = |frame: &Frame| matches!(frame.kind, FrameKind::User | FrameKind::Inline) && !is_runtime(frame);
    let own = frames.iter().position(|(frame, _)| is_own(frame)).zip(frames.iter().rposition(|(it, _)| is_own(it)));
    let has_line = frames
        .iter()
        .rposition(|(it, _)| is_own_code(it, &bare_name(&it.name)) && !is_runtime(it))
        .or(own.map(|(_, last)| last));
    let (mut user, mut kernel, mut shown_share) = (Vec::new(), Vec::new(), 1.0);
    for (at, &(frame, share)) in frames.iter().enumerate() {
        let is_plumbing = match frame.kind {
            FrameKind::Marker => Note::of(frame).is_some(),
            FrameKind::Kernel => KERNEL_PLUMBING.iter().any(|it| frame.name.trim_start_matches('_').starts_with(it)),
            // Of the C library, keep only the function that the program calls: not its internals, nor the frames that
            // start a thread.
            _ => is_runtime(frame) && own.is_some_and(|(first, _)| at < first || is_runtime(frames[at - 1].0)),
        };
        if is_plumbing {
            continue;
        }
        let mut link = short_name(&frame.name);
        if let Some((file, line)) = frame.source_file.as_ref().zip(frame.line)
            && has_line == Some(at)
        {
            link += &format!(" at {}:{line}", file.rsplit('/').next().unwrap_or(file));
        }
        if share < NEARLY_ALL * shown_share {
            link += &format!(" ({})", percent(share));
            shown_share = share;
        }
        let links: &mut Vec<(&Frame, String)> = if frame.kind == FrameKind::Kernel { &mut kernel } else { &mut user };
        if links.last().is_none_or(|(_, last)| *last != link) {
            links.push((frame, link));
        }
    }
    (user, kernel.into_iter().map(|(_, text)| text).collect())
}

/// The function, and the type or module that it is in; for a closure, the function too.
pub(super) fn short_name(name: &str) -> String {
    // A Go function is known by the last element of its package's path.
    let package_end = name.find(['(', '[', '<', ':', ' ']).unwrap_or(name.len());
    let name = &name[name[..package_end].rfind('/').map_or(0, |at| at + 1)..];
    let (path, starts) = bare_path(name);
    let start = starts.iter().rev().skip(1).find(|&&start| !path[start..].starts_with('{')).map_or(0, |&start| start);
    path[start..].to_owned()
}

#[test]
fn a_short_name_still_says_what_it_is() {
    let names = ["db::Table::get(int)", "app::main::{{closure}}::{{closure}}", "libdb.so.7.8+0x8d07c0", "main"];
    assert_eq!(names.map(short_name), ["Table::get", "main::{{closure}}::{{closure}}", names[2], "main"]);
}
