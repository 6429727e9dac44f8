//! Finds the async functions that a term selects: Rust's by their poll functions, and C++'s by their resume functions.
//!
//! What bears such a function's own name only makes its future, or starts it. That is no row of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::inlined::{InlinedMatch, fit, own_word};
use super::scan::Hits;
use super::{InlinedScope, Match, Term};
use crate::internal::binary::Binary;
use crate::internal::isa::{Decoded, Decoder, Flow, Instruction};
use crate::internal::names::{
    CoroutinePart, Symbol, async_function_of, bare_name, coroutine_part, demangle, dropped_type, is_rust_symbol,
    without_suffix,
};
use crate::internal::values::{InlinedFunction, InlinedSearch, Instance, Resolver, Scope};

/// A term that matches more symbols than this is not searched for async functions, unless `--inlined` asks for it.
const FEW_SYMBOLS: usize = 64;

/// What a poll function calls for a future that has returned, since Rust 1.78.
const RESUMED_PANIC: &str = "panic_const_async_fn_resumed";

/// Words in the names of all that a function may call if it only builds a future.
const BUILDS_FUTURE: [&str; 9] =
    ["memcpy", "memmove", "alloc", "drop_in_place", "boxed", "Pin", "panic", "_Unwind_Resume", "probestack"];

/// The code of one async function in one file. Each list is of the addresses of functions.
#[derive(Debug, Default)]
pub(crate) struct AsyncFunction {
    /// What the frames of its polls are known by.
    pub symbol: String,
    /// Rust's poll functions, or C++'s resume functions.
    pub polls: Vec<u64>,
    /// What drops a future, or destroys a coroutine.
    pub drops: Vec<u64>,
    /// Rust's inlined polls, or C++'s inlined ramps.
    pub instances: Vec<Instance>,
    pub inlined_drops: Vec<Instance>,
    /// clang has inlined a resume function somewhere.
    pub has_inlined_resume: bool,
    /// For C++: its ramps, which allocate the frame and run up to the first suspension.
    pub ramps: Option<Vec<u64>>,
}

#[derive(Clone, Debug)]
pub(crate) struct AsyncMatch {
    pub binary: Arc<Binary>,
    pub name: String,
    pub function: Arc<AsyncFunction>,
}

impl AsyncMatch {
    pub fn is_selected_by(&self, term: &Term) -> bool {
        term.applies_to(&self.binary) && fit(&term.pattern, &self.name, false).is_some()
    }

    /// Whether the inlined function is what makes this one's future.
    pub fn is_made_by(&self, binary: &Binary, function: &InlinedFunction) -> bool {
        self.binary.identity() == binary.identity() && self.name == function.name
    }
}

/// The symbol of the function that an instruction calls, or whose address it takes or loads.
fn named_function<'a>(binary: &'a Binary, instruction: &Instruction) -> Option<&'a str> {
    let symbol = |address| binary.symbol_starting(address).map(|it| it.name);
    let in_slot = |slot| binary.import_at(slot).map(|it| it.name).or_else(|| symbol(binary.pointer_at(slot)?));
    match instruction.flow() {
        Flow::Call | Flow::Jump => symbol(instruction.target()),
        _ => instruction
            .slot()
            .or(instruction.reference().map(|it| it.address))
            .and_then(|it| symbol(it).or_else(|| in_slot(it))),
    }
}

/// Whether the instruction is part of a poll function's panic for a future that has returned.
pub(crate) fn is_resumed_panic(binary: &Binary, instruction: &Instruction) -> bool {
    named_function(binary, instruction).is_some_and(|name| name.contains(RESUMED_PANIC))
}

/// Reads straight through, data and all, which is good enough for a guess that the planner checks.
fn code<'a>(binary: &'a Binary, address: u64, size: u64) -> impl Iterator<Item = Instruction> + use<'a> {
    Decoder::at(binary, address).take_while(move |it| it.address() - address < size)
}

