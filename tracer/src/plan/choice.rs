//! Decides, for one file, how each function's exit is seen and which tail jumps are followed.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::body::Successor;
use super::exits::ExitPoint;
use super::file::{Callee, File};
use super::hazards::{self, Surroundings};
use super::safety::Reach;
use super::study::{self, Sites, Study};
use super::{ExitMode, Wanted, callers};

/// An untraced callee with more callers than this is not followed into: all those callers would pay for its probes.
pub const MOST_CALLERS: u32 = 32;

/// How many untraced functions in a row a call is followed through.
pub const MOST_HOPS: u32 = 4;

/// A single step costs about this many emulated probes in a virtual machine, and a uretprobe about one.
const STEP: u32 = 7;

pub struct Choice {
    pub address: u64,
    pub study: Study,
    pub verdict: Verdict,
    /// Why a uretprobe is not shown to be safe, if it would be cheaper or was asked for.
    pub risk: Option<String>,
}

pub enum Verdict {
    Sites(String),
    Uretprobe(String),
    /// These probes in the function's callers take the place of its own exits.
    InCallers(Vec<ExitPoint>),
    Skipped(String),
}

/// The wanted functions in their order, then those that are probed only because a tail jump leads to them.
pub struct Choices {
    pub all: Vec<Choice>,
    by_address: FxHashMap<u64, usize>,
}

impl Choices {
    pub fn new(file: &File, wanted: &[Wanted], surroundings: &dyn Surroundings) -> Self {
        let extents: Vec<_> = wanted.iter().map(|it| (it.function.address, it.function.size)).collect();
        let process_risk = LazyCell::new(|| hazards::of_process(file.binary, surroundings));
        let mut reach = Reach::default();
        let choose = |(wanted, study): (&Wanted, Study)| {
            let address = wanted.function.address;
            let risk = || reach.risk(file, address, &study.direct_callees).or_else(|| (*process_risk).clone());
            let (verdict, risk) = verdict(file, wanted, &study, risk);
            Choice { address, study, verdict, risk }
        };
        let all: Vec<_> = wanted.iter().zip(study::all(file, &extents, file.options.callees)).map(choose).collect();
        let mut choices =
            Self { by_address: all.iter().enumerate().map(|(index, it)| (it.address, index)).collect(), all };
        let mut displaced = choices.end_in_callers(file, wanted);
        loop {
            choices.follow_tail_jumps(file);
            if !choices.give_way(&mut displaced) {
                break;
            }
            // The helpers are found again, since their limit counts hops from a wanted function.
            choices.all.truncate(wanted.len());
            choices.by_address.retain(|_, index| *index < wanted.len());
        }
        choices
    }

    /// Moves exits into the callers where that is better. Returns the verdicts that this replaced, by index.
    fn end_in_callers(&mut self, file: &File, wanted: &[Wanted]) -> Vec<(usize, Verdict)> {
        // Only its return address shows that a call has made an unprobed tail jump, and a uretprobe would replace that.
        let may_jump =
            file.is_only_file && !self.all.iter().any(|choice| matches!(choice.verdict, Verdict::Uretprobe(_)));
        let by_sites = self.all.iter().zip(wanted).filter_map(|(choice, wanted)| {
            let is_free = file.options.exit == ExitMode::Auto && !wanted.is_parent;
            let sites =
                choice.study.sites.as_ref().ok().filter(|sites| may_jump || tail_callees(sites).next().is_none());
            Some((choice.address, sites.filter(|_| is_free && matches!(choice.verdict, Verdict::Sites(_)))?))
        });
        let chosen = callers::choose(file, &by_sites.collect::<Vec<_>>());
        let displace = |(address, exits)| {
            let index = self.by_address[&address];
            (index, std::mem::replace(&mut self.all[index].verdict, Verdict::InCallers(exits)))
        };
        chosen.into_iter().map(displace).collect()
    }

    /// A site has one frame, so an instruction can't be a caller's own exit and end its callee's call too. Gives such
    /// callees their own exits back, and returns whether there were any.
    fn give_way(&mut self, displaced: &mut Vec<(usize, Verdict)>) -> bool {
        if displaced.is_empty() {
            return false;
        }
        let mut taken = FxHashSet::default();
        for choice in &self.all {
            taken.extend(choice.study.uretprobe.map(|entry| entry.point.address()));
            let Ok(sites) = &choice.study.sites else { continue };
            taken.insert(sites.entry.point.address());
            if matches!(choice.verdict, Verdict::Sites(_)) {
                taken.extend(sites.exits.iter().map(|exit| exit.point.address()));
            }
        }
        let collides = |(index, _): &mut (usize, Verdict)| match &self.all[*index].verdict {
            Verdict::InCallers(exits) => exits.iter().any(|exit| taken.contains(&exit.point.address())),
            _ => false,
        };
        let restored: Vec<_> = displaced.extract_if(.., collides).collect();
        let has_changed = !restored.is_empty();
        for (index, verdict) in restored {
            self.all[index].verdict = verdict;
        }
        has_changed
    }

