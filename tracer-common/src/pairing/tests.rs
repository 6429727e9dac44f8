//! The state machine on plain memory, driven by a thread that makes calls on a stack of its own.

use std::cell::{Cell as Variable, RefCell};
use std::collections::HashMap;

use super::options::values::{self, Admission};
use super::options::why::{self, Descent};
use super::options::{Attachments, Callee, Parent, SideTable, SideTables, Timers, Values, Waits};
use super::*;
use crate::Shared;
use crate::actions::{Action, CallKey, Nesting};
use crate::awaits::{Await, AwaitId, DynamicAwait};
use crate::readings::{Meter, Reading, ReadingCell};
use crate::records::Label;
use crate::settings::{Control, Features, Settings, Under};
use crate::site::{Edge, Outcome, Site};
use crate::table::tests::Records;
use crate::table::{WAYS, sets_for};
use crate::totals::{Cell, CellKey, Counter, Counts, SlowestCalls};
use crate::values::tests::Plain;
use crate::values::{Buffer, BufferId, Inputs, Program, ProgramId, Reader};

const FUNCTIONS: usize = 8;
const TRAMPOLINE: u64 = 0x7fff_ffff_e000;

struct Host {
    settings: Settings,
    features: Features,
    control: Control,
    calls: Records<Call>,
    threads: Records<Thread>,
    counts: [Counts; FUNCTIONS],
    cells: [Cell; FUNCTIONS],
    meters: [Meter; 16],
    side: Vec<SideRecords>,
    /// With `Some`, probes run these in place of the fast path.
    actions: RefCell<Option<Vec<Action>>>,
    reading_cells: [ReadingCell; FUNCTIONS],
    /// What every counter of the CPU reads; `None` if reading fails.
    cpu_count: Variable<Option<u64>>,
    /// Function and latency of each timed call.
    timed: RefCell<Vec<(u32, u64)>>,
    causes: RefCell<Vec<Counter>>,
    memory: RefCell<HashMap<u64, u64>>,
    memos: RefCell<HashMap<u64, u64>>,
    now: Variable<u64>,
    thread: Variable<u64>,
}

#[derive(Default)]
struct SideRecords(Attachments, Callee, Values, Parent, Reading, Waits, Span, Future, Timers);

macro_rules! side_tables {
    ($($field:tt $record:ty)*) => {$(
        impl SideTable<$record> for Host {
            fn side_record(&self, slot: u32) -> Option<&$record> {
                self.side.get(slot as usize).map(|records| &records.$field)
            }
        }
    )*};
}

side_tables!(0 Attachments 1 Callee 2 Values 3 Parent 4 Reading 5 Waits 6 Span 7 Future 8 Timers);

impl SideTables for Host {}

impl Machine for Host {
    type Calls = Records<Call>;
    type Threads = Records<Thread>;

