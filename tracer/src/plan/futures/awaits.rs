//! The tree of awaits that the kernel reads futures by, with the source line of each. See [`tracer_common::awaits`].

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_common::awaits::{Await, AwaitId, DEEPEST_AWAIT, DynamicAwait, MOST_AWAITS, state};

use crate::internal::binary::Binary;
use crate::internal::plan::{FileId, file_id};
use crate::internal::recording::{AwaitPath, AwaitSite, Frame, FrameKind, source_position};
use crate::internal::values::{DieId, FutureLayout, Resolver, Scope};

/// The most nodes below one root. A tree is filled level by level, so only its deepest awaits are left out.
const MOST_BELOW_ROOT: usize = 2048;

/// Keeps room for the roots of later rows.
const ROOM_FOR_TREES: usize = MOST_AWAITS as usize / 2;

#[derive(Clone, Default)]
pub struct AwaitTable {
    pub nodes: Vec<Await>,
    labels: Vec<Label>,
    /// By row, and by the type or else the code that the awaits were read from.
    roots: FxHashMap<(u32, Result<DieId, u64>), AwaitId>,
    /// For each await of a `dyn Future`, by poll function: in a file, and in a process.
    stand_ins: FxHashMap<(AwaitId, Option<(FileId, u64)>), AwaitId>,
    resolved: FxHashMap<DynamicAwait, AwaitId>,
}

#[derive(Clone)]
struct Label {
    row: u32,
    /// `None` for a root.
    parent: Option<AwaitId>,
    /// The async function that awaits, with its line.
    frame: Arc<Frame>,
    site: Arc<AwaitSite>,
}

/// A source file's path, and a line of it.
pub type SourceLine = (String, u32);

/// The awaits of a future that has no type in the debug info.
pub struct BareAwaits {
    pub state_at: i32,
    pub first_state: u16,
    /// For each state from the first on: its number, and its file and line and what it awaits where those are known.
    pub awaits: Vec<(u32, Option<SourceLine>, Option<String>)>,
}

/// The row that a tree is for.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub row: u32,
    pub name: &'a str,
    pub object: &'a str,
}

impl Owner<'_> {
    fn label(
        &self,
        parent: Option<AwaitId>,
        function: &str,
        number: u32,
        position: Option<&(String, u32)>,
        on: Option<&str>,
    ) -> Label {
        let at =
            position.map_or_else(|| format!("await #{number}"), |(file, line)| source_position(file, (*line).into()));
        let frame = Frame {
            name: function.to_owned(),
            symbol: None,
            object: Some(self.object.to_owned()),
            source_file: position.map(|(file, _)| file.clone()),
            line: position.map(|&(_, line)| line),
            kind: FrameKind::User,
        };
        Label { row: self.row, parent, frame: frame.into(), site: AwaitSite { at, on: on.map(str::to_owned) }.into() }
    }
}

impl AwaitTable {
    fn add(&mut self, label: Label) -> AwaitId {
        self.nodes.push(Await { pointer_at: Await::NOT_BOXED, ..Await::default() });
        self.labels.push(label);
        self.nodes.len() as AwaitId - 1
    }

    fn add_root(&mut self, owner: Owner) -> AwaitId {
        let root = self.add(owner.label(None, owner.name, 0, None, None));
        let site = AwaitSite { at: AwaitSite::OTHER.to_owned(), on: None }.into();
        self.add(Label { site, ..owner.label(Some(root), owner.name, 0, None, None) });
        root
    }

    /// The root for futures whose awaits are known from the code at `address` alone.
    pub(super) fn of_code(&mut self, owner: Owner, address: u64, read: impl FnOnce() -> BareAwaits) -> AwaitId {
        if let Some(&root) = self.roots.get(&(owner.row, Err(address))) {
            return root;
        }
        let (root, BareAwaits { state_at, first_state, awaits }) = (self.add_root(owner), read());
        self.roots.insert((owner.row, Err(address)), root);
        if self.nodes.len() < ROOM_FOR_TREES {
            let (first_child, children) = (self.nodes.len() as AwaitId, awaits.len() as u16);
            self.nodes[root as usize] =
                Await { pointer_at: Await::NOT_BOXED, state_at, first_child, children, first_state };
            for (number, position, on) in awaits {
                self.add(owner.label(Some(root), owner.name, number, position.as_ref(), on.as_deref()));
            }
        }
        root
    }

    /// The root for futures of this type. `None` if its layout is not one of rustc's.
    pub(super) fn of_type(&mut self, owner: Owner, resolver: &Resolver, of: DieId) -> Option<AwaitId> {
        if let Some(&root) = self.roots.get(&(owner.row, Ok(of))) {
            return Some(root);
        }
        let (layout, root) = (resolver.future_layout(of)?, self.add_root(owner));
        self.roots.insert((owner.row, Ok(of)), root);
        self.unfold(owner, resolver, (root, root), FutureLayout { function: owner.name.to_owned(), ..layout }, 0);
        Some(root)
    }

