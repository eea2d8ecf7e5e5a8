//! Loading code and running initializers takes long.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{BootPart, Item, Loads, Place, innermost_frames};
use crate::profile::{LabelsId, Origin, State, gem_file};
use crate::report::boot;
use crate::rows::largest_first;
use crate::stack_table::{FrameId, StackId};
use rustc_hash::FxHashSet;

const LEAST_SECONDS: f64 = 0.25;
const LEAST_OF_WORK: f64 = 0.25;
/// One gem, or one file or block of the application's, is the cause if it has this share of the
/// boot, and these seconds beside its waits for a CPU.
const LEAST_OF_BOOT: f64 = 0.15;
const LEAST_TO_PUT_OFF: f64 = 0.2;
/// The same for a file or a block in a boot that is long anyway, as a large application's is.
const LEAST_OF_LONG_BOOT: f64 = 0.05;
const LEAST_IN_LONG_BOOT: f64 = 0.5;
/// This much of the cause's time must have its code on the stack. The rest went to finding and
/// parsing, perhaps of earlier files that ran too briefly to be seen.
const LEAST_SEEN: f64 = 0.5;
/// Without such a cause, a cache is worth having if finding and compiling files takes this long.
const LEAST_TO_CACHE: f64 = 0.5;
/// A low estimate of the share of that time that a cache saves. Bytecode must still be loaded.
const SAVING: f64 = 0.5;

struct Boot<'a> {
    evidence: &'a Evidence<'a>,
    loads: Loads<'a>,
    /// With each file's finding and parsing charged to that file.
    parts: Vec<BootPart>,
    /// By function.
    places: Vec<Place>,
    /// By stack, the innermost frame of the user's own code.
    in_users_code: Vec<Option<FrameId>>,
    seconds: f64,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let boot = Boot::new(evidence);
    Vec::from_iter(boot.and_then(|boot| boot.slow_part().or_else(|| boot.uncached())))
}

impl<'a> Boot<'a> {
    /// None unless the boot is long.
    fn new(evidence: &'a Evidence<'a>) -> Option<Self> {
        let (profile, loads) = (evidence.profile, Loads::new(evidence.profile));
        let parts = loads.boot(&boot::select(&loads, evidence.digest)?);
        let preparing =
            evidence.sum(|it| f64::from(loads.is_preparing(it.stack)) * it.tally.amount);
        // A file that was never seen to run has no part.
        let seconds = preparing.max(parts.iter().map(|part| part.amount).sum());
        if seconds < LEAST_SECONDS.max(LEAST_OF_WORK * evidence.work) {
            return None;
        }
        let funcs = profile.stacks.funcs.iter();
        let places = Vec::from_iter(funcs.map(|func| Place::of_method(profile, func)));
        let in_users_code = innermost_frames(&profile.stacks, |frame| {
            let place = &places[frame.func.index()];
            place.is_applications(profile) && gem_file(&place.file).is_none()
        });
        Some(Self {
            evidence,
            loads,
            parts,
            places,
            in_users_code,
            seconds,
        })
    }

    /// The costliest gem, file or block that could wait.
    fn slow_part(&self) -> Option<Finding> {
        let as_seen = self.loads.boot(&self.evidence.active);
        let needed = self.needed_gems(&as_seen);
        let is_needed = |stack| {
            self.place(stack)
                .library()
                .is_some_and(|it| needed.contains(it))
        };
        let can_wait = |part: &&BootPart| {
            self.is_users_choice(part.owner)
                && self.place(part.owner).origin != Origin::Rails
                && !is_needed(part.owner)
                && !(self.loads.file_of(part.stack))
                    .is_some_and(|it| it > part.owner && is_needed(it))
        };
        let parts = Vec::from_iter(self.parts.iter().filter(can_wait));
        let by_owner = largest_first(parts.iter().map(|it| (it.owner, it.amount)));
        let causes = largest_first(by_owner.iter().map(|it| (self.subject(it.0), it.1)));
        let mut large = causes
            .iter()
            .take_while(|it| it.1 >= LEAST_OF_LONG_BOOT * self.seconds);
        large.find_map(|(cause, seconds)| {
            let owners = by_owner.iter().map(|it| it.0);
            let owners = FxHashSet::from_iter(owners.filter(|&it| self.subject(it) == *cause));
            let its = || parts.iter().filter(|part| owners.contains(&part.owner));
            let is_gem = cause.origin != Origin::App;
            // A list of requires has no work of its own to put off.
            let seen = as_seen.iter().filter(|part| {
                owners.contains(&part.owner) && (is_gem || !self.loads.is_preparing(part.stack))
            });
            let least = match *seconds >= LEAST_OF_BOOT * self.seconds {
                true => LEAST_TO_PUT_OFF,
                false if is_gem => return None,
                false => LEAST_IN_LONG_BOOT,
            };
            let is_sure = seen.map(|it| it.amount).sum::<f64>() >= LEAST_SEEN * seconds
                && its().map(|it| it.amount - it.cpu_wait).sum::<f64>() >= least;
            let lines = self.evidence.by_line(its().map(|it| (it.stack, it.amount)));
            is_sure.then(|| Finding {
                message: self.message(&name_of(cause), *seconds),
                advice: match is_gem {
                    true => {
                        "Require it where it is first used, with `require: false` in the Gemfile."
                    }
                    false => "Do that work when it is first needed, and not during the boot.",
                }
                .into(),
                cost: *seconds,
                place: lines.into_iter().next().map(|it| it.0),
            })
        })
    }

