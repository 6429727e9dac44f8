//! Decodes the ring buffer's events.

use tracer_common::events::{
    self, CallEnd, EnclosingCall, FirstRun, Freed, OtherThread, StackDetail, StackHead, WaitEnd,
};
use tracer_common::values::Head;

use super::{ValueEvent, ValueMaps};
use crate::internal::plan::Contents;
use crate::internal::recording::CallValues;

pub enum Event<'a> {
    CallEnd(CallEnd),
    Stack(StackEvent<'a>),
    WaitEnd(WaitEnd),
    Freed(Freed),
    FirstRun(FirstRun),
}

#[derive(Clone, Copy)]
pub struct StackEvent<'a> {
    pub head: &'a StackHead,
    pub calls: &'a [EnclosingCall],
    /// With the stack's bytes; `None` if the ring was too full for them.
    pub copy: Option<(&'a StackDetail, &'a [u8])>,
}

/// Anything in the ring. The released [`Event`] takes no new variant.
pub(crate) enum Record<'a> {
    Event(Event<'a>),
    Values(ValueEvent<'a>),
    OtherThread(&'a OtherThread),
    /// A thread or goroutine, and the values of the call that it is in.
    ThreadValues(u64, CallValues),
}

impl<'a> Record<'a> {
    pub fn decode(mut bytes: &'a [u8], values: Option<&ValueMaps>) -> Option<Self> {
        let kind = u32::from_ne_bytes(*bytes.first_chunk()?);
        match kind {
            events::WAKER | events::CPU_HOLDER => Some(Self::OtherThread(&take(&mut bytes, 1)?[0])),
            events::VALUES | events::NEW_KEY | events::THREAD_VALUES => {
                let head: &Head = &take(&mut bytes, 1)?[0];
                let event = ValueEvent { head, contents: Contents { unreadable: head.unreadable.get(), bytes } };
                match kind {
                    events::THREAD_VALUES => Some(Self::ThreadValues(head.key.get(), values?.shown_so_far(event)?)),
                    _ => Some(Self::Values(event)),
                }
            }
            _ => Event::decode(bytes).map(Self::Event),
        }
    }
}

impl<'a> Event<'a> {
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        match u32::from_ne_bytes(*bytes.first_chunk()?) {
            events::CALL_END => Some(Self::CallEnd(take(&mut bytes, 1)?[0])),
            events::WAIT_END => Some(Self::WaitEnd(take(&mut bytes, 1)?[0])),
            events::FREED => Some(Self::Freed(take(&mut bytes, 1)?[0])),
            events::FIRST_RUN => Some(Self::FirstRun(take(&mut bytes, 1)?[0])),
            _ => {
                let head: &StackHead = &take(&mut bytes, 1)?[0];
                let detail = take(&mut bytes, (head.is_lost == 0).into())?.first();
                let calls = take(&mut bytes, head.calls.into())?;
                Some(Self::Stack(StackEvent { head, calls, copy: detail.map(|detail| (detail, bytes)) }))
            }
        }
    }
}

/// The records of `tracer_common::events`.
trait Plain {}
impl Plain for CallEnd {}
impl Plain for EnclosingCall {}
impl Plain for FirstRun {}
impl Plain for Freed {}
impl Plain for Head {}
impl Plain for OtherThread {}
impl Plain for StackHead {}
impl Plain for StackDetail {}
impl Plain for WaitEnd {}

fn take<'a, T: Plain>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [T]> {
    let records = bytes.split_off(..count * size_of::<T>())?.as_ptr().cast::<T>();
    // SAFETY: size and alignment are checked, and any bytes are a valid record, which is all integers.
    records.is_aligned().then(|| unsafe { std::slice::from_raw_parts(records, count) })
}

/// A thread's name as the kernel keeps it.
pub fn thread_name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
