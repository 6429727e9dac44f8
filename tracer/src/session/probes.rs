//! The functions that are traced now, and the plan that probes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Result, anyhow, bail, ensure};
use tracer_common::settings::Features;
use tracer_common::site::Site;

use super::allocators::Allocators;
use super::debug_facts::{DebugFacts, Facts, Judged};
use super::processes::Processes;
use super::selection::{
    Selection, files_of, find_parents, has_markers, refuse_callees, search_widely, select, with_pattern,
};
use super::{Extensions, Request, allocators, target};
use crate::internal::binary::{Binary, require_intact, while_intact};
use crate::internal::capture::Capture;
use crate::internal::names::bare_name;
use crate::internal::plan::{
    Code, Costs, Names, Options, OutgoingCall, Plan, SchedulerProbes, TimedCalls, ValuePlanner, ValueRequest,
    WantedSpans, file_id,
};
use crate::internal::recording::{Expressions, ObjectFile, Skipped, Weight};
use crate::internal::symbols::{FileMatches, Found, FoundPairs, InlinedScope, Query, SpanMatch, target_files};
use crate::internal::words::plural;

/// The limit on replanning. Each round avoids every refused instruction, and the replacement is rarely refused too.
const MOST_ROUNDS: usize = 8;

pub struct Probes {
    pub plan: Plan,
    pub names: Names,
    /// The probes are set in every process that maps their files, and the programs pick whom to count.
    pub is_everywhere: bool,
    pub notes: Vec<String>,
    /// In a profile: the names of the target's files at the start.
    pub profiled_files: Vec<String>,
    profiled: Vec<Arc<Binary>>,
    /// The waits of goroutines are wanted, or a view may come to want them.
    wants_goroutines: bool,
    /// The probes in the scheduler of each Go program, or why one of them can't have any.
    schedulers: Result<Vec<SchedulerProbes>, String>,
    /// The markers that the patterns select. Their spans have moved to `spans`.
    pub(crate) pairs: FoundPairs,
    spans: WantedSpans,
    /// The programs are those that run actions, or are going to be.
    can_run_spans: bool,
    can_run_futures: bool,
    /// With `--why`: the number of the function that it follows, and the calls that it times.
    timers: Option<(u32, Vec<TimedCalls>)>,
    inlined: InlinedScope,
    query: Query,
    options: Options,
    pub(super) values: ValuePlanner,
    /// The expressions in force, as they were typed.
    expressions: Expressions,
    counted: Vec<FileMatches>,
    parents: Vec<FileMatches>,
    /// Matches that are not functions.
    not_functions: Vec<Skipped>,
}

impl Probes {
    /// Finds the functions and plans their probes. This needs no rights, and sets no probe.
    pub fn find(request: &Request) -> Result<Self> {
        Self::find_with(request, Extensions::default())
    }

