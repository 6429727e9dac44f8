//! Listed calls and their waits in Chrome's trace event format, which Perfetto opens.
//!
//! A thread's complete events must nest. Calls of fibers and goroutines need not, so one that overlaps another in part
//! becomes a pair of async events.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::values;
use crate::internal::names::bare_name;
use crate::internal::recording::{Call, CallKind, CallValues, Frame, Link, Note, State, View, Wait};
use crate::internal::text::{key, register, state_phrase};
use crate::internal::words::printable;

/// How many starts and ends of events a track remembers. A call that starts before them all is assumed to overlap.
const MAX_ENDPOINTS: usize = 200_000;

#[derive(Default)]
pub(super) struct Timeline {
    threads: FxHashMap<(u32, u32), Track>,
    async_calls: u64,
}

#[derive(Default)]
struct Track {
    name: String,
    /// The start and the end of each complete event so far, as (this endpoint, the other one, whether the event is a
    /// wait).
    endpoints: BTreeSet<(u64, u64, bool)>,
    forgotten_until_ns: u64,
}

impl Track {
    /// Adds an event if it nests with those added so far, in whatever order they came. Returns whether it did.
    fn try_insert(&mut self, start_ns: u64, end_ns: u64, is_wait: bool) -> bool {
        let mut inside = self.endpoints.range((start_ns, u64::MAX, true)..).take_while(|(ns, ..)| *ns < end_ns);
        let crosses = inside.any(|(_, other_ns, _)| !(start_ns..=end_ns).contains(other_ns));
        // A wait inside nested calls is listed by each of them.
        let is_repeat = is_wait && self.endpoints.contains(&(start_ns, end_ns, true));
        if crosses || is_repeat || start_ns < self.forgotten_until_ns {
            return false;
        }
        self.endpoints.extend([(start_ns, end_ns, is_wait), (end_ns, start_ns, is_wait)]);
        while self.endpoints.len() > MAX_ENDPOINTS {
            self.forgotten_until_ns = self.endpoints.pop_first().map_or(0, |(ns, ..)| ns);
        }
        true
    }
}

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1e3
}

fn emit(event: &Value, out: &mut dyn Write) -> Result<()> {
    Ok(write!(out, ",\n{event}")?)
}

impl Timeline {
    pub fn write_heading(view: &View, out: &mut dyn Write) -> Result<()> {
        let about = view.recording.about();
        let other =
            json!({"target": about.target, "host": about.host, "start_unix_ns": about.start_unix_ns.to_string()});
        let start = json!({"ph": "i", "s": "g", "name": "trace started", "ts": 0, "pid": 0, "tid": 0});
        Ok(write!(out, "{{\"displayTimeUnit\":\"ns\",\"otherData\":{other},\"traceEvents\":[\n{start}")?)
    }

    pub fn write_ending(out: &mut dyn Write) -> Result<()> {
        Ok(writeln!(out, "\n]}}")?)
    }

    pub fn write(&mut self, view: &View, calls: &[(&Call, &CallValues)], out: &mut dyn Write) -> Result<()> {
        for (call, read) in calls {
            let Call { pid, tid, start_ns, latency_ns, .. } = **call;
            let (end_ns, function) = (start_ns.saturating_add(latency_ns), view.recording.function(call.function));
            let thread = self.threads.entry((pid, tid)).or_default();
            if thread.name != call.thread {
                thread.name.clone_from(&call.thread);
                emit(
                    &json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": call.thread}}),
                    out,
                )?;
            }
            let mut event = json!({
                "name": bare_name(&function.name), "cat": "call", "pid": pid, "tid": tid, "ts": microseconds(start_ns),
                "args": {"function": function.name, "arguments": call.arguments.map(register), "result": register(call.result)},
            });
            let args = &mut event["args"];
            if !read.shown.is_empty() {
                args["values"] = values::object(read, |value| printable(&value.to_string()).into());
            }
            read.group.iter().for_each(|group| args["group"] = key(group).into());
            if view.recording.kind(call.function) != CallKind::Function {
                args["kind"] = view.recording.kind(call.function).key().into();
            }
            if thread.try_insert(start_ns, end_ns, false) {
                (event["ph"], event["dur"]) = ("X".into(), microseconds(latency_ns).into());
                emit(&event, out)?;
            } else {
                self.async_calls += 1;
                (event["ph"], event["id"]) = ("b".into(), self.async_calls.into());
                emit(&event, out)?;
                (event["ph"], event["ts"], event["args"]) = ("e".into(), microseconds(end_ns).into(), json!({}));
                emit(&event, out)?;
            }
            for wait in call.off_cpu_waits() {
                let wait_ns = [0, wait.duration_ns].map(|ns| wait.start_ns.saturating_add(ns).clamp(start_ns, end_ns));
                if thread.try_insert(wait_ns[0], wait_ns[1], true) {
                    emit(&wait_event(view, call, wait, wait_ns), out)?;
                }
            }
        }
        Ok(())
    }
}

fn wait_event(view: &View, call: &Call, wait: &Wait, [start_ns, end_ns]: [u64; 2]) -> Value {
    let stack = |frames: Vec<&Frame>| {
        let name = |frame: &&Frame| if Note::of(frame).is_some() { frame.name.clone() } else { bare_name(&frame.name) };
        frames.iter().map(name).collect::<Vec<_>>().join(" > ")
    };
    let mut event = json!({
        "ph": "X", "name": state_phrase(State::from(&wait.activity)), "cat": "wait", "pid": call.pid, "tid": call.tid,
        "ts": microseconds(start_ns), "dur": microseconds(end_ns - start_ns),
        "args": {"stack": stack(view.recording.stack(wait.stack).collect())},
    });
    if let Some(waker) = wait.activity.waker() {
        event["args"]["woken_by"] = waker.thread.as_deref().unwrap_or("[interrupt]").into();
        event["args"]["woken_in"] =
            stack(Link::chain(None, view.recording.stack(waker.stack)).remove(0).waking.frames).into();
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_events_that_cross_another_are_turned_away() {
        let mut thread = Track::default();
        let events = [
            (30, 40, true),
            (10, 20, true),
            (0, 50, true),
            (20, 30, true),
            (35, 45, false),
            (5, 15, false),
            (32, 40, true),
        ];
        events
            .into_iter()
            .for_each(|(start, end, nests)| assert_eq!(thread.try_insert(start, end, false), nests, "{start}"));
        assert_eq!([(); 2].map(|()| thread.try_insert(12, 14, true)), [true, false]);
    }
}
