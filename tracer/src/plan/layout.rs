//! Turns one file's choices into probes. An instruction can be an entry and an exit, of several functions, and the
//! kernel runs the handlers of one address in no useful order. So each address gets one probe with all its roles.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracer_common::site::{Edge, Outcome, Place, Register, Site};

use super::body::{Successor, Way};
use super::callees::Target;
use super::choice::{Choice, Choices, Verdict, tail_callees};
use super::costs::Shape;
use super::entry::Entry;
use super::exits::ExitPoint;
use super::file::File;
use super::point::Point;
use super::study::Sites;
use super::{CallStart, ExitMode, Names, Origin, Planned, Wanted};
use crate::internal::binary::Binary;
use crate::internal::isa::Decoded;
use crate::internal::recording::{Exit, Function, FunctionDetails, Probe, ProbeRole};
use crate::internal::symbols::is_poll_function;

const IN_CALLERS: &str = "all its calls are known, so each ends in its caller, which is better than at its own exits";

pub struct Layout<'a> {
    pub binary: &'a Arc<Binary>,
    pub file: &'a File<'a>,
    pub choices: &'a Choices,
    pub names: &'a mut Names,
    /// By offset in the file.
    pub sites: BTreeMap<u64, Site>,
}

impl Layout<'_> {
    /// Adds a function's probes. `wanted` is `None` for one that only a tail jump leads to.
    pub fn add(&mut self, choice: &Choice, wanted: Option<&Wanted>) -> Option<Planned> {
        let mut probes = Vec::new();
        let (entry, shape, reason) = match (&choice.verdict, &choice.study.sites, choice.study.uretprobe) {
            (Verdict::Uretprobe(reason), _, Ok(entry)) => {
                (entry, Shape { entry_stepped: entry.point.is_stepped(), uretprobe: true, ..Shape::default() }, reason)
            }
            (Verdict::Sites(reason), Ok(sites), _) => {
                (sites.entry, self.add_exits(choice, sites, wanted, &mut probes), reason)
            }
            (Verdict::InCallers(exits), Ok(sites), _) => {
                (sites.entry, self.add_exits_in_callers(choice, sites, exits, &mut probes), &IN_CALLERS.to_owned())
            }
            _ => return None,
        };
        let id = self.add_entry(choice, &entry, wanted, &shape);
        probes.push(self.probe(ProbeRole::Entry, &entry.point));
        probes.sort_by_key(|probe| (probe.role, probe.address));
        probes.dedup();

        let (wanted, binary) = (wanted.filter(|wanted| wanted.is_counted)?, self.file.binary);
        let function = Function {
            name: wanted.function.name.clone(),
            symbol: wanted.function.symbol.clone(),
            aliases: wanted.function.aliases.clone(),
            object: binary.name().to_owned(),
            build_id: binary.build_id(),
            offset: binary.code_offset(choice.address)?,
            exit: if shape.uretprobe { Exit::Uretprobe } else { Exit::Sites },
            reason: match choice.study.sites.as_ref().map_or(0, |sites| sites.callees.untimed) {
                0 => reason.clone(),
                calls => format!("{reason}; {calls} of its calls can't be probed, and count as self time"),
            } + if is_poll_function(binary, wanted.function) { Function::TIMES_POLLS } else { "" },
            probes,
            uretprobe_risk: choice
                .risk
                .clone()
                .filter(|_| !shape.uretprobe && (!shape.in_callers || shape.stepped_exits > 0)),
            ..Function::default()
        };
        let (address, origin) = (entry.point.address(), Origin::Function(choice.address));
        Some(Planned {
            starts: vec![CallStart { binary: Arc::clone(self.binary), address, origin, pushes: None }],
            // Forced uretprobes can nest past the kernel's limit, which only the records of all calls reveal.
            keeps_rejected: function.probes.iter().any(|probe| probe.role == ProbeRole::Loop)
                || self.file.options.exit == ExitMode::Uretprobe,
            id,
            function,
            shape,
            actions: Vec::new(),
            parent_actions: Vec::new(),
            details: FunctionDetails::default(),
            instances: Vec::new(),
            calls: choice.study.sites.as_ref().map_or_else(|_| Vec::new(), |sites| sites.callees.calls.clone()),
            arguments: entry.arguments,
            allocator: self.file.allocator(choice.address),
        })
    }

    fn probe(&self, role: ProbeRole, point: &Point) -> Probe {
        let (address, instruction) = (point.address(), point.instruction.mnemonic());
        Probe { role, address, offset: self.offset(point), instruction, stepped: point.is_stepped() }
    }

    fn offset(&self, point: &Point) -> u64 {
        self.file.binary.code_offset(point.address()).expect("only instructions in the file's code are probed")
    }

    fn site(&mut self, choice: &Choice, point: &Point) -> &mut Site {
        let site = self.sites.entry(self.offset(point)).or_insert_with(|| Site::new(point.frame));
        site.condition = point.condition();
        site.flags |=
            if point.is_stepped() { Site::STEPPED } else { 0 } | if choice.study.is_go { Site::GO } else { 0 };
        site
    }

    fn add_entry(&mut self, choice: &Choice, entry: &Entry, wanted: Option<&Wanted>, shape: &Shape) -> u32 {
        let Shape { uretprobe, in_callers, .. } = *shape;
        let id = self.names.function(self.file.id, choice.address);
        let always_entered = self.is_always_entered(wanted);
        let site = self.site(choice, &entry.point);
        let flag = |is_set: bool, flag: u16| if is_set { flag } else { 0 };
        (site.function, site.saved_at) = (id, entry.saved_at);
        site.flags |= Site::ENTERS
            | flag(wanted.is_some_and(|wanted| wanted.is_counted), Site::COUNTED)
            | flag(wanted.is_some_and(|wanted| wanted.is_parent), Site::PARENT)
            | flag(entry.saves_later, Site::SAVES_LATER)
            | flag(uretprobe, Site::URETPROBE)
            | flag(in_callers, Site::ENDS_IN_CALLER)
            | flag(uretprobe && always_entered, Site::ALWAYS_ENTERED);
        id
    }

    fn is_always_entered(&self, wanted: Option<&Wanted>) -> bool {
        wanted.is_some() && !self.file.options.under
    }

    fn add_exits(&mut self, choice: &Choice, sites: &Sites, wanted: Option<&Wanted>, probes: &mut Vec<Probe>) -> Shape {
        let mut shape = Shape { entry_stepped: sites.entry.point.is_stepped(), ..Shape::default() };
        let with_callees = self.file.options.callees && wanted.is_some_and(|wanted| wanted.is_counted);
        for exit in &sites.exits {
            let followed = match exit.leads_to {
                Successor::Tail(callee) => {
                    self.choices.followed(self.file, choice, callee).map(|target| (target.address, callee))
                }
                _ => None,
            };
            let (role, outcome, target) = match (exit.leads_to, followed) {
                (Successor::Return, _) => (ProbeRole::Return, Outcome::Returns, choice.address),
                (Successor::Restart, _) => (ProbeRole::Loop, Outcome::Jumps, choice.address),
                (_, Some((address, _))) => (ProbeRole::FollowedJump, Outcome::Jumps, address),
                _ => (ProbeRole::TruncatingJump, Outcome::Truncates, choice.address),
            };
            let edge = Edge { outcome, target: self.names.function(self.file.id, target), result: exit.result };
            let always_entered = self.is_always_entered(wanted);
            let site = self.site(choice, &exit.point);
            site.flags |= if always_entered { Site::ALWAYS_ENTERED } else { 0 };
            if exit.way != Some(Way::Next) {
                site.taken = edge;
            }
            if exit.way != Some(Way::Branch) {
                site.not_taken = edge;
            }
            if let Some((_, callee)) = followed.filter(|_| with_callees && exit.way != Some(Way::Next)) {
                self.start_callee(choice, &exit.point, &Target::Named(self.file.name(callee).unwrap_or_default()));
            }
            if role != ProbeRole::Loop && exit.point.node != sites.entry.point.node {
                // A call that is followed through a tail jump also passes the entry and an exit of the jump's target.
                shape.exits += if followed.is_some() { 3 } else { 1 };
                shape.stepped_exits += u32::from(exit.point.is_stepped());
            }
            probes.push(self.probe(role, &exit.point));
        }
        if with_callees {
            for (point, target) in &sites.callees.starts {
                self.start_callee(choice, point, target);
                probes.push(self.probe(ProbeRole::Callee, point));
            }
            for point in &sites.callees.ends {
                self.site(choice, point).flags |= Site::ENDS_CALLEE;
                probes.push(self.probe(ProbeRole::Callee, point));
            }
        }
        shape
    }

    fn add_exits_in_callers(
        &mut self,
        choice: &Choice,
        own: &Sites,
        exits: &[ExitPoint],
        probes: &mut Vec<Probe>,
    ) -> Shape {
        let target = self.names.function(self.file.id, choice.address);
        // A traced function that this one jumps to ends both calls, before the probe in the caller fires.
        let finds_call = !self.file.options.under && tail_callees(own).next().is_none();
        for exit in exits {
            let edge = Edge { outcome: Outcome::Returns, target, result: exit.result };
            let site = self.site(choice, &exit.point);
            (site.taken, site.not_taken) = (edge, edge);
            site.flags |= if finds_call { Site::ALWAYS_ENTERED } else { 0 };
            probes.push(self.probe(ProbeRole::Return, &exit.point));
        }
        Shape {
            entry_stepped: own.entry.point.is_stepped(),
            in_callers: true,
            exits: exits.len() as u32,
            stepped_exits: exits.iter().filter(|exit| exit.point.is_stepped()).count() as u32,
            ..Shape::default()
        }
    }

    fn start_callee(&mut self, choice: &Choice, point: &Point, target: &Target) {
        let callee = match target {
            Target::Named(name) => Place::new(Register::ZERO, self.names.callee(name)),
            Target::At(place) => *place,
        };
        let site = self.site(choice, point);
        site.callee = callee;
        site.flags |= Site::STARTS_CALLEE;
    }
}
