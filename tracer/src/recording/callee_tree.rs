//! What `--why` has found below a function: the callees that hold its slow calls' extra time, level by level.

/// The levels were timed one after the other, each in other calls, so only their means can be compared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CalleeTree {
    /// The least latency of a slow call, without its time in run queues.
    pub slow_from_ns: u64,
    /// The function itself, and then each row before those below it.
    pub rows: Vec<TreeRow>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TreeRow {
    /// 0 for the traced function.
    pub depth: u32,
    /// A callee's, or [`Self::OWN`].
    pub name: String,
    /// The `FILE:LINE` of the call.
    pub at: Option<String>,
    /// The inlined functions that the call is in: `outer > inner`.
    pub inlined: Option<String>,
    pub all: Watched,
    pub slow: Watched,
    pub typical: Watched,
    /// Its share of the slow calls' extra time, in thousandths.
    pub excess: u32,
    pub finding: Finding,
}

/// How often a callee ran, and for how long, in so many traced calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Watched {
    pub calls: u64,
    pub count: u64,
    pub sum_ns: u64,
}

/// What became of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    /// It holds little of the extra time.
    #[default]
    Minor,
    /// Rows below it hold the extra time.
    Followed,
    /// The function's own code holds it, or callees that are too short to time.
    OwnCode,
    MoreOften,
    /// It is in the language's runtime library, which samples and waits explain better than probes do.
    Library,
    TooShort,
    TooDeep,
    Unprobeable,
    /// No one of its callees stands out.
    Spread,
    /// Too few slow calls have come since its callees were probed.
    Unfinished,
    /// The traced function's slowest calls are too like the others.
    NoExcess,
}

impl Finding {
    /// Whether the search ended here, with the extra time.
    pub fn is_cause(self) -> bool {
        use Finding::*;
        matches!(self, OwnCode | MoreOften | Library | TooShort | TooDeep | Unprobeable)
    }
}

impl Watched {
    /// Its time in the mean traced call.
    pub fn ns_a_call(&self) -> f64 {
        self.sum_ns as f64 / self.calls.max(1) as f64
    }

    pub fn times_a_call(&self) -> f64 {
        self.count as f64 / self.calls.max(1) as f64
    }
}

impl TreeRow {
    /// The name of the row for a function's time outside its timed callees.
    pub const OWN: &str = "(self)";

    pub fn is_own(&self) -> bool {
        self.name == Self::OWN
    }

    pub fn excess_share(&self) -> f64 {
        f64::from(self.excess) / 1000.0
    }
}

impl CalleeTree {
    pub const DEEPEST: u32 = tracer_common::pairing::options::why::DEEPEST_CALLEE / 4 * 3;

    /// The positions of the rows right below the one at `at`.
    pub fn children(&self, at: usize) -> impl Iterator<Item = usize> {
        let depth = self.rows[at].depth;
        let below = (at + 1..self.rows.len()).take_while(move |&it| self.rows[it].depth > depth);
        below.filter(move |&it| self.rows[it].depth == depth + 1)
    }

    /// The rows from the traced function down to the one at `at`.
    pub fn path(&self, at: usize) -> Vec<&TreeRow> {
        let at_depth = |depth| self.rows[..=at].iter().rfind(|row| row.depth == depth);
        (0..=self.rows[at].depth).filter_map(at_depth).collect()
    }

    /// The position of the cause with the most extra time.
    pub fn main_cause(&self) -> Option<usize> {
        (0..self.rows.len()).rev().filter(|&at| self.rows[at].finding.is_cause()).max_by_key(|&at| self.rows[at].excess)
    }

    /// Whether the depths are those of one tree, which a file must be checked for.
    pub(super) fn is_valid(&self) -> bool {
        let is_next = |[before, row]: &[TreeRow; 2]| (1..=before.depth.min(Self::DEEPEST - 1) + 1).contains(&row.depth);
        self.rows.first().is_some_and(|root| root.depth == 0) && self.rows.array_windows().all(is_next)
    }
}
