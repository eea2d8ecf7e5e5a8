//! Questions asked of a finished profile.

mod classes;
mod top;

pub use classes::{ClassTotal, by_class};
pub use top::{MethodWeight, top};

use crate::profile::{Profile, State};

/// The weight of all threads in each state, in the order of [`State::ALL`].
pub fn weight_by_state(profile: &Profile) -> [u64; State::ALL.len()] {
    let mut weights = [0; State::ALL.len()];
    for sample in profile.threads.iter().flat_map(|thread| &thread.samples) {
        weights[sample.state as usize] += sample.weight;
    }
    weights
}
