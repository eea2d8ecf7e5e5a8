//! What the sampler knows of one Ruby thread.
//!
//! The thread itself writes its slot, in hooks and in the handler. Others only read it, except to
//! say that it is ready.

use super::registry;
use super::usage::CpuAccount;
use crate::vm::VALUE;
use crate::vm::thread::RubyThread;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::*, compiler_fence};
use vernier_rs_core::Nanos;
use vernier_rs_core::os::NativeThread;
use vernier_rs_core::profile::Clocks;
use vernier_rs_core::record::event::{Serial, SkippedSwitches};
use vernier_rs_core::record::{Position, TargetId};

/// A number that may be read while it is written, with no promise of order.
#[derive(Default)]
pub struct Word(AtomicU64);

impl Word {
    pub const fn new(value: u64) -> Self {
        Self(AtomicU64::new(value))
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }
}

/// The same, for a flag.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }
}

/// The slots that were last looked up, by a hash of the thread's address.
///
/// The VM's own per-thread storage is no use: it is reached through the `Thread`, and a thread can
/// become ready while another compacts the heap. Reading the object then corrupts it.
static RECENT: [AtomicPtr<Slot>; 1 << RECENT_BITS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; 1 << RECENT_BITS];
const RECENT_BITS: u32 = 12;

/// Slots are reused but never freed, so a stale reference is harmless.
#[derive(Default)]
pub struct Slot {
    /// The `Thread`, which the registry pins. Zero while the slot is spare.
    thread: Word,
    serial: Word,
    native: [Word; 2],
    /// One more than the seat's index, or zero.
    seat: Word,
    clocks: [Word; 5],
    /// The ticks up to here have been reported.
    accounted: Word,
    /// When the thread began to want the GVL, or zero, and the sampling clock then.
    ready: [Word; 2],
    skipped_switches: [Word; 2],
    /// A hook is using the slot, so the handler must not.
    busy: Flag,
    pub running: Flag,
    /// The thread is known to be in the main Ractor, where collectors start and stop.
    pub in_main_ractor: Flag,
    /// Its block has returned, and its stack is about to be torn down.
    pub ending: Flag,
    /// A tick was passed over to spare the thread.
    pub spared: Flag,
    /// The last signal found a collection that no hook had announced.
    pub met_gc: Flag,
    /// The count of GVL releases when the thread made itself ready, or zero if another did.
    pub releases_when_ready: Word,
    /// When it entered the garbage collector, or zero.
    pub gc_since: Word,
    /// Until when earlier walks, and earlier fiber markers, have used up their allowance.
    pub walks_paid_until: Word,
    pub switches_paid_until: Word,
    pub cpu: CpuAccount,
    /// The id of the thread's present labels.
    pub labels: Word,
    /// Its alarm for native frames has been set, and hasn't gone off.
    pub is_armed: Flag,
}

impl Slot {
    /// The slot of a thread that is being sampled. May lock the registry.
    #[inline]
    pub fn of(thread: VALUE) -> Option<&'static Self> {
        let entry =
            &RECENT[(thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize];
        // SAFETY: an entry is null or a slot, and slots are never freed.
        let recent = unsafe { entry.load(Acquire).as_ref() };
        recent
            .filter(|slot| slot.thread.get() == thread)
            .or_else(|| {
                let slot = registry::lock().slot_for(thread)?;
                entry.store(ptr::from_ref(slot).cast_mut(), Release);
                Some(slot)
            })
    }

    /// Makes this the slot of a thread that has been waiting since `time`.
    pub fn assign(&self, thread: RubyThread, serial: Serial, time: Nanos, position: Position) {
        let words = [
            &self.seat,
            &self.labels,
            &self.releases_when_ready,
            &self.gc_since,
            &self.walks_paid_until,
            &self.switches_paid_until,
        ];
        words
            .into_iter()
            .chain(&self.native)
            .chain(&self.ready)
            .chain(&self.skipped_switches)
            .for_each(|word| word.set(0));
        [
            &self.busy,
            &self.running,
            &self.in_main_ractor,
            &self.ending,
            &self.spared,
            &self.met_gc,
        ]
        .iter()
        .for_each(|flag| flag.set(false));
        self.cpu.reset();
        self.set_clocks(Clocks {
            at: time,
            ..Clocks::default()
        });
        self.set_accounted(position);
        self.serial.set(serial.0);
        self.thread.set(thread.value());
    }

    pub fn release(&self) {
        self.thread.set(0);
    }

    #[inline]
    pub fn thread(&self) -> Option<RubyThread> {
        // SAFETY: the registry pins the thread of every slot in use.
        Some(self.thread.get())
            .filter(|&value| value != 0)
            .map(|value| unsafe { RubyThread::from_raw(value) })
    }

    /// Runs `work` with the handler kept out. Only for the slot's own thread.
    #[inline]
    pub fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        self.busy.set(true);
        compiler_fence(SeqCst);
        let value = work();
        compiler_fence(SeqCst);
        self.busy.set(false);
        value
    }

    pub fn is_busy(&self) -> bool {
        self.busy.get()
    }

    pub fn serial(&self) -> Serial {
        Serial(self.serial.get())
    }

    /// Where the thread last ran. With M:N threads that changes.
    pub fn native(&self) -> NativeThread {
        NativeThread {
            handle: self.native[0].get(),
            id: self.native[1].get(),
        }
    }

    pub fn set_native(&self, native: NativeThread) {
        self.native[0].set(native.handle);
        self.native[1].set(native.id);
    }

    pub fn seat(&self) -> Option<TargetId> {
        self.seat
            .get()
            .checked_sub(1)
            .map(|index| TargetId(index as usize))
    }

    pub fn set_seat(&self, seat: Option<TargetId>) {
        self.seat.set(seat.map_or(0, |seat| seat.0 as u64 + 1));
    }

    /// As of the last time that the thread took or released the GVL.
    pub fn clocks(&self) -> Clocks {
        let [at, running, blocked, stalled, switches] = self.clocks.each_ref().map(Word::get);
        Clocks {
            at,
            running,
            blocked,
            stalled,
            switches,
        }
    }

    pub fn set_clocks(&self, clocks: Clocks) {
        let values = [
            clocks.at,
            clocks.running,
            clocks.blocked,
            clocks.stalled,
            clocks.switches,
        ];
        self.clocks
            .iter()
            .zip(values)
            .for_each(|(word, value)| word.set(value));
    }

    pub fn accounted(&self) -> Position {
        Position(self.accounted.get())
    }

    pub fn set_accounted(&self, position: Position) {
        self.accounted.set(position.0);
    }

    pub fn ready(&self) -> Option<(Nanos, Position)> {
        let time = self.ready[0].0.load(Acquire);
        (time != 0).then(|| (time, Position(self.ready[1].get())))
    }

    pub fn set_ready(&self, ready: Option<(Nanos, Position)>) {
        let (time, position) = ready.unwrap_or_default();
        self.ready[1].set(position.0);
        self.ready[0].0.store(time, Release);
    }

    pub fn skipped_switches(&self) -> SkippedSwitches {
        SkippedSwitches {
            count: self.skipped_switches[0].get(),
            since: self.skipped_switches[1].get(),
        }
    }

    pub fn set_skipped_switches(&self, skipped: SkippedSwitches) {
        self.skipped_switches[0].set(skipped.count);
        self.skipped_switches[1].set(skipped.since);
    }
}
