//! What an expression reads from a call, and the kinds of call.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value {
    Unreadable,
    Signed(i64),
    Unsigned(u64),
    /// A pointer, or a register of unknown type.
    Register(u64),
    Float(f64),
    Bool(bool),
    /// As the target holds it, so each view must escape it.
    Text(String),
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable => out.write_str("?"),
            Self::Signed(number) => write!(out, "{number}"),
            Self::Unsigned(number) => write!(out, "{number}"),
            // Small numbers, negative ones too, are unlikely to be addresses.
            Self::Register(word) if (-4_096..1 << 24).contains(&word.cast_signed()) => {
                write!(out, "{}", word.cast_signed())
            }
            Self::Register(word) => write!(out, "{word:#x}"),
            // Unlike `Display`, `Debug` writes 1e300 with an exponent.
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Bool(truth) => write!(out, "{truth}"),
            Self::Text(text) => out.write_str(text),
        }
    }
}

/// What a row of a report times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CallKind {
    #[default]
    Function,
    /// From one point to another. It has no frame of its own in stacks.
    Span,
    /// A function's inlined instances.
    Inlined,
    /// From the first poll of a future to its last.
    Async,
}

impl CallKind {
    /// As JSON has it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Span => "span",
            Self::Inlined => "inlined",
            Self::Async => "async",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Inlined => "inlined function",
            Self::Async => "async function",
            Self::Function | Self::Span => self.key(),
        }
    }
}
