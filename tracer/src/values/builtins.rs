//! What a whole expression gives, a number or text, and the functions that make text.

use super::evaluate::{Evaluated, Evaluation};
use super::object::Object;
use super::place::{Gap, Reading};
use super::sequences::Sequence;
use super::types::{Kind, Type};
use super::{Format, Misfit, Operator, Scope, Source, TextStyle, Word};
use crate::internal::expression::{Builtin, Node, Term};

/// A [`Source::Text`] whose words may be unreadable.
#[derive(Clone)]
struct Text {
    address: Reading,
    length: Option<Reading>,
    capacity: Option<u64>,
}

impl Evaluation<'_, '_> {
    pub fn source(&self) -> Evaluated<Source> {
        let root = &self.expression.root;
        match self.shown(root)? {
            Ok(source) => Ok(source),
            Err(Gap::Unknown(reason)) => Ok(Source::Unreadable(reason.into())),
            Err(Gap::VectorRegister) => {
                Err(self.misfit(&root.span, "this value is passed in a vector register, which BPF cannot read"))
            }
        }
    }

    fn shown(&self, node: &Node) -> Evaluated<Result<Source, Gap>> {
        let (text, style) = match &node.term {
            Term::Call(Builtin::After, value, _) => return self.shown(value),
            Term::Call(Builtin::Log2, value, _) => {
                let (word, of) = self.integer(value)?;
                let is_signed = of.format() == Some(Format::Signed);
                let floor = |word: Word| {
                    let sign = if is_signed { word.clone().apply(Operator::ShiftRightSigned, 63) } else { 0.into() };
                    word.apply(Operator::FloorPowerOfTwo, 0) | sign
                };
                return Ok(self.number(word.map(floor), Format::Log2 { is_signed }));
            }
            Term::Call(Builtin::Str, ..) => (self.text(node)?, TextStyle::Plain),
            Term::Call(Builtin::Sql, value, _) => (self.text(value)?, TextStyle::Sql),
            Term::Call(Builtin::Hex, value, length) => {
                let text = self.cut_text(value, length.as_deref())?;
                let length = text.length.or(text.capacity.map(|bytes| Ok(bytes.into())));
                let missing =
                    || self.misfit(&node.span, "hex needs a length here").advise("Write hex(POINTER, LENGTH).");
                (Text { length: Some(length.ok_or_else(missing)?), capacity: None, ..text }, TextStyle::Hex)
            }
            _ => {
                let object = if self.expression.needs_type { self.compared(node)? } else { self.object(node)? };
                let inner = self.resolver.unwrapped(&object);
                let inner = self.resolver.variant(&inner).unwrap_or(inner);
                match (self.text_in(&inner), &inner.of.kind) {
                    (Some(text), Kind::Array { element, .. }) if !matches!(element.kind, Kind::Char) => {
                        let length = text.capacity.ok_or_else(|| self.not_a_value(node, &inner))?;
                        (Text { length: Some(Ok(length.into())), ..text }, TextStyle::Hex)
                    }
                    (Some(text), _) => (text, TextStyle::Plain),
                    // A reference to anything else is shown as its address.
                    (None, _) => {
                        let (word, format) =
                            inner.scalar().or_else(|| object.scalar()).ok_or_else(|| self.not_a_value(node, &inner))?;
                        return Ok(self.number(word, format));
                    }
                }
            }
        };
        let capacity = text.capacity.filter(|_| text.length.is_none()).and_then(|bytes| bytes.try_into().ok());
        let length = text.length.map(|length| self.finish(length)).transpose();
        Ok(self.finish(text.address).and_then(|address| Ok(Source::Text { address, length: length?, capacity, style })))
    }

    fn number(&self, word: Reading, format: Format) -> Result<Source, Gap> {
        Ok(Source::Number { word: self.finish(word)?, format })
    }

    fn finish(&self, word: Reading) -> Reading {
        let is_late = matches!(self.scope, Scope::Function { .. } | Scope::Instance { .. } | Scope::Future { .. })
            && self.expression.is_late();
        if is_late { Ok(word?.with_stack_at_entry(self.resolver.binary.arch().abi().sp)) } else { word }
    }

