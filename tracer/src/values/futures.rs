//! The types that rustc describes its futures by: an enum with a variant for each state.

use super::debug::{DieId, Member, Position};
use super::object::Object;
use super::place::Place;
use super::types::{Kind, Record, Type};
use super::{Resolver, Scope, Word};
use crate::internal::names::{async_function_of, bare_name, demangle};

/// How many wrappers, such as `Timeout` or `Pin`, are looked through for the async function inside.
const MOST_WRAPPERS: usize = 6;

/// The future of one async function or block.
pub struct FutureLayout {
    /// The async function, without generic arguments.
    pub function: String,
    pub state_offset: u64,
    /// In the order of their states.
    pub awaits: Vec<AwaitPoint>,
}

pub struct AwaitPoint {
    /// The source file and the line.
    pub position: Option<(String, u32)>,
    /// The type or the async function that is awaited.
    pub on: Option<String>,
    pub inner: Option<InnerFuture>,
    /// Where the future has the pointer and the vtable of a boxed `dyn Future`, if that is what it awaits.
    pub dynamic: Option<u64>,
}

/// The future of another async function, inside the one that awaits it.
pub struct InnerFuture {
    pub of: DieId,
    /// Where the outer future holds a pointer, if the inner one is boxed.
    pub pointer: Option<u64>,
    /// From that pointer's target, or else from the outer future.
    pub offset: u64,
}

fn as_future(of: &Type) -> Option<&Record> {
    let Kind::Record(record) = &of.kind else { return None };
    let path = bare_name(&record.name);
    let own = path.rsplit("::").next()?;
    (own.starts_with("{async_") && own.contains("_env#")).then_some(record)
}

fn is_boxed_dyn(of: &Type) -> bool {
    let Kind::Record(record) = &of.kind else { return false };
    let boxed = record.name.strip_prefix("core::pin::Pin<alloc::boxed::Box<");
    boxed.is_some_and(|name| name.trim_start_matches('(').starts_with("dyn core::future::future::Future<"))
}

fn offset_of(field: &Member) -> Option<u64> {
    if let Position::Bytes(offset) = field.position { Some(offset) } else { None }
}

