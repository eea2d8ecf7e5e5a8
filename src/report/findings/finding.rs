//! What a rule finds, and how its figures are written.

use crate::analysis::{Place, Unit};
use crate::profile::Datum;
use crate::report::cell::Cell;

/// The most findings in a report.
pub const MOST: usize = 5;

pub struct Finding {
    /// The diagnosis, with its evidence and its cost.
    pub message: String,
    pub advice: String,
    /// In seconds or bytes.
    pub cost: f64,
    pub place: Option<Place>,
}

pub struct Findings {
    /// What the reader must know before any figure, and which is no fault of the program.
    pub banner: Option<String>,
    /// Each finding with the name of its rule, costliest first.
    pub list: Vec<(&'static str, Finding)>,
    pub(super) unit: Unit,
    pub(super) has_enough_samples: bool,
}

impl Findings {
    /// For a comparison, which has no banner.
    pub fn new(list: Vec<(&'static str, Finding)>, unit: Unit) -> Self {
        Self {
            banner: None,
            list,
            unit,
            has_enough_samples: true,
        }
    }

    /// What to say in place of an empty list.
    pub fn verdict(&self) -> Option<&'static str> {
        self.list
            .is_empty()
            .then_some(match self.has_enough_samples {
                true => "Nothing stands out.",
                false => "There are too few samples for any finding.",
            })
    }

    /// The findings as Ruby's Hashes and JSON's objects.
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
    /// The file and line, or an empty text.
    pub fn location(&self) -> String {
        self.place.as_ref().map(Place::location).unwrap_or_default()
    }
}

pub(super) fn time(seconds: f64) -> Cell {
    Cell::time(seconds)
}

pub(super) fn size(bytes: f64) -> Cell {
    Cell::Amount(bytes, Unit::Bytes)
}

pub(super) fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", 100.0 * (part / whole).min(1.0))
}
