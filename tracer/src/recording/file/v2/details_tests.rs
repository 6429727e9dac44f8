use super::*;
use crate::internal::recording::file::Reader;
use crate::internal::recording::file::fixtures::{file, merge};
use crate::internal::recording::merge::{Filter, Replay};
use crate::internal::recording::*;

const SECOND: u64 = 1_000_000_000;

fn by(key: &str) -> Expressions {
    Expressions { show: vec!["s".into()], by: vec![key.into()], filter: vec!["n > 1".into()], reads_text: true }
}

fn announcement() -> DetailedUpdate {
    let function = |name: &str| Function { name: name.into(), symbol: name.into(), ..Function::default() };
    let functions = vec![function("plain"), function("span")];
    let mut update = DetailedUpdate::from(Update { functions, stacks: vec![vec![]], ..Update::default() });
    update.details.functions.insert(1, FunctionDetails { kind: CallKind::Span, ..FunctionDetails::default() });
    let call_sites = [("f".into(), vec!["a.c:1".into(), "a.c:2".into()]), ("g".into(), vec!["b.c:3".into()])].into();
    let [all, slow, typical] = [1, 4, 7].map(|calls| Watched { calls, count: calls + 1, sum_ns: calls + 2 });
    let (at, finding) = (Some("a.c:1".into()), Finding::MoreOften);
    let callee = TreeRow { depth: 1, name: "f".into(), at, inlined: None, all, slow, typical, excess: 900, finding };
    let why = Some(CalleeTree { slow_from_ns: 5, rows: vec![TreeRow::default(), callee] });
    let details = FunctionDetails { kind: CallKind::Inlined, instances: 3, skipped_instances: 1, call_sites, why };
    update.details.functions.insert(0, details);
    update.details.objects.insert("app".into(), ObjectFile { build_id: Some("ab".into()), modified_unix_s: 7 });
    update.details.expressions = Some(by("table"));
    update
}

/// One second, with a call of each function in the group `key`.
fn second(number: u64, key: &str) -> DetailedUpdate {
    let mut update = DetailedUpdate::default();
    (update.slice.start_ns, update.slice.end_ns) = (number * SECOND, (number + 1) * SECOND);
    let values = |function: FunctionId| {
        use Value::*;
        let all =
            [Unsigned(function.into()), Unreadable, Signed(-1), Register(!0), Float(0.5), Bool(true), Text("é".into())];
        CallValues { shown: all.map(|value| (format!("{value:?}").into(), value)).into(), group: Some(key.into()) }
    };
    for function in 0..2 {
        let tally = update.slice.tallies.entry(function).or_default();
        tally.latency.record(9);
        tally.groups.insert(key.into(), tally.latency.clone());
        let path = [Some("Sleep".into()), None].map(|on| AwaitSite { at: "a.rs:3".into(), on }.into());
        let awaits = [(path.into(), AwaitTime { count: 5, sum_ns: 6, cancelled: 7 })].into();
        let details = TallyDetails {
            filtered: 5 + u64::from(function),
            unreadable: [("s".into(), 2)].into(),
            futures: AsyncTally { polls: 1, polling_ns: 2, longest_poll_ns: 3, long_polls: 4, awaits },
        };
        update.details.tallies.insert(function, details);
    }
    update.set_calls([0, 1].map(|function| (Call { function, ..Call::default() }, values(function)).into()));
    update
        .set_open_calls([0, 1].map(|function| (OpenCall { function, ..OpenCall::default() }, values(function)).into()));
    update.set_samples([0, 1].map(|function| {
        let (activity, thread, bucket) = (Activity::OnCpu, String::new(), Some(9));
        let sample =
            Sample { function, bucket, outermost: true, stack: 0, activity, thread, count: 1, events: 1, weight: 9 };
        (sample, Some(key.into()))
    }));
    update
}

fn file_of(updates: &[DetailedUpdate]) -> Vec<u8> {
    let about = encode_about(&About { by: Some("table".into()), ..About::default() });
    file(&[vec![about], updates.iter().map(encode_update).collect(), vec![encode_end()]].concat())
}