    /// The function in which a call that jumps from `from` to `callee` goes on being timed.
    pub fn followed(&self, file: &File, from: &Choice, callee: Callee) -> Option<&Choice> {
        let target = &self.all[*self.by_address.get(&file.definition(callee)?)?];
        let has_exits = !file.allocator(target.address).is_some_and(|allocator| allocator.only_frees());
        (matches!(target.verdict, Verdict::Sites(_)) && target.study.is_go == from.study.is_go && has_exits)
            .then_some(target)
    }

    fn follow_tail_jumps(&mut self, file: &File) {
        let mut pending: Vec<(usize, u32)> = (0..self.all.len()).rev().map(|index| (index, 0)).collect();
        while let Some((index, hops)) = pending.pop() {
            let (Verdict::Sites(_), Ok(sites)) = (&self.all[index].verdict, &self.all[index].study.sites) else {
                continue;
            };
            for callee in tail_callees(sites).collect::<Vec<_>>() {
                let Some(address) = file.definition(callee) else { continue };
                if let Some(&known) = self.by_address.get(&address) {
                    let target = &mut self.all[known];
                    if matches!(target.verdict, Verdict::Uretprobe(_))
                        && target.study.sites.is_ok()
                        && file.options.exit == ExitMode::Auto
                    {
                        target.verdict = Verdict::Sites(
                            "a traced function ends by jumping to it, and returns when it does".to_owned(),
                        );
                        pending.push((known, 0));
                    }
                    continue;
                }
                let stub = if let Callee::Linked { stub, .. } = callee { stub } else { None };
                if hops == MOST_HOPS || file.callers(address) + stub.map_or(0, |stub| file.callers(stub)) > MOST_CALLERS
                {
                    continue;
                }
                let size = file.binary.function_size(address);
                let study = study::one(file, address, size, false);
                let can_follow = !file.is_thunk(address) && study.sites.is_ok();
                let verdict = if can_follow { Verdict::Sites(String::new()) } else { Verdict::Skipped(String::new()) };
                self.by_address.insert(address, self.all.len());
                pending.push((self.all.len(), hops + 1));
                self.all.push(Choice { address, study, verdict, risk: None });
            }
        }
    }
}

pub fn tail_callees(sites: &Sites) -> impl Iterator<Item = Callee> {
    sites.exits.iter().filter_map(|exit| if let Successor::Tail(callee) = exit.leads_to { Some(callee) } else { None })
}

fn verdict(
    file: &File,
    wanted: &Wanted,
    study: &Study,
    risk: impl FnOnce() -> Option<String>,
) -> (Verdict, Option<String>) {
    let by_sites = |why: String| match &study.sites {
        Ok(_) => Verdict::Sites(why),
        Err(obstacle) => Verdict::Skipped(obstacle.clone()),
    };
    if file.options.exit == ExitMode::Sites {
        return (by_sites("--exit sites asks for it".to_owned()), None);
    }
    let entry = match study.uretprobe {
        Ok(entry) => entry,
        Err(why) => return (by_sites(format!("a uretprobe can't work: {why}")), None),
    };
    if wanted.is_parent || study.sites.as_ref().is_ok_and(|sites| !sites.callees.starts.is_empty()) {
        return (by_sites("--under and --callees need the function's own exits".to_owned()), None);
    }
    let price = |stepped: bool| if stepped { STEP } else { 1 };
    let sites_price = study.sites.as_ref().map_or(u32::MAX, |sites| {
        let exits = sites.exits.iter().filter(|exit| exit.point.node != sites.entry.point.node);
        let exit = exits.map(|exit| price(exit.point.is_stepped())).max().unwrap_or(0);
        price(sites.entry.point.is_stepped()) + exit + 2 * STEP * u32::from(tail_callees(sites).next().is_some())
    });
    if file.options.exit == ExitMode::Auto && sites_price <= price(entry.point.is_stepped()) + 1 {
        return (by_sites("its own exits cost no more than a uretprobe, and leave the stack alone".to_owned()), None);
    }
    match risk() {
        None => {
            (Verdict::Uretprobe("all the code that it can reach is known, and leaves the stack alone".to_owned()), None)
        }
        Some(risk) if file.options.exit == ExitMode::Uretprobe => {
            (Verdict::Uretprobe(format!("--exit uretprobe asks for it, although {risk}")), Some(risk))
        }
        Some(risk) => (by_sites(format!("a uretprobe is not shown to be safe: {risk}")), Some(risk)),
    }
}
