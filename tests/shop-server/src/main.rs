//! A shop whose orders are slow for three planted reasons: a contended lock, a sleep, and a blocking call in a poll.
//! It listens on a free port of loopback, which it prints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

struct Shop {
    stock: Mutex<u64>,
    payments: Box<dyn Payments + Send + Sync>,
    /// How long each call of [`order`] took by its own clock, in nanoseconds.
    latencies: std::sync::Mutex<Vec<u128>>,
}

#[async_trait::async_trait]
trait Payments {
    async fn charge(&self, cents: u64) -> bool;
}

struct Bank;

#[async_trait::async_trait]
impl Payments for Bank {
    async fn charge(&self, cents: u64) -> bool {
        sleep(Duration::from_millis(2)).await;
        cents > 0
    }
}

async fn order(State(shop): State<Arc<Shop>>, Path(id): Path<u64>) -> String {
    let began = Instant::now();
    let is_paid = shop.payments.charge(id).await;
    match id % 60 {
        0 => reserve(&shop).await,
        20 => sleep(Duration::from_millis(30)).await, // Planted: a sleep.
        40 => write_receipt(),
        _ => {}
    }
    shop.latencies.lock().expect("nothing panics with the lock").push(began.elapsed().as_nanos());
    format!("{id} {is_paid}\n")
}

async fn reserve(shop: &Arc<Shop>) {
    let (held, is_held) = tokio::sync::oneshot::channel();
    tokio::spawn(count_stock(Arc::clone(shop), held));
    let _ = is_held.await;
    *shop.stock.lock().await += 1; // Planted: a contended lock.
}

async fn count_stock(shop: Arc<Shop>, held: tokio::sync::oneshot::Sender<()>) {
    let _stock = shop.stock.lock().await;
    let _ = held.send(());
    sleep(Duration::from_millis(30)).await;
}

#[inline(never)]
fn write_receipt() {
    std::thread::sleep(Duration::from_millis(30)); // Planted: a blocking call.
    // Without this, the sleep would be a tail call, and take this function out of its stack.
    std::hint::black_box(());
}

/// Gives up on every other quote.
async fn quote(Path(id): Path<u64>) -> String {
    let patience = Duration::from_millis(if id % 2 == 0 { 5 } else { 60_000 });
    format!("{:?}\n", timeout(patience, ask_supplier(id)).await.ok())
}

async fn ask_supplier(id: u64) -> u64 {
    sleep(Duration::from_millis(if id.is_multiple_of(2) { 60_000 } else { 1 })).await;
    id
}

/// Suspends once and does nothing else, so that a benchmark sees the cost of the probes.
async fn ping() -> &'static str {
    tokio::task::yield_now().await;
    "pong\n"
}

async fn latencies(State(shop): State<Arc<Shop>>) -> String {
    format!("{:?}\n", shop.latencies.lock().expect("nothing panics with the lock"))
}

#[tokio::main(worker_threads = 4)]
async fn main() -> std::io::Result<()> {
    let shop = Shop { stock: Mutex::new(0), payments: Box::new(Bank), latencies: Default::default() };
    let routes = Router::new()
        .route("/order/{id}", get(order))
        .route("/quote/{id}", get(quote))
        .route("/ping", get(ping))
        .route("/latencies", get(latencies));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    axum::serve(listener, routes.with_state(Arc::new(shop))).await
}
