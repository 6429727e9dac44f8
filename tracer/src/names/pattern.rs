//! Patterns: literal names, globs and regular expressions.

use anyhow::Result;
use regex::Regex;

use super::demangle::{demangle, is_mangled, legacy_hash_end, looks_like_go, split_suffix};
use super::name::{Name, NameDetail, PathSegment, find_outside_brackets, render, strip_spaces};
use super::pasted::{Pasted, frame_name};
use super::symbol::{Symbol, SymbolKind, split_version};
use super::types::same_types;
use crate::internal::error::UsageError;

/// This is longer than any demangled name, so every name can be used as a pattern.
const MAX_PATTERN_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The name in the pattern after [`strip_spaces`], or the whole of a regular expression.
    text: String,
    regex: Option<Regex>,
    /// For `name+0x1a`: the name, with its spaces in case it is a file's, and the offset.
    with_offset: Option<(String, u64)>,
    /// The hash that was given with a Rust name, which tells the instances of a generic function apart.
    hash: Option<String>,
}

/// How closely a pattern matches a function, worst first. A pattern selects only its closest matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchKind {
    Glob,
    /// The pattern ends in `()`, as people write any function, and this one has parameters.
    Overload,
    /// A literal match, except that the pattern's types omit their scopes, as they do in source code.
    Loose,
    Literal,
}

/// A function's names, ready to be compared with many patterns.
pub struct Candidate<'a> {
    pub name: &'a str,
    pub parsed: Name<'a>,
    compact: &'a str,
    symbol: &'a str,
    version: Option<&'a str>,
    is_go: bool,
}

impl Candidate<'_> {
    pub fn of_symbol<T>(symbol: &Symbol, then: impl FnOnce(&Candidate) -> T) -> T {
        let version = symbol.version.map(|version| version.name);
        Self::with(&demangle(symbol.name), symbol.name, version, symbol.kind == SymbolKind::Go, then)
    }

    /// Whether the symbol has a hash in place of the function's generic arguments, as legacy Rust symbols do.
    pub fn hides_arguments(&self) -> bool {
        legacy_hash_end(self.symbol).is_some() && self.parsed.path.last().is_some_and(|last| last.arguments.is_empty())
    }

    fn with<T>(name: &str, symbol: &str, version: Option<&str>, is_go: bool, then: impl FnOnce(&Candidate) -> T) -> T {
        let compact = &strip_spaces(name);
        let parsed = match name == symbol {
            _ if is_go => Name::go(compact),
            true => Name::native(split_suffix(compact).0),
            false => Name::native(compact),
        };
        then(&Candidate { name, parsed, compact, symbol, version, is_go })
    }
}

impl Pattern {
    pub fn new(text: &str, regex: bool) -> Result<Self> {
        let wrong = |message: String| Err(UsageError(message).into());
        if text.trim().is_empty() {
            return wrong("a pattern is empty; give a function's name, or '*' for every function".to_owned());
        }
        if text.len() > MAX_PATTERN_BYTES {
            return wrong(format!("a pattern is longer than {MAX_PATTERN_BYTES} bytes; shorten it with '*'"));
        }
        if !regex {
            let Pasted { name, offset, hash } = Pasted::parse(text);
            if frame_name(text).is_some() && matches!(name.trim(), "" | "??" | "<unknown>" | "[unknown]") {
                return wrong(
                    "this frame has no name; `funclat stacks` prints such a one as FILE+0xADDRESS".to_owned(),
                );
            }
            let (text, with_offset) = (strip_spaces(&name), offset.map(|offset| (name, offset)));
            return Ok(Self { text, regex: None, with_offset, hash });
        }
        match Regex::new(text) {
            Ok(regex) => Ok(Self { text: text.to_owned(), regex: Some(regex), with_offset: None, hash: None }),
            Err(error) => {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                wrong(format!("'{text}' is not a valid regular expression: {cause}; fix it, or drop -r to use a glob"))
            }
        }
    }

    /// Whether the pattern matches, literally or as a glob, the function with this demangled name and mangled symbol.
    pub fn matches(&self, name: &str, symbol: &str) -> bool {
        let (symbol, version) = split_version(symbol);
        let (name, version) = (split_version(name).0, version.map(|version| version.name));
        Candidate::with(name, symbol, version, looks_like_go(symbol), |it| {
            // Without the other overloads to compare, `size()` keeps its exact meaning.
            self.fit(it).is_some_and(|fit| fit != MatchKind::Overload)
        })
    }

    /// The two parts of `name+0x1a`.
    pub(crate) fn with_offset(&self) -> Option<(&str, u64)> {
        self.with_offset.as_ref().map(|(name, offset)| (name.as_str(), *offset))
    }

