//! Collecting garbage takes a good part of the CPU.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Item, Scope};
use crate::profile::State;

/// The least time in GC, as a share of the time on a CPU and of all the work.
const LEAST_OF_CPU: f64 = 0.25;
const LEAST_OF_WORK: f64 = 0.1;
/// One line is the cause if it has this share of the collections, or of the sampled objects.
const LEAST_AT_LINE: f64 = 0.3;
const SLOTS_STEP: u64 = 1_000_000;

const ASKS_FOR_GC: [&str; 5] = [
    "GC.start",
    "GC.compact",
    "GC#garbage_collect",
    "ObjectSpace.garbage_collect",
    "Process.warmup",
];

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (gc, cpu) = (
        evidence.seconds_in(Scope::Gc),
        evidence.seconds_in(Scope::Cpu),
    );
    if gc <= (LEAST_OF_CPU * cpu).max(LEAST_OF_WORK * evidence.work) {
        return Vec::new();
    }
    let table = &evidence.profile.stacks;
    let in_gc = |item: &Item| match item.state {
        State::Gc => item.tally.amount - item.cpu_wait,
        _ => 0.0,
    };
    let is_asked = |item: &Item| ASKS_FOR_GC.contains(&&*table[table.leaf(item.stack).func].name);
    let asked = evidence.top_line(|item| if is_asked(item) { in_gc(item) } else { 0.0 });
    let objects = evidence.digest.objects();
    let allocators = evidence.by_line(objects.items.iter().map(|it| (it.stack, it.tally.amount)));
    let (top, whole, what) = match allocators.into_iter().next() {
        Some(top) => (Some(top), objects.total().amount, "allocates"),
        None => (evidence.top_line(in_gc), gc, "sets off"),
    };
    let slots = slots_to_advise(evidence);
    let (cause, advice, place) = match (asked, top) {
        (Some((place, seconds)), _) if seconds >= LEAST_AT_LINE * gc => (
            format!(
                ", and {} asks for {} of it",
                place.name,
                percent(seconds, gc)
            ),
            "Don't ask for a collection there: Ruby runs one when it needs to.".into(),
            Some(place),
        ),
        (_, Some((place, amount))) if amount >= LEAST_AT_LINE * whole || slots.is_none() => (
            format!(
                ", and {} {what} {} of it",
                place.name,
                percent(amount, whole)
            ),
            "Allocate less there: reuse objects, or change them in place.".into(),
            Some(place),
        ),
        (_, top) => (
            ", set off from many places".into(),
            format!(
                "Trade memory for fewer collections, with RUBY_GC_HEAP_0_INIT_SLOTS={}.",
                slots.unwrap_or(SLOTS_STEP)
            ),
            top.map(|it| it.0),
        ),
    };
    vec![Finding {
        message: format!(
            "Heavy GC: {}, {} of the time on a CPU{cause}",
            time(gc),
            percent(gc, cpu)
        ),
        advice,
        cost: gc,
        place,
    }]
}

/// Suggests twice the heap's slots, if they are untuned and a lack of slots caused most
/// collections.
fn slots_to_advise(evidence: &Evidence) -> Option<u64> {
    let vm = evidence
        .profile
        .meta
        .vm
        .as_ref()
        .filter(|vm| vm.gc_settings.is_empty())?;
    let markers = &evidence.digest.sums.markers;
    (2 * markers.pauses_for_slots > markers.pauses)
        .then(|| (vm.slots / (SLOTS_STEP / 2) + 1).saturating_mul(SLOTS_STEP))
}
