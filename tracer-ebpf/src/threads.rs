//! Looks at any thread without stopping it: an iterator for those that are off their CPUs, and a timer for the rest.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use tracer_common::events::CPU_STACK;
use tracer_common::pairing::Machine;
use tracer_common::threads::TaskLayout;

use crate::helpers::read_kernel;
use crate::kernel::Kernel;
use crate::maps;
use crate::stacks::Stack;

/// The size of the kernel's `upid`: a number, and the namespace that gave it.
const NUMBER_BYTES: u64 = 16;

/// The kernel's `bpf_iter__task`. Its `meta` starts with the file to write to.
#[repr(C)]
struct Visit {
    meta: *const *mut c_void,
    task: *mut c_void,
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn list_thread(context: *mut c_void) -> i32 {
    // SAFETY: the kernel passes a `Visit`, whose `meta` is never null.
    let (output, task) = unsafe { (*(*context.cast::<Visit>()).meta, (*context.cast::<Visit>()).task) };
    let (Some(layout), Some(record)) = (maps::TASK_LAYOUT.get(0), maps::THREAD_RECORD.get_ptr_mut(0)) else { return 0 };
    if task.is_null() {
        return 0;
    }
    // SAFETY: only the one thread that reads the iterator runs this program.
    let record = unsafe { &mut *record };
    // To the verifier the task is a pointer to a kernel type. Read back from a map, it is a number.
    record.task = task as u64;
    // SAFETY: the field is live and aligned.
    let address = unsafe { (&raw const record.task).read_volatile() };

    // The kernel counts a switch before it clears `on_cpu`, so reading that flag before and after the count misses none.
    let on_cpu = || u32::from(read_kernel(address + layout.on_cpu) as u8);
    record.on_cpu = on_cpu();
    record.switches = read_kernel(address + layout.switches[0]) + read_kernel(address + layout.switches[1]);
    record.on_cpu |= on_cpu();
    record.state = read_kernel(address + layout.state) as u32;

    // SAFETY: the helper takes nothing.
    let reader = unsafe { helpers::bpf_get_current_task() };
    record.tid = number(layout, address, reader);
    record.inner_tid = number(layout, address, address);

    let (name, saved, frames) = (&mut record.name, &mut record.detail.registers, &mut record.detail.kernel);
    // SAFETY: the task is the iterator's; each helper writes at most the size that it is given, and checks what it reads.
    unsafe {
        helpers::bpf_probe_read_kernel(name.as_mut_ptr().cast(), 16, (address + layout.name) as _);
        let registers = helpers::bpf_task_pt_regs(task.cast());
        helpers::bpf_probe_read_kernel(saved.as_mut_ptr().cast(), size_of_val(saved) as u32, registers as _);
        record.detail.kernel_bytes =
            helpers::bpf_get_task_stack(task.cast(), frames.as_mut_ptr().cast(), size_of_val(frames) as u32, 0);
        helpers::bpf_seq_write(output.cast(), (&raw const *record).cast(), size_of_val(record) as u32);
    }
    0
}

/// The id of `task` in the pid namespace of `viewer`, as the kernel's `pid_nr_ns` finds it.
#[inline(always)]
fn number(layout: &TaskLayout, task: u64, viewer: u64) -> u32 {
    let level = read_kernel(read_kernel(viewer + layout.ids) + layout.level) as u32;
    read_kernel(read_kernel(task + layout.ids) + layout.numbers + u64::from(level) * NUMBER_BYTES) as u32
}

/// A timer of one thread, whose id is its cookie. Only the first tick copies the stack.
#[perf_event]
fn catch_thread(context: PerfEventContext) -> u32 {
    // SAFETY: the pointer is this program's context.
    let tid = unsafe { helpers::bpf_get_attach_cookie(context.as_ptr()) };
    if let Some(kernel) = Kernel::new()
        && maps::WANTED_THREADS.remove(tid as u32).is_ok()
    {
        Stack { thread: None, base: 0, parked: 0 }.send(&kernel, &context, CPU_STACK, tid, kernel.now(), 1);
    }
    0
}
