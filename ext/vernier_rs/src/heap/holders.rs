//! Takes a heap snapshot: a forked child finds out who holds each object, and sends the sums back.

use super::object_graph::ObjectGraph;
use super::{IS_FORKING_FOR_SNAPSHOT, active, hooks, usage};
use crate::vm::capabilities::Capability;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::finalizers::FinalizerTable;
use crate::vm::internals::jit::JitFlags;
use crate::vm::internals::objspace;
use crate::vm::object::text_of;
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, error, gc, nogvl};
use magnus::rb_sys::{AsRawValue, protect};
use magnus::{Error, RArray, Ruby, Value};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use vernier_rs_core::analysis::innermost_frames;
use vernier_rs_core::heap_graph::{self, Census, Graph, Line};
use vernier_rs_core::os::hidden_child::HiddenChild;
use vernier_rs_core::os::resident::{self, Resident, Sharing};
use vernier_rs_core::profile::{Claimed, MemoryAccount, Meta, Origin, Profile, Roots};
use vernier_rs_core::record::Start;
use vernier_rs_core::record::live_heap::Survivor;
use vernier_rs_core::rows::Rows;
use vernier_rs_core::{Nanos, memory, os, panic};

/// The child needs under this much memory for each object, and this much beside.
const BYTES_PER_OBJECT: u64 = 100;
const BASE_BYTES: u64 = 16 << 20;
/// The report says so if one object in this many is garbage.
const NOTABLE_GARBAGE: u64 = 4;
/// The child has hung if it takes this long for each object, beyond the caller's patience.
const TIME_PER_OBJECT: Nanos = 10_000;

/// `threads` alternates each living thread and its name. The main Ractor must be the only one.
pub fn snapshot(
    ruby: &Ruby,
    roots: Roots,
    threads: RArray,
    patience: Nanos,
) -> Result<Profile, Error> {
    let refuse = |cause: &str| error(ruby, format!("can't take a heap snapshot: {cause}"));
    let finalizers = FinalizerTable::find(ruby);
    Capability::HeapSnapshot.require(ruby, "take a heap snapshot")?;
    let finalizers = finalizers.expect("the capability rests on the table");
    // SAFETY: the GVL is held.
    if unsafe { rb_sys::ruby_stack_check() } != 0 {
        return Err(refuse("the stack is nearly full"));
    }
    // This keeps the GVL, or a thread or a Ractor could start after the caller has looked.
    let sharing = Sharing::read();
    // The child must not be the one to finish a collection: it would move objects under the graph,
    // and run extensions' free functions a second time.
    let gc_disabled = gc::Disabled::new(ruby);
    let object_count = gc::statistic(ruby, "heap_live_slots");
    let needed = BASE_BYTES + BYTES_PER_OBJECT * object_count;
    if let Some(left) = resident::available().filter(|&left| left < needed) {
        let [needed, left] = [needed, left].map(|bytes| bytes / 1_000_000);
        return Err(refuse(&format!(
            "it needs {needed} MB, and only {left} MB are free"
        )));
    }

    let (start, page_bytes) = (Start::at(os::now()), usage::page_bytes(ruby));
    let time_limit = patience + TIME_PER_OBJECT * object_count;
    let jit_flags = JitFlags::find();
    let work = || {
        // SAFETY: this is the child, which ends after the work.
        unsafe { jit_flags.clear() };
        let mut output = Vec::new();
        // An exception must not reach the program's `rescue`.
        protect(|| {
            // SAFETY: this is the child, on a copy of this thread, which has the GVL.
            output = unsafe { examine(ruby, &roots, threads, finalizers, page_bytes) };
            rb_sys::Qnil.into()
        })
        .unwrap_or_else(|_| std::process::abort());
        output
    };
    IS_FORKING_FOR_SNAPSHOT.set(true);
    // Once a Ractor has run, the child needs the VM's locks, so no other thread may have them.
    let child = objspace::rb_vm_lock_with_barrier(ruby, || {
        // SAFETY: the work needs no other thread and no file.
        unsafe { HiddenChild::spawn(work, (time_limit / 1_000_000_000 + 2) as u32) }
    });
    IS_FORKING_FOR_SNAPSHOT.set(false);
    drop(gc_disabled);
    let mut child = child.map_err(|cause| refuse(&cause.to_string()))?;
    let mut attend = || {
        let resident = nogvl::run(ruby, Resident::read)?;
        loop {
            match nogvl::run(ruby, || child.wait(50))? {
                Ok(Some(ended)) => return Ok((ended, resident)),
                Ok(None) if os::now() < start.monotonic + time_limit => {}
                Ok(None) => return Err(refuse("its child process hung, and was killed")),
                Err(cause) => return Err(refuse(&cause.to_string())),
            }
        }
    };
    let outcome = attend();
    nogvl::discard(ruby, child);
    let ((status, output), resident) = outcome?;
    if !status.success() {
        return Err(refuse(&cause_of(status)));
    }

    // While the child lived, every page looked shared.
    let workers = super::workers::read(ruby, true)?;
    let profile = nogvl::run(ruby, || {
        memory::require(8 * output.len());
        let (census, claimed): (Census, Claimed) = serde_json::from_slice(&output)?;
        let garbage = object_count.saturating_sub(census.object_count());
        let caveat = (garbage > object_count / NOTABLE_GARBAGE).then(|| {
            format!("{garbage} more objects are garbage, and their malloc memory counts as other")
        });
        Ok::<_, serde_json::Error>(census.into_profile(Meta {
            pid: std::process::id(),
            started_at: start.monotonic,
            stopped_at: start.monotonic,
            unix_started_at: start.unix,
            memory: resident.map(|resident| MemoryAccount {
                sharing,
                ..MemoryAccount::new(resident, claimed)
            }),
            workers,
            roots: roots.clone(),
            caveats: caveat.into_iter().collect(),
            ..Meta::default()
        }))
    })?;
    profile.map_err(|cause| refuse(&cause.to_string()))
}

