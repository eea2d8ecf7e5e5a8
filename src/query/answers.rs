//! The answers that Ruby's `Result` gives, as plain data.

use crate::analysis::{
    self, Breakdown, Depth, Filter, Fold, Grouping, Holder, Row, Selection, Suspect, Unit, Wait,
    requests::Served,
};
use crate::profile::{Datum, HeapNote, LabelSet, Profile, Split, State};
use crate::report::findings;
use crate::{memory, sort};
use std::collections::BTreeMap;

/// What `Result#meta` and its simplest readers are made from.
pub fn facts(profile: &Profile) -> Datum {
    let Profile { meta, counts, .. } = profile;
    let microseconds = match meta.interval {
        _ if !meta.mode.is_timed() => Datum::Nil,
        interval if interval.is_multiple_of(1000) => (interval / 1000).into(),
        interval => Datum::Float(interval as f64 / 1e3),
    };
    Datum::fields([
        ("mode", Datum::symbol(meta.mode.name())),
        ("interval", microseconds),
        ("pid", u64::from(meta.pid).into()),
        ("started_at", meta.started_at.into()),
        ("unix_started_at", meta.unix_started_at.into()),
        ("duration", meta.duration().into()),
        ("thread_count", (profile.threads.len() as u64).into()),
        ("collected_samples", counts.collected.into()),
        ("dropped_samples", counts.dropped_by_name()),
    ])
}

/// How many distinct stacks the samples have.
pub fn unique_stacks(profile: &Profile) -> usize {
    let mut is_seen = memory::filled(false, profile.stacks.stacks.len());
    let is_new = |stack: usize| !std::mem::replace(&mut is_seen[stack], true);
    profile
        .samples()
        .map(|sample| sample.stack.index())
        .map(is_new)
        .filter(|&is_new| is_new)
        .count()
}

/// Seconds by state, summed over the threads with these object ids, or over all.
pub fn time_breakdown(profile: &Profile, thread_ids: Option<Vec<u64>>) -> Datum {
    let filter = Filter {
        thread_ids,
        ..Filter::default()
    };
    let mut sums = Breakdown::default();
    let keeps = filter.threads();
    for thread in profile.threads.iter().filter(|thread| keeps(thread)) {
        let Breakdown { by_state, cpu_wait } = analysis::breakdown(thread, &profile.meta);
        for (sum, seconds) in sums.by_state.iter_mut().zip(by_state) {
            *sum += seconds;
        }
        sums.cpu_wait += cpu_wait;
    }
    let order = [
        State::Running,
        State::Gc,
        State::Native,
        State::GvlWait,
        State::Blocked,
    ];
    let parts = order.map(|state| (state.name(), sums.by_state[state as usize]));
    let parts = parts.into_iter().chain([("cpu_wait", sums.cpu_wait)]);
    Datum::fields(parts.map(|(name, seconds)| (name, Datum::Float(seconds))))
}

pub fn findings(profile: &Profile) -> Datum {
    let found = findings::find(&Fold::new(&Filter::default(), Depth::Causes, 0).finish(profile));
    found.map_or(Datum::List(Vec::new()), |found| found.rows())
}

pub fn gvl_holders(profile: &Profile) -> Datum {
    let blame = analysis::gvl_blame(profile, &Filter::default());
    let rows = blame
        .into_iter()
        .map(|(holder, seconds)| holder_row(profile, holder, seconds));
    Datum::List(memory::collect(rows))
}

