//! A listed call as a series of steps: its waits, and the runs between them with the timer's samples.

use super::{Activity, Call, StackId, View, Wait};

pub(crate) struct CallStep<'a> {
    /// From the start of the call.
    pub offset_ns: u64,
    pub duration_ns: u64,
    /// `None` for the time between two listed waits.
    pub wait: Option<&'a Wait>,
    pub samples: Vec<StackId>,
}

impl Call {
    /// Its waits, without the timer's samples that are listed among them.
    pub(crate) fn off_cpu_waits(&self) -> impl Iterator<Item = &Wait> {
        self.waits.iter().filter(|wait| wait.activity != Activity::OnCpu)
    }

    /// The time that it waited, less that of its listed waits.
    pub(crate) fn unlisted_wait_ns(&self) -> u64 {
        let listed_ns = self.off_cpu_waits().map(|wait| wait.duration_ns).fold(0, u64::saturating_add);
        self.blocked_ns.saturating_add(self.runqueue_ns).saturating_sub(listed_ns)
    }

    /// Whether the waits that are not listed come to no more than a hundredth of the call.
    pub(crate) fn lists_all_waits(&self) -> bool {
        self.unlisted_wait_ns() <= self.latency_ns / 100
    }

    /// The steps are in order, and add up to the latency.
    pub(crate) fn steps(&self) -> Vec<CallStep<'_>> {
        let offset = |wait: &Wait| wait.start_ns.saturating_sub(self.start_ns).min(self.latency_ns);
        let run = |from_ns: u64, to_ns: u64| {
            let is_inside = |it: &&Wait| it.activity == Activity::OnCpu && (from_ns..to_ns).contains(&offset(it));
            let samples = self.waits.iter().filter(is_inside).map(|sample| sample.stack).collect();
            CallStep { offset_ns: from_ns, duration_ns: to_ns - from_ns, wait: None, samples }
        };
        let (mut steps, mut until_ns) = (Vec::new(), 0);
        for wait in self.off_cpu_waits() {
            let offset_ns = offset(wait).max(until_ns);
            let duration_ns = wait.duration_ns.min(self.latency_ns - offset_ns);
            steps.extend([
                run(until_ns, offset_ns),
                CallStep { offset_ns, duration_ns, wait: Some(wait), samples: Vec::new() },
            ]);
            until_ns = offset_ns + duration_ns;
        }
        steps.push(run(until_ns, self.latency_ns));
        steps.retain(|step| step.duration_ns > 0);
        steps
    }
}

impl View<'_> {
    /// `None` if the call's time was not split. A call with no waiting may be such a one, if any of its latency is.
    pub(crate) fn on_cpu_ns(&self, call: &Call) -> Option<u64> {
        let waited_ns = call.blocked_ns.saturating_add(call.runqueue_ns);
        let alike = self.period.tally(call.function).latency.within(&(call.latency_ns..=call.latency_ns));
        (self.period.off_cpu && (waited_ns > 0 || alike.unknown_ns == 0))
            .then(|| call.latency_ns.saturating_sub(waited_ns))
    }
}
