//! Tells a change from chance.

use crate::analysis::Tally;

/// How many standard deviations a change must exceed at the least. Chance gives more once in 370
/// times.
const SIGNIFICANCE: f64 = 3.0;
/// The chance that any of a table's rows passes by luck.
const FALSE_ALARMS: f64 = 0.05;
/// Student's t for 95%, by degrees of freedom from one.
const STUDENT: [f64; 10] = [12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub before: Tally,
    pub after: Tally,
}

/// One run's figure for a row.
#[derive(Clone, Copy, Default)]
pub struct Figure {
    pub tally: Tally,
    /// What the amount would have been at the machine's usual speed.
    pub adjusted: f64,
}

/// A row's mean on each side, and how much of the change between them is the code's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Difference {
    pub change: Change,
    /// Zero if chance, the spread of the runs or the machine could have given the change.
    pub real: f64,
}

impl Change {
    pub fn amount(&self) -> f64 {
        self.after.amount - self.before.amount
    }
}

impl Difference {
    /// `rows` is how many are compared at once.
    pub fn new(sides: [&[Figure]; 2], rows: usize) -> Self {
        let [before, after] = sides.map(|runs| {
            let mut sum = Tally::default();
            runs.iter().for_each(|run| sum += run.tally);
            sum.scale((runs.len() as f64).recip());
            sum
        });
        let change = Change { before, after };
        let means =
            sides.map(|runs| runs.iter().map(|run| run.adjusted).sum::<f64>() / runs.len() as f64);
        let (seen, adjusted) = (change.amount(), means[1] - means[0]);

        let deviations = (2.0 * (rows as f64 / FALSE_ALARMS).ln())
            .sqrt()
            .max(SIGNIFICANCE);
        let by_chance = deviations * (before.variance + after.variance).sqrt();
        let rounding = 1e-9 * before.amount;
        let is_real = adjusted.abs() > by_chance.max(spread(sides, means)) + rounding
            && seen * adjusted > 0.0;
        let smaller = if seen.abs() < adjusted.abs() {
            seen
        } else {
            adjusted
        };
        Self {
            change,
            real: if is_real { smaller } else { 0.0 },
        }
    }

    pub fn is_noise(&self) -> bool {
        self.real == 0.0
    }
}

/// How far apart the means of equal sides may be, from how far apart each side's runs are.
fn spread(sides: [&[Figure]; 2], means: [f64; 2]) -> f64 {
    let [before, after] = sides.map(<[_]>::len);
    let Some(freedom @ 1..) = (before + after).checked_sub(2) else {
        return 0.0;
    };
    let squares = |side: usize| {
        sides[side]
            .iter()
            .map(move |run| (run.adjusted - means[side]).powi(2))
    };
    let variance = squares(0).chain(squares(1)).sum::<f64>() / freedom as f64;
    STUDENT[freedom.min(STUDENT.len()) - 1]
        * (variance / before as f64 + variance / after as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Filter, Grouping, Selection, rank};
    use crate::profile::{Allocation, Meta, Profile, Thread};
    use crate::record::burst_plan::ROUND;
    use crate::stack_table::Interner;

    /// Whether 200 sampled objects, in so many bursts, may be chance beside none.
    fn is_noise(bursts: u64, has_bursts: bool) -> bool {
        let mut stacks = Interner::default();
        let stack = stacks.intern(Default::default());
        let object = |index: u64| Allocation {
            time: index * bursts / 200 * ROUND,
            stack,
            class: "String".into(),
            labels: Default::default(),
            objects: 1,
            bytes: 40,
        };
        let profile = Profile {
            meta: Meta {
                has_bursts,
                ..Meta::default()
            },
            stacks: stacks.table().clone(),
            threads: vec![Thread {
                allocations: (0..200).map(object).collect(),
                scale: 500.0,
                ..Thread::only("main")
            }],
            ..Profile::default()
        };
        let after = rank(
            &Selection::objects(&profile, &Filter::default()),
            Grouping::Method,
        )[0]
        .own;
        let after = Figure {
            tally: after,
            adjusted: after.amount,
        };
        Difference::new([&[Figure::default()], &[after]], 1).is_noise()
    }

    fn runs(amounts: &[f64], variance: f64) -> Vec<Figure> {
        let figure = |&amount: &f64| Figure {
            tally: Tally::new(amount, variance),
            adjusted: amount,
        };
        amounts.iter().map(figure).collect()
    }

    #[test]
    fn a_change_must_exceed_the_spread_of_the_runs() {
        let after = runs(&[110.0, 111.0, 109.0], 0.0);
        let real = |before: &[f64]| Difference::new([&runs(before, 0.0), &after], 1).real;
        assert_eq!(
            [real(&[99.0, 100.0, 101.0]), real(&[85.0, 100.0, 115.0])],
            [10.0, 0.0]
        );
    }

    #[test]
    fn more_rows_need_a_larger_change() {
        let sides = [runs(&[100.0], 4.0), runs(&[110.0], 4.0)];
        let is_noise = |rows| Difference::new([&sides[0], &sides[1]], rows).is_noise();
        assert_eq!([is_noise(1), is_noise(1000)], [false, true]);
    }

    #[test]
    fn the_objects_of_a_few_bursts_may_be_chance_however_many_they_are() {
        assert_eq!(
            [is_noise(4, true), is_noise(40, true), is_noise(4, false)],
            [true, false, false]
        );
    }
}
