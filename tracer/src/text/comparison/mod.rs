//! `funclat diff`: a table of changes, and then the figures and causes of the functions that changed.

mod causes;
mod profiles;

pub(crate) use profiles::profile_comparison;

use super::page::{Page, Table};
use super::{Style, cut, folding, key, omissions, readable_names, restrictions};
use crate::internal::analysis::{Change, Comparison, Explainer, GroupEffect, GroupPair, Measure, Pair};
use crate::internal::recording::{LatencyRange, Recording, View, Weight};
use crate::internal::words::{clock, count, duration, percent, plural, rate};

const COLUMNS: [Measure; 6] = [Measure::Rate, Measure::Mean, Measure::P50, Measure::P90, Measure::P99, Measure::P999];
const MOST_ROWS: usize = 100;
const MOST_DETAILED: usize = 10;
const FEW: usize = 5;
const GROUP_COLUMNS: [Measure; 4] = [Measure::Rate, Measure::Mean, Measure::P50, Measure::P99];
const MOST_GROUPS: usize = 20;

pub fn comparison(comparison: &Comparison, style: Style) -> String {
    comparison_in_range(comparison, None, style)
}

/// With a `range`, the causes are those of such calls alone.
pub(crate) fn comparison_in_range(comparison: &Comparison, range: Option<LatencyRange>, style: Style) -> String {
    let mut page = Page::new(style);
    recordings(&mut page, comparison.recordings, [None, None]);
    let is_called = |pair: &&Pair| pair.sides.iter().any(|side| side.tally.latency.count() > 0);
    let mut compared: Vec<&Pair> =
        comparison.pairs.iter().filter(is_called).filter(|it| !it.changes.is_empty()).collect();
    compared.sort_by_key(|pair| pair.changes.iter().all(|change| change.is_noise));
    summary(&mut page, &compared);
    page.gap();
    let alone = |side: usize| move |pair: &Pair| pair.sides[1 - side].ids.is_empty();
    list(&mut page, "Traced only before", comparison, alone(0));
    list(&mut page, "Traced only after", comparison, alone(1));
    let lead = "Ambiguous, so each one's instances are compared together";
    list(&mut page, lead, comparison, |pair| pair.is_ambiguous());

    let explainer = Explainer::new(comparison, range);
    let key = comparison.shared_key().filter(|_| comparison.recordings[0].total().narrowed().is_none());
    let first = &compared[..compared.len().min(MOST_DETAILED)];
    for (pair, name) in first.iter().zip(names(first, style.width)) {
        if compared.len() == 1 || pair.changes.iter().any(|change| !change.is_noise) {
            detail(&mut page, pair, &name);
        }
        let short_name = names(&[pair], 40).concat();
        match explainer.explain(pair) {
            Some(extra) => causes::extra_time(&mut page, comparison.recordings, &short_name, &extra),
            None => range.iter().for_each(|range| {
                page.gap();
                page.paragraph("", &format!("Not both recordings have a call of {short_name} in {range}."));
            }),
        }
        key.iter().for_each(|by| groups(&mut page, pair, comparison.groups(pair), &format!("{name}, by {by}")));
    }
    page.text.trim_end().to_owned() + "\n"
}

/// Says what each side is of, and what it lacks. `notes` are one more thing to say of each.
fn recordings(page: &mut Page, recordings: [&Recording; 2], notes: [Option<String>; 2]) {
    for ((lead, recording), note) in ["before  ", "after   "].into_iter().zip(recordings).zip(notes) {
        let (about, length) = (recording.about(), duration(recording.total().duration_ns()));
        let began = clock(about.start_unix_ns, "%Y-%m-%d %H:%M");
        page.paragraph(lead, &format!("{}, for {length} on {}, {began}", about.target, about.host));
        let view = View::of(recording);
        let notes = restrictions(&view).into_iter().chain(omissions(&view)).chain(folding(&view)).chain(note);
        notes.for_each(|note| page.paragraph("        ", &note));
    }
}

fn names(pairs: &[&Pair], width: usize) -> Vec<String> {
    readable_names(&pairs.iter().map(|pair| pair.function).collect::<Vec<_>>(), width)
}

/// `+12%`, `-3.1%` or `x14`.
pub fn change(change: &Change) -> String {
    percent_change(change.percent())
}

pub(crate) fn percent_change(percent: f64) -> String {
    match percent {
        f64::INFINITY => "new".into(),
        percent @ 900.0.. => format!("x{:.0}", percent / 100.0 + 1.0),
        percent if percent.abs() < 0.05 => "0%".into(),
        percent => format!("{percent:+.0$}%", usize::from(percent.abs() < 9.95)),
    }
}

fn cell(it: &Change) -> String {
    format!("{}{}", if it.is_noise { "~" } else { "" }, change(it))
}

