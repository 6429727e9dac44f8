use super::*;
use crate::internal::recording::{About, Slice, Update};

const TICKS: u64 = 40;

/// `latency_ns` is given the tick of each call.
fn recording(calls: u64, mut latency_ns: impl FnMut(u64) -> f64) -> Recording {
    let mut recording = Recording::default();
    for tick in 0..TICKS {
        let mut tally = Tally::default();
        (0..calls).filter(|call| call % TICKS == tick).for_each(|_| tally.latency.record(latency_ns(tick) as u64));
        let slice =
            Slice { start_ns: tick << 28, end_ns: (tick + 1) << 28, tallies: [(0, tally)].into(), ..Slice::default() };
        recording.apply(&Update {
            functions: vec![Function::default(); usize::from(tick == 0)],
            slice,
            ..Update::default()
        });
    }
    recording
}

fn changed(before: &Recording, after: &Recording) -> Vec<Measure> {
    let changes = Comparison::new([before, after]).pairs.remove(0).changes;
    changes.into_iter().filter(|change| !change.is_noise).map(|change| change.measure).collect()
}

/// Draws a latency of about 100 microseconds, with a long tail.
fn draw(random: &mut fastrand::Rng) -> f64 {
    1e5 * (1.0 - random.f64()).powf(-0.4)
}

#[test]
fn two_draws_of_one_distribution_rarely_differ() {
    let random = &mut fastrand::Rng::with_seed(6);
    let sizes = [(3, 2_000), (10, 10), (100, 4_000), (1_000, 1_000)].into_iter().cycle().take(200);
    let alarms = sizes.filter(|&(before, after)| {
        let changed = changed(&recording(before, |_| draw(random)), &recording(after, |_| draw(random)));
        changed.iter().any(|measure| *measure != Measure::Rate)
    });
    assert!(alarms.count() <= 4);
}

#[test]
fn waves_of_load_are_noise() {
    let random = &mut fastrand::Rng::with_seed(7);
    let mut wavy = || {
        let waves = [(); 10].map(|()| 1.0 + random.f64());
        recording(4_000, |tick| draw(random) * waves[tick as usize / 4])
    };
    assert!((0..40).filter(|_| !changed(&wavy(), &wavy()).is_empty()).count() <= 2);
}

#[test]
fn a_shift_a_new_tail_and_a_new_rate_are_each_seen_for_what_they_are() {
    let random = &mut fastrand::Rng::with_seed(8);
    let before = recording(2_000, |_| draw(random));
    let shifted = changed(&before, &recording(2_000, |_| 1.2 * draw(random)));
    assert!(shifted.contains(&Measure::P50) && shifted.contains(&Measure::Mean) && !shifted.contains(&Measure::Rate));
    let tailed = changed(&before, &recording(2_000, |_| if random.u8(..33) == 0 { 2e7 } else { draw(random) }));
    assert!(tailed.contains(&Measure::P99) && !tailed.contains(&Measure::P50), "{tailed:?}");
    assert_eq!(changed(&before, &recording(3_000, |_| draw(random))), [Measure::Rate]);
    assert!(changed(&recording(20, |_| 1e6), &recording(20, |_| 2e6)).contains(&Measure::P50));
}

/// One slice, in which each group has so many calls of one latency.
fn grouped(groups: &[(&str, u64, u64)]) -> Recording {
    let mut tally = Tally::default();
    for &(key, calls, latency_ns) in groups {
        (0..calls).for_each(|_| tally.latency.record(latency_ns));
        (0..calls).for_each(|_| tally.groups.entry(key.into()).or_default().record(latency_ns));
    }
    let mut recording = Recording::new(About { by: Some("arg0".into()), ..About::default() });
    let slice = Slice { end_ns: 1 << 30, tallies: [(0, tally)].into(), ..Slice::default() };
    recording.apply(&Update { functions: vec![Function::default()], slice, ..Update::default() });
    recording
}

#[test]
fn the_groups_effects_tell_slower_calls_from_another_mix_and_sum_to_the_change() {
    let before = grouped(&[("get", 80, 1_000), ("scan", 10, 11_000), ("gone", 10, 1_000)]);
    let after = grouped(&[("get", 100, 3_000), ("scan", 80, 11_000), ("new", 20, 22_000)]);
    let comparison = Comparison::new([&before, &after]);
    let pair = &comparison.pairs[0];
    let effects = comparison.groups(pair).into_iter().map(|group| {
        let effect = GroupEffect::new(pair, &group).unwrap();
        (group.key, [effect.of_latency_ns, effect.of_mix_ns].map(|ns| ns.round() as i64))
    });
    let effects: BTreeMap<_, _> = effects.collect();
    assert_eq!(effects, [("get", [1_000, 300]), ("gone", [0, 100]), ("new", [0, 2_000]), ("scan", [0, 2_700])].into());
    let mean = pair.change(Measure::Mean).unwrap();
    assert_eq!(effects.values().flatten().sum::<i64>() as f64, mean.after - mean.before);
}
