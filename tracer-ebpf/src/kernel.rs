//! The real [`Machine`]: maps and helpers.

mod futures;
mod spans;
mod why;

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_F_CURRENT_CPU, BPF_NOEXIST};
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::maps::HashMap;
use tracer_common::Shared;
use tracer_common::actions::{Action, Nesting};
use tracer_common::awaits::{Await, AwaitId, DynamicAwait};
use tracer_common::pairing::options::values::{self as call_values, Admission};
use tracer_common::pairing::options::why::Descent;
use tracer_common::pairing::options::{Attachments, Callee, Parent, SideTable, SideTables, Timers, Values, Waits};
use tracer_common::pairing::{self, Ending, Future, Machine, Sequel, Span, Step};
use tracer_common::readings::{Meter, Reading, ReadingCell};
use tracer_common::records::{Call, Label, Thread};
use tracer_common::settings::{Control, Extras, Features, Settings};
use tracer_common::site::Site;
use tracer_common::table::{Key, Table};
use tracer_common::totals::{Cell, CellKey, CellQuota, Counter, Counts, DirectCell, SlowestCalls, counts_index};
use tracer_common::values::{Buffer, BufferId, Inputs, Program, ProgramId, Reader, call_tag};

use crate::helpers::{cpu, repeat};
use crate::tables::{Calls, Threads};
use crate::values::{self, Helpers};
use crate::{carriers, maps, ring, scope};

/// With `IS_PLAIN`, the code of every option in [`Extras`] is compiled out.
pub struct Kernel<const IS_PLAIN: bool = false> {
    control: &'static Control,
    epoch: u32,
}

impl Kernel {
    /// `None` unless tracing is armed.
    #[inline(always)]
    pub fn armed() -> Option<Self> {
        Self::new().filter(|kernel| kernel.control.generation.get() != Control::DISARMED)
    }

    #[inline(always)]
    pub fn new() -> Option<Self> {
        let control = maps::CONTROL.get(0)?;
        Some(Self { control, epoch: control.epoch.get() })
    }

    /// For a global function, whose caller has read the epoch.
    #[inline(always)]
    fn in_epoch(epoch: u32) -> Option<Self> {
        Some(Self { epoch, ..Self::new()? })
    }

    #[inline(always)]
    pub fn plain(self) -> Kernel<true> {
        Kernel { control: self.control, epoch: self.epoch }
    }
}

/// The zeros that a new cell starts as. They are static to save stack.
static EMPTY_CELL: [u64; 8] = [0; _];

/// This CPU's cell or, past its quota, the shared one, made if need be. `T` is all integers.
#[inline(always)]
fn own_cell<T>(cells: &HashMap<CellKey, T>, mut key: CellKey) -> Option<&T> {
    const { assert!(size_of::<T>() <= size_of::<[u64; 8]>()) };
    key.cpu = cpu() as u16;
    // SAFETY: user space deletes a cell only after every program that could see its epoch has ended.
    let find = |key: &CellKey| unsafe { cells.get(key) };
    find(&key).or_else(|| {
        let epoch = key.subject / CellKey::ODD_EPOCH % 2;
        if !maps::CELL_QUOTAS.get(CellQuota::index(key.cpu.into(), epoch)).is_some_and(CellQuota::take) {
            key.cpu = CellKey::ANY_CPU;
            // Unlike an insertion, a look-up takes no lock.
            if let Some(cell) = find(&key) {
                return Some(cell);
            }
        }
        // SAFETY: zeros are a valid cell, and the helper only reads it.
        let empty = unsafe { &*(&raw const EMPTY_CELL).cast::<T>() };
        // Losing a race to make it is no failure.
        let _ = cells.insert(key, empty, BPF_NOEXIST.into());
        find(&key)
    })
}

/// Exporting this and the next functions makes them global: the verifier walks each once, and not again for each caller.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn probe_close(slot: u32, start: u64, ending: u32, now: u64, owner: u64) -> i32 {
    if let Some(kernel) = Kernel::new() {
        pairing::close(&kernel, slot, start, ending.into(), now, owner);
    }
    0
}

