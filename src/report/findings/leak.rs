//! One line's objects pile up at a steady rate, or one holder has much of the heap.

use super::{Evidence, Finding, percent, size, time};
use crate::analysis::{Place, suspects};
use crate::memory::Grow;
use crate::profile::{Mode, Origin};
use rustc_hash::FxHashMap;

const LEAST_SECONDS: f64 = 0.5;
/// What one line must retain: in bytes, as a share of all, and in sampled objects.
const LEAST_BYTES: f64 = 1e6;
const LEAST_SHARE: f64 = 0.1;
const LEAST_OBJECTS: usize = 30;
/// Each of so many equal stretches of the profile must have left this share of its survivors.
const BANDS: usize = 5;
const LEAST_IN_BAND: f64 = 0.1;

/// What one holder must have of a heap snapshot.
const LEAST_HELD: f64 = 10e6;
const LEAST_OF_HEAP: f64 = 0.3;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    match evidence.profile.meta.mode {
        Mode::Heap => large_holders(evidence),
        _ if evidence.duration() >= LEAST_SECONDS => steady_growth(evidence),
        _ => Vec::new(),
    }
}

fn steady_growth(evidence: &Evidence) -> Vec<Finding> {
    let (meta, whole) = (&evidence.profile.meta, evidence.active.total().amount);
    let mut by_line = FxHashMap::<_, ([f64; BANDS], usize, _)>::default();
    for item in &evidence.active.items {
        let share = item.time.saturating_sub(meta.started_at) as f64 / meta.duration() as f64;
        let frame = evidence.culprits.frame(item.stack);
        by_line.make_room(1);
        let (bands, count, _) = by_line
            .entry(frame)
            .or_insert(([0.0; BANDS], 0, item.stack));
        bands[((share * BANDS as f64) as usize).min(BANDS - 1)] += item.tally.amount;
        *count += 1;
    }
    let has_garbage = meta.memory.is_some_and(|account| account.has_only_slots);
    let finding = |(mut bands, count, stack): ([f64; BANDS], usize, _)| {
        if has_garbage {
            bands[BANDS - 1] = bands[BANDS - 1].min(bands[BANDS - 2]);
        }
        let bytes: f64 = bands.iter().sum();
        let is_leak = count >= LEAST_OBJECTS
            && bytes >= LEAST_BYTES.max(LEAST_SHARE * whole)
            && bands.iter().all(|&band| band >= LEAST_IN_BAND * bytes);
        let place = is_leak.then(|| evidence.line(stack))?;
        Some(Finding {
            message: format!(
                "Leak: what {} allocates grew steadily to {} in {}, and even the oldest is alive",
                place.name,
                size(bytes),
                time(evidence.duration())
            ),
            advice: "Give whatever keeps those objects a limit. A heap snapshot names it.".into(),
            cost: bytes,
            place: Some(place),
        })
    };
    by_line.into_values().filter_map(finding).collect()
}

fn large_holders(evidence: &Evidence) -> Vec<Finding> {
    let whole = evidence.active.total().amount;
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
                "Leak suspect: {holder} holds {}, {} of the heap",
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
