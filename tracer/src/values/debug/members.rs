//! The members of a struct, a class or a union.

use std::rc::Rc;

use gimli::{AttributeValue, DwAt};

use super::die::{Die, MOST_HOPS};
use super::{DebugInfo, DieId};
use crate::internal::binary::source_path;
use crate::internal::values::types::{Kind, Record, Type};

/// Go's attribute for an embedded field, from `cmd/internal/dwarf`.
const GO_EMBEDDED_FIELD: DwAt = DwAt(0x2903);

#[derive(Clone, Debug)]
pub struct Member {
    /// `None` for a base class, and for an anonymous struct or union.
    pub name: Option<String>,
    pub of: Type,
    pub position: Position,
    /// Whether the member's own fields can be named as if they were its holder's.
    pub is_transparent: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Position {
    Bytes(u64),
    Bits {
        start: u64,
        count: u64,
    },
    /// This entry's expression computes the address of a virtual base class.
    Computed(DieId),
    /// A variant of a Rust enum, which is there while the integer at `tag` has the `value`. The variant without a value
    /// is there while no other is.
    Variant {
        tag: u64,
        tag_bytes: u64,
        value: Option<u64>,
    },
}

impl<'a> DebugInfo<'a> {
    /// The entry that defines the record, or why there is none.
    pub fn record(self: &Rc<Self>, record: &Record) -> Result<Die<'a>, &'static str> {
        let die = self.die(record.die).ok_or("has damaged debug info")?;
        if die.is(gimli::DW_AT_declaration) { self.definition(&record.name, &die) } else { Ok(die) }
    }

    pub fn members(self: &Rc<Self>, record: &Record) -> Result<Rc<[Member]>, &'static str> {
        if let Some(known) = self.members.borrow().get(&record.die) {
            return Ok(known.clone());
        }
        let children = self.record(record)?.children();
        let is_static = |child: &Die| child.is(gimli::DW_AT_declaration) || child.is(gimli::DW_AT_external);
        let is_member = |child: &&Die| matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
        let members = children.iter().filter(is_member).filter(|child| !is_static(child)).map(Die::as_member);
        let members: Rc<[Member]> = match children.iter().find(|child| child.tag() == gimli::DW_TAG_variant_part) {
            Some(part) => part.variants().ok_or("is an enum whose variants cannot be told apart")?,
            None => members.collect(),
        };
        self.members.borrow_mut().insert(record.die, members.clone());
        Ok(members)
    }

    /// The size, which for a type that is only declared comes from its definition.
    pub fn size_of(self: &Rc<Self>, of: &Type) -> Option<u64> {
        of.bytes.or_else(|| match &of.kind {
            Kind::Record(record) => self.record(record).ok()?.number(gimli::DW_AT_byte_size),
            Kind::Array { element, count } => (*count)?.checked_mul(self.size_of(element)?),
            _ => None,
        })
    }

    /// The type of a template's first parameter.
    pub fn first_type_argument(self: &Rc<Self>, record: &Record) -> Option<Type> {
        let children = self.record(record).ok()?.children();
        children.iter().find(|child| child.tag() == gimli::DW_TAG_template_type_parameter).map(Die::type_of)
    }

    /// Whether C++ passes the type as a pointer to a copy, as "non-trivial for the purposes of calls" in
    /// <https://itanium-cxx-abi.github.io/cxx-abi/abi.html>. `None` if the debug info does not say.
    pub fn is_passed_by_pointer(self: &Rc<Self>, of: &Type, depth: usize) -> Option<bool> {
        let record = match &of.kind {
            _ if depth > MOST_HOPS => return None,
            Kind::Record(record) if record.string_layout().is_some() => return Some(true),
            Kind::Record(record) => record,
            Kind::Array { element, .. } => return self.is_passed_by_pointer(element, depth + 1),
            _ => return Some(false),
        };
        let class = self.record(record).ok()?;
        if let Some(AttributeValue::CallingConvention(convention)) = class.value(gimli::DW_AT_calling_convention) {
            return Some(convention == gimli::DW_CC_pass_by_reference);
        }
        // gcc leaves that attribute out.
        if class.has_own_way_to_copy() {
            return Some(true);
        }
        let members = self.members(record).ok()?;
        let mut verdicts = members.iter().map(|member| self.is_passed_by_pointer(&member.of, depth + 1));
        verdicts.find(|&verdict| verdict != Some(false)).unwrap_or(Some(false))
    }
}

