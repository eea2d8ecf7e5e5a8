//! Everything that a report reads of a profile's events, as sums that have no times.
//!
//! A folder is too large to hold, so it comes in parts, which share their stacks, labels and threads.
//! A [`Fold`] adds each part to its sums, and the part is dropped. The last part stands for the whole
//! profile in all but its events. A profile that fits in memory is its own last part.

mod calls;
mod cohorts;
mod factories;
mod items;
pub mod load;
mod look_ups;
mod markers;
mod queries;
pub mod queueing;
mod route_lines;
mod route_work;
mod routes;
mod shape;
pub mod suite;
mod unfinished;
pub mod upstream;
mod usage;
mod waiting;

pub use calls::ENOUGH_CALLS;
pub use cohorts::{Cohorts, Contrast};
pub use factories::Factory;
pub use look_ups::LookUp;
pub use markers::MarkerSums;
pub use queries::{Queries, Repeats, Sent, Traffic};
pub use route_lines::Spent;
pub use routes::{Route, Routes};
pub use shape::{Answer, Shape};
pub use unfinished::Unfinished;
pub use usage::Usage;
pub use waiting::Waiting;

use super::{Attribution, Filter, Item, Loads, Selection, Unit, burst_at, gvl_blame};
use crate::memory::{self, Grow};
use crate::profile::{Detail, LabelsId, Marker, Profile, Sample, State};
use crate::stack_table::StackId;
use items::ItemSums;
use rustc_hash::FxHashSet;

/// The most events of an unfinished request that wait for its record.
const MOST_CARRIED: usize = 200_000;

/// How much a report needs. Each depth has the ones before it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Depth {
    /// Samples, objects and routes.
    #[default]
    Samples,
    /// Waits and who caused them, queries, and other markers.
    Causes,
    /// Slow requests against fast ones, and each thread's use.
    Requests,
}

#[derive(Default)]
pub struct Fold {
    pub filter: Filter,
    depth: Depth,
    pub routes: Routes,
    pub route_work: route_work::RouteWork,
    pub suite: suite::Suite,
    pub factories: factories::Factories,
    pub unfinished: Vec<Unfinished>,
    pub queueing: queueing::Queueing,
    pub waiting: Waiting,
    pub load: load::Load,
    pub upstream: upstream::Upstream,
    pub markers: MarkerSums,
    pub queries: Queries,
    pub cohorts: Cohorts,
    /// By index into [`Profile::everyone`].
    pub usage: Vec<Usage>,
    /// By function, how many calls of it were seen to begin, up to a few.
    pub calls: Vec<u32>,
    /// How many bursts the objects are from.
    pub bursts: usize,
    earlier: Earlier,
    /// By thread, the events of a request that hadn't ended in the last part.
    carried: Vec<(Vec<Sample>, Vec<Marker>)>,
}

/// The items of all parts but the last.
#[derive(Default)]
struct Earlier {
    samples: ItemSums,
    by_thread: ItemSums,
    loading: ItemSums,
    long_turns: ItemSums,
    objects: ItemSums,
    object_unit: Option<Unit>,
}

pub struct Digest<'a> {
    pub profile: &'a Profile,
    pub sums: &'a Fold,
    /// The samples in every state, or a memory profile's objects.
    pub samples: Selection<'a>,
    /// How many of those items are the last part's.
    own_items: usize,
}

impl Fold {
    /// `slowest` is how many requests keep their records.
    pub fn new(filter: &Filter, depth: Depth, slowest: usize) -> Self {
        Self {
            filter: filter.clone(),
            depth,
            routes: Routes::keeping(slowest),
            suite: suite::Suite::keeping(slowest),
            ..Self::default()
        }
    }

    /// For one run of a comparison.
    pub fn to_compare(filter: &Filter) -> Self {
        Self {
            filter: filter.clone(),
            routes: Routes::to_compare(),
            ..Self::default()
        }
    }

    /// Adds any part but the last.
    pub fn add(&mut self, mut part: Profile) {
        self.earlier.add(&part, &self.filter);
        self.add_events(&part);
        self.restore_carried(&mut part);
        self.carry_unfinished(&mut part);
        self.add_requests(&part);
        self.routes.coarsen();
        self.cohorts.coarsen();
    }

    pub fn finish<'a>(&'a mut self, last: &'a Profile) -> Digest<'a> {
        self.add_events(last);
        if self.carried.is_empty() {
            self.add_requests(last);
        } else {
            memory::require(last.memory());
            let mut copy = last.clone();
            self.restore_carried(&mut copy);
            self.add_requests(&copy);
        }
        self.routes.finish();
        self.waiting.finish(&last.meta);
        self.load.finish(last);
        let own = Selection::of(last, &self.filter);
        Digest {
            profile: last,
            own_items: own.items.len(),
            samples: self.earlier.samples.with(own),
            sums: self,
        }
    }

    fn add_events(&mut self, part: &Profile) {
        self.routes.add(part, &self.filter);
        let mut bursts = FxHashSet::default();
        let threads = part.threads.iter().filter(|_| part.meta.has_bursts);
        for object in threads.flat_map(|thread| &thread.allocations) {
            bursts.make_room(1);
            bursts.insert(burst_at(object.time));
        }
        self.bursts += bursts.len();
        if self.depth >= Depth::Causes {
            self.unfinished = unfinished::update(&self.unfinished, part, &self.filter);
            self.queueing.add(part, &self.filter);
            if part.meta.mode.is_timed() && !part.meta.lacks_times {
                let blame = gvl_blame(part, &self.filter);
                self.load.add(part, &self.filter, &blame);
                self.waiting.add_blame(blame);
            }
            self.waiting.add(part, &self.filter);
            self.markers.add(part, &self.filter);
            self.factories.add(part, &self.filter);
            calls::count(&mut self.calls, part, &self.filter);
        }
        if self.depth >= Depth::Requests {
            usage::add(&mut self.usage, part);
        }
    }

