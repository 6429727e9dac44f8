//! The chain of wakers: what the thread that ended a wait was doing meanwhile.

use funclat_tests::{Postgres, Report, Row, Sandbox};

use super::{causes, names};

/// The waker of the heaviest cause in this state, and each further waker of its chain.
#[track_caller]
pub fn chain(function: &Row, state: &str) -> Vec<Row> {
    let cause = causes(function).into_iter().find(|cause| cause["state"] == state);
    let cause = cause.unwrap_or_else(|| panic!("no cause `{state}` in {}", function["explanation"]));
    let next = |waker: &Row| waker["meanwhile"]["waker"].is_object().then(|| waker.row("meanwhile").row("waker"));
    std::iter::successors(Some(cause.row("waker")), next).collect()
}

#[track_caller]
fn assert_meanwhile(waker: &Row, thread: &str, state: &str, frame: &str) {
    let meanwhile = waker.row("meanwhile");
    let holds = waker["thread"] == thread && meanwhile["state"] == state && names(&meanwhile).contains(frame);
    assert!(holds, "{thread} should be in {frame} ({state}): {}", waker.brief());
}

#[test]
fn a_wait_leads_through_two_locks_to_a_sleep_from_the_first_time_on_and_in_a_recording() {
    let sandbox = Sandbox::with("stacks/lock_chain.c");
    let traced = sandbox.trace("--off-cpu --range 1ms.. -o run.funclat commit -- ./lock_chain sleep 20");
    let replayed = Report::parse(&sandbox.output("funclat report run.funclat --range 1ms.. --format json"));
    for report in [&traced.report, &replayed] {
        let [compactor, flusher] = &chain(report.function("commit"), "lock")[..] else { panic!("{}", traced.output) };
        assert_meanwhile(compactor, "compactor", "lock", "append_record");
        assert_meanwhile(flusher, "flusher", "sleep", "write_journal");
        assert_eq!(flusher.number("pid"), report.function("commit").rows("slowest")[0].number("pid"));
        assert!(!names(compactor).contains("flusher"), "{}", compactor.brief());
    }
}

#[test]
fn the_threads_of_an_unnamed_process_are_followed_once_they_have_been_wakers_to_where_one_computes() {
    let sandbox = Sandbox::with("stacks/lock_chain.c");
    let tracer = sandbox.start_trace("--off-cpu --hz 499 --range 1ms.. -x ./lock_chain commit");
    // At real-time priority the flusher has its CPU however loaded the machine is.
    sandbox.output("chrt --rr 1 ./lock_chain compute 200");
    let traced = tracer.stop();
    assert_meanwhile(chain(traced.function("commit"), "lock").last().unwrap(), "flusher", "cpu", "write_journal");
}

#[test]
fn a_wait_that_goes_on_after_a_signal_is_one_wait_and_one_that_does_not_is_the_signals() {
    let sandbox = Sandbox::with("stacks/timer_waker.c");
    let traced = sandbox.trace("--off-cpu --hz 0 --range 0.. wait_for_row -- ./timer_waker");
    let function = traced.function("wait_for_row").assert_calls(4, 0);
    let holder = &chain(function, "lock")[0];
    assert!(names(holder).contains("holder commit") && holder["share"].as_f64() > Some(0.99), "{}", traced.output);

    let traced = sandbox.trace("--off-cpu --hz 0 --range 0.. wait_for_row -- ./timer_waker alone");
    let timer = &chain(traced.function("wait_for_row"), "lock")[0];
    assert!(timer["thread"].is_null() && timer["share"].as_f64() > Some(0.99), "{}", traced.output);
}

#[test]
fn a_wait_for_the_cpu_names_who_had_it() {
    let sandbox = Sandbox::with("stacks/waits.c");
    sandbox.copy(sandbox.path("waits"), "rival");
    // Nothing else of the machine's can come between two real-time threads that take turns.
    let launcher = format!("taskset -c {} chrt --rr 1", super::current_cpu());
    let tracer = sandbox.start_trace("--off-cpu --range 0.. -x ./waits traced");
    sandbox.output(&format!("{launcher} sh -c './rival spin 15 & ./waits spin 15; wait'"));
    let traced = tracer.stop();
    let cause = causes(traced.function("traced")).into_iter().find(|cause| cause["state"] == "runqueue");
    let behind = cause.unwrap_or_else(|| panic!("{}", traced.output)).row("behind");
    assert_eq!((behind.text("thread"), behind.text("title")), ("rival", "./rival"));
    traced.output.assert_says(&["behind thread rival"]);
}

#[test]
fn a_row_lock_in_postgresql_names_its_holder_and_that_ones_statement() {
    let sandbox = Sandbox::default();
    let postgres = Postgres::start(&sandbox, "-c deadlock_timeout=100ms");
    let psql = |query: &str| sandbox.start(&postgres.client(&format!(r#"psql -X -At -c "{query}""#)));
    psql("create table t as select 1 as id").wait().assert_status(0);
    let options =
        "--off-cpu --range 200ms.. --show 'str(debug_query_string)' --where 'str(debug_query_string) ~ update'";
    let tracer =
        sandbox.start_trace(&format!("-p {} -f {options} usdt:postgresql:query -o run.funclat", postgres.server.pid()));

    // The holder sleeps for half a second more once it has seen the waiter, which is past the deadlock check.
    let hold = "update t set id = 2; select pg_advisory_lock(7); do 'begin while not exists (select from pg_locks \
                where not granted) loop perform pg_sleep(0.01); end loop; end'; select pg_sleep(0.5), pg_backend_pid()";
    let holder = psql(hold);
    let is_held = || psql("select count(*) from pg_locks where locktype = 'advisory'").wait().stdout == "1\n";
    assert!(funclat_tests::wait_until(is_held));
    psql("update t set id = 3").wait().assert_status(0);
    let holder_pid = holder.wait().assert_status(0).stdout.trim().rsplit('|').next().unwrap().parse::<u64>().unwrap();
    let traced = tracer.stop();
    postgres.stop();

    let is_row_lock = |cause: &Row| names(cause).contains("XactLockTableWait");
    let cause = causes(&traced.functions[0]).into_iter().find(is_row_lock);
    let waker = cause.unwrap_or_else(|| panic!("{}", traced.output)).row("waker");
    assert!(waker.number("pid") == holder_pid && waker["share"].as_f64() > Some(0.99), "{}", traced.output);
    assert!(waker.text("title").starts_with("postgres: test postgres [local]"), "{}", waker.brief());
    assert!(waker.text("values").contains("update t set id = 2"), "{}", waker.brief());
    assert_meanwhile(&waker, "postgres", "sleep", "pg_sleep");
    assert_eq!(traced.output.stdout.matches("XactLockTableWait").count(), 2, "verdict and cause: {}", traced.output);
}