    pub(crate) fn find_with(request: &Request, extensions: Extensions) -> Result<Self> {
        let Extensions { mut expressions, max_string, forbids_text, span, inlined, why } = extensions;
        let inlined = if inlined { InlinedScope::All } else { InlinedScope::Unmatched };
        expressions.by.extend(request.by.map(|by| by.to_string()));
        let limits = ValueRequest { forbids_text, ..ValueRequest::default() };
        let values =
            ValueRequest { max_string: max_string.unwrap_or(limits.max_string), ..limits }.with(&expressions)?;
        let query = request.query.clone();
        let mut options = request.plan_options();
        let (Selection { functions: Found { mut files, skipped, notes }, mut pairs }, profiled) = match request.profile
        {
            Some(_) => (Selection::default(), target_files(&query)?),
            None => (select(&query, span.as_ref(), inlined)?, Vec::new()),
        };
        let mut spans = WantedSpans { counted: std::mem::take(&mut pairs.spans), parents: Vec::new() };
        refuse_callees(request.callees.then_some("--callees").or(why.map(|_| "--why")), &spans.counted)?;
        profiled.iter().for_each(|binary| binary.fetch_debug_info());
        let profiled_files = profiled.iter().map(|binary| binary.name().to_owned()).collect();
        let is_heap = request.sample_bytes() > 0;
        if is_heap {
            (files, options.allocators) = allocators::among(profiled.clone());
            // Another process may yet bring an allocator.
            ensure!(!files.is_empty() || request.follow || request.cgroup.is_some(), allocators::NONE_FOUND);
        }
        log::debug!("found the functions");
        let mut parents = Vec::new();
        if let Some(under) = &request.under {
            (parents, spans.parents) =
                find_parents(with_pattern(&query, &under.pattern, files_of(&files, &spans)), inlined)?;
        }
        let can_run_spans = spans.all().next().is_some()
            || request.is_interactive && (inlined == InlinedScope::All || has_markers(&query, &files));
        let can_run_futures = spans.all().any(SpanMatch::is_async) || request.is_interactive && can_run_spans;
        let lacks_first_thread = request.pids().iter().any(|&pid| target::has_lost_first_thread(pid));
        ensure!(
            !is_heap || !lacks_first_thread,
            "the process's first thread has exited, so probes on malloc would have to be set in every process of the host"
        );
        let has_unnamed =
            query.pids.is_empty() && query.command.is_none() || request.follow || request.cgroup.is_some();
        let is_everywhere = !is_heap && (has_unnamed || lacks_first_thread);
        let mut probes = Self {
            plan: Plan::default(),
            names: Names::default(),
            is_everywhere,
            notes,
            profiled_files,
            profiled,
            wants_goroutines: match &request.profile {
                Some(profile) => matches!(profile.weight, Weight::Block | Weight::Mutex),
                None => request.off_cpu || request.is_interactive,
            },
            schedulers: Ok(Vec::new()),
            query,
            options,
            values: ValuePlanner::new(values),
            expressions,
            counted: files,
            parents,
            pairs,
            spans,
            can_run_spans,
            can_run_futures,
            timers: why.map(|_| Default::default()),
            inlined,
            not_functions: skipped,
        };
        let parents = probes.parents.iter().map(|file| &file.binary);
        let files: Vec<_> = files_of(&probes.counted, &probes.spans).chain(parents).cloned().collect();
        while_intact(&files.iter().map(Arc::as_ref).collect::<Vec<_>>(), || probes.make_plan())??;
        probes.notes.extend(probes.values.check(&probes.plan)?);
        probes.notes.extend(forced_notes(&probes.plan));
        probes.notes.extend(probes.schedulers.as_ref().err().cloned());
        Ok(probes)
    }

    fn make_plan(&mut self) -> Result<()> {
        let processes = Processes { query: &self.query, is_everywhere: self.is_everywhere };
        let needs_result = self.options.needs_result || self.values.request().reads_result();
        let options = Options { needs_result, ..self.options.clone() };
        let has_spans = self.spans.all().next().is_some();
        self.plan = Plan::with_values(
            &self.counted,
            &self.parents,
            &options,
            &processes,
            &mut self.names,
            &mut self.values,
            has_spans,
        );
        self.plan.add_spans(&self.spans, &options, &mut self.values, &processes, &mut self.names)?;
        self.values.add_programs(&mut self.plan)?;
        self.timers.iter().for_each(|(row, calls)| self.plan.add_callee_timers(*row, calls, &options, &processes));
        self.plan.skipped.extend_from_slice(&self.not_functions);
        let plan_scheduler = |binary: &Arc<Binary>| {
            SchedulerProbes::new(binary, &options, &processes).map_err(|why| {
                format!("the waits of goroutines stay unknown: {} is a Go program, but {why}", binary.name())
            })
        };
        self.schedulers = self.go_files().into_iter().map(plan_scheduler).collect();
        files_of(&self.counted, &self.spans).for_each(|binary| binary.release_pages());
        Ok(())
    }