/// Whether a call of the function is one poll of an async function.
pub(crate) fn is_poll_function(binary: &Binary, function: &Match) -> bool {
    let has_dispatch = || code(binary, function.address, function.size).any(|it| is_resumed_panic(binary, &it));
    coroutine_part(&function.symbol).is_some_and(|(_, part)| part == CoroutinePart::Resume)
        || async_function_of(&function.name).is_some() && has_dispatch()
}

fn only_builds_future(binary: &Binary, symbol: &Symbol) -> bool {
    code(binary, symbol.address, symbol.size).filter(|it| it.flow() != Flow::Next).all(|it| {
        match named_function(binary, &it) {
            Some(name) => BUILDS_FUTURE.iter().any(|word| name.contains(word)),
            None => it.pointer().is_none_or(|pointer| !pointer.in_memory),
        }
    })
}

/// Finds the async functions of all terms, and takes the symbols that only start them out of `all_hits`.
pub fn find(terms: &[Term], all_hits: &mut [Hits], files: &[&Arc<Binary>], scope: InlinedScope) -> Vec<AsyncMatch> {
    let mut found = Vec::new();
    for (file, &binary) in files.iter().enumerate().filter(|(_, it)| scope != InlinedScope::None && !it.is_go()) {
        let is_wanted = |&(term, hits): &(&Term, &Hits)| {
            let is_mangled = |(at, symbol): &(usize, Symbol)| *at == file && symbol.name.starts_with('_');
            let names_part = ["{closure", ".actor", ".resume", ".destroy"].iter().any(|it| term.text.contains(it));
            let is_few = hits.symbols.len() <= FEW_SYMBOLS && hits.symbols.iter().any(is_mangled);
            term.applies_to(binary)
                && term.address.is_none()
                && !names_part
                && (scope == InlinedScope::All || hits.symbols.is_empty() || is_few)
        };
        let wanted: Vec<_> = terms.iter().zip(&*all_hits).filter(is_wanted).collect();
        if wanted.is_empty() {
            continue;
        }
        let own = wanted.iter().flat_map(|(_, hits)| &hits.symbols).filter(|(at, _)| *at == file);
        let search = FileSearch {
            binary,
            terms: wanted.iter().map(|&(term, _)| term).collect(),
            words: wanted.iter().map(|(term, _)| own_word(&term.pattern)).collect(),
            hits: own.map(|&(_, symbol)| symbol).collect(),
            is_thorough: scope == InlinedScope::All || wanted.iter().any(|(_, hits)| hits.symbols.is_empty()),
        };
        let functions = search.run();
        let is_start = |symbol: &Symbol| {
            let start = coroutine_part(symbol.name).map_or(without_suffix(symbol.name), |(ramp, _)| ramp);
            functions.contains_key(&demangle(start))
        };
        for hits in all_hits.iter_mut().filter(|hits| !functions.is_empty() && hits.symbols.len() <= FEW_SYMBOLS) {
            hits.symbols.retain(|(at, symbol)| *at != file || !is_start(symbol));
            let is_part =
                |address: &u64| functions.values().any(|it| it.polls.contains(address) || it.drops.contains(address));
            hits.containing.retain(|(at, address)| *at != file || !is_part(address));
        }
        let row = |(name, function): (String, AsyncFunction)| AsyncMatch {
            binary: Arc::clone(binary),
            name,
            function: function.into(),
        };
        found.extend(functions.into_iter().map(row));
    }
    found
}

struct FileSearch<'a> {
    binary: &'a Binary,
    terms: Vec<&'a Term<'a>>,
    /// One of these is in the symbol of every match. `None` if a pattern has no such word.
    words: Option<Vec<String>>,
    /// The symbols that the terms match.
    hits: Vec<Symbol<'a>>,
    /// The debug info is searched even if no symbol suggests an async function.
    is_thorough: bool,
}

