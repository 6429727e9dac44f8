//! Two recordings' differences, for other tools.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::json::{FORMAT, Statistics, losses};
use super::{Kind, csv, flame, values};
use crate::internal::analysis::{
    Change, ChangedCause, Comparison, CostChange, Explainer, ExtraTime, GroupEffect, GroupPair, Pair, ProfileComparison,
};
use crate::internal::recording::{FunctionId, LatencyRange, Recording, View, Weight};

pub const KINDS: [Kind; 4] = [Kind::Json, Kind::Csv, Kind::Folded, Kind::FlameGraph];
const COLUMNS: &str = "name,object,measure,before,after,percent,noise";

/// `range` and `weight` choose the stacks.
pub fn write(
    kind: Kind,
    comparison: &Comparison,
    range: Option<LatencyRange>,
    weight: Option<Weight>,
    out: &mut dyn Write,
) -> Result<()> {
    // Compare wall time only if both recordings have it. Otherwise the off-CPU time of one would look like a change.
    let weight = weight.or(Some(if comparison.is_split() { Weight::Wall } else { Weight::Cpu }));
    let views = comparison.recordings.map(|recording| View { range, weight, ..View::of(recording) });
    match kind {
        Kind::Json => Ok(values::write_line(&document(comparison, range), out)?),
        Kind::Csv => table(comparison, out),
        _ => {
            let subtitle = "Widths are after. Red takes more time a call than before, and blue less.";
            stacks(kind, folded(comparison, &views)?, &views[1], subtitle, out)
        }
    }
}

/// Like [`write`], for two profiles. Their stacks include the idle threads, as those of one profile do.
pub(crate) fn write_profiles(kind: Kind, comparison: &ProfileComparison, out: &mut dyn Write) -> Result<()> {
    match kind {
        Kind::Json => Ok(values::write_line(&profile_document(comparison), out)?),
        Kind::Csv => profile_table(comparison, out),
        _ => {
            let ([before, after], scale) = (&comparison.views, comparison.scale.unwrap_or(1.0));
            let lines = side_by_side(before, |_, amount| (amount as f64 * scale) as u64, after)?;
            stacks(kind, lines, after, "Widths are after. Red costs more than before, and blue less.", out)
        }
    }
}

fn stacks(kind: Kind, mut lines: Vec<String>, after: &View, subtitle: &str, out: &mut dyn Write) -> Result<()> {
    match kind {
        Kind::Folded => Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?),
        Kind::FlameGraph => {
            // A graph whose every width is zero cannot be drawn.
            if lines.iter().all(|line| line.ends_with(" 0")) {
                lines.clear();
            }
            flame::draw(lines, after, subtitle, Default::default(), out)
        }
        _ => bail!("a comparison has no such format"),
    }
}

