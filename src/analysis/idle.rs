//! Tells a thread that waits for work from one that waits in the middle of its work.
//!
//! In a process that serves requests or jobs, any wait outside them is idle unless it holds one up.
//! Elsewhere only the stack can tell. An idle wait is left out of most reports, so in doubt a wait
//! there isn't idle.

use super::boot::is_booting;
use super::hold_ups::HoldUps;
use super::one_trace::is_one_trace;
use super::wait_kind::{Call, DEPTH, WaitKinds, method_name, starts_with_any};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Profile, Sample, State, Thread, WaitKind};
use crate::stack_table::{Func, StackId};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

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
    "Unicorn::Waiter#get_readers",
    "Unicorn::SelectWaiter#get_readers",
    "Unicorn::HttpServer#master_sleep",
    "Pitchfork::Waiter#get_readers",
    "Pitchfork::SelectWaiter#get_readers",
    "Pitchfork::HttpServer#master_sleep",
    "Pitchfork::HttpServer#monitor_sleep",
    "SolidQueue::Processes::Interruptible#interruptible_sleep",
    "GoodJob::CLI#start",
    "Resque::Worker#work",
    "Resque::Worker#perform_with_fork",
    "Delayed::Worker#start",
];

/// Whatever is under these looks for the next job. Only a wait for a pool is then a real one.
const FETCHES_JOBS: &[&str] = &[
    "Sidekiq::BasicFetch#retrieve_work",
    "SolidQueue::Processes::Poller#start_loop",
    "GoodJob::Notifier#create_listen_task",
    "GoodJob::Notifier#wait_for_notify",
    "Resque::Worker#reserve",
    "Resque::Worker#start_heartbeat",
    "Delayed::Worker#reserve_job",
    "DRb::DRbMessage#recv_request",
    "ActiveSupport::Testing::Parallelization#shutdown",
    "ParallelTests::CLI#execute_in_parallel",
];

/// How many of a stack's innermost frames are searched for a [`Context`].
const CONTEXT_DEPTH: usize = 512;

/// A method of the application's with such a name is taken to be a worker's loop.
const LOOP_NAMES: [&str; 5] = ["#run", "#work", "#start", "loop", "worker"];

/// A library's own thread waits for work within this many calls of its block.
const LIBRARY_LOOP_DEPTH: usize = 4;

/// A thread that is blocked for this share of its time is parked.
const PARKED_SHARE: f64 = 0.98;

/// What a frame says of every wait under it.
#[derive(Clone, Copy, PartialEq)]
enum Context {
    /// `VernierRs.idle`.
    Idle,
    FetchesJobs,
    /// A request, which puts an end to the contexts outside it.
    Request,
    Boot,
}

/// What a stack says about a wait in it.
#[derive(Clone, Copy, PartialEq)]
enum Site {
    /// A known wait for work. Such a thread may have inherited labels from whatever started it.
    ParkingPlace,
    /// An event loop with no fiber to run. Its fibers' waits count instead.
    EventLoop,
    /// It takes from a queue or accepts a connection, at the top of its thread.
    Intake {
        is_in_loop: bool,
    },
    /// It sleeps at the top of its thread, as a timer does.
    Timer,
    /// A worker checks a connection out before its job begins.
    Pool,
    Boot,
    MidJob {
        /// The application's code waits for something other than work, as a request's helper would.
        may_help: bool,
    },
}

pub struct Idleness<'a> {
    pub kinds: WaitKinds<'a>,
    profile: &'a Profile,
    servers: BTreeSet<u32>,
    /// By function.
    contexts: Vec<Option<Context>>,
    sites: RefCell<FxHashMap<StackId, Site>>,
    hold_ups: OnceCell<HoldUps>,
}

