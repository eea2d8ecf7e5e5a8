//! `--waits`: what each wait was for, who waited, and who was in the way.

use crate::analysis::Attribution;
use crate::analysis::{Digest, Place, Scope, Wait, WaitKind};
use crate::profile::{LabelsId, Mode, Origin};
use crate::report::cell::counted;
use crate::report::options::{Options, SIDE_TABLE_ROWS, View};
use crate::report::{Cell, Fact, Line, Schema, Table, blame, ranking, stuck, summary};
use crate::rows::{Rows, largest_first};
use crate::sort;
use rustc_hash::FxHashMap;

/// A holder or a set of labels with a smaller share of its wait gets no line.
pub const LEAST_DETAIL: f64 = 0.02;

pub fn tables(
    digest: &Digest,
    options: &Options,
    facts: &mut Vec<Fact>,
) -> Result<Vec<Table>, String> {
    let mode = digest.profile.meta.mode;
    if mode != Mode::Wall || options.allocations {
        let subject = if options.allocations {
            "allocations"
        } else {
            mode.subject()
        };
        return Err(format!(
            "--waits needs wall time, and this report is of {subject}"
        ));
    }
    let attribution = Attribution::new(digest.profile);
    let Waiting {
        deadlocks,
        mut tables,
        ..
    } = Waiting::new(digest, &attribution, options, facts);
    tables.insert(0, deadlocks);
    if options.filter.state == Some(Scope::Gvl) {
        tables.push(blame::table(&attribution, digest, options.limits()));
    }
    Ok(tables)
}

/// The tables about a wall profile's waits. The overview has shorter ones.
pub struct Waiting {
    pub deadlocks: Table,
    pub tables: Vec<Table>,
    /// Waiting explains more of the profile than running does.
    pub dominates: bool,
}

impl Waiting {
    pub fn new(
        digest: &Digest,
        attribution: &Attribution,
        options: &Options,
        facts: &mut Vec<Fact>,
    ) -> Self {
        let (all, full) = (&digest.samples, options.limits());
        let (waits, deadlocks) = (&digest.sums.waiting.waits, &digest.sums.waiting.deadlocks);
        facts.extend(summary::fibers(waits));
        facts.extend(stuck::deadlock_fact(attribution, deadlocks));
        let (limits, details, least_share) = match options.view {
            View::Waits => (full, SIDE_TABLE_ROWS, full.least_share),
            _ => (full.at_most(SIDE_TABLE_ROWS), 2, ranking::LEAST_WAIT),
        };
        let least = least_share * digest.own_time().total().amount;
        let mut tables = vec![
            longest(attribution, waits, least, limits.rows, details),
            stuck::event_loop(attribution, digest, limits, least),
        ];
        let is_nearly_idle = stuck::is_nearly_idle(all);
        if options.view == View::Waits || is_nearly_idle {
            tables.push(stuck::parked(attribution, all, full));
        }
        let own_waits = waits.iter().filter(|wait| wait.kind != WaitKind::Thread);
        let waited: f64 = own_waits.map(|wait| wait.seconds).sum();
        Self {
            deadlocks: stuck::deadlock_table(attribution, deadlocks, limits.rows),
            tables,
            dominates: is_nearly_idle || waited > all.within(Scope::Cpu).total().amount,
        }
    }
}

/// The waits of one kind at one line.
pub struct Site<'a> {
    seconds: f64,
    pub waits: Vec<&'a Wait>,
}

/// Groups waits by line. Each place is named for what its line waited for.
pub fn sites<'a>(attribution: &Attribution, waits: &'a [Wait]) -> Vec<(Place, Site<'a>)> {
    let (mut keys, mut sites) = (Rows::default(), Vec::<Site>::new());
    for wait in waits {
        let index = keys.index((phrase(attribution, wait), attribution.line(wait.stack))) as usize;
        if index == sites.len() {
            let site = Site {
                seconds: 0.0,
                waits: Vec::new(),
            };
            sites.push(site);
        }
        sites[index].seconds += wait.seconds;
        sites[index].waits.push(wait);
    }
    let named = |((phrase, place), site): ((String, Place), Site<'a>)| {
        let call = site.call(attribution).filter(|call| *call != place.name);
        let call = call.map_or(String::new(), |call| format!(" ({call})"));
        let name = format!("{phrase}{}, at {}{call}", site.remark(), place.name);
        (Place { name, ..place }, site)
    };
    Vec::from_iter(keys.into_iter().zip(sites).map(named))
}

/// A line that waited, or under it, a holder or a set of labels.
pub struct Row {
    line: Line,
    seconds: f64,
    /// The seconds of all sites, or for a detail, of its own site.
    whole: f64,
}

pub fn schema() -> Schema<'static, Row> {
    Schema::<Row>::new("wait_sites", "the longest waits")
        .prose()
        .column("waited", "waited", |row| Cell::time(row.seconds))
        .column("share", "", |row| Cell::share(row.seconds, row.whole))
}

