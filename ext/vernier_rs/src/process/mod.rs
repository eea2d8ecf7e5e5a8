//! What concerns the whole process: the GC's view of the sampler and the heap trackers, forks, and
//! the ways out that skip `at_exit`.

mod fork;
mod root;
pub mod wrappers;

pub use fork::{fork_count, is_intermediate, seconds_since_fork};
pub use root::{PinnedStacks, Root};

/// Call once, when the class of [`Root`] is defined.
pub fn watch(ruby: &magnus::Ruby) {
    ruby.gc_register_mark_object(ruby.obj_wrap(Root::INSTANCE));
    fork::add_handlers();
}
