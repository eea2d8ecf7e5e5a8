//! YJIT is off, is out of memory, or spends the program's time compiling.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::digest::ENOUGH_CALLS;
use crate::analysis::{Filter, Scope};
use crate::profile::{Origin, State, Yjit};
use crate::stack_table::StackId;

/// The seconds in the interpreter that make YJIT worth its warm-up, and their share of the work.
const LEAST_SECONDS: f64 = 1.0;
const LEAST_INTERPRETED: f64 = 0.3;

/// A low estimate of the share of interpreted time that YJIT would save.
const SAVING: f64 = 0.25;
/// The least time in the compiler, as a share of the process's time on a CPU.
const LEAST_COMPILING: f64 = 0.25;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Some(vm) = &evidence.profile.meta.vm else {
        return Vec::new();
    };
    let in_interpreter = match vm.yjit {
        Yjit::Off => interpreted(
            evidence,
            "YJIT is off",
            "Turn it on, with RUBY_YJIT_ENABLE=1.",
        ),
        Yjit::Full => {
            let advice = match evidence.profile.meta.roots.ruby_version.starts_with("3.3.") {
                true => "Give it more, with --yjit-exec-mem-size in RUBYOPT.",
                false => "Give it more, with --yjit-mem-size in RUBYOPT.",
            };
            interpreted(evidence, "YJIT is out of memory", advice)
        }
        Yjit::On | Yjit::Unavailable => None,
    };
    let compiling = compiling(evidence, vm.compile_time as f64 / 1e9);
    in_interpreter.into_iter().chain(compiling).collect()
}

fn interpreted(evidence: &Evidence, problem: &str, advice: &str) -> Option<Finding> {
    let parts = compilable(evidence);
    let seconds: f64 = parts.iter().map(|part| part.1).sum();
    let waited = evidence.seconds_in(Scope::Gvl) + evidence.sum(|item| item.cpu_wait);
    if seconds < LEAST_SECONDS.max(LEAST_INTERPRETED * (evidence.work - waited)) {
        return None;
    }
    Some(Finding {
        message: format!(
            "{problem}: {} went to interpreting methods, and it may save {} of that",
            time(seconds),
            time(SAVING * seconds)
        ),
        advice: advice.into(),
        cost: SAVING * seconds,
        place: evidence
            .by_line(parts.into_iter())
            .into_iter()
            .next()
            .map(|it| it.0),
    })
}

/// The samples in interpreted Ruby code, which alone have a line, of methods that were called again
/// and again.
fn compilable(evidence: &Evidence) -> Vec<(StackId, f64)> {
    let (profile, table) = (evidence.profile, &*evidence.profile.stacks);
    let funcs = table.funcs.iter().zip(&evidence.digest.sums.calls);
    let counts = Vec::from_iter(funcs.map(|(func, &calls)| {
        let origin = || profile.meta.roots.locate_func(func).0;
        calls >= ENOUGH_CALLS && !matches!(origin(), Origin::CFunction | Origin::Native)
    }));
    let items = evidence.active.items.iter().filter(|item| {
        let leaf = table.leaf(item.stack);
        item.state == State::Running && leaf.line > 0 && counts[leaf.func.index()]
    });
    Vec::from_iter(items.map(|item| (item.stack, item.tally.amount - item.cpu_wait)))
}

/// Compile time is counted for the whole process, so a filtered profile gets no finding.
fn compiling(evidence: &Evidence, seconds: f64) -> Option<Finding> {
    let profile = evidence.profile;
    let is_whole = profile.meta.has_every_thread
        && profile.whole.is_none()
        && evidence.digest.sums.filter == Filter::default();
    let held = evidence.sum(|item| {
        if item.state.holds_gvl() {
            item.tally.amount
        } else {
            0.0
        }
    });
    (is_whole && (LEAST_COMPILING * held..=held).contains(&seconds)).then(|| Finding {
        message: format!(
            "YJIT is warming up: {} went to compiling, {} of the time with the GVL",
            time(seconds),
            percent(seconds, held)
        ),
        advice:
            "If the process ends soon after, leave YJIT off; if not, profile it once it is warm."
                .into(),
        cost: seconds,
        place: None,
    })
}