    pub(crate) fn has_hash(&self) -> bool {
        self.hash.is_some()
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_regex(&self) -> bool {
        self.regex.is_some()
    }

    pub(crate) fn matches_everything(&self) -> bool {
        !self.is_regex() && self.text == "*"
    }

    pub(crate) fn is_glob(&self) -> bool {
        !self.is_regex() && self.text.contains(['*', '?'])
    }

    /// The pattern read as a C, C++ or Rust name.
    pub(crate) fn parsed(&self) -> Name<'_> {
        Name::native(without_return_type(split_version(&self.text).0))
    }

    pub(crate) fn fit(&self, function: &Candidate) -> Option<MatchKind> {
        if let Some(regex) = &self.regex {
            let bare = |path| regex.is_match(&render(path, NameDetail::Bare).text);
            let fits =
                regex.is_match(function.name) || regex.is_match(function.symbol) || function.parsed.paths().any(bare);
            return fits.then_some(MatchKind::Literal);
        }
        if let Some((file, address)) = self.with_offset().filter(|_| function.symbol.contains("+0x")) {
            let file = file.rsplit_once('/').map_or(file, |(_, name)| name);
            return (function.symbol == format!("{file}+{address:#x}")).then_some(MatchKind::Literal);
        }
        if let Some((hash, end)) = self.hash.as_ref().zip(legacy_hash_end(function.symbol))
            && !function.symbol[..end - 1].ends_with(hash)
        {
            return None;
        }
        let (text, version) = split_version(&self.text);
        if version.is_some_and(|version| !function.version.is_some_and(|it| glob_matches(version.name, it))) {
            return None;
        }
        if text == function.symbol || text == function.compact || self.fits_by_segments(function, MatchKind::Literal) {
            return Some(MatchKind::Literal);
        }
        if text.contains(['(', '<']) && self.fits_by_segments(function, MatchKind::Loose) {
            return Some(MatchKind::Loose);
        }
        if text.ends_with("()") && self.fits_by_segments(function, MatchKind::Overload) {
            return Some(MatchKind::Overload);
        }
        (self.is_glob() && fits_as_glob(text, function)).then_some(MatchKind::Glob)
    }

    fn fits_by_segments(&self, function: &Candidate, kind: MatchKind) -> bool {
        // Parsing the pattern is slow, so first check that it contains the function's unqualified name.
        if !self.text.contains(function.parsed.last_base()) || self.text.contains("[clone") {
            return false;
        }
        let (mut wanted, name) = (if function.is_go { Name::go(&self.text) } else { self.parsed() }, &function.parsed);
        let loosely = kind < MatchKind::Literal;
        if let Some(last) = wanted.path.last_mut().filter(|_| kind == MatchKind::Overload) {
            last.parameters = "";
        }
        if loosely && function.hides_arguments() {
            // The symbol has no generic arguments, so ignore the pattern's here. The search checks them against debug
            // info.
            let lasts = [wanted.path.last_mut(), wanted.trait_path.last_mut()];
            lasts.into_iter().flatten().for_each(|last| last.arguments = "");
        }
        let ends_with = |path, wanted| ends_with(path, wanted, loosely);
        if !wanted.trait_path.is_empty() {
            return ends_with(&name.path, &wanted.path) && ends_with(&name.trait_path, &wanted.trait_path);
        }
        let is_rooted = self.text.starts_with("::");
        name.paths().any(|path| ends_with(path, &wanted.path) && (!is_rooted || path.len() == wanted.path.len()))
    }
}

/// Drops a leading return type, since other tools print `int max<int>(int, int)` and people paste that.
fn without_return_type(text: &str) -> &str {
    let mut head = &text[..find_outside_brackets(text, &["("])];
    if head.len() == text.len() {
        return text;
    }
    head = head.find("operator").map_or(head, |at| &head[..at]);
    let mut start = 0;
    loop {
        match find_outside_brackets(&head[start..], &[" "]) {
            space if start + space < head.len() => start += space + 1,
            _ => return &text[start..],
        }
    }
}

