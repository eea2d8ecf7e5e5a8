//! One line's objects pile up at a steady rate, or one holder has much of the heap.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size, time};
use crate::Nanos;
use crate::analysis::{Item, Place, suspects};
use crate::profile::{Mode, Origin};
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_SECONDS: f64 = 0.5;
/// What one line must retain: in bytes, as a share of all, and in sampled objects.
const LEAST_BYTES: f64 = 1e6;
const LEAST_SHARE: f64 = 0.1;
const LEAST_OBJECTS: usize = 30;
/// The profile is cut into equal bands, and each must have left this share of a line's survivors.
const BANDS: usize = 5;
const LEAST_IN_BAND: f64 = 0.1;
/// The bands begin at a line's first object, if it has run for this share of the profile, and
/// this share of its objects is alive.
const LEAST_OF_PROFILE: f64 = 1.0 / 3.0;
const LEAST_SURVIVAL: f64 = 0.9;

/// What one holder must have of a heap snapshot.
const LEAST_HELD: f64 = 10e6;
const LEAST_OF_HEAP: f64 = 0.3;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    if evidence.profile.meta.mode == Mode::Heap {
        return large_holders(evidence);
    }
    let finding = |Growth {
                       survivors,
                       bytes,
                       seconds,
                   }| {
        let place = evidence.line(survivors[0].stack);
        Finding {
            message: format!(
                "Leak: what {} allocates grew steadily to {} in {}, and even the oldest is alive",
                place.name,
                size(bytes),
                time(seconds)
            ),
            advice: "Give whatever keeps those objects a limit. A heap snapshot names it.".into(),
            cost: bytes,
            place: Some(place),
        }
    };
    let lines = by_line(evidence).filter_map(|it| steady_growth(evidence, it));
    lines.map(finding).collect()
}

/// One line's survivors, which came at a steady rate.
pub struct Growth<'a> {
    pub survivors: Vec<&'a Item<'a>>,
    pub bytes: f64,
    pub seconds: f64,
}

/// The survivors of each of the application's lines.
pub fn by_line<'a>(evidence: &'a Evidence) -> impl Iterator<Item = Vec<&'a Item<'a>>> {
    let mut by_line = FxHashMap::<_, Vec<&Item>>::default();
    for item in &evidence.active.items {
        let line = evidence.attribution.frame(item.stack);
        by_line.entry(line).or_default().push(item);
    }
    by_line.into_values()
}

pub fn steady_growth<'a>(evidence: &Evidence, survivors: Vec<&'a Item<'a>>) -> Option<Growth<'a>> {
    let meta = &evidence.profile.meta;
    let retained: f64 = survivors.iter().map(|item| item.tally.amount).sum();
    if evidence.duration() < LEAST_SECONDS
        || survivors.len() < LEAST_OBJECTS
        || retained < LEAST_BYTES
    {
        return None;
    }
    let from = late_start(evidence, &survivors).unwrap_or(meta.started_at);
    let length = meta.stopped_at.saturating_sub(from) as f64;
    let mut bands = [0.0; BANDS];
    for item in &survivors {
        let share = item.time.saturating_sub(from) as f64 / length;
        bands[((share * BANDS as f64) as usize).min(BANDS - 1)] += item.tally.amount;
    }
    if meta.memory.is_some_and(|account| account.has_garbage()) {
        bands[BANDS - 1] = bands[BANDS - 1].min(bands[BANDS - 2]);
    }
    let bytes: f64 = bands.iter().sum();
    let since = |item: &Item| f64::from(item.time >= from) * item.tally.amount;
    let is_leak = bands.iter().all(|&band| band >= LEAST_IN_BAND * bytes)
        && bytes >= LEAST_BYTES.max(LEAST_SHARE * evidence.sum(since));
    is_leak.then_some(Growth {
        survivors,
        bytes,
        seconds: length / 1e9,
    })
}

/// When a line first ran, which in a server is after the boot. The line's oldest survivor shows
/// that only if hardly any of its objects have died.
fn late_start(evidence: &Evidence, survivors: &[&Item]) -> Option<Nanos> {
    let first = survivors.iter().map(|item| item.time).min()?;
    let seconds = evidence.profile.meta.stopped_at.saturating_sub(first) as f64 / 1e9;
    let mut stacks = FxHashSet::default();
    for item in survivors {
        stacks.insert(item.stack);
    }
    let sites = evidence.active.allocated.iter();
    let allocated: f64 = sites
        .filter_map(|(stack, objects)| stacks.contains(stack).then_some(objects))
        .sum();
    let alive: f64 = survivors.iter().map(|item| item.tally.objects).sum();
    let is_long = seconds >= LEAST_SECONDS.max(LEAST_OF_PROFILE * evidence.duration());
    (is_long && allocated > 0.0 && alive >= LEAST_SURVIVAL * allocated).then_some(first)
}

fn large_holders(evidence: &Evidence) -> Vec<Finding> {
    let whole = evidence.active.total().amount;
    let summed = match evidence.profile.process_count() {
        count @ 2.. => format!(" summed over {count} processes"),
        _ => String::new(),
    };
    let large = suspects(&evidence.active)
        .into_iter()
        .filter(|suspect| suspect.total().amount >= LEAST_HELD.max(LEAST_OF_HEAP * whole));
    let findings = large.filter_map(|suspect| {
        // A path with no names is the VM's own, such as all of the code.
        let names = Vec::from_iter(suspect.path.iter().filter_map(|step| step.name));
        let (last, bytes) = (*names.last()?, suspect.total().amount);
        let root = suspect.path[0].name.unwrap_or(suspect.path[0].class);
        let holder = if root == last {
            root.into()
        } else {
            format!("{last}, under {root},")
        };
        let place = suspect.sites.first().map(|&((file, line), _)| Place {
            file: file.into(),
            line,
            ..Place::named("", Origin::App)
        });
        Some(Finding {
            message: format!(
                "Leak suspect: {holder} holds {}{summed}, {} of the heap",
                size(bytes),
                percent(bytes, whole)
            ),
            advice: "If a later snapshot has more there, give it a limit and drop what is oldest."
                .into(),
            cost: bytes,
            place,
        })
    });
    findings.collect()
}
