//! Decides when the allocation hook is on, so that every object has the same chance to be seen.
//!
//! The hook slows what it sees, so a burst that was a stretch of time would see too little of dense
//! code. Bursts are therefore ranges of the VM's count of objects: one in each round, at a random
//! place. Only a clock can say when to look at that count while the hook is off. So the polls come
//! closer as a burst nears, and the hook goes on a little early and counts the rest.
//!
//! Every change happens at a safe point. A long C call is thus seen whole if it begins in a burst,
//! and otherwise not at all.

use super::pacing::{Duty, Level};
use crate::{MILLISECOND, Nanos};
use std::ops::{Range, RangeInclusive};

/// How long a round should take, and the bounds that this leaves on a burst's objects.
pub const ROUND: Nanos = 20 * MILLISECOND;
/// Most of a burst's cost is in the polls before it. So once a paced plan has had this many rounds,
/// and its estimates have settled, rounds take that many times as long.
const SETTLED_AFTER: u64 = 500;
const SETTLED_ROUNDS: f64 = 3.0;
const BURST_SIZES: RangeInclusive<f64> = 500.0..=20_000.0;
/// The pace of a program is taken over at least this long.
const PACE_PERIOD: Nanos = 100 * MILLISECOND;
/// A step that comes later than this found the program waiting, which isn't a part of its pace.
const LONGEST_DELAY: Nanos = 2 * MILLISECOND;

/// A rate, in objects a nanosecond, that any program may suddenly reach. A faster program's rate is
/// soon measured.
const LEAST_TOP_SPEED: f64 = 0.002;
/// How late a poll usually is, and the shortest wait that is worth one.
const LATENCY: Nanos = 50_000;
const SHORTEST_SLEEP: Nanos = 150_000;
const WIDEST_MARGIN: u64 = 100_000;
/// A sleep that spares the hook fewer objects than this isn't worth its poll.
const OBJECTS_A_POLL: u64 = 200;
/// About what Ruby takes to call a hook for an object, and what a poll costs all threads together.
const HOOK_COST: Nanos = 120;
const POLL_COST: Nanos = 35_000;
/// On a busy machine the margin is wide. Paying for all of it would leave too few bursts to estimate
/// from, so only this many of its objects count.
const MOST_CHARGED: u64 = 5000;

/// What to do until the next step, and when that is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The hook is on, and the next so many objects are a burst's.
    Sample(u64),
    /// The hook is on, but only counts so many objects.
    Count(u64),
    /// The hook is off for this long.
    Sleep(Nanos),
}

#[derive(Clone, Copy, Default)]
struct Reading {
    objects: u64,
    time: Nanos,
}

impl Reading {
    fn speed_since(self, earlier: Self) -> f64 {
        self.objects.saturating_sub(earlier.objects) as f64
            / self.time.saturating_sub(earlier.time).max(1) as f64
    }
}

pub struct BurstPlan {
    duty: Duty,
    /// The level of the round that the next burst is in, and of the rounds after that.
    level: Level,
    next_level: Level,
    /// An estimate of what the hook and the polls have cost, until it is taken.
    cost: Nanos,
    random: fastrand::Rng,
    /// The next burst. A burst that wraps around its round's end is in two parts.
    burst: Range<u64>,
    second_part: Option<Range<u64>>,
    round_end: u64,
    round_count: u64,
    /// Objects of bursts that a late poll missed. They are made up for at once.
    owed: u64,
    /// The hook goes on this many objects sooner. It grows when a late poll misses a burst, and
    /// shrinks with each burst that begins in time.
    margin: u64,
    /// Until the first burst the hook stays on, since a short run may end before any poll.
    has_sampled: bool,
    last: (Reading, Step),
    /// Objects a nanosecond: the mean while the program works, and the most to expect.
    pace: f64,
    top_speed: f64,
    /// The objects and the time towards the next pace.
    work: Reading,
}

