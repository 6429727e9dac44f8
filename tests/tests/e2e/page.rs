//! The HTML report and the flame graph, in a real browser.

use funclat_tests::{Browser, Compiler, Request, Sandbox, served_address};

use crate::consumers::{ORDERS, RECEIPTS, folded_ns, recorded_shop};

/// The share of the flame graph's width that a frame takes.
pub fn width(browser: &Browser, frame: &str) -> f64 {
    let boxes = format!("[...document.querySelectorAll('#flame div')].filter(it => it.title.startsWith('{frame}\\n'))");
    browser
        .evaluate(&format!("{boxes}.reduce((sum, it) => sum + parseFloat(it.style.width) / 100, 0)"))
        .as_f64()
        .unwrap()
}

#[test]
fn dragging_over_the_histogram_redraws_the_flame_graph_for_those_calls() {
    let (sandbox, live) = recorded_shop();
    let text = sandbox.output("funclat report shop.funclat -o shop.html -o shop.svg -o all.folded");
    let (browser, url) = (Browser::start(&sandbox), format!("file://{}", sandbox.path("shop.html").display()));
    browser.open(&url);

    let printed: Vec<&str> =
        text.lines().find(|line| line.starts_with("take_order  ")).unwrap().split_whitespace().collect();
    assert_eq!(browser.texts("#functions tr.chosen td")[..8], [&printed[..2], &printed[3..]].concat());
    assert_eq!(browser.texts("#functions tbody td:first-child"), ["take_order", "price"]);
    let verdict = text.split("\n\n").find(|paragraph| paragraph.starts_with("A typical call of")).unwrap();
    assert_eq!(browser.texts("#verdict")[0].replace(' ', ""), verdict.replace([' ', '\n'], ""));
    assert!(browser.texts("#selection")[0].starts_with(&format!("All {ORDERS} calls")));
    assert!(!browser.texts("#heatmap rect").is_empty());
    let assert_widths = |file: &str| {
        let folded = sandbox.read(file);
        let share = folded_ns(&folded, "print_receipt") as f64 / folded_ns(&folded, "main") as f64;
        assert!((width(&browser, "print_receipt") - share).abs() < 0.01, "{share} in {file}");
        share
    };
    let share_of_all = assert_widths("all.folded");

    let [p50, y] = browser.locate("#histogram text", "p50");
    let right = browser.evaluate("byId('histogram').getBoundingClientRect().right").as_f64().unwrap();
    browser.drag([p50 + (right - p50) / 3.0, y + 80.0], [right + 30.0, y + 80.0]);
    let low = browser.evaluate("state.view.calls[0]").as_u64().unwrap();
    let buckets = live.function("take_order").rows("buckets");
    let calls: u64 = buckets.iter().filter(|bucket| bucket.number("0") >= low).map(|bucket| bucket.number("2")).sum();
    assert!(calls < ORDERS / 2 && browser.texts("#selection")[0].starts_with(&format!("{calls} calls of ")));
    sandbox.output(&format!("funclat report shop.funclat --range {low}ns.. -o slow.folded"));
    assert!(assert_widths("slow.folded") > share_of_all);

    assert_eq!(width(&browser, "do_nanosleep"), 0.0);
    browser.click("label", " kernel");
    assert!(width(&browser, "do_nanosleep") > 0.0);

    browser.click("#flame div", "print_receipt");
    assert_eq!((width(&browser, "print_receipt"), width(&browser, "price")), (1.0, 0.0));
    browser.click("#presets button", "All");
    assert_widths("all.folded");
    browser.click("#functions td", "price");
    assert_eq!(browser.texts("#name"), ["price"]);
    assert!(width(&browser, "price") > 0.8 && width(&browser, "print_receipt") == 0.0);
    assert_eq!(browser.assert_no_errors(), [url]);

    browser.open(&format!("file://{}", sandbox.path("shop.svg").display()));
    let shown_ns =
        |title: &String| title.strip_prefix("print_receipt (")?.split_once(" ns")?.0.replace(',', "").parse().ok();
    let folded = sandbox.read("all.folded");
    assert_eq!(
        browser.texts("g > title").iter().filter_map(shown_ns).collect::<Vec<u64>>(),
        [folded_ns(&folded, "print_receipt")]
    );
    browser.assert_no_errors();
}

fn open_file(browser: &Browser, sandbox: &Sandbox, name: &str) {
    browser.open(&format!("file://{}", sandbox.path(name).display()));
}