/// The `top` sites that waited for over `least` seconds. Waits for other threads come last, since
/// those threads' own waits are the cause.
fn longest(
    attribution: &Attribution,
    waits: &[Wait],
    least: f64,
    top: usize,
    details: usize,
) -> Table {
    let mut sites = sites(attribution, waits);
    let whole: f64 = sites.iter().map(|(_, site)| site.seconds).sum();
    sort::descending(&mut sites, |row| row.1.seconds);
    sites.retain(|(_, site)| site.seconds > least);
    sites.truncate(top);
    sort::by_key(&mut sites, |(_, site)| site.is_for_threads());
    let rows =
        (sites.into_iter()).flat_map(|(place, site)| site.rows(attribution, place, whole, details));
    schema().table(rows, |row| row.line)
}

/// A library's lock, pool or queue is named by the library.
fn phrase(attribution: &Attribution, wait: &Wait) -> String {
    let (phrase, caller) = (
        attribution.kinds.phrase(wait.stack),
        attribution.library_frame(wait.stack),
    );
    let is_shared = matches!(wait.kind, WaitKind::Lock | WaitKind::Pool | WaitKind::Queue);
    let place = Some(attribution.line_of(caller))
        .filter(|_| is_shared && caller != attribution.frame(wait.stack));
    match place.as_ref().and_then(Place::library) {
        Some(library) => format!("{phrase} in {library}"),
        None => phrase,
    }
}

impl Site<'_> {
    pub fn is_for_threads(&self) -> bool {
        self.waits.iter().all(|wait| wait.kind == WaitKind::Thread)
    }

    /// The site's own row, and then up to `details` holders and as many sets of labels.
    fn rows(
        &self,
        attribution: &Attribution,
        mut place: Place,
        whole: f64,
        details: usize,
    ) -> Vec<Row> {
        let kind = self.waits[0].kind.name();
        let row = |role: &str, (place, seconds), is_detail| Row {
            line: Line {
                tags: vec![("kind", kind.into()), ("role", role.into())],
                ..Line::about(place).detail_if(is_detail)
            },
            seconds,
            whole: if is_detail { self.seconds } else { whole },
        };
        let mut sets = largest_first(self.waits.iter().map(|wait| (wait.labels, wait.seconds)));
        if let [(only, _)] = sets[..] {
            place.name += &attribution.for_labels(only);
            sets.clear();
        }
        let labels = sets.into_iter().map(|(set, seconds)| {
            let name = match set == LabelsId::default() {
                true => "with no labels".into(),
                false => format!("for {}", attribution.profile.labels.describe(set)),
            };
            (Place::named(name, Origin::Profiler), seconds)
        });
        let mut rows = vec![row("waiter", (place, self.seconds), false)];
        let is_shown = |part: &(Place, f64)| part.1 >= LEAST_DETAIL * self.seconds;
        let holders = self.holders(attribution).into_iter().filter(is_shown);
        rows.extend(holders.take(details).map(|it| row("holder", it, true)));
        let labels = labels.filter(is_shown).take(details);
        rows.extend(labels.map(|it| row("labels", it, true)));
        rows
    }

    fn remark(&self) -> String {
        let capacity = self
            .waits
            .iter()
            .map(|wait| wait.capacity)
            .max()
            .unwrap_or(0);
        let in_fibers: f64 = self.waits.iter().map(|wait| wait.in_fibers).sum();
        let full = match capacity {
            0 => String::new(),
            1 => " (its 1 connection held)".into(),
            _ => format!(
                " (all {} held)",
                counted(capacity.into(), "connection", "connections")
            ),
        };
        full + if in_fibers > self.seconds / 2.0 {
            ", by fibers"
        } else {
            ""
        }
    }

    /// The method in which the longest wait blocked, unless its name would add nothing.
    fn call<'a>(&self, attribution: &Attribution<'a>) -> Option<&'a str> {
        let largest = self.waits[0];
        let leaf = attribution.kinds.calls(largest.stack).next()?;
        (!matches!(largest.kind, WaitKind::Pool | WaitKind::Other)).then_some(leaf.name)
    }

    /// The holders, by what they were doing, and a row for the time with no known holder.
    fn holders(&self, attribution: &Attribution) -> Vec<(Place, f64)> {
        let all = || self.waits.iter().flat_map(|wait| &wait.holders);
        let by_holder = largest_first(
            all().map(|&(holder, state, seconds)| ((holder.stack, holder.labels, state), seconds)),
        );
        let mut groups = FxHashMap::<Place, Option<LabelsId>>::default();
        let mut parts = Vec::new();
        for ((stack, labels, state), seconds) in by_holder {
            let place = attribution.holder(stack, state);
            let shared = groups.entry(place.clone()).or_insert(Some(labels));
            *shared = shared.filter(|&earlier| earlier == labels);
            parts.push((place, seconds));
        }
        let named = largest_first(parts).into_iter().map(|(place, seconds)| {
            let whose = attribution.for_labels(groups[&place].unwrap_or_default());
            (
                Place {
                    name: format!("held by {}{whose}", place.name),
                    ..place
                },
                seconds,
            )
        });
        let unknown = self.seconds - all().map(|holder| holder.2).sum::<f64>();
        let has_holders = self.waits[0].kind.has_holders();
        let rest = has_holders.then(|| (Place::named("holder unknown", Origin::Profiler), unknown));
        largest_first(named.chain(rest))
    }
}