/// The groups whose latency changed by more than noise come first, and then those that move the mean most.
fn groups(page: &mut Page, pair: &Pair, groups: Vec<GroupPair>, title: &str) {
    let mut groups: Vec<_> = groups.into_iter().map(|group| (GroupEffect::new(pair, &group), group)).collect();
    if groups.is_empty() {
        return;
    }
    let size_ns = |effect: &Option<GroupEffect>| effect.map_or(0.0, |effect| effect.total_ns().abs());
    groups.sort_by(|left, right| size_ns(&right.0).total_cmp(&size_ns(&left.0)));
    let mean = pair.change(Measure::Mean).filter(|mean| !mean.is_noise);
    let verdict = mean.and_then(|mean| {
        let is_along = |effect: &GroupEffect| effect.total_ns() * (mean.after - mean.before) > 0.0;
        let (effect, group) = groups.iter().find_map(|(effect, group)| Some((effect.filter(is_along)?, group)))?;
        Some(group_verdict(mean, &effect, group))
    });
    // The group that the verdict names stays on top, even if only its share of the calls has changed.
    let is_unchanged = |group: &GroupPair| group.changes.iter().all(|it| it.is_noise || it.measure == Measure::Rate);
    groups[usize::from(verdict.is_some())..].sort_by_key(|(_, group)| is_unchanged(group));
    let (shown, rest) = groups.split_at(groups.len().min(MOST_GROUPS));
    let mut table = Table::new(2, &[&["effect"], &GROUP_COLUMNS.map(|measure| measure.names().0)[..]].concat());
    for (effect, GroupPair { sides, changes, .. }) in shown {
        let cells = GROUP_COLUMNS.map(|measure| match changes.iter().find(|it| it.measure == measure) {
            _ if measure == Measure::Rate && sides[1].tally.latency.count() == 0 => "gone".into(),
            change => change.map_or("-".into(), cell),
        });
        table.push(
            [effect.map_or("-".into(), |it| causes::signed(Weight::Wall, it.total_ns()))].into_iter().chain(cells),
        );
    }
    page.gap();
    page.paragraph("", title);
    page.table_with_names_last(&table, "group", &shown.iter().map(|(_, group)| key(group.key)).collect::<Vec<_>>());
    if !rest.is_empty() {
        page.line(&format!("  and {}; --format json lists every one", plural(rest.len() as u64, "more group")));
    }
    page.paragraph("  ", &format!("The effect is on the mean of all calls.{}", verdict.unwrap_or_default()));
}

/// Says what the group with the largest effect has done to the mean.
fn group_verdict(mean: &Change, effect: &GroupEffect, group: &GroupPair) -> String {
    let how = match group.changes.iter().find(|change| change.measure == Measure::Mean) {
        Some(own) if effect.of_latency_ns.abs() >= effect.of_mix_ns.abs() => {
            format!("its calls went from {} to {}", duration(own.before as u64), duration(own.after as u64))
        }
        _ => format!("it went from {} to {} of the calls", percent(effect.shares[0]), percent(effect.shares[1])),
    };
    let [own, all] = [effect.total_ns(), mean.after - mean.before].map(|ns| causes::signed(Weight::Wall, ns));
    format!(" Of the mean's {all}, {own} is due to {}: {how}.", cut(&key(group.key), 60))
}

fn summary(page: &mut Page, pairs: &[&Pair]) {
    page.gap();
    if pairs.is_empty() {
        return page.line("No function that both recordings traced was called.");
    }
    let (shown, rest) = pairs.split_at(pairs.len().min(MOST_ROWS));
    let mut table = Table::new(0, &COLUMNS.map(|measure| measure.names().0));
    shown.iter().for_each(|pair| table.push(COLUMNS.map(|measure| pair.change(measure).map_or("-".into(), cell))));
    page.table(&table, "function", &names(shown, table.room(page.style)));
    if !rest.is_empty() {
        page.line(&format!("and {}; --format json lists every one", plural(rest.len() as u64, "more function")));
    }
    if shown.iter().flat_map(|pair| &pair.changes).any(|change| change.is_noise) {
        page.line("  ~ within noise");
    }
}

fn list(page: &mut Page, lead: &str, comparison: &Comparison, belongs: impl Fn(&Pair) -> bool) {
    let pairs: Vec<&Pair> = comparison.pairs.iter().filter(|pair| belongs(pair)).collect();
    let (shown, rest) = pairs.split_at(pairs.len().min(FEW));
    let phrases = shown.iter().zip(names(shown, 40)).map(|(pair, name)| format!("{name} in {}", pair.function.object));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", count(rest.len() as u64)) };
    if !shown.is_empty() {
        page.paragraph("", &format!("{lead}: {}{more}.", phrases.collect::<Vec<_>>().join(", ")));
    }
}

fn detail(page: &mut Page, pair: &Pair, name: &str) {
    let mut table = Table::new(2, &["before", "after", "change", ""]);
    table.push(pair.sides.iter().map(|side| count(side.tally.latency.count())));
    for it in &pair.changes {
        let figure = |value: f64| if it.measure == Measure::Rate { rate(value) } else { duration(value as u64) };
        table.push([
            figure(it.before),
            figure(it.after),
            change(it),
            if it.is_noise { "within noise" } else { "" }.into(),
        ]);
    }
    let labels = ["calls"].into_iter().chain(pair.changes.iter().map(|change| change.measure.names().0));
    page.gap();
    page.paragraph("", name);
    page.table(&table, "", &labels.map(String::from).collect::<Vec<_>>());
}