/// The number that a text starts with, as in `1,234 calls`.
#[track_caller]
fn leading_number(text: &str) -> u64 {
    text.split([' ', '%'])
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap_or_else(|_| panic!("no number starts {text:?}"))
}

#[test]
fn a_saved_page_works_by_keyboard_after_a_reload_and_on_a_phone() {
    let (sandbox, _) = recorded_shop();
    sandbox.output("funclat report shop.funclat -o shop.html");
    let browser = Browser::start(&sandbox);
    open_file(&browser, &sandbox, "shop.html");
    check_heat_map(&browser);
    check_keyboard(&browser);
    check_search(&browser);
    check_reload(&browser);
    check_narrow_window(&browser);
    browser.assert_no_errors();
}

fn check_heat_map(browser: &Browser) {
    let tips = browser.texts("#heatmap rect title");
    assert_eq!(tips.iter().map(|tip| leading_number(tip)).sum::<u64>(), ORDERS);
    let has_time = "[...document.querySelectorAll('#heatmap title')].every(it => /from \\d\\d:\\d\\d:\\d\\d/.test(it.textContent))";
    assert_eq!(browser.evaluate(has_time), true, "{tips:?}");
}

/// Leaves the slowest calls selected.
fn check_keyboard(browser: &Browser) {
    let rows = || browser.texts("#functions tbody td:first-child");
    browser.tab_to("#functions th button");
    browser.press("Enter");
    assert_eq!(rows(), ["price", "take_order"]);
    browser.press("Enter");
    assert_eq!(rows(), ["take_order", "price"]);
    browser.tab_to("#functions tr");
    browser.press("ArrowDown Enter");
    assert_eq!(browser.text("#name"), "price");
    browser.press("ArrowUp Enter");
    assert_eq!(browser.text("#name"), "take_order");

    browser.tab_to("#flame div");
    browser.press("ArrowDown ArrowDown");
    let widest = browser.text("#flame :focus");
    browser.press("ArrowRight Enter");
    let zoomed = browser.text("#flame :focus");
    assert!(widest != zoomed && width(browser, &zoomed) == 1.0 && browser.text("#frame").starts_with(&zoomed));
    browser.press("Escape");
    assert!(width(browser, &zoomed) < 1.0);

    browser.tab_to("#histogram");
    browser.press("Home");
    let fastest = leading_number(&browser.text("#selection"));
    assert!(browser.text("#causes").contains("price") || fastest < RECEIPTS, "{}", browser.text("#causes"));
    assert!(!browser.text("#causes").contains("print_receipt"), "{}", browser.text("#causes"));
    browser.press("Shift+ArrowRight");
    assert!(leading_number(&browser.text("#selection")) > fastest);
    // Go to the first bar of the calls that wait for a receipt.
    browser.press("End");
    while browser.evaluate("state.view.calls[0]").as_u64() >= Some(8_000_000) {
        browser.press("ArrowLeft");
    }
    browser.press("Shift+End");
    let (selection, causes) = (browser.text("#selection"), browser.text("#causes"));
    assert!(leading_number(&selection) >= RECEIPTS && selection.contains("or more"), "{selection}");
    assert!(causes.contains(&format!("the {} selected calls", leading_number(&selection))), "{causes}");
    assert!(causes.contains("asleep") && causes.contains("take_order > print_receipt"), "{causes}");
}

fn check_search(browser: &Browser) {
    let selection = browser.text("#selection");
    browser.tab_to("#search");
    browser.type_text("RECEIPT");
    let found = browser.text("#found");
    let share = found.rsplit(' ').next().unwrap().trim_end_matches('%').parse::<f64>().unwrap() / 100.0;
    assert!(found.starts_with("1 frame: ") && (share - width(browser, "print_receipt")).abs() < 0.01, "{found}");
    browser.type_text("s");
    assert_eq!(browser.text("#found"), "No match");
    browser.press("Escape");
    assert_eq!([browser.text("#found"), browser.text("#selection")], [String::new(), selection]);
}

