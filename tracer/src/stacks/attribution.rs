//! Gives each sample the latency of the calls that it was taken in. Samples are held until their call ends, since the
//! latency is not known before.

use rustc_hash::{FxHashMap, FxHashSet};
use tracer_common::buckets;

use crate::internal::recording::{Activity, FunctionId, GroupKey, GroupedSample, Sample, StackId, Wait};

/// The most distinct samples held for all open calls. Past this, the calls that hold the most release theirs early,
/// without a latency.
const MAX_PENDING_SAMPLES: usize = 1 << 16;

/// The most waits, and the most samples of the timer, that are listed for one call.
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
    timer_samples: TimerSamples,
    was_missing: bool,
}

/// Evenly spaced samples of a call, however long it runs.
#[derive(Default)]
struct TimerSamples {
    kept: Vec<Wait>,
    seen: u64,
    /// How often every other sample has been dropped.
    halvings: u32,
}

impl TimerSamples {
    fn add(&mut self, sample: &Wait) {
        if self.seen == (MAX_WAITS as u64) << self.halvings {
            self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
            self.halvings += 1;
        }
        if self.seen.trailing_zeros() >= self.halvings {
            self.kept.push(sample.clone());
        }
        self.seen += 1;
    }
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
    /// Adds a sample to each tagged call. `wait` is what to list with the call, should that be listed.
    pub fn add(&mut self, tags: &[CallTag], key: &StackKey, values: SampleValues, wait: Option<&Wait>) {
        for tag in tags.iter().filter(|tag| !tag.is_recursive || wait.is_some()) {
            let pending = self.pending.entry(tag.call).or_insert_with(|| PendingCall {
                tag: tag.clone(),
                samples: FxHashMap::default(),
                waits: Vec::new(),
                timer_samples: TimerSamples::default(),
                was_missing: false,
            });
            if !tag.is_recursive {
                let before = pending.samples.len();
                pending.samples.entry((key.clone(), tag.is_outermost)).or_default().add(values);
                self.pending_samples += pending.samples.len() - before;
            }
            match wait {
                Some(sample) if sample.activity == Activity::OnCpu => pending.timer_samples.add(sample),
                Some(wait) => keep_longest(&mut pending.waits, wait),
                None => {}
            }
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

    /// Releases the call's samples with its latency and group, and returns its longest waits and some samples in order of time.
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
        let Some(PendingCall { tag, samples, mut waits, timer_samples, .. }) = self.pending.remove(&call) else {
            return Vec::new();
        };
        self.pending_samples -= samples.len();
        if outcome.bucket.is_some() || tag.decided_by.is_none() {
            for ((key, is_outermost), values) in samples {
                self.ready.entry((tag.function, outcome.clone(), key, is_outermost)).or_default().add(values);
            }
        }
        waits.extend(timer_samples.kept);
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

#[test]
fn a_long_calls_samples_stay_few_and_evenly_spaced() {
    let mut samples = TimerSamples::default();
    (0..1000).for_each(|start_ns| samples.add(&Wait { start_ns, duration_ns: 1, activity: Activity::OnCpu, stack: 0 }));
    assert!(samples.kept.iter().map(|sample| sample.start_ns).eq((0..1000).step_by(16)));
}
