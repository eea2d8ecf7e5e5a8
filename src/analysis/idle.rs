//! Tells a thread that waits for work from one that waits in the middle of its work.
//!
//! An idle wait is left out of most reports, so in doubt a wait isn't idle.

use super::wait_kind::{Call, DEPTH, WaitKinds, starts_with_any};
use crate::memory::Grow;
use crate::profile::WaitKind;
use crate::profile::{LabelsId, Profile, Sample, State, Thread};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// Where servers and thread pools wait for work. A wait is theirs if they make it themselves.
const PARKING_PLACES: &[&str] = &[
    "Puma::ThreadPool#spawn_thread",
    "Puma::ThreadPool::Automaton#start!",
    "Puma::Server#handle_servers",
    "Puma::Reactor#select_loop",
    "Puma::Single#run",
    "Puma::Cluster#run",
    "Puma::Cluster::Worker#run",
    "Sidekiq::CLI#launch",
    "Sidekiq::Launcher#start_heartbeat",
    "Sidekiq::Scheduled::Poller#wait",
    "Sidekiq::Scheduled::Poller#initial_wait",
    "Concurrent::RubyThreadPoolExecutor::Worker#create_worker",
    "Concurrent::TimerSet#process_tasks",
    "ActiveRecord::ConnectionAdapters::ConnectionPool::Reaper.spawn_thread",
    "Timeout.create_timeout_thread",
    "Timeout::State#create_timeout_thread",
    "WEBrick::GenericServer#start",
];

/// Any IO under this is a wait for the next job.
const FETCHES_JOBS: &str = "Sidekiq::BasicFetch#retrieve_work";

/// A method of the application's with such a name is taken to be a worker's loop.
const LOOP_NAMES: [&str; 5] = ["#run", "#work", "#start", "loop", "worker"];

/// A library's own thread waits for work within this many calls of its block.
const LIBRARY_LOOP_DEPTH: usize = 4;

/// A thread that is blocked for this share of its time is parked.
const PARKED_SHARE: f64 = 0.98;

/// What a stack says about a wait in it.
#[derive(Clone, Copy, PartialEq)]
enum Site {
    /// It is in the list above. Such a thread may have inherited labels from whatever started it.
    ParkingPlace,
    /// An event loop with no fiber to run. Its fibers' waits count instead.
    EventLoop,
    /// It takes from a queue or accepts a connection, at the top of its thread.
    Intake {
        is_in_loop: bool,
    },
    /// It sleeps at the top of its thread, as a timer does.
    Timer,
    MidJob,
}

pub struct Idleness<'a> {
    pub kinds: WaitKinds<'a>,
    sites: RefCell<FxHashMap<StackId, Site>>,
}

impl<'a> Idleness<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            kinds: WaitKinds::new(profile),
            sites: RefCell::default(),
        }
    }

    /// Whether each of the thread's samples is an idle wait.
    pub fn of_thread(&self, thread: &Thread) -> impl Fn(&Sample) -> bool + use<'_, 'a> {
        let (is_start, habits) = (thread.is_start, thread.habits());
        let goes_on = habits.goes_on;
        move |sample| {
            let is_unlabelled = sample.labels == LabelsId::default();
            let came_back = || habits.revisited.contains(&sample.stack);
            sample.state == State::Blocked
                && match self.site(sample.stack) {
                    Site::ParkingPlace => true,
                    Site::EventLoop => is_unlabelled,
                    _ if is_start || !is_unlabelled => false,
                    Site::Intake { is_in_loop } => is_in_loop || goes_on || came_back(),
                    Site::Timer => goes_on && habits.blocked_share >= PARKED_SHARE,
                    Site::MidJob => false,
                }
        }
    }

    /// The same for the wait of a suspended fiber.
    pub fn of_fiber(&self, stack: StackId, labels: LabelsId) -> bool {
        labels == LabelsId::default() && self.site(stack) == (Site::Intake { is_in_loop: true })
    }

    fn site(&self, stack: StackId) -> Site {
        let mut sites = self.sites.borrow_mut();
        sites.make_room(1);
        *sites.entry(stack).or_insert_with(|| {
            site_of(
                self.kinds.of(stack),
                &Vec::from_iter(self.kinds.calls(stack)),
            )
        })
    }
}

fn site_of(kind: WaitKind, calls: &[Call]) -> Site {
    let Some(leaf) = calls.first().filter(|_| !kind.has_holders()) else {
        return Site::MidJob;
    };
    let caller = calls.iter().find(|call| !call.is_plumbing).unwrap_or(leaf);
    let fetches_job = || kind == WaitKind::Io && calls.iter().any(|call| call.name == FETCHES_JOBS);
    if PARKING_PLACES.contains(&caller.name) || fetches_job() {
        return Site::ParkingPlace;
    }
    let selects = kind == WaitKind::Io && leaf.name.ends_with("select");
    if selects && caller.name.contains("Scheduler#") {
        return Site::EventLoop;
    }
    let takes_work = match kind {
        WaitKind::Queue => !starts_with_any(leaf.name, &["Thread::SizedQueue#push"]),
        _ => {
            selects
                || calls
                    .iter()
                    .take_while(|call| call.is_plumbing)
                    .any(|call| call.name.contains("accept"))
        }
    };
    match top_of_thread(calls) {
        Some(is_in_loop) if takes_work => Site::Intake { is_in_loop },
        Some(_) if kind == WaitKind::Sleep => Site::Timer,
        _ => Site::MidJob,
    }
}

/// If the wait is made by the thread's own block or its worker's loop, whether a `loop` is around
/// it.
fn top_of_thread(calls: &[Call]) -> Option<bool> {
    // A block that `loop` or `synchronize` runs is a part of the method that it is in.
    let is_method = |&index: &usize| {
        !calls[index].is_plumbing && calls.get(index + 1).is_none_or(|outer| !outer.is_plumbing)
    };
    let methods = Vec::from_iter((0..calls.len()).filter(is_method));
    let loop_at = calls.iter().rposition(|call| call.name == "Kernel#loop");
    let is_top = match calls.iter().rposition(|call| call.is_app) {
        _ if calls.len() == DEPTH => false,
        None => methods.len() <= LIBRARY_LOOP_DEPTH,
        // A library that calls the application has given it a job, unless it only starts a fiber.
        Some(outermost)
            if calls[outermost + 1..]
                .iter()
                .any(|call| !call.name.starts_with("Async::")) =>
        {
            false
        }
        Some(outermost) => {
            let (innermost, depth) = (
                *methods.first()?,
                methods.partition_point(|&index| index <= outermost),
            );
            let has_loop_name = LOOP_NAMES
                .iter()
                .any(|name| calls[innermost].name.ends_with(name));
            match loop_at {
                Some(at) => at < innermost && depth <= 2,
                None => depth == 1 || (depth == 2 && has_loop_name),
            }
        }
    };
    is_top.then_some(loop_at.is_some())
}
