//! Questions asked of a finished profile.
//!
//! Each starts from a [`Selection`]: the samples or the objects that pass a [`Filter`], in real units.

mod call_tree;
mod classes;
mod diff;
mod filter;
mod idle;
mod outline;
mod place;
mod ranking;
mod selection;

pub use call_tree::{CallNode, CallTree};
pub use classes::{ClassTotal, by_class};
pub use diff::{Change, Comparison};
pub use filter::{Filter, Scope};
pub use outline::{Branch, callees, callers};
pub use place::{Grouping, Place};
pub use ranking::{Row, rank};
pub use selection::{Item, Selection, Tally, Unit};
