//! What the writer and the reader must agree on.

use crate::Nanos;
use crate::profile::Profile;

/// The version of what is under the `vernierRs` keys. Every earlier one must stay readable. The
/// second added heap snapshots, and any other profile is still written as the first.
pub const FORMAT_VERSION: u64 = 2;

/// The key of a counter's process id.
pub const COUNTER_PROCESS: &str = "vernierRsProcessId";

pub fn milliseconds(profile: &Profile, time: Nanos) -> f64 {
    time.wrapping_sub(profile.meta.started_at) as i64 as f64 / 1e6
}
