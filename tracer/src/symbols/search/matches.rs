//! Groups the matched symbols into one function for each address, and tells which of those must not be probed.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ifunc;
use crate::internal::binary::Binary;
use crate::internal::names::{Skipped, Symbol, SymbolKind, demangle, demangle_with_link_hash, legacy_hash_end};

/// One function to probe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub address: u64,
    /// The size in bytes, or 0 if neither a symbol nor `.eh_frame` gives it.
    pub size: u64,
    /// The demangled name.
    pub name: String,
    pub symbol: String,
    /// The address's other names, demangled.
    pub aliases: Vec<String>,
}

/// Every name of one address.
#[derive(Default)]
pub struct AddressNames<'a> {
    /// The names that a pattern matched come first.
    pub names: Vec<Symbol<'a>>,
    /// The IFUNCs that this address implements.
    pub ifuncs: Vec<Symbol<'a>>,
    /// For an address that was asked for and has no symbol: `FILE+0xADDRESS`.
    pub unnamed: Option<String>,
}

/// Groups `matched` by address, and adds each address's other names and each IFUNC's implementations.
pub fn group<'a>(binary: &'a Binary, mut matched: Vec<Symbol<'a>>) -> BTreeMap<u64, AddressNames<'a>> {
    let mut by_address: BTreeMap<u64, AddressNames> = BTreeMap::new();
    matched.sort_by_key(Symbol::name_rank);
    for symbol in matched {
        by_address.entry(symbol.address).or_default().names.push(symbol);
        if symbol.kind == SymbolKind::Ifunc {
            for address in ifunc::implementations(binary, symbol.address) {
                by_address.entry(address).or_default().ifuncs.push(symbol);
            }
        }
    }
    let addresses: FxHashSet<u64> = by_address.keys().copied().collect();
    let mut others = Vec::new();
    binary.for_each_symbol(|address| addresses.contains(&address), |symbol| others.push(symbol));
    others.sort_by_key(Symbol::name_rank);
    for symbol in others.into_iter().filter(|symbol| symbol.kind != SymbolKind::Label) {
        by_address.entry(symbol.address).or_default().names.push(symbol);
    }
    for entry in by_address.values_mut() {
        let mut seen = FxHashSet::default();
        entry.names.retain(|symbol| seen.insert(symbol.name));
        entry.ifuncs.retain(|symbol| seen.insert(symbol.name));
    }
    by_address
}

/// The functions whose mangled name `is_wanted` accepts, each with that name.
pub fn functions_named(binary: &Binary, is_wanted: impl Fn(&str) -> bool) -> Vec<(&str, Match)> {
    let mut matched = Vec::new();
    binary.for_each_symbol(|_| true, |symbol| matched.extend(Some(symbol).filter(|it| is_wanted(it.name))));
    let by_address = group(binary, matched).into_iter().filter(|(_, entry)| entry.skip_reason(binary).is_none());
    by_address
        .filter_map(|(address, entry)| {
            Some((
                entry.symbols().map(|symbol| symbol.name).find(|name| is_wanted(name))?,
                entry.to_match(binary, address)?,
            ))
        })
        .collect()
}

