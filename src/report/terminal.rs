//! A report for a terminal.

use super::findings::finding::Findings;
use super::guides::Guides;
use super::{Cell, Line, Report, Table, printable};
use crate::memory::{self, Grow};
use crate::profile::Origin;
use serde::Deserialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const BOLD: &str = "1";
pub const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

/// The least room that is left for names, or for a file beside a name.
const LEAST_ROOM: usize = 24;
const LEAST_FILE: usize = 12;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Terminal {
    /// None if lines may be of any length.
    pub width: Option<usize>,
    pub colour: bool,
}

impl Terminal {
    pub fn render(&self, report: &Report) -> String {
        let mut out = String::new();
        if let Some(findings) = &report.findings {
            self.findings(findings, &mut out);
        }
        let margin = report
            .shown_facts()
            .map(|fact| fact.label.len() + 2)
            .max()
            .unwrap_or(0);
        for fact in report.shown_facts() {
            // The text is copied to escape it, to wrap it, and to label its lines.
            memory::require(4 * fact.text.len());
            for (index, part) in wrap(&printable(&fact.text), self.room(margin))
                .into_iter()
                .enumerate()
            {
                let label = if index == 0 { fact.label } else { "" };
                push_line(
                    &mut out,
                    &(self.paint(&format!("{label:margin$}"), BOLD) + &part),
                );
            }
        }
        for table in &report.tables {
            push_line(&mut out, "");
            self.table(table, &mut out);
        }
        out
    }

    fn findings(&self, findings: &Findings, out: &mut String) {
        if let Some(banner) = &findings.banner {
            for line in wrap(banner, self.room(0)) {
                push_line(out, &self.paint(&line, YELLOW));
            }
            push_line(out, "");
        }
        let room = self.room(3);
        for (number, (_, finding)) in (1..).zip(&findings.list) {
            memory::require(8 * finding.message.len());
            let message = wrap(&printable(&finding.message), room);
            let location = keep_end(&printable(&finding.location()), room);
            let fits = message
                .last()
                .is_some_and(|last| last.width() + 2 + location.width() <= room);
            let mut lines = Vec::from_iter(message.iter().map(|line| self.paint(line, BOLD)));
            match lines.last_mut().filter(|_| fits) {
                Some(last) => last.extend(["  ", &self.paint(&location, CYAN)]),
                None => lines.extend((!location.is_empty()).then(|| self.paint(&location, CYAN))),
            }
            lines.extend(wrap(&printable(&finding.advice), room));
            for (index, line) in lines.iter().enumerate() {
                let margin = if index == 0 {
                    format!("{number}. ")
                } else {
                    "   ".into()
                };
                push_line(out, &(margin + line));
            }
        }
        for line in findings
            .verdict()
            .iter()
            .flat_map(|text| wrap(text, self.room(0)))
        {
            push_line(out, &line);
        }
        push_line(out, "");
    }

    pub fn room(&self, used: usize) -> usize {
        self.width
            .map_or(usize::MAX, |width| width.saturating_sub(used).max(1))
    }

    pub fn paint(&self, text: &str, style: &str) -> String {
        if self.colour && !style.is_empty() && !text.trim().is_empty() {
            format!("\x1b[{style}m{text}\x1b[0m")
        } else {
            text.into()
        }
    }

