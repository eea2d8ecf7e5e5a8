//! Tables, and the schemas that make them from typed rows.

use super::cell::Cell;
use crate::analysis::{Place, Selection, Unit};
use crate::memory;
use serde_json::Value;

/// Columns of figures, and then what each line is about.
#[derive(Default)]
pub struct Table {
    /// The table's name in JSON. Tables with the same key are joined.
    pub key: &'static str,
    pub title: String,
    /// Each column's key in JSON, and its heading.
    pub columns: Vec<(&'static str, &'static str)>,
    pub lines: Vec<Line>,
    /// The lines' names are source code, and the title names the file.
    pub is_code: bool,
    /// The lines' names are sentences, so a narrow terminal cuts their ends.
    pub is_prose: bool,
}

pub struct Line {
    pub cells: Vec<Cell>,
    pub place: Place,
    /// In a tree, how many calls the line is from the top.
    pub depth: Option<usize>,
    /// The line belongs to the nearest line above that isn't a detail.
    pub is_detail: bool,
    /// More keys, for JSON alone.
    pub tags: Vec<(&'static str, Value)>,
}

impl Line {
    /// A line with no cells yet. [`Schema::table`] fills them in.
    pub fn about(place: Place) -> Self {
        Self {
            cells: Vec::new(),
            place,
            depth: None,
            is_detail: false,
            tags: Vec::new(),
        }
    }

    pub fn detail_if(self, is_detail: bool) -> Self {
        Self { is_detail, ..self }
    }
}

type Reader<'a, R> = Box<dyn Fn(&R) -> Cell + 'a>;

/// A table's key, title and columns. Each column reads its cell from a row of type `R`.
pub struct Schema<'a, R> {
    /// The table with no lines. The page's script gets its columns from this.
    pub outline: Table,
    readers: Vec<Reader<'a, R>>,
}

impl<'a, R> Schema<'a, R> {
    pub fn new(key: &'static str, title: impl Into<String>) -> Self {
        let outline = Table {
            key,
            title: title.into(),
            ..Table::default()
        };
        let readers = Vec::new();
        Self { outline, readers }
    }

    pub fn prose(mut self) -> Self {
        self.outline.is_prose = true;
        self
    }

    pub fn code(mut self) -> Self {
        self.outline.is_code = true;
        self
    }

    pub fn column(
        self,
        key: &'static str,
        heading: &'static str,
        cell: impl Fn(&R) -> Cell + 'a,
    ) -> Self {
        self.column_if(true, key, heading, cell)
    }

    pub fn column_if(
        mut self,
        is_shown: bool,
        key: &'static str,
        heading: &'static str,
        cell: impl Fn(&R) -> Cell + 'a,
    ) -> Self {
        if is_shown {
            self.outline.columns.push((key, heading));
            self.readers.push(Box::new(cell));
        }
        self
    }

    /// `subject` says what a row's line is about. The options decide how many lines there are, so
    /// no estimate from the profile covers them, and they reserve their own memory.
    pub fn table(self, rows: impl IntoIterator<Item = R>, subject: impl Fn(R) -> Line) -> Table {
        let line = |row| Line {
            cells: self.readers.iter().map(|read| read(&row)).collect(),
            ..subject(row)
        };
        Table {
            lines: memory::collect(rows.into_iter().map(line)),
            ..self.outline
        }
    }
}

/// The unit of a table's amounts, and the amount that is 100%.
#[derive(Clone, Copy)]
pub struct Scale {
    pub unit: Unit,
    pub whole: f64,
}

impl Scale {
    pub fn of(selection: &Selection) -> Self {
        let (unit, whole) = (selection.unit, selection.total().amount);
        Self { unit, whole }
    }

    pub fn amount(self, amount: f64) -> Cell {
        Cell::Amount(amount, self.unit)
    }

    pub fn share(self, amount: f64) -> Cell {
        Cell::share(amount, self.whole)
    }
}

/// How much of a table is shown.
#[derive(Clone, Copy)]
pub struct Limits {
    pub rows: usize,
    /// A side table has as many rows as the main one.
    pub has_room: bool,
    /// A row with a smaller share of its table is left out.
    pub least_share: f64,
    /// No column is left out for saying little, and no lines are folded or wrapped.
    pub is_verbatim: bool,
}

impl Limits {
    pub fn at_most(mut self, rows: usize) -> Self {
        if !self.has_room {
            self.rows = self.rows.min(rows);
        }
        self
    }

    pub fn halved(self) -> Self {
        self.at_most(self.rows.div_ceil(2))
    }

    /// The first of `rows` whose amount is a large enough share of `whole`.
    pub fn pick<R>(
        self,
        rows: impl IntoIterator<Item = R>,
        whole: f64,
        amount: impl Fn(&R) -> f64,
    ) -> impl Iterator<Item = R> {
        let is_large = move |row: &R| amount(row) >= self.least_share * whole;
        rows.into_iter().filter(is_large).take(self.rows)
    }
}

/// A table of places, each with its seconds and their share.
pub struct TimeTable {
    pub key: &'static str,
    pub title: &'static str,
    /// Both the key and the heading of the seconds.
    pub column: &'static str,
}

impl TimeTable {
    pub fn schema(&self, whole: f64) -> Schema<'static, (Place, f64)> {
        Schema::<(Place, f64)>::new(self.key, self.title)
            .prose()
            .column(self.column, self.column, |row| Cell::time(row.1))
            .column("share", "", move |row| Cell::share(row.1, whole))
    }

    pub fn table(
        &self,
        rows: impl IntoIterator<Item = (Place, f64)>,
        whole: f64,
        limits: Limits,
    ) -> Table {
        let rows = limits.pick(rows, whole, |row| row.1);
        self.schema(whole).table(rows, |row| Line::about(row.0))
    }
}
