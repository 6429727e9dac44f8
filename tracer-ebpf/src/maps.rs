//! The maps that several programs share. User space sets the sizes that are 1 here.

use aya_ebpf::Global;
use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, LruHashMap, PerCpuArray, PerfEventArray, RingBuf};
use tracer_common::Shared;
use tracer_common::actions::Action;
use tracer_common::awaits::{Await, AwaitId, DynamicAwait};
use tracer_common::events::{self, StackTop};
use tracer_common::heap::{Allocator, Block};
use tracer_common::pairing::options::{Attachments, Callee, Parent, Timers, Values, Waits};
use tracer_common::pairing::{Future, Span};
use tracer_common::readings::{Meter, Reading, ReadingCell};
use tracer_common::records::{Call, Label, Thread};
use tracer_common::settings::{Control, Features, Settings};
use tracer_common::site::Site;
use tracer_common::table::Set;
use tracer_common::threads::{TaskLayout, ThreadRecord};
use tracer_common::totals::{Cell, CellKey, CellQuota, Counter, Counts, DirectCell, SlowestCalls};
use tracer_common::values::{Literal, Page, Program, Step};
use tracer_common::waits::{SchedulerFacts, WAIT_LOCATIONS, WaitRate};

/// Lets user space map an array. It also aligns the array to a page, and so its records to cache lines.
const MAPPED: u32 = BPF_F_MMAPABLE;

#[unsafe(no_mangle)]
static SETTINGS: Global<[u64; size_of::<Settings>() / 8]> = Global::new([0; _]);

#[inline(always)]
pub fn settings() -> &'static Settings {
    // The compiler must not see the zeros that user space replaces.
    let replaced = tracer_common::opaque(&raw const SETTINGS as u64) as *const Settings;
    // SAFETY: user space writes a valid `Settings` there before loading, and freezes it.
    unsafe { &*replaced }
}

#[unsafe(no_mangle)]
static FEATURES: Global<[u64; size_of::<Features>() / 8]> = Global::new([0; _]);

#[inline(always)]
pub fn features() -> &'static Features {
    let replaced = tracer_common::opaque(&raw const FEATURES as u64) as *const Features;
    // SAFETY: user space writes a valid `Features` there before loading, and freezes it.
    unsafe { &*replaced }
}

#[map]
pub static CONTROL: Array<Control> = Array::with_max_entries(1, MAPPED);
#[map]
pub static SITES: Array<Site> = Array::with_max_entries(1, MAPPED);
#[map]
pub static ACTIONS: Array<Action> = Array::with_max_entries(1, MAPPED);
#[map]
pub static AWAITS: Array<Await> = Array::with_max_entries(1, MAPPED);
#[map]
pub static DYNAMIC_AWAITS: HashMap<DynamicAwait, AwaitId> = HashMap::with_max_entries(1, 0);

#[map]
pub static CALL_TAGS: Array<Set> = Array::with_max_entries(1, MAPPED);
#[map]
pub static CALLS: Array<Call> = Array::with_max_entries(1, MAPPED);
#[map]
pub static THREAD_TAGS: Array<Set> = Array::with_max_entries(1, MAPPED);
#[map]
pub static THREADS: Array<Thread> = Array::with_max_entries(1, MAPPED);

// The side tables of the options, by the slot of a call.
#[map]
pub static CALL_ATTACHMENTS: Array<Attachments> = Array::with_max_entries(1, 0);
#[map]
pub static CALL_CALLEES: Array<Callee> = Array::with_max_entries(1, 0);
#[map]
pub static CALL_FUTURES: Array<Future> = Array::with_max_entries(1, MAPPED);
#[map]
pub static CALL_VALUES: Array<Values> = Array::with_max_entries(1, MAPPED);
#[map]
pub static CALL_PARENTS: Array<Parent> = Array::with_max_entries(1, 0);
#[map]
pub static CALL_READINGS: Array<Reading> = Array::with_max_entries(1, MAPPED);
#[map]
pub static CALL_SPANS: Array<Span> = Array::with_max_entries(1, 0);
#[map]
pub static CALL_WAITS: Array<Waits> = Array::with_max_entries(1, 0);
/// By the slot of a thread.
#[map]
pub static THREAD_TIMERS: Array<Timers> = Array::with_max_entries(1, 0);

/// The values that actions remember for a stack frame. No probe says that a frame was unwound, so old ones make way.
#[map]
pub static MEMOS: LruHashMap<u64, u64> = LruHashMap::with_max_entries(1, 0);

