//! What each key does. Keep the help in `widgets/help.rs` in step.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::motion::Motion;
use super::ranges::End;
use super::{Controls, Effect};
use crate::internal::names::bare_name;
use crate::internal::recording::{LatencyRange, Weight};
use crate::internal::tui::layout::Panes;
use crate::internal::tui::model::{Link, offered_tabs};
use crate::internal::tui::state::{Pane, Popup, Question, Sort, Tab, Window};

const LAST_SECONDS: [u64; 3] = [5, 15, 60];

impl Controls<'_> {
    pub(super) fn key(&mut self, key: KeyEvent) -> Option<Effect> {
        if key.modifiers.contains(KeyModifiers::CONTROL) && matches!(key.code, KeyCode::Char(_)) {
            return (key.code == KeyCode::Char('l')).then_some(Effect::Redraw);
        }
        // Esc and then a key, typed quickly or over a slow link, arrive as that key with Alt.
        if key.modifiers.contains(KeyModifiers::ALT) && matches!(key.code, KeyCode::Char(_)) {
            self.key(KeyCode::Esc.into());
        }
        if let Some(motion) = Motion::of(key.code) {
            let is_shifted = key.modifiers.contains(KeyModifiers::SHIFT);
            let pane = self.state.focus;
            self.go(pane, motion, if is_shifted { End::High } else { End::Low });
            return None;
        }
        if self.state.popup.take().is_some() {
            self.state.scroll = 0;
            return None;
        }
        match key.code {
            KeyCode::Char(character) if self.state.in_profile && self.profile_key(character) => {}
            KeyCode::Char(character) => return self.character(character),
            KeyCode::Tab => self.next_pane(false),
            KeyCode::BackTab => self.next_pane(true),
            KeyCode::Enter => self.enter(),
            KeyCode::Backspace => self.state.walk_back(self.trace.has_profile()),
            KeyCode::F(1) => self.open(Popup::Help),
            KeyCode::Esc => {
                let step = self.state.step_back()?;
                self.state.undo(step);
            }
            _ => {}
        }
        None
    }

    fn character(&mut self, character: char) -> Option<Effect> {
        let state = &mut *self.state;
        let in_stacks = state.focus == Pane::Detail && state.tab.shows_stacks();
        match character {
            'q' => return Some(Effect::Quit),
            '?' => self.open(Popup::Help),
            'i' => self.open(Popup::Function),
            'O' => self.open(Popup::Output),
            '1'..='8' => {
                let tabs: &[Tab] = if state.in_profile { &Tab::OF_PROFILE } else { &Tab::OF_TRACE };
                self.open_tab(*tabs.get(character as usize - '1' as usize)?);
            }
            'C' => self.open_lines(),
            'f' => state.is_maximized ^= true,
            'm' => {
                state.prefers_heat_map = self.model.panes.heat_map.is_empty()
                    || !self.model.panes.histogram.is_empty() && state.focus != Pane::HeatMap;
                state.focus = if state.prefers_heat_map { Pane::HeatMap } else { Pane::Histogram };
            }

            't' => state.set_range(Some(LatencyRange::TAIL).filter(|&tail| state.range != Some(tail))),
            'c' => {
                state.compares ^= true;
                state.range = state.range.or(Some(LatencyRange::TAIL));
            }
            'r' => state.ask(Question::Range, String::new()),
            '[' | ']' => self.move_latency_end(End::Low, character == ']'),
            '{' | '}' => self.move_latency_end(End::High, character == '}'),
            ',' | '.' => self.move_time_end(End::Low, character == '.'),
            '<' | '>' => self.move_time_end(End::High, character == '>'),
            'v' => {
                let shown = if let Window::LastSeconds(seconds) = state.window { seconds } else { 0 };
                state.window =
                    LAST_SECONDS.into_iter().find(|&next| next > shown).map_or(Window::Total, Window::LastSeconds);
            }

            'w' => self.next_weight(),
            'u' => {
                state.stacks.shows_callers ^= true;
                state.reset_cursors();
            }
            'K' => state.stacks.shows_kernel ^= true,
            '/' if in_stacks => state.ask(Question::Search, state.search.clone()),
            'n' => self.next_match(),
            's' if in_stacks && state.tab == Tab::Top => state.ranks_by_total ^= true,

            '/' => state.ask(Question::Filter, state.table.filter.clone()),
            's' => self.next_sort(),
            'S' => state.table.is_reversed ^= true,
            'g' => state.table.folds ^= true,

            'e' => state.ask(Question::Export, String::new()),
            other => return self.tracing_key(other),
        }
        None
    }

    fn open(&mut self, popup: Popup) {
        self.state.popup = Some(popup);
        self.state.scroll = if popup == Popup::Output { usize::MAX } else { 0 };
    }

    pub(super) fn open_tab(&mut self, tab: Tab) {
        if !offered_tabs(&self.trace.recording, self.state).contains(&tab) {
            let option = match tab {
                Tab::Callees => "--callees or --why",
                Tab::Counters => "--counters LIST",
                Tab::Lines => "samples, and a program with debug info",
                _ if self.trace.is_live() => "--by KEY, which b sets",
                _ => "--by KEY",
            };
            return self.state.say(format!("This trace has no {}: that takes {option}.", tab.title()));
        }
        (self.state.tab, self.state.focus, self.state.list_cursor) = (tab, Pane::Detail, 0);
        self.state.listed = None;
    }

    /// Shows the source of the function under the cursor.
    fn open_lines(&mut self) {
        let frames = self.trace.recording.frames();
        let listed = match self.link() {
            Some(Link::Frame(frame)) => Some(bare_name(&frames[frame as usize].name)),
            Some(Link::Name(name)) => Some(bare_name(&name)),
            Some(Link::Function(_)) | None => None,
        };
        self.open_tab(Tab::Lines);
        self.state.listed = listed;
    }

    fn next_pane(&mut self, is_backwards: bool) {
        let was_maximized = std::mem::take(&mut self.state.is_maximized);
        let panes = Panes::new(self.model.panes.screen, self.state, self.model.rows.len());
        let mut order = Pane::ALL;
        if is_backwards {
            order.reverse();
        }
        let after = order.iter().cycle().skip_while(|&&pane| pane != self.state.focus).skip(1).take(order.len());
        self.state.focus = after.copied().find(|&pane| !panes.area(pane).is_empty()).unwrap_or_default();
        self.state.is_maximized = was_maximized;
    }

    /// Enter acts on the item under the detail pane's cursor. From any other pane, it moves the focus there.
    fn enter(&mut self) {
        match (self.state.focus, self.state.tab) {
            (Pane::Detail, Tab::Flame) => self.zoom(),
            _ if self.state.in_profile => self.open_graph(),
            (Pane::Detail, Tab::Running) => self.go_to_running(),
            (Pane::Detail, Tab::Groups | Tab::Slowest) => self.go_to_group(),
            (Pane::Detail, Tab::Top) => self.find_in_flame(),
            _ => self.state.focus = Pane::Detail,
        }
    }

    fn next_sort(&mut self) {
        let columns = self.model.panes.columns().figures;
        let after = Sort::ALL.into_iter().cycle().skip(self.state.table.sort as usize + 1).take(Sort::ALL.len());
        self.state.table.sort = { after }.find(|&sort| !columns[sort as usize].is_empty()).unwrap_or_default();
        self.state.table.is_reversed = false;
    }

    fn next_weight(&mut self) {
        let is_split = self.model.period(&self.trace.recording).off_cpu;
        self.state.weight = match self.state.weight {
            Weight::Wall if is_split => Weight::Cpu,
            Weight::Wall | Weight::Cpu => Weight::OffCpu,
            _ => Weight::Wall,
        };
    }
}
