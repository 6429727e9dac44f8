//! The function that an instance is a copy of.

use std::path::PathBuf;

use crate::internal::binary::source_path;
use crate::internal::names::demangle;
use crate::internal::values::debug::Die;

#[derive(Debug)]
pub struct Origin {
    pub name: String,
    pub symbol: String,
    pub is_wanted: bool,
    /// `None` in debug info that has only line tables.
    pub definition: Option<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub file: PathBuf,
    pub line: u64,
    pub column: u64,
}

impl Origin {
    /// `die` is an instance or a function.
    pub fn read(die: &Die, wants: impl FnOnce(&str) -> bool) -> Option<Self> {
        let (name, symbol, is_wanted) = match die.linkage_name() {
            Some(symbol) => (demangle(symbol), symbol.to_owned(), wants(symbol)),
            None => {
                let name = die.qualified_name()?.replace("(anonymous)", "(anonymous namespace)");
                (name.clone(), die.name()?.to_owned(), wants(&name))
            }
        };
        Some(Self { name, symbol, is_wanted, definition: definition(die) })
    }
}

fn definition(die: &Die) -> Option<Position> {
    let number = |name| die.holder_of(name)?.number(name);
    let holder = die.holder_of(gimli::DW_AT_decl_file)?;
    Some(Position {
        file: source_path(holder.unit.reader(), holder.number(gimli::DW_AT_decl_file)?)?,
        line: number(gimli::DW_AT_decl_line)?,
        column: number(gimli::DW_AT_decl_column).unwrap_or(0),
    })
}