impl BurstPlan {
    /// `objects` is the VM's count. The time also seeds the plan.
    pub fn new(duty: Duty, level: Level, objects: u64, time: Nanos) -> Self {
        let now = Reading { objects, time };
        Self {
            duty,
            level,
            next_level: level,
            cost: 0,
            random: fastrand::Rng::with_seed(time),
            burst: objects..objects,
            second_part: None,
            round_end: objects,
            round_count: 0,
            owed: 0,
            margin: 0,
            has_sampled: false,
            last: (now, Step::Count(0)),
            pace: 0.0,
            work: Reading::default(),
            top_speed: LEAST_TOP_SPEED,
        }
    }

    pub fn duty(&self) -> Duty {
        self.duty
    }

    /// The level of the burst that is under way, or comes next.
    pub fn level(&self) -> Level {
        self.level
    }

    /// Takes effect with a new round, since every object of a round must have the same chance.
    pub fn change_level(&mut self, level: Level) {
        self.next_level = level;
    }

    /// What the bursts have cost since the last call, if a higher level would make that less.
    pub fn take_paced_cost(&mut self) -> Option<Nanos> {
        let cost = std::mem::take(&mut self.cost);
        (self.duty.at(self.level) > self.duty.fixed).then_some(cost)
    }

    /// For a safe point. `was_held` says that a poll was due well before it, as in a long C call.
    pub fn step(&mut self, objects: u64, time: Nanos, was_held: bool) -> Step {
        let (before, last_step) = self.last;
        let now = Reading {
            objects: objects.max(before.objects),
            time,
        };
        let was_too_fast = now.speed_since(before) > self.top_speed;
        self.note_speed(before, now);
        self.cost += match last_step {
            Step::Sleep(_) => POLL_COST,
            Step::Count(_) => HOOK_COST * (now.objects - before.objects).min(MOST_CHARGED),
            Step::Sample(_) => HOOK_COST * (now.objects - before.objects),
        };
        let overshoot = now.objects.checked_sub(self.burst.start);
        let level = self.level;
        let planned = self.pass(before.objects..now.objects);
        match last_step {
            Step::Sleep(_) if !was_held => {
                self.owed += planned;
                let from_lateness = overshoot.filter(|_| !was_too_fast).unwrap_or(0);
                self.margin = (self.margin + 2 * from_lateness).min(WIDEST_MARGIN);
            }
            Step::Count(_) if overshoot.is_some() => self.margin -= self.margin.div_ceil(256),
            Step::Sample(_) => {
                self.owed = self
                    .owed
                    .saturating_sub(now.objects - before.objects - planned);
            }
            _ => {}
        }
        // What is owed will be sampled with the new level's weight.
        self.owed = (self.owed as f64 * (self.duty.at(self.level) / self.duty.at(level))) as u64;
        let step = self.choose(now.objects, now.speed_since(before));
        self.has_sampled |= matches!(step, Step::Sample(_));
        self.last = (now, step);
        step
    }

    fn choose(&self, objects: u64, speed: f64) -> Step {
        let distance = self.burst.start.saturating_sub(objects);
        let sleep = (distance.saturating_sub(self.margin) as f64 / self.top_speed) as Nanos;
        let sleep = sleep.saturating_sub(LATENCY);
        if distance == 0 {
            Step::Sample(self.burst.end - objects)
        } else if self.owed > 0 {
            Step::Sample(self.owed.min(distance))
        } else if sleep < SHORTEST_SLEEP || !self.has_sampled {
            Step::Count(distance)
        } else if speed * (sleep as f64) < OBJECTS_A_POLL as f64 {
            Step::Count(distance.min(2 * OBJECTS_A_POLL))
        } else {
            Step::Sleep(sleep)
        }
    }

    fn note_speed(&mut self, before: Reading, now: Reading) {
        let elapsed = now.time.saturating_sub(before.time);
        if elapsed >= SHORTEST_SLEEP {
            self.top_speed = self.top_speed.max(1.25 * now.speed_since(before));
        }
        self.work.objects += now.objects - before.objects;
        self.work.time += elapsed.min(match self.last.1 {
            Step::Sleep(time) => time + LONGEST_DELAY,
            _ => LONGEST_DELAY,
        });
        if self.work.time >= PACE_PERIOD {
            self.pace = std::mem::take(&mut self.work).speed_since(Reading::default());
            self.top_speed = (0.95 * self.top_speed).max(LEAST_TOP_SPEED);
        }
    }

