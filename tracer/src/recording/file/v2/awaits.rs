//! The messages for the polls and awaits of async calls, to and from the structs in memory.

use prost::Message;
use tracer_common::awaits::DEEPEST_AWAIT;

use super::columns::{
    Result, Rows, column, into_map, nullable_string_reader, nullable_strings, rows, string_reader, strings,
};
use super::encode::table;
use super::schema::Strings;
use crate::internal::recording::file::DecodeError;
use crate::internal::recording::file::footprint::{list_bytes, map_bytes};
use crate::internal::recording::{AsyncTally, AwaitPath, AwaitSite, AwaitTime, FunctionId, TallyDetails};

#[derive(PartialEq, Message)]
pub struct AsyncTallies {
    #[prost(uint32, repeated, tag = "1")]
    pub function: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    pub polls: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    pub polling_ns: Vec<u64>,
    #[prost(uint64, repeated, tag = "4")]
    pub longest_poll_ns: Vec<u64>,
    #[prost(uint64, repeated, tag = "5")]
    pub long_polls: Vec<u64>,
    #[prost(uint32, repeated, tag = "6")]
    pub await_count: Vec<u32>,
    #[prost(message, optional, tag = "7")]
    pub awaits: Option<Awaits>,
}

#[derive(PartialEq, Message)]
pub struct Awaits {
    #[prost(uint64, repeated, tag = "1")]
    pub count: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub sum_ns: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    pub cancelled: Vec<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub site_count: Vec<u32>,
    #[prost(message, optional, tag = "5")]
    pub sites: Option<AwaitSites>,
}

#[derive(PartialEq, Message)]
pub struct AwaitSites {
    #[prost(message, required, tag = "1")]
    pub at: Strings,
    /// Nullable.
    #[prost(message, required, tag = "2")]
    pub on: Strings,
}

pub fn encode<'a>(tallies: impl Iterator<Item = (&'a FunctionId, &'a TallyDetails)>) -> Option<AsyncTallies> {
    let tallies =
        tallies.map(|(&function, it)| (function, &it.futures)).filter(|(_, it)| **it != AsyncTally::default());
    table(tallies, |rows| AsyncTallies {
        function: column(rows, |(function, _)| *function),
        polls: column(rows, |(_, it)| it.polls),
        polling_ns: column(rows, |(_, it)| it.polling_ns),
        longest_poll_ns: column(rows, |(_, it)| it.longest_poll_ns),
        long_polls: column(rows, |(_, it)| it.long_polls),
        await_count: column(rows, |(_, it)| it.awaits.len() as u32),
        awaits: table(rows.iter().flat_map(|(_, it)| &it.awaits), |rows| Awaits {
            count: column(rows, |(_, it)| it.count),
            sum_ns: column(rows, |(_, it)| it.sum_ns),
            cancelled: column(rows, |(_, it)| it.cancelled),
            site_count: column(rows, |(path, _)| path.len() as u32),
            sites: table(rows.iter().flat_map(|(path, _)| *path), |rows| AwaitSites {
                at: strings(rows, |site| &site.at),
                on: nullable_strings(rows, |site| site.on.as_deref()),
            }),
        }),
    })
}

/// Estimates the memory that decoding takes, from the length of each table's first column.
pub fn decoded_bytes(tallies: &AsyncTallies) -> usize {
    let (len, awaits) = (tallies.function.len(), tallies.awaits.as_ref());
    let sites = awaits.and_then(|it| it.sites.as_ref()).map_or(0, |it| it.at.size.len());
    map_bytes::<FunctionId, TallyDetails>(1, len)
        + map_bytes::<AwaitPath, AwaitTime>(len, awaits.map_or(0, |it| it.count.len()))
        + list_bytes::<[AwaitSite; 2]>(sites)
}

pub fn decode(table: AsyncTallies) -> impl Rows<(FunctionId, AsyncTally)> {
    let times = table.awaits.unwrap_or_default();
    let AwaitSites { at, on } = times.sites.unwrap_or_default();
    let (len, mut at, mut on) = (at.size.len(), string_reader(at), nullable_string_reader(on));
    let mut sites = rows(len, move |row| Ok(AwaitSite { at: at(row)?, on: on(row)? }.into()));
    let mut awaits = rows(times.count.len(), move |row| -> Result<(AwaitPath, _)> {
        let (count, sum_ns, cancelled) = (row.get(&times.count)?, row.get(&times.sum_ns)?, row.get(&times.cancelled)?);
        let depth = row.get(&times.site_count)?;
        if !(1..=DEEPEST_AWAIT).contains(&depth) {
            return Err(DecodeError::Corrupt("a stack of awaits is empty or too deep"));
        }
        Ok((sites.children(row, depth)?, AwaitTime { count, sum_ns, cancelled }))
    });
    rows(table.function.len(), move |row| {
        let tally = AsyncTally {
            polls: row.get(&table.polls)?,
            polling_ns: row.get(&table.polling_ns)?,
            longest_poll_ns: row.get(&table.longest_poll_ns)?,
            long_polls: row.get(&table.long_polls)?,
            awaits: into_map(awaits.children(row, row.get(&table.await_count)?)?)?,
        };
        Ok((row.get(&table.function)?, tally))
    })
}
