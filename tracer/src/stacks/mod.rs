//! Turns the kernel's copies of stacks into named samples.
//!
//! [`Unwinder`] and [`Namer`] work on any thread's stack. [`Sampler`] applies them to the samples of a trace or
//! profile. It unwinds each stack at once, while the process's files can still be opened, and leaves naming to a worker
//! thread.

mod address_spaces;
mod attribution;
mod blocked;
mod catalog;
mod chains;
mod copy;
mod dump;
mod dwarf;
mod folding;
mod goroutines;
mod group_folding;
mod history;
mod kallsyms;
mod kernel;
mod mutexes;
mod namer;
mod objects;
mod ongoing_waits;
mod profile;
mod quota;
mod rules;
mod sampler;
mod snapshot;
mod symbolizer;
mod titles;
mod unfinished_waits;
mod unwind;
mod waits;
mod worker;

pub use copy::StackCopy;
pub(crate) use dump::dump_process;
pub use dump::dump_threads;
pub(crate) use goroutines::GoProcess;
pub use kallsyms::KernelSymbols;
pub(crate) use kernel::interrupt_entries;
pub use namer::Namer;
pub use ongoing_waits::OngoingWaits;
pub(crate) use ongoing_waits::process_name;
pub use sampler::Sampler;
pub(crate) use snapshot::snapshot_of;
pub use snapshot::{ThreadStack, snapshot};
pub(crate) use symbolizer::Symbolizer;
pub use symbolizer::function_frame;
pub use unwind::{Location, StackTrace, Unwinder};
pub(crate) use worker::{EarlierCall, SampleBatch, Suspensions};
