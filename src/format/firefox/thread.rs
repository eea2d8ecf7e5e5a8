//! One entry of the `threads` list.

use super::category::Category;
use super::columns::{Entries, columns};
use super::exact;
use super::exact::ExactMarker;
use super::layout::milliseconds;
use super::request::{DetailRow, RequestRow};
use super::tables::Tables;
use crate::profile::{
    Allocation, Detail, LabelsId, Marker, Profile, Request, Sample, Site, Span, SpanKind, State,
    Thread, Traced,
};
use crate::stack_table::StackId;
use crate::{Nanos, memory};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::cell::RefCell;

#[derive(Serialize)]
pub struct Entry<'a, 'b> {
    #[serde(flatten)]
    header: Value,
    #[serde(rename = "vernierRs")]
    own: OwnFields,
    #[serde(flatten)]
    events: Events<'a, 'b>,
}

/// What the format has no place for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnFields {
    allocation_labels: Vec<(usize, LabelsId)>,
    exact_markers: Vec<(usize, ExactMarker)>,
    is_start: bool,
    object_id: u64,
    objects_per_sample: f64,
    /// The sampled objects' mean weight, if it isn't 1. The viewer drops each one's own as it cuts.
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_weight: Option<u64>,
    process_id: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<RequestRow>,
    /// For the requests, and then for the unfinished ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    request_details: Vec<DetailRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unfinished_requests: Vec<RequestRow>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    serves: bool,
    sample_labels: Vec<(usize, LabelsId)>,
    /// A stack, and how many objects were allocated and freed.
    sites: Vec<(u32, f64, f64)>,
    /// Nanoseconds from the profile's start, a length, a stack, labels and a kind.
    spans: Vec<(Nanos, Nanos, Option<u32>, LabelsId, SpanKind)>,
    tid: u64,
    /// A start and an end, in nanoseconds from the profile's start, a trace's id and a span's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    traced: Vec<(Nanos, Nanos, String, String)>,
}

/// The samples, markers and allocations, each with its indexes into the thread's tables. The thread's
/// own tables follow them.
struct Events<'a, 'b> {
    own_tables: RefCell<Tables<'a>>,
    shared_tables: Option<&'b RefCell<Tables<'a>>>,
    profile: &'a Profile,
    thread: &'a Thread,
    samples: Vec<SampleRow<'a>>,
    markers: Vec<MarkerRow<'a>>,
    allocations: Vec<AllocationRow<'a>>,
}

struct SampleRow<'a> {
    sample: &'a Sample,
    stack: u32,
}

struct AllocationRow<'a> {
    allocation: &'a Allocation,
    stack: u32,
}

struct MarkerRow<'a> {
    marker: &'a Marker,
    name: u32,
    cause: Option<StackId>,
}

pub fn convert<'a, 'b>(
    profile: &'a Profile,
    thread: &'a Thread,
    pid: String,
    tid: Value,
    shared_tables: Option<&'b RefCell<Tables<'a>>>,
) -> Entry<'a, 'b> {
    let own_tables = RefCell::new(Tables::new(profile));
    let mut tables = shared_tables.unwrap_or(&own_tables).borrow_mut();
    let sample_row = |sample: &'a Sample| SampleRow {
        sample,
        stack: tables.stack(sample.stack, sample.state),
    };
    let samples = memory::collect(thread.samples.iter().map(sample_row));
    let marker_row = |marker: &'a Marker| MarkerRow {
        marker,
        name: tables.string(marker.name()),
        cause: marker
            .cause
            .map(|stack| StackId(tables.stack(stack, State::Running))),
    };
    let markers = memory::collect(thread.markers.iter().map(marker_row));
    let allocation_row = |allocation: &'a Allocation| AllocationRow {
        allocation,
        stack: tables.stack(allocation.stack, State::Running),
    };
    let allocations = memory::collect(thread.allocations.iter().map(allocation_row));

    let site_row = |&(stack, site): &(StackId, Site)| {
        (
            tables.stack(stack, State::Running),
            site.allocated,
            site.freed,
        )
    };
    let sites = memory::collect(thread.sites.iter().map(site_row));
    let span_row = |span: &Span| {
        let start = span.start.saturating_sub(profile.meta.started_at);
        let stack = span.stack.map(|stack| tables.stack(stack, State::Running));
        (start, span.length(), stack, span.labels, span.kind)
    };
    let spans = memory::collect(thread.spans.iter().map(span_row));
    let origin = profile.meta.started_at;
    let mut request_row = |it: &'a Request| RequestRow::new(it, tables.string(&it.name), origin);
    let requests = memory::collect(thread.finished_requests().map(&mut request_row));
    let unfinished_requests = memory::collect(thread.unfinished_requests().map(request_row));
    let in_order = (thread.finished_requests()).chain(thread.unfinished_requests());
    let mut request_details = memory::collect(in_order.map(DetailRow::new));
    while (request_details.pop_if(|it| *it == DetailRow::default())).is_some() {}
    let traced_row = |&Traced { start, end, ids }: &Traced| {
        memory::check();
        let [start, end] = [start, end].map(|it| it.saturating_sub(profile.meta.started_at));
        (start, end, ids.trace_text(), ids.span_text())
    };
    let exact_row = |(index, marker): (usize, &Marker)| {
        Some((index, exact::marker(marker, profile.meta.started_at)?))
    };

    let own = OwnFields {
        allocation_labels: runs(thread.allocations.iter().map(|object| object.labels)),
        exact_markers: memory::collect(thread.markers.iter().enumerate().filter_map(exact_row)),
        is_start: thread.is_start,
        object_id: thread.identity.object_id,
        objects_per_sample: thread.scale,
        mean_weight: mean_weight(&thread.allocations).filter(|&mean| mean > 1),
        process_id: thread.process_id,
        sample_labels: runs(thread.samples.iter().map(|sample| sample.labels)),
        requests,
        request_details,
        unfinished_requests,
        serves: thread.serves,
        sites,
        spans,
        tid: thread.tid,
        traced: memory::collect(thread.traced.iter().map(traced_row)),
    };
    let header = json!({
        "name": thread.identity.name,
        "isMainThread": thread.identity.is_main,
        "processType": "default",
        "pid": pid,
        "tid": tid,
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": milliseconds(profile, thread.started_at),
        "unregisterTime": thread.stopped_at.map(|time| milliseconds(profile, time)),
        "showMarkersInTimeline": true,
        "pausedRanges": [],
    });
    drop(tables);
    Entry {
        header,
        own,
        events: Events {
            own_tables,
            shared_tables,
            profile,
            thread,
            samples,
            markers,
            allocations,
        },
    }
}