fn cause_of(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGKILL) => "its child process was killed, perhaps for lack of memory".into(),
        Some(libc::SIGABRT) | None => {
            format!("its child process ran out of memory, or failed ({status})")
        }
        Some(_) => format!("its child process crashed ({status})"),
    }
}

/// # Safety
///
/// The caller must be the child, with the GC off and no collection under way.
unsafe fn examine(
    ruby: &Ruby,
    roots: &Roots,
    threads: RArray,
    finalizers: FinalizerTable,
    page_bytes: u64,
) -> Vec<u8> {
    let (malloc, tracked) = (resident::malloc_usage(), tracked_objects(roots));
    hooks::forget_trackers();
    // SAFETY: this is the child, with the GC off. With interrupts masked, nothing else runs.
    let mut heap = unsafe {
        Fiber::running_in(RubyThread::current(ruby))
            .expect("the layouts are known")
            .mask_interrupts();
        let words = Vec::from_iter(
            threads
                .as_slice()
                .iter()
                .map(|value: &Value| value.as_raw()),
        );
        let named = words
            .as_chunks()
            .0
            .iter()
            .filter_map(|&[thread, name]| Some((thread, text_of(name)?)));
        ObjectGraph::new(ruby, roots, named.collect(), finalizers)
    };

    // Garbage counts too, since what it has from malloc is no C code's.
    let beyond_slots = usage::sum_sizes(ruby, false);
    let graph = Graph::walk(&mut heap, tracked.addresses.into_iter());
    let mut census = heap_graph::group(&mut heap, graph, &tracked.sites);
    census.lines = tracked.lines.into_iter().collect();
    let claimed = Claimed {
        objects: census.bytes() - census.thread_stacks,
        free_slots: page_bytes.saturating_sub(heap.slot_bytes),
        malloc,
        beyond_slots,
    };
    serde_json::to_vec(&(census, claimed)).expect("a census is plain data")
}

/// The objects of a retained collector, each with the index of the line that allocated it.
#[derive(Default)]
struct Tracked {
    addresses: Vec<VALUE>,
    /// Each line, and how many objects the tracked one stands for.
    sites: Vec<(u32, f64)>,
    lines: Rows<Line>,
}

/// The line is the application's innermost, or without one, a library's.
fn tracked_objects(roots: &Roots) -> Tracked {
    let (mut active, mut tracked) = (active(), Tracked::default());
    let collectors = active
        .list
        .iter_mut()
        .filter(|tracker| !tracker.survives_fork);
    let Some(tracker) = collectors.max_by(|a, b| a.heap.rate().total_cmp(&b.heap.rate())) else {
        return tracked;
    };
    let table = panic::lock(&tracker.stacks).table().clone();
    let located = Vec::from_iter(table.funcs.iter().map(|func| roots.locate_func(func)));
    let in_app = innermost_frames(&table, |frame| located[frame.func.index()].0 == Origin::App);
    let in_ruby = innermost_frames(&table, |frame| frame.line > 0);
    let sites = Vec::from_iter(in_app.into_iter().zip(in_ruby).map(|(in_app, in_ruby)| {
        let frame = table[in_app.or(in_ruby)?];
        let file = located[frame.func.index()].1.to_string();
        Some(tracked.lines.index(Line {
            file,
            line: frame.line.max(0),
        }))
    }));
    let rate = tracker.heap().rate();
    let site = |object: Survivor| {
        Some((
            sites[object.stack.index()]?,
            object.level.weight() as f64 / rate,
        ))
    };
    let objects = tracker.heap().survivors();
    (tracked.addresses, tracked.sites) = objects
        .filter_map(|object| Some((object.address, site(object)?)))
        .unzip();
    tracked
}
