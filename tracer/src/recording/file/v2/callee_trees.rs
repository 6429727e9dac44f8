//! The messages for what `--why` has found, to and from the structs in memory.

use prost::Message;

use super::columns::{Rows, column, nullable_string_reader, nullable_strings, rows, string_reader, strings};
use super::encode::table;
use super::enums::Numbered;
use super::schema::Strings;
use crate::internal::recording::file::DecodeError;
use crate::internal::recording::file::footprint::list_bytes;
use crate::internal::recording::{CalleeTree, FunctionDetails, FunctionId, TreeRow, Watched};

#[derive(PartialEq, Message)]
pub struct CalleeTrees {
    #[prost(uint32, repeated, tag = "1")]
    pub function: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    pub slow_from_ns: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub row_count: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    pub rows: Option<TreeRows>,
}

#[derive(PartialEq, Message)]
pub struct TreeRows {
    #[prost(uint32, repeated, tag = "1")]
    pub depth: Vec<u32>,
    /// Enum Finding.
    #[prost(uint32, repeated, tag = "2")]
    pub finding: Vec<u32>,
    #[prost(uint32, repeated, tag = "3")]
    pub excess: Vec<u32>,
    #[prost(message, required, tag = "4")]
    pub name: Strings,
    /// Nullable, as is the next.
    #[prost(message, required, tag = "5")]
    pub at: Strings,
    #[prost(message, required, tag = "6")]
    pub inlined: Strings,
    #[prost(message, required, tag = "7")]
    pub all: Watches,
    #[prost(message, required, tag = "8")]
    pub slow: Watches,
    #[prost(message, required, tag = "9")]
    pub typical: Watches,
}

#[derive(PartialEq, Message)]
pub struct Watches {
    #[prost(uint64, repeated, tag = "1")]
    pub calls: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub count: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    pub sum_ns: Vec<u64>,
}

pub fn encode<'a>(functions: impl Iterator<Item = (&'a FunctionId, &'a FunctionDetails)>) -> Option<CalleeTrees> {
    let watches = |rows: &[&TreeRow], of: fn(&TreeRow) -> Watched| Watches {
        calls: column(rows, |it| of(it).calls),
        count: column(rows, |it| of(it).count),
        sum_ns: column(rows, |it| of(it).sum_ns),
    };
    table(functions.filter_map(|(&function, it)| Some((function, it.why.as_ref()?))), |trees| CalleeTrees {
        function: column(trees, |(function, _)| *function),
        slow_from_ns: column(trees, |(_, it)| it.slow_from_ns),
        row_count: column(trees, |(_, it)| it.rows.len() as u32),
        rows: table(trees.iter().flat_map(|(_, it)| &it.rows), |rows| TreeRows {
            depth: column(rows, |it| it.depth),
            finding: column(rows, |it| it.finding.number()),
            excess: column(rows, |it| it.excess),
            name: strings(rows, |it| &it.name),
            at: nullable_strings(rows, |it| it.at.as_deref()),
            inlined: nullable_strings(rows, |it| it.inlined.as_deref()),
            all: watches(rows, |it| it.all),
            slow: watches(rows, |it| it.slow),
            typical: watches(rows, |it| it.typical),
        }),
    })
}

/// Estimates the memory that decoding takes, from the length of each table's first column.
pub fn decoded_bytes(trees: &CalleeTrees) -> usize {
    list_bytes::<(FunctionId, CalleeTree)>(trees.function.len())
        + list_bytes::<TreeRow>(trees.rows.as_ref().map_or(0, |it| it.depth.len()))
}

pub fn decode(trees: CalleeTrees) -> impl Rows<(FunctionId, CalleeTree)> {
    let TreeRows { depth, finding, excess, name, at, inlined, all, slow, typical } = trees.rows.unwrap_or_default();
    let (mut name, mut at, mut inlined) =
        (string_reader(name), nullable_string_reader(at), nullable_string_reader(inlined));
    let mut tree_rows = rows(depth.len(), move |row| {
        let [all, slow, typical] = [&all, &slow, &typical].map(|it| -> Result<_, DecodeError> {
            Ok(Watched { calls: row.get(&it.calls)?, count: row.get(&it.count)?, sum_ns: row.get(&it.sum_ns)? })
        });
        Ok(TreeRow {
            depth: row.get(&depth)?,
            finding: Numbered::from_number(row.get(&finding)?)?,
            excess: row.get(&excess)?,
            name: name(row)?,
            at: at(row)?,
            inlined: inlined(row)?,
            all: all?,
            slow: slow?,
            typical: typical?,
        })
    });
    rows(trees.function.len(), move |row| {
        let rows = tree_rows.children(row, row.get(&trees.row_count)?)?;
        let tree = CalleeTree { slow_from_ns: row.get(&trees.slow_from_ns)?, rows };
        let tree = Some(tree).filter(CalleeTree::is_valid).ok_or(DecodeError::Corrupt("callees form no tree"))?;
        Ok((row.get(&trees.function)?, tree))
    })
}
