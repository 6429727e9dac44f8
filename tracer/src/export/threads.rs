//! `funclat stacks --format json`.

use serde_json::{Value, json};

use super::json::FORMAT;
use crate::internal::recording::{
    Frame, FrameKind, GoWait, Goroutine, GoroutineState, ProcessDump, Thread, ThreadDump,
};

/// One object, on one line.
pub fn threads(dump: &ThreadDump) -> String {
    format!("{}\n", document(dump))
}

impl ProcessDump {
    /// Like [`threads`], with the goroutines.
    pub(crate) fn json(&self) -> String {
        let group = |group: Vec<&Goroutine>| {
            let (state, wait) = match group[0].state {
                GoroutineState::Running => ("running", None),
                GoroutineState::Runnable => ("runnable", None),
                GoroutineState::Waiting(wait) => ("waiting", Some(wait.map_or("other", GoWait::key))),
            };
            let frames: Vec<_> =
                group[0].stack.iter().flat_map(|&stack| self.threads.stack(stack)).map(frame).collect();
            let ids: Vec<_> = group.iter().map(|it| it.id).collect();
            json!({"count": group.len(), "state": state, "wait": wait, "ids": ids, "frames": frames})
        };
        let mut document = document(&self.threads);
        document["title"] = self.title.clone().into();
        document["goroutines"] = match &self.goroutines {
            None => Value::Null,
            Some(Ok(all)) => {
                json!({"count": all.len(), "stacks": Goroutine::groups(all).into_iter().map(group).collect::<Vec<_>>()})
            }
            Some(Err(why)) => json!({"count": null, "stacks": [], "unknown": why}),
        };
        format!("{document}\n")
    }
}

fn document(dump: &ThreadDump) -> Value {
    let thread = |it: &&Thread| json!({"tid": it.tid, "inner_tid": it.inner_tid, "name": it.name, "mutex": it.mutex});
    let group = |group: Vec<&Thread>| {
        json!({
            "count": group.len(), "state": group[0].state, "wait": group[0].wait,
            "threads": group.iter().map(thread).collect::<Vec<_>>(),
            "frames": dump.stack(group[0].stack).map(frame).collect::<Vec<_>>(),
        })
    };
    let deadlocks: Vec<Vec<_>> = dump.deadlocks().iter().map(|cycle| cycle.iter().map(thread).collect()).collect();
    json!({
        "format": FORMAT, "pid": dump.pid, "name": dump.name, "unix_ns": dump.unix_ns, "threads": dump.threads.len(),
        "deadlocks": deadlocks, "stacks": dump.groups().into_iter().map(group).collect::<Vec<_>>(),
    })
}

fn frame(frame: &Frame) -> Value {
    let kind = match frame.kind {
        FrameKind::User => "user",
        FrameKind::Inline => "inline",
        FrameKind::Kernel => "kernel",
        FrameKind::Marker => "marker",
    };
    json!({
        "name": frame.name, "symbol": frame.symbol, "object": frame.object,
        "file": frame.source_file, "line": frame.line, "kind": kind,
    })
}
