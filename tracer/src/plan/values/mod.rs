//! Plans what `--show`, `--by` and `--where` read: resolves the expressions wherever calls begin, and compiles them.

mod compile;
mod conditions;
mod fields;
mod layout;
mod request;
mod span_keys;
mod tables;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;
use tracer_common::actions::Verb;
use tracer_common::site::{Place, Site};
use tracer_common::values::Program;

use self::compile::{Start, compile};
pub use self::fields::Needs;
use self::fields::{Field, Fields, Fit};
pub use self::layout::{Contents, Layout};
pub use self::request::{Builtin, MAX_STRING, ValueRequest};
pub use self::tables::ValueTables;
use super::{CallStart, FileId, Origin, Plan, Planned, file_id};
use crate::internal::binary::{Binary, while_intact};
use crate::internal::error::UsageError;
use crate::internal::isa::entry_frame;
use crate::internal::names::bare_name;
use crate::internal::recording::Parameter;
use crate::internal::values::Resolver;

#[derive(Clone, Default)]
pub struct ValuePlanner {
    request: ValueRequest,
    /// Kept from plan to plan, so that debug info is read once.
    resolved: FxHashMap<(FileId, Origin), Fields>,
    pub tables: ValueTables,
}

impl ValuePlanner {
    pub fn new(request: ValueRequest) -> Self {
        Self { request, ..Self::default() }
    }

    pub fn request(&self) -> &ValueRequest {
        &self.request
    }

    /// Changes the expressions of later plans, and returns the earlier ones.
    pub fn replace(&mut self, request: ValueRequest) -> ValueRequest {
        self.resolved.clear();
        std::mem::replace(&mut self.request, request)
    }

    fn resolve(&mut self, binary: &Binary, origins: impl Iterator<Item = Origin>) {
        if self.request.wants_types() {
            binary.fetch_debug_info();
        }
        let resolver = Resolver::new(binary);
        for origin in origins {
            self.resolved
                .entry((file_id(binary), origin))
                .or_insert_with_key(|(_, origin)| Fields::resolve(&self.request, &resolver, &origin.scope()));
        }
    }

    /// What the values of the functions at these addresses are read from, so that their probes can go where it is intact.
    pub(super) fn needs(&mut self, binary: &Binary, functions: &[u64]) -> FxHashMap<u64, Needs> {
        if self.request.is_empty() {
            return FxHashMap::default();
        }
        self.resolve(binary, functions.iter().copied().map(Origin::Function));
        let needs =
            |address| self.resolved[&(file_id(binary), Origin::Function(address))].needs(binary.arch().abi().sp);
        functions.iter().map(|&address| (address, needs(address))).collect()
    }

    /// Gives each probe at which calls begin its program.
    pub fn add_programs(&mut self, plan: &mut Plan) -> Result<()> {
        if self.request.is_empty() {
            return Ok(());
        }
        for file in &mut plan.files {
            let id = file_id(&file.binary);
            let is_here = |start: &&CallStart| file_id(&start.binary) == id;
            let starts = plan.functions.iter().flat_map(|row| &row.starts).filter(is_here);
            self.resolve(&file.binary, starts.map(|start| start.origin.clone()));
            for Planned { starts, actions, keeps_rejected, .. } in &mut plan.functions {
                for start in starts.iter().filter(is_here) {
                    let Some(offset) = file.binary.code_offset(start.address) else { continue };
                    let Some(site) = file.sites.get_mut(&offset) else { continue };
                    let fields = &self.resolved[&(id, start.origin.clone())].all;
                    let mut compiled = compile(fields, place(start, site), self.request.max_string)?;
                    compiled.flags |= if *keeps_rejected { Program::KEEPS_REJECTED } else { 0 };
                    let program = self.tables.add(compiled)?;
                    if actions.is_empty() {
                        *site = site.with_values(program);
                    }
                    let here = actions.iter_mut().filter(|it| (it.file, it.offset) == (id, offset));
                    here.filter(|it| it.action.verb == Verb::Open).for_each(|it| it.action.values = program);
                }
            }
            if !self.request.conditions.is_empty() {
                // A rejected call has no record, so its exit finds none.
                file.sites.values_mut().for_each(|site| site.flags &= !Site::ALWAYS_ENTERED);
            }
        }
        Ok(())
    }

