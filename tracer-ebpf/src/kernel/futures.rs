//! What async calls need of the [`tracer_common::pairing::Machine`], as global functions for the reasons in
//! [`super::spans`].

use tracer_common::pairing::{self, Sequel, Step};
use tracer_common::table::{Key, Table};

use super::Kernel;
use crate::tables::Calls;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn step_future(key: u64, address: u64, step: u64, frame: u64, now: u64) -> u32 {
    let Some(kernel) = Kernel::new() else { return Sequel::Nothing as u32 };
    pairing::step_future(&kernel, Key::from_tag(key), address, Step(step), frame, now) as u32
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn count_future(slot: u32, epoch: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::in_epoch(epoch), Calls.record(slot)) {
        pairing::count_future(&kernel, call);
    }
    0
}