fn check_reload(browser: &Browser) {
    browser.type_text("sleep");
    browser.click("label", " kernel");
    browser.click("#flame div", "print_receipt");
    let view = || ["#functions", "#selection", "#flame", "#found", "#causes"].map(|part| browser.text(part));
    let before = view();
    browser.reload();
    assert_eq!(view(), before);
    assert!(width(browser, "print_receipt") == 1.0 && width(browser, "do_nanosleep") > 0.0);

    browser.evaluate("location.hash = 'function=x&calls=9..1&sort=99&zoom=%&weight=heavy&group=7'");
    browser.wait_for(&format!("byId('selection').textContent.startsWith('All {ORDERS} calls')"));
}

fn check_narrow_window(browser: &Browser) {
    browser.set_width(420);
    let boxes = "[...document.querySelectorAll('#causes td, #tables td')].map(it => it.getBoundingClientRect())";
    assert_eq!(browser.evaluate(&format!("{boxes}.every(it => it.width > 0 && it.right <= 420)")), true);
    assert!(browser.evaluate("document.querySelector('#causes td.wide').clientWidth").as_u64() > Some(350));
    assert!(browser.evaluate("document.documentElement.scrollWidth").as_u64() <= Some(420));
}

#[test]
fn a_page_says_what_it_leaves_out() {
    let sandbox = Sandbox::with("shop.c");
    sandbox.output("funclat --by arg0 --hz 4999 -o groups.html take_order -- ./shop 150 100");
    let browser = Browser::start(&sandbox);
    open_file(&browser, &sandbox, "groups.html");
    assert_eq!(browser.text("#flame-title"), "Where their CPU time goes");
    let coverage = browser.text("#coverage");
    assert!(coverage.starts_with("This graph shows ") && coverage.contains("--off-cpu"), "{coverage}");

    let calls = || browser.texts("#groups td:nth-child(2)").iter().map(|it| leading_number(it)).sum::<u64>();
    assert_eq!(browser.texts("#groups tfoot td")[..2], ["and 50 more groups", "50"]);
    assert_eq!(calls(), 150);
    browser.click("#presets button", "Slowest 1%");
    assert!(calls() < 150 && calls() == leading_number(&browser.text("#selection")));
    browser.tab_to("#groups tr");
    browser.press("Enter");
    assert!(browser.text("#selection").starts_with("All 1 call."));
    assert_eq!(browser.texts("#heatmap rect").len(), 1);

    sandbox.build("profile/pool.c", Compiler::Gcc, "");
    sandbox.output("funclat profile block -o pool.html -- ./pool 0 3000");
    open_file(&browser, &sandbox, "pool.html");
    assert!(browser.text("#coverage").contains("waited for work") && width(&browser, "commit") > 0.5);
    assert_eq!(width(&browser, "do_nanosleep"), 0.0);
    browser.click("label", " kernel");
    assert!(width(&browser, "do_nanosleep") > 0.5);
    browser.click("label", " idle threads");
    assert!(width(&browser, "next_job") > width(&browser, "commit"));
    browser.assert_no_errors();
}

#[test]
fn the_served_page_follows_the_trace_to_its_end() {
    let sandbox = Sandbox::with("puppet.c");
    let (puppet, browser) = (sandbox.start("./puppet"), Browser::start(&sandbox));
    let tracer = sandbox.start_trace(&format!("--listen 0 --off-cpu -p {} nap hang", puppet.pid()));
    browser.open(&format!("http://{}/", served_address(&tracer.process)));
    assert!(browser.text("#footnote").contains("No calls yet"));
    // This is what a page holds if it is opened before the trace's first quarter second has ended.
    browser.evaluate("receive({ ...state.trace, offCpu: false, weight: 'cpu' })");
    (0..30).for_each(|_| puppet.order("nap 100"));
    puppet.order("hang 2");
    browser
        .wait_for("byId('functions').textContent.includes('nap30') && byId('functions').textContent.includes('hang')");
    browser.click("#functions td", "hang");
    assert_eq!(browser.texts("#functions tr.chosen td").last().unwrap(), "2");
    assert_eq!(
        [browser.text("#stuck h3, #running h3"), browser.text("#selection")],
        ["Running now", "No call has returned."]
    );
    assert_eq!(browser.text("#stuck tbody, #running tbody").matches("hang > ").count(), 2);
    browser.click("#functions td", "nap");
    assert_eq!(browser.evaluate("field('weight').value"), "wall");

    let [_, y] = browser.locate("#histogram", "");
    let edge =
        |side: &str| browser.evaluate(&format!("byId('histogram').getBoundingClientRect().{side}")).as_f64().unwrap();
    browser.drag([edge("left") + 60.0, y], [edge("right") + 10.0, y]);
    browser.evaluate(
        "window.list = document.querySelector('#tables .scroll'); list.scrollTop = 20;
         window.row = document.querySelector('#functions .chosen'); row.focus({ preventScroll: true });
         getSelection().selectAllChildren(byId('subtitle')); window.selected = String(getSelection())",
    );
    let scrolled = browser.evaluate("list.scrollTop");
    assert!(scrolled.as_f64() > Some(0.0));
    browser.assert_no_errors();

    browser.block_requests(true);
    browser.wait_for("byId('status').textContent.includes('does not answer')");
    puppet.order("nap 300000");
    browser.block_requests(false);
    browser.wait_for("byId('status').textContent == 'Live' && byId('functions').textContent.includes('nap31')");
    assert_eq!(browser.evaluate("document.querySelector('#histogram rect:last-of-type').getAttribute('class')"), "");
    assert_eq!(browser.evaluate("list.isConnected && list.scrollTop"), scrolled);
    assert_eq!(browser.evaluate("document.activeElement == row && String(getSelection()) == selected"), true);

    // No poll can bring these calls.
    browser.block_requests(true);
    (0..5).for_each(|_| puppet.order("nap 100"));
    tracer.stop().function("nap").assert_calls(36, 0);
    browser.wait_for("byId('status').textContent.startsWith('The trace has ended')");
    assert_eq!(browser.texts("#functions tr.chosen td")[..2], ["nap", "36"]);
}

