//! The report's first words, which are to stand alone in a ticket; and its last, the next command worth running.

use super::tree::difference;
use super::waits::{wait_phrase, who};
use super::{awaits, slow_label};
use crate::internal::analysis::{Cause, ENOUGH_SAMPLES, Explanation, has_untraced_waits, is_own_code, leaf_cause};
use crate::internal::names::bare_name;
use crate::internal::recording::{
    About, CallKind, CalleeTree, Finding, Frame, Function, Link, OpenCall, State, View, WaitNotes,
};
use crate::internal::text::chain::{is_named, is_runtime, short_name};
use crate::internal::text::page::Page;
use crate::internal::text::report::ReportContext;
use crate::internal::text::{Style, thread};
use crate::internal::words::{duration, percent, plural};

/// A second cause is named if it has this share of the slow calls' time.
const NOTABLE_SHARE: f64 = 0.25;
/// A running call is stuck if it is this old, and older than twice the slowest call of its function.
const STUCK_NS: u64 = 100_000_000;
/// A function with one of these in its name is taken to be a helper for waiting.
const WAITING_WORDS: [&str; 6] = ["wait", "lock", "sleep", "latch", "mutex", "park"];
/// The rate to suggest where samples are too few.
const HIGH_HZ: u32 = 997;

/// `None` if no call is stuck and none is explained.
pub fn sentences(style: Style, context: &ReportContext, explanation: Option<&Explanation>) -> Option<String> {
    if let Some(call) = stuck(context, explanation) {
        return Some(stuck_sentence(context, call));
    }
    let explanation = explanation?;
    let cause = tree_sentence(&context.view, explanation).unwrap_or_else(|| cause_sentence(&context.view, explanation));
    Some(format!("{} {cause}", latency_sentence(style, context, explanation)))
}

/// The oldest running call that dwarfs the calls that have ended: of the explained function, if there is one.
fn stuck<'a>(context: &ReportContext<'a>, explanation: Option<&Explanation>) -> Option<&'a OpenCall> {
    let view = &context.view;
    let is_stuck = |call: &&OpenCall| {
        let slowest_ns = view.period.tally(call.function).latency.percentile(100.0).unwrap_or(0);
        explanation.is_none_or(|it| it.function == call.function)
            && call.age_ns >= STUCK_NS.max(slowest_ns.saturating_mul(2))
    };
    view.running().map(|(call, _)| call).filter(is_stuck).max_by_key(|call| call.age_ns)
}

fn stuck_sentence(context: &ReportContext, call: &OpenCall) -> String {
    let frames: Vec<_> = call.blocked_in.iter().flat_map(|&stack| context.view.recording.stack(stack)).collect();
    let earlier = WaitNotes::of(frames.iter().copied()).earlier;
    let age = match earlier {
        Some(_) => format!("since before the trace began, {} ago", duration(call.age_ns)),
        None => format!("for {}", duration(call.age_ns)),
    };
    let state = if earlier == Some(false) { "running" } else { "blocked" };
    let place = Some(place(&frames)).filter(|it| !it.is_empty()).map(|place| format!(" It is {state}{place}."));
    let place = awaits(&context.view, &frames).map(|awaits| format!(" It is suspended {awaits}.")).or(place);
    let (name, thread) = (context.name(call.function), thread(&call.thread, call.tid));
    format!("A call of {name} in {thread} has not returned {age}.{}", place.unwrap_or_default())
}

fn latency_sentence(style: Style, context: &ReportContext, explanation: &Explanation) -> String {
    let (view, Explanation { function, slow, typical, .. }) = (&context.view, explanation);
    let [slow_mean, typical_mean] = [slow, typical].map(|cohort| style.latency(cohort.calls.mean_ns()));
    let (name, all) = (context.name(*function), view.period.tally(*function).latency.count());
    match view.range {
        _ if all == 1 => format!("The one call of {name} took {slow_mean}."),
        _ if slow.calls.count == all => format!("The {} of {name} took {slow_mean} on average.", plural(all, "call")),
        Some(range) => {
            let calls = plural(slow.calls.count, "call");
            format!("A typical call of {name} took {typical_mean}, and the {calls} in {range} took {slow_mean}.")
        }
        None => format!(
            "A typical call of {name} took {typical_mean}, and the {} took {slow_mean}.",
            slow_label(view, explanation)
        ),
    }
}

