//! What each wait was for, who waited, and who was in the way.

use super::cell::counted;
use super::culprit::Culprits;
use super::{Cell, Line, Table};
use crate::analysis::{Place, Unit, Wait, WaitKind};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Origin};
use crate::rows::{Rows, largest_first};
use crate::sort;
use rustc_hash::FxHashMap;

/// A holder or a set of labels with less of its wait than this gets no line.
const LEAST_DETAIL: f64 = 0.02;

/// How much of the table is shown.
pub struct Limits {
    pub rows: usize,
    /// The most holders under one row, and the most sets of labels.
    pub details: usize,
    /// The least seconds that a row must have.
    pub least: f64,
}

/// The waits of one kind at one line.
pub struct Site<'a> {
    seconds: f64,
    pub waits: Vec<&'a Wait>,
}

/// Each with its line, which is named for what it waited for.
pub fn sites<'a>(culprits: &Culprits, waits: &'a [Wait]) -> Vec<(Place, Site<'a>)> {
    let (mut keys, mut sites) = (Rows::default(), Vec::<Site>::new());
    for wait in waits {
        let index = keys.index((phrase(culprits, wait), culprits.line(wait.stack))) as usize;
        if index == sites.len() {
            let site = Site {
                seconds: 0.0,
                waits: Vec::new(),
            };
            memory::push(&mut sites, site);
        }
        sites[index].seconds += wait.seconds;
        memory::push(&mut sites[index].waits, wait);
    }
    let named = |((phrase, place), site): ((String, Place), Site<'a>)| {
        let call = site.call(culprits).filter(|call| *call != place.name);
        let call = call.map_or(String::new(), |call| format!(" ({call})"));
        let name = format!("{phrase}{}, at {}{call}", site.remark(), place.name);
        (Place { name, ..place }, site)
    };
    memory::collect(keys.into_iter().zip(sites).map(named))
}

/// A row for each of the application's lines that waited, and under it, its holders and labels.
pub fn table(culprits: &Culprits, waits: &[Wait], limits: &Limits) -> Table {
    let mut rows = sites(culprits, waits);
    let whole: f64 = rows.iter().map(|(_, site)| site.seconds).sum();
    sort::descending(&mut rows, |row| row.1.seconds);

    let mut lines = Vec::new();
    let shown = rows
        .into_iter()
        .filter(|(_, site)| site.seconds > limits.least);
    for (place, site) in shown.take(limits.rows) {
        let kind = site.waits[0].kind;
        let mut add = |role: &str, place, seconds, of| {
            let cells = vec![
                Cell::Amount(seconds, Unit::Seconds),
                Cell::share(seconds, of),
            ];
            let line = Line {
                is_detail: role != "waiter",
                tags: vec![("kind", kind.name().into()), ("role", role.into())],
                ..Line::new(cells, place)
            };
            memory::push(&mut lines, line);
        };
        let labels = largest_first(site.waits.iter().map(|wait| (wait.labels, wait.seconds)));
        let whose = match labels[..] {
            [(only, _)] => culprits.for_labels(only),
            _ => String::new(),
        };
        let name = place.name + &whose;
        add("waiter", Place { name, ..place }, site.seconds, whole);

        let is_shown = |seconds: f64| seconds >= LEAST_DETAIL * site.seconds;
        let holders = site.holders(culprits).into_iter();
        for (place, seconds) in holders
            .filter(|(_, seconds)| is_shown(*seconds))
            .take(limits.details)
        {
            add("holder", place, seconds, site.seconds);
        }
        let several = labels
            .iter()
            .filter(|&&(_, seconds)| labels.len() > 1 && is_shown(seconds));
        for &(set, seconds) in several.take(limits.details) {
            let name = match set == LabelsId::default() {
                true => "with no labels".into(),
                false => format!("for {}", culprits.profile.labels.describe(set)),
            };
            add(
                "labels",
                Place::named(name, Origin::Profiler),
                seconds,
                site.seconds,
            );
        }
    }
    let columns = [("waited", "waited"), ("share", "")];
    Table {
        lines,
        is_prose: true,
        ..Table::new("wait_sites", "the longest waits", &columns, [])
    }
}

/// A library's lock, pool or queue is named by the library.
fn phrase(culprits: &Culprits, wait: &Wait) -> String {
    let (phrase, caller) = (
        culprits.kinds.phrase(wait.stack),
        culprits.library_frame(wait.stack),
    );
    let is_shared = matches!(wait.kind, WaitKind::Lock | WaitKind::Pool | WaitKind::Queue);
    let place = Some(culprits.line_of(caller))
        .filter(|_| is_shared && caller != culprits.frame(wait.stack));
    match place.as_ref().and_then(Place::library) {
        Some(library) => format!("{phrase} in {library}"),
        None => phrase,
    }
}

impl Site<'_> {
    fn remark(&self) -> String {
        let capacity = self
            .waits
            .iter()
            .map(|wait| wait.capacity)
            .max()
            .unwrap_or(0);
        let in_fibers: f64 = self.waits.iter().map(|wait| wait.in_fibers).sum();
        let full = match capacity {
            0 => String::new(),
            1 => " (its 1 connection held)".into(),
            _ => format!(
                " (all {} held)",
                counted(capacity.into(), "connection", "connections")
            ),
        };
        full + if in_fibers > self.seconds / 2.0 {
            ", by fibers"
        } else {
            ""
        }
    }

    /// The method in which the largest of them blocked, unless that says nothing more.
    fn call<'a>(&self, culprits: &Culprits<'a>) -> Option<&'a str> {
        let largest = self.waits[0];
        let leaf = culprits.kinds.calls(largest.stack).next()?;
        (!matches!(largest.kind, WaitKind::Pool | WaitKind::Other)).then_some(leaf.name)
    }

    /// By what they were doing. Time with no known holder is one of them.
    fn holders(&self, culprits: &Culprits) -> Vec<(Place, f64)> {
        let all = || self.waits.iter().flat_map(|wait| &wait.holders);
        let by_holder = largest_first(
            all().map(|&(holder, state, seconds)| ((holder.stack, holder.labels, state), seconds)),
        );
        let mut groups = FxHashMap::<Place, Option<LabelsId>>::default();
        let mut parts = Vec::new();
        for ((stack, labels, state), seconds) in by_holder {
            let place = culprits.holder(stack, state);
            groups.make_room(1);
            let shared = groups.entry(place.clone()).or_insert(Some(labels));
            *shared = shared.filter(|&earlier| earlier == labels);
            memory::push(&mut parts, (place, seconds));
        }
        let named = largest_first(parts).into_iter().map(|(place, seconds)| {
            let whose = culprits.for_labels(groups[&place].unwrap_or_default());
            (
                Place {
                    name: format!("held by {}{whose}", place.name),
                    ..place
                },
                seconds,
            )
        });
        let unknown = self.seconds - all().map(|holder| holder.2).sum::<f64>();
        let has_holders = self.waits[0].kind.has_holders();
        let rest = has_holders.then(|| (Place::named("holder unknown", Origin::Profiler), unknown));
        largest_first(named.chain(rest))
    }
}