    fn settings(&self) -> &Settings {
        &self.settings
    }
    fn features(&self) -> &Features {
        &self.features
    }
    fn control(&self) -> &Control {
        &self.control
    }
    fn calls(&self) -> &Records<Call> {
        &self.calls
    }
    fn threads(&self) -> &Records<Thread> {
        &self.threads
    }
    fn epoch(&self) -> u32 {
        0
    }
    fn counts(&self, function: u32) -> Option<&Counts> {
        self.counts.get(function as usize)
    }
    fn cell(&self, key: CellKey) -> Option<&Cell> {
        self.cells.get((key.subject & CellKey::FUNCTION) as usize)
    }
    fn slowest_calls(&self, _: u32) -> Option<&SlowestCalls> {
        None
    }
    fn label(&self, _: u64, _: Label) -> bool {
        true
    }
    fn count(&self, counter: Counter) {
        self.causes.borrow_mut().push(counter);
    }
    fn close(&self, slot: u32, start: u64, ending: Ending, now: u64, owner: u64) {
        close(self, slot, start, ending, now, owner);
    }
    fn bring_to_top(&self, slot: u32, owner: u64) {
        bring_to_top(self, slot, owner);
    }
    fn nest(&self, scope: Key, nesting: Nesting, frame: u64, owner: u64) -> u64 {
        nest(self, scope, nesting, frame, owner)
    }
    fn find_innermost_span(&self, slot: u32, base: u64, offset: u64) -> u32 {
        find_innermost_span(self, slot, base, offset)
    }
    fn step_future(&self, key: Key, address: u64, step: Step, frame: u64, now: u64) -> Sequel {
        step_future(self, key, address, step, frame, now)
    }
    fn count_future(&self, call: &Call) {
        count_future(self, call);
    }
    fn await_node(&self, _: AwaitId) -> Option<&Await> {
        None
    }
    fn dynamic_await(&self, _: DynamicAwait) -> AwaitId {
        DynamicAwait::UNRESOLVED
    }
    fn ascend(&self, thread: Key, frame: u64) -> bool {
        why::ascend(self, thread, frame)
    }
    fn descend(&self, thread: Key, descent: Descent, frame: u64, callee_frame: u64, target: u64) {
        why::descend(self, thread, descent, frame, callee_frame, target);
    }
    fn count_survey(&self, call: &Call) {
        why::count_survey(self, call);
    }
    fn saved_registers(&self) -> u64 {
        0
    }
    fn remember(&self, memo: Key, value: u64) {
        self.memos.borrow_mut().insert(memo.tag(), value);
    }
    fn is_remembered(&self, memo: Key) -> bool {
        self.memos.borrow().contains_key(&memo.tag())
    }
    fn forget(&self, memo: Key) -> u64 {
        self.memos.borrow_mut().remove(&memo.tag()).unwrap_or(0)
    }
    fn report(&self, call: &Call, _: bool) {
        self.timed.borrow_mut().push((call.function.get(), call.latency_ns.get()));
    }
    fn reader(&self) -> impl Reader {
        Plain
    }
    fn begin_values(&self, program: ProgramId, return_address: u64, seed: u64) -> BufferId {
        crate::values::begin(Plain, program, Inputs { registers: 0, return_address, pid: 1, seed })
    }
    fn admit_values(&self, id: BufferId, row: u32) -> Admission {
        values::admit(self, id, row)
    }
    fn end_values(&self, call: &Call) {
        values::end(self, call);
    }
    fn conclude_values(&self, call: &Call) {
        values::conclude(self, call);
    }
    fn hold_key(&self, _: &Buffer, _: &Program, deserves: impl Fn(u64) -> bool) -> bool {
        deserves(0)
    }
    fn filtered(&self, _: u32) -> Option<&Shared<u64>> {
        None
    }
    fn meter(&self, slot: u32) -> Option<&Meter> {
        self.meters.get(slot as usize)
    }
    fn reading_cell(&self, key: CellKey) -> Option<&ReadingCell> {
        self.reading_cells.get((key.subject & CellKey::FUNCTION) as usize)
    }
    fn read_counter(&self, _: usize, failures: &Shared<u64>) -> u64 {
        failures.add(self.cpu_count.get().is_none().into());
        self.cpu_count.get().unwrap_or(0)
    }
    fn now(&self) -> u64 {
        self.now.get()
    }
    fn task(&self) -> u64 {
        self.thread.get() << 12
    }
    fn pid_tgid(&self) -> u64 {
        1 << 32 | self.thread.get()
    }
    fn admit(&self) -> Option<u64> {
        Some(self.pid_tgid())
    }
    fn thread_name(&self) -> [u64; 2] {
        [0; 2]
    }
    fn read_user(&self, address: u64) -> Option<u64> {
        self.memory.borrow().get(&address).copied()
    }
    fn repeat(&self, limit: u32, mut step: impl FnMut() -> bool) {
        (0..limit).take_while(|_| step()).for_each(drop);
    }
    fn each_action(&self, _: &Site, mut step: impl FnMut(u32, &Action)) {
        (0..).zip(self.actions.borrow().iter().flatten()).for_each(|(position, action)| step(position, action));
    }
}

