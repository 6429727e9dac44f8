//! Where a program leaves its values in a buffer, and how they read.

use std::sync::Arc;

use tracer_common::values::{Buffer, CUT};

use crate::internal::recording::{UNREADABLE_KEY, Value};
use crate::internal::values::{Format, TextStyle};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub conditions: Vec<Slot>,
    pub keys: Vec<Slot>,
    pub shown: Vec<Slot>,
    /// Where the texts start, after the words.
    pub texts_at: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub name: Arc<str>,
    /// The word that holds the value, or the length of its text.
    pub word: u8,
    pub form: Form,
    pub is_late: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Number(Format),
    Text {
        at: u16,
        style: TextStyle,
    },
    /// Text that NULs part into words, and pad.
    Words {
        at: u16,
    },
    /// A return address.
    Caller,
    /// A cgroup's id, which stands for its container.
    Container,
}

/// A copy of a buffer, after its head.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    /// A bit for each word that could not be read.
    pub unreadable: u64,
    pub bytes: &'a [u8],
}

impl Form {
    pub fn text_at(&self) -> Option<u16> {
        if let Self::Text { at, .. } | Self::Words { at } = self { Some(*at) } else { None }
    }
}

impl Contents<'_> {
    fn word(&self, number: u8) -> Option<u64> {
        let word = self.bytes.get(8 * usize::from(number)..)?.first_chunk()?;
        (self.unreadable >> number & 1 == 0).then_some(u64::from_ne_bytes(*word))
    }
}

impl Layout {
    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.conditions.iter().chain(&self.keys).chain(&self.shown)
    }

    /// A bit for each word that holds a value.
    pub fn words(&self) -> u64 {
        self.slots().fold(0, |words, slot| words | 1 << slot.word)
    }

    /// The expressions whose words have these bits, each once.
    pub fn names_of(&self, words: u64) -> std::collections::BTreeSet<&str> {
        self.slots().filter(|slot| words >> slot.word & 1 == 1).map(|slot| &*slot.name).collect()
    }

    /// The values of `--show`. A call that has not ended lacks the late ones.
    pub fn shown(&self, contents: Contents, has_ended: bool) -> Vec<(Arc<str>, Value)> {
        let read = |slot: &Slot| (slot.name.clone(), self.value(slot, contents).unwrap_or(Value::Unreadable));
        self.shown.iter().filter(|slot| has_ended || !slot.is_late).map(read).collect()
    }

    /// The key of the call's group. `function_at` names the code at an address of a process, and `container_of` names the
    /// container of a cgroup.
    pub fn key(
        &self,
        contents: Contents,
        mut function_at: impl FnMut(u32, u64) -> String,
        mut container_of: impl FnMut(u64) -> Option<String>,
    ) -> String {
        let part = |slot: &Slot| match (&slot.form, contents.word(slot.word)?) {
            // A return address can be the first byte of the next function.
            (Form::Caller, address) => Some(function_at(contents.word(Buffer::PID)? as u32, address.wrapping_sub(1))),
            (Form::Container, cgroup) => container_of(cgroup),
            (Form::Number(Format::Register), word) => Some(word.cast_signed().to_string()),
            _ => Some(self.value(slot, contents)?.to_string()),
        };
        let parts: Vec<_> = self.keys.iter().map(part).map(|it| it.unwrap_or_else(|| UNREADABLE_KEY.into())).collect();
        parts.join(", ")
    }

    fn value(&self, slot: &Slot, contents: Contents) -> Option<Value> {
        let word = contents.word(slot.word)?;
        let bytes = |at: u16| contents.bytes.get(self.texts_at + usize::from(at)..)?.get(..word as u32 as usize);
        let (text, is_cut) = match slot.form {
            Form::Number(ref format) => return Some(format.value(word)),
            Form::Caller | Form::Container => return Some(Value::Register(word)),
            Form::Text { at, style: TextStyle::Hex } => (hex::encode(bytes(at)?), word & CUT != 0),
            Form::Text { at, .. } => (String::from_utf8_lossy(bytes(at)?).into_owned(), word & CUT != 0),
            Form::Words { at } => {
                let padded = String::from_utf8_lossy(bytes(at)?);
                let words = padded.trim_end_matches('\0');
                (words.replace('\0', " "), word & CUT != 0 && padded.len() - words.len() < 2)
            }
        };
        Some(Value::Text(if is_cut { text + "…" } else { text }))
    }
}