impl<'a> Idleness<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            kinds: WaitKinds::new(profile),
            profile,
            servers: profile.servers(),
            contexts: memory::collect(profile.stacks.funcs.iter().map(context_of)),
            sites: RefCell::default(),
            hold_ups: OnceCell::new(),
        }
    }

    /// Whether the thread's process serves requests or jobs.
    fn serves(&self, thread: &Thread) -> bool {
        self.servers.contains(&thread.pid)
    }

    /// Whether each of the thread's samples is an idle wait.
    pub fn of_thread(&self, thread: &Thread) -> impl Fn(&Sample) -> bool + use<'_, 'a> {
        let (serves, process) = (self.serves(thread), thread.process());
        let is_new = !thread.serves;
        let (is_start, is_main) = (thread.is_start, thread.identity.is_main);
        let habits = match serves {
            true => Default::default(),
            false => thread.habits(),
        };
        let is_all_work = is_one_trace(self.profile);
        move |sample| {
            if sample.state != State::Blocked {
                return false;
            }
            let is_unlabelled = sample.labels == LabelsId::default();
            let came_back = || habits.revisited.contains(&sample.stack);
            match self.site(sample.stack) {
                Site::ParkingPlace => true,
                Site::Pool => false,
                _ if is_all_work => false,
                _ if serves && self.profile.labels.is_of_request(sample.labels) => false,
                Site::Boot
                    if serves && is_new && self.hold_ups().is_before_all(process, sample) =>
                {
                    false
                }
                site if serves => {
                    let may_help = site == Site::MidJob { may_help: true } && !is_main;
                    !self.hold_ups().is_in_the_way(process, sample, may_help)
                }
                Site::EventLoop => is_unlabelled,
                _ if is_start || !is_unlabelled => false,
                Site::Intake { is_in_loop } => is_in_loop || habits.goes_on || came_back(),
                Site::Timer => habits.goes_on && habits.blocked_share >= PARKED_SHARE,
                Site::Boot | Site::MidJob { .. } => false,
            }
        }
    }

    /// The same for the wait of a suspended fiber.
    pub fn of_fiber(&self, thread: &Thread, stack: StackId, labels: LabelsId) -> bool {
        match self.site(stack) {
            Site::ParkingPlace => true,
            Site::Pool => false,
            _ if self.serves(thread) => {
                !self.profile.labels.is_of_request(labels) && !self.hold_ups().ever_owns(stack)
            }
            site => labels == LabelsId::default() && site == (Site::Intake { is_in_loop: true }),
        }
    }

    /// Whether the stack is looking for the next job.
    pub fn looks_for_work(&self, stack: StackId) -> bool {
        let context = self.context(stack);
        matches!(context, Some(Context::Idle | Context::FetchesJobs))
    }

    fn hold_ups(&self) -> &HoldUps {
        let is_for_thread = |stack| {
            matches!(self.kinds.of(stack), WaitKind::Queue | WaitKind::Thread)
                && self.site(stack) != Site::ParkingPlace
        };
        (self.hold_ups).get_or_init(|| HoldUps::of(self.profile, is_for_thread))
    }

    /// The innermost context, where any other goes before the boot.
    fn context(&self, stack: StackId) -> Option<Context> {
        let frames = self.profile.stacks.frames_of(stack).take(CONTEXT_DEPTH);
        let all = frames.filter_map(|frame| self.contexts[frame.func.index()]);
        all.min_by_key(|&context| context == Context::Boot)
    }

    fn site(&self, stack: StackId) -> Site {
        let mut sites = self.sites.borrow_mut();
        sites.make_room(1);
        *sites.entry(stack).or_insert_with(|| {
            let (kind, context) = (self.kinds.of(stack), self.context(stack));
            let site = site_of(kind, &Vec::from_iter(self.kinds.calls(stack)));
            match (context, site) {
                (Some(Context::Idle), _) => Site::ParkingPlace,
                _ if kind == WaitKind::Pool => Site::Pool,
                (Some(Context::FetchesJobs), _) => Site::ParkingPlace,
                (Some(Context::Boot), Site::MidJob { .. }) => Site::Boot,
                _ => site,
            }
        })
    }
}

fn context_of(func: &Func) -> Option<Context> {
    let name = method_name(&func.name);
    match name {
        "VernierRs.idle" => Some(Context::Idle),
        "VernierRs::Request#run" | "VernierRs::Middleware::Exchange#call" => Some(Context::Request),
        _ if FETCHES_JOBS.contains(&name) => Some(Context::FetchesJobs),
        _ => is_booting(func).then_some(Context::Boot),
    }
}

fn site_of(kind: WaitKind, calls: &[Call]) -> Site {
    let Some(leaf) = calls.first().filter(|_| !kind.has_holders()) else {
        return Site::MidJob { may_help: false };
    };
    let caller = calls.iter().find(|call| !call.is_plumbing).unwrap_or(leaf);
    if PARKING_PLACES.contains(&caller.name) {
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
        _ => Site::MidJob {
            may_help: !takes_work && calls.iter().any(|call| call.is_app),
        },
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
