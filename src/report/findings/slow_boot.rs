//! Loading code and running initializers takes long.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Item, Loads, Place};
use crate::profile::Origin;
use crate::report::boot;
use crate::stack_table::StackId;

const LEAST_SECONDS: f64 = 0.25;
const LEAST_OF_WORK: f64 = 0.25;
/// One gem, or one file of the application's, is the cause if it has this share of the boot.
const LEAST_OF_BOOT: f64 = 0.15;
/// This much of the cause's time must have its file on the stack. The rest went to finding and
/// parsing, perhaps of earlier files that ran too briefly to be seen.
const LEAST_SEEN: f64 = 0.5;
/// Without such a cause, a cache is worth having if finding and compiling files takes this long.
const LEAST_TO_CACHE: f64 = 0.5;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (profile, loads) = (evidence.profile, Loads::new(evidence.profile));
    let Some(loading) = boot::select(&loads, evidence.digest) else {
        return Vec::new();
    };
    let parts = loads.boot(&loading);
    let prepares = |it: &Item| {
        if loads.is_preparing(it.stack) {
            it.tally.amount
        } else {
            0.0
        }
    };
    let preparing = evidence.sum(prepares);
    // A file that was never seen to run has no part.
    let whole = parts
        .iter()
        .map(|part| part.seconds)
        .sum::<f64>()
        .max(preparing);
    if whole < LEAST_SECONDS.max(LEAST_OF_WORK * evidence.work) {
        return Vec::new();
    }
    let subject = |owner: StackId| match boot::gem_of(profile, owner) {
        gem if gem.origin == Origin::App => boot::start_of(profile, owner),
        gem => gem,
    };
    let line_in = |cause: &Place| {
        let its = parts.iter().filter(|part| subject(part.owner) == *cause);
        let lines = evidence.by_line(its.map(|part| (part.stack, part.seconds)));
        lines.into_iter().next().map(|it| it.0)
    };
    let can_wait = |place: &Place| place.origin != Origin::Rails && place.name != "bundler";
    let seen = boot::sums(
        &loads.boot(&evidence.active),
        |part| Some(part.owner),
        subject,
    );
    let is_seen = |(place, seconds): &(Place, f64)| {
        seen.iter()
            .any(|it| it.0 == *place && it.1 >= LEAST_SEEN * seconds)
    };
    let subjects = boot::sums(&parts, |part| Some(part.owner), subject).into_iter();
    let cause = subjects
        .take_while(|it| it.1 >= LEAST_OF_BOOT * whole)
        .find(|it| can_wait(&it.0) && is_seen(it));
    let has_cache = profile
        .stacks
        .funcs
        .iter()
        .any(|func| func.name.starts_with("Bootsnap"));
    let finding = match cause {
        Some((cause, seconds)) => Finding {
            message: format!(
                "Slow boot: {} took {}, {} of a boot of {}",
                cause.name,
                time(seconds),
                percent(seconds, whole),
                time(whole)
            ),
            advice: match cause.origin {
                Origin::App => "Do that work when it is first needed, and not as the file loads.",
                _ => "Require it where it is first used, with `require: false` in the Gemfile.",
            }
            .into(),
            cost: seconds,
            place: line_in(&cause),
        },
        None if preparing >= LEAST_TO_CACHE.max(LEAST_OF_BOOT * whole) && !has_cache => Finding {
            message: format!(
                "Slow boot: finding and compiling files took {}, {} of a boot of {}",
                time(preparing),
                percent(preparing, whole),
                time(whole)
            ),
            advice: "Cache their paths and their bytecode, with the bootsnap gem.".into(),
            cost: preparing,
            place: evidence.top_line(prepares).map(|it| it.0),
        },
        None => return Vec::new(),
    };
    vec![finding]
}
