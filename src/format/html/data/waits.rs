//! The event tables of who was in the way.

use super::columns::Columns;
use super::event_table::{Entry, EventTable, Runs};
use super::part::{Part, has_timeline};
use crate::analysis::{self, Filter, Idleness, Wait};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Mode, SpanKind, State};
use crate::report::views::waits;
use crate::report::{blame, footprint};
use crate::rows::Rows;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

/// Past this many overlaps of a wait for the GVL with a hold, a sample of them is looked at.
const MOST_OVERLAPS: usize = 4_000_000;

pub struct Waits {
    /// Waits for the GVL. A key is the holder's place.
    pub blame: EventTable<1>,
    pub is_blame_estimated: bool,
    /// The waits of suspended fibers. A key is a node.
    pub fibers: EventTable<1>,
    /// Waits for locks and pools. A key is an index into `holds`.
    pub holders: EventTable<1>,
    /// The waiter's stack, and the holder's stack, state and labels.
    holds: Rows<(StackId, StackId, State, LabelsId)>,
}

impl Default for Waits {
    fn default() -> Self {
        let table = |name| EventTable::new(name, ["time"]);
        Self {
            blame: table("blame"),
            is_blame_estimated: false,
            fibers: table("fibers"),
            holders: table("holders"),
            holds: Rows::default(),
        }
    }
}

impl Waits {
    pub fn add(&mut self, part: &mut Part) {
        if has_timeline(part.profile) {
            self.add_blame(part);
        }
        if part.profile.meta.mode == Mode::Wall {
            self.add_holders(part);
        }
        self.add_fibers(part);
    }

    fn add_blame(&mut self, part: &mut Part) {
        let (profile, mut places) = (part.profile, FxHashMap::default());
        let mut runs = Runs::new(&mut self.blame, (profile.meta.period / 2) as i64);
        let is_exact = analysis::blame_each_wait(profile, MOST_OVERLAPS, |wait| {
            places.make_room(1);
            let place = || (part.places).index(&blame::place_of(&part.attribution, wait.holder));
            let key = *places.entry(wait.holder).or_insert_with(place) as u64;
            let time = [wait.nanoseconds.round() as u64];
            runs.add(Entry::new(wait.thread, wait.labels, key, wait.span, time));
        });
        self.is_blame_estimated |= !is_exact;
    }

    fn add_holders(&mut self, part: &Part) {
        let interval = part.profile.meta.interval as i64;
        let mut runs = Runs::new(&mut self.holders, interval);
        analysis::waits_in_parts(part.profile, &Filter::default(), |wait| {
            let hold = (
                wait.stack,
                wait.holder.stack,
                wait.state,
                wait.holder.labels,
            );
            let (key, time) = (self.holds.index(hold).into(), part.time(wait.time));
            let span = time.saturating_sub(interval / 2)..time.saturating_add(interval / 2);
            let time = [(wait.seconds * 1e9).round() as u64];
            runs.add(Entry::new(wait.thread, wait.labels, key, span, time));
        });
    }

    fn add_fibers(&mut self, part: &mut Part) {
        let (profile, idleness) = (part.profile, Idleness::new(part.profile));
        for (index, thread) in profile.threads.iter().enumerate() {
            for span in &thread.spans {
                if let (SpanKind::FibersWaited { total }, Some(stack)) = (span.kind, span.stack)
                    && !idleness.of_fiber(thread, stack, span.labels)
                {
                    let node = part.node(stack, State::Blocked).into();
                    let times = part.time(span.start)..part.time(span.end);
                    (self.fibers).push(Entry::new(index, span.labels, node, times, [total]));
                }
            }
        }
    }

    /// The columns `sites` have each node of `all` the waits, and its row's place.
    pub fn finish(&self, last: &mut Part, all: &[Wait], columns: &mut Columns) {
        footprint::require([(last.profile, all.len())], 0);
        let mut rows = Vec::new();
        for (place, site) in waits::sites(&last.attribution, all) {
            let (place, has_holders) =
                (last.places.index(&place), site.waits[0].kind.has_holders());
            let is_for_threads = site.is_for_threads().into();
            for wait in site.waits {
                let node = last.node(wait.stack, State::Blocked).into();
                memory::push(&mut rows, [node, place, has_holders.into(), is_for_threads]);
            }
        }
        for (index, name) in ["node", "place", "hasHolders", "isForThreads"]
            .into_iter()
            .enumerate()
        {
            columns.add(format!("sites.{name}"), rows.iter().map(|row| row[index]));
        }
        let rows = memory::collect(self.holds.iter().map(|&(waiter, holder, state, labels)| {
            let place = last.places.index(&last.attribution.holder(holder, state));
            let node = last.node(waiter, State::Blocked);
            [node.into(), place, labels.0.into()]
        }));
        for (index, name) in ["node", "place", "labels"].into_iter().enumerate() {
            columns.add(format!("holds.{name}"), rows.iter().map(|row| row[index]));
        }
    }
}
