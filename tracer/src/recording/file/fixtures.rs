//! Recording files for the tests of this folder and of later stages.

use anyhow::Result;
use fastrand::Rng;
use tracer_common::buckets;

use super::check::Checker;
use super::framing::{Header, frame};
use super::{MAGIC, Reader, VERSION, v2};
use crate::internal::recording::merge::{Filter, Replay, TimeRange};
use crate::internal::recording::*;

/// The bytes before the first record.
pub const START_BYTES: usize = MAGIC.len() + 4;

/// The encoded records of a random trace. `figure` gives each count and time.
pub fn records(random: &mut Rng, figure: fn(&mut Rng) -> u64) -> Vec<Vec<u8>> {
    let about = About {
        sample_hz: 99,
        callees: true,
        counters: PerfCounter::ALL.into(),
        by: Some("pid".into()),
        start_unix_ns: figure(random),
        ..About::default()
    };
    let function = |name: &str| Function { name: name.into(), symbol: name.into(), cost_ns: 9, ..Function::default() };
    let frame = |(name, kind): (&str, FrameKind)| Frame {
        name: name.into(),
        symbol: Some(name.into()),
        object: None,
        source_file: None,
        line: Some(1),
        kind,
    };
    let mut update = DetailedUpdate::from(Update {
        functions: vec![function("a"), function("b::c(int)")],
        frames: [("a", FrameKind::User), ("d", FrameKind::Inline), ("e", FrameKind::Kernel)].map(frame).into(),
        stacks: vec![vec![0], vec![0, 1, 2], vec![1], vec![]],
        ..Update::default()
    });
    update.details.functions.insert(1, FunctionDetails { kind: CallKind::Span, ..FunctionDetails::default() });
    update.details.expressions =
        Some(Expressions { by: vec!["pid".into()], filter: vec!["n > 1".into()], ..Expressions::default() });
    let mut records = vec![v2::encode_about(&about)];
    for _ in 0..4 {
        let end_ns = update.slice.end_ns;
        records.push(v2::encode_update(&update));
        let mut slice = Slice {
            start_ns: end_ns,
            end_ns: end_ns.saturating_add(figure(random)),
            off_cpu: random.bool(),
            ..Slice::default()
        };
        (0..4).for_each(|_| add_call(&mut slice, random, figure));
        let open_calls = vec![OpenCall { age_ns: figure(random), blocked_in: Some(1), ..OpenCall::default() }];
        update = Update { slice, open_calls, ..Update::default() }.into();
        add_values(&mut update, figure(random));
    }
    records.push(v2::encode_end());
    records
}

fn add_values(update: &mut DetailedUpdate, figure: u64) {
    let shown = [Value::Unsigned(figure), Value::Float(f64::from_bits(figure)), Value::Text("é\n".into())];
    let shown = ["n", "x", "str(p)"].map(Into::into).into_iter().zip(shown).collect();
    let values = CallValues { shown, group: Some("1".into()) };
    let (calls, open_calls, samples) = (update.take_calls(), update.take_open_calls(), update.take_samples());
    update.set_calls(calls.into_iter().map(|it| Listed { values: values.clone(), ..it }));
    update.set_open_calls(open_calls.into_iter().map(|it| Listed { values: values.clone(), ..it }));
    update.set_samples(samples.into_iter().map(|(sample, _)| (sample, values.group.clone())));
    update.details.tallies.insert(
        0,
        TallyDetails { filtered: figure, unreadable: [("x".into(), figure)].into(), ..TallyDetails::default() },
    );
}

fn add_call(slice: &mut Slice, random: &mut Rng, figure: fn(&mut Rng) -> u64) {
    let [latency_ns, count, sum_ns, blocked_ns, start_ns, weight, in_flight] = [(); 7].map(|()| figure(random));
    let (function, stack, bucket) = (random.u32(..2), random.u32(..4), Some(buckets::index(latency_ns)));
    let blocked = Activity::Blocked { kind: WaitKind::Lock, waker: Some(Waker { thread: None, stack }) };
    let activity = random.choice([Activity::OnCpu, Activity::RunQueue, blocked]).unwrap();
    let tally = slice.tallies.entry(function).or_default();
    (tally.entered, tally.in_flight, tally.lost, tally.nested_probe_ns) = (count, in_flight, weight, blocked_ns);
    tally.latency.add(&Bucket { count: count.max(1), sum_ns, blocked_ns, ..Bucket::default() }, latency_ns, latency_ns);
    tally.groups.insert("1".into(), tally.latency.clone());
    tally.callees.entry("f".into()).or_default().insert(bucket, CalleeTime { count, sum_ns });
    tally
        .counters
        .insert(buckets::index(latency_ns), Counted { calls: count, totals: [(); _].map(|()| figure(random)) });
    let waits = vec![Wait { start_ns, duration_ns: blocked_ns, activity: activity.clone(), stack }];
    slice.calls.push(Call { function, start_ns, latency_ns, blocked_ns, waits, ..Call::default() });
    let (outermost, thread) = (random.bool(), "t".into());
    slice.samples.push(Sample { function, bucket, outermost, stack, activity, thread, count, events: count, weight });
}

pub fn ordinary(random: &mut Rng) -> u64 {
    random.u64(1..1 << 24)
}

pub fn extreme(random: &mut Rng) -> u64 {
    let any = random.u64(..) >> random.u32(..64);
    random.choice([0, 1, u64::MAX, u64::MAX / 2, any, any, any]).unwrap()
}

pub fn file(records: &[Vec<u8>]) -> Vec<u8> {
    file_of_version(VERSION, records)
}

pub fn file_of_version(version: u32, records: &[Vec<u8>]) -> Vec<u8> {
    let framed = records.iter().flat_map(|record| frame(record).unwrap());
    MAGIC.into_iter().chain(version.to_le_bytes()).chain(framed).collect()
}

/// The bytes of a file in `tests/recordings/`.
pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../tests/recordings/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The encoded records of an undamaged file.
pub fn records_of(file: &[u8]) -> Vec<Vec<u8>> {
    let (mut records, mut rest) = (Vec::new(), &file[START_BYTES..]);
    while let Some((header, after_header)) = rest.split_first_chunk() {
        let header = Header::decode(header).unwrap();
        let (stored, after_record) = after_header.split_at(header.stored_bytes as usize);
        records.push(header.expand(stored).unwrap());
        rest = after_record;
    }
    records
}

/// Reads files as `funclat report` does, and returns the recording and the warnings.
pub fn merge(files: &[&[u8]], filter: Filter) -> Result<(Recording, Vec<String>)> {
    let readers = files.iter().map(|bytes| Ok(("file".into(), Reader::new(*bytes)?)));
    let mut replay = Replay::new(readers.collect::<Result<_>>()?, filter, TimeRange::default())?;
    let mut recording = Recording::new(replay.about().clone());
    // A merge can be saved, so its updates must pass the checks of a file too.
    let mut checker = Checker::default();
    while let Some(update) = replay.next_detailed()? {
        assert_eq!(checker.check(&update), Ok(()));
        recording.apply_detailed(&update);
    }
    Ok((recording, replay.finish()?))
}