#[test]
fn only_four_pages_wait_for_the_final_figures_and_they_hold_up_no_other_client() {
    let sandbox = Sandbox::with("puppet.c");
    let puppet = sandbox.start("./puppet");
    let tracer = sandbox.start_trace(&format!("--listen 0 -p {} work", puppet.pid()));
    let address = served_address(&tracer.process);
    let waiting = [(); 5].map(|()| Request::get(&address, "/page.json?final"));
    assert!(Request::get(&address, "/page.json").text().contains(r#""live":true"#));
    puppet.order("work 1234");
    tracer.stop();
    let (answered, refused): (Vec<_>, Vec<_>) =
        waiting.map(Request::answer).into_iter().partition(|it| it.status == 200);
    assert_eq!((answered.len(), refused[0].status), (4, 204));
    let data: serde_json::Value = serde_json::from_slice(&answered[0].body).unwrap();
    assert!(data["live"] == false && data["functions"][0]["figures"][0] == 1234);
}

#[test]
fn awaits_and_chains_of_wakers_read_the_same_for_the_slow_calls_and_for_a_selection() {
    let sandbox = Sandbox::with("stacks/lock_chain.c");
    sandbox.build("futures/requests.rs", funclat_tests::Compiler::Gcc, "");
    let traced = sandbox.trace("--off-cpu -x ./requests -o async.html handle_request -- ./requests");
    let backend = crate::async_calls::position("futures/requests.rs", "The backend.");
    let place = format!("{backend} on requests::read_backend");
    let browser = Browser::start(&sandbox);
    let assert_causes = |phrases: &[&str]| {
        for kind in ["slow call", "selected call"] {
            let causes = browser.text("#causes");
            assert!(phrases.iter().chain([&kind]).all(|it| causes.contains(it)), "{phrases:?} in {causes}");
            browser.evaluate("selectBars(1, chosenBins().length - 1)");
        }
    };
    open_file(&browser, &sandbox, "async.html");
    assert!(browser.text("#facts").starts_with("An async function in requests."));
    let (cells, request) = (browser.texts("#tables td"), traced.function("requests::handle_request"));
    assert_eq!((&*cells[0], leading_number(&format!("{} polls", cells[1]))), ("in polls", request.number("polls")));
    let times = cells.chunks(5).find(|row| row[0].starts_with(&place)).map(|row| row[1].replace(',', ""));
    assert_eq!(times, Some(crate::async_calls::await_at(request, &backend).number("count").to_string()));
    assert_causes(&["suspended", &format!("at {place}")]);

    sandbox.trace("--why --range 1ms.. -o chain.html commit -- ./lock_chain sleep 20");
    open_file(&browser, &sandbox, "chain.html");
    assert!(browser.texts("#tables td").iter().any(|cell| cell.starts_with("pthread_mutex_lock at lock_chain.c")));
    assert_causes(&["compactor", "append_record", "flusher", "write_journal"]);
    browser.assert_no_errors();
}