fn ends_with(path: &[PathSegment], wanted: &[PathSegment], loosely: bool) -> bool {
    let same_types = |wanted: &str, actual: &str| wanted.is_empty() || same_types(wanted, actual, loosely);
    let fits = |wanted: &PathSegment, actual: &PathSegment| {
        let is_string =
            wanted.base == "string" && actual.base == "basic_string" && actual.arguments.starts_with("<char,");
        (wanted.base == actual.base || is_string)
            && (!wanted.is_pointer || actual.is_pointer)
            // Go prints `[...]` for any type arguments.
            && (same_types(wanted.arguments, actual.arguments)
                || wanted.arguments == "[...]" && !actual.arguments.is_empty())
            // People write `read()` for a function whose symbol records no parameters.
            && (same_types(wanted.parameters, actual.parameters)
                || wanted.parameters == "()" && actual.parameters.is_empty())
            && (wanted.qualifiers.is_empty() || wanted.qualifiers == actual.qualifiers)
    };
    // Skip the standard library's inline namespaces, which nobody writes.
    let is_implied =
        |actual: &PathSegment, wanted: &PathSegment| matches!(actual.base, "__cxx11" | "__1") && wanted.base == "std";
    let mut path = path.iter().rev();
    let mut next_fits = |wanted| path.find(|it| !is_implied(it, wanted)).is_some_and(|actual| fits(wanted, actual));
    !wanted.is_empty() && wanted.iter().rev().all(&mut next_fits)
}

fn fits_as_glob(glob: &str, function: &Candidate) -> bool {
    // Match a mangled symbol only against a mangled glob: the symbol includes parameter types, which `*word*` must not
    // match.
    if (is_mangled(glob) || function.name == function.symbol) && glob_matches(glob, function.symbol) {
        return true;
    }
    // Only a glob with brackets is matched against parameters. Generic arguments are always included, since they name
    // closures.
    let has_brackets = glob.contains(['(', '<', '[']);
    let details = [NameDetail::Bare, NameDetail::Arguments, NameDetail::Parameters, NameDetail::Qualifiers];
    let fits = |path, &detail| {
        let rendered = render(path, detail);
        rendered.starts.iter().any(|&start| glob_matches(glob, &rendered.text[start..]))
    };
    let details = if has_brackets { &details[..] } else { &details[..2] };
    function.parsed.paths().any(|path| details.iter().any(|detail| fits(path, detail)))
        || has_brackets && glob_matches(glob, function.compact)
}

/// Only `*` and `?` are special: brackets and braces are ordinary characters in names.
fn glob_matches(glob: &str, text: &str) -> bool {
    let (mut glob, mut text) = (glob.chars(), text.chars());
    let mut after_star = None;
    loop {
        match (glob.next(), text.clone().next()) {
            (Some('*'), _) if glob.as_str().is_empty() => return true,
            (Some('*'), _) => after_star = Some((glob.clone(), text.clone())),
            (None, None) => return true,
            (Some(wanted), Some(actual)) if wanted == '?' || wanted == actual => drop(text.next()),
            _ => {
                let Some((rest, resume)) = &mut after_star else { return false };
                if resume.next().is_none() {
                    return false;
                }
                (glob, text) = (rest.clone(), resume.clone());
            }
        }
    }
}

/// Splits bcc's `LIB:PATTERN`. A `::`, or a colon inside brackets or in a line of a backtrace, is not the separator.
pub fn split_library(text: &str) -> (Option<&str>, &str) {
    if frame_name(text).is_some() {
        return (None, text);
    }
    let mut from = 0;
    loop {
        let colon = from + find_outside_brackets(&text[from..], &[":"]);
        match text[colon..].bytes().take_while(|&byte| byte == b':').count() {
            0 => return (None, text),
            // In `lib:::f`, the pattern is `::f`.
            1 | 3 if colon > 0 => return (Some(text[..colon].trim()), &text[colon + 1..]),
            colons => from = colon + colons,
        }
    }
}

/// A demangled name without parameters, generic arguments or clone suffix, and where each of its segments starts.
pub fn bare_path(name: &str) -> (String, Vec<usize>) {
    // Code with no symbol is named after its file, and the dots in a file name do not separate scopes.
    let is_unnamed = name.contains("+0x") || name.ends_with("+plt") || name.starts_with('[');
    // A span is named after its markers or its two points.
    if is_unnamed || name.contains(" → ") || name.strip_prefix("usdt:").is_some_and(|rest| !rest.starts_with(':')) {
        return (name.to_owned(), vec![0]);
    }
    // A C function's clone keeps its suffix, since nothing else tells it from the original.
    let compact = strip_spaces(name);
    let is_go = !name.contains("::") && !name.contains(" [") && looks_like_go(name);
    let parsed = if is_go { Name::go(&compact) } else { Name::native(&compact) };
    let rendered = render(&parsed.path, NameDetail::Bare);
    if rendered.text.is_empty() { (name.to_owned(), vec![0]) } else { (rendered.text, rendered.starts) }
}

/// A name without parameters, generic arguments or clone suffix. Control characters in it are not escaped.
pub fn bare_name(name: &str) -> String {
    bare_path(name).0
}
