//! What the screen shows, worked out from the recording and the state. Each part is kept until its inputs change.

mod causes;
mod completions;
mod flame;
mod lists;
mod memo;
mod rows;
mod selection;

use std::ops::Range;
use std::time::Duration;

use ratatui::layout::Rect;

use causes::Causes;
pub use completions::{completions, last_word};
use flame::Flame;
pub use flame::Tile;
use lists::List;
pub use lists::{Link, describe};
use memo::Memo;
use rows::{RowNames, TableRows};
pub use rows::{rate, tally};
use selection::RowSelection;

use super::Trace;
use super::layout::Panes;
use super::state::{Sort, Tab, TableChoices, UiState, Window};
use crate::internal::analysis::{
    Bins, Breakdown, CallNodeId, CallTree, FrameLabels, HeatMap, LabelId, Subjects, TreeOptions, Weights,
};
use crate::internal::recording::{FunctionId, GroupKey, LatencyRange, Period, Recording, View, WHOLE_PROCESS, Weight};
use crate::internal::sources;

const HIDDEN_CELLS: u16 = 32;
/// With more stacks than this, finding the causes would slow every frame. New figures then renew the causes only once
/// in `CAUSES_PACE_NS`; a new selection still renews them at once.
const MANY_STACKS: usize = 20_000;
const CAUSES_PACE_NS: u64 = 2_000_000_000;

/// A key that changes when the causes must be computed again.
type CausesKey = ((u64, u64), Vec<FunctionId>, Option<LatencyRange>, Window, Option<GroupKey>);

/// What the list depends on: the versions of the selection, its weights and the sources, and the time; the tab; the search,
/// and the graphed and the listed function; and the choices of columns and order.
type ListKey = ([u64; 4], Tab, [String; 3], [bool; 2]);

/// In the key of a [`Memo`], a `u64` is usually the version of another part.
#[derive(Default)]
pub struct Model {
    /// The period that the window selects; `None` for the total, which the recording already holds.
    period: Memo<(u64, Window, u64), Option<Period>>,
    /// That period, narrowed to the chosen group if there is one.
    narrowed: Memo<(u64, Option<GroupKey>), Option<Period>>,
    pub totals: Memo<u64, TraceTotals>,
    pub names: Memo<(usize, usize), RowNames>,
    pub rows: Memo<(u64, u64, TableChoices), TableRows>,
    pub row: usize,
    pub panes: Panes,
    pub selection: Memo<(u64, Vec<FunctionId>, Option<LatencyRange>), RowSelection>,
    pub bins: Bins,
    pub heat: Memo<(u64, Range<u64>, Rect), HeatMap>,
    pub labels: FrameLabels,
    pub tree: Memo<(Vec<FunctionId>, TreeOptions), CallTree>,
    pub weights: Memo<(u64, u64, Weight, bool), Weights>,
    pub flame: Memo<(u64, Vec<LabelId>, u16), Flame>,
    /// Which labels match the search, and the weight of the stacks that contain a match.
    pub matches: Memo<(u64, String), (Vec<bool>, f32)>,
    pub breakdown: Memo<(u64, Weight, bool), Breakdown>,
    pub list: Memo<ListKey, List>,
    /// The version of `selection` that `causes` was computed from.
    explained: Memo<CausesKey, u64>,
    pub causes: Memo<u64, Causes>,
}

/// Figures over all functions.
#[derive(Default)]
pub struct TraceTotals {
    pub has_calls: bool,
    /// The heading of the table's names.
    pub noun: &'static str,
    pub filtered: u64,
    pub unreadable: u64,
    pub probe_cost_ns: u64,
    /// Since the start or the last reset, whatever the window.
    pub lost_calls: u64,
}

