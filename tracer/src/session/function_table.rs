//! Translates the numbers by which the kernel knows functions into those of the recording.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::internal::binary::Binary;
use crate::internal::plan::Plan;
use crate::internal::recording::{CallKind, DetailedUpdate, Exit, FunctionDetails, FunctionId};

#[derive(Clone, Copy)]
pub struct TracedFunction {
    pub id: FunctionId,
    /// Which argument registers can be read at its entry probe.
    pub arguments: [bool; 6],
    pub exit: Exit,
    ends_in_callers: bool,
    is_dropped: bool,
}

#[derive(Default)]
pub struct FunctionTable {
    by_number: FxHashMap<u32, TracedFunction>,
    /// The kernel's numbers of a heap profile's allocators, which the recording does not list as functions.
    pub allocators: FxHashSet<u32>,
    announced: FunctionId,
    announced_skips: Vec<String>,
    /// The plain functions of the first plan that are still traced, by their file's identity and their offset in it.
    by_code: FxHashMap<((u64, u64), u64), FunctionId>,
    has_go: bool,
    files: FxHashSet<(u64, u64)>,
}

impl FunctionTable {
    /// Finds dropped functions too, since their last calls arrive after the drop.
    pub fn get(&self, number: u32) -> Option<&TracedFunction> {
        self.by_number.get(&number)
    }

    /// The function whose code this is, if it has been traced from the start.
    pub fn at(&self, binary: &Binary, address: u64) -> Option<FunctionId> {
        self.files.get(&binary.identity())?;
        let start = binary.symbol_covering(address).map(|symbol| symbol.address);
        let offset = binary.code_offset(start.or_else(|| Some(binary.frame_range(address)?.start))?)?;
        self.by_code.get(&(binary.identity(), offset)).copied()
    }

    /// Whether any of those functions is in a Go program.
    pub fn has_go(&self) -> bool {
        self.has_go
    }

    pub fn number_of(&self, id: FunctionId) -> Option<u32> {
        self.by_number.iter().find(|(_, traced)| traced.id == id && !traced.is_dropped).map(|(&number, _)| number)
    }

    /// Records in `update` how a plan differs from the previous one. Returns the numbers of the functions whose open
    /// calls will see no exit.
    pub fn follow(&mut self, plan: &Plan, update: &mut DetailedUpdate) -> Vec<u32> {
        let mut cut_off: FxHashMap<u32, TracedFunction> = self.by_number.clone();
        cut_off.retain(|_, traced| !traced.is_dropped);
        let (mut changed, is_first) = (Vec::new(), self.announced == 0);
        for planned in &plan.functions {
            if planned.allocator.is_some() {
                self.allocators.insert(planned.id);
                continue;
            }
            let (before, exit) = (cut_off.remove(&planned.id), planned.function.exit);
            let ends_in_callers = planned.ends_in_callers();
            changed.extend(
                before.filter(|it| (it.exit, it.ends_in_callers) != (exit, ends_in_callers)).map(|_| planned.id),
            );
            let id = before.map_or(self.announced, |before| before.id);
            if before.is_none() {
                self.announced += 1;
                update.functions.push(planned.function.clone());
                if planned.details != FunctionDetails::default() {
                    update.details.functions.insert(id, planned.details.clone());
                }
            }
            if let Some(binary) = planned.binary().filter(|_| is_first && planned.details.kind == CallKind::Function) {
                self.by_code.insert((binary.identity(), planned.function.offset), id);
                self.has_go |= self.files.insert(binary.identity()) && binary.is_go();
            }
            self.by_number.insert(
                planned.id,
                TracedFunction { id, arguments: planned.arguments, exit, ends_in_callers, is_dropped: false },
            );
        }
        for (&number, &traced) in &cut_off {
            self.by_number.insert(number, TracedFunction { is_dropped: true, ..traced });
            self.by_code.retain(|_, id| *id != traced.id);
            update.dropped.push(traced.id);
        }
        let is_new = |name: &String| self.announced_skips.binary_search(name).is_err();
        update.skipped.extend(plan.skipped.iter().filter(|skipped| is_new(&skipped.name)).cloned());
        self.announced_skips.extend(update.skipped.iter().map(|skipped| skipped.name.clone()));
        self.announced_skips.sort_unstable();
        changed.into_iter().chain(cut_off.into_keys()).collect()
    }
}
