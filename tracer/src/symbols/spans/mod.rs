//! Finds what spans begin and end at: pairs of markers, and the points of `--from` and `--to`.

mod marker_pattern;
mod pairs;
mod points;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::marker_pattern::is_marker_pattern;
pub(crate) use self::pairs::{FoundMarker, FoundPairs, search_pairs};
pub(crate) use self::points::{SpanQuery, search_span};
use super::Match;
use super::search::{AsyncFunction, AsyncMatch, InlinedMatch};
use crate::internal::binary::{Binary, Marker, SourceLine};
use crate::internal::expression::Expression;
use crate::internal::values::InlinedFunction;

/// One row of spans: each begins at any of the starts, and ends at any of the ends.
#[derive(Clone, Debug)]
pub(crate) struct SpanMatch {
    pub name: String,
    /// Neither this nor `ends` is empty.
    pub starts: Vec<PointMatch>,
    pub ends: Vec<PointMatch>,
    /// The values at a start and at an end by which the two are paired. Without them, the thread pairs them.
    pub keys: Option<[Expression; 2]>,
}

#[derive(Clone, Debug)]
pub(crate) struct PointMatch {
    pub binary: Arc<Binary>,
    pub kind: PointKind,
}

#[derive(Clone, Debug)]
pub(crate) enum PointKind {
    Entry(Match),
    Return(Match),
    Marker(Marker),
    Line(u64, Arc<SourceLine>),
    /// The borders of a function's inlined instances. It is its row's only start, and its only end.
    Inlined(Arc<InlinedFunction>),
    /// Likewise, the polls of an async function.
    Async(Arc<AsyncFunction>),
}

impl SpanMatch {
    /// An inlined call is a span over its own instructions. Functions of one name are told apart by their source files.
    pub fn of_inlined(found: &[InlinedMatch]) -> Vec<Self> {
        let mut uses = FxHashMap::<_, u32>::default();
        found.iter().for_each(|it| *uses.entry((it.binary.identity(), &it.function.name)).or_default() += 1);
        let row = |InlinedMatch { binary, function }: &InlinedMatch| {
            let source = function.source.as_ref().filter(|_| uses[&(binary.identity(), &function.name)] > 1);
            let source = source.and_then(|path| Some(format!(" [{}]", path.file_name()?.display())));
            let point = PointMatch { binary: Arc::clone(binary), kind: PointKind::Inlined(Arc::clone(function)) };
            let name = format!("{}{}", function.name, source.unwrap_or_default());
            Self { name, starts: vec![point.clone()], ends: vec![point], keys: None }
        };
        found.iter().map(row).collect()
    }

    /// An async call is a span from its future's first poll to its last.
    pub fn of_async(AsyncMatch { binary, name, function }: AsyncMatch) -> Self {
        let point = PointMatch { binary, kind: PointKind::Async(function) };
        Self { name, starts: vec![point.clone()], ends: vec![point], keys: None }
    }

    pub fn is_async(&self) -> bool {
        matches!(self.starts[0].kind, PointKind::Async(_))
    }

    pub fn inlined(&self) -> Option<&InlinedFunction> {
        if let PointKind::Inlined(function) = &self.starts[0].kind { Some(function) } else { None }
    }

    /// The file of each point, so some of them several times.
    pub fn binaries(&self) -> impl Iterator<Item = &Arc<Binary>> {
        self.starts.iter().chain(&self.ends).map(|point| &point.binary)
    }

    /// Like a function, a pair of markers has a row for each file that it is in.
    pub fn is_same_row(&self, other: &Self) -> bool {
        self.name == other.name && self.starts[0].binary.identity() == other.starts[0].binary.identity()
    }
}
