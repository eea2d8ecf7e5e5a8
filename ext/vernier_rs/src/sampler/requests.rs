//! Measures requests by their threads' clocks and counters.
//!
//! A thread attends to one request at a time. What it uses meanwhile is charged to that request and
//! to the requests around it. Only for the main Ractor, with the GVL.

use super::call_chain::CallChain;
use super::state::is_active;
use super::wait_sites::WaitSite;
use super::{fiber_waits, labels, registry, threads};
use crate::vm::gc;
use magnus::{Error, Ruby};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::sync::{Arc, LazyLock, Mutex};
use vernier_rs_core::panic::{contain, lock};
use vernier_rs_core::profile::{LabelSet, LabelsId, Request, WaitTimes};
use vernier_rs_core::record::event::Serial;
use vernier_rs_core::record::request_log::{Entry, Provisional, RENAMINGS};
use vernier_rs_core::record::thread_state::{Counters, ThreadState};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};
use vernier_rs_core::{Nanos, os};

/// Fibers that each start the next would grow a chain for ever.
const MOST_NESTED: usize = 256;
/// A shorter wait is a system call that didn't block, and isn't worth finding the kind of.
const SHORTEST_WAIT: Nanos = 20_000;

/// The request that each thread attends to, and the thread's counters when it began to.
type Attended = FxHashMap<Serial, (Arc<Meter>, Counters)>;

static ATTENDED: LazyLock<Mutex<Attended>> = LazyLock::new(Mutex::default);
static IS_ANY_ATTENDED: RelaxedBool = RelaxedBool::new(false);
/// The VM's count of objects when a thread was last charged for its allocations.
static ALLOCATED: RelaxedU64 = RelaxedU64::new(0);

pub struct Meter {
    thread: Serial,
    outer: Option<Arc<Meter>>,
    start: Nanos,
    first_labels: LabelsId,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    used: Counters,
    renamed_at: Option<Nanos>,
    /// The labels that the request's latest renamings gave it, newest first.
    later_labels: [Option<LabelsId>; RENAMINGS],
    /// The thread has turned to other work in the middle of the request.
    was_left: bool,
    /// When the thread left the request, until it comes back.
    left_at: Option<Nanos>,
    waits: Vec<(Arc<WaitSite>, Nanos)>,
    has_ended: bool,
}

impl Progress {
    fn add_wait(&mut self, site: &Arc<WaitSite>, time: Nanos) {
        match self
            .waits
            .iter_mut()
            .find(|(known, _)| Arc::ptr_eq(known, site))
        {
            Some((_, total)) => *total += time,
            None => self.waits.push((site.clone(), time)),
        }
    }
}

/// # Safety
///
/// The caller must be `thread` itself, which has just taken the GVL after that wait.
#[inline]
pub unsafe fn note_wait(thread: &ThreadState, (start, end): (Nanos, Nanos)) {
    let time = end.saturating_sub(start);
    if time >= SHORTEST_WAIT
        && IS_ANY_ATTENDED.get()
        && thread.in_main_ractor.get()
        && let Some(meter) = attended_by(thread)
        // SAFETY: this is the thread itself, which has just taken the main Ractor's GVL.
        && let Some(site) = unsafe { WaitSite::here(0) }
    {
        outwards(Some(&meter)).for_each(|meter| lock(&meter.progress).add_wait(&site, time));
    }
}

fn attended_by(thread: &ThreadState) -> Option<Arc<Meter>> {
    Some(lock(&ATTENDED).get(&thread.serial())?.0.clone())
}

/// Charges `last` for its allocations. The thread that takes the GVL from `last` calls this.
#[inline]
pub fn note_hand_over(last: &ThreadState) {
    if IS_ANY_ATTENDED.get() {
        settle_allocations(last);
    }
}

