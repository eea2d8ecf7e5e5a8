//! Sums the markers that a test suite leaves for its factories and fixtures.

use crate::analysis::Filter;
use crate::profile::{Datum, Detail, Marker, Profile, UserMarker};
use crate::rows::Sums;
use crate::stack_table::StackId;

#[derive(Default)]
pub struct Factories {
    /// By name and strategy, such as `user` and `create`.
    pub all: Sums<(String, String), Factory>,
}

#[derive(Default)]
pub struct Factory {
    /// Every call, and the seconds of each with the calls inside it.
    pub calls: f64,
    pub seconds: f64,
    /// The calls that no other factory made.
    pub direct_calls: f64,
    pub direct_seconds: f64,
    /// By name, how often the direct calls ran another factory.
    pub nested: Sums<String, f64>,
    /// By the stack of a direct call, the seconds in other factories.
    pub in_nested: Sums<StackId, f64>,
}

impl Factories {
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let (keeps_thread, keeps) = (filter.threads(), filter.markers(part));
        for thread in part.threads.iter().filter(|it| keeps_thread(it)) {
            for marker in &thread.markers {
                if let Detail::User(user) = &marker.detail
                    && user.name == "factory"
                    && keeps(thread, marker)
                {
                    self.add_call(marker, user);
                }
            }
        }
    }

    /// None if the marker is one of the program's own.
    fn add_call(&mut self, marker: &Marker, user: &UserMarker) -> Option<()> {
        let text = |key| user.data.get(key).and_then(Datum::as_str);
        let (name, strategy) = (text("name")?, text("strategy")?);
        let inside = user.data.get("inside")?.as_f64()? / 1e9;
        let seconds = marker.end?.saturating_sub(marker.start) as f64 / 1e9;
        let own = (self.all).index_or((name.into(), strategy.into()), Factory::default);
        let factory = &mut self.all.values[own];
        factory.calls += 1.0;
        factory.seconds += seconds;
        factory.direct_calls += 1.0;
        factory.direct_seconds += seconds;
        if let Some(stack) = marker.cause {
            *factory.in_nested.at(stack) += inside;
        }
        for (name, sums) in user.data.get("nested")?.entries() {
            let Datum::List(sums) = sums else { continue };
            let (name, calls) = (name.as_str()?, sums.first()?.as_f64()?);
            *self.all.values[own].nested.at(name.into()) += calls;
            let factory = self.all.at((name.into(), strategy.into()));
            factory.calls += calls;
            factory.seconds += sums.get(1)?.as_f64()? / 1e9;
        }
        Some(())
    }
}
