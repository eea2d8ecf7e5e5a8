//! Nothing is quadratic in threads, marker types or the depth of a recursion.
//!
//! At these sizes a debug build needs about a second for each case, and a quadratic algorithm needs
//! minutes. The bound is on the thread's CPU time, so a busy machine doesn't matter.
#![cfg(not(loom))]

#[path = "support/large.rs"]
mod large;

use large::{call, frame, marker, profile, recursion, sample, thread};
use nix::time::ClockId;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;
use vernier_rs_core::analysis::{Filter, Scope, Selection, callers, gvl_blame};
use vernier_rs_core::format::{self, Format};
use vernier_rs_core::profile::{Annotations, Counter, Datum, Profile, State, merge};
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::{Cell, Report, view};
use vernier_rs_core::stack_table::{StackId, StackTable};

const BOUND: Duration = Duration::from_secs(30);

fn within_bound<T>(work: impl FnOnce() -> T) -> T {
    let cpu_time = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let before = cpu_time();
    let outcome = work();
    let spent = cpu_time() - before;
    assert!(spent < BOUND, "it took {spent:?}");
    outcome
}

fn written(profile: &Profile, format: Format) -> String {
    let mut bytes = Vec::new();
    within_bound(|| format::write(profile, &Annotations::default(), format, false, &mut bytes))
        .unwrap();
    String::from_utf8(bytes).unwrap()
}

fn report(profile: &Profile, options: &view::Options) -> Report {
    within_bound(|| view::report(profile, &Annotations::default(), options)).unwrap()
}

fn assert_close(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() <= 1e-9 * expected,
        "{actual} isn't {expected}"
    );
}

/// One thread, with a sample at each depth of a recursion.
fn leaf_at_each_depth(depth: u32) -> Profile {
    let samples = (1..=depth).map(|stack| sample(State::Running, stack.into(), 1, stack));
    profile(recursion(depth), vec![thread(0, samples.collect())])
}

#[test]
fn blame_is_fast_when_every_thread_waits_for_every_other() {
    const THREADS: u64 = 30_000;
    let take_turn = |turn| {
        let samples = vec![
            sample(State::GvlWait, 0, turn, 0),
            sample(State::Running, turn, 1, 0),
        ];
        thread(turn, samples)
    };
    let profile = profile(recursion(0), (0..THREADS).map(take_turn).collect());
    let blame = within_bound(|| gvl_blame(&profile, &Filter::default()));
    assert_eq!(blame.len() as u64, THREADS - 1);
    for (turn, (holder, seconds)) in (0..).zip(blame) {
        assert_eq!(holder.unwrap().thread as u64, turn);
        assert_close(seconds, (THREADS - 1 - turn) as f64 / 1e3);
    }
}

/// A sample, with its thread's index and the milliseconds that it stands for.
struct Stretch {
    thread: usize,
    pid: u32,
    state: State,
    stack: u32,
    time: Range<u64>,
}

/// Compares each wait with each hold, from the last two that began before it. A holder is a thread
/// and a stack.
fn naive_blame(stretches: &[Stretch]) -> BTreeMap<Option<(usize, u32)>, f64> {
    let mut blame = BTreeMap::new();
    for wait in stretches.iter().filter(|each| each.state == State::GvlWait) {
        let overlap = |hold: &Stretch| {
            let end = hold.time.end.min(wait.time.end);
            end.saturating_sub(hold.time.start.max(wait.time.start)) as f64
        };
        let in_process = stretches.iter().filter(|each| each.pid == wait.pid);
        let mut holds: Vec<_> = in_process.filter(|each| each.state.holds_gvl()).collect();
        holds.sort_by_key(|hold| hold.time.start);
        let earlier = holds.partition_point(|hold| hold.time.start < wait.time.start);
        let holds = holds[earlier.saturating_sub(2)..]
            .iter()
            .copied()
            .filter(|hold| hold.thread != wait.thread && overlap(hold) > 0.0);
        let length = overlap(wait);
        let covered: f64 = holds.clone().map(overlap).sum();
        let is_covered = covered > 0.0 && length - covered <= (length / 2.0).max(2.0);
        let scale = if is_covered { length / covered } else { 1.0 };
        for hold in holds {
            *blame.entry(Some((hold.thread, hold.stack))).or_default() +=
                overlap(hold) * scale / 1e3;
        }
        if !is_covered {
            *blame.entry(None).or_default() += (length - covered) / 1e3;
        }
    }
    blame
}