fn settle_allocations(thread: &ThreadState) {
    let total = gc::allocated_objects();
    thread
        .allocations
        .set(thread.allocations.get() + total.saturating_sub(ALLOCATED.get()));
    ALLOCATED.set(total);
}

fn current(ruby: &Ruby) -> Option<&'static ThreadState> {
    is_active().then(|| threads::current(ruby))?
}

/// Makes the calling thread attend to that request, or to none. An Enumerator with no request of
/// its own works for its caller's.
pub fn attend(ruby: &Ruby, meter: Option<&Arc<Meter>>) {
    let is_needed = meter.is_some() || IS_ANY_ATTENDED.get();
    let Some(thread) = is_needed.then(|| current(ruby)).flatten() else {
        return;
    };
    // SAFETY: `ruby` shows that the caller has the GVL, outside a collection.
    let (chain, now) = (unsafe { CallChain::of(thread) }, os::now());
    if meter.is_none() && chain.is_some_and(|chain| !chain.callers.is_empty()) {
        return;
    }
    switch(thread, meter, now);
    // While its thread was away, a request waited for whatever its resumed fiber did.
    // SAFETY: the GVL is held, outside a collection, and the fiber is the caller's own.
    let site =
        LazyCell::new(|| unsafe { WaitSite::here(fiber_waits::frames_above_wait(chain?.fiber)?) });
    for meter in outwards(meter).filter(|meter| meter.is_open_on(thread)) {
        let left_at = lock(&meter.progress).left_at.take();
        let time = now.saturating_sub(left_at.unwrap_or(now));
        if time >= SHORTEST_WAIT
            && let Some(site) = &*site
        {
            lock(&meter.progress).add_wait(site, time);
        }
    }
}

/// Call as a thread ends. Another thread may yet finish its request.
pub fn leave(thread: &ThreadState) {
    if IS_ANY_ATTENDED.get() {
        switch(thread, None, os::now());
    }
}

/// A meter and the meters around it, innermost first.
fn outwards(meter: Option<&Arc<Meter>>) -> impl Iterator<Item = &Arc<Meter>> {
    std::iter::successors(meter, |meter| meter.outer.as_ref())
}

fn switch(thread: &ThreadState, meter: Option<&Arc<Meter>>, now: Nanos) {
    let (mut attended, serial) = (lock(&ATTENDED), thread.serial());
    let next = outwards(meter).find(|meter| meter.is_open_on(thread));
    if attended.get(&serial).map(|(last, _)| Arc::as_ptr(last)) == next.map(Arc::as_ptr) {
        return;
    }
    settle_allocations(thread);
    let counters = thread.counters(now);
    let last = match next {
        Some(next) => attended.insert(serial, (next.clone(), counters)),
        None => attended.remove(&serial),
    };
    IS_ANY_ATTENDED.set(!attended.is_empty());
    if let Some((last, since)) = last {
        for meter in outwards(Some(&last)) {
            let mut progress = lock(&meter.progress);
            progress.used.add_since(&since, &counters);
            progress.was_left = true;
            let goes_on = outwards(next).any(|kept| Arc::ptr_eq(kept, meter));
            progress.left_at = (!goes_on).then_some(now);
        }
    }
}

/// Call when the sampler is turned on, since each thread then gets a new serial.
pub fn forget_all() {
    lock(&ATTENDED).clear();
    IS_ANY_ATTENDED.set(false);
}

impl Meter {
    /// None if no profile of time is running. The thread must have the request's labels.
    pub fn start(ruby: &Ruby, outer: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let thread = current(ruby)?;
        let meter = Arc::new(Self {
            thread: thread.serial(),
            outer: outwards(outer.filter(|_| outwards(outer).count() < MOST_NESTED))
                .find(|outer| outer.is_open_on(thread))
                .cloned(),
            start: os::now(),
            first_labels: thread.labels(),
            progress: Mutex::default(),
        });
        switch(thread, Some(&meter), meter.start);
        Some(meter)
    }

