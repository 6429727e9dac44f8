//! Where a row's calls begin, which is where their values are read.

use std::sync::Arc;

use tracer_common::site::Register;

use crate::internal::binary::Binary;
use crate::internal::values::{DieId, Scope};

/// A probe at which a row's calls begin.
#[derive(Clone)]
pub struct CallStart {
    pub binary: Arc<Binary>,
    /// The probe's address.
    pub address: u64,
    pub origin: Origin,
    /// For a probe in the function's caller, the bytes that are still to go on the stack.
    pub pushes: Option<i32>,
}

/// What gives expressions their meaning at a probe: an owned [`Scope`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// The function at this address, which the probe may lie a few instructions into.
    Function(u64),
    /// A marker with these arguments.
    Marker(String),
    /// The instruction at this address.
    Line(u64),
    /// An inlined instance, in the function at `host`. `address` is the probe's, if that is on the call's first instruction.
    Instance { die: DieId, host: u64, address: Option<u64> },
    /// A poll in the function at `host`. The future's state is `offset` bytes past a register, or past the word at `slot`
    /// from it.
    Future { of: Option<DieId>, host: u64, register: Register, slot: Option<i32>, offset: i32 },
}

impl Origin {
    pub(super) fn scope(&self) -> Scope<'_> {
        match *self {
            Self::Function(address) => Scope::Function { address },
            Self::Marker(ref arguments) => Scope::Marker { arguments },
            Self::Line(address) => Scope::Line { address },
            Self::Instance { die, host, address } => Scope::Instance { die, host, address },
            Self::Future { of, host, register, slot, offset } => Scope::Future { of, host, register, slot, offset },
        }
    }
}
