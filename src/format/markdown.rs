//! Markdown, with the headings that Vernier's has.

use super::writing::ESCAPING_GROWTH;
use crate::analysis::{Filter, Grouping, Scope, Selection};
use crate::profile::{Annotations, Profile};
use crate::report::findings::finding::Findings;
use crate::report::views::source::{self, Listing};
use crate::report::{self, Line, Report, Scale, Table, activity, footprint, printable, view};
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
    for table in report
        .tables
        .iter()
        .filter(|table| table.key != activity::THREADS)
    {
        write_table(table, out)?;
    }
    let all = Selection::of(profile, &Filter::default());
    footprint::require([(profile, all.items.len())], 0);
    if profile.meta.mode.is_timed() {
        writeln!(out, "\n## Threads")?;
        let limits = report::Limits {
            is_verbatim: true,
            ..options.limits()
        };
        write_lines(&activity::threads(&all, limits), out)?;
    }
    writeln!(out, "\n## Hot Files")?;
    let active = all.within(Scope::Active);
    let scale = Scale::of(&active);
    let least = LEAST_FILE * scale.whole;
    for listing in source::listings(&active, Grouping::Line)
        .iter()
        .filter(|listing| listing.own() >= least)
        .take(limits.top)
    {
        let lines = hottest_lines(listing).take(limits.lines_per_file);
        write_table(&listing.table(scale, |_| lines.collect()), out)?;
    }
    Ok(())
}

/// A short summary for a pull request: the verdict, the findings and the first table.
pub fn write_diff(report: &Report, failure: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    match failure {
        Some(failure) => writeln!(out, "**Failed:** {}", plain(failure))?,
        None => writeln!(out, "**Compared** with the profile before")?,
    }
    if let Some(findings) = &report.findings {
        write_findings(findings, out)?;
    }
    report
        .tables
        .first()
        .map_or(Ok(()), |table| write_table(table, out))
}

fn write_findings(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    if let Some(banner) = &findings.banner {
        writeln!(out, "\n> {banner}")?;
    }
    writeln!(out, "\n## Findings\n")?;
    for (number, (_, finding)) in (1..).zip(&findings.list) {
        let (message, location) = (plain(&finding.message), code(&finding.location()));
        writeln!(
            out,
            "{number}. **{message}** {location}\\\n   {}",
            plain(&finding.advice)
        )?;
    }
    findings
        .verdict()
        .map_or(Ok(()), |verdict| writeln!(out, "{verdict}"))
}

fn hottest_lines(listing: &Listing) -> impl Iterator<Item = i32> {
    let mut lines = Vec::from_iter(&listing.lines);
    sort::by(&mut lines, |(_, a), (_, b)| {
        b.own.total_cmp(&a.own).then(b.total.total_cmp(&a.total))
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
    let figures = table.columns.iter().map(|&column| match column {
        ("noise", "") => ("noise", "---:"),
        (_, "") => ("%", "---:"),
        (_, heading) => (heading, "---:"),
    });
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

/// A code span that the text can neither end nor put markup in.
fn code(text: &str) -> String {
    memory::require(ESCAPING_GROWTH * text.len());
    // Only a pipe can be escaped here, and parsers disagree on a pipe that follows a backslash.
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