/// Every register but the stack pointer is 0.
struct At(u64);

impl Registers for At {
    fn fixed(&self, register: Register) -> u64 {
        if register == Register::SP { self.0 } else { 0 }
    }
    fn any(&self, register: Register) -> u64 {
        self.fixed(register)
    }
    fn address(&self) -> u64 {
        0
    }
}

fn site(function: u32, flags: u16) -> Site {
    let mut site = Site::new(Place::new(Register::SP, 0));
    (site.function, site.flags) = (function, flags);
    site
}

impl Host {
    /// A `slower_than_ns` of 0 lists every call.
    /// There is room for 16 threads, and for `sixteens` times as many calls.
    fn new(sixteens: u32, settings: Settings) -> Self {
        let sets = sixteens * sets_for(16);
        Self {
            settings,
            features: Features::default(),
            control: Control::default(),
            calls: Records::new(sets),
            threads: Records::new(sets_for(16)),
            counts: Default::default(),
            cells: Default::default(),
            meters: Default::default(),
            side: (0..sets * WAYS).map(|_| SideRecords::default()).collect(),
            actions: RefCell::default(),
            reading_cells: Default::default(),
            cpu_count: Variable::new(Some(0)),
            timed: RefCell::default(),
            causes: RefCell::default(),
            memory: RefCell::default(),
            memos: RefCell::default(),
            now: Variable::new(1),
            thread: Variable::new(1),
        }
    }

    fn wait(&self, ns: u64) {
        self.now.set(self.now.get() + ns);
    }

    fn call(&self, function: u32, frame: u64, flags: u16) {
        self.memory.borrow_mut().insert(frame, 0x40_1001 + u64::from(function));
        self.arrive(function, frame, flags);
    }

    fn arrive(&self, function: u32, frame: u64, flags: u16) {
        self.hit(frame, &site(function, Site::ENTERS | flags), Action::open(function, CallKey::Frame, flags));
        if flags & Site::URETPROBE != 0 {
            self.memory.borrow_mut().insert(frame, TRAMPOLINE);
        }
    }

    fn leave(&self, frame: u64, outcome: Outcome, target: u32) {
        let mut site = site(0, 0);
        site.taken = Edge { outcome, target, result: Place::UNKNOWN };
        self.hit(frame, &site, Action::close(0, CallKey::Frame, 0, site.taken));
    }

    /// Runs the site on the fast path, or else the action that does the same.
    fn hit(&self, frame: u64, site: &Site, action: Action) {
        if self.actions.borrow().is_none() {
            return hit(self, &At(frame), site);
        }
        self.actions.replace(Some(vec![action]));
        run_actions(self, &At(frame), site);
    }

    fn ret(&self, frame: u64) {
        self.leave(frame, Outcome::Returns, 0);
    }

    fn jump(&self, frame: u64, function: u32, flags: u16) {
        self.leave(frame, Outcome::Jumps, function);
        self.arrive(function, frame, flags);
    }

    /// Entered, timed, unwound and lost.
    fn account(&self, function: usize) -> [u64; 4] {
        let Counts { entered, unwound, lost, .. } = &self.counts[function];
        [entered.get(), self.cells[function].count.get(), unwound.get(), lost.get()]
    }

    fn abandon_the_rest(&self) {
        for call in self.calls.records.iter().filter(|call| !call.has(Call::HAS_SUCCESSOR)) {
            self.close(call.slot.get(), call.start.get(), Ending::Vanished, 0, 0);
        }
    }
}

