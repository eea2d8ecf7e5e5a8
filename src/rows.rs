//! Lists with no row or key in them twice.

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

/// A value for each key, in the order that the keys were first seen.
#[derive(Debug)]
pub struct Sums<K, V> {
    keys: Rows<K>,
    pub values: Vec<V>,
}

impl<K, V> Default for Sums<K, V> {
    fn default() -> Self {
        Self {
            keys: Rows::default(),
            values: Vec::new(),
        }
    }
}

impl<K: Clone + Eq + Hash, V> Sums<K, V> {
    /// The index of the key's value. A new key gets `first()`.
    pub fn index_or(&mut self, key: K, first: impl FnOnce() -> V) -> usize {
        self.values.make_room(1);
        let index = self.keys.index(key) as usize;
        if index == self.values.len() {
            self.values.push(first());
        }
        index
    }

    pub fn at(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        let index = self.index_or(key, V::default);
        &mut self.values[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        self.keys.iter().zip(&self.values)
    }

    pub fn into_rows(self) -> impl Iterator<Item = (K, V)> {
        self.keys.into_iter().zip(self.values)
    }
}

/// Sums by key. Equal sums keep the order in which their keys came.
pub fn largest_first<K: Clone + Eq + Hash>(
    parts: impl IntoIterator<Item = (K, f64)>,
) -> Vec<(K, f64)> {
    let mut sums = Sums::<K, f64>::default();
    for (key, amount) in parts {
        *sums.at(key) += amount;
    }
    let mut rows = memory::collect(sums.into_rows());
    sort::descending(&mut rows, |row| row.1);
    rows
}
