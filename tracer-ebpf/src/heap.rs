//! Samples allocations as they return, and tells when a sampled block is freed.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use tracer_common::events::HEAP_STACK;
use tracer_common::heap::{Allocator, Block, sample_weight};
use tracer_common::pairing::{self, Machine, Registers, task_key};
use tracer_common::records::Call;
use tracer_common::site::{Register, Site};
use tracer_common::table::Table;
use tracer_common::totals::Counter;

use crate::calls::armed_site;
use crate::kernel::Kernel;
use crate::registers::Probed;
use crate::stacks::Stack;
use crate::{maps, ring};

/// The most tail calls that lie between an allocator and the function that returns for it.
const LONGEST_CHAIN: usize = 6;

/// Takes the place of `probe_hit` in a heap profile.
#[uprobe]
fn heap_hit(context: ProbeContext) -> u32 {
    let Some((kernel, site)) = armed_site(&context, true) else { return 0 };
    let registers = Probed(context.as_ptr().cast());
    let entered = if site.has(Site::ENTERS) { allocator(site.function) } else { Allocator::default() };
    // A block counts as freed at the entry, because once `free` runs another thread can be given the same address.
    if entered.frees {
        free(&kernel, registers.fixed(Register::C_ARGUMENTS[0]));
    }
    if entered.only_frees() {
        if let Some(counts) = kernel.counts(site.function) {
            counts.entered.add(1);
        }
        return 0;
    }
    if let Some((last, result)) = pairing::about_to_end(&kernel, &registers, site)
        && let Some(call) = outermost(&kernel, last)
    {
        match pairing::value_at(&kernel, &registers, result) {
            Some(result) => allocated(&kernel, &context, call, result),
            None => kernel.count(Counter::AllocationUnseen),
        }
    }
    pairing::hit(&kernel.plain(), &registers, site);
    0
}

#[inline(always)]
fn allocator(function: u32) -> Allocator {
    maps::ALLOCATORS.get(function).copied().unwrap_or_default()
}

/// Among the calls that end with `last`, the allocation that the program itself asked for. Allocators call each other,
/// and only the outermost may count.
#[inline(always)]
fn outermost<'a>(kernel: &'a Kernel, last: &'a Call) -> Option<&'a Call> {
    let (mut call, mut found) = (last, None);
    for _ in 0..=LONGEST_CHAIN {
        if allocator(call.function.get()).allocates() {
            found = Some(call);
        }
        let Some(parent) = pairing::linked(kernel, call.parent.get()) else { return found };
        if call.chain.get() == 0 {
            return found.filter(|_| !allocator(parent.function.get()).allocates());
        }
        call = parent;
    }
    kernel.count(Counter::AllocationUnseen);
    None
}

#[inline(always)]
fn allocated(kernel: &Kernel, context: &ProbeContext, call: &Call, result: u64) {
    let allocator = allocator(call.function.get());
    let argument = |number: u8| call.arguments.get(usize::from(number).wrapping_sub(1)).map_or(1, |it| it.get());
    let size = argument(allocator.size).wrapping_mul(argument(allocator.factor));
    // SAFETY: the helper takes nothing.
    let Some(weight) = sample_weight(size, interval(kernel), unsafe { bpf_get_prandom_u32() }) else { return };
    let address = match allocator.stores {
        true if result as u32 == 0 => kernel.read_user(argument(1)).unwrap_or(0),
        true => 0,
        false => result,
    };
    if address == 0 {
        return;
    }
    if maps::BLOCKS.insert(Block { pid: kernel.pid_tgid() >> 32, address }, 0, 0).is_err() {
        return kernel.count(Counter::BlockTableFull);
    }
    let stack = Stack { thread: kernel.threads().find(task_key(kernel.task())), base: 0, parked: 0 };
    stack.send_from_probe(kernel, context, HEAP_STACK, address, size, weight);
}

/// Once a quarter of the ring is unread, samples thin out, and weigh more, instead of being lost.
#[inline(always)]
fn interval(kernel: &Kernel) -> u32 {
    let settings = kernel.settings();
    let doublings = (ring::used_bytes() / u64::from(settings.ring_bytes / 32).max(1)).saturating_sub(8).min(16);
    (u64::from(settings.sample_bytes) << doublings).min(u32::MAX.into()) as u32
}

#[inline(always)]
fn free(kernel: &Kernel, address: u64) {
    let block = Block { pid: kernel.pid_tgid() >> 32, address };
    // Unlike a removal, a look-up takes no lock.
    if maps::BLOCKS.get_ptr(block).is_some() && maps::BLOCKS.remove(block).is_ok() {
        ring::send_freed(kernel, address);
    }
}