/// Calls, tail calls, loops, returns and throws at random, on stacks that move between threads as fibers do.
/// Returns the calls that returned, and how many of each function were made.
fn run_at_random(host: &Host, seed: u64, flags: fn(u32) -> u16) -> (Vec<(u32, u64)>, [u64; FUNCTIONS]) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut returned, mut made) = (Vec::new(), [0; FUNCTIONS]);
    // Each frame holds a chain of tail calls: function and start.
    let mut stacks: [Vec<Vec<(u32, u64)>>; 3] = Default::default();
    for _ in 0..3000 {
        host.wait(random.u64(1..1000));
        host.thread.set(random.u64(1..4));
        let (which, function) = (random.usize(..3), random.u32(..FUNCTIONS as u32));
        let stack = &mut stacks[which];
        let frame = ((which as u64 + 1) << 32) - 64 * stack.len() as u64;
        match (random.u32(..20), stack.last_mut()) {
            (0..9, _) | (_, None) => {
                host.call(function, frame - 64, flags(function));
                stack.push(vec![(function, host.now())]);
                made[function as usize] += 1;
            }
            (9..12, Some(chain)) => {
                host.jump(frame, function, flags(function));
                if chain.last().unwrap().0 != function {
                    chain.push((function, host.now()));
                    made[function as usize] += 1;
                }
            }
            (12..19, Some(chain)) => {
                host.ret(frame);
                returned.extend(chain.iter().map(|&(function, start)| (function, host.now() - start)));
                stack.pop();
            }
            _ => stack.truncate(stack.len().saturating_sub(random.usize(1..3))),
        }
        if let Some(thread) = host.threads.find(task_key(host.task())) {
            let follow = |link| listed(host, thread, link);
            let list = std::iter::successors(follow(thread.top.get()), |call| follow(call.parent.get()));
            assert!(list.is_sorted_by(|inner, outer| inner.began.get() > outer.began.get()), "seed {seed}");
        }
    }
    host.abandon_the_rest();
    (returned, made)
}

#[test]
fn exactly_the_calls_that_return_are_timed_and_the_rest_unwound() {
    for seed in 0..20 {
        let host = Host::new(512, Settings::default());
        let (mut returned, made) = run_at_random(&host, seed, |_| Site::COUNTED);
        let mut timed = host.timed.take();
        returned.sort_unstable();
        timed.sort_unstable();
        assert_eq!(timed, returned, "seed {seed}");
        for (function, made) in made.into_iter().enumerate() {
            let [entered, timed, unwound, lost] = host.account(function);
            assert_eq!((entered, timed + unwound, lost), (made, made, 0), "seed {seed}");
        }
        assert_eq!((host.calls.used(), host.causes.take()), (0, Vec::new()));
    }
}

#[test]
fn actions_time_functions_exactly_as_the_fast_path_does() {
    for seed in 0..20 {
        let settings = Settings { under: Under::InRange, parent_ns: [0, 20_000], ..Settings::default() };
        let settings = if seed % 2 == 0 { settings } else { Settings::default() };
        let [fast, general] = [None, Some(Vec::new())].map(|actions| {
            let host = Host::new(8, settings);
            host.actions.replace(actions);
            run_at_random(&host, seed, |function| if function == 0 { Site::PARENT } else { Site::COUNTED });
            (host.timed.take(), host.causes.take(), [1, 2, 3].map(|function| host.account(function)))
        });
        assert!(!fast.0.is_empty() && fast == general, "seed {seed}");
    }
}

#[test]
fn a_call_keeps_its_waits_when_a_tail_call_moves_its_record() {
    let host = Host::new(4, Settings::default());
    host.control.off_cpu_since.set(1);
    let block = |ns| {
        host.wait(ns);
        host.threads.find(task_key(host.task())).unwrap().blocked_ns.add(ns);
    };
    host.call(0, 0x2000, Site::COUNTED);
    block(100);
    host.call(1, 0x1000, Site::COUNTED);
    block(20);
    host.jump(0x1000, 2, Site::COUNTED);
    block(3);
    host.ret(0x1000);
    host.ret(0x2000);
    assert_eq!([0, 1, 2].map(|function| host.cells[function].blocked_ns.get()), [123, 23, 3]);
}