    /// The sums that need all of a request's events in the part that has its record.
    fn add_requests(&mut self, part: &Profile) {
        if self.depth >= Depth::Causes {
            self.queries.add(part, &self.filter);
            self.upstream.add(part, &self.filter);
            self.route_work.add(part, &self.filter);
            self.suite.add(part, &self.filter);
        }
        if self.routes.are_compared {
            route_lines::add(&mut self.routes, part, &self.filter);
        }
        if self.depth >= Depth::Requests {
            self.cohorts.add(&Attribution::new(part), &self.filter);
        }
    }

    /// A thread whose last sample has labels may be in a request. Its events since the end of its
    /// last record wait for the next part.
    fn carry_unfinished(&mut self, part: &mut Profile) {
        self.carried = memory::collect(part.threads.iter_mut().map(|thread| {
            let ended = thread
                .finished_requests()
                .map(|it| it.end)
                .max()
                .unwrap_or(0);
            let first = thread.samples.partition_point(|it| it.time <= ended);
            let is_later = |it: &Marker| it.start > ended && matches!(it.detail, Detail::User(_));
            let count = || thread.markers.iter().filter(|it| is_later(it)).count();
            let is_labelled = |sample: &Sample| sample.labels != LabelsId::default();
            if thread.stopped_at.is_some()
                || !thread.samples.last().is_some_and(is_labelled)
                || thread.samples.len() - first + count() > MOST_CARRIED
            {
                return Default::default();
            }
            (
                memory::collect(thread.samples.drain(first..)),
                memory::collect(thread.markers.extract_if(.., |it| is_later(it))),
            )
        }));
    }

    fn restore_carried(&mut self, part: &mut Profile) {
        for (thread, (samples, markers)) in part.threads.iter_mut().zip(self.carried.drain(..)) {
            thread.samples.make_room(samples.len());
            thread.samples.splice(..0, samples);
            thread.markers.make_room(markers.len());
            thread.markers.splice(..0, markers);
        }
    }
}

impl Earlier {
    fn add(&mut self, part: &Profile, filter: &Filter) {
        let items = Selection::of(part, filter).items;
        self.by_thread.add(items.iter().map(|&item| Item {
            stack: StackId(0),
            labels: LabelsId::default(),
            ..item
        }));
        self.samples.add(items.into_iter().map(|mut item| {
            let wants_gvl = item.state.holds_gvl() || item.state == State::GvlWait;
            if wants_gvl && item.labels != LabelsId::default() {
                item.thread = Item::ANY_THREAD;
            }
            item
        }));
        (self.loading).add(Selection::of_loads(&Loads::new(part), part, filter).items);
        (self.long_turns).add(Selection::of_long_turns(part, filter).items);
        if part.has_objects() {
            let objects = self.objects_of(part, filter);
            self.object_unit = Some(objects.unit);
            self.objects.add_objects(objects);
        }
    }

    fn objects_of<'a>(&self, part: &'a Profile, filter: &Filter) -> Selection<'a> {
        match self.object_unit {
            Some(unit) => Selection::objects_in(unit, part, filter),
            None => Selection::objects(part, filter),
        }
    }
}

impl<'a> Digest<'a> {
    /// The samples, each with its own thread, but perhaps with no stack or labels.
    pub fn by_thread(&self) -> Selection<'a> {
        let mut own = self.samples.filter_map(Some);
        own.items.truncate(self.own_items);
        self.sums.earlier.by_thread.with(own)
    }

    /// The samples, with the time or the objects of finding and parsing a file charged to that file.
    pub fn with_loads(&self, loads: &Loads) -> Selection<'a> {
        if self.samples.is_of_objects() {
            let (mut objects, mut mover) = (self.samples.filter_map(Some), loads.mover());
            for object in objects.items.iter_mut().rev() {
                object.stack = mover(object.stack).unwrap_or(object.stack);
            }
            // The counts of all that was allocated have no times to be moved by.
            objects.allocated.clear();
            return objects;
        }
        let moved = Selection::of_loads(loads, self.profile, &self.sums.filter);
        let mut all = (self.samples).filter_map(|it| (!loads.is_preparing(it.stack)).then_some(it));
        memory::extend(&mut all.items, self.sums.earlier.loading.with(moved).items);
        all
    }

    /// The samples from when one of a scheduler's fibers kept the event loop from the others.
    pub fn long_turns(&self) -> Selection<'a> {
        let own = Selection::of_long_turns(self.profile, &self.sums.filter);
        self.sums.earlier.long_turns.with(own)
    }

    /// The samples that shares and thresholds are of: those outside idle waits. Where there are
    /// requests, only their own count, and the waits that may hold them up.
    pub fn own_time(&self) -> Selection<'a> {
        let has_requests = !self.sums.routes.all.is_empty() || !self.sums.unfinished.is_empty();
        self.samples.filter_map(|item| {
            let is_own =
                || item.state == State::Blocked || self.profile.labels.is_of_request(item.labels);
            (!item.is_idle && (!has_requests || is_own())).then_some(item)
        })
    }

    pub fn has_objects(&self) -> bool {
        self.sums.earlier.object_unit.is_some() || self.profile.has_objects()
    }

    pub fn objects(&self) -> Selection<'a> {
        let earlier = &self.sums.earlier;
        (earlier.objects).with(earlier.objects_of(self.profile, &self.sums.filter))
    }
}
