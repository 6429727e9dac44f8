//! Finds the instructions to probe for all the points of one row.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;

use super::keys::Key;
use super::stops::{self, Role, Stop};
use crate::internal::error::UsageError;
use crate::internal::isa::Decoded;
use crate::internal::names::bare_name;
use crate::internal::plan::file::File;
use crate::internal::plan::hosts::Hosts;
use crate::internal::plan::values::Needs;
use crate::internal::plan::{FileId, Origin, file_id};
use crate::internal::symbols::{PointKind, PointMatch, SpanMatch};
use crate::internal::values::Resolver;

/// One place at which a row's spans begin or end.
#[derive(Clone)]
pub struct End<'a> {
    pub point: &'a PointMatch,
    pub is_start: bool,
    pub origin: Origin,
    pub key: Option<Key>,
    pub stops: Vec<Stop>,
}

impl End<'_> {
    pub fn is_return(&self) -> bool {
        matches!(self.point.kind, PointKind::Return(_))
    }

    /// Whether a span begins or ends at this one of its stops. The others only remember something for later.
    pub fn acts_at(&self, stop: &Stop) -> bool {
        match stop.role {
            Role::Loop | Role::Jump => false,
            Role::Entry { .. } => !self.is_return(),
            Role::Marker(_) | Role::Line(_) | Role::Call | Role::Exit { .. } => true,
        }
    }
}

/// The code that one row's points lie in.
pub struct Code<'a> {
    pub hosts: FxHashMap<FileId, Hosts<'a>>,
    resolvers: FxHashMap<FileId, Resolver<'a>>,
    /// Expressions are read where spans begin.
    reads_values: bool,
}

/// Why a row cannot be probed.
#[derive(Debug)]
pub struct Obstacle(pub String);

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Obstacle {}

impl<'a> Code<'a> {
    pub fn new(files: &'a [File<'a>], reads_values: bool) -> Self {
        Self {
            hosts: files.iter().map(|file| (file.id, Hosts::new(file))).collect(),
            resolvers: files.iter().map(|file| (file.id, Resolver::new(file.binary))).collect(),
            reads_values,
        }
    }

    /// One point that cannot be probed would leave the others to pair wrongly, so it is an [`Obstacle`] for the row.
    pub fn ends<'s>(&mut self, span: &'s SpanMatch) -> Result<Vec<End<'s>>> {
        let points = span.starts.iter().map(|it| (it, true)).chain(span.ends.iter().map(|it| (it, false)));
        // Points inside functions come first, since the probes of entries and exits must not be moved over them.
        let mut points: Vec<_> = points.collect();
        points.sort_by_key(|(point, _)| matches!(point.kind, PointKind::Entry(_) | PointKind::Return(_)));
        let mut beginnings = Vec::new();
        for (point, _) in &points {
            let found = match &point.kind {
                PointKind::Line(line, source) => stops::pin_line(self.hosts_of(point), *line, source),
                _ => Ok(Vec::new()),
            };
            beginnings.push(found.map_err(|why| obstacle(point, &why))?);
        }
        let mut ends = Vec::<End>::new();
        for ((point, is_start), beginnings) in points.into_iter().zip(beginnings) {
            let reads_values = self.reads_values && is_start;
            let key = |code: &Self, origin: &Origin| {
                let expression = span.keys.as_ref().map(|keys| &keys[usize::from(!is_start)]);
                let (resolver, is_return) =
                    (&code.resolvers[&file_id(&point.binary)], matches!(point.kind, PointKind::Return(_)));
                let key = expression.map(|expression| Key::resolve(expression, resolver, origin, is_return));
                key.transpose().with_context(|| format!("--key, at {}", describe(point)))
            };
            let stops_of = |found: Result<Vec<Stop>, String>| found.map_err(|why| obstacle(point, &why));
            match &point.kind {
                PointKind::Marker(marker) => {
                    let origin = Origin::Marker(marker.arguments.clone());
                    let stops = stops_of(stops::marker(self.hosts_of(point), marker).map(|stop| vec![stop]))?;
                    ends.push(End { point, is_start, key: key(self, &origin)?, origin, stops });
                }
                PointKind::Inlined(_) | PointKind::Async(_) => {
                    unreachable!("such a function's row is planned on its own")
                }
                PointKind::Line(line, _) => {
                    let may_pass = !reads_values && span.keys.is_none();
                    for position in beginnings {
                        let stops = stops_of(stops::line(self.hosts_of(point), *line, position, may_pass))?;
                        let origin = Origin::Line(stops[0].instruction.address());
                        ends.push(End { point, is_start, key: key(self, &origin)?, origin, stops });
                    }
                }
                PointKind::Entry(function) | PointKind::Return(function) => {
                    let (origin, is_entry) =
                        (Origin::Function(function.address), matches!(point.kind, PointKind::Entry(_)));
                    let key = key(self, &origin)?;
                    let early = key.as_ref().filter(|key| !key.is_late);
                    let needs = early.map(|key| Needs::of_key(&key.source, point.binary.arch().abi().sp));
                    let (hosts, mut stops) = (self.hosts_of(point), Vec::new());
                    // A line's probe may be some instructions into it.
                    let inner =
                        ends.iter().filter(|it| file_id(&it.point.binary) == hosts.file.id).flat_map(|it| &it.stops);
                    let lines: Vec<_> =
                        inner.filter(|it| matches!(it.role, Role::Line(_))).filter_map(|it| it.position).collect();
                    lines.into_iter().for_each(|position| hosts.pin(position));
                    if is_entry || needs.is_some() {
                        stops.extend(stops_of(stops::entry(hosts, function.address, &needs.unwrap_or_default()))?);
                    }
                    if !is_entry {
                        stops.extend(stops_of(stops::exits(hosts, function.address))?);
                    }
                    ends.push(End { point, is_start, key, origin, stops });
                }
            }
        }
        let is_text = |end: &End| end.key.as_ref().is_some_and(Key::is_text);
        let why = "--key is text at one point and a number at another, so the two would never be equal";
        ensure!(ends.iter().all(|end| is_text(end) == is_text(&ends[0])), UsageError(why.to_owned()));
        Ok(ends)
    }

    fn hosts_of(&mut self, point: &PointMatch) -> &mut Hosts<'a> {
        self.hosts.get_mut(&file_id(&point.binary)).expect("every point's file has been opened")
    }
}

fn describe(point: &PointMatch) -> String {
    match &point.kind {
        PointKind::Entry(function) => bare_name(&function.name),
        PointKind::Return(function) => format!("{}%return", bare_name(&function.name)),
        PointKind::Async(function) => function.symbol.clone(),
        PointKind::Inlined(function) => bare_name(&function.name),
        PointKind::Marker(marker) => marker.full_name(),
        PointKind::Line(line, _) => format!("line {line}"),
    }
}

fn obstacle(point: &PointMatch, why: &str) -> Obstacle {
    Obstacle(format!("{}: {why}", describe(point)))
}
