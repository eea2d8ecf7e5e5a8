//! The profile's header.

use super::category::Category;
use super::schema;
use crate::profile::{Datum, Profile};
use serde_json::{Value, json};

pub fn describe(profile: &Profile, metadata: &Datum) -> Value {
    let (meta, counts) = (&profile.meta, &profile.counts);
    let dropped = counts
        .dropped
        .iter()
        .map(|(reason, count)| entry(&format!("Dropped ({})", reason.name()), &count.to_string()));
    let sampling: Vec<_> =
        [entry("Collected", &counts.collected.to_string())].into_iter().chain(dropped).collect();
    let user: Vec<_> =
        metadata.entries().iter().map(|(key, value)| entry(&key.to_text(), &value.to_text())).collect();
    json!({
        "version": 28,
        "preprocessedProfileVersion": 48,
        "product": format!("Ruby {}", meta.roots.ruby_version),
        "importedFrom": concat!("vernier_rs ", env!("CARGO_PKG_VERSION")),
        "interval": meta.interval as f64 / 1e6,
        "startTime": meta.unix_started_at as f64 / 1e6,
        "profilingStartTime": 0,
        "profilingEndTime": meta.duration() as f64 / 1e6,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "sourceCodeIsNotOnSearchfox": true,
        "usesOnlyOneStackType": true,
        "keepProfileThreadOrder": true,
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
        "categories": Category::list(),
        "markerSchema": schema::list(profile),
        "initialVisibleThreads": Vec::from_iter(0..profile.threads.len()),
        "initialSelectedThreads": [profile.threads.iter().position(|thread| thread.is_start).unwrap_or(0)],
        "extra": [
            { "label": "User-Supplied Metadata", "entries": user },
            { "label": "Samples", "entries": sampling },
        ],
        "vernierUserMetadata": metadata,
        "vernierRs": {
            "mode": meta.mode,
            "objectsPerSample": meta.scale,
            "collectedSamples": counts.collected,
            "droppedSamples": counts.dropped_by_name(),
        },
    })
}

fn entry(label: &str, value: &str) -> Value {
    json!({ "label": label, "format": "string", "value": value })
}