impl<'a> AddressNames<'a> {
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.names.iter().chain(&self.ifuncs)
    }

    /// Why this address cannot be timed as a function, if it cannot.
    pub fn skip_reason(&self, binary: &Binary) -> Option<&'static str> {
        let first = self.names.first()?;
        if self.names.iter().any(|symbol| symbol.kind == SymbolKind::Ifunc) {
            return Some(resolver_reason(binary, first));
        }
        if self.names.iter().any(Symbol::is_fragment) {
            return Some("a fragment of a function, which jumps to it; its time counts as that function's");
        }
        if self.names.iter().all(|symbol| symbol.kind == SymbolKind::Label) {
            return Some("a label that is not marked as a function, and may be data; give it `.type NAME, @function`");
        }
        if let Some(function) = binary.go().and_then(|go| go.function(first.address)) {
            let is_special = function.is_top_frame() || function.switches_stacks();
            return is_special.then_some("a part of Go's runtime that starts or switches stacks");
        }
        let is_entry_point =
            binary.elf.header().is_some_and(|it| it.e_entry.get(object::LittleEndian) == first.address);
        // A library's entry point can be any function: old linkers set it to the start of the code.
        if is_entry_point && !binary.is_position_independent() {
            return never_called("_start");
        }
        self.names.iter().find_map(|symbol| never_called(symbol.name))
    }

    pub fn skipped(&self, reason: &str) -> Skipped {
        let name = self.symbols().next().map(|symbol| demangle(&symbol.spelling())).unwrap_or_default();
        Skipped { name, reason: reason.to_owned() }
    }

    pub fn to_match(&self, binary: &Binary, address: u64) -> Option<Match> {
        let symbol = self.symbols().next().map(|it| it.spelling().into_owned()).or_else(|| self.unnamed.clone())?;
        let name = match self.names.is_empty() && !self.ifuncs.is_empty() {
            true => format!("{} [implementation at {address:#x}]", demangle(&symbol)),
            false => demangle(&symbol),
        };
        let others = self.symbols().skip(self.names.len().min(1));
        let mut seen = FxHashSet::default();
        let aliases = others.map(|symbol| demangle(&symbol.spelling()));
        let aliases = aliases.filter(|alias| *alias != name && seen.insert(alias.clone())).collect();
        let size = self.names.iter().map(|symbol| symbol.size).max().filter(|&size| size > 0);
        let size = size.or_else(|| Some(binary.frame_range(address)?.end - address)).unwrap_or(0);
        Some(Match { address, size, name, symbol, aliases })
    }
}

fn resolver_reason(binary: &Binary, resolver: &Symbol) -> &'static str {
    if matches!(resolver.name.trim_start_matches('_'), "time" | "gettimeofday") && binary.name().starts_with("libc") {
        "an IFUNC resolver that picks the kernel's vDSO, where no probe can be set; only its fallback is traced"
    } else if ifunc::implementations(binary, resolver.address).is_empty() {
        "an IFUNC resolver whose implementations could not be found in this file; trace them by their own names"
    } else {
        "an IFUNC resolver, which runs once at load time; calls go to its implementations"
    }
}

/// Why a function symbol of this name cannot be timed: its code is entered without a return address on the stack, or
/// does not return through one.
fn never_called(symbol: &str) -> Option<&'static str> {
    match symbol {
        "_start" | "_dl_start_user" | "_dlstart" => Some("the program's entry point, which nothing calls"),
        "__restore_rt" | "__restore" => Some("the return path of signal handlers, which nothing calls"),
        "__start_context" | "__startcontext" | "__push___start_context" => {
            Some("the start of a context's stack, which nothing calls")
        }
        _ if symbol.starts_with("_dl_runtime_resolve") || symbol.starts_with("_dl_runtime_profile") => {
            Some("the loader's lazy-binding trampoline, which is entered by a jump with its own stack layout")
        }
        _ if symbol.starts_with("__x86_indirect_thunk") || symbol.starts_with("__llvm_retpoline") => {
            Some("a retpoline, which rewrites its own return address")
        }
        "__x86_return_thunk" => Some("the return path of hardened functions, which jump to it in place of a `ret`"),
        _ if symbol.starts_with("e843419@") || symbol.starts_with("__CortexA53843419_") => {
            Some("a fragment: one instruction that the linker moved out of its function")
        }
        _ => None,
    }
}

/// Makes equal names distinct, by adding generic arguments or an LLVM suffix where the file has them.
pub fn distinguish(binary: &Binary, functions: &mut [Match]) {
    let generic = |function: &Match| legacy_hash_end(&function.symbol).is_some();
    let instances = repeated(functions).into_iter().filter(|&index| generic(&functions[index]));
    let instances: FxHashMap<u64, usize> = instances.map(|index| (functions[index].address, index)).collect();
    for (address, arguments) in binary.generic_arguments(&instances.keys().copied().collect()) {
        let name = &mut functions[instances[&address]].name;
        name.insert_str(name.find(" [clone").unwrap_or(name.len()), &format!("::{arguments}"));
    }
    for index in repeated(functions) {
        let function = &mut functions[index];
        if function.symbol.contains(".llvm.") && !generic(function) {
            function.name = demangle_with_link_hash(&function.symbol);
        }
    }
}

fn repeated(functions: &[Match]) -> Vec<usize> {
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    functions.iter().for_each(|function| *counts.entry(&function.name).or_default() += 1);
    (0..functions.len()).filter(|&index| counts[functions[index].name.as_str()] > 1).collect()
}
