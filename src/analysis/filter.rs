//! Picks threads, stacks and states.

use super::Idleness;
use crate::memory::{self, Grow};
use crate::profile::{Detail, LabelSet, LabelsId, Marker, Profile, Span, SpanKind, State, Thread};
use crate::stack_table::{Func, StackId};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use std::sync::Arc;

/// A pattern is a piece of plain text, since method names are full of what a regexp would act on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Keeps the threads whose name has any of these in it, or whose id is one.
    pub thread: Vec<String>,
    /// Keeps the stacks with a method or file that has any of these in its name.
    pub focus: Vec<String>,
    /// Drops such stacks.
    pub ignore: Vec<String>,
    pub state: Option<Scope>,
    /// Keeps the samples that have all of these labels. Without a value, any will do.
    pub label: Vec<(String, Option<String>)>,
    /// Keeps the threads with these object ids.
    pub thread_ids: Option<Vec<u64>>,
}

/// A set of states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    All,
    /// All but idle waits.
    Active,
    Cpu,
    Gc,
    Native,
    Gvl,
    /// Waits that aren't idle.
    Blocked,
    Idle,
}

impl Scope {
    pub fn has(self, state: State, is_idle: bool) -> bool {
        match self {
            Self::All => true,
            Self::Active => !is_idle,
            Self::Cpu => state.uses_cpu(),
            Self::Native => state == State::Native,
            Self::Gc => state == State::Gc,
            Self::Gvl => state == State::GvlWait,
            Self::Blocked => state == State::Blocked && !is_idle,
            Self::Idle => is_idle,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::All => "all time",
            Self::Active => "all time but idle waits",
            Self::Cpu => "time on a CPU",
            Self::Gc => "time in GC",
            Self::Native => "time computing without the GVL",
            Self::Gvl => "waits for the GVL",
            Self::Blocked => "time blocked",
            Self::Idle => "idle waits",
        }
    }
}

