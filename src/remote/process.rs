//! What a process says of itself. It needs nothing of the VM.

use crate::os::{self, resident::Sharing};
use crate::profile::Roots;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The command line, as `ps` shows it.
    pub title: String,
    pub rss: Option<u64>,
    /// Only in the first answer to a client, since it is slow to read.
    pub sharing: Option<Sharing>,
    /// In seconds.
    pub uptime: Option<f64>,
    pub roots: Roots,
}

impl Process {
    pub fn own(roots: &Roots) -> Self {
        Self {
            pid: std::process::id(),
            parent: std::os::unix::process::parent_id(),
            title: os::title(),
            rss: os::resident_bytes().ok(),
            sharing: None,
            uptime: os::uptime(),
            roots: roots.clone(),
        }
    }
}
