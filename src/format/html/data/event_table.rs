//! Amounts in time, which the page sums for whatever is selected.
//!
//! If there are too many, time is cut into steps, and equal entries within one step are summed. A
//! selection of whole steps still has the same sums.

use super::columns::Columns;
use crate::memory::{self, Grow};
use crate::profile::LabelsId;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Entry<const N: usize> {
    pub thread: u32,
    pub labels: LabelsId,
    /// The entry sums several from one step, and its time is the middle of that step.
    pub is_merged: bool,
    /// What the entry is about. Each table defines its own keys.
    pub key: u64,
    /// Nanoseconds since the profile's start. An instant has equal ends.
    pub start: i64,
    pub end: i64,
    pub values: [u64; N],
}

pub struct EventTable<const N: usize> {
    name: &'static str,
    /// A value whose name begins with `most` is a maximum, and not a sum.
    value_names: [&'static str; N],
    pub entries: Vec<Entry<N>>,
}

/// By thread, the ranges whose entries are never summed, in order and not overlapping.
pub type Kept = FxHashMap<u32, Vec<Range<i64>>>;

/// An event table with any number of values.
pub trait Coarsen {
    /// The table's rough size in the page, counted in samples.
    fn size(&self) -> usize;
    fn coarsen(&mut self, step: i64, kept: &Kept);
    fn write(&mut self, columns: &mut Columns);
}

impl<const N: usize> Entry<N> {
    pub fn new(
        thread: usize,
        labels: LabelsId,
        key: u64,
        span: Range<i64>,
        values: [u64; N],
    ) -> Self {
        Self {
            thread: thread as u32,
            labels,
            is_merged: false,
            key,
            start: span.start,
            end: span.end.max(span.start),
            values,
        }
    }

    fn is_in(&self, kept: &Kept) -> bool {
        kept.get(&self.thread).is_some_and(|ranges| {
            let next = ranges.partition_point(|range| range.end < self.start);
            ranges.get(next).is_some_and(|it| it.start <= self.end)
        })
    }
}

impl<const N: usize> EventTable<N> {
    pub fn new(name: &'static str, value_names: [&'static str; N]) -> Self {
        Self {
            name,
            value_names,
            entries: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: Entry<N>) {
        memory::push(&mut self.entries, entry);
    }

    fn sort(&mut self) {
        if !(self.entries).is_sorted_by_key(|entry| (entry.thread, entry.start)) {
            memory::require(size_of_val(&*self.entries));
            (self.entries).sort_by_key(|entry| (entry.thread, entry.start));
        }
    }
}

impl<const N: usize> Coarsen for EventTable<N> {
    fn size(&self) -> usize {
        self.entries.len() * N.div_ceil(2)
    }

    fn coarsen(&mut self, step: i64, kept: &Kept) {
        self.sort();
        let is_maximum = self.value_names.map(|name| name.starts_with("most"));
        let step_of = |time: i64| time.div_euclid(step);
        let together = |a: &Entry<N>, b: &Entry<N>| {
            (a.thread, step_of(a.start)) == (b.thread, step_of(b.start))
        };
        let (mut fewer, mut sums) = (Vec::new(), Vec::<Entry<N>>::new());
        for entries in self.entries.chunk_by(together) {
            let index = step_of(entries[0].start);
            let middle = index.saturating_mul(step).saturating_add(step / 2);
            for &entry in entries {
                let is_inside = entry.start == entry.end || step_of(entry.end - 1) == index;
                match entry.is_merged || (is_inside && !entry.is_in(kept)) {
                    true => memory::push(&mut sums, entry),
                    false => memory::push(&mut fewer, entry),
                }
            }
            sums.sort_unstable_by_key(|entry| (entry.labels, entry.key));
            sums.dedup_by(|next, sum| {
                let is_same = (next.labels, next.key) == (sum.labels, sum.key);
                for at in (0..N).filter(|_| is_same) {
                    sum.values[at] = match is_maximum[at] {
                        true => sum.values[at].max(next.values[at]),
                        false => sum.values[at].saturating_add(next.values[at]),
                    };
                }
                is_same
            });
            let merged = sums.drain(..).map(|sum| Entry {
                is_merged: true,
                start: middle,
                end: middle,
                ..sum
            });
            memory::extend(&mut fewer, merged);
        }
        self.entries = fewer;
    }

    fn write(&mut self, columns: &mut Columns) {
        self.sort();
        let (all, name) = (
            || self.entries.iter(),
            |part| format!("{}.{part}", self.name),
        );
        columns.add(name("thread"), all().map(|it| it.thread.into()));
        columns.add(name("labels"), all().map(|it| it.labels.0.into()));
        columns.add(name("isMerged"), all().map(|it| it.is_merged.into()));
        columns.add_deltas(name("key+"), all().map(|it| it.key as i64));
        columns.add_deltas(name("start+"), all().map(|it| it.start));
        columns.add(
            name("length"),
            all().map(|it| it.end.saturating_sub(it.start)),
        );
        for (index, value) in self.value_names.into_iter().enumerate() {
            columns.add(name(value), all().map(|it| it.values[index] as i64));
        }
    }
}

/// Gathers the parts of waits, and joins consecutive parts that have the same thread, labels and
/// key.
pub struct Runs<'a> {
    entries: &'a mut Vec<Entry<1>>,
    last: FxHashMap<(u32, LabelsId, u64), usize>,
    /// The longest gap between two parts that are joined.
    gap: i64,
}

impl<'a> Runs<'a> {
    pub fn new(table: &'a mut EventTable<1>, gap: i64) -> Self {
        Self {
            entries: &mut table.entries,
            last: FxHashMap::default(),
            gap,
        }
    }

    pub fn add(&mut self, entry: Entry<1>) {
        self.last.make_room(1);
        let key = (entry.thread, entry.labels, entry.key);
        let last = self.last.entry(key).or_insert(self.entries.len());
        match self.entries.get_mut(*last) {
            Some(run) if entry.start.abs_diff(run.end) <= self.gap as u64 => {
                run.end = run.end.max(entry.end);
                run.values[0] = run.values[0].saturating_add(entry.values[0]);
            }
            _ => {
                *last = self.entries.len();
                memory::push(self.entries, entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_entries_inside_one_step_and_outside_what_is_kept_are_summed() {
        let entry = |span, value| Entry::new(0, LabelsId::default(), 7, span, [value, value]);
        let entries = [(1..1, 1), (2..10, 2), (8..12, 4), (15..15, 8), (19..19, 16)];
        let mut table = EventTable::new("", ["sum", "most"]);
        table.entries = entries.map(|(span, value)| entry(span, value)).into();
        table.coarsen(10, &Kept::from_iter([(0, Vec::from_iter(Some(14..16)))]));
        let left = table.entries.iter().map(|it| (it.start, it.values));
        assert_eq!(
            Vec::from_iter(left),
            [(8, [4, 4]), (5, [3, 2]), (15, [8, 8]), (15, [16, 16])]
        );
    }
}
