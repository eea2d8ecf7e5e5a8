//! The profile's header.

use super::category::Category;
use super::layout::Layout;
use super::{exact, request_index};
use crate::profile::{Annotations, Datum, Profile};
use crate::{Nanos, memory};
use serde_json::{Value, json};

/// The viewer's range excludes its end, and the last ticks may be charged at that very instant.
const END_MARGIN: Nanos = 1_000;

pub fn describe(
    profile: &Profile,
    annotations: &Annotations,
    layout: Layout,
    schemas: Vec<Value>,
) -> Value {
    let (meta, counts, metadata) = (&profile.meta, &profile.counts, &annotations.metadata);
    let exact = [metadata, &annotations.options].map(exact::encode);
    memory::require(estimated_memory(profile, metadata, &exact));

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
    let starting_thread = profile.threads.iter().position(|thread| thread.is_start);
    let mut own = json!({
        "formatVersion": layout.format_version(profile),
        "mode": meta.mode,
        "interval": meta.interval,
        "period": meta.period,
        "pid": meta.pid,
        "startedAt": meta.started_at,
        "duration": meta.duration(),
        "unixStartedAt": meta.unix_started_at,
        "lacksTimes": meta.lacks_times,
        "hasEveryThread": meta.has_every_thread && profile.whole.is_none(),
        "hasBursts": meta.has_bursts,
        "memory": meta.memory,
        "vm": meta.vm,
        "roots": meta.roots,
        "labels": profile.labels.all(),
        "requestIndex": request_index::of(profile),
        "caveats": meta.caveats,
        "metadata": exact[0],
        "options": exact[1],
        "collectedSamples": counts.collected,
        "droppedSamples": counts.dropped_by_name(),
    });
    if let Some(workers) = &meta.workers {
        own["workers"] = json!(workers);
    }
    let mut header = json!({
        "version": 28,
        "preprocessedProfileVersion": layout.viewer_version(),
        "product": format!("Ruby {}", meta.roots.ruby_version),
        "importedFrom": concat!("vernier_rs ", env!("CARGO_PKG_VERSION")),
        "interval": meta.interval as f64 / 1e6,
        "startTime": meta.unix_started_at as f64 / 1e6,
        "profilingStartTime": 0,
        "profilingEndTime": meta.duration().saturating_add(END_MARGIN) as f64 / 1e6,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "sourceCodeIsNotOnSearchfox": true,
        "usesOnlyOneStackType": true,
        "keepProfileThreadOrder": true,
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
        "categories": Category::list(),
        "initialVisibleThreads": Vec::from_iter(0..profile.threads.len()),
        "initialSelectedThreads": [starting_thread.unwrap_or(0)],
        "extra": [
            { "label": "User-Supplied Metadata", "entries": user },
            { "label": "Samples", "entries": sampling },
        ],
        "vernierUserMetadata": metadata,
    });
    // `json!` would copy them.
    header["markerSchema"] = Value::Array(schemas);
    header["vernierRs"] = own;
    header
}

/// What [`describe`] needs for the parts that grow with the profile, other than the schemas.
fn estimated_memory(profile: &Profile, metadata: &Datum, exact: &[Datum]) -> usize {
    const PER_THREAD: usize = 40;
    const PER_LABEL: usize = 256;
    let labels = profile.labels.all().iter().flatten();
    let of_labels = labels.map(|(name, value)| PER_LABEL + name.len() + value.len());
    // An entry for the viewer is made, and then copied. The metadata is also there as it is.
    let entry_count = metadata.entries().len() + profile.meta.caveats.len();
    2 * entry_count * Datum::JSON_OBJECT_MEMORY
        + 3 * metadata.json_memory()
        + exact.iter().map(Datum::json_memory).sum::<usize>()
        + of_labels.sum::<usize>()
        + profile.threads.len() * PER_THREAD
}

fn entry(label: &str, value: &str) -> Value {
    json!({ "label": label, "format": "string", "value": value })
}