pub fn waits(profile: &Profile) -> Datum {
    let row = |wait: Wait| {
        let mut holders = BTreeMap::<Holder, f64>::new();
        for (holder, _, seconds) in wait.holders {
            memory::check();
            *holders.entry(holder).or_default() += seconds;
        }
        let mut holders = memory::collect(holders);
        sort::by(&mut holders, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let rows = holders
            .into_iter()
            .map(|(holder, seconds)| holder_row(profile, Some(holder), seconds));
        Datum::fields([
            ("kind", Datum::symbol(wait.kind.name())),
            ("stack", u64::from(wait.stack.0).into()),
            ("labels", labels(&profile.labels[wait.labels])),
            ("seconds", Datum::Float(wait.seconds)),
            ("holders", Datum::List(memory::collect(rows))),
        ])
    };
    Datum::List(memory::collect(
        analysis::waits(profile, &Filter::default())
            .into_iter()
            .map(row),
    ))
}

fn holder_row(profile: &Profile, holder: Option<Holder>, seconds: f64) -> Datum {
    let stack = holder.map(|holder| u64::from(holder.stack.0));
    let thread = holder.map(|holder| profile.everyone()[holder.thread].identity.object_id);
    let set = holder.map(|holder| holder.labels).unwrap_or_default();
    Datum::fields([
        ("stack", stack.map_or(Datum::Nil, Datum::from)),
        ("thread", thread.map_or(Datum::Nil, Datum::from)),
        ("labels", labels(&profile.labels[set])),
        ("seconds", Datum::Float(seconds)),
    ])
}

/// In order of their starts, which are counted from the Unix epoch.
pub fn requests(profile: &Profile) -> Datum {
    let meta = &profile.meta;
    let seconds = |time: u64| Datum::Float(time as f64 / 1e9);
    let text = |text: &Option<String>| text.clone().map_or(Datum::Nil, Datum::from);
    let row = |served: Served| {
        let request = served.request;
        let split = Split::KEYS.into_iter().zip(request.split.0.map(seconds));
        let waits = request
            .waits
            .by_kind()
            .map(|(kind, time)| (kind.name(), seconds(time)));
        Datum::fields([
            ("name", request.name_without_format().to_owned().into()),
            ("id", text(&request.id)),
            ("action", text(&request.action)),
            ("format", text(&request.format)),
            ("trace_id", text(&request.trace_id)),
            ("labels", labels(&profile.labels[request.labels])),
            (
                "status",
                request.status.map_or(Datum::Nil, |it| u64::from(it).into()),
            ),
            ("exception", text(&request.exception)),
            ("started_at", meta.unix_time(request.start).into()),
            ("seconds", seconds(request.length())),
            ("queue_seconds", request.queued.map_or(Datum::Nil, seconds)),
            ("breakdown", Datum::fields(split)),
            ("waits", Datum::fields(waits)),
            ("queries", request.queries.map_or(Datum::Nil, Datum::from)),
            ("allocations", request.allocations.into()),
            ("finished", Datum::Bool(!request.is_unfinished)),
            ("count", request.left_out.saturating_add(1).into()),
        ])
    };
    let mut all = analysis::requests::requests(profile, &Filter::default());
    all.sort_unstable_by_key(|served| served.request.start);
    Datum::List(memory::collect(all.into_iter().map(row)))
}

/// The leak suspects of a heap snapshot.
pub fn heap_holders(profile: &Profile) -> Datum {
    let markers = profile.threads.iter().flat_map(|thread| &thread.markers);
    let has_sites = markers
        .filter_map(HeapNote::of)
        .any(|(note, ..)| matches!(note, HeapNote::AllocatedAt(..)));
    let row = |suspect: Suspect| {
        let words = suspect
            .path
            .iter()
            .flat_map(|step| step.name.into_iter().chain([step.class]));
        let classes = suspect
            .classes
            .iter()
            .map(|&(name, bytes)| (name.to_owned().into(), rounded(bytes)));
        let mut row = Datum::fields([
            (
                "path",
                Datum::List(memory::collect(words.map(|word| word.to_owned().into()))),
            ),
            ("bytes", rounded(suspect.total().amount)),
            ("objects", rounded(suspect.total().objects)),
            ("classes", Datum::Map(memory::collect(classes))),
        ]);
        let sites = suspect.sites.iter().map(|&((file, line), bytes)| {
            Datum::fields([
                ("file", file.to_owned().into()),
                ("line", Datum::Integer(line.into())),
                ("bytes", rounded(bytes)),
            ])
        });
        if has_sites {
            row.set("allocated_at", Datum::List(memory::collect(sites)));
        }
        row
    };
    let objects = Selection::objects(profile, &Filter::default());
    Datum::List(memory::collect(
        analysis::suspects(&objects).into_iter().map(row),
    ))
}

/// Nil if the profile doesn't have it.
pub fn sharing(profile: &Profile) -> Datum {
    let sharing = profile.meta.memory.and_then(|account| account.sharing);
    sharing.map_or(Datum::Nil, |it| {
        let fields = [
            ("pss", it.pss),
            ("shared", it.shared),
            ("private", it.private),
        ];
        Datum::fields(fields.map(|(key, bytes)| (key, bytes.into())))
    })
}

/// Nil if the profile has no account of RSS.
pub fn memory_account(profile: &Profile) -> Datum {
    profile.meta.memory.map_or(Datum::Nil, |account| {
        let parts = account
            .parts()
            .into_iter()
            .map(|(key, _, bytes)| match key {
                "malloc_free" if account.lacks_malloc_free => (key, Datum::Nil),
                _ => (key, bytes.into()),
            });
        Datum::fields([("rss", account.rss.into())].into_iter().chain(parts))
    })
}

/// By the class's name, its objects and bytes.
pub fn class_totals(profile: &Profile) -> Datum {
    let objects = Selection::objects(profile, &Filter::default());
    let entry = |total: analysis::ClassTotal| {
        let has_sizes = objects.unit == Unit::Bytes;
        let bytes = if has_sizes { total.tally.amount } else { 0.0 };
        let amounts = [
            ("objects", rounded(total.tally.objects)),
            ("bytes", rounded(bytes)),
        ];
        (total.name.to_owned().into(), Datum::fields(amounts))
    };
    Datum::Map(memory::collect(
        analysis::by_class(&objects).into_iter().map(entry),
    ))
}

/// What Vernier's own reports show: the main thread, in every state, in weights.
pub fn rank_main_thread(profile: &Profile, grouping: Grouping) -> Datum {
    let main = profile
        .threads
        .iter()
        .position(|thread| thread.identity.is_main);
    let mut selection = Selection::of(profile, &Filter::default());
    selection
        .items
        .retain(|item| item.thread as usize == main.unwrap_or(0));
    let per_weight = match selection.unit {
        Unit::Seconds => profile.meta.interval as f64 / 1e9,
        _ => 1.0,
    };
    let row = |row: Row| {
        Datum::fields([
            ("name", row.place.name.into()),
            ("file", row.place.file.into()),
            ("line", Datum::Integer(row.place.line.into())),
            ("self", rounded(row.own.amount / per_weight)),
            ("total", rounded(row.total / per_weight)),
        ])
    };
    Datum::List(memory::collect(
        analysis::rank(&selection, grouping).into_iter().map(row),
    ))
}

fn rounded(estimate: f64) -> Datum {
    (estimate.round() as u64).into()
}

fn labels(set: &LabelSet) -> Datum {
    let entry = |(name, value): &(String, String)| {
        (Datum::Symbol(name.clone().into()), value.clone().into())
    };
    Datum::Map(set.iter().map(entry).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Meta, Mode, Sample, Thread};
    use crate::stack_table::{Func, Interner};

    /// A worker with 5 ticks in `b`, and then the main thread with 1 and 2 in `a`.
    fn profile() -> Profile {
        let mut stacks = Interner::default();
        let [a, b] = ["a", "b"].map(|name| {
            let func = Func {
                name: name.into(),
                ..Func::default()
            };
            stacks.intern_named([(&func, 1)]).unwrap()
        });
        let mut worker = Thread {
            samples: vec![Sample::running(0, 5, b)],
            ..Thread::default()
        };
        worker.identity.object_id = 7;
        let main = Thread {
            samples: vec![Sample::running(0, 1, a), Sample::running(1, 2, a)],
            ..Thread::only("main")
        };
        Profile {
            meta: Meta {
                mode: Mode::Wall,
                interval: 250_000_000,
                ..Meta::default()
            },
            stacks: stacks.table().clone(),
            threads: vec![worker, main],
            ..Profile::default()
        }
    }

    #[test]
    fn the_breakdown_is_of_the_chosen_threads() {
        let running = |ids| {
            time_breakdown(&profile(), ids)
                .get("running")
                .and_then(Datum::as_f64)
        };
        assert_eq!(
            [running(None), running(Some(vec![7]))],
            [Some(2.0), Some(1.25)]
        );
    }

    #[test]
    fn verniers_ranking_has_the_main_thread_in_weights() {
        let Datum::List(rows) = rank_main_thread(&profile(), Grouping::Method) else {
            panic!("no list")
        };
        let weights = rows
            .iter()
            .map(|row| row.get("self").and_then(Datum::as_u64));
        assert_eq!(Vec::from_iter(weights), [Some(3)]);
        assert_eq!(unique_stacks(&profile()), 2);
    }
}
