//! The event tables of time and of objects.

use super::columns::Columns;
use super::event_table::{Entry, EventTable};
use super::part::Part;
use crate::analysis::{Grouping, Idleness, Selection, SpanIndex, Tally, innermost_frames};
use crate::profile::State;
use crate::report::activity::{ACTIVITIES, Activity};
use crate::report::{stuck, summary};
use crate::rows::{Rows, Sums};

/// An object's size and count are fractional estimates, so they are stored times this.
pub const OBJECT_PARTS: f64 = 1000.0;

pub struct Samples {
    /// A key is `node * activities + activity`. A sample of several ticks has the span that clipping
    /// a profile gives it.
    pub time: EventTable<2>,
    /// A key is a node in its upper half and a class in its lower, until [`Self::finish`]. The last
    /// two values are what an object adds to the variance of its line, and of all objects.
    pub objects: EventTable<4>,
    /// By idle node, its place.
    parked: Sums<u32, i64>,
    /// Indexes among the page's strings.
    classes: Rows<i64>,
}

impl Default for Samples {
    fn default() -> Self {
        Self {
            time: EventTable::new("samples", ["weight", "cpuWait"]),
            objects: EventTable::new("objects", ["size", "count", "lineVariance", "variance"]),
            parked: Sums::default(),
            classes: Rows::default(),
        }
    }
}

impl Samples {
    pub fn add_time(&mut self, part: &mut Part) {
        let profile = part.profile;
        let (meta, idleness) = (&profile.meta, Idleness::new(profile));
        let threads = profile.threads.iter().enumerate();
        for (index, thread) in threads.filter(|_| !meta.mode.is_of_memory()) {
            let (is_idle, cpu_waits) =
                (idleness.of_thread(thread), SpanIndex::of_cpu_waits(thread));
            let mut covered = thread.started_at;
            for sample in &thread.samples {
                let (node, is_idle) = (part.node(sample.stack, sample.state), is_idle(sample));
                if is_idle {
                    let place = || stuck::parking_place(&part.attribution, sample.stack);
                    self.parked.index_or(node, || part.places.index(&place()));
                }
                let key = u64::from(node) * ACTIVITIES.len() as u64
                    + Activity::of(sample.state, is_idle) as u64;
                let span = sample.span(&mut covered, meta.interval);
                let cpu_wait = cpu_waits.cpu_wait_share(sample) * (span.end - span.start) as f64;
                let span = match sample.weight {
                    1 => sample.time..sample.time,
                    _ => span,
                };
                let span = part.time(span.start)..part.time(span.end);
                let values = [sample.weight, cpu_wait.round() as u64];
                (self.time).push(Entry::new(index, sample.labels, key, span, values));
            }
        }
    }

    pub fn add_objects(&mut self, part: &mut Part, objects: &Selection) {
        let (profile, mut classes) = (part.profile, Sums::default());
        let is_line = |frame| Grouping::Line.place(profile, frame).is_some();
        let lines =
            summary::has_margin(&profile.meta).then(|| innermost_frames(&profile.stacks, is_line));
        let (mut by_line, mut all) = (Sums::<_, Tally>::default(), Tally::default());
        for item in &objects.items {
            let name = item.class.unwrap_or_default();
            let class = classes.index_or(name, || self.classes.index(part.places.string(name)));
            let (node, time) = (part.node(item.stack, State::Running), part.time(item.time));
            let key = u64::from(node) << 32 | u64::from(classes.values[class]);
            let [size, count] = [item.tally.amount, item.tally.objects].map(|it| it * OBJECT_PARTS);
            let [of_line, of_all] = lines.as_ref().map_or([0.0; 2], |lines| {
                [by_line.at(lines[item.stack.index()]), &mut all].map(|sum| {
                    let before = sum.variance;
                    *sum += item.tally;
                    sum.variance - before
                })
            });
            let values = [size, count, of_line, of_all].map(|it| it.round() as u64);
            let thread = item.thread as usize;
            (self.objects).push(Entry::new(thread, item.labels, key, time..time, values));
        }
    }

    /// Makes each object's key `node * classes + class`, and returns the number of classes.
    pub fn finish(&mut self, columns: &mut Columns) -> usize {
        for Entry { key, .. } in &mut self.objects.entries {
            *key = (*key >> 32) * self.classes.len() as u64 + u64::from(*key as u32);
        }
        columns.add("parked.node", self.parked.iter().map(|it| (*it.0).into()));
        columns.add("parked.place", self.parked.values.iter().copied());
        columns.add("classes.name", self.classes.iter().copied());
        self.classes.len()
    }
}
