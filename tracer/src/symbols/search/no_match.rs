//! Why a pattern matched nothing, and what to try instead.

use std::collections::BTreeSet;
use std::sync::Arc;

use object::elf::{STT_OBJECT, STT_TLS};

use super::prefilter::Prefilter;
use super::{InlinedScope, Term};
use crate::internal::binary::{Binary, SymbolTable, is_defined};
use crate::internal::names::{
    Candidate, MatchKind, Name, NameDetail, Pattern, Symbol, SymbolKind, demangle, is_word, looks_like_go, render,
};
use crate::internal::symbols::Query;
use crate::internal::symbols::loader::{script_interpreter, with_libraries};

const MAX_LISTED: usize = 5;
const SHORT_WORD: usize = 5;
const MAX_NAME_CHARACTERS: usize = 160;

/// The reasons come likeliest first.
pub fn explain(term: &Term, query: &Query, scope: InlinedScope) -> String {
    let (text, pattern, files) = (term.text.trim(), &term.pattern, &term.files[..]);
    // With only a process or a command, the user has the program in mind, and not each library that it loads.
    let is_meant =
        |file: &Arc<Binary>| term.library.is_some() || !query.files.is_empty() || !file.name().contains(".so");
    let (meant, libraries): (Vec<_>, Vec<_>) = files.iter().cloned().partition(is_meant);
    let word = own_name(pattern);
    let mut reasons: Vec<String> = files.iter().filter_map(|file| imported(pattern, file, files)).take(1).collect();
    reasons.extend(files.iter().filter(|_| scope == InlinedScope::None).filter_map(|file| inlined(pattern, file)));
    reasons.extend(files.iter().find_map(|file| variable(text, file)));
    if reasons.is_empty() {
        reasons.extend(files.iter().find_map(|file| in_linked_library(pattern, file, files)));
    }
    let is_explained = !reasons.is_empty();
    let similar = SimilarNames::to(pattern, &word, files);
    let has_same_name = similar.near.first().is_some_and(|(edits, ..)| *edits == 0);
    if has_same_name && pattern.has_hash() {
        reasons.push("the hash is not that of this build's function; leave it out, with its `::h`".to_owned());
    }
    if let Some(mistake) = mistake(text, pattern, query).filter(|_| !is_explained) {
        reasons.push(mistake);
        reasons.extend(similar.reasons(&word));
    } else if is_explained || has_same_name {
        reasons.extend(similar.reasons(&word).filter(|_| has_same_name));
    } else {
        let mut guesses = [similar.reasons(&word).collect(), Vec::from_iter(stripped(&meant))];
        // A slip of one letter is likelier than a function that was stripped; a looser likeness is not.
        if !similar.has_typo(&word) {
            guesses.reverse();
        }
        reasons.extend(guesses.into_iter().flatten());
        reasons.extend(elsewhere(&meant, &libraries, term, query));
    }
    reasons.extend(files.iter().flat_map(|file| file.debug_file_refusals()).cloned());
    if reasons.is_empty() {
        reasons.push("no name is like it; if it was inlined, it takes debug info to time it: build with -g".to_owned());
        reasons.push("`funclat list` with the pattern '*' shows every function".to_owned());
    }
    let names = |files: &[Arc<Binary>]| list(files.iter().map(|file| file.name().to_owned()), ", ");
    let place = match (&meant[..], &libraries[..]) {
        ([], all) | (all, []) => names(all),
        (_, [library]) => format!("{} or {}", names(&meant), library.name()),
        _ => format!("{} or the {} libraries that it loads", names(&meant), libraries.len()),
    };
    format!("no function matches '{text}' in {place}\n  {}", reasons.join("\n  "))
}

/// The word of the pattern that is most likely the function's unqualified name.
fn own_name(pattern: &Pattern) -> String {
    // In a line of a Go panic, the name ends where the values of the parameters begin.
    let text = pattern.text();
    let parsed = if text.contains('.') && !text.contains("::") && looks_like_go(text) {
        Name::go(text)
    } else {
        pattern.parsed()
    };
    let longest = || words(pattern.text()).max_by_key(|word| word.len());
    let is_plain = !pattern.is_regex() && !parsed.last_base().contains(['*', '?']);
    words(parsed.last_base()).last().filter(|_| is_plain).or_else(longest).unwrap_or_default().to_owned()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it| !is_word(it)).filter(|word| !word.is_empty())
}

