//! A report's findings, facts and tables, as HTML.

use crate::format::writing::ESCAPING_GROWTH;
use crate::memory;
use crate::report::findings::finding::Findings;
use crate::report::{Cell, Report, Table, printable};
use std::io::{self, Write};

pub fn facts(report: &Report, id: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "<dl id=\"{id}\" class=\"summary\">")?;
    for fact in report.shown_facts() {
        let (key, label, text) = (fact.key, fact.label, escape(&fact.text));
        writeln!(
            out,
            "<div data-key=\"{key}\"><dt>{label}</dt><dd>{text}</dd></div>"
        )?;
    }
    writeln!(out, "</dl>")
}

pub fn findings(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    if let Some(banner) = &findings.banner {
        writeln!(out, "<p id=\"banner\">{}</p>", escape(banner))?;
    }
    if let Some(verdict) = findings.verdict() {
        return writeln!(out, "<p id=\"findings\">{verdict}</p>");
    }
    writeln!(out, "<ol id=\"findings\">")?;
    for (_, finding) in &findings.list {
        let [message, location, advice] =
            [&finding.message, &finding.location(), &finding.advice].map(|text| escape(text));
        writeln!(
            out,
            "<li><b>{message}</b> <span class=\"dim\">{location}</span><br>{advice}</li>"
        )?;
    }
    writeln!(out, "</ol>")
}

/// The element's id is `table-` and then `id`.
pub fn table(table: &Table, id: &str, out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        "<section id=\"table-{}\"><h2>{}</h2>\n<table><thead><tr>",
        id,
        escape(&table.title)
    )?;
    table
        .columns
        .iter()
        .try_for_each(|(_, heading)| write!(out, "<th>{heading}</th>"))?;
    writeln!(out, "<th class=\"name\"></th></tr></thead><tbody>")?;
    for line in &table.lines {
        write!(out, "<tr>")?;
        for (&cell, (_, heading)) in line.cells.iter().zip(&table.columns) {
            write_cell(cell, heading, out)?;
        }
        let (name, location) = (escape(&line.place.name), escape(&line.place.location()));
        let class = if line.is_detail {
            "name detail"
        } else {
            "name"
        };
        writeln!(
            out,
            "<td class=\"{class}\"><span>{name}</span> <span class=\"dim\">{location}</span></td></tr>"
        )?;
    }
    writeln!(out, "</tbody></table></section>")
}

/// A narrow screen has the heading beside each cell.
fn write_cell(cell: Cell, heading: &str, out: &mut impl Write) -> io::Result<()> {
    let class = match cell {
        Cell::Change(amount, _, false) if amount > 0.0 => "worse",
        Cell::Change(_, _, false) => "better",
        Cell::Change(..) | Cell::Share(_) => "dim",
        _ => "",
    };
    write!(
        out,
        "<td class=\"{class}\" data-heading=\"{heading}\">{cell}</td>"
    )
}

pub fn escape(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
