//! One view a file. The tables that several views share are in the folder above.

pub mod overview;
pub mod requests;
pub mod source;
pub mod table;
pub mod tests;
pub mod tree;
pub mod waits;