impl Serialize for Events<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ms = |time| milliseconds(self.profile, time);
        let (meta, tables) = (
            &self.profile.meta,
            self.shared_tables.unwrap_or(&self.own_tables),
        );
        let cpu = |sample: &Sample| {
            let microseconds = || {
                if sample.state.uses_cpu() {
                    sample.weight * meta.interval / 1000
                } else {
                    0
                }
            };
            meta.mode.is_timed().then(microseconds)
        };
        let samples = columns!(self.samples, |row| {
            "stack": row.stack,
            "time": ms(row.sample.time),
            "weight": row.sample.weight,
            "threadCPUDelta": cpu(row.sample),
        });
        let markers = columns!(self.markers, |row| {
            "name": row.name,
            "startTime": ms(row.marker.start),
            "endTime": row.marker.shown_end().map(ms),
            "phase": row.marker.phase() as u8,
            "category": category_of(row.marker),
            "data": tables.borrow_mut().payload(row.marker.data(row.cause)),
        });
        let allocations = columns!(self.allocations, |row| {
            "stack": row.stack,
            "time": ms(row.allocation.time),
            "weight": self.thread.scaled(row.allocation.bytes).round() as u64,
            "vernierRsBytes": row.allocation.bytes,
            "vernierRsObjects": row.allocation.objects,
            "className": &*row.allocation.class,
            "typeName": "JSObject",
            "coarseType": "Object",
            "inNursery": false,
        });
        let weight_type = if self.profile.meta.mode.is_of_memory() {
            "bytes"
        } else {
            "samples"
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(
            "samples",
            &Weighted {
                weight_type,
                columns: samples,
            },
        )?;
        map.serialize_entry("markers", &markers)?;
        if !self.allocations.is_empty() {
            map.serialize_entry(
                "jsAllocations",
                &Weighted {
                    weight_type: "bytes",
                    columns: allocations,
                },
            )?;
        }
        if self.shared_tables.is_none() {
            (&*tables.borrow()).write(&mut map)?;
        }
        map.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Weighted<T> {
    weight_type: &'static str,
    #[serde(flatten)]
    columns: T,
}

fn mean_weight(objects: &[Allocation]) -> Option<u64> {
    let sum: f64 = objects.iter().map(|object| object.objects as f64).sum();
    (!objects.is_empty()).then(|| (sum / objects.len() as f64).round() as u64)
}

/// Run-length encodes the labels: each row at which they change, and the new ones.
fn runs(labels: impl Iterator<Item = LabelsId>) -> Vec<(usize, LabelsId)> {
    let mut last = LabelsId::default();
    let changes = labels
        .enumerate()
        .filter(|&(_, id)| std::mem::replace(&mut last, id) != id);
    memory::collect(changes)
}

fn category_of(marker: &Marker) -> Category {
    match marker.detail {
        Detail::GcPhase(_) | Detail::GcPause(_) => Category::Gc,
        Detail::StateSpan(State::GvlWait) => Category::GvlWait,
        Detail::User(_) => Category::App,
        _ => Category::Other,
    }
}
