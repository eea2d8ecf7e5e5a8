//! Keeps the files that match some patterns within a number of bytes, whoever wrote them.
//!
//! Processes share no state but the folder. Each removes files in the same order, so any number of
//! them may prune at once.

mod pattern;

pub use pattern::Pattern;

use crate::{atomic_file, memory, os, profile, sort};
use pattern::Found;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Up to this many entries are listed after every write. More are listed about this many times
/// while the bound's worth of bytes is written, so on average a write costs the same.
const FEW: u64 = 500;

/// A large folder is pruned this fraction of the bound below it. That is ten times what is written
/// between two listings on average, and is used up before one listing in 20,000.
const HEADROOM: u64 = FEW / 10;

pub struct Bound {
    pub patterns: Vec<Pattern>,
    pub bytes: u64,
    /// Whether to list even a large folder this time.
    pub is_thorough: bool,
}

struct File {
    modified: SystemTime,
    path: PathBuf,
    bytes: u64,
}

impl Bound {
    /// Removes stale drafts, and the oldest files that are past the bound. The file that was just
    /// `written` stays, and so does the newest. Failures are left for the next time.
    pub fn enforce(&self, written: Option<&Path>) {
        let is_due = self.is_thorough || written.is_some_and(|path| self.draws_a_listing(path));
        let Some((mut files, entries)) = self.list(if is_due { u64::MAX } else { FEW }) else {
            return;
        };
        let headroom = if entries > FEW {
            self.bytes / HEADROOM
        } else {
            0
        };
        let total = files.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
        let mut excess = total.saturating_sub(self.bytes - headroom);
        if excess == 0 {
            return;
        }
        sort::by(&mut files, |a, b| {
            (a.modified, &a.path).cmp(&(b.modified, &b.path))
        });
        files.pop();
        for file in files.iter().filter(|file| Some(&*file.path) != written) {
            if excess > 0 && self.remove(&file.path) {
                excess = excess.saturating_sub(file.bytes);
            }
        }
    }

    /// Also removes the folders that fields named, if that leaves them empty. Returns whether the
    /// file is gone, which may be another process's doing.
    pub fn remove(&self, path: &Path) -> bool {
        if let Err(cause) = fs::remove_file(path) {
            return cause.kind() == ErrorKind::NotFound;
        }
        let roots = || self.patterns.iter().map(|pattern| &pattern.root);
        for folder in path.ancestors().skip(1) {
            let is_below_roots = roots().any(|root| folder.starts_with(root))
                && !roots().any(|root| root.starts_with(folder));
            if !is_below_roots || fs::remove_dir(folder).is_err() {
                break;
            }
        }
        true
    }

    /// A lottery in which each byte written is a ticket.
    fn draws_a_listing(&self, written: &Path) -> bool {
        let bytes = fs::metadata(written).map_or(0, |it| it.len());
        let mut random = fastrand::Rng::with_seed(profile::process_id() ^ os::now());
        random.u64(..=self.bytes) < bytes.saturating_mul(FEW)
    }

    /// The matching files and the count of all entries, unless that is above `most`.
    fn list(&self, most: u64) -> Option<(Vec<File>, u64)> {
        let (mut files, mut entries) = (Vec::new(), 0);
        let mut visit = |found| {
            match found {
                Found::Match(entry) => memory::extend(&mut files, File::of(&entry)),
                Found::Neighbour(entry) => atomic_file::remove_if_stale_draft(&entry),
                Found::Above => {}
            }
            entries += 1;
            entries <= most
        };
        let is_whole = self.patterns.iter().all(|it| it.walk(&mut visit));
        is_whole.then_some((files, entries))
    }
}

impl File {
    /// None for a link, a folder, or a file that has gone.
    fn of(entry: &fs::DirEntry) -> Option<Self> {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            modified: metadata.modified().ok()?,
            path: entry.path(),
            bytes: metadata.len(),
        })
    }
}
