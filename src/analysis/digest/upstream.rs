//! Sums the HTTP calls that each request waits for on its own thread, and so one after another.

use crate::analysis::requests::finished;
use crate::analysis::{Filter, WaitKinds};
use crate::memory::Grow;
use crate::profile::{Mode, Profile, Sample, State};
use crate::rows::Sums;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Parts of the names of the methods whose waits are a [`Stage::Transfer`].
const TRANSFERS: &[&str] = &[
    "#connect",
    "#write",
    "#close",
    "_nonblock",
    "#read_body",
    "Body#",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Caller {
    Route(Arc<str>),
    Job(Arc<str>),
    /// An index into the threads of a program that has no requests.
    Thread(usize),
}

#[derive(Default)]
pub struct Upstream(pub Sums<Caller, Calls>);

/// The times are seconds.
#[derive(Default)]
pub struct Calls {
    pub count: f64,
    /// How many requests made any call, and their own length.
    pub requests: f64,
    pub served: f64,
    /// The sum of each request's longest call, which is what would be left if its calls overlapped.
    pub longest: f64,
    pub by_stack: Sums<StackId, f64>,
}

/// What a wait in an HTTP client is for.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Response,
    /// Connecting, sending, or more of a body. Such a wait is no call of its own.
    Transfer,
}

/// One wait, and its seconds.
type Wait = (StackId, Stage, f64);

impl Upstream {
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        if part.meta.mode != Mode::Wall {
            return;
        }
        let (kinds, keeps) = (WaitKinds::new(part), filter.samples(part));
        let mut stages = FxHashMap::default();
        let mut waits_of = |samples: &mut dyn Iterator<Item = &Sample>| {
            let (mut samples, mut waits) = (samples.peekable(), Vec::<Wait>::new());
            while let Some(&first) = samples.next() {
                if first.state != State::Blocked || !keeps(first.stack, first.labels) {
                    continue;
                }
                stages.make_room(1);
                let stage = stages.entry(first.stack);
                if let Some(stage) = *stage.or_insert_with(|| stage_of(&kinds, first.stack)) {
                    let second = samples.next_if(|next| is_other_half(&first, next));
                    let weight = first.weight as f64 + second.map_or(0.0, |it| it.weight as f64);
                    waits.make_room(1);
                    waits.push((first.stack, stage, weight * part.meta.interval as f64 / 1e9));
                }
            }
            waits
        };
        for served in finished(part, filter) {
            let (request, waits) = (served.request, waits_of(&mut served.samples(&part.labels)));
            if waits.is_empty() {
                continue;
            }
            let is_job = part.labels[request.labels].iter().any(|it| it.0 == "job");
            let caller = if is_job { Caller::Job } else { Caller::Route };
            let (calls, count) = (self.0.at(caller(request.name.clone())), request.count());
            calls.longest += count * calls.add(&waits, count);
            calls.requests += count;
            calls.served += count * request.length() as f64 / 1e9;
        }
        let (servers, keeps_thread) = (part.servers(), filter.threads());
        for (index, thread) in part.threads.iter().enumerate() {
            if servers.contains(&thread.pid) || !keeps_thread(thread) {
                continue;
            }
            let waits = waits_of(&mut thread.samples.iter());
            if !waits.is_empty() {
                let calls = self.0.at(Caller::Thread(index));
                calls.longest = calls.add(&waits, 1.0).max(calls.longest);
                calls.requests = 1.0;
            }
        }
    }
}

impl Calls {
    pub fn seconds(&self) -> f64 {
        self.by_stack.values.iter().sum()
    }

    /// Adds the waits of `count` like requests, and returns the length of the longest call. Each call
    /// has an equal share of the transfers.
    fn add(&mut self, waits: &[Wait], count: f64) -> f64 {
        let (mut calls, mut longest, mut transfers) = (0.0_f64, 0.0_f64, 0.0);
        for &(stack, stage, seconds) in waits {
            *self.by_stack.at(stack) += count * seconds;
            match stage {
                Stage::Response => (calls, longest) = (calls + 1.0, longest.max(seconds)),
                Stage::Transfer => transfers += seconds,
            }
        }
        self.count += count * calls;
        longest + transfers / calls.max(1.0)
    }
}

fn stage_of(kinds: &WaitKinds, stack: StackId) -> Option<Stage> {
    if !kinds.is_on_http(stack) {
        return None;
    }
    let mut library = kinds.calls(stack).take_while(|call| !call.is_app);
    let transfers = |name: &str| TRANSFERS.iter().any(|part| name.contains(part));
    Some(match library.any(|call| transfers(call.name)) {
        true => Stage::Transfer,
        false => Stage::Response,
    })
}

/// A long wait is two samples, with half of its weight each.
fn is_other_half(first: &Sample, next: &Sample) -> bool {
    (next.state, next.stack) == (first.state, first.stack)
        && matches!(first.weight.checked_sub(next.weight), Some(0 | 1))
}
