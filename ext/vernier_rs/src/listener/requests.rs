//! Reads a fiber's labels and its request from where `Labels` and `Request` keep them, in `lib/`.
//!
//! As in [`super::threads`], no method may be called, so a label that isn't plain data is named by
//! its class.

use crate::vm::VALUE;
use crate::vm::internals::fiber::Fiber;
use crate::vm::object::text_of;
use crate::vm::peek::{self, Symbols, element, entries, variable};
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use std::collections::BTreeMap;
use std::iter::successors;
use std::sync::OnceLock;
use vernier_rs_core::os;
use vernier_rs_core::remote::InFlight;

const LONGEST_TEXT: usize = 256;

struct Names {
    /// `Labels::KEY`. A symbol that has an id is never freed or moved.
    key: VALUE,
    // A request's variables.
    thread: ID,
    parent: ID,
    name: ID,
    id: ID,
    began: ID,
    env: ID,
    route: ID,
    // A route's.
    to_s: ID,
    method: ID,
    script_name: ID,
    path: ID,
}

static NAMES: OnceLock<Names> = OnceLock::new();

/// Call before the first use.
pub fn prepare(ruby: &Ruby) {
    let id = |name| ruby.intern(name).as_raw();
    let names = Names {
        // SAFETY: the GVL is held.
        key: unsafe { rb_sys::rb_id2sym(id("vernier_rs_labels")) },
        thread: id("@thread"),
        parent: id("@parent"),
        name: id("@name"),
        id: id("@id"),
        began: id("@began"),
        env: id("@env"),
        route: id("@route"),
        to_s: id("@to_s"),
        method: id("@method"),
        script_name: id("@script_name"),
        path: id("@path"),
    };
    NAMES.get_or_init(|| names);
}

/// # Safety
///
/// The fiber must not run, and nothing collect, meanwhile.
pub unsafe fn of(fiber: Fiber, symbols: Symbols) -> (BTreeMap<String, String>, Option<InFlight>) {
    // SAFETY: as the caller promised, and the fiber keeps all of this alive.
    unsafe {
        let Some(names) = NAMES.get() else {
            return Default::default();
        };
        let mut stored = entries(fiber.storage()).into_iter();
        let Some((_, chain)) = stored.find(|&(key, _)| key == names.key) else {
            return Default::default();
        };
        let request = successors(element(chain, 3), |&it| variable(it, names.parent))
            .find(|&request| variable(request, names.thread).is_some());
        let labels = (symbols == Symbols::Named).then(|| labels(chain, names));
        let request = request.map(|request| in_flight(request, names, symbols));
        (labels.unwrap_or_default(), request)
    }
}

/// An inner label hides an outer one, and a nil takes it away.
unsafe fn labels(chain: VALUE, names: &Names) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    // SAFETY: as for `of`.
    unsafe {
        let links = successors(Some(chain), |&link| element(link, 1));
        for (name, value) in links
            .filter_map(|link| element(link, 0))
            .flat_map(|it| entries(it))
        {
            // A route is spelled out only while a profile runs.
            let is_route = |_: &VALUE| variable(value, names.method).is_some();
            let route = variable(value, names.to_s).or_else(|| variable(value, names.path));
            let value = short_text(route.filter(is_route).unwrap_or(value), Symbols::Named);
            if let Some(name) = short_text(name, Symbols::Named) {
                found.entry(name).or_insert(value);
            }
        }
    }
    (found
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?))))
    .collect()
}

unsafe fn in_flight(request: VALUE, names: &Names, symbols: Symbols) -> InFlight {
    // SAFETY: as for `of`.
    unsafe {
        let text = |object, name| short_text(variable(object, name)?, symbols);
        let request_line = variable(request, names.route).map(|route| {
            let parts = [names.method, names.script_name, names.path];
            let [method, script_name, path] = parts.map(|it| text(route, it).unwrap_or_default());
            format!("{method} {script_name}{path}")
        });
        let env = variable(request, names.env).map_or(Vec::new(), |env| entries(env));
        let is_id = |key| text_of(key).is_some_and(|key| key == "action_dispatch.request_id");
        let rails_id = env.into_iter().find(|&(key, _)| is_id(key));
        let began = variable(request, names.began).filter(|&time| rb_sys::FIXNUM_P(time));
        let since = |time| os::now().saturating_sub(rb_sys::FIX2LONG(time) as u64) as f64 / 1e9;
        InFlight {
            name: (request_line.or_else(|| text(request, names.name))).unwrap_or_default(),
            id: (rails_id.and_then(|(_, id)| short_text(id, symbols)))
                .or_else(|| text(request, names.id)),
            seconds: began.map(since),
        }
    }
}

unsafe fn short_text(value: VALUE, symbols: Symbols) -> Option<String> {
    // SAFETY: as for `of`.
    unsafe { peek::text(value, symbols) }.map(|text| text.chars().take(LONGEST_TEXT).collect())
}
