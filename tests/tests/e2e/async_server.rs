//! An axum server on multi-threaded tokio, loaded over loopback.

use funclat_tests::Shop;

use crate::async_calls::{assert_adds_up, await_at, position};

const SOURCE: &str = "../shop-server/src/main.rs";
const MS: u64 = 1_000_000;

#[test]
fn a_handler_has_its_clients_count_its_own_latency_and_its_planted_causes() {
    let shop = Shop::start("dev");
    let options =
        format!("-p {} -x ./shop-server --off-cpu --range 25ms.. -o slow.folded --weight wall", shop.server.pid());
    let tracer = shop.sandbox.start_trace(&format!("{options} shop_server::order charge ask_supplier"));
    shop.load("/order", 600, 3);
    shop.load("/quote", 20, 2);
    let traced = tracer.stop();
    assert_eq!(traced.json["losses"]["causes"].to_string(), "{}");
    traced.functions.iter().for_each(assert_adds_up);
    traced.function("<shop_server::Bank as shop_server::Payments>::charge").assert_calls(600, 0);
    assert_eq!(traced.function("shop_server::ask_supplier").assert_calls(10, 10).number("cancelled"), 10);

    let (order, own) = (traced.function("shop_server::order").assert_calls(600, 0), shop.latencies());
    for (key, own_ns) in [("p50_ns", own[299]), ("p99_ns", own[593])] {
        assert!(order.number(key).abs_diff(own_ns) < own_ns / 20, "{key}: {} against {own_ns}", order.number(key));
    }

    let [sleep, lock, blocking] = ["a sleep.", "a contended lock.", "a blocking call."].map(|it| position(SOURCE, it));
    let slept = await_at(order, &sleep);
    assert!(slept.text("on").ends_with("::Sleep") && slept.number("sum_ns") >= 10 * 29 * MS, "{}", slept.brief());
    let locked = await_at(&await_at(order, &position(SOURCE, "=> reserve(")), &lock);
    assert!(locked.text("on").ends_with("lock") && locked.number("count") >= 9, "{}", locked.brief());
    let charged =
        await_at(&await_at(order, &position(SOURCE, "payments.charge(")), &position(SOURCE, "from_millis(2)"));
    assert!(charged.text("on").ends_with("::Sleep"));
    assert!(order.number("long_polls") >= 10 && order.number("longest_poll_ns") >= 30 * MS);
    let blocked_ns = shop.sandbox.folded("slow.folded").through(&["shop_server::write_receipt"]).total_ns();
    assert!(blocked_ns >= 10 * 25 * MS, "{blocked_ns} ns in {}", traced.output);
    traced.output.assert_says(&[&sleep, &lock, &blocking, "held their thread"]);
}
