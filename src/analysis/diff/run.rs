//! One profile of a comparison, as independent events.

use crate::analysis::digest::Route;
use crate::analysis::{Filter, Item, Scope, Selection, Tally, Unit, WaitKind, WaitKinds};
use crate::profile::{DropReason, State};

/// How much one sample of a wait varies between equal runs, as a share of its length.
const SLEEP_VARIATION: f64 = 0.1;
const WAIT_VARIATION: f64 = 0.5;
/// A thread loses its CPU for about this many seconds at a time.
const TIME_SLICE: f64 = 0.004;
/// How much the CPU time of the same work varies between runs on a shared machine.
const CPU_VARIATION: f64 = 0.15;

pub struct Run<'a> {
    /// Without the waits for the GVL or a CPU, which fall on whatever happens to be running, and
    /// those for other threads, which would count their time twice.
    pub work: Selection<'a>,
    pub routes: &'a [Route],
    pub gvl_wait: Tally,
    pub cpu_wait: Tally,
    pub thread_wait: Tally,
    /// What its figures have been multiplied by.
    pub scale: f64,
    /// How many times slower than usual the machine ran it.
    pub slowness: f64,
    /// A side has one run, and no filter picked among its samples, so the CPU clock is relied on
    /// for their sum.
    is_clocked: bool,
}

impl<'a> Run<'a> {
    /// `runs` is how many the smaller side has. Their spread says more than a guess at how much an
    /// event varies, so that guess then counts for less.
    pub fn new(all: &Selection<'a>, routes: &'a [Route], filter: &Filter, runs: usize) -> Self {
        let has_events = all.unit == Unit::Seconds && !all.profile.meta.lacks_times;
        let has_late = all.profile.counts.dropped.contains_key(&DropReason::Late);
        let has_all_threads = filter.thread.is_empty() && all.profile.threads.len() > 1;
        let kinds = WaitKinds::new(all.profile);
        let [mut gvl_wait, mut cpu_wait, mut thread_wait] = [Tally::default(); 3];
        let work = all.filter_map(|mut item| {
            let kind = (item.state == State::Blocked).then(|| kinds.of(item.stack));
            // A wait for a CPU is taken off each sample in proportion, and its error with it. Several
            // runs can afford the whole error, as a margin for a machine that drifts between sides.
            let kept = match runs == 1 && item.cpu_wait > 0.0 {
                true => 1.0 - (item.cpu_wait / item.tally.amount).min(1.0),
                false => 1.0,
            };
            item.tally.variance *= kept;
            if has_events {
                let of_events =
                    (kept * variation(item.state, kind, has_late)).powi(2) * item.squares;
                item.tally.variance = item.tally.variance.max(of_events / runs as f64);
            }
            if item.state == State::GvlWait && filter.state != Some(Scope::Gvl) {
                gvl_wait += item.tally;
                return None;
            }
            if kind == Some(WaitKind::Thread) && has_all_threads && filter.state.is_none() {
                thread_wait += item.tally;
                return None;
            }
            let lost = Tally::new(item.cpu_wait, item.cpu_wait * TIME_SLICE);
            cpu_wait += lost;
            item.tally.amount = (item.tally.amount - lost.amount).max(0.0);
            item.tally.variance += kept * lost.variance;
            Some(Item {
                cpu_wait: 0.0,
                ..item
            })
        });
        Self {
            work,
            routes,
            gvl_wait,
            cpu_wait,
            thread_wait,
            scale: 1.0,
            slowness: 1.0,
            is_clocked: runs == 1
                && has_events
                && filter.focus.is_empty()
                && filter.ignore.is_empty(),
        }
    }

    pub fn route(&self, name: &str) -> Option<&'a Route> {
        self.routes.iter().find(|it| *it.name == *name)
    }

    /// The same run with only some of its work.
    pub fn only(&self, keeps: impl Fn(&Item) -> bool) -> Self {
        Self {
            work: self.work.filter_map(|item| keeps(&item).then_some(item)),
            ..*self
        }
    }

    /// Stalls blur which row had the running time, but not how much there was. So a row is also
    /// the whole less the other rows. This is the variance of the whole, plus that of all rows.
    pub fn most_variance(&self) -> f64 {
        let running = self.only(|item| item.state == State::Running).work.total();
        let period = self.scale * self.work.profile.meta.period as f64 / 1e9;
        let of_clock = running.amount * period + (CPU_VARIATION * running.amount).powi(2);
        match self.is_clocked {
            true => 2.0 * self.work.total().variance - running.variance + of_clock,
            false => f64::INFINITY,
        }
    }

    pub fn scale_by(&mut self, factor: f64) {
        let of_items = self.work.items.iter_mut().map(|item| &mut item.tally);
        for tally in of_items.chain([
            &mut self.gvl_wait,
            &mut self.cpu_wait,
            &mut self.thread_wait,
        ]) {
            tally.scale(factor);
        }
        self.scale *= factor;
    }

    /// The work, as it would have been at the machine's usual speed.
    pub fn adjusted(&self) -> Selection<'a> {
        self.work.filter_map(|mut item| {
            if item.state.uses_cpu() {
                item.tally.scale(self.slowness.recip());
            }
            Some(item)
        })
    }
}

/// Running code is sampled tick by tick, but a wait, a collection or a stall that made a sample
/// late is one event however long.
fn variation(state: State, kind: Option<WaitKind>, has_late_samples: bool) -> f64 {
    match state {
        State::Running if has_late_samples => 1.0,
        State::Running | State::Native => 0.0,
        State::Gc | State::GvlWait => 1.0,
        State::Blocked if kind == Some(WaitKind::Sleep) => SLEEP_VARIATION,
        State::Blocked => WAIT_VARIATION,
    }
}
