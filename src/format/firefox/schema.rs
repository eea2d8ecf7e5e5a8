//! Tells the viewer where to draw each type of marker, and which fields to show.

use crate::memory;
use crate::profile::{Datum, Detail, Profile};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The type given to a user's data that has none.
pub const USER_DATA: &str = "USER_DATA";

const CHART: &[&str] = &["marker-chart"];
const TABLE: &[&str] = &["marker-chart", "marker-table"];
const OVERVIEW: &[&str] = &["marker-chart", "marker-table", "timeline-overview"];

/// A field's key and format.
type Field = (&'static str, &'static str);

/// Each type's name, where it is drawn, what it means, and its fields.
const BUILT_IN: &[(&str, &[&str], &str, &[Field])] = &[
    ("GVL_THREAD_STARTED", TABLE, "The thread was created", &[]),
    ("GVL_THREAD_EXITED", TABLE, "The thread ended", &[]),
    ("THREAD_RUNNING", CHART, "The thread holds the GVL", &[]),
    (
        "THREAD_SUSPENDED",
        CHART,
        "The thread let go of the GVL: sleep, IO, a lock, or C code",
        &[],
    ),
    (
        "THREAD_STALLED",
        CHART,
        "The thread could run, but another holds the GVL",
        &[],
    ),
    (
        "THREAD_SWITCHING",
        CHART,
        "States shorter than the interval, merged. The totals are exact",
        &[
            ("running", "nanoseconds"),
            ("suspended", "nanoseconds"),
            ("stalled", "nanoseconds"),
            ("switches", "integer"),
        ],
    ),
    ("GC_START", TABLE, "A collection began", &[]),
    ("GC_END_MARK", TABLE, "Marking ended", &[]),
    ("GC_END_SWEEP", TABLE, "Sweeping ended", &[]),
    (
        "GC_PAUSE",
        OVERVIEW,
        "This thread ran the garbage collector, and no Ruby code could run",
        &[
            ("gc_by", "string"),
            ("major_by", "string"),
            ("state", "string"),
        ],
    ),
    (
        "FIBER_SWITCH",
        TABLE,
        "Another fiber took over",
        &[("fiber_id", "integer")],
    ),
    (
        "FIBER_RUNNING",
        CHART,
        "The thread's current fiber",
        &[("fiber_id", "integer")],
    ),
    (
        "FIBERS_ALTERNATING",
        CHART,
        "Fiber switches too frequent to show one by one",
        &[("switches", "integer")],
    ),
];

/// Our schemas, the hooks', and one inferred for each other type of the user's, since the viewer
/// shows only the fields that a schema lists.
pub fn list(profile: &Profile) -> Vec<Value> {
    let mut schemas: Vec<Value> = BUILT_IN.iter().map(built_in).collect();
    for schema in &profile.meta.marker_schemas {
        memory::require(schema.json_memory());
        let value = json!(schema);
        memory::push(&mut schemas, value);
    }
    let mut undescribed = user_types(profile);
    for name in schemas.iter().filter_map(|schema| schema["name"].as_str()) {
        undescribed.remove(name);
    }
    memory::extend(
        &mut schemas,
        undescribed.iter().map(|(name, keys)| inferred(name, keys)),
    );
    schemas
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.iter().any(|&(known, ..)| known == name)
}

/// A user's data as the viewer wants it: a map with a type, or nothing.
pub fn typed(data: Datum) -> Datum {
    let mut data = match data {
        Datum::Nil => return data,
        Datum::Map(_) => data,
        _ => Datum::fields([("value", data)]),
    };
    if type_of(&data) == USER_DATA {
        data.set("type", Datum::symbol(USER_DATA));
    }
    data
}

fn type_of(data: &Datum) -> &str {
    data.get("type")
        .and_then(Datum::as_str)
        .unwrap_or(USER_DATA)
}

/// A type's keys, and for each whether all of its values are text.
type Keys<'a> = BTreeMap<Cow<'a, str>, bool>;

pub fn user_types(profile: &Profile) -> BTreeMap<&str, Keys<'_>> {
    let mut types = BTreeMap::<_, Keys>::new();
    for marker in profile.threads.iter().flat_map(|thread| &thread.markers) {
        let Detail::User(user) = &marker.detail else {
            continue;
        };
        memory::check();
        let keys = types.entry(type_of(&user.data)).or_default();
        match &user.data {
            Datum::Nil => {}
            Datum::Map(entries) => {
                for (key, value) in entries {
                    memory::check();
                    *keys.entry(key.to_text()).or_insert(true) &= value.as_str().is_some();
                }
            }
            _ => _ = keys.insert("value".into(), false),
        }
    }
    types
}

fn built_in(&(name, display, description, fields): &(&str, &[&str], &str, &[Field])) -> Value {
    let mut data = vec![json!({ "label": "Description", "value": description })];
    data.extend(fields.iter().map(|&(key, format)| field(key, format)));
    json!({ "name": name, "display": display, "data": data })
}

fn inferred(name: &str, keys: &Keys) -> Value {
    let shown = keys
        .keys()
        .filter(|&key| !["type", "cause"].contains(&&**key));
    let mut schema = json!({ "name": name, "display": TABLE });
    schema["data"] = Value::Array(memory::collect(shown.map(|key| field(key, "string"))));
    if keys.contains_key("name") {
        schema["chartLabel"] = "{marker.data.name}".into();
        schema["tableLabel"] = "{marker.data.name}".into();
    }
    schema
}

fn field(key: &str, format: &str) -> Value {
    json!({ "key": key, "label": key, "format": format, "searchable": format == "string" })
}
