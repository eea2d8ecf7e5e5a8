//! What differs between the modes.

use crate::sampler::SharedStacks;
use magnus::{Error, RArray, Ruby, Value};
use vernier_rs_core::Nanos;
use vernier_rs_core::profile::Recording;

/// Gathers a mode's samples. Ruby code may run in any method that can fail, and other threads with
/// it, which may call the same source.
pub trait Source: Send {
    /// Begins or resumes, unless it is recording. Returns when. With `threads`, it records only those
    /// and the ones that they start.
    fn record(&self, ruby: &Ruby, threads: Option<RArray>) -> Result<Nanos, Error>;

    /// Whether it is recording this thread now.
    fn covers(&self, _thread: Value) -> bool {
        false
    }

    /// Stops taking samples, at once. Returns when.
    fn pause(&self, ruby: &Ruby) -> Nanos;

    /// Makes all that has happened so far readable, and goes on as before. Returns when.
    fn cut(&self, _ruby: &Ruby) -> Nanos {
        vernier_rs_core::os::now()
    }

    /// Goes on with an empty table, if the mode can. Returns when, and a stopped source with all that came before.
    fn split(&self, _ruby: &Ruby, _stacks: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        None
    }

    /// Frees the stacks that no later reading needs, if the mode can't be split.
    fn shed(&self) {}

    /// Records the caller's stack, if the mode does that.
    fn sample(&self, _ruby: &Ruby) {}

    /// What has been gathered. After the last reading the source holds nothing.
    fn read(&self, ruby: &Ruby, is_last: bool) -> Result<Recording, Error>;
}
