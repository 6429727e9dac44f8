//! A debugging information entry (DIE), and the references that lead from it to others.

use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};

use super::unit::{Compiler, Entry, Unit};
use super::{DebugInfo, DieId};
use crate::internal::binary::DwarfReader;

/// How many references or scopes are followed in a row, since damaged debug info can have circles.
pub const MOST_HOPS: usize = 32;

#[derive(Clone)]
pub struct Die<'a> {
    pub(super) info: Rc<DebugInfo<'a>>,
    pub(super) unit: Rc<Unit<'a>>,
    pub(super) entry: Entry<'a>,
}

impl<'a> Die<'a> {
    pub(super) fn at(info: &Rc<DebugInfo<'a>>, unit: Rc<Unit<'a>>, offset: UnitOffset) -> Option<Self> {
        Some(Self { info: info.clone(), entry: unit.reader().entry(offset).ok()?, unit })
    }

    pub fn id(&self) -> DieId {
        DieId { unit: self.unit.index, offset: self.entry.offset }
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag
    }

    pub fn compiler(&self) -> Compiler {
        self.unit.compiler
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<DwarfReader<'a>>> {
        self.entry.attr_value(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value().or_else(|| self.entry.attr_value_raw(name)?.udata_value())
    }

    /// Whether the entry itself has this flag.
    pub fn is(&self, flag: DwAt) -> bool {
        self.value(flag) == Some(AttributeValue::Flag(true))
    }

    pub fn children(&self) -> Vec<Self> {
        let mut found = Vec::new();
        let Ok(mut tree) = self.unit.reader().unit.entries_tree(Some(self.entry.offset)) else { return found };
        let Ok(mut children) = tree.root().map(|root| root.children()) else { return found };
        while let Ok(Some(child)) = children.next() {
            found.push(Self { info: self.info.clone(), unit: self.unit.clone(), entry: child.entry().clone() });
        }
        found
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        let is_in_supplement = self.info.supplement.contains(&self.unit.index);
        let id = match self.value(name)? {
            AttributeValue::UnitRef(offset) => return Self::at(&self.info, self.unit.clone(), offset),
            AttributeValue::DebugInfoRef(offset) => self.info.id_at(offset, is_in_supplement)?,
            AttributeValue::DebugInfoRefSup(offset) => self.info.id_at(offset, true)?,
            AttributeValue::DebugTypesRef(signature) => *self.info.signatures.get(&signature)?,
            _ => return None,
        };
        self.info.die(id)
    }

    /// This entry, then its abstract origin or its declaration, and so on. It inherits their attributes.
    pub fn origins(&self) -> impl Iterator<Item = Self> + use<'a> {
        let next =
            |die: &Self| die.follow(gimli::DW_AT_abstract_origin).or_else(|| die.follow(gimli::DW_AT_specification));
        std::iter::successors(Some(self.clone()), next).take(MOST_HOPS)
    }

    /// The first of [`Self::origins`] that has the attribute.
    pub fn holder_of(&self, name: DwAt) -> Option<Self> {
        self.origins().find(|die| die.entry.has_attr(name))
    }

    pub fn inherits(&self, flag: DwAt) -> bool {
        self.holder_of(flag).is_some_and(|holder| holder.is(flag))
    }

    pub fn name(&self) -> Option<&'a str> {
        self.origins().find_map(|die| die.unit.string(&die.entry, gimli::DW_AT_name))
    }

    pub fn linkage_name(&self) -> Option<&'a str> {
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
        self.origins().find_map(|die| names.into_iter().find_map(|name| die.unit.string(&die.entry, name)))
    }

    /// All that is declared in the namespace or class of this entry, in the unit that declares it.
    pub fn siblings(&self) -> Vec<Self> {
        let scope = |die: Self| Self::at(&die.info, die.unit.clone(), die.unit.scope_of(die.entry.offset)?);
        self.origins().last().and_then(scope).map_or_else(Vec::new, |scope| scope.children())
    }

    /// The name with its namespaces and classes.
    pub fn qualified_name(&self) -> Option<String> {
        let scope = |die: &Self| {
            let declaration = die.origins().last()?;
            let scope =
                Self::at(&die.info, declaration.unit.clone(), declaration.unit.scope_of(declaration.entry.offset)?)?;
            scope.follow(gimli::DW_AT_signature).or(Some(scope))
        };
        let mut names = vec![self.name()?];
        if !self.unit.is_c() && self.compiler() != Compiler::Go {
            let scopes = std::iter::successors(scope(self), scope).take(MOST_HOPS);
            names.extend(scopes.map(|scope| scope.name().unwrap_or("(anonymous)")));
        }
        names.reverse();
        Some(names.join("::"))
    }

    pub fn ranges(&self) -> impl Iterator<Item = gimli::Range> + use<'a> {
        self.unit.ranges(&self.entry)
    }
}
