//! How the kernel side is set up for one trace.

use anyhow::Result;
use tracer_common::awaits::{DynamicAwait, MOST_AWAITS};
use tracer_common::events::PROBE_BUFFERS_TRIED;
use tracer_common::heap::MOST_BLOCKS;
use tracer_common::settings::{Features, Settings};
use tracer_common::syscalls::MOST_ANCHORS;
use tracer_common::table::{WAYS, sets_for};
use tracer_common::totals::DirectCell;
use tracer_common::wakers::WATCHED_GOROUTINES;

use super::points::ACTIONS_PER_SITE;
use super::{AttachMode, calibrate, rights};

/// The most distinct targets of indirect calls.
pub const LABELS: u32 = 4096;

/// The default of `--max-open-calls`.
pub(crate) const OPEN_CALLS: u32 = 65_536;

/// The most threads that have entered a traced function and are alive, unless there is room for more open calls than
/// by default.
const THREADS: u32 = 16_384;

/// The most histogram cells that all CPUs share. With the cells of two CPUs they come to 2^18; the kernel rounds a
/// hash map's buckets up to a power of two.
const SHARED_CELLS: u32 = 240 << 10;

/// The most cells that one CPU may have to itself in an epoch, and the most for all CPUs together.
const OWN_CELLS: (u32, u32) = (4 << 10, 64 << 10);

/// Listed processes, beside those that `-p` names: the descendants that `--follow` finds at the start.
const MORE_PROCESSES: u32 = 16_384;

/// With more functions than this, several share one list of slowest calls.
const SLOWEST_LISTS: u32 = 256;

/// A site alone in its piece of code adds two anchors, each with and without a breakpoint.
const ANCHORS_PER_SITE: u32 = 4;

pub struct Config {
    /// What to measure, and for whom. The sizes in it are filled in here.
    pub settings: Settings,
    pub attach: AttachMode,
    /// The probes are set in these processes; with none, in every process, unless this is a heap profile.
    pub pids: Vec<u32>,
    /// The most functions, and sites, that any one plan will need.
    pub functions: u32,
    pub sites: u32,
    /// Another plan may replace the first.
    pub is_changeable: bool,
    pub open_calls: u32,
    pub ring_bytes: u32,
}

/// The cells of its own that each CPU may make in an epoch.
pub(super) fn cell_quota(cpus: u32) -> u32 {
    OWN_CELLS.0.min(OWN_CELLS.1 / cpus)
}

impl Config {
    /// Completes the settings, and returns the sizes of the maps.
    pub(super) fn size(&mut self, features: &Features) -> Result<Vec<(&'static str, u32)>> {
        let cpus = super::possible_cpus()?;
        let settings = &mut self.settings;
        if let Some(namespace) = rights::pid_namespace("self") {
            settings.pid_namespace = namespace;
            settings.admits_unnumbered = !self.pids.is_empty();
        }
        settings.signature_bits = super::memory::signature_bits();
        settings.own_pid = std::process::id();
        settings.call_sets = sets_for(self.open_calls);
        settings.thread_sets = sets_for(match self.open_calls {
            // Each open call may be in a goroutine of its own.
            calls if settings.go => calls + THREADS,
            calls if calls > OPEN_CALLS => calls,
            _ => THREADS,
        });
        // The number is even, so that no two CPUs' counts share a cache line.
        settings.functions = self.functions.max(calibrate::FUNCTIONS).next_multiple_of(2);
        settings.boards = settings.functions.min(SLOWEST_LISTS);
        settings.ring_bytes = self.ring_bytes;

        let is_heap = settings.sample_bytes > 0;
        let has_keys = settings.callees || features.values || features.futures;
        let is_following = settings.scope == tracer_common::settings::Scope::ListedAndDescendants;
        let shared_cells = if has_keys { u32::MAX } else { settings.functions.saturating_mul(2048) };
        let cells = shared_cells.clamp(1 << 14, SHARED_CELLS) + 2 * cpus * cell_quota(cpus);
        let with_counters = |entries| if settings.counters == 0 { 1 } else { entries };
        let slots = settings.call_sets * WAYS;
        let side_table = |is_on: bool| if is_on { slots } else { 1 };
        let sites = calibrate::SITES + self.sites * if self.is_changeable { 2 } else { 1 };
        Ok(vec![
            ("SITES", sites),
            ("ACTIONS", if features.actions { sites * ACTIONS_PER_SITE } else { 1 }),
            ("CALL_TAGS", settings.call_sets),
            ("CALLS", slots),
            ("CALL_ATTACHMENTS", side_table(settings.extras(features).attaches_records())),
            ("CALL_CALLEES", side_table(settings.callees)),
            ("CALL_FUTURES", side_table(features.futures)),
            ("AWAITS", if features.futures { MOST_AWAITS } else { 1 }),
            ("DYNAMIC_AWAITS", if features.futures { DynamicAwait::MOST } else { 1 }),
            ("CALL_VALUES", side_table(features.values)),
            ("FILTERED", if features.values { cpus * 2 * settings.functions } else { 1 }),
            ("CALL_PARENTS", side_table(settings.under != Default::default())),
            ("CALL_READINGS", side_table(settings.counters != 0)),
            ("CALL_SPANS", side_table(features.actions)),
            ("MEMOS", if features.actions { settings.thread_sets * WAYS } else { 1 }),
            // `--off-cpu` can be switched on at any time.
            ("CALL_WAITS", slots),
            ("THREAD_TAGS", settings.thread_sets),
            ("THREADS", settings.thread_sets * WAYS),
            ("EARLIER_WAITS", if settings.profile { settings.thread_sets * WAYS } else { 1 }),
            ("THREAD_TIMERS", if features.why { settings.thread_sets * WAYS } else { 1 }),
            ("WATCHED_GOROUTINES", if features.goroutines { WATCHED_GOROUTINES } else { 1 }),
            ("COUNTS", cpus * 2 * settings.functions),
            ("DIRECT_CELLS", DirectCell::first_index(cpus, 0)),
            ("CELLS", cells),
            ("CELL_QUOTAS", cpus * 2),
            ("METERS", with_counters(settings.thread_sets * WAYS)),
            ("READING_CELLS", with_counters(cells)),
            ("SLOWEST_CALLS", settings.boards),
            ("LABELS", if settings.callees { LABELS } else { 1 }),
            ("PROCESSES", self.pids.len() as u32 + if is_following || is_heap { MORE_PROCESSES } else { 1024 }),
            ("DESCENDANTS", if is_following { 1 << 17 } else { 1 }),
            ("EVENTS", self.ring_bytes),
            ("STACK_EVENTS", cpus + PROBE_BUFFERS_TRIED - 1),
            ("ALLOCATORS", settings.functions),
            ("ANCHORS", self.sites.saturating_mul(ANCHORS_PER_SITE).min(MOST_ANCHORS)),
            ("BLOCKS", if is_heap { MOST_BLOCKS } else { 1 }),
        ])
    }
}
