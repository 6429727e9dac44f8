//! Turns the buffers and keys that the kernel sends into values and groups.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tracer_common::events::{self, CallEnd};
use tracer_common::records::Call;
use tracer_common::values::keys::UNREAD_KEY;
use tracer_common::values::{ProgramId, call_tag};

use super::groups::Groups;
use super::labels::function_at;
use crate::internal::capture::{Capture, RawTally, ValueEvent};
use crate::internal::containers::Membership;
use crate::internal::plan::{Contents, Layout, ValuePlanner};
use crate::internal::recording::{CallValues, GroupKey, NOT_GROUPED, OTHER_KEYS, TallyDetails, UNREADABLE_KEY, Value};
use crate::internal::stacks::Unwinder;

type Shown = Vec<(Arc<str>, Value)>;

#[derive(Default)]
pub struct ValueDecoder {
    layouts: Vec<Arc<Layout>>,
    /// The index of each program's layout.
    programs: Vec<u16>,
    /// The keys of `--by` that are in force.
    by: Vec<String>,
    groups: Groups,
    containers: Membership,
    /// Those of the `--by` before, under which calls are counted until its probes are gone.
    earlier_groups: Groups,
    /// The values of listed calls whose end is still to be read, by [`call_tag`]: of this turn, and of the last.
    waiting: [FxHashMap<u64, Shown>; 2],
    /// The keys that had a group of their own in the turn that ended last.
    texts_of_turn: FxHashMap<u64, GroupKey>,
}

impl ValueDecoder {
    /// Learns the programs of a plan. Call it before any of their events is read.
    pub fn follow(&mut self, planner: &ValuePlanner) {
        self.layouts.clone_from(&planner.tables.layouts);
        self.programs = planner.tables.programs.iter().map(|(program, _)| program.layout).collect();
        let by: Vec<_> = planner.request().by.iter().map(|key| key.name().to_owned()).collect();
        if by != self.by {
            (self.by, self.earlier_groups) = (by, std::mem::take(&mut self.groups));
        }
    }

    fn layout(&self, program: ProgramId) -> Option<&Arc<Layout>> {
        self.layouts.get(usize::from(*self.programs.get(program as usize)?))
    }

    /// A call that began under other keys is in no group of those in force.
    fn key(
        layout: &Layout,
        by: &[String],
        contents: Contents,
        unwinder: &mut Unwinder,
        containers: &Membership,
    ) -> GroupKey {
        match layout.keys.iter().map(|slot| &*slot.name).eq(by) {
            true => layout
                .key(contents, |pid, address| function_at(unwinder, pid, address), |id| containers.label(id))
                .into(),
            false => NOT_GROUPED.into(),
        }
    }

    pub fn receive(&mut self, ValueEvent { head, contents }: ValueEvent, unwinder: &mut Unwinder) {
        let Some(layout) = self.layout(head.program.get()).cloned() else { return };
        if head.kind.get() == u64::from(events::NEW_KEY) {
            unwinder.advance(head.holder.get());
            self.groups.add(head.key.get(), || Self::key(&layout, &self.by, contents, unwinder, &self.containers));
        } else {
            self.waiting[0].insert(head.holder.get(), layout.shown(contents, true));
        }
    }

    /// The name of the group with this key of the kernel's. `text` is that of a key which has a group of its own.
    fn group(&self, key: Option<u64>, text: Option<&GroupKey>) -> GroupKey {
        match (key, text) {
            (_, Some(text)) => text.clone(),
            (Some(0), _) => NOT_GROUPED.into(),
            (Some(key), _) if self.groups.text(key).is_none() && self.earlier_groups.text(key).is_some() => {
                NOT_GROUPED.into()
            }
            (Some(UNREAD_KEY), _) => UNREADABLE_KEY.into(),
            _ => OTHER_KEYS.into(),
        }
    }

    /// The group that calls with this key of the kernel's were counted in, in the turn that ended last.
    pub fn group_of_turn(&self, key: Option<u64>) -> Option<GroupKey> {
        (!self.by.is_empty()).then(|| self.group(key, key.and_then(|key| self.texts_of_turn.get(&key))))
    }

    pub fn of_ended(&mut self, end: &CallEnd) -> CallValues {
        let shown = self.waiting.iter_mut().find_map(|waiting| waiting.remove(&call_tag(end.owner, end.start)));
        let key = (end.flags & Call::REMAINDER == 0).then_some(end.group);
        let group = (!self.by.is_empty()).then(|| self.group(key, self.groups.text(end.group)));
        CallValues { shown: shown.unwrap_or_default(), group }
    }

    pub fn of_open(&self, call: &Call, capture: &Capture, unwinder: &mut Unwinder) -> CallValues {
        let read = |program, contents: Contents| {
            let layout = self.layout(program)?;
            let has_key = !self.by.is_empty() && layout.keys.iter().all(|slot| !slot.is_late);
            let group = has_key.then(|| Self::key(layout, &self.by, contents, unwinder, &self.containers));
            Some(CallValues { shown: layout.shown(contents, false), group })
        };
        capture.values().and_then(|maps| maps.of_open_call(call, read)?).unwrap_or_default()
    }

    /// Ends a turn: moves each function's groups into its tally, under their names, and returns its other figures.
    pub fn end_turn(
        &mut self,
        raw: &mut FxHashMap<u32, RawTally>,
        capture: &mut Capture,
    ) -> Result<FxHashMap<u32, TallyDetails>> {
        self.waiting = [FxHashMap::default(), std::mem::take(&mut self.waiting[0])];
        let groups = raw.values().flat_map(|raw| &raw.groups);
        let times: Vec<_> = groups
            .filter_map(|(key, latency)| Some((key.filter(|&key| key > UNREAD_KEY)?, latency.total().sum_ns)))
            .collect();
        let (texts, has_removed) = self.groups.end_turn(&times);
        // A key that is held but not known is of an earlier `--by`.
        let has_strangers = times.iter().any(|&(key, _)| self.groups.text(key).is_none());
        capture.end_key_turn((has_removed || has_strangers).then_some(|key| self.groups.is_held(key)))?;
        for RawTally { tally, groups, .. } in raw.values_mut().filter(|_| !self.by.is_empty()) {
            for (key, latency) in std::mem::take(groups) {
                let name = self.group(key, key.and_then(|key| texts.get(&key)));
                tally.groups.entry(name.to_string()).or_default().merge(&latency);
            }
        }
        self.texts_of_turn = texts;

        let mut details = FxHashMap::<u32, TallyDetails>::default();
        let counts = capture.take_value_counts();
        counts.filtered.into_iter().for_each(|(function, count)| details.entry(function).or_default().filtered = count);
        for it in counts.unreadable {
            for name in self.layouts.get(usize::from(it.layout)).iter().flat_map(|layout| layout.names_of(it.words)) {
                *details.entry(it.function).or_default().unreadable.entry(name.to_owned()).or_default() += it.calls;
            }
        }
        Ok(details)
    }
}
