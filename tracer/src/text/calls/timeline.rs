//! One call, as a timeline of where it ran and waited: `report --call N`, and the TUI.

use indexmap::IndexMap;

use crate::internal::analysis::from_function;
use crate::internal::names::bare_name;
use crate::internal::recording::{
    Activity, Call, CallStep, Frame, FrameKind, Listed, StackId, State, View, Wait, WaitNotes,
};
use crate::internal::text::chain::chain;
use crate::internal::text::explanation::{queue_sentence, wait_phrase, waker_sentences};
use crate::internal::text::page::Page;
use crate::internal::text::{Style, call_group, call_values, thread};
use crate::internal::words::{clock, duration, plural};

/// A step that takes less than this part of the call is left out.
const SMALLEST_STEP: u64 = 100;
/// A branch with less than this part of a run's samples is left out.
const SMALLEST_BRANCH: usize = 10;
const INDENT: &str = "                  ";

impl View<'_> {
    pub(crate) fn call_text(&self, call: &Listed<Call>, style: Style) -> String {
        let (mut page, function) = (Page::new(style), self.recording.function(call.function));
        let (name, latency) = (bare_name(&function.name), style.latency(Some(call.latency_ns)));
        let typical = style.latency(self.period.tally(call.function).latency.percentile(50.0));
        let (began, thread) = (clock(self.unix_ns(call.start_ns), "%H:%M:%S%.6f"), thread(&call.thread, call.tid));
        page.paragraph("", &format!("This call of {name} took {latency}, and the median one {typical}."));
        page.paragraph("  ", &format!("began {began} in {thread}, pid {}", call.pid));
        let values = call_values(call, &call.values, 6).into_iter();
        values.chain(call_group(self.recording.about(), &call.values)).for_each(|line| page.paragraph("  ", &line));
        if let Some(on_cpu_ns) = self.on_cpu_ns(call) {
            let [on_cpu, queue, blocked] =
                [on_cpu_ns, call.runqueue_ns, call.blocked_ns].map(|ns| style.latency(Some(ns)));
            page.paragraph("  ", &format!("on CPU {on_cpu}, run queue {queue}, blocked {blocked}"));
        }

        let is_small = |step: &CallStep| step.duration_ns < call.latency_ns / SMALLEST_STEP;
        let (small, steps): (Vec<_>, Vec<_>) = call.steps().into_iter().partition(is_small);
        page.gap();
        page.line(&format!("{:>8}{:>8}", "at", "for"));
        for step in &steps {
            let (state, details) = match step.wait {
                Some(wait) => self.describe_wait(call, wait),
                None => self.describe_run(call, &step.samples),
            };
            page.paragraph(&format!("{:>8}{:>8}  ", duration(step.offset_ns), duration(step.duration_ns)), state);
            details.iter().for_each(|sentence| page.paragraph(INDENT, sentence));
        }
        let mut notes = Vec::new();
        if !small.is_empty() {
            let (steps, ns) = (plural(small.len() as u64, "step"), small.iter().map(|it| it.duration_ns).sum());
            notes.push(format!("Left out: {steps} of under 1% each, {} in all.", duration(ns)));
        }
        notes.extend(match self.on_cpu_ns(call) {
            None if !self.period.off_cpu => Some("--off-cpu shows where a call waits.".to_owned()),
            None => Some("Calls of this latency had waits that could not be timed.".to_owned()),
            Some(_) if !call.lists_all_waits() => Some(format!(
                "{} of its waiting has no stack, and is in the steps between.",
                duration(call.unlisted_wait_ns())
            )),
            Some(_) => None,
        });
        page.gap();
        page.paragraph("", &notes.join(" "));
        page.text.trim_end().to_owned() + "\n"
    }

    fn stack_text(&self, call: &Call, stack: StackId) -> String {
        let frames = from_function(self.recording, call.function, stack).iter();
        chain(&frames.map(|&id| (&self.recording.frames()[id as usize], 1.0)).collect::<Vec<_>>())
    }

    fn describe_wait(&self, call: &Call, wait: &Wait) -> (&'static str, Vec<String>) {
        let notes = WaitNotes::of(self.recording.stack(wait.stack));
        let mut details = vec![self.stack_text(call, wait.stack)];
        if let Activity::Blocked { kind, waker: Some(waker) } = &wait.activity {
            details.extend(waker_sentences(self.recording, *kind, waker, [1.0; 2]));
        }
        details.extend(queue_sentence(&notes, 1.0));
        (wait_phrase(State::from(&wait.activity), notes.go_wait), details)
    }

    /// A line for each branch where the run's samples first part ways, in the order in which the call got there.
    fn describe_run(&self, call: &Call, samples: &[StackId]) -> (&'static str, Vec<String>) {
        let frames = |&stack: &StackId| {
            let frames = from_function(self.recording, call.function, stack).iter();
            frames
                .map(|&id| &self.recording.frames()[id as usize])
                .take_while(|it| it.kind != FrameKind::Kernel)
                .collect()
        };
        let stacks: Vec<Vec<&Frame>> = samples.iter().map(frames).collect();
        let stacks: Vec<&[&Frame]> = stacks.iter().map(Vec::as_slice).collect();
        let is_large = |branch: &Vec<&[&Frame]>| branch.len() * SMALLEST_BRANCH >= stacks.len();
        let large = |depth| branches(&stacks, depth).into_iter().filter(is_large).collect::<Vec<_>>();
        let deepest = stacks.iter().map(|stack| stack.len()).max().unwrap_or(0);
        let parts = (0..deepest).map(large).find(|branches| branches.len() > 1).unwrap_or_else(|| vec![stacks.clone()]);
        let all = plural(stacks.len() as u64, "sample");
        let line = |part: &Vec<&[&Frame]>| match part.len() == stacks.len() {
            true => format!("{all}: {}", chain(&trunk(part))),
            false => format!("{} of {all}: {}", part.len(), chain(&trunk(part))),
        };
        let is_known = self.on_cpu_ns(call).is_some() && call.lists_all_waits();
        (
            if is_known { "on CPU" } else { "on CPU or waiting" },
            parts.iter().filter(|it| !it.is_empty()).map(line).collect(),
        )
    }
}

/// Groups stacks by the name of their frame at `depth`, in the order in which the groups first occur.
fn branches<'a, 'b>(stacks: &[&'b [&'a Frame]], depth: usize) -> Vec<Vec<&'b [&'a Frame]>> {
    let mut by_name = IndexMap::<&str, Vec<_>>::new();
    for &stack in stacks.iter().filter(|stack| depth < stack.len()) {
        by_name.entry(&stack[depth].name).or_default().push(stack);
    }
    by_name.into_values().collect()
}

/// The frames that half of the stacks or more begin with, each with its share of them.
fn trunk<'a>(stacks: &[&[&'a Frame]]) -> Vec<(&'a Frame, f64)> {
    let (mut frames, mut below) = (Vec::new(), stacks.to_vec());
    while let Some(most) = branches(&below, frames.len()).into_iter().find(|it| 2 * it.len() >= stacks.len()) {
        frames.push((most[0][frames.len()], most.len() as f64 / stacks.len() as f64));
        below = most;
    }
    frames
}