    /// The node that stands in for an await of a `dyn Future` whose poll function is at this address of `binary`. If
    /// that is no async function that the debug info describes, it has no children.
    pub fn of_dynamic(&mut self, seen: DynamicAwait, poll: Option<(&Binary, u64)>) -> Option<AwaitId> {
        let key = (seen.at, poll.map(|(binary, address)| (file_id(binary), address)));
        let known = self.stand_ins.get(&key).copied();
        let id = known.or_else(|| {
            let label = self.labels.get(seen.at as usize).filter(|_| self.nodes.len() < ROOM_FOR_TREES)?.clone();
            let (row, id) = (label.row, self.add(label));
            if let Some((binary, address)) = poll {
                let resolver = Resolver::new(binary);
                let layout = resolver.future_of(&Scope::Function { address }).and_then(|of| resolver.future_layout(of));
                let owner = Owner { row, name: "", object: binary.name() };
                if let Some(mut layout) = layout {
                    // `#[async_trait]` makes a block of a method's body.
                    layout.function = layout.function.replace("::{async block}", "");
                    let state_at = layout.state_offset as i32;
                    self.unfold(owner, &resolver, (id, seen.at), layout, state_at);
                }
            }
            Some(id)
        })?;
        self.stand_ins.insert(key, id);
        self.resolved.insert(seen, id);
        Some(id)
    }

    /// Adds the awaits of a future and all below them. They become the children of `top`, and are labelled as lying
    /// below `above`.
    fn unfold(
        &mut self,
        owner: Owner,
        resolver: &Resolver,
        (top, above): (AwaitId, AwaitId),
        own: FutureLayout,
        state_at: i32,
    ) {
        let mut layouts = FxHashMap::<DieId, Option<Rc<FutureLayout>>>::default();
        let mut layout_of = |of| layouts.entry(of).or_insert_with(|| resolver.future_layout(of).map(Rc::new)).clone();
        let mut pending = VecDeque::from([(top, Rc::new(own), Await::NOT_BOXED, state_at, 1)]);
        while let Some((parent, layout, pointer_at, state_at, depth)) = pending.pop_front() {
            let (first_child, children) = (self.nodes.len() as AwaitId, layout.awaits.len());
            if self.nodes.len() + children > (top as usize + MOST_BELOW_ROOT).min(ROOM_FOR_TREES) {
                break;
            }
            let first_state = state::SUSPENDED.into();
            self.nodes[parent as usize] =
                Await { pointer_at, state_at, first_child, children: children as u16, first_state };
            let (function, parent) = (&layout.function, if parent == top { above } else { parent });
            let from_state = |offset: u64| offset.wrapping_sub(layout.state_offset) as i32;
            for (number, point) in (1..).zip(&layout.awaits) {
                let id =
                    self.add(owner.label(Some(parent), function, number, point.position.as_ref(), point.on.as_deref()));
                if let Some(at) = point.dynamic {
                    self.nodes[id as usize] =
                        Await { pointer_at: from_state(at), first_state: Await::DYNAMIC, ..Await::default() };
                }
                let inner = point.inner.as_ref().filter(|_| depth < DEEPEST_AWAIT);
                let Some((inner, its)) = inner.and_then(|inner| Some((inner, layout_of(inner.of)?))) else { continue };
                let state = inner.offset.wrapping_add(its.state_offset);
                let (pointer_at, state_at) =
                    inner.pointer.map_or((Await::NOT_BOXED, from_state(state)), |at| (from_state(at), state as i32));
                pending.push_back((id, its, pointer_at, state_at, depth + 1));
            }
        }
    }

    /// The number of the row that a node belongs to.
    pub fn row(&self, id: AwaitId) -> Option<u32> {
        Some(self.labels.get(id as usize)?.row)
    }

    /// From the row's own await down to this one. Empty for a root.
    fn ancestry(&self, id: AwaitId) -> Vec<&Label> {
        let labels =
            std::iter::successors(self.labels.get(id as usize), |label| self.labels.get(label.parent? as usize));
        let mut labels: Vec<_> = labels.filter(|label| label.parent.is_some()).collect();
        labels.reverse();
        labels
    }

    pub(crate) fn path(&self, id: AwaitId) -> AwaitPath {
        self.ancestry(id).into_iter().map(|label| Arc::clone(&label.site)).collect()
    }

    /// The stack of a call that is suspended there: a frame for each async function, then one for what the last awaits.
    pub fn stack(&self, id: AwaitId) -> Vec<Frame> {
        let labels = self.ancestry(id);
        let mut frames: Vec<_> = labels.iter().map(|label| Frame::clone(&label.frame)).collect();
        frames.extend(labels.last().map(|last| last.site.frame()));
        frames
    }

    /// Reads at which await a future is suspended, as the kernel does.
    pub fn locate(&self, root: AwaitId, pid: u32, address: u64, read: impl Fn(u64) -> Option<u64> + Copy) -> AwaitId {
        let descend = |&(address, at): &(u64, AwaitId)| {
            let resolve =
                |poll_function| self.nodes.get(*self.resolved.get(&DynamicAwait { poll_function, pid, at })? as usize);
            self.nodes.get(at as usize)?.descend(address, read, resolve)
        };
        let last = std::iter::successors(Some((address, root)), descend).skip(1).take(DEEPEST_AWAIT as usize).last();
        last.map_or(Await::other(root), |(_, id)| id)
    }
}
