//! Runs a search: resolves a query's files, and finds the functions that its patterns select.

mod address;
mod futures;
mod ifunc;
mod inlined;
mod matches;
mod no_match;
mod prefilter;
mod scan;
mod starts;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;

pub(crate) use self::futures::{AsyncFunction, AsyncMatch, is_poll_function, is_resumed_panic};
pub(crate) use self::inlined::{InlinedIndex, InlinedMatch};
use self::matches::AddressNames;
pub use self::matches::{Match, functions_named};
use self::scan::{Hits, scan};
use super::Query;
use super::locate::{Locator, as_typed};
use crate::internal::binary::{Binary, while_intact};
use crate::internal::error::UsageError;
use crate::internal::names::{Candidate, MatchKind, Pattern, Skipped, Symbol, SymbolKind, is_mangled, split_library};
use crate::internal::values::InlinedFunction;

pub const MAX_FUNCTIONS: usize = 50_000;

#[derive(Debug, Default)]
pub struct Found {
    /// One entry for each inode. Empty only if every match is in `skipped`.
    pub files: Vec<FileMatches>,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct FileMatches {
    pub binary: Arc<Binary>,
    /// Sorted by address.
    pub functions: Vec<Match>,
}

/// A pattern, and the files that it applies to.
pub struct Term<'a> {
    library: Option<&'a str>,
    text: &'a str,
    pub pattern: Pattern,
    files: Vec<Arc<Binary>>,
    /// For `FILE+0xADDRESS`: where the function starts, in each of the files.
    address: Option<u64>,
}

/// For which patterns inlined functions are searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InlinedScope {
    None,
    /// Those that match no symbol. The others then need no debug info.
    Unmatched,
    All,
}

/// What a search finds that is not timed by its symbol.
#[derive(Default)]
pub(crate) struct OtherMatches {
    pub inlined: Vec<InlinedMatch>,
    pub futures: Vec<AsyncMatch>,
}

pub fn search(query: &Query) -> Result<Found> {
    Ok(search_with_inlined(query, InlinedScope::None)?.0)
}

/// The inlined functions of one file that the query's patterns select. With `stop`, their instances are only counted.
pub(crate) fn inlined_in(binary: &Arc<Binary>, query: &Query, stop: Option<&AtomicBool>) -> Vec<InlinedFunction> {
    // Thousands of patterns take tens of megabytes to prepare.
    if !binary.has_dwarf() {
        return Vec::new();
    }
    let [terms, excluded] =
        [&query.patterns, &query.exclude].map(|texts| parse_terms(texts, query).unwrap_or_default());
    let mut found = inlined::find(binary, &terms.iter().map(|term| &term.pattern).collect::<Vec<_>>(), stop);
    found.retain(|function| !excluded.iter().any(|term| inlined::matches(binary, function, &term.pattern)));
    found
}

pub(crate) fn search_with_inlined(query: &Query, scope: InlinedScope) -> Result<(Found, OtherMatches)> {
    ensure!(!query.patterns.is_empty(), UsageError("name a function to trace, or '*' for every function".to_owned()));
    let (mut terms, mut excluded) = (parse_terms(&query.patterns, query)?, parse_terms(&query.exclude, query)?);
    let mut locator = Locator::new(query)?;
    for term in &mut terms {
        if let Some(files) = address::files(term, &mut locator)? {
            (term.files, term.address) = (files, term.pattern.with_offset().map(|(_, address)| address));
        }
    }
    let by_name = terms.iter_mut().filter(|term| term.address.is_none());
    for term in by_name.chain(excluded.iter_mut().filter(|term| term.library.is_some())) {
        term.files = match term.library {
            Some(library) => locator.find(as_typed(Path::new(library)).as_os_str())?,
            None => locator.default_files()?,
        };
    }
    let mut seen = FxHashSet::default();
    let files: Vec<_> = terms.iter().flat_map(|term| &term.files).filter(|it| seen.insert(it.identity())).collect();
    for term in excluded.iter_mut().filter(|term| term.library.is_none()) {
        term.files = files.iter().copied().cloned().collect();
    }

    let read: Vec<&Binary> = files.iter().map(|binary| &***binary).collect();
    while_intact(&read, || select(query, &terms, &excluded, &files, locator.notes, scope))?
}

