//! Reads our own files without loss, and Vernier's.

mod column;
mod document;
mod events;
mod list;
mod markers;
mod skeleton;
mod stacks;
mod vernier;

use super::category::Category;
use super::{FORMAT_VERSION, exact, schema};
use crate::Nanos;
use crate::format::ReadError;
use crate::memory;
use crate::profile::{
    Annotations, Counter, Counts, Datum, DropReason, LabelSets, Meta, Mode, Profile,
};
use crate::stack_table::Interner;
use document::{Document, OwnHeader};
use list::List;
use serde_json::error::Category as ErrorKind;

pub fn read(text: &str) -> Result<(Profile, Annotations), ReadError> {
    // The fast path can fail on a valid file with an unexpected layout, so only a full parse
    // reports errors.
    if let Some(Ok(whole)) = skeleton::Skeleton::of(text).parse().map(convert) {
        return Ok(whole);
    }
    convert(serde_json::from_str(text).map_err(|error| classify_error(text, error))?)
}

fn convert(document: Document) -> Result<(Profile, Annotations), ReadError> {
    let Document {
        meta: mut header,
        counters,
        threads,
        shared,
        nodes,
    } = document;
    let foreign = |what: &str| Err(ReadError::Foreign(what.into()));
    let own = header.vernier_rs.take();
    let entries = match threads {
        _ if own
            .as_ref()
            .is_some_and(|own| own.format_version > FORMAT_VERSION) =>
        {
            return Err(ReadError::Newer {
                version: own.map_or(0, |own| own.format_version),
            });
        }
        None if nodes.is_some() => {
            return foreign("it is a cpuprofile, which is written but not read");
        }
        None => return foreign("it is JSON, but has no threads"),
        Some(entries)
            if shared.is_some() || entries.iter().any(|entry| entry.string_array.is_none()) =>
        {
            return foreign(
                "its threads have no tables of their own, as vernier_rs and Vernier write them",
            );
        }
        Some(entries) if entries.is_empty() => {
            return Err(ReadError::Inconsistent("it has no threads".into()));
        }
        Some(entries) => entries,
    };

    let categories = header.categories.iter();
    let states = memory::collect(categories.map(|category| Category::state_for(&category.name)));
    let origin = own.as_ref().map_or(0, |own| own.started_at);
    let (mut profile, mut interner) = (Profile::default(), Interner::default());
    let mut sets = LabelSets::default();
    let listed = own.iter().flat_map(|own| own.labels.iter());
    let labels = memory::collect(listed.map(|set| sets.id(set.clone())));
    profile.labels = sets.into();
    for (index, entry) in entries.0.into_iter().enumerate() {
        let in_thread = |error| match error {
            ReadError::Inconsistent(what) => {
                ReadError::Inconsistent(format!("in thread {index}, {what}"))
            }
            other => other,
        };
        let stacks = stacks::intern(&entry, &states, &mut interner).map_err(in_thread)?;
        if entry.samples.weight_type == "bytes" {
            profile.meta.mode = Mode::Retained;
        }
        let thread = events::thread(entry, &stacks, &labels, origin, &mut interner);
        memory::push(&mut profile.threads, thread.map_err(in_thread)?);
    }
    profile.stacks = interner.table().clone();
    profile.meta.counters = memory::collect(counters.0.into_iter().map(counter));

    let annotations = match own {
        Some(own) => describe(&mut profile, own)?,
        None => vernier::describe(&mut profile, &header),
    };
    let is_ours = |schema: &Datum| {
        schema
            .get("name")
            .and_then(Datum::as_str)
            .is_some_and(schema::is_built_in)
    };
    profile.meta.marker_schemas = header.marker_schema.0;
    profile
        .meta
        .marker_schemas
        .retain(|schema| !is_ours(schema));
    Ok((profile, annotations))
}

/// A file of a later format version may fail to parse, and is then reported as too new.
fn classify_error(text: &str, error: serde_json::Error) -> ReadError {
    let version = text.split_once("\"formatVersion\":").and_then(|(_, rest)| {
        rest.trim_start()
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse::<u64>()
            .ok()
    });
    // serde_json reports a number that was cut off as a syntax error, and not as the end of the
    // input.
    let is_at_end = (error.line(), error.column())
        >= (
            text.lines().count(),
            text.lines().last().map_or(0, str::len),
        );
    match (error.classify(), version) {
        (ErrorKind::Eof, _) => ReadError::Truncated,
        (ErrorKind::Syntax, _) if is_at_end && !text.ends_with('}') => ReadError::Truncated,
        (_, Some(version)) if version > FORMAT_VERSION => ReadError::Newer { version },
        (_, Some(_)) => ReadError::Inconsistent(short_message(&error)),
        (_, None) => ReadError::Foreign(format!(
            "its JSON is not that of vernier_rs or Vernier: {}",
            short_message(&error)
        )),
    }
}

/// The message quotes the value at fault, which may be of any length.
fn short_message(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if message.len() <= 200 {
        return message;
    }
    format!(
        "a value of the wrong type at line {} column {}",
        error.line(),
        error.column()
    )
}

fn describe(profile: &mut Profile, own: OwnHeader) -> Result<Annotations, ReadError> {
    let OwnHeader {
        mode,
        interval,
        period,
        pid,
        started_at,
        unix_started_at,
        lacks_times,
        has_every_thread,
        has_bursts,
        memory,
        vm,
        roots,
        caveats,
        ..
    } = own;
    if interval == 0 {
        return Err(ReadError::Inconsistent("its interval is zero".into()));
    }
    profile.meta = Meta {
        mode,
        interval,
        period,
        pid,
        started_at,
        stopped_at: started_at.saturating_add(own.duration),
        unix_started_at,
        lacks_times,
        has_every_thread,
        has_bursts,
        memory,
        vm,
        roots,
        caveats: caveats.0,
        ..std::mem::take(&mut profile.meta)
    };
    profile.counts = Counts {
        collected: own.collected_samples,
        ..Counts::default()
    };
    for reason in DropReason::ALL {
        profile.counts.drop(
            reason,
            own.dropped_samples.get(reason.name()).copied().unwrap_or(0),
        );
    }
    Ok(Annotations {
        metadata: exact::decode(&own.metadata),
        options: exact::decode(&own.options),
    })
}

fn counter(mut track: Datum) -> Counter {
    let pid = track.get("pid").map_or(0, id_in) as u32;
    track.remove("pid");
    track.remove("mainThreadIndex");
    Counter { pid, track }
}

/// A process's or thread's id is a number or a string.
fn id_in(datum: &Datum) -> u64 {
    datum
        .as_u64()
        .or_else(|| datum.as_str()?.parse().ok())
        .unwrap_or(0)
}

fn nanoseconds(origin: Nanos, milliseconds: f64) -> Nanos {
    origin.saturating_add_signed((milliseconds * 1e6).round() as i64)
}

/// Refuses a table whose columns differ in length.
fn check_lengths(table: &str, rows: usize, columns: &[Option<usize>]) -> Result<(), ReadError> {
    match columns.iter().flatten().find(|&&length| length != rows) {
        Some(length) => Err(ReadError::Inconsistent(format!(
            "{table} has columns of {rows} and {length} rows"
        ))),
        None => Ok(()),
    }
}

fn length<T>(column: &Option<List<T>>) -> Option<usize> {
    column.as_deref().map(<[T]>::len)
}