impl Resolver<'_> {
    /// Whether a poll function is an `async fn`'s and not an `async` block's. `None` if the debug info does not say.
    pub fn is_async_fn(&self, poll: &Scope) -> Option<bool> {
        Some(self.function(poll)?.die.name()?.starts_with("{async_fn#"))
    }

    /// Whether a function's result is a future. `None` if the debug info does not say.
    pub fn returns_future(&self, function: &Scope) -> Option<bool> {
        let is_future = |of: &Type| of.name.contains("Future<") || as_future(of).is_some();
        Some(self.function(function)?.results.iter().any(is_future))
    }

    /// The type of the future that a poll function polls. rustc puts the two in one namespace, under like names.
    pub fn future_of(&self, poll: &Scope) -> Option<DieId> {
        let die = self.function(poll)?.die;
        let name = die.name().filter(|name| name.starts_with("{async_"))?.replacen('#', "_env#", 1);
        let beside = die.siblings().into_iter().find(|it| it.name() == Some(&name)).map(|it| it.id());
        beside.or_else(|| {
            let pinned = self.function(poll)?.parameters.into_iter().next()?.of;
            Some(self.inner_future(&pinned, MOST_WRAPPERS)?.of)
        })
    }

    pub fn future_layout(&self, of: DieId) -> Option<FutureLayout> {
        let (die, record) = (self.debug()?.die(of)?, self.future_record(of)?);
        let variants = self.debug()?.members(&record).ok()?;
        let Position::Variant { tag, tag_bytes: 1, .. } = variants.first()?.position else { return None };
        let positions = die.variant_positions();
        let point = |(state, variant): (usize, &Member)| {
            let fields = self.members(&variant.of).unwrap_or_default();
            let awaited = fields.iter().find(|field| field.name.as_deref() == Some("__awaitee"));
            let inner =
                awaited.and_then(|field| Some(self.inner_future(&field.of, MOST_WRAPPERS)?.within(offset_of(field)?)));
            AwaitPoint {
                position: positions.get(state).cloned().flatten(),
                on: awaited.map(|it| self.awaited(&it.of)),
                inner,
                dynamic: awaited.filter(|it| is_boxed_dyn(&it.of)).and_then(offset_of),
            }
        };
        let first = tracer_common::awaits::state::SUSPENDED.into();
        let awaits = variants.iter().enumerate().skip(first).map(point).collect();
        Some(FutureLayout { function: self.async_function(&record), state_offset: tag, awaits })
    }

    fn future_record(&self, of: DieId) -> Option<Record> {
        Some(Record { die: of, name: self.debug()?.die(of)?.qualified_name()?.into() })
    }

    /// The poll function's symbol has the type of a method, where the namespace has only `{impl#3}`.
    fn async_function(&self, future: &Record) -> String {
        let of_symbol = || {
            let die = self.debug()?.die(future.die)?;
            let name = die.name()?.replacen("_env#", "#", 1);
            let poll = die.siblings().into_iter().find(|it| it.name() == Some(&name))?;
            let mut name = demangle(poll.linkage_name()?);
            while let Some(outer) = async_function_of(&name) {
                name = outer.to_owned();
            }
            Some(bare_name(&name))
        };
        let by_scopes =
            || bare_name(&future.name).split("::").filter(|it| !it.starts_with('{')).collect::<Vec<_>>().join("::");
        let is_block = bare_name(&future.name).rsplit("::").next().is_some_and(|own| own.starts_with("{async_block"));
        of_symbol().unwrap_or_else(by_scopes) + if is_block { "::{async block}" } else { "" }
    }

    fn awaited(&self, of: &Type) -> String {
        let pinned = Some(of).filter(|_| of.name.starts_with("Pin<") || of.name.starts_with("core::pin::Pin<"));
        let pointer = pinned.and_then(|of| Some(self.members(of).ok()?.first()?.of.clone()));
        match (&of.kind, as_future(of), pointer) {
            _ if is_boxed_dyn(of) => "dyn Future".to_owned(),
            (_, Some(future), _) => self.async_function(future),
            (_, _, Some(pointer)) => self.awaited(&pointer),
            (Kind::Pointer(target) | Kind::Reference(target), ..) => self.awaited(target),
            (Kind::Record(record), ..) => bare_name(&record.name),
            _ => bare_name(&of.name),
        }
    }

    /// The one future of an async function that a value is or wraps. An enum may hold something else by now.
    fn inner_future(&self, of: &Type, wrappers: usize) -> Option<InnerFuture> {
        if let Some(future) = as_future(of) {
            return Some(InnerFuture { of: future.die, pointer: None, offset: 0 });
        }
        let Kind::Record(record) = &of.kind else { return None };
        let is_pin = record.name.starts_with("core::pin::Pin<");
        if !record.name.contains("_env#") {
            return None;
        }
        let of_field = |field: &Member| {
            let offset = offset_of(field)?;
            let inner = match field.of.target().filter(|_| is_pin) {
                Some(target) => {
                    let inner =
                        self.inner_future(target, wrappers.checked_sub(1)?).filter(|it| it.pointer.is_none())?;
                    InnerFuture { pointer: Some(0), ..inner }
                }
                None => self.inner_future(&field.of, wrappers.checked_sub(1)?)?,
            };
            Some(inner.within(offset))
        };
        let fields = self.members(of).ok()?;
        let mut inner = fields.iter().filter_map(of_field);
        inner.next().filter(|_| inner.next().is_none())
    }

    /// An async function's parameters, which stay in its future. `state` is the address of the future's state.
    pub(super) fn future_parameters(&self, of: DieId, state: Word) -> Option<Vec<(String, Object)>> {
        let variants = self.debug()?.members(&self.future_record(of)?).ok()?;
        let unpolled = variants.first()?;
        let Position::Variant { tag, .. } = unpolled.position else { return None };
        let parameter = |field: &Member| {
            let offset = offset_of(field)?;
            let object =
                Object { of: field.of.clone(), place: Place::Memory(state.clone() + offset.wrapping_sub(tag)) };
            // An async block can capture a variable by reference. `#[async_trait]` renames `self`.
            let name = field.name.as_deref()?;
            let name = if name == "__self" { "self" } else { name.strip_prefix("_ref__").unwrap_or(name) };
            Some((name.to_owned(), object))
        };
        Some(self.members(&unpolled.of).ok()?.iter().filter_map(parameter).collect())
    }
}

impl InnerFuture {
    fn within(self, offset: u64) -> Self {
        match self.pointer {
            Some(pointer) => Self { pointer: Some(pointer.wrapping_add(offset)), ..self },
            None => Self { offset: self.offset.wrapping_add(offset), ..self },
        }
    }
}
