//! What the server answers. Nothing here changes the trace.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::address::is_allowed;
use super::metrics::Metrics;
use crate::internal::analysis::GroupChoice;
use crate::internal::export;
use crate::internal::recording::{About, DetailedUpdate, LatencyRange, LineRequest, Period, Recording, View, Weight};

pub const MAX_PROFILE_SECONDS: u64 = 300;
const DEFAULT_PROFILE_SECONDS: u64 = 30;
const MAX_PROFILES: usize = 4;
/// A response stays in memory until its client has read it, so only a few large ones may be in progress at once.
pub const MAX_LARGE_RESPONSES: usize = 4;
const LARGE_BYTES: usize = 1 << 20;
/// How many pages can wait for the final figures. A browser opens six connections to a host, and must keep some free.
pub const MAX_WAITING_PAGES: u32 = 4;
/// A page asks again after this long, which is within the time that a connection may last.
const LONGEST_WAIT: Duration = Duration::from_secs(MAX_PROFILE_SECONDS);

pub struct ServerState {
    /// What a `Host` header may say, besides an IP address.
    pub names: Vec<String>,
    pub range: Option<LatencyRange>,
    pub weight: Option<Weight>,
    pub group: Option<GroupChoice>,
    pub live: Mutex<LiveData>,
    pub large_responses: Arc<Semaphore>,
    /// A page holds a permit while it waits for the final figures, and until its answer is written.
    pub waiting_pages: Semaphore,
}

/// A large body holds a permit of `large_responses` until it is sent.
struct ResponseBody {
    bytes: Vec<u8>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ResponseBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub struct LiveData {
    recording: Recording,
    metrics: Metrics,
    profiles: Vec<PendingProfile>,
    is_complete: watch::Sender<bool>,
}

/// A profile that is being taken.
struct PendingProfile {
    period: Period,
    wanted_ns: u64,
    done: oneshot::Sender<Period>,
}

impl LiveData {
    pub fn new(about: About) -> Self {
        Self {
            recording: Recording::for_page(about),
            metrics: Metrics::default(),
            profiles: Vec::new(),
            is_complete: watch::Sender::new(false),
        }
    }

    pub fn show_lines(&mut self, request: LineRequest) {
        self.recording.lines = Some(request);
    }

    pub fn apply(&mut self, update: &DetailedUpdate) {
        if let Some(has_groups) = self.recording.regroups(update) {
            self.profiles.iter_mut().for_each(|profile| profile.period.regroup(has_groups));
        }
        self.recording.apply_detailed(update);
        self.metrics.admit(&self.recording, update);
        self.profiles.iter_mut().for_each(|profile| profile.period.add_detailed(update));
        // A profile ends with the slice that brings it nearest to the length that was asked for.
        let half_ns = (update.slice.end_ns - update.slice.start_ns) / 2;
        self.deliver(|profile| profile.period.duration_ns() + half_ns >= profile.wanted_ns);
    }

    pub fn complete(&mut self) {
        self.is_complete.send_replace(true);
        self.deliver(|_| true);
    }

    fn is_live(&self) -> bool {
        !*self.is_complete.borrow()
    }

    /// Sends the profiles that are done to their clients, and drops those whose client has gone.
    fn deliver(&mut self, is_done: impl Fn(&PendingProfile) -> bool) {
        for profile in self.profiles.extract_if(.., |profile| profile.done.is_closed() || is_done(profile)) {
            let _ = profile.done.send(profile.period);
        }
    }

