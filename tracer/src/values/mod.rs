//! Turns an expression into what a probe must compute, by the calling conventions, a marker's note, the symbols and
//! the debug info of one file.

mod access;
mod arguments;
mod builtins;
mod debug;
mod entry;
mod evaluate;
mod fields;
mod format;
mod futures;
mod globals;
mod line;
mod marker;
mod names;
mod object;
mod place;
mod sequences;
mod source;
mod storage;
#[cfg(test)]
mod tests;
mod types;
mod variants;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use tracer_common::arch::Register;

use self::debug::{DebugInfo, Function};
pub use self::debug::{DieId, InlinedFunction, InlinedSearch, Instance};
use self::evaluate::Evaluation;
pub use self::format::Format;
pub use self::futures::FutureLayout;
use self::object::Object;
use self::place::Place;
pub use self::source::{Operator, Resolved, Source, TextStyle, Word};
use crate::internal::binary::Binary;
use crate::internal::expression::Expression;
pub use crate::internal::expression::Mistake as Misfit;

/// How many names an error lists.
const MOST_LISTED: usize = 40;

/// The probe at which an expression is read.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// A function's first instruction.
    Function { address: u64 },
    /// A USDT marker, with its arguments as its note gives them.
    Marker { arguments: &'a str },
    /// Any instruction.
    Line { address: u64 },
    /// An inlined instance, in the function at `host`. `address` is the probe's, if that is on the call's first instruction.
    Instance { die: DieId, host: u64, address: Option<u64> },
    /// The first poll of a future of this type, in the function at `host`. Its state is `offset` bytes past a register, or
    /// past the word at `slot` from it.
    Future { of: Option<DieId>, host: u64, register: Register, slot: Option<i32>, offset: i32 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    is_of_marker: bool,
}

/// Resolves expressions for one file. It reads debug info only when an expression needs it, and keeps what it has read.
pub struct Resolver<'a> {
    binary: &'a Binary,
    debug: OnceCell<Option<Rc<DebugInfo<'a>>>>,
    /// The variables that each name may stand for.
    globals: RefCell<FxHashMap<String, Rc<[globals::Global<'a>]>>>,
}

impl<'a> Resolver<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        Self { binary, debug: OnceCell::new(), globals: RefCell::default() }
    }

    pub fn resolve(&self, expression: &Expression, scope: &Scope) -> Result<Resolved, Misfit> {
        let source = Evaluation { resolver: self, expression, scope: *scope, variables: OnceCell::new() }.source()?;
        Ok(Resolved { source, is_late: expression.is_late() })
    }

    /// Empty if they are not known. At a line, these include the local variables.
    pub fn parameters(&self, scope: &Scope) -> Vec<Parameter> {
        let parameter = |name: String, of: &types::Type| Parameter {
            name,
            type_name: of.name.to_string(),
            is_of_marker: scope.address().is_none(),
        };
        let variables = match (*scope, self.function(scope)) {
            (Scope::Marker { arguments }, _) => {
                let numbered = marker::arguments(arguments).into_iter().enumerate();
                return numbered.map(|(number, (of, _))| parameter(format!("arg{number}"), &of)).collect();
            }
            (Scope::Future { .. }, _) => {
                return self.variables(scope).into_iter().flatten().map(|(name, it)| parameter(name, &it.of)).collect();
            }
            (_, None) => Vec::new(),
            (Scope::Line { address }, Some(function)) if address != function.code.begin => {
                function.variables_at(address)
            }
            (_, Some(function)) => function.parameters,
        };
        variables.into_iter().map(|it| parameter(it.name, &it.of)).collect()
    }

    fn debug(&self) -> Option<&Rc<DebugInfo<'a>>> {
        self.debug.get_or_init(|| DebugInfo::read(self.binary)).as_ref()
    }

    fn function(&self, scope: &Scope) -> Option<Function<'a>> {
        if let Scope::Instance { die, .. } = *scope {
            return self.debug()?.instance(die);
        }
        let address = scope.address()?;
        let function = self.debug()?.function(address)?;
        (matches!(scope, Scope::Line { .. }) || function.code.begin == address).then_some(function)
    }

    /// What [`Self::parameters`] lists, with the places.
    fn variables(&self, scope: &Scope) -> Option<Vec<(String, Object)>> {
        if let Scope::Future { of, register, slot, offset, .. } = *scope {
            let plus = |word: Word, offset: i32| word + i64::from(offset).cast_unsigned();
            let base = slot.map_or(Word::Register(register), |slot| plus(Word::Register(register), slot).load(8));
            return self.future_parameters(of?, plus(base, offset));
        }
        let (function, address) = (self.function(scope)?, scope.address()?);
        let (variables, places) = if let Scope::Instance { host, address, .. } = *scope {
            let host = self.debug()?.function(host)?;
            let place = |it| {
                address.map_or(Place::Gone(line::BEFORE_START), |at| line::first_place(self.binary, &host, it, at))
            };
            (function.parameters.clone(), function.parameters.iter().map(place).collect())
        } else if address == function.code.begin {
            (function.parameters.clone(), entry::parameters(self.debug()?, self.binary, &function))
        } else {
            let variables = function.variables_at(address);
            let info = self.debug()?;
            let place = |it| match entry::is_misplaced(info, self.binary, &function, it) {
                true => Place::Gone(entry::POINTER_OR_VALUE),
                false => line::place(self.binary, &function, it, address),
            };
            let places = variables.iter().map(place).collect();
            (variables, places)
        };
        Some(variables.into_iter().zip(places).map(|(it, place)| (it.name, Object { of: it.of, place })).collect())
    }
}

impl Scope<'_> {
    fn address(&self) -> Option<u64> {
        match *self {
            Self::Function { address } | Self::Line { address } | Self::Instance { host: address, .. } => Some(address),
            Self::Future { host, .. } => Some(host),
            Self::Marker { .. } => None,
        }
    }
}

impl Instance {
    pub fn scope(&self) -> Scope<'static> {
        Scope::Instance { die: self.die, host: self.host.address, address: None }
    }
}

impl Parameter {
    /// The expression for this parameter, whose text is the parameter's name.
    pub fn expression(&self) -> Expression {
        self.name.parse().ok().filter(|_| self.is_of_marker).unwrap_or_else(|| Expression::of_parameter(&self.name))
    }
}

/// Names for an error. If there are too many, those most like `wanted` are kept.
fn listed(names: impl Iterator<Item = String>, wanted: &str) -> String {
    let mut names: Vec<String> = names.collect();
    let more = names.len().saturating_sub(MOST_LISTED);
    if more == 0 {
        return names.join(", ");
    }
    names.sort_by_cached_key(|name| (-1e3 * strsim::jaro_winkler(name, wanted)) as i32);
    format!("{}, and {more} more", names[..MOST_LISTED].join(", "))
}
