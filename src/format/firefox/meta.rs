//! The profile's header.

use super::category::Category;
use super::{FORMAT_VERSION, exact, schema};
use crate::profile::{Annotations, Profile};
use serde_json::{Value, json};

pub fn describe(profile: &Profile, annotations: &Annotations) -> Value {
    let (meta, counts, metadata) = (&profile.meta, &profile.counts, &annotations.metadata);
    let dropped = counts
        .dropped
        .iter()
        .map(|(reason, count)| entry(&format!("Dropped ({})", reason.name()), &count.to_string()));
    let caveats = meta.caveats.iter().map(|caveat| entry("Note", caveat));
    let collected = [entry("Collected", &counts.collected.to_string())];
    let sampling: Vec<_> = collected
        .into_iter()
        .chain(dropped)
        .chain(caveats)
        .collect();
    let user: Vec<_> = metadata
        .entries()
        .iter()
        .map(|(key, value)| entry(&key.to_text(), &value.to_text()))
        .collect();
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
            "formatVersion": FORMAT_VERSION,
            "mode": meta.mode,
            "interval": meta.interval,
            "period": meta.period,
            "pid": meta.pid,
            "startedAt": meta.started_at,
            "duration": meta.duration(),
            "unixStartedAt": meta.unix_started_at,
            "lacksTimes": meta.lacks_times,
            "roots": meta.roots,
            "labels": profile.labels.all(),
            "caveats": meta.caveats,
            "metadata": exact::encode(metadata),
            "options": exact::encode(&annotations.options),
            "collectedSamples": counts.collected,
            "droppedSamples": counts.dropped_by_name(),
        },
    })
}

fn entry(label: &str, value: &str) -> Value {
    json!({ "label": label, "format": "string", "value": value })
}
