//! Searches for what a trace times: its functions, its spans, and the parents of `--under`.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::internal::binary::Binary;
use crate::internal::error::UsageError;
use crate::internal::names::bare_name;
use crate::internal::plan::WantedSpans;
use crate::internal::symbols::{
    FileMatches, Found, FoundPairs, InlinedScope, Query, SpanMatch, SpanQuery, is_marker_pattern, search_pairs,
    search_span, search_with_inlined, target_files,
};

/// All that a query selects.
#[derive(Default)]
pub struct Selection {
    pub functions: Found,
    pub pairs: FoundPairs,
}

/// Gives each of the query's patterns to the search of its kind, and adds the span of `--from` and `--to`.
pub fn select(query: &Query, span: Option<&SpanQuery>, inlined: InlinedScope) -> Result<Selection> {
    let part = |of_markers: bool| {
        let keep = |texts: &[String]| texts.iter().filter(|it| is_marker_pattern(it) == of_markers).cloned().collect();
        Query { patterns: keep(&query.patterns), exclude: keep(&query.exclude), ..query.clone() }
    };
    let (of_functions, mut pairs) = (part(false), search_pairs(&part(true))?);
    let has_only_spans = of_functions.patterns.is_empty() && (span.is_some() || !query.patterns.is_empty());
    let (mut functions, others) =
        if has_only_spans { Default::default() } else { search_with_inlined(&of_functions, inlined)? };
    pairs.spans.splice(0..0, SpanMatch::of_inlined(&others.inlined));
    pairs.spans.splice(0..0, others.futures.into_iter().map(SpanMatch::of_async));
    pairs.spans.extend(span.map(|span| search_span(span, query, &mut pairs.notes)).transpose()?);
    for note in pairs.notes.drain(..) {
        if !functions.notes.contains(&note) {
            functions.notes.push(note);
        }
    }
    Ok(Selection { functions, pairs })
}

pub fn refuse_callees(option: Option<&str>, spans: &[SpanMatch]) -> Result<()> {
    let Some((span, option)) = spans.first().zip(option) else { return Ok(()) };
    let why = match span.inlined().is_some() {
        true => format!("{} is inlined, so its calls are its hosts'; --lines shows", bare_name(&span.name)),
        false if span.is_async() => format!("{} is async; its awaits and its samples show", bare_name(&span.name)),
        false => "a span has no code of its own; its samples show".to_owned(),
    };
    bail!(UsageError(format!("{option} probes the calls in a function's code, and {why} where its time goes")))
}

pub fn files_of<'a>(functions: &'a [FileMatches], spans: &'a WantedSpans) -> impl Iterator<Item = &'a Arc<Binary>> {
    functions.iter().map(|file| &file.binary).chain(spans.all().flat_map(SpanMatch::binaries))
}

/// Whether a view could add a pair of markers to the trace.
pub fn has_markers(query: &Query, counted: &[FileMatches]) -> bool {
    let files = target_files(query).unwrap_or_default();
    files.iter().chain(counted.iter().map(|file| &file.binary)).any(|binary| !binary.markers().is_empty())
}

/// The same target with another pattern. Where only `LIB:PATTERN` named files, a pattern without one means those.
pub fn with_pattern<'a>(query: &Query, pattern: &str, traced: impl Iterator<Item = &'a Arc<Binary>>) -> Query {
    let mut query = Query { patterns: vec![pattern.to_owned()], exclude: Vec::new(), ..query.clone() };
    if query.files.is_empty() && query.pids.is_empty() && query.command.is_none() {
        query.files = traced.map(|binary| binary.path().into()).collect();
    }
    query
}

/// Searches the query's files, then every file of the target: the pattern is often in the program while `-x` names a
/// library.
pub fn search_widely(query: Query, inlined: InlinedScope) -> Result<Selection> {
    let elsewhere = |error| select(&Query { files: Vec::new(), ..query.clone() }, None, inlined).map_err(|_| error);
    select(&query, None, inlined).or_else(elsewhere)
}

pub fn find_parents(query: Query, inlined: InlinedScope) -> Result<(Vec<FileMatches>, Vec<SpanMatch>)> {
    let pattern = query.patterns.concat();
    let Selection { functions, pairs } = search_widely(query, inlined).context("--under")?;
    pairs.require_pairs().context("--under")?;
    let is_found = !functions.files.is_empty() || !pairs.spans.is_empty();
    ensure!(is_found, "--under: '{pattern}' matches no function that can be traced");
    Ok((functions.files, pairs.spans))
}