#[test]
fn blame_is_the_same_as_comparing_each_wait_with_each_hold() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut stretches, mut threads) = (Vec::new(), Vec::new());
        for index in 0..random.usize(1..7) {
            let (mut own, mut from) = (thread(index as u64, Vec::new()), 10);
            own.pid = random.u32(..2);
            // Each has a stack of its own, so that no two are taken for the ends of one wait.
            for stack in 0..random.u32(..12) {
                let (state, weight) = (State::ALL[random.usize(..5)], random.u64(1..9));
                // Stepping back makes some of a thread's own holds overlap its waits.
                from -= random.u64(..2);
                own.samples.push(sample(state, from, weight, stack));
                stretches.push(Stretch {
                    thread: index,
                    pid: own.pid,
                    state,
                    stack,
                    time: from..from + weight,
                });
                from += weight;
            }
            threads.push(own);
        }
        let blame = gvl_blame(&profile(recursion(12), threads), &Filter::default());
        let expected = naive_blame(&stretches);
        assert_eq!(blame.len(), expected.len(), "seed {seed}");
        for (holder, seconds) in blame {
            assert_close(
                seconds,
                expected[&holder.map(|holder| (holder.thread, holder.stack.0))],
            );
        }
    }
}

#[test]
fn an_inverted_recursion_with_a_leaf_at_each_depth_is_fast() {
    const DEPTH: u32 = 40_000;
    let options = view::Options {
        view: view::View::Inverted,
        threshold: 0.0,
        ..view::Options::default()
    };
    let report = report(&leaf_at_each_depth(DEPTH), &options);
    let lines = &report.tables[0].lines;
    assert_eq!(lines.len(), 2 * DEPTH as usize);
    for line in lines {
        let leaves = match &*line.place.name {
            "main" => 1,
            _ => DEPTH as usize - line.depth.unwrap(),
        };
        let Cell::Amount(total, _) = line.cells[0] else {
            panic!("a line has no total");
        };
        assert_close(total, leaves as f64 / 1e3);
    }
    // It forks at each depth, so its whole margins would take gigabytes.
    let terminal = Terminal {
        width: Some(60),
        colour: false,
    };
    let text = within_bound(|| terminal.render(&report));
    assert_eq!(text.matches("main").count(), DEPTH as usize);
}

#[test]
fn an_inverted_tree_is_the_same_as_walking_up_from_each_leaf() {
    for seed in 0..200 {
        let (mut random, mut table) = (fastrand::Rng::with_seed(seed), StackTable::default());
        let frames = ["a", "b", "c"].map(|name| frame(&mut table, name, "app.rb"));
        let (mut samples, mut expected) = (Vec::new(), BTreeMap::<String, u64>::new());
        for index in 0..random.u32(1..60) {
            let parent = index.checked_sub(random.u32(1..4)).map(StackId);
            let stack = call(
                &mut table,
                parent,
                frames[random.usize(..=seed as usize % 3)],
            );
            let (weight, mut path) = (random.u64(..4), String::new());
            samples.push(sample(State::Gc, 0, weight, index));
            path += "(garbage collection)";
            *expected.entry(path.clone()).or_default() += weight;
            for frame in table.frames_of(stack) {
                path += &table[frame.func].name;
                *expected.entry(path.clone()).or_default() += weight;
            }
            samples.push(sample(State::Running, 0, 1, index));
            let path = &path["(garbage collection)".len()..];
            for length in 1..=path.len() {
                *expected.entry(path[..length].into()).or_default() += 1;
            }
        }
        expected.retain(|_, &mut weight| weight > 2);

        let profile = profile(table, vec![thread(0, samples)]);
        let (mut path, mut actual) = (Vec::new(), BTreeMap::new());
        for branch in callers(&Selection::of(&profile, &Filter::default()), 2.5e-3) {
            path.truncate(branch.depth);
            path.push(branch.place.name);
            assert_eq!(
                actual.insert(path.concat(), (branch.total * 1e3).round() as u64),
                None
            );
        }
        assert_eq!(actual, expected, "seed {seed}");
    }
}

