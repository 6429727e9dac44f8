//! Tells which container a cgroup belongs to, for `--by container`.

use std::cell::RefCell;
use std::path::Path;

use super::{Container, hierarchy, running, short};

/// The key of the processes that are in no container.
const HOST: &str = "[host]";

/// The containers that were running at the last look. Another look is taken only for a cgroup that is in none of them.
#[derive(Default)]
pub struct Membership(RefCell<Vec<Container>>);

impl Membership {
    /// `None` if the cgroup with this id has been removed.
    pub fn label(&self, id: u64) -> Option<String> {
        let (cgroup, mut known) = (hierarchy::with_id(hierarchy::widest_root()?, id)?, self.0.borrow_mut());
        let is_known = |folder: &Path| known.iter().any(|it| it.cgroup == folder);
        let innermost = cgroup.ancestors().find(|folder| is_known(folder) || hierarchy::container_id(folder).is_some());
        if !innermost.is_some_and(is_known) {
            *known = running();
        }
        // A container that has just stopped is not listed, and must not pass for the host.
        let label = |folder: &Path| {
            let listed = known.iter().find(|it| it.cgroup == folder).map(Container::label);
            listed.or_else(|| Some(short(hierarchy::container_id(folder)?).to_owned()))
        };
        cgroup.ancestors().find_map(label).or_else(|| Some(HOST.to_owned()))
    }
}
