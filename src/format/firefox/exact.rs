//! A second copy of the user's data that plain JSON would change: symbols, string keys, odd
//! numbers.

use super::schema::USER_DATA;
use crate::Nanos;
use crate::memory;
use crate::profile::{Datum, Detail, Marker};
use serde::{Deserialize, Serialize};

/// Milliseconds in a float are exact to the nanosecond for this long.
const EXACT_SPAN: Nanos = 1 << 50;

/// A reader leaves the data as text, since most markers repeat another's.
#[derive(Serialize, Deserialize)]
pub struct ExactMarker<D = Datum> {
    pub data: D,
    pub end: Option<Nanos>,
    pub start: Nanos,
}

/// None if the marker reads back the same from the format's own columns.
pub fn marker(marker: &Marker, origin: Nanos) -> Option<ExactMarker> {
    let Detail::User(user) = &marker.detail else {
        return None;
    };
    let has_plain_type = match user.data.get("type") {
        Some(kind) => kind.as_str().is_some_and(|kind| kind != USER_DATA),
        None => matches!(user.data, Datum::Nil | Datum::Map(_)),
    };
    let round_trips = has_plain_type
        && is_plain(&user.data)
        && user.data.get("cause").is_none()
        && Detail::built_in(&user.name, &user.data).is_none()
        && marker.end == marker.shown_end()
        && marker
            .end
            .into_iter()
            .chain([marker.start])
            .all(|time| time.abs_diff(origin) < EXACT_SPAN);
    (!round_trips).then(|| ExactMarker {
        start: marker.start,
        end: marker.end,
        data: encode(&user.data),
    })
}

fn is_plain(datum: &Datum) -> bool {
    match datum {
        Datum::Integer(number) => Datum::JSON_INTEGERS.contains(number),
        Datum::Float(number) => number.is_finite(),
        Datum::Symbol(_) => false,
        Datum::List(items) => items.iter().all(is_plain),
        Datum::Map(entries) => entries
            .iter()
            .all(|(key, value)| matches!(key, Datum::Symbol(_)) && is_plain(value)),
        Datum::Nil | Datum::Bool(_) | Datum::Text(_) => true,
    }
}

/// Wraps each value that JSON would change in a map of one entry, such as `{"symbol": "a"}`. A real
/// map becomes `{"map": [key, value, ...]}`.
pub fn encode(datum: &Datum) -> Datum {
    let tagged = |tag, value| Datum::fields([(tag, value)]);
    match datum {
        Datum::List(items) => Datum::List(memory::collect(items.iter().map(encode))),
        Datum::Map(entries) => {
            let in_turn = entries
                .iter()
                .flat_map(|(key, value)| [encode(key), encode(value)]);
            tagged("map", Datum::List(memory::collect(in_turn)))
        }
        _ if is_plain(datum) => datum.checked_clone(),
        Datum::Integer(number) => tagged("integer", number.to_string().into()),
        Datum::Float(number) => tagged("float", number.to_string().into()),
        _ => tagged("symbol", datum.to_text().into_owned().into()),
    }
}

pub fn decode(datum: &Datum) -> Datum {
    let text = |tag| datum.get(tag).and_then(Datum::as_str);
    match datum {
        Datum::List(items) => Datum::List(memory::collect(items.iter().map(decode))),
        Datum::Map(_) => None
            .or_else(|| Some(Datum::Symbol(text("symbol")?.to_owned().into())))
            .or_else(|| Some(Datum::Integer(text("integer")?.parse().ok()?)))
            .or_else(|| Some(Datum::Float(text("float")?.parse().ok()?)))
            .unwrap_or_else(|| {
                let pairs = datum.list("map").as_chunks().0.iter();
                Datum::Map(memory::collect(
                    pairs.map(|[key, value]| (decode(key), decode(value))),
                ))
            }),
        _ => datum.checked_clone(),
    }
}
