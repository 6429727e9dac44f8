//! Gives each distinct frame and stack an id, in the order in which updates announce them to the views.
//!
//! A large program never runs out of new stacks. Once a quota is spent, a stack with little weight is folded: it keeps
//! its frames from the root to the deepest one that has enough weight, and `[folded]` replaces the rest.

use std::hash::BuildHasher;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use tracer_common::waits::LONG_WAIT_NS;

use super::quota::Quota;
use super::symbolizer::plain_frame;
use crate::internal::recording::{FOLDED, Frame, FrameId, FrameKind, StackId};

pub const TRUNCATED: &str = "[truncated]";

/// The memory for frames and stacks together. Up to three views each hold a copy.
const ALLOWANCE_BYTES: usize = 10 << 20;
/// One system call, such as `execve`, takes thousands of paths through the kernel. Each user stack gets this many for
/// free. Further paths need enough weight from the start, so that a simple program's memory levels off within minutes.
const FIRST_KERNEL_PATHS: u8 = 16;
const KERNEL_ALLOWANCE_BYTES: usize = 256 << 10;
/// The memory for frames that appeared only in the part of a stack that was folded away.
const MAX_UNANNOUNCED_BYTES: usize = 4 << 20;

/// The memory for stacks with chains and other notes, which take none from plain stacks. Details, of which there is no
/// end, may use the first third of it. The last third is for long waits, which are rare and matter most.
const NOTES_ALLOWANCE_BYTES: usize = 3 << 20;

/// How much a new stack may say of a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NoteRoom {
    /// Pids, titles and values too.
    Details,
    Chains,
    /// Only stacks that are known already.
    Full,
}

/// A frame's index in the catalog. The frame gets a [`FrameId`] only once it appears in a stack that is kept.
pub type FrameIndex = u32;

struct FrameEntry {
    id: Option<FrameId>,
    /// Identifies the frame in the quotas, since [`Catalog::forget_unannounced`] changes its index.
    hash: u64,
}

pub struct Catalog {
    frames: IndexMap<Frame, FrameEntry, FxBuildHasher>,
    announced_frames: FrameId,
    unannounced_bytes: usize,
    stacks: IndexSet<Box<[FrameId]>, FxBuildHasher>,
    quota: Quota,
    kernel_quota: Quota,
    note_bytes: usize,
    /// How many kernel paths have been seen below each user stack, keyed by the hash of its frames.
    kernel_paths: FxHashMap<u64, u8>,
    pub new_frames: Vec<Frame>,
    pub new_stacks: Vec<Vec<FrameId>>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            frames: IndexMap::default(),
            announced_frames: 0,
            unannounced_bytes: 0,
            stacks: IndexSet::default(),
            quota: Quota::new(ALLOWANCE_BYTES),
            kernel_quota: Quota::spent(KERNEL_ALLOWANCE_BYTES),
            kernel_paths: FxHashMap::default(),
            note_bytes: 0,
            new_frames: Vec::new(),
            new_stacks: Vec::new(),
        }
    }
}

fn frame_bytes(frame: &Frame) -> usize {
    let texts = [&frame.symbol, &frame.object, &frame.source_file].into_iter().flatten().chain([&frame.name]);
    size_of::<Frame>() + texts.map(|text| text.len() + 16).sum::<usize>()
}

/// The memory that a view spends on a stack. Each frame counts twice, since it may also be a node of the TUI's call
/// tree.
pub fn stack_bytes(frames: usize) -> usize {
    64 + 2 * frames * size_of::<FrameId>()
}

impl Catalog {
    pub fn frame(&mut self, frame: Frame) -> FrameIndex {
        let entry = self.frames.entry(frame);
        let index = entry.index();
        entry.or_insert_with_key(|frame| {
            self.unannounced_bytes += frame_bytes(frame);
            FrameEntry { id: None, hash: FxBuildHasher.hash_one(frame) }
        });
        index as FrameIndex
    }

    pub fn marker(&mut self, name: &str) -> FrameIndex {
        self.frame(plain_frame(name, FrameKind::Marker))
    }

