//! Each route's samples, by stack. Labels can't give them, since a route's formats share theirs.

use crate::analysis::notifications::TimeRanges;
use crate::analysis::{Filter, SpanIndex};
use crate::profile::{LabelsId, Profile, State};
use crate::rows::Sums;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct RouteWork {
    pub by_name: Sums<String, Work>,
}

/// In seconds, without the waits for the GVL or a CPU.
#[derive(Default)]
pub struct Work {
    pub seconds: f64,
    /// The part that was on a CPU.
    pub on_cpu: Sums<(StackId, State), f64>,
}

impl RouteWork {
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let ids = (0..part.labels.all().len()).map(|id| LabelsId(id as u16));
        let names = Vec::from_iter(ids.map(|id| part.labels.request_name(id)));
        if names.iter().all(Option::is_none) {
            return;
        }
        let (keeps_thread, keeps) = (filter.threads(), filter.samples(part));
        let (ranges, mut rows) = (TimeRanges::all(part), FxHashMap::default());
        for (thread, ranges) in (part.threads.iter().zip(ranges)).filter(|it| keeps_thread(it.0)) {
            let cpu_waits = SpanIndex::of_cpu_waits(thread);
            for sample in &thread.samples {
                let Some(label) = names[usize::from(sample.labels.0)] else {
                    continue;
                };
                if sample.state == State::GvlWait || !keeps(sample.stack, sample.labels) {
                    continue;
                }
                // Only labels tell apart the requests of one thread's fibers.
                let alone = (ranges.at(sample.time))
                    .filter(|it| it.requests == 1.0 && !thread.requests.is_empty());
                let name = alone.and_then(|it| it.route).unwrap_or(label);
                let row = || self.by_name.index_or(name.into(), Work::default);
                let row = *rows.entry(name).or_insert_with(row);
                let weight = sample.weight as f64 * (1.0 - cpu_waits.cpu_wait_share(sample));
                let seconds = weight * part.meta.interval as f64 / 1e9;
                let work = &mut self.by_name.values[row];
                work.seconds += seconds;
                if sample.state.uses_cpu() {
                    *work.on_cpu.at((sample.stack, sample.state)) += seconds;
                }
            }
        }
    }
}
