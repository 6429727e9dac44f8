//! The state that lives in the kernel between two probes.

use crate::Shared;
use crate::arch::IS_ARM64;
use crate::settings::Control;
use crate::site::Site;
use crate::table::Slotted;
use crate::waits::Odds;

/// The link that leads to no call. See [`Call::link`].
pub const NO_LINK: u64 = u64::MAX;

/// An open call, or a record that waits for one to end: see [`Call::ATTACHED`].
///
/// It holds only what every trace needs. What an option adds is in [`crate::pairing::options`].
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct Call {
    /// When the call began; 0 once it is over. Whoever swaps this to 0 ends the call.
    pub start: Shared<u64>,
    pub slot: Shared<u32>,
    /// How often the slot has been taken.
    pub serial: Shared<u32>,
    /// See [`Site::frame`]; for a goroutine, that address less the top of its stack.
    pub frame: Shared<u64>,
    pub return_address: Shared<u64>,
    /// The [`Thread::owner`] that made the call.
    pub owner: Shared<u64>,
    /// A link to the call that was open around this one when it began.
    pub parent: Shared<u64>,
    pub flags: Shared<u32>,
    /// The slot of its [`Thread`], valid while the record there has the same owner.
    pub thread: Shared<u32>,
    pub function: Shared<u32>,
    /// The function whose code runs now, after followed tail jumps.
    pub body: Shared<u32>,

    pub arguments: [Shared<u64>; 6],
    /// [`Thread::probe_ns`] at the start. Once the call is over, the cost of the probes that ran inside it.
    pub probe_ns: Shared<u64>,
    pub pid: Shared<u32>,
    pub tid: Shared<u32>,

    /// A copy of [`Call::start`] that is kept after the call is over.
    pub began: Shared<u64>,
    /// When the call ended; 0 if it has no latency.
    pub ended: Shared<u64>,
    pub latency_ns: Shared<u64>,
    pub result: Shared<u64>,
    /// The address of the goroutine that made the call; 0 outside Go.
    pub goroutine: Shared<u64>,
    /// When the call made its last jump or, with [`Call::FAULTED`], the address of the instruction that faulted.
    pub jumped_at: Shared<u64>,
    pub jump_target: Shared<u32>,
    /// On arm64, the [`Site::saved_at`] of [`Call::body`].
    pub saved_at: Shared<i32>,
    /// Calls before this one in its chain of tail calls.
    pub chain: Shared<u16>,
    /// Pending uretprobes of the thread, this call's included.
    pub return_probes: Shared<u16>,
    /// Not 0 once the call has been off its thread's list, which makes it end as [`Call::AWAY`]. This is no bit in
    /// `flags`, because one thread sets it while another may be running the call and writing those.
    pub was_away: Shared<u16>,
}

// These records are most of the kernel memory that a trace takes, and the help of `--max-open-calls` counts them.
const _: () = assert!(size_of::<Call>() == 192);

impl Call {
    // The low 16 bits of `flags` are those of the site or action that opened the call.

    /// A condition of `--where` is read as the call ends. Until then it is not counted as entered. No site has this bit.
    pub const UNDECIDED: u32 = 1 << 13;
    /// Between a jump and the entry probe of [`Call::jump_target`].
    pub const JUMPING: u32 = 1 << 16;
    /// The call made a tail call to another traced function, and ends when that call does.
    pub const HAS_SUCCESSOR: u32 = 1 << 17;
    #[deprecated = "it is now `HAS_SUCCESSOR`"]
    #[doc(hidden)]
    pub const SUCCEEDED: u32 = Self::HAS_SUCCESSOR;
    /// The call's time cannot be split into running and waiting: its thread did other work meanwhile, or had a wait
    /// that could not be timed.
    pub const AWAY: u32 = 1 << 18;
    /// The record is not an open call. It is attached to one, and is counted when the latency of that one is known.
    pub const ATTACHED: u32 = 1 << 19;
    /// An attached record that adds up one callee's time.
    pub const CALLEE_TOTAL: u32 = 1 << 20;
    pub const TRUNCATED: u32 = 1 << 21;
    pub const UNWOUND: u32 = 1 << 22;
    pub const HAS_RESULT: u32 = 1 << 23;
    /// Its key of `--by` is not among those that the kernel holds.
    pub const REMAINDER: u32 = 1 << 24;
    /// A stack of its thread was copied while it ran.
    pub const SAMPLED: u32 = 1 << 25;
    /// It counts only if its `--under` parent turns out to be in range.
    pub const PROVISIONAL: u32 = 1 << 26;
    /// Its probes were removed before it ended.
    pub const DROPPED: u32 = 1 << 27;
    /// The probed instruction at [`Call::jumped_at`] faulted. If the handler returns, that probe fires again.
    pub const FAULTED: u32 = 1 << 28;
    /// `--off-cpu` was on as the call began, so its waits are being added up.
    pub const HAS_WAITS: u32 = 1 << 29;
    /// The call is known by its thread, or by a value, and so does not end with the frame that opened it.
    pub const KEYED_BY_THREAD: u32 = 1 << 30;
    pub const KEYED_BY_VALUE: u32 = 1 << 31;

    #[inline(always)]
    pub fn has(&self, flags: impl Into<u32>) -> bool {
        self.flags.get() & flags.into() != 0
    }

    #[inline(always)]
    pub fn mark(&self, flags: u32) {
        self.flags.set(self.flags.get() | flags);
    }

