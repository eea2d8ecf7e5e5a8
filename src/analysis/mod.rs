//! Questions asked of a finished profile.
//!
//! Each starts from a [`Selection`]: the samples or the objects that pass a [`Filter`], in real
//! units.

mod blame;
mod branches;
mod breakdown;
mod call_tree;
mod classes;
mod diff;
mod filter;
mod idle;
mod inverted;
mod overlap;
mod place;
mod ranking;
mod selection;

pub use blame::{Blame, Holder, gvl_blame};
pub use branches::{Branch, callees, callers};
pub use breakdown::{Breakdown, breakdown};
pub use call_tree::{CallNode, CallTree};
pub use classes::{ClassTotal, by_class};
pub use diff::{Change, Comparison};
pub use filter::{Filter, Scope, keeps_marker};
pub use place::{Grouping, Place, innermost_frames};
pub use ranking::{Row, rank};
pub use selection::{Item, Selection, Tally, Unit};
