//! What `--why` needs of the [`tracer_common::pairing::Machine`], as global functions for the reasons in
//! [`super::spans`].

use tracer_common::pairing::options::why::{self, Descent};
use tracer_common::table::{Key, Table};

use super::Kernel;
use crate::tables::Calls;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn ascend(thread: u64, frame: u64) -> u32 {
    Kernel::new().is_some_and(|kernel| why::ascend(&kernel, Key::from_tag(thread), frame)).into()
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn descend(thread: u64, descent: u64, frame: u64, callee_frame: u64, target: u64) -> i32 {
    if let Some(kernel) = Kernel::new() {
        why::descend(&kernel, Key::from_tag(thread), Descent(descent), frame, callee_frame, target);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn count_survey(slot: u32, epoch: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::in_epoch(epoch), Calls.record(slot)) {
        why::count_survey(&kernel, call);
    }
    0
}
