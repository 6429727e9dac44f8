//! Turns an unwound stack into named frames. The frames of each address are cached.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_common::events::KERNEL_FRAMES;

use super::catalog::{Catalog, FrameIndex, TRUNCATED};
use super::folding::Folding;
use super::goroutines::go_wait;
use super::kallsyms::KernelSymbols;
use super::kernel;
use super::objects::MAX_OBJECTS;
use super::symbolizer::{Symbolizer, plain_frame};
use super::unwind::{Location, StackTrace};
use crate::internal::binary::Binary;
use crate::internal::names::is_c_runtime;
use crate::internal::recording::{Frame, FrameId, FrameKind, GoWait, Note, Sample, StackId, WaitKind, Waker};
use crate::internal::sys::syscall_numbers::SYS_futex;

pub const UNKNOWN: &str = "[unknown]";
const PROBE: &str = "[probe]";
const LOST: &str = "[lost]";
/// Stands for the kernel frames that have no name.
const KERNEL: &str = "[kernel]";
/// A stack in a chain of wakers keeps its root, and this many frames at its leaf.
const CHAIN_FRAMES: usize = 48;
/// The cache of frames is cleared when it holds more addresses than this.
const MAX_ADDRESSES: usize = 100_000;

struct NamedFile {
    symbolizer: Symbolizer,
    frames: FxHashMap<u64, Box<[FrameIndex]>>,
    was_read: bool,
    /// The file has appeared only in wakers' stacks. Any program on the host can be a waker, so such a file's debug
    /// info is not read.
    is_waker_only: bool,
}

pub struct Namer {
    with_libc: bool,
    pub(super) catalog: Catalog,
    /// Keyed by the `Binary`'s address, which stays valid because the entry holds the `Arc`.
    files: FxHashMap<*const Binary, NamedFile>,
    kernel_frames: FxHashMap<u64, FrameIndex>,
    folding: Folding,
    /// The weight, in samples, of the stacks that are named next. A stack with little weight may be folded; with
    /// `None`, no stack is.
    pub(super) weight: Option<u32>,
}

impl Namer {
    /// The C library's debug info is read only if `with_libc` is set: the library is in every stack, and reading its
    /// debug info takes 30 MB.
    pub fn new(with_libc: bool) -> Self {
        Self {
            with_libc,
            catalog: Catalog::default(),
            files: FxHashMap::default(),
            kernel_frames: FxHashMap::default(),
            folding: Folding::default(),
            weight: None,
        }
    }

    /// Names a stack and returns its id. Pass `None` for a stack that was lost.
    pub fn stack(&mut self, trace: Option<&StackTrace>) -> StackId {
        self.name(trace, false)
    }

    /// The id of a stack whose frames are known already, root first.
    pub fn of_frames(&mut self, frames: Vec<Frame>) -> StackId {
        let frames = frames.into_iter().map(|frame| self.catalog.frame(frame)).collect();
        self.catalog.stack(frames, None)
    }

    fn name(&mut self, trace: Option<&StackTrace>, is_waker: bool) -> StackId {
        let Some(trace) = trace else {
            let lost = self.catalog.marker(LOST);
            return self.catalog.stack(vec![lost], None);
        };
        let mut frames = Vec::with_capacity(trace.user.len() + trace.kernel.len() + 2);
        if trace.is_truncated {
            frames.push(self.catalog.marker(TRUNCATED));
        }
        trace.user.iter().rev().for_each(|location| self.add_user_frames(location, is_waker, &mut frames));
        let names = self.kernel_names(trace);
        if trace.is_in_probe || kernel::is_in_probe(&names) {
            frames.push(self.catalog.marker(PROBE));
        } else {
            let own = kernel::tracing_frames(&names);
            if trace.kernel.len() == KERNEL_FRAMES {
                frames.push(self.catalog.marker(TRUNCATED));
            }
            self.add_kernel_frames(&trace.kernel[own..], own == 0, &mut frames);
        }
        self.catalog.stack(frames, self.weight)
    }

    /// Names a waker: `thread` with this stack or, if the stack shows an interrupt, that interrupt alone.
    pub fn waker(&mut self, trace: Option<&StackTrace>, thread: &str) -> Waker {
        let interrupt = trace.and_then(|trace| {
            let names = self.kernel_names(trace);
            // The interrupt may itself have come in the middle of a BPF program.
            let end = kernel::interrupt_frames(&names)?;
            trace.kernel.get(kernel::tracing_frames(&names[..end])..end)
        });
        let Some(addresses) = interrupt else {
            return Waker { thread: Some(thread.into()), stack: self.name(trace, true) };
        };
        let mut frames = Vec::new();
        self.add_kernel_frames(addresses, false, &mut frames);
        Waker { thread: None, stack: self.catalog.stack(frames, self.weight) }
    }

    pub fn wait_kind(&self, trace: Option<&StackTrace>, waker: Option<&StackTrace>) -> WaitKind {
        let names = |trace: Option<&StackTrace>| trace.map_or(Vec::new(), |trace| self.kernel_names(trace));
        let by_kernel = || kernel::wait_kind(&names(trace), trace.and_then(|trace| trace.syscall), &names(waker));
        trace.and_then(go_wait).and_then(GoWait::kind).unwrap_or_else(by_kernel)
    }

    pub(super) fn note(&mut self, note: Note) -> FrameIndex {
        self.catalog.marker(&note.name())
    }

