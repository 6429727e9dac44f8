//! Divides the time of slow calls into a few causes.
//!
//! Samples scatter over many leaves, so single stacks say little. A cause is a subtree of the call tree, cut where the
//! time divides between several large branches.

mod wakers;

use std::collections::BTreeMap;

use super::{Cause, NEARLY_ALL};
use crate::internal::recording::{Frame, FrameId, FrameKind, Note, Recording, State, Waker};

/// A cause with a smaller share of the slow calls' time is left out.
const SMALLEST_CAUSE: f64 = 0.05;
/// Blocked time has a lower threshold, since other threads may queue up behind the one that waits.
const SMALLEST_WAIT: f64 = 0.01;
/// A branch with this share of the slow calls' time becomes a cause of its own.
const LARGE_BRANCH: f64 = 0.12;

/// One sampled stack, from the traced function down, with its time in the mean call of each cohort.
#[derive(Clone, Copy)]
pub struct SampledStack<'a> {
    pub frames: &'a [FrameId],
    /// The notes that follow the frames.
    pub notes: &'a [FrameId],
    pub slow_ns: f64,
    pub typical_ns: f64,
    pub samples: u64,
    pub waker: Option<&'a Waker>,
}

pub struct CauseFinder<'a> {
    pub recording: &'a Recording,
    /// The latency of the mean slow call.
    pub call_ns: f64,
    pub causes: Vec<Cause<'a>>,
}

/// Splits a stack into its frames, and the notes that it ends in.
pub fn split_notes<'a>(recording: &Recording, stack: &'a [FrameId]) -> (&'a [FrameId], &'a [FrameId]) {
    let last = stack.iter().rposition(|&frame| Note::of(&recording.frames()[frame as usize]).is_none());
    stack.split_at(last.map_or(0, |last| last + 1))
}

fn slow_ns(paths: &[SampledStack]) -> f64 {
    paths.iter().map(|path| path.slow_ns).sum()
}

fn slow_paths<'a>(paths: &[SampledStack<'a>]) -> Vec<SampledStack<'a>> {
    paths.iter().copied().filter(|path| path.slow_ns > 0.0).collect()
}

impl<'a> CauseFinder<'a> {
    /// Finds the causes in paths that share their first `depth` frames.
    pub fn divide(&mut self, state: State, paths: Vec<SampledStack<'a>>, mut depth: usize) {
        let total_ns = slow_ns(&paths);
        let smallest = if matches!(state, State::Blocked(_)) { SMALLEST_WAIT } else { SMALLEST_CAUSE };
        if total_ns < smallest * self.call_ns {
            return;
        }
        // Run-queue time is one cause: a busy machine preempts a thread wherever it happens to be, so stacks say
        // nothing.
        if state == State::RunQueue {
            return self.add_cause(state, &paths, None);
        }
        // Only the slow calls decide where to cut. Skipping the typical calls' paths saves work, as there can be fifty
        // times as many.
        let (start, mut trunk) = (depth, Vec::new());
        let mut branches = self.branches(&slow_paths(&paths), depth);
        while let Some((_, heaviest)) = branches.first().filter(|(_, it)| slow_ns(it) >= NEARLY_ALL * total_ns) {
            trunk.push(heaviest[0].frames[depth]);
            depth += 1;
            branches = self.branches(heaviest, depth);
        }
        // Do not split on kernel frames: where a system call spends its time is a detail of one cause.
        branches.retain(|(frame, it)| frame.kind != FrameKind::Kernel && slow_ns(it) >= LARGE_BRANCH * self.call_ns);
        // Naming the traced function as the cause explains nothing, so right below it one large branch is enough to
        // split.
        if branches.len() < if depth <= 1 { 1 } else { 2 } {
            return self.add_cause(state, &paths, None);
        }
        let is_in_branch = |path: &SampledStack| {
            self.frame(path, depth).is_some_and(|frame| branches.iter().any(|(branch, _)| branch.name == frame.name))
        };
        let remainder: Vec<SampledStack> = paths.iter().copied().filter(|path| !is_in_branch(path)).collect();
        if slow_ns(&remainder) >= SMALLEST_CAUSE * self.call_ns {
            self.add_cause(state, &remainder, Some(depth));
        }
        for (_, branch) in branches {
            let prefix = [&trunk[..], &[branch[0].frames[depth]]].concat();
            let along = paths.iter().copied().filter(|path| self.starts_with(&path.frames[start..], &prefix)).collect();
            self.divide(state, along, depth + 1);
        }
    }

