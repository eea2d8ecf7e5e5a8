//! Reads one thread's markers.

use super::column::{Column, Cursor};
use super::document::Markers;
use super::fields::Context;
use crate::format::firefox::exact::{self, ExactMarker};
use crate::format::firefox::schema::USER_DATA;
use crate::format::firefox::shared::replace_texts;
use crate::format::reading::{ReadError, row};
use crate::memory::{self, Grow};
use crate::os;
use crate::profile::{Datum, Detail, Marker, Phase, UserMarker};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use serde_json::value::RawValue;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A small file could otherwise refer to one long string until the memory ran out.
const MOST_COPIED: usize = 1 << 30;

/// A marker's cause and detail. Its phase and length are filled in afterwards.
type ParsedPayload = (Option<StackId>, Detail);

/// Most markers have one of a few payloads, and each of those is parsed once.
struct Payloads<'a> {
    rest: Cursor<'a>,
    known: FxHashMap<(u64, &'a [u8]), ParsedPayload>,
}

pub fn read(
    context: &Context,
    table: &Markers,
    exact_markers: &[(usize, ExactMarker<&RawValue>)],
) -> Result<Vec<Marker>, ReadError> {
    let mut names = cursor(table.name, "a name")?;
    let mut starts = cursor(table.start_time, "a start")?;
    let mut ends = cursor(table.end_time, "an end")?;
    let mut phases = cursor(table.phase, "a phase")?;
    let mut payloads = Payloads {
        rest: cursor(table.data, "data")?,
        known: FxHashMap::default(),
    };
    let (mut exact, mut decoded) = (FxHashMap::default(), FxHashMap::default());
    exact.make_room(exact_markers.len());
    exact.extend(exact_markers.iter().map(|(index, marker)| (*index, marker)));

    let mut markers = Vec::new();
    markers.make_room(table.length.min(names.max_rows()));
    os::prefer_huge_pages(markers.spare_capacity_mut());
    while !names.is_done() {
        let (name, phase) = (
            names.required()?,
            *row(&Phase::ALL, phases.required()?, "phase")?,
        );
        let (cause, mut detail) = payloads.next(context, name)?;
        let mut end = ends
            .nanoseconds()?
            .map(|time| context.origin.saturating_add_signed(time));
        let start = starts
            .nanoseconds()?
            .map(|time| context.origin.saturating_add_signed(time));
        let mut start = start.or(end).unwrap_or(context.origin);
        if let Some(marker) = exact.get(&markers.len()) {
            (start, end) = (marker.start, marker.end);
            detail = exact_detail(&mut decoded, context, name, marker.data.get())?;
        }
        match &mut detail {
            Detail::User(user) if user.phase != phase => {
                *user = Arc::new(UserMarker {
                    name: user.name.clone(),
                    phase,
                    data: user.data.checked_clone(),
                });
            }
            Detail::Switching(clocks) => clocks.at = end.unwrap_or(start).saturating_sub(start),
            _ => {}
        }
        memory::push(
            &mut markers,
            Marker {
                start,
                end,
                cause,
                detail,
            },
        );
    }
    [starts, ends, phases, payloads.rest]
        .iter()
        .try_for_each(Cursor::finish)
        .map(|()| markers)
}

/// Markers need every column, so one that is missing has no rows.
fn cursor<'a>(column: Column<'a>, name: &'static str) -> Result<Cursor<'a>, ReadError> {
    Column(column.0.or(Some("[]"))).cursor("markers", name)
}

impl Payloads<'_> {
    fn next(&mut self, context: &Context, name: u64) -> Result<ParsedPayload, ReadError> {
        // Fast path: text that equals a cached payload is a whole JSON value, so its end is known
        // without parsing.
        if let Some(text) = self.rest.up_to_braces()
            && let Some(parsed) = self.known.get(&(name, text))
        {
            let was_whole_row = self.rest.skip_row(text.len());
            if was_whole_row {
                return Ok(parsed.clone());
            }
        }
        let text = self.rest.value()?;
        if let Some(parsed) = self.known.get(&(name, text)) {
            return Ok(parsed.clone());
        }
        if self.known.len() > 1000 {
            self.known.clear();
        }
        let parsed = parse_payload(context, row(context.strings, name, "string")?, text)?;
        self.known.insert((name, text), parsed.clone());
        Ok(parsed)
    }
}

/// Equal exact copies share one payload too.
fn exact_detail<'a>(
    decoded: &mut FxHashMap<(u64, &'a str), Detail>,
    context: &Context,
    name: u64,
    text: &'a str,
) -> Result<Detail, ReadError> {
    decoded.make_room(1);
    Ok(match decoded.entry((name, text)) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(new) => {
            let data = exact::decode(&parse(text.as_bytes())?);
            (new.insert(user(row(context.strings, name, "string")?, data))).clone()
        }
    })
}

fn parse(payload: &[u8]) -> Result<Datum, ReadError> {
    // serde_json unescapes a string in a buffer of its own, which doubles as it grows.
    memory::require(2 * payload.len());
    serde_json::from_slice(payload)
        .map_err(|error| ReadError::Inconsistent(format!("in a marker, {error}")))
}

fn parse_payload(
    context: &Context,
    name: &str,
    payload: &[u8],
) -> Result<ParsedPayload, ReadError> {
    let mut data = parse(payload)?;
    replace_texts(&mut data, context.text_fields, |index| {
        let text = context
            .strings
            .get(usize::try_from(index.as_u64()?).ok()?)?;
        memory::require(text.len());
        (context.copied.fetch_add(text.len(), Relaxed) < MOST_COPIED).then(|| text.clone().into())
    });
    if context.copied.load(Relaxed) >= MOST_COPIED {
        return Err(ReadError::Inconsistent(
            "its markers repeat 1 GiB of text".into(),
        ));
    }
    let cause = data
        .get("cause")
        .and_then(|cause| cause.get("stack")?.as_u64());
    let cause = cause
        .map(|stack| row(context.stacks, stack, "stack"))
        .transpose()?
        .map(|&(stack, _)| stack);
    let detail = Detail::built_in(name, &data).unwrap_or_else(|| {
        data.remove("cause");
        if data.get("type").and_then(Datum::as_str) == Some(USER_DATA) {
            data.remove("type");
        }
        user(name, data)
    });
    Ok((cause, detail))
}

fn user(name: &str, data: Datum) -> Detail {
    Detail::User(Arc::new(UserMarker {
        name: name.into(),
        phase: Phase::Interval,
        data,
    }))
}
