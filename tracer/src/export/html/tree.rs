//! The call tree of the page's flame graphs, and the samples that its script adds up along it.
//!
//! The reader picks latencies and options in the browser, with no server to ask. So one tree holds every function's
//! stacks from their root, each with and without its kernel frames, and a sample says how many frames are callers.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::internal::analysis::{
    CallNodeId, CallTree, Cause, FrameLabels, Grouping, LabelId, TreeOptions, await_chain, from_function, state_phrase,
};
use crate::internal::recording::{Activity, FunctionId, Recording, StackId, State, View};
use crate::internal::text::cause_sentences;
use crate::internal::words::printable;

/// `Sample` in `types.js`: an index into the leaves, a state, a bin, a count, a weight, the number of callers, and
/// an index into the wakers.
pub(super) type SampleRow = (u32, &'static str, Option<u16>, u64, u64, u32, Option<u32>);

/// A sample's histogram bin, and the index of its waker.
type BinAndWaker = (Option<u16>, Option<u32>);

/// Counts and weights, by stack, state, histogram bin and waker.
#[derive(Default)]
pub(super) struct BinnedSamples(BTreeMap<(StackId, State, BinAndWaker), [u64; 2]>);

pub(super) struct PageTree {
    tree: CallTree,
    labels: FrameLabels,
    /// The nodes at which a stack ends, without and with its kernel frames.
    leaves: IndexSet<[CallNodeId; 2], FxBuildHasher>,
    /// For each stack that was added, its index in `leaves`.
    known: FxHashMap<(StackId, State), u32>,
    /// The sentences that say who ended a wait, and each activity's index among them.
    wakers: IndexSet<String, FxBuildHasher>,
    known_wakers: FxHashMap<Activity, Option<u32>>,
    /// For each stack of awaits, the index in `wakers` of the sentence on where it is suspended.
    suspensions: FxHashMap<StackId, u32>,
}

fn add(sums: &mut [u64; 2], [count, weight]: [u64; 2]) {
    *sums = [sums[0].saturating_add(count), sums[1].saturating_add(weight)];
}

impl BinnedSamples {
    pub fn add(&mut self, stack: StackId, activity: &Activity, place: BinAndWaker, count: u64, weight: u64) {
        add(self.0.entry((stack, State::from(activity), place)).or_default(), [count, weight]);
    }
}

impl PageTree {
    pub fn new() -> Self {
        let (tree, labels) = (CallTree::new(&[], TreeOptions::default()), FrameLabels::new(Grouping::BareName));
        Self {
            tree,
            labels,
            leaves: IndexSet::default(),
            known: FxHashMap::default(),
            wakers: IndexSet::default(),
            known_wakers: FxHashMap::default(),
            suspensions: FxHashMap::default(),
        }
    }

    /// The index of the words on a wait's waker, if the report has any for such a wait.
    pub fn waker(&mut self, view: &View, activity: &Activity) -> Option<u32> {
        let waker = activity.waker()?;
        if let Some(&known) = self.known_wakers.get(activity) {
            return known;
        }
        let cause = Cause {
            state: State::from(activity),
            frames: Vec::new(),
            is_remainder: false,
            share: 0.0,
            slow_ns: 0,
            typical_ns: 0,
            samples: 0,
            waker: Some((waker, 1.0)),
        };
        // The first sentence is on the wait's own stack.
        let sentences: Vec<_> =
            cause_sentences(view, &cause).1.iter().skip(1).map(|it| printable(it).into_owned()).collect();
        let index = (!sentences.is_empty()).then(|| self.wakers.insert_full(sentences.join("\n")).0 as u32);
        self.known_wakers.insert(activity.clone(), index);
        index
    }

    /// Like [`Self::waker`], for the sentence on where a stack of awaits is suspended.
    pub fn suspension(&mut self, view: &View, stack: StackId) -> u32 {
        *self.suspensions.entry(stack).or_insert_with(|| {
            let chain = await_chain(&view.recording.stack(stack).collect::<Vec<_>>());
            let place = if chain.is_empty() { "other awaits" } else { &chain };
            self.wakers.insert_full(format!("at {}", printable(place))).0 as u32
        })
    }

    /// Adds the stacks of a function's samples, or with no function those of a profile. Stacks that read the same
    /// share a row.
    pub fn add(
        &mut self,
        recording: &Recording,
        function: Option<FunctionId>,
        samples: &BinnedSamples,
    ) -> Vec<SampleRow> {
        self.add_stacks(recording, samples);
        let mut rows = BTreeMap::new();
        for (&(stack, state, place), &sums) in &samples.0 {
            let depth = recording.stacks()[stack as usize].len();
            let callers = function.map_or(0, |function| depth - from_function(recording, function, stack).len());
            add(rows.entry((self.known[&(stack, state)], state.key(), place, callers as u32)).or_default(), sums);
        }
        let row = |((leaves, state, (bin, waker), callers), [count, weight]): (_, [u64; 2])| {
            (leaves, state, bin, count, weight, callers, waker)
        };
        rows.into_iter().map(row).collect()
    }

    fn add_stacks(&mut self, recording: &Recording, samples: &BinnedSamples) {
        let stacks = samples.0.keys().map(|&(stack, state, _)| (stack, state));
        let mut new: Vec<_> = stacks.filter(|stack| !self.known.contains_key(stack)).collect();
        new.dedup();
        let [without_kernel, with_kernel] = [false, true].map(|shows_kernel| {
            self.tree.set_options(TreeOptions { shows_callers: true, shows_kernel });
            let leaf = |&(stack, state)| self.tree.add(recording, &mut self.labels, stack, state);
            new.iter().map(leaf).collect::<Vec<_>>()
        });
        for (stack, leaves) in new.into_iter().zip(without_kernel.into_iter().zip(with_kernel)) {
            self.known.insert(stack, self.leaves.insert_full(leaves.into()).0 as u32);
        }
    }
}

impl Serialize for PageTree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Only the labels that are drawn go into the page.
        let mut used = IndexSet::<LabelId, FxBuildHasher>::default();
        // Most nodes are the child of the one before, so a chain of them names only its first parent.
        let mut chains = Vec::<Vec<u32>>::new();
        for (previous, node) in (0..).zip(&self.tree.nodes[1..]) {
            let frame = used.insert_full(node.label).0 as u32;
            match chains.last_mut() {
                Some(chain) if node.parent == previous => chain.push(frame),
                _ => chains.push(vec![node.parent, frame]),
            }
        }
        let labels = used.iter().map(|&label| self.labels.get(label));
        let short_names = labels.clone().filter_map(|label| Some((&label.text, label.short_text.as_ref()?)));
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("frames", &labels.map(|label| (&label.text, label.is_kernel)).collect::<Vec<_>>())?;
        map.serialize_entry("shortNames", &short_names.collect::<Vec<_>>())?;
        map.serialize_entry("chains", &chains)?;
        map.serialize_entry("leaves", &self.leaves.iter().collect::<Vec<_>>())?;
        let states: BTreeMap<_, _> = self.known.keys().map(|&(_, state)| (state.key(), state_phrase(state))).collect();
        map.serialize_entry("states", &states)?;
        map.serialize_entry("wakers", &self.wakers.iter().collect::<Vec<_>>())?;
        map.serialize_entry("suspensions", &self.suspensions.values().collect::<BTreeSet<_>>())?;
        map.end()
    }
}
