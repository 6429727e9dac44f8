//! The points of `--from` and `--to`: a function's entry or return, a source line, or a marker.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::marker_pattern::{MarkerPattern, is_marker_pattern};
use super::{PointKind, PointMatch, SpanMatch};
use crate::internal::binary::while_intact;
use crate::internal::error::UsageError;
use crate::internal::expression::Expression;
use crate::internal::names::{Pattern, split_library};
use crate::internal::symbols::locate::{Locator, as_typed};
use crate::internal::symbols::{Query, search};

/// `--from`, `--to` and `--key`, as they were typed.
#[derive(Clone, Debug)]
pub(crate) struct SpanQuery {
    /// Neither this nor `to` is empty.
    pub from: Vec<String>,
    pub to: Vec<String>,
    pub keys: Option<[Expression; 2]>,
}

/// `query` says where to search, and how to read patterns.
pub(crate) fn search_span(span: &SpanQuery, query: &Query, notes: &mut Vec<String>) -> Result<SpanMatch> {
    let mut find_all = |texts: &[String]| {
        let found = texts.iter().map(|text| find(text.trim(), query, notes));
        anyhow::Ok(found.collect::<Result<Vec<_>>>()?.concat())
    };
    let (starts, ends) = (find_all(&span.from).context("--from")?, find_all(&span.to).context("--to")?);
    let name = |texts: &[String]| texts.iter().map(|text| text.trim()).collect::<Vec<_>>().join(" or ");
    Ok(SpanMatch {
        name: format!("{} → {}", name(&span.from), name(&span.to)), starts, ends, keys: span.keys.clone()
    })
}

fn find(text: &str, query: &Query, notes: &mut Vec<String>) -> Result<Vec<PointMatch>> {
    if is_marker_pattern(text) {
        return markers(&MarkerPattern::new(text, query.regex)?, query, notes);
    }
    if let Some((file, Ok(line))) = text.rsplit_once(':').map(|(file, line)| (file.trim_end(), line.trim().parse())) {
        return lines(file, line, query, notes);
    }
    // `operator%` and `operator%=` end in no word.
    let suffix =
        text.rsplit_once('%').filter(|(_, word)| word.trim().chars().all(char::is_alphabetic) && !word.is_empty());
    match suffix.map(|(pattern, word)| (pattern, word.trim().to_lowercase())) {
        Some((pattern, word)) if word == "return" => functions(pattern, true, query, notes),
        Some((pattern, _)) => {
            bail!(UsageError(format!("'{text}' is no point; for the function's return, give '{pattern}%return'")))
        }
        None => functions(text, false, query, notes),
    }
}

fn functions(pattern: &str, is_return: bool, query: &Query, notes: &mut Vec<String>) -> Result<Vec<PointMatch>> {
    let exclude = query.exclude.iter().filter(|text| !is_marker_pattern(text)).cloned().collect();
    let found = search(&Query { patterns: vec![pattern.to_owned()], exclude, ..query.clone() })?;
    if let ([], [first, ..]) = (&found.files[..], &found.skipped[..]) {
        bail!("{} can't be probed: {}", first.name, first.reason);
    }
    let is_function = |name: &str| found.files.iter().all(|file| !name.ends_with(file.binary.name()));
    if let Some((name, _)) =
        Pattern::new(split_library(pattern).1, query.regex)?.with_offset().filter(|it| is_function(it.0))
    {
        bail!(UsageError(format!("a point can't be an offset into a function; give '{name}', or a line as FILE:LINE")));
    }
    notes.extend(found.notes);
    let kind = if is_return { PointKind::Return } else { PointKind::Entry };
    let points = found.files.into_iter().flat_map(|file| {
        file.functions.into_iter().map(move |it| PointMatch { binary: Arc::clone(&file.binary), kind: kind(it) })
    });
    Ok(points.collect())
}

fn markers(pattern: &MarkerPattern, query: &Query, notes: &mut Vec<String>) -> Result<Vec<PointMatch>> {
    let mut locator = Locator::new(query)?;
    let files = pattern.files(&mut locator)?;
    notes.extend(locator.notes);
    let all = || files.iter().flat_map(|(binary, markers)| markers.iter().map(move |marker| (binary, marker)));
    let points = all().filter(|(_, marker)| pattern.matches(&marker.provider, &marker.name));
    let points =
        points.map(|(binary, it)| PointMatch { binary: Arc::clone(binary), kind: PointKind::Marker(it.clone()) });
    let points: Vec<_> = points.collect();
    ensure!(!points.is_empty(), pattern.no_match(&files, all().map(|(_, marker)| marker.full_name()).collect()));
    Ok(points)
}

/// `text` is `[LIB:]FILE`.
fn lines(text: &str, line: u64, query: &Query, notes: &mut Vec<String>) -> Result<Vec<PointMatch>> {
    let ((library, file), mut locator) = (split_library(text), Locator::new(query)?);
    let binaries = match library {
        Some(library) => locator.find(as_typed(Path::new(library)).as_os_str())?,
        None => locator.default_files()?,
    };
    notes.extend(locator.notes);
    let (mut sources, mut without_debug_info) = (Vec::new(), Vec::new());
    for binary in &binaries {
        match while_intact(&[binary], || binary.source_line(Path::new(file.trim()), line))? {
            Some(found) => sources.extend(found.into_iter().map(|(path, source)| (binary, path, source))),
            None => without_debug_info.push(binary.name()),
        }
        binary.release_pages();
    }
    let paths: BTreeSet<_> = sources.iter().map(|(_, path, _)| path.display().to_string()).collect();
    match (&Vec::from_iter(paths)[..], without_debug_info.first()) {
        ([], Some(name)) => bail!(
            "no debug info has code from {file}, and {name} has no debug info; build it with -g, or name a function"
        ),
        ([], None) => bail!("no debug info has code from {file}; check the file's name"),
        ([_], _) => {}
        (paths, _) => bail!(UsageError(format!("{file} could be {}; give more of its path", paths.join(" or ")))),
    }
    let lines: BTreeSet<u64> = sources.iter().flat_map(|(.., source)| &source.lines).copied().collect();
    sources.retain(|(.., source)| source.statements.iter().any(|statement| statement.line == line));
    if sources.is_empty() {
        let nearest = lines.range(..line).next_back().into_iter().chain(lines.range(line..).find(|&&it| it != line));
        let nearest: Vec<_> = nearest.map(|line| format!("{file}:{line}")).collect();
        bail!("no statement begins at {file}:{line}, or it was optimized away; try {}", nearest.join(" or "));
    }
    let point =
        |(binary, _, source)| PointMatch { binary: Arc::clone(binary), kind: PointKind::Line(line, Arc::new(source)) };
    Ok(sources.into_iter().map(point).collect())
}
