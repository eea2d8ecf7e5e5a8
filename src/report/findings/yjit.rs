//! YJIT is off, is out of memory, or spends the program's time compiling.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Filter, Scope, SpanIndex};
use crate::profile::{Origin, State, Yjit};
use crate::stack_table::StackId;

/// The seconds in the interpreter that make YJIT worth its warm-up, and their share of the work.
const LEAST_SECONDS: f64 = 1.0;
const LEAST_INTERPRETED: f64 = 0.3;
const LEAST_CALLS: u32 = 3;
/// How far up from a sample a call that is still under way is looked for.
const DEEPEST_CALLEE: usize = 500;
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

/// The samples in interpreted Ruby code, which alone have a line. YJIT can't take over a call that
/// is under way, so only methods that were seen to be called again and again count.
fn compilable(evidence: &Evidence) -> Vec<(StackId, f64)> {
    let (profile, table) = (evidence.profile, &*evidence.profile.stacks);
    let is_ruby = Vec::from_iter(table.funcs.iter().map(|func| {
        !matches!(
            profile.meta.roots.locate_func(func).0,
            Origin::CFunction | Origin::Native
        )
    }));
    let (keeps_thread, keeps) = (evidence.filter.threads(), evidence.filter.samples(profile));
    let call = |stack: StackId| (table[stack].parent, table.leaf(stack).func);
    let is_within = |inner: StackId, outer: StackId| {
        let outwards =
            std::iter::successors(Some(inner), |&it| table[it].parent).take(DEEPEST_CALLEE);
        outwards
            .take_while(|&it| Some(it) > table[outer].parent)
            .any(|it| call(it) == call(outer))
    };
    let mut calls = vec![0; table.funcs.len()];
    let threads = profile.threads.iter().filter(|thread| keeps_thread(thread));
    let mut parts = Vec::new();
    for thread in threads {
        let cpu_waits = SpanIndex::of_cpu_waits(thread);
        for (last, sample) in thread.samples.iter().zip(thread.samples.iter().skip(1)) {
            let leaf = table.leaf(sample.stack);
            if sample.state == State::Running
                && leaf.line > 0
                && is_ruby[leaf.func.index()]
                && keeps(sample.stack, sample.labels)
            {
                let seen = &mut calls[leaf.func.index()];
                *seen += u32::from(*seen < LEAST_CALLS && !is_within(last.stack, sample.stack));
                let seconds = sample.weight as f64 * profile.meta.interval as f64 / 1e9;
                let ran = 1.0 - cpu_waits.cpu_wait_share(sample);
                parts.push((sample.stack, seconds * ran));
            }
        }
    }
    parts.retain(|&(stack, _)| calls[table.leaf(stack).func.index()] >= LEAST_CALLS);
    parts
}

/// Compile time is counted for the whole process, so a filtered profile gets no finding.
fn compiling(evidence: &Evidence, seconds: f64) -> Option<Finding> {
    let profile = evidence.profile;
    let is_whole = profile.meta.has_every_thread
        && profile.whole.is_none()
        && *evidence.filter == Filter::default();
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
