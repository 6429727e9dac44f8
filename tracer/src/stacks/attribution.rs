//! Gives each sample the latency of the calls that it was taken in. Samples are held until their call ends, since the
//! latency is not known before.

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::buckets;

use crate::internal::recording::{Activity, FunctionId, GroupKey, GroupedSample, Sample, StackId, Wait};

/// The most distinct samples held for all open calls. Past this, the calls that hold the most release theirs early,
/// without a latency.
const MAX_PENDING_SAMPLES: usize = 1 << 16;

/// The most waits that are listed for one call.
const MAX_WAITS: usize = 64;

/// Identifies a call: its thread or goroutine, and its start time.
pub type CallKey = (u64, u64);

/// The key of the call with these flags of [`tracer_common::records::Call`]. An async call has no thread of its own.
pub fn call_key(owner: u64, start: u64, flags: u32) -> CallKey {
    (if flags & u32::from(tracer_common::site::Site::ASYNC) == 0 { owner } else { 0 }, start)
}

/// A traced call that was open when a sample was taken.
#[derive(Clone, Debug)]
pub struct CallTag {
    pub call: CallKey,
    pub function: FunctionId,
    /// No other traced call encloses this one.
    pub is_outermost: bool,
    /// An outer call of the same function is open. Only that call gets the sample, so that recursion counts once.
    pub is_recursive: bool,
    /// The `--under` parent whose latency decides whether the call counts at all.
    pub decided_by: Option<CallKey>,
}

/// What samples are summed by: a stack, what its thread was doing, and the thread's name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StackKey {
    pub stack: StackId,
    pub activity: Activity,
    pub thread: String,
}

/// The fields of a [`Sample`] that are summed.
#[derive(Clone, Copy, Default)]
pub struct SampleValues {
    pub count: u64,
    pub events: u64,
    pub weight: u64,
}

/// An open call's samples and waits so far.
struct PendingCall {
    tag: CallTag,
    /// The flag in the key is [`CallTag::is_outermost`].
    samples: FxHashMap<(StackKey, bool), SampleValues>,
    waits: Vec<Wait>,
    was_missing: bool,
}

/// What is known of a call only once it has ended: its latency bucket and its group.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Outcome {
    bucket: Option<u16>,
    group: Option<GroupKey>,
}

#[derive(Default)]
pub struct Attribution {
    pending: FxHashMap<CallKey, PendingCall>,
    pending_samples: usize,
    ready: FxHashMap<(FunctionId, Outcome, StackKey, bool), SampleValues>,
}

impl StackKey {
    pub fn sample(self, function: FunctionId, bucket: Option<u16>, outermost: bool, values: SampleValues) -> Sample {
        let (Self { stack, activity, thread }, SampleValues { count, events, weight }) = (self, values);
        Sample { function, bucket, outermost, stack, activity, thread, count, events, weight }
    }
}

impl SampleValues {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.events += other.events;
        self.weight = self.weight.saturating_add(other.weight);
    }
}

impl Attribution {
    /// Adds a sample to each tagged call. `wait` is the wait that an off-CPU sample was taken in.
    pub fn add(&mut self, tags: &[CallTag], key: &StackKey, values: SampleValues, wait: Option<&Wait>) {
        for tag in tags.iter().filter(|tag| !tag.is_recursive || wait.is_some()) {
            let pending = self.pending.entry(tag.call).or_insert_with(|| PendingCall {
                tag: tag.clone(),
                samples: FxHashMap::default(),
                waits: Vec::new(),
                was_missing: false,
            });
            if !tag.is_recursive {
                let before = pending.samples.len();
                pending.samples.entry((key.clone(), tag.is_outermost)).or_default().add(values);
                self.pending_samples += pending.samples.len() - before;
            }
            wait.into_iter().for_each(|wait| keep_longest(&mut pending.waits, wait));
        }
        if self.pending_samples > MAX_PENDING_SAMPLES {
            let mut by_size: Vec<_> =
                self.pending.iter().map(|(call, pending)| (pending.samples.len(), *call)).collect();
            by_size.sort_unstable();
            while let Some((_, call)) = by_size.pop().filter(|_| self.pending_samples > MAX_PENDING_SAMPLES / 2) {
                self.release(call, Outcome::default());
            }
        }
    }

    /// Releases the call's samples with its latency and group, and returns its longest waits in order of time.
    pub fn end(&mut self, call: CallKey, latency_ns: u64, group: Option<GroupKey>) -> Vec<Wait> {
        let mut waits = self.release(call, Outcome { bucket: Some(buckets::index(latency_ns)), group });
        waits.sort_by_key(|wait| wait.start_ns);
        waits
    }

    /// Adds time of calls that have ended, in this bucket and group.
    pub fn add_ended(
        &mut self,
        function: FunctionId,
        (bucket, group): (u16, Option<GroupKey>),
        (key, is_outermost): (StackKey, bool),
        values: SampleValues,
    ) {
        self.ready
            .entry((function, Outcome { bucket: Some(bucket), group }, key, is_outermost))
            .or_default()
            .add(values);
    }

    pub fn forget(&mut self, call: CallKey) {
        self.pending_samples -= self.pending.remove(&call).map_or(0, |pending| pending.samples.len());
    }

    /// Releases the samples of unwound calls, for which no end event comes. A call must be missing from `open` twice in
    /// a row, since the end event of a call that has just returned may still be on its way.
    pub fn drop_unwound_calls(&mut self, open: &FxHashSet<CallKey>) {
        let over = self.pending.iter_mut().filter_map(|(call, pending)| {
            let is_missing = !open.contains(pending.tag.decided_by.as_ref().unwrap_or(call));
            (std::mem::replace(&mut pending.was_missing, is_missing) && is_missing).then_some(*call)
        });
        over.collect::<Vec<_>>().into_iter().for_each(|call| drop(self.release(call, Outcome::default())));
    }

    /// Releases the samples of the calls that are still running, without a latency.
    pub fn finish(&mut self) {
        self.pending
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|call| drop(self.release(call, Outcome::default())));
    }

    /// Takes the samples that have been released so far.
    pub fn take(&mut self) -> Vec<GroupedSample> {
        let samples = std::mem::take(&mut self.ready).into_iter();
        samples
            .map(|((function, Outcome { bucket, group }, key, outermost), values)| {
                (key.sample(function, bucket, outermost, values), group)
            })
            .collect()
    }

    fn release(&mut self, call: CallKey, outcome: Outcome) -> Vec<Wait> {
        let Some(PendingCall { tag, samples, waits, .. }) = self.pending.remove(&call) else { return Vec::new() };
        self.pending_samples -= samples.len();
        if outcome.bucket.is_some() || tag.decided_by.is_none() {
            for ((key, is_outermost), values) in samples {
                self.ready.entry((tag.function, outcome.clone(), key, is_outermost)).or_default().add(values);
            }
        }
        waits
    }
}

fn keep_longest(waits: &mut Vec<Wait>, wait: &Wait) {
    if waits.len() < MAX_WAITS {
        waits.push(wait.clone());
    } else if let Some(shortest) = waits.iter_mut().min_by_key(|it| it.duration_ns)
        && shortest.duration_ns < wait.duration_ns
    {
        *shortest = wait.clone();
    }
}
