//! The JSON of a wait's wakers, of who had the CPU, and of one call's steps.

use serde_json::{Value, json};

use super::{FORMAT, slow_call};
use crate::internal::analysis::Cause;
use crate::internal::recording::{Call, CallStep, GoWait, Link, Listed, Moment, State, View, WaitNotes, Waker};

impl View<'_> {
    /// `report --call N --format json`: one object, on one line.
    pub(crate) fn call_json(&self, call: &Listed<Call>) -> String {
        let step = |CallStep { offset_ns, duration_ns, wait, samples }| {
            let notes = WaitNotes::of(wait.iter().flat_map(|wait| self.recording.stack(wait.stack)));
            let is_on_cpu = self.on_cpu_ns(call).is_some() && call.lists_all_waits();
            let state = wait.map(|wait| State::from(&wait.activity)).or(is_on_cpu.then_some(State::OnCpu));
            json!({
                "offset_ns": offset_ns, "duration_ns": duration_ns, "state": state.map_or("unknown", State::key),
                "reason": notes.go_wait.map(GoWait::key), "stack": wait.map(|wait| super::names(self, wait.stack)),
                "waker": wait.and_then(|wait| Some(waker(self, wait.activity.waker()?))), "behind": behind(&notes),
                "samples": samples.into_iter().map(|stack| super::names(self, stack)).collect::<Vec<_>>(),
            })
        };
        let mut fields = slow_call(self, call);
        fields["format"] = FORMAT.into();
        fields["function"] = self.recording.function(call.function).name.clone().into();
        fields["on_cpu_ns"] = self.on_cpu_ns(call).into();
        fields["steps"] = call.steps().into_iter().map(step).collect();
        format!("{fields}\n")
    }
}

pub fn cause_waker(view: &View, cause: &Cause) -> Option<Value> {
    let (first, share) = cause.waker?;
    let end = |(state, moment, share): (Option<State>, Moment, f64)| {
        let (state, reason) = (state.map_or("unknown", State::key), moment.go_wait.map(GoWait::key));
        json!({"state": state, "reason": reason, "stack": names(&moment), "share": share})
    };
    let mut fields = waker(view, first);
    fields["share"] = share.into();
    fields["chain_ends"] = cause.chain_ends().into_iter().map(end).collect();
    Some(fields)
}

/// A waker, with the next one of its chain inside what it did meanwhile.
pub fn waker(view: &View, waker: &Waker) -> Value {
    let links = Link::chain(waker.thread.as_deref(), view.recording.stack(waker.stack));
    links.iter().rev().fold(Value::Null, |next, link| {
        let meanwhile = link.meanwhile.as_ref().map(|(state, moment)| {
            json!({
                "state": state.map_or("unknown", State::key), "reason": moment.go_wait.map(GoWait::key),
                "stack": names(moment), "values": moment.values, "waker": next,
            })
        });
        json!({
            "thread": link.thread, "pid": link.pid, "title": link.title, "values": link.waking.values,
            "stack": names(&link.waking), "meanwhile": meanwhile,
        })
    })
}

pub fn behind(notes: &WaitNotes) -> Option<Value> {
    Some(json!({"thread": notes.behind?, "pid": notes.pid, "title": notes.title}))
}

fn names<'a>(moment: &Moment<'a>) -> Vec<&'a str> {
    moment.frames.iter().map(|frame| &*frame.name).collect()
}
