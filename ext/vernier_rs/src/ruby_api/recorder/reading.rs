//! Makes a profile of what a recorder holds.

use super::Recorder;
use crate::ruby_api::profile::Profile;
use crate::ruby_api::stack_table::{StackTable, name_next, note_renumbering};
use crate::ruby_api::{datum, error, rescuing_panics};
use crate::vm::{new_objects, nogvl};
use magnus::{Error, Ruby, Value};
use std::sync::Arc;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{self as core, Counter, Datum, Detail, Meta, Recording, Thread};
use vernier_rs_core::stack_table::{Interner, StackTable as Table};
use vernier_rs_core::{MILLISECOND, Nanos, os};

/// How the names of the gem's own Ruby threads begin.
const OWN_THREAD: &str = "vernier_rs ";
/// A flush lets other threads run after naming functions for this long.
const LONGEST_HOLD: Nanos = 2 * MILLISECOND;
/// The wall clock has been set if it is this far from where the monotonic one puts it.
const CLOCK_STEP: Nanos = 100 * MILLISECOND;

impl Recorder {
    pub(super) fn cut(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        rescuing_panics(ruby, || Ok(this.source.cut(ruby)))
    }

    /// Goes on from nothing. Returns a stopped recorder with all that came before, and when that ends.
    /// `table` is the collector's. It trades its stacks with the empty `spare`, which then pins them.
    pub(super) fn split(
        ruby: &Ruby,
        this: &Self,
        table: &StackTable,
        spare: &StackTable,
    ) -> Result<(Self, Nanos), Error> {
        rescuing_panics(ruby, || {
            let split = if this.is_stopped.get() {
                None
            } else {
                this.source.split(ruby, spare.stacks())
            };
            let (now, source) = split.ok_or_else(|| error(ruby, "this collector isn't running"))?;
            table.swap(spare);
            this.stacks.replace(table.stacks());
            this.renumbered.set(note_renumbering());

            let earlier = Self {
                is_period: true,
                ..Self::new(spare, this.mode, this.interval, source)
            };
            earlier.markers.swap(&this.markers);
            // Periods meet exactly on both clocks, so that merging them loses nothing.
            let date = os::unix_time() - (os::now() - now);
            let in_step = this
                .started_at
                .get()
                .map(|(start, unix_start)| unix_start + (now - start));
            let date = in_step
                .filter(|other| other.abs_diff(date) < CLOCK_STEP)
                .unwrap_or(date);
            earlier
                .started_at
                .set(this.started_at.replace(Some((now, date))));
            Ok((earlier, now))
        })
    }

    /// Frees what the last reading of a heap had, and the next one won't need.
    pub(super) fn shed(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            if !this.is_stopped.get() {
                this.source.shed();
                this.renumbered.set(note_renumbering());
                let mut markers = this.markers.borrow_mut();
                markers.drain(..this.markers_read.take());
                markers
                    .iter_mut()
                    .for_each(|(_, marker)| marker.cause = None);
            }
            Ok(())
        })
    }

    /// The profile up to `end`, the time from `stop`, `cut` or `split`. `context` has the roots, the
    /// hooks' schemas and counters, and perhaps the time at which the counters begin.
    pub(super) fn read(
        ruby: &Ruby,
        this: &Self,
        end: Nanos,
        is_last: bool,
        context: Value,
    ) -> Result<Profile, Error> {
        rescuing_panics(ruby, || {
            let mut recording = this.source.read(ruby, is_last)?;
            recording.threads.retain_mut(keep_programs_part);
            let (started_at, unix_started_at) =
                this.started_at.get().unwrap_or((end, os::unix_time()));
            if recording.threads.is_empty() {
                recording.threads.push(Thread::only("not recorded"));
            }
            let pid = std::process::id();
            for thread in &mut recording.threads {
                (thread.pid, thread.scale) = (pid, recording.scale);
                thread.started_at = thread.started_at.max(started_at);
            }
            // Without the main thread, the first stands in for it: viewers and callers expect one.
            if !recording
                .threads
                .iter()
                .any(|thread| thread.identity.is_main)
            {
                recording.threads[0].identity.is_main = true;
            }
            this.attach_markers(&mut recording, is_last);

            let missed_objects =
                recording.scale > 0.0 && new_objects::were_missed_since(started_at);
            let Recording {
                threads,
                counts,
                labels,
                used_safepoints,
                failure,
                ..
            } = recording;
            let context = datum::from_ruby(ruby, context)?;
            let since = context
                .get("since")
                .and_then(Datum::as_u64)
                .map(|time| time as i64 - started_at as i64);
            let counter = |track: &Datum| {
                let whole = Counter {
                    pid,
                    track: track.clone(),
                }
                .later_by(-(started_at as i64));
                since
                    .into_iter()
                    .fold(whole, |whole, since| whole.within(since, Nanos::MAX))
            };
            let meta = Meta {
                mode: this.mode,
                interval: this.interval,
                period: this.interval,
                pid,
                started_at,
                stopped_at: end,
                unix_started_at,
                lacks_times: false,
                caveats: failure
                    .iter()
                    .map(|cause| format!("the profile is incomplete: {cause}"))
                    .chain(labels.caveat())
                    .chain(missed_objects.then(|| new_objects::CAVEAT.to_owned()))
                    .collect(),
                roots: datum::deserialize(ruby, context.get("roots").unwrap_or(&Datum::Nil))?,
                marker_schemas: context.list("schemas").to_vec(),
                counters: context.list("counters").iter().map(counter).collect(),
            };
            let stacks = this.name_funcs(ruby, is_last)?;
            let profile = core::Profile {
                meta,
                counts,
                stacks,
                threads,
                labels: labels.into(),
                whole: None,
            };
            Ok(Profile::recorded(ruby, profile, used_safepoints, failure))
        })
    }

    /// Returns the finished table.
    fn name_funcs(&self, ruby: &Ruby, is_last: bool) -> Result<Arc<Table>, Error> {
        let (stacks, mut held_since) = (self.stacks(), os::now());
        while name_next(ruby, &stacks)? {
            if self.is_period && os::now() - held_since > LONGEST_HOLD {
                nogvl::run(ruby, || ())?;
                held_since = os::now();
            }
        }
        let mut stacks = lock(&stacks);
        let table = stacks.table().clone();
        if self.is_period {
            *stacks = Interner::default();
        } else if is_last {
            stacks.release_handles();
        }
        Ok(table)
    }

    /// A marker for a thread that isn't in the profile goes to the first one.
    fn attach_markers(&self, recording: &mut Recording, is_last: bool) {
        let indexes = recording.indexes_by_object_id();
        self.markers_read.set(self.markers.borrow().len());
        for (object_id, marker) in if is_last {
            self.markers.take()
        } else {
            self.markers.borrow().clone()
        } {
            recording.threads[indexes.get(&object_id).copied().unwrap_or(0)]
                .markers
                .push(marker);
        }
    }
}

/// The gem's own threads cost the program the time that they run. Their waits would pass for the program's.
fn keep_programs_part(thread: &mut Thread) -> bool {
    if thread.is_start || !thread.identity.name.starts_with(OWN_THREAD) {
        return true;
    }
    thread.samples.retain(|sample| sample.state.uses_cpu());
    thread.markers.retain(|marker| {
        matches!(
            marker.detail,
            Detail::User(_) | Detail::GcPause(_) | Detail::GcPhase(_)
        )
    });
    !(thread.samples.is_empty() && thread.allocations.is_empty())
}
