//! What a session sends to its views, and what a file stores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Activity, CalleeTime, Frame, FrameId, Function, FunctionId, Losses, PerfCounter, Sample, Skipped, StackId, Tally,
    Weight,
};

/// Where and how a trace was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub start_unix_ns: u64,
    pub host: String,
    pub kernel: String,
    /// For people: `pid 412 (postgres)`, `every process that maps lib.so`.
    pub target: String,
    /// funclat's own arguments.
    pub arguments: Vec<String>,
    pub sample_hz: u32,
    pub off_cpu: bool,
    pub callees: bool,
    /// The counters that `--counters` asked for.
    pub counters: Vec<PerfCounter>,
    /// The key of `--by`, as typed.
    pub by: Option<String>,
    /// The argument of `--under`, as typed.
    pub under: Option<String>,
    /// Every call slower than this is listed, not only the slowest few.
    pub slower_than_ns: Option<u64>,
    pub profile: Option<Profiled>,
}

/// How whole processes were profiled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profiled {
    /// The kind of profile that was asked for. Other kinds may be recorded too: see [`About::lacks`].
    pub weight: Weight,
    /// The bytes from one sampled allocation to the next; 0 if none is sampled.
    pub sample_bytes: u32,
    /// The options that select the same target again, for the command that a profile suggests.
    pub options: Vec<String>,
    pub command: Vec<String>,
    /// The names of the files in which a trace of that target would look for a function.
    pub files: Vec<String>,
}

/// Everything since the previous update. The first update announces the functions, with an empty slice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub functions: Vec<Function>,
    /// Functions that are no longer probed. Their figures stay.
    pub dropped: Vec<FunctionId>,
    pub skipped: Vec<Skipped>,
    pub frames: Vec<Frame>,
    /// Root first.
    pub stacks: Vec<Vec<FrameId>>,
    pub slice: Slice,
    /// The oldest calls that are running now. This list replaces the previous update's.
    pub open_calls: Vec<OpenCall>,
}

/// What happened in one stretch of time, counted from the start of the trace. Slices touch and never overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Whether the calls' time was split into time on and off the CPU, as `--off-cpu` asks.
    pub off_cpu: bool,
    /// A function is left out if none of its calls began, ended or was in flight.
    pub tallies: BTreeMap<FunctionId, Tally>,
    /// The samples of the calls that ended in this slice.
    pub samples: Vec<Sample>,
    /// Candidates for the slowest calls, and every call past `--slower-than`.
    pub calls: Vec<Call>,
    pub losses: Losses,
    /// Two figures share this field. `count` is the calls of the `malloc` family, in a heap profile. `sum_ns` is what
    /// all probe hits cost the target, in any trace; funclat 0.1 set it only in a heap profile.
    pub allocator: CalleeTime,
}

/// One timed call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub function: FunctionId,
    pub start_ns: u64,
    pub latency_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread: String,
    /// The integer argument registers; `None` where the probe came too late to see one.
    pub arguments: [Option<u64>; 6],
    pub result: Option<u64>,
    /// With `--off-cpu`: the call's time in the run queue, and blocked.
    pub runqueue_ns: u64,
    pub blocked_ns: u64,
    /// In order of time: with `--off-cpu` the call's waits whose stack was copied, and the timer's samples of it, whose
    /// activity is [`Activity::OnCpu`].
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub activity: Activity,
    pub stack: StackId,
}

/// A call that is still running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    pub function: FunctionId,
    pub age_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub thread: String,
    pub arguments: [Option<u64>; 6],
    /// Where its thread is blocked now. For a call that began before the trace, whose age is then the trace's, the
    /// stack ends in a marker that says so, and whether the thread is blocked or running.
    pub blocked_in: Option<StackId>,
}