impl FileSearch<'_> {
    fn may_match(&self, text: &str) -> bool {
        self.words.as_ref().is_none_or(|words| words.iter().any(|word| text.contains(word)))
    }

    fn matches(&self, name: &str) -> bool {
        self.terms.iter().any(|term| fit(&term.pattern, name, false).is_some())
    }

    /// The async function that this demangled name is the poll function of, if a term selects it.
    fn polled<'n>(&self, name: &'n str) -> Option<&'n str> {
        async_function_of(name).filter(|function| self.matches(function))
    }

    fn dropped(&self, name: &str) -> Option<String> {
        let function = bare_name(async_function_of(dropped_type(name)?)?);
        // The glue names a generic function's arguments differently, and what is dropped for nothing does no harm.
        self.may_match(function.rsplit("::").next()?).then_some(function)
    }

    fn run(&self) -> BTreeMap<String, AsyncFunction> {
        let (mut functions, mut drops) = (BTreeMap::<String, AsyncFunction>::new(), Vec::new());
        let (mut has_async_rust, mut seen) = (false, FxHashSet::default());
        let visit = |symbol: Symbol| {
            has_async_rust |= symbol.name.len() > RESUMED_PANIC.len() && symbol.name.contains(RESUMED_PANIC);
            if !self.may_match(symbol.name) || symbol.is_fragment() {
                return;
            }
            if let Some((ramp, part)) = coroutine_part(symbol.name).filter(|(ramp, _)| self.matches(ramp)) {
                let function = functions.entry(demangle(ramp)).or_default();
                function.ramps.get_or_insert_default();
                ramp.clone_into(&mut function.symbol);
                let list = if part == CoroutinePart::Resume { &mut function.polls } else { &mut function.drops };
                list.extend(seen.insert(symbol.address).then_some(symbol.address));
            } else if is_rust_symbol(symbol.name) {
                let name = demangle(symbol.name);
                drops.extend(self.dropped(&name).map(|function| (function, symbol.address)));
                let is_poll =
                    || code(self.binary, symbol.address, symbol.size).any(|it| is_resumed_panic(self.binary, &it));
                if let Some(name) = self.polled(&name).filter(|_| is_poll() && seen.insert(symbol.address)) {
                    let function = functions.entry(name.to_owned()).or_default();
                    function.polls.push(symbol.address);
                    symbol.name.clone_into(&mut function.symbol);
                }
            }
        };
        self.binary.for_each_symbol(|_| true, visit);
        for AsyncFunction { symbol, ramps, .. } in functions.values_mut() {
            let own = self.hits.iter().find(|hit| hit.name == symbol);
            ramps.iter_mut().for_each(|ramps| ramps.extend(own.map(|hit| hit.address)));
        }

        let is_builder = |symbol: &Symbol| is_rust_symbol(symbol.name) && only_builds_future(self.binary, symbol);
        let is_suggested = || drops.iter().any(|(name, _)| self.matches(name)) || self.hits.iter().any(is_builder);
        let mut makers = Vec::new();
        if self.binary.has_dwarf() && (!functions.is_empty() || has_async_rust && (self.is_thorough || is_suggested()))
        {
            makers = self.add_instances(&mut functions);
        }
        let resolver = Resolver::new(self.binary);
        functions.retain(|name, function| {
            function.ramps.is_some() || self.is_whole_call(&resolver, name, function, &makers)
        });
        for (name, function) in functions.iter_mut().filter(|(_, it)| it.ramps.is_none()) {
            let name = bare_name(name);
            function.drops.extend(drops.iter().filter(|(own, _)| *own == name).map(|(_, address)| address));
        }
        self.binary.release_pages();
        functions
    }

    /// Adds what the debug info has of the functions, and returns the other inlined functions that the terms select.
    fn add_instances(&self, functions: &mut BTreeMap<String, AsyncFunction>) -> Vec<InlinedFunction> {
        let may_want = |name: &str| name.contains("{async_") || self.may_match(name);
        let wants = |symbol: &str| {
            let name = self.may_match(symbol).then(|| demangle(symbol));
            name.is_some_and(|name| {
                self.polled(&name).is_some() || self.dropped(&name).is_some() || self.matches(symbol)
            })
        };
        let (mut drops, mut others) = (Vec::new(), Vec::new());
        for found in (InlinedSearch { may_want: &may_want, wants: &wants, in_background: None }).run(self.binary) {
            if let Some(name) = self.dropped(&found.name) {
                drops.push((name, found.instances));
            } else if let Some(name) = self.polled(&found.name) {
                let function = functions.entry(name.to_owned()).or_default();
                function.instances.extend(found.instances);
                function.symbol = found.symbol;
            } else if let Some(ramp) = found.symbol.strip_suffix(".resume") {
                functions.get_mut(&demangle(ramp)).into_iter().for_each(|it| it.has_inlined_resume = true);
            } else if let Some(coroutine) = functions.get_mut(&found.name).filter(|it| it.ramps.is_some()) {
                coroutine.instances.extend(found.instances);
            } else {
                others.push(found);
            }
        }
        for (name, function) in functions.iter_mut() {
            let name = bare_name(name);
            let own = drops.iter().filter(|(own, _)| *own == name);
            function.inlined_drops.extend(own.flat_map(|(_, instances)| instances.iter().cloned()));
        }
        others
    }

    /// Whether the future is what a call of the function stands for. An `async` block may also be a task that an
    /// ordinary function spawns. `makers` are the functions that are inlined.
    fn is_whole_call(
        &self,
        resolver: &Resolver,
        name: &str,
        function: &AsyncFunction,
        makers: &[InlinedFunction],
    ) -> bool {
        let own = function.polls.first().map(|&address| Scope::Function { address });
        let poll = own.or_else(|| function.instances.first().map(Instance::scope));
        if poll.and_then(|poll| resolver.is_async_fn(&poll)) == Some(true) {
            return true;
        }
        let mut symbols = self.hits.iter().filter(|symbol| demangle(symbol.name) == name);
        let inlined = makers.iter().filter(|maker| maker.name == name).find_map(|maker| maker.instances.first());
        match (symbols.next(), inlined) {
            (Some(symbol), _) => only_builds_future(self.binary, symbol),
            (None, Some(instance)) => resolver.returns_future(&instance.scope()) != Some(false),
            (None, None) => true,
        }
    }
}