impl Filter {
    /// To ask about many threads, use [`Self::threads`].
    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        let has_id = |ids: &Vec<u64>| ids.contains(&thread.identity.object_id);
        self.thread_ids.as_ref().is_none_or(has_id) && self.matches_thread(thread)
    }

    /// Whether a thread is kept, in a time that doesn't grow with `thread_ids`.
    pub fn threads(&self) -> impl Fn(&Thread) -> bool {
        let ids = self.thread_ids.as_ref().map(|list| {
            let mut ids = FxHashSet::<u64>::default();
            ids.make_room(list.len());
            ids.extend(list);
            ids
        });
        move |thread| {
            let has_id = |ids: &FxHashSet<u64>| ids.contains(&thread.identity.object_id);
            ids.as_ref().is_none_or(has_id) && self.matches_thread(thread)
        }
    }

    fn matches_thread(&self, thread: &Thread) -> bool {
        let matches = |pattern: &String| {
            thread.identity.name.contains(pattern)
                || (pattern == "main" && thread.identity.is_main)
                || pattern
                    .parse()
                    .is_ok_and(|id: u64| [thread.tid, thread.identity.object_id].contains(&id))
        };
        self.thread.is_empty() || self.thread.iter().any(matches)
    }

    /// By id, whether a set of labels is kept.
    pub fn label_sets(&self, profile: &Profile) -> Vec<bool> {
        let has_all = |set: &LabelSet| {
            self.label.iter().all(|(key, wanted)| {
                set.iter().any(|(name, value)| {
                    name == key && wanted.as_ref().is_none_or(|wanted| wanted == value)
                })
            })
        };
        profile.labels.all().iter().map(has_all).collect()
    }

    /// Whether a sample with that stack and those labels is kept.
    pub fn samples(&self, profile: &Profile) -> impl Fn(StackId, LabelsId) -> bool + use<> {
        let sets = self.label_sets(profile);
        let marked = |patterns: &[String]| {
            (!patterns.is_empty()).then(|| matching_stacks(profile, patterns))
        };
        let (focused, ignored) = (marked(&self.focus), marked(&self.ignore));
        move |stack, labels| {
            sets[usize::from(labels.0)]
                && focused.as_ref().is_none_or(|has| has[stack.index()])
                && !ignored.as_ref().is_some_and(|has| has[stack.index()])
        }
    }

    /// Whether a marker is kept. A marker without a stack or labels has those of the next sample,
    /// or of its request.
    pub fn markers(&self, profile: &Profile) -> impl Fn(&Thread, &Marker) -> bool + use<> {
        let keeps_all = self.label.is_empty() && self.focus.is_empty() && self.ignore.is_empty();
        let keeps = self.samples(profile);
        move |thread, marker| {
            let near = || thread.sample_near(marker).map(|sample| sample.stack);
            let is_kept = |stack| keeps(stack, thread.labels_of(marker));
            keeps_all || marker.cause.or_else(near).is_none_or(is_kept)
        }
    }

    /// Each of its conditions, in words.
    pub fn describe(&self) -> Vec<String> {
        let any = |what: &str, patterns: &[String]| {
            (!patterns.is_empty()).then(|| format!("{what} {}", patterns.join(" or ")))
        };
        let labels = self.label.iter().map(|(name, value)| match value {
            Some(value) => format!("{name}={value}"),
            None => format!("any {name}"),
        });
        let others = [
            any("threads named", &self.thread),
            self.thread_ids.as_ref().map(|_| "some threads".into()),
            any("stacks with", &self.focus),
            any("stacks without", &self.ignore),
            self.state.map(|scope| scope.description().into()),
        ];
        others.into_iter().flatten().chain(labels).collect()
    }

    /// Its conditions as flags of the command, each with its value.
    fn flags(&self) -> Vec<(&'static str, String)> {
        let ids = self.thread_ids.iter().flatten().map(u64::to_string);
        let labels = self.label.iter().map(|(name, value)| match value {
            Some(value) => format!("{name}={value}"),
            None => name.clone(),
        });
        let state = self.state.map(|scope| format!("{scope:?}").to_lowercase());
        let all = [
            ("--thread", self.thread.iter().cloned().chain(ids).collect()),
            ("--focus", self.focus.clone()),
            ("--ignore", self.ignore.clone()),
            ("--label", labels.collect()),
            ("--state", Vec::from_iter(state)),
        ];
        let each = |(flag, values): (_, Vec<_>)| values.into_iter().map(move |it| (flag, it));
        all.into_iter().flat_map(each).collect()
    }

    /// Refuses a `thread` that matches none, since an empty report would hide the mistake.
    pub fn check(&self, profile: &Profile) -> Result<(), String> {
        if profile.threads.iter().any(self.threads()) {
            return Ok(());
        }
        let names: Vec<_> = profile
            .threads
            .iter()
            .take(10)
            .map(|thread| &thread.identity.name)
            .collect();
        Err(format!(
            "no thread matches {:?}; the profile has {names:?}",
            self.thread.join(", ")
        ))
    }

    /// A copy without what the filter drops. A filter on labels also drops the threads that are
    /// left with no samples, requests or fibers' waits.
    pub fn apply(&self, profile: &Arc<Profile>) -> Profile {
        let mut part = self.apply_to_part(profile);
        let is_fibers = |span: &Span| matches!(span.kind, SpanKind::FibersWaited { .. });
        let has_samples = |thread: &Thread| {
            self.label.is_empty()
                || !thread.samples.is_empty()
                || !thread.requests.is_empty()
                || thread.spans.iter().any(is_fibers)
        };
        if part.threads.iter().any(has_samples) {
            part.threads.retain(has_samples);
        } else {
            part.threads.truncate(1);
        }
        part
    }

    /// The same, but a thread that is left with nothing stays, since another part may have more.
    pub fn apply_to_part(&self, profile: &Arc<Profile>) -> Profile {
        let (keeps_thread, keeps) = (self.threads(), self.samples(profile));
        let keeps_marker = self.markers(profile);
        let scope = self
            .state
            .filter(|_| !profile.meta.mode.is_of_memory())
            .unwrap_or(Scope::All);
        let (idleness, sets) = (Idleness::new(profile), self.label_sets(profile));
        let narrow = |thread: &Thread| {
            let (mut kept, is_idle) = (thread.checked_clone(), idleness.of_thread(thread));
            kept.samples.retain(|sample| {
                keeps(sample.stack, sample.labels) && scope.has(sample.state, is_idle(sample))
            });
            kept.spans.retain(|span| match (span.kind, span.stack) {
                (SpanKind::FibersWaited { .. } | SpanKind::Awaits(_), Some(stack)) => {
                    keeps(stack, span.labels)
                        && scope.has(
                            State::Blocked,
                            idleness.of_fiber(thread, stack, span.labels),
                        )
                }
                _ => true,
            });
            kept.requests
                .retain(|request| sets[usize::from(request.labels.0)]);
            kept.allocations
                .retain(|object| keeps(object.stack, object.labels));
            kept.sites
                .retain(|&(stack, _)| keeps(stack, LabelsId::default()));
            // The profiler's own markers would still count the time of the dropped samples.
            if kept.samples.len() < thread.samples.len() {
                kept.markers.retain(|marker| {
                    matches!(marker.detail, Detail::User(_)) && keeps_marker(thread, marker)
                });
            }
            kept
        };
        let kept = profile.threads.iter().filter(|thread| keeps_thread(thread));
        let threads = memory::collect(kept.map(narrow));
        let Profile {
            meta,
            counts,
            stacks,
            labels,
            whole,
            ..
        } = &**profile;
        let whole = Some(whole.as_ref().unwrap_or(profile).clone());
        let mut meta = meta.checked_clone();
        meta.filters.extend(self.describe());
        meta.flags.extend(self.flags());
        let mut part = Profile {
            meta,
            counts: counts.clone(),
            stacks: stacks.clone(),
            labels: labels.clone(),
            threads,
            whole,
        };
        part.remember_servers(&profile.servers());
        part
    }
}

/// By stack, whether any of its frames matches.
fn matching_stacks(profile: &Profile, patterns: &[String]) -> Vec<bool> {
    let table = &profile.stacks;
    let matches = |func: &Func| {
        let file = profile.meta.roots.locate(func.filename()).1;
        patterns
            .iter()
            .any(|pattern| func.name.contains(pattern) || file.contains(pattern))
    };
    let funcs = memory::collect(table.funcs.iter().map(matches));
    let mut stacks = memory::filled(false, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        stacks[index] = funcs[table[node.frame].func.index()]
            || node.parent.is_some_and(|up| stacks[up.index()]);
    }
    stacks
}
