//! What the names in an expression stand for: arguments, the result, parameters and variables.

use super::arguments::Convention;
use super::evaluate::{Evaluated, Evaluation};
use super::globals::Search;
use super::object::Object;
use super::place::Place;
use super::types::{Kind, Type};
use super::{Scope, Word, entry, listed, marker, storage};
use crate::internal::binary::DataSymbol;
use crate::internal::expression::{Node, Span, Term};
use crate::internal::words::plural;

impl Evaluation<'_, '_> {
    pub fn argument(&self, node: &Node, number: u8) -> Evaluated {
        let binary = self.resolver.binary;
        match self.scope {
            Scope::Function { address } => Ok(Object {
                of: Type::untyped(),
                place: Convention::of(binary, address).argument(binary.arch(), number),
            }),
            Scope::Marker { arguments } => {
                let arguments = marker::arguments(arguments);
                let Some((of, operand)) = arguments.get(usize::from(number)) else {
                    let message = format!("the marker has {}", plural(arguments.len() as u64, "argument"));
                    return Err(self.misfit(&node.span, message).advise(self.parameter_advice("")));
                };
                let symbols = |name: &str| {
                    let mut found = binary.data_symbols(name).into_iter().filter(|symbol| symbol.name == name);
                    found.next().filter(|_| found.next().is_none())?.address
                };
                Ok(Object { of: of.clone(), place: marker::place(binary.arch(), operand, &symbols) })
            }
            Scope::Instance { .. } | Scope::Future { .. } => {
                self.variables().get(usize::from(number)).map(|it| it.1.clone()).ok_or_else(|| {
                    let kind = if matches!(self.scope, Scope::Future { .. }) { "async" } else { "inlined" };
                    let message =
                        format!("the {kind} function has {}", plural(self.variables().len() as u64, "known parameter"));
                    self.misfit(&node.span, message).advise(self.parameter_advice(""))
                })
            }
            Scope::Line { .. } => {
                let misfit = self.misfit(&node.span, "past a function's start, its arguments have moved");
                Err(misfit.advise(self.parameter_advice("")))
            }
        }
    }

    pub fn result(&self, node: &Node) -> Evaluated {
        match self.scope {
            Scope::Function { .. } => Ok(Object { of: Type::untyped(), place: Place::Word(Word::Result) }),
            Scope::Instance { .. } => {
                Err(self.misfit(&node.span, "the debug info does not say where an inlined call leaves its result"))
            }
            Scope::Future { .. } => {
                Err(self.misfit(&node.span, "the debug info does not say where an async call leaves its result"))
            }
            _ => Err(self.misfit(&node.span, "only a function has a result").advise(self.parameter_advice(""))),
        }
    }

    /// The node's value, with the type that the debug info gives it if it is `argN` or `ret`.
    pub fn typed(&self, node: &Node) -> Evaluated {
        let (plain, resolver) = (self.object(node)?, self.resolver);
        let typed = match (&node.term, self.scope) {
            (Term::Result, _) => {
                resolver.function(&self.scope).and_then(|it| entry::result(resolver.debug()?, resolver.binary, &it))
            }
            (Term::Argument(_), Scope::Function { .. }) => {
                let is_there = |it: &&Object| {
                    it.of.bytes.is_some_and(|bytes| bytes <= 8) && it.place.read(1) == plain.place.read(1)
                };
                self.variables().iter().map(|it| &it.1).find(is_there).cloned()
            }
            _ => None,
        };
        Ok(typed.unwrap_or(plain))
    }

    /// The left side of a comparison. The upper half of a register that holds an `int` is not part of it, so `ret < 0`
    /// needs the type.
    pub fn compared(&self, node: &Node) -> Evaluated {
        let typed = self.typed(node)?;
        if matches!(typed.of.kind, Kind::Reference(_) | Kind::Record(_)) && node.term != Term::Result {
            self.object(node)
        } else {
            Ok(typed)
        }
    }

    fn variables(&self) -> &[(String, Object)] {
        self.variables.get_or_init(|| self.resolver.variables(&self.scope)).as_deref().unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> Option<Object> {
        self.variables().iter().find(|it| it.0 == name).map(|it| it.1.clone())
    }

    /// A parameter, else a static variable of the function, else a global.
    pub fn named(&self, name: &str, span: &Span) -> Evaluated {
        let binary = self.resolver.binary;
        let own_static = || {
            let (of, address, is_thread_local) = self.resolver.function(&self.scope)?.static_variable(name)?;
            let symbol = DataSymbol { name: "", address: Some(address), size: 0, is_thread_local, is_local: true };
            Some(Object { of, place: Place::at(storage::address(binary, &symbol)) })
        };
        let receiver = || {
            self.parameter(if name == "this" { "self" } else { "this" }).filter(|_| ["this", "self"].contains(&name))
        };
        if let Some(object) = self.parameter(name).or_else(own_static).or_else(receiver) {
            return Ok(object);
        }
        match self.resolver.global(name, self.scope.address()) {
            Search::Found(object) => Ok(object),
            Search::Ambiguous(names) => Err(self
                .misfit(span, format!("{name} could be any of {}", plural(names.len() as u64, "variable")))
                .advise(format!("Variables: {}", listed(names.into_iter(), name)))),
            Search::Missing(elsewhere) => {
                let mut advice = self.parameter_advice(name);
                if !elsewhere.is_empty() {
                    advice +=
                        &format!("\nVariables of that name in other scopes: {}", listed(elsewhere.into_iter(), name));
                }
                Err(self.misfit(span, format!("there is no parameter or variable {name}")).advise(advice))
            }
        }
    }

    pub fn parameter_advice(&self, wanted: &str) -> String {
        const WITHOUT: &str = "Use arg0 to arg11, with casts and str(), as in (i32)arg0.";
        let (resolver, file) = (self.resolver, self.resolver.binary.name());
        let parameters = resolver.parameters(&self.scope);
        match self.scope {
            _ if !parameters.is_empty() => {
                format!("Parameters: {}", listed(parameters.into_iter().map(|it| it.name), wanted))
            }
            Scope::Marker { .. } => "The marker has no arguments.".into(),
            Scope::Future { of: Some(_), .. } => "The async function has no parameters.".into(),
            Scope::Future { .. } => {
                format!(
                    "The parameters are in the future, whose layout {file} does not describe; build with `debug = 2`."
                )
            }
            _ if resolver.function(&self.scope).is_some() => {
                "The debug info lists no parameters. It has none if it holds only line tables.".into()
            }
            _ => match resolver.debug() {
                None => format!("{file} has no debug info, so its parameters have no names. {WITHOUT}"),
                Some(info) if self.scope.address().is_some_and(|address| info.lacks_split_unit(address)) => {
                    format!(
                        "{file} has its types in a .dwo file that was not found; give its folder with --debug-dir. {WITHOUT}"
                    )
                }
                Some(_) => format!("The debug info of {file} does not describe this function. {WITHOUT}"),
            },
        }
    }
}
