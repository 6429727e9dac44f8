//! What a trace failed to see, and why.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    /// Stack copies that did not fit in the buffer.
    pub samples: u64,
    /// Other events that did not fit, such as listed calls. No count or histogram depends on them.
    pub events: u64,
    /// Other losses, by a phrase that reads well after its count. No count is zero.
    pub causes: BTreeMap<String, u64>,
    /// Present if calls could go unseen for part of the time: with `--budget`, or in a gap without probes.
    pub duty: Option<Duty>,
}

/// The duty cycle of the probes: for how long calls that began were counted, and for how long they were not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duty {
    pub on_ns: u64,
    pub off_ns: u64,
    /// A call that took longer than this may have been cut off, and is then `lost`. `None` if no window closed.
    pub longest_ns: Option<u64>,
}

macro_rules! loss_causes {
    ($($cause:ident $key:literal $phrase:expr,)*) => {
        /// A known cause of loss.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum LossCause {
            $($cause,)*
        }

        /// The key and the phrase of each [`LossCause`], in the order of its variants.
        const KEYS_AND_PHRASES: &[(&str, &str)] = &[$(($key, $phrase),)*];
    };
}

// Never change a key or a phrase. Files of version 2 store the keys, files of version 1 store the phrases, and JSON and
// metrics show both. docs/output.md lists the keys.
loss_causes! {
    CallTableFull "call_table_full" "calls that found no room among the open calls (raise --max-open-calls)",
    ThreadTableFull "thread_table_full" "calls that found no room among the threads",
    BucketTableFull "bucket_table_full" "calls that found no room among the histogram buckets",
    UretprobesTooDeep "uretprobes_too_deep" "calls nested more than 64 uretprobes deep (use --exit sites)",
    CallerUnknown "caller_unknown" "calls from a place that the code does not show (use --exit sites)",
    TailCallChainTooLong "tail_call_chain_too_long" "chains of tail calls that were too long to follow to their end",
    UnderBufferFull "under_buffer_full" "calls that found no room while they waited for their --under parent",
    UnderParentSwitched "under_parent_switched"
        "times that a switch of stack or thread hid which calls were inside the --under parent",
    GoroutineUnreadable "goroutine_unreadable" "probe hits whose goroutine could not be read",
    KeyUnreadable "key_unreadable" "probe hits at which the value that identifies the call could not be read",
    ValuePoolFull "value_pool_full" "calls that found no room for their values (raise --max-open-calls)",
    UnmatchedReturn "unmatched_return" Losses::EARLIER_CALLS,
    UnmatchedSpanEnd "unmatched_span_end"
        "ends of spans with no start, as when the span began before the trace or its start never fires",
    UnmatchedPoll "unmatched_poll" Losses::EARLIER_POLLS,
    AwaitTableFull "await_table_full" "timings of polls and awaits that found no room",
    CalleeTableFull "callee_table_full" "callee timings that found no room",
    DescendantTableFull "descendant_table_full" "threads of descendants that found no room, and went untraced",
    ThreadUnwatched "thread_unwatched" "samples and waits of threads that found no room",
    AllocationUnseen "allocation_unseen" "allocations whose address could not be seen, and which are left out",
    AllocationTableFull "allocation_table_full"
        "sampled allocations that found no room, and are left out (raise --sample-bytes)",
    AllocatorLate "allocator_late"
        "times that a process or its allocator ran before it had probes, whose allocations until then are left out",
    CodeCopied "code_copied" "programs that ran a copy of the probed code, whose calls there went unseen",
    ProbeGap "probe_gap"
        "gaps without probes, after a process's first thread exited or another of its threads called exec",
    ProbesWithdrawn "probes_withdrawn" "files whose probes were removed early, to make way for a writer or a debugger",
}

impl Losses {
    pub(crate) const EARLIER_POLLS: &str =
        "polls of futures with no open call, as when the call began before the trace";
    /// The cause that every trace of a busy process starts with. It loses no call that began during the trace.
    pub const EARLIER_CALLS: &str =
        "returns with no open call, as when the call began before the trace or before a fork";

    pub fn add(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.events = self.events.saturating_add(other.events);
        if let Some(duty) = &other.duty {
            self.duty.get_or_insert_default().add(duty);
        }
        other.causes.iter().for_each(|(phrase, count)| self.add_phrase(phrase, *count));
    }

    pub(crate) fn add_cause(&mut self, cause: LossCause, count: u64) {
        self.add_phrase(KEYS_AND_PHRASES[cause as usize].1, count);
    }

    /// A key that only a newer funclat knows serves as its own phrase, so it is shown and written back unchanged.
    pub(super) fn add_key(&mut self, key: &str, count: u64) {
        self.add_phrase(KEYS_AND_PHRASES.iter().find(|known| known.0 == key).map_or(key, |known| known.1), count);
    }

    fn add_phrase(&mut self, phrase: &str, count: u64) {
        if count > 0 {
            let total = self.causes.entry(phrase.to_owned()).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// [`Self::causes`] by their stable keys. A phrase that has no key serves as its own.
    pub(crate) fn causes_by_key(&self) -> BTreeMap<&str, u64> {
        let mut by_key = BTreeMap::<&str, u64>::new();
        for (phrase, count) in &self.causes {
            let key = KEYS_AND_PHRASES.iter().find(|known| known.1 == phrase).map_or(&**phrase, |known| known.0);
            let total = by_key.entry(key).or_default();
            *total = total.saturating_add(*count);
        }
        by_key
    }
}

impl Duty {
    pub fn add(&mut self, other: &Self) {
        self.on_ns = self.on_ns.saturating_add(other.on_ns);
        self.off_ns = self.off_ns.saturating_add(other.off_ns);
        self.longest_ns = self.longest_ns.into_iter().chain(other.longest_ns).min();
    }

    pub fn coverage(&self) -> f64 {
        if self.off_ns == 0 { 1.0 } else { self.on_ns as f64 / (self.on_ns as f64 + self.off_ns as f64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_has_a_key_and_a_phrase_of_its_own_and_is_in_the_manual() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/output.md")).unwrap();
        let mut losses = Losses::default();
        for (count, (key, phrase)) in (1..).zip(KEYS_AND_PHRASES) {
            losses.add_key(key, count);
            assert_eq!((losses.causes[*phrase], losses.causes_by_key()[key]), (count, count));
            assert!(manual.contains(&format!("| `{key}` | {phrase} |")), "{key}");
        }
    }
}
