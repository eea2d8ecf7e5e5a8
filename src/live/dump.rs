//! Every thread of a process, with what it does and what is in its way.

use super::threads::{Stacks, Threads};
use super::{Answer, describe, processes};
use crate::analysis::{Place, Unit};
use crate::profile::Origin;
use crate::remote::{ThreadDump, ThreadStatus};
use crate::report::cell::counted;
use crate::report::terminal::{BOLD, DIM, Terminal, push_line, wrap};
use crate::report::{Cell, Fact, Line, Report, json, printable};
use crate::sort;
use serde_json::{Value, json};

/// How many of the innermost frames are shown even if they are a library's.
const INNERMOST: usize = 8;
/// A shorter run of frames isn't folded.
const LEAST_FOLDED: usize = 3;
/// The most frames in one round of a recursion that is folded.
const LONGEST_ROUND: usize = 8;
/// How many of a group's threads, or of a fold's libraries, are named.
const NAMED: usize = 4;

/// With `is_full`, no frame is folded and no thread shares its lines with another.
pub fn render(answer: &Answer, terminal: Terminal, is_full: bool) -> String {
    let stacks = Stacks::of(answer);
    let threads = Threads::new(&answer.dump, &stacks);
    let mut facts = vec![Fact::new("", (), "Process", describe(&answer.process))];
    facts.extend(alarms(&threads));
    facts.push(Fact::new("", (), "Note", answer.dump.notes.join("; ")));
    let mut out = terminal.render(&Report::new(Unit::Seconds, facts, Vec::new()));

    for group in groups(&threads, is_full) {
        let (first, thread) = (group[0], &answer.dump.threads[group[0]]);
        push_line(&mut out, "");
        let heading = format!("{}: {}", members(&threads, &group), threads.activity(first));
        for line in wrap(&printable(&heading), terminal.room(0)) {
            push_line(&mut out, &terminal.paint(&line, BOLD));
        }
        for line in context(thread).flat_map(|text| wrap(&printable(&text), terminal.room(2))) {
            push_line(&mut out, &format!("  {line}"));
        }
        let frames = threads.frames(first);
        let mut rows = match is_full {
            true => frames.into_iter().map(Row::Frame).collect(),
            false => fold(&frames),
        };
        rows.extend(
            (thread.is_truncated).then(|| Row::Fold("and more, which weren't read".into())),
        );
        for row in rows {
            let line = match row {
                Row::Frame(place) => {
                    terminal.subject(&Line::about(place), "", terminal.room(4), false)
                }
                Row::Fold(text) => terminal.paint(&printable(&format!("… {text}")), DIM),
            };
            push_line(&mut out, &format!("    {line}"));
        }
    }
    out
}

/// Why the process can't go on, if it can't.
pub(super) fn alarms(threads: &Threads) -> Vec<Fact> {
    let at = |index| {
        let place = threads.line(index).map(|place| place.location());
        place.map_or(String::new(), |place| format!(" at {place}"))
    };
    let mut facts = Vec::new();
    let has_gvl = |thread: &ThreadDump| thread.status <= ThreadStatus::Running;
    let holder = threads.dump.threads.iter().position(has_gvl);
    if let Some((holder, time)) = holder.zip(threads.dump.stuck_for) {
        let thread = &threads.dump.threads[holder];
        let inside = match (thread.status, threads.frames(holder).first()) {
            (ThreadStatus::Running, Some(frame)) => &frame.name.clone(),
            (ThreadStatus::Running, None) => "C code",
            _ => "GC",
        };
        let text = format!(
            "{} has had the GVL for at least {}, in {inside}{}, and no other thread can run",
            threads.name(holder),
            Cell::time(thread.seconds.unwrap_or(time)),
            at(holder),
        );
        facts.push(Fact::new("", (), "Stuck", text));
    }
    for ring in &threads.deadlocks {
        let parties = ring.iter().map(|&it| threads.name(it) + &at(it));
        let text = match Vec::from_iter(parties).as_slice() {
            [only] => format!("{only} waits for itself"),
            all => format!("{} wait for each other", all.join(" and ")),
        };
        facts.push(Fact::new("", (), "Deadlock", text));
    }
    facts
}

