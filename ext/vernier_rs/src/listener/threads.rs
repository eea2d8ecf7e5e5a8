//! Reads every thread of the main Ractor: its state, its stack, and who is in its way.
//!
//! Runs in the postponed job, or in a hidden child on a thread that isn't Ruby's. So it must not
//! allocate a Ruby object, call a method, or need a current thread.

use super::{requests, session};
use crate::pool::Pool;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::mutex::RbMutex;
use crate::vm::internals::scheduler::{RbThread, Status, ThreadList};
use crate::vm::object::{class_of, text_of};
use crate::vm::peek::{self, Symbols};
use crate::vm::{VALUE, gc};
use vernier_rs_core::memory;
use vernier_rs_core::remote::{Awaited, Dump, Obstacle, ThreadDump, ThreadStatus};
use vernier_rs_core::rows::Rows;

/// Ruby's default stack holds about this many frames.
const MAX_DEPTH: usize = 16_384;

/// `running` is the thread that has the GVL for the program's sake. A thread that was woken for the
/// dump is shown as blocked.
///
/// # Safety
///
/// No other thread of the main Ractor may run Ruby code, and nothing collect, meanwhile.
pub unsafe fn read(list: ThreadList, running: Option<RbThread>, symbols: Symbols) -> Dump {
    let main = list.main_thread();
    let is_alive = |&thread: &RbThread| thread == main || thread.status() != Status::Killed;
    let all = memory::collect(list.iter().filter(is_alive));
    let (mut handles, mut lines) = (memory::filled(0, MAX_DEPTH), memory::filled(0, MAX_DEPTH));
    let (mut methods, mut dump) = (Rows::<VALUE>::default(), Dump::default());
    for &thread in &all {
        let status = status_of(thread, list, running);
        let is_blocked = status == ThreadStatus::Blocked;
        // SAFETY: no thread runs, nothing collects, and the buffers hold `MAX_DEPTH` frames.
        let entry = unsafe {
            let depth = match thread.fiber().has_ended() {
                true => 0,
                false => rb_sys::rb_profile_thread_frames(
                    thread.object(),
                    0,
                    MAX_DEPTH as i32,
                    handles.as_mut_ptr(),
                    lines.as_mut_ptr(),
                ) as usize,
            };
            if depth > 0 && lines[0] == 0 {
                let frames = ControlFrames::of(thread.fiber());
                lines[0] = frames
                    .and_then(|it| it.innermost_line(thread.fiber()))
                    .unwrap_or(0);
            }
            let frames = handles.iter().zip(&lines).take(depth);
            let frame = |(&handle, &line)| (methods.index(handle) as usize, line);
            let (labels, request) = requests::of(thread.fiber(), symbols);
            ThreadDump {
                id: thread.object(),
                name: text_of(thread.name()),
                native_id: thread.native_id(),
                is_main: thread == main,
                is_own: Some(class_of(thread.object())) == session::thread_class(),
                status,
                is_in_c: is_blocked && thread.is_in_blocking_region(),
                seconds: None,
                labels,
                request,
                awaits: is_blocked.then(|| awaited_by(thread, &all)).flatten(),
                stack: memory::collect(frames.map(frame)),
                is_truncated: depth == MAX_DEPTH,
            }
        };
        memory::push(&mut dump.threads, entry);
    }
    // SAFETY: each handle is from a frame that is still on its stack.
    let name = |handle| unsafe { peek::method(handle, symbols) };
    dump.methods = memory::collect(methods.into_iter().map(name));

    let has_scheduler = all.iter().any(|it| it.fiber().scheduler().is_some());
    let notes = [
        (
            list.has_other_ractors(),
            "other Ractors' threads aren't shown",
        ),
        (
            has_scheduler,
            "suspended fibers aren't shown; `record` has their waits",
        ),
        (
            symbols == Symbols::Unnamed,
            "the names of C methods and of labels couldn't be read",
        ),
    ];
    let notes = notes.into_iter().filter(|&(holds, _)| holds);
    dump.notes.extend(notes.map(|(_, note)| note.into()));
    dump
}

fn status_of(thread: RbThread, list: ThreadList, running: Option<RbThread>) -> ThreadStatus {
    if Some(thread) == running {
        match gc::is_running() {
            true => ThreadStatus::Gc,
            false => ThreadStatus::Running,
        }
    } else if Some(thread) == list.running() {
        ThreadStatus::Blocked
    } else if thread.is_ready() || thread.status() == Status::Runnable {
        ThreadStatus::GvlWait
    } else {
        ThreadStatus::Blocked
    }
}

/// The lock, pool or thread that a blocked thread waits for. Nothing may run or collect meanwhile.
unsafe fn awaited_by(thread: RbThread, all: &[RbThread]) -> Option<Awaited> {
    let awaited = |obstacle, holds: &dyn Fn(RbThread) -> bool| Awaited {
        obstacle,
        holders: (0..all.len()).filter(|&index| holds(all[index])).collect(),
    };
    // SAFETY: no thread runs and nothing collects, so frames, mutexes and pools stay as they are.
    unsafe {
        let fiber = thread.fiber();
        if let Some(lock) = RbMutex::blocking(fiber) {
            return Some(awaited(Obstacle::Lock, &|it| lock.is_held_by(it.fiber())));
        } else if let Some((_, pool)) = Pool::awaited_by(fiber, 0) {
            return Some(awaited(Obstacle::Pool, &|it| {
                pool.is_held_by(it.fiber(), true)
            }));
        }
        let receiver = ControlFrames::of(fiber)?.receivers().next()?;
        let joined = awaited(Obstacle::Thread, &|it| {
            it != thread && it.object() == receiver
        });
        // A `join` with a timeout ends by itself, and so is no part of a deadlock.
        let is_joining = !joined.holders.is_empty() && thread.status() == Status::StoppedForever;
        is_joining.then_some(joined)
    }
}
