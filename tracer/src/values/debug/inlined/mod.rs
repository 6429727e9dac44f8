//! Finds where functions were inlined. No index of the debug info lists that, so every unit is read.

mod host;
mod origin;
mod scan;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use self::host::Host;
use self::scan::{Found, UnitScan};
use super::search::RESIDENT_BYTES;
use super::{DebugInfo, DieId};
use crate::internal::binary::Binary;

/// More threads would only add to the memory in use.
const MOST_THREADS: usize = 4;

pub struct InlinedSearch<'s> {
    /// A quick test of a function's unqualified name, which must pass all that `wants` does.
    pub may_want: &'s (dyn Fn(&str) -> bool + Sync),
    /// Judges a function by its symbol or, if it has none, by its qualified name.
    pub wants: &'s (dyn Fn(&str) -> bool + Sync),
    /// With this, the instances are only counted, on one thread and until it is set.
    pub in_background: Option<&'s AtomicBool>,
}

#[derive(Debug)]
pub struct InlinedFunction {
    /// Demangled.
    pub name: String,
    /// What its frames are known by: its linkage name, or else its unqualified one.
    pub symbol: String,
    /// The source file that defines it, if the debug info says.
    pub source: Option<PathBuf>,
    /// By address.
    pub instances: Vec<Instance>,
    /// How many units could not be searched, for lack of their `.dwo` files.
    pub missing_units: usize,
}

/// One place where a function was inlined.
#[derive(Clone, Debug)]
pub struct Instance {
    pub host: Arc<Host>,
    pub die: DieId,
    /// Its code, with that of the instances inside it: sorted, and apart.
    pub ranges: Vec<Range<u64>>,
    /// The instances inside it, each before those inside that one.
    pub nested: Vec<Nested>,
    /// An optimizing gcc marks in the line table where each copy of an instance begins. Other compilers mark nothing.
    pub marks: Vec<u64>,
    /// The file and the line of the call that it stands for.
    pub call_site: Option<(PathBuf, u64)>,
    /// It lies in the function itself, or in another of its instances.
    pub is_recursive: bool,
}

#[derive(Clone, Debug)]
pub struct Nested {
    pub ranges: Vec<Range<u64>>,
    /// The line and the column of the outer instance that it belongs to.
    pub place: (u64, u64),
}

impl Instance {
    pub fn holds(&self, address: u64) -> bool {
        self.ranges.get(self.ranges.partition_point(|it| it.end <= address)).is_some_and(|it| it.contains(&address))
    }

    /// Whether the address is the instance's, and none of those inside it.
    pub fn holds_directly(&self, address: u64) -> bool {
        self.holds(address) && !self.nested.iter().flat_map(|it| &it.ranges).any(|it| it.contains(&address))
    }

    /// Where it begins, as far as that is one place.
    pub fn address(&self) -> u64 {
        self.marks.first().or(self.ranges.first().map(|range| &range.start)).copied().unwrap_or(self.host.address)
    }
}

impl InlinedSearch<'_> {
    pub fn run(&self, binary: &Binary) -> Vec<InlinedFunction> {
        let (next, missing) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || self.take_units(binary, &next, &missing);
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let mut found = std::thread::scope(|scope| {
            let helpers = (1..threads).filter(|_| self.in_background.is_none());
            let helpers: Vec<_> = helpers.flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work)).collect();
            let mut found = work();
            for helper in helpers {
                found.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            found
        });
        binary.release_pages();
        // A linker keeps one copy of an inline function, and may point the debug info of the others at it.
        found.sort_by_key(|it| it.instance.die);
        let mut describers = FxHashMap::default();
        found.retain(|Found { instance, .. }| {
            *describers.entry(instance.host.address).or_insert(instance.die.unit) == instance.die.unit
        });
        group(found, missing.into_inner())
    }

    fn take_units(&self, binary: &Binary, next: &AtomicUsize, missing: &AtomicUsize) -> Vec<Found> {
        let Some(info) = DebugInfo::without_locations(binary) else { return Vec::new() };
        let (mut scan, mut resident) = (UnitScan::new(self, &info), 0);
        let is_stopped = || self.in_background.is_some_and(|stop| stop.load(Ordering::Relaxed));
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indexes.take_while(|index| info.own.contains(index) && !is_stopped()) {
            let Some(unit) = info.passing_unit(index) else { continue };
            missing.fetch_add(unit.is_skeleton().into(), Ordering::Relaxed);
            scan.read(&unit);
            resident += unit.reader().header.unit_length();
            if resident > RESIDENT_BYTES {
                binary.release_pages();
                resident = 0;
            }
        }
        scan.found
    }
}

/// Instances are of one function if they have its name and its source file. Static functions of two files can share a
/// name, and a header can be reached by two paths.
fn group(found: Vec<Found>, missing_units: usize) -> Vec<InlinedFunction> {
    let mut functions = BTreeMap::new();
    for Found { origin, source, instance } in found {
        let key = (origin.name.clone(), source.as_ref().and_then(|path| Some(path.file_name()?.to_owned())));
        let (name, symbol) = (origin.name.clone(), origin.symbol.clone());
        let new = InlinedFunction { name, symbol, source, instances: Vec::new(), missing_units };
        functions.entry(key).or_insert(new).instances.push(instance);
    }
    functions.values_mut().for_each(|function| function.instances.sort_by_key(Instance::address));
    functions.into_values().collect()
}