fn list(items: impl Iterator<Item = String>, separator: &str) -> String {
    let items: Vec<String> = items.collect();
    let shorten = |item: &String| match item.char_indices().nth(MAX_NAME_CHARACTERS) {
        Some((end, _)) => format!("{}...", &item[..end]),
        None => item.clone(),
    };
    let shown = items.iter().take(MAX_LISTED).map(|item| shorten(item).replace(char::is_control, "?"));
    let more = items.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    shown.chain(more).collect::<Vec<_>>().join(separator)
}

fn imported(pattern: &Pattern, file: &Arc<Binary>, searched: &[Arc<Binary>]) -> Option<String> {
    let symbol = SymbolTable::dynamic(&file.elf).imports().find(|symbol| pattern.matches(&demangle(symbol), symbol))?;
    let defines = |library: &Arc<Binary>| {
        let table = SymbolTable::dynamic(&library.elf);
        table.entries.iter().any(|entry| is_defined(entry) && table.is_named(entry, symbol))
    };
    let name = list([demangle(symbol)].into_iter(), "");
    let is_searched = |library: &Arc<Binary>| searched.iter().any(|it| it.identity() == library.identity());
    Some(match with_libraries(file.clone()).into_iter().find(defines) {
        Some(library) if is_searched(&library) => return None,
        Some(library) => {
            let path = library.path().display();
            format!("{} only imports {name}; {} defines it: use -x {path}", file.name(), library.name())
        }
        None => format!("{} only imports {name}; name the file that defines it with -x, or use -p", file.name()),
    })
}

/// Looks in the libraries that `file` links. A virtual function, or one that only its library calls, is not among the
/// file's imports.
fn in_linked_library(pattern: &Pattern, file: &Arc<Binary>, searched: &[Arc<Binary>]) -> Option<String> {
    let prefilter = Prefilter::new([pattern].into_iter()).ok()?;
    let defines = |library: &Arc<Binary>| {
        let mut fits = false;
        let mut consider = |symbol: Symbol| {
            fits = fits
                || !prefilter.possible(symbol.name).is_empty()
                    && Candidate::of_symbol(&symbol, |candidate| pattern.fit(candidate)) > Some(MatchKind::Glob);
        };
        if searched.iter().all(|it| it.identity() != library.identity()) {
            library.for_each_symbol(|_| true, &mut consider);
        }
        fits
    };
    let library = with_libraries(file.clone()).into_iter().find(defines)?;
    Some(format!("{} links {}, which has it: use -x {}", file.name(), library.name(), library.path().display()))
}

/// This is met only where a pattern must select a function's entry or return.
fn inlined(pattern: &Pattern, file: &Binary) -> Option<String> {
    let functions = super::inlined::find(file, &[pattern], None);
    let instances = functions.iter().flat_map(|function| &function.instances);
    let hosts: BTreeSet<_> =
        instances.filter_map(|it| Some(demangle(file.symbol_covering(it.host.address)?.name))).collect();
    (!hosts.is_empty()).then(|| {
        let (name, hosts) = (file.name(), list(hosts.into_iter(), ", "));
        format!(
            "it was inlined everywhere in {name}, into {hosts}; trace it alone, or give one of its lines as FILE:LINE"
        )
    })
}

fn variable(text: &str, file: &Binary) -> Option<String> {
    let has_it = |table: SymbolTable| {
        table.entries.iter().any(|entry| matches!(entry.st_type(), STT_OBJECT | STT_TLS) && table.is_named(entry, text))
    };
    file.tables().into_iter().any(has_it).then(|| format!("in {} it is a variable, not a function", file.name()))
}

#[derive(Default)]
struct SimilarNames {
    /// Functions with the same name in another scope or with other parameters, and likely typos. Sorted by the edit
    /// distance of the unqualified name, and then by how many of the pattern's words are missing.
    near: BTreeSet<(usize, usize, String)>,
    /// Names that contain the word, shortest first.
    containing: BTreeSet<(usize, String)>,
}

