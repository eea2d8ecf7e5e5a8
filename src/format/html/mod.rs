//! One page that needs no network: the findings and the summary, a timeline, a flame graph and the
//! methods.
//!
//! The tables are written here. The rest is drawn by the page's scripts, from [`data`].

mod data;

use super::ESCAPING_GROWTH;
use crate::analysis::{Comparison, Filter, Selection};
use crate::memory;
use crate::profile::{Annotations, Profile};
use crate::report::findings::Findings;
use crate::report::{Cell, Report, Table, printable, view};
use serde::Serialize;
use std::io::{self, Write};

const STYLE: &str = include_str!("page.css");
const BODY: &str = include_str!("body.html");
const SCRIPTS: [&str; 6] = [
    include_str!("model.js"),
    include_str!("inverted.js"),
    include_str!("timeline.js"),
    include_str!("flame.js"),
    include_str!("methods.js"),
    include_str!("page.js"),
];

/// Whatever a name holds, the page can load nothing and send nothing.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// The page's own method table and timeline stand in for these.
const DRAWN_BY_SCRIPTS: [&str; 3] = ["hottest", "by_total", "threads"];

/// These tables appear only if they found a problem, so they go above the flame graph.
const PROBLEMS: [&str; 8] = [
    "holders",
    "memory",
    "deadlocks",
    "wait_sites",
    "event_loop",
    "parked",
    "gvl_blame",
    "queries",
];

pub fn write(profile: &Profile, annotations: &Annotations, out: &mut impl Write) -> io::Result<()> {
    let mut report =
        view::report(profile, annotations, &view::Options::default()).map_err(io::Error::other)?;
    report
        .tables
        .retain(|table| !DRAWN_BY_SCRIPTS.contains(&table.key));
    let title = profile
        .threads
        .first()
        .map_or("", |thread| &thread.identity.name);
    page(
        title,
        &report,
        &data::of_profile(&Selection::in_order(profile, &Filter::default())),
        out,
    )
}

/// The flame graph has the second profile's shape, and is coloured by what changed.
pub fn write_diff(
    comparison: &Comparison,
    report: &Report,
    out: &mut impl Write,
) -> io::Result<()> {
    page(
        "What changed",
        report,
        &data::of_comparison(comparison),
        out,
    )
}

fn page(
    title: &str,
    report: &Report,
    data: &impl Serialize,
    out: &mut impl Write,
) -> io::Result<()> {
    let title = escape(title);
    write!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <link rel=\"icon\" href=\"data:,\">\n\
         <title>{title} · vernier_rs</title>\n<style>\n{STYLE}</style>\n\
         <h1>{title}</h1>\n"
    )?;
    if let Some(findings) = &report.findings {
        write_findings(findings, out)?;
    }
    writeln!(out, "<dl id=\"summary\">")?;
    for fact in report.shown_facts() {
        writeln!(
            out,
            "<div><dt>{}</dt><dd>{}</dd></div>",
            fact.label,
            escape(&fact.text)
        )?;
    }
    writeln!(out, "</dl>")?;
    let (first, last): (Vec<_>, Vec<_>) = report
        .tables
        .iter()
        .partition(|table| PROBLEMS.contains(&table.key));
    first
        .into_iter()
        .try_for_each(|table| write_table(table, out))?;
    write!(out, "{BODY}")?;
    last.into_iter()
        .try_for_each(|table| write_table(table, out))?;
    write!(out, "<script type=\"application/json\" id=\"data\">")?;
    serde_json::to_writer(ScriptData(out), data)?;
    writeln!(out, "</script>")?;
    writeln!(
        out,
        "<script>\n\"use strict\";\n{}</script>\n</html>",
        SCRIPTS.join("\n")
    )
}

/// Escapes each `<` in JSON, so that it can neither end its element nor begin a comment.
struct ScriptData<'a, W>(&'a mut W);

impl<W: Write> Write for ScriptData<'_, W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        for (index, part) in json.split(|&byte| byte == b'<').enumerate() {
            if index > 0 {
                self.0.write_all(b"\\u003c")?;
            }
            self.0.write_all(part)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn write_findings(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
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

fn write_table(table: &Table, out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        "<section id=\"table-{}\"><h2>{}</h2>\n<table><thead><tr>",
        table.key,
        escape(&table.title)
    )?;
    table
        .columns
        .iter()
        .try_for_each(|(_, heading)| write!(out, "<th>{heading}</th>"))?;
    writeln!(out, "<th class=\"name\"></th></tr></thead><tbody>")?;
    for line in &table.lines {
        write!(out, "<tr>")?;
        line.cells
            .iter()
            .try_for_each(|&cell| write!(out, "<td class=\"{}\">{cell}</td>", class_of(cell)))?;
        let (name, location) = (escape(&line.place.name), escape(&line.place.location()));
        let class = if line.is_detail {
            "name detail"
        } else {
            "name"
        };
        writeln!(
            out,
            "<td class=\"{class}\">{name} <span class=\"dim\">{location}</span></td></tr>"
        )?;
    }
    writeln!(out, "</tbody></table></section>")
}

fn class_of(cell: Cell) -> &'static str {
    match cell {
        Cell::Change(amount, _, false) if amount > 0.0 => "worse",
        Cell::Change(_, _, false) => "better",
        Cell::Change(..) | Cell::Share(_) => "dim",
        _ => "",
    }
}

fn escape(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
