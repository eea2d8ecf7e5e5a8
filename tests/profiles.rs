//! Properties of writing, reading, merging and ranking profiles.
#![cfg(not(loom))]

#[path = "support/exercise.rs"]
mod exercise;
#[path = "support/profiles.rs"]
mod profiles;

use exercise::{LIMIT, read_and_use, written};
use profiles::{any_mode, datum, profile, seeded};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::collections::BTreeMap;
use vernier_rs_core::analysis::{Filter, Grouping, Place, Selection, callees, callers, rank};
use vernier_rs_core::format::{Format, ReadError, read};
use vernier_rs_core::profile::{Annotations, Mode, Profile, Thread, merge};
use vernier_rs_core::stack_table::{Interner, StackId};

/// The threads, with their stacks as ids of a table that several profiles share.
fn comparable(profile: &Profile, shared: &mut Interner) -> Vec<Thread> {
    let ids = shared.import(&profile.stacks);
    let renumber = |stack: &mut StackId| *stack = ids[stack.index()];
    let mut threads = profile.threads.clone();
    for thread in &mut threads {
        thread
            .samples
            .iter_mut()
            .for_each(|sample| renumber(&mut sample.stack));
        thread
            .allocations
            .iter_mut()
            .for_each(|object| renumber(&mut object.stack));
        thread
            .markers
            .iter_mut()
            .filter_map(|marker| marker.cause.as_mut())
            .for_each(renumber);
        thread
            .spans
            .iter_mut()
            .filter_map(|span| span.stack.as_mut())
            .for_each(renumber);
        thread
            .sites
            .iter_mut()
            .for_each(|(stack, _)| renumber(stack));
    }
    threads
}

/// Nanoseconds, by state, labels and each frame's name and line.
fn time_by_stack<'a>(profiles: impl IntoIterator<Item = &'a Profile>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for profile in profiles {
        for sample in profile.samples() {
            let frames = profile
                .stacks
                .frames_of(sample.stack)
                .map(|frame| (&profile.stacks[frame.func].name, frame.line));
            let key = format!(
                "{:?} {:?} {:?}",
                sample.state,
                profile.labels[sample.labels],
                Vec::from_iter(frames)
            );
            *sums.entry(key).or_default() += sample.weight * profile.meta.interval;
        }
    }
    sums
}

fn through(format: Format, profile: &Profile) -> Profile {
    read(&written(profile, &Annotations::default(), format), LIMIT)
        .unwrap()
        .0
}

fn readable() -> impl Strategy<Value = Format> {
    select(vec![
        Format::Firefox,
        Format::Pprof,
        Format::Collapsed,
        Format::Cpuprofile,
    ])
}

/// Other tools' files, in the formats that aren't written here.
const FOREIGN: [&[u8]; 4] = [
    include_bytes!("../test/fixtures/stackprof-raw.dump"),
    include_bytes!("../test/fixtures/stackprof.json"),
    include_bytes!("../test/fixtures/speedscope.json"),
    include_bytes!("../test/fixtures/viewer-70-stretch.json"),
];

