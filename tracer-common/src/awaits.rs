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

    /// The node for the awaits of `root` that are not known, or that found no room in their call's record.
    #[inline(always)]
    pub const fn other(root: AwaitId) -> AwaitId {
        root + 1
    }

    /// Given the address of the outer state, returns that of the inner one and the await that it stands for. `read`
    /// reads a word of the target.
    #[inline(always)]
    pub fn descend(&self, outer: u64, read: impl Fn(u64) -> Option<u64>) -> Option<(u64, AwaitId)> {
        if self.children == 0 {
            return None;
        }
        let is_boxed = self.pointer_at != Self::NOT_BOXED;
        let base = if is_boxed { read(outer.wrapping_add_signed(self.pointer_at.into()))? } else { outer };
        let address = base.wrapping_add_signed(self.state_at.into());
        let index = u16::from(read_state(address, read)?).wrapping_sub(self.first_state);
        (index < self.children).then(|| (address, self.first_child + u32::from(index)))
    }
}

/// Reads the aligned word around the byte, since a word that starts at it could reach into an unmapped page.
#[inline(always)]
pub fn read_state(address: u64, read: impl Fn(u64) -> Option<u64>) -> Option<u8> {
    Some((read(address & !7)? >> (address % 8 * 8)) as u8)
}
