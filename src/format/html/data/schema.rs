//! The tables, states, units and thresholds that the page's script shares with the other reports.

use super::markers::KINDS;
use super::samples::OBJECT_PARTS;
use super::tree::ORIGINS;
use crate::analysis::{Grouping, Scope, Selection, Unit};
use crate::profile::State;
use crate::report::activity::{self, ACTIVITIES, Activity};
use crate::report::views::{requests, waits};
use crate::report::{Scale, blame, cell, memory, queries, ranking, stuck, summary};
use serde_json::{Map, Value, json};

/// A comparison's amounts are stored as whole numbers, times this.
pub const COMPARISON_PARTS: f64 = 1e6;

/// The page's menu of states, each under its name in `--state`.
pub const SCOPES: [(&str, Scope); 8] = [
    ("active", Scope::Active),
    ("cpu", Scope::Cpu),
    ("gc", Scope::Gc),
    ("native", Scope::Native),
    ("gvl", Scope::Gvl),
    ("blocked", Scope::Blocked),
    ("idle", Scope::Idle),
    ("all", Scope::All),
];

/// Each state that a sample can have, and whether the sample is idle.
const STATES: [(State, bool); 6] = [
    (State::Running, false),
    (State::Gc, false),
    (State::Native, false),
    (State::GvlWait, false),
    (State::Blocked, false),
    (State::Blocked, true),
];

/// `script/data.js` has the type. `objects` decides the titles of the tables of objects.
pub fn describe(objects: &Selection) -> Value {
    let scopes = SCOPES.map(|(key, scope)| {
        let states = STATES.iter().filter(|it| scope.has(it.0, it.1));
        let activities = Vec::from_iter(states.map(|it| Activity::of(it.0, it.1) as usize));
        json!([key, { "text": scope.description(), "activities": activities }])
    });
    let leaves = STATES.iter().filter_map(|&(state, is_idle)| {
        let (_, key, ..) = ACTIVITIES[Activity::of(state, is_idle) as usize];
        Some((state.own_leaf()?.name(), key))
    });
    json!({
        "tables": tables(objects),
        "activities": ACTIVITIES.map(|(_, key, _, phrase)| (key, phrase)),
        "scopes": scopes,
        "stateLeaves": Vec::from_iter(leaves),
        "origins": ORIGINS,
        "markKinds": KINDS,
        "timeKinds": requests::KINDS.map(|(key, _, parts, _)| (key, parts)),
        "notations": cell::NOTATIONS,
        "objectParts": OBJECT_PARTS,
        "comparisonParts": COMPARISON_PARTS,
        "enoughBursts": summary::ENOUGH_BURSTS,
        "leastDetail": waits::LEAST_DETAIL,
        "namedThreads": stuck::NAMED_THREADS,
    })
}

/// By key, the title and the columns of each table that the script fills.
fn tables(objects: &Selection) -> Map<String, Value> {
    let ranked = |key| ranking::schema(key, key, Scale::of(objects), true).outline;
    let activities = |key| activity::schema(key, Unit::Seconds, |_| true).outline;
    let outlines = [
        ranked("methods"),
        ranked("application"),
        activities(activity::THREADS),
        activities("labels"),
        requests::routes_schema(None).outline,
        requests::slowest_schema(None).outline,
        queries::queries_schema().outline,
        queries::views_schema().outline,
        waits::schema().outline,
        blame::TABLE.schema(0.0).outline,
        stuck::PARKED.schema(0.0).outline,
        memory::classes_schema(objects).outline,
        memory::sites_schema(objects, Grouping::Line, false).outline,
    ];
    let entries = outlines.map(|it| {
        (
            it.key.into(),
            json!({ "title": it.title, "columns": it.columns }),
        )
    });
    Map::from_iter(entries)
}
