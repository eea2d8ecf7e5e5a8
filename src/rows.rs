//! A list with no row in it twice.

use crate::memory::{self, Grow};
use crate::sort;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::ops::Deref;

/// Distinct rows, in the order that they were first seen.
#[derive(Clone, Debug)]
pub struct Rows<T> {
    rows: Vec<T>,
    indexes: FxHashMap<T, u32>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            indexes: FxHashMap::default(),
        }
    }
}

impl<T: Clone + Eq + Hash> Rows<T> {
    /// Unlike [`Self::index`], this never unwinds for lack of memory.
    pub fn starting_with(row: T) -> Self {
        Self {
            rows: vec![row.clone()],
            indexes: FxHashMap::from_iter([(row, 0)]),
        }
    }

    pub fn has(&self, row: &T) -> bool {
        self.indexes.contains_key(row)
    }

    /// The row's index. A new row is added first.
    pub fn index(&mut self, row: T) -> u32 {
        self.indexes.make_room(1);
        self.rows.make_room(1);
        *self.indexes.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            self.rows.len() as u32 - 1
        })
    }
}

impl<T> Deref for Rows<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.rows
    }
}

impl<T> IntoIterator for Rows<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

/// Sums by key. Equal sums keep the order in which their keys came.
pub fn largest_first<K: Clone + Eq + Hash>(
    parts: impl IntoIterator<Item = (K, f64)>,
) -> Vec<(K, f64)> {
    let (mut keys, mut sums) = (Rows::default(), Vec::new());
    for (key, amount) in parts {
        match sums.get_mut(keys.index(key) as usize) {
            Some(sum) => *sum += amount,
            None => memory::push(&mut sums, amount),
        }
    }
    let mut rows = memory::collect(keys.into_iter().zip(sums));
    sort::descending(&mut rows, |row| row.1);
    rows
}
