//! Source files, with each line's weight beside it.

use super::{Cell, Table, time};
use crate::analysis::{Grouping, Place, Selection, Unit, rank};
use crate::profile::Origin;
use crate::{memory, sort};
use std::collections::BTreeMap;
use std::fs;

/// The lines shown around one that has weight.
const CONTEXT: i32 = 2;
const LARGEST_FILE: u64 = 16 << 20;

/// Only files with these endings or a `#!` line are shown, since an untrusted profile may name any
/// file.
const SOURCE_ENDINGS: &str =
    "rb rake ru erb haml slim builder jbuilder gemspec Gemfile Rakefile c cc cpp h rs go py";

pub struct Listing {
    /// Its short name.
    pub file: String,
    pub path: String,
    pub origin: Origin,
    /// By line, its own and total weight. Line 0 has what no line is known for.
    pub lines: BTreeMap<i32, (f64, f64)>,
    /// By line, the part of its own weight that is GC, if that has a column.
    gc: Option<BTreeMap<i32, f64>>,
}

/// The application's files first, and then by their own weight.
pub fn listings(of: &Selection, grouping: Grouping) -> Vec<Listing> {
    let (mut files, has_gc) = (BTreeMap::<String, Listing>::new(), time::has_gc_column(of));
    for row in rank(of, grouping)
        .into_iter()
        .filter(|row| !row.place.file.is_empty())
    {
        let Place {
            file,
            line,
            path,
            origin,
            ..
        } = row.place;
        memory::check();
        let listing = files.entry(file.clone()).or_insert(Listing {
            file,
            path,
            origin,
            lines: BTreeMap::new(),
            gc: has_gc.then(BTreeMap::new),
        });
        if let Some(gc) = &mut listing.gc {
            *gc.entry(line).or_default() += row.gc;
        }
        // Two methods on one line may both be in one stack, so their totals can't be added.
        let (own, total) = listing.lines.entry(line).or_default();
        *own += row.own.amount;
        *total = total.max(row.total).max(*own);
    }
    let mut weighed = memory::collect(files.into_values().map(|listing| (listing.own(), listing)));
    sort::by(&mut weighed, |(a_own, a), (b_own, b)| {
        let by_origin = (b.origin == Origin::App).cmp(&(a.origin == Origin::App));
        by_origin.then(b_own.total_cmp(a_own))
    });
    memory::collect(weighed.into_iter().map(|(_, listing)| listing))
}

impl Listing {
    pub fn own(&self) -> f64 {
        self.lines.values().map(|&(own, _)| own).sum()
    }

    /// Whether it is worth showing. A library's file must have that much weight of its own.
    pub fn is_significant(&self, least: f64) -> bool {
        self.own() >= least
            || (self.origin == Origin::App && self.lines.values().any(|&(_, total)| total >= least))
    }

    /// The file's lines as they are now, from where it was or from the working directory.
    pub fn source(&self) -> Option<Vec<String>> {
        let is_source = |path: &&&String| {
            fs::metadata(path)
                .is_ok_and(|file| file.is_file() && (1..LARGEST_FILE).contains(&file.len()))
        };
        let path = *[&self.path, &self.file].iter().find(is_source)?;
        // The bytes, and a copy in which each invalid one takes three.
        memory::require(4 * fs::metadata(path).ok()?.len() as usize);
        let bytes = fs::read(path).ok()?;
        let extension = path.rsplit(['.', '/']).next().unwrap_or_default();
        let is_code =
            SOURCE_ENDINGS.split(' ').any(|known| known == extension) || bytes.starts_with(b"#!");
        is_code.then(|| {
            let text = String::from_utf8_lossy(&bytes);
            memory::collect(text.lines().map(|line| line.replace('\t', "    ")))
        })
    }

    /// The lines that `numbers` picks, given the file's length, with their shares of `whole`. One
    /// that the file lacks still shows its figures.
    pub fn table(&self, unit: Unit, whole: f64, numbers: impl FnOnce(usize) -> Vec<i32>) -> Table {
        let source = self.source();
        let title = if source.is_some() {
            self.file.clone()
        } else {
            format!("{} (source not found)", self.file)
        };
        let source = source.unwrap_or_default();
        let mut numbers = numbers(source.len());
        numbers.sort_unstable();
        numbers.dedup();
        let line = |number: i32| {
            let (own, total) = self.lines.get(&number).copied().unwrap_or_default();
            let gc = self
                .gc
                .as_ref()
                .and_then(|gc| gc.get(&number))
                .copied()
                .unwrap_or(0.0);
            let shown = |amount: f64, cell| if amount > 0.0 { cell } else { Cell::Empty };
            let cells = vec![
                shown(total, Cell::Amount(total, unit)),
                shown(total, Cell::share(total, whole)),
                shown(own, Cell::Amount((own - gc).max(0.0), unit)),
                shown(gc, Cell::Amount(gc, unit)),
                shown(number.into(), Cell::Number(number.into())),
            ];
            let text = usize::try_from(number.saturating_sub(1))
                .map_or("(line unknown)", |index| {
                    source.get(index).map_or("", |text| text)
                });
            (
                cells,
                Place {
                    file: self.file.clone(),
                    line: number,
                    ..Place::named(text, self.origin)
                },
            )
        };
        let columns = [
            ("total", "total"),
            ("share", ""),
            ("self", "self"),
            ("gc", "GC"),
            ("line", "line"),
        ];
        let mut table = Table {
            is_code: true,
            ..Table::new("source", title, &columns, numbers.into_iter().map(line))
        };
        if self.gc.is_none() {
            table.remove_column("gc");
        }
        table
    }
}

/// A table for each of the hottest files, with the lines that have the share `least`, in their
/// context.
pub fn tables(of: &Selection, least: f64, top: usize) -> Vec<Table> {
    let whole = of.total().amount;
    let least = least * whole;
    let table = |listing: Listing| {
        // A file's weight may be spread so thin that no line has that much.
        let least = listing
            .lines
            .values()
            .map(|&(_, total)| total)
            .fold(0.0, f64::max)
            .min(least);
        let hot = || {
            listing
                .lines
                .iter()
                .filter(|(_, (_, total))| *total >= least)
                .map(|(&number, _)| number)
        };
        listing.table(of.unit, whole, |length| {
            let around = hot()
                .filter(|&number| number > 0)
                .flat_map(|number| number - CONTEXT..=number.saturating_add(CONTEXT));
            let in_file = around.filter(|&number| number > 0 && number as usize <= length);
            memory::collect(in_file.chain(hot()))
        })
    };
    let listings = listings(of, Grouping::Line).into_iter();
    memory::collect(
        listings
            .filter(|listing| listing.is_significant(least))
            .take(top)
            .map(table),
    )
}
