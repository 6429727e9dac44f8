//! funclat's BPF programs. `cargo xtask build-ebpf` compiles them into `tracer/bpf/`.
#![no_std]
#![no_main]

mod calls;
mod carriers;
mod goroutines;
mod heap;
mod helpers;
mod holders;
mod kernel;
mod maps;
mod processes;
mod profile;
mod registers;
mod ring;
mod scheduler;
mod scope;
mod stacks;
mod syscall_hooks;
mod syscalls;
mod tables;
mod threads;
mod values;
mod waits;
mod wakers;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses any program that can get here.
    loop {}
}
