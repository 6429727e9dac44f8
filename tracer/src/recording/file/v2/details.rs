//! The messages of an update's [`Details`](schema::Details), to and from the structs in memory.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::columns::{
    OUT_OF_RANGE, Result, Rows, UNEVEN, column, from_nullable, into_map, nullable_string_reader, nullable_strings,
    rows, sparse, string_reader, strings, to_nullable,
};
use super::details_schema as schema;
use super::encode::table;
use super::enums::{Numbered, unknown};
use super::{awaits, callee_trees};
use crate::internal::recording::file::DecodeError;
use crate::internal::recording::file::footprint::{list_bytes, map_bytes};
use crate::internal::recording::{
    CallValues, DetailedUpdate, Expressions, FunctionDetails, FunctionId, Listed, ObjectFile, TallyDetails, Value,
};

/// Far longer than an expression or a key that a trace makes. Any number of rows can refer to one name, and each costs
/// a view its length.
const MAX_NAME_BYTES: usize = 1 << 18;

/// The distinct expressions and keys of an update's rows.
#[derive(Default)]
struct Names<'a>(IndexSet<&'a str, FxBuildHasher>);

impl<'a> Names<'a> {
    fn index(&mut self, name: &'a str) -> u32 {
        self.0.insert_full(name).0 as u32
    }

    fn nullable(&mut self, name: Option<&'a str>) -> u64 {
        to_nullable(name.map(|name| self.index(name)))
    }
}

/// `None` if the update has no details.
pub fn encode(update: &DetailedUpdate) -> Option<schema::Details> {
    let (details, mut names) = (&update.details, Names::default());
    let has_groups = update.samples().any(|(_, group)| group.is_some());
    let sample_groups = update.samples().filter(|_| has_groups).map(|(_, group)| names.nullable(group.as_deref()));
    let message = schema::Details {
        sample_group: sample_groups.collect(),
        expressions: details
            .expressions
            .clone()
            .map(|Expressions { show, by, filter, reads_text }| schema::Expressions { show, by, filter, reads_text }),
        functions: table(&details.functions, encode_functions),
        objects: table(&details.objects, |rows| schema::Objects {
            modified_unix_s: column(rows, |(_, it)| it.modified_unix_s),
            name: strings(rows, |(name, _)| name),
            build_id: nullable_strings(rows, |(_, it)| it.build_id.as_deref()),
        }),
        tallies: table(&details.tallies, encode_tallies),
        async_tallies: awaits::encode(details.tallies.iter()),
        callee_trees: callee_trees::encode(details.functions.iter()),
        calls: encode_calls(update.calls().map(|(_, values)| values).collect(), &mut names),
        open_calls: encode_calls(update.open_calls().map(|(_, values)| values).collect(), &mut names),
        names: table(names.0, |rows| strings(rows, |name| name)),
    };
    (message != schema::Details::default()).then_some(message)
}

fn encode_functions(rows: &[(&FunctionId, &FunctionDetails)]) -> schema::FunctionDetails {
    let sites = rows.iter().flat_map(|(_, it)| &it.call_sites);
    let sites = sites.flat_map(|(callee, positions)| positions.iter().map(move |position| (callee, position)));
    schema::FunctionDetails {
        function: column(rows, |(function, _)| **function),
        kind: column(rows, |(_, it)| it.kind.number()),
        instances: sparse(rows, |(_, it)| it.instances),
        skipped_instances: sparse(rows, |(_, it)| it.skipped_instances),
        call_site_count: sparse(rows, |(_, it)| it.call_sites.values().map(Vec::len).sum::<usize>() as u32),
        call_sites: table(sites, |rows| schema::CallSites {
            callee: strings(rows, |(callee, _)| callee),
            position: strings(rows, |(_, position)| position),
        }),
    }
}

fn encode_tallies(rows: &[(&FunctionId, &TallyDetails)]) -> schema::TallyDetails {
    schema::TallyDetails {
        function: column(rows, |(function, _)| **function),
        filtered: column(rows, |(_, it)| it.filtered),
        unreadable_count: column(rows, |(_, it)| it.unreadable.len() as u32),
        unreadable: table(rows.iter().flat_map(|(_, it)| &it.unreadable), |rows| schema::Unreadables {
            count: column(rows, |(_, count)| **count),
            expression: strings(rows, |(expression, _)| expression),
        }),
    }
}

