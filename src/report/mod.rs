//! Answers for people to read: findings, facts and tables, which each medium lays out in its own
//! way.
//!
//! [`view::report`] picks one of the [`views`]. A view makes typed rows, and a [`table::Schema`]
//! turns them into cells. Nothing changes a table's columns after that.

pub mod account;
pub mod activity;
pub mod blame;
mod boot;
pub mod cell;
pub mod diff;
mod document;
pub mod findings;
pub mod footprint;
mod guides;
pub mod holders;
pub mod json;
pub mod memory;
mod options;
pub mod queries;
pub mod queueing;
pub mod ranking;
pub mod stuck;
pub mod summary;
pub mod table;
pub mod terminal;
pub mod view;
pub mod views;
mod workers;

pub use cell::{Cell, printable};
pub use document::{Fact, Report};
pub use options::PAGE_ROWS;
pub use table::{Limits, Line, Scale, Schema, Table};
