//! Joins the findings that share a cause, so that a report has one remedy for each.

use super::evidence::Evidence;
use super::finding::{Finding, time};

type Found = (&'static str, Finding);

/// Of the findings at one line, the rule that comes first here has the remedy.
const AT_ONE_LINE: &[&str] = &[
    "deadlock",
    "factory_cascade",
    "n_plus_one",
    "blocked_event_loop",
    "gvl_contention",
    "cpu_starved",
    "lock_contention",
    "pool_exhausted",
    "slow_boot",
    "exceptions",
    "gc_heavy",
    "slow_upstream",
    "hot_method",
];

/// Each cause, the least share of the work that it must cost, and the rules whose findings it then
/// explains if they have no line. The first row that fits counts.
const WITHOUT_A_LINE: &[(&str, f64, &[&str])] = &[
    ("n_plus_one", 0.5, QUEUES),
    ("cpu_starved", 0.0, QUEUES),
    ("lock_contention", 0.3, &["saturated", "gvl_contention"]),
    ("pool_exhausted", 0.3, &["saturated"]),
    ("saturated", 0.0, &["gvl_contention"]),
    ("pool_exhausted", 0.0, &["gvl_contention"]),
];
const QUEUES: &[&str] = &["saturated", "gvl_contention", "pool_exhausted"];

/// A hog or an upstream that costs this share of the work is what fills a saturated server.
const FILLS_THE_SERVER: f64 = 0.3;

/// The list must have the costliest first.
pub fn join(evidence: &Evidence, list: &mut Vec<Found>) {
    while let Some((cause, effect)) = next_pair(evidence, list) {
        let (rule, effect_finding) = list.remove(effect);
        let finding = &mut list[cause - usize::from(effect < cause)].1;
        if let Some(what) = spent_on(rule) {
            finding.message += &format!("; with it go {} {what}", time(effect_finding.cost));
        }
        if finding.place.is_none()
            && let Some(place) = effect_finding.place
        {
            finding.message += &format!(", in {}", place.name);
            finding.place = Some(place);
        }
    }
}

/// The indexes of a cause, and of a finding that it explains.
fn next_pair(evidence: &Evidence, list: &[Found]) -> Option<(usize, usize)> {
    let find = |explains: &dyn Fn(&Found, &Found) -> bool| {
        let indexes = || 0..list.len();
        let mut pairs = indexes().flat_map(|cause| indexes().map(move |effect| (cause, effect)));
        pairs.find(|&(a, b)| list[a].0 != list[b].0 && explains(&list[a], &list[b]))
    };
    let costs = |finding: &Finding, share: f64| finding.cost >= share * evidence.work;
    let by_table = |&(rule, share, effects): &(&str, f64, &[&str])| {
        find(&|cause, effect| {
            cause.0 == rule
                && costs(&cause.1, share)
                && effects.contains(&effect.0)
                && effect.1.place.is_none()
        })
    };
    let fills_the_server = |cause: &Found, effect: &Found| match (cause.0, effect.0) {
        ("gvl_contention", "saturated") => {
            cause.1.place.is_some() && costs(&cause.1, FILLS_THE_SERVER)
        }
        ("saturated", "slow_upstream") => costs(&effect.1, FILLS_THE_SERVER),
        // More threads and a larger pool are one change.
        ("saturated", "pool_exhausted") => true,
        _ => false,
    };
    find(&is_first_at_its_line)
        .or_else(|| WITHOUT_A_LINE.iter().find_map(by_table))
        .or_else(|| find(&fills_the_server))
}

fn is_first_at_its_line(cause: &Found, effect: &Found) -> bool {
    let rank = |rule| AT_ONE_LINE.iter().position(|&known| known == rule);
    let (Some(place), Some(other)) = (&cause.1.place, &effect.1.place) else {
        return false;
    };
    // A hot method is the whole of a method, whichever of its lines another rule names.
    let is_same = place == other
        || (effect.0 == "hot_method" && (&place.name, &place.path) == (&other.name, &other.path));
    is_same && rank(cause.0).is_some_and(|first| Some(first) < rank(effect.0))
}

/// Words for a rule's cost, to follow a time.
fn spent_on(rule: &str) -> Option<&'static str> {
    Some(match rule {
        "saturated" => "in the queue for a thread",
        "gvl_contention" => "of waits for the GVL",
        "lock_contention" => "of waits for a lock",
        "pool_exhausted" => "of waits for a pool",
        "slow_upstream" => "of waits for an upstream",
        "gc_heavy" => "of GC",
        "exceptions" => "of raising",
        _ => return None,
    })
}