impl Model {
    pub fn refresh(&mut self, trace: &Trace, state: &UiState, screen: Rect) {
        let recording = &trace.recording;
        let end_ns = match &state.window {
            Window::Total => 0,
            Window::LastSeconds(_) => trace.now_ns(),
            Window::Between(time_ns) => time_ns.end.min(trace.now_ns()),
        };
        let figures = self.period.refresh((trace.revision, state.window.clone(), end_ns), || match &state.window {
            Window::Total => None,
            Window::LastSeconds(seconds) => Some(recording.last(Duration::from_secs(*seconds), None)),
            Window::Between(time_ns) => Some(recording.history().between(time_ns.clone(), None)),
        });
        let period = self.period.as_ref().unwrap_or(recording.total());
        self.totals.refresh(figures, || TraceTotals::new(recording, period));

        let width = Panes { screen, ..Panes::default() }.columns().figures[Sort::Name as usize].len().saturating_sub(3);
        let names =
            self.names.refresh((recording.functions().len(), width), || RowNames::new(recording.functions(), width));
        self.rows.refresh((figures, names, state.table.clone()), || {
            TableRows::new(recording, period, &self.names, &state.table)
        });
        self.row = state.function.and_then(|function| self.rows.position(function)).unwrap_or(0);
        self.panes = Panes::new(screen, state, self.rows.len());

        let ids = if state.in_profile { &[WHOLE_PROCESS] } else { self.rows.get(self.row).unwrap_or_default() };
        let figures =
            self.narrowed.refresh((figures, state.group.clone()), || Some(period.of_group(state.group.as_ref()?)));
        let period = self.narrowed.as_ref().unwrap_or(period);
        let selection = self
            .selection
            .refresh((figures, ids.into(), state.range), || RowSelection::new(recording, period, ids, state.range));
        // The keys that move a range's ends work while the histogram is hidden, too.
        let cells = if self.panes.histogram.is_empty() { HIDDEN_CELLS } else { self.panes.histogram.width };
        self.bins = Bins::with_round_ends(&self.selection.all_time, self.selection.floor_ns, cells);
        if !self.panes.heat_map.is_empty() {
            let is_recent = matches!(state.window, Window::LastSeconds(_));
            let time_ns = if is_recent { period } else { recording.total() }.start_ns..trace.now_ns();
            let cells = self.panes.heat_cells();
            self.heat.refresh((selection, time_ns.clone(), cells), || {
                let bins = Bins::with_round_ends(&self.selection.all_time, u64::MAX, cells.height);
                HeatMap::new(
                    recording.history(),
                    &self.selection.ids,
                    state.group.as_deref(),
                    time_ns,
                    cells.width.into(),
                    bins,
                )
            });
        }
        let view = View { recording, period, range: self.selection.range(), weight: None };
        if !self.panes.causes.is_empty() {
            let is_paced = trace.is_live() && !state.is_paused && recording.stacks().len() > MANY_STACKS;
            let version = if is_paced {
                (recording.total().start_ns, trace.now_ns() / CAUSES_PACE_NS)
            } else {
                (u64::MAX, selection)
            };
            self.explained
                .refresh((version, ids.into(), state.range, state.window.clone(), state.group.clone()), || selection);
            self.causes.refresh(*self.explained, || Causes::new(&view, &self.selection, &self.names));
        }
        if !self.panes.detail.is_empty() {
            self.refresh_detail(trace, state, selection);
        }
    }

    fn refresh_detail(&mut self, trace: &Trace, state: &UiState, selection: u64) {
        let recording = &trace.recording;
        let whole = self.period.as_ref().unwrap_or(recording.total());
        let period = self.narrowed.as_ref().unwrap_or(whole);
        let (mut weights, mut weight) = (0, state.weight);
        if state.in_profile {
            let view = View { recording, period, range: None, weight: state.profile_weight };
            weight = view.weight();
            // The flame graph draws every thread, and the lists rank only those that work.
            let has_idle = state.tab == Tab::Flame;
            let add_up = if has_idle { Breakdown::new } else { Breakdown::without_idle };
            weights = self.breakdown.refresh((selection, weight, has_idle), || add_up(&view, weight));
        }
        if state.tab == Tab::Flame || state.tab == Tab::Top && !state.in_profile {
            let ids = &self.selection.ids;
            let tree = self.tree.refresh((ids.clone(), state.stacks), || CallTree::new(ids, state.stacks));
            weights = self.weights.refresh((selection, tree, weight, state.compares), || {
                let samples = self.selection.samples(weight, state.compares);
                Weights::new(recording, period, &mut self.tree, &mut self.labels, &samples)
            });
        }
        if state.tab == Tab::Flame {
            let (zoom, width) = (&state.flame_zoom, self.panes.detail.width);
            self.flame.refresh((weights, zoom.clone(), width), || Flame::new(&self.tree, &self.weights, zoom, width));
            self.matches.refresh((weights, state.search.clone()), || match state.search.trim() {
                "" => (Vec::new(), 0.0),
                search => {
                    let matches = self.labels.matching(search);
                    let ns = self.weights.containing(&self.tree, &matches);
                    (matches, ns)
                }
            });
        }
        let view = View { recording, period, range: self.selection.range(), weight: None };
        let texts =
            [state.search.clone(), state.graphed.clone().unwrap_or_default(), state.listed.clone().unwrap_or_default()];
        // Calls in flight grow older while no figure changes.
        let now_ns = if state.tab == Tab::Running { trace.now_ns() } else { 0 };
        let key = (
            [selection, weights, sources::downloads(), now_ns],
            state.tab,
            texts,
            [state.compares, state.ranks_by_total],
        );
        self.list.refresh(key, || match state.tab {
            Tab::Flame => List::default(),
            Tab::Top if !state.in_profile => lists::top(recording, (&self.tree, &self.labels), &self.weights, state),
            Tab::Lines if !state.in_profile || state.listed.is_some() => {
                let subjects = state.listed.as_deref().map_or(Subjects::Traced, Subjects::Named);
                lists::lines(&View { weight: Some(weight), ..view }, &self.selection.ids, subjects)
            }
            Tab::Top | Tab::Graph | Tab::Lines | Tab::Threads => lists::profile(recording, &self.breakdown, state),
            Tab::Slowest => lists::slowest(&view, &self.selection),
            Tab::Running => lists::running(recording, state.group.as_deref(), &self.names),
            Tab::Callees | Tab::Counters if state.group.is_some() => {
                List { empty_message: "These are not kept by group. Esc shows all groups.".into(), ..List::default() }
            }
            Tab::Callees if let Some(tree) = lists::callee_tree(&view, &self.selection) => tree,
            Tab::Callees => lists::callees(recording, &self.selection, state.compares),
            Tab::Groups => lists::groups(recording.about(), &tally(whole, &self.selection.ids), &self.selection),
            Tab::Counters => lists::counters(recording.about(), &self.selection),
        });
    }