/// Both a call and its chain of tail calls end here.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn probe_finish(slot: u32, end: u64, owner: u64, epoch: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::in_epoch(epoch), Calls.record(slot)) {
        pairing::finish(&kernel, call, end, owner);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn stop_callee(slot: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::new(), Calls.record(slot)) {
        pairing::stop_timer(&kernel, call, call.ended.get());
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn await_parent(slot: u32, epoch: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::in_epoch(epoch), Calls.record(slot)) {
        pairing::await_parent(&kernel, call);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn plain_finish(slot: u32, end: u64, owner: u64, epoch: u32) -> i32 {
    if let (Some(control), Some(call)) = (maps::CONTROL.get(0), Calls.record(slot)) {
        pairing::finish(&Kernel::<true> { control, epoch }, call, end, owner);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn bring_call_to_top(slot: u32, owner: u64) -> i32 {
    if let Some(kernel) = Kernel::new() {
        pairing::bring_to_top(&kernel.plain(), slot, owner);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn carry_goroutine(slot: u32) -> i32 {
    if let (Some(kernel), Some(thread)) = (Kernel::new(), Threads.record(slot)) {
        carriers::carry(&kernel, thread.goroutine.get(), Some(thread));
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn values_begin(program: ProgramId, return_address: u64, seed: u64) -> BufferId {
    let Some(ids) = Kernel::new().and_then(|kernel| kernel.admit()) else { return Buffer::NONE };
    // SAFETY: the first helper returns the current task, which is what the second takes.
    let registers = unsafe { helpers::bpf_task_pt_regs(helpers::bpf_get_current_task_btf()) } as u64;
    tracer_common::values::begin(Helpers, program, Inputs { registers, return_address, pid: (ids >> 32) as u32, seed })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn values_admit(id: BufferId, row: u32, epoch: u32) -> u32 {
    Kernel::in_epoch(epoch).map_or(Admission::Counted, |kernel| call_values::admit(&kernel, id, row)) as u32
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn values_end(slot: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::new(), Calls.record(slot)) {
        call_values::end(&kernel, call);
    }
    0
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn values_conclude(slot: u32, epoch: u32) -> i32 {
    if let (Some(kernel), Some(call)) = (Kernel::in_epoch(epoch), Calls.record(slot)) {
        call_values::conclude(&kernel, call);
    }
    0
}

impl<const IS_PLAIN: bool> Machine for Kernel<IS_PLAIN> {
    type Calls = Calls;
    type Threads = Threads;

    #[inline(always)]
    fn settings(&self) -> &Settings {
        maps::settings()
    }

    #[inline(always)]
    fn features(&self) -> &Features {
        maps::features()
    }

    #[inline(always)]
    fn extras(&self) -> Extras {
        if IS_PLAIN { Extras::default() } else { self.settings().extras(self.features()) }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        self.control
    }

    #[inline(always)]
    fn calls(&self) -> &Calls {
        &Calls
    }

    #[inline(always)]
    fn threads(&self) -> &Threads {
        &Threads
    }

    #[inline(always)]
    fn epoch(&self) -> u32 {
        self.epoch
    }

    #[inline(always)]
    fn counts(&self, function: u32) -> Option<&Counts> {
        maps::COUNTS.get(counts_index(self.settings().functions, cpu(), self.epoch, function))
    }

    #[inline(always)]
    fn cell(&self, key: CellKey) -> Option<&Cell> {
        if IS_PLAIN && let Some(cell) = maps::DIRECT_CELLS.get(DirectCell::index(cpu(), &key))?.claim(&key) {
            return Some(cell);
        }
        own_cell(&maps::CELLS, key)
    }

    #[inline(always)]
    fn slowest_calls(&self, function: u32) -> Option<&SlowestCalls> {
        maps::SLOWEST_CALLS.get(function.checked_rem(self.settings().boards)?)
    }

    #[inline(always)]
    fn label(&self, key: u64, label: Label) -> bool {
        let known = || maps::LABELS.get_ptr(key).is_some();
        known() || maps::LABELS.insert(key, label, BPF_NOEXIST.into()).is_ok() || known()
    }

    #[inline(always)]
    fn count(&self, counter: Counter) {
        if let Some(total) = maps::COUNTERS.get(counter as u32) {
            total.add(1);
        }
    }

    #[inline(always)]
    fn report(&self, call: &Call, listed: bool) {
        if listed && let Some((buffer, program)) = call_values::shown(self, call) {
            buffer.head.holder.set(call_tag(call.owner.get(), call.began.get()));
            if !values::send(self, buffer, program, tracer_common::events::VALUES) {
                self.count(Counter::EventLost);
            }
        }
        ring::send_call_end(self, call, listed);
    }

    #[inline(always)]
    fn close(&self, slot: u32, start: u64, ending: Ending, now: u64, owner: u64) {
        // Each function's return costs some 15 ns where the kernel guards against speculation.
        if IS_PLAIN {
            pairing::close(self, slot, start, ending, now, owner);
        } else {
            probe_close(slot, start, ending as u32, now, owner);
        }
    }

    #[inline(always)]
    fn finish(&self, call: &Call, end: u64, owner: u64) {
        if IS_PLAIN {
            plain_finish(call.slot.get(), end, owner, self.epoch);
        } else {
            probe_finish(call.slot.get(), end, owner, self.epoch);
        }
    }

    #[inline(always)]
    fn stop_callee(&self, call: &Call) {
        stop_callee(call.slot.get());
    }

    #[inline(always)]
    fn await_parent(&self, call: &Call) {
        await_parent(call.slot.get(), self.epoch);
    }

    #[inline(always)]
    fn bring_to_top(&self, slot: u32, owner: u64) {
        bring_call_to_top(slot, owner);
    }

    #[inline(always)]
    fn nest(&self, scope: Key, nesting: Nesting, frame: u64, owner: u64) -> u64 {
        spans::nest_span(scope.tag(), nesting as u32, frame, owner)
    }

    #[inline(always)]
    fn find_innermost_span(&self, slot: u32, base: u64, offset: u64) -> u32 {
        spans::find_innermost_span(slot, base, offset)
    }

    #[inline(always)]
    fn step_future(&self, key: Key, address: u64, step: Step, frame: u64, now: u64) -> Sequel {
        futures::step_future(key.tag(), address, step.0, frame, now).into()
    }

    #[inline(always)]
    fn count_future(&self, call: &Call) {
        futures::count_future(call.slot.get(), self.epoch);
    }

    #[inline(always)]
    fn await_node(&self, id: AwaitId) -> Option<&Await> {
        maps::AWAITS.get(id)
    }

    #[inline(always)]
    fn dynamic_await(&self, seen: DynamicAwait) -> AwaitId {
        // SAFETY: the map is preallocated, and no entry is ever deleted.
        if let Some(&known) = unsafe { maps::DYNAMIC_AWAITS.get(seen) } {
            return known;
        }
        // With a full map, the await is not followed.
        let _ = maps::DYNAMIC_AWAITS.insert(seen, DynamicAwait::UNRESOLVED, BPF_NOEXIST.into());
        DynamicAwait::UNRESOLVED
    }

    #[inline(always)]
    fn ascend(&self, thread: Key, frame: u64) -> bool {
        tracer_common::opaque(why::ascend(thread.tag(), frame).into()) != 0
    }

    #[inline(always)]
    fn descend(&self, thread: Key, descent: Descent, frame: u64, callee_frame: u64, target: u64) {
        why::descend(thread.tag(), descent.0, frame, callee_frame, target);
    }

    #[inline(always)]
    fn count_survey(&self, call: &Call) {
        why::count_survey(call.slot.get(), self.epoch);
    }

    #[inline(always)]
    fn carry(&self, goroutine: &Thread) {
        if self.control.goroutine_stamp() != 0 {
            carry_goroutine(goroutine.slot.get());
        }
    }

    #[inline(always)]
    fn remember(&self, memo: Key, value: u64) {
        spans::remember(memo.tag(), value);
    }

    #[inline(always)]
    fn is_remembered(&self, memo: Key) -> bool {
        spans::is_remembered(memo.tag()) != 0
    }

    #[inline(always)]
    fn forget(&self, memo: Key) -> u64 {
        spans::forget(memo.tag())
    }

    #[inline(always)]
    fn reader(&self) -> impl Reader {
        Helpers
    }

    #[inline(always)]
    fn begin_values(&self, program: ProgramId, return_address: u64, seed: u64) -> BufferId {
        values_begin(program, return_address, seed)
    }

    #[inline(always)]
    fn admit_values(&self, id: BufferId, row: u32) -> Admission {
        values_admit(id, row, self.epoch).into()
    }

    #[inline(always)]
    fn end_values(&self, call: &Call) {
        values_end(call.slot.get());
    }

    #[inline(always)]
    fn conclude_values(&self, call: &Call) {
        values_conclude(call.slot.get(), self.epoch);
    }

    #[inline(always)]
    fn hold_key(&self, buffer: &Buffer, program: &Program, deserves: impl Fn(u64) -> bool) -> bool {
        values::hold_key(self, buffer, program, deserves)
    }

    #[inline(always)]
    fn filtered(&self, function: u32) -> Option<&Shared<u64>> {
        maps::FILTERED.get(counts_index(self.settings().functions, cpu(), self.epoch, function))
    }

    #[inline(always)]
    fn meter(&self, slot: u32) -> Option<&Meter> {
        maps::METERS.get(slot)
    }

    #[inline(always)]
    fn reading_cell(&self, key: CellKey) -> Option<&ReadingCell> {
        own_cell(&maps::READING_CELLS, key)
    }

    #[inline(always)]
    fn read_counter(&self, kind: usize, failures: &Shared<u64>) -> u64 {
        let Some(events) = maps::perf_events(kind) else { return 0 };
        let events = core::ptr::from_ref(events).cast_mut().cast();
        // Not `bpf_perf_event_read_value`, which some 6.12 kernels refuse to every kind of tracing program.
        // SAFETY: the map's address is its definition's.
        let value = unsafe { helpers::bpf_perf_event_read(events, BPF_F_CURRENT_CPU) };
        // An error is negative. Adding the sign bit avoids a branch, both ways of which the verifier would follow.
        failures.add(value >> 63);
        value
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        // SAFETY: the helper takes nothing.
        unsafe { helpers::bpf_ktime_get_ns() }
    }

    #[inline(always)]
    fn task(&self) -> u64 {
        // SAFETY: the helper takes nothing.
        unsafe { helpers::bpf_get_current_task() }
    }

    #[inline(always)]
    fn saved_registers(&self) -> u64 {
        crate::registers::user_registers()
    }

    #[inline(always)]
    fn pid_tgid(&self) -> u64 {
        aya_ebpf::helpers::bpf_get_current_pid_tgid()
    }

    #[inline(always)]
    fn admit(&self) -> Option<u64> {
        scope::admit(self)
    }

    #[inline(always)]
    fn thread_name(&self) -> [u64; 2] {
        let mut name = [0u64; 2];
        // SAFETY: the helper fills the sixteen bytes of `name`, padding with zeros.
        unsafe { helpers::bpf_get_current_comm(name.as_mut_ptr().cast(), 16) };
        name
    }

    #[inline(always)]
    fn read_user(&self, address: u64) -> Option<u64> {
        // SAFETY: the helper checks the source, and any eight bytes are a `u64`.
        unsafe { aya_ebpf::helpers::bpf_probe_read_user(address as *const u64) }.ok()
    }

    #[inline(always)]
    fn in_own_frame<Work: Fn()>(&self, work: Work) {
        /// The pointer has no type, since the kernel refuses the BTF of a closure that holds an `Option`.
        #[inline(never)]
        fn call<Work: Fn()>(work: *const c_void) {
            // SAFETY: the one caller passes a live `Work`.
            unsafe { (*work.cast::<Work>())() }
        }
        if IS_PLAIN { work() } else { call::<Work>((&raw const work).cast()) }
    }

    #[inline(always)]
    fn repeat(&self, limit: u32, mut step: impl FnMut() -> bool) {
        repeat(limit, move |_| step());
    }

    #[inline(always)]
    fn each_action(&self, site: &Site, mut step: impl FnMut(u32, &Action)) {
        let (first, count) = site.actions();
        repeat(count, move |position| {
            maps::ACTIONS.get(first + position).inspect(|action| step(position, action)).is_some()
        });
    }
}

macro_rules! side_tables {
    ($($record:ty: $map:ident),*) => {$(
        impl<const IS_PLAIN: bool> SideTable<$record> for Kernel<IS_PLAIN> {
            #[inline(always)]
            fn side_record(&self, slot: u32) -> Option<&$record> {
                maps::$map.get(slot)
            }
        }
    )*};
}

side_tables!(
    Attachments: CALL_ATTACHMENTS,
    Callee: CALL_CALLEES,
    Future: CALL_FUTURES,
    Values: CALL_VALUES,
    Parent: CALL_PARENTS,
    Reading: CALL_READINGS,
    Span: CALL_SPANS,
    Timers: THREAD_TIMERS,
    Waits: CALL_WAITS
);

impl<const IS_PLAIN: bool> SideTables for Kernel<IS_PLAIN> {}