#[map]
pub static VALUE_PROGRAMS: Array<Program> = Array::with_max_entries(1, MAPPED);
#[map]
pub static VALUE_STEPS: Array<Step> = Array::with_max_entries(1, MAPPED);
#[map]
pub static VALUE_LITERALS: Array<Literal> = Array::with_max_entries(1, MAPPED);
#[map]
pub static VALUE_PAGES: Array<Page> = Array::with_max_entries(1, MAPPED);
/// The set of the keys that user space knows.
#[map]
pub static KEYS: HashMap<u64, u64> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
/// Indexed as `COUNTS` is.
#[map]
pub static FILTERED: Array<Shared<u64>> = Array::with_max_entries(1, MAPPED);

#[map]
pub static COUNTS: Array<Counts> = Array::with_max_entries(1, MAPPED);
#[map]
pub static DIRECT_CELLS: Array<DirectCell> = Array::with_max_entries(1, MAPPED);
#[map]
pub static CELLS: HashMap<CellKey, Cell> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static CELL_QUOTAS: Array<CellQuota> = Array::with_max_entries(1, MAPPED);
#[map]
pub static SLOWEST_CALLS: Array<SlowestCalls> = Array::with_max_entries(1, MAPPED);
#[map]
pub static LABELS: HashMap<u64, Label> = HashMap::with_max_entries(1, 0);
#[map]
pub static COUNTERS: PerCpuArray<Shared<u64>> = PerCpuArray::with_max_entries(Counter::COUNT, 0);

/// A map for each kind of perf counter, since aya makes such a map no longer than there are CPUs.
macro_rules! perf_events {
    ($($kind:literal $name:ident)*) => {
        $(#[map] static $name: PerfEventArray<()> = PerfEventArray::new(0);)*

        #[inline(always)]
        pub fn perf_events(kind: usize) -> Option<&'static PerfEventArray<()>> {
            match kind {
                $($kind => Some(&$name),)*
                _ => None,
            }
        }
    };
}

perf_events!(0 PERF_EVENTS_0 1 PERF_EVENTS_1 2 PERF_EVENTS_2 3 PERF_EVENTS_3 4 PERF_EVENTS_4 5 PERF_EVENTS_5 6 PERF_EVENTS_6);

#[map]
pub static METERS: Array<Meter> = Array::with_max_entries(1, MAPPED);
#[map]
pub static READING_CELLS: HashMap<CellKey, ReadingCell> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The waits that were under way as a profile began, by task: the owner and the start that user space gave each.
#[map]
pub static EARLIER_WAITS: HashMap<u64, [u64; 2]> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// The listed processes, by pid.
#[map]
pub static PROCESSES: HashMap<u32, Shared<u8>> = HashMap::with_max_entries(1, 0);
/// The threads of their descendants, by task.
#[map]
pub static DESCENDANTS: HashMap<u64, u8> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(4096, 0);
/// Where [`crate::registers::user_registers`] turns a pointer into a number.
#[map]
pub static REGISTERS_AT: PerCpuArray<Shared<u64>> = PerCpuArray::with_max_entries(1, 0);
#[map]
pub static STACK_TOPS: Array<StackTop> = Array::with_max_entries(events::STACK_TOPS, MAPPED);
#[map]
pub static SCHEDULER: Array<SchedulerFacts> = Array::with_max_entries(1, MAPPED);
#[map]
pub static WAIT_RATES: PerCpuArray<WaitRate> = PerCpuArray::with_max_entries(WAIT_LOCATIONS, 0);
#[map]
pub static SWITCHED_AT: PerCpuArray<Shared<u64>> = PerCpuArray::with_max_entries(1, 0);

/// What each function of a heap profile does, by its number.
#[map]
pub static ALLOCATORS: Array<Allocator> = Array::with_max_entries(1, MAPPED);
#[map]
pub static BLOCKS: HashMap<Block, u8> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

#[map]
pub static TASK_LAYOUT: Array<TaskLayout> = Array::with_max_entries(1, 0);
/// The task iterator's buffer, which is too large for the stack.
#[map]
pub static THREAD_RECORD: Array<ThreadRecord> = Array::with_max_entries(1, 0);
/// The running threads whose stack is still to be copied, by id.
#[map]
pub static WANTED_THREADS: HashMap<u32, u8> = HashMap::with_max_entries(1, 0);
