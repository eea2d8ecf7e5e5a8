//! Sums objects by class.

use crate::profile::Profile;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

#[derive(Debug, PartialEq, Eq)]
pub struct ClassTotal<'a> {
    pub name: &'a str,
    pub objects: u64,
    pub bytes: u64,
}

/// The estimated objects and bytes of each class, largest first.
pub fn by_class(profile: &Profile) -> Vec<ClassTotal<'_>> {
    let mut sums = FxHashMap::<&str, (u64, u64)>::default();
    for allocation in profile.threads.iter().flat_map(|thread| &thread.allocations) {
        let (objects, bytes) = sums.entry(&allocation.class).or_default();
        *objects += 1;
        *bytes += allocation.bytes;
    }
    let scaled = |amount| profile.meta.scaled(amount);
    let total =
        |(name, (objects, bytes))| ClassTotal { name, objects: scaled(objects), bytes: scaled(bytes) };
    let mut totals: Vec<_> = sums.into_iter().map(total).collect();
    totals.sort_by_key(|total| (Reverse(total.bytes), total.name));
    totals
}