#[test]
fn a_full_table_loses_calls_but_never_count_of_them() {
    for seed in 0..20 {
        let host = Host::new(1, Settings::default());
        run_at_random(&host, seed, |_| Site::COUNTED);
        let accounts = (0..FUNCTIONS).map(|function| host.account(function));
        assert!(
            accounts.clone().all(|[entered, timed, unwound, lost]| entered == timed + unwound + lost),
            "seed {seed}"
        );
        assert!(accounts.clone().any(|[.., lost]| lost > 0) && host.causes.borrow().contains(&Counter::CallTableFull));
        assert_eq!(host.calls.used(), 0);
    }
}

#[test]
fn a_call_goes_on_through_an_untraced_tail_callee() {
    let host = Host::new(4, Settings::default());
    host.call(1, 0x1000, Site::COUNTED);
    host.wait(5);
    host.jump(0x1000, 2, 0);
    host.wait(7);
    host.ret(0x1000);
    assert_eq!((host.timed.take(), host.account(2)), (vec![(1, 12)], [0; 4]));
}

#[test]
fn a_jump_that_never_arrives_truncates_its_call() {
    let host = Host::new(4, Settings::default());
    host.call(1, 0x1000, Site::COUNTED);
    host.wait(5);
    host.leave(0x1000, Outcome::Jumps, 2);
    host.wait(100);
    host.call(3, 0x1000, Site::COUNTED);
    assert_eq!(host.timed.take(), [(1, 5)]);
}

#[test]
fn uretprobes_stop_where_the_kernel_does() {
    let host = Host::new(64, Settings::default());
    (0..100).for_each(|depth| host.call(1, 0x10_000 - 64 * depth, Site::COUNTED | Site::URETPROBE));
    (0..64).rev().for_each(|depth| returned(&host, &At(0x10_000 - 64 * depth + 8), &site(1, 0)));
    assert_eq!(host.account(1), [100, 64, 0, 36]);
}

#[test]
fn unseen_jumps_back_to_a_function_with_a_uretprobe_are_calls() {
    let host = Host::new(4, Settings::default());
    host.call(1, 0x1000, Site::COUNTED | Site::URETPROBE);
    host.wait(5);
    host.arrive(1, 0x1000, Site::COUNTED | Site::URETPROBE);
    host.wait(7);
    returned(&host, &At(0x1008), &site(1, 0));
    assert_eq!((host.timed.take(), host.account(1)), (vec![(1, 7), (1, 12)], [2, 2, 0, 0]));
}

#[test]
fn calls_count_only_under_a_parent_whose_latency_is_in_range() {
    let host = Host::new(4, Settings { under: Under::InRange, parent_ns: [100, 200], ..Settings::default() });
    let child = |ns| {
        host.call(1, 0x1000, Site::COUNTED);
        host.wait(ns);
        host.ret(0x1000);
    };
    for ns in [50, 150, 250] {
        child(3);
        host.call(2, 0x2000, Site::PARENT);
        child(ns);
        host.ret(0x2000);
    }
    assert_eq!((host.timed.take(), host.account(1), host.calls.used()), (vec![(1, 150)], [1, 1, 0, 0], 0));
}

#[test]
fn a_call_has_the_counts_of_its_own_thread_or_none() {
    let host = Host::new(4, Settings { counters: 1 << 4, ..Settings::default() });
    // The CPU's counter at the entry, as the thread leaves and comes back (`None`: unseen), and at the return.
    let counted = |function, entry, switches: [Option<u64>; 2], exit| {
        host.cpu_count.set(entry);
        host.call(function, 0x1000, Site::COUNTED);
        for (count, leaves) in switches.into_iter().zip([true, false]).filter(|(count, _)| count.is_some()) {
            host.cpu_count.set(count);
            switched(&host, host.threads.find(task_key(host.task())).unwrap(), leaves);
        }
        host.cpu_count.set(exit);
        host.ret(0x1000);
        let cell = &host.reading_cells[function as usize];
        (cell.calls.get(), cell.totals[4].get())
    };
    assert_eq!(counted(0, Some(100), [Some(130), Some(900)], Some(905)), (1, 35));
    assert_eq!(counted(1, Some(100), [Some(130), Some(2)], Some(7)), (1, 35), "it moved to another CPU");
    assert_eq!(counted(2, Some(100), [Some(130), None], Some(905)), (0, 0));
    assert_eq!(counted(3, Some(100), [None, Some(900)], Some(905)), (0, 0));
    assert_eq!(counted(4, None, [None; 2], Some(905)), (0, 0));
    assert_eq!(counted(5, Some(100), [None; 2], None), (0, 0));
    assert_eq!(counted(6, Some(100), [None; 2], Some(107)), (1, 7));
}

