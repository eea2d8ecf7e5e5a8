//! Takes native stacks.
//!
//! [`with_frames`] runs in the signal handler: it must not allocate, lock or panic. The rest is
//! ordinary code.

use super::slot::{Flag, Slot};
use super::{RING, ticker};
use crate::vm::fault_guard;
use crate::vm::walk::NATIVE_ROOM;
use libc::{c_void, siginfo_t};
use rustc_hash::FxHashMap;
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use std::sync::{LazyLock, Mutex, OnceLock};
use vernier_rs_core::native::{self, CpuAlarm, Scratch};
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::panic::lock;
use vernier_rs_core::record::event::{self, Event, Serial};
use vernier_rs_core::stack_table::{Frames, RawFrame};

/// Some collector wants native frames.
pub static WANTED: Flag = Flag::new();

/// The most threads that have an alarm at once.
const MOST_ALARMS: usize = 4096;
/// An alarm's signal carries this, plus its place in [`ALARMED`].
const FIRST_ALARM: u64 = u64::from_be_bytes(*b"alarms\0\0");

/// Null where no alarm is.
static ALARMED: [AtomicPtr<Slot>; MOST_ALARMS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MOST_ALARMS];

struct Alarm {
    timer: CpuAlarm,
    place: usize,
}

impl Alarm {
    fn new(slot: &'static Slot) -> Option<Self> {
        let place = ALARMED
            .iter()
            .position(|place| place.load(Relaxed).is_null())?;
        let timer = CpuAlarm::new(slot.native().id, FIRST_ALARM + place as u64).ok()?;
        ALARMED[place].store(ptr::from_ref(slot).cast_mut(), Release);
        slot.is_armed.set(false);
        Some(Self { timer, place })
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        ALARMED[self.place].store(ptr::null_mut(), Release);
    }
}

struct Bench {
    is_taken: AtomicBool,
    tools: UnsafeCell<(Box<Scratch>, [u64; NATIVE_ROOM])>,
}

// SAFETY: the tools are used only by whoever has set `is_taken`.
unsafe impl Sync for Bench {}

/// A handler that finds none free does without native frames.
static BENCHES: OnceLock<[Bench; fault_guard::SPARE_PLACES]> = OnceLock::new();

/// Taken after the machinery's or the registry's mutex, so never held across a fork.
static ALARMS: LazyLock<Mutex<FxHashMap<Serial, Alarm>>> = LazyLock::new(Mutex::default);

/// Held while asking the loader for its libraries, so that no fork leaves a child with the loader locked.
/// Taken after the machinery's mutex and never under the registry's: whoever has the loader may run a GC.
pub static ASKING_LOADER: Mutex<()> = Mutex::new(());

pub fn follow_libraries() {
    let _asking = lock(&ASKING_LOADER);
    native::refresh();
}

pub fn prepare() -> Result<(), String> {
    let _asking = lock(&ASKING_LOADER);
    native::prepare(rb_sys::rb_profile_thread_frames as *const () as u64)?;
    let bench = |_| Bench {
        is_taken: AtomicBool::new(false),
        tools: UnsafeCell::new((Scratch::new(), [0; NATIVE_ROOM])),
    };
    BENCHES.get_or_init(|| std::array::from_fn(bench));
    Ok(())
}

/// Calls `take` with the handles of the interrupted code's native frames, leaf first, if it can.
///
/// # Safety
///
/// The caller must be a signal handler that a fault may interrupt, and `context` its third argument.
pub unsafe fn with_frames(context: *mut c_void, take: impl FnOnce(&[u64])) {
    let mut benches = BENCHES.get().into_iter().flatten().enumerate();
    let Some((index, bench)) = benches.find(|(_, bench)| !bench.is_taken.swap(true, Acquire))
    else {
        return;
    };
    // SAFETY: this handler has set the flag.
    let (scratch, addresses) = unsafe { &mut *bench.tools.get() };
    let mut read = |address: u64| {
        let mut word = 0;
        // SAFETY: the place goes with the bench, and the closure only reads. A bad address is a fault.
        let survived = unsafe {
            fault_guard::attempt(fault_guard::spare_place(index), || {
                word = (address as *const u64).read_volatile()
            })
        };
        survived.then_some(word)
    };
    // SAFETY: as the caller promised.
    let depth = unsafe { native::unwind(scratch, context, &mut read, addresses) }.min(NATIVE_ROOM);
    addresses[..depth]
        .iter_mut()
        .for_each(|address| *address = RawFrame::native(*address).handle);
    take(&addresses[..depth]);
    bench.is_taken.store(false, Release);
}

/// Which alarm this signal is from, if it is from one.
pub fn alarm_in(info: &siginfo_t) -> Option<usize> {
    Some(signal::timer_value(info)?.wrapping_sub(FIRST_ALARM) as usize)
        .filter(|&place| place < MOST_ALARMS)
}

/// Reports where a thread is computing without the GVL.
///
/// # Safety
///
/// The caller must be a signal handler. `context` is its third argument, if a fault may interrupt it.
pub unsafe fn on_alarm(place: usize, context: Option<*mut c_void>) {
    // SAFETY: a place holds null or a slot, and slots are never freed.
    let Some(slot) = (unsafe { ALARMED[place].load(Acquire).as_ref() }) else {
        return;
    };
    slot.is_armed.set(false);
    let is_computing =
        !slot.running.get() && !slot.is_busy() && slot.native().id == os::thread_id();
    if let Some(context) = context.filter(|_| is_computing) {
        let report = |handles: &[u64]| {
            let frames = Frames::new(handles, &[0; NATIVE_ROOM]);
            let _ = event::push(
                &RING,
                slot.serial(),
                &Event::Computing { at: os::now() },
                frames,
            );
        };
        // SAFETY: as the caller promised.
        unsafe { with_frames(context, report) };
    }
}

/// Gives each thread that is off the GVL an alarm on its own CPU clock. An ordinary signal could fail
/// its system call with `EINTR`; this one comes only while it computes. For the ticker.
pub fn arm(slots: impl Iterator<Item = &'static Slot>) {
    let mut alarms = lock(&ALARMS);
    if !ticker::may_signal() || !WANTED.get() {
        return alarms.clear();
    }
    for slot in
        slots.filter(|slot| !slot.running.get() && slot.has_own_clock() && slot.native().id != 0)
    {
        if !alarms.contains_key(&slot.serial()) {
            alarms.extend(Alarm::new(slot).map(|alarm| (slot.serial(), alarm)));
        }
        if let Some(alarm) = alarms.get(&slot.serial()).filter(|_| !slot.is_armed.get()) {
            slot.is_armed.set(true);
            alarm.timer.arm();
        }
    }
}

pub fn disarm(thread: Serial) {
    lock(&ALARMS).remove(&thread);
}

pub fn disarm_all() {
    lock(&ALARMS).clear();
}

/// Call in a forked child, where the other threads' handlers will never finish.
pub fn note_fork() {
    BENCHES
        .get()
        .into_iter()
        .flatten()
        .for_each(|bench| bench.is_taken.store(false, Release));
}
