//! Reads from the line table where a suspension is in the source, for a future that has no type in the debug info.

use crate::internal::binary::{Binary, LineContext};
use crate::internal::names::{bare_name, demangle};

pub struct Lines<'a> {
    binary: &'a Binary,
    context: Option<LineContext<'a>>,
}

impl<'a> Lines<'a> {
    pub fn new(binary: &'a Binary) -> Self {
        Self { binary, context: binary.line_context() }
    }

    /// The functions that are inlined at an address and their host, innermost first: each name, file and line.
    pub fn frames(&self, address: u64) -> Vec<(String, Option<(String, u32)>)> {
        let frames = self.context.iter().flat_map(|context| self.binary.debug_frames_at(context, address));
        let describe = |frame: addr2line::Frame<_>| {
            let name = frame.function.as_ref().and_then(|it| it.raw_name().ok()).map(|name| demangle(&name));
            let position =
                frame.location.and_then(|it| Some((it.file?.to_owned(), it.line.filter(|&line| line != 0)?)));
            (name.map(|name| bare_name(&name)).unwrap_or_default(), position)
        };
        frames.map(describe).collect()
    }
}
