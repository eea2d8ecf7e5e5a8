//! Where the resident memory is, and how much of it a profile explains.

use super::{Cell, Fact, Line, Schema, Table};
use crate::analysis::{Place, Selection, Unit};
use crate::os::resident::Sharing;
use crate::profile::{MemoryAccount, Mode, Origin};
use crate::sort;
use serde_json::{Map, Value, json};

pub const RSS_PARTS: &str = "memory";

/// A part with less of RSS than this isn't named.
const LEAST_PART: f64 = 0.005;
/// A process's PSS is shown if it shares this many bytes for each that is private.
const NOTABLY_SHARED: f64 = 0.5;

fn bytes(amount: u64) -> Cell {
    Cell::Amount(amount as f64, Unit::Bytes)
}

/// The parts of RSS and its growth, if the profile recorded them.
pub fn facts(objects: &Selection) -> Vec<Fact> {
    let Some(account) = objects.profile.meta.memory else {
        return Vec::new();
    };
    let mut parts = account.parts();
    let mut value = Map::from_iter(
        parts
            .iter()
            .map(|&(key, _, amount)| (key.to_owned(), amount.into())),
    );
    value.insert("rss".into(), account.rss.into());
    sort::by_key(&mut parts, |part| std::cmp::Reverse(part.2));
    let named = parts
        .iter()
        .filter(|part| part.2 as f64 > LEAST_PART * account.rss as f64);
    let list = Vec::from_iter(named.map(|&(_, what, amount)| format!("{} {what}", bytes(amount))));
    let text = format!("{}: {}", bytes(account.rss), list.join(", "));
    let grown = account
        .rss_at_start
        .map(|start| account.rss as f64 - start as f64);
    let subject = match objects.profile.meta.mode {
        Mode::Malloc => "this profile's blocks",
        _ => "this profile's objects",
    };
    let growth = grown.map(|grown| growth(grown, objects.total().amount, subject));
    [Fact::new("memory", Value::Object(value), "RSS", text)]
        .into_iter()
        .chain(
            account
                .sharing
                .map(|it| sharing(it, objects.profile.process_count())),
        )
        .chain(growth)
        .chain(account.taken_by_ruby.map(taken_by_ruby))
        .collect()
}

fn taken_by_ruby(amount: u64) -> Fact {
    let text = format!(
        "{} that Ruby took for its objects and code, which retained mode shows",
        bytes(amount)
    );
    Fact::new(
        "taken_by_ruby",
        amount,
        "Left out",
        if amount > 0 { text } else { String::new() },
    )
}

/// A sum of RSS counts a shared page once for each process, so a cluster's total is its PSS.
fn sharing(sharing: Sharing, processes: usize) -> Fact {
    let [pss, shared, private] = [sharing.pss, sharing.shared, sharing.private].map(bytes);
    let text = match processes {
        // Any process shares some libraries.
        1 if (sharing.shared as f64) < NOTABLY_SHARED * sharing.private as f64 => String::new(),
        1 => format!("{pss}: {private} private, and its part of {shared} that is shared"),
        _ => format!(
            "{pss} is what the {processes} processes really use, {private} of it private. \
             RSS counts a shared page in each"
        ),
    };
    Fact::new("sharing", json!(sharing), "PSS", text)
}

/// How RSS changed between two profiles, in which the objects grew by `explained` bytes.
pub fn change(before: MemoryAccount, after: MemoryAccount, explained: f64) -> (Fact, Table) {
    // If only one side's objects include their malloc'd memory, objects are counted as "other".
    // So is C code's memory, if only one side has that apart.
    let differ = before.has_only_slots != after.has_only_slots;
    let parts = |account: MemoryAccount| {
        let mut parts = MemoryAccount {
            objects: if differ { 0 } else { account.objects },
            malloc: if before.malloc.min(after.malloc) == 0 {
                0
            } else {
                account.malloc
            },
            ..account
        }
        .parts();
        if differ && let [.., (_, what, _)] = &mut parts[..] {
            *what = "objects and other";
        }
        parts
    };
    let pairs = parts(before).into_iter().zip(parts(after));
    let mut rows = Vec::from_iter(
        pairs.map(|((_, _, old), (_, what, new))| (new as f64 - old as f64, old, new, what)),
    );
    rows.retain(|row| row.0.abs() > LEAST_PART * after.rss as f64);
    sort::descending(&mut rows, |row| row.0);
    let table = Schema::<(f64, u64, u64, &str)>::new(RSS_PARTS, "parts of RSS that changed")
        .column("change", "change", |&(change, ..)| {
            Cell::Change(change, Unit::Bytes, false)
        })
        .column("before", "before", |&(_, old, ..)| bytes(old))
        .column("after", "after", |&(.., new, _)| bytes(new))
        .table(rows, |(.., what)| {
            Line::about(Place::named(what, Origin::Profiler))
        });
    let fact = growth(
        after.rss as f64 - before.rss as f64,
        explained,
        "the objects",
    );
    (fact, table)
}

fn growth(grown: f64, explained: f64, subject: &str) -> Fact {
    let change = Cell::Change(grown, Unit::Bytes, false);
    let share = (grown > 0.0).then(|| (explained / grown).clamp(0.0, 1.0));
    let text = match share {
        Some(share) => format!(
            "{change} of RSS, and {subject} explain {:.0}% of that",
            100.0 * share
        ),
        None => format!("{change} of RSS"),
    };
    Fact::new(
        "growth",
        json!({ "rss": change.to_json(), "explained": share }),
        "Growth",
        text,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_not_compared_with_whole_objects() {
        let account = |objects, has_only_slots| MemoryAccount {
            rss: 1000,
            objects,
            has_only_slots,
            ..MemoryAccount::default()
        };
        let rows = |before| change(before, account(800, false), 0.0).1.lines.len();
        assert_eq!(
            [true, false].map(|has_only_slots| rows(account(300, has_only_slots))),
            [0, 2]
        );
    }
}
