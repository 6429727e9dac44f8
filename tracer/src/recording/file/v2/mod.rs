//! Version 2: each record is one protobuf message.
//!
//! To add a field or a kind of record, give it a new tag in [`schema`]. An older reader skips it. If that would make
//! the older reader show something false, also name a feature in the record's `required_features`, and that reader
//! refuses the file. A new column must be sparse, since older files lack it.

mod awaits;
mod callee_trees;
mod columns;
mod decode;
mod details;
mod details_schema;
#[cfg(test)]
mod details_tests;
mod encode;
mod enums;
mod schema;
#[cfg(test)]
mod tests;

use prost::Message;

use super::{DecodeError, Record};
use crate::internal::recording::{About, DetailedUpdate};
use schema::Kind;

/// The file chooses a feature's name, so an error shows no more characters of it than this.
const MAX_FEATURE_CHARS: usize = 60;

pub(super) fn encode_about(about: &About) -> Vec<u8> {
    encode_record(Kind::About(Box::new(encode::about(about))))
}

pub(super) fn encode_update(update: &DetailedUpdate) -> Vec<u8> {
    encode_record(Kind::Update(Box::new(encode::update(update))))
}

pub(super) fn encode_end() -> Vec<u8> {
    encode_record(Kind::End(schema::End {}))
}

fn encode_record(kind: Kind) -> Vec<u8> {
    schema::Record { kind: Some(kind), required_features: Vec::new() }.encode_to_vec()
}

pub(super) fn decode(bytes: &[u8]) -> Result<Record, DecodeError> {
    let record = schema::Record::decode(bytes).map_err(|_| DecodeError::UNPARSABLE)?;
    if let Some(feature) = record.required_features.first() {
        let name: String = feature.chars().take(MAX_FEATURE_CHARS).collect();
        return Err(DecodeError::Unsupported(format!("the feature {name:?}").into()));
    }
    Ok(match record.kind {
        Some(Kind::About(about)) => Record::About(Box::new(decode::about(*about)?)),
        Some(Kind::Update(update)) => Record::Update(Box::new(decode::update(*update)?)),
        Some(Kind::End(_)) => Record::End,
        None if bytes.is_empty() => return Err(DecodeError::UNPARSABLE),
        None => Record::Unknown,
    })
}
