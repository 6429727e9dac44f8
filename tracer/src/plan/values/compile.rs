//! Compiles fields into the steps that BPF runs.

use anyhow::{Result, ensure};
use tracer_common::arch::{Arch, Register};
use tracer_common::site::Place;
use tracer_common::values::{
    Buffer, CUT, Head, KernelField, Literal, Operation, Program, SQL_CHUNK_BYTES, Step, UNTIL_NUL, text_room,
};

use super::conditions::{Subject, Test};
use super::fields::{Content, Field, Role};
use super::layout::{Form, Layout, Slot};
use super::request::Builtin;
use crate::internal::error::UsageError;
use crate::internal::values::{Format, Operator, Source, TextStyle, Word};

/// The probed instruction at which calls begin.
#[derive(Clone, Copy)]
pub struct Start {
    pub arch: Arch,
    pub address: u64,
    /// Where the stack pointer that the expressions mean is. A function's entry probe may be past its first pushes.
    pub sp: Place,
    /// For an inlined instance, the address of its host, which is its caller.
    pub host: Option<u64>,
}

pub struct Compiled {
    /// The early steps and the late ones. A literal's number is its index in `literals`.
    pub steps: [Vec<Step>; 2],
    pub literals: Vec<Literal>,
    pub layout: Layout,
    /// Those of [`Program`].
    pub flags: u16,
    /// The bytes of a buffer that hold the values, and all that the steps use.
    pub value_bytes: u32,
    pub buffer_bytes: u32,
}

struct Compiler {
    start: Start,
    max_string: u16,
    steps: [Vec<Step>; 2],
    is_late: bool,
    literals: Vec<Literal>,
    /// The first word that no step has used. Only such a word can keep a value until the call ends.
    fresh: u32,
    spare: Vec<u8>,
    text_bytes: u32,
}

pub fn compile(fields: &[Field], start: Start, max_string: u16) -> Result<Compiled> {
    let mut compiler = Compiler {
        start,
        max_string,
        steps: Default::default(),
        is_late: false,
        literals: Vec::new(),
        fresh: Buffer::FIRST_FREE_WORD.into(),
        spare: Vec::new(),
        text_bytes: 0,
    };
    let (mut layout, mut flags, mut slots) = (Layout::default(), 0, Vec::<Slot>::new());
    for field in fields {
        compiler.is_late = field.is_late;
        let same = fields.iter().zip(&slots).find(|(it, _)| it.content == field.content && it.is_late == field.is_late);
        let (word, form) = same.map_or_else(|| compiler.read(&field.content), |(_, it)| (it.word, it.form.clone()));
        let slot = Slot { name: field.name.clone(), word, form, is_late: field.is_late };
        let late = |flag| if field.is_late { flag } else { 0 };
        let (list, flag) = match &field.role {
            Role::Condition(test) => {
                compiler.require(test, &slot);
                (&mut layout.conditions, late(Program::FILTERS_LATE))
            }
            Role::Key => (&mut layout.keys, Program::GROUPS | late(Program::GROUPS_LATE)),
            Role::Shown => (&mut layout.shown, Program::SHOWS),
        };
        list.push(slot.clone());
        slots.push(slot);
        flags |= flag;
    }
    compiler.is_late = flags & Program::GROUPS_LATE != 0;
    layout.keys.iter().for_each(|slot| compiler.add_to_key(slot));
    compiler.finish(layout, flags)
}

impl Compiler {
    /// Puts the texts after the words, whose number is known only now.
    fn finish(mut self, mut layout: Layout, flags: u16) -> Result<Compiled> {
        let (texts_at, head) = (8 * self.fresh, size_of::<Head>() as u32);
        let has_sql = self.steps.iter().flatten().any(|step| step.operation == Operation::Sql);
        let value_bytes = head + texts_at + self.text_bytes;
        let buffer_bytes = (value_bytes + if has_sql { SQL_CHUNK_BYTES } else { 0 }).next_multiple_of(64);
        ensure!(
            self.fresh <= Buffer::WORDS.into() && (buffer_bytes as usize) < Buffer::MOST_BYTES,
            UsageError("the expressions read too much of each call; give fewer, or lower --max-string".to_owned())
        );
        for step in self.steps.iter_mut().flatten() {
            step.text_at += texts_at as u16;
            if step.operation == Operation::Sql {
                step.operand = (value_bytes - head).into();
            }
        }
        layout.texts_at = texts_at as usize;
        Ok(Compiled { steps: self.steps, literals: self.literals, layout, flags, value_bytes, buffer_bytes })
    }

    /// Past the limit the number means nothing, and [`Self::finish`] fails.
    fn fresh_word(&mut self) -> u8 {
        self.fresh += 1;
        (self.fresh - 1) as u8
    }

    /// Runs `work` with a word that is free again afterwards.
    fn with_spare(&mut self, work: impl FnOnce(&mut Self, u8)) {
        let word = self.spare.pop().unwrap_or_else(|| self.fresh_word());
        work(self, word);
        self.spare.push(word);
    }

