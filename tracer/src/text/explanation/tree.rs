//! The tree of `--why`: each level's callees in slow and in typical calls, and what is at its leaves.

use super::cause_sentences;
use crate::internal::analysis::leaf_cause;
use crate::internal::recording::{CalleeTree, Finding, FunctionId, TreeRow, View, Watched};
use crate::internal::text::chain::short_name;
use crate::internal::text::page::Page;
use crate::internal::text::report::ReportContext;
use crate::internal::words::{count, duration, percent, plural};

/// Of each level, so many callees are shown beside those that hold extra time, if they take this share of a slow call.
const MOST_MINOR: usize = 3;
const LEAST_SHARE: f64 = 0.02;
pub(crate) const TREE_HEADINGS: [&str; 4] = ["extra", "slow", "typical", "calls"];

/// One row of the tree, as text.
pub(crate) struct TreeLine<'a> {
    pub row: &'a TreeRow,
    /// See [`TREE_HEADINGS`].
    pub figures: [String; 4],
    pub label: String,
    /// What was found there.
    pub sentences: Vec<String>,
}

pub(in crate::internal::text) fn write(page: &mut Page, context: &ReportContext) {
    let view = &context.view;
    for (id, tree) in context.called.iter().filter_map(|&(id, _)| Some((id, view.recording.details(id).why.as_ref()?)))
    {
        page.gap();
        let (name, from) = (context.name(id), duration(tree.slow_from_ns));
        page.paragraph("", &format!("Below {name}: a slow call, of {from} or more, beside a typical one"));
        let lines = tree_lines(view, id, tree);
        let rows = || [TREE_HEADINGS.map(String::from)].into_iter().chain(lines.iter().map(|it| it.figures.clone()));
        let widths = [0, 1, 2, 3].map(|at| rows().map(|row| row[at].chars().count()).max().unwrap_or(0));
        let mut leads =
            rows().map(|row| row.iter().zip(widths).map(|(it, width)| format!("  {it:>width$}")).collect::<String>());
        leads.next().into_iter().for_each(|headings| page.line(&headings));
        for (line, lead) in lines.iter().zip(leads) {
            let lead = format!("{lead}  {}", " ".repeat(line.row.depth as usize));
            page.paragraph(&lead, &line.label);
            line.sentences.iter().for_each(|sentence| page.paragraph("        ", sentence));
        }
    }
}

/// The rows that hold extra time, and the longest beside them.
pub(crate) fn tree_lines<'a>(view: &View, function: FunctionId, tree: &'a CalleeTree) -> Vec<TreeLine<'a>> {
    let (mut lines, mut pending) = (Vec::new(), vec![0]);
    let least_ns = LEAST_SHARE * tree.rows[0].slow.ns_a_call();
    while let Some(at) = pending.pop() {
        let row = &tree.rows[at];
        let (minor, major): (Vec<_>, Vec<_>) =
            tree.children(at).partition(|&it| tree.rows[it].finding == Finding::Minor);
        let is_seen = |&it: &usize| tree.rows[it].slow.ns_a_call() >= least_ns;
        let minor = minor.into_iter().filter(is_seen).take(MOST_MINOR);
        // The rows that lead on come last, so that each level's rows stay together.
        pending.extend(minor.chain(major).collect::<Vec<_>>().into_iter().rev());
        let time = |it: &Watched| if it.count == 0 { "-".to_owned() } else { duration(it.ns_a_call() as u64) };
        let calls = match [&row.slow, &row.typical].map(times) {
            _ if at == 0 || row.is_own() => String::new(),
            [slow, typical] if slow == typical => slow,
            [slow, typical] => format!("{slow}/{typical}"),
        };
        let figures = [percent(row.excess_share()), time(&row.slow), time(&row.typical), calls];
        lines.push(TreeLine { row, figures, label: label(row), sentences: findings(view, function, tree, at) });
    }
    lines
}

fn label(row: &TreeRow) -> String {
    let name = if row.is_own() { row.name.clone() } else { short_name(&row.name) };
    let at = row.at.as_ref().map(|at| format!(" at {at}")).unwrap_or_default();
    let inlined = row.inlined.iter().flat_map(|it| it.split(" > ")).map(short_name).collect::<Vec<_>>();
    match &inlined[..] {
        [] => format!("{name}{at}"),
        [outer, _, .., inner] => format!("{name}{at}, in inlined {outer} > … > {inner}"),
        all => format!("{name}{at}, in inlined {}", all.join(" > ")),
    }
}

/// How often a callee runs in one traced call.
fn times(watched: &Watched) -> String {
    match watched.times_a_call() {
        often if often >= 9.95 => count(often.round() as u64),
        rarely if rarely > 0.0 && rarely < 0.05 => "<0.1".to_owned(),
        times => format!("{times:.1}").trim_end_matches(".0").to_owned(),
    }
}

/// Completes "CALLEE …" with what makes it take longer in a slow call.
pub(super) fn difference(row: &TreeRow) -> String {
    let each = |it: &Watched| duration(it.sum_ns / it.count.max(1));
    match row.finding {
        Finding::MoreOften => {
            format!(
                "is called more often: {} times, against {} in a typical call",
                times(&row.slow),
                times(&row.typical)
            )
        }
        _ if row.typical.calls == 0 => format!("takes {} a call", each(&row.slow)),
        _ if row.typical.times_a_call() < 0.05 => format!("runs in slow calls only, for {} a call", each(&row.slow)),
        _ => format!("is slower: {} a call, against {} in a typical call", each(&row.slow), each(&row.typical)),
    }
}

fn findings(view: &View, function: FunctionId, tree: &CalleeTree, at: usize) -> Vec<String> {
    let row = &tree.rows[at];
    let seen = tree.children(at).next().map_or(0, |below| tree.rows[below].slow.calls);
    let remark = match row.finding {
        Finding::Minor | Finding::Followed => return Vec::new(),
        Finding::NoExcess => "The slowest calls are too like the others to follow; --range picks calls by hand.".into(),
        Finding::Spread => "The extra time is spread: no callee of it stands out.".into(),
        Finding::Unfinished => {
            format!("Not followed further: {} came while its callees were timed.", plural(seen, "slow call"))
        }
        _ if row.is_own() => "The time is in the function's own code, or in callees too short to time.".into(),
        Finding::TooShort => format!("It {}. That is too short for probes inside it.", difference(row)),
        Finding::TooDeep => format!("It {}. Trace it with --why to go deeper.", difference(row)),
        Finding::Unprobeable => format!("It {}. Its code can't be probed.", difference(row)),
        Finding::OwnCode | Finding::MoreOften | Finding::Library => format!("It {}.", difference(row)),
    };
    let cause = (at > 0).then(|| leaf_cause(view, function, tree, at)).flatten();
    let sampled =
        cause.map(|cause| cause_sentences(view, &cause)).into_iter().flat_map(|(what, place)| [vec![what], place]);
    [remark].into_iter().chain(sampled.flatten()).collect()
}
