//! Sums queries by statement and line, and counts how often one request repeats each.

use super::look_ups::{self, LookUp, Purpose, Purposes};
use super::shape::Shape;
use crate::Nanos;
use crate::analysis::notifications::{self, TimeRanges};
use crate::analysis::{Filter, Grouping, Idleness, Place};
use crate::memory::Grow;
use crate::profile::{Detail, Marker, Profile};
use crate::record::sql::Spellings;
use crate::rows::{Rows, Sums};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::sync::Arc;

#[derive(Default)]
pub struct Queries {
    pub total: Sent,
    /// By text, and by the application's line if there is one.
    pub by_site: Sums<(Arc<str>, Option<Place>), Sent>,
    pub look_ups: Rows<LookUp>,
    /// None stands for threads that have no requests.
    pub routes: Rows<Option<String>>,
    /// By index into those two.
    pub repeats: Sums<(u32, u32), Repeats>,
    /// By stack and route, and for a look-up by its index into `repeats`.
    pub senders: Sums<(StackId, u32, Option<usize>), Traffic>,
    /// The seconds outside idle waits, by stack and route, and by whether the thread only helped the
    /// request's own.
    pub seconds: Sums<(StackId, u32, bool), f64>,
    spellings: Spellings,
    shapes: Sums<Arc<str>, Option<Shape>>,
    /// How often something was sent in a range, by the range's thread and start.
    in_range: FxHashMap<(usize, Nanos, Counted), u64>,
}

#[derive(PartialEq, Eq, Hash)]
enum Counted {
    /// An index into [`Queries::by_site`].
    Site(usize),
    /// An index into [`Queries::repeats`].
    LookUp(usize),
    Pages,
    /// How many pages had been read when this one of [`Queries::look_ups`] last came.
    PagesBefore(u32),
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub queries: f64,
    /// The rows after each query's first.
    pub more_rows: f64,
    pub seconds: f64,
}

/// The sums of a query's markers, or of a view's.
#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub time: Nanos,
    pub count: i64,
    pub cached: i64,
    /// The most times that one request made the query.
    pub most: i64,
}

#[derive(Default)]
pub struct Repeats {
    pub count: f64,
    pub cached: f64,
    /// How many requests made any of them.
    pub requests: f64,
}

impl Sent {
    pub(super) fn add(&mut self, marker: &Marker, is_cached: bool) {
        let length = marker.end.unwrap_or(0).saturating_sub(marker.start);
        self.time = self.time.saturating_add(length);
        self.cached += i64::from(is_cached);
        self.count += i64::from(!is_cached);
    }
}

