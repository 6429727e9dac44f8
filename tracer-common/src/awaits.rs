//! Where a suspended future waits, read from its memory.
//!
//! A future's state byte says at which `.await` it is suspended. If that awaits another async function, the inner
//! future is at a known offset and has a state of its own. The planner unfolds these into a tree, so that one number
//! names a whole stack of awaits.

/// An index into the table of [`Await`]s. Awaits are only ever added, so an id holds through a change of plan.
pub type AwaitId = u32;

/// The size of that table.
pub const MOST_AWAITS: u32 = 1 << 17;

/// The most futures inside each other that are followed.
pub const DEEPEST_AWAIT: u32 = 24;

/// The values of a state byte, as rustc numbers them. The probes of a C++ coroutine are given the same ones.
pub mod state {
    pub const UNPOLLED: u8 = 0;
    pub const RETURNED: u8 = 1;
    pub const PANICKED: u8 = 2;
    /// Suspended at the first await. The later ones follow.
    pub const SUSPENDED: u8 = 3;
    /// For an action: the state is not known in advance, and must be read.
    pub const IN_MEMORY: u8 = u8::MAX;
}

/// A node of the tree. A root stands for a whole future, and is followed by a node for its awaits that are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Await {
    /// From the outer future's state to a pointer, if the inner future is boxed, or else [`Self::NOT_BOXED`].
    pub pointer_at: i32,
    /// From that pointer's target, or else from the outer state, to the inner future's state.
    pub state_at: i32,
    /// The inner future's awaits, for its states from `first_state` on.
    pub first_child: AwaitId,
    pub children: u16,
    pub first_state: u16,
}

impl Await {
    pub const NOT_BOXED: i32 = i32::MIN;
    /// In place of a first state: the pointer is to a `dyn Future`, and its vtable follows it.
    pub const DYNAMIC: u16 = u16::MAX;

    /// The node for the awaits of `root` that are not known, or that found no room in their call's record.
    #[inline(always)]
    pub const fn other(root: AwaitId) -> AwaitId {
        root + 1
    }

    /// Takes one step down from this node. Given the address of the outer state, it returns that of the
    /// inner one and the await that it stands for. `read` reads a word of the target. `resolve` gives the node that
    /// stands in for this one if it awaits a `dyn Future` with the poll function at that address.
    #[inline(always)]
    pub fn descend<'a>(
        &'a self,
        outer: u64,
        read: impl Fn(u64) -> Option<u64>,
        resolve: impl FnOnce(u64) -> Option<&'a Self>,
    ) -> Option<(u64, AwaitId)> {
        /// A vtable starts with the drop glue, the size and the alignment.
        const POLL_IN_VTABLE: u64 = 24;
        let pointer = outer.wrapping_add_signed(self.pointer_at.into());
        let node = match self.first_state {
            Self::DYNAMIC => resolve(read(read(pointer.wrapping_add(8))?.wrapping_add(POLL_IN_VTABLE))?)?,
            _ => self,
        };
        if node.children == 0 {
            return None;
        }
        let base = if self.pointer_at == Self::NOT_BOXED { outer } else { read(pointer)? };
        let address = base.wrapping_add_signed(node.state_at.into());
        let index = u16::from(read_state(address, read)?).wrapping_sub(node.first_state);
        (index < node.children).then(|| (address, node.first_child + u32::from(index)))
    }
}

/// A type that an await of a `dyn Future` was seen to wait for. The kernel adds it to a map as [`Self::UNRESOLVED`], and
/// user space then looks it up in the debug info.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct DynamicAwait {
    pub poll_function: u64,
    pub pid: u32,
    pub at: AwaitId,
}

impl DynamicAwait {
    pub const UNRESOLVED: AwaitId = AwaitId::MAX;
    /// The size of that map.
    pub const MOST: u32 = 4096;
}

/// Reads the aligned word around the byte, since a word that starts at it could reach into an unmapped page.
#[inline(always)]
pub fn read_state(address: u64, read: impl Fn(u64) -> Option<u64>) -> Option<u8> {
    Some((read(address & !7)? >> (address % 8 * 8)) as u8)
}
