//! Time is neither lost nor invented between events and a finished thread.
#![cfg(not(loom))]

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use vernier_rs_core::profile::{Clocks, Counts, Detail, DropReason, State, Thread};
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{Event, Serial, SkippedSwitches, Ticks};
use vernier_rs_core::record::timeline::{SamplingOptions, Timeline};
use vernier_rs_core::stack_table::{Frames, Interner};

const INTERVAL: u64 = 1_000_000;

/// One thread's events, recorded from time zero.
fn record(events: impl IntoIterator<Item = Event>) -> (Thread, Counts, Interner) {
    let mut stacks = Interner::default();
    let mut timeline = Timeline::new(
        0,
        Position(0),
        SamplingOptions {
            interval: INTERVAL,
            ..SamplingOptions::default()
        },
    );
    timeline.open(Serial(1), Clocks::default(), 0, Position(0), false);
    for event in events {
        timeline.record(Serial(1), &event, Frames::new(&[8], &[1]), &mut stacks);
    }
    let (mut threads, counts) = timeline.finish(&mut stacks);
    (threads.remove(0), counts, stacks)
}

fn ticks(state: State, from: u64, until: u64) -> Ticks {
    let (from, until) = (from * INTERVAL, until * INTERVAL);
    Ticks {
        state,
        seen: (from, until),
        from: Position(from),
        until: Position(until),
    }
}

fn sampled(ticks: Ticks) -> Event {
    Event::Sampled {
        ticks,
        backlog: DropReason::Late,
        usage: Default::default(),
    }
}

fn missed(ticks: Ticks) -> Event {
    Event::Missed {
        ticks,
        reason: DropReason::Late,
    }
}

fn weight_not_sampled(thread: &Thread, stacks: &Interner) -> u64 {
    let table = stacks.table();
    let unsampled = thread
        .samples
        .iter()
        .filter(|s| &*table[table.leaf(s.stack).func].name == "(not sampled)");
    unsampled.map(|sample| sample.weight).sum()
}

proptest! {
    #[test]
    fn every_tick_is_in_one_sample_of_its_state_and_is_counted(
        spans in vec((select(&State::ALL[..]), 0..80u64, any::<bool>()), 0..50),
    ) {
        let mut expected = [0; State::ALL.len()];
        let events = spans.iter().map(|&(state, length, walked)| {
            let from = expected.iter().sum();
            expected[state as usize] += length;
            (if walked { sampled } else { missed })(ticks(state, from, from + length))
        });
        let (thread, counts, _) = record(events);

        let mut weights = [0; State::ALL.len()];
        thread.samples.iter().for_each(|sample| weights[sample.state as usize] += sample.weight);
        prop_assert_eq!(weights, expected);
        let counted = counts.collected + counts.dropped.values().sum::<u64>();
        prop_assert_eq!(counted, expected.iter().sum::<u64>());
        prop_assert!(thread.samples.is_sorted_by_key(|sample| sample.time));
    }

    #[test]
    fn merged_markers_tile_the_thread_and_keep_exact_totals(
        spans in vec((select(&State::ALL[..3]), 0..2 * INTERVAL), 0..50),
    ) {
        let mut clocks = Clocks::default();
        let mut events = Vec::new();
        for &(state, length) in &spans {
            let start = clocks.at;
            clocks.advance(state, start + length);
            events.push(Event::StateSpan { state, start, clocks });
        }
        let skipped = SkippedSwitches::default();
        events.push(Event::Closed { clocks, skipped, exited: false, cpu: 0 });
        let (thread, ..) = record(events);

        let mut shown = Clocks::default();
        for marker in &thread.markers {
            prop_assert_eq!(marker.start, shown.at);
            match &marker.detail {
                Detail::StateSpan(state) => shown.advance(*state, marker.end.unwrap()),
                Detail::Switching(moved) => for &state in &State::ALL[..3] {
                    shown.advance(state, shown.at + *moved.clone().time_in(state));
                },
                other => prop_assert!(false, "{other:?}"),
            }
        }
        prop_assert_eq!(shown, clocks);
        let long = spans.iter().filter(|&&(_, length)| length >= INTERVAL).count();
        prop_assert!(thread.markers.len() <= 2 * long + 1);
    }
}

#[test]
fn a_few_missed_ticks_go_to_the_next_stack_but_many_are_not_guessed() {
    for (length, unsampled) in [(3, 0), (300, 300)] {
        let events = [
            missed(ticks(State::Running, 0, length)),
            sampled(ticks(State::Running, length, length + 1)),
        ];
        let (thread, _, stacks) = record(events);
        assert_eq!(weight_not_sampled(&thread, &stacks), unsampled);
    }
}

#[test]
fn a_walk_with_no_tick_serves_a_tick_with_no_walk() {
    let (thread, counts, stacks) = record([
        sampled(ticks(State::Running, 0, 0)),
        missed(ticks(State::Running, 0, 1)),
    ]);
    assert_eq!(
        (
            weight_not_sampled(&thread, &stacks),
            counts.collected,
            counts.dropped.len()
        ),
        (0, 1, 0)
    );
}

#[test]
fn a_lost_event_is_reported() {
    let (thread, counts, stacks) = record([sampled(ticks(State::Blocked, 5, 7))]);
    assert_eq!(weight_not_sampled(&thread, &stacks), 5);
    assert_eq!(Vec::from_iter(counts.dropped), [(DropReason::RingFull, 5)]);
}
