//! Tells from a stack what a wait in it was for.

use crate::memory::Grow;
use crate::profile::WaitKind::{self, *};
use crate::profile::{Origin, Profile, SpanKind, gem_file};
use crate::stack_table::{Frame, Func, Interner, StackId, is_profilers};
use rustc_hash::FxHashSet;

/// How many of a stack's innermost frames are looked at.
pub const DEPTH: usize = 64;

/// In all of these tables, a pattern is the start of a method's name.
///
/// The kind of wait that ends in each method. The first match counts.
const PRIMITIVES: &[(&str, WaitKind)] = &[
    ("Thread::Mutex#sleep", Queue),
    ("Thread::ConditionVariable#", Queue),
    ("Monitor#wait_for_cond", Queue),
    ("Thread::Queue#", Queue),
    ("Thread::SizedQueue#", Queue),
    ("Ractor", Queue),
    ("Async::Condition#", Queue),
    ("Async::Notification#", Queue),
    ("Thread::Mutex#", Lock),
    ("Monitor#", Lock),
    ("File#flock", Lock),
    ("Async::Semaphore#wait", Lock),
    ("Thread#join", Thread),
    ("Thread#value", Thread),
    ("Kernel#sleep", Sleep),
    ("Kernel.sleep", Sleep),
    ("Thread.stop", Sleep),
    ("Async::Task#sleep", Sleep),
    ("Process.wait", Process),
    ("Process#wait", Process),
    ("Process::Status.wait", Process),
    ("Kernel#system", Process),
    ("Kernel.system", Process),
    ("Kernel#`", Process),
    ("Kernel.`", Process),
    ("Kernel#select", Io),
    ("Kernel.select", Io),
    ("Kernel#gets", Io),
    ("Kernel#open", Io),
    ("IO", Io),
    ("File", Io),
    ("Dir", Io),
    ("ARGF", Io),
    ("Socket", Io),
    ("BasicSocket", Io),
    ("IPSocket", Io),
    ("TCPS", Io),
    ("UDPSocket", Io),
    ("UNIXS", Io),
    ("Addrinfo", Io),
    ("OpenSSL::SSL::", Io),
    ("NIO::", Io),
];

/// What a wait on a queue or a thread really is, if one of these made it.
const BUILT_ON_PRIMITIVES: &[(&str, WaitKind)] = &[
    ("ConnectionPool#", Pool),
    ("ActiveRecord::ConnectionAdapters::ConnectionPool", Pool),
    ("Sequel::ThreadedConnectionPool#", Pool),
    ("Sequel::TimedQueueConnectionPool#", Pool),
    ("Sequel::ShardedThreadedConnectionPool#", Pool),
    ("Sequel::ShardedTimedQueueConnectionPool#", Pool),
    ("Async::Pool::", Pool),
    ("ActiveSupport::Concurrency::ShareLock#", Lock),
    ("Concurrent::ReadWriteLock#", Lock),
    ("Concurrent::ReentrantReadWriteLock#", Lock),
    ("Concurrent::MutexSemaphore#", Lock),
    ("Async::Task#", Thread),
    ("Async::Barrier#", Thread),
    ("Open3", Process),
    // It sleeps on a pool's stack, which is always empty.
    ("Sidekiq::Scheduled::Poller#", Sleep),
];

/// Where `load_async`'s caller waits for the lock that a pool's thread holds during the query.
const AWAITS_QUERY: &[&str] = &[
    "ActiveRecord::FutureResult#execute_or_wait",
    "ActiveRecord::ConnectionAdapters::QueryIntent#execute_or_wait",
];

/// Who is at the other end, for a wait under each library.
const PEERS: &[(&str, &str)] = &[
    ("Net::HTTP", "HTTP"),
    ("HTTP::", "HTTP"),
    ("HTTPX::", "HTTP"),
    ("Faraday::", "HTTP"),
    ("Excon::", "HTTP"),
    ("Ethon::", "HTTP"),
    ("Async::HTTP::Client", "HTTP"),
    ("PG::", "the database"),
    ("Mysql2::", "the database"),
    ("Trilogy", "the database"),
    ("SQLite3::", "the database"),
    ("Redis", "Redis"),
    ("Dalli::", "Memcached"),
];

/// Where a fiber that is ready lets another run first.
const YIELDS: &[&str] = &[
    "Fiber.schedule",
    "Async::Task#schedule",
    "Async::Task#yield",
    "Async::Semaphore::",
];

/// Methods that only help their caller to wait.
const HELPERS: &[&str] = &[
    "Kernel#loop",
    "Kernel#catch",
    "Thread.handle_interrupt",
    "MonitorMixin",
    "ConnectionPool::TimedStack#",
    "Concurrent::Synchronization::",
    "Concurrent::Event#",
    "ActiveSupport::Concurrency::LoadInterlockAwareMonitor",
    "ActiveSupport::Concurrency::ThreadLoadInterlockAwareMonitor#",
    "Async::Promise#",
    "Async::Queue#",
];