/// For a pattern that matches nothing in these files: how to build Rust so that its async functions can be found.
pub fn build_advice(files: &[Arc<Binary>]) -> Option<String> {
    let lacks_names = |binary: &&Arc<Binary>| {
        let mut has_async_rust = false;
        binary.for_each_symbol(|_| true, |symbol| has_async_rust |= symbol.name.contains(RESUMED_PANIC));
        // Line tables name an inlined poll function only `{async_fn#0}`. Full debug info has this field in every future.
        has_async_rust && !binary.may_describe("__awaitee")
    };
    let file = files.iter().find(lacks_names)?.name();
    Some(format!(
        "an `async fn` is mostly inlined, and {file} lacks the debug info to find one: set `debug = 2` in Cargo's profile"
    ))
}

/// A note for each inlined function that is a poll function, and so is timed poll by poll.
pub fn notes_on_polls(found: &[InlinedMatch]) -> Vec<String> {
    let note = |InlinedMatch { binary, function }: &InlinedMatch| {
        let whole = async_function_of(&function.name)?;
        Resolver::new(binary).is_async_fn(&function.instances.first()?.scope()).filter(|&it| it)?;
        Some(format!("the row of {} times each poll; '{whole}' times whole calls", function.name))
    };
    found.iter().take(FEW_SYMBOLS).filter_map(note).collect()
}