#[test]
fn as_many_calls_nest_as_the_table_was_sized_for_at_any_frame_size() {
    let mut random = fastrand::Rng::with_seed(6);
    for stride in (16..4096).step_by(16) {
        let (depth, top) = (random.u32(1..1500), random.u64(1 << 46..1 << 47) & !15);
        let host = Host::new((sets_for(depth) * WAYS).div_ceil(16), Settings::default());
        let frames = (0..u64::from(depth)).map(|level| top - level * stride);
        frames.clone().for_each(|frame| host.call(1, frame, Site::COUNTED));
        frames.rev().for_each(|frame| host.ret(frame));
        assert_eq!((host.account(1), host.calls.used()), ([depth.into(), depth.into(), 0, 0], 0), "stride {stride}");
    }
}

/// The stack of thread 1, and below it those of two fibers.
const OWN: u64 = 0x90_000;
const FIBERS: [u64; 2] = [0x80_000, 0x70_000];

impl Host {
    fn on(&self, thread: u64) -> &Self {
        self.thread.set(thread);
        self.wait(1);
        self
    }

    /// The functions on the running thread's list, innermost first, as a sample would find them.
    fn list(&self) -> Vec<u32> {
        let thread = self.threads.find(task_key(self.task())).unwrap();
        let follow = |link| listed(self, thread, link);
        let calls = std::iter::successors(follow(thread.top.get()), |call| follow(call.parent.get()));
        calls.take(100).filter(|call| call.is_open()).map(|call| call.function.get()).collect()
    }

    fn call_at(&self, frame: u64) -> &Call {
        self.calls.records.iter().find(|call| call.is_open() && call.frame.get() == frame).unwrap()
    }

    /// Returns from the call at `frame`, and tells whether it counts as having been away from its thread.
    fn returns_as_away(&self, frame: u64) -> bool {
        let call = self.call_at(frame);
        self.ret(frame);
        call.has(Call::AWAY)
    }
}

#[test]
fn a_thread_keeps_its_outer_calls_when_its_innermost_ends_on_another() {
    let host = Host::new(1, Settings { under: Under::AnyLatency, ..Settings::default() });
    host.on(1).call(2, OWN, Site::PARENT);
    host.call(1, FIBERS[0], Site::COUNTED);
    assert!(host.on(2).returns_as_away(FIBERS[0]));
    host.call(3, FIBERS[0], Site::PARENT);

    host.on(1).call(4, OWN - 64, Site::COUNTED);
    assert_eq!(host.list(), [4, 2]);
    assert!(!host.returns_as_away(OWN - 64) && !host.returns_as_away(OWN));
    assert_eq!((host.account(4), host.causes.take()), ([1, 1, 0, 0], vec![]));
}

#[test]
fn a_link_never_leads_to_a_later_call_in_the_same_slot() {
    let host = Host::new(1, Settings::default());
    host.on(1).call(0, OWN, Site::COUNTED);
    host.call(1, OWN - 64, Site::COUNTED);
    host.call(2, FIBERS[0], Site::COUNTED);
    host.call(3, FIBERS[1], Site::COUNTED);
    let slot = host.call_at(FIBERS[0]).slot.get();
    host.on(2).ret(FIBERS[0]);

    host.on(1).call(4, FIBERS[1] - 64, Site::COUNTED);
    assert_eq!((host.call_at(FIBERS[1] - 64).slot.get(), host.list()), (slot, vec![4, 3]));
    assert!(!host.returns_as_away(FIBERS[1] - 64) && !host.returns_as_away(FIBERS[1]));
    assert!(host.returns_as_away(OWN - 64) && host.returns_as_away(OWN), "their waits went unseen past the dead link");
}

