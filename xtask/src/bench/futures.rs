//! What a traced poll costs beside a traced call, and what tracing a handler costs a server.

use anyhow::{Context, Result};
use funclat_tests::{Sandbox, Shop};

use super::Topic;
use super::calls::{in_turns, per_call};
use super::figure::{Figure, Figures};

pub const TOPIC: Topic =
    Topic { name: "async", about: "time added to each poll of a traced future", packages: &["wrk"], run };

/// The calls that the fixture makes of an async function, each of ten polls.
const FUTURES: u64 = 2000;

fn run(figures: &mut Figures) -> Result<()> {
    let sandbox = Sandbox::with("bench/poll.rs");
    let added = |function: &str, calls: u64| {
        let (command, name) = (format!("poll {function}"), format!("poll::{function}"));
        let untraced = per_call(&sandbox, &command)?;
        let tracer = sandbox.start_trace(&format!("-x ./poll {name}"));
        let added = per_call(&sandbox, &command)? - untraced;
        tracer.stop().function(&name).assert_calls(calls, 0);
        Ok(added)
    };
    for (function, name) in [("whole", "a poll of a function with a symbol"), ("inlined", "a poll of an inlined one")] {
        let (polls, calls) = in_turns(figures, || added(function, FUTURES), || added("plain", 10 * FUTURES))?;
        figures.add(Figure::new(name, polls, "ns").beside("a plain call", calls).at_most(1.2));
    }
    let (polls, calls) = in_turns(figures, || added("whole", FUTURES), || added("branching", 10 * FUTURES))?;
    figures.add(Figure::new("a poll of the first", polls, "ns").beside("a call that ends in a branch", calls));

    let shop = Shop::start("release");
    let rate = || {
        let output =
            shop.sandbox.output(&format!("wrk --threads 1 --connections 32 --duration 1 http://{}/ping", shop.address));
        Ok(output
            .split("Requests/sec:")
            .nth(1)
            .and_then(|it| it.split_whitespace().next())
            .context("no rate")?
            .parse()?)
    };
    let traced = || {
        let _tracer = shop.sandbox.start_trace(&format!("-p {} -x ./shop-server shop_server::ping", shop.server.pid()));
        rate()
    };
    let (with, without) = in_turns(figures, traced, rate)?;
    figures.add(Figure::new("axum, an empty handler traced", with, "requests/s").beside("untraced", without));
    Ok(())
}
