//! Who holds the memory.

use super::{Cell, Line, Table};
use crate::analysis::{
    Change, Comparison, Place, Selection, Step, Suspect, Unit, changed_suspects, suspects,
};
use crate::memory;
use crate::profile::Origin;
use unicode_width::UnicodeWidthStr;

/// A path that is longer goes on in the next line.
const PATH_WIDTH: usize = 72;
/// Less sharing isn't named, and nor is a line that allocated less of a holder's tracked bytes.
const LEAST_SHARE: f64 = 0.1;
const MOST_SITES: usize = 2;

pub fn table(objects: &Selection, top: usize, is_for_json: bool) -> Table {
    let (whole, mut suspects) = (objects.total(), suspects(objects));
    suspects.truncate(top);
    let cells = |Change { after, .. }| {
        vec![
            Cell::Amount(after.amount, Unit::Bytes),
            Cell::share(after.amount, whole.amount),
            Cell::Amount(after.objects, Unit::Objects),
        ]
    };
    let columns = [("size", "retained"), ("share", ""), ("objects", "objects")];
    let total = Change {
        after: whole,
        ..Change::default()
    };
    with_paths(
        Table::new("holders", "held by", &columns, []),
        &suspects,
        total,
        cells,
        is_for_json,
    )
}

pub fn changes(comparison: &Comparison, top: usize, is_for_json: bool) -> Table {
    let [before, after] = comparison.firsts();
    let mut suspects = changed_suspects(before, after);
    suspects.truncate(top);
    let cells = |change: Change| {
        vec![
            Cell::Change(change.amount(), Unit::Bytes, false),
            Cell::Amount(change.after.amount, Unit::Bytes),
            Cell::Change(
                change.after.objects - change.before.objects,
                Unit::Objects,
                false,
            ),
        ]
    };
    let columns = [
        ("change", "change"),
        ("after", "after"),
        ("objects", "objects"),
    ];
    let table = Table::new("holders", "holders that changed", &columns, []);
    with_paths(
        table,
        &suspects,
        comparison.total().change,
        cells,
        is_for_json,
    )
}

/// Gives a table its lines, which add up to `rest`. Only for JSON is a path always on one.
fn with_paths(
    mut table: Table,
    suspects: &[Suspect],
    mut rest: Change,
    cells_of: impl Fn(Change) -> Vec<Cell>,
    is_for_json: bool,
) -> Table {
    for suspect in suspects {
        let (cells, Change { before, after }) = (cells_of(suspect.change), suspect.change);
        for (left, part) in [(&mut rest.before, before), (&mut rest.after, after)] {
            (left.amount, left.objects) = (left.amount - part.amount, left.objects - part.objects);
        }
        let mut texts = Vec::<String>::new();
        for (joint, piece) in pieces(suspect) {
            match texts.last_mut() {
                Some(text) if is_for_json || text.width() + piece.width() < PATH_WIDTH => {
                    text.extend([joint, &piece])
                }
                Some(_) => memory::push(
                    &mut texts,
                    joint.trim_start_matches([' ', ',']).to_owned() + &piece,
                ),
                None => texts.push(piece),
            }
        }
        let lines = texts.into_iter().enumerate().map(|(index, text)| {
            let cells = if index == 0 {
                cells.clone()
            } else {
                vec![Cell::Empty; cells.len()]
            };
            Line {
                is_detail: index > 0,
                ..Line::new(cells, Place::named(text, Origin::Profiler))
            }
        });
        memory::extend(&mut table.lines, lines);
    }
    let others = Line::new(
        cells_of(rest),
        Place::named("(everything else)", Origin::Profiler),
    );
    memory::extend(
        &mut table.lines,
        (rest.amount().abs() >= 1.0).then_some(others),
    );
    table
}

/// Each part of a holder's description, and what goes before it.
fn pieces(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut pieces = memory::collect(suspect.path.iter().map(|&step| (" → ", describe(step))));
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
            format!("{} {class}", Cell::Amount(count as f64, Unit::Objects))
        }
        _ => class.into(),
    };
    name.map_or_else(|| what.clone(), |name| format!("{name} ({what})"))
}