    fn emit(&mut self, step: Step) {
        self.steps[usize::from(self.is_late)].push(step);
    }

    /// The steps that read a value, into a word of its own.
    fn read(&mut self, content: &Content) -> (u8, Form) {
        match content {
            Content::Builtin(Builtin::Pid) => return (Buffer::PID, Form::Number(Format::Unsigned)),
            Content::Builtin(Builtin::Caller) if self.start.host.is_none() => {
                return (Buffer::RETURN_ADDRESS, Form::Caller);
            }
            _ => {}
        }
        let to = self.fresh_word();
        let form = match content {
            Content::Source(Source::Number { word, format }) => {
                self.compute(word, to);
                Form::Number(format.clone())
            }
            Content::Source(Source::Text { address, length, capacity, style }) => {
                self.compute(address, to);
                Form::Text { at: self.text(to, length.as_ref(), *capacity, *style), style: *style }
            }
            Content::Builtin(Builtin::Caller) if let Some(host) = self.start.host => {
                // A return address is looked up one byte earlier.
                self.compute(&Word::FileAddress(host + 1), to);
                Form::Caller
            }
            Content::Builtin(Builtin::Thread) => {
                let text_at = self.take_text_room(16);
                self.emit(Step { text_at, ..step(Operation::ThreadName, to, to, 0) });
                Form::Words { at: text_at }
            }
            Content::Builtin(Builtin::Container) => {
                self.emit(step(Operation::Kernel, to, to, KernelField::CgroupSet as u64));
                for field in [KernelField::Cgroup, KernelField::CgroupNode, KernelField::NodeId] {
                    self.emit(Step { size: 1, ..step(Operation::Kernel, to, to, field as u64) });
                }
                Form::Container
            }
            Content::Builtin(Builtin::Title) => Form::Words { at: self.title(to) },
            _ => {
                self.emit(step(Operation::Fail, to, to, 0));
                Form::Number(Format::Unsigned)
            }
        };
        (to, form)
    }

    fn take_text_room(&mut self, limit: u16) -> u16 {
        let at = self.text_bytes.min(Buffer::MOST_BYTES as u32) as u16;
        self.text_bytes += text_room(limit.into());
        at
    }

    /// Reads the text at the address in `to`, and returns where it is among the texts.
    fn text(&mut self, to: u8, length: Option<&Word>, capacity: Option<u32>, style: TextStyle) -> u16 {
        let whole = capacity.and_then(|it| u16::try_from(it).ok()).filter(|&it| it <= self.max_string);
        let size = whole.unwrap_or(self.max_string);
        let text_at = self.take_text_room(size);
        let operation = if style == TextStyle::Sql { Operation::Sql } else { Operation::Text };
        match length {
            None if operation == Operation::Text => {
                self.emit(Step { size, text_at, ..step(operation, to, to, UNTIL_NUL) });
            }
            _ => self.with_spare(|compiler, right| {
                compiler.compute(length.unwrap_or(&Word::Constant(UNTIL_NUL)), right);
                compiler.emit(Step { right, size, text_at, ..step(operation, to, to, 0) });
            }),
        }
        if whole.is_some() {
            // What follows a full array is no part of its text.
            self.emit(step(Operation::And, to, to, !CUT));
        }
        text_at
    }

    /// Reads the command line as `/proc/PID/cmdline` does: a title that has overwritten the last NUL of the arguments
    /// goes on to the next NUL.
    fn title(&mut self, to: u8) -> u16 {
        let (size, text_at) = (self.max_string, self.take_text_room(self.max_string));
        let field = |to, of, field: KernelField| Step { size: 1, ..step(Operation::Kernel, to, of, field as u64) };
        let [length, last, until_nul] = [(); 3].map(|()| self.fresh_word());
        let steps = [
            step(Operation::Kernel, to, to, KernelField::AddressSpace as u64),
            field(length, to, KernelField::ArgumentsEnd),
            field(to, to, KernelField::ArgumentsStart),
            Step { size: 1, ..step(Operation::Load, last, length, u64::MAX) },
            Step { right: to, ..step(Operation::Subtract, length, length, 0) },
            step(Operation::Copy, until_nul, until_nul, UNTIL_NUL),
            Step { right: length, ..step(Operation::Select, length, until_nul, last.into()) },
            Step { right: length, size, text_at, ..step(Operation::Text, to, to, 0) },
        ];
        steps.into_iter().for_each(|step| self.emit(step));
        self.spare.extend([length, last, until_nul]);
        text_at
    }

