//! The options of a trace that the released [`super::Request`] has no field for.

use crate::internal::recording::Expressions;
use crate::internal::symbols::SpanQuery;

#[derive(Clone, Debug, Default)]
pub(crate) struct Extensions {
    pub expressions: Expressions,
    /// `None` is the default.
    pub max_string: Option<u16>,
    /// `--listen` would serve text to anyone.
    pub forbids_text: bool,
    /// `--from`, `--to` and `--key`.
    pub span: Option<SpanQuery>,
    /// `--inlined`.
    pub inlined: bool,
    pub why: Option<super::WhyRequest>,
}
