//! Matches all patterns in one pass over each file's symbols.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::Term;
use super::prefilter::Prefilter;
use crate::internal::binary::Binary;
use crate::internal::names::{Candidate, MatchKind, Pattern, Symbol, SymbolKind, demangle, same_types, strip_spaces};

/// The symbols that one term matched. Each `usize` is an index into the list of searched files.
#[derive(Default)]
pub struct Hits<'a> {
    pub best: Option<MatchKind>,
    pub symbols: Vec<(usize, Symbol<'a>)>,
    /// Functions that do not match, but contain the pattern's text.
    pub containing: FxHashSet<(usize, u64)>,
}

pub fn scan<'a>(terms: &[Term], files: &[&'a Arc<Binary>]) -> Result<Vec<Hits<'a>>> {
    let prefilter = Prefilter::new(terms.iter().map(|term| &term.pattern))?;
    let wider: Vec<_> = terms.iter().map(|term| Pattern::new(&term.wider_glob()?, false).ok()).collect();
    let mut all_hits: Vec<Hits> = terms.iter().map(|_| Hits::default()).collect();
    for (file, binary) in files.iter().enumerate() {
        let applies: Vec<bool> = terms.iter().map(|term| term.address.is_none() && term.applies_to(binary)).collect();
        let visit = |symbol: Symbol<'a>| {
            let mut possible = prefilter.possible(symbol.name);
            possible.retain(|&term| applies[term]);
            for term in possible.extract_if(.., |term| terms[*term].pattern.matches_everything()) {
                all_hits[term].add(MatchKind::Glob, file, symbol, &terms[term].pattern);
            }
            if possible.is_empty() {
                return;
            }
            Candidate::of_symbol(&symbol, |candidate| {
                for term in possible {
                    if let Some(fit) = terms[term].pattern.fit(candidate) {
                        all_hits[term].add(fit, file, symbol, &terms[term].pattern);
                    } else if wider[term].as_ref().is_some_and(|glob| glob.fit(candidate).is_some())
                        && symbol.kind != SymbolKind::Label
                        && !symbol.is_fragment()
                    {
                        all_hits[term].containing.insert((file, symbol.address));
                    }
                }
            });
        };
        if applies.contains(&true) {
            binary.for_each_symbol(|_| true, visit);
        }
        binary.release_pages();
    }
    for (term, hits) in terms.iter().zip(&mut all_hits) {
        hits.keep_one_overload(&term.pattern);
        hits.keep_one_instance(&term.pattern, files);
    }
    Ok(all_hits)
}

impl<'a> Hits<'a> {
    fn add(&mut self, fit: MatchKind, file: usize, symbol: Symbol<'a>, pattern: &Pattern) {
        // A label is never traced. Keep it only if it was asked for by name, so that the user is told why.
        if symbol.kind == SymbolKind::Label && pattern.text() != symbol.name {
            return;
        }
        if Some(fit) > self.best {
            (self.best, self.symbols) = (Some(fit), Vec::new());
        }
        if Some(fit) == self.best {
            self.symbols.push((file, symbol));
        }
    }

    /// `get()` selects `get() const` too, unless the class has both.
    fn keep_one_overload(&mut self, pattern: &Pattern) {
        if self.best >= Some(MatchKind::Loose) && !pattern.is_regex() && pattern.text().ends_with(')') {
            let names: FxHashSet<String> = self.symbols.iter().map(|(_, symbol)| demangle(symbol.name)).collect();
            let has_non_const_overload =
                |name: String| name.rsplit_once(") const").is_some_and(|it| names.contains(&format!("{})", it.0)));
            self.symbols.retain(|(_, symbol)| !has_non_const_overload(demangle(symbol.name)));
        }
    }

    /// Narrows `apply::<u32>` to one instance with the help of debug info, since legacy Rust symbols omit the
    /// arguments.
    fn keep_one_instance(&mut self, pattern: &Pattern, files: &[&Arc<Binary>]) {
        let parsed = pattern.parsed();
        let wanted = parsed.path.last().map_or("", |last| last.arguments);
        if self.best != Some(MatchKind::Loose) || wanted.is_empty() {
            return;
        }
        for (index, binary) in files.iter().enumerate() {
            let hiding = self.symbols.iter().filter(|(file, symbol)| {
                *file == index && Candidate::of_symbol(symbol, |candidate| candidate.hides_arguments())
            });
            let mut others: FxHashSet<u64> = hiding.map(|(_, symbol)| symbol.address).collect();
            for (address, arguments) in binary.generic_arguments(&others) {
                if same_types(wanted, &strip_spaces(&arguments), true) {
                    others.remove(&address);
                }
            }
            self.symbols.retain(|(file, symbol)| *file != index || !others.contains(&symbol.address));
        }
    }
}