    /// Returns the stack's id. `frames` are root first. `weight` is the sample's; a stack without one is never folded.
    pub fn stack(&mut self, mut frames: Vec<FrameIndex>, weight: Option<u32>) -> StackId {
        let entries = frames.iter().map(|&frame| &self.frames[frame as usize]);
        let ids: Option<Vec<FrameId>> = entries.clone().map(|entry| entry.id).collect();
        if let Some(known) = ids.and_then(|ids| self.stacks.get_index_of(&ids[..])) {
            return known as StackId;
        }
        let hashes: Vec<u64> = entries.map(|entry| entry.hash).collect();
        let is_kernel = |&frame: &FrameIndex| {
            self.frames.get_index(frame as usize).is_some_and(|(frame, _)| frame.kind == FrameKind::Kernel)
        };
        let user = frames.iter().position(is_kernel).map(|depth| (depth, FxBuildHasher.hash_one(&hashes[..depth])));
        let crowded = user.filter(|(_, hash)| self.kernel_paths.get(hash) >= Some(&FIRST_KERNEL_PATHS));
        let mut kept = frames.len();
        if let Some(weight) = weight.filter(|_| !self.quota.has_room()) {
            kept = self.quota.weigh(hashes.iter().copied(), weight);
        }
        if let Some((weight, (depth, _))) = weight.zip(crowded) {
            kept = kept.min(self.kernel_quota.weigh(hashes.iter().copied(), weight).max(depth));
        }
        if kept < frames.len() {
            frames.splice(kept.., [self.marker(FOLDED)]);
        }
        let (next, bytes) = (self.stacks.len() as StackId, stack_bytes(frames.len()));
        let ids = frames.into_iter().map(|frame| self.announce(frame)).collect();
        let id = self.intern(ids);
        match user.filter(|&(depth, _)| id == next && kept > depth) {
            Some(_) if crowded.is_some() => self.kernel_quota.spend(bytes),
            Some((_, hash)) => *self.kernel_paths.entry(hash).or_default() += 1,
            None => {}
        }
        id
    }

    pub fn note_room(&self, wait_ns: u64) -> NoteRoom {
        match self.note_bytes * 3 / NOTES_ALLOWANCE_BYTES {
            0 => NoteRoom::Details,
            1 | 2 if wait_ns >= LONG_WAIT_NS => NoteRoom::Details,
            1 => NoteRoom::Chains,
            _ => NoteRoom::Full,
        }
    }

    /// Returns the stack that has these frames `before` and `after` those of `stack`; without room, `stack` itself.
    pub fn noted(&mut self, before: &[FrameIndex], stack: StackId, after: &[FrameIndex], room: NoteRoom) -> StackId {
        let entry =
            |&index: &FrameIndex| self.frames.get_index(index as usize).expect("the catalog gave out the index");
        let new_frames = before.iter().chain(after).map(entry).filter(|(_, entry)| entry.id.is_none());
        let new_bytes: usize = new_frames.map(|(frame, _)| frame_bytes(frame)).sum();
        if room == NoteRoom::Full && new_bytes > 0 {
            return stack;
        }
        let [before, after] =
            [before, after].map(|frames| frames.iter().map(|&it| self.announce(it)).collect::<Vec<_>>());
        let frames = [&before, self.frames_of(stack), &after].concat();
        if let Some(known) = self.stacks.get_index_of(&frames[..]) {
            return known as StackId;
        }
        if room == NoteRoom::Full {
            return stack;
        }
        self.note_bytes += new_bytes + stack_bytes(frames.len());
        self.new_stacks.push(frames.clone());
        self.stacks.insert_full(frames.into()).0 as StackId
    }

    pub fn frames_of(&self, stack: StackId) -> &[FrameId] {
        &self.stacks[stack as usize]
    }

    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    /// Returns the stack that ends in one more frame.
    pub fn extended(&mut self, stack: StackId, frame: FrameIndex) -> StackId {
        let frame = self.announce(frame);
        self.intern([self.frames_of(stack), &[frame]].concat())
    }

    /// Returns the stack that has the first `kept` frames of `stack`, followed by `[folded]`.
    pub fn fold(&mut self, stack: StackId, kept: usize) -> StackId {
        let marker = self.marker(FOLDED);
        let marker = self.announce(marker);
        self.intern([&self.frames_of(stack)[..kept], &[marker]].concat())
    }

