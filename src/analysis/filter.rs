//! Picks threads, stacks and states.

use super::idle;
use crate::profile::{Mode, Profile, State, Thread};
use crate::stack_table::{Func, StackId};
use serde::Deserialize;

/// A pattern is a piece of plain text, since method names are full of what a regexp would act on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Keeps the threads whose name has any of these in it, or whose id is one.
    pub thread: Vec<String>,
    /// Keeps the stacks with a method or file that has any of these in its name.
    pub focus: Vec<String>,
    /// Drops such stacks.
    pub ignore: Vec<String>,
    pub state: Option<Scope>,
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
            Self::Cpu => state.holds_gvl(),
            Self::Gc => state == State::Gc,
            Self::Gvl => state == State::Stalled,
            Self::Blocked => state == State::Blocked && !is_idle,
            Self::Idle => is_idle,
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::All => "all time",
            Self::Active => "all time but idle waits",
            Self::Cpu => "time running and in GC",
            Self::Gc => "time in GC",
            Self::Gvl => "waits for the GVL",
            Self::Blocked => "time blocked",
            Self::Idle => "idle waits",
        }
    }
}

impl Filter {
    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        let matches = |pattern: &String| {
            thread.identity.name.contains(pattern)
                || (pattern == "main" && thread.identity.is_main)
                || pattern.parse().is_ok_and(|id: u64| [thread.tid, thread.identity.object_id].contains(&id))
        };
        self.thread.is_empty() || self.thread.iter().any(matches)
    }

    /// Whether each stack is kept.
    pub fn stacks(&self, profile: &Profile) -> impl Fn(StackId) -> bool + use<> {
        let marked = |patterns: &[String]| (!patterns.is_empty()).then(|| passing_through(profile, patterns));
        let (focused, ignored) = (marked(&self.focus), marked(&self.ignore));
        move |stack| {
            focused.as_ref().is_none_or(|has| has[stack.index()])
                && !ignored.as_ref().is_some_and(|has| has[stack.index()])
        }
    }

    /// Refuses a `thread` that matches none, since an empty report would hide the mistake.
    pub fn check(&self, profile: &Profile) -> Result<(), String> {
        if profile.threads.iter().any(|thread| self.keeps_thread(thread)) {
            return Ok(());
        }
        let names: Vec<_> = profile.threads.iter().take(10).map(|thread| &thread.identity.name).collect();
        Err(format!("no thread matches {:?}; the profile has {names:?}", self.thread.join(", ")))
    }

    /// The profile without what the filter drops. Markers stay with their threads.
    pub fn apply(&self, profile: &Profile) -> Profile {
        let keeps = self.stacks(profile);
        let scope = self.state.filter(|_| profile.meta.mode != Mode::Retained).unwrap_or(Scope::All);
        let narrow = |thread: &Thread| {
            let (mut kept, is_idle) = (thread.clone(), idle::judge(profile, thread));
            kept.samples.retain(|sample| keeps(sample.stack) && scope.has(sample.state, is_idle(sample)));
            kept.allocations.retain(|object| keeps(object.stack));
            kept.sites.retain(|&(stack, _)| keeps(stack));
            kept
        };
        let threads = profile.threads.iter().filter(|thread| self.keeps_thread(thread)).map(narrow).collect();
        let Profile { meta, counts, stacks, .. } = profile;
        Profile { meta: meta.clone(), counts: counts.clone(), stacks: stacks.clone(), threads }
    }
}

/// By stack, whether any of its frames matches.
fn passing_through(profile: &Profile, patterns: &[String]) -> Vec<bool> {
    let table = &profile.stacks;
    let matches = |func: &Func| {
        let file = profile.meta.roots.locate(func.filename()).1;
        patterns.iter().any(|pattern| func.name.contains(pattern) || file.contains(pattern))
    };
    let funcs: Vec<_> = table.funcs.iter().map(matches).collect();
    let mut stacks: Vec<bool> = Vec::with_capacity(table.stacks.len());
    for node in &table.stacks {
        stacks
            .push(funcs[table[node.frame].func.index()] || node.parent.is_some_and(|up| stacks[up.index()]));
    }
    stacks
}
