//! Sums views, exceptions and collections.

use super::Sent;
use crate::analysis::{Filter, notifications};
use crate::profile::{Detail, Profile, Raises};
use crate::rows::Sums;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct MarkerSums {
    /// By file. A view's time includes the views inside it.
    pub views: Sums<String, Sent>,
    /// By stack and class.
    pub raises: Sums<(StackId, String), f64>,
    /// The pauses for GC in every thread, and those among them that a lack of slots set off.
    pub pauses: usize,
    pub pauses_for_slots: usize,
}

impl MarkerSums {
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let (keeps_thread, keeps) = (filter.threads(), filter.markers(part));
        let mut views = FxHashMap::default();
        for thread in &part.threads {
            let is_kept = keeps_thread(thread);
            for marker in &thread.markers {
                match &marker.detail {
                    Detail::GcPause(info) => {
                        self.pauses += 1;
                        self.pauses_for_slots += usize::from(info.is_for_slots());
                    }
                    Detail::User(user) if is_kept && keeps(thread, marker) => {
                        if let Some(file) = notifications::view(user) {
                            let index = || self.views.index_or(file.into(), Sent::default);
                            let index = *views.entry(file).or_insert_with(index);
                            self.views.values[index].add(marker, false);
                        } else if let Some(raises) = Raises::of(marker) {
                            let key = (raises.stack, raises.class.into());
                            *self.raises.at(key) += raises.count as f64;
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}
