//! Finds the symbol at an address, through an index of the function symbols that is built on first use.

use object::LittleEndian as LE;
use object::elf::{STT_FUNC, STT_GNU_IFUNC};

use super::Binary;
use super::symbol_table::is_defined;
use crate::internal::names::{Symbol, SymbolKind};

/// How many earlier symbols are tried for one that covers an address. Assembly code can nest entry points inside a
/// function, but never many.
const MAX_NESTED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeSymbol<'a> {
    /// The mangled name, without a version.
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    /// Whether it is a `.cold` or `.warm` part of another function.
    pub is_fragment: bool,
}

/// An entry holds no name, so that building the index need not read the string tables.
pub struct IndexEntry {
    address: u64,
    size: u32,
    /// The symbol's index in `.symtab` followed by `.dynsym`.
    position: u32,
}

impl Binary {
    /// The nearest function symbol that starts at `address` or covers it.
    pub fn symbol_covering(&self, address: u64) -> Option<CodeSymbol<'_>> {
        let index = self.address_index();
        let before = &index[..index.partition_point(|entry| entry.address <= address)];
        let mut nearest = before.iter().rev().take(MAX_NESTED);
        let symbol = nearest
            .find(|entry| address - entry.address < u64::from(entry.size.max(1)))
            .and_then(|entry| {
                self.symbols_at(entry.address).min_by_key(|symbol| (symbol.size == 0, symbol.name_rank()))
            })
            .or_else(|| self.go()?.function(address)?.symbol())?;
        let Symbol { name, address, size, .. } = symbol;
        Some(CodeSymbol { name, address, size, is_fragment: symbol.is_fragment() })
    }

    /// The function symbol that starts at `address`.
    pub(crate) fn symbol_starting(&self, address: u64) -> Option<CodeSymbol<'_>> {
        self.symbol_covering(address).filter(|symbol| symbol.address == address)
    }

    /// The size of the function that starts at `address`; 0 if no symbol gives one.
    pub(crate) fn function_size(&self, address: u64) -> u64 {
        self.symbol_starting(address).map_or(0, |symbol| symbol.size)
    }

    /// Whether a function starts at `address` that code outside its own object file can call.
    pub(crate) fn has_global_symbol(&self, address: u64) -> bool {
        self.symbols_at(address).any(|symbol| !symbol.is_local)
    }

    /// The name of the IFUNC whose resolver starts at `address`.
    pub(super) fn ifunc_at(&self, address: u64) -> Option<&str> {
        Some(
            self.symbols_at(address)
                .filter(|symbol| symbol.kind == SymbolKind::Ifunc)
                .min_by_key(Symbol::name_rank)?
                .name,
        )
    }

    fn symbols_at(&self, address: u64) -> impl Iterator<Item = Symbol<'_>> {
        let (index, [first, second]) = (self.address_index(), self.tables());
        let from = &index[index.partition_point(|entry| entry.address < address)..];
        from.iter().take_while(move |entry| entry.address == address).filter_map(move |entry| {
            match (entry.position as usize).checked_sub(first.entries.len()) {
                None => self.code_symbol(&first, &first.entries[entry.position as usize]),
                Some(position) => self.code_symbol(&second, &second.entries[position]),
            }
        })
    }

    fn address_index(&self) -> &[IndexEntry] {
        self.index.get_or_init(|| {
            let symbols = self.tables().into_iter().flat_map(|table| table.entries).zip(0..);
            let mut index: Vec<IndexEntry> = symbols
                .filter(|(symbol, _)| matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC) && is_defined(symbol))
                .map(|(symbol, position)| {
                    let size = symbol.st_size.get(LE).try_into().unwrap_or(0);
                    IndexEntry { address: symbol.st_value.get(LE), size, position }
                })
                .collect();
            index.sort_unstable_by_key(|entry| entry.address);
            index
        })
    }
}
