//! What is known of a function before it is called.

use serde::{Deserialize, Serialize};

use super::Frame;
use crate::internal::names::{async_function_of, coroutine_part};

/// A function's index, in the order that updates announced functions.
pub type FunctionId = u32;

/// In a profile: the function of the samples that belong to no call. It is never announced.
pub const WHOLE_PROCESS: FunctionId = FunctionId::MAX;

/// One traced address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Demangled, with parameters and generic arguments, without a hash.
    pub name: String,
    pub symbol: String,
    /// Other names of the same address, demangled.
    pub aliases: Vec<String>,
    /// The file's name, without its folder.
    pub object: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// The file offset of the first instruction.
    pub offset: u64,
    pub exit: Exit,
    /// Why this kind of exit was chosen.
    pub reason: String,
    pub probes: Vec<Probe>,
    /// The latency that these probes would measure for an empty function.
    pub floor_ns: u64,
    /// What the probes add to one call, in the target's CPU time.
    pub cost_ns: u64,
    /// The part of `cost_ns` that the kernel spends single-stepping.
    pub stepping_ns: u64,
    /// What a uretprobe would risk here, if it would be cheaper.
    pub uretprobe_risk: Option<String>,
}

impl Function {
    /// The [`Self::reason`] of a span that `--key` pairs. Recordings hold it, so it must not change.
    pub(crate) const PAIRED_BY_KEY: &str = "an end closes the span that has its key, on any thread of the process";

    /// The [`Self::reason`] of an inlined function. Recordings hold it too.
    pub(crate) const INLINED: &str = "a call lasts from where control enters an instance's code until it leaves it";

    /// The [`Self::reason`] of an async function, which recordings hold as well.
    pub(crate) const ASYNC: &str = "a call lasts from the first poll of its future until the last, on any thread";

    /// Ends the [`Self::reason`] of a function that polls a future or resumes a coroutine.
    pub(crate) const TIMES_POLLS: &str = "; a call is one poll of an async function";

    pub(crate) fn is_async(&self) -> bool {
        self.reason == Self::ASYNC
    }

    pub(crate) fn is_inlined(&self) -> bool {
        self.reason == Self::INLINED
    }

    pub fn runs_in(&self, frame: &Frame) -> bool {
        frame.symbol.as_ref() == Some(&self.symbol)
            || frame.name == self.name
            || self.is_async() && self.is_polled_in(frame)
    }

    fn is_polled_in(&self, frame: &Frame) -> bool {
        let part = frame.symbol.as_deref().and_then(coroutine_part);
        async_function_of(&frame.name) == Some(&self.name) || part.is_some_and(|(ramp, _)| ramp == self.symbol)
    }
}

/// How a function's returns are seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exit {
    #[default]
    Sites,
    Uretprobe,
}

/// One probed instruction of a function.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub role: ProbeRole,
    /// The virtual address, as a disassembler shows it.
    pub address: u64,
    /// The offset in the file.
    pub offset: u64,
    /// The mnemonic, such as `push`.
    pub instruction: String,
    /// The kernel single-steps this instruction, at several times the cost of one that it emulates.
    pub stepped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeRole {
    Entry,
    Return,
    /// A tail jump after which the call goes on in the callee.
    FollowedJump,
    /// A tail jump at which the clock stops.
    TruncatingJump,
    /// A jump back to the entry, which does not count as a new call.
    Loop,
    /// The start or the end of a direct callee.
    Callee,
}
