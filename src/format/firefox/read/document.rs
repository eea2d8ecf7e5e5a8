//! The parts of a file that are read, as they are laid out in it.

use super::column::Column;
use crate::Nanos;
use crate::format::firefox::exact::ExactMarker;
use crate::format::firefox::request::{DetailRow, RequestRow};
use crate::format::list::List;
use crate::profile::{Datum, LabelSet, MemoryAccount, Mode, Roots, SpanKind, Vm, Workers};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// Nanoseconds from the profile's start, a length, a stack, labels and a kind.
pub type SpanRow = (Nanos, Nanos, Option<u32>, usize, SpanKind);

/// A start and an end, a trace's id and a span's.
pub type TracedRow = (Nanos, Nanos, String, String);

/// Declares structs whose fields may be missing, and are spelled in camel case.
macro_rules! parts {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$life:lifetime>)? { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name $(<$life>)? { $($(#[$field_doc])* pub $field: $kind,)* }
    )*};
}

parts! {
    Document<'a> {
        meta: Header,
        counters: List<Datum>,
        #[serde(borrow)]
        threads: Option<List<Entry<'a>>>,
        shared: Option<Shared>,
    }
    /// What can still be parsed of a file whose threads have another layout.
    Opening {
        meta: Header,
    }
    /// The strings from version 56, and the other tables from version 60.
    Shared {
        string_array: List<String>,
        sources: Sources,
        stack_table: Option<Stacks>,
        frame_table: Frames,
        func_table: Funcs,
        resource_table: Resources,
    }
    Sources {
        filename: List<u32>,
    }
    Resources {
        name: List<Option<u32>>,
    }
    Units {
        #[serde(rename = "threadCPUDelta")]
        cpu: String,
    }
    Header {
        product: String,
        /// The operating system.
        oscpu: Option<String>,
        /// Only Firefox itself names one.
        toolkit: Option<String>,
        /// Of the raw format, which the viewer processes.
        version: u64,
        interval: f64,
        start_time: f64,
        profiling_start_time: Option<f64>,
        profiling_end_time: Option<f64>,
        preprocessed_profile_version: u64,
        symbolicated: Option<bool>,
        sample_units: Units,
        categories: List<Named>,
        marker_schema: List<Datum>,
        initial_selected_threads: List<usize>,
        vernier_user_metadata: Datum,
        vernier_rs: Option<OwnHeader>,
    }
    Named {
        name: String,
    }
    OwnHeader {
        format_version: u64,
        mode: Mode,
        interval: Nanos,
        period: Nanos,
        pid: u32,
        started_at: Nanos,
        duration: Nanos,
        unix_started_at: Nanos,
        lacks_times: bool,
        has_every_thread: bool,
        has_bursts: bool,
        memory: Option<MemoryAccount>,
        workers: Option<Workers>,
        vm: Option<Vm>,
        roots: Roots,
        caveats: List<String>,
        labels: List<LabelSet>,
        /// Missing from the files of earlier releases.
        request_index: Option<String>,
        metadata: Datum,
        options: Datum,
        collected_samples: u64,
        dropped_samples: BTreeMap<String, u64>,
    }
    Entry<'a> {
        name: String,
        is_main_thread: bool,
        pid: Datum,
        tid: Datum,
        register_time: f64,
        unregister_time: Option<f64>,
        #[serde(borrow)]
        samples: Samples<'a>,
        #[serde(borrow)]
        markers: Markers<'a>,
        js_allocations: Allocations,
        stack_table: Stacks,
        frame_table: Frames,
        func_table: Funcs,
        resource_table: Resources,
        string_array: Option<List<String>>,
        #[serde(borrow)]
        vernier_rs: Option<OwnEntry<'a>>,
    }
    OwnEntry<'a> {
        object_id: u64,
        process_id: u64,
        tid: u64,
        is_start: bool,
        objects_per_sample: f64,
        mean_weight: Option<u64>,
        /// A stack, and how many objects were allocated and freed.
        sites: List<(u32, f64, f64)>,
        spans: List<SpanRow>,
        requests: List<RequestRow>,
        unfinished_requests: List<RequestRow>,
        request_details: List<DetailRow>,
        serves: bool,
        traced: List<TracedRow>,
        /// Each row at which the labels change, and the index of the new ones.
        sample_labels: List<(usize, usize)>,
        allocation_labels: List<(usize, usize)>,
        #[serde(borrow)]
        exact_markers: List<(usize, ExactMarker<&'a RawValue>)>,
    }
    Samples<'a> {
        #[serde(borrow)]
        stack: Column<'a>,
        time: Column<'a>,
        /// In place of the times.
        time_deltas: Column<'a>,
        weight: Column<'a>,
        #[serde(rename = "threadCPUDelta")]
        cpu: Column<'a>,
        length: usize,
        weight_type: String,
    }
    Markers<'a> {
        #[serde(borrow)]
        name: Column<'a>,
        start_time: Column<'a>,
        end_time: Column<'a>,
        phase: Column<'a>,
        data: Column<'a>,
        length: usize,
    }
    Allocations {
        stack: List<Option<u32>>,
        time: List<f64>,
        weight: List<u64>,
        class_name: List<String>,
        vernier_rs_bytes: Option<List<u64>>,
        vernier_rs_objects: Option<List<u64>>,
    }
    Stacks {
        frame: List<u32>,
        prefix: List<Option<u32>>,
        /// In place of the prefixes: how far back each one is, or zero.
        prefix_offset: Option<List<u32>>,
        /// From version 53, only frames have one.
        category: Option<List<u32>>,
    }
    Frames {
        func: List<u32>,
        line: List<Option<i32>>,
        category: Option<List<Option<u32>>>,
    }
    Funcs {
        name: List<u32>,
        file_name: List<Option<u32>>,
        /// In place of the files' names.
        source: Option<List<Option<u32>>>,
        /// Its library, or -1.
        resource: List<Option<i64>>,
        line_number: List<Option<i32>>,
        vernier_rs_path: Option<List<u32>>,
        vernier_rs_absolute_path: Option<List<u32>>,
    }
}

impl<'a> Entry<'a> {
    pub fn columns(&mut self) -> [&mut Column<'a>; 9] {
        let Samples {
            stack,
            time,
            weight,
            cpu,
            ..
        } = &mut self.samples;
        let Markers {
            name,
            start_time,
            end_time,
            phase,
            data,
            ..
        } = &mut self.markers;
        [
            stack, time, weight, cpu, name, start_time, end_time, phase, data,
        ]
    }
}
