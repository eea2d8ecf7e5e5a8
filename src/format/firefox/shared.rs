//! What the shared layout's later version of the format asks of schemas and counters.

use super::schema;
use crate::memory;
use crate::profile::{Datum, Profile};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The format of a marker's field whose values are indexes of strings.
pub const UNIQUE_STRING: &str = "unique-string";
/// The key that says how to draw a counter.
pub const DISPLAY: &str = "display";

/// For each type of marker, the fields that have the format [`UNIQUE_STRING`].
pub type TextFields = BTreeMap<String, BTreeSet<String>>;

/// Gives each schema its `fields`. The viewer no longer reads `data`, which stays for our reader.
pub fn restate_schemas(profile: &Profile, schemas: &mut [Value]) -> TextFields {
    let (types, mut text_fields) = (schema::user_types(profile), TextFields::new());
    for schema in schemas.iter_mut().filter(|schema| schema.is_object()) {
        let name = schema["name"].as_str().unwrap_or_default().to_owned();
        let listed = schema["data"].as_array().into_iter().flatten();
        let keyed = listed.filter(|field| field["key"].is_string());
        let mut fields = memory::collect(keyed.cloned());
        let keys = types.get(&*name).filter(|_| !schema::is_built_in(&name));
        for field in &mut fields {
            memory::check();
            let key = field["key"].as_str().unwrap_or_default();
            let is_text = key != "type" && keys.is_some_and(|keys| keys.get(key) == Some(&true));
            if is_text && field["format"] == "string" {
                let of_type = text_fields.entry(name.clone()).or_default();
                of_type.insert(key.into());
                field["format"] = UNIQUE_STRING.into();
            } else if field["format"] == UNIQUE_STRING {
                field["format"] = "string".into();
            }
        }
        if schema::is_built_in(&name) {
            schema["description"] = schema["data"][0]["value"].clone();
        }
        schema["fields"] = Value::Array(fields);
    }
    text_fields
}

/// The fields of a file's schemas that refer to its strings.
pub fn text_fields_in(schemas: &[Datum]) -> TextFields {
    let mut text_fields = TextFields::new();
    let text = |datum: &Datum, key| Some(datum.get(key)?.as_str()?.to_owned());
    for schema in schemas {
        for field in schema.list("fields") {
            memory::check();
            if text(field, "format").as_deref() == Some(UNIQUE_STRING)
                && let Some((name, key)) = text(schema, "name").zip(text(field, "key"))
            {
                text_fields.entry(name).or_default().insert(key);
            }
        }
    }
    text_fields
}

/// Replaces the values of a payload's text fields with what `replace` makes of them.
pub fn replace_texts(
    data: &mut Datum,
    text_fields: &TextFields,
    mut replace: impl FnMut(&Datum) -> Option<Datum>,
) {
    let kind = data.get("type").and_then(Datum::as_str);
    if let Some(keys) = kind.and_then(|kind| text_fields.get(kind))
        && let Datum::Map(entries) = data
    {
        for (key, value) in entries {
            if keys.contains(&*key.to_text())
                && let Some(new) = replace(value)
            {
                *value = new;
            }
        }
    }
}

pub fn add_display(track: &mut Datum) {
    let label = track.get("name").map_or("".into(), Datum::to_text);
    let (graph, source, unit) = match track.get("category").and_then(Datum::as_str) {
        Some("Memory") => ("line-accumulated", "accumulated", "bytes"),
        _ => ("line-rate", "count", "number"),
    };
    let display = json!({
        "graphType": graph, "unit": unit, "label": label, "color": "orange",
        "markerSchemaLocation": null, "sortWeight": 20,
        "tooltipRows": [
            { "type": "value", "source": source, "format": { "unit": unit }, "label": label },
        ],
    });
    track.set(DISPLAY, serde_json::from_value(display).unwrap_or_default());
}
