//! Where the threads' time went, and who kept them waiting.

use super::{Profile, without_gvl};
use crate::ruby_api::datum;
use magnus::{Error, Module, RClass, Ruby, Value, method};
use vernier_rs_core::analysis::{self, Breakdown, Filter, Holder};
use vernier_rs_core::profile::{Datum, LabelSet, State, Thread};

pub fn define(class: RClass) -> Result<(), Error> {
    class.define_method("roster", method!(roster, 0))?;
    class.define_method("breakdown", method!(breakdown, 1))?;
    class.define_method("gvl_blame", method!(gvl_blame, 0))
}

/// Each thread's object id and name.
fn roster(this: &Profile) -> Vec<(u64, String)> {
    this.get()
        .threads
        .iter()
        .map(|thread| (thread.identity.object_id, thread.identity.name.clone()))
        .collect()
}

/// Summed over the threads with these ids, or over all.
fn breakdown(ruby: &Ruby, this: &Profile, thread_ids: Option<Vec<u64>>) -> Result<Value, Error> {
    let (profile, filter) = (
        &*this.get(),
        Filter {
            thread_ids,
            ..Filter::default()
        },
    );
    let add = |sums: Breakdown, thread: &Thread| {
        let times = analysis::breakdown(thread, &profile.meta);
        std::array::from_fn(|index| sums[index] + times[index])
    };
    let sums = profile
        .threads
        .iter()
        .filter(|thread| filter.keeps_thread(thread))
        .fold(Breakdown::default(), add);
    let order = [
        State::Running,
        State::Gc,
        State::Native,
        State::Stalled,
        State::Blocked,
    ];
    datum::to_ruby(
        ruby,
        &Datum::fields(order.map(|state| (state.name(), Datum::Float(sums[state as usize])))),
    )
}

fn gvl_blame(ruby: &Ruby, this: &Profile) -> Result<Value, Error> {
    let profile = &*this.get();
    let row = |(holder, seconds): (Option<Holder>, f64)| {
        let number =
            |read: &dyn Fn(Holder) -> u64| holder.map_or(Datum::Nil, |holder| read(holder).into());
        Datum::fields([
            ("stack", number(&|holder| holder.stack.0.into())),
            (
                "thread",
                number(&|holder| profile.everyone()[holder.thread].identity.object_id),
            ),
            (
                "labels",
                labels(&profile.labels[holder.map(|holder| holder.labels).unwrap_or_default()]),
            ),
            ("seconds", Datum::Float(seconds)),
        ])
    };
    let blame = || {
        Ok::<_, String>(
            analysis::gvl_blame(profile, &Filter::default())
                .into_iter()
                .map(row)
                .collect(),
        )
    };
    datum::to_ruby(ruby, &Datum::List(without_gvl(ruby, blame)?))
}

fn labels(set: &LabelSet) -> Datum {
    Datum::Map(
        set.iter()
            .map(|(name, value)| (Datum::Symbol(name.clone().into()), value.clone().into()))
            .collect(),
    )
}