    /// The figures of the selected time and group.
    pub fn period<'a>(&'a self, recording: &'a Recording) -> &'a Period {
        self.narrowed.as_ref().unwrap_or(self.period_of_all_groups(recording))
    }

    pub fn period_of_all_groups<'a>(&'a self, recording: &'a Recording) -> &'a Period {
        self.period.as_ref().unwrap_or(recording.total())
    }

    pub fn is_match(&self, node: CallNodeId) -> bool {
        self.matches.0.get(self.tree.node(node).label as usize) == Some(&true)
    }

    /// The wanted nodes that have weight in the selection, the heaviest first.
    pub fn widest_first(&self, is_wanted: impl Fn(CallNodeId) -> bool) -> Vec<CallNodeId> {
        let ns = |node| self.weights.of(node).selected;
        let mut nodes: Vec<_> =
            (1..self.tree.nodes.len() as CallNodeId).filter(|&node| ns(node) > 0.0 && is_wanted(node)).collect();
        nodes.sort_by(|&left, &right| ns(right).total_cmp(&ns(left)));
        nodes
    }

    /// The row of the flame graph's cursor, and its index in that row.
    pub fn flame_cursor(&self, state: &UiState) -> (usize, usize) {
        self.flame.find(&self.tree, &state.flame_cursor)
    }

    pub fn list_cursor(&self, state: &UiState) -> usize {
        state.list_cursor.min(self.list.entries.len().saturating_sub(1))
    }

    /// Whether the selected function has no calls to show. The screen then says why, in place of the charts.
    pub fn is_waiting(&self, state: &UiState) -> bool {
        !state.in_profile
            && self.selection.all_time.buckets().is_empty()
            && self.selection.tally.in_flight == 0
            && state.tab != Tab::Running
            && (state.tab != Tab::Groups || state.group.is_none())
    }
}

impl TraceTotals {
    fn new(recording: &Recording, period: &Period) -> Self {
        let (tallies, details) = (recording.total().tallies().values(), period.details().values());
        Self {
            has_calls: tallies.clone().any(|tally| !tally.is_idle()),
            noun: recording.noun((0..).take(recording.functions().len())),
            filtered: details.clone().map(|it| it.filtered).fold(0, u64::saturating_add),
            unreadable: details.flat_map(|it| it.unreadable.values().copied()).fold(0, u64::saturating_add),
            probe_cost_ns: recording.probe_cost_ns(period),
            lost_calls: tallies.map(|tally| tally.lost).fold(0, u64::saturating_add),
        }
    }
}

/// Callees, groups, counters and lines have tabs only where they are recorded.
pub fn offered_tabs(recording: &Recording, state: &UiState) -> Vec<Tab> {
    if state.in_profile {
        return Tab::OF_PROFILE.into();
    }
    let about = recording.about();
    let is_offered = |tab: &Tab| match tab {
        Tab::Callees => about.callees || recording.has_callee_tree(),
        Tab::Groups => about.by.is_some(),
        Tab::Counters => !about.counters.is_empty(),
        Tab::Lines => recording.has_lines() || recording.lines.is_some(),
        _ => true,
    };
    Tab::OF_TRACE.into_iter().filter(is_offered).collect()
}