#[test]
fn a_fiber_that_is_parked_as_its_caller_returns_has_been_away() {
    let host = Host::new(1, Settings::default());
    host.on(1).call(0, OWN, Site::COUNTED);
    host.call(1, FIBERS[0], Site::COUNTED);
    host.call(2, FIBERS[0] - 64, Site::COUNTED);
    assert!(!host.returns_as_away(OWN));

    host.on(1).call(3, OWN, Site::COUNTED);
    assert!(host.returns_as_away(FIBERS[0] - 64) && host.returns_as_away(FIBERS[0]));
    host.call(4, OWN + 64, Site::COUNTED);
    host.call(5, FIBERS[0], Site::COUNTED);
    assert!(!host.returns_as_away(OWN + 64));
    host.call(6, OWN + 64, Site::COUNTED);
    assert!(host.returns_as_away(FIBERS[0]));
    assert_eq!(host.list(), [6], "the call that resumed the fiber stays on the list");
    assert!(!host.returns_as_away(OWN + 64));
}

#[test]
fn a_call_that_catches_an_exception_has_not_been_away() {
    let host = Host::new(1, Settings::default());
    (0..4).for_each(|level| host.on(1).call(level, OWN - 64 * u64::from(level), Site::COUNTED));
    host.jump(OWN - 64, 4, Site::COUNTED);
    host.call(5, OWN - 1024, Site::COUNTED);
    assert_eq!(host.list(), [5, 4, 1, 0]);
    host.ret(OWN - 64);
    assert!(!host.returns_as_away(OWN));
}

#[test]
fn a_call_is_never_counted_by_the_next_parent_in_its_own_parents_slot() {
    let host = Host::new(1, Settings { under: Under::InRange, parent_ns: [100, 200], ..Settings::default() });
    host.on(1).call(2, FIBERS[0], Site::PARENT);
    host.call(1, FIBERS[1], Site::COUNTED);
    host.on(2).ret(FIBERS[0]);
    host.call(2, FIBERS[0], Site::PARENT);

    host.on(1).call(3, FIBERS[1] - 64, Site::COUNTED);
    host.ret(FIBERS[1] - 64);
    host.ret(FIBERS[1]);
    host.wait(150);
    host.on(2).ret(FIBERS[0]);
    assert_eq!((host.account(1), host.account(3), host.calls.used()), ([0; 4], [0; 4], 0));
    assert_eq!(host.causes.take(), [Counter::ParentAway; 2], "the parent moved, and a call outlived it");
}

#[test]
fn a_chain_of_tail_calls_stops_at_a_call_that_user_space_has_ended() {
    let host = Host::new(1, Settings::default());
    host.on(1).call(1, OWN, Site::COUNTED);
    host.jump(OWN, 2, Site::COUNTED);
    let first = host.calls.records.iter().find(|call| call.has(Call::HAS_SUCCESSOR)).unwrap();
    host.close(first.slot.get(), first.start.get(), Ending::Dropped, 0, 0);
    host.on(2).call(3, FIBERS[0], Site::COUNTED);
    assert_eq!(first.function.get(), 3, "it has taken the slot");
    host.on(1).ret(OWN);
    assert_eq!([1, 2, 3].map(|function| host.account(function)), [[1, 0, 0, 1], [1, 1, 0, 0], [1, 0, 0, 0]]);
}