    fn compute(&mut self, word: &Word, to: u8) {
        let abi = self.start.arch.abi();
        match word {
            Word::Register(_) | Word::FileAddress(_) | Word::AtEntry(_) if self.is_late => {
                let kept = self.fresh_word();
                self.is_late = false;
                self.compute(word, kept);
                self.is_late = true;
                self.emit(Step { right: kept, ..step(Operation::Copy, to, to, 0) });
            }
            Word::AtEntry(word) => self.compute(word, to),
            Word::Constant(value) => self.emit(step(Operation::Copy, to, to, *value)),
            Word::Register(register) if *register == abi.sp => {
                self.register(self.start.sp.register, i64::from(self.start.sp.offset).cast_unsigned(), to);
            }
            Word::Register(register) => self.register(*register, 0, to),
            Word::FileAddress(address) => self.register(abi.ip, address.wrapping_sub(self.start.address), to),
            Word::Result if self.is_late => {
                self.emit(Step { right: Buffer::RESULT, ..step(Operation::Copy, to, to, 0) })
            }
            Word::Result => self.emit(step(Operation::Fail, to, to, 0)),
            Word::ThreadPointer => self.emit(step(Operation::Kernel, to, to, KernelField::ThreadPointer as u64)),
            Word::Load { address, bytes } => {
                let (base, offset) = match &**address {
                    Word::Binary(Operator::Add, base, offset) if let Word::Constant(offset) = **offset => {
                        (base, offset)
                    }
                    _ => (address, 0),
                };
                self.compute(base, to);
                self.emit(Step { size: (*bytes).into(), ..step(Operation::Load, to, to, offset) });
            }
            Word::Binary(operator, left, right) => {
                self.compute(left, to);
                match **right {
                    Word::Constant(value) => self.emit(step(operation(*operator), to, to, value)),
                    _ => self.with_spare(|compiler, other| {
                        compiler.compute(right, other);
                        compiler.emit(Step { right: other, ..step(operation(*operator), to, to, 0) });
                    }),
                }
            }
            Word::Select { condition, then, otherwise } => self.with_spare(|compiler, choice| {
                compiler.compute(condition, choice);
                compiler.compute(then, to);
                compiler.with_spare(|compiler, right| {
                    compiler.compute(otherwise, right);
                    compiler.emit(Step { right, ..step(Operation::Select, to, to, choice.into()) });
                });
            }),
        }
    }

    fn register(&mut self, register: Register, offset: u64, to: u8) {
        self.emit(step(Operation::Register, to, to, register.0.into()));
        if offset != 0 {
            self.emit(step(Operation::Add, to, to, offset));
        }
    }

    fn require(&mut self, test: &Test, slot: &Slot) {
        self.with_spare(|compiler, spare| {
            let mut subject = spare;
            match &test.subject {
                Subject::Integer => subject = slot.word,
                Subject::Float(bits) => compiler.order_float(slot.word, *bits, spare),
                Subject::Order(literal) => compiler.search(Operation::Compare, slot, literal, spare),
                Subject::Contains(literal) => compiler.search(Operation::Contains, slot, literal, spare),
            }
            if test.low != 0 {
                compiler.emit(step(Operation::Subtract, spare, subject, test.low));
                subject = spare;
            }
            compiler
                .emit(Step { size: test.is_negated.into(), ..step(Operation::Require, slot.word, subject, test.span) });
        });
    }

    fn order_float(&mut self, float: u8, bits: u32, to: u8) {
        self.with_spare(|compiler, mask| {
            let unused = u64::from(64 - bits);
            let steps = [
                step(Operation::ShiftLeft, to, float, unused),
                step(Operation::ShiftRightSigned, mask, to, 63),
                step(Operation::ShiftRight, mask, mask, unused + 1),
                step(Operation::ShiftRightSigned, to, to, unused),
                Step { right: mask, ..step(Operation::Xor, to, to, 0) },
            ];
            steps.into_iter().for_each(|step| compiler.emit(step));
        });
    }

    fn search(&mut self, operation: Operation, slot: &Slot, literal: &Literal, to: u8) {
        let (text_at, number) = (slot.form.text_at().unwrap_or(0), self.literals.len() as u64);
        self.literals.push(*literal);
        self.emit(Step { text_at, ..step(operation, to, slot.word, number) });
    }

    fn add_to_key(&mut self, slot: &Slot) {
        let (size, text_at) = slot.form.text_at().map_or((0, 0), |at| (1, at));
        self.emit(Step { size, text_at, ..step(Operation::Key, 0, slot.word, 0) });
        if slot.form == Form::Caller {
            // The same address is another function in another process.
            self.emit(step(Operation::Key, 0, Buffer::PID, 0));
        }
    }
}

fn step(operation: Operation, to: u8, left: u8, operand: u64) -> Step {
    Step { operation, to, left, right: Step::IMMEDIATE, size: 0, text_at: 0, operand }
}

fn operation(operator: Operator) -> Operation {
    match operator {
        Operator::Add => Operation::Add,
        Operator::Subtract => Operation::Subtract,
        Operator::Multiply => Operation::Multiply,
        Operator::DivideUnsigned => Operation::Divide,
        Operator::And => Operation::And,
        Operator::Or => Operation::Or,
        Operator::ShiftLeft => Operation::ShiftLeft,
        Operator::ShiftRight => Operation::ShiftRight,
        Operator::ShiftRightSigned => Operation::ShiftRightSigned,
        Operator::FloorPowerOfTwo => Operation::FloorPowerOfTwo,
    }
}