impl Die<'_> {
    fn as_member(&self) -> Member {
        let (name, of) = (self.name().map(str::to_owned), self.type_of());
        let location = self.value(gimli::DW_AT_data_member_location);
        let offset = location.map_or(Some(0), |location| location.udata_value());
        // Before DWARF 5, a bit-field is counted from the top of the integer that holds it.
        let old_start = |count: u64| {
            let holder = self.number(gimli::DW_AT_byte_size).or(of.bytes)?;
            let above = match self.entry.attr_value_raw(gimli::DW_AT_bit_offset)? {
                AttributeValue::Sdata(above) => above.cast_unsigned(),
                above => above.udata_value()?,
            };
            Some(offset?.wrapping_add(holder).wrapping_mul(8).wrapping_sub(above).wrapping_sub(count))
        };
        let position = match (self.number(gimli::DW_AT_bit_size), offset) {
            (Some(count), Some(offset)) => {
                let start = self.number(gimli::DW_AT_data_bit_offset).or_else(|| old_start(count));
                Position::Bits { start: start.unwrap_or(offset.wrapping_mul(8)), count }
            }
            (None, Some(offset)) => Position::Bytes(offset),
            (_, None) => Position::Computed(self.id()),
        };
        Member { is_transparent: name.is_none() || self.is(GO_EMBEDDED_FIELD), name, of, position }
    }

    /// The file and the line of each variant of an enum. That of a future's state is its await's.
    pub fn variant_positions(&self) -> Vec<Option<(String, u32)>> {
        let parts = self.children().into_iter().filter(|child| child.tag() == gimli::DW_TAG_variant_part);
        let position = |variant: Die| {
            let member = variant.children().into_iter().next()?;
            let file = source_path(member.unit.reader(), member.number(gimli::DW_AT_decl_file)?)?;
            Some((file.to_string_lossy().into_owned(), member.number(gimli::DW_AT_decl_line)? as u32))
        };
        parts.flat_map(|part| part.children()).filter(|it| it.tag() == gimli::DW_TAG_variant).map(position).collect()
    }

    fn variants(&self) -> Option<Rc<[Member]>> {
        let tag = self.follow(gimli::DW_AT_discr).map(|tag| tag.as_member());
        let variant = |variant: &Die| {
            let member = variant.children().first()?.as_member();
            let Some(tag) = &tag else { return Some(member) };
            let (Position::Bytes(offset), Position::Bytes(0), Some(tag_bytes @ 1..=8)) =
                (tag.position, member.position, tag.of.bytes)
            else {
                return None;
            };
            let value =
                variant.constant(gimli::DW_AT_discr_value).map(|value| value & u64::MAX >> (64 - 8 * tag_bytes));
            Some(Member { position: Position::Variant { tag: offset, tag_bytes, value }, ..member })
        };
        self.children().iter().filter(|child| child.tag() == gimli::DW_TAG_variant).map(variant).collect()
    }

    /// Whether the class itself, its members aside, cannot be copied as bytes.
    fn has_own_way_to_copy(&self) -> bool {
        let class = self.name().unwrap_or_default();
        let constructor = class.split('<').next();
        let full_name = self.qualified_name().unwrap_or_default();
        let is_own_reference = |parameter: &Die| match parameter.type_of().kind {
            Kind::Reference(target) => matches!(&target.kind, Kind::Record(record) if *record.name == full_name),
            _ => false,
        };
        let (mut has_deleted, mut has_usable) = (false, false);
        for child in self.children() {
            if child.entry.has_attr(gimli::DW_AT_virtuality) {
                return true;
            }
            let name = child.name().filter(|_| child.tag() == gimli::DW_TAG_subprogram).unwrap_or("?");
            let is_default = child.is(gimli::DW_AT_artificial)
                || child.number(gimli::DW_AT_defaulted) == Some(gimli::DW_DEFAULTED_in_class.0.into());
            let copies = Some(name) == constructor && {
                let is_given = |it: &Die| it.tag() == gimli::DW_TAG_formal_parameter && !it.is(gimli::DW_AT_artificial);
                let given: Vec<_> = child.children().into_iter().filter(is_given).collect();
                matches!(&given[..], [only] if is_own_reference(only))
            };
            match (copies || name.starts_with('~'), child.is(gimli::DW_AT_deleted)) {
                (true, true) => has_deleted |= copies,
                (true, false) if is_default => has_usable |= copies,
                (true, false) => return true,
                (false, _) => {}
            }
        }
        has_deleted && !has_usable
    }
}