fn encode_calls<'a>(rows: Vec<&'a CallValues>, names: &mut Names<'a>) -> Option<schema::CallValues> {
    rows.iter().any(|it| **it != CallValues::default()).then(|| schema::CallValues {
        group: rows.iter().map(|it| names.nullable(it.group.as_deref())).collect(),
        shown_count: column(&rows, |it| it.shown.len() as u32),
        shown: table(rows.iter().flat_map(|it| &it.shown), |rows| {
            let parts = column(rows, |(_, value)| parts(value));
            schema::Values {
                expression: rows.iter().map(|(expression, _)| names.index(expression)).collect(),
                kind: column(&parts, |it| it.0),
                word: column(&parts, |it| it.1),
                text: strings(&parts, |it| it.2),
            }
        }),
    })
}

/// A value's kind, word and text. Never change or reuse the number of a kind.
fn parts(value: &Value) -> (u32, u64, &str) {
    match *value {
        Value::Unreadable => (0, 0, ""),
        Value::Signed(number) => (1, number.cast_unsigned(), ""),
        Value::Unsigned(number) => (2, number, ""),
        Value::Register(word) => (3, word, ""),
        Value::Float(number) => (4, number.to_bits(), ""),
        Value::Bool(truth) => (5, truth.into(), ""),
        Value::Text(ref text) => (6, 0, text),
    }
}

fn from_parts(kind: u32, word: u64, text: String) -> Result<Value> {
    Ok(match kind {
        0 => Value::Unreadable,
        1 => Value::Signed(word.cast_signed()),
        2 => Value::Unsigned(word),
        3 => Value::Register(word),
        4 => Value::Float(f64::from_bits(word)),
        5 => Value::Bool(word != 0),
        6 => Value::Text(text),
        _ => return Err(unknown("value kind", kind)),
    })
}

/// Estimates the memory that decoding takes, from the length of each table's first column.
pub fn decoded_bytes(details: &schema::Details) -> usize {
    let calls = |calls: &schema::CallValues| {
        let shown = calls.shown.as_ref().map_or(0, |it| it.expression.len());
        list_bytes::<Listed<CallValues>>(calls.group.len()) + list_bytes::<(Arc<str>, Value)>(shown)
    };
    let functions = |functions: &schema::FunctionDetails| {
        let (len, sites) =
            (functions.function.len(), functions.call_sites.as_ref().map_or(0, |it| it.callee.size.len()));
        map_bytes::<FunctionId, FunctionDetails>(1, len)
            + map_bytes::<String, Vec<String>>(len.min(sites), sites)
            + list_bytes::<[String; 4]>(sites)
    };
    let tallies = |tallies: &schema::TallyDetails| {
        let (len, unreadable) = (tallies.function.len(), tallies.unreadable.as_ref().map_or(0, |it| it.count.len()));
        map_bytes::<FunctionId, TallyDetails>(1, len) + map_bytes::<String, u64>(len, unreadable)
    };
    list_bytes::<Arc<str>>(details.names.as_ref().map_or(0, |it| it.size.len()) + details.sample_group.len())
        + details.functions.as_ref().map_or(0, functions)
        + details.objects.as_ref().map_or(0, |it| map_bytes::<String, ObjectFile>(1, it.modified_unix_s.len()))
        + details.tallies.as_ref().map_or(0, tallies)
        + details.async_tallies.as_ref().map_or(0, awaits::decoded_bytes)
        + details.callee_trees.as_ref().map_or(0, callee_trees::decoded_bytes)
        + details.calls.iter().chain(&details.open_calls).map(calls).sum::<usize>()
}

