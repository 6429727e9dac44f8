//! What keys and the mouse do.

use super::{Tester, fixture};
use crate::internal::recording::{Losses, Update};
use crate::internal::session::{Command, Message};
use crate::internal::tui::input::Effect;

const SLOW_CALLS: &str = ": 48 calls";

pub fn sent(tester: &mut Tester) -> Vec<Command> {
    let commands = |effect| if let Effect::Send(commands) = effect { commands.0 } else { panic!("{effect:?}") };
    tester.effects.drain(..).flat_map(commands).collect()
}

#[test]
fn the_slow_calls_are_selected_by_one_key_by_arrows_by_typing_and_by_mouse() {
    let is_tail =
        |tester: &mut Tester| _ = tester.shows(SLOW_CALLS).shows("blocked 100%").shows("make_room").hides("memc");
    Tester::small().shows("all: 4,752 calls").shows("memc");
    is_tail(Tester::small().press("t"));
    is_tail(Tester::small().press("r 1ms.. Enter"));
    is_tail(Tester::small().press("Left Left Left Left Left Left"));
    let mut tester = Tester::small();
    let (x, y) = tester.find("100us");
    is_tail(tester.drag((79, y - 3), (0, 0)).drag((x + 4, y - 3), (79, y)));
    tester.press("Esc").shows("all: 4,752 calls");
}

#[test]
fn a_slow_call_opens_as_a_timeline() {
    let mut tester = Tester::small();
    tester.press("i").shows("floor").press("Esc 3 i").shows("This call of store::Db::write took");
    tester.shows("waiting for a lock").shows("make_room").shows("woken by thread compactor");
}

#[test]
fn a_range_never_runs_empty_and_opens_again_at_the_ends() {
    let mut tester = Tester::small();
    tester.press(&"] ".repeat(40)).hides(": 0 calls").press(&"{ ".repeat(40)).hides(": 0 calls");
    tester.press("Esc ] ] { {").hides("all:").press("[ [ } }").shows("all: 4,752 calls");
}

#[test]
fn a_range_of_time_narrows_every_pane() {
    let mut tester = Tester::small();
    tester.press("m");
    let (x, y) = tester.find("└");
    tester.drag((x + 1, y - 1), (x + 10, y - 1)).shows("0.0s..5.0s").shows("all: 1,980 calls").hides("make_room");
    tester.press("Esc v").shows("last 5s").shows("all: 1,980 calls").shows("make_room");
}

#[test]
fn the_selection_stays_with_its_function_and_keeps_only_percentiles() {
    let mut tester = Tester::small();
    tester.press("t Down").shows("▸~Table::find<int>").shows("p99..: 1,440 calls");
    tester.press("S").shows("▸~Table::find<int>");
    tester.press("r 1us.. Enter Up").shows("all: 480 calls");
    tester.press("g").shows("Table::find ×2").shows("all: 1,920 calls");
    tester.press("/CLOSE Enter").hides("find").shows("Waiting for a call to store::Db::close()");
    tester.press("/x Enter").shows("No function's name holds `CLOSEx`");
}

#[test]
fn clicks_sort_select_open_and_zoom() {
    let mut tester = Tester::small();
    tester.click("calls").shows("▾calls").click("calls").shows("▴calls");
    tester.click("find<long>").shows("all: 480 calls").click("Db::write").click("2top").shows("▾self");
    tester.press("1").click("make_room").hides("zoomed").click("make_room").shows("zoomed").hides("memc");
    tester.press("Up").hides("zoomed");
}

