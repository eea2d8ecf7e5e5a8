//! Who holds the memory.

use super::{Cell, Line, Table};
use crate::analysis::{Place, Selection, Step, Suspect, Unit, suspects};
use crate::memory;
use crate::profile::Origin;
use unicode_width::UnicodeWidthStr;

/// A path that is longer goes on in the next line.
const PATH_WIDTH: usize = 72;
/// Less sharing isn't named, and nor is a line that allocated less of a holder's tracked bytes.
const LEAST_SHARE: f64 = 0.1;
const MOST_SITES: usize = 2;

pub fn table(objects: &Selection, top: usize, is_for_json: bool) -> Table {
    let whole = objects.total().amount;
    let rows = suspects(objects).into_iter().take(top).map(|suspect| {
        let total = suspect.total();
        let cells = vec![
            Cell::Amount(total.amount, Unit::Bytes),
            Cell::share(total.amount, whole),
            Cell::Amount(total.objects, Unit::Objects),
        ];
        (cells, suspect)
    });
    let columns = [("size", "retained"), ("share", ""), ("objects", "objects")];
    with_paths(
        Table::new("holders", "held by", &columns, []),
        rows,
        is_for_json,
    )
}

/// Gives a table its lines. Only for JSON is a path always on one.
pub fn with_paths<'a>(
    mut table: Table,
    rows: impl Iterator<Item = (Vec<Cell>, Suspect<'a>)>,
    is_for_json: bool,
) -> Table {
    for (cells, suspect) in rows {
        let mut texts = Vec::<String>::new();
        for (joint, piece) in pieces(&suspect) {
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
    table
}

/// Each part of a holder's description, and what goes before it.
fn pieces(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut pieces = memory::collect(suspect.path.iter().map(|&step| (" → ", describe(step))));
    let bytes = suspect.total().amount;
    if suspect.shared > LEAST_SHARE * bytes {
        pieces.push((
            ", ",
            format!("{:.0}% shared", 100.0 * (suspect.shared / bytes).min(1.0)),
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
