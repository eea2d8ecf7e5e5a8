//! Answers how much of a set of weighted intervals lies in a range, in logarithmic time.

use crate::memory::Grow;
use std::ops::Range;

/// The sum of some intervals of time, each with a height.
///
/// It counts in integers, so the difference of two integrals is exact. Overflow wraps, which leaves
/// an integral right as long as it fits itself.
pub struct StepFunction {
    /// In order of time.
    steps: Vec<Step>,
}

struct Step {
    time: i64,
    /// From this step until the next.
    height: i128,
    /// The integral up to this step.
    area: i128,
}

impl Step {
    fn area_until(&self, time: i64) -> i128 {
        let width = i128::from(time) - i128::from(self.time);
        self.area.wrapping_add(self.height.wrapping_mul(width))
    }
}

impl StepFunction {
    pub fn new<'a>(intervals: impl Iterator<Item = (&'a Range<i64>, i128)> + Clone) -> Self {
        let mut steps = Vec::new();
        steps.make_room(2 * intervals.clone().count());
        for (range, height) in intervals {
            // Until the steps are sorted, `height` holds the change in height.
            for (time, height) in [(range.start, height), (range.end, height.wrapping_neg())] {
                steps.push(Step {
                    time,
                    height,
                    area: 0,
                });
            }
        }
        steps.sort_unstable_by_key(|step| step.time);
        for index in 1..steps.len() {
            steps[index].area = steps[index - 1].area_until(steps[index].time);
            steps[index].height = steps[index].height.wrapping_add(steps[index - 1].height);
        }
        Self { steps }
    }

    pub fn integral(&self, range: &Range<i64>) -> i128 {
        let before = self.area_until(range.start);
        self.area_until(range.end).wrapping_sub(before)
    }

    fn area_until(&self, time: i64) -> i128 {
        let passed = self.steps.partition_point(|step| step.time <= time);
        let last = self.steps[..passed].last();
        last.map_or(0, |step| step.area_until(time))
    }
}