    /// In a narrow terminal, the last columns are dropped to leave room for the names.
    fn table(&self, table: &Table, out: &mut String) {
        let width = |(index, (_, heading)): (usize, &(&str, &str))| {
            let cells = table
                .lines
                .iter()
                .map(|line| line.cells[index].to_string().width());
            cells.fold(heading.len(), usize::max) + if heading.is_empty() { 1 } else { 2 }
        };
        let mut widths: Vec<_> = table.columns.iter().enumerate().map(width).collect();
        while widths.len() > 1 && self.room(widths.iter().sum::<usize>() + 2) < LEAST_ROOM {
            widths.remove(widths.len() - 1 - usize::from(table.is_code));
        }
        let room = self.room(widths.iter().sum::<usize>() + 2);
        // Source keeps its last column, the line's number.
        let column = |index: usize| {
            if table.is_code && index + 1 == widths.len() {
                table.columns.len() - 1
            } else {
                index
            }
        };
        let row = |cell: &dyn Fn(usize) -> (String, &'static str)| -> String {
            let padded = |(index, &width): (usize, &usize)| {
                let (text, style) = cell(column(index));
                " ".repeat(width.saturating_sub(text.width())) + &self.paint(&text, style)
            };
            widths.iter().enumerate().map(padded).collect()
        };
        let title = printable(&table.title);
        let title = if table.is_code {
            keep_end(&title, room)
        } else {
            keep_start(&title, room)
        };
        let headings = row(&|index| (table.columns[index].1.into(), BOLD));
        push_line(out, &format!("{headings}  {}", self.paint(&title, BOLD)));
        let mut guides = Guides::new(&table.lines);
        for (index, line) in table.lines.iter().enumerate() {
            if table.is_code
                && index > 0
                && table.lines[index - 1].place.line.saturating_add(1) < line.place.line
            {
                let gap = |index| {
                    if index + 1 == table.columns.len() {
                        "⋮"
                    } else {
                        ""
                    }
                };
                push_line(out, &row(&|index| (gap(index).into(), DIM)));
            }
            let subject = if table.is_code {
                keep_start(&printable(&line.place.name), room)
            } else {
                let guide = line.depth.map(|depth| guides.next(depth, room));
                let indent = if line.is_detail { "  " } else { "" };
                self.subject(
                    line,
                    guide.as_deref().unwrap_or(indent),
                    room,
                    table.is_prose,
                )
            };
            let cells = row(&|index| (line.cells[index].to_string(), style_of(line.cells[index])));
            push_line(out, &format!("{cells}  {subject}"));
        }
    }

    /// A line's guide, name and file, cut to fit. Names and files are cut at the start, and prose
    /// at the end.
    pub fn subject(&self, line: &Line, guide: &str, room: usize, is_prose: bool) -> String {
        let guide = keep_end(guide, room / 2);
        let room = room - guide.width();
        let (name, location) = (printable(&line.place.name), line.place.location());
        let location = printable(&location);
        let name = if is_prose {
            keep_start(&name, room - (location.width() + 2).min(room / 2))
        } else {
            keep_end(&name, room)
        };
        let left = room.saturating_sub(name.width() + 2);
        let location = if left >= LEAST_FILE.min(location.width()) {
            keep_end(&location, left)
        } else {
            String::new()
        };
        let style = if line.place.origin == Origin::App {
            CYAN
        } else {
            ""
        };
        format!(
            "{}{}  {}",
            self.paint(&guide, DIM),
            self.paint(&name, style),
            self.paint(&location, DIM)
        )
    }
}

pub fn push_line(out: &mut String, line: &str) {
    out.make_room(line.len() + 1);
    out.extend([line.trim_end(), "\n"]);
}

fn style_of(cell: Cell) -> &'static str {
    match cell {
        Cell::Change(_, _, true) | Cell::Share(_) | Cell::Number(_) | Cell::Flag(..) => DIM,
        Cell::Change(amount, ..) if amount > 0.0 => RED,
        Cell::Change(..) => GREEN,
        _ => "",
    }
}

/// As many of the characters as fit.
fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
    let fits = |character: &char| {
        room.checked_sub(character.width().unwrap_or(0))
            .map(|left| room = left)
            .is_some()
    };
    characters.take_while(fits).collect()
}

pub fn keep_start(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    fitting(text.chars(), room.saturating_sub(1))
        .into_iter()
        .chain((room > 0).then_some('…'))
        .collect()
}

fn keep_end(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.into();
    }
    fitting(text.chars().rev(), room.saturating_sub(1))
        .into_iter()
        .chain((room > 0).then_some('…'))
        .rev()
        .collect()
}

/// Breaks a text into lines, at spaces.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let (mut lines, mut used) = (Vec::<String>::new(), 0usize);
    for word in text.split(' ').map(|word| keep_start(word, room)) {
        used += 1 + word.width();
        match lines.last_mut().filter(|_| used <= room) {
            Some(line) => line.extend([" ", &word]),
            None => {
                used = word.width();
                memory::push(&mut lines, word);
            }
        }
    }
    lines
}
