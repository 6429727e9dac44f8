//! A function's parameters and variables.

use gimli::AttributeValue;
use rustc_hash::FxHashSet;

use super::die::{Die, MOST_HOPS};
use super::{Compiler, DieId};
use crate::internal::values::types::Type;

pub struct Function<'a> {
    pub die: Die<'a>,
    /// The part of the code that starts with the function's first instruction.
    pub code: gimli::Range,
    /// In the order of the source.
    pub parameters: Vec<Variable<'a>>,
    /// Whether `parameters` are those that this copy of the function is passed.
    pub is_whole: bool,
    /// Go has any number of them.
    pub results: Vec<Type>,
}

#[derive(Clone)]
pub struct Variable<'a> {
    pub name: String,
    pub of: Type,
    pub die: Die<'a>,
}

impl<'a> Function<'a> {
    pub(super) fn read(die: Die<'a>) -> Option<Self> {
        let origin_of = |die: &Die| die.origins().last().map(|origin| origin.id());
        let (results, mut own): (Vec<_>, Vec<_>) =
            formal_parameters(&die).into_iter().partition(|it| it.inherits(gimli::DW_AT_variable_parameter));
        // gcc lists a parameter twice if it has split the function and inlined the part again.
        let located: Vec<_> =
            own.iter().filter(|it| it.value(gimli::DW_AT_location).is_some()).map(origin_of).collect();
        own.retain(|it| it.value(gimli::DW_AT_location).is_some() || !located.contains(&origin_of(it)));
        // A copy of a function that is also inlined or cloned may reorder its parameters, or leave some out.
        let declared = die.follow(gimli::DW_AT_abstract_origin).map(|it| formal_parameters(&it)).unwrap_or_default();
        let (order, present): (Vec<_>, Vec<Option<DieId>>) =
            (declared.iter().map(origin_of).collect(), own.iter().map(origin_of).collect());
        let is_given =
            |it: &Die| !it.inherits(gimli::DW_AT_variable_parameter) && !it.inherits(gimli::DW_AT_artificial);
        let (count, are_distinct) = (own.len(), FxHashSet::from_iter(&present).len() == own.len());
        own.extend(declared.into_iter().filter(|it| is_given(it) && !present.contains(&origin_of(it))));
        if present.iter().all(|origin| order.contains(origin)) {
            own.sort_by_cached_key(|it| order.iter().position(|origin| *origin == origin_of(it)));
        }
        let mut parameters: Vec<Variable> = Vec::new();
        for (position, die) in own.into_iter().enumerate() {
            let is_usable =
                |name: &&str| *name != "_" && !name.starts_with('~') && parameters.iter().all(|it| it.name != *name);
            let name = die.name().filter(is_usable).map_or_else(|| format!("_{position}"), str::to_owned);
            parameters.push(Variable { name, of: die.type_of(), die });
        }
        // Go lists a result twice if the function defers a call.
        let mut seen = FxHashSet::default();
        let mut results: Vec<Type> = results.iter().filter(|it| seen.insert(it.name())).map(Die::type_of).collect();
        results.extend(die.holder_of(gimli::DW_AT_type).map(|holder| holder.type_of()));
        Some(Self {
            code: die.ranges().next()?,
            is_whole: parameters.len() == count && are_distinct,
            die,
            parameters,
            results,
        })
    }

    /// The parameters and local variables that are in scope at `address`, those of the innermost block first.
    pub fn variables_at(&self, address: u64) -> Vec<Variable<'a>> {
        let inner = |block: &Die<'a>| {
            let is_block =
                |it: &Die| matches!(it.tag(), gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine);
            block
                .children()
                .into_iter()
                .find(|it| is_block(it) && it.ranges().any(|it| (it.begin..it.end).contains(&address)))
        };
        let blocks: Vec<_> = std::iter::successors(Some(self.die.clone()), inner).take(4 * MOST_HOPS).collect();
        let is_variable = |it: &Die| {
            matches!(it.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
                && !it.is(gimli::DW_AT_declaration)
        };
        let dies = blocks.iter().rev().flat_map(Die::children).filter(is_variable);
        // A coroutine's own bookkeeping is not the program's.
        let is_given = |name: &&str| !["_Coro_", "__coro_", "__promise"].iter().any(|it| name.starts_with(it));
        dies.filter_map(|die| Some(Variable { name: die.name().filter(is_given)?.to_owned(), of: die.type_of(), die }))
            .collect()
    }

    /// A static variable of the function, with its address and whether it is thread-local.
    pub fn static_variable(&self, name: &str) -> Option<(Type, u64, bool)> {
        let mut named = self.die.origins().flat_map(|die| die.children()).filter(|it| it.name() == Some(name));
        named.find_map(|die| {
            die.unit.fixed_address(&die.entry).map(|(address, is_local)| (die.type_of(), address, is_local))
        })
    }

    /// Whether the function has an attribute such as `ms_abi`, or the compiler has changed its parameters and says so.
    pub fn has_own_convention(&self) -> bool {
        let convention = self.die.origins().find_map(|die| die.value(gimli::DW_AT_calling_convention));
        convention.is_some_and(|it| it != AttributeValue::CallingConvention(gimli::DW_CC_normal))
    }

    /// Whether the function may have assigned to the parameter by its first instruction, as in `if (!size) size = 64`
    /// where the compiler knows the size.
    pub fn may_have_assigned(&self, parameter: &Variable) -> bool {
        let declared = parameter.die.holder_of(gimli::DW_AT_type).and_then(|it| it.follow(gimli::DW_AT_type));
        let is_const = declared.is_some_and(|of| of.tag() == gimli::DW_TAG_const_type);
        !is_const && (self.die.compiler() != Compiler::Gcc || self.die.unit.has_statement_before(self.code.begin))
    }

    pub fn prologue_end(&self) -> Option<u64> {
        self.die.unit.prologue_end(self.code)
    }
}

fn formal_parameters<'a>(function: &Die<'a>) -> Vec<Die<'a>> {
    let unpacked =
        |die: Die<'a>| if die.tag() == gimli::DW_TAG_GNU_formal_parameter_pack { die.children() } else { vec![die] };
    function.children().into_iter().flat_map(unpacked).filter(|it| it.tag() == gimli::DW_TAG_formal_parameter).collect()
}