fn cause_sentence(view: &View, Explanation { function, slow, causes, .. }: &Explanation) -> String {
    let whose = if slow.calls.count == 1 { "its" } else { "their" };
    let notable = causes.iter().enumerate().filter(|(at, it)| *at == 0 || it.share >= NOTABLE_SHARE).take(2);
    let clause = |(at, cause): (usize, &Cause)| {
        let subject = if at == 0 { format!(" of {whose} time was spent") } else { String::new() };
        let frames = cause.stack_frames();
        if let Some(awaits) = awaits(view, &frames) {
            return format!("{}{subject} suspended {awaits}", percent(cause.share));
        }
        let place = if cause.state == State::RunQueue { String::new() } else { place(&frames) };
        let state = wait_phrase(cause.state, cause.notes().go_wait);
        format!("{}{subject} {state}{place}{}", percent(cause.share), root_cause(view, cause).unwrap_or_default())
    };
    let clauses: Vec<_> = notable.map(clause).collect();
    let basis = if slow.samples < ENOUGH_SAMPLES {
        format!(", going by only {}", plural(slow.samples, "sample"))
    } else {
        String::new()
    };
    match slow.samples {
        _ if view.recording.function(*function).reason == Function::PAIRED_BY_KEY => String::new(),
        0 => "No sample fell there, so the cause is not known.".to_owned(),
        _ if has_untraced_waits(view.period, slow) && causes.first().is_none_or(|it| it.share < 0.5) => {
            format!("Much of {whose} time was not seen on a CPU, and waits were not traced.")
        }
        _ if clauses.is_empty() => format!("No one place holds much of {whose} time."),
        _ => format!("{}{basis}.", clauses.join(", and ")),
    }
}

/// Names the greatest cause that `--why` has found.
fn tree_sentence(view: &View, Explanation { function, causes, .. }: &Explanation) -> Option<String> {
    let tree = view.recording.details(*function).why.as_ref().filter(|_| view.group().is_none())?;
    let at = tree.main_cause()?;
    let (leaf, path) = (&tree.rows[at], tree.path(at));
    let mut names: Vec<_> = path.iter().skip(1).filter(|row| !row.is_own()).map(|row| short_name(&row.name)).collect();
    if names.len() > 4 {
        names.splice(1..names.len() - 2, ["…".to_owned()]);
    }
    let cause = leaf_cause(view, *function, tree, at).filter(|_| leaf.finding != Finding::MoreOften);
    let doing = cause.map(|cause| {
        let frames = cause.stack_frames();
        let state = wait_phrase(cause.state, cause.notes().go_wait);
        format!(", {state}{}{}", place(&frames), root_cause(view, &cause).unwrap_or_default())
    });
    let callee = match (leaf.is_own(), names.join(" > ")) {
        (true, names) if names.is_empty() => "its own code".to_owned(),
        (true, names) => format!("the own code of {names}"),
        (false, names) if doing.is_some() => names,
        (false, names) => format!("{names}, which {}", difference(leaf)),
    };
    let queued: f64 = causes.iter().filter(|it| it.state == State::RunQueue).map(|it| it.share).sum();
    let apart = (queued >= NOTABLE_SHARE).then(|| format!("Apart from {} waiting for a CPU, ", percent(queued)));
    let (apart, share) = (apart.unwrap_or_default(), percent(leaf.excess_share()));
    Some(format!("{apart}{share} of the extra time is in {callee}{}.", doing.unwrap_or_default()))
}

