//! `--source`: source files, with each line's weight beside it.

use crate::analysis::{Grouping, Place, Selection, rank};
use crate::profile::Origin;
use crate::report::options::Options;
use crate::report::{Cell, Line, Scale, Schema, Table, ranking};
use crate::{memory, sort};
use std::collections::BTreeMap;
use std::fs;

/// The lines shown around a line that has weight.
const CONTEXT: i32 = 2;
const LARGEST_FILE: u64 = 16 << 20;

/// Only files with these endings or a `#!` line are shown, since an untrusted profile may name any
/// file.
const SOURCE_ENDINGS: &str =
    "rb rake ru erb haml slim builder jbuilder gemspec Gemfile Rakefile c cc cpp h rs go py";

pub struct Listing {
    /// The file's short name.
    pub file: String,
    pub path: String,
    pub origin: Origin,
    /// By line number. Line 0 has the weight whose line isn't known.
    pub lines: BTreeMap<i32, Weights>,
    has_gc: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Weights {
    pub own: f64,
    /// The part of `own` that is shown as GC.
    gc: f64,
    pub total: f64,
}

/// The application's files first, and then by their own weight.
pub fn listings(of: &Selection, grouping: Grouping) -> Vec<Listing> {
    let (mut files, has_gc) = (
        BTreeMap::<String, Listing>::new(),
        ranking::has_gc_column(of),
    );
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
        let listing = files.entry(file.clone()).or_insert(Listing {
            file,
            path,
            origin,
            lines: BTreeMap::new(),
            has_gc,
        });
        let weights = listing.lines.entry(line).or_default();
        weights.own += row.own.amount;
        weights.gc += if has_gc { row.gc } else { 0.0 };
        // Two methods on one line may both be in one stack, so their totals can't be added.
        weights.total = weights.total.max(row.total).max(weights.own);
    }
    let mut weighed = Vec::from_iter(files.into_values().map(|listing| (listing.own(), listing)));
    sort::by(&mut weighed, |(a_own, a), (b_own, b)| {
        let by_origin = (b.origin == Origin::App).cmp(&(a.origin == Origin::App));
        by_origin.then(b_own.total_cmp(a_own))
    });
    weighed.into_iter().map(|(_, listing)| listing).collect()
}

impl Listing {
    pub fn own(&self) -> f64 {
        self.lines.values().map(|line| line.own).sum()
    }

    fn hottest_total(&self) -> f64 {
        self.lines.values().map(|it| it.total).fold(0.0, f64::max)
    }

    /// A library's file must have `least` weight of its own. The application's may have it in
    /// calls.
    fn is_significant(&self, least: f64) -> bool {
        self.own() >= least || (self.origin == Origin::App && self.hottest_total() >= least)
    }

    /// The file's lines as they are now, from where it was or from the working directory.
    fn source(&self) -> Option<Vec<String>> {
        let is_source = |path: &&&String| {
            fs::metadata(path)
                .is_ok_and(|file| file.is_file() && (1..LARGEST_FILE).contains(&file.len()))
        };
        let path = *[&self.path, &self.file].iter().find(is_source)?;
        // The bytes, and a copy in which each invalid byte takes three.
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

    /// `numbers` picks the lines, given the file's length. A line that the file lacks still shows
    /// its figures.
    pub fn table(&self, scale: Scale, numbers: impl FnOnce(usize) -> Vec<i32>) -> Table {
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
        let row = |number| (number, self.lines.get(&number).copied().unwrap_or_default());
        let subject = |(number, _): (i32, Weights)| {
            let text = match usize::try_from(number.saturating_sub(1)) {
                Ok(index) => source.get(index).map_or("", |text| text),
                Err(_) => "(line unknown)",
            };
            Line::about(Place {
                file: self.file.clone(),
                line: number,
                ..Place::named(text, self.origin)
            })
        };
        let amount = |amount| scale.amount(amount).only_if(amount > 0.0);
        let share = |amount| scale.share(amount).only_if(amount > 0.0);
        let own = |it: &Weights| scale.amount((it.own - it.gc).max(0.0));
        let number = |number: i32| Cell::Number(number.into()).only_if(number > 0);
        Schema::<(i32, Weights)>::new("source", title)
            .code()
            .column("total", "total", |(_, it)| amount(it.total))
            .column("share", "", |(_, it)| share(it.total))
            .column("self", "self", |(_, it)| own(it).only_if(it.own > 0.0))
            .column_if(self.has_gc, "gc", "GC", |(_, it)| amount(it.gc))
            .column("line", "line", |row| number(row.0))
            .table(numbers.into_iter().map(row), subject)
    }
}

/// A table for each of the hottest files, with the lines that reach the threshold, in their
/// context.
pub fn tables(of: &Selection, options: &Options) -> Vec<Table> {
    let scale = Scale::of(of);
    let least = options.threshold / 100.0 * scale.whole;
    let table = |listing: Listing| {
        // A file's weight may be spread so thin that no line reaches the threshold.
        let least = listing.hottest_total().min(least);
        let hot = listing.lines.iter().filter(|(_, it)| it.total >= least);
        let hot = hot.map(|(&number, _)| number);
        listing.table(scale, |length| {
            let around = (hot.clone().filter(|&number| number > 0))
                .flat_map(|number| number - CONTEXT..=number.saturating_add(CONTEXT));
            let in_file = around.filter(|&number| number > 0 && number as usize <= length);
            in_file.chain(hot).collect()
        })
    };
    let listings = listings(of, Grouping::Line).into_iter();
    let significant = listings.filter(|listing| listing.is_significant(least));
    significant.take(options.limits().rows).map(table).collect()
}
