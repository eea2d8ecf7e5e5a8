//! Where a process's resident memory is.

use crate::os::resident::{MallocUsage, Resident, Sharing};
use serde::{Deserialize, Serialize};

/// In bytes. These names are in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemoryAccount {
    pub rss: u64,
    pub objects: u64,
    pub free_slots: u64,
    /// In use by C code, and part of no object's size. Zero where that is in the remainder.
    pub malloc: u64,
    pub malloc_free: u64,
    pub jit: u64,
    pub stacks: u64,
    pub files: u64,
    /// `objects` is only their slots, so what they took from malloc is in the remainder.
    pub has_only_slots: bool,
    /// A collection ran first, but no object could be asked for its size.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_beside_ractor: bool,
    /// The allocator doesn't tell what it has, so that is in the remainder.
    pub lacks_malloc_free: bool,
    /// When a retained profile began.
    pub rss_at_start: Option<u64>,
    pub sharing: Option<Sharing>,
    /// In a malloc profile, what Ruby took for itself since the start, and still has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_by_ruby: Option<u64>,
}

/// What Ruby and malloc say that they have. Not all of it need be resident.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Claimed {
    pub objects: u64,
    pub free_slots: u64,
    pub malloc: Option<MallocUsage>,
    /// What all objects have beyond their slots, garbage included, if they were asked.
    pub beyond_slots: Option<u64>,
}

impl MemoryAccount {
    /// What a report says of a heap that was read with no collection, and so has only slots.
    pub const GARBAGE_NOTE: &str = "no collection ran first, so some objects are garbage";

    pub fn has_garbage(self) -> bool {
        self.has_only_slots && !self.is_beside_ractor
    }

    /// Why the account has only objects' slots, if it has.
    pub fn note(self) -> Option<&'static str> {
        self.has_only_slots.then_some(match self.is_beside_ractor {
            true => "another Ractor was running, so the account of RSS has only objects' slots",
            false => Self::GARBAGE_NOTE,
        })
    }

    /// The kernel's figures are exact. The claims share what those leave, the surest first.
    pub fn new(resident: Resident, claimed: Claimed) -> Self {
        let Resident {
            total,
            jit,
            stacks,
            files,
        } = resident;
        let mut left = total.saturating_sub(jit + stacks + files);
        let of_c = |(malloc, objects): (MallocUsage, _)| malloc.in_use.saturating_sub(objects);
        let [free_slots, objects, malloc, malloc_free] = [
            claimed.free_slots,
            claimed.objects,
            claimed.malloc.zip(claimed.beyond_slots).map_or(0, of_c),
            claimed.malloc.map_or(0, |malloc| malloc.free),
        ]
        .map(|claim| {
            let granted = claim.min(left);
            left -= granted;
            granted
        });
        Self {
            rss: total,
            objects,
            free_slots,
            malloc,
            malloc_free,
            jit,
            stacks,
            files,
            lacks_malloc_free: claimed.malloc.is_none(),
            ..Self::default()
        }
    }

    /// Each part's key, what it is, and its bytes. They add up to `rss`. C code's is there only if it
    /// is known.
    pub fn parts(&self) -> Vec<(&'static str, &'static str, u64)> {
        let known = [
            self.objects,
            self.free_slots,
            self.malloc,
            self.malloc_free,
            self.jit,
            self.stacks,
            self.files,
        ];
        let mut parts = vec![
            (
                "objects",
                if self.has_only_slots {
                    "objects' slots"
                } else {
                    "live objects"
                },
                self.objects,
            ),
            ("free_slots", "free slots in Ruby's heap", self.free_slots),
            ("malloc", "in use by C code", self.malloc),
            ("malloc_free", "kept free by malloc", self.malloc_free),
            ("jit", "JIT code", self.jit),
            ("stacks", "stacks", self.stacks),
            ("files", "mapped files", self.files),
            (
                "other",
                if self.lacks_malloc_free {
                    "other, or kept free by malloc"
                } else {
                    "other"
                },
                known.into_iter().fold(self.rss, u64::saturating_sub),
            ),
        ];
        parts.retain(|&(key, _, bytes)| key != "malloc" || bytes > 0);
        parts
    }

    /// For the processes of a merged profile.
    pub fn plus(self, other: Self) -> Self {
        let sum = |part: fn(&Self) -> u64| part(&self).saturating_add(part(&other));
        let of_both =
            |part: fn(&Self) -> Option<u64>| Some(part(&self)?.saturating_add(part(&other)?));
        Self {
            rss: sum(|it| it.rss),
            objects: sum(|it| it.objects),
            free_slots: sum(|it| it.free_slots),
            malloc: sum(|it| it.malloc),
            malloc_free: sum(|it| it.malloc_free),
            jit: sum(|it| it.jit),
            stacks: sum(|it| it.stacks),
            files: sum(|it| it.files),
            has_only_slots: self.has_only_slots || other.has_only_slots,
            is_beside_ractor: (self.is_beside_ractor || other.is_beside_ractor)
                && !(self.has_garbage() || other.has_garbage()),
            lacks_malloc_free: self.lacks_malloc_free || other.lacks_malloc_free,
            rss_at_start: of_both(|it| it.rss_at_start),
            taken_by_ruby: of_both(|it| it.taken_by_ruby),
            sharing: self.sharing.zip(other.sharing).map(|(a, b)| a.plus(b)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_has_garbage_if_either_part_has() {
        let [uncollected, beside_ractor] = [false, true].map(|is_beside_ractor| MemoryAccount {
            has_only_slots: true,
            is_beside_ractor,
            ..MemoryAccount::default()
        });
        assert!(beside_ractor.plus(uncollected).has_garbage());
        assert!(!beside_ractor.plus(MemoryAccount::default()).has_garbage());
    }
}
