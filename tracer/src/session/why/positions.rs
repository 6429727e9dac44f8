//! Finds the source lines of calls. Debug info can take seconds to open, so that has a thread of its own.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::internal::binary::Binary;
use crate::internal::names::bare_name;
use crate::internal::recording::source_position;
use crate::internal::stacks::Symbolizer;

/// A file's identity, and an address in it.
type Key = ((u64, u64), u64);
/// A call's `FILE:LINE`, and the inlined functions that it is in.
type Position = (Option<String>, Option<String>);

pub struct Positions {
    /// `None` has been asked for, and is not known yet.
    known: FxHashMap<Key, Option<Position>>,
    questions: mpsc::Sender<(Arc<Binary>, u64)>,
    answers: mpsc::Receiver<(Key, Position)>,
}

impl Default for Positions {
    fn default() -> Self {
        let ((questions, asked), (answer, answers)) = (mpsc::channel::<(Arc<Binary>, u64)>(), mpsc::channel());
        let work = move || {
            let mut files = FxHashMap::default();
            for (binary, address) in asked {
                let file = binary.identity();
                let symbolizer = files.entry(file).or_insert_with(|| Symbolizer::read(binary, true));
                let _ = answer.send(((file, address), position(symbolizer, address)));
            }
        };
        // Without a thread, the tree has no lines.
        let _ = std::thread::Builder::new().name("funclat-lines".into()).spawn(work);
        Self { known: FxHashMap::default(), questions, answers }
    }
}

impl Positions {
    pub fn ask(&mut self, binary: &Arc<Binary>, address: u64) {
        self.known.entry((binary.identity(), address)).or_insert_with(|| {
            let _ = self.questions.send((Arc::clone(binary), address));
            None
        });
    }

    /// Takes the answers that are ready, or that come within `patience`.
    pub fn receive(&mut self, patience: Duration) {
        let deadline = Instant::now() + patience;
        while self.known.values().any(Option::is_none)
            && let Ok((key, position)) = self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            self.known.insert(key, Some(position));
        }
    }

    pub fn get(&self, binary: &Binary, address: u64) -> Position {
        self.known.get(&(binary.identity(), address)).cloned().flatten().unwrap_or_default()
    }
}

fn position(symbolizer: &Symbolizer, address: u64) -> Position {
    let frames = symbolizer.frames(address);
    let at = frames.last().and_then(|it| Some(source_position(it.source_file.as_deref()?, it.line?.into())));
    let inlined: Vec<_> = frames.iter().skip(1).map(|frame| bare_name(&frame.name)).collect();
    (at, (!inlined.is_empty()).then(|| inlined.join(" > ")))
}
