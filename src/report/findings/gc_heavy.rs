//! Collecting garbage takes a good part of the CPU.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size, time};
use crate::analysis::{Item, Loads, Place, Scope};
use crate::profile::{SizePool, State};
use crate::stack_table::StackId;
use rustc_hash::FxHashSet;

/// The least time in GC, as a share of the time on a CPU and of all the work.
const LEAST_OF_CPU: f64 = 0.2;
const LEAST_OF_WORK: f64 = 0.1;
/// One line is the cause if it has this share of the collections, or of the sampled objects.
const LEAST_AT_LINE: f64 = 0.3;
/// That line's pauses count as this many of equal length, or it has this share of the CPU time.
const LEAST_PAUSES: f64 = 4.0;
/// A long pause has a sample near each end.
const SAMPLES_A_PAUSE: f64 = 2.0;
const LEAST_RUNNING: f64 = 0.1;
/// What a library allocates more frames than this below a line isn't that line's doing.
const MOST_FRAMES_BELOW: usize = 8;

/// A larger heap helps if a lack of slots set off this share of the pauses.
const LEAST_FOR_SLOTS: f64 = 0.8;
/// The heap is sized for this many times fewer collections, as far as the bytes allow.
const MOST_FEWER: f64 = 10.0;
const LEAST_FEWER: f64 = 3.0;
const MOST_BYTES: f64 = 128e6;
/// Ruby keeps this share of a pool's slots free by itself: `RUBY_GC_HEAP_FREE_SLOTS_MIN_RATIO`.
const FREE_ANYWAY: f64 = 0.2;

const ASKS_FOR_GC: [&str; 5] = [
    "GC.start",
    "GC.compact",
    "GC#garbage_collect",
    "ObjectSpace.garbage_collect",
    "Process.warmup",
];

/// What to blame, and the seconds that its remedy can save.
struct Cause {
    clause: String,
    advice: String,
    seconds: f64,
    place: Option<Place>,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let cpu = evidence.seconds_in(Scope::Cpu);
    let least = (LEAST_OF_CPU * cpu).max(LEAST_OF_WORK * evidence.work_with_cpu());
    let all = evidence.seconds_in(Scope::Gc);
    if all <= least {
        return Vec::new();
    }
    // Loading code collects often, since the heap is growing, and is `slow_boot`'s to judge.
    let boot = Loads::new(evidence.profile).boot(&evidence.active);
    let boot = FxHashSet::from_iter(boot.iter().map(|part| part.stack));
    let in_gc = |item: &Item| match item.state == State::Gc && !boot.contains(&item.stack) {
        true => item.tally.amount - item.cpu_wait,
        false => 0.0,
    };
    let gc = evidence.sum(in_gc);
    if gc <= least {
        return Vec::new();
    }
    let cause = asked_for(evidence, gc, in_gc)
        .or_else(|| one_line(evidence, gc, in_gc))
        .or_else(|| small_pools(evidence, gc));
    Vec::from_iter(cause.map(|cause| Finding {
        message: format!(
            "Heavy GC: {}, {} of the time on a CPU, {}",
            time(all),
            percent(all, cpu),
            cause.clause
        ),
        advice: cause.advice,
        cost: cause.seconds,
        place: cause.place,
    }))
}

fn asked_for(evidence: &Evidence, gc: f64, in_gc: impl Fn(&Item) -> f64) -> Option<Cause> {
    let table = &evidence.profile.stacks;
    let is_asked = |item: &Item| ASKS_FOR_GC.contains(&&*table[table.leaf(item.stack).func].name);
    let (place, seconds) = evidence.top_line(|item| f64::from(is_asked(item)) * in_gc(item))?;
    (seconds >= LEAST_AT_LINE * gc).then(|| Cause {
        clause: format!("and {} asks for {} of it", place.name, percent(seconds, gc)),
        advice: "Don't ask for a collection there: Ruby runs one when it needs to.".into(),
        seconds,
        place: Some(place),
    })
}