    /// The text that the node is, or points to.
    fn text(&self, node: &Node) -> Evaluated<Text> {
        match &node.term {
            Term::Call(Builtin::After, value, _) => return self.text(value),
            Term::Call(Builtin::Str, value, length) => return self.cut_text(value, length.as_deref()),
            _ => {}
        }
        // `str(arg0)` reads no debug info.
        let object = if matches!(node.term, Term::Argument(_)) { self.object(node)? } else { self.typed(node)? };
        let is_direct = |level: &Object| level.of.target().is_none_or(|target| target.target().is_none());
        if let Some(text) = self.resolver.levels(object).take_while(is_direct).find_map(|level| self.text_in(&level)) {
            return Ok(text);
        }
        let inner = self.resolver.unwrapped(&self.object(node)?);
        if let Some(Sequence { start, length, element }) = self.resolver.sequence(&inner) {
            let stride = self.resolver.size_of(&element).unwrap_or(1);
            return Ok(Text {
                address: start,
                length: Some(length.map(|it| it.apply(Operator::Multiply, stride))),
                capacity: None,
            });
        }
        match self.integer(node) {
            Ok((address, of)) if of.bytes == Some(8) => {
                let capacity = inner.of.bytes.filter(|_| matches!(inner.of.kind, Kind::Array { .. }));
                Ok(Text { address, length: None, capacity })
            }
            _ => {
                Err(self.wrong_type(node, &inner.of, "is not text or a pointer").advise(self.field_advice(&inner, "")))
            }
        }
    }

    /// The text that the object is by its type.
    fn text_in(&self, object: &Object) -> Option<Text> {
        match &object.of.kind {
            Kind::Pointer(target) if matches!(target.kind, Kind::Char) => {
                Some(Text { address: object.place.read(8), length: None, capacity: None })
            }
            // An array of one element at a struct's end stands for a longer one.
            Kind::Array { element, count } if element.is_byte() => {
                Some(Text { address: object.place.address(), length: None, capacity: count.filter(|&count| count > 1) })
            }
            _ => {
                let Sequence { start, length, .. } =
                    self.resolver.sequence(object).filter(|it| it.element.is_byte())?;
                Some(Text { address: start, length: Some(length), capacity: None })
            }
        }
    }

    fn cut_text(&self, node: &Node, length: Option<&Node>) -> Evaluated<Text> {
        let text = self.text(node)?;
        let Some(wanted) = length.map(|length| self.integer(length)).transpose()?.map(|it| it.0) else {
            return Ok(text);
        };
        let shorter = |own: Reading, wanted: Word| own.map(|own| own.clone().below(wanted.clone()).select(own, wanted));
        let length = match text.length {
            Some(own) => wanted.and_then(|wanted| shorter(own, wanted)),
            None => wanted,
        };
        Ok(Text { length: Some(length), ..text })
    }

    pub fn length(&self, node: &Node) -> Evaluated {
        const ADVICE: &str =
            "len() is for a string, a slice, a vector or an array. Text that ends at a NUL has no stored length.";
        if matches!(node.term, Term::Call(Builtin::Str | Builtin::Sql | Builtin::Hex, ..)) {
            return Err(self.misfit(&node.span, "len() takes the string itself").advise(ADVICE));
        }
        let object = self.typed(node)?;
        let length = self.resolver.levels(object.clone()).find_map(|level| match &level.of.kind {
            Kind::Array { element, count } if !matches!(element.kind, Kind::Char) => Some(Ok((*count)?.into())),
            _ => self.resolver.sequence(&level).map(|sequence| sequence.length),
        });
        let advice = || format!("{ADVICE}\n{}", self.field_advice(&object, ""));
        let length =
            length.ok_or_else(|| self.wrong_type(node, &object.of, "does not hold its length").advise(advice()))?;
        Ok(Object::computed(Type::integer(8, false), length))
    }

    fn not_a_value(&self, node: &Node, object: &Object) -> Misfit {
        let complaint = match (&object.of.kind, self.resolver.members(&object.of)) {
            (Kind::Record(_), Err(reason)) => reason,
            _ => "is not one number or text",
        };
        let advice = match &object.of.kind {
            _ if self.resolver.sequence(object).is_some() => "Write len(X), or X[0] for an element.".into(),
            Kind::Array { .. } => "Write X[0] for an element.".into(),
            Kind::Opaque if object.of.bytes.is_none() => {
                "Cast the pointer to it, as in *(u64 *)POINTER or *(i32 *)&VARIABLE.".into()
            }
            _ => self.field_advice(object, ""),
        };
        self.wrong_type(node, &object.of, complaint).advise(advice)
    }
}
