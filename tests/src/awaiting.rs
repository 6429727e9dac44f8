//! Writes random Rust programs of async functions `f0`, `f1` and so on. Built with `--cfg count`, such a program prints
//! how many calls of each began and how many completed; without, it has no counter for a tracer to lean on.

use fastrand::Rng;

pub const ASYNC_FUNCTIONS: usize = 14;

const PRELUDE: &str = r#"#![allow(unused, static_mut_refs)]
use std::future::{Future, poll_fn};
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
static mut COUNTS: [[u32; 2]; 99] = [[0; 2]; 99];
static mut STATE: u32 = 1;
#[inline(always)]
fn count(function: usize, end: usize) { #[cfg(count)] unsafe { COUNTS[function][end] += 1 } }
#[inline(never)]
fn work(x: u32) -> u32 { unsafe { STATE = black_box(STATE).wrapping_mul(1103515245).wrapping_add(12345 + x % 99); STATE >> 16 } }
#[inline(never)]
fn risk(x: u32) { if work(x) % 23 == 0 { std::panic::resume_unwind(Box::new(())) } }
struct Guard(u32);
impl Drop for Guard { fn drop(&mut self) { black_box(self.0); } }
struct Turns(u32);
impl Future for Turns {
    type Output = ();
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<()> {
        if self.0 == 0 { return Poll::Ready(()) }
        self.0 -= 1;
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}
async fn within(mut polls: u32, future: impl Future<Output = u32>) -> u32 {
    let mut future = pin!(future);
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Pending if polls == 0 => Poll::Ready(0),
        poll => { polls = polls.wrapping_sub(1); poll }
    }).await
}
async fn both(left: impl Future<Output = u32>, right: impl Future<Output = u32>) -> u32 {
    let (mut left, mut right, mut results) = (pin!(left), pin!(right), (None, None));
    poll_fn(|cx| {
        if results.0.is_none() && let Poll::Ready(x) = left.as_mut().poll(cx) { results.0 = Some(x) }
        if results.1.is_none() && let Poll::Ready(x) = right.as_mut().poll(cx) { results.1 = Some(x) }
        if let (Some(a), Some(b)) = results { Poll::Ready(a ^ b) } else { Poll::Pending }
    }).await
}
#[inline(never)]
fn run(mut task: Pin<Box<dyn Future<Output = u32>>>) {
    let mut cx = Context::from_waker(black_box(Waker::noop()));
    _ = catch_unwind(AssertUnwindSafe(|| while black_box(task.as_mut()).poll(&mut cx).is_pending() {}));
}
"#;

struct Writer<'a> {
    rng: &'a mut Rng,
    text: String,
    /// The function that is being written.
    function: usize,
    /// The functions that no other awaits yet. The optimizer inlines those that only one does.
    unused: Vec<usize>,
}

pub fn awaiting_program(rng: &mut Rng) -> String {
    let mut writer = Writer { rng, text: PRELUDE.to_owned(), function: 0, unused: Vec::new() };
    for number in 0..ASYNC_FUNCTIONS {
        writer.function = number;
        writer.line(&format!("async fn f{number}(mut x: u32) -> u32 {{\ncount({number}, 0);"));
        (0..2).for_each(|_| writer.block(0));
        // A call of its own keeps the function from being merged with another.
        writer.line(&format!("x ^= work({number});\ncount({number}, 1);\nx\n}}"));
        writer.unused.push(number);
    }
    writer.line("fn main() {\nfor turn in 0..40 {");
    for number in std::mem::take(&mut writer.unused) {
        writer.line(&format!("run(Box::pin(async move {{ f{number}(work(turn)).await }}));"));
    }
    writer.line(&format!("}}\nfor [began, ended] in unsafe {{ &COUNTS[..{ASYNC_FUNCTIONS}] }} {{"));
    writer.line("println!(\"{began} {ended}\");\n}\n}");
    writer.text
}

impl Writer<'_> {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn future(&mut self) -> String {
        match self.unused.len() {
            _ if self.function > 2 && self.rng.u8(..6) == 0 => format!("f{}(x)", self.rng.usize(..3)),
            0 => "async { Turns(x % 2).await; x }".to_owned(),
            unused => format!("f{}(x)", self.unused.swap_remove(self.rng.usize(..unused))),
        }
    }

    fn block(&mut self, depth: u32) {
        (0..self.rng.u8(1..3)).for_each(|_| self.statement(depth));
    }

    fn around(&mut self, head: &str, depth: u32, tail: &str) {
        self.line(head);
        self.block(depth + 1);
        self.line(tail);
    }

    fn statement(&mut self, depth: u32) {
        let condition = self.pick(&["x % 3 == 0", "x & 4 == 0", "work(7) & 1 == 0", "x > 30000"]);
        let line = match self.rng.u8(..if depth < 2 { 20 } else { 16 }) {
            0..=3 => {
                self.pick(&["x = x.wrapping_mul(3);", "x = work(x);", "risk(x);", "let _guard = Guard(x);"]).into()
            }
            4..=7 => format!("Turns({}).await;", self.pick(&["1", "x % 3", "work(x) % 2"])),
            8..=10 => format!("x = {}.await;", self.future()),
            11 => format!("x = Box::pin({}).await;", self.future()),
            12 => format!("x ^= within(x % 3, {}).await;", self.future()),
            13 => format!("x = both({}, {}).await;", self.future(), self.future()),
            14 => "let _text = black_box(x.to_string());".to_owned(),
            15 => format!("if {condition} {{\ncount({}, 1);\nreturn work(x);\n}}", self.function),
            16 => return self.around(&format!("if {condition} {{"), depth, "}"),
            17 => {
                self.around(&format!("if {condition} {{"), depth, "}");
                return self.around("else {", depth, "}");
            }
            18 => {
                let head = format!("for _ in 0..{} {{", self.pick(&["2", "x % 3"]));
                return self.around(&head, depth, "}");
            }
            _ => return self.around("loop {", depth, "if work(x) % 3 != 0 { break }\n}"),
        };
        self.line(&line);
    }
}
