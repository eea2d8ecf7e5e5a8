//! Records fiber switches, and notes threads as they begin and end.
//!
//! Runs in the main Ractor, with the GVL, where a `TracePoint` would. May allocate, but must not
//! raise.

use super::account::Context;
use super::gvl_hook::running_slot;
use super::slot::Slot;
use super::{CLOCK, registry, when_active};
use crate::vm::VALUE;
use crate::vm::hooks::{EventHook, traced_event};
use crate::vm::text::to_text;
use crate::vm::thread::RubyThread;
use magnus::rb_sys::{FromRawValue, protect};
use magnus::value::{Opaque, ReprValue};
use magnus::{Error, RString, Ruby, TryConvert, Value};
use rb_sys::{RUBY_EVENT_FIBER_SWITCH, RUBY_EVENT_THREAD_BEGIN, RUBY_EVENT_THREAD_END};
use std::sync::OnceLock;
use vernier_rs_core::profile::Identity;
use vernier_rs_core::record::event::{Event, SkippedSwitches};
use vernier_rs_core::{Nanos, os};

/// After a burst of this many, a thread records one fiber switch an interval and counts the rest.
const SWITCH_BURST: u64 = 256;
const LONGEST_SWITCH_GAP: Nanos = 10_000_000;

pub static HOOK: EventHook = EventHook {
    callback: on_event,
    events: RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END | RUBY_EVENT_FIBER_SWITCH,
};

static IDENTIFIER: OnceLock<Opaque<Value>> = OnceLock::new();

/// Sets the object whose `identify(thread)` gives `[object id, name, main?, native id]`.
pub fn set_identifier(ruby: &Ruby, identifier: Value) {
    ruby.gc_register_mark_object(identifier);
    IDENTIFIER.get_or_init(|| identifier.into());
}

/// Who a thread is, and its native id if Ruby knows one. Runs Ruby code.
pub fn identify(ruby: &Ruby, thread: RubyThread) -> Result<(Identity, Option<u64>), Error> {
    let identifier = IDENTIFIER
        .get()
        .map_or(ruby.qnil().as_value(), |&identifier| {
            ruby.get_inner(identifier)
        });
    let (object_id, name, is_main, tid): (u64, RString, bool, _) =
        identifier.funcall("identify", (thread.object(ruby),))?;
    Ok((
        Identity {
            object_id,
            name: to_text(ruby, name)?,
            is_main,
        },
        tid,
    ))
}

unsafe extern "C" fn on_event(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    when_active(|| {
        // SAFETY: the VM passes a valid argument, on a thread that holds the GVL.
        let (event, ruby) = unsafe { (traced_event(argument), Ruby::get_unchecked()) };
        let thread = RubyThread::current(&ruby);
        let Some(slot) = running_slot(thread) else {
            return;
        };
        match event {
            RUBY_EVENT_THREAD_BEGIN => slot.in_main_ractor.set(true),
            RUBY_EVENT_THREAD_END => end_thread(&ruby, slot, thread),
            _ => switch_fiber(slot),
        }
    });
}

/// Names the thread now, so that it can be collected once it exits.
///
/// An error here is an interrupt, which the VM would have dropped too, as the thread is ending. The
/// thread then stays pinned, and is named at the stop.
fn end_thread(ruby: &Ruby, slot: &Slot, thread: RubyThread) {
    slot.ending.set(true);
    let serial = slot.serial();
    if let Ok((identity, _)) = identify(ruby, thread) {
        registry::lock().identify(serial, &identity);
    }
}

fn switch_fiber(slot: &Slot) {
    let now = os::now();
    let skipped = slot.skipped_switches();
    let paid_until = slot.switches_paid_until.get();
    if paid_until > now {
        let since = if skipped.count == 0 {
            now
        } else {
            skipped.since
        };
        return slot.set_skipped_switches(SkippedSwitches {
            count: skipped.count + 1,
            since,
        });
    }
    let price = CLOCK.interval().min(LONGEST_SWITCH_GAP);
    slot.switches_paid_until
        .set(paid_until.max(now.saturating_sub(SWITCH_BURST * price)) + price);
    slot.set_skipped_switches(SkippedSwitches::default());

    // SAFETY: the GVL is held, and an object's id is an object.
    let id = protect(|| unsafe { rb_sys::rb_obj_id(rb_sys::rb_fiber_current()) })
        .map(|id| unsafe { Value::from_raw(id) });
    let event = Event::FiberSwitch {
        at: now,
        fiber: id.and_then(u64::try_convert).unwrap_or(0),
        skipped,
    };
    slot.exclusively(|| {
        let walk = if slot.needs_rest(now) {
            None
        } else {
            slot.walk(now, Context::Hook).ok()
        };
        slot.report(&event, walk, Context::Hook);
    });
}
