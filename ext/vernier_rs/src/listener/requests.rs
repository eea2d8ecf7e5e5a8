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
use vernier_rs_core::record::mask;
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
    verb: ID,
    is_pattern: ID,
    awaits_pattern: ID,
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
        verb: id("@verb"),
        is_pattern: id("@is_pattern"),
        awaits_pattern: id("@awaits_pattern"),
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
            let is_route = variable(value, names.verb).and(variable(value, names.env));
            let value = match is_route {
                Some(_) => Some(route_text(value, names)),
                None => short_text(value, Symbols::Named),
            };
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
            let verb = text(route, names.verb).unwrap_or_default();
            format!("{verb} {}", route_text(route, names))
        });
        let began = variable(request, names.began).filter(|&time| rb_sys::FIXNUM_P(time));
        let since = |time| os::now().saturating_sub(rb_sys::FIX2LONG(time) as u64) as f64 / 1e9;
        InFlight {
            name: (request_line.or_else(|| text(request, names.name))).unwrap_or_default(),
            id: env_text(request, "action_dispatch.request_id", names)
                .or_else(|| text(request, names.id)),
            seconds: began.map(since),
        }
    }
}

/// A `Route` is spelled out only while a profile runs, so this does the same. Never the raw path.
unsafe fn route_text(route: VALUE, names: &Names) -> String {
    // SAFETY: as for `of`.
    unsafe {
        let text = |name| short_text(variable(route, name)?, Symbols::Unnamed);
        let masked = |path: String| mask::path(path.as_bytes());
        let script_name = text(names.script_name).unwrap_or_default();
        let pattern = || {
            let rails = env_text(route, "action_dispatch.route_uri_pattern", names);
            let sinatra = || {
                Some(
                    env_text(route, "sinatra.route", names)?
                        .split_once(' ')?
                        .1
                        .into(),
                )
            };
            let pattern = rails.or_else(sinatra)?;
            Some(masked(script_name.clone()) + pattern.trim_end_matches("(.:format)"))
        };
        let newer = variable(route, names.is_pattern).is_none().then(pattern);
        (newer.flatten().or_else(|| text(names.to_s))).unwrap_or_else(|| {
            match variable(route, names.awaits_pattern) {
                Some(_) => "(unrouted)".into(),
                None => masked(script_name + &text(names.path).unwrap_or_default()),
            }
        })
    }
}

/// An entry of the Rack environment that a request or a route has.
unsafe fn env_text(owner: VALUE, name: &str, names: &Names) -> Option<String> {
    // SAFETY: as for `of`.
    unsafe {
        let mut env = entries(variable(owner, names.env)?).into_iter();
        let (_, value) = env.find(|&(key, _)| text_of(key).is_some_and(|key| key == name))?;
        short_text(value, Symbols::Unnamed)
    }
}

unsafe fn short_text(value: VALUE, symbols: Symbols) -> Option<String> {
    // SAFETY: as for `of`.
    unsafe { peek::text(value, symbols) }.map(|text| text.chars().take(LONGEST_TEXT).collect())
}