/// Adds the details to an update that has been decoded without them.
pub fn decode(details: schema::Details, update: &mut DetailedUpdate) -> Result<()> {
    let names = details.names.unwrap_or_default();
    let (len, mut name) = (names.size.len(), string_reader(names));
    let names: Vec<Arc<str>> = rows(len, |row| name(row).map(Arc::from)).into_vec()?;
    if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(DecodeError::Corrupt("an expression or a key is too long"));
    }
    update.details.expressions = details
        .expressions
        .map(|schema::Expressions { show, by, filter, reads_text }| Expressions { show, by, filter, reads_text });
    update.details.functions = into_map(decode_functions(details.functions.unwrap_or_default()).into_vec()?)?;
    for (function, tree) in callee_trees::decode(details.callee_trees.unwrap_or_default()).into_vec()? {
        update.details.functions.get_mut(&function).ok_or(OUT_OF_RANGE)?.why = Some(tree);
    }
    update.details.objects = into_map(decode_objects(details.objects.unwrap_or_default()).into_vec()?)?;
    update.details.tallies = into_map(decode_tallies(details.tallies.unwrap_or_default()).into_vec()?)?;
    for (function, futures) in into_map(awaits::decode(details.async_tallies.unwrap_or_default()).into_vec()?)? {
        update.details.tallies.entry(function).or_default().futures = futures;
    }
    if let Some(table) = details.calls {
        let calls = pair(std::mem::take(&mut update.slice.calls), decode_calls(table, &names))?;
        update.set_calls(calls.map(Listed::from));
    }
    if let Some(table) = details.open_calls {
        let calls = pair(std::mem::take(&mut update.open_calls), decode_calls(table, &names))?;
        update.set_open_calls(calls.map(Listed::from));
    }
    if !details.sample_group.is_empty() {
        let groups = details.sample_group.iter().map(|&stored| nullable_name(&names, stored));
        let samples = pair(std::mem::take(&mut update.slice.samples), groups)?;
        update.set_samples(samples);
    }
    Ok(())
}

/// Pairs the rows of a table with those of the table of their details.
fn pair<R, D>(rows: Vec<R>, details: impl Rows<D>) -> Result<impl Iterator<Item = (R, D)>> {
    if rows.len() == details.len() { Ok(rows.into_iter().zip(details.into_vec()?)) } else { Err(UNEVEN) }
}

fn name(names: &[Arc<str>], index: u32) -> Result<Arc<str>> {
    names.get(index as usize).cloned().ok_or(OUT_OF_RANGE)
}

fn nullable_name(names: &[Arc<str>], stored: u64) -> Result<Option<Arc<str>>> {
    from_nullable(stored)?.map(|index| name(names, index)).transpose()
}

fn decode_functions(table: schema::FunctionDetails) -> impl Rows<(FunctionId, FunctionDetails)> {
    let schema::CallSites { callee, position } = table.call_sites.unwrap_or_default();
    let (len, mut callee, mut position) = (callee.size.len(), string_reader(callee), string_reader(position));
    let mut sites = rows(len, move |row| Ok((callee(row)?, position(row)?)));
    rows(table.function.len(), move |row| {
        let mut details = FunctionDetails {
            kind: Numbered::from_number(row.get(&table.kind)?)?,
            instances: row.get_sparse(&table.instances)?,
            skipped_instances: row.get_sparse(&table.skipped_instances)?,
            ..FunctionDetails::default()
        };
        for (callee, position) in sites.children(row, row.get_sparse(&table.call_site_count)?)? {
            details.call_sites.entry(callee).or_default().push(position);
        }
        Ok((row.get(&table.function)?, details))
    })
}

fn decode_objects(table: schema::Objects) -> impl Rows<(String, ObjectFile)> {
    let (mut name, mut build_id) = (string_reader(table.name), nullable_string_reader(table.build_id));
    rows(table.modified_unix_s.len(), move |row| {
        Ok((name(row)?, ObjectFile { build_id: build_id(row)?, modified_unix_s: row.get(&table.modified_unix_s)? }))
    })
}

fn decode_tallies(table: schema::TallyDetails) -> impl Rows<(FunctionId, TallyDetails)> {
    let schema::Unreadables { count, expression } = table.unreadable.unwrap_or_default();
    let mut expression = string_reader(expression);
    let mut unreadable = rows(count.len(), move |row| Ok((expression(row)?, row.get(&count)?)));
    rows(table.function.len(), move |row| {
        let unreadable = into_map(unreadable.children(row, row.get(&table.unreadable_count)?)?)?;
        Ok((
            row.get(&table.function)?,
            TallyDetails { filtered: row.get(&table.filtered)?, unreadable, ..TallyDetails::default() },
        ))
    })
}

fn decode_calls(table: schema::CallValues, names: &[Arc<str>]) -> impl Rows<CallValues> {
    let values = table.shown.unwrap_or_default();
    let mut text = string_reader(values.text);
    let mut shown = rows(values.expression.len(), move |row| {
        let value = from_parts(row.get(&values.kind)?, row.get(&values.word)?, text(row)?)?;
        Ok((name(names, row.get(&values.expression)?)?, value))
    });
    rows(table.group.len(), move |row| {
        let shown = shown.children(row, row.get(&table.shown_count)?)?;
        Ok(CallValues { shown, group: nullable_name(names, row.get(&table.group)?)? })
    })
}
