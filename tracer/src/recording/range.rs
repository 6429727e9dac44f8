//! Durations and ranges of latency, as people type them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Latency;

/// Reads `250us`, `1.5 ms` or `1m30s`. A bare number is refused, except 0.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const UNITS: &str = "ns, us, ms, s, m or h";
    let typed = text.trim();
    match typed.parse::<f64>() {
        Ok(0.0) => return Ok(Duration::ZERO),
        Ok(number) if number > 0.0 && number.is_finite() => {
            bail!("`{typed}` needs a unit ({UNITS}), as in `{typed}ms`")
        }
        _ => {}
    }
    // Both the micro sign and the Greek letter are in use. humantime would read `1M` as a month.
    let mut plain = typed.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
    if plain.starts_with('.') {
        plain.insert(0, '0');
    }
    let duration = humantime::parse_duration(&plain)
        .map_err(|_| anyhow!("{typed:?} is not a duration: give a number and a unit ({UNITS}), as in `1.5ms`"))?;
    ensure!(u64::try_from(duration.as_nanos()).is_ok(), "`{typed}` is too long: the limit is 584 years");
    Ok(duration)
}

/// One end of a [`LatencyRange`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Nanoseconds(u64),
    /// From 0 to 100.
    Percentile(f64),
}

/// `2ms..`, `100us..1ms`, `..p50` or `p99..`. Both ends are included, and a missing one is open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LatencyRange {
    pub low: Option<Bound>,
    pub high: Option<Bound>,
}

impl Latency {
    /// How much longer the slowest 1% of the calls take than as many median calls. With a `range`, which may pick fast
    /// calls, it is the whole time of those in it.
    pub(crate) fn excess_ns(&self, range: Option<LatencyRange>) -> Option<u64> {
        let slow = self.within(&range.unwrap_or(LatencyRange::TAIL).resolve(self));
        let typical_ns = if range.is_some() { 0 } else { self.percentile(50.0)? };
        (slow.count > 0).then(|| slow.sum_ns.saturating_sub(slow.count.saturating_mul(typical_ns)))
    }
}

impl LatencyRange {
    /// The slowest 1%.
    pub const TAIL: Self = Self { low: Some(Bound::Percentile(99.0)), high: None };
    /// The middle half.
    pub const TYPICAL: Self = Self { low: Some(Bound::Percentile(25.0)), high: Some(Bound::Percentile(75.0)) };

    pub fn between(low_ns: u64, high_ns: u64) -> Self {
        Self { low: Some(Bound::Nanoseconds(low_ns)), high: Some(Bound::Nanoseconds(high_ns)) }
    }

    /// Whether the range has no bound in nanoseconds, and so suits any function.
    pub fn is_relative(&self) -> bool {
        ![self.low, self.high].iter().any(|bound| matches!(bound, Some(Bound::Nanoseconds(_))))
    }

    /// The range in nanoseconds for one function's calls. A percentile stands for its whole bucket.
    pub fn resolve(&self, latency: &Latency) -> RangeInclusive<u64> {
        let bucket = |value| tracer_common::buckets::bounds(tracer_common::buckets::index(value));
        let low = match self.low {
            None => 0,
            Some(Bound::Nanoseconds(low)) => low,
            Some(Bound::Percentile(percent)) => latency.past_percentile(percent).map_or(0, |low| bucket(low).0),
        };
        let high = match self.high {
            None => u64::MAX,
            Some(Bound::Nanoseconds(high)) => high,
            Some(Bound::Percentile(percent)) => latency.percentile(percent).map_or(u64::MAX, |high| bucket(high).1),
        };
        low..=high
    }
}

impl FromStr for Bound {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(digits) = text.strip_prefix(['p', 'P']) else {
            return Ok(Self::Nanoseconds(parse_duration(text)?.as_nanos() as u64));
        };
        // `p999` is how p99.9 is often written, in our own JSON too.
        let number = match digits.strip_prefix("99") {
            Some(fraction) if !fraction.is_empty() && !fraction.contains('.') => format!("99.{fraction}"),
            _ => digits.to_owned(),
        };
        let percent = number.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
        percent.map(Self::Percentile).with_context(|| format!("{text:?} is not a percentile from p0 to p100"))
    }
}

impl FromStr for LatencyRange {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((low, high)) = text.split_once("..") else {
            bail!("{text:?} is not a range: write LO..HI, as in `2ms..`, `100us..1ms` or `p99..`");
        };
        ensure!(!high.starts_with('.'), "{text:?} has three dots: a range has two, and a fraction starts with 0");
        let bound = |end: &str| Some(end.trim()).filter(|end| !end.is_empty()).map(str::parse).transpose();
        let range = Self { low: bound(low)?, high: bound(high)? };
        let backwards = match (range.low, range.high) {
            (Some(Bound::Nanoseconds(low)), Some(Bound::Nanoseconds(high))) => low > high,
            (Some(Bound::Percentile(low)), Some(Bound::Percentile(high))) => low > high,
            _ => false,
        };
        ensure!(!backwards, "`{text}` is empty: put the lower bound first, as in `{}..{}`", high.trim(), low.trim());
        Ok(range)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Nanoseconds(ns) => write!(out, "{:?}", Duration::from_nanos(ns)),
            Self::Percentile(percent) => write!(out, "p{percent}"),
        }
    }
}

impl fmt::Display for LatencyRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |bound: Option<Bound>| bound.map(|bound| bound.to_string().replace('µ', "u")).unwrap_or_default();
        write!(out, "{}..{}", end(self.low), end(self.high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_typed() {
        let cases = [
            ("0", 0),
            ("7ns", 7),
            ("2us", 2_000),
            ("2\u{b5}s", 2_000),
            ("2\u{3bc}s", 2_000),
            (" 1.5 MS ", 1_500_000),
            (".5s", 500_000_000),
            ("1M", 60_000_000_000),
            ("1m30s", 90_000_000_000),
            ("0.5h", 1_800_000_000_000),
        ];
        for (text, ns) in cases {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_nanos(ns), "{text}");
        }
        assert!(parse_duration("5").unwrap_err().to_string().contains("needs a unit"));
        for text in ["", "ms", "-1s", "1,5ms", "nan", "inf", "1x", "99999999999h", "99999999999999999999999s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ranges_read_as_typed() {
        let cases = [("2ms..", "2ms.."), ("100µs .. 1.5ms", "100us..1.5ms"), ("P999..", "p99.9.."), ("..p50", "..p50")];
        for (text, shown) in cases {
            assert_eq!(text.parse::<LatencyRange>().unwrap().to_string(), shown);
        }
        for text in ["2ms", "2..3ms", "2ms..1ms", "p99..p50", "p101..", "pnan..", "1ms...2ms", "1ms..2ms..3ms"] {
            assert!(text.parse::<LatencyRange>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_tail_is_the_slowest_hundredth() {
        let mut latency = Latency::default();
        (0..990).for_each(|_| latency.record(1_000));
        (0..10).for_each(|call| latency.record(1_000_000 * (call + 1)));
        assert_eq!(latency.within(&LatencyRange::TAIL.resolve(&latency)).count, 10);
        assert_eq!(latency.within(&"p99.9..".parse::<LatencyRange>().unwrap().resolve(&latency)).count, 1);
        assert_eq!(latency.within(&"..p99".parse::<LatencyRange>().unwrap().resolve(&latency)).count, 990);
    }
}