fn one_line(evidence: &Evidence, gc: f64, in_gc: impl Fn(&Item) -> f64) -> Option<Cause> {
    let is_near = |&(stack, _): &(StackId, f64)| {
        let line = evidence.attribution.frame(stack);
        let frames = evidence.profile.stacks.frames_of(stack);
        frames
            .take(MOST_FRAMES_BELOW + 1)
            .any(|frame| frame == line)
    };
    let objects = evidence.digest.objects();
    let (lines, whole, what) = if objects.items.is_empty() {
        let parts = evidence.active.items.iter().map(|it| (it.stack, in_gc(it)));
        let parts = parts.filter(|part| part.1 > 0.0);
        (evidence.by_line(parts.filter(is_near)), gc, "sets off")
    } else {
        let parts = objects.items.iter().map(|it| (it.stack, it.tally.amount));
        let lines = evidence.by_line(parts.filter(is_near));
        (lines, objects.total().amount, "allocates")
    };
    let (place, amount) = lines.into_iter().next()?;
    let is_no_accident = !objects.items.is_empty() || sets_off_often(evidence, &place);
    (amount >= LEAST_AT_LINE * whole && is_no_accident).then(|| Cause {
        clause: format!("and {} {what} {} of it", place.name, percent(amount, whole)),
        advice: "Allocate less there: reuse objects, or change them in place.".into(),
        seconds: gc * amount / whole,
        place: Some(place),
    })
}

/// Any line may happen to set off a collection or two. A cause sets off several, or runs a lot.
fn sets_off_often(evidence: &Evidence, place: &Place) -> bool {
    let sum = |state, of: fn(&Item) -> f64| {
        evidence
            .sum(|it| f64::from(it.state == state && evidence.line(it.stack) == *place) * of(it))
    };
    let paused = sum(State::Gc, |it| it.tally.amount);
    let ran = sum(State::Running, |it| it.tally.amount - it.cpu_wait);
    paused.powi(2) >= LEAST_PAUSES * SAMPLES_A_PAUSE * sum(State::Gc, |it| it.squares)
        || ran >= LEAST_RUNNING * evidence.seconds_in(Scope::Cpu)
}

/// The first pool to fill sets off a collection, so each needs room for its own allocations. Fewer
/// collections mark less, but sweep as much.
fn small_pools(evidence: &Evidence, gc: f64) -> Option<Cause> {
    let vm = evidence.profile.meta.vm.as_ref()?;
    let markers = &evidence.digest.sums.markers;
    let for_slots = markers.pauses_for_slots as f64 >= LEAST_FOR_SLOTS * markers.pauses as f64;
    if !for_slots || vm.collections == 0 || vm.marking_time == 0 {
        return None;
    }
    let a_collection = |pool: &SizePool| pool.allocations as f64 / vm.collections as f64;
    let bytes = |pool: &SizePool| a_collection(pool) * pool.slot_size as f64;
    let fewer = MOST_FEWER.min(MOST_BYTES / vm.pools.iter().map(bytes).sum::<f64>());
    let (mut settings, mut more_bytes, mut largest) = (Vec::new(), 0.0, 0f64);
    for (index, pool) in vm.pools.iter().enumerate() {
        let (slots, room) = (pool.slots as f64, fewer * a_collection(pool));
        if room > FREE_ANYWAY * slots {
            let wanted = rounded_up(slots + room);
            settings.push(format!("RUBY_GC_HEAP_{index}_INIT_SLOTS={wanted}"));
            more_bytes += (wanted - slots) * pool.slot_size as f64;
            largest = largest.max(rounded_up(wanted * pool.slot_size as f64));
        }
    }
    if vm.sizes_pools_in_bytes && !settings.is_empty() {
        settings = vec![format!("RUBY_GC_HEAP_INIT_BYTES={largest}")];
        // Each pool may grow to that size, as far as its allocations between two collections take it.
        let growth = |pool: &SizePool| {
            let present = (pool.slots * pool.slot_size) as f64;
            (largest - present).clamp(0.0, fewer * bytes(pool))
        };
        more_bytes = vm.pools.iter().map(growth).sum();
    }
    let marking = vm.marking_time as f64 / (vm.marking_time as f64 + vm.sweeping_time as f64);
    let seconds = gc * marking * (1.0 - 1.0 / fewer);
    let helps = fewer >= LEAST_FEWER && !settings.is_empty() && seconds >= LEAST_AT_LINE * gc;
    helps.then(|| Cause {
        clause: format!(
            "set off from many places; a larger heap may save {}",
            time(seconds)
        ),
        advice: format!(
            "Trade {} for fewer collections, with {}.",
            size(more_bytes),
            settings.join(" ")
        ),
        seconds,
        place: None,
    })
}

/// To two digits.
fn rounded_up(number: f64) -> f64 {
    let step = 10f64.powi(number.log10() as i32 - 1).max(1.0);
    (number / step).ceil() * step
}
