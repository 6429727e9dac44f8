//! The numbers by which the kernel knows functions and callees. They hold from one plan of a session to the next.

use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;

use super::AwaitTable;
use crate::internal::binary::Binary;

/// A file's device and inode, to which probes bind.
pub type FileId = (u64, u64);

pub fn file_id(binary: &Binary) -> FileId {
    binary.file().metadata().map_or((0, 0), |metadata| (metadata.dev(), metadata.ino()))
}

#[derive(Default)]
pub struct Names {
    functions: FxHashMap<(FileId, u64), u32>,
    spans: FxHashMap<(FileId, String), u32>,
    callees: Vec<String>,
    callee_numbers: FxHashMap<String, i32>,
    pub(crate) awaits: AwaitTable,
}

impl Names {
    pub fn function(&mut self, file: FileId, address: u64) -> u32 {
        let next = self.function_count();
        *self.functions.entry((file, address)).or_insert(next)
    }

    /// Spans and functions are numbered together.
    pub(super) fn span(&mut self, file: FileId, name: &str) -> u32 {
        let next = self.function_count();
        *self.spans.entry((file, name.to_owned())).or_insert(next)
    }

    pub fn function_count(&self) -> u32 {
        (self.functions.len() + self.spans.len()) as u32
    }

    pub fn callee(&mut self, name: &str) -> i32 {
        *self.callee_numbers.entry(name.to_owned()).or_insert_with(|| {
            self.callees.push(name.to_owned());
            self.callees.len() as i32 - 1
        })
    }

    pub fn callee_name(&self, number: u64) -> Option<&str> {
        self.callees.get(number as usize).map(String::as_str)
    }
}