    /// A reference to this record that no later user of its slot matches. A slot alone would not do: a fiber's call
    /// can end on any thread at any time, and its slot be taken again.
    #[inline(always)]
    pub fn link(&self) -> u64 {
        u64::from(self.serial.get()) << 32 | u64::from(self.slot.get())
    }

    /// For a record that has just been claimed: breaks every link to the slot's last user.
    #[inline(always)]
    pub fn renew(&self) {
        self.serial.set(self.serial.get().wrapping_add(1));
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.start.get() != 0
    }

    /// Where on the stack its return address is kept, counted as [`Call::frame`] is.
    #[inline(always)]
    pub fn return_slot(&self) -> Option<u64> {
        let offset = if IS_ARM64 { self.saved_at.get() } else { 0 };
        (offset != Site::NEVER_SAVED).then(|| self.frame.get().wrapping_add_signed(offset.into()))
    }

    /// Copies every field but `start`, `slot` and `serial`. Writing `start` publishes a record, so the caller does
    /// that last.
    #[inline(always)]
    pub fn copy_from(&self, other: &Self) {
        for word in 2..size_of::<Self>() / 8 {
            self.words()[word].set(other.words()[word].get());
        }
    }

    #[inline(always)]
    fn words(&self) -> &[Shared<u64>; size_of::<Self>() / 8] {
        // SAFETY: a record is cells of plain integers, in map memory that is initialized to its last byte.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
}

/// A thread that is profiled or has entered a traced function, or a goroutine that is profiled or is in one.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct Thread {
    /// The kernel's `pid_tgid`, or a goroutine's tag; 0 once it is gone.
    pub owner: Shared<u64>,
    /// A link to the call that it entered last and has not been seen to leave.
    pub top: Shared<u64>,
    pub slot: Shared<u32>,
    /// As funclat's pid namespace numbers them; 0 outside it.
    pub pid: Shared<u32>,
    pub tid: Shared<u32>,
    /// Not 0 once a profile has sent its [`crate::events::FirstRun`].
    pub has_run: Shared<u32>,
    /// The estimated cost of all the probes that it has run.
    pub probe_ns: Shared<u64>,
    pub sampled_at: Shared<u64>,
    pub runqueue_ns: Shared<u64>,
    pub blocked_ns: Shared<u64>,

    /// The last instruction that the kernel single-stepped for it.
    pub last_probe: Shared<u64>,
    /// When the thread left its CPU, and when it was woken after that; 0 while it runs.
    pub left_at: Shared<u64>,
    pub woken_at: Shared<u64>,
    /// The last time at which it was in a wait that could not be timed.
    pub unseen_at: Shared<u64>,
    /// Where the kernel saves its user registers.
    pub registers: Shared<u64>,
    /// Copies of four of those registers, made when user space last asked for them.
    pub ip: Shared<u64>,
    pub sp: Shared<u64>,
    pub bp: Shared<u64>,
    pub link: Shared<u64>,
    /// The [`Thread::left_at`] of the last wait whose stack was copied.
    pub copied_wait: Shared<u64>,
    /// The scheduler's own total of its time in run queues, when it last went to sleep.
    pub run_delay_ns: Shared<u64>,
    pub odds: Odds,
    /// The index of the [`crate::waits::WaitRate`] of its current wait.
    pub wait_location: Shared<u32>,
    /// A link to the span that it began last and has not been seen to end.
    pub spans: Shared<u64>,
    /// Where a walk along its spans has got to. The verifier would track a local variable turn by turn.
    pub span_cursor: Shared<u64>,
    /// The address of a goroutine; 0 for a thread.
    pub goroutine: Shared<u64>,
    /// For a goroutine that runs: its thread's task plus the [`Control::goroutine_stamp`] at which it began to.
    pub carrier: Shared<u64>,
}

impl Thread {
    /// Fills in a record that has just been claimed. `ids` are the process and the thread, high and low.
    #[inline(always)]
    pub fn start(&self, ids: u64, registers: u64, owner: u64) {
        self.top.set(NO_LINK);
        self.spans.set(NO_LINK);
        self.pid.set((ids >> 32) as u32);
        self.tid.set(ids as u32);
        self.sampled_at.set(0);
        self.left_at.set(0);
        self.has_run.set(0);
        self.goroutine.set(0);
        self.carrier.set(0);
        self.registers.set(registers);
        self.owner.set(owner);
    }

    /// Whether this goroutine was seen to get the thread `task`, so that the thread's waits count as its own.
    #[inline(always)]
    pub fn is_carried(&self, task: u64, control: &Control) -> bool {
        let stamp = control.goroutine_stamp();
        stamp != 0 && self.carrier.get() == task.wrapping_add(stamp)
    }

    /// Whether it has a call or a span on its lists.
    #[inline(always)]
    pub fn is_in_call(&self) -> bool {
        self.top.get() & self.spans.get() != NO_LINK
    }
}

impl Slotted for Call {
    #[inline(always)]
    fn slot(&self) -> &Shared<u32> {
        &self.slot
    }
}

impl Slotted for Thread {
    #[inline(always)]
    fn slot(&self) -> &Shared<u32> {
        &self.slot
    }
}

/// What the key of an indirect callee was hashed from. User space turns it into a name.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Label {
    /// An address and its process.
    pub words: [u64; 2],
}