    /// Moves on to the first burst that ends after these objects. Returns how many were in bursts.
    fn pass(&mut self, objects: Range<u64>) -> u64 {
        let mut planned = 0;
        loop {
            let start = self.burst.start.max(objects.start);
            planned += self.burst.end.min(objects.end).saturating_sub(start);
            if self.burst.end > objects.end {
                return planned;
            }
            self.burst = self.second_part.take().unwrap_or_else(|| self.plan_round());
        }
    }

    fn plan_round(&mut self) -> Range<u64> {
        self.level = self.next_level;
        let duty_cycle = self.duty.at(self.level);
        let size =
            (self.pace * ROUND as f64 * duty_cycle).clamp(*BURST_SIZES.start(), *BURST_SIZES.end());
        self.round_count += 1;
        let is_settled = self.duty.is_paced && self.round_count > SETTLED_AFTER;
        let size = if is_settled {
            SETTLED_ROUNDS * size
        } else {
            size
        } as u64;
        let (start, length) = (self.round_end, (size as f64 / duty_cycle) as u64);
        self.round_end += length;
        let from = start + self.random.u64(..length);
        match (from + size).saturating_sub(self.round_end) {
            0 => from..from + size,
            wrapped => {
                self.second_part = Some(from..self.round_end);
                start..start + wrapped
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DUTY_CYCLE: f64 = 0.05;
    /// The nanoseconds that the hook adds to an object, and that sampling adds.
    const HOOKING_COST: f64 = 40.0;
    const SAMPLING_COST: f64 = 80.0;

    /// A count of objects, the nanoseconds for each, and whether all are made in one C call.
    type Phase = (u64, f64, bool);

    #[derive(Default)]
    struct Outcome {
        /// By phase, the estimate of its objects as a share of the truth.
        estimates: Vec<f64>,
        hooked_share: f64,
        polls_a_second: f64,
    }

    /// Runs the phases in turn for a minute. Each poll is late by up to `lateness`.
    fn simulate(seed: u64, phases: &[Phase], lateness: Nanos) -> Outcome {
        let (mut random, mut plan) = (
            fastrand::Rng::with_seed(seed),
            BurstPlan::new(Duty::fixed(DUTY_CYCLE), Level(0), 0, seed),
        );
        let (mut objects, mut time, mut hooked, mut polls, mut turns) = (0, seed as f64, 0, 0.0, 0);
        let (mut step, mut due) = (Step::Count(0), 0.0);
        let mut seen = vec![0; phases.len()];
        while time < 60e9 {
            turns += 1;
            for (index, &(mut left, each, is_one_call)) in phases.iter().enumerate() {
                while left > 0 {
                    let (room, cost) = match step {
                        Step::Sample(_) => {
                            (due - objects as f64, each + HOOKING_COST + SAMPLING_COST)
                        }
                        Step::Count(_) => (due - objects as f64, each + HOOKING_COST),
                        Step::Sleep(_) => ((due - time) / each, each),
                    };
                    let room = (room.ceil() as u64).max(1);
                    let count = if is_one_call { left } else { left.min(room) };
                    (left, objects, time) =
                        (left - count, objects + count, time + count as f64 * cost);
                    hooked += if cost > each { count } else { 0 };
                    seen[index] += if matches!(step, Step::Sample(_)) {
                        count
                    } else {
                        0
                    };
                    if count >= room {
                        let was_held = matches!(step, Step::Sleep(_)) && time - due > 1e5;
                        step = plan.step(objects, time as Nanos, was_held);
                        due = match step {
                            Step::Sample(count) | Step::Count(count) => (objects + count) as f64,
                            Step::Sleep(sleep) => time + (sleep + random.u64(..lateness)) as f64,
                        };
                        polls += f64::from(matches!(step, Step::Sleep(_)));
                    }
                }
            }
        }
        let share =
            |(seen, phase): (u64, &Phase)| seen as f64 / DUTY_CYCLE / (turns * phase.0) as f64;
        Outcome {
            estimates: seen.into_iter().zip(phases).map(share).collect(),
            hooked_share: hooked as f64 / objects as f64,
            polls_a_second: polls / 60.0,
        }
    }

    /// Every phase's estimate is that close in each run, and in the mean of them.
    fn assert_true(phases: &[Phase], lateness: Nanos, [in_each, in_mean]: [f64; 2]) {
        let runs = Vec::from_iter((1..=25).map(|seed| simulate(seed, phases, lateness).estimates));
        for phase in 0..phases.len() {
            let errors = Vec::from_iter(runs.iter().map(|run| run[phase] - 1.0));
            let mean = errors.iter().sum::<f64>() / errors.len() as f64;
            let is_close = errors.iter().all(|error| error.abs() < in_each);
            assert!(
                is_close && mean.abs() < in_mean,
                "{phases:?}[{phase}]: {mean} of {errors:?}"
            );
        }
    }

    #[test]
    fn dense_and_sparse_code_are_seen_alike_however_long_their_turns() {
        for scale in [1, 10, 100, 1000, 10_000] {
            for [dense, sparse] in [[90, 10], [10, 90]] {
                let phases = [
                    (dense * scale, 60.0, false),
                    (sparse * scale, 1500.0, false),
                ];
                assert_true(&phases, 100_000, [0.2, 0.03]);
            }
        }
    }

    #[test]
    fn a_long_c_call_and_the_code_after_it_are_seen_alike() {
        assert_true(
            &[(5000, 50.0, true), (45_000, 300.0, false)],
            100_000,
            [0.2, 0.03],
        );
        assert_true(
            &[(90_000, 50.0, true), (10_000, 300.0, false)],
            100_000,
            [0.2, 0.03],
        );
    }

    #[test]
    fn a_level_that_follows_what_was_sampled_adds_no_bias() {
        let mut plan = BurstPlan::new(Duty::PACED, Level(0), 0, 1);
        let (mut objects, mut estimate, mut bursts) = (0, 0.0, 0);
        while objects < 2_000_000_000 {
            // The polls come just as each burst begins.
            let step = plan.step(objects, objects * 100, true);
            if let Step::Sample(count) = step {
                estimate += count as f64 / Duty::PACED.at(plan.level());
                bursts += 1;
                plan.change_level(Level([6, 0, 3][bursts % 3]));
                objects += count;
            } else {
                objects = plan.burst.start;
            }
        }
        assert!(
            (estimate / objects as f64 - 1.0).abs() < 0.005,
            "{estimate}"
        );
    }

    #[test]
    fn the_first_burst_needs_no_poll() {
        for seed in 0..100 {
            let mut plan = BurstPlan::new(Duty::fixed(DUTY_CYCLE), Level(0), 0, seed);
            let mut step = plan.step(0, seed, false);
            if let Step::Count(count) = step {
                step = plan.step(count, seed + 60 * count, false);
            }
            assert!(matches!(step, Step::Sample(_)), "{seed}: {step:?}");
        }
    }

    #[test]
    fn what_late_polls_miss_is_made_up_for() {
        assert_true(&[(1000, 300.0, false)], 8 * MILLISECOND, [0.02, 0.01]);
    }

    #[test]
    fn polls_that_are_always_late_favour_slow_code_only_a_little() {
        let phases = [
            (40_000, 100.0, false),
            (5000, 2500.0, false),
            (5000, 60.0, true),
        ];
        // The slow phase reads 6% high, and a mean of 25 runs has a standard error of 1.2%.
        assert_true(&phases, 4 * MILLISECOND, [0.3, 0.1]);
    }

    #[test]
    fn the_hook_sees_few_objects_and_a_sparse_program_has_few_polls() {
        let [dense, sparse] = [300.0, 1e5].map(|each| simulate(1, &[(1000, each, false)], 100_000));
        assert!(
            dense.hooked_share < 1.5 * DUTY_CYCLE,
            "{}",
            dense.hooked_share
        );
        assert!(simulate(1, &[(1000, 4000.0, false)], 100_000).hooked_share < 5.0 * DUTY_CYCLE);
        assert!(dense.polls_a_second < 400.0 && sparse.polls_a_second < 40.0);
    }
}
