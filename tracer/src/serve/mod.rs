//! `--listen`: the live report, Prometheus metrics and pprof profiles over HTTP.
//!
//! The server has a thread and a recording of its own, so that no client can hold up a trace.

mod address;
mod group_metrics;
mod labels;
mod metrics;
mod routes;

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::{Semaphore, mpsc};

pub use address::{Address, host_name};
use routes::{LiveData, MAX_LARGE_RESPONSES, MAX_PROFILE_SECONDS, MAX_WAITING_PAGES, ServerState};

use crate::internal::analysis::GroupChoice;
use crate::internal::recording::{About, DetailedUpdate, LatencyRange, LineRequest, Update, Weight};

/// Further connections wait in the kernel's queue, where they take none of the descriptors that the trace needs.
const MAX_CONNECTIONS: u32 = 32;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection serves one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(MAX_PROFILE_SECONDS + 30);
/// How long responses that are under way get to finish when the trace ends.
const GRACE: Duration = Duration::from_secs(1);

/// A bound socket. Clients wait in its queue until the server starts.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    names: Vec<String>,
}

pub struct Server {
    events: mpsc::UnboundedSender<TraceEvent>,
    thread: JoinHandle<()>,
}

enum TraceEvent {
    Update(Box<DetailedUpdate>),
    Lines(LineRequest),
    /// No update follows, but the server stays.
    Complete,
}

impl Listener {
    /// `allowed` are further names that clients may know this host by.
    pub fn bind(address: &Address, allowed: &[String]) -> Result<Self> {
        let socket = TcpListener::bind(&address.resolve()?[..]).with_context(|| {
            format!(
                "cannot listen on {}:{} (choose another address, or port 0 for any free one)",
                address.host, address.port
            )
        })?;
        socket.set_nonblocking(true)?;
        let own = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
        let names = ["localhost".into(), address.host.clone(), own].into_iter().chain(allowed.iter().cloned());
        Ok(Self { address: socket.local_addr()?, socket, names: names.collect() })
    }

    pub fn start(self, about: About, range: Option<LatencyRange>, weight: Option<Weight>) -> Result<Server> {
        self.start_for_group(about, range, weight, None)
    }

    pub(crate) fn start_for_group(
        self,
        about: About,
        range: Option<LatencyRange>,
        weight: Option<Weight>,
        group: Option<GroupChoice>,
    ) -> Result<Server> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(self.socket)?
        };
        let (live, large_responses) = (Mutex::new(LiveData::new(about)), Arc::new(Semaphore::new(MAX_LARGE_RESPONSES)));
        let waiting_pages = Semaphore::new(MAX_WAITING_PAGES as usize);
        let state =
            Arc::new(ServerState { names: self.names, range, weight, group, live, large_responses, waiting_pages });
        let (events, received) = mpsc::unbounded_channel();
        let thread = std::thread::Builder::new().name("funclat-serve".into());
        Ok(Server { events, thread: thread.spawn(move || runtime.block_on(serve(socket, state, received)))? })
    }
}

impl Server {
    pub fn update(&self, update: &Update) {
        self.update_detailed(&update.clone().into());
    }

    pub(crate) fn update_detailed(&self, update: &DetailedUpdate) {
        let _ = self.events.send(TraceEvent::Update(Box::new(update.clone())));
    }

    pub(crate) fn show_lines(&self, request: LineRequest) {
        let _ = self.events.send(TraceEvent::Lines(request));
    }

    /// Keeps serving the finished recording until the process ends.
    pub fn stay(self) {
        let _ = self.events.send(TraceEvent::Complete);
        let _ = self.thread.join();
    }

    /// Stops the server. Open pages get the final figures, and profiles that are being taken what they hold so far.
    pub fn stop(self) {
        drop(self.events);
        let _ = self.thread.join();
    }
}

async fn serve(
    socket: tokio::net::TcpListener,
    state: Arc<ServerState>,
    mut events: mpsc::UnboundedReceiver<TraceEvent>,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let acceptor = tokio::spawn(accept(socket, state.clone(), slots.clone()));
    while let Some(event) = events.recv().await {
        match event {
            TraceEvent::Update(update) => state.live().apply(&update),
            TraceEvent::Lines(request) => state.live().show_lines(request),
            TraceEvent::Complete => state.live().complete(),
        }
    }
    acceptor.abort();
    state.live().complete();
    // A large page takes a while to write, which must not use up the time for sending it.
    let _ = tokio::time::timeout(GRACE, state.waiting_pages.acquire_many(MAX_WAITING_PAGES)).await;
    let _ = tokio::time::timeout(GRACE, slots.acquire_many(MAX_CONNECTIONS)).await;
}

async fn accept(socket: tokio::net::TcpListener, state: Arc<ServerState>, slots: Arc<Semaphore>) {
    let service = TowerToHyperService::new(routes::router(state));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = socket.accept().await else {
            // The likely cause is a lack of descriptors, so retrying at once would only spin.
            tokio::time::sleep(GRACE).await;
            continue;
        };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
            drop(slot);
        });
    }
}
