//! Picks, of all the wakers of a cause and all their chains, the one to show.

use std::collections::BTreeMap;

use super::SampledStack;
use crate::internal::recording::{Frame, FrameKind, Link, Note, Recording, State, Waker};

/// Chains whose end is known are preferred to the others, if they hold this share of the waker's time.
const TELLING_SHARE: f64 = 0.1;

/// Beside the end of the chain that is shown, this many others are, if each has this share of the wait.
const OTHER_ENDS: (usize, f64) = (2, 0.1);

pub struct HeaviestWaker<'a> {
    pub waker: &'a Waker,
    /// The time of the waits that were ended from the same code.
    pub woken_ns: f64,
    /// Where its chain ends, and then where other heavy chains do: each as a `[meanwhile]` marker and the frames after
    /// it, with the time that leads there.
    pub ends: Vec<(Vec<&'a Frame>, f64)>,
}

struct Candidate<'a> {
    waker: &'a Waker,
    ns: f64,
    /// The stack without what tells like threads apart: their names, pids and values, and the kernel's frames.
    frames: Vec<&'a Frame>,
    /// How many of those say what the last waker of the chain was doing.
    end_length: usize,
}

impl<'a> Candidate<'a> {
    fn new(recording: &'a Recording, waker: &'a Waker, ns: f64) -> Self {
        let (mut frames, mut end_length) = (Vec::new(), 0);
        for frame in recording.stack(waker.stack).filter(|frame| frame.kind != FrameKind::Kernel) {
            match Note::of(frame) {
                None | Some(Note::Meanwhile(_) | Note::Go(_)) => frames.push(frame),
                Some(Note::Waker(_)) if end_length == 0 => end_length = frames.len(),
                Some(_) => {}
            }
        }
        Self { waker, ns, frames, end_length }
    }

    /// What the last waker of the chain was doing, if that is known.
    fn end(&self) -> Option<State> {
        if let Note::Meanwhile(state) = Note::of(self.frames.first()?)? { state } else { None }
    }

    /// Code that runs is sampled all over, so all of it counts as one end.
    fn has_end_of(&self, other: &Self) -> bool {
        let names = |it: &Self| it.frames[..it.end_length].iter().map(|&frame| &frame.name).collect::<Vec<_>>();
        self.end() == other.end() && (self.end() == Some(State::OnCpu) || names(self) == names(other))
    }
}

fn total_ns(candidates: &[&Candidate]) -> f64 {
    candidates.iter().map(|it| it.ns).sum()
}

/// The heaviest of the groups that `key` divides the candidates into. Those without a key are left out.
fn heaviest_group<'a, 'b, Key: Ord>(
    candidates: &[&'b Candidate<'a>],
    key: impl Fn(&Candidate<'a>) -> Option<Key>,
) -> Option<Vec<&'b Candidate<'a>>> {
    let mut groups = BTreeMap::<Key, Vec<_>>::new();
    candidates.iter().for_each(|&it| key(it).into_iter().for_each(|key| groups.entry(key).or_default().push(it)));
    groups.into_values().max_by(|left, right| total_ns(left).total_cmp(&total_ns(right)))
}

/// Wakers are grouped by the names in their stacks, since the threads of a pool run the same code under several thread
/// names. Among the heaviest group's chains the end is chosen first, since many ways can lead to one root cause.
pub fn heaviest<'a>(recording: &'a Recording, paths: &[SampledStack<'a>]) -> Option<HeaviestWaker<'a>> {
    let mut by_waker = BTreeMap::<_, (&Waker, f64)>::new();
    for (waker, ns) in paths.iter().filter_map(|path| Some((path.waker?, path.slow_ns))).filter(|(_, ns)| *ns > 0.0) {
        by_waker.entry((waker.stack, &waker.thread)).or_insert((waker, 0.0)).1 += ns;
    }
    let all: Vec<_> = by_waker.into_values().map(|(waker, ns)| Candidate::new(recording, waker, ns)).collect();
    let woken = heaviest_group(&all.iter().collect::<Vec<_>>(), |it| {
        let own = Link::chain(None, recording.stack(it.waker.stack)).remove(0).waking.frames.into_iter();
        Some(own.filter(|frame| frame.kind != FrameKind::Kernel).map(|frame| &frame.name).collect::<Vec<_>>())
    })?;
    let woken_ns = total_ns(&woken);

    let known: Vec<_> = woken.iter().copied().filter(|it| it.end().is_some()).collect();
    let left = if total_ns(&known) >= TELLING_SHARE * woken_ns { known } else { woken.clone() };
    let chosen = heaviest_chain(left)?;
    let end = |last: &Candidate<'a>, among: &[&Candidate]| {
        (last.frames[..last.end_length].to_vec(), among.iter().filter(|it| it.has_end_of(last)).map(|it| it.ns).sum())
    };
    let mut ends = Vec::from_iter((chosen.end_length > 0).then(|| end(chosen, &woken)));

    let all_ns: f64 = paths.iter().map(|path| path.slow_ns).sum();
    let mut others: Vec<_> = all.iter().filter(|it| it.end().is_some() && !it.has_end_of(chosen)).collect();
    for _ in 0..OTHER_ENDS.0 {
        let Some(other) = heaviest_chain(others.clone()).filter(|_| !ends.is_empty()) else { break };
        ends.extend(Some(end(other, &others)).filter(|(_, ns)| *ns >= OTHER_ENDS.1 * all_ns));
        others.retain(|it| !it.has_end_of(other));
    }
    Some(HeaviestWaker { waker: chosen.waker, woken_ns, ends })
}

/// Follows the heaviest branch of the candidates' frames, from the chain's end to the first waker.
fn heaviest_chain<'a, 'b>(mut left: Vec<&'b Candidate<'a>>) -> Option<&'b Candidate<'a>> {
    left = heaviest_group(&left, |it| Some(it.end()))?;
    // Only some runs on a CPU have a sample, and any of those says more than the rest.
    left = heaviest_group(&left, |it| (it.end_length > 1).then_some(())).unwrap_or(left);
    for depth in 0.. {
        left = heaviest_group(&left, |it| Some(it.frames.get(depth).map(|frame| &frame.name)))?;
        if left[0].frames.len() <= depth {
            break;
        }
    }
    left.into_iter().max_by(|left, right| left.ns.total_cmp(&right.ns))
}