    /// Drops the frames that were never announced, if they take too much memory. Returns true if it dropped them, which
    /// invalidates every [`FrameIndex`].
    pub fn forget_unannounced(&mut self) -> bool {
        let is_due = self.unannounced_bytes > MAX_UNANNOUNCED_BYTES;
        if is_due {
            self.frames.retain(|_, entry| entry.id.is_some());
            self.unannounced_bytes = 0;
        }
        is_due
    }

    fn announce(&mut self, index: FrameIndex) -> FrameId {
        let (frame, entry) = self.frames.get_index_mut(index as usize).expect("the catalog gave out the index");
        *entry.id.get_or_insert_with(|| {
            self.unannounced_bytes -= frame_bytes(frame);
            self.quota.spend(frame_bytes(frame));
            self.new_frames.push(frame.clone());
            self.announced_frames += 1;
            self.announced_frames - 1
        })
    }

    fn intern(&mut self, frames: Vec<FrameId>) -> StackId {
        let (id, is_new) = self.stacks.insert_full(frames[..].into());
        if is_new {
            self.quota.spend(stack_bytes(frames.len()));
            self.new_stacks.push(frames);
        }
        id as StackId
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(catalog: &mut Catalog, names: &[&str], weight: u32) -> String {
        catalog.forget_unannounced();
        let kind = |name: &str| if name.starts_with("sys_") { FrameKind::Kernel } else { FrameKind::User };
        let frames = names.iter().map(|name| catalog.frame(plain_frame(name, kind(name)))).collect();
        let stack = catalog.stack(frames, Some(weight)) as usize;
        let names = catalog.new_stacks[stack].iter().map(|&frame| &*catalog.new_frames[frame as usize].name);
        names.collect::<Vec<_>>().join(";")
    }

    #[test]
    fn endless_new_frames_fold_into_their_caller_while_heavy_and_known_stacks_stay_whole() {
        let mut catalog = Catalog::default();
        let leaf = |number: u32| format!("{number}{}", "x".repeat(2000));
        assert_eq!(add(&mut catalog, &["main", "early"], 1), "main;early");
        let mut flood = |numbers: std::ops::Range<u32>| {
            let last = numbers.map(|number| add(&mut catalog, &["main", "serve", &leaf(number)], 1)).last();
            assert_eq!(last.unwrap(), "main;serve;[folded]");
            assert!(catalog.unannounced_bytes < MAX_UNANNOUNCED_BYTES + 3000);
            (catalog.new_frames.len(), catalog.new_stacks.len())
        };
        assert_eq!(flood(0..7000), flood(7000..14_000));

        assert_eq!(add(&mut catalog, &["main", "early"], 1), "main;early");
        assert_eq!(add(&mut catalog, &["main", "stall"], 140), "main;stall");
        let late = [(); 4].map(|()| add(&mut catalog, &["main", "late"], 1));
        assert_eq!(late, ["main;[folded]", "main;[folded]", "main;[folded]", "main;late"]);
    }

    #[test]
    fn endless_ways_through_one_system_call_fold_early_and_cost_no_other_stack_a_frame() {
        let mut catalog = Catalog::default();
        let last = (0..4000).map(|way| add(&mut catalog, &["main", "sys_execve", &format!("sys_{way}")], 1)).last();
        assert_eq!(last.unwrap(), "main;sys_execve;[folded]");
        assert_eq!(add(&mut catalog, &["main", "load", "sys_read"], 1), "main;load;sys_read");
    }

    #[test]
    fn endless_stacks_that_are_each_hot_for_a_while_raise_the_threshold() {
        let mut catalog = Catalog::default();
        let name = |number: u32| format!("{number}{}", "x".repeat(20_000));
        let last = (0..1000).map(|number| add(&mut catalog, &["main", &name(number)], 50)).last();
        assert_eq!(last.unwrap(), "main;[folded]");
        assert_eq!(add(&mut catalog, &["main", "hotter"], 100), "main;hotter");
    }
}
