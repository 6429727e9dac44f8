//! A profile's names and phrases, which the report and the screen share.

use crate::internal::analysis::{Breakdown, FunctionIndex, IdleWaits};
use crate::internal::recording::{Frame, FrameKind, Function, Recording, source_position};
use crate::internal::text::{cut, short_names};
use crate::internal::words::{duration, plural, printable};

/// A phrase that says how many samples a profile's figures come from.
pub fn basis(breakdown: &Breakdown) -> String {
    match breakdown.samples {
        // These waits were sampled when they began, before this period.
        0 => "all of it in waits that were under way".to_owned(),
        samples => format!("from {}", plural(samples, "sample")),
    }
}

/// Names the time that is set apart, if there is any: `40.0s in which 4 idle threads waited for work`.
pub(crate) fn idle_phrase(idle: &IdleWaits) -> Option<String> {
    let (threads, whole) = (idle.threads(), idle.threads().round());
    // The number is a mean over time, so it is not whole if threads came, went or also worked.
    let who = match (whole - threads).abs() <= 0.1 {
        _ if idle.waits.is_empty() => return None,
        true if whole >= 1.0 => plural(whole as u64, "idle thread"),
        _ if threads < 1.0 => "threads".into(),
        _ => format!("{threads:.1} idle threads, on average,"),
    };
    Some(format!("{} in which {who} waited for work", duration(idle.blocked_ns())))
}

/// Distinct, printable names of at most `width` columns. Kernel and inlined functions are marked.
pub fn function_names(
    recording: &Recording,
    breakdown: &Breakdown,
    indexes: &[FunctionIndex],
    width: usize,
) -> Vec<String> {
    let mut distinct = indexes.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    let mark = |index: FunctionIndex| match recording.frames()[breakdown.functions[index].frame as usize].kind {
        FrameKind::Kernel => " [kernel]",
        FrameKind::Inline => " [inlined]",
        FrameKind::User | FrameKind::Marker => "",
    };
    let name = |&index: &FunctionIndex| {
        let function = Function { name: breakdown.functions[index].name.clone(), ..Function::default() };
        short_names(&[&function], width.saturating_sub(mark(index).len())).concat() + mark(index)
    };
    let mut names: Vec<String> = distinct.iter().map(name).collect();
    let clashes = (0..names.len()).filter(|&at| names.iter().filter(|name| **name == names[at]).count() > 1);
    for at in clashes.collect::<Vec<_>>() {
        names[at] = cut(&printable(&breakdown.functions[distinct[at]].name), width).into();
    }
    indexes.iter().map(|index| names[distinct.partition_point(|other| other < index)].clone()).collect()
}

/// A frame's file name and line: `db_impl.cc:412`.
pub fn source_line(frame: &Frame) -> String {
    source_position(frame.source_file.as_deref().unwrap_or_default(), frame.line.unwrap_or(0).into())
}
