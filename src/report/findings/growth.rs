//! Which part of RSS grew between two heap snapshots: objects, C code's memory, or what is free.

use super::finding::{Finding, Findings, size};
use super::{bloat, native_leak};
use crate::analysis::{Comparison, Unit, changed_suspects};
use crate::profile::{MemoryAccount, Mode};
use crate::sort;

/// A part must grow by this many bytes, by this share of the earlier RSS, and by this share of
/// what all three grew.
const LEAST_BYTES: f64 = 10e6;
const LEAST_OF_RSS: f64 = 0.1;
const LEAST_OF_GROWTH: f64 = 1.0 / 3.0;

/// None unless both sides are heap snapshots with an account of RSS.
pub fn find(comparison: &Comparison) -> Option<Findings> {
    let [before, after] = comparison.firsts().map(|side| side.profile.meta.memory);
    let (before, after) = (before.zip(after)).filter(|_| comparison.meta().mode == Mode::Heap)?;
    let grown = |part: fn(&MemoryAccount) -> u64| part(&after).saturating_sub(part(&before)) as f64;
    // An earlier release's snapshot has C code's memory in the remainder.
    let in_c = if before.malloc > 0 {
        grown(|it| it.malloc)
    } else {
        0.0
    };
    let (objects, free) = (
        grown(|it| it.objects),
        grown(|it| it.free_slots.saturating_add(it.malloc_free)),
    );
    let finding = |cost, message, advice: &str| Finding {
        message,
        advice: advice.into(),
        cost,
        place: None,
    };
    let of_objects = format!(
        "Leak suspect: living objects grew by {}{}",
        size(objects),
        holder(comparison, objects)
    );
    let of_c = format!(
        "Leak suspect in C: what is in use outside Ruby's objects grew by {}",
        size(in_c)
    );
    let of_free = format!("Bloat: what is free but kept grew by {}", size(free));
    let limit = "If it goes on growing, give it a limit and drop what is oldest.";
    let mut list = vec![
        ("leak", finding(objects, of_objects, limit)),
        ("native_leak", finding(in_c, of_c, native_leak::ADVICE)),
    ];
    // A server that warms up gains free memory too.
    list.extend(bloat::excess(after).map(|_| ("bloat", finding(free, of_free, bloat::ADVICE))));
    let least = (LEAST_OF_RSS * before.rss as f64).max(LEAST_OF_GROWTH * (objects + in_c + free));
    list.retain(|(_, finding)| finding.cost >= least.max(LEAST_BYTES));
    sort::descending(&mut list, |row| row.1.cost);
    Some(Findings::new(list, Unit::Bytes))
}

/// Names the holder that has most of the growth, if one does.
fn holder(comparison: &Comparison, grown: f64) -> String {
    let [before, after] = comparison.firsts();
    let suspects = changed_suspects(before, after);
    let first = suspects
        .first()
        .filter(|it| it.change.amount() > grown / 2.0);
    let name = first.and_then(|suspect| suspect.path.iter().rev().find_map(|step| step.name));
    name.map_or(String::new(), |name| format!(", mostly in {name}"))
}