#[test]
fn the_applications_frame_is_found_fast_under_a_deep_recursion() {
    const DEPTH: u32 = 30_000;
    let mut profile = leaf_at_each_depth(DEPTH);
    let query = || Datum::fields([("sql", String::from("SELECT 1").into())]);
    profile.threads[0].markers = (1..=DEPTH)
        .map(|stack| marker("sql.active_record", query(), stack))
        .collect();
    profile
        .threads
        .push(thread(1, vec![sample(State::GvlWait, 1, DEPTH.into(), 0)]));

    let report = report(&profile, &view::Options::default());
    let only_line = |key| {
        let table = report.tables.iter().find(|table| table.key == key).unwrap();
        assert_eq!(table.lines.len(), 1);
        &table.lines[0]
    };
    assert_eq!(only_line("gvl_blame").place.name, "main in worker");
    let query = only_line("queries");
    assert_eq!(
        (&*query.place.file, query.cells[0]),
        ("app.rb", Cell::Number(DEPTH.into()))
    );
}

#[test]
fn threads_that_share_a_name_and_a_deep_stack_are_written_fast() {
    const COUNT: u32 = 20_000;
    let worker = |id| thread(id, vec![sample(State::Running, 0, 1, COUNT)]);
    let profile = profile(recursion(COUNT), (0..COUNT.into()).map(worker).collect());
    let calls = ";recurse".repeat(COUNT as usize);
    assert_eq!(
        written(&profile, Format::Collapsed),
        format!("(thread worker);main{calls} {COUNT}\n")
    );
    assert!(written(&profile, Format::Cpuprofile).contains(&format!("\"hitCount\":{COUNT}")));
}

#[test]
fn many_threads_are_picked_by_id_fast() {
    const COUNT: u64 = 200_000;
    let profile = profile(
        recursion(0),
        (0..COUNT)
            .map(|id| thread(id, vec![sample(State::Running, 0, 1, 0)]))
            .collect(),
    );
    let filter = Filter {
        thread_ids: Some((COUNT - 10..10 * COUNT).collect()),
        ..Filter::default()
    };
    let selection = within_bound(|| Selection::of(&profile, &filter).within(Scope::All));
    assert_eq!(selection.items.len(), 10);
}

#[test]
fn each_of_many_marker_types_gets_one_schema_fast() {
    const TYPES: usize = 20_000;
    let name = |index| Datum::from(format!("type {index}"));
    let mut profile = leaf_at_each_depth(1);
    profile.threads[0].markers = (0..TYPES)
        .map(|index| marker("event", Datum::fields([("type", name(index))]), 0))
        .collect();
    profile.meta.marker_schemas = vec![Datum::fields([("name", name(7))])];
    assert_eq!(
        written(&profile, Format::Firefox)
            .matches("\"name\":\"type ")
            .count(),
        TYPES
    );
}

#[test]
fn many_marker_schemas_are_merged_fast() {
    const TYPES: u64 = 40_000;
    let with_schemas = |names: Range<u64>| {
        let mut profile = leaf_at_each_depth(1);
        let schema = |index| Datum::fields([("name", format!("type {index}").into())]);
        profile.meta.marker_schemas = names.map(schema).collect();
        profile
    };
    let (first, second) = (with_schemas(0..TYPES), with_schemas(TYPES / 2..2 * TYPES));
    let merged = within_bound(|| merge(&[&first, &second])).unwrap();
    assert!(merged.meta.marker_schemas == with_schemas(0..2 * TYPES).meta.marker_schemas);
}

#[test]
fn a_counter_belongs_to_the_first_thread_of_its_process() {
    let mut profile = profile(
        recursion(0),
        (0..4).map(|id| thread(id, Vec::new())).collect(),
    );
    for (thread, pid) in profile.threads.iter_mut().zip([1, 1, 2, 2]) {
        thread.pid = pid;
    }
    let track = Datum::fields([]);
    profile.meta.counters = vec![Counter {
        process: profile.threads[2].process(),
        track,
    }];
    assert!(written(&profile, Format::Firefox).contains(r#"{"pid":"2","mainThreadIndex":2}"#));
}
