//! Any pattern gives a result or an error, never a panic or a hang, and every function is found by its own name.

use fastrand::Rng;
use funclat_tests::{Compiler, Sandbox, for_seeds};

use super::prefilter::Prefilter;
use super::{Query, search};
use crate::internal::binary::Binary;
use crate::internal::names::{Candidate, Pattern, bare_path, demangle, split_library};

const PIECES: &str = "Get|store|Table|::|:|<|>|(|)|[|]|{|}|*|?|,| |.|/|@|@@|&|-|->|~|const |operator|impl | as | for \
    |_ZN|_R|17h|5store|E|.cold|[clone |[abi:|é|世|\\|\0|\n|std::string|size_t|(*|$|^|+\
    |+0x|+0x1100|libversions.so.2|#1 |12: |0x1f| in | (/|[0x1]|::h0123456789abcdef|$LT$|[...]|created by ";

fn odd_text(random: &mut Rng) -> String {
    let pieces: Vec<&str> = PIECES.split('|').collect();
    (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn any_pattern_can_be_tried_on_any_name() {
    for_seeds(20_000, |random| {
        let (text, symbol) = (odd_text(random), odd_text(random));
        let name = demangle(&symbol);
        let (bare, starts) = bare_path(&name);
        assert!(starts.iter().all(|&start| bare.is_char_boundary(start)), "{name:?}");
        if let Ok(pattern) = Pattern::new(&text, random.u8(..50) == 0) {
            pattern.matches(&name, &symbol);
            pattern.matches(&text, &symbol);
            pattern.matches(&text, &text);
        }
    });
}

#[test]
fn any_pattern_finds_functions_or_says_why_not() {
    let sandbox = Sandbox::with("names/versions.c");
    for_seeds(1_000, move |random| {
        let (regex, patterns) = (random.bool(), vec![odd_text(random)]);
        let query = Query { regex, patterns, files: vec![sandbox.path("libversions.so.2").into()], ..Query::default() };
        match search(&query) {
            Ok(found) => assert!(found.files.len() + found.skipped.len() > 0, "{query:?}"),
            Err(error) => assert!(error.to_string().contains([';', '\n']), "no next step in: {error}"),
        }
    });
}

/// The prefilter only saves time, so it must pass every symbol that matches.
#[test]
fn every_function_of_real_files_is_selected_by_its_own_names() {
    let sandbox = Sandbox::with("names/server.go");
    sandbox.build("names/engine.rs", Compiler::Gcc, "");
    for path in [funclat_tests::system_library("libstdc++.so.6"), sandbox.path("lib.so"), sandbox.path("server")] {
        let mut missed = Vec::new();
        let check = |symbol| {
            Candidate::of_symbol(&symbol, |candidate| {
                for text in [candidate.name, symbol.name] {
                    let pattern = Pattern::new(text, false).unwrap();
                    let passes = !Prefilter::new([&pattern].into_iter()).unwrap().possible(symbol.name).is_empty();
                    let names_no_library = split_library(text).0.is_none();
                    missed.extend(
                        (!passes || !names_no_library || pattern.fit(candidate).is_none()).then(|| text.to_owned()),
                    );
                }
            });
        };
        Binary::open(&path).unwrap().for_each_symbol(|_| true, check);
        assert!(missed.is_empty(), "{} names of {path:?}: {:#?}", missed.len(), &missed[..missed.len().min(20)]);
    }
}