    /// Whether `frames` starts with frames of the same names as `prefix`.
    fn starts_with(&self, frames: &[FrameId], prefix: &[FrameId]) -> bool {
        let name = |frame: FrameId| &self.recording.frames()[frame as usize].name;
        frames.len() >= prefix.len()
            && frames.iter().zip(prefix).all(|(&own, &its)| own == its || name(own) == name(its))
    }

    fn frame(&self, path: &SampledStack, depth: usize) -> Option<&'a Frame> {
        Some(&self.recording.frames()[*path.frames.get(depth)? as usize])
    }

    /// Groups the paths by the name of their frame at `depth`, the heaviest group first.
    fn branches(&self, paths: &[SampledStack<'a>], depth: usize) -> Vec<(&'a Frame, Vec<SampledStack<'a>>)> {
        let mut by_name = BTreeMap::<&str, (&Frame, Vec<SampledStack>)>::new();
        for path in paths {
            if let Some(frame) = self.frame(path, depth) {
                by_name.entry(&frame.name).or_insert((frame, Vec::new())).1.push(*path);
            }
        }
        let mut branches: Vec<_> = by_name.into_values().collect();
        branches.sort_by_cached_key(|(_, paths)| std::cmp::Reverse(slow_ns(paths) as u64));
        branches
    }

    fn add_cause(&mut self, state: State, paths: &[SampledStack<'a>], divided_at: Option<usize>) {
        let total_ns = slow_ns(paths);
        let (mut frames, mut below) = (Vec::new(), slow_paths(paths));
        while let Some((_, heaviest)) = self.branches(&below, frames.len()).into_iter().next() {
            let share = slow_ns(&heaviest) / total_ns;
            let frame = self.heaviest_frame(&heaviest, frames.len());
            let is_incidental = |frame: &Frame| state == State::RunQueue && frame.kind == FrameKind::Kernel;
            let Some(frame) = frame.filter(|frame| share >= 0.5 && !is_incidental(frame)) else { break };
            frames.push((frame, share));
            below = heaviest;
        }
        let is_remainder = divided_at.is_some_and(|depth| frames.len() <= depth);
        let waker = wakers::heaviest(self.recording, paths);
        let ends = waker.iter().flat_map(|it| &it.ends).flat_map(|(end, ns)| end.iter().map(|&frame| (frame, *ns)));
        let notes = self.heaviest_notes(paths).into_iter().chain(ends);
        frames.extend(notes.map(|(note, ns)| (note, ns / total_ns)));
        self.causes.push(Cause {
            state,
            is_remainder,
            frames,
            share: (total_ns / self.call_ns).min(1.0),
            slow_ns: total_ns as u64,
            typical_ns: paths.iter().map(|path| path.typical_ns).sum::<f64>() as u64,
            samples: paths.iter().map(|path| path.samples).fold(0, u64::saturating_add),
            waker: waker.map(|it| (it.waker, it.woken_ns / total_ns)),
        });
    }

    /// The frame at `depth` with the most time. The frames there share a name, but can differ in their source line.
    fn heaviest_frame(&self, paths: &[SampledStack], depth: usize) -> Option<&'a Frame> {
        let mut by_frame = BTreeMap::<FrameId, f64>::new();
        paths.iter().for_each(|path| *by_frame.entry(path.frames[depth]).or_default() += path.slow_ns);
        let (frame, _) = by_frame.into_iter().max_by(|left, right| left.1.total_cmp(&right.1))?;
        Some(&self.recording.frames()[frame as usize])
    }

    /// The notes that the most time has, each with its time. Each is chosen among the paths that have those before it.
    fn heaviest_notes(&self, paths: &[SampledStack<'a>]) -> Vec<(&'a Frame, f64)> {
        let mut below: Vec<_> =
            slow_paths(paths).iter().map(|path| SampledStack { frames: path.notes, ..*path }).collect();
        let mut notes = Vec::new();
        while let Some((note, heaviest)) = self.branches(&below, notes.len()).into_iter().next() {
            notes.push((note, slow_ns(&heaviest)));
            below = heaviest;
        }
        notes
    }
}
