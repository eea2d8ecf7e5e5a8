//! Threads wait for the GVL: behind one that hogs it, or because there are too many of them.

use super::capacity::CROWD_OF_WORK;
use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::Scope;
use crate::analysis::digest::load::{Class, OnGvl, Party};
use crate::rows::largest_first;

/// The least share of the work for the waits behind a hog.
const HOG_OF_WORK: f64 = 0.1;
/// A request that hogs computes this many times as long as the others, and takes this share of
/// their time.
const HOG_TIMES: f64 = 10.0;
const HOG_OF_OTHERS: f64 = 0.2;
/// Any other hog causes at least the first share of the waits, and suffers at most the second.
const HOG_BLAME: f64 = 0.6;
const HOG_WAITS: f64 = 0.25;

struct Hog {
    party: Party,
    /// A clause that says whose work it is.
    whose: String,
    /// The seconds that others waited behind it, whatever the filter.
    caused: f64,
    /// Its share of what the party is blamed for. A route's formats have the same labels.
    share: f64,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let blame = evidence.digest.sums.load.blame.iter();
    let blame = largest_first(blame.map(|(&(party, _), &seconds)| (party, seconds)));
    let hog = heavy_request(evidence, &blame).or_else(|| other_hog(evidence, &blame));
    Vec::from_iter(match hog {
        Some(hog) => behind(evidence, &hog),
        None => crowd(evidence),
    })
}

fn heavy_request(evidence: &Evidence, blame: &[(Party, f64)]) -> Option<Hog> {
    let (load, labels) = (&evidence.digest.sums.load, &evidence.profile.labels);
    let all = &evidence.capacity.served;
    let heavy = load.classes.iter().filter(|(class, _)| class.is_heavy);
    let (class, _) = heavy.max_by(|a, b| a.1.computed.total_cmp(&b.1.computed))?;
    let is_hog = |other: &Class| other.is_heavy && other.name == class.name;
    let (own, others) = (load.served(is_hog), load.served(|it| !is_hog(it)));
    let its_blame = || (blame.iter()).filter(|it| labels.includes(it.0.labels, class.labels));
    let alike = load.served(|it| is_hog(it) || it.labels == class.labels);
    let share = own.computed / alike.computed;
    let caused = (share * its_blame().map(|it| it.1).sum::<f64>()).min(others.gvl_wait);
    let whose = match share < 1.0 {
        true => format!(", for {}", class.name),
        false => evidence.attribution.for_labels(class.labels),
    };
    let is_hog = own.computed / own.count >= HOG_TIMES * others.computed / others.count
        && caused >= (HOG_OF_OTHERS * others.seconds).max(HOG_OF_WORK * all.seconds);
    is_hog.then_some(Hog {
        party: its_blame().next()?.0,
        whose,
        caused,
        share,
    })
}

/// A thread, or a set of labels that is no request's.
fn other_hog(evidence: &Evidence, blame: &[(Party, f64)]) -> Option<Hog> {
    let (parties, served) = (
        &evidence.digest.sums.load.parties,
        &evidence.capacity.served,
    );
    let &(party, blamed) = blame.first()?;
    let sum = |is_own: bool, amount: fn(&OnGvl) -> f64| -> f64 {
        let wanted = parties.iter().filter(|it| (*it.0 == party) == is_own);
        wanted.map(|it| amount(it.1)).sum()
    };
    let (own_waits, held) = (sum(true, |it| it.waited), sum(true, |it| it.held));
    let waited = own_waits + sum(false, |it| it.waited);
    let caused = blamed.min(match served.count > 0.0 {
        true => served.gvl_wait,
        false => sum(false, |it| it.delayed),
    });
    let is_hog = !(served.count > 0.0 && evidence.profile.labels.is_of_request(party.labels))
        && blamed >= HOG_BLAME * waited
        && own_waits <= HOG_WAITS * waited
        && caused >= blamed.max(held) / 2.0;
    is_hog.then(|| Hog {
        party,
        whose: evidence.attribution.for_labels(party.labels),
        caused,
        share: 1.0,
    })
}

/// A report that has the hog's own work tells of all the waits that it caused. Any other report
/// tells of those that pass its filter.
fn behind(evidence: &Evidence, hog: &Hog) -> Option<Finding> {
    let (profile, sums) = (evidence.profile, evidence.digest.sums);
    let shown = evidence.sum(|item| {
        let party = Party::new(item.labels, profile.threads.get(item.thread as usize));
        f64::from(item.state.holds_gvl() && party == hog.party) * item.tally.amount
    });
    let held = sums
        .load
        .parties
        .iter()
        .find(|it| *it.0 == hog.party)?
        .1
        .held;
    let cost = if shown >= hog.share * held / 2.0 {
        hog.caused
    } else {
        let is_its = |holder| Party::of(holder, profile) == hog.party;
        let blame = sums.waiting.blame.iter();
        let waits = blame.filter(|it| it.0.is_some_and(is_its));
        waits.map(|it| it.1).sum::<f64>().min(hog.caused)
    };
    let holds = sums.load.blame.iter().filter(|it| it.0.0 == hog.party);
    let lines = evidence.by_line(holds.map(|(&(_, stack), &seconds)| (stack, seconds)));
    let (place, _) = lines.into_iter().next()?;
    (cost >= HOG_OF_WORK * evidence.work).then(|| Finding {
        message: format!(
            "GVL hog: others waited {} behind {}{}",
            time(cost),
            place.name,
            hog.whose
        ),
        advice: "Move that work to another process, such as a job worker's.".into(),
        cost,
        place: Some(place),
    })
}

fn crowd(evidence: &Evidence) -> Option<Finding> {
    let (capacity, routes) = (&evidence.capacity, &evidence.digest.sums.routes.all);
    let (who, waited, whole) = match capacity.served.count > 0.0 {
        true => (
            "requests",
            routes.iter().map(|it| it.seconds_in(&["gvl_wait"])).sum(),
            routes.iter().map(|it| it.seconds).sum(),
        ),
        false => ("they", evidence.seconds_in(Scope::Gvl), evidence.work),
    };
    let is_sure = capacity.is_crowded && !capacity.is_warming && waited > CROWD_OF_WORK * whole;
    is_sure.then(|| Finding {
        message: format!(
            "Too many threads: {who} wait {} for the GVL, {} of their time, with {} in a process",
            time(waited),
            percent(waited, whole),
            capacity.threads
        ),
        advice: capacity.more_processes(capacity.threads.div_ceil(2), false),
        cost: waited,
        place: None,
    })
}
