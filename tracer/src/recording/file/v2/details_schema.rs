//! The protobuf messages for values, kinds and groups. The rules of [`super::schema`] hold here too.

use prost::Message;

use super::schema::Strings;

#[derive(PartialEq, Message)]
pub struct Details {
    /// In force from the start of this update on. Absent if they have not changed.
    #[prost(message, optional, tag = "1")]
    pub expressions: Option<Expressions>,
    #[prost(message, optional, tag = "2")]
    pub functions: Option<FunctionDetails>,
    #[prost(message, optional, tag = "3")]
    pub tallies: Option<TallyDetails>,
    /// The expressions and keys that the three fields below refer to, by index.
    #[prost(message, optional, tag = "4")]
    pub names: Option<Strings>,
    /// A row for each of the update's calls.
    #[prost(message, optional, tag = "5")]
    pub calls: Option<CallValues>,
    /// A row for each of the update's open calls.
    #[prost(message, optional, tag = "6")]
    pub open_calls: Option<CallValues>,
    /// Nullable, sparse: a name for each of the update's samples.
    #[prost(uint64, repeated, tag = "7")]
    pub sample_group: Vec<u64>,
    #[prost(message, optional, tag = "8")]
    pub objects: Option<Objects>,
    #[prost(message, optional, tag = "40")]
    pub async_tallies: Option<super::awaits::AsyncTallies>,
    /// Each is of one of `functions`.
    #[prost(message, optional, tag = "41")]
    pub callee_trees: Option<super::callee_trees::CalleeTrees>,
}

#[derive(PartialEq, Message)]
pub struct Expressions {
    #[prost(string, repeated, tag = "1")]
    pub show: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub by: Vec<String>,
    #[prost(string, repeated, tag = "3")]
    pub filter: Vec<String>,
    #[prost(bool, tag = "4")]
    pub reads_text: bool,
}

#[derive(PartialEq, Message)]
pub struct FunctionDetails {
    #[prost(uint32, repeated, tag = "1")]
    pub function: Vec<u32>,
    /// Enum CallKind.
    #[prost(uint32, repeated, tag = "2")]
    pub kind: Vec<u32>,
    /// Sparse, as are the next two.
    #[prost(uint32, repeated, tag = "3")]
    pub instances: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    pub skipped_instances: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    pub call_site_count: Vec<u32>,
    #[prost(message, optional, tag = "6")]
    pub call_sites: Option<CallSites>,
}

#[derive(PartialEq, Message)]
pub struct CallSites {
    #[prost(message, required, tag = "1")]
    pub callee: Strings,
    #[prost(message, required, tag = "2")]
    pub position: Strings,
}

#[derive(PartialEq, Message)]
pub struct Objects {
    #[prost(uint64, repeated, tag = "1")]
    pub modified_unix_s: Vec<u64>,
    #[prost(message, required, tag = "2")]
    pub name: Strings,
    /// Nullable.
    #[prost(message, required, tag = "3")]
    pub build_id: Strings,
}

#[derive(PartialEq, Message)]
pub struct TallyDetails {
    #[prost(uint32, repeated, tag = "1")]
    pub function: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    pub filtered: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub unreadable_count: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    pub unreadable: Option<Unreadables>,
}

#[derive(PartialEq, Message)]
pub struct Unreadables {
    #[prost(uint64, repeated, tag = "1")]
    pub count: Vec<u64>,
    #[prost(message, required, tag = "2")]
    pub expression: Strings,
}

#[derive(PartialEq, Message)]
pub struct CallValues {
    /// Nullable: a name.
    #[prost(uint64, repeated, tag = "1")]
    pub group: Vec<u64>,
    #[prost(uint32, repeated, tag = "2")]
    pub shown_count: Vec<u32>,
    #[prost(message, optional, tag = "3")]
    pub shown: Option<Values>,
}

#[derive(PartialEq, Message)]
pub struct Values {
    /// A name.
    #[prost(uint32, repeated, tag = "1")]
    pub expression: Vec<u32>,
    /// Enum ValueKind.
    #[prost(uint32, repeated, tag = "2")]
    pub kind: Vec<u32>,
    /// An integer, 0 or 1, or the bits of a double.
    #[prost(uint64, repeated, tag = "3")]
    pub word: Vec<u64>,
    #[prost(message, required, tag = "4")]
    pub text: Strings,
}
