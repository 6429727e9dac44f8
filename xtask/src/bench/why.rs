//! How often `--why` is right on random call trees, how long it takes, and what it costs the traced function.

use std::time::Instant;

use anyhow::Result;
use fastrand::Rng;
use funclat_tests::{CallTree, Sandbox};

use super::figure::{Figure, Figures};
use super::{Topic, median};

pub const TOPIC: Topic =
    Topic { name: "why", about: "following slow calls down random call trees", packages: &[], run };

const TREES: u64 = 20;

fn run(figures: &mut Figures) -> Result<()> {
    if figures.wants("eight levels") {
        add_costs(figures);
    }
    add_accuracy(figures);
    Ok(())
}

fn add_costs(figures: &mut Figures) {
    let (mut seconds, mut traced_us, mut untraced_us) = (Vec::new(), Vec::new(), Vec::new());
    for seed in 0..figures.rounds(5) as u64 {
        let (sandbox, tree) = (Sandbox::default(), CallTree::new(&mut Rng::with_seed(seed), 8, true));
        let target = tree.start(&sandbox);
        let means_us =
            || target.stdout().lines().filter_map(|ns| Some(ns.parse::<f64>().ok()? / 1e3)).collect::<Vec<_>>();
        target.wait_for("a second of requests", |_| means_us().len() >= 5);
        let (before, began) = (means_us(), Instant::now());
        let tracer = sandbox.start_trace(&format!("-p {} -x ./tree --why request", target.pid()));
        tracer.process.wait_for("the search to end", |it| it.stderr().contains("why: done"));
        seconds.push(began.elapsed().as_secs_f64());
        traced_us.push(median(means_us().split_off(before.len())));
        untraced_us.push(median(before));
        tracer.finish();
    }
    figures.add(Figure::new("eight levels, from the start", seconds, "s").at_most(10.0));
    figures
        .add(Figure::new("eight levels, a typical call", traced_us, "us").beside("untraced", untraced_us).at_most(1.1));
}

fn add_accuracy(figures: &mut Figures) {
    for (has_cause, what, least) in
        [(true, "planted causes named", 19.0), (false, "trees without a cause left so", 20.0)]
    {
        let is_right = |&seed: &u64| {
            let (sandbox, mut rng) = (Sandbox::default(), Rng::with_seed(100 + seed));
            let depth = rng.usize(1..=8);
            let tree = CallTree::new(&mut rng, depth, has_cause);
            let (target, limit) = (tree.start(&sandbox), if has_cause { "" } else { "-d 4" });
            let traced = sandbox.trace(&format!("-p {} -x ./tree --why {limit} request", target.pid()));
            let is_right = tree.is_explained_by(traced.function("request"));
            if !is_right {
                eprintln!("expected {:?} in {}", tree.cause, traced.output);
            }
            is_right
        };
        if figures.wants(what) {
            figures.add(Figure::new(what, vec![(0..TREES).filter(is_right).count() as f64], "of 20").at_least(least));
        }
    }
}
