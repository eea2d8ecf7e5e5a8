//! Retained mode: the objects that were allocated during the profile, and are still alive.

use super::source::Source;
use crate::heap::{self, Census, Handle, Tracker};
use crate::ruby_api::stack_table::name_funcs;
use crate::sampler::SharedStacks;
use crate::vm::nogvl;
use crate::vm::thread::RubyThread;
use magnus::value::ReprValue;
use magnus::{Error, RArray, Ruby, Value};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{Allocation, Counts, Recording, Sample, Thread};
use vernier_rs_core::stack_table::{Func, StackTable};
use vernier_rs_core::{Nanos, os};

pub struct Retained {
    tracker: Handle,
    stacks: SharedStacks,
    /// Whether a snapshot collects garbage first. The last reading always does.
    collects: bool,
    /// The gem's `lib/vernier_rs`. What its code allocates, such as the VM's caches of its calls, is left out.
    own_code: String,
}

impl Retained {
    pub fn new(
        stacks: SharedStacks,
        rate: f64,
        limit: Option<usize>,
        collects: bool,
        own_code: String,
    ) -> Self {
        Self {
            tracker: Handle::new(stacks.clone(), rate, limit, false),
            stacks,
            collects,
            own_code,
        }
    }

    fn take_census(&self, ruby: &Ruby, is_last: bool) -> Result<Option<Census>, Error> {
        // A named frame is no longer pinned. It would keep its class among the survivors.
        name_funcs(ruby, &self.stacks)?;
        if self.tracker.with(|_| ()).is_some() {
            if is_last {
                heap::outlast_teardown(ruby)?;
            }
            if is_last || self.collects {
                ruby.module_gc().funcall::<_, _, Value>("start", ())?;
            }
        }
        self.tracker.census(ruby)
    }
}

impl Source for Retained {
    fn record(&self, ruby: &Ruby, _: Option<RArray>) -> Result<Nanos, Error> {
        self.tracker.collect(ruby).map(|()| os::now())
    }

    fn pause(&self, ruby: &Ruby) -> Nanos {
        self.tracker.drain(ruby);
        os::now()
    }

    fn cut(&self, ruby: &Ruby) -> Nanos {
        let reader = RubyThread::current(ruby);
        self.tracker.with(|tracker| tracker.reader = Some(reader));
        os::now()
    }

    fn shed(&self) {
        self.tracker.with(Tracker::shed);
    }

    fn read(&self, ruby: &Ruby, is_last: bool) -> Result<Recording, Error> {
        let census = self.take_census(ruby, is_last);
        self.tracker.with(|tracker| tracker.reader = None);
        if is_last {
            self.tracker.rest(ruby);
            self.tracker.with(|tracker| tracker.heap().clear());
        }
        let Some(census) = census? else {
            return Ok(Recording::default());
        };
        name_funcs(ruby, &self.stacks)?;
        let (table, own_code) = (lock(&self.stacks).table().clone(), &*self.own_code);
        nogvl::run(ruby, || {
            into_recording(census, &allocated_by(&table, own_code))
        })
    }
}

/// By stack, whether its innermost Ruby frame is in `folder`, or in the file of the same name.
fn allocated_by(table: &StackTable, folder: &str) -> Vec<bool> {
    let judge = |func: &Func| {
        let rest = func.filename().strip_prefix(folder);
        let is_built_in = func.filename().starts_with('<');
        (!is_built_in).then_some(rest.is_some_and(|rest| rest == ".rb" || rest.starts_with('/')))
    };
    let (funcs, mut stacks): (Vec<_>, Vec<bool>) =
        (table.funcs.iter().map(judge).collect(), Vec::new());
    for node in &table.stacks {
        stacks.push(
            funcs[table[node.frame].func.index()]
                .unwrap_or(node.parent.is_some_and(|up| stacks[up.index()])),
        );
    }
    stacks
}

fn into_recording(mut census: Census, is_own: &[bool]) -> Recording {
    let scale = 1.0 / census.rate;
    let mut allocations = census.allocations();
    allocations.retain(|object| !is_own[object.stack.index()]);
    census.sites.retain(|(stack, _)| !is_own[stack.index()]);
    // Rounding each weight alone would err the same way for every object of one size.
    let (mut bytes, mut weighed) = (0, 0);
    let sample = |object: &Allocation| {
        bytes += object.bytes;
        let weight = (bytes as f64 * scale).round() as u64 - weighed;
        weighed += weight;
        Sample::running(object.time, weight, object.stack)
    };
    let samples = allocations.iter().map(sample).collect();
    Recording {
        counts: Counts {
            collected: allocations.len() as u64,
            ..Counts::default()
        },
        threads: vec![Thread {
            samples,
            allocations,
            sites: census.sites,
            ..Thread::only("retained memory")
        }],
        scale,
        failure: census.failure,
        ..Recording::default()
    }
}