/// Threads that do the same thing in the same place, and for the same request, are one group.
fn groups(threads: &Threads, is_full: bool) -> Vec<Vec<usize>> {
    let key = |index: usize| {
        let thread = &threads.dump.threads[index];
        let work = (&thread.labels, &thread.request);
        (&thread.stack, thread.status, &thread.awaits, work)
    };
    let mut groups = Vec::<Vec<usize>>::new();
    for index in threads.in_order() {
        match (groups.iter_mut()).find(|group| !is_full && key(group[0]) == key(index)) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    // A group's heading has its first thread's time, which must hold for them all.
    let time = |index: usize| threads.dump.threads[index].seconds.unwrap_or(0.0);
    for group in &mut groups {
        sort::by(group, |&a, &b| time(a).total_cmp(&time(b)));
    }
    groups
}

fn members(threads: &Threads, group: &[usize]) -> String {
    let Some(more @ 2..) = group.len().checked_sub(NAMED) else {
        return threads.names(group);
    };
    let named = group[..NAMED].iter().map(|&index| threads.name(index));
    format!("{} and {more} more", Vec::from_iter(named).join(", "))
}

/// Lines for the thread's request and its labels.
fn context(thread: &ThreadDump) -> impl Iterator<Item = String> {
    let request = thread.request.as_ref().map(|request| {
        let id = request.id.as_ref().map(|id| format!(", id {id}"));
        let time = request
            .seconds
            .map(|it| format!(", {} so far", Cell::time(it)));
        let [id, time] = [id, time].map(Option::unwrap_or_default);
        format!("in {}{id}{time}", request.name)
    });
    let labels = thread.labels.iter();
    let labels = Vec::from_iter(labels.map(|(name, value)| format!("{name}={value}")));
    (request.into_iter()).chain((!labels.is_empty()).then(|| labels.join(" ")))
}

enum Row {
    Frame(Place),
    Fold(String),
}

/// Keeps the innermost frames and the application's, and one round of a recursion.
fn fold(frames: &[Place]) -> Vec<Row> {
    let (mut rows, mut rest) = (Vec::new(), frames);
    while let Some(first) = rest.first() {
        let library = rest.iter().take_while(|it| it.origin != Origin::App);
        let count = library.count();
        if rows.len() >= INNERMOST && count >= LEAST_FOLDED {
            rows.push(Row::Fold(libraries(&rest[..count])));
            rest = &rest[count..];
        } else if let Some((length, rounds)) = recursion(rest) {
            rows.extend(rest[..length].iter().cloned().map(Row::Frame));
            let what = counted(length as u64, "frame", "frames");
            let times = counted(rounds as u64 - 1, "more time", "more times");
            rows.push(Row::Fold(format!("the last {what}, {times}")));
            rest = &rest[length * rounds..];
        } else {
            rows.push(Row::Frame(first.clone()));
            rest = &rest[1..];
        }
    }
    rows
}

/// If the frames begin with several rounds of the same ones: how many frames, and how many rounds.
fn recursion(frames: &[Place]) -> Option<(usize, usize)> {
    (1..=LONGEST_ROUND.min(frames.len())).find_map(|length| {
        let rounds = frames.chunks(length);
        let rounds = rounds
            .take_while(|round| *round == &frames[..length])
            .count();
        (rounds > LEAST_FOLDED).then_some((length, rounds))
    })
}

fn libraries(frames: &[Place]) -> String {
    let mut names = Vec::new();
    for name in frames.iter().filter_map(Place::library) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    if names.len() > NAMED {
        names.splice(NAMED.., ["…"]);
    }
    let count = counted(frames.len() as u64, "frame", "frames");
    match names.is_empty() {
        true => format!("{count} of Ruby's"),
        false => format!("{count} of {}", names.join(", ")),
    }
}

/// The first process, with the others as its `children`.
pub fn render_json(answers: &[Answer]) -> String {
    let mut all = answers.iter().map(process_json);
    let mut first = all.next().unwrap_or_default();
    first["children"] = all.collect();
    json::text(&first)
}

fn process_json(answer: &Answer) -> Value {
    let stacks = Stacks::of(answer);
    let threads = Threads::new(&answer.dump, &stacks);
    let order = threads.in_order();
    let names = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|&it| threads.name(it)));
    let frame = |place: Place| {
        let file = Some(place.file).filter(|file| !file.is_empty());
        json!({ "name": place.name, "file": file, "line": (place.line != 0).then_some(place.line) })
    };
    let row = |&index: &usize| {
        let thread = &answer.dump.threads[index];
        json!({
            "name": threads.name(index),
            "native_id": thread.native_id,
            "main": thread.is_main,
            "state": thread.status,
            "seconds": thread.seconds,
            "wait": threads.wait(index).map(|kind| kind.name()),
            "holders": names(&threads.holders(index)),
            "request": thread.request,
            "labels": thread.labels,
            "stack": Vec::from_iter(threads.frames(index).into_iter().map(frame)),
            "truncated": thread.is_truncated,
        })
    };
    let mut value = processes::to_json(&answer.process);
    value["threads"] = order.iter().map(row).collect();
    value["deadlocks"] = threads.deadlocks.iter().map(|ring| names(ring)).collect();
    value["stuck"] = answer.dump.stuck_for.is_some().into();
    value["notes"] = json!(answer.dump.notes);
    value
}