impl SimilarNames {
    fn to(pattern: &Pattern, word: &str, files: &[Arc<Binary>]) -> Self {
        let lower_word = word.to_lowercase();
        let allowed_edits = (word.len() / 4).clamp(1, 3);
        let lacking = |name: &str| words(pattern.text()).filter(|&typed| words(name).all(|it| it != typed)).count();
        let mut similar = Self::default();
        let mut consider = |candidate: &Candidate| {
            let own = candidate.parsed.last_base();
            let bare = render(&candidate.parsed.path, NameDetail::Bare).text;
            if own == word {
                similar.near.insert((0, lacking(candidate.name), candidate.name.to_owned()));
            } else if bare.contains(word) {
                similar.containing.insert((bare.len(), bare));
            } else if own.len().abs_diff(word.len()) <= allowed_edits && word.len() <= MAX_NAME_CHARACTERS {
                let edits = strsim::osa_distance(&own.to_lowercase(), &lower_word);
                similar.near.extend((edits <= allowed_edits).then(|| (1 + edits, lacking(&bare), bare)));
            }
        };
        for file in files.iter().filter(|_| !word.is_empty()) {
            let visit = |symbol: Symbol| {
                if symbol.kind != SymbolKind::Label && !symbol.is_fragment() {
                    Candidate::of_symbol(&symbol, &mut consider);
                }
            };
            file.for_each_symbol(|_| true, visit);
        }
        similar
    }

    /// Whether a name differs only in letter case or by one edit. Most short words are that near to some name.
    fn has_typo(&self, word: &str) -> bool {
        self.near.first().is_some_and(|&(edits, ..)| edits == 1 || edits == 2 && word.len() > SHORT_WORD)
    }

    fn reasons(&self, word: &str) -> impl Iterator<Item = String> {
        let near = list(self.near.iter().map(|(.., name)| name.clone()), "\n    ");
        let containing = list(self.containing.iter().map(|(_, name)| name.clone()), "\n    ");
        let headed = [
            ("near names".to_owned(), near),
            (format!("names that contain '{word}', which '*{word}*' selects"), containing),
        ];
        headed.into_iter().filter(|(_, names)| !names.is_empty()).map(|(head, names)| format!("{head}:\n    {names}"))
    }
}

fn stripped(files: &[Arc<Binary>]) -> Option<String> {
    let stripped: Vec<_> = files.iter().filter(|file| file.is_stripped() && file.go().is_none()).collect();
    let first = stripped.first()?;
    let names = list(stripped.iter().map(|file| file.name().to_owned()), ", ");
    let verb = if stripped.len() == 1 { "is" } else { "are" };
    let tried: String = first.debug_file_search_path().iter().map(|path| format!("\n    {path}")).collect();
    let looked = match tried.is_empty() {
        true => "has no build id or debug link to find a debug file by".to_owned(),
        false => format!("has no debug file at:{tried}"),
    };
    Some(format!(
        "{names} {verb} stripped, so only exported functions have names; install the debug symbols, or give \
         --debug-dir or DEBUGINFOD_URLS\n  {} {looked}",
        first.name()
    ))
}

/// What is wrong with a command line that does not say what the user meant.
fn mistake(text: &str, pattern: &Pattern, query: &Query) -> Option<String> {
    let searches_command = query.files.is_empty().then_some(query.command.as_deref()).flatten();
    let name = pattern.text();
    let is_regex = name.contains(['|', '$', '\\', '^']) || name.contains(".*");
    if !pattern.is_regex() && is_regex {
        Some("if the pattern is a regular expression, add -r".to_owned())
    } else if text.starts_with("0x") {
        Some("an address needs its file, as in FILE+0xADDRESS; `funclat stacks` prints them so".to_owned())
    } else {
        let script = searches_command.filter(|command| script_interpreter(command).is_some())?;
        Some(format!("{} is a script, so its interpreter was searched; name the program with -x", script.display()))
    }
}

/// Where else the function may be, when the user has named a process or a command and no file.
fn elsewhere(programs: &[Arc<Binary>], libraries: &[Arc<Binary>], term: &Term, query: &Query) -> Vec<String> {
    let mut places = Vec::new();
    if term.library.is_some() || !query.files.is_empty() {
        return places;
    }
    if programs.iter().any(|program| !program.is_stripped() && !program.has_dwarf()) {
        places.push("if it was inlined, it takes debug info to time it: build with -g".to_owned());
    }
    places
        .push("if it is in a library that is loaded later, or in a program that is started later, add -x FILE".into());
    if libraries.iter().any(|library| library.is_stripped()) {
        places.push("if it is private to a stripped library, -x LIBRARY says where its debug file belongs".to_owned());
    }
    places
}