    /// The Go programs whose goroutines are to be followed.
    fn go_files(&self) -> Vec<&Arc<Binary>> {
        let traced = self.plan.files.iter().filter(|file| file.sites.values().any(|site| site.has(Site::GO)));
        let mut files: Vec<_> =
            traced.map(|file| &file.binary).chain(self.profiled.iter().filter(|it| it.is_go())).collect();
        files.retain(|_| self.wants_goroutines);
        files.sort_by_key(|binary| file_id(binary));
        files.dedup_by_key(|binary| file_id(binary));
        files
    }

    /// What the BPF programs must be able to do for this plan.
    pub(super) fn features(&self) -> Features {
        let (actions, futures, values) = (self.can_run_spans, self.can_run_futures, !self.values.request().is_empty());
        Features {
            actions,
            futures,
            values,
            why: self.timers.is_some(),
            goroutines: !self.go_files().is_empty(),
            ..Features::default()
        }
    }

    /// The expressions in force, for the views.
    pub(super) fn expressions(&self) -> Expressions {
        let by = self.values.request().by.iter().map(|key| key.name().to_owned()).collect();
        Expressions { by, reads_text: self.values.text_field(&self.plan).is_some(), ..self.expressions.clone() }
    }

    /// Attaches a plan with other expressions, and returns notes on them. On failure they stay as they were.
    pub(super) fn set_expressions(
        &mut self,
        typed: Expressions,
        capture: &mut Capture,
        costs: &Costs,
    ) -> Result<Vec<String>> {
        let (tables, request) = (self.values.tables.clone(), self.values.request().with(&typed)?);
        let before = self.values.replace(request);
        let checked = self.make_plan().and_then(|()| self.values.check(&self.plan));
        let written = checked.and_then(|notes| capture.write_values(&self.values.tables).map(|()| notes));
        if written.is_err() {
            self.values.tables = tables;
        }
        let attached = written.and_then(|notes| self.attach(capture, costs).map(|()| notes));
        if attached.is_ok() {
            self.expressions = typed;
            capture.note_filter(!self.expressions.filter.is_empty());
        } else {
            self.values.replace(before);
            self.make_plan()?;
        }
        attached
    }

    /// Starts to read what the debug info adds to the plan's functions.
    pub(super) fn read_debug_facts(&self) -> Option<DebugFacts> {
        DebugFacts::start(&self.plan, &self.query, self.judged())
    }

    /// Like [`Self::read_debug_facts`], but waits for them, and adds them to the plan and the notes.
    pub(crate) fn add_debug_facts(&mut self) {
        let mut facts = Facts::read(&self.plan, &self.query, self.judged());
        for row in &mut self.plan.functions {
            facts.details.remove(&row.id).into_iter().for_each(|details| row.details = details);
            row.instances.extend(
                facts.instances.remove(&row.id).filter(|_| self.inlined != InlinedScope::All).into_iter().flatten(),
            );
        }
        self.notes.extend(facts.notes);
    }

    fn judged(&self) -> Judged {
        let inlined =
            self.spans.counted.iter().filter_map(|span| Some((span.starts[0].binary.identity(), span.inlined()?)));
        inlined.map(|(file, function)| (file, function.name.clone())).collect()
    }

    /// The files whose sources a view may want.
    pub(super) fn objects(&self) -> BTreeMap<String, ObjectFile> {
        let describe = |binary: &Arc<Binary>| {
            let modified = binary.modified().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let modified_unix_s = modified.map_or(0, |since| since.as_secs());
            (binary.name().to_owned(), ObjectFile { build_id: binary.build_id(), modified_unix_s })
        };
        self.binaries().chain(&self.profiled).map(describe).collect()
    }

    pub fn require_native(&self) -> Result<()> {
        files_of(&self.counted, &self.spans).try_for_each(|binary| binary.require_native())
    }

    pub fn require_functions(&self) -> Result<()> {
        match &self.plan.skipped[..] {
            _ if self.counted.is_empty() && self.spans.counted.is_empty() && self.query.patterns.is_empty() => Ok(()),
            _ if !self.plan.functions.is_empty() => Ok(()),
            [] => bail!("there is no function to trace"),
            [Skipped { name, reason }] if !self.spans.counted.is_empty() => bail!("{name} can't be traced: {reason}"),
            [Skipped { name, reason }] => bail!("{name} can't be traced: {reason}; trace its caller instead"),
            all @ [Skipped { name, reason }, ..] => {
                bail!("none of the {} matches can be traced, as `funclat list` shows; {name}: {reason}", all.len())
            }
        }
    }

