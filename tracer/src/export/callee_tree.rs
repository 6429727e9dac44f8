//! The tree of `--why` as JSON.

use serde_json::{Value, json};

use crate::internal::recording::{CalleeTree, TreeRow, Watched};

/// What the tree says of the traced function itself.
pub(super) fn why(tree: &CalleeTree) -> Value {
    let mut why = figures(tree, 0);
    why["slow_from_ns"] = tree.slow_from_ns.into();
    why["cause"] = json!(tree.main_cause().map(|at| tree.path(at).iter().map(|row| &row.name).collect::<Vec<_>>()));
    why
}

/// Nests the tree in the function's callees. Those that `--callees` has timed keep its totals, which are of every call.
pub(super) fn nest(tree: &CalleeTree, timed: &mut Vec<Value>) {
    for mut callee in callees(tree, 0) {
        match timed.iter_mut().find(|it| it["name"] == callee["name"]) {
            Some(known) => {
                known.as_object().into_iter().flatten().for_each(|(key, value)| callee[key] = value.clone());
                *known = callee;
            }
            None => timed.push(callee),
        }
    }
}

fn callees(tree: &CalleeTree, at: usize) -> Vec<Value> {
    let callee = |at: usize| {
        let (TreeRow { name, all, inlined, at: line, .. }, mut callee) = (&tree.rows[at], figures(tree, at));
        let fields = json!({
            "name": name, "count": all.count, "sum_ns": all.sum_ns, "call_sites": line.as_slice(), "inlined_in": inlined,
            "callees": callees(tree, at),
        });
        fields.as_object().into_iter().flatten().for_each(|(key, value)| callee[key] = value.clone());
        callee
    };
    tree.children(at).filter(|&it| !tree.rows[it].is_own()).map(callee).collect()
}

fn figures(tree: &CalleeTree, at: usize) -> Value {
    let watched = |it: Watched| json!({"calls": it.calls, "count": it.count, "sum_ns": it.sum_ns});
    let of = |row: &TreeRow| {
        json!({
            "finding": row.finding, "excess_share": row.excess_share(), "calls": row.all.calls,
            "slow": watched(row.slow), "typical": watched(row.typical),
        })
    };
    let mut figures = of(&tree.rows[at]);
    figures["self"] = json!(tree.children(at).map(|it| &tree.rows[it]).find(|row| row.is_own()).map(of));
    figures
}
