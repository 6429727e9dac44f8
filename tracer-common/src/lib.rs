//! The records that the BPF programs and user space share, and the logic that needs no kernel.
#![cfg_attr(not(test), no_std)]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch, core_intrinsics))]
#![cfg_attr(target_arch = "bpf", expect(internal_features, reason = "BPF has atomics only as intrinsics"))]

pub mod actions;
pub mod arch;
pub mod awaits;
pub mod buckets;
pub mod events;
pub mod goroutines;
pub mod heap;
pub mod pairing;
pub mod readings;
pub mod records;
pub mod settings;
mod shared;
pub mod site;
pub mod syscalls;
pub mod table;
pub mod threads;
pub mod totals;
pub mod values;
pub mod waits;
pub mod wakers;

pub use shared::Shared;

/// Hides from the compiler where a value came from. `black_box` does that too, but spends scarce stack on it.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    #[cfg(target_arch = "bpf")]
    // SAFETY: the assembly is only a comment.
    unsafe {
        let hidden;
        core::arch::asm!("/* {} */", inout(reg) value => hidden, options(nomem, nostack, preserves_flags));
        hidden
    }
    #[cfg(not(target_arch = "bpf"))]
    value
}
