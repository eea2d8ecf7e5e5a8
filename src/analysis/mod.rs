//! Questions asked of a finished profile.
//!
//! Each starts from a [`Selection`]: the samples or the objects that pass a [`Filter`], in real
//! units.

mod attribution;
mod blame;
mod boot;
mod branches;
mod breakdown;
mod call_tree;
mod classes;
mod deadlock;
mod diff;
pub mod digest;
mod filter;
mod hold_ups;
mod holders;
mod idle;
mod inverted;
pub mod native_sites;
pub mod notifications;
pub mod one_trace;
mod overlap;
mod place;
mod ranking;
pub mod requests;
mod selection;
mod span_index;
mod wait_kind;
mod waits;
mod warm_up;

pub use crate::profile::WaitKind;
pub use attribution::Attribution;
pub use blame::{Blame, BlamedPart, Holder, blame_each_wait, gvl_blame};
pub use boot::{BootPart, Loads};
pub use branches::{Branch, callees, callers};
pub use breakdown::{Breakdown, breakdown, throttling};
pub use call_tree::{CallNode, CallTree};
pub use classes::{ClassTotal, by_class};
pub use deadlock::{Deadlock, deadlocks};
pub use diff::{Change, Comparison, Difference, GrownCount, RouteChange, Scaling, Shift};
pub use digest::{Depth, Digest, Fold};
pub use filter::{Filter, Scope};
pub use holders::{Step, Suspect, changed_suspects, suspects};
pub use idle::Idleness;
pub use place::{Grouping, Place, innermost_frames};
pub use ranking::{Row, rank};
pub use selection::{Item, Selection, Tally, Unit, burst_at};
pub use span_index::SpanIndex;
pub use wait_kind::{WaitKinds, kind_of_wait, starts_with_any};
pub use waits::{HeldPart, Wait, waits, waits_in_parts};
pub use warm_up::{WarmUp, is_done_once};
