//! The numbers that stand for enum values in a file. Never change or reuse one.

use crate::internal::recording::file::DecodeError;
use crate::internal::recording::{
    Activity, CallKind, Exit, Finding, FrameKind, PerfCounter, ProbeRole, WaitKind, Weight,
};

pub trait Numbered: Sized {
    fn number(&self) -> u32;

    /// Refuses an unknown number: any stand-in for it would be shown as a fact.
    fn from_number(number: u32) -> Result<Self, DecodeError>;
}

pub fn unknown(what: &str, number: u32) -> DecodeError {
    DecodeError::Unsupported(format!("{what} number {number}").into())
}

macro_rules! numbered {
    ($enum:ident, $what:literal: $($variant:ident = $number:literal),*) => {
        impl Numbered for $enum {
            fn number(&self) -> u32 {
                match self {
                    $(Self::$variant => $number,)*
                }
            }

            fn from_number(number: u32) -> Result<Self, DecodeError> {
                match number {
                    $($number => Ok(Self::$variant),)*
                    _ => Err(unknown($what, number)),
                }
            }
        }
    };
}

numbered!(PerfCounter, "counter": PageFaults = 0, ContextSwitches = 1, CpuMigrations = 2, Cycles = 3, Instructions = 4,
    CacheMisses = 5, BranchMisses = 6);
numbered!(Weight, "profile kind": Cpu = 0, OffCpu = 1, Wall = 2, Block = 3, Mutex = 4, Heap = 5, Allocated = 6);
numbered!(CallKind, "call kind": Function = 0, Span = 1, Inlined = 2, Async = 3);
numbered!(Finding, "finding": Minor = 0, Followed = 1, OwnCode = 2, MoreOften = 3, Library = 4, TooShort = 5, TooDeep = 6,
    Unprobeable = 7, Spread = 8, Unfinished = 9, NoExcess = 10);
numbered!(Exit, "exit kind": Sites = 0, Uretprobe = 1);
numbered!(ProbeRole, "probe role": Entry = 0, Return = 1, FollowedJump = 2, TruncatingJump = 3, Loop = 4, Callee = 5);
numbered!(FrameKind, "frame kind": User = 0, Inline = 1, Kernel = 2, Marker = 3);

/// The number leaves out the waker, which has columns of its own.
impl Numbered for Activity {
    fn number(&self) -> u32 {
        match self {
            Self::OnCpu => 0,
            Self::RunQueue => 1,
            Self::Blocked { kind: WaitKind::Lock, .. } => 2,
            Self::Blocked { kind: WaitKind::Disk, .. } => 3,
            Self::Blocked { kind: WaitKind::Network, .. } => 4,
            Self::Blocked { kind: WaitKind::Sleep, .. } => 5,
            Self::Blocked { kind: WaitKind::Other, .. } => 6,
            Self::Releasing => 7,
            Self::Allocated => 8,
            Self::Freed => 9,
        }
    }

    fn from_number(number: u32) -> Result<Self, DecodeError> {
        let blocked = |kind| Self::Blocked { kind, waker: None };
        Ok(match number {
            0 => Self::OnCpu,
            1 => Self::RunQueue,
            2 => blocked(WaitKind::Lock),
            3 => blocked(WaitKind::Disk),
            4 => blocked(WaitKind::Network),
            5 => blocked(WaitKind::Sleep),
            6 => blocked(WaitKind::Other),
            7 => Self::Releasing,
            8 => Self::Allocated,
            9 => Self::Freed,
            _ => return Err(unknown("activity", number)),
        })
    }
}