fn select(
    query: &Query,
    terms: &[Term],
    excluded: &[Term],
    files: &[&Arc<Binary>],
    notes: Vec<String>,
    scope: InlinedScope,
) -> Result<(Found, OtherMatches)> {
    let mut found = Found { notes, ..Found::default() };
    let mut matched = vec![Vec::new(); files.len()];
    let mut all_hits = scan(terms, files)?;
    let mut futures = futures::find(terms, &mut all_hits, files, scope);
    let is_unmatched =
        |term: &Term, hits: &Hits| hits.symbols.is_empty() && !futures.iter().any(|it| it.is_selected_by(term));
    let is_searched =
        |term, hits| scope == InlinedScope::All || scope == InlinedScope::Unmatched && is_unmatched(term, hits);
    let by_name = || terms.iter().zip(&all_hits).filter(|(term, _)| term.address.is_none());
    let searched: Vec<_> = by_name().filter(|(term, hits)| is_searched(term, hits)).map(|(term, _)| term).collect();
    let mut inlined = inlined::of_terms(&searched, files);
    inlined.retain(|found| !futures.iter().any(|it| it.is_made_by(&found.binary, &found.function)));
    for (term, hits) in by_name() {
        if is_unmatched(term, hits) && !inlined.iter().any(|found| inlined::is_selected(found, term)) {
            let advice = futures::build_advice(&term.files).map(|advice| format!("\n  {advice}")).unwrap_or_default();
            bail!(no_match::explain(term, query, scope) + &advice);
        }
        hits.symbols.iter().for_each(|&(file, symbol)| matched[file].push(symbol));
        found.notes.extend(term.note_on_offset());
    }
    let mut by_address: Vec<_> =
        files.iter().zip(matched).map(|(binary, matched)| group(binary, matched, terms)).collect();
    for (term, hits) in terms.iter().zip(all_hits).filter(|(_, hits)| hits.best == Some(MatchKind::Literal)) {
        let others = hits.containing.iter().filter(|(file, address)| !by_address[*file].contains_key(address)).count();
        found.notes.extend(term.note_on_others(others));
    }
    for term in excluded {
        let left_out = inlined.extract_if(.., |found| inlined::is_selected(found, term)).count()
            + futures.extract_if(.., |found| found.is_selected_by(term)).count();
        if !term.exclude_from(files, &mut by_address) && left_out == 0 {
            found.notes.push(format!("--exclude '{}' leaves nothing out", term.text));
        }
    }
    let is_any_left = inlined.len() + futures.len() > 0 || by_address.iter().any(|by_address| !by_address.is_empty());
    ensure!(is_any_left, "--exclude leaves out every match; narrow it");

    for (binary, by_address) in files.iter().zip(&mut by_address) {
        by_address.retain(|_, entry| {
            entry.skip_reason(binary).map(|reason| found.skipped.push(entry.skipped(reason))).is_none()
        });
    }
    let count = by_address.iter().map(NamesByAddress::len).sum::<usize>() + inlined.len() + futures.len();
    ensure!(
        count <= MAX_FUNCTIONS,
        "{count} functions match, and the limit is {MAX_FUNCTIONS}; narrow the pattern or add --exclude"
    );
    for (&binary, by_address) in files.iter().zip(by_address) {
        found.notes.extend_from_slice(binary.debug_file_refusals());
        let mut functions: Vec<_> =
            by_address.into_iter().filter_map(|(at, entry)| entry.to_match(binary, at)).collect();
        matches::distinguish(binary, &mut functions);
        binary.release_pages();
        if !functions.is_empty() {
            found.notes.extend(binary.copy_up_warning());
            found.files.push(FileMatches { binary: binary.clone(), functions });
        }
    }
    found.notes.extend(futures::notes_on_polls(&inlined));
    Ok((found, OtherMatches { inlined, futures }))
}

type NamesByAddress<'a> = std::collections::BTreeMap<u64, AddressNames<'a>>;

