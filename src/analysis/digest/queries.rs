//! Sums queries by statement and line, and counts how often one request repeats each.

use crate::Nanos;
use crate::analysis::notifications::{self, TimeRanges};
use crate::analysis::{Attribution, Filter, Grouping, Idleness, Place};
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
    /// Each stack that sent a look-up, with its route and an index into `repeats`.
    pub senders: Rows<(StackId, u32, usize)>,
    /// The seconds outside idle waits, by stack and route, and by whether the thread only helped the
    /// request's own.
    pub seconds: Sums<(StackId, u32, bool), f64>,
    spellings: Spellings,
    /// How often something was sent in a range, by the range's thread and start.
    in_range: FxHashMap<(usize, Nanos, Counted), u64>,
}

/// A read that may be one of an N+1.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LookUp {
    pub sql: Arc<str>,
    pub line: Place,
    pub is_sequels: bool,
}

/// An index into [`Queries::by_site`] or [`Queries::repeats`].
#[derive(PartialEq, Eq, Hash)]
enum Counted {
    Site(usize),
    LookUp(usize),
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
        let attribution = LazyCell::new(|| Attribution::new(part));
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
                    let look_up = marker.cause.filter(|_| is_look_up(&sql)).map(|stack| {
                        let look_up = LookUp {
                            sql: sql.clone(),
                            line: attribution.known_line(stack),
                            is_sequels: user.name == notifications::SEQUEL,
                        };
                        (stack, self.look_ups.index(look_up))
                    });
                    let site = self.by_site.index_or((sql, site), Sent::default);
                    let polls = marker
                        .cause
                        .is_some_and(|stack| idleness.looks_for_work(stack));
                    Some((site, is_cached, look_up, polls))
                });
                let Some((site, is_cached, look_up, polls)) =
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
                if let Some((stack, look_up)) = look_up.filter(|_| !range.is_doubtful) {
                    let route = self.route(&mut routes, range.route);
                    let key = self.repeats.index_or((look_up, route), Repeats::default);
                    let is_first = self.count((index, range.start, Counted::LookUp(key))) == 1;
                    let repeats = &mut self.repeats.values[key];
                    repeats.count += 1.0;
                    repeats.requests += f64::from(is_first) * range.requests;
                    self.senders.index((stack, route, key));
                }
            }
        }
        // Only the range of a thread that has no requests goes on in the next part.
        self.in_range.retain(|&(_, start, _), _| start == 0);
        if !self.look_ups.is_empty() {
            self.add_time(part, filter, &ranges, &idleness);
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

/// A read that isn't one page of many, as `find_each` makes.
fn is_look_up(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    let is_page = sql.contains(" limit ")
        && (sql.contains(" offset ")
            || (sql.contains(" order by ") && (sql.contains(" > ") || sql.contains(" < "))));
    sql.trim_start().starts_with("select") && !is_page
}
