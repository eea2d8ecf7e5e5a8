//! Lets another process of the same user ask this one what it is doing.
//!
//! A [`Listener`] accepts on a Unix socket in a private [`folder`]. A client sends one [`Request`],
//! as a line of JSON. Each reply is a line with its kind and its length, and then that many bytes:
//!
//! | Kind | Holds |
//! | --- | --- |
//! | `process` | A [`Process`]. It comes first, and before each dump |
//! | `dump` | A [`Dump`] |
//! | `started` | Nothing: a recording has begun |
//! | `part`, `profile` | A Firefox profile in parts, and then nothing, to end it |
//! | `warning`, `error` | Text. An error comes last |
//! | `end` | Nothing. It comes last |
//!
//! During a recording the client sends `.` to show that it is there, and `s` to stop.

mod connection;
mod descriptor;
mod doorbell;
mod dump;
pub mod folder;
mod listener;
mod process;
mod request;
mod socket_file;

pub use connection::{Connection, Turn};
pub use descriptor::ForkGuard;
pub use dump::{Awaited, Dump, InFlight, Obstacle, ThreadDump, ThreadStatus};
pub use listener::Listener;
pub use process::Process;
pub use request::{Command, PROTOCOL_VERSION, Recording, Request};