    /// Sets the plan's probes, unarmed, planning around any instruction that the kernel turns down.
    pub fn attach(&mut self, capture: &mut Capture, costs: &Costs) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            self.binaries().try_for_each(|binary| require_intact(binary))?;
            self.plan.price(costs);
            capture.check_room(&self.plan)?;
            capture.write_values(&self.values.tables)?;
            capture.write_awaits(&self.names.awaits.nodes)?;
            capture.note_filter(!self.expressions.filter.is_empty());
            capture.plan_schedulers(self.schedulers.as_deref().unwrap_or_default());
            let refused = capture.attach(&self.plan)?;
            if refused.is_empty() {
                return Ok(());
            }
            log::debug!("the kernel refused {}", plural(refused.len() as u64, "instruction"));
            self.options.refused.extend(refused);
            self.make_plan()?;
        }
        bail!("the kernel keeps refusing the probes; -v prints more")
    }

    /// Attaches a plan that also has the pattern's matches. On failure the traced functions stay as they were.
    pub fn add(&mut self, pattern: &str, capture: &mut Capture, costs: &Costs) -> Result<()> {
        let query = with_pattern(&self.query, pattern, files_of(&self.counted, &self.spans));
        let Selection { functions: found, pairs } = search_widely(Query { regex: false, ..query }, self.inlined)?;
        pairs.require_pairs()?;
        refuse_callees(self.options.callees.then_some("--callees"), &pairs.spans)?;
        if let Some(span) = pairs.spans.first().filter(|_| !self.can_run_spans) {
            let option = if span.inlined().is_some() || span.is_async() { "--inlined, or with " } else { "" };
            bail!("start funclat again with {option}{pattern} among its patterns");
        }
        let before = (self.counted.clone(), self.not_functions.len(), self.spans.counted.len());
        let is_new = |span: &SpanMatch| !self.spans.counted.iter().any(|known| known.is_same_row(span));
        let spans: Vec<_> = pairs.spans.into_iter().filter(is_new).collect();
        self.spans.counted.extend(spans);
        let functions = self.plan.functions.len();
        let first_skipped = found.skipped.first().cloned();
        self.not_functions.extend(found.skipped);
        self.counted.extend(found.files);
        let planned = self.make_plan().and_then(|()| self.values.check(&self.plan));
        let attached = match first_skipped.or_else(|| self.plan.skipped.first().cloned()) {
            _ if self.plan.functions.len() > functions => planned.and_then(|_| self.attach(capture, costs)),
            Some(Skipped { name, reason }) => Err(anyhow!("nothing new to trace; {name}: {reason}")),
            None => Err(anyhow!("every match is traced already")),
        };
        if attached.is_ok() {
            self.query.patterns.extend((!self.query.regex).then(|| pattern.to_owned()));
        } else {
            self.counted = before.0;
            self.not_functions.truncate(before.1);
            self.spans.counted.truncate(before.2);
            self.make_plan()?;
        }
        attached
    }

    /// Whether the file has been searched for an allocator: at the start, or later with success.
    pub(super) fn has_searched(&self, binary: &Binary) -> bool {
        self.profiled.iter().chain(files_of(&self.counted, &self.spans)).any(|it| it.shares_inode_with(binary))
    }

    /// Plans more allocators and, given a capture, attaches that plan. On failure the plan stays as it was.
    pub(super) fn add_allocators(&mut self, found: Allocators, live: Option<(&mut Capture, &Costs)>) -> Result<()> {
        let ((files, roles), before) = (found, self.counted.len());
        let binaries: Vec<_> = files.iter().map(|file| Arc::clone(&file.binary)).collect();
        binaries.iter().try_for_each(|binary| binary.require_native())?;
        self.counted.extend(files);
        self.options.allocators.extend(roles);
        let planned =
            while_intact(&binaries.iter().map(Arc::as_ref).collect::<Vec<_>>(), || self.make_plan()).flatten();
        let attached = planned.and_then(|()| live.map_or(Ok(()), |(capture, costs)| self.attach(capture, costs)));
        if attached.is_err() {
            self.counted.truncate(before);
            self.make_plan()?;
        }
        attached
    }

    /// Attaches a plan without the function that the kernel knows by `number`.
    pub fn remove(&mut self, number: u32, capture: &mut Capture, costs: &Costs) -> Result<()> {
        for file in &mut self.counted {
            let id = file_id(&file.binary);
            file.functions.retain(|function| self.names.function(id, function.address) != number);
        }
        self.spans.counted.retain(|span| self.names.number_of_span(span) != number);
        self.replan(capture, costs)
    }

    /// The calls that a function makes, by index, or why it can't be probed.
    pub(super) fn calls_of(&self, code: &Code) -> Result<BTreeMap<u32, OutgoingCall>, String> {
        let processes = Processes { query: &self.query, is_everywhere: self.is_everywhere };
        while_intact(&[&code.binary], || code.calls(&self.options, &processes)).map_err(|error| error.to_string())?
    }

    /// Attaches a plan that times these calls below the function that the kernel knows by `number`.
    pub(super) fn time_callees(
        &mut self,
        number: u32,
        calls: Vec<TimedCalls>,
        capture: &mut Capture,
        costs: &Costs,
    ) -> Result<()> {
        let files: Vec<_> = calls.iter().map(|it| Arc::clone(&it.caller.binary)).collect();
        self.timers = Some((number, calls));
        while_intact(&files.iter().map(Arc::as_ref).collect::<Vec<_>>(), || self.replan(capture, costs))?
    }

    pub(super) fn replan(&mut self, capture: &mut Capture, costs: &Costs) -> Result<()> {
        self.make_plan()?;
        self.attach(capture, costs)
    }

    /// Leaves a file out of the next plan, and tells whether any call could still be counted.
    pub(super) fn forget_file(&mut self, binary: &Binary) -> bool {
        self.profiled.retain(|it| file_id(it) != file_id(binary));
        self.timers.iter_mut().for_each(|(_, calls)| calls.retain(|it| file_id(&it.caller.binary) != file_id(binary)));
        for files in [&mut self.counted, &mut self.parents] {
            files.retain(|file| file_id(&file.binary) != file_id(binary));
        }
        for spans in [&mut self.spans.counted, &mut self.spans.parents] {
            spans.retain(|span| span.binaries().all(|it| file_id(it) != file_id(binary)));
        }
        let has_parents = !self.options.under || !self.parents.is_empty() || !self.spans.parents.is_empty();
        has_parents && !self.is_empty()
    }

    pub(super) fn forget_all(&mut self) {
        self.counted.clear();
        self.parents.clear();
        self.spans = WantedSpans::default();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counted.iter().all(|file| file.functions.is_empty()) && self.spans.counted.is_empty()
    }

    pub fn binaries(&self) -> impl Iterator<Item = &Arc<Binary>> {
        let is_unplanned =
            |binary: &&Arc<Binary>| self.plan.files.iter().all(|it| file_id(&it.binary) != file_id(binary));
        let schedulers = self.schedulers.iter().flatten().map(|it| &it.binary).filter(is_unplanned);
        self.plan.files.iter().map(|file| &file.binary).chain(schedulers)
    }
}

fn forced_notes(plan: &Plan) -> Vec<String> {
    const SPELLED_OUT: usize = 5;
    let tell = |(name, risk): &(String, String)| format!("a uretprobe on {} may be unsafe: {risk}", bare_name(name));
    let rest = plan.forced.len().checked_sub(SPELLED_OUT).filter(|&rest| rest > 0);
    let rest = rest.map(|rest| format!("so may {rest} more; `funclat list` says why"));
    plan.forced.iter().take(SPELLED_OUT).map(tell).chain(rest).collect()
}
