//! A private copy of `tests/shop-server`, an axum server on multi-threaded tokio.

use crate::sandbox::target_dir;
use crate::{Process, Request, Sandbox, cargo};

pub struct Shop {
    pub server: Process,
    pub address: String,
    pub sandbox: Sandbox,
}

impl Shop {
    /// `profile` is Cargo's. In `dev`, only the server's own crate is optimized, with the generic code that it uses.
    pub fn start(profile: &str) -> Self {
        let built = target_dir().join(if profile == "dev" { "debug" } else { profile }).join("shop-server");
        // A guest has no compiler, and is given funclat's binary too.
        if std::env::var_os("FUNCLAT_BUILDER").is_none() {
            let status =
                cargo(["build", "--quiet", "--workspace", "--bin", "shop-server", "--profile", profile]).status();
            assert!(status.expect("cargo runs").success(), "shop-server does not build");
        }
        let sandbox = Sandbox::default();
        sandbox.copy(built, "shop-server");
        let server = sandbox.start("./shop-server");
        server.wait_for_stdout("\n");
        Self { address: server.stdout().trim().to_owned(), server, sandbox }
    }

    /// Gets `ROUTE/0`, `ROUTE/1` and so on, from several clients at once.
    pub fn load(&self, route: &str, requests: usize, clients: usize) {
        let client = |first| (first..requests).step_by(clients).for_each(|id| drop(self.get(&format!("{route}/{id}"))));
        std::thread::scope(|scope| (0..clients).for_each(|first| drop(scope.spawn(move || client(first)))));
    }

    pub fn get(&self, path: &str) -> String {
        Request::get(&self.address, path).text()
    }

    /// How long each order took by the handler's own clock, in nanoseconds and in ascending order.
    pub fn latencies(&self) -> Vec<u64> {
        let mut latencies: Vec<u64> = serde_json::from_str(&self.get("/latencies")).expect("a list of numbers");
        latencies.sort_unstable();
        latencies
    }
}
