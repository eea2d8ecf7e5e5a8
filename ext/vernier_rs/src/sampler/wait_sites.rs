//! The places where requests wait, each known by its innermost methods.
//!
//! A hook can't name a method, so a place gets its kind when the first request that waited there
//! ends. Only for the main Ractor, with the GVL, and for marking.

use crate::vm::{VALUE, frames, gc, text};
use magnus::{Error, Ruby};
use rustc_hash::FxHashMap;
use std::ptr;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use vernier_rs_core::analysis::kind_of_wait;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::WaitKind;

/// Enough to find a pool or a library's lock above a condition variable.
const DEPTH: usize = 12;
const MOST_HIDDEN: usize = 32;
const MOST_SITES: usize = 256;

type Frames = [VALUE; DEPTH];

static SITES: LazyLock<Mutex<FxHashMap<Frames, Arc<WaitSite>>>> = LazyLock::new(Mutex::default);

/// A place where a request waited. The table keeps it, and pins its frames, while it is in use.
pub struct WaitSite {
    frames: Frames,
    kind: OnceLock<WaitKind>,
}

impl WaitSite {
    /// The calling thread's place, without its `hidden` innermost frames.
    ///
    /// # Safety
    ///
    /// The caller must hold the main Ractor's GVL, at a point where its frames are in order.
    pub unsafe fn here(hidden: usize) -> Option<Arc<Self>> {
        let mut walked = [0; MOST_HIDDEN + DEPTH];
        let room = walked.get_mut(..hidden + DEPTH)?;
        // Another Ractor may be moving objects.
        if gc::is_running() {
            return None;
        }
        // SAFETY: the GVL is held, the frames are in order, and the VM is told the buffer's size.
        unsafe {
            rb_sys::rb_profile_frames(0, room.len() as i32, room.as_mut_ptr(), ptr::null_mut())
        };
        let frames = *room.last_chunk().filter(|_| !gc::is_running())?;
        if lock(&SITES).len() >= MOST_SITES {
            forget_unused();
        }
        let mut sites = lock(&SITES);
        let kind = OnceLock::new();
        (sites.len() < MOST_SITES).then(|| {
            sites
                .entry(frames)
                .or_insert_with(|| Self { frames, kind }.into())
                .clone()
        })
    }

    /// Allocates Ruby objects, so the caller must hold no lock.
    pub fn kind(&self, ruby: &Ruby) -> Result<WaitKind, Error> {
        if let Some(&kind) = self.kind.get() {
            return Ok(kind);
        }
        let mut names = Vec::new();
        for &handle in self.frames.iter().take_while(|&&handle| handle != 0) {
            // SAFETY: the handle came from a walk, and the table has pinned it since.
            names.push(
                unsafe { frames::describe(ruby, handle, text::to_text) }?
                    .name
                    .to_string(),
            );
        }
        Ok(*self.kind.get_or_init(|| kind_of_wait(&names)))
    }
}

pub fn forget_unused() {
    lock(&SITES).retain(|_, site| Arc::strong_count(site) > 1);
}

/// Adds the frames to pin to `words`.
pub fn add_references(words: &mut Vec<VALUE>) {
    words.extend(lock(&SITES).keys().flatten());
}
