//! What forked workers have of their own.

use crate::memory;
use crate::os::unshared::{Part, Private};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Sums over the workers of a profile. These names are in files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    pub count: u64,
    /// How many workers their parent has, in the profile or not.
    pub in_cluster: u64,
    /// Empty if the kernel doesn't tell.
    pub private: BTreeMap<Part, Private>,
    /// The files that were required after the fork, by path.
    pub late_files: BTreeMap<String, LateFile>,
    /// How many files a worker has required in all.
    pub all_files: u64,
    /// The profiler itself was loaded after the fork, so earlier files may have been late too.
    pub lacks_early_files: bool,
    /// The heap has been compacted, as `Process.warmup` does.
    pub is_compacted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LateFile {
    pub workers: u64,
    /// The size of its source. Zero for an extension.
    pub bytes: u64,
}

impl Workers {
    pub fn add_private(&mut self, part: Part, bytes: Private) {
        let sum = self.private.entry(part).or_default();
        sum.copied = sum.copied.saturating_add(bytes.copied);
        sum.added = sum.added.saturating_add(bytes.added);
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.count = self.count.saturating_add(other.count);
        self.in_cluster = self.in_cluster.max(other.in_cluster);
        self.all_files = self.all_files.max(other.all_files);
        self.lacks_early_files |= other.lacks_early_files;
        self.is_compacted |= other.is_compacted;
        for (part, bytes) in other.private {
            self.add_private(part, bytes);
        }
        for (path, file) in other.late_files {
            memory::check();
            let known = self
                .late_files
                .entry(path)
                .or_insert(LateFile { workers: 0, ..file });
            known.workers = known.workers.saturating_add(file.workers);
        }
        self
    }
}
