//! Stable sorts for a report's rows, which unwind for lack of [`memory`] and never abort.
//!
//! The standard library's sorts are compiled anew for each use, which adds up in an installation.
//! These share one copy. That one is slower, so samples, spans and objects don't use it.

use crate::memory;
use std::cmp::Ordering;

pub fn by<T>(rows: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let sources = order(rows.len(), &|a, b| compare(&rows[a], &rows[b]));
    permute(sources, &mut |a, b| rows.swap(a, b));
}

pub fn by_key<T, K: Ord>(rows: &mut [T], key: impl Fn(&T) -> K) {
    by(rows, |a, b| key(a).cmp(&key(b)));
}

pub fn descending<T>(rows: &mut [T], amount: impl Fn(&T) -> f64) {
    by(rows, |a, b| amount(b).total_cmp(&amount(a)));
}

/// For each place, the index of the row that belongs there.
fn order(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indexes = memory::collect(0..length);
    indexes.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    indexes
}

/// Follows each cycle of the permutation once. A place that is done becomes its own source.
fn permute(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn it_agrees_with_the_standard_stable_sort(keys in prop::collection::vec(0..9u8, 0..200)) {
            let mut rows: Vec<_> = keys.into_iter().zip(0..).collect();
            let mut expected = rows.clone();
            super::descending(&mut rows, |row| row.0.into());
            expected.sort_by_key(|row| std::cmp::Reverse(row.0));
            prop_assert_eq!(rows, expected);
        }
    }
}
