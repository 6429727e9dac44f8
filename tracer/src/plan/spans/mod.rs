//! Plans spans: calls that begin at one point and end at another. `docs/spans.md` says how the two are paired.

mod calls;
mod depth;
mod ends;
mod keys;
mod lines;
mod pairing;
mod row;
mod stops;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use tracer_common::site::Site;

use self::ends::{Code, End, Obstacle};
use self::pairing::{Pairing, Script, rank};
use super::file::File;
use super::futures::AsyncRow;
use super::hosts::Hosts;
use super::inlined::InlinedRow;
use super::{Builtin, Costs, FileId, Names, Options, Plan, Planned, Surroundings, ValuePlanner, file_id};
use crate::internal::isa::Decoded;
use crate::internal::recording::{CallKind, Skipped};
use crate::internal::symbols::{PointKind, PointMatch, SpanMatch};
use crate::internal::words::plural;

/// The spans to probe, and what for.
#[derive(Clone, Default)]
pub(crate) struct WantedSpans {
    pub counted: Vec<SpanMatch>,
    /// Those of `--under`.
    pub parents: Vec<SpanMatch>,
}

impl WantedSpans {
    pub fn all(&self) -> impl Iterator<Item = &SpanMatch> {
        self.counted.iter().chain(&self.parents)
    }
}

impl Names {
    pub(crate) fn number_of_span(&mut self, span: &SpanMatch) -> u32 {
        self.span(file_id(&span.starts[0].binary), &span.name)
    }
}

impl Plan {
    /// How many rows there are of each kind, as in "2 functions and 1 span".
    pub(crate) fn describe_rows(&self) -> String {
        let count = |kind| self.functions.iter().filter(|row| row.details.kind == kind).count() as u64;
        let kinds = [CallKind::Function, CallKind::Inlined, CallKind::Async, CallKind::Span]
            .into_iter()
            .filter(|&kind| count(kind) > 0);
        kinds.map(|kind| plural(count(kind), kind.noun())).collect::<Vec<_>>().join(" and ")
    }

    /// Adds a row for each span, or the reason why it has none. It fails for a key that does not fit its point.
    pub(crate) fn add_spans(
        &mut self,
        wanted: &WantedSpans,
        options: &Options,
        values: &mut ValuePlanner,
        surroundings: &dyn Surroundings,
        names: &mut Names,
    ) -> Result<()> {
        let has_late_key = wanted.all().flat_map(|span| span.keys.iter().flatten()).any(|key| key.is_late());
        let options = &Options { needs_result: options.needs_result || has_late_key, ..options.clone() };
        let binaries: BTreeMap<_, _> = wanted.all().flat_map(SpanMatch::binaries).map(|it| (file_id(it), it)).collect();
        let mut files: Vec<_> = binaries.values().map(|binary| File::new(binary, options, surroundings)).collect();
        for file in &mut files {
            let starts =
                wanted.counted.iter().flat_map(|span| &span.starts).filter(|it| file_id(&it.binary) == file.id);
            let entries =
                starts.filter_map(|it| if let PointKind::Entry(it) = &it.kind { Some(it.address) } else { None });
            file.needs = values.needs(file.binary, &entries.collect::<Vec<_>>());
            file.needs_final_memory = has_late_key || values.request().reads_late();
        }
        let reads_values = !values.request().is_empty();
        let is_among = |span: &SpanMatch, others: &[SpanMatch]| others.iter().any(|it| it.is_same_row(span));
        // Inlined functions move no other probe, so they can share what has been read of their hosts.
        let mut hosts: BTreeMap<_, _> = files.iter().map(|file| (file.id, Hosts::new(file))).collect();
        for span in wanted.counted.iter().chain(wanted.parents.iter().filter(|it| !is_among(it, &wanted.counted))) {
            let (is_counted, is_parent) = (is_among(span, &wanted.counted), is_among(span, &wanted.parents));
            let (id, flags) =
                (names.number_of_span(span), flag(is_counted, Site::COUNTED) | flag(is_parent, Site::PARENT));
            let skipped = self.skipped.len();
            let row = match &span.starts[0] {
                PointMatch { binary, kind: PointKind::Inlined(function) } => {
                    let hosts = hosts.get_mut(&file_id(binary)).expect("every point's file has been opened");
                    let (name, file) = (&span.name, hosts.file);
                    self.add_inlined(&InlinedRow { binary, file, name, function, id, flags, reads_values }, hosts)
                }
                PointMatch { binary, kind: PointKind::Async(function) } => {
                    let hosts = hosts.get_mut(&file_id(binary)).expect("every point's file has been opened");
                    let flags = flags | flag(!options.under, Site::ALWAYS_ENTERED);
                    let row = AsyncRow { binary, file: hosts.file, name: &span.name, function, id, flags };
                    self.add_async(&row, hosts, &mut names.awaits)
                }
                _ => self.add_between_points(span, Code::new(&files, reads_values), (id, flags), options, values)?,
            };
            // Calls under an instance that is not seen would be left out, with nothing to show for them.
            if let Some(Skipped { reason, .. }) = self.skipped.get(skipped).filter(|_| is_parent) {
                bail!("--under: {} can't be traced: {reason}", span.name);
            }
            match (self.functions.first_mut(), row) {
                (Some(first), Some(row)) if !is_counted => first.parent_actions.extend(row.actions),
                (_, row) => self.functions.extend(row.filter(|_| is_counted)),
            }
        }
        self.price(&Costs::TYPICAL);
        Ok(())
    }

    /// `open_flags` are those of [`Site`], for the actions that open.
    fn add_between_points(
        &mut self,
        span: &SpanMatch,
        mut code: Code,
        (row, open_flags): (u32, u16),
        options: &Options,
        values: &mut ValuePlanner,
    ) -> Result<Option<Planned>> {
        let ends = match code.ends(span) {
            Ok(ends) => ends,
            Err(error) => {
                self.skipped.push(Skipped { name: span.name.clone(), reason: error.downcast::<Obstacle>()?.0 });
                return Ok(None);
            }
        };
        // `--by caller` is about the caller of the function that the span begins at.
        let (ends, pairing) = Pairing::choose(&mut code, ends, !values.request().groups_by(Builtin::Caller));
        // From one hit of a point to the next, the first hit ends nothing.
        let close_flags =
            flag(!options.under && addresses(&ends, true) != addresses(&ends, false), Site::ALWAYS_ENTERED);
        self.add_span(span, &ends, &Script { row, pairing: &pairing, open_flags, close_flags }, values).map(Some)
    }
}

fn flag(is_set: bool, flag: u16) -> u16 {
    if is_set { flag } else { 0 }
}

fn addresses(ends: &[End], is_start: bool) -> BTreeSet<(FileId, u64, u64)> {
    let ends = ends.iter().filter(|end| end.is_start == is_start);
    let stops = ends.flat_map(|end| end.stops.iter().map(move |stop| (end, stop)));
    stops.map(|(end, stop)| (file_id(&end.point.binary), stop.instruction.address(), rank(end, stop).0)).collect()
}