#[test]
fn a_frame_is_traced_and_walked_down_to_and_back_from() {
    let mut tester = Tester::small();
    tester.press("w 1 /append Enter +");
    let [Command::AddFrame(frame)] = &sent(&mut tester)[..] else { panic!("no frame was asked for") };
    assert_eq!(frame.name, fixture::APPEND);
    let update = Update { functions: vec![fixture::function(fixture::APPEND)], ..fixture::tick(fixture::TICKS).update };
    tester.trace.apply(Message::Update(Box::new(update.into())));
    tester.shows("Waiting for a call to store::Log::append").press("Backspace").shows("▸ store::Db::write");
    tester.press("+").shows("Waiting for a call to store::Log::append");
    assert!(tester.effects.is_empty(), "it is traced already");
}

#[test]
fn the_trace_is_changed_only_while_it_runs() {
    let mut tester = Tester::small();
    tester.press("a 'Db::*' Enter o g Down d");
    assert_eq!(format!("{:?}", sent(&mut tester)), r#"[Add("Db::*"), OffCpu(false), Drop(1), Drop(2)]"#);
    tester.trace.apply(Message::End("process 412 exited".into()));
    tester.shows("ENDED").shows("4,752").press("d").shows("The trace is over").press("o R");
    assert!(tester.effects.is_empty());
}

#[test]
fn switching_off_cpu_on_shows_the_calls_since() {
    let mut tester = Tester::new(fixture::start(), (80, 24));
    for number in 0..fixture::TICKS {
        let mut update = fixture::tick(number);
        update.slice.off_cpu = number >= 24;
        tester.trace.apply(Message::Update(update));
        tester.buffer();
    }
    tester
        .shows("since 6.0s")
        .shows("all: 2,376 calls")
        .hides("unknown")
        .press("Esc")
        .shows("all: 4,752 calls")
        .shows("unknown");
}

#[test]
fn a_reset_forgets_the_figures_but_not_the_functions() {
    let mut tester = Tester::small();
    tester.trace.reset();
    tester.shows("since 12.0s").shows("Waiting for a call to any of 5 functions");
    tester.trace.apply(Message::Update(fixture::tick(fixture::TICKS)));
    tester.shows("all: 99 calls");
}

#[test]
fn a_loss_stays_in_sight_and_is_spelled_out() {
    let (mut tester, mut update) = (Tester::small(), fixture::quiet_tick(fixture::TICKS));
    update.slice.losses =
        Losses { samples: 7, causes: [(Losses::EARLIER_CALLS.into(), 3)].into(), ..Losses::default() };
    update.slice.tallies.entry(0).or_default().lost = 5;
    tester.trace.apply(Message::Update(update));
    tester.shows("lost 12").press("i").shows("5 calls; 7 stack samples").shows("returns");
}

#[test]
fn an_export_holds_the_selection_and_replaces_a_file_only_when_told_to() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tail.folded");
    let mut tester = Tester::small();
    let keys = format!("e {} Enter", path.display());
    tester.press("t w w e notes.txt Enter").shows("cannot tell the format").press("Esc").press(&keys);
    let Some(Effect::Export(asked)) = tester.effects.pop() else { panic!("no export") };
    tester.app.export(&tester.trace, &asked).unwrap();
    let folded = std::fs::read_to_string(&path).unwrap();
    assert!(folded.contains("make_room") && !folded.contains("memcpy"), "{folded}");
    tester.press(&keys).shows("Replace it?").press("Enter");
    assert!(tester.effects.is_empty());
    assert!(matches!(tester.press(&keys).press("y").effects[..], [Effect::Export(_)]));
}

#[test]
fn time_alone_is_no_news() {
    let mut trace = fixture::complete();
    let news = (fixture::TICKS..).take(3).map(|number| trace.apply(Message::Update(fixture::quiet_tick(number))));
    assert_eq!(news.collect::<Vec<_>>(), [true, false, false], "the first ends the call in flight");

    let resting = (fixture::TICKS + 3..).take(2).map(|number| {
        let mut update = fixture::quiet_tick(number);
        update.slice.tallies.entry(0).or_default().in_flight = 1;
        trace.apply(Message::Update(update))
    });
    assert_eq!(resting.collect::<Vec<_>>(), [true, false]);
}
