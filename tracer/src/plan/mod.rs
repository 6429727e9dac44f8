//! Decides which instructions to probe. It reads files and a few facts about their processes, and needs no rights.
//! `docs/safety.md` gives the reasoning.

mod actions;
mod body;
mod callee_timers;
mod callees;
mod callers;
mod choice;
mod costs;
#[cfg(test)]
mod damaged_file_tests;
mod entry;
mod exits;
mod file;
mod frames;
mod futures;
mod goroutines;
mod graph;
mod hazards;
mod hosts;
mod inlined;
mod layout;
mod names;
mod point;
mod safety;
mod spans;
mod starts;
mod study;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use actions::{ProbePoint, RowAction};
pub(crate) use callee_timers::{Code, OutgoingCall, TimedCalls};
pub use costs::Costs;
pub use frames::Frames;
pub(crate) use futures::AwaitTable;
pub(crate) use goroutines::{GoRuntime, SchedulerProbes};
pub use hazards::{Surroundings, kills_under_seccomp};
pub(crate) use inlined::listed as listed_instance;
pub use names::{FileId, Names, file_id};
use rustc_hash::FxHashMap;
pub(crate) use spans::WantedSpans;
use tracer_common::heap::Allocator;
use tracer_common::site::{Edge, Site};
pub(crate) use values::{Builtin, Contents, Layout, MAX_STRING, ValuePlanner, ValueRequest, ValueTables};

use self::choice::{Choices, Verdict};
use self::starts::{CallStart, Origin};
use crate::internal::binary::Binary;
use crate::internal::recording::{CallKind, Function, FunctionDetails, ListedInstance, Skipped};
use crate::internal::symbols::{FileMatches, Match};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ExitMode {
    /// Sites, or where that is cheaper and shown to be safe, a uretprobe or probes in the callers
    #[default]
    Auto,
    /// The kernel replaces the return address, which kills a program that unwinds through the function
    Uretprobe,
    /// Probes where the function leaves; the stack is never touched
    Sites,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub exit: ExitMode,
    pub callees: bool,
    /// Only calls under a parent are counted.
    pub under: bool,
    /// Probes are moved only as far as this argument, or the result, can still be read.
    pub needs_argument: Option<usize>,
    pub needs_result: bool,
    /// By file and address: the functions that a heap profile reads, in place of timing them.
    pub allocators: FxHashMap<(FileId, u64), Allocator>,
    /// Offsets at which the kernel turned a probe down.
    pub refused: Vec<(FileId, u64)>,
}

/// A function to probe, and what for.
struct Wanted<'a> {
    function: &'a Match,
    is_counted: bool,
    is_parent: bool,
}

#[derive(Default)]
pub struct Plan {
    /// The functions that have a row in the report.
    pub functions: Vec<Planned>,
    pub files: Vec<FilePlan>,
    pub skipped: Vec<Skipped>,
    /// The functions that get a uretprobe against advice, and the risk.
    pub forced: Vec<(String, String)>,
}

pub struct Planned {
    /// The function's number in [`Names`].
    pub id: u32,
    pub function: Function,
    /// Which argument registers can be read at its entry probe.
    pub arguments: [bool; 6],
    pub allocator: Option<Allocator>,
    /// What the row does beside, or in place of, the roles of a function's sites.
    pub(crate) actions: Vec<RowAction>,
    /// The actions of the spans that only `--under` names, which have no row and are held by the plan's first; and
    /// the timers of `--why`.
    parent_actions: Vec<RowAction>,
    pub(crate) details: FunctionDetails,
    /// Of an inlined function.
    pub(crate) instances: Vec<ListedInstance>,
    /// With `--callees`: each callee's name, and the address of a call of it.
    pub(crate) calls: Vec<(String, u64)>,
    starts: Vec<CallStart>,
    /// See [`tracer_common::values::Program::KEEPS_REJECTED`].
    keeps_rejected: bool,
    shape: costs::Shape,
}

impl Planned {
    /// A row whose calls pass one probe at each end, before those have been chosen.
    fn without_probes(id: u32, function: Function, details: FunctionDetails) -> Self {
        Self {
            id,
            function,
            details,
            instances: Vec::new(),
            calls: Vec::new(),
            arguments: [false; 6],
            allocator: None,
            actions: Vec::new(),
            parent_actions: Vec::new(),
            starts: Vec::new(),
            keeps_rejected: false,
            shape: costs::Shape { exits: 1, ..costs::Shape::default() },
        }
    }

    /// Like [`Self::without_probes`], for an inlined or async function with this many inlined instances.
    fn of_instances(id: u32, kind: CallKind, [name, symbol]: [&str; 2], binary: &Binary, instances: usize) -> Self {
        let function = Function {
            name: name.to_owned(),
            symbol: symbol.to_owned(),
            object: binary.name().to_owned(),
            build_id: binary.build_id(),
            reason: if kind == CallKind::Async { Function::ASYNC } else { Function::INLINED }.to_owned(),
            ..Function::default()
        };
        let details = FunctionDetails { kind, instances: instances as u32, ..FunctionDetails::default() };
        Self::without_probes(id, function, details)
    }

