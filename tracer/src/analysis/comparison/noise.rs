//! Whether a difference is more than chance would make.
//!
//! Calls are not independent: load comes in waves. So each recording is cut into blocks of time. Where the blocks vary
//! more than independent calls would, every test raises its threshold by that factor.

use crate::internal::recording::{Bucket, Latency};

/// The threshold in standard deviations. Chance exceeds it about once in two thousand times.
pub(super) const SIGNIFICANT: f64 = 3.5;
/// The histograms' relative precision. A smaller change of latency is noise.
pub(super) const RESOLUTION: f64 = 0.01;
/// With fewer calls, the variance is too uncertain to test with.
const FEWEST_CALLS: u64 = 5;

/// A number of events and their exposure: calls in so many seconds, or slow calls among so many calls.
pub(super) type Observation = (f64, f64);

fn total(blocks: &[Observation]) -> Observation {
    blocks.iter().fold((0.0, 0.0), |sum, block| (sum.0 + block.0, sum.1 + block.1))
}

/// The overdispersion factor, at least 1: how much more the blocks vary than the model allows. `variance` gives the
/// model's variance for a block's expected events and its exposure.
fn dispersion(blocks: &[Observation], variance: impl Fn(f64, f64) -> f64) -> f64 {
    let (events, exposure) = total(blocks);
    let square = |&(seen, within): &Observation| {
        let expected = events * within / exposure;
        Some((seen - expected).powi(2) / variance(expected, within)).filter(|square| square.is_finite())
    };
    let squares: Vec<f64> = blocks.iter().filter_map(square).collect();
    (squares.iter().sum::<f64>() / (squares.len() as f64 - 1.0).max(1.0)).max(1.0)
}

/// The G statistic, against the hypothesis that both sides have the same rate of events.
fn deviance([before, after]: [Observation; 2]) -> f64 {
    let rate = (before.0 + after.0) / (before.1 + after.1);
    let term =
        |(events, exposure): Observation| if events > 0.0 { events * (events / (rate * exposure)).ln() } else { 0.0 };
    2.0 * (term(before) + term(after))
}

/// A quasi-Poisson test of the call rates.
pub(super) fn rates_differ(sides: [Vec<Observation>; 2]) -> bool {
    let [before, after] = sides.each_ref().map(|blocks| dispersion(blocks, |expected, _| expected));
    deviance(sides.each_ref().map(|blocks| total(blocks))) > SIGNIFICANT.powi(2) * before.max(after)
}

/// A quasi-binomial test of the share of calls that are slower than a latency between the two percentiles.
pub(super) fn percentiles_differ(sides: [&[Latency]; 2], between_ns: u64) -> bool {
    let slower = |block: &Latency| {
        let is_slower = |(index, calls): &&(u16, Bucket)| block.typical_ns(*index, calls) > between_ns;
        let slower = block.buckets().iter().filter(is_slower).map(|(_, calls)| calls.count as f64);
        (slower.sum(), block.count() as f64)
    };
    let sides = sides.map(|blocks| blocks.iter().map(slower).collect::<Vec<Observation>>());
    let [before, after] =
        sides.each_ref().map(|blocks| dispersion(blocks, |expected, calls| expected * (1.0 - expected / calls)));
    let totals = sides.each_ref().map(|blocks| total(blocks));
    let statistic = deviance(totals) + deviance(totals.map(|(slower, calls)| (calls - slower, calls)));
    statistic > SIGNIFICANT.powi(2) * before.max(after)
}

/// Welch's test of the mean time a call spends in one part, such as blocked time.
pub(super) fn means_differ(sides: [&[Latency]; 2], part_ns: fn(&Bucket) -> u64) -> bool {
    let estimate = |blocks: &[Latency]| {
        let count = |calls: &Bucket| (part_ns(calls) as f64, calls.count as f64);
        let sums: Vec<Observation> = blocks.iter().map(|block| count(&block.total())).collect();
        let (time_ns, calls) = total(&sums);
        let mean_ns = time_ns / calls;
        let buckets = blocks.iter().flat_map(Latency::buckets).map(|(_, calls)| count(calls));
        let spread = buckets.map(|(ns, calls)| calls * (ns / calls - mean_ns).powi(2)).sum::<f64>() / (calls - 1.0);
        let variance = spread * dispersion(&sums, |_, calls| spread * calls) / calls;
        (calls >= FEWEST_CALLS as f64).then_some((mean_ns, variance))
    };
    let [Some(before), Some(after)] = sides.map(estimate) else { return false };
    (after.0 - before.0).abs() > SIGNIFICANT * (before.1 + after.1).sqrt()
}