/// The functions of one file: those of the matched symbols, and those whose addresses the terms give.
fn group<'a>(binary: &'a Binary, mut matched: Vec<Symbol<'a>>, terms: &[Term]) -> NamesByAddress<'a> {
    let addresses: Vec<u64> =
        terms.iter().filter_map(|term| term.address.filter(|_| term.applies_to(binary))).collect();
    if !addresses.is_empty() {
        let is_function = |symbol: &Symbol| symbol.kind != SymbolKind::Label;
        binary.for_each_symbol(|at| addresses.contains(&at), |it| matched.extend(Some(it).filter(is_function)));
    }
    let mut by_address = matches::group(binary, matched);
    for at in addresses {
        by_address.entry(at).or_default().unnamed = address::name(binary, at);
    }
    by_address
}

fn parse_terms<'a>(texts: &'a [String], query: &Query) -> Result<Vec<Term<'a>>> {
    let term = |text: &'a String| {
        let (library, name) = split_library(text);
        let is_line = |word: &str| word.split(':').all(|number| number.parse::<u32>().is_ok());
        if let Some((file, line)) = library.zip(name.split_whitespace().next().filter(|word| is_line(word)))
            && !query.regex
        {
            let (file, line) = (file.trim_start_matches("at "), line.split(':').next().unwrap_or(line));
            bail!(UsageError(format!(
                "{file}:{line} is a source line; give the name of its function, or time from it with --from and --to"
            )));
        }
        let text = name;
        Ok(Term { library, text, pattern: Pattern::new(text, query.regex)?, files: Vec::new(), address: None })
    };
    texts.iter().map(term).collect()
}

impl Term<'_> {
    pub fn applies_to(&self, binary: &Binary) -> bool {
        self.files.iter().any(|file| file.identity() == binary.identity())
    }

    /// For a plain name, the glob `*NAME*`, which selects every function that contains the name.
    pub fn wider_glob(&self) -> Option<String> {
        let name = self.plain_name();
        let is_plain = !self.pattern.is_regex() && !name.contains(['*', '?', '(', '<', '@']);
        (is_plain && !is_mangled(name) && !self.pattern.has_hash()).then(|| format!("*{name}*"))
    }

    /// `Write()` selects only the overloads without parameters if there are any, so the others deserve a note.
    fn plain_name(&self) -> &str {
        let text = self.pattern.text();
        text.strip_suffix("()").filter(|name| !name.ends_with("operator")).unwrap_or(text)
    }

    fn note_on_offset(&self) -> Option<String> {
        let (name, offset) = self.pattern.with_offset()?;
        Some(format!("+{offset:#x} is ignored: '{name}' is probed as a whole function"))
    }

    fn note_on_others(&self, count: usize) -> Option<String> {
        let glob = self.wider_glob().filter(|_| count > 0)?;
        let library = self.library.map(|library| format!("{library}:")).unwrap_or_default();
        let (contain, them) = if count == 1 { ("function contains", "it") } else { ("functions contain", "them") };
        Some(format!("{count} other {contain} '{}'; use '{library}{glob}' to include {them}", self.plain_name()))
    }

    /// Removes each address with a name that this term matches. Returns whether there was any.
    fn exclude_from(&self, files: &[&Arc<Binary>], by_address: &mut [NamesByAddress]) -> bool {
        let mut fits = Vec::new();
        for (file, by_address) in by_address.iter().enumerate().filter(|(file, _)| self.applies_to(files[*file])) {
            for (&address, entry) in by_address {
                let fit = entry.symbols().filter_map(|symbol| Candidate::of_symbol(symbol, |it| self.pattern.fit(it)));
                let is_unnamed_match = entry.unnamed.as_ref().is_some_and(|name| self.pattern.matches(name, name));
                let fit = fit.chain(is_unnamed_match.then_some(MatchKind::Literal));
                fits.extend(fit.max().map(|fit| (fit, file, address)));
            }
        }
        let best = fits.iter().map(|&(fit, ..)| fit).max();
        for (_, file, address) in fits.into_iter().filter(|&(fit, ..)| Some(fit) == best) {
            by_address[file].remove(&address);
        }
        best.is_some()
    }
}
