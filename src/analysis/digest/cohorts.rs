//! Where a route's slow requests spent their time, and where its fast ones did.
//!
//! Which requests are slow is known only at the end. So time is summed by cohort: the requests of
//! one route and one length. As the sums grow, lengths are rounded further.

use super::routes::{Route, rounded};
use crate::analysis::requests::finished;
use crate::analysis::{Attribution, Filter, Place};
use crate::memory::{self, Grow};
use crate::profile::{Origin, State};
use crate::rows::{Rows, Sums};
use crate::{Nanos, sort};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MOST_SUMS: usize = 100_000;
/// The first rounding keeps a length within 0.4%, and the last within 6%.
const MOST_BITS: u32 = 8;
const LEAST_BITS: u32 = 4;

/// The shares of a route's requests that count as slow and as fast.
const SLOW: f64 = 0.05;
const FAST: f64 = 0.5;

#[derive(Default)]
pub struct Cohorts {
    by_route: FxHashMap<Arc<str>, Sums<Key, Amounts>>,
    places: Rows<Place>,
    /// How many binary digits of a length are kept, if not all.
    bits: Option<u32>,
}

/// A length, and a place. The sum without a place is of the requests themselves.
type Key = (Nanos, Option<u32>);

#[derive(Clone, Copy, Default)]
struct Amounts {
    seconds: f64,
    /// Of requests, or for a place, of samples.
    count: f64,
}

/// Seconds for one slow request and one fast one.
pub struct Contrast<'a> {
    pub means: [f64; 2],
    /// Each place, its seconds, and how many samples the slow requests have there.
    pub places: Vec<(&'a Place, [f64; 2], f64)>,
}

impl Cohorts {
    pub(super) fn add(&mut self, attribution: &Attribution, filter: &Filter) {
        let (part, mut known) = (attribution.profile, FxHashMap::default());
        for served in finished(part, filter) {
            let (request, bits) = (served.request, self.bits.unwrap_or(Nanos::BITS));
            let (length, count) = (rounded(request.length(), bits), request.count());
            self.by_route.make_room(1);
            let sums = self.by_route.entry(request.name.clone()).or_default();
            (sums.at((length, None))).add(count * request.length() as f64 / 1e9, count);
            for sample in served.samples(&part.labels) {
                known.make_room(1);
                let (stack, state) = (sample.stack, sample.state);
                // Where a thread happened to lose the GVL, or to begin a collection, explains nothing.
                let place = *known.entry((stack, state)).or_insert_with(|| {
                    self.places.index(match state {
                        State::GvlWait => Place::named("waiting for the GVL", Origin::Profiler),
                        State::Gc => Place::named("in GC", Origin::Profiler),
                        _ => attribution.holder(stack, state),
                    })
                });
                let seconds = sample.weight as f64 * part.meta.interval as f64 / 1e9;
                (sums.at((length, Some(place)))).add(count * seconds, sample.weight as f64);
            }
        }
    }

    pub(super) fn coarsen(&mut self) {
        let size = |all: &Self| -> usize { all.by_route.values().map(|it| it.values.len()).sum() };
        while size(self) > MOST_SUMS && self.bits != Some(LEAST_BITS) {
            let bits = *self.bits.insert(self.bits.map_or(MOST_BITS, |it| it - 1));
            for sums in self.by_route.values_mut() {
                for ((length, place), sum) in std::mem::take(sums).into_rows() {
                    (sums.at((rounded(length, bits), place))).add(sum.seconds, sum.count);
                }
            }
        }
    }

    pub fn contrast(&self, route: &Route) -> Contrast<'_> {
        let sums = &self.by_route[&route.name];
        let mut cohorts = memory::collect(sums.iter().filter(|(key, _)| key.1.is_none()));
        sort::by_key(&mut cohorts, |(key, _)| key.0);
        let slow = (route.count - ((1.0 - SLOW) * route.count).ceil()).max(1.0);
        let wanted = [slow, (FAST * route.count).ceil()];
        // By length, the share of that cohort that is slow, and the share that is fast.
        let (mut shares, mut shorter) = (FxHashMap::default(), 0.0);
        shares.make_room(cohorts.len());
        for (&(length, _), Amounts { count, .. }) in cohorts {
            let beyond = [route.count - shorter - count, shorter];
            let share = |side: usize| ((wanted[side] - beyond[side]) / count).clamp(0.0, 1.0);
            shares.insert(length, [0, 1].map(share));
            shorter += count;
        }
        let mut totals = Sums::<Option<u32>, ([f64; 2], f64)>::default();
        for (&(length, place), sum) in sums.iter() {
            let (shares, (seconds, samples)) = (shares[&length], totals.at(place));
            *seconds = [0, 1].map(|it| seconds[it] + shares[it] * sum.seconds / wanted[it]);
            *samples += shares[0] * sum.count;
        }
        let of_place = |(place, &(seconds, samples)): (&Option<u32>, _)| {
            Some((&self.places[(*place)? as usize], seconds, samples))
        };
        Contrast {
            places: memory::collect(totals.iter().filter_map(of_place)),
            means: totals.at(None).0,
        }
    }
}

impl Amounts {
    fn add(&mut self, seconds: f64, count: f64) {
        self.seconds += seconds;
        self.count += count;
    }
}