    pub(crate) fn binary(&self) -> Option<&Arc<Binary>> {
        Some(&self.starts.first()?.binary)
    }

    pub(crate) fn ends_in_callers(&self) -> bool {
        self.shape.in_callers
    }
}

pub struct FilePlan {
    pub binary: Arc<Binary>,
    /// By offset in the file.
    pub sites: BTreeMap<u64, Site>,
}

impl Plan {
    /// `parents` are the functions of `--under`.
    pub fn new(
        counted: &[FileMatches],
        parents: &[FileMatches],
        options: &Options,
        surroundings: &dyn Surroundings,
        names: &mut Names,
    ) -> Self {
        Self::with_values(counted, parents, options, surroundings, names, &mut ValuePlanner::default(), false)
    }

    /// Like [`Self::new`], with the probes where `values` can be read. [`ValuePlanner::add_programs`] completes it.
    pub(crate) fn with_values(
        counted: &[FileMatches],
        parents: &[FileMatches],
        options: &Options,
        surroundings: &dyn Surroundings,
        names: &mut Names,
        values: &mut ValuePlanner,
        has_spans: bool,
    ) -> Self {
        let mut files: Vec<(&Arc<Binary>, Vec<Wanted>)> = Vec::new();
        for (matches, is_parent) in counted.iter().map(|it| (it, false)).chain(parents.iter().map(|it| (it, true))) {
            let known = files.iter().position(|(binary, _)| file_id(binary) == file_id(&matches.binary));
            let index = known.unwrap_or_else(|| {
                files.push((&matches.binary, Vec::new()));
                files.len() - 1
            });
            let wanted = &mut files[index].1;
            let known: FxHashMap<u64, usize> =
                wanted.iter().enumerate().map(|(at, it)| (it.function.address, at)).collect();
            for function in &matches.functions {
                match known.get(&function.address) {
                    Some(&at) => wanted[at].is_parent |= is_parent,
                    None => wanted.push(Wanted { function, is_counted: !is_parent, is_parent }),
                }
            }
        }
        // Only wanted functions need totals in the kernel, so they are numbered before those that tail jumps lead to.
        for (binary, wanted) in &files {
            let file = file_id(binary);
            for wanted in wanted {
                names.function(file, wanted.function.address);
            }
        }
        let mut plan = Self::default();
        for (binary, wanted) in &files {
            let mut file = file::File::new(binary, options, surroundings);
            (file.is_only_file, file.has_spans) = (files.len() == 1, has_spans);
            plan.add_file(binary, file, wanted, surroundings, names, values);
        }
        plan.price(&Costs::TYPICAL);
        plan
    }

    fn add_file(
        &mut self,
        binary: &Arc<Binary>,
        mut file: file::File,
        wanted: &[Wanted],
        surroundings: &dyn Surroundings,
        names: &mut Names,
        values: &mut ValuePlanner,
    ) {
        let counted: Vec<_> = wanted.iter().filter(|it| it.is_counted).map(|it| it.function.address).collect();
        file.needs = values.needs(binary, &counted);
        file.needs_final_memory = file.needs.values().any(|needs| needs.final_memory);
        let choices = Choices::new(&file, wanted, surroundings);
        let mut layout = layout::Layout { binary, file: &file, choices: &choices, names, sites: BTreeMap::new() };
        for (index, choice) in choices.all.iter().enumerate() {
            self.functions.extend(layout.add(choice, wanted.get(index)));
            let Some(name) = wanted.get(index).map(|wanted| &wanted.function.name) else { continue };
            match (&choice.verdict, &choice.risk) {
                (Verdict::Skipped(reason), _) => {
                    self.skipped.push(Skipped { name: name.clone(), reason: reason.clone() })
                }
                (Verdict::Uretprobe(_), Some(risk)) => self.forced.push((name.clone(), risk.clone())),
                _ => {}
            }
        }
        if !layout.sites.is_empty() {
            self.files.push(FilePlan { binary: Arc::clone(binary), sites: layout.sites });
        }
    }

    /// Fills in what each function's probes cost, and their floor.
    pub fn price(&mut self, costs: &Costs) {
        let mut by_id = FxHashMap::default();
        for Planned { id, function, shape, .. } in &mut self.functions {
            (function.floor_ns, function.cost_ns) = (shape.floor_ns(costs), shape.cost_ns(costs));
            function.stepping_ns = shape.stepping_ns(costs);
            by_id.insert(*id, function.cost_ns);
        }
        let narrow = |cost: u64| u32::try_from(cost).unwrap_or(u32::MAX);
        for site in self.files.iter_mut().flat_map(|file| file.sites.values_mut()) {
            let own = costs.emulated_ns + if site.has(Site::STEPPED) { costs.step_ns } else { 0 };
            site.cost_ns = narrow(by_id.get(&site.function).copied().unwrap_or(2 * own));
            let is_priced = site.has(Site::ENTERS) || site.taken != Edge::STAYS || site.not_taken != Edge::STAYS;
            site.callee_cost_ns = if is_priced { 0 } else { narrow(own) };
        }
    }

    pub fn site_count(&self) -> usize {
        self.files.iter().map(|file| file.sites.len()).sum()
    }
}
