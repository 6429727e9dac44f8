//! Reads the wanted instances of one unit at a time.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, UnitOffset};
use rustc_hash::FxHashMap;

use super::host::{self, Host, Row};
use super::origin::{Origin, Position};
use super::{InlinedSearch, Instance, Nested};
use crate::internal::binary::source_path;
use crate::internal::values::debug::unit::Entry;
use crate::internal::values::debug::{Compiler, DebugInfo, Die, Unit};

/// How far before the code of its instance a mark may be.
const MARK_REACH: u64 = 64;

pub struct Found {
    pub origin: Arc<Origin>,
    pub source: Option<PathBuf>,
    pub instance: Instance,
}

pub struct UnitScan<'s, 'a> {
    search: &'s InlinedSearch<'s>,
    info: &'s Rc<DebugInfo<'a>>,
    /// The answers of [`InlinedSearch::wants`], since most inline functions are in many units.
    wanted: FxHashMap<String, bool>,
    pub found: Vec<Found>,
}

/// An instance of any function, in a list of its host's that has each before those inside it.
struct Inlining {
    offset: UnitOffset,
    parent: Option<usize>,
    /// `None` unless its name passes the quick test.
    origin: Option<Arc<Origin>>,
}

impl<'s, 'a> UnitScan<'s, 'a> {
    pub fn new(search: &'s InlinedSearch<'s>, info: &'s Rc<DebugInfo<'a>>) -> Self {
        Self { search, info, wanted: FxHashMap::default(), found: Vec::new() }
    }

    pub fn read(&mut self, unit: &Rc<Unit<'a>>) {
        let mut origins = FxHashMap::default();
        let is_instance = |tag| tag == gimli::DW_TAG_inlined_subroutine;
        let has_wanted = |entry: &Entry<'a>| {
            let origin = origin_key(entry).map(|key| origins.entry(key).or_insert_with(|| self.origin(unit, entry)));
            origin.is_some_and(|origin| origin.as_ref().is_some_and(|origin| origin.is_wanted))
        };
        if unit.find(is_instance, has_wanted).is_empty() {
            return;
        }
        let (mut hosts, mut open) = (Vec::<(UnitOffset, Vec<Inlining>)>::new(), Vec::new());
        let visit = |entry: &Entry<'a>, _| {
            let place = match (entry.tag, open.last()) {
                _ if entry.is_null() => {
                    open.pop_if(|(depth, ..)| *depth + 1 == entry.depth);
                    return;
                }
                (gimli::DW_TAG_subprogram, _) => {
                    hosts.push((entry.offset, Vec::new()));
                    (entry.depth, hosts.len() - 1, None)
                }
                (_, Some(&(_, host, parent))) => {
                    let (_, inlinings): &mut (_, Vec<_>) = &mut hosts[host];
                    let origin = origin_key(entry).and_then(|key| origins.get(&key).cloned()?);
                    inlinings.push(Inlining { offset: entry.offset, parent, origin });
                    (entry.depth, host, Some(inlinings.len() - 1))
                }
                (_, None) => return,
            };
            open.extend(entry.has_children.then_some(place));
        };
        unit.walk(|tag| is_instance(tag) || tag == gimli::DW_TAG_subprogram, visit);
        let rows = OnceCell::new();
        for (offset, inlinings) in hosts {
            if inlinings.iter().any(|it| it.origin.as_ref().is_some_and(|origin| origin.is_wanted)) {
                let rows =
                    if self.search.in_background.is_some() { &[][..] } else { rows.get_or_init(|| host::rows(unit)) };
                Die::at(self.info, unit.clone(), offset).and_then(|die| self.read_host(&die, &inlinings, rows));
            }
        }
    }

    fn origin(&mut self, unit: &Rc<Unit<'a>>, entry: &Entry<'a>) -> Option<Arc<Origin>> {
        let die = Die { info: self.info.clone(), unit: unit.clone(), entry: entry.clone() };
        let wants = |text: &str| *self.wanted.entry(text.to_owned()).or_insert_with(|| (self.search.wants)(text));
        (self.search.may_want)(die.name()?).then(|| Origin::read(&die, wants).map(Arc::new))?
    }

    fn read_host(&mut self, die: &Die<'a>, inlinings: &[Inlining], rows: &[Row]) -> Option<()> {
        // What the linker has discarded is at an offset from 0, which may be taken for an address.
        let first = die.unit.reader().die_ranges(&die.entry).ok()?.next().ok()??;
        self.info.binary.code_offset(first.begin).filter(|_| first.begin > 1)?;
        let within = |range: Range<u64>| {
            let from = |address| rows.partition_point(|row| row.address < address);
            &rows[from(range.start)..from(range.end)]
        };
        let rows = merged(die.ranges().map(|it| it.begin..it.end).collect()).into_iter().flat_map(within);
        let host = Arc::new(Host { address: first.begin, rows: rows.copied().collect() });
        let own = Origin::read(die, |_| false);
        let reader = HostReader { die, host, own, inlinings };
        let mut all: Vec<Found> = (0..inlinings.len()).filter_map(|at| reader.instance(at)).collect();
        if die.compiler() == Compiler::Gcc {
            reader.share_out_marks(&mut all);
        }
        let is_real = |it: &Found| !it.instance.is_recursive || !is_split_part(it);
        self.found.extend(all.into_iter().filter(|it| it.origin.is_wanted && is_real(it)));
        Some(())
    }
}

struct HostReader<'r, 'a> {
    die: &'r Die<'a>,
    host: Arc<Host>,
    own: Option<Origin>,
    inlinings: &'r [Inlining],
}

