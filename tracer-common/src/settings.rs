//! What user space tells the BPF programs.

use crate::Shared;

/// Fixed before the programs load, so that the verifier removes the code of features that are off.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Settings {
    /// Calls at least this slow are all listed.
    pub slower_than_ns: u64,
    /// Only calls within these bounds can be listed as the slowest.
    pub listed_ns: [u64; 2],
    /// With [`Under::InRange`], the bounds of the parent's latency.
    pub parent_ns: [u64; 2],
    /// Device and inode of funclat's pid namespace; zeros for the initial one.
    pub pid_namespace: [u64; 2],
    /// The bits of a return address in which pointer authentication keeps its signature.
    pub signature_bits: u64,
    pub call_sets: u32,
    pub thread_sets: u32,
    /// Room for this many functions on each CPU.
    pub functions: u32,
    /// How many [`crate::totals::SlowestCalls`] there are. If there are more functions, several share one.
    /// The field keeps its name because the released `Config` exposes it.
    pub boards: u32,
    pub ring_bytes: u32,
    pub own_pid: u32,
    /// In a heap profile, the bytes from one sample to the next; else 0.
    pub sample_bytes: u32,
    /// Whole threads are sampled, and not only their traced calls.
    pub profile: bool,
    /// A bit for each kind of perf counter that is read.
    pub counters: u8,
    pub _padding: [u8; 2],
    pub scope: Scope,
    pub under: Under,
    /// These two are released, but not read: every key is a value.
    pub by: GroupBy,
    pub by_argument: u8,
    pub callees: bool,
    pub go: bool,
    /// Counts processes outside funclat's pid namespace. They have no pid to check here, so the filter of the probes'
    /// link decides alone.
    pub admits_unnumbered: bool,
    /// `--budget` is on, so the programs look at [`Control::is_closed`].
    pub has_budget: bool,
}

/// More that is fixed before the programs load. It is apart from [`Settings`], whose fields are released.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Features {
    /// Probes run their lists of [`crate::actions::Action`]s, in place of the fast path of their sites.
    pub actions: bool,
    /// Calls can have values.
    pub values: bool,
    /// Calls can be async.
    pub futures: bool,
    /// `--why`, which also needs [`Settings::callees`].
    pub why: bool,
    /// Go's scheduler may get probes.
    pub goroutines: bool,
    /// `--off-cpu` names each waker, but does not follow it.
    pub has_no_chains: bool,
    pub _padding: [u8; 2],
}

/// The settings behind most of the programs' code. A trace with none of them runs programs that are compiled without
/// that code: the verifier would remove it too, but only after analysing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    pub counters: u8,
    pub under: Under,
    pub callees: bool,
    pub go: bool,
    pub actions: bool,
    pub values: bool,
    pub futures: bool,
    pub why: bool,
}

impl Extras {
    /// Whether records wait on a call for its latency.
    #[inline(always)]
    pub fn attaches_records(&self) -> bool {
        self.callees || self.under == Under::InRange
    }
}

impl Settings {
    #[inline(always)]
    pub fn extras(&self, features: &Features) -> Extras {
        let (&Self { counters, under, callees, go, .. }, &Features { actions, values, futures, why, .. }) =
            (self, features);
        Extras { counters, under, callees, go, actions, values, futures, why }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Scope {
    #[default]
    Everyone,
    Listed,
    ListedAndDescendants,
    Cgroup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Under {
    #[default]
    Off,
    AnyLatency,
    InRange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum GroupBy {
    #[default]
    Nothing,
    Pid,
    Thread,
    Caller,
    Argument,
    Result,
}

/// Changed while the programs run.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Control {
    /// Only probes whose cookie has this in its high half act; see [`cookie`].
    pub generation: Shared<u32>,
    /// Which half of the totals is being written, while user space reads the other.
    pub epoch: Shared<u32>,
    /// The lists of slowest calls start empty again when this changes.
    pub period: Shared<u64>,
    /// Calls that began at or after this time are split into on-CPU and waiting; 0 for none.
    pub off_cpu_since: Shared<u64>,
    /// Not 0 while a window of `--budget` is closed: no new call is recorded.
    pub is_closed: Shared<u64>,
    /// Not 0 once the probes have had to be set in every process, so that no link filters them any more.
    pub is_everywhere: Shared<u64>,
    /// The keys of `--by` that were added since user space last removed some.
    pub added_keys: Shared<u64>,
    /// Not 0 once any [`crate::values::Program`] has late steps.
    pub has_late_values: Shared<u64>,
    /// How often `--budget` has set the probes again. What a probe remembered before that may be of another call.
    pub window: Shared<u64>,
    /// The row that `--why` follows, and a bit for each of its nodes whose callees are all timed now.
    pub followed_row: Shared<u64>,
    pub surveyed: Shared<u64>,
    /// Not 0 if every Go program that is traced has probes in its scheduler whenever `--off-cpu` is on.
    pub follows_goroutines: Shared<u64>,
}

impl Control {
    /// No probe acts.
    pub const DISARMED: u32 = 0;
    /// The probes on funclat's own empty functions act, for funclat alone.
    pub const CALIBRATING: u32 = 1;

    /// A number that changes whenever switches of goroutines have gone unseen; 0 while they do.
    #[inline(always)]
    pub fn goroutine_stamp(&self) -> u64 {
        let since = self.off_cpu_since.get();
        if since == 0 || self.follows_goroutines.get() == 0 { 0 } else { since + self.window.get() }
    }
}

/// A new set of probes is attached beside the old one, and takes over in one write to [`Control::generation`].
pub const fn cookie(generation: u32, site: u32) -> u64 {
    (generation as u64) << 32 | site as u64
}

/// The states of a process in the map of those that are traced.
pub mod process {
    /// A command that still runs funclat's own code.
    pub const BEFORE_EXEC: u8 = 0;
    pub const TRACED: u8 = 1;
}