    /// Bootsnap is set up by the user's code, so it can't speed up what was loaded before that.
    fn uncached(&self) -> Option<Finding> {
        let is_cacheable = |item: &&Item| {
            self.loads.is_preparing(item.stack)
                && item.state.holds_gvl()
                && item.labels == LabelsId::default()
                && self.is_users_choice(item.stack)
        };
        let items = || self.evidence.active.items.iter().filter(is_cacheable);
        let running = items().filter(|item| item.state != State::Gc);
        let seconds: f64 = running.map(|it| it.tally.amount - it.cpu_wait).sum();
        let has_cache = self.places.iter().any(|it| it.name.starts_with("Bootsnap"));
        let cpu_wait: f64 = self.parts.iter().map(|it| it.cpu_wait).sum();
        let is_long = seconds >= LEAST_TO_CACHE.max(LEAST_OF_BOOT * (self.seconds - cpu_wait));
        (is_long && !has_cache).then(|| Finding {
            message: format!(
                "{}, and a cache may save {} of that",
                self.message("finding and compiling files", seconds),
                time(SAVING * seconds)
            ),
            advice: "Cache their paths and their bytecode, with the bootsnap gem.".into(),
            cost: SAVING * seconds,
            place: None,
        })
    }

    /// Bundler, the program, and the gems whose code ran outside any gem's loading. To put off
    /// their loading would only move it.
    fn needed_gems(&self, parts: &[BootPart]) -> FxHashSet<&str> {
        let profile = self.evidence.profile;
        let is_loading_gem = |part: &&BootPart| {
            let owner = self.place(part.owner);
            owner.origin != Origin::Rails && owner.library().is_some()
        };
        let loading = FxHashSet::from_iter(parts.iter().filter(is_loading_gem).map(|it| it.stack));
        let mut is_in_use = vec![false; profile.stacks.stacks.len()];
        for item in &self.evidence.digest.samples.items {
            is_in_use[item.stack.index()] |= !loading.contains(&item.stack);
        }
        let mut is_called = vec![false; self.places.len()];
        for (index, node) in profile.stacks.stacks.iter().enumerate().rev() {
            if is_in_use[index] {
                is_called[profile.stacks[node.frame].func.index()] = true;
                if let Some(up) = node.parent {
                    is_in_use[up.index()] = true;
                }
            }
        }
        // A gem's file is on the stack while the application's hooks run for it.
        let called = (self.places.iter().zip(is_called))
            .filter(|(place, is_called)| *is_called && !place.name.starts_with('<'));
        let program = profile.meta.roots.program.iter().map(|it| &*it.gem);
        let gems = called.filter_map(|(place, _)| place.library());
        gems.chain(program).chain(["bundler"]).collect()
    }

    /// False for what a gem's executable loads for itself.
    fn is_users_choice(&self, stack: StackId) -> bool {
        self.evidence.profile.meta.roots.program.is_none()
            || self.in_users_code[stack.index()].is_some()
    }

    fn place(&self, stack: StackId) -> &Place {
        &self.places[self.evidence.profile.stacks.leaf(stack).func.index()]
    }

    /// The owner's gem, or else its own file or block.
    fn subject(&self, owner: StackId) -> Place {
        match self.place(owner).library() {
            Some(_) => boot::gem_of(self.evidence.profile, owner),
            None => boot::start_of(self.evidence.profile, owner),
        }
    }

    fn message(&self, cause: &str, seconds: f64) -> String {
        format!(
            "Slow boot: {cause} took {}, {} of a boot of {}",
            time(seconds),
            percent(seconds, self.seconds),
            time(self.seconds)
        )
    }
}

fn name_of(cause: &Place) -> String {
    match cause.name.starts_with("block ") {
        true => format!("the block at {}", cause.location()),
        false => cause.name.clone(),
    }
}
