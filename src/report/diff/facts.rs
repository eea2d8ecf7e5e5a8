//! The facts at the top of a comparison.

use super::tables;
use crate::analysis::{Comparison, Scaling, Scope, Shift};
use crate::profile::{Meta, Mode};
use crate::report::{Cell, Fact, summary};
use serde_json::json;

/// If the lengths differ by more than this factor, the report suggests `--normalize`.
const NOTABLE_LENGTH_RATIO: f64 = 1.1;
/// The machine was busier on one side if this much more of its time with the GVL had no CPU.
const NOTABLE_CPU_WAIT: f64 = 0.1;

pub fn all(comparison: &Comparison) -> Vec<Fact> {
    let total = comparison.total();
    let (change, growth) = (
        tables::change(&total, comparison.unit()),
        tables::growth(&total),
    );
    let amount = |amount| Cell::Amount(amount, comparison.unit());
    let (work, waits) = (comparison.work().change, total.change.amount());
    let remark = match total.is_noise() {
        true if comparison.shift.is_some_and(|it| it.is_machine) => {
            ", put down to the machine".into()
        }
        true => ", within noise".into(),
        false if (waits - work.amount()).abs() > NOTABLE_CPU_WAIT * waits.abs() => format!(
            ", or {} without the waits beside the work",
            Cell::Change(work.amount(), comparison.unit(), false)
        ),
        false => String::new(),
    };
    let value = json!({
        "change": change.to_json(),
        "growth": growth.to_json(),
        "noise": total.is_noise(),
    });
    let mut facts = vec![
        side(
            "before",
            "Before",
            comparison,
            0,
            amount(total.change.before.amount),
        ),
        side(
            "after",
            "After",
            comparison,
            1,
            amount(total.change.after.amount),
        ),
        Fact::new(
            "total",
            value,
            "Change",
            format!("{change} {growth}{remark}"),
        ),
    ];
    let machine = machine(comparison);
    let is_explained = machine.is_some() && total.is_noise();
    let lengths = lengths(comparison, is_explained);
    facts.extend([machine, ruby(comparison), lengths].into_iter().flatten());
    facts
}

fn side(
    key: &'static str,
    label: &'static str,
    comparison: &Comparison,
    side: usize,
    total: Cell,
) -> Fact {
    let (runs, first) = (&comparison.sides[side], comparison.firsts()[side]);
    let lengths = runs
        .iter()
        .map(|run| run.work.profile.meta.duration() / runs.len() as u64);
    let (meta, duration) = (&first.profile.meta, Cell::seconds(lengths.sum()));
    let mut text = match meta.mode {
        Mode::Custom => format!("{total} samples"),
        Mode::Retained | Mode::Heap => format!("{total} retained"),
        Mode::Malloc => format!("{total} live"),
        _ if first.is_of_objects() => format!("{total} allocated in {duration}"),
        _ if meta.has_caveat(Meta::NO_INTERVAL) => {
            format!("{total} over all threads, in {duration}")
        }
        _ => format!(
            "{total} over all threads, in a profile of {duration} sampled every {}",
            Cell::seconds(meta.period)
        ),
    };
    if runs.len() > 1 {
        text += &format!(": the mean of {} runs", runs.len());
    }
    let value =
        json!({ "total": total.to_json(), "duration": duration.to_json(), "runs": runs.len() });
    Fact::new(key, value, label, text)
}

fn machine(comparison: &Comparison) -> Option<Fact> {
    let starved = comparison.sides.each_ref().map(|runs| {
        let waited: f64 = runs.iter().map(|run| run.cpu_wait.amount).sum();
        let ran: f64 = runs
            .iter()
            .map(|run| run.work.within(Scope::Cpu).total().amount)
            .sum();
        if waited > 0.0 {
            waited / (waited + ran)
        } else {
            0.0
        }
    });
    let is_notable =
        (starved[1] - starved[0]).abs() >= NOTABLE_CPU_WAIT && !comparison.waits()[1].is_noise();
    let busier = is_notable.then(|| {
        format!(
            "it was {} after: {:.0}% of the time with the GVL had no CPU, against {:.0}% before",
            if starved[1] > starved[0] {
                "busier"
            } else {
                "less busy"
            },
            100.0 * starved[1],
            100.0 * starved[0]
        )
    });
    let shifted = comparison.shift.map(|Shift { ratio, is_machine }| {
        let meaning = match is_machine {
            true => {
                "for the same allocations, so that much is put down to the machine and marked ~"
            }
            false => "which is another amount of work, or another speed of the machine",
        };
        format!("most methods took {ratio:.2} times as long, {meaning}")
    });
    let text = Vec::from_iter(busier.into_iter().chain(shifted)).join("; ");
    let value = json!({
        "cpu_wait": starved.map(|share| Cell::Share(share).to_json()),
        "common_ratio": comparison.shift.map(|it| it.ratio),
        "discounted": comparison.shift.is_some_and(|it| it.is_machine),
    });
    (!text.is_empty()).then(|| Fact::new("machine", value, "Machine", text))
}

fn ruby(comparison: &Comparison) -> Option<Fact> {
    let [before, after] = comparison.firsts().map(|side| {
        let meta = &side.profile.meta;
        Some(summary::ruby(meta)?.text)
    });
    let (before, after) = before
        .zip(after)
        .filter(|(before, after)| before != after)?;
    let text = format!("{before} before, and {after} after");
    Some(Fact::new("ruby", [before, after], "Ruby", text))
}

/// A profile can't tell more work from slower work, so the reader is told which was assumed.
fn lengths(comparison: &Comparison, is_explained: bool) -> Option<Fact> {
    let ratio = comparison.length_ratio();
    let is_scaled = comparison
        .sides
        .iter()
        .flatten()
        .any(|run| (run.scale - 1.0).abs() > 1e-6);
    let text = match comparison.scaling {
        Scaling::Length => {
            "the second profile's figures are scaled to the first one's length".into()
        }
        Scaling::Requests {
            has_same_mix: false,
        } => {
            "the figures are scaled to as many requests as before, but the mix of routes differs, \
             so go by one request's cost"
                .into()
        }
        Scaling::Requests { .. } if is_scaled => {
            "the figures are scaled to as many requests as before".into()
        }
        Scaling::Requests { .. } => return None,
        Scaling::None if comparison.meta().mode.is_of_memory() || is_explained => return None,
        Scaling::None if ratio.max(ratio.recip()) <= NOTABLE_LENGTH_RATIO => return None,
        Scaling::None => format!(
            "the second is {ratio:.2} times as long. \
             If the work wasn't the same, --normalize compares rates"
        ),
    };
    Some(Fact::new(
        "normalized",
        comparison.scaling != Scaling::None,
        "Lengths",
        text,
    ))
}
