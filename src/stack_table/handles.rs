//! The VM's objects that a table's functions came from.

use super::{FuncId, RawFrame};
use crate::memory::{self, Grow};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Handles {
    funcs: FxHashMap<u64, FuncId>,
    unnamed: VecDeque<(FuncId, u64)>,
    /// The handles that a minor collection might free. Unused while there are heap trackers.
    young: Vec<u64>,
    /// How many heap trackers report each handle that is freed or moved.
    tracker_count: usize,
}

impl Handles {
    /// The handles to pin. With a heap tracker, only those that have no name yet.
    pub fn needed(&self) -> Vec<u64> {
        if self.tracker_count > 0 {
            self.unnamed.iter().map(|&(_, handle)| handle).collect()
        } else {
            self.funcs.keys().copied().collect()
        }
    }

    /// Like [`Self::needed`], for a minor collection. A handle found old isn't asked about again.
    pub fn needed_unless(&mut self, is_old: impl Fn(u64) -> bool) -> Vec<u64> {
        if self.tracker_count > 0 {
            return self.needed();
        }
        self.young
            .retain(|&handle| RawFrame::address_in(handle).is_none() && !is_old(handle));
        self.young.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, FuncId)> {
        self.funcs.iter().map(|(&handle, &func)| (handle, func))
    }

    /// The oldest function that has no name yet, and its handle.
    pub fn next_unnamed(&self) -> Option<(FuncId, u64)> {
        self.unnamed.front().copied()
    }

    pub(super) fn note_named(&mut self) {
        self.unnamed.pop_front();
    }

    pub(super) fn func_for(&mut self, handle: u64, new_func: impl FnOnce() -> FuncId) -> FuncId {
        self.funcs.make_room(1);
        self.unnamed.make_room(1);
        self.young.make_room(1);
        *self.funcs.entry(handle).or_insert_with(|| {
            let func = new_func();
            self.unnamed.push_back((func, handle));
            self.young
                .extend((self.tracker_count == 0).then_some(handle));
            func
        })
    }

    pub(super) fn watch(&mut self) {
        self.tracker_count += 1;
    }

    pub(super) fn unwatch(&mut self) {
        self.tracker_count -= 1;
        self.release();
    }

    pub(super) fn release(&mut self) {
        self.funcs = self
            .unnamed
            .iter()
            .map(|&(func, handle)| (handle, func))
            .collect();
        self.young = self.funcs.keys().copied().collect();
    }

    /// False if the handle wasn't there.
    pub(super) fn forget(&mut self, handle: u64) -> bool {
        self.funcs.remove(&handle).is_some()
    }

    /// False if all are alive.
    pub(super) fn forget_dead(&mut self, is_alive: impl Fn(u64) -> bool) -> bool {
        let before = self.funcs.len();
        self.funcs
            .retain(|&handle, _| RawFrame::address_in(handle).is_some() || is_alive(handle));
        self.funcs.len() < before
    }

    pub(super) fn relocate(&mut self, new_handle: impl Fn(u64) -> u64) {
        memory::require(2 * self.memory());
        self.funcs = self
            .iter()
            .map(|(handle, func)| (new_handle(handle), func))
            .collect();
    }

    /// Without the functions that have no new id.
    pub(super) fn renumbered(&self, new_id: impl Fn(FuncId) -> Option<FuncId>) -> Self {
        memory::require(2 * self.memory());
        let funcs: FxHashMap<_, _> = self
            .iter()
            .filter_map(|(handle, func)| Some((handle, new_id(func)?)))
            .collect();
        let unnamed = self
            .unnamed
            .iter()
            .filter_map(|&(func, handle)| Some((new_id(func)?, handle)));
        Self {
            young: funcs.keys().copied().collect(),
            funcs,
            unnamed: unnamed.collect(),
            ..*self
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.funcs.capacity() * size_of::<(u64, FuncId)>() + size_of_val(&*self.young)
    }
}
