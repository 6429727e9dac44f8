//! `--show`, `--by` and `--where`, parsed.

use anyhow::{Result, ensure};

use crate::internal::error::UsageError;
use crate::internal::expression::{Condition, Expression, Term, parse_conditions};
use crate::internal::recording::Expressions;

/// The default of `--max-string`.
pub const MAX_STRING: u16 = 256;

/// The most expressions of each option. Every one of them costs every call.
const MOST_EXPRESSIONS: usize = 16;

#[derive(Clone, Debug)]
pub struct ValueRequest {
    pub show: Vec<Expression>,
    pub by: Vec<Key>,
    pub conditions: Vec<Condition>,
    pub max_string: u16,
    /// `--listen` would serve text to anyone.
    pub forbids_text: bool,
}

#[derive(Clone, Debug)]
pub enum Key {
    Builtin(Builtin),
    Expression(Expression),
}

/// A key that is no expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    Pid,
    Thread,
    Caller,
    Title,
    Container,
}

impl Builtin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pid => "pid",
            Self::Thread => "thread",
            Self::Caller => "caller",
            Self::Title => "title",
            Self::Container => "container",
        }
    }
}

impl Key {
    fn parse(text: &str) -> Result<Self> {
        let (text, lower) = (text.trim(), text.trim().to_lowercase());
        let builtins = [Builtin::Pid, Builtin::Thread, Builtin::Caller, Builtin::Title, Builtin::Container];
        if let Some(builtin) = builtins.into_iter().find(|it| it.name() == lower) {
            return Ok(Self::Builtin(builtin));
        }
        // Reports have always named these keys in lower case, however they were typed.
        let is_register = matches!(lower.as_bytes(), b"ret" | [b'a', b'r', b'g', b'0'..=b'5']);
        let expression: Expression = if is_register { &lower } else { text }.parse()?;
        ensure!(!expression.is_all_arguments(), "`args` is every parameter; name one, or give --by for each of two");
        Ok(Self::Expression(expression))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Builtin(builtin) => builtin.name(),
            Self::Expression(expression) => expression.text(),
        }
    }
}

impl Default for ValueRequest {
    fn default() -> Self {
        Self { show: Vec::new(), by: Vec::new(), conditions: Vec::new(), max_string: MAX_STRING, forbids_text: false }
    }
}

impl ValueRequest {
    /// The same limits, with other expressions.
    pub fn with(&self, typed: &Expressions) -> Result<Self> {
        let mut show = parse_all("--show", &typed.show, |text| Ok(vec![text.parse::<Expression>()?]))?;
        let mut by = parse_all("--by", &typed.by, |text| Ok(vec![Key::parse(text)?]))?;
        let conditions = parse_all("--where", &typed.filter, |text| Ok(parse_conditions(text)?))?;
        drop_repeats(&mut show, Expression::text);
        drop_repeats(&mut by, Key::name);
        Ok(Self { show, by, conditions, ..*self })
    }

    pub fn is_empty(&self) -> bool {
        self.show.is_empty() && self.by.is_empty() && self.conditions.is_empty()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let keys = self.by.iter().filter_map(|key| if let Key::Expression(it) = key { Some(it) } else { None });
        self.show.iter().chain(keys).chain(self.conditions.iter().map(|it| &it.expression))
    }

    pub fn reads_result(&self) -> bool {
        self.expressions().any(|expression| expression.root.contains(&|term| *term == Term::Result))
    }

    pub fn reads_late(&self) -> bool {
        self.expressions().any(Expression::is_late)
    }

    /// Whether debug info is worth a download.
    pub fn wants_types(&self) -> bool {
        let is_named = |term: &Term| matches!(term, Term::Name(_) | Term::Parameters | Term::Field(..));
        self.expressions().any(|expression| expression.needs_type || expression.root.contains(&is_named))
    }

    pub fn groups_by(&self, builtin: Builtin) -> bool {
        self.by.iter().any(|key| matches!(key, Key::Builtin(it) if *it == builtin))
    }
}

fn parse_all<T>(option: &str, texts: &[String], parse: impl Fn(&str) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for text in texts {
        all.extend(parse(text).map_err(|error| UsageError(format!("{option}: {error:#}")))?);
        let too_many = || UsageError(format!("{option} takes at most {MOST_EXPRESSIONS} expressions; leave some out"));
        ensure!(all.len() <= MOST_EXPRESSIONS, too_many());
    }
    Ok(all)
}

fn drop_repeats<T>(items: &mut Vec<T>, name: impl Fn(&T) -> &str) {
    let mut seen = rustc_hash::FxHashSet::default();
    items.retain(|item| seen.insert(name(item).to_owned()));
}
