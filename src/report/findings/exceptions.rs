//! The program raises so often that raising takes time.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Scope, innermost_frames};
use crate::profile::Origin;
use crate::report::cell::counted;
use crate::rows::largest_first;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

/// The least cost of raising, as a share of the time on a CPU and of all the work.
const LEAST_OF_CPU: f64 = 0.1;
const LEAST_OF_WORK: f64 = 0.05;
/// A line that raises may do other work too. No more seconds than this are put down to each raise,
/// and to each frame of its backtrace.
const LONGEST_RAISE: f64 = 5e-6;
const LONGEST_FRAME: f64 = 0.1e-6;
const MOST_FRAMES: usize = 500;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (profile, table) = (evidence.profile, &*evidence.profile.stacks);
    let raises = evidence.digest.sums.markers.raises.iter();
    let all = largest_first(raises.map(|((stack, class), &count)| ((*stack, &**class), count)));
    if all.is_empty() {
        return Vec::new();
    }
    // Making an exception and its backtrace is C code, under the innermost Ruby line.
    let in_ruby = innermost_frames(table, |frame| {
        let func = &table[frame.func];
        !matches!(
            profile.meta.roots.locate_func(func).0,
            Origin::CFunction | Origin::Native
        ) && !func.path.starts_with("<internal:")
    });
    let site = |stack: StackId| in_ruby[stack.index()].map(|frame| table[frame]);
    let mut sampled = FxHashMap::<_, f64>::default();
    for item in evidence.active.within(Scope::Cpu).items {
        let key = site(item.stack).map(|frame| (&table[frame.func], frame.line));
        *sampled.entry(key).or_default() += item.tally.amount - item.cpu_wait;
    }

    let cpu = evidence.seconds_in(Scope::Cpu);
    let longest = |stack| {
        LONGEST_RAISE + LONGEST_FRAME * table.frames_of(stack).take(MOST_FRAMES).count() as f64
    };
    let limits = largest_first(
        all.iter()
            .map(|&((stack, _), count)| (site(stack), count * longest(stack))),
    );
    let shares = FxHashMap::from_iter(limits.into_iter().filter_map(|(frame, limit)| {
        let (func, line) = frame.map(|it| (&table[it.func], it.line))?;
        // YJIT hides the innermost line of a sample. Each sample counts for one site only.
        let seen = [0, line].map(|line| sampled.remove(&Some((func, line))).unwrap_or(0.0));
        Some((frame, ((seen[0] + seen[1]) / limit).min(1.0)))
    }));
    let costs = all.iter().map(|&((stack, _), count)| {
        let share = shares.get(&site(stack)).unwrap_or(&0.0);
        (stack, share * count * longest(stack))
    });
    let least = (LEAST_OF_CPU * cpu).max(LEAST_OF_WORK * evidence.work_with_cpu());
    let lines = evidence.by_line(costs).into_iter();
    let findings = lines.filter(|line| line.1 >= least).map(|(place, cost)| {
        let own = all.iter().filter(|it| evidence.line(it.0.0) == place);
        let classes = largest_first(own.map(|&((_, class), count)| (class, count)));
        let raises: f64 = classes.iter().map(|it| it.1).sum();
        Finding {
            message: format!(
                "Exceptions as control flow: {} took {}, {} of the time on a CPU, most of all {}",
                counted(raises as u64, "raise", "raises"),
                time(cost),
                percent(cost, cpu),
                classes[0].0
            ),
            advice: "Test for that case first, or use a call that returns nil for it.".into(),
            cost,
            place: Some(place),
        }
    });
    findings.collect()
}
