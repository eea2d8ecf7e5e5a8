//! Compares two profiles.

use super::{Grouping, Place, Selection, Tally, rank};
use crate::memory;
use crate::profile::Mode;
use crate::rows::Rows;

/// How many standard deviations a change must exceed. Chance gives more once in 370 times.
const SIGNIFICANCE: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    pub before: Tally,
    pub after: Tally,
}

impl Change {
    pub fn amount(&self) -> f64 {
        self.after.amount - self.before.amount
    }

    /// Whether sampling the same run twice could have given it.
    pub fn is_noise(&self) -> bool {
        let rounding = 1e-9 * self.before.amount;
        self.amount().abs()
            <= SIGNIFICANCE * (self.before.variance + self.after.variance).sqrt() + rounding
    }
}

pub struct Comparison<'a> {
    pub before: Selection<'a>,
    pub after: Selection<'a>,
}

impl<'a> Comparison<'a> {
    pub fn new(before: Selection<'a>, after: Selection<'a>) -> Result<Self, String> {
        before
            .profile
            .meta
            .mode
            .check_mix(after.profile.meta.mode)?;
        if before.unit != after.unit {
            return Err("only one of the profiles has the sizes of its objects".into());
        }
        Ok(Self { before, after })
    }

    /// How many times longer the second profile is: by the clock, or by weight if there is no
    /// clock.
    pub fn length_ratio(&self) -> f64 {
        let sides = [&self.before, &self.after];
        let has_clocks = sides
            .iter()
            .all(|side| side.profile.meta.mode != Mode::Custom);
        let [before, after] = sides.map(|side| match has_clocks {
            true => side.profile.meta.duration() as f64,
            false => side.total().amount,
        });
        if before > 0.0 && after > 0.0 {
            after / before
        } else {
            1.0
        }
    }

    /// Scales the second profile's figures to the length of the first.
    pub fn normalize(&mut self) {
        let factor = self.length_ratio().recip();
        self.after
            .items
            .iter_mut()
            .for_each(|item| item.tally.scale(factor));
    }

    pub fn total(&self) -> Change {
        Change {
            before: self.before.total(),
            after: self.after.total(),
        }
    }

    /// The change in each place's own weight. Significant changes come first, and then the largest.
    pub fn by(&self, grouping: Grouping) -> Vec<(Place, Change)> {
        let (mut places, mut changes) = (Rows::default(), Vec::new());
        for (side, is_before) in [(&self.before, true), (&self.after, false)] {
            for row in rank(side, grouping)
                .into_iter()
                .filter(|row| row.own.amount > 0.0)
            {
                let index = places.index(
                    row.place
                        .stable(matches!(grouping, Grouping::Line | Grouping::App)),
                ) as usize;
                if index == changes.len() {
                    memory::push(&mut changes, Change::default());
                }
                let change = &mut changes[index];
                *(if is_before {
                    &mut change.before
                } else {
                    &mut change.after
                }) += row.own;
            }
        }
        let mut rows = memory::collect(places.into_iter().zip(changes));
        memory::require(size_of_val(&*rows));
        rows.sort_by(|(_, a), (_, b)| {
            a.is_noise()
                .cmp(&b.is_noise())
                .then(b.amount().abs().total_cmp(&a.amount().abs()))
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Filter;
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
        Change {
            after,
            ..Change::default()
        }
        .is_noise()
    }

    #[test]
    fn the_objects_of_a_few_bursts_may_be_chance_however_many_they_are() {
        assert_eq!(
            [is_noise(4, true), is_noise(40, true), is_noise(4, false)],
            [true, false, false]
        );
    }
}
