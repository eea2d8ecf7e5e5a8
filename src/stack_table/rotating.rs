//! A collector's stack table, which a flush replaces or renumbers.

use super::{Interner, StackId};
use crate::panic::lock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A stack table that several threads fill. Nothing may allocate a Ruby object while it is locked,
/// because marking locks it too.
pub type SharedStacks = Arc<Mutex<Interner>>;

/// One numbering of a table's stacks.
///
/// The program holds a stack as a plain Integer, and may hold it across a flush. So the index that
/// it gets has the generation in its upper bits, and one from an earlier generation is refused
/// instead of being taken for another stack. A table that was never flushed has generation zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u32);

impl Generation {
    /// A generation that no table of this process has had.
    pub fn next() -> Self {
        static LAST: AtomicU32 = AtomicU32::new(0);
        Self(LAST.fetch_add(1, Relaxed).wrapping_add(1))
    }

    /// The index to give to the program.
    pub fn index(self, stack: StackId) -> u64 {
        u64::from(self.0) << 32 | u64::from(stack.0)
    }

    /// The stack behind an index from [`Self::index`], if it is of this generation.
    pub fn resolve(self, index: u64) -> Option<StackId> {
        (index >> 32 == u64::from(self.0)).then_some(StackId(index as u32))
    }

    /// Like [`Self::resolve`], but also accepts a bare row number, as a sample has.
    pub fn resolve_row(self, index: u64) -> Option<StackId> {
        self.resolve(index).or(Self::default().resolve(index))
    }
}

/// The present stacks and their generation.
#[derive(Default)]
pub struct RotatingTable(Mutex<(SharedStacks, Generation)>);

impl RotatingTable {
    pub fn new(stacks: Interner, generation: Generation) -> Self {
        Self(Mutex::new((Arc::new(stacks.into()), generation)))
    }

    pub fn stacks(&self) -> SharedStacks {
        lock(&self.0).0.clone()
    }

    pub fn generation(&self) -> Generation {
        lock(&self.0).1
    }

    /// Begins a new generation with these stacks.
    pub fn rotate(&self, stacks: SharedStacks) {
        *lock(&self.0) = (stacks, Generation::next());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_resolves_only_in_its_own_generation() {
        let (table, stack) = (RotatingTable::default(), StackId(7));
        let mut indexes = vec![table.generation().index(stack)];
        assert_eq!(indexes, [7]);
        for _ in 0..3 {
            table.rotate(SharedStacks::default());
            let generation = table.generation();
            assert!(
                indexes
                    .iter()
                    .all(|&stale| generation.resolve(stale).is_none())
            );
            assert_eq!(generation.resolve(generation.index(stack)), Some(stack));
            assert_eq!(generation.resolve_row(7), Some(stack));
            indexes.push(generation.index(stack));
        }
    }
}
