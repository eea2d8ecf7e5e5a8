//! Tells the running sessions which span of a distributed trace a thread works for.

use super::state::{CLOCK, is_active};
use super::{registry, threads};
use crate::vm::VALUE;
use vernier_rs_core::os;
use vernier_rs_core::profile::SpanIds;
use vernier_rs_core::record::event::Serial;

/// Only for a caller that has the main Ractor's GVL.
pub fn set_span(thread: VALUE, ids: Option<SpanIds>) {
    if let Some(state) = is_active().then(|| threads::state_of(thread)).flatten() {
        registry::when_active(|| switch(state.serial(), ids));
    }
}

pub fn switch(thread: Serial, ids: Option<SpanIds>) {
    let now = os::now();
    let instant = (now, CLOCK.position(now));
    for session in &mut registry::lock().running {
        session.traces.switch(thread, ids, instant);
    }
}