    /// The note on why a blocked stack waits, if it is a goroutine's.
    pub(super) fn go_note(&mut self, trace: Option<&StackTrace>) -> Option<FrameIndex> {
        Some(self.note(Note::Go(go_wait(trace?)?)))
    }

    /// `stack` is the named form of a blocked `trace`.
    pub(super) fn with_go_note(&mut self, stack: StackId, trace: Option<&StackTrace>) -> StackId {
        self.go_note(trace).map_or(stack, |note| self.catalog.extended(stack, note))
    }

    /// The frames of a waker's stack outside the kernel, root first.
    pub(super) fn user_frames(&mut self, trace: Option<&StackTrace>) -> Vec<FrameIndex> {
        let (user, mut frames) = (trace.map_or(&[][..], |trace| &trace.user), Vec::new());
        if let [.., root] = user.get(CHAIN_FRAMES..).unwrap_or_default() {
            self.add_user_frames(root, true, &mut frames);
            frames.push(self.catalog.marker(TRUNCATED));
        }
        user.iter().take(CHAIN_FRAMES).rev().for_each(|location| self.add_user_frames(location, true, &mut frames));
        frames
    }

    /// Whether a waker was delivering a signal.
    pub(super) fn is_signal(&self, waker: Option<&StackTrace>) -> bool {
        waker.is_some_and(|trace| kernel::is_signalling(&self.kernel_names(trace)))
    }

    pub(super) fn is_birth(&self, trace: Option<&StackTrace>) -> bool {
        trace.is_some_and(|trace| kernel::is_birth(&self.kernel_names(trace)))
    }

    /// Whether the waker was releasing a futex, and was not merely interrupted by a timer that ended the wait.
    pub fn releases_futex(&self, waker: Option<&StackTrace>) -> bool {
        waker.is_none_or(|trace| {
            trace.syscall == Some(SYS_futex as u64) && kernel::interrupt_frames(&self.kernel_names(trace)).is_none()
        })
    }

    /// Coarsens a sample with little weight, once the views hold too many samples.
    pub(super) fn fold(&mut self, sample: &mut Sample, weight: u32) {
        self.folding.fold(&mut self.catalog, sample, weight);
    }

    /// Takes the frames and stacks that are new since the last call, for an update to announce.
    pub fn take_new(&mut self) -> (Vec<Frame>, Vec<Vec<FrameId>>) {
        for file in self.files.values_mut().filter(|file| file.was_read) {
            file.symbolizer.borrow_owner().release_pages();
            file.was_read = false;
        }
        if self.files.len() > MAX_OBJECTS {
            self.files.retain(|_, file| Arc::strong_count(file.symbolizer.borrow_owner()) > 1);
        }
        let addresses: usize = self.files.values().map(|file| file.frames.len()).sum();
        if self.catalog.forget_unannounced() || addresses + self.kernel_frames.len() > MAX_ADDRESSES {
            self.files.values_mut().for_each(|file| file.frames = FxHashMap::default());
            self.kernel_frames.clear();
        }
        (std::mem::take(&mut self.catalog.new_frames), std::mem::take(&mut self.catalog.new_stacks))
    }

    fn add_user_frames(&mut self, location: &Location, is_waker: bool, frames: &mut Vec<FrameIndex>) {
        match location {
            Location::Code(binary, address) => {
                let read = || NamedFile {
                    symbolizer: Symbolizer::read(
                        binary.clone(),
                        !is_waker && (self.with_libc || !is_c_runtime(binary.name())),
                    ),
                    frames: FxHashMap::default(),
                    was_read: false,
                    is_waker_only: is_waker,
                };
                let file = self.files.entry(Arc::as_ptr(binary)).or_insert_with(read);
                if file.is_waker_only && !is_waker {
                    *file = read();
                }
                frames.extend_from_slice(file.frames.entry(*address).or_insert_with(|| {
                    file.was_read = true;
                    file.symbolizer.frames(*address).into_iter().map(|frame| self.catalog.frame(frame)).collect()
                }));
            }
            Location::File(name) => {
                let frame = plain_frame(&format!("[{name}]"), FrameKind::User);
                frames.push(self.catalog.frame(Frame { object: Some(name.to_string()), ..frame }));
            }
            Location::Unknown => frames.push(self.catalog.frame(plain_frame(UNKNOWN, FrameKind::User))),
        }
    }

    fn kernel_names(&self, trace: &StackTrace) -> Vec<&str> {
        let name =
            |(depth, &address)| KernelSymbols::shared().name(in_instruction(address, depth == 0)).unwrap_or(KERNEL);
        trace.kernel.iter().enumerate().map(name).collect()
    }

    fn add_kernel_frames(&mut self, addresses: &[u64], starts_at_leaf: bool, frames: &mut Vec<FrameIndex>) {
        for (depth, &address) in addresses.iter().enumerate().rev() {
            let address = in_instruction(address, starts_at_leaf && depth == 0);
            let frame = *self.kernel_frames.entry(address).or_insert_with(|| {
                let frame = plain_frame(KernelSymbols::shared().name(address).unwrap_or(KERNEL), FrameKind::Kernel);
                self.catalog.frame(Frame { object: Some(KERNEL.into()), ..frame })
            });
            if frames.last() != Some(&frame) {
                frames.push(frame);
            }
        }
    }
}

/// Moves a return address back into its call instruction, since the address itself may be in the next function.
fn in_instruction(address: u64, is_leaf: bool) -> u64 {
    address.wrapping_sub((!is_leaf).into())
}
