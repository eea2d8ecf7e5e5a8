//! One page that needs no network, in which to explore a profile or a comparison.
//!
//! The report on the whole is written here, as [`markup`]. The page's script draws the rest from
//! [`data`], and writes the tables again for whatever its reader selects.

mod data;
mod markup;

use crate::analysis::{Comparison, Digest, Fold, Scope};
use crate::profile::{Annotations, Datum, Profile};
use crate::report::views::requests::UNFINISHED;
use crate::report::views::tests;
use crate::report::{
    Cell, Fact, Report, Table, account, diff, holders, printable, ranking, stuck, view,
};
use markup::escape;
use std::io::{self, Write};

const STYLE: &str = include_str!("page.css");
const CONTROLS: &str = include_str!("controls.html");
const GRAPHS: &str = include_str!("graphs.html");

/// Each module comes after the modules that it imports.
const MODULES: [&str; 22] = [
    include_str!("script/data.js"),
    include_str!("script/format.js"),
    include_str!("script/dom.js"),
    include_str!("script/selection.js"),
    include_str!("script/sums.js"),
    include_str!("script/ranking.js"),
    include_str!("script/boxes.js"),
    include_str!("script/search.js"),
    include_str!("script/flame.js"),
    include_str!("script/tables.js"),
    include_str!("script/written.js"),
    include_str!("script/methods.js"),
    include_str!("script/waits.js"),
    include_str!("script/requests.js"),
    include_str!("script/tracks.js"),
    include_str!("script/timeline.js"),
    include_str!("script/waterfall.js"),
    include_str!("script/memory.js"),
    include_str!("script/command.js"),
    include_str!("script/controls.js"),
    include_str!("script/comparison.js"),
    include_str!("script/page.js"),
];

/// Whatever a name holds, the page can load nothing and send nothing.
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// The script's own table of methods stands in for these.
const DRAWN_BY_SCRIPT: [&str; 2] = [ranking::HOTTEST, ranking::BY_TOTAL];

/// The script writes these again, so they need only the rows that a reader without scripts sees.
const REWRITTEN: [&str; 9] = [
    "routes",
    "slowest_requests",
    "application",
    "wait_sites",
    "gvl_blame",
    "queries",
    "views",
    "labels",
    "threads",
];
const ROWS_WITHOUT_SCRIPTS: usize = 10;

/// These tables are the answer if they are there at all, so they go above the graphs.
const FIRST: [&str; 5] = [
    holders::HOLDERS,
    account::RSS_PARTS,
    stuck::DEADLOCKS,
    tests::PHASES_KEY,
    tests::FILES_KEY,
];

/// A page in the making, which takes a profile in parts.
pub struct Page {
    fold: Fold,
    data: data::Builder,
    /// Which releases a folder's files are of.
    pub releases: Option<Fact>,
}

fn options() -> view::Options {
    view::Options {
        is_for_page: true,
        ..view::Options::default()
    }
}

impl Default for Page {
    fn default() -> Self {
        Self {
            fold: options().fold(),
            releases: None,
            data: data::Builder::default(),
        }
    }
}

impl Page {
    /// Adds any part but the last.
    pub fn add(&mut self, part: Profile) {
        self.data.add(&part);
        self.fold.add(part);
    }

    pub fn write(
        mut self,
        last: &Profile,
        annotations: &Annotations,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let digest = self.fold.finish(last);
        let request = request_name(&digest, annotations);
        write_report(&digest, request, annotations, self.releases, out)?;
        let mut data = self.data.finish(&digest)?;
        let id = annotations.metadata.get("id").and_then(Datum::as_str);
        data.own_request =
            request.map(|name| [name, id.unwrap_or_default()].map(|it| printable(it).into()));
        end(&data, out)
    }
}

fn write_report(
    digest: &Digest,
    request: Option<&str>,
    annotations: &Annotations,
    releases: Option<Fact>,
    out: &mut impl Write,
) -> io::Result<()> {
    let (profile, options) = (digest.profile, options());
    let mut report = view::report_on(digest, annotations, &options).map_err(io::Error::other)?;
    (report.tables).retain(|table| !DRAWN_BY_SCRIPT.contains(&table.key));
    for table in report
        .tables
        .iter_mut()
        .filter(|it| REWRITTEN.contains(&it.key))
    {
        table.lines.truncate(ROWS_WITHOUT_SCRIPTS);
    }
    report.facts.extend(releases);
    // Unfinished requests lead the page only where they lead the report.
    let leader = report
        .tables
        .first()
        .map(|it| it.key)
        .filter(|&key| key == UNFINISHED);
    let is_first = |table: &Table| FIRST.contains(&table.key) || Some(table.key) == leader;
    let program = profile.everyone().first().map(|it| &*it.identity.name);
    begin(request.or(program).unwrap_or_default(), out)?;
    if let Some(findings) = &report.findings {
        markup::findings(findings, out)?;
    }
    filters(&profile.meta.filters, out)?;
    write!(out, "{CONTROLS}")?;
    markup::facts(&report, "summary", out)?;
    tables(&report, "", is_first, out)?;
    write!(out, "{GRAPHS}<div id=\"tables\">")?;
    tables(&report, "", |table| !is_first(table), out)?;
    writeln!(out, "</div>")
}

