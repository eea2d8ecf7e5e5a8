//! The source of a recorder's samples, which is what differs between the modes.

use crate::process::PinnedStacks;
use crate::vm::thread::RubyThread;
use magnus::gc::Marker;
use magnus::{Error, Ruby};
use vernier_rs_core::record::Recording;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, os};

/// Gathers a mode's samples.
///
/// A method that says so runs Ruby code. Other threads and traps may then run too, and call the
/// same source. Every other method is one step, which the recorder can pair with a change of its
/// state.
pub trait Source {
    /// Does what must come before [`Self::start`]. Runs Ruby code.
    fn prepare_start(&self, _ruby: &Ruby) -> Result<(), Error> {
        Ok(())
    }

    /// Begins or resumes. Returns when.
    fn start(&self, ruby: &Ruby, stacks: SharedStacks) -> Result<Nanos, Error>;

    /// Takes on the threads that the source hasn't met yet. Runs Ruby code.
    fn adopt_threads(&self, _ruby: &Ruby) -> Result<(), Error> {
        Ok(())
    }

    /// Stops taking samples. Returns when.
    fn pause(&self, ruby: &Ruby) -> Nanos;

    /// Forgets a failure that has been reported, and that would mark every later reading too.
    fn forget_failure(&self) {}

    /// Makes all that has happened so far readable, and goes on as before. Returns when.
    fn checkpoint(&self, _ruby: &Ruby, _stacks: SharedStacks) -> Nanos {
        os::now()
    }

    /// Starts afresh with these empty stacks. Returns the time, and a paused source with all the
    /// earlier data. None if the mode's data can't be split by time.
    fn rotate(&self, ruby: &Ruby, stacks: SharedStacks) -> Option<(Nanos, Box<dyn Source>)>;

    /// Frees the stacks that no later reading needs. For a mode that can't [`Self::rotate`].
    fn prune_stacks(&self) {}

    /// Records the caller's stack, if the mode does that.
    fn sample(&self, _ruby: &Ruby, _stacks: &SharedStacks) {}

    /// What has been gathered. After the last reading the source holds nothing. Runs Ruby code.
    fn read(&self, ruby: &Ruby, stacks: &PinnedStacks, is_last: bool) -> Result<Recording, Error>;

    /// Whether the thread belongs in the profile.
    fn includes(&self, _thread: RubyThread) -> bool {
        true
    }

    /// Adds the thread to the profile from now on.
    fn include(&self, _thread: RubyThread) {}

    fn mark(&self, _marker: &Marker) {}
}
