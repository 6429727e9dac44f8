//! What the views show, computed once from a recording for all of them.

mod awaits;
mod bins;
mod blame;
mod breakdown;
mod call_tree;
mod causes;
mod comparison;
mod explanation;
mod group_choice;
mod heat_map;
mod idle;
mod leaves;
mod lines;
mod off_cpu;

pub(crate) use awaits::{AwaitRow, AwaitTable, await_chain};
pub use bins::{Bins, round_numbers};
pub use blame::{is_own_code, significant_depth};
pub use breakdown::{Breakdown, Cost, FunctionCost, FunctionIndex};
pub use call_tree::{
    CallNodeId, CallRange, CallTree, FrameLabels, Grouping, LabelId, NodeWeight, ROOT, SampleSelection, TreeOptions,
    Weights, from_function, state_phrase,
};
pub use comparison::{Change, Comparison, Measure, Pair};
pub(crate) use comparison::{
    ChangedCause, CostChange, Explainer, ExtraTime, GroupEffect, GroupPair, ProfileComparison,
};
pub use explanation::{Cause, Cohort, ENOUGH_SAMPLES, Explanation, NEARLY_ALL, slow_range};
pub(crate) use group_choice::GroupChoice;
pub use heat_map::HeatMap;
pub(crate) use heat_map::TimeColumn;
pub(crate) use idle::IdleWaits;
pub(crate) use leaves::leaf_cause;
pub(crate) use lines::{Line, LineTable, Subjects};
pub use off_cpu::{CpuUse, has_untraced_waits};