/// The flame graph has the second side's shape, and is coloured by what changed.
pub fn write_diff(
    [before, after]: [&[Digest]; 2],
    names: &[String; 2],
    options: &diff::Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let is_of_time =
        before.iter().all(|run| run.profile.meta.mode.is_timed()) && !options.view.allocations;
    let asked = options.view.filter.state.unwrap_or(Scope::Active);
    // The state that was asked for is first. Idle waits are compared only on request.
    let first = data::SCOPES.into_iter().filter(|it| it.1 == asked);
    let is_other = |scope| is_of_time && scope != asked && scope != Scope::Idle;
    let others = data::SCOPES.into_iter().filter(|it| is_other(it.1));
    let (mut comparisons, mut reports) = (Vec::new(), Vec::new());
    for (key, scope) in first.chain(others) {
        let mut options = options.clone();
        options.view.is_for_page = true;
        if scope != asked {
            options.view.filter.state = Some(scope);
        }
        let comparison = options.compare([before, after]).map_err(io::Error::other)?;
        let mut report = diff::report(&comparison, &options).0;
        for table in report
            .tables
            .iter_mut()
            .filter(|it| is_of_time && it.key != diff::ROUTES)
        {
            table.title = format!("{}: {}", scope.description(), table.title);
        }
        comparisons.push((key, comparison));
        reports.push((key, report));
    }

    begin(
        &format!("What changed from {} to {}", names[0], names[1]),
        out,
    )?;
    let mut made_with = options.view.filter.clone();
    made_with.state = None;
    filters(
        &[&after[0].profile.meta.filters[..], &made_with.describe()].concat(),
        out,
    )?;
    write!(out, "{CONTROLS}")?;
    for is_first in [true, false] {
        for ((key, report), (_, comparison)) in reports.iter().zip(&comparisons) {
            let hidden = if *key == reports[0].0 { "" } else { " hidden" };
            writeln!(out, "<div data-scope=\"{key}\"{hidden}>")?;
            let suffix = if hidden.is_empty() {
                String::new()
            } else {
                format!("-{key}")
            };
            if is_first {
                if let Some(findings) = report.findings.as_ref().filter(|_| hidden.is_empty()) {
                    markup::findings(findings, out)?;
                }
                markup::facts(report, &format!("summary{suffix}"), out)?;
                left_out_of_graph(comparison, out)?;
            }
            tables(
                report,
                &suffix,
                |it| FIRST.contains(&it.key) == is_first,
                out,
            )?;
            writeln!(out, "</div>")?;
        }
        write!(out, "{}", if is_first { GRAPHS } else { "" })?;
    }
    end(&data::of_comparisons(&comparisons)?, out)
}

/// Says why the graph's total is less than the summary's, if it is.
fn left_out_of_graph(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    let (work, total) = (comparison.work().change, comparison.total().change);
    let [before, after] = [
        total.before.amount - work.before.amount,
        total.after.amount - work.after.amount,
    ];
    if before + after <= 0.0 {
        return Ok(());
    }
    writeln!(
        out,
        "<p class=\"note\">The graph has only the work. It leaves out the waits for the GVL, a CPU \
         or other threads, which the totals above include: {} before, and {} after.</p>",
        Cell::time(before),
        Cell::time(after)
    )
}

/// The request's name, if the profile is of a single request.
fn request_name<'a>(digest: &Digest<'a>, annotations: &'a Annotations) -> Option<&'a str> {
    let was_picked = (digest.profile.meta.filters.iter()).any(|it| it.starts_with("request "));
    let unfinished = digest.sums.unfinished.iter().map(|it| &it.request);
    let all = unfinished.chain(&digest.sums.routes.slowest);
    let longest = all.clone().max_by_key(|request| request.length());
    let only = longest.filter(|_| was_picked || all.count() == 1);
    let named = annotations.metadata.get("request").and_then(Datum::as_str);
    named.or(only.map(|request| &*request.name))
}

fn begin(title: &str, out: &mut impl Write) -> io::Result<()> {
    let title = escape(title);
    write!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <link rel=\"icon\" href=\"data:,\">\n\
         <title>{title} · vernier_rs</title>\n<style>\n{STYLE}</style>\n\
         <h1>{title}</h1>\n"
    )
}

fn filters(filters: &[String], out: &mut impl Write) -> io::Result<()> {
    if filters.is_empty() {
        return Ok(());
    }
    let list = escape(&filters.join("; "));
    writeln!(
        out,
        "<p id=\"filters\" class=\"note\">This page was made of only {list}.</p>"
    )
}

fn tables(
    report: &Report,
    suffix: &str,
    is_wanted: impl Fn(&Table) -> bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut wanted = report.tables.iter().filter(|table| is_wanted(table));
    wanted.try_for_each(|table| markup::table(table, &format!("{}{suffix}", table.key), out))
}

/// The modules become one, in which their names are shared. So no two may have the same name.
/// Whatever comes before the end of a module's last import is left out.
fn end(data: &data::Data, out: &mut impl Write) -> io::Result<()> {
    write!(out, "<script type=\"application/json\" id=\"data\">")?;
    serde_json::to_writer(ScriptData(out), data)?;
    writeln!(out, "</script>\n<script type=\"module\">")?;
    for module in MODULES {
        let code = module.rsplit(".js\";\n").next().unwrap_or(module);
        for line in code.lines().map(str::trim).filter(|line| !is_comment(line)) {
            writeln!(out, "{}", line.strip_prefix("export ").unwrap_or(line))?;
        }
    }
    writeln!(out, "</script>\n</html>")
}

/// A comment on several lines has no code beside it.
fn is_comment(line: &str) -> bool {
    let is_whole =
        line.starts_with("/**") && line.find("*/").is_none_or(|end| end + 2 == line.len());
    is_whole || line.starts_with("//") || line.starts_with('*')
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
