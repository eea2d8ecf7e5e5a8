//! Puts the threads of a dump into words.

use super::Answer;
use crate::analysis::Attribution;
use crate::analysis::{Place, WaitKind};
use crate::profile::{Meta, Profile};
use crate::remote::{Dump, Obstacle, ThreadDump, ThreadStatus};
use crate::report::Cell;
use crate::stack_table::{Func, Interner, StackId};

/// A shorter time in one state isn't mentioned.
const LEAST_SECONDS: f64 = 0.1;

/// A dump's stacks, in the form that the analyses of a profile take.
pub struct Stacks {
    profile: Profile,
    by_thread: Vec<Option<StackId>>,
}

impl Stacks {
    /// The dump must have passed [`Dump::is_whole`].
    pub fn of(Answer { process, dump }: &Answer) -> Self {
        let func = |(name, path): &(String, String)| Func {
            name: name.as_str().into(),
            absolute_path: path.as_str().into(),
            ..Func::default()
        };
        let (funcs, mut stacks) = (
            Vec::from_iter(dump.methods.iter().map(func)),
            Interner::default(),
        );
        let intern = |thread: &ThreadDump| {
            let frames = thread.stack.iter().rev();
            stacks.intern_named(frames.map(|&(method, line)| (&funcs[method], line)))
        };
        let by_thread = dump.threads.iter().map(intern).collect();
        let profile = Profile {
            meta: Meta {
                roots: process.roots.clone(),
                ..Meta::default()
            },
            stacks: stacks.table().clone(),
            ..Profile::default()
        };
        Self { profile, by_thread }
    }
}

/// The threads of a dump. Each method takes a thread's index.
pub struct Threads<'a> {
    pub dump: &'a Dump,
    pub deadlocks: Vec<Vec<usize>>,
    stacks: &'a [Option<StackId>],
    attribution: Attribution<'a>,
}

impl<'a> Threads<'a> {
    pub fn new(dump: &'a Dump, stacks: &'a Stacks) -> Self {
        Self {
            dump,
            deadlocks: dump.deadlocks(),
            stacks: &stacks.by_thread,
            attribution: Attribution::new(&stacks.profile),
        }
    }

    /// The threads that explain most come first. The gem's own are left out while they wait.
    pub fn in_order(&self) -> Vec<usize> {
        let threads = &self.dump.threads;
        let mut is_holder = vec![false; threads.len()];
        let awaited = threads.iter().filter_map(|thread| thread.awaits.as_ref());
        for awaited in awaited.filter(|awaited| awaited.obstacle != Obstacle::Thread) {
            (awaited.holders.iter()).for_each(|&holder| is_holder[holder] = true);
        }
        let is_shown = |&index: &usize| {
            !threads[index].is_own || threads[index].status <= ThreadStatus::Native
        };
        let mut order = Vec::from_iter((0..threads.len()).filter(is_shown));
        order.sort_by_cached_key(|&index| {
            let thread = &threads[index];
            let in_flight = thread.request.as_ref().map(|it| it.seconds.unwrap_or(0.0));
            (
                !(self.dump.stuck_for.is_some() && thread.status <= ThreadStatus::Running),
                !self.deadlocks.iter().any(|ring| ring.contains(&index)),
                !is_holder[index],
                thread.status,
                std::cmp::Reverse(in_flight.map(|time| (time * 1e6) as u64)),
                !matches!(self.wait(index), Some(WaitKind::Lock | WaitKind::Pool)),
            )
        });
        order
    }

    pub fn name(&self, index: usize) -> String {
        let thread = &self.dump.threads[index];
        match thread.name.as_ref().filter(|name| !name.is_empty()) {
            Some(name) => name.clone(),
            None if thread.is_main => "main".into(),
            None => format!("thread {}", thread.native_id.unwrap_or(index as u64)),
        }
    }

    pub fn names(&self, indexes: &[usize]) -> String {
        let mut names = Vec::from_iter(indexes.iter().map(|&index| self.name(index)));
        match names.pop() {
            Some(last) if !names.is_empty() => format!("{} and {last}", names.join(", ")),
            only => only.unwrap_or_default(),
        }
    }

    /// What a blocked thread waits for.
    pub fn wait(&self, index: usize) -> Option<WaitKind> {
        let thread = &self.dump.threads[index];
        let kind = match thread.awaits.as_ref().map(|awaited| awaited.obstacle) {
            Some(Obstacle::Lock) => WaitKind::Lock,
            Some(Obstacle::Pool) => WaitKind::Pool,
            Some(Obstacle::Thread) => WaitKind::Thread,
            None => self.stacks[index].map_or(WaitKind::Other, |it| self.attribution.kinds.of(it)),
        };
        (thread.status == ThreadStatus::Blocked).then_some(kind)
    }

    /// The threads that this thread waits for.
    pub fn holders(&self, index: usize) -> Vec<usize> {
        let threads = &self.dump.threads;
        if threads[index].status == ThreadStatus::GvlWait {
            let has_gvl = |&other: &usize| threads[other].status <= ThreadStatus::Running;
            return (0..threads.len()).filter(has_gvl).collect();
        }
        let awaited = threads[index].awaits.as_ref();
        awaited.map_or(Vec::new(), |awaited| awaited.holders.clone())
    }

    /// What the thread is doing, and for how long.
    pub fn activity(&self, index: usize) -> String {
        let thread = &self.dump.threads[index];
        let holders = self.names(&self.holders(index));
        let held = |what: &str| match holders.is_empty() {
            true => format!("waiting {what}"),
            false => format!("waiting {what}, held by {holders}"),
        };
        let activity = match (thread.status, thread.awaits.as_ref().map(|it| it.obstacle)) {
            (ThreadStatus::Gc, _) => "in GC".into(),
            (ThreadStatus::Running, _) => "running".into(),
            (ThreadStatus::Native, _) => "computing without the GVL".into(),
            (ThreadStatus::GvlWait, _) => held("for the GVL"),
            (_, Some(Obstacle::Lock)) => held("on a lock"),
            (_, Some(Obstacle::Pool)) => held("on a pool"),
            (_, Some(Obstacle::Thread)) => format!("waiting for {holders} to end"),
            (_, None) => self.stacks[index].map_or("waiting".into(), |stack| {
                format!("waiting {}", self.attribution.kinds.phrase(stack))
            }),
        };
        match thread.seconds.filter(|&time| time >= LEAST_SECONDS) {
            Some(time) => format!("{activity}, for at least {}", Cell::time(time)),
            None => activity,
        }
    }

    /// The line of the thread's stack that a reader can act on.
    pub fn line(&self, index: usize) -> Option<Place> {
        self.stacks[index].map(|stack| self.attribution.line(stack))
    }

    /// The thread's stack, innermost frame first.
    pub fn frames(&self, index: usize) -> Vec<Place> {
        let table = &self.attribution.profile.stacks;
        let frames = self.stacks[index]
            .iter()
            .flat_map(|&it| table.frames_of(it));
        frames
            .map(|frame| self.attribution.line_of(frame))
            .collect()
    }
}
