//! Explains waits in labels, which are all that pprof has for it.

use super::labels::{DEADLOCKED, HOLDS_EVENT_LOOP, WAIT_HOLDER, WAIT_KIND};
use crate::analysis::Attribution;
use crate::analysis::{Filter, deadlocks, waits};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Profile, State};
use crate::rows::largest_first;
use crate::stack_table::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most holders that one wait is split among. The rest of it has no such label.
const MOST_HOLDERS: usize = 16;

pub type Labels = Vec<(&'static str, String)>;

/// Samples that differ only in time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub stack: StackId,
    pub labels: LabelsId,
    pub state: State,
    pub is_idle: bool,
    pub holds_event_loop: bool,
}

pub struct WaitLabels<'a> {
    attribution: Attribution<'a>,
    /// By wait, each holder's description and share.
    holders: FxHashMap<(StackId, LabelsId), Vec<(String, f64)>>,
    deadlocked: FxHashSet<(StackId, LabelsId)>,
}

impl<'a> WaitLabels<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (attribution, mut holders) = (Attribution::new(profile), FxHashMap::default());
        for wait in waits(profile, &Filter::default()) {
            let mut shares = largest_first(wait.holders.iter().map(|&(holder, state, seconds)| {
                let place = attribution.holder(holder.stack, state);
                (
                    format!("{} ({})", place.name, place.location()),
                    seconds / wait.seconds,
                )
            }));
            shares.truncate(MOST_HOLDERS);
            holders.make_room(1);
            holders.insert((wait.stack, wait.labels), shares);
        }
        let mut deadlocked = FxHashSet::default();
        for party in deadlocks(profile)
            .iter()
            .flat_map(|deadlock| &deadlock.parties)
        {
            deadlocked.make_room(1);
            deadlocked.insert((party.stack, party.labels));
        }
        Self {
            attribution,
            holders,
            deadlocked,
        }
    }

    /// Splits a group's amount into whole parts that add up to it, each with its labels.
    pub fn split(&self, group: Group, amount: u64, cpu_wait_share: f64) -> Vec<(Labels, u64)> {
        let (site, mut shared) = ((group.stack, group.labels), Labels::new());
        shared.extend(
            group
                .holds_event_loop
                .then(|| (HOLDS_EVENT_LOOP, "true".into())),
        );
        let mut shares = vec![((WAIT_KIND, "cpu".to_owned()), cpu_wait_share)];
        if group.is_idle {
            shared.push((WAIT_KIND, "idle".into()));
        } else if group.state == State::Blocked {
            shared.push((
                WAIT_KIND,
                self.attribution.kinds.of(group.stack).name().into(),
            ));
            shared.extend(
                self.deadlocked
                    .contains(&site)
                    .then(|| (DEADLOCKED, "true".into())),
            );
            let holders = self.holders.get(&site).into_iter().flatten();
            shares.extend(holders.map(|(name, share)| ((WAIT_HOLDER, name.clone()), *share)));
        }

        let (mut parts, mut sum, mut given) = (Vec::new(), 0.0, 0);
        for (label, share) in shares {
            sum += share;
            let part = ((sum * amount as f64).round() as u64).clamp(given, amount) - given;
            given += part;
            memory::push(&mut parts, ([&shared[..], &[label]].concat(), part));
        }
        parts.push((shared, amount - given));
        parts.retain(|&(_, part)| part > 0);
        parts
    }
}
