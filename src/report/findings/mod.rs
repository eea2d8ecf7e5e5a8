//! Diagnoses with their remedies. Each rule is a file, with a function from [`Evidence`].
//!
//! A wrong finding is worse than none, so in doubt a rule finds nothing.

mod bloat;
mod blocked_event_loop;
mod contention;
mod cpu_starved;
mod deadlock;
mod evidence;
mod exceptions;
mod gc_heavy;
mod gvl_contention;
mod leak;
mod lock_contention;
mod n_plus_one;
mod pool_exhausted;
mod slow_boot;
mod yjit;

use super::Cell;
use crate::analysis::{Filter, Place, Selection, Unit};
use crate::profile::{Datum, Mode};
use crate::{memory, sort};
use evidence::Evidence;

const MOST: usize = 5;
/// How many samples a profile of time must have that aren't idle, and how many a finding must.
const LEAST_SAMPLES: f64 = 100.0;
const LEAST_SAMPLES_A_FINDING: f64 = 20.0;

type Rule = (&'static str, fn(&Evidence) -> Vec<Finding>);

const RULES_OF_TIME: &[Rule] = &[
    ("n_plus_one", n_plus_one::find),
    ("gvl_contention", gvl_contention::find),
    ("pool_exhausted", pool_exhausted::find),
    ("lock_contention", lock_contention::find),
    ("deadlock", deadlock::find),
    ("cpu_starved", cpu_starved::find),
    ("gc_heavy", gc_heavy::find),
    ("exceptions", exceptions::find),
    ("yjit", yjit::find),
    ("blocked_event_loop", blocked_event_loop::find),
    ("slow_boot", slow_boot::find),
];
const RULES_OF_MEMORY: &[Rule] = &[("leak", leak::find), ("bloat", bloat::find)];

pub struct Finding {
    /// The diagnosis, with its evidence and its cost.
    pub message: String,
    pub advice: String,
    /// In seconds or bytes.
    pub cost: f64,
    pub place: Option<Place>,
}

pub struct Findings {
    /// Each with its rule, costliest first.
    pub list: Vec<(&'static str, Finding)>,
    unit: Unit,
    has_enough_samples: bool,
}

/// `all` has the samples in every state that pass the filter. None if no rule can judge them.
pub fn find(all: &Selection, filter: &Filter) -> Option<Findings> {
    let meta = &all.profile.meta;
    let (rules, sample) = match meta.mode {
        _ if meta.lacks_times && meta.mode != Mode::Heap => return None,
        Mode::Wall | Mode::Cpu => (RULES_OF_TIME, meta.period as f64 / 1e9),
        Mode::Retained | Mode::Heap => (RULES_OF_MEMORY, 0.0),
        Mode::Custom => return None,
    };
    let evidence = Evidence::new(all, filter);
    let has_enough_samples = evidence.active.total().amount >= LEAST_SAMPLES * sample;
    let mut list = Vec::new();
    for &(rule, find) in rules.iter().filter(|_| has_enough_samples) {
        let found = find(&evidence).into_iter();
        let sure = found.filter(|finding| finding.cost >= LEAST_SAMPLES_A_FINDING * sample);
        memory::extend(&mut list, sure.map(|finding| (rule, finding)));
    }
    sort::descending(&mut list, |row| row.1.cost);
    list.truncate(MOST);
    Some(Findings {
        list,
        unit: all.unit,
        has_enough_samples,
    })
}

impl Findings {
    /// What to say in place of an empty list.
    pub fn verdict(&self) -> Option<&'static str> {
        self.list
            .is_empty()
            .then_some(match self.has_enough_samples {
                true => "Nothing stands out.",
                false => "There are too few samples for any finding.",
            })
    }

    /// For Ruby and for JSON.
    pub fn rows(&self) -> Datum {
        let row = |(rule, finding): &(&'static str, Finding)| {
            let place = finding
                .place
                .as_ref()
                .filter(|place| !place.file.is_empty());
            let line = place.map(|place| place.line).filter(|&line| line > 0);
            Datum::fields([
                ("rule", Datum::symbol(rule)),
                ("message", finding.message.clone().into()),
                ("advice", finding.advice.clone().into()),
                match self.unit {
                    Unit::Seconds => ("seconds", Datum::Float(finding.cost)),
                    _ => ("bytes", (finding.cost.round() as u64).into()),
                },
                (
                    "file",
                    place.map_or(Datum::Nil, |it| it.file.clone().into()),
                ),
                (
                    "line",
                    line.map_or(Datum::Nil, |it| Datum::Integer(it.into())),
                ),
            ])
        };
        Datum::List(self.list.iter().map(row).collect())
    }
}

impl Finding {
    /// Empty if it has none.
    pub fn location(&self) -> String {
        self.place.as_ref().map(Place::location).unwrap_or_default()
    }
}

fn time(seconds: f64) -> Cell {
    Cell::Amount(seconds, Unit::Seconds)
}

fn size(bytes: f64) -> Cell {
    Cell::Amount(bytes, Unit::Bytes)
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", 100.0 * (part / whole).min(1.0))
}
