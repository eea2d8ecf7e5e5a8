//! What a running query has to tell its user.

use crate::panic::lock;
use crate::report::printable;
use std::sync::Mutex;

/// Another thread may read it while the query runs.
#[derive(Default)]
pub struct Progress {
    step: Mutex<String>,
    notes: Mutex<Vec<String>>,
}

impl Progress {
    /// What the query is doing now.
    pub fn step(&self) -> String {
        printable(&lock(&self.step)).into()
    }

    /// The files that it skipped, and how it understood the question.
    pub fn notes(&self) -> Vec<String> {
        lock(&self.notes).clone()
    }

    pub fn show(&self, step: String) {
        *lock(&self.step) = step;
    }

    pub(super) fn note(&self, note: String) {
        lock(&self.notes).push(note);
    }
}
