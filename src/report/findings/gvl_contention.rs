//! Threads wait for the GVL: behind one that hogs it, or because there are too many of them.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Blame, Item, Scope, WaitKind};
use crate::profile::{LabelsId, State};
use crate::report::cell::counted;
use crate::rows::largest_first;

/// The waits must be this long, as a share of the time with the GVL, and of all the work.
const LEAST_WAIT: f64 = 0.5;
const LEAST_OF_WORK: f64 = 0.1;
/// A hog causes at least the first share of the waits, and suffers at most the second.
const HOG_BLAME: f64 = 0.6;
const HOG_WAITS: f64 = 0.25;
/// Waits for IO overlap by chance, so it takes this many times their mean to keep the GVL busy.
const IO_MARGIN: f64 = 1.5;
/// With less IO than this share of the time with the GVL, a second thread has nothing to fill.
const NO_IO: f64 = 0.01;

/// Who ran or waited: a set of labels, or for unlabelled work, a thread's object id.
type Party = (LabelsId, u64);

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let waited = evidence.seconds_in(Scope::Gvl);
    let ran = evidence.sum(|item| {
        if item.state.holds_gvl() {
            item.tally.amount
        } else {
            0.0
        }
    });
    if waited <= (LEAST_WAIT * ran).max(LEAST_OF_WORK * evidence.work) {
        return Vec::new();
    }
    let blame = &evidence.digest.sums.waiting.blame;
    Vec::from_iter(match hog(evidence, blame, waited) {
        Some(finding) => has_victims(evidence, waited).then_some(finding),
        None => crowd(evidence, blame, waited, ran),
    })
}

/// Whether most waits delayed real work, and not a timer or a worker bound for an empty queue.
fn has_victims(evidence: &Evidence, waited: f64) -> bool {
    let matters = |item: &Item| {
        let has_frames = evidence.profile.stacks[item.stack].parent.is_some();
        let is_at_work = || {
            matches!(
                evidence.attribution.kinds.of(item.stack),
                WaitKind::Io | WaitKind::Other
            )
        };
        item.state == State::GvlWait
            && (item.labels != LabelsId::default() || (has_frames && is_at_work()))
    };
    evidence.sum(|item| {
        if matters(item) {
            item.tally.amount
        } else {
            0.0
        }
    }) >= waited / 2.0
}

fn party(labels: LabelsId, thread: u64) -> Party {
    (
        labels,
        if labels == LabelsId::default() {
            thread
        } else {
            0
        },
    )
}

fn hog(evidence: &Evidence, blame: &Blame, waited: f64) -> Option<Finding> {
    let profile = evidence.profile;
    let holds = blame.iter().filter_map(|&(holder, seconds)| {
        let (holder, threads) = (holder?, profile.everyone());
        Some((
            party(holder.labels, threads[holder.thread].identity.object_id),
            holder.stack,
            seconds,
        ))
    });
    let &(hog, blamed) = largest_first(holds.clone().map(|it| (it.0, it.2))).first()?;
    let is_its_wait = |item: &Item| {
        let thread = profile.threads.get(item.thread as usize);
        let thread = thread.map_or(0, |thread| thread.identity.object_id);
        item.state == State::GvlWait && party(item.labels, thread) == hog
    };
    let its_waits = evidence.sum(|item| {
        if is_its_wait(item) {
            item.tally.amount
        } else {
            0.0
        }
    });
    if blamed < HOG_BLAME * waited || its_waits > HOG_WAITS * waited {
        return None;
    }
    let its_holds = holds.filter(|it| it.0 == hog).map(|it| (it.1, it.2));
    let (place, _) = evidence.by_line(its_holds).into_iter().next()?;
    Some(Finding {
        message: format!(
            "GVL hog: others waited {} behind {}{}",
            time(blamed),
            place.name,
            evidence.attribution.for_labels(hog.0)
        ),
        advice: "Move that work to another process, such as a job worker's.".into(),
        cost: blamed,
        place: Some(place),
    })
}

fn crowd(evidence: &Evidence, blame: &Blame, waited: f64, ran: f64) -> Option<Finding> {
    let threads = waiting_threads(evidence);
    let is_io = |item: &Item| match item.state {
        State::Blocked => !matches!(
            evidence.attribution.kinds.of(item.stack),
            WaitKind::Thread | WaitKind::Lock | WaitKind::Pool
        ),
        state => state == State::Native,
    };
    let counts = |item: &Item| threads.binary_search(&item.thread).is_ok() && is_io(item);
    let io = evidence.sum(|item| if counts(item) { item.tally.amount } else { 0.0 });
    let processes = threads
        .iter()
        .map(|&thread| (evidence.profile.threads[thread as usize].process(), 1.0));
    let most_in_a_process = largest_first(processes).first()?.1;
    let enough = match io / ran {
        ..NO_IO => 1.0,
        ratio => (1.0 + IO_MARGIN * ratio).ceil(),
    };
    // While one thread holds the GVL, this many threads are at work on average.
    let at_work = (ran + waited + io) / ran;
    if !(at_work > enough && most_in_a_process > enough) {
        return None;
    }
    let serves = evidence
        .profile
        .threads
        .iter()
        .any(|thread| !thread.requests.is_empty());
    let (who, gain) = match serves {
        true => ("requests", "shorten each request"),
        false => ("they", "end those waits"),
    };
    let holds = blame
        .iter()
        .filter_map(|&(holder, seconds)| Some((holder?.stack, seconds)));
    Some(Finding {
        message: format!(
            "Too many threads: {who} wait {} for the GVL, {:.1} times as long as they run, \
             and IO is {} of their time",
            time(waited),
            waited / ran,
            percent(io, ran + waited + io)
        ),
        advice: format!(
            "{} a process would keep the throughput and {gain}; add processes instead.",
            counted(enough as u64, "thread", "threads")
        ),
        cost: waited,
        place: evidence.by_line(holds).into_iter().next().map(|it| it.0),
    })
}

/// The sorted indexes of the threads that waited long for the GVL. Only their IO bears on how many
/// threads are needed.
fn waiting_threads(evidence: &Evidence) -> Vec<u32> {
    let stalled = evidence.digest.by_thread().within(Scope::Gvl);
    let by_thread = largest_first(stalled.items.iter().map(|it| (it.thread, it.tally.amount)));
    let least = by_thread.first().map_or(0.0, |it| it.1 / 10.0);
    let mut threads = Vec::from_iter(by_thread.iter().filter(|it| it.1 >= least).map(|it| it.0));
    threads.sort_unstable();
    threads
}
