//! What an update carries beside the released [`Update`], whose types take no new field.
//!
//! A new fact goes in the struct for its subject: [`FunctionDetails`], [`TallyDetails`] or [`CallValues`].

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AsyncTally, Call, CallKind, CalleeTree, FunctionId, GroupKey, OpenCall, Sample, Update, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DetailedUpdate {
    pub update: Update,
    pub details: Details,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Details {
    /// The expressions in force from the start of this update's slice. `None` leaves them as they were.
    pub expressions: Option<Expressions>,
    /// They replace those that a function had, which at first are the default.
    pub functions: BTreeMap<FunctionId, FunctionDetails>,
    /// By [`super::Frame::object`].
    pub objects: BTreeMap<String, ObjectFile>,
    /// The parameters that a view asked for. No file stores them.
    pub parameters: BTreeMap<FunctionId, Vec<Parameter>>,
    /// A function can be here without a tally in the slice, as when `--where` rejects all its calls.
    pub tallies: BTreeMap<FunctionId, TallyDetails>,
    /// These three have an entry for each of the update's calls, open calls and samples, or none at all.
    calls: Vec<CallValues>,
    open_calls: Vec<CallValues>,
    samples: Vec<Option<GroupKey>>,
}

/// The arguments of `--show`, `--by` and `--where`, as typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Expressions {
    pub show: Vec<String>,
    pub by: Vec<String>,
    pub filter: Vec<String>,
    /// Whether any of them reads text from the target. The session works this out, and ignores it in a command.
    pub reads_text: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FunctionDetails {
    pub kind: CallKind,
    /// In how many places it is inlined. A row of [`CallKind::Function`] has none of their calls.
    pub instances: u32,
    /// Of an inlined function's instances, those that are not timed.
    pub skipped_instances: u32,
    /// By callee: the `FILE:LINE` of each call of it. Those of calls through a pointer are under [`INDIRECT`].
    pub call_sites: BTreeMap<String, Vec<String>>,
    /// What `--why` has found below the function so far.
    pub why: Option<CalleeTree>,
}

/// The name of a callee that is reached through a pointer, where it has no better one.
pub(crate) const INDIRECT: &str = "[indirect]";

/// What it takes to find the sources of an executable or a library, and to tell whether they have changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ObjectFile {
    pub build_id: Option<String>,
    pub modified_unix_s: u64,
}

impl FunctionDetails {
    /// The lines that call this callee. If only pointers lead to it, it is called from one of them at least.
    pub fn call_sites(&self, callee: &str) -> &[String] {
        self.call_sites.get(callee).or(self.call_sites.get(INDIRECT)).map_or(&[], Vec::as_slice)
    }
}

/// A source file's name and a line of it: `db_impl.cc:412`.
pub(crate) fn source_position(path: &str, line: u64) -> String {
    format!("{}:{line}", path.rsplit('/').next().unwrap_or(path))
}

/// A name that an expression can use.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TallyDetails {
    /// The calls that `--where` left out. They are in no other figure.
    pub filtered: u64,
    /// How often each expression could not be read, by its text.
    pub unreadable: BTreeMap<String, u64>,
    pub futures: AsyncTally,
}

/// What the expressions read from one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallValues {
    /// Each expression of `--show` with its value, in the order given.
    pub shown: Vec<(Arc<str>, Value)>,
    pub group: Option<GroupKey>,
}

/// A [`Call`] or an [`OpenCall`] with its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed<C> {
    pub call: C,
    pub values: CallValues,
}

/// A sample, and the group of the calls that it was taken in.
pub(crate) type GroupedSample = (Sample, Option<GroupKey>);

impl Expressions {
    /// Takes on the next expressions of a trace. Text that was read earlier stays in its figures, and so does the flag.
    pub fn replace(&mut self, next: Self) {
        *self = Self { reads_text: self.reads_text || next.reads_text, ..next };
    }

    /// The key as [`super::About::by`] has it.
    pub fn key(&self) -> Option<String> {
        (!self.by.is_empty()).then(|| self.by.join(", "))
    }
}