    fn fields<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (&'a Planned, &'a Fields)> {
        let of_start = |start: &CallStart| self.resolved.get(&(file_id(&start.binary), start.origin.clone()));
        plan.functions.iter().flat_map(move |row| row.starts.iter().filter_map(of_start).map(move |it| (row, it)))
    }

    /// The first expression that reads text from the target.
    pub fn text_field<'a>(&'a self, plan: &'a Plan) -> Option<&'a Field> {
        self.fields(plan).flat_map(|(_, fields)| &fields.all).find(|field| field.reads_text())
    }

    /// Refuses an expression that fits none of the rows, and text that may not be read. Returns notes on expressions
    /// that have no value in some rows.
    pub fn check(&self, plan: &Plan) -> Result<Vec<String>> {
        let ValueRequest { conditions, by, show, forbids_text, .. } = &self.request;
        let options = (conditions.iter().map(|it| ("--where", it.expression.text())))
            .chain(by.iter().map(|it| ("--by", it.name())))
            .chain(show.iter().map(|it| ("--show", it.text())));
        let mut notes = Vec::new();
        for (index, (option, text)) in options.enumerate() {
            let fits = || self.fields(plan).map(|(row, fields)| (bare_name(&row.function.name), &fields.fits[index]));
            if fits().all(|(_, fit)| matches!(fit, Fit::Misfit(_)))
                && let Some((name, Fit::Misfit(message))) = fits().next()
            {
                bail!(UsageError(format!("{option}, in {name}: {message}")));
            }
            let mut lacking = fits().filter_map(|(name, fit)| match fit {
                Fit::Readable => None,
                Fit::Unreadable(reason) | Fit::Misfit(reason) => {
                    Some((name, reason.lines().next().unwrap_or_default()))
                }
            });
            if let Some((name, reason)) = lacking.next() {
                let others = Some(lacking.count()).filter(|&it| it > 0).map(|it| format!(" and {it} more"));
                notes.push(format!("`{text}` has no value in {name}{}: {reason}", others.unwrap_or_default()));
            }
        }
        if let Some(Field { name, .. }) = self.text_field(plan) {
            let why = format!("`{name}` reads text, and --listen has no password; add --serve-text to serve it anyway");
            ensure!(!forbids_text, UsageError(why));
        }
        Ok(notes)
    }
}

fn place(start: &CallStart, site: &Site) -> Start {
    let arch = start.binary.arch();
    let sp = match start.origin {
        _ if let Some(bytes) = start.pushes => Place::new(arch.abi().sp, -bytes),
        Origin::Function(_) => Place::new(site.frame.register, site.frame.offset - entry_frame(arch).offset),
        Origin::Marker(_) | Origin::Line(_) | Origin::Instance { .. } | Origin::Future { .. } => {
            Place::new(arch.abi().sp, 0)
        }
    };
    let host = if let Origin::Instance { host, .. } = start.origin { Some(host) } else { None };
    Start { arch, address: start.address, sp, host }
}

impl Planned {
    /// The names that an expression can use for this row. It reads debug info.
    pub(crate) fn parameters(&self) -> Vec<Parameter> {
        self.starts.first().map_or_else(Vec::new, |start| parameters_at(start, &Resolver::new(&start.binary)))
    }
}

impl Plan {
    /// [`Planned::parameters`] for each row, reading each file's debug info once.
    pub(crate) fn parameters(&self) -> Result<Vec<Vec<Parameter>>> {
        let starts = || self.functions.iter().map(|row| row.starts.first());
        let binaries: Vec<&Binary> = self.files.iter().map(|file| &*file.binary).collect();
        while_intact(&binaries, || {
            let mut resolvers = FxHashMap::default();
            let mut of_start = |start: &'_ CallStart| {
                let binary = binaries.iter().find(|binary| file_id(binary) == file_id(&start.binary))?;
                Some(parameters_at(start, resolvers.entry(file_id(binary)).or_insert_with(|| Resolver::new(binary))))
            };
            starts().map(|start| start.and_then(&mut of_start).unwrap_or_default()).collect()
        })
    }
}

fn parameters_at(start: &CallStart, resolver: &Resolver) -> Vec<Parameter> {
    let parameters = resolver.parameters(&start.origin.scope()).into_iter();
    parameters.map(|it| Parameter { name: it.name, type_name: it.type_name }).collect()
}