    fn is_open_on(&self, thread: &ThreadState) -> bool {
        self.thread == thread.serial() && !lock(&self.progress).has_ended
    }

    /// Relabels earlier samples with the final route, unless the thread has switched requests.
    ///
    /// With `has_own_labels`, the calling thread has just got the request's new labels and no others.
    pub fn note_renaming(&self, ruby: &Ruby, has_own_labels: bool) {
        let own = current(ruby).filter(|_| has_own_labels);
        let (labels, mut progress) = (own.map(ThreadState::labels), lock(&self.progress));
        if progress.was_left {
            return;
        }
        progress.renamed_at = Some(os::now());
        if labels.is_some() && !progress.later_labels.contains(&labels) {
            progress.later_labels.rotate_right(1);
            progress.later_labels[0] = labels;
        }
    }

    /// Gives every running session the record, of which `known` has what only Ruby code knows. The
    /// calling thread must have the request's labels.
    pub fn finish(self: &Arc<Self>, ruby: &Ruby, name: &str, known: Request) -> Result<(), Error> {
        let (thread, end) = (current(ruby), os::now());
        let had_ended = std::mem::replace(&mut lock(&self.progress).has_ended, true);
        let Some(thread) = thread.filter(|_| !had_ended) else {
            return Ok(());
        };
        switch(thread, Some(self), end);
        let request = Request {
            labels: thread.labels(),
            end,
            ..known
        };
        self.log(ruby, name, request)
    }

    /// The same for a request that goes on, from any thread. The ids of its labels may have been
    /// freed since it began, so it takes them anew.
    pub fn note_unfinished(
        self: &Arc<Self>,
        ruby: &Ruby,
        name: &str,
        set: LabelSet,
        known: Request,
    ) -> Result<(), Error> {
        let labels = labels::table().take(set, os::now());
        let request = Request {
            labels,
            end: os::now(),
            is_unfinished: true,
            ..known
        };
        self.log(ruby, name, request)
    }

    /// Adds what has been measured up to the request's `end`.
    fn log(self: &Arc<Self>, ruby: &Ruby, name: &str, known: Request) -> Result<(), Error> {
        let (mut progress, mut waits) = (lock(&self.progress), WaitTimes::default());
        let sites = match known.is_unfinished {
            true => progress.waits.clone(),
            false => std::mem::take(&mut progress.waits),
        };
        drop(progress);
        for (site, time) in sites {
            waits.0[site.kind(ruby)? as usize] += time;
        }
        let Progress {
            mut used,
            renamed_at,
            later_labels,
            has_ended,
            ..
        } = *lock(&self.progress);
        // Finding a wait's kind calls Ruby, so another thread may have finished the request since.
        if has_ended && known.is_unfinished {
            return Ok(());
        }
        let mut registry = registry::lock();
        if let Some((last, since)) = lock(&ATTENDED).get(&self.thread)
            && outwards(Some(last)).any(|meter| Arc::ptr_eq(meter, self))
            && let Some(own) = registry.states().find(|it| it.serial() == self.thread)
        {
            used.add_since(since, &own.counters(known.end));
        }
        let split = used.split(known.end - self.start);
        let request = Request {
            start: self.start,
            split,
            waits: waits.blocked_in(&split),
            allocations: used.allocations,
            ..known
        };
        for session in &mut registry.running {
            if session.timeline.thread(self.thread).is_none() {
                continue;
            }
            let log = &mut session.requests;
            let outcome = contain(|| {
                let request = Request {
                    name: log.name(name),
                    ..request.clone()
                };
                let provisional = renamed_at.map(|until| Provisional {
                    first: self.first_labels,
                    later: later_labels,
                    until,
                });
                log.push(Entry {
                    thread: self.thread,
                    request,
                    provisional,
                });
            });
            if let Err(failure) = outcome {
                session.failure.get_or_insert(failure.to_string());
            }
        }
        Ok(())
    }
}
