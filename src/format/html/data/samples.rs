//! The event tables of time and of objects.

use super::Builder;
use super::event_table::{Entry, EventTable};
use crate::analysis::{Idleness, Selection, SpanIndex};
use crate::memory::{self, Grow};
use crate::profile::State;
use crate::report::activity::{ACTIVITIES, Activity};
use crate::report::stuck;
use crate::rows::Rows;
use rustc_hash::FxHashMap;

/// An object's size and count are fractional estimates, so they are stored times this.
pub const OBJECT_PARTS: f64 = 1000.0;

/// A key is `node * activities + activity`. A sample of several ticks has the span that clipping
/// a profile gives it. The columns `parked` say where each idle node is.
pub fn of_time(builder: &mut Builder) -> EventTable<2> {
    let profile = builder.profile;
    let (meta, idleness) = (&profile.meta, Idleness::new(profile));
    let (mut entries, mut parked) = (Vec::new(), FxHashMap::default());
    let threads = profile.threads.iter().enumerate();
    for (index, thread) in threads.filter(|_| !meta.mode.is_of_memory()) {
        let (is_idle, cpu_waits) = (idleness.of_thread(thread), SpanIndex::of_cpu_waits(thread));
        let mut covered = thread.started_at;
        entries.make_room(thread.samples.len());
        for sample in &thread.samples {
            let node =
                (builder.tree).insert(profile, &mut builder.places, sample.stack, sample.state);
            let span = sample.span(&mut covered, meta.interval);
            let is_idle = is_idle(sample);
            if is_idle {
                parked.make_room(1);
                parked.entry(node).or_insert_with(|| {
                    let place = stuck::parking_place(&builder.attribution, sample.stack);
                    builder.places.index(&place)
                });
            }
            let key = u64::from(node) * ACTIVITIES.len() as u64
                + Activity::of(sample.state, is_idle) as u64;
            let cpu_wait = cpu_waits.cpu_wait_share(sample) * (span.end - span.start) as f64;
            let span = if sample.weight == 1 {
                sample.time..sample.time
            } else {
                span
            };
            let span = builder.time(span.start)..builder.time(span.end);
            let values = [sample.weight, cpu_wait.round() as u64];
            entries.push(Entry::new(index, sample.labels, key, span, values));
        }
    }
    (builder.columns).add("parked.node", parked.keys().map(|&node| node.into()));
    builder
        .columns
        .add("parked.place", parked.values().copied());
    EventTable::new("samples", ["weight", "cpuWait"], entries)
}

/// A key is `node * classes + class`. Also returns the number of classes.
pub fn of_objects(builder: &mut Builder, objects: &Selection) -> (EventTable<2>, usize) {
    let mut classes = Rows::default();
    let of_items = objects
        .items
        .iter()
        .map(|item| classes.index(item.class.unwrap_or_default()));
    let indexes = memory::collect(of_items);
    let entries = objects.items.iter().zip(indexes).map(|(item, class)| {
        let (profile, time) = (builder.profile, builder.time(item.time));
        let node = (builder.tree).insert(profile, &mut builder.places, item.stack, State::Running);
        let key = u64::from(node) * classes.len() as u64 + u64::from(class);
        let values =
            [item.tally.amount, item.tally.objects].map(|it| (it * OBJECT_PARTS).round() as u64);
        Entry::new(item.thread as usize, item.labels, key, time..time, values)
    });
    let table = EventTable::new("objects", ["size", "count"], memory::collect(entries));
    let names = memory::collect(classes.iter().map(|name| builder.places.string(name)));
    builder.columns.add("classes.name", names);
    (table, classes.len())
}