    /// `None` if too many profiles are being taken. A complete recording answers at once, with its total.
    fn begin_profile(&mut self, seconds: u64) -> Option<oneshot::Receiver<Period>> {
        self.deliver(|_| false);
        let (done, taken) = oneshot::channel();
        match self.profiles.len() {
            _ if !self.is_live() => drop(done.send(self.recording.total().clone())),
            MAX_PROFILES.. => return None,
            _ => self.profiles.push(PendingProfile {
                period: Period::default(),
                wanted_ns: seconds * 1_000_000_000,
                done,
            }),
        }
        Some(taken)
    }
}

impl ServerState {
    pub fn live(&self) -> MutexGuard<'_, LiveData> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `write` with a view of `period`, or of the whole trace.
    fn with_view<T>(&self, live: &LiveData, period: Option<&Period>, write: impl FnOnce(&View) -> T) -> T {
        let (recording, period) = (&live.recording, period.unwrap_or(live.recording.total()));
        let narrowed = self.group.as_ref().and_then(|choice| choice.narrow_so_far(recording.total(), period));
        write(&View { recording, period: narrowed.as_ref().unwrap_or(period), range: self.range, weight: self.weight })
    }
}

pub fn router(state: Arc<ServerState>) -> Router {
    const PATHS: &str = "funclat serves /, /metrics, and under /debug/pprof/ profile, block, mutex and heap";
    const INDEX: &str = r#"<!doctype html><title>funclat</title>For <code>go tool pprof</code>:
        <a href="/debug/pprof/profile?seconds=30">profile</a>, <a href="/debug/pprof/block">block</a>,
        <a href="/debug/pprof/mutex">mutex</a>, <a href="/debug/pprof/heap">heap</a> and
        <a href="/debug/pprof/allocs">allocs</a>, as far as they are recorded."#;
    let route = |weight| get(move |state, query| profile(state, query, weight));
    Router::new()
        .route("/", get(page))
        .route("/page.json", get(page_data))
        .route("/metrics", get(metrics))
        .route("/debug/pprof", get(Html(INDEX)))
        .route("/debug/pprof/", get(Html(INDEX)))
        .route("/debug/pprof/profile", route(Weight::Cpu))
        .route("/debug/pprof/block", route(Weight::Block))
        .route("/debug/pprof/mutex", route(Weight::Mutex))
        .route("/debug/pprof/heap", route(Weight::Heap))
        .route("/debug/pprof/allocs", route(Weight::Allocated))
        .fallback(async || refuse(StatusCode::NOT_FOUND, PATHS))
        .layer(middleware::from_fn_with_state(state.clone(), check_host))
        .with_state(state)
}

async fn check_host(State(state): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = match host.is_some_and(|host| is_allowed(host, &state.names)) {
        true => next.run(request).await,
        false => {
            refuse(StatusCode::FORBIDDEN, "unknown Host: use an IP address, or start funclat with --allow-host NAME")
        }
    };
    for (name, value) in [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// An error response. pprof shows its text only if it has the header `x-go-pprof`.
fn refuse(status: StatusCode, why: &str) -> Response {
    (status, [("x-go-pprof", "1")], format!("{why}\n")).into_response()
}

async fn respond(
    state: &ServerState,
    content_type: &'static str,
    write: impl Fn(&LiveData, &mut Vec<u8>) -> anyhow::Result<()>,
) -> Response {
    let mut permit = state.large_responses.clone().try_acquire_owned().ok();
    loop {
        let mut bytes = Vec::new();
        if let Err(error) = write(&state.live(), &mut bytes) {
            return refuse(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}"));
        }
        let is_large = bytes.len() > LARGE_BYTES;
        if !is_large || permit.is_some() {
            let body = ResponseBody { bytes, _permit: permit.filter(|_| is_large) };
            return ([(header::CONTENT_TYPE, content_type)], Bytes::from_owner(body)).into_response();
        }
        // Drop the body and write it again once a permit is free, so that waiting takes no memory.
        drop(bytes);
        permit = state.large_responses.clone().acquire_owned().await.ok();
    }
}

async fn page(State(state): State<Arc<ServerState>>) -> Response {
    let write = |live: &LiveData, out: &mut Vec<u8>| {
        state.with_view(live, None, |view| export::html::page(view, live.is_live(), out))
    };
    respond(&state, "text/html; charset=utf-8", write).await
}

/// With `?final`, answers when the trace ends. It has no content if that takes too long, or too many pages wait.
async fn page_data(State(state): State<Arc<ServerState>>, uri: Uri) -> Response {
    let mut _permit = None;
    if uri.query() == Some("final") {
        let mut is_complete = state.live().is_complete.subscribe();
        _permit = state.waiting_pages.try_acquire().ok();
        if _permit.is_none() || tokio::time::timeout(LONGEST_WAIT, is_complete.wait_for(|it| *it)).await.is_err() {
            return StatusCode::NO_CONTENT.into_response();
        }
    }
    let write = |live: &LiveData, out: &mut Vec<u8>| {
        state.with_view(live, None, |view| export::html::data(view, live.is_live(), out))
    };
    respond(&state, "application/json", write).await
}

async fn metrics(State(state): State<Arc<ServerState>>) -> Response {
    const TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
    respond(&state, TYPE, |live, out| Ok(live.metrics.write(&live.recording, out)?)).await
}

#[derive(Deserialize)]
struct ProfileQuery {
    #[serde(default)]
    seconds: String,
}

/// As in Go, a CPU profile is of the seconds to come, and the others are totals unless `seconds` is given.
async fn profile(State(state): State<Arc<ServerState>>, Query(query): Query<ProfileQuery>, weight: Weight) -> Response {
    if let Some(why) = state.live().recording.about().lacks(weight) {
        return refuse(StatusCode::NOT_FOUND, &why);
    }
    let shown = state.weight.filter(|shown| weight == Weight::Cpu && matches!(shown, Weight::OffCpu | Weight::Wall));
    let shown = shown.unwrap_or(weight);
    let seconds = match if query.seconds.is_empty() { Ok(0) } else { query.seconds.parse() } {
        Ok(0) if weight != Weight::Cpu => return pprof(&state, None, shown).await,
        Ok(0) => DEFAULT_PROFILE_SECONDS,
        Ok(seconds @ ..=MAX_PROFILE_SECONDS) => seconds,
        _ => {
            let why = format!("seconds must be a whole number from 1 to {MAX_PROFILE_SECONDS}");
            return refuse(StatusCode::BAD_REQUEST, &why);
        }
    };
    let Some(taken) = state.live().begin_profile(seconds) else {
        let why = format!("{MAX_PROFILES} profiles are being taken already; try again when one has ended");
        return refuse(StatusCode::TOO_MANY_REQUESTS, &why);
    };
    let Ok(period) = taken.await else { return refuse(StatusCode::SERVICE_UNAVAILABLE, "the trace has ended") };
    pprof(&state, Some(&period), shown).await
}

/// Responds with a profile of `period`, or of the whole trace.
async fn pprof(state: &ServerState, period: Option<&Period>, weight: Weight) -> Response {
    let write = |live: &LiveData, out: &mut Vec<u8>| {
        state.with_view(live, period, |view| export::pprof(&View { weight: Some(weight), ..*view }, out))
    };
    let attachment = [(header::CONTENT_DISPOSITION, r#"attachment; filename="profile""#)];
    (attachment, respond(state, "application/octet-stream", write).await).into_response()
}
