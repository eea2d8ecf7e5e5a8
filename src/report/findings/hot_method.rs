//! One method's own code takes much of the time, or much of a route's.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Grouping, Loads, Place, WaitKind, innermost_frames, starts_with_any};
use crate::profile::{Origin, State};
use crate::rows::largest_first;
use crate::sort;
use crate::stack_table::{FrameId, StackId, is_profilers};
use rustc_hash::FxHashSet;

/// The hottest method of a healthy program has under a fifth of its time.
const LEAST_SHARE: f64 = 1.0 / 3.0;
const LEAST_SECONDS: f64 = 0.2;
/// In a route, the method must take these seconds a request, or this share of all routes' time.
const LEAST_A_REQUEST: f64 = 0.05;
const LEAST_OF_ROUTES: f64 = 0.1;
/// A C function is named if it has this share of the method's time.
const LEAST_IN_CALLEE: f64 = 0.5;
/// With more of its time in GC, the heap is the cause.
const MOST_IN_GC: f64 = 0.5;
/// A method that reads the clock this much runs until a deadline, however fast its code is.
const MOST_IN_CLOCK: f64 = 0.1;
const CLOCK: &str = "Process.clock_gettime";
/// The clock, a helper such as `now`, and the method.
const CLOCK_DEPTH: usize = 3;

/// The starts of the names of C functions that match a Regexp.
const MATCHERS: &[&str] = &[
    "Regexp#",
    "String#=~",
    "String#match",
    "String#scan",
    "String#gsub",
    "String#sub",
];
/// The same for those whose time no change to their caller's code would save: a database's work,
/// password hashes, which are slow on purpose, and the start of a process.
const NOT_CODE: &[&str] = &[
    "SQLite3::",
    "PG::",
    "Mysql2::",
    "Trilogy",
    "BCrypt::",
    "Argon2::",
    "SCrypt::",
    "OpenSSL::KDF",
    "GC.",
    "Process._fork",
    "Process.spawn",
    "Kernel#fork",
    "Kernel#spawn",
    "Kernel#system",
    "Kernel#`",
];

/// A stack's seconds on a CPU, in one state.
type Part = (StackId, State, f64);

struct Methods<'a> {
    evidence: &'a Evidence<'a>,
    loads: Loads<'a>,
    /// By stack, its innermost frame that isn't built into Ruby.
    in_ruby: Vec<Option<FrameId>>,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (profile, sums) = (evidence.profile, evidence.digest.sums);
    let methods = Methods {
        evidence,
        loads: Loads::new(profile),
        in_ruby: innermost_frames(&profile.stacks, |it| {
            Grouping::File.place(profile, it).is_some()
        }),
    };
    let routes = &sums.route_work.by_name;
    let in_routes: f64 = routes.values.iter().map(|work| work.seconds).sum();
    let mut found = Vec::from_iter(routes.iter().filter_map(|(name, work)| {
        let parts = work
            .on_cpu
            .iter()
            .map(|(it, &seconds)| (it.0, it.1, seconds));
        let (method, finding) = methods.hottest(parts.collect(), work.seconds, Some(name))?;
        let route = sums.routes.all.iter().find(|it| *it.name == **name);
        let is_felt = route.is_some_and(|it| finding.cost >= LEAST_A_REQUEST * it.count);
        (is_felt || finding.cost >= LEAST_OF_ROUTES * in_routes).then_some((method, finding))
    }));
    let outside = (evidence.active.items.iter())
        .filter(|item| item.state.uses_cpu() && !profile.labels.is_of_request(item.labels));
    let parts = outside.map(|it| (it.stack, it.state, it.tally.amount - it.cpu_wait));
    found.extend(methods.hottest(parts.collect(), own_work(evidence), None));

    sort::descending(&mut found, |it| it.1.cost);
    let mut named = FxHashSet::default();
    found.retain(|(method, _)| named.insert(method.clone()));
    found.into_iter().map(|it| it.1).collect()
}

/// The seconds outside idle waits, and outside those for the GVL, a CPU or other threads.
fn own_work(evidence: &Evidence) -> f64 {
    evidence.sum(|item| match item.state {
        State::GvlWait => 0.0,
        State::Blocked if evidence.attribution.kinds.of(item.stack) == WaitKind::Thread => 0.0,
        _ => item.tally.amount - item.cpu_wait,
    })
}

impl Methods<'_> {
    /// A method has the time of the C functions that it calls, and of the collections that it sets
    /// off. `whole` is the seconds of the route, or without one, of the program.
    fn hottest(
        &self,
        mut parts: Vec<Part>,
        whole: f64,
        route: Option<&str>,
    ) -> Option<(Place, Finding)> {
        let (profile, table) = (self.evidence.profile, &*self.evidence.profile.stacks);
        let leaf = |part: &Part| &*table[table.leaf(part.0).func].name;
        let func = |part: &Part| self.in_ruby[part.0.index()].map(|it| &table[table[it].func]);
        parts.retain(|it| !self.loads.is_preparing(it.0) && !starts_with_any(leaf(it), NOT_CODE));
        let by_method = largest_first(parts.iter().filter_map(|it| Some((func(it)?, it.2))));
        let &(hottest, seconds) = by_method.first()?;
        if seconds < LEAST_SECONDS.max(LEAST_SHARE * whole) {
            return None;
        }
        let reads_clock = |part: &&Part| {
            let mut callers = table.frames_of(part.0).take(CLOCK_DEPTH);
            leaf(part) == CLOCK && callers.any(|it| table[it.func] == *hottest)
        };
        let in_clock: f64 = parts.iter().filter(reads_clock).map(|it| it.2).sum();
        let is_timed = in_clock >= MOST_IN_CLOCK * seconds;
        parts.retain(|it| func(it) == Some(hottest));
        let method = Place::of_method(profile, hottest);
        let callees = largest_first(parts.iter().map(|it| (leaf(it), it.2)));
        let callee = (callees.into_iter())
            .find(|it| it.0 != method.name && it.1 >= LEAST_IN_CALLEE * seconds);
        let is_matching = callee.is_some_and(|it| starts_with_any(it.0, MATCHERS));
        let in_gc: f64 = parts
            .iter()
            .filter(|it| it.1 == State::Gc)
            .map(|it| it.2)
            .sum();
        // A script's top level is all of the script, and no method in it.
        let is_script = route.is_none() && method.name.ends_with('>') && !method.name.contains('#');
        let is_ours = method.origin == Origin::Profiler || is_profilers(&method.name);
        if is_ours || is_timed || in_gc > MOST_IN_GC * seconds || (is_script && !is_matching) {
            return None;
        }
        let advice = match method.origin {
            _ if is_matching => {
                "Rewrite the Regexp so that it can't backtrack, or match it against less text."
            }
            Origin::App => "Have it do less: keep its results, or use a better algorithm.",
            _ => "Call it less often.",
        };
        let lines = self.evidence.by_line(parts.iter().map(|it| (it.0, it.2)));
        let finding = Finding {
            message: format!(
                "Hot {}: {} took {}, {} of {}{}",
                if is_matching { "Regexp" } else { "method" },
                method.name,
                time(seconds),
                percent(seconds, whole),
                route.unwrap_or("the time"),
                callee.map_or(String::new(), |it| format!(", most of it in {}", it.0))
            ),
            advice: advice.into(),
            cost: seconds,
            place: lines.into_iter().next().map(|it| it.0),
        };
        Some((method, finding))
    }
}
