//! Reads a fiber's labels and its request, from the chain that `Labels` keeps in `lib/`.
//!
//! As in [`super::threads`], no method may be called, so a label that isn't plain data is named by
//! its class. Every function here needs its argument alive, and nothing to run or collect meanwhile.

use crate::request_record::RequestRecord;
use crate::vm::VALUE;
use crate::vm::internals::fiber::Fiber;
use crate::vm::object::text_of;
use crate::vm::peek::{self, Symbols, element, entries};
use magnus::Ruby;
use magnus::rb_sys::AsRawValue;
use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::OnceLock;
use vernier_rs_core::os;
use vernier_rs_core::record::mask;
use vernier_rs_core::remote::InFlight;

const LONGEST_TEXT: usize = 256;

// Indexes in a link of the chain.
const LABELS: usize = 0;
const OUTER_LINK: usize = 1;
const REQUEST: usize = 3;

/// `Labels::KEY`. A symbol that has an id is never freed or moved.
static KEY: OnceLock<VALUE> = OnceLock::new();

/// Call before the first use.
pub fn prepare(ruby: &Ruby) {
    let key = ruby.sym_new("vernier_rs_labels");
    KEY.get_or_init(|| key.as_raw());
}

/// # Safety
///
/// The fiber must not run, and nothing collect, meanwhile.
pub unsafe fn of(fiber: Fiber, symbols: Symbols) -> (BTreeMap<String, String>, Option<InFlight>) {
    // SAFETY: nothing runs or collects, and the fiber keeps its chain alive.
    unsafe {
        let mut stored = entries(fiber.storage()).into_iter();
        let Some((_, chain)) = stored.find(|(key, _)| Some(key) == KEY.get()) else {
            return Default::default();
        };
        let innermost = element(chain, REQUEST).and_then(|it| RequestRecord::of(it));
        let request = successors(innermost, |request| RequestRecord::of(request.parent()))
            .find(|request| rb_sys::TEST(request.thread()))
            // A thread that the request started, such as Timeout's, only has its labels.
            .filter(|request| request.thread() == fiber.thread());
        let labels = (symbols == Symbols::Named).then(|| labels(chain));
        let request = request.map(|request| in_flight(request, symbols));
        (labels.unwrap_or_default(), request)
    }
}

/// An inner label hides an outer one, and a nil takes it away.
unsafe fn labels(chain: VALUE) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    // SAFETY: the chain keeps its links and their labels alive, and nothing changes them.
    unsafe {
        let links = successors(Some(chain), |&link| element(link, OUTER_LINK));
        let hashes = links.filter_map(|link| element(link, LABELS));
        for (name, value) in hashes.flat_map(|hash| entries(hash)) {
            // A Rack request is the value of its own `route` label.
            let value = match RequestRecord::of(value) {
                Some(request) => Some(route_text(request)),
                None => short_text(value, Symbols::Named),
            };
            if let Some(name) = short_text(name, Symbols::Named) {
                found.entry(name).or_insert(value);
            }
        }
    }
    let kept = found.into_iter();
    kept.filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

unsafe fn in_flight(request: RequestRecord, symbols: Symbols) -> InFlight {
    // SAFETY: the record keeps its members alive, and nothing changes them.
    unsafe {
        let text = |member| short_text(member, symbols).unwrap_or_default();
        let began = Some(request.began()).filter(|&time| rb_sys::FIXNUM_P(time));
        let since = |time| os::now().saturating_sub(rb_sys::FIX2LONG(time) as u64) as f64 / 1e9;
        InFlight {
            name: match rb_sys::TEST(request.env()) && !rb_sys::TEST(request.name()) {
                true => format!("{} {}", text(request.verb()), route_text(request)),
                false => text(request.name()),
            },
            id: env_text(request, "action_dispatch.request_id")
                .or_else(|| short_text(request.id(), symbols)),
            seconds: began.map(since),
        }
    }
}

/// `lib/` works a route out only while a profile runs, so this does the same. Never the raw path.
unsafe fn route_text(request: RequestRecord) -> String {
    // SAFETY: the record keeps its members alive, and nothing changes them.
    unsafe {
        let text = |member| short_text(member, Symbols::Unnamed);
        match text(request.route()) {
            Some(route) => route,
            None if rb_sys::TEST(request.awaits_pattern()) => "(unrouted)".into(),
            None => {
                let parts = [request.script_name(), request.path()].map(text);
                mask::path(String::from_iter(parts.into_iter().flatten()).as_bytes())
            }
        }
    }
}

/// An entry of the request's Rack environment.
unsafe fn env_text(request: RequestRecord, name: &str) -> Option<String> {
    // SAFETY: the record keeps its environment alive, and nothing changes that.
    unsafe {
        let mut env = entries(request.env()).into_iter();
        let (_, value) = env.find(|&(key, _)| text_of(key).is_some_and(|key| key == name))?;
        short_text(value, Symbols::Unnamed)
    }
}

unsafe fn short_text(value: VALUE, symbols: Symbols) -> Option<String> {
    // SAFETY: the value is alive, and nothing moves or changes it.
    unsafe { peek::text(value, symbols) }.map(|text| text.chars().take(LONGEST_TEXT).collect())
}