impl TallyDetails {
    pub fn add(&mut self, other: &Self) {
        self.filtered = self.filtered.saturating_add(other.filtered);
        self.futures.add(&other.futures);
        for (expression, &count) in &other.unreadable {
            let sum = self.unreadable.entry(expression.clone()).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}

impl CallValues {
    /// `key = "user:7", size = 512`, or `None` without `--show`. Quotes tell the text `?` from a value that was not read.
    pub fn shown_text(&self) -> Option<String> {
        let pair = |(expression, value): &(_, Value)| match value {
            Value::Text(text) => format!("{expression} = \"{text}\""),
            value => format!("{expression} = {value}"),
        };
        (!self.shown.is_empty()).then(|| self.shown.iter().map(pair).collect::<Vec<_>>().join(", "))
    }

    /// An estimate of the memory in use, in bytes.
    pub fn footprint(&self) -> usize {
        let texts = self.shown.iter().map(|(_, value)| if let Value::Text(text) = value { text.len() } else { 0 });
        size_of_val(&self.shown[..]) + texts.sum::<usize>() + self.group.as_ref().map_or(0, |key| key.len())
    }
}

/// Pairs each row with its entry, or with `none` if there are no entries.
fn beside<'a, R, E>(rows: &'a [R], entries: &'a [E], none: &'a E) -> impl Iterator<Item = (&'a R, &'a E)> + Clone {
    debug_assert!(entries.is_empty() || entries.len() == rows.len());
    rows.iter().zip(entries.iter().chain(std::iter::repeat(none)))
}

fn take_both<R, E: Default>(rows: &mut Vec<R>, entries: &mut Vec<E>) -> impl Iterator<Item = (R, E)> + use<R, E> {
    std::mem::take(rows).into_iter().zip(std::mem::take(entries).into_iter().chain(std::iter::repeat_with(E::default)))
}

fn split<R, E: Default + PartialEq>(pairs: impl IntoIterator<Item = (R, E)>) -> (Vec<R>, Vec<E>) {
    let (rows, entries): (Vec<R>, Vec<E>) = pairs.into_iter().unzip();
    (rows, if entries.iter().all(|entry| *entry == E::default()) { Vec::new() } else { entries })
}

static NO_VALUES: CallValues = CallValues { shown: Vec::new(), group: None };

/// The calls, open calls and samples are changed only through these methods, which keep their details beside them.
impl DetailedUpdate {
    pub fn calls(&self) -> impl Iterator<Item = (&Call, &CallValues)> + Clone {
        beside(&self.update.slice.calls, &self.details.calls, &NO_VALUES)
    }

    pub fn take_calls(&mut self) -> Vec<Listed<Call>> {
        take_both(&mut self.update.slice.calls, &mut self.details.calls).map(Listed::from).collect()
    }

    pub fn set_calls(&mut self, calls: impl IntoIterator<Item = Listed<Call>>) {
        (self.update.slice.calls, self.details.calls) = split(calls.into_iter().map(|it| (it.call, it.values)));
    }

    pub fn open_calls(&self) -> impl Iterator<Item = (&OpenCall, &CallValues)> + Clone {
        beside(&self.update.open_calls, &self.details.open_calls, &NO_VALUES)
    }

    pub fn take_open_calls(&mut self) -> Vec<Listed<OpenCall>> {
        take_both(&mut self.update.open_calls, &mut self.details.open_calls).map(Listed::from).collect()
    }

    pub fn set_open_calls(&mut self, calls: impl IntoIterator<Item = Listed<OpenCall>>) {
        (self.update.open_calls, self.details.open_calls) = split(calls.into_iter().map(|it| (it.call, it.values)));
    }

    pub fn samples(&self) -> impl Iterator<Item = (&Sample, &Option<GroupKey>)> + Clone {
        beside(&self.update.slice.samples, &self.details.samples, &None)
    }

    pub fn take_samples(&mut self) -> Vec<GroupedSample> {
        take_both(&mut self.update.slice.samples, &mut self.details.samples).collect()
    }

    pub fn set_samples(&mut self, samples: impl IntoIterator<Item = GroupedSample>) {
        (self.update.slice.samples, self.details.samples) = split(samples);
    }
}

impl From<Update> for DetailedUpdate {
    fn from(update: Update) -> Self {
        Self { update, details: Details::default() }
    }
}

impl Deref for DetailedUpdate {
    type Target = Update;

    fn deref(&self) -> &Update {
        &self.update
    }
}

impl DerefMut for DetailedUpdate {
    fn deref_mut(&mut self) -> &mut Update {
        &mut self.update
    }
}

impl<C> From<(C, CallValues)> for Listed<C> {
    fn from((call, values): (C, CallValues)) -> Self {
        Self { call, values }
    }
}

impl<C: Clone> Listed<C> {
    pub fn cloned((call, values): (&C, &CallValues)) -> Self {
        Self { call: call.clone(), values: values.clone() }
    }

    /// A call of which no value was read.
    pub fn plain(call: C) -> Self {
        Self { call, values: CallValues::default() }
    }
}

impl<C> Deref for Listed<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.call
    }
}