/// What lies behind a wait, if one thing does for half of it or more.
fn root_cause(view: &View, cause: &Cause) -> Option<String> {
    let (waker, _) = cause.waker?;
    let last = Link::chain(waker.thread.as_deref(), view.recording.stack(waker.stack)).pop()?;
    let (state, moment, share) = cause.chain_ends().into_iter().next()?;
    let doing = wait_phrase(state.filter(|_| share >= 0.5)?, moment.go_wait);
    Some(format!(", behind {}, which was {doing}{}", who(&last), place(&moment.frames)))
}

/// ` in FUNCTION at FILE:LINE` for the program's last frame, with the library's function that it calls. If the stack
/// ends in the program's own helpers for waiting, which all its waits share, it is the first of those and its caller.
fn place(frames: &[&Frame]) -> String {
    let is_own = |frame: &Frame| is_named(frame) && !is_runtime(frame) && is_own_code(frame, &bare_name(&frame.name));
    let own: Vec<usize> = (0..frames.len()).filter(|&at| is_own(frames[at])).collect();
    let Some(&last) = own.last() else { return String::new() };
    let is_helper =
        |at: usize| WAITING_WORDS.iter().any(|word| short_name(&frames[at].name).to_lowercase().contains(word));
    let helpers = own.iter().rev().take_while(|&&at| is_helper(at)).count();
    let mut links: Vec<String> = Vec::new();
    if helpers >= 2 {
        let first = own.len() - helpers;
        links.extend(own[first.saturating_sub(1)..=first].iter().map(|&at| short_name(&frames[at].name)));
        links.push("…".to_owned());
    } else {
        let line = frames[last].source_file.as_deref().zip(frames[last].line);
        let line = line.map(|(file, line)| format!(" at {}:{line}", file.rsplit('/').next().unwrap_or(file)));
        links.push(short_name(&frames[last].name) + &line.unwrap_or_default());
    }
    let callee = frames.get(last + 1).filter(|it| is_runtime(it) && is_named(it) && !it.name.starts_with('_'));
    links.extend(callee.map(|frame| short_name(&frame.name)));
    format!(" in {}", links.join(" > ").trim_end_matches(" > …"))
}

pub fn write_next(page: &mut Page, context: &ReportContext, explanation: Option<&Explanation>) {
    if let Some((purpose, words)) = next(context, explanation) {
        let words = ["funclat"].into_iter().chain(words.iter().map(String::as_str));
        page.gap();
        page.line(&format!("Next, {purpose}:"));
        shell_lines(words, page.style.width).iter().for_each(|line| page.line(line));
    }
}

/// A command that a shell reads back as these words, in lines of at most `width` characters.
fn shell_lines<'a>(words: impl Iterator<Item = &'a str>, width: usize) -> Vec<String> {
    let quoted = |text: &str| shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned();
    let (mut lines, mut line, room) = (Vec::new(), " ".to_owned(), width.saturating_sub(" \\".len()));
    for word in words {
        if line.chars().count() + 1 + quoted(word).chars().count() > room {
            lines.push(std::mem::replace(&mut line, "   ".to_owned()) + " \\");
        }
        line.push(' ');
        // A word that is longer than a line goes on at the very start of the next.
        let mut piece = String::new();
        for character in word.chars() {
            if !piece.is_empty() && line.chars().count() + quoted(&format!("{piece}{character}")).chars().count() > room
            {
                lines.push(std::mem::take(&mut line) + &quoted(&std::mem::take(&mut piece)) + "\\");
            }
            piece.push(character);
        }
        line += &quoted(&piece);
    }
    lines.push(line);
    lines
}

