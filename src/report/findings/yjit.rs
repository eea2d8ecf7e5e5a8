//! YJIT is off, or is out of memory.

use super::evidence::Evidence;
use super::finding::{Finding, time};
use crate::analysis::Scope;
use crate::analysis::digest::ENOUGH_CALLS;
use crate::profile::{Origin, State, Yjit};

/// The seconds in the interpreter that make YJIT worth its warm-up, and their share of the work.
const LEAST_SECONDS: f64 = 1.0;
const LEAST_INTERPRETED: f64 = 0.3;

/// A low estimate of the share of interpreted time that YJIT would save.
const SAVING: f64 = 0.25;
/// The seconds that compiling takes, for each method that the profile saw. RuboCop's is about this.
const WARM_UP_A_METHOD: f64 = 0.6e-3;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Some(vm) = &evidence.profile.meta.vm else {
        return Vec::new();
    };
    Vec::from_iter(match vm.yjit {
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
    })
}

fn interpreted(evidence: &Evidence, problem: &str, advice: &str) -> Option<Finding> {
    let seconds = compilable(evidence);
    let work = evidence.work_with_cpu() - evidence.seconds_in(Scope::Gvl);
    if seconds < LEAST_SECONDS.max(LEAST_INTERPRETED * work) {
        return None;
    }
    let warm_up = warm_up(evidence);
    let saving = SAVING * seconds - warm_up;
    (saving > warm_up).then(|| Finding {
        message: format!(
            "{problem}: {} went to interpreting methods, and it may save {} of that",
            time(seconds),
            time(saving)
        ),
        advice: advice.into(),
        cost: saving,
        place: None,
    })
}

/// A server compiles once and outlives its profile. Any other program compiles in each run.
fn warm_up(evidence: &Evidence) -> f64 {
    let profile = evidence.profile;
    match evidence.digest.sums.routes.all.is_empty() {
        true => WARM_UP_A_METHOD * (profile.stacks.funcs.len() * profile.process_count()) as f64,
        false => 0.0,
    }
}

/// The seconds in interpreted Ruby code, which alone has a line, of methods that were called again
/// and again.
fn compilable(evidence: &Evidence) -> f64 {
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
    items.map(|item| item.tally.amount - item.cpu_wait).sum()
}
