//! What the task iterator tells of each thread of a process, whether or not it is traced.

use crate::events::StackDetail;

/// Byte offsets in the running kernel's `task_struct`, and then in its `pid`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct TaskLayout {
    pub state: u64,
    pub on_cpu: u64,
    pub switches: [u64; 2],
    pub name: u64,
    pub ids: u64,
    pub level: u64,
    pub numbers: u64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ThreadRecord {
    /// The thread's id in funclat's pid namespace, and in its own.
    pub tid: u32,
    pub inner_tid: u32,
    /// The kernel's `TASK_` bits.
    pub state: u32,
    /// While this is not 0, the registers are stale and the stack is changing.
    pub on_cpu: u32,
    /// How often it has left a CPU.
    pub switches: u64,
    /// The address of its `task_struct`.
    pub task: u64,
    pub name: [u8; 16],
    pub detail: StackDetail,
}

impl ThreadRecord {
    /// Whether the thread has not run at all between this record and a `later` one.
    pub fn has_rested_until(&self, later: &Self) -> bool {
        self.on_cpu == 0 && later.on_cpu == 0 && self.switches == later.switches
    }
}