impl<'a> HostReader<'_, 'a> {
    fn die_at(&self, offset: UnitOffset) -> Option<Die<'a>> {
        Die::at(&self.die.info, self.die.unit.clone(), offset)
    }

    fn instance(&self, at: usize) -> Option<Found> {
        let Inlining { offset, parent, origin } = &self.inlinings[at];
        let (origin, die) = (origin.clone()?, self.die_at(*offset)?);
        let code = |die: &Die| die.ranges().map(|it| it.begin..it.end).collect::<Vec<_>>();
        let (mut nested, mut place) = (Vec::new(), (0, 0));
        for inner in self.inlinings[at + 1..].iter().take_while(|it| it.parent.is_some_and(|parent| parent >= at)) {
            let inner_die = self.die_at(inner.offset)?;
            if inner.parent == Some(at) {
                place = [gimli::DW_AT_call_line, gimli::DW_AT_call_column]
                    .map(|it| inner_die.number(it).unwrap_or(0))
                    .into();
            }
            nested.push(Nested { ranges: code(&inner_die), place });
        }
        let outer = std::iter::successors(*parent, |&at| self.inlinings[at].parent);
        let mut outer = outer.filter_map(|at| self.inlinings[at].origin.as_deref()).chain(&self.own);
        let file = |index| source_path(die.unit.reader(), index);
        let instance = Instance {
            host: self.host.clone(),
            die: die.id(),
            ranges: merged(code(&die).into_iter().chain(nested.iter().flat_map(|it| it.ranges.clone())).collect()),
            nested,
            marks: Vec::new(),
            call_site: die.number(gimli::DW_AT_call_file).and_then(file).zip(die.number(gimli::DW_AT_call_line)),
            is_recursive: outer.any(|it| it.name == origin.name && it.definition == origin.definition),
        };
        Some(Found { source: origin.definition.as_ref().map(|it| it.file.clone()), origin, instance })
    }

    /// gcc's mark is a statement at the function's name. It does not say of which instance, or of which of a
    /// template's functions.
    fn share_out_marks(&self, all: &mut Vec<Found>) {
        let mut positions = Vec::<Position>::new();
        for position in all.iter().filter_map(|it| it.origin.definition.as_ref()) {
            positions.extend((!positions.contains(position)).then(|| position.clone()));
        }
        for position in
            positions.iter().filter(|&it| self.own.as_ref().and_then(|own| own.definition.as_ref()) != Some(it))
        {
            let is_there = |row: &Row| {
                (u64::from(row.line), u64::from(row.column)) == (position.line, position.column)
                    && source_path(self.die.unit.reader(), row.file.into())
                        .is_some_and(|path| path.file_name() == position.file.file_name())
            };
            let kin: Vec<usize> =
                (0..all.len()).filter(|&at| all[at].origin.definition.as_ref() == Some(position)).collect();
            let mut marks: Vec<u64> =
                self.host.rows.iter().filter(|row| row.is_statement && is_there(row)).map(|row| row.address).collect();
            // In a function that a macro defines, every statement is at one place.
            let is_own = |row: &&Row| kin.iter().any(|&at| all[at].instance.holds_directly(row.address));
            if marks.len() > kin.len() && self.host.rows.iter().filter(is_own).all(is_there) {
                continue;
            }
            for &at in &kin {
                let entry = self.die_at(all[at].instance.die.offset).and_then(|die| entry_address(&die));
                let own = marks.iter().position(|&mark| Some(mark) == entry);
                all[at].instance.marks.extend(own.map(|own| marks.remove(own)));
            }
            for mark in marks {
                let distance = |&at: &usize| {
                    let ahead = all[at].instance.ranges.iter().find(|range| range.end > mark)?;
                    Some((ahead.start.saturating_sub(mark), at)).filter(|it| it.0 < MARK_REACH)
                };
                match kin.iter().filter_map(distance).min() {
                    Some((_, at)) => all[at].instance.marks.push(mark),
                    None => all.push(copy_without_code(&all[kin[0]], mark)),
                }
            }
        }
    }
}

/// An instance of which only a mark is left, so that its row can say that it is not timed.
fn copy_without_code(Found { origin, source, instance }: &Found, mark: u64) -> Found {
    let (host, die) = (instance.host.clone(), instance.die);
    let (ranges, nested, marks) = (Vec::new(), Vec::new(), vec![mark]);
    let instance = Instance { host, die, ranges, nested, marks, call_site: None, is_recursive: false };
    Found { origin: origin.clone(), source: source.clone(), instance }
}

/// gcc can split a function's rest from its head, and inline it again. No call in the source stands for that.
fn is_split_part(Found { origin, instance, .. }: &Found) -> bool {
    let defined = origin.definition.as_ref().map(|it| it.line);
    instance.call_site.as_ref().is_none_or(|&(_, line)| Some(line) == defined)
}

fn entry_address(die: &Die) -> Option<u64> {
    die.unit.reader().attr_address(die.value(gimli::DW_AT_entry_pc).or(die.value(gimli::DW_AT_low_pc))?).ok()?
}

/// Tells apart the functions that a unit's instances refer to.
fn origin_key(entry: &Entry) -> Option<(u8, usize)> {
    match entry.attr_value(gimli::DW_AT_abstract_origin)? {
        AttributeValue::UnitRef(offset) => Some((0, offset.0)),
        AttributeValue::DebugInfoRef(offset) => Some((1, offset.0)),
        AttributeValue::DebugInfoRefSup(offset) => Some((2, offset.0)),
        _ => None,
    }
}

fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
    ranges
}
