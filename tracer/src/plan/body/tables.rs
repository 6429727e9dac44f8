//! Reads the jump tables of indirect jumps.

use rustc_hash::{FxHashMap, FxHashSet};

use super::NodeId;
use super::ownership::Ownership;
use super::walk::{ReachedBy, UNREACHED, Walk};
use crate::internal::isa::{self, Decoded, Flow, Instruction, Origin, Switch, Use};

#[derive(Default)]
pub struct JumpTables {
    /// The jumps whose own table was found.
    pub switches: FxHashSet<NodeId>,
    /// The function takes the addresses of labels, or has tables of labels, so any other indirect jump may go to them.
    pub has_labels: bool,
    /// The targets that have been queued.
    queued: FxHashSet<u64>,
}

/// What to make of a jump table entry that points outside the function's known parts.
enum OutsideTarget {
    Case,
    /// The case is unreachable, or leads to no exit.
    Harmless,
    /// A case if the table belongs to a switch. But the table may hold function pointers instead.
    LikelyCase,
    Unproven,
    PastTheEnd,
}

impl Walk<'_> {
    /// Queues the table targets that are new. All tables are read again each time, since newly found code may bypass a
    /// bounds check, or prove that a part belongs to the function.
    pub fn read_tables(&mut self, tables: &mut JumpTables) -> Result<(), String> {
        let mut bases: Vec<u64> = self
            .references
            .iter()
            .filter_map(|&id| Some(self.body.node(id).instruction.reference()?.address))
            .collect();
        bases.sort_unstable();
        bases.dedup();

        let (mut others, mut read) = (Vec::new(), Vec::<Switch>::new());
        let mut first_jumps = FxHashMap::default();
        for id in self.indirect_jumps.clone() {
            let jump = self.jump(id);
            if jump.slot().is_some() {
                continue;
            }
            let switch = isa::switch(&jump, self.path_to(id)).filter(|it| self.part_of(it.table).is_none());
            let Some(switch) = switch else {
                others.push(id);
                continue;
            };
            if !read.contains(&switch) {
                let targets = self.cases(id, switch, next_base(&bases, switch.table))?;
                if targets.is_empty() {
                    others.push(id);
                    continue;
                }
                self.body.cases.insert(id, targets.clone());
                self.queue(tables, targets, id);
                read.push(switch);
            }
            // Jumps that the compiler has copied share their table.
            let first = *first_jumps.entry((switch.table, switch.cases)).or_insert(id);
            if let Some(cases) = self.body.cases.get(&first).filter(|_| first != id).cloned() {
                self.body.cases.insert(id, cases);
            }
            tables.switches.insert(id);
            // A computed goto can switch from one table to another.
            others.extend((!switch.is_relative && switch.cases.is_none()).then_some(id));
        }
        let is_claimed = |base| read.iter().any(|it| it.table == base && (it.is_relative || it.cases.is_some()));
        self.search_for_labels(tables, &others, &bases, is_claimed)
    }

    fn queue(&mut self, tables: &mut JumpTables, mut targets: Vec<u64>, jump: NodeId) {
        let depth = self.body.node(jump).depth;
        targets.sort_unstable();
        targets.retain(|&target| tables.queued.insert(target));
        self.pending.extend(targets.into_iter().map(|target| (target, depth, ReachedBy::Table(jump))));
    }

    /// The targets of a switch. Without a bounds check, its table ends at `end` or at the first implausible entry.
    fn cases(&mut self, jump: NodeId, switch: Switch, end: u64) -> Result<Vec<u64>, String> {
        let Switch { table, is_relative, cases } = switch;
        let origin = is_relative.then_some(table);
        let (mut targets, mut likely, mut unproven) = (Vec::new(), Vec::new(), None);
        for index in 0..cases.unwrap_or((end - table) / width(origin)) {
            let Some(target) = self.table_entry(table.wrapping_add(index * width(origin)), origin) else { break };
            if target == self.entry {
                unproven = unproven.or(cases.and(Some(target)));
                continue;
            }
            if self.part_of(target).is_none() {
                match self.classify_outside_target(jump, switch, target) {
                    OutsideTarget::Case => drop(self.add_part_at(target)?),
                    OutsideTarget::Harmless => continue,
                    OutsideTarget::LikelyCase => {
                        likely.push(target);
                        continue;
                    }
                    OutsideTarget::Unproven => {
                        unproven = unproven.or(Some(target));
                        continue;
                    }
                    OutsideTarget::PastTheEnd => break,
                }
            }
            if !self.is_sweep_boundary(target) || self.data.contains(&target) {
                break;
            }
            targets.push(target);
        }
        if targets.is_empty() && !is_relative {
            return Ok(targets);
        }
        for target in likely {
            self.add_part_at(target)?;
            targets.extend(self.is_sweep_boundary(target).then_some(target));
        }
        self.unproven_targets.extend(unproven);
        Ok(targets)
    }

    fn classify_outside_target(&self, jump: NodeId, switch: Switch, target: u64) -> OutsideTarget {
        let frames = &self.file.frames;
        let (description, is_guarded) = (frames.covering(target), switch.cases.is_some());
        let is_start = description.as_ref().is_some_and(|it| it.initial_address() == target)
            || self.file.binary.symbol_covering(target).is_some_and(|symbol| symbol.address == target);
        let fits = || frames.frame_at(target) == frames.frame_at(self.body.node(jump).instruction.address());
        let is_padding =
            || Instruction::at(self.file.binary, target).is_some_and(|it| it.is_nop() || it.flow() == Flow::Trap);
        match self.ownership(target) {
            Ownership::Own => OutsideTarget::Case,
            // LLVM points unreachable cases at the function's end, and gcc at the end of its cold part.
            _ if self.is_end_of_part(target) => OutsideTarget::Harmless,
            Ownership::Unknown if description.is_none() && is_padding() => OutsideTarget::Harmless,
            Ownership::DeadEnd if fits() => OutsideTarget::Harmless,
            Ownership::ListedNext if fits() && (is_guarded || is_start) => OutsideTarget::LikelyCase,
            Ownership::Unknown if is_guarded && (description.is_none() || fits()) => OutsideTarget::Unproven,
            _ if is_start => OutsideTarget::Harmless,
            _ => OutsideTarget::PastTheEnd,
        }
    }

    pub fn is_end_of_part(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.range.end == address) && self.part_of(address).is_none()
    }

    /// Looks for the targets of `jumps`, whose tables are unknown, by trying every address that the function takes as a
    /// table. Data that is mistaken for a table can only add an edge into the function's own code, which at worst rules
    /// out a cheaper probe.
    fn search_for_labels(
        &mut self,
        tables: &mut JumpTables,
        jumps: &[NodeId],
        bases: &[u64],
        is_claimed: impl Fn(u64) -> bool,
    ) -> Result<(), String> {
        let Some(&first) = jumps.first() else { return Ok(()) };
        let computed = jumps.iter().find(|&&id| self.origin(id) == Origin::Computed).copied();
        let own: Vec<(u64, Use)> = self.own_references().collect();
        for &base in bases.iter().filter(|&&base| !is_claimed(base)) {
            let usage = own.iter().find(|&&(address, _)| address == base).map(|&(_, usage)| usage);
            let end = next_base(bases, base);
            let mut targets = match usage {
                Some(Use::Label)
                    if self.is_sweep_boundary(base)
                        || self.indirect_jumps.len() == 1 && self.origin(first) == Origin::Pointer =>
                {
                    vec![base]
                }
                Some(Use::Label | Use::Unclear) => Vec::new(),
                _ => self.labels(base, end, None)?,
            };
            if computed.is_some() && self.reads_offsets() && usage.is_none_or(|usage| usage == Use::Data) {
                // Entries are relative to the table or, in glibc's `printf`, to a label.
                let labels = own.iter().filter(|&&(_, usage)| usage != Use::Data).map(|&(address, _)| address);
                for origin in std::iter::once(base).chain(labels) {
                    if targets.is_empty() {
                        targets = self.labels(base, end, Some(origin))?;
                    }
                }
            }
            tables.has_labels |= !targets.is_empty();
            self.queue(tables, targets, computed.unwrap_or(first));
        }
        Ok(())
    }

    /// Reads a table of pointers, or of offsets from `origin`, for as long as they lead to instructions of this
    /// function.
    fn labels(&mut self, table: u64, mut end: u64, origin: Option<u64>) -> Result<Vec<u64>, String> {
        let is_in_code = self.part_of(table).is_some();
        let mut targets = Vec::new();
        let mut at = table;
        while at.checked_add(width(origin)).is_some_and(|next| next <= end) {
            let Some(target) = self.table_entry(at, origin).filter(|&target| target != self.entry) else { break };
            at += width(origin);
            if self.is_end_of_part(target) {
                continue;
            }
            if self.part_of(target).is_none() {
                match self.ownership(target) {
                    Ownership::Own if self.add_part_at(target)?.is_some() => {}
                    Ownership::DeadEnd => continue,
                    _ => break,
                }
            }
            // A table inside the code throws the linear sweep off, so the sweep cannot validate its targets.
            let is_valid = if is_in_code {
                !(table..at).contains(&target) && self.mark(at - 1) == Some(UNREACHED)
            } else {
                self.is_sweep_boundary(target)
            };
            if !is_valid || self.data.contains(&target) {
                break;
            }
            if is_in_code && target > table {
                end = end.min(target);
            }
            targets.push(target);
        }
        Ok(targets)
    }

    fn table_entry(&self, at: u64, origin: Option<u64>) -> Option<u64> {
        let Some(origin) = origin else { return self.file.binary.pointer_at(at) };
        origin.checked_add_signed(i32::from_le_bytes(*self.file.binary.bytes_at(at)?.first_chunk()?).into())
    }
}

/// The size of a table entry: 4 bytes for an offset from `origin`, and 8 for a pointer.
fn width(origin: Option<u64>) -> u64 {
    if origin.is_some() { 4 } else { 8 }
}

/// The next address after `table` that the function takes. Other data starts there, so the table cannot go past it.
fn next_base(bases: &[u64], table: u64) -> u64 {
    bases.get(bases.partition_point(|&base| base <= table)).copied().unwrap_or(u64::MAX)
}