/// What a byte of a file is replaced with.
const DAMAGE: [&str; 7] = [
    "9",
    "-1",
    "1e30",
    "18446744073709551615",
    "null",
    "",
    "\u{1}",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn our_own_file_reads_back_without_loss(
        profile in profile(any_mode()),
        metadata in datum(),
        options in datum(),
        format in select(vec![Format::Firefox, Format::FirefoxShared]),
    ) {
        let annotations = Annotations { metadata, options };
        let (again, notes) = read(&written(&profile, &annotations, format), LIMIT).unwrap();
        let mut shared = Interner::default();
        prop_assert_eq!(
            comparable(&again, &mut shared),
            comparable(&profile, &mut shared)
        );
        prop_assert_eq!((notes, &again.counts), (annotations, &profile.counts));
        let mut meta = again.meta;
        meta.marker_schemas.clear();
        prop_assert_eq!(meta, profile.meta);
    }

    #[test]
    fn pprof_keeps_each_stacks_time_and_the_objects(
        profile in profile(select(vec![Mode::Wall, Mode::Cpu])),
    ) {
        let again = through(Format::Pprof, &profile);
        prop_assert_eq!(time_by_stack([&again]), time_by_stack([&profile]));
        prop_assert_eq!(
            (again.meta.mode, again.threads.len()),
            (profile.meta.mode, profile.threads.len())
        );
        let [before, after] =
            [&profile, &again].map(|each| Selection::objects(each, &Filter::default()).total());
        prop_assert!(
            (before.amount - after.amount).abs() < 2.0
                && (before.objects - after.objects).abs() < 2.0
        );
    }

    #[test]
    fn collapsed_stacks_keep_the_total(profile in profile(any_mode())) {
        let total = |profile: &Profile| profile.samples().map(|sample| sample.weight).sum::<u64>();
        prop_assert_eq!(
            total(&through(Format::Collapsed, &profile)),
            total(&profile)
        );
    }

    #[test]
    fn a_merge_has_all_the_time_whatever_the_intervals(
        profiles in vec(profile(Just(Mode::Wall)), 1..4),
    ) {
        let merged = merge(&Vec::from_iter(&profiles)).unwrap();
        prop_assert_eq!(time_by_stack([&merged]), time_by_stack(&profiles));
        let ids = BTreeMap::from_iter(
            merged
                .threads
                .iter()
                .map(|thread| (thread.identity.object_id, ())),
        );
        prop_assert_eq!(ids.len(), merged.threads.len());
    }

    #[test]
    fn a_methods_total_is_the_weight_of_the_stacks_that_have_it(
        profile in profile(Just(Mode::Custom)),
    ) {
        let all = Selection::of(&profile, &Filter::default());
        for row in rank(&all, Grouping::Method) {
            let depths = |stack| {
                profile.stacks.frames_of(stack).position(|frame| {
                    Place::of_method(&profile, &profile.stacks[frame.func]) == row.place
                })
            };
            let weight = |counts: fn(Option<usize>) -> bool| {
                profile
                    .samples()
                    .filter(|sample| counts(depths(sample.stack)))
                    .map(|sample| sample.weight as f64)
                    .sum::<f64>()
            };
            prop_assert_eq!(
                (row.own.amount, row.total),
                (
                    weight(|depth| depth == Some(0)),
                    weight(|depth| depth.is_some())
                )
            );
        }
        for tree in [callees(&all, 0.0), callers(&all, 0.0)] {
            let roots: f64 = tree
                .iter()
                .filter(|branch| branch.depth == 0)
                .map(|branch| branch.total)
                .sum();
            let own: f64 = tree.iter().map(|branch| branch.own).sum();
            prop_assert_eq!([roots, own], [all.total().amount; 2]);
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_refused(profile in profile(any_mode()), at: Index, is_pprof: bool) {
        let mut bytes = Vec::new();
        let format = if is_pprof {
            Format::Pprof
        } else {
            Format::Firefox
        };
        vernier_rs_core::format::write(
            &profile,
            &Annotations::default(),
            format,
            is_pprof,
            &mut bytes,
        )
        .unwrap();
        let error = read(&bytes[..2 + at.index(bytes.len() - 2)], LIMIT)
            .err()
            .map(|error| error.to_string());
        prop_assert!(
            error
                .as_ref()
                .is_some_and(|error| error.starts_with("is truncated")),
            "{:?}",
            error
        );
    }

    #[test]
    fn a_cpuprofile_keeps_the_time(profile in profile(Just(Mode::Wall))) {
        let [before, after] = [&profile, &through(Format::Cpuprofile, &profile)]
            .map(|each| time_by_stack([each]).values().sum::<u64>());
        prop_assert!(before.abs_diff(after) < 1000, "{before} became {after}");
    }

    #[test]
    fn another_tools_file_is_refused_if_cut_and_is_refused_or_usable_if_damaged(
        whole in select(&FOREIGN[..]),
        cut: Index,
        changes in vec((any::<Index>(), select(&DAMAGE[..])), 0..4),
    ) {
        let start = &whole[..2 + cut.index(whole.trim_ascii_end().len() - 2)];
        prop_assert_eq!(read(start, LIMIT).err(), Some(ReadError::Truncated));
        let mut bytes = whole.to_vec();
        for (at, replacement) in changes {
            let is_number = |&at: &usize| whole[0] != b'{' || bytes[at].is_ascii_digit();
            let at = *at.get(&Vec::from_iter((0..bytes.len()).filter(is_number)));
            bytes.splice(at..=at, replacement.bytes());
        }
        read_and_use(&bytes);
    }

    #[test]
    fn a_damaged_file_is_refused_or_usable(
        profile in profile(any_mode()),
        format in readable(),
        changes in vec((any::<Index>(), select(&DAMAGE[..])), 0..4),
    ) {
        let mut bytes = written(&profile, &Annotations::default(), format);
        for (at, replacement) in changes {
            let is_number = |&at: &usize| format != Format::Firefox || bytes[at].is_ascii_digit();
            let places: Vec<_> = (0..bytes.len()).filter(is_number).collect();
            let at = *at.get(&places);
            bytes.splice(at..=at, replacement.bytes());
        }
        read_and_use(&bytes);
    }
}
