//! What a page's script sums and draws. `script/data.js` reads it.
//!
//! Every name, and every rule that gives a stack its row, is worked out here. The script only picks
//! entries and adds them up, so that its figures are the terminal's.

mod columns;
mod comparison;
mod event_table;
mod header;
mod markers;
mod part;
mod requests;
mod rss;
mod samples;
mod schema;
mod tree;
mod waits;

pub use comparison::of_comparisons;
pub use header::Data;
pub use schema::SCOPES;

use crate::analysis::{Attribution, Digest, Filter, Grouping, Selection};
use crate::profile::{ProcessNames, Profile};
use crate::{MILLISECOND, Nanos, memory};
use columns::Columns;
use event_table::{Coarsen, Kept};
use part::{Part, has_timeline};
use std::io;
use tree::{Places, Tree};

/// How many samples' worth of entries keep a page under 5 MB, and the least that a large tree
/// leaves.
const MOST_ENTRIES: usize = 300_000;
const LEAST_ENTRIES: usize = 60_000;
/// This many nodes take the room of one entry.
const NODES_AN_ENTRY: usize = 4;
/// Coarsening begins with no more steps than this.
const MOST_STEPS: u64 = 4096;
/// Where most stacks differ, a longer step saves little. The page may grow to keep this many steps.
const FEW_STEPS: u64 = 64;
/// Takes a profile in parts, as a [`Fold`](crate::analysis::Fold) does.
#[derive(Default)]
pub struct Builder {
    places: Places,
    tree: Tree,
    tables: Tables,
    rss: rss::Tracks,
}

#[derive(Default)]
struct Tables {
    samples: samples::Samples,
    waits: waits::Waits,
    markers: markers::Markers,
    requests: requests::Requests,
    /// The nanoseconds in a step, once any entries have been summed.
    step: Nanos,
    /// The tables' size just after that.
    summed_size: usize,
}

impl Builder {
    /// Adds any part but the last. Summing takes a while, so it waits until there is much to gain.
    pub fn add(&mut self, profile: &Profile) {
        self.rss.add(profile);
        let (tables, mut part) = self.part(profile);
        tables.add(&mut part);
        if tables.size() > 3 * tables.summed_size / 2 {
            tables.fit(&mut part);
        }
    }

    pub fn finish(mut self, digest: &Digest) -> io::Result<Data> {
        let (profile, mut columns) = (digest.profile, Columns::default());
        self.rss.add(profile);
        let (tables, mut last) = self.part(profile);
        tables.add(&mut last);
        tables.fit(&mut last);
        let class_count = tables.samples.finish(&mut columns);
        (tables.waits).finish(&mut last, &digest.sums.waiting.waits, &mut columns);
        tables.markers.finish(&mut columns);
        tables.requests.finish(&mut last, &mut columns);
        for table in tables.all() {
            table.write(&mut columns);
        }
        let (objects, processes) = (digest.objects(), ProcessNames::of(profile));
        let has_objects = digest.has_objects() || profile.meta.mode.is_of_memory();
        let rss = self.rss.0.into_iter();
        let mut data = Data::describing(profile, &processes);
        data.schema = schema::describe(&objects);
        data.object_unit = has_objects.then_some(objects.unit);
        data.objects = header::Objects::describing(&objects, digest.sums.bursts);
        data.step = self.tables.step as i64;
        data.is_blame_estimated = self.tables.waits.is_blame_estimated;
        data.outside = [Grouping::Line, Grouping::App].map(|it| self.places.optional(it.outside()));
        data.class_count = class_count;
        data.rss = memory::collect(rss.map(|(process, track)| (processes.get(process), track)));
        data.routes = self.tables.requests.routes(&profile.labels);
        data.finish(self.places, &self.tree, columns)
    }

    fn part<'a>(&'a mut self, profile: &'a Profile) -> (&'a mut Tables, Part<'a>) {
        let part = Part {
            profile,
            attribution: Attribution::new(profile),
            places: &mut self.places,
            tree: &mut self.tree,
        };
        (&mut self.tables, part)
    }
}

impl Tables {
    fn all(&mut self) -> [&mut dyn Coarsen; 7] {
        [
            &mut self.samples.time,
            &mut self.samples.objects,
            &mut self.waits.blame,
            &mut self.waits.fibers,
            &mut self.waits.holders,
            &mut self.markers.table,
            &mut self.requests.table,
        ]
    }

    fn size(&mut self) -> usize {
        self.requests.size() + self.all().iter().map(|it| it.size()).sum::<usize>()
    }

    fn add(&mut self, part: &mut Part) {
        self.samples.add_time(part);
        let objects = Selection::objects(part.profile, &Filter::default());
        self.samples.add_objects(part, &objects);
        self.waits.add(part);
        self.markers.add(part);
        self.requests.add(part);
    }

    /// Doubles the step until the tables fit, or one step covers the profile.
    fn fit(&mut self, part: &mut Part) {
        let room = MOST_ENTRIES.saturating_sub(part.tree.len() / NODES_AN_ENTRY);
        let room = room.max(LEAST_ENTRIES);
        let is_coarse = self.step > 0 || self.size() > room;
        let kept = is_coarse.then(|| self.requests.thin(part, room / 4));
        if !has_timeline(part.profile) {
            (self.all().into_iter()).for_each(|table| table.coarsen(1, &Kept::default()));
        } else if let Some(kept) = kept {
            let duration = part.profile.meta.duration().min(1 << 60);
            let least = MILLISECOND * (duration / MOST_STEPS / MILLISECOND).next_power_of_two();
            let mut step = self.step.max(least);
            loop {
                (self.all().into_iter()).for_each(|table| table.coarsen(step as i64, &kept));
                let stretch = if step * FEW_STEPS < duration { 1 } else { 3 };
                if self.size() <= stretch * room || step >= duration {
                    break;
                }
                step *= 2;
            }
            self.step = step;
        }
        self.summed_size = self.size();
    }
}
