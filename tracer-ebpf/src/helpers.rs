//! Safe wrappers of the kernel's BPF helpers that several programs use.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as helpers;

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: the helper takes nothing.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

/// Like [`Option::is_some`]. The compiler would test two records at once by an `or` of their addresses, which older
/// verifiers refuse.
#[inline(always)]
pub fn is_some<Record>(record: Option<&Record>) -> bool {
    tracer_common::opaque(record.is_some().into()) != 0
}

/// Makes the compiler test the record's address again. It would keep the answer of an earlier test apart from the
/// address, and older verifiers do not see that the two agree.
#[inline(always)]
pub fn retest<Record>(record: Option<&Record>) -> Option<&Record> {
    let address = tracer_common::opaque(record.map_or(core::ptr::null(), core::ptr::from_ref) as u64);
    // SAFETY: the address is null, or that of the same record.
    unsafe { (address as *const Record).as_ref() }
}

/// The word at a kernel address, or 0.
#[inline(always)]
pub fn read_kernel(address: u64) -> u64 {
    let mut word = 0u64;
    // SAFETY: the helper checks the source, and fills or zeroes the eight bytes of `word`.
    unsafe { helpers::bpf_probe_read_kernel((&raw mut word).cast(), 8, address as *const c_void) };
    word
}

#[inline(always)]
pub fn write_thread_name(name: &mut [u8; 16]) {
    // SAFETY: the helper fills the sixteen bytes of `name`.
    unsafe { aya_ebpf::helpers::generated::bpf_get_current_comm(name.as_mut_ptr().cast(), 16) };
}

/// Runs `step` with 0, 1 and so on until it returns false, at most `limit` times.
#[inline(always)]
pub fn repeat<Step: FnMut(u32) -> bool>(limit: u32, mut step: Step) {
    extern "C" fn callback<Step: FnMut(u32) -> bool>(turn: u32, step: &mut Step) -> u64 {
        u64::from(!step(turn))
    }
    // SAFETY: the helper passes `step` to the callback, and only until it returns.
    unsafe { helpers::bpf_loop(limit, callback::<Step> as *mut c_void, (&raw mut step).cast(), 0) };
}