/// One frame of a waiting stack.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub frame: Frame,
    pub name: &'a str,
    pub is_app: bool,
    /// It is a primitive or a helper, and says nothing of why there is a wait.
    pub is_plumbing: bool,
}

/// Reads the stacks of one profile.
pub struct WaitKinds<'a> {
    profile: &'a Profile,
    /// Where the VM was seen to wait for a mutex, as it does in `require`.
    on_mutex: FxHashSet<StackId>,
}

impl<'a> WaitKinds<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut on_mutex = FxHashSet::default();
        for span in profile.everyone().iter().flat_map(|thread| &thread.spans) {
            if matches!(span.kind, SpanKind::Awaits(_)) {
                on_mutex.make_room(1);
                on_mutex.extend(span.stack);
            }
        }
        Self { profile, on_mutex }
    }

    /// Up to [`DEPTH`] of them, innermost first, without native frames or the profiler's own.
    pub fn calls(&self, stack: StackId) -> impl Iterator<Item = Call<'a>> + Clone + use<'a> {
        let (table, roots) = (&*self.profile.stacks, &self.profile.meta.roots);
        let stacks = std::iter::successors(Some(stack), |&id| table[id].parent);
        stacks.take(DEPTH).filter_map(move |id| {
            let frame = table.leaf(id);
            let func = &table[frame.func];
            let (name, (origin, file)) = (method_name(&func.name), roots.locate_func(func));
            // A gem waits as a library does, even if it is the program.
            let is_app = origin == Origin::App && gem_file(&file).is_none();
            let is_plumbing =
                starts_with_any(name, HELPERS) || (!is_app && look_up(PRIMITIVES, name).is_some());
            let call = Call {
                frame,
                name,
                is_app,
                is_plumbing,
            };
            (origin != Origin::Native && !is_profilers(name)).then_some(call)
        })
    }

    pub fn of(&self, stack: StackId) -> WaitKind {
        let mut calls = self.calls(stack);
        let primitive = calls
            .clone()
            .next()
            .and_then(|leaf| look_up(PRIMITIVES, leaf.name));
        match primitive {
            Some(kind @ (Queue | Thread)) => {
                let caller = calls.find(|call| !call.is_plumbing);
                caller
                    .and_then(|call| look_up(BUILT_ON_PRIMITIVES, call.name))
                    .unwrap_or(kind)
            }
            Some(Lock) if self.awaits_query(stack) => Io,
            Some(kind) => kind,
            None if self.on_mutex.contains(&stack) => Lock,
            None if self.peer(stack).is_some() => Io,
            None => Other,
        }
    }

    /// What a wait is for, in words that follow "waiting".
    pub fn phrase(&self, stack: StackId) -> String {
        match self.of(stack) {
            Lock => "on a lock".into(),
            Pool => "on a pool".into(),
            Queue => "on a queue".into(),
            Io => format!("on {}", self.peer(stack).unwrap_or("IO")),
            Sleep => "in a sleep".into(),
            Process => "on a child process".into(),
            Thread => "on a thread".into(),
            Other
                if self
                    .calls(stack)
                    .next()
                    .is_some_and(|leaf| starts_with_any(leaf.name, YIELDS)) =>
            {
                "for its turn".into()
            }
            Other => self
                .calls(stack)
                .next()
                .map_or("elsewhere".into(), |leaf| format!("in {}", leaf.name)),
        }
    }

    pub fn is_on_http(&self, stack: StackId) -> bool {
        self.of(stack) == Io && self.peer(stack) == Some("HTTP")
    }

    fn awaits_query(&self, stack: StackId) -> bool {
        let caller = self.calls(stack).find(|call| !call.is_plumbing);
        caller.is_some_and(|call| AWAITS_QUERY.contains(&call.name))
    }

    fn peer(&self, stack: StackId) -> Option<&'static str> {
        if self.awaits_query(stack) {
            return Some("the database");
        }
        let mut calls = self.calls(stack).take_while(|call| !call.is_app);
        calls.find_map(|call| look_up(PEERS, call.name))
    }
}

/// For a wait that is in no profile, given the names of its innermost methods, from the leaf on.
pub fn kind_of_wait(names: &[String]) -> WaitKind {
    let func = |name: &String| Func {
        name: name.as_str().into(),
        ..Func::default()
    };
    let (funcs, mut stacks) = (Vec::from_iter(names.iter().map(func)), Interner::default());
    let stack = stacks.intern_named(funcs.iter().rev().map(|func| (func, 0)));
    let profile = Profile {
        stacks: stacks.table().clone(),
        ..Profile::default()
    };
    stack.map_or(Other, |stack| WaitKinds::new(&profile).of(stack))
}

/// Without the "block in" that some Rubies put first.
pub fn method_name(label: &str) -> &str {
    let is_block = label.starts_with("block ") && !label.ends_with('>');
    label
        .split_once(" in ")
        .filter(|_| is_block)
        .map_or(label, |(_, name)| name)
}

pub fn starts_with_any(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| name.starts_with(pattern))
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    let found = table.iter().find(|(pattern, _)| name.starts_with(pattern));
    found.map(|&(_, value)| value)
}
