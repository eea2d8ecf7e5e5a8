//! Collapsed stacks: a line for each, with its frames from the root, a space and its weight.

use super::import::{scale_caveat, whole_scale};
use super::reading::{self, ReadError, is_unknown};
use super::writing::thread_heading;
use crate::analysis::CallTree;
use crate::memory::{self, Grow};
use crate::profile::{Counts, Meta, Profile, Sample, Thread};
use crate::report::printable;
use crate::stack_table::{Frame, Func, Interner};
use crate::{MILLISECOND, Nanos};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let (mut tree, mut weights) = (CallTree::default(), BTreeMap::<u32, u64>::new());
    let mut inserter = tree.inserter(profile, false);
    for thread in &profile.threads {
        let root = thread_heading(profile, thread).map(|name| inserter.heading(None, &name));

        for sample in thread.samples.iter().filter(|sample| sample.weight > 0) {
            memory::check();
            *weights
                .entry(inserter.insert(root, sample.stack, sample.state))
                .or_default() += sample.weight;
        }
    }
    // The format has no escapes, so a semicolon in a name becomes one of full width.
    let name = |name: &str| {
        printable(if name.trim().is_empty() {
            "(unnamed)"
        } else {
            name
        })
        .replace(';', "；")
    };
    let names = memory::collect(tree.places.iter().map(|place| name(&place.name)));
    for (node, weight) in weights {
        let path = memory::collect(tree.path(node));
        for (index, &place) in path.iter().enumerate().rev() {
            out.write_all(names[place as usize].as_bytes())?;
            out.write_all(if index > 0 { b";" } else { b" " })?;
        }
        writeln!(out, "{weight}")?;
    }
    Ok(())
}

/// The format has no unit, so the weights are plain samples.
pub fn read(text: &str) -> Result<Profile, ReadError> {
    let (mut stacks, mut frames) = (Interner::default(), FxHashMap::default());
    let (mut thread, mut fractions) = (Thread::only("all threads"), Vec::new());
    let mut lines = (1..)
        .zip(
            text.lines()
                .flat_map(|line| line.split('\r'))
                .map(str::trim),
        )
        .filter(|(_, line)| !line.is_empty() && !line.starts_with("# "))
        .peekable();
    let has_two_counts = |line| split_line(line).and_then(|it| split_line(it.0)).is_some();
    if let Some((number, _)) = lines.clone().next()
        && lines.clone().all(|(_, line)| has_two_counts(line))
    {
        return Err(ReadError::Foreign(format!(
            "line {number} has two counts, like every other, or every name ends in a number: \
             if it is a comparison, give `diff` the two files that it was made from"
        )));
    }
    while let Some((number, line)) = lines.next() {
        let Some((names, count)) = split_line(line) else {
            let fault = format!("line {number} doesn't end in a count");
            return Err(match thread.samples.is_empty() {
                true => ReadError::Foreign(format!(
                    "it isn't JSON, pprof or a StackProf dump, and {fault}, as collapsed stacks do"
                )),
                false if lines.peek().is_none() && !text.ends_with(['\n', '\r']) => {
                    ReadError::Truncated
                }
                false => ReadError::Inconsistent(fault),
            });
        };
        let weight = match count {
            Count::Whole(weight) => weight,
            Count::Fraction(count) => {
                memory::push(&mut fractions, (thread.samples.len(), count));
                0
            }
        };
        let stack = names.split(';').fold(None, |parent, name| {
            frames.make_room(1);
            let frame = *frames.entry(name).or_insert_with(|| {
                let (func, line) = parse_frame(name);
                Frame {
                    func: stacks.func_for_name(&func),
                    line,
                }
            });
            Some(stacks.child(parent, frame))
        });
        let time = thread.samples.len() as Nanos * MILLISECOND;
        memory::extend(
            &mut thread.samples,
            stack.map(|stack| Sample::running(time, weight, stack)),
        );
    }
    if thread.samples.is_empty() {
        return Err(ReadError::Empty);
    }
    let scale = whole_scale(fractions.iter().map(|it| it.1));
    (thread.samples.iter_mut()).for_each(|it| it.weight = it.weight.saturating_mul(scale));
    for (index, count) in fractions {
        thread.samples[index].weight = (count * scale as f64).round() as u64;
    }
    let stopped_at = thread.samples.len() as Nanos * MILLISECOND;
    Ok(Profile {
        meta: Meta {
            interval: MILLISECOND,
            period: MILLISECOND,
            stopped_at,
            lacks_times: true,
            caveats: Vec::from_iter(scale_caveat(scale)),
            ..Meta::default()
        },
        counts: Counts::from_weights(thread.samples.iter().map(|it| it.weight)),
        stacks: stacks.table().clone(),
        threads: vec![thread],
        ..Profile::default()
    })
}

enum Count {
    Whole(u64),
    Fraction(f64),
}

fn split_line(line: &str) -> Option<(&str, Count)> {
    let (names, count) = line.rsplit_once([' ', '\t'])?;
    let fraction = || count.parse().ok().filter(|it| (0.0..f64::MAX).contains(it));
    let count = (count.parse().ok().map(Count::Whole)).or_else(|| fraction().map(Count::Fraction));
    Some((names.trim_end(), count?))
}

/// Knows `name - file:line`, as rbspy writes a frame, and `name (file:line)`, as py-spy does.
fn parse_frame(text: &str) -> (Func, i32) {
    let dashed = text.rsplit_once(" - ");
    let bracketed = text.strip_suffix(')').and_then(|it| it.rsplit_once(" ("));
    let mut forms = dashed.into_iter().chain(bracketed);
    let placed = forms.find_map(|(name, place)| {
        let numbered = place.rsplit_once(':');
        let numbered = numbered.and_then(|(path, line)| Some((name, path, line.parse().ok()?)));
        let is_path = is_unknown(place) || place.ends_with(".rb");
        numbered.or(is_path.then_some((name, place, 0)))
    });
    let (name, path, line) = placed.unwrap_or((text, "", 0));
    (reading::func(name, path, 0), line)
}
