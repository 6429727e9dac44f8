//! How the selected calls differ from typical ones, in words.

use super::{RowNames, RowSelection};
use crate::internal::analysis::{ENOUGH_SAMPLES, Explanation, has_untraced_waits};
use crate::internal::recording::View;
use crate::internal::words::plural;

#[derive(Default)]
pub struct Causes {
    pub causes: Vec<CauseText>,
    /// Warnings on how far to trust the causes.
    pub caveats: Vec<String>,
    pub samples: u64,
}

pub struct CauseText {
    /// The cause's share of the selected calls' time.
    pub share: f64,
    pub summary: String,
    pub location: Vec<String>,
}

impl Causes {
    pub fn new(view: &View, selection: &RowSelection, names: &RowNames) -> Self {
        let range_ns = selection.range_ns.clone().unwrap_or(0..=u64::MAX);
        let heaviest = selection.ids.iter().max_by_key(|&&id| view.period.tally(id).latency.within(&range_ns).sum_ns);
        let Some(explanation) = heaviest.and_then(|&id| Explanation::new(view, id)) else {
            return Self { caveats: vec!["No call is in this range.".into()], ..Self::default() };
        };
        let (Explanation { function, slow, typical, causes }, mut caveats) = (&explanation, Vec::new());
        if selection.ids.len() > 1 {
            caveats.push(format!("This is of {}, the instance with the most time in range.", names.of(&[*function])));
        }
        if has_untraced_waits(view.period, slow) {
            caveats.push("Much of their time was not seen on a CPU. Off-CPU tracing shows where they wait.".into());
        }
        match slow.samples {
            0 => caveats.push("No sample fell in these calls.".into()),
            samples @ ..ENOUGH_SAMPLES => {
                caveats.push(format!("With {}, the shares are rough.", plural(samples, "sample")))
            }
            _ => {}
        }
        if typical.samples == 0 && slow.samples > 0 {
            caveats.push("No sample fell in a typical call.".into());
        }
        let describe = |cause| {
            let (summary, location) = explanation.sentences(view, cause);
            CauseText { share: cause.share, summary, location: location.iter().map(|it| shorten_scopes(it)).collect() }
        };
        Self { causes: causes.iter().map(describe).collect(), caveats, samples: slow.samples }
    }
}

/// Shortens each name in a chain of frames to its innermost scope: `a::b::c` becomes `b::c`.
pub fn shorten_scopes(chain: &str) -> String {
    let innermost = |word| str::rmatch_indices(word, "::").nth(1).map_or(word, |(at, _)| &word[at + 2..]);
    chain.split(' ').map(innermost).collect::<Vec<_>>().join(" ")
}
