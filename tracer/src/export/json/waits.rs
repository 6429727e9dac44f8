//! The JSON of a wait's wakers, and of who had the CPU.

use serde_json::{Value, json};

use crate::internal::analysis::Cause;
use crate::internal::recording::{GoWait, Link, Moment, State, View, WaitNotes, Waker};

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
