//! Reads our own files without loss, and those of Vernier, samply and the viewer itself.

mod column;
mod document;
mod events;
mod fields;
mod foreign;
mod markers;
mod saved;
mod skeleton;
mod stacks;

use super::category::Category;
use super::layout::{COUNTER_PROCESS, FORMAT_VERSION};
use super::shared::{DISPLAY, TextFields, text_fields_in};
use super::{exact, request_index, schema};
use crate::format::json;
use crate::format::outline::Outline;
use crate::format::reading::ReadError;
use crate::format::unread::OLD_FIREFOX;
use crate::memory;
use crate::profile::{
    Annotations, Counter, Counts, Datum, DropReason, LabelSets, Meta, Mode, Profile,
};
use crate::stack_table::Interner;
use document::{Document, Header, Opening, OwnHeader};
use serde::Deserialize;
use stacks::Tables;
use std::io::Read;
use std::sync::atomic::AtomicUsize;

pub fn read(text: &str) -> Result<(Profile, Annotations), ReadError> {
    // The fast path can fail on a valid file with an unexpected layout, so only a full parse
    // reports errors.
    if let Some(Ok(whole)) = skeleton::Skeleton::of(text).parse().map(convert) {
        return Ok(whole);
    }
    convert(serde_json::from_str(text).map_err(|error| classify_error(text, error))?)
}

/// Reads no further than the end of the header. None if only the rest can tell.
pub fn outline(mut text: impl Read, request: Option<&str>) -> Option<Outline> {
    let mut opening = [0; json::FIREFOX_OPENING.len()];
    text.read_exact(&mut opening).ok()?;
    (opening == json::FIREFOX_OPENING.as_bytes()).then_some(())?;
    let header = Header::deserialize(&mut serde_json::Deserializer::from_reader(text)).ok()?;
    let own = header.vernier_rs.as_ref()?;
    let is_as_written =
        own.format_version <= FORMAT_VERSION && saved::stretch_kept(&header, own).is_none();
    is_as_written.then(|| Outline {
        mode: own.mode,
        interval: own.interval,
        span: own.unix_started_at..=own.unix_started_at.saturating_add(own.duration),
        pid: own.pid,
        release: Outline::release_in(&exact::decode(&own.options)),
        app: own.roots.app.clone(),
        is_ours: true,
        lacks_request: (own.request_index.as_ref().zip(request))
            .is_some_and(|(index, id)| request_index::rules_out(index, id)),
    })
}

fn convert(document: Document) -> Result<(Profile, Annotations), ReadError> {
    let Document {
        meta: mut header,
        counters,
        threads,
        shared,
    } = document;
    let (cpu_unit, own) = (header.cpu_unit(), header.vernier_rs.take());
    let entries = match threads {
        _ if own
            .as_ref()
            .is_some_and(|own| own.format_version > FORMAT_VERSION) =>
        {
            return Err(ReadError::Newer {
                version: own.map_or(0, |own| own.format_version),
            });
        }
        None => {
            let what = "it is JSON, but has no threads, nodes, profiles or frames";
            return Err(ReadError::Foreign(what.into()));
        }
        Some(entries)
            if header.is_old_or_raw()
                || (shared.is_none() && entries.iter().any(|it| it.string_array.is_none())) =>
        {
            return Err(OLD_FIREFOX.into());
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
    let is_resaved = own.is_some()
        && shared
            .as_ref()
            .is_some_and(|it| saved::is_by_viewer(&header, it));
    let mut shared = shared.unwrap_or_default();
    if is_resaved {
        saved::drop_stale_paths(&mut shared.func_table);
    }
    let copied = AtomicUsize::new(0);
    let text_fields = match header.preprocessed_profile_version >= saved::FIELDS_FROM {
        true => text_fields_in(&header.marker_schema),
        false => TextFields::new(),
    };
    let kept = own
        .as_ref()
        .and_then(|own| saved::stretch_kept(&header, own));
    let of_all = Tables::of_all(&shared).map(|it| stacks::intern(&it, &states, &mut interner));
    let (of_all, mut has_lost_fields) = (of_all.transpose()?, false);
    for (index, mut entry) in entries.0.into_iter().enumerate() {
        let in_thread = |error| match error {
            ReadError::Inconsistent(what) => {
                ReadError::Inconsistent(format!("in thread {index}, {what}"))
            }
            other => other,
        };
        has_lost_fields |= is_resaved && saved::drop_stale_fields(&mut entry, kept.is_some());
        let own_strings = entry.string_array.take();
        let strings = own_strings.as_ref().unwrap_or(&shared.string_array);
        let stacks = match &of_all {
            Some(stacks) => stacks,
            None => {
                let tables = Tables::of_thread(&entry, strings, &shared);
                &stacks::intern(&tables, &states, &mut interner).map_err(in_thread)?
            }
        };
        if header.is_of_heap(&entry) {
            profile.meta.mode = Mode::Retained;
        }
        let context = fields::Context {
            stacks,
            strings,
            text_fields: &text_fields,
            copied: &copied,
            origin,
            interval: header.stated_interval(),
            cpu_unit,
            may_skip_waits: header.is_from_linux_tool(),
        };
        let thread = events::thread(entry, &context, &labels, &mut interner);
        let (thread, collected) = thread.map_err(in_thread)?;
        profile.counts.collected = profile.counts.collected.saturating_add(collected);
        memory::push(&mut profile.threads, thread);
    }
    profile.stacks = interner.table().clone();
    profile.meta.counters = memory::collect(counters.0.into_iter().map(counter));

    let annotations = match own {
        Some(own) => describe(&mut profile, own)?,
        None => foreign::describe(&mut profile, &header),
    };
    if is_resaved {
        saved::restate(&mut profile, kept, has_lost_fields);
    }
    profile.meta.caveats.extend(saved::version_caveat(&header));
    let is_ours = |schema: &Datum| {
        schema
            .get("name")
            .and_then(Datum::as_str)
            .is_some_and(schema::is_built_in)
    };
    let schemas = header.marker_schema.0.into_iter().filter(|it| !is_ours(it));
    profile.meta.marker_schemas = memory::collect(schemas.map(saved::with_old_keys));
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
    let message = json::short_message(&error);
    let is_old = || serde_json::from_str(text).is_ok_and(|it: Opening| it.meta.is_old_or_raw());
    match version {
        _ if json::is_truncated(text, &error) => ReadError::Truncated,
        Some(version) if version > FORMAT_VERSION => ReadError::Newer { version },
        Some(_) => ReadError::Inconsistent(message),
        None if is_old() => OLD_FIREFOX.into(),
        None => ReadError::Foreign(format!("its JSON is of no known format: {message}")),
    }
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
        workers,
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
        workers,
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
    let id = track.get(COUNTER_PROCESS).and_then(Datum::as_u64);
    let process = fields::process_in(track.get("pid").unwrap_or(&Datum::Nil), id);
    for key in ["pid", "mainThreadIndex", DISPLAY, COUNTER_PROCESS] {
        track.remove(key);
    }
    Counter {
        process,
        track: saved::with_times(track),
    }
}
