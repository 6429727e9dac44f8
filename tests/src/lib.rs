//! The harness of the end-to-end tests and the benchmarks. Any failure in it panics, with the command and its output.
//!
//! ```no_run
//! let sandbox = funclat_tests::Sandbox::with("puppet.c");
//! let traced = sandbox.trace("-x ./puppet work -- ./puppet work 100");
//! traced.report.function("work").assert_calls(100, 0);
//! ```

mod awaiting;
mod browser;
mod builder;
mod call_sites;
mod call_trees;
mod churn;
mod containers;
mod expectations;
mod fixture;
mod folded;
mod http;
mod inlining;
mod kubernetes;
mod ownership;
mod postgres;
mod process;
mod report;
mod sandbox;
mod seeds;
mod shop;
mod survey;
mod terminal;

pub use awaiting::{ASYNC_FUNCTIONS, awaiting_program};
pub use browser::Browser;
pub use builder::Builder;
pub use call_sites::ends_in_callers;
pub use call_trees::CallTree;
pub use churn::{Churn, ChurnCounts};
pub use containers::{Containerd, Podman};
pub use expectations::Expectation;
pub use fixture::{Compiler, fixture_path};
pub use folded::Folded;
pub use http::{Request, Response, served_address};
pub use inlining::{INLINED_FUNCTIONS, inlining_program};
pub use kubernetes::ApiServer;
pub use postgres::Postgres;
pub use process::{Finished, Process, wait_until};
pub use report::{Report, Row};
pub use sandbox::{
    Sandbox, Traced, Tracer, cargo, funclat_binary, kubernetes_prefix, redis_prefix, system_library, use_funclat_binary,
};
pub use seeds::for_seeds;
pub use shop::Shop;
pub use survey::{Survey, postgres_folder, rustc_driver};
pub use terminal::Terminal;
