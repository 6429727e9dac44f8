//! Finds the inlined functions that a term selects.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use super::Term;
use super::prefilter::Prefilter;
use crate::internal::binary::Binary;
use crate::internal::names::{
    Candidate, MatchKind, Pattern, Symbol, SymbolKind, bare_name, demangle, is_mangled, is_word, looks_like_go,
    without_suffix,
};
use crate::internal::values::{InlinedFunction, InlinedSearch};

/// With more words than this, looking for each among the strings takes as long as the search that it could save.
const FEW_WORDS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct InlinedMatch {
    pub binary: Arc<Binary>,
    pub function: Arc<InlinedFunction>,
}

/// Inlined functions by name. A generic function can have thousands of symbols, and as many inlined forms.
#[derive(Default)]
pub(crate) struct InlinedIndex<'a> {
    by_name: FxHashMap<&'a str, Vec<&'a InlinedFunction>>,
    /// Those without a linkage name, whose parameters the debug info does not spell out.
    by_bare_name: FxHashMap<String, Vec<&'a InlinedFunction>>,
}

impl<'a> InlinedIndex<'a> {
    pub fn new(functions: &'a [InlinedFunction]) -> Self {
        let mut index = Self::default();
        for function in functions {
            index.by_name.entry(&function.name).or_default().push(function);
            if !is_mangled(&function.symbol) {
                index.by_bare_name.entry(bare_name(&function.name)).or_default().push(function);
            }
        }
        index
    }

    /// The inlined forms of the function that has this symbol, or of which it is a clone.
    pub fn of_symbol(&self, symbol: &str) -> Vec<&'a InlinedFunction> {
        let name = demangle(if looks_like_go(symbol) { symbol } else { without_suffix(symbol) });
        let alike = self.by_bare_name.get(&bare_name(&name)).filter(|_| is_mangled(symbol));
        let alike = alike.into_iter().flatten().filter(|function| function.name != name);
        self.by_name.get(&*name).into_iter().flatten().chain(alike).copied().collect()
    }
}

/// The inlined functions of one file that any of the `patterns` selects.
pub fn find(binary: &Binary, patterns: &[&Pattern], in_background: Option<&AtomicBool>) -> Vec<InlinedFunction> {
    let words: Option<Vec<String>> = patterns.iter().map(|pattern| own_word(pattern)).collect();
    let Ok(prefilter) = Prefilter::new(patterns.iter().copied()) else { return Vec::new() };
    if words.as_ref().is_some_and(|words| words.len() <= FEW_WORDS && !words.iter().any(|it| binary.may_describe(it))) {
        return Vec::new();
    }
    let is_go = binary.is_go();
    let may_want = |name: &str| words.as_ref().is_none_or(|words| words.iter().any(|word| name.contains(word)));
    let wants = |text: &str| prefilter.possible(text).into_iter().any(|at| fit(patterns[at], text, is_go).is_some());
    let mut found = InlinedSearch { may_want: &may_want, wants: &wants, in_background }.run(binary);
    let fits = |pattern: &Pattern| found.iter().map(|function| fit_of(function, pattern, is_go)).collect::<Vec<_>>();
    let mut are_kept = vec![false; found.len()];
    for fits in patterns.iter().map(|pattern| fits(pattern)) {
        let best = fits.iter().copied().max().flatten();
        are_kept.iter_mut().zip(fits).for_each(|(is_kept, fit)| *is_kept |= fit.is_some() && fit == best);
    }
    let mut are_kept = are_kept.into_iter();
    found.retain(|_| are_kept.next() == Some(true));
    found
}

pub fn of_terms(terms: &[&Term], files: &[&Arc<Binary>]) -> Vec<InlinedMatch> {
    let mut found = Vec::new();
    for &binary in files {
        let patterns: Vec<_> = terms.iter().filter(|term| term.applies_to(binary)).map(|term| &term.pattern).collect();
        let functions = find(binary, &patterns, None).into_iter();
        found.extend(functions.map(|function| InlinedMatch { binary: Arc::clone(binary), function: function.into() }));
    }
    found
}

pub fn is_selected(found: &InlinedMatch, term: &Term) -> bool {
    term.applies_to(&found.binary) && matches(&found.binary, &found.function, &term.pattern)
}

pub fn matches(binary: &Binary, function: &InlinedFunction, pattern: &Pattern) -> bool {
    fit_of(function, pattern, binary.is_go()).is_some()
}

fn fit_of(function: &InlinedFunction, pattern: &Pattern, is_go: bool) -> Option<MatchKind> {
    fit(pattern, if is_mangled(&function.symbol) { &function.symbol } else { &function.name }, is_go)
}

/// `text` is a symbol, or a qualified name.
pub fn fit(pattern: &Pattern, text: &str, is_go: bool) -> Option<MatchKind> {
    let kind = if is_go && looks_like_go(text) { SymbolKind::Go } else { SymbolKind::Function };
    let symbol = Symbol { name: text, version: None, address: 0, size: 0, kind, is_local: true };
    Candidate::of_symbol(&symbol, |candidate| pattern.fit(candidate))
}

/// A word that is in the unqualified name of every function that the pattern selects, if there is one.
pub fn own_word(pattern: &Pattern) -> Option<String> {
    let parsed = pattern.parsed();
    let is_plain = !pattern.is_regex() && !is_mangled(pattern.text()) && !parsed.last_base().contains(['*', '?', '{']);
    let word = parsed.last_base().split(|it| !is_word(it)).rfind(|word| !word.is_empty());
    word.filter(|_| is_plain && !parsed.last_base().starts_with("operator")).map(str::to_owned)
}
