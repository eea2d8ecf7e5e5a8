//! The paths that retain a heap snapshot's memory.

use super::{Cell, Limits, Line, Schema, Table};
use crate::analysis::{
    Change, Comparison, Place, Selection, Step, Suspect, Unit, changed_suspects, suspects,
};
use crate::profile::Origin;
use unicode_width::UnicodeWidthStr;

pub const HOLDERS: &str = "holders";

/// A longer path is wrapped.
const PATH_WIDTH: usize = 72;
/// Sharing, or an allocating line, is named only if it has this share of a holder's bytes.
const LEAST_SHARE: f64 = 0.1;
const MOST_SITES: usize = 2;

/// One line of a path. Only a path's first line has its figures.
type Row = (String, Option<Change>);

fn figure(cell: impl Fn(Change) -> Cell) -> impl Fn(&Row) -> Cell {
    move |row| row.1.map_or(Cell::Empty, &cell)
}

fn subject((text, change): Row) -> Line {
    Line::about(Place::named(text, Origin::Profiler)).detail_if(change.is_none())
}

fn retained(change: Change) -> Cell {
    Cell::Amount(change.after.amount, Unit::Bytes)
}

pub fn table(objects: &Selection, limits: Limits) -> Table {
    let whole = Change {
        after: objects.total(),
        ..Change::default()
    };
    let share = |it: Change| Cell::share(it.after.amount, whole.after.amount);
    Schema::new(HOLDERS, "held by")
        .column("size", "retained", figure(retained))
        .column("share", "", figure(share))
        .column(
            "objects",
            "objects",
            figure(|it| Cell::count(it.after.objects)),
        )
        .table(rows(&suspects(objects), whole, limits), subject)
}

pub fn changes(comparison: &Comparison, limits: Limits) -> Table {
    let [before, after] = comparison.firsts();
    let (suspects, whole) = (changed_suspects(before, after), comparison.total().change);
    let bytes = |it: Change| Cell::Change(it.amount(), Unit::Bytes, false);
    let count =
        |it: Change| Cell::Change(it.after.objects - it.before.objects, Unit::Objects, false);
    Schema::new(HOLDERS, "holders that changed")
        .column("change", "change", figure(bytes))
        .column("after", "after", figure(retained))
        .column("objects", "objects", figure(count))
        .table(rows(&suspects, whole, limits), subject)
}

/// The first suspects, and a last row that makes the figures add up to `rest`.
fn rows(suspects: &[Suspect], mut rest: Change, limits: Limits) -> Vec<Row> {
    let mut rows = Vec::<Row>::new();
    for suspect in suspects.iter().take(limits.rows) {
        let Change { before, after } = suspect.change;
        for (left, part) in [(&mut rest.before, before), (&mut rest.after, after)] {
            (left.amount, left.objects) = (left.amount - part.amount, left.objects - part.objects);
        }
        let first = rows.len();
        for (joint, piece) in pieces(suspect) {
            match rows[first..].last_mut() {
                Some((text, _))
                    if limits.is_verbatim || text.width() + piece.width() < PATH_WIDTH =>
                {
                    text.extend([joint, &piece])
                }
                Some(_) => rows.push((
                    joint.trim_start_matches([' ', ',']).to_owned() + &piece,
                    None,
                )),
                None => rows.push((piece, Some(suspect.change))),
            }
        }
    }
    rows.extend((rest.amount().abs() >= 1.0).then(|| ("(everything else)".into(), Some(rest))));
    rows
}

/// Each part of a holder's description, and what goes before it.
fn pieces(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut pieces = Vec::from_iter(suspect.path.iter().map(|&step| (" → ", describe(step))));
    let bytes = suspect.total().amount;
    if suspect.shared > LEAST_SHARE * bytes {
        pieces.push((
            ", ",
            format!(
                "{:.0}% shared with other holders",
                100.0 * (suspect.shared / bytes).min(1.0)
            ),
        ));
    }
    let known: f64 = suspect.sites.iter().map(|site| site.1).sum();
    let sites = suspect
        .sites
        .iter()
        .filter(|site| site.1 >= LEAST_SHARE * known.max(LEAST_SHARE * bytes));
    for (index, ((file, line), _)) in sites.take(MOST_SITES).enumerate() {
        let (joint, verb) = if index == 0 {
            (", ", "allocated at")
        } else {
            (" ", "and")
        };
        pieces.push((joint, format!("{verb} {file}:{line}")));
    }
    pieces
}

fn describe(Step { name, class, count }: Step) -> String {
    let what = match count {
        2.. if !class.starts_with('(') => {
            format!("{} {class}", Cell::count(count as f64))
        }
        _ => class.into(),
    };
    name.map_or_else(|| what.clone(), |name| format!("{name} ({what})"))
}
