//! A report's findings, facts and tables, as HTML.

use crate::format::writing::ESCAPING_GROWTH;
use crate::memory;
use crate::report::findings::finding::Findings;
use crate::report::{Cell, Line, PAGE_ROWS, Report, Table, printable};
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

/// The element's id is `table-` and then `id`. `script/written.js` reads the table back.
pub fn table(table: &Table, id: &str, out: &mut impl Write) -> io::Result<()> {
    let (key, title) = (table.key, escape(&table.title));
    write!(
        out,
        "<section id=\"table-{id}\" data-key=\"{key}\"><h2>{title}</h2>\n<table><thead><tr>"
    )?;
    for (key, heading) in &table.columns {
        write!(out, "<th data-key=\"{key}\">{heading}</th>")?;
    }
    writeln!(out, "<th class=\"name\"></th></tr></thead><tbody>")?;
    let mut rows = table.lines.chunk_by(|_, next| next.is_detail);
    (rows.by_ref().take(PAGE_ROWS).flatten()).try_for_each(|line| write_line(line, out))?;
    write!(out, "</tbody></table>")?;
    if rows.next().is_some() {
        write!(
            out,
            "<p class=\"dim\">This page has only the first {PAGE_ROWS} rows. In a terminal, --top gives more.</p>"
        )?;
    }
    writeln!(out, "</section>")
}

fn write_line(line: &Line, out: &mut impl Write) -> io::Result<()> {
    write!(out, "<tr data-file=\"{}\"", escape(&line.place.file))?;
    if let Some(id) = line
        .tags
        .iter()
        .find(|it| it.0 == "id")
        .and_then(|it| it.1.as_str())
    {
        write!(out, " data-request=\"{}\"", escape(id))?;
    }
    write!(out, ">")?;
    line.cells
        .iter()
        .try_for_each(|&cell| write_cell(cell, out))?;
    let (name, location) = (escape(&line.place.name), escape(&line.place.location()));
    let class = if line.is_detail {
        "name detail"
    } else {
        "name"
    };
    writeln!(
        out,
        "<td class=\"{class}\"><span>{name}</span> <span class=\"dim\">{location}</span></td></tr>"
    )
}

fn write_cell(cell: Cell, out: &mut impl Write) -> io::Result<()> {
    let class = match cell {
        Cell::Change(amount, _, false) if amount > 0.0 => " class=\"worse\"",
        Cell::Change(_, _, false) => " class=\"better\"",
        Cell::Change(..) | Cell::Share(_) => " class=\"dim\"",
        _ => "",
    };
    match cell.to_json().as_number() {
        Some(value) => write!(out, "<td{class} data-value=\"{value}\">{cell}</td>"),
        None => write!(out, "<td>{cell}</td>"),
    }
}

pub fn escape(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
