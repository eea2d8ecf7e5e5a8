//! Markdown, with the headings that Vernier's has.

use super::writing::ESCAPING_GROWTH;
use crate::analysis::{Filter, Grouping, Scope, Selection};
use crate::profile::{Annotations, Profile};
use crate::report::findings::Findings;
use crate::report::source::{self, Listing};
use crate::report::{Line, Table, printable, time, view};
use crate::{memory, sort};
use std::io::{self, Write};

/// A file with less of the weight than this isn't listed.
const LEAST_FILE: f64 = 0.01;

#[derive(Clone, Copy)]
pub struct Limits {
    pub top: usize,
    pub lines_per_file: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            top: 20,
            lines_per_file: 5,
        }
    }
}

pub fn write(
    profile: &Profile,
    annotations: &Annotations,
    limits: Limits,
    out: &mut impl Write,
) -> io::Result<()> {
    let options = view::Options {
        top: Some(limits.top),
        ..view::Options::default()
    };
    let report = view::report(profile, annotations, &options).map_err(io::Error::other)?;
    writeln!(out, "# Vernier Profile")?;
    if let Some(findings) = &report.findings {
        write_findings(findings, out)?;
    }
    writeln!(out, "\n## Summary\n\n| Metric | Value |\n| --- | --- |")?;
    for fact in report.shown_facts() {
        let label = if fact.key == "collected_samples" {
            "Total Samples"
        } else {
            fact.label
        };
        writeln!(out, "| {label} | {} |", plain(&fact.text))?;
    }
    writeln!(out, "\n## Top Hotspots")?;
    for table in report.tables.iter().filter(|table| table.key != "threads") {
        write_table(table, out)?;
    }
    let all = Selection::of(profile, &Filter::default());
    if profile.meta.mode.is_timed() {
        writeln!(out, "\n## Threads")?;
        write_lines(&time::threads(&all, limits.top), out)?;
    }
    writeln!(out, "\n## Hot Files")?;
    let active = all.within(Scope::Active);
    let whole = active.total().amount;
    let least = LEAST_FILE * whole;
    for listing in source::listings(&active, Grouping::Line)
        .iter()
        .filter(|listing| listing.own() >= least)
        .take(limits.top)
    {
        write_table(
            &listing.table(active.unit, whole, |_| {
                memory::collect(hottest_lines(listing).take(limits.lines_per_file))
            }),
            out,
        )?;
    }
    Ok(())
}

fn write_findings(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n## Findings\n")?;
    for (number, (_, finding)) in (1..).zip(&findings.list) {
        let (message, location) = (plain(&finding.message), code(&finding.location()));
        writeln!(
            out,
            "{number}. **{message}** {location}\\\n   {}",
            finding.advice
        )?;
    }
    findings
        .verdict()
        .map_or(Ok(()), |verdict| writeln!(out, "{verdict}"))
}

fn hottest_lines(listing: &Listing) -> impl Iterator<Item = i32> {
    let mut lines = memory::collect(&listing.lines);
    sort::by(&mut lines, |(_, a), (_, b)| {
        b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1))
    });
    lines.into_iter().map(|(&number, _)| number)
}

fn write_table(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let title = if table.is_code {
        code(&table.title)
    } else {
        table.title[..1].to_uppercase() + &table.title[1..]
    };
    writeln!(out, "\n### {title}")?;
    write_lines(table, out)
}

fn write_lines(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let has_files = !table.is_code && table.lines.iter().any(|line| !line.place.file.is_empty());
    let figures = table
        .columns
        .iter()
        .map(|&(_, heading)| (if heading.is_empty() { "%" } else { heading }, "---:"));
    let names = [if table.is_code { "code" } else { "name" }]
        .into_iter()
        .chain(has_files.then_some("file"));
    let (headings, rules): (Vec<_>, Vec<_>) =
        figures.chain(names.map(|heading| (heading, "---"))).unzip();
    writeln!(
        out,
        "\n| {} |\n| {} |",
        headings.join(" | "),
        rules.join(" | ")
    )?;
    for Line {
        cells,
        place,
        is_detail,
        ..
    } in &table.lines
    {
        let names = [if *is_detail { "↳ " } else { "" }.to_owned() + &code(&place.name)]
            .into_iter()
            .chain(has_files.then(|| code(&place.location())));
        writeln!(
            out,
            "| {} |",
            Vec::from_iter(cells.iter().map(ToString::to_string).chain(names)).join(" | ")
        )?;
    }
    Ok(())
}

/// A span that nothing in the text can end, and that nothing in it is markup in.
fn code(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    // Only a pipe can be escaped here, and parsers disagree on one that follows a backslash.
    let text = printable(text.trim())
        .replace("\\|", "\\ |")
        .replace('|', "\\|");
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    match text.is_empty() {
        true => text,
        false if fence.len() > 1 => format!("{fence} {text} {fence}"),
        false => format!("`{text}`"),
    }
}

fn plain(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    let escaped = |c: char| {
        "\\`*_[]<>|&~!#@:$"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    printable(text).chars().flat_map(escaped).collect()
}