/// What to learn next, and the arguments that tell it.
fn next(context: &ReportContext, explanation: Option<&Explanation>) -> Option<(&'static str, Vec<String>)> {
    let (view, about) = (&context.view, context.view.recording.about());
    if let Some(call) = stuck(context, explanation).filter(|call| call.pid != 0) {
        return Some(("to see what every thread waits for", vec!["stacks".into(), "-p".into(), call.pid.to_string()]));
    }
    let Explanation { function, slow, causes, .. } = explanation.filter(|_| about.profile.is_none())?;
    let is_function = |id| view.recording.details(id).kind == CallKind::Function;
    let computes = causes.first().is_none_or(|cause| cause.state == State::OnCpu);
    if view.recording.function(*function).reason == Function::PAIRED_BY_KEY {
        None
    } else if has_untraced_waits(view.period, slow) && slow.calls.mean_ns()? >= 100_000 {
        Some(("to see where the slow calls wait", again(about, &["--off-cpu"])))
    } else if let Some(tree) = &view.recording.details(*function).why {
        let has = |finding| tree.rows.iter().any(|row| row.finding == finding);
        let can_go_deeper = has(Finding::TooDeep) && tree.rows.iter().all(|row| row.depth < CalleeTree::DEEPEST);
        can_go_deeper.then(|| ("to go deeper", again(about, &[&format!("--why={}", CalleeTree::DEEPEST)])))
    } else if computes && slow.samples < ENOUGH_SAMPLES {
        let would_do = slow.calls.sum_ns >= ENOUGH_SAMPLES * 1_000_000_000 / u64::from(HIGH_HZ);
        (would_do && about.sample_hz < HIGH_HZ)
            .then(|| ("for more samples", again(about, &["--hz", &HIGH_HZ.to_string()])))
    } else if computes {
        let can_follow = !about.callees && (0..view.recording.functions().len() as u32).all(is_function);
        can_follow.then(|| ("to follow the slow calls down", again(about, &["--why"])))
    } else {
        let file = outputs(&about.arguments).1.into_iter().find(|file| file.ends_with(".funclat"))?;
        Some(("to follow the slowest call alone", vec!["report".into(), file, "--call".into(), "1".into()]))
    }
}

/// The trace's arguments with another option. They write no file, so that those of this trace are kept.
fn again(about: &About, option: &[&str]) -> Vec<String> {
    let mut words = outputs(&about.arguments).0;
    let options = words.iter().position(|word| word == "--").unwrap_or(words.len());
    // Of an option that is given twice, the last counts.
    words.splice(options..options, option.iter().map(|&word| word.to_owned()));
    words
}

/// Splits arguments into the rest, and the files of `-o`.
fn outputs(arguments: &[String]) -> (Vec<String>, Vec<String>) {
    let (mut rest, mut files, mut words) = (Vec::new(), Vec::new(), arguments.iter().cloned());
    while let Some(word) = words.next() {
        match word.strip_prefix("--output").or(word.strip_prefix("-o")) {
            _ if word == "--" => rest.extend([word].into_iter().chain(words.by_ref())),
            Some("") => files.extend(words.next()),
            Some(file) => files.push(file.strip_prefix('=').unwrap_or(file).to_owned()),
            None => rest.push(word),
        }
    }
    (rest, files)
}

#[test]
fn a_command_is_repeated_without_its_files_and_with_the_new_option_before_the_target() {
    let arguments = "-o a.funclat -ob.svg --output=c.json --off-cpu work -- ./app -o x".split(' ').map(String::from);
    let about = About { arguments: arguments.collect(), ..About::default() };
    assert_eq!(again(&about, &["--hz", "997"]).join(" "), "--off-cpu work --hz 997 -- ./app -o x");
    assert_eq!(outputs(&about.arguments).1, ["a.funclat", "b.svg", "c.json"]);
}

#[test]
fn a_long_command_fits_its_lines_and_a_shell_reads_it_back() {
    let script = "echo 'it is' \"$HOME\" long; ".repeat(6);
    let words = ["printf", "%s|", "--off-cpu", "", &"x".repeat(30), &script, "end"];
    let lines = shell_lines(words.into_iter(), 40);
    assert!(lines.iter().all(|line| line.len() <= 40), "{lines:#?}");
    let output = std::process::Command::new("sh").args(["-c", &lines.join("\n")]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), words[2..].join("|") + "|");
}
