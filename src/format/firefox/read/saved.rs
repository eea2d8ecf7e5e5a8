//! What today's viewer changes in a file when it saves one, and how it is put back.

use super::document::{Entry, Funcs, Header, OwnHeader, Shared};
use super::fields::nanoseconds;
use crate::Nanos;
use crate::format::firefox::layout::Layout;
use crate::format::firefox::shared::UNIQUE_STRING;
use crate::memory;
use crate::profile::{Counts, Datum, Profile};
use std::mem::take;
use std::ops::Range;

/// The last version of the format that is known.
const LATEST: u64 = 70;
/// The first version in which a marker's schema has `fields`, and not `data`.
pub const FIELDS_FROM: u64 = 55;

/// For a profile of ours that has shared tables. The viewer writes them without our columns.
pub fn is_by_viewer(header: &Header, shared: &Shared) -> bool {
    header.preprocessed_profile_version != Layout::Shared.viewer_version()
        || shared.func_table.vernier_rs_path.is_none()
}

pub fn drop_stale_paths(funcs: &mut Funcs) {
    (funcs.vernier_rs_path, funcs.vernier_rs_absolute_path) = (None, None);
}

/// The stretch of our own profile that was kept, from its start, if it isn't all of it.
pub fn stretch_kept(header: &Header, own: &OwnHeader) -> Option<Range<Nanos>> {
    let start = nanoseconds(0, header.profiling_start_time?).min(own.duration);
    let end = nanoseconds(0, header.profiling_end_time?).clamp(start, own.duration);
    (start > 0 || end < own.duration).then_some(start..end)
}

/// The viewer numbers stacks and strings anew, and leaves our own fields as they were. This drops
/// those that are now wrong, and says whether anything was lost.
pub fn drop_stale_fields(entry: &mut Entry, is_cut: bool) -> bool {
    let Some(own) = &mut entry.vernier_rs else {
        return false;
    };
    drop_stale_paths(&mut entry.func_table);
    let objects = &mut entry.js_allocations;
    take(&mut own.exact_markers);
    let mut lost = take(&mut own.spans).len() + take(&mut own.requests).len();
    lost += take(&mut own.sites).len() + take(&mut own.unfinished_requests).len();
    lost += take(&mut own.traced).len();
    if is_cut {
        lost += take(&mut own.sample_labels).len() + take(&mut own.allocation_labels).len();
    }
    let rows = objects.weight.len();
    if objects
        .vernier_rs_bytes
        .as_ref()
        .is_none_or(|bytes| bytes.len() != rows)
    {
        let unscaled = |&bytes: &u64| (bytes as f64 / own.objects_per_sample).round() as u64;
        objects.vernier_rs_bytes =
            Some(memory::collect(objects.weight.iter().map(unscaled)).into());
        objects.vernier_rs_objects =
            Some(memory::filled(own.mean_weight.unwrap_or(1), rows).into());
    }
    lost > 0
}

/// Makes our own profile's header true of what the viewer kept.
pub fn restate(profile: &mut Profile, kept: Option<Range<Nanos>>, has_lost_fields: bool) {
    // Hidden threads may have been left out.
    profile.meta.has_every_thread = false;
    let lost = "the Firefox Profiler saved this file, which loses requests, what explains waits, \
        and in a stretch of time, labels";
    profile
        .meta
        .caveats
        .extend(has_lost_fields.then(|| lost.into()));
    let Some(kept) = kept else {
        return;
    };
    profile.counts = Counts::from_weights(profile.samples().map(|it| it.weight));
    let meta = &mut profile.meta;
    meta.stopped_at = meta.started_at.saturating_add(kept.end);
    meta.started_at = meta.started_at.saturating_add(kept.start);
    meta.unix_started_at = meta.unix_started_at.saturating_add(kept.start);
    let shift = (kept.start as i64).saturating_neg();
    meta.counters = memory::collect(meta.counters.drain(..).map(|it| it.later_by(shift)));
    for thread in &mut profile.threads {
        thread.started_at = thread.started_at.max(meta.started_at);
    }
}

/// From version 50, a counter may have only the time since its last reading.
pub fn with_times(mut track: Datum) -> Datum {
    let Some(samples) = track
        .get("samples")
        .filter(|it| it.get("timeDeltas").is_some())
    else {
        return track;
    };
    let mut time = 0.0;
    let times = memory::collect(samples.list("timeDeltas").iter().map(|delta| {
        time += delta.as_f64().unwrap_or(0.0);
        Datum::Float(time)
    }));
    let mut samples = samples.checked_clone();
    samples.remove("timeDeltas");
    samples.set("time", Datum::List(times));
    track.set("samples", samples);
    track
}

/// A schema as a profile holds it: with the older key, and for payloads that have their texts.
pub fn with_old_keys(mut schema: Datum) -> Datum {
    let with_text = |field: &Datum| {
        let mut field = field.checked_clone();
        if field.get("format").and_then(Datum::as_str) == Some(UNIQUE_STRING) {
            field.set("format", "string".to_owned().into());
        }
        field
    };
    if schema.get("data").is_none() && schema.get("fields").is_some() {
        let fields = memory::collect(schema.list("fields").iter().map(with_text));
        schema.set("data", Datum::List(fields));
    }
    schema.remove("fields");
    schema
}

pub fn version_caveat(header: &Header) -> Option<String> {
    let version = header.preprocessed_profile_version;
    (version > LATEST).then(|| {
        format!("the file has version {version} of its format, and was read as version {LATEST}")
    })
}
