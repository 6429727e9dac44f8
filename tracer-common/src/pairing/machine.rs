//! What pairing needs of its surroundings. In BPF these are maps and helpers; in the tests, plain memory.

use super::close::Ending;
use super::futures::{Sequel, Step};
use super::options::SideTables;
use super::options::values::Admission;
use super::options::why::Descent;
use crate::Shared;
use crate::actions::{Action, Nesting};
use crate::awaits::{Await, AwaitId, DynamicAwait};
use crate::readings::{Meter, ReadingCell};
use crate::records::{Call, Label, Thread};
use crate::settings::{Control, Extras, Features, Settings};
use crate::site::{Register, Site};
use crate::table::{Key, Table};
use crate::totals::{Cell, CellKey, Counter, Counts, SlowestCalls};
use crate::values::{Buffer, BufferId, Program, ProgramId, Reader};

pub trait Machine: SideTables + Sized {
    type Calls: Table<Record = Call>;
    type Threads: Table<Record = Thread>;

    fn settings(&self) -> &Settings;
    fn features(&self) -> &Features;
    #[inline(always)]
    fn extras(&self) -> Extras {
        self.settings().extras(self.features())
    }
    fn control(&self) -> &Control;
    fn calls(&self) -> &Self::Calls;
    fn threads(&self) -> &Self::Threads;
    /// The epoch as it was when the program began.
    fn epoch(&self) -> u32;
    fn counts(&self, function: u32) -> Option<&Counts>;
    /// This CPU's cell, made if need be.
    fn cell(&self, key: CellKey) -> Option<&Cell>;
    fn slowest_calls(&self, function: u32) -> Option<&SlowestCalls>;
    /// Remembers what a key stands for. Returns false if there is no room for another.
    fn label(&self, key: u64, label: Label) -> bool;
    fn count(&self, counter: Counter);
    /// Sends user space the end of a call that is `listed` among the slowest, or that was sampled.
    fn report(&self, call: &Call, listed: bool);
    /// Runs [`super::close`]. In BPF this and the next four are global functions, which the verifier walks only once.
    fn close(&self, slot: u32, start: u64, ending: Ending, now: u64, owner: u64);
    /// Runs [`super::finish`].
    #[inline(always)]
    fn finish(&self, call: &Call, end: u64, owner: u64) {
        super::finish(self, call, end, owner);
    }
    /// Runs [`super::stop_timer`], for a call that has ended.
    #[inline(always)]
    fn stop_callee(&self, call: &Call) {
        super::stop_timer(self, call, call.ended.get());
    }
    /// Runs [`super::await_parent`].
    #[inline(always)]
    fn await_parent(&self, call: &Call) {
        super::await_parent(self, call);
    }
    /// Runs [`super::bring_to_top`].
    fn bring_to_top(&self, slot: u32, owner: u64);
    /// Runs [`super::nest`]. In BPF this and the next are global functions too.
    fn nest(&self, scope: Key, nesting: Nesting, frame: u64, owner: u64) -> u64;
    /// Runs [`super::find_innermost_span`].
    fn find_innermost_span(&self, slot: u32, base: u64, offset: u64) -> u32;

    /// Notes that the current thread runs this goroutine, whose record is new.
    #[inline(always)]
    fn carry(&self, _goroutine: &Thread) {}

    /// Runs [`super::step_future`]. In BPF this and the next are global functions as well.
    fn step_future(&self, key: Key, address: u64, step: Step, frame: u64, now: u64) -> Sequel;
    /// Runs [`super::count_future`].
    fn count_future(&self, call: &Call);
    fn await_node(&self, id: AwaitId) -> Option<&Await>;
    /// Also asks user space to resolve it, if it is new.
    fn dynamic_await(&self, seen: DynamicAwait) -> AwaitId;

    /// Runs [`super::options::why::ascend`]. In BPF this and the next two are global functions.
    fn ascend(&self, thread: Key, frame: u64) -> bool;
    /// Runs [`super::options::why::descend`].
    fn descend(&self, thread: Key, descent: Descent, frame: u64, callee_frame: u64, target: u64);
    /// Runs [`super::options::why::count_survey`].
    fn count_survey(&self, call: &Call);

    /// Keeps a value until it is forgotten, or until many newer ones have pushed it out.
    fn remember(&self, memo: Key, value: u64);
    fn is_remembered(&self, memo: Key) -> bool;
    /// Returns the value that was kept, or 0.
    fn forget(&self, memo: Key) -> u64;

    fn reader(&self) -> impl Reader;
    /// Runs [`crate::values::begin`] if the thread is to be traced. In BPF this and the next three are global functions.
    fn begin_values(&self, program: ProgramId, return_address: u64, seed: u64) -> BufferId;
    /// Runs [`super::options::values::admit`].
    fn admit_values(&self, id: BufferId, row: u32) -> Admission;
    /// Runs [`super::options::values::end`].
    fn end_values(&self, call: &Call);
    /// Runs [`super::options::values::conclude`].
    fn conclude_values(&self, call: &Call);
    /// Whether user space knows the buffer's key. It is told of a new one that `deserves` it, given how many are new.
    fn hold_key(&self, buffer: &Buffer, program: &Program, deserves: impl Fn(u64) -> bool) -> bool;
    /// This CPU's count of the calls that `--where` has left out.
    fn filtered(&self, function: u32) -> Option<&Shared<u64>>;

    /// With `--counters`: the counts of the thread in this slot, and those of this CPU's cell.
    fn meter(&self, slot: u32) -> Option<&Meter>;
    fn reading_cell(&self, key: CellKey) -> Option<&ReadingCell>;
    /// One of this CPU's perf counters. If it can't be read, `failures` grows.
    fn read_counter(&self, kind: usize, failures: &Shared<u64>) -> u64;

    fn now(&self) -> u64;
    /// The current thread's address in the kernel.
    fn task(&self) -> u64;
    /// Where the kernel saves the current thread's user registers.
    fn saved_registers(&self) -> u64;
    /// The current process id in the high half, and the thread id in the low.
    fn pid_tgid(&self) -> u64;
    /// Those ids as funclat's pid namespace numbers them, if the thread is to be traced.
    fn admit(&self) -> Option<u64>;
    fn thread_name(&self) -> [u64; 2];
    fn read_user(&self, address: u64) -> Option<u64>;
    /// Runs `work` in a stack frame of its own, so that its locals take no room while the caller calls other functions.
    #[inline(always)]
    fn in_own_frame<Work: Fn()>(&self, work: Work) {
        work();
    }
    /// Runs `step` until it returns false, at most `limit` times.
    fn repeat(&self, limit: u32, step: impl FnMut() -> bool);
    /// Runs `step` on each of the site's actions, with its position among them.
    fn each_action(&self, site: &Site, step: impl FnMut(u32, &Action));
}

/// The registers of the probed thread.
pub trait Registers {
    /// Reads a register that is known when the program is compiled.
    fn fixed(&self, register: Register) -> u64;
    /// Reads any register, more slowly.
    fn any(&self, register: Register) -> u64;
    /// The kernel's address of the saved registers.
    fn address(&self) -> u64;
}
