//! Reads the stack of a blocked thread without stopping the thread.

use tracer_common::events::{EnclosingCall, STACK_BYTES};
use tracer_common::records::Call;
use tracer_common::site::Site;

use super::copy::{StackCopy, StackMemory, UnwindRegisters};
use super::goroutines::GoProcess;
use super::unwind::{StackTrace, Unwinder};
use crate::internal::capture::{OpenCalls, memory};

/// Returns `None` unless the thread or goroutine is blocked inside `call` and stays blocked while its stack is read. `open` lists
/// all open calls.
pub fn blocked_in(unwinder: &mut Unwinder, call: &Call, open: &[Call], kernel: &OpenCalls) -> Option<StackTrace> {
    // A call that is known by a value has left the thread that began it. An async one is here only during a poll.
    if call.has(Call::KEYED_BY_VALUE) && !call.has(Site::ASYNC) {
        return None;
    }
    let (pid, tid) = (call.pid.get(), call.tid.get());
    if call.goroutine.get() != 0 {
        return GoProcess::open(unwinder, pid)?.ok()?.blocked_in(unwinder, call);
    }
    let state = || {
        let status = crate::internal::proc::status(format_args!("{pid}/task/{tid}")).ok()?;
        status
            .state
            .starts_with(['S', 'D'])
            .then_some((status.voluntary_ctxt_switches, status.nonvoluntary_ctxt_switches))
    };
    let before = state()?;
    let saved = kernel.registers(call)?;
    let mut bytes = vec![0; STACK_BYTES];
    let length = memory::read(tid, saved.sp, &mut bytes).ok()?;
    if state()? != before {
        return None;
    }
    let calls: Vec<_> = open.iter().filter(|it| it.owner.get() == call.owner.get()).map(EnclosingCall::from).collect();
    let copy = StackCopy {
        pid,
        // Time 0 keeps the unwinder from advancing its mappings, which older copies in the ring buffer still need.
        time: 0,
        registers: UnwindRegisters::new(saved.ip, saved.sp, saved.bp, saved.link),
        memory: StackMemory { start: saved.sp, bytes: &bytes[..length] },
        syscall: None,
        kernel: &[],
        last_probe: 0,
        calls: &calls,
        base: 0,
    };
    let unwound = unwinder.unwind(&copy);
    unwound.is_inside(&copy, &call.into()).then_some(unwound.trace)
}