/// A trace by `table` whose key changes to `user` after a second.
fn rekeyed() -> Vec<u8> {
    let mut later = second(1, "7");
    later.details.expressions = Some(by("user"));
    file_of(&[announcement(), second(0, "7"), later, second(2, "8")])
}

fn groups(recording: &Recording) -> Vec<(&str, u64)> {
    recording.total().tally(0).groups.iter().map(|(key, latency)| (&**key, latency.count())).collect()
}

#[test]
fn details_are_read_as_they_were_written() {
    let updates = [announcement(), second(0, "a\nb"), second(1, "")];
    let bytes = file_of(&updates);
    let mut reader = Reader::new(&bytes[..]).unwrap();
    assert_eq!(std::iter::from_fn(|| reader.next_detailed().unwrap()).collect::<Vec<_>>(), updates);
}

#[test]
fn details_follow_their_function_through_a_filter_and_a_merge() {
    let bytes = file_of(&[announcement(), second(0, "a")]);
    let (recording, _) = merge(&[&bytes, &bytes], Filter::new(&["span".into()], &[], false).unwrap()).unwrap();
    let view = View::of(&recording);
    assert_eq!(
        (recording.kind(0), view.period.filtered(0), recording.expressions()),
        (CallKind::Span, 12, &by("table"))
    );
    let values = view.slowest_listed(None).map(|it| &it.values).chain(view.running().map(|(_, values)| values));
    assert_eq!(values.map(|it| it.shown[0].1.clone()).collect::<Vec<_>>(), vec![Value::Unsigned(1); 4]);
    assert_eq!(view.period.of_group(&"a".into()).samples().map(|it| it.weight).sum::<u64>(), 18);
}

#[test]
fn groups_of_different_keys_never_mix() {
    let (rekeyed, steady) = (rekeyed(), file_of(&[announcement(), second(0, "7")]));
    let (alone, _) = merge(&[&rekeyed], Filter::default()).unwrap();
    assert_eq!(
        (alone.about().by.as_deref(), groups(&alone)),
        (Some("user"), vec![("7", 1), ("8", 1), (NOT_GROUPED, 1)])
    );
    assert_eq!(alone.total().of_group(&"7".into()).samples().map(|it| it.count).sum::<u64>(), 2);

    let (merged, _) = merge(&[&rekeyed, &steady], Filter::default()).unwrap();
    assert_eq!((merged.about().by.as_deref(), groups(&merged)), (Some("table"), vec![("7", 2), (NOT_GROUPED, 2)]));
}

#[test]
fn a_stretch_of_time_has_the_expressions_that_were_then_in_force() {
    let bytes = rekeyed();
    for (time, key) in [("..1s", "table"), ("2s..", "user")] {
        let files = vec![("file".into(), Reader::new(&bytes[..]).unwrap())];
        let mut replay = Replay::new(files, Filter::default(), time.parse().unwrap()).unwrap();
        let mut recording = Recording::new(replay.about().clone());
        std::iter::from_fn(|| replay.next_detailed().unwrap()).for_each(|update| recording.apply_detailed(&update));
        assert_eq!((recording.expressions(), recording.kind(1)), (&by(key), CallKind::Span));
    }
}

#[test]
fn details_that_do_not_fit_their_update_are_refused() {
    type Change = fn(&mut details_schema::Details);
    let cases: [(Change, &str); 5] = [
        (|it| it.sample_group.push(0), "differ in length"),
        (|it| it.sample_group[0] = 99, "out of range"),
        (|it| it.calls.as_mut().unwrap().group.truncate(1), "differ in length"),
        (|it| it.calls.as_mut().unwrap().shown.as_mut().unwrap().kind[0] = 7, "value kind number 7"),
        (|it| it.tallies.as_mut().unwrap().function[0] = 2, "before it is announced"),
    ];
    for (change, why) in cases {
        let mut update = encode::update(&second(0, "a"));
        change(update.details.as_mut().unwrap());
        let changed = encode_record(Kind::Update(Box::new(update)));
        let bytes = file(&[encode_about(&About::default()), encode_update(&announcement()), changed]);
        let refusal = format!("{:#}", merge(&[&bytes], Filter::default()).unwrap_err());
        assert!(refusal.contains(why), "{refusal}");
    }
}