impl Queries {
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let ranges = LazyCell::new(|| TimeRanges::all(part));
        let idleness = LazyCell::new(|| Idleness::new(part));
        let purposes = LazyCell::new(|| Purposes::new(part));
        let call_sites = LazyCell::new(|| notifications::call_sites(part));
        let (keeps_thread, keeps) = (filter.threads(), filter.markers(part));
        let (mut known, mut routes) = (FxHashMap::default(), FxHashMap::default());
        let threads = part.threads.iter().enumerate();
        for (index, thread) in threads.filter(|(_, thread)| keeps_thread(thread)) {
            for marker in &thread.markers {
                let Detail::User(user) = &marker.detail else {
                    continue;
                };
                // Equal notifications share one payload.
                known.make_room(1);
                let read = known.entry((Arc::as_ptr(user), marker.cause));
                let read = *read.or_insert_with(|| {
                    let (sql, is_cached) = notifications::statement(user)?;
                    let frame = marker.cause.and_then(|stack| call_sites[stack.index()]);
                    let site = frame.and_then(|it| Grouping::Line.place(part, part.stacks[it]));
                    let site = site.map(|place| Place {
                        name: String::new(),
                        ..place
                    });
                    let sql = self.spellings.first(sql);
                    let shape = self.shapes.index_or(sql.clone(), || Shape::of(&sql));
                    let purpose = match (marker.cause, &self.shapes.values[shape]) {
                        (Some(stack), Some(shape)) => {
                            purposes.of((user, stack), (&sql, shape), |it| self.look_ups.index(it))
                        }
                        _ => Purpose::Other,
                    };
                    let site = self.by_site.index_or((sql, site), Sent::default);
                    let polls = marker
                        .cause
                        .is_some_and(|stack| idleness.looks_for_work(stack));
                    Some((site, is_cached, purpose, polls))
                });
                let Some((site, is_cached, purpose, polls)) =
                    read.filter(|_| keeps(thread, marker))
                else {
                    continue;
                };
                self.total.add(marker, is_cached);
                self.by_site.values[site].add(marker, is_cached);
                let Some(range) = ranges[index].at(marker.start).filter(|_| !polls) else {
                    continue;
                };
                let times = range.a_request(self.count((index, range.start, Counted::Site(site))));
                let most = &mut self.by_site.values[site].most;
                *most = (*most).max(times as i64);
                let Some(stack) = marker.cause.filter(|_| !range.is_doubtful) else {
                    continue;
                };
                let route = self.route(&mut routes, range.route);
                let key = self
                    .repeatable((index, range.start), purpose)
                    .map(|look_up| {
                        let key = self.repeats.index_or((look_up, route), Repeats::default);
                        let is_first = self.count((index, range.start, Counted::LookUp(key))) == 1;
                        let repeats = &mut self.repeats.values[key];
                        repeats.count += 1.0;
                        repeats.cached += f64::from(is_cached);
                        repeats.requests += f64::from(is_first) * range.requests;
                        key
                    });
                let traffic = self.senders.at((stack, route, key));
                traffic.queries += 1.0;
                traffic.more_rows += look_ups::rows(user).unwrap_or(0).saturating_sub(1) as f64;
                traffic.seconds +=
                    marker.end.unwrap_or(0).saturating_sub(marker.start) as f64 / 1e9;
            }
        }
        // Only the range of a thread that has no requests goes on in the next part.
        self.in_range.retain(|&(_, start, _), _| start == 0);
        if !self.look_ups.is_empty() {
            self.add_time(part, filter, &ranges, &idleness);
        }
    }

    /// Counts a page, or returns the index of a look-up, unless it is a page's own.
    fn repeatable(&mut self, (thread, start): (usize, Nanos), purpose: Purpose) -> Option<u32> {
        let pages = (thread, start, Counted::Pages);
        match purpose {
            Purpose::Other => None,
            Purpose::Page => {
                self.count(pages);
                None
            }
            Purpose::LookUp {
                index,
                may_serve_page,
            } => {
                let pages = self.in_range.get(&pages).filter(|_| may_serve_page);
                let is_new_page = pages.copied().is_some_and(|pages| {
                    self.in_range.make_room(1);
                    let key = (thread, start, Counted::PagesBefore(index));
                    self.in_range.insert(key, pages) != Some(pages)
                });
                (!is_new_page).then_some(index)
            }
        }
    }

    fn count(&mut self, key: (usize, Nanos, Counted)) -> u64 {
        self.in_range.make_room(1);
        let count = self.in_range.entry(key).or_default();
        *count += 1;
        *count
    }

    fn route<'a>(
        &mut self,
        known: &mut FxHashMap<Option<&'a str>, u32>,
        name: Option<&'a str>,
    ) -> u32 {
        known.make_room(1);
        *(known.entry(name)).or_insert_with(|| self.routes.index(name.map(String::from)))
    }

    fn add_time(
        &mut self,
        part: &Profile,
        filter: &Filter,
        ranges: &[TimeRanges],
        idleness: &Idleness,
    ) {
        let (keeps_thread, keeps) = (filter.threads(), filter.samples(part));
        let mut routes = FxHashMap::default();
        // A thread that helps a request has no record of it, but has its labels.
        let mut by_labels = FxHashMap::default();
        for request in part.threads.iter().flat_map(|thread| &thread.requests) {
            by_labels.make_room(1);
            by_labels.insert(request.labels, &*request.name);
        }
        let threads = part.threads.iter().zip(ranges);
        for (thread, ranges) in threads.filter(|(thread, _)| keeps_thread(thread)) {
            let is_idle = idleness.of_thread(thread);
            for sample in &thread.samples {
                let helped = thread
                    .requests
                    .is_empty()
                    .then(|| by_labels.get(&sample.labels));
                let own = || {
                    Some((
                        ranges.at(sample.time).filter(|it| !it.is_doubtful)?.route,
                        false,
                    ))
                };
                if let Some((route, helps)) =
                    helped.flatten().map(|&it| (Some(it), true)).or_else(own)
                    && keeps(sample.stack, sample.labels)
                    && !is_idle(sample)
                {
                    let route = self.route(&mut routes, route);
                    let seconds = sample.weight as f64 * part.meta.interval as f64 / 1e9;
                    *self.seconds.at((sample.stack, route, helps)) += seconds;
                }
            }
        }
    }
}