#[test]
fn fibers_under_a_parent_leave_no_record_behind() {
    for seed in 0..20 {
        let settings = Settings { under: Under::InRange, parent_ns: [0, 20_000], ..Settings::default() };
        let host = Host::new(64, settings);
        run_at_random(&host, seed, |function| if function == 0 { Site::PARENT } else { Site::COUNTED });
        for [entered, timed, unwound, lost] in (1..FUNCTIONS).map(|function| host.account(function)) {
            assert!(timed > 0 && entered == timed + unwound && lost == 0, "seed {seed}");
        }
        assert_eq!(host.calls.used(), 0, "seed {seed}");
    }
}

#[test]
fn an_arrival_makes_up_for_a_switch_that_went_unseen() {
    let host = Host::new(4, Settings { counters: 0b111, ..Settings::default() });
    host.cpu_count.set(Some(100));
    host.call(0, 0x1000, Site::COUNTED);
    let thread = host.threads.find(task_key(host.task())).unwrap();
    switched(&host, thread, true);
    host.cpu_count.set(Some(900));
    // The second is that of a switch that was seen.
    (0..2).for_each(|_| arrived(&host, thread, 1));
    host.cpu_count.set(Some(905));
    host.ret(0x1000);
    let cell = &host.reading_cells[0];
    assert_eq!((cell.calls.get(), [0, 1, 2].map(|kind| cell.totals[kind].get())), (1, [5, 6, 6]));
}

#[test]
fn a_call_with_a_wait_that_could_not_be_timed_is_unknown_and_never_on_a_cpu() {
    let host = Host::new(4, Settings::default());
    host.control.off_cpu_since.set(1);
    // The wait is still open at the return; it was given up; and then there is none.
    let marks: [fn(&Thread, u64); 3] = [|it, now| it.left_at.set(now), |it, now| it.unseen_at.set(now), |_, _| {}];
    for (function, mark) in (0..).zip(marks) {
        host.wait(10);
        host.call(function, 0x1000, Site::COUNTED);
        host.wait(10);
        mark(host.threads.find(task_key(host.task())).unwrap(), host.now());
        host.wait(40);
        host.ret(0x1000);
    }
    assert_eq!([0, 1, 2].map(|function| host.cells[function].unknown_ns.get()), [50, 50, 0]);
}

#[test]
fn spans_of_several_rows_overlap_on_several_threads_and_each_end_takes_its_rows_latest_start() {
    for seed in 0..20 {
        let (host, mut random) = (Host::new(16, Settings::default()), fastrand::Rng::with_seed(seed));
        // By thread and row: when each open span began, or `None` if its start got no record.
        let mut open: [[Vec<Option<u64>>; 3]; 2] = Default::default();
        let mut expected = Vec::new();
        for _ in 0..2000 {
            let (thread, row) = (random.usize(..2), random.u32(..3));
            host.wait(random.u64(1..100));
            host.thread.set(thread as u64 + 1);
            let stack = &mut open[thread][row as usize];
            let action = if stack.len() < 20 && random.bool() {
                let is_recorded = random.u32(..5) > 0;
                stack.push(is_recorded.then(|| host.now()));
                Action::open(row, CallKey::Thread(Nesting::Deeper), if is_recorded { Site::COUNTED } else { 0 })
            } else {
                expected.extend(stack.pop().flatten().map(|start| (row, host.now() - start)));
                Action::close(
                    row,
                    CallKey::Thread(Nesting::Innermost),
                    0,
                    Edge { outcome: Outcome::Returns, ..Edge::STAYS },
                )
            };
            host.actions.replace(Some(vec![action]));
            run_actions(&host, &At(random.u64(1..100) << 8), &site(0, 0));

            let first = host.threads.find(task_key(host.task())).map_or(crate::records::NO_LINK, |it| it.spans.get());
            let listed = std::iter::successors(linked(&host, first), |span| linked(&host, next_span(&host, span)));
            assert_eq!(listed.count(), open[thread].iter().flatten().flatten().count(), "seed {seed}");
        }
        assert_eq!(*host.timed.borrow(), expected, "seed {seed}");
    }
}