/// `STACK BEFORE AFTER`. The time before is scaled to as many calls as came after, so that a longer recording, or a
/// busier one, does not read as slower.
fn folded(comparison: &Comparison, views: &[View; 2]) -> Result<Vec<String>> {
    let calls = |pair: &Pair, side: usize| {
        let within = |&id: &FunctionId| {
            views[side].period.tally(id).latency.within(&views[side].range_ns(id).unwrap_or(0..=u64::MAX)).count as f64
        };
        pair.sides[side].ids.iter().map(within).sum::<f64>()
    };
    let mut scales = FxHashMap::default();
    for pair in &comparison.pairs {
        let scale = Some(calls(pair, 1) / calls(pair, 0)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        scales.extend(pair.sides[0].ids.iter().map(|&id| (id, scale)));
    }
    side_by_side(&views[0], |id, ns| (ns as f64 * scales[&id]) as u64, &views[1])
}

/// `scale` adjusts a function's cost before.
fn side_by_side(before: &View, scale: impl Fn(FunctionId, u64) -> u64, after: &View) -> Result<Vec<String>> {
    let (before, after) = (flame::fold(before, scale), flame::fold(after, |_, ns| ns));
    let mut both = BTreeMap::<&str, [u64; 2]>::new();
    for (side, folded) in [&before, &after].into_iter().enumerate() {
        flame::check_total(folded)?;
        folded.iter().for_each(|(stack, ns)| both.entry(stack).or_default()[side] = *ns);
    }
    Ok(both.into_iter().map(|(stack, [before, after])| format!("{stack} {before} {after}")).collect())
}

fn about(recording: &Recording) -> Value {
    let (about, period) = (recording.about(), recording.total());
    let mut losses = losses(&period.losses);
    losses["duty"] = json!(period.losses.duty);
    json!({
        "start_unix_ns": about.start_unix_ns, "duration_ns": period.duration_ns(), "host": about.host,
        "kernel": about.kernel, "target": about.target, "losses": losses,
    })
}

fn document(comparison: &Comparison, range: Option<LatencyRange>) -> Value {
    let ([before, after], explainer) = (comparison.recordings.map(about), Explainer::new(comparison, range));
    let function = |pair: &Pair| {
        let [before, after] = [0, 1].map(|at| {
            let (side, is_split) = (&pair.sides[at], comparison.recordings[at].total().off_cpu);
            (!side.ids.is_empty()).then(|| Statistics::new(&side.tally.latency, is_split))
        });
        let mut function = json!({
            "name": pair.function.name, "symbol": pair.function.symbol, "object": pair.function.object,
            "ambiguous": pair.is_ambiguous(), "before": before, "after": after, "changes": changes(&pair.changes),
            "extra_time": explainer.explain(pair).map(|extra| extra_time(&extra)),
        });
        if comparison.shared_key().is_some() {
            function["groups"] = comparison.groups(pair).iter().map(|it| group(comparison, pair, it)).collect();
        }
        function
    };
    let functions: Vec<Value> = comparison.pairs.iter().map(function).collect();
    json!({"format": FORMAT, "before": before, "after": after, "functions": functions})
}

fn group(comparison: &Comparison, pair: &Pair, group: &GroupPair) -> Value {
    let [before, after] = [0, 1].map(|at| {
        let latency = &group.sides[at].tally.latency;
        (latency.count() > 0).then(|| Statistics::new(latency, comparison.recordings[at].total().off_cpu))
    });
    let effect =
        GroupEffect::new(pair, group).map(|it| json!({"latency_ns": it.of_latency_ns, "mix_ns": it.of_mix_ns}));
    json!({"key": group.key, "before": before, "after": after, "changes": changes(&group.changes), "effect": effect})
}

fn extra_time(extra: &ExtraTime) -> Value {
    let unsampled = extra.unsampled_ns.map(|[before, after]| json!({"before": before, "after": after}));
    json!({
        "range": extra.range.map(|range| range.to_string()), "before": extra.mean_ns[0], "after": extra.mean_ns[1],
        "causes": causes(&extra.causes), "unsampled": unsampled,
    })
}

fn causes(causes: &[ChangedCause]) -> Vec<Value> {
    let cause = |changed: &ChangedCause| {
        let (cause, [before, after]) = (&changed.cause, changed.amounts());
        json!({
            "state": cause.state.key(), "stack": cause.frames.iter().map(|(frame, _)| &frame.name).collect::<Vec<_>>(),
            "remainder": cause.is_remainder, "before": before, "after": after, "samples": cause.samples,
        })
    };
    causes.iter().map(cause).collect()
}

fn cost_change(change: &CostChange) -> Value {
    let [before, after] = [change.before, change.after].map(|cost| cost.round() as u64);
    json!({"before": before, "after": after, "percent": change.percent(), "noise": change.is_noise})
}

/// Each function's name and file, in the order of [`ProfileComparison::functions`].
fn profile_functions<'c>(comparison: &'c ProfileComparison) -> impl Iterator<Item = (&'c str, Option<&'c str>)> {
    comparison.functions.iter().map(|change| {
        let (side, index) = change.found_in;
        let function = &comparison.breakdowns[side].functions[index];
        (&*function.name, comparison.views[side].recording.frames()[function.frame as usize].object.as_deref())
    })
}

fn profile_document(comparison: &ProfileComparison) -> Value {
    let ([before, after], weight) = (comparison.views.map(|view| about(view.recording)), comparison.weight());
    let functions = comparison.functions.iter().zip(profile_functions(comparison)).map(|(change, (name, object))| {
        let [before, after] = change.totals.map(|cost| cost.round() as u64);
        json!({"name": name, "object": object, "self": cost_change(&change.own), "total": {"before": before, "after": after}})
    });
    let threads = comparison.threads.iter().map(|(name, change)| json!({"name": name, "total": cost_change(change)}));
    let profile = json!({
        "weight": weight.key(), "unit": if weight.is_bytes() { "bytes" } else { "nanoseconds" },
        "scale": comparison.scale.unwrap_or(1.0), "total": cost_change(&comparison.total),
        "causes": causes(&comparison.causes), "functions": functions.collect::<Vec<_>>(),
        "threads": threads.collect::<Vec<_>>(),
    });
    json!({"format": FORMAT, "before": before, "after": after, "functions": [], "profile": profile})
}

fn changes(changes: &[Change]) -> Map<String, Value> {
    let change = |it: &Change| {
        let figures = json!({"before": it.before, "after": it.after, "percent": it.percent(), "noise": it.is_noise});
        (it.measure.names().1.to_owned(), figures)
    };
    changes.iter().map(change).collect()
}

fn table(comparison: &Comparison, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{COLUMNS}")?;
    let changes = comparison.pairs.iter().flat_map(|pair| pair.changes.iter().map(|change| (pair.function, change)));
    let rows = changes.map(|(function, it)| {
        row([&function.name, &function.object, it.measure.names().1], [it.before, it.after, it.percent()], it.is_noise)
    });
    csv::write_rows(rows, out)
}

fn profile_table(comparison: &ProfileComparison, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{COLUMNS}")?;
    let changes = comparison.functions.iter().map(|function| function.own).zip(profile_functions(comparison));
    let rows = changes.map(|(it, (name, object))| {
        row([name, object.unwrap_or_default(), "self"], [it.before, it.after, it.percent()], it.is_noise)
    });
    csv::write_rows(rows, out)
}

fn row(names: [&str; 3], figures: [f64; 3], is_noise: bool) -> Vec<String> {
    let figures = figures.map(|it| if it.is_finite() { format!("{it:.2}") } else { String::new() });
    names.map(csv::text).into_iter().chain(figures).chain([is_noise.to_string()]).collect()
}
