//! Shared memory in which forked children leave letters for their parent.
//!
//! A mailbox has no descriptor for the program to find or close, and nobody ever waits for the
//! parent. The parent takes no lock, so a child that dies or stalls can't hold it up either.

use super::now;
use crate::memory::{self, Grow};
use crate::{MILLISECOND, Nanos};
use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::signal::kill;
use nix::unistd::{Pid, getpid, getppid};
use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// How long a child waits for another child that is writing.
const PATIENCE: Nanos = 200 * MILLISECOND;

/// The value of `used` once the parent has stopped reading.
const CLOSED: usize = usize::MAX;

/// The start of the mapping. Letters follow, each after its length.
#[repr(C)]
struct Header {
    /// The bytes of whole letters. Only the parent reads below this, and only `writer` writes above.
    used: AtomicUsize,
    /// The pid of the child that may write, or zero.
    writer: AtomicI32,
}

pub struct Mailbox {
    mapping: NonNull<c_void>,
    room: usize,
    parent: Pid,
}

// SAFETY: the mapping belongs to no thread, and its header's atomics order every use of the rest.
unsafe impl Send for Mailbox {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    /// For the children that this process forks from now on. Only pages that hold letters take
    /// memory.
    pub fn new(room: usize) -> io::Result<Self> {
        let size = NonZeroUsize::new(size_of::<Header>() + room).ok_or(Errno::EINVAL)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_SHARED | MapFlags::MAP_NORESERVE;
        // SAFETY: a new mapping overlaps nothing.
        let mapping = unsafe { mmap_anonymous(None, size, access, flags)? };
        Ok(Self {
            mapping,
            room,
            parent: getpid(),
        })
    }

    /// False if the parent won't get the letter: it has gone or closed the mailbox, there is no
    /// room, or another child has stalled.
    pub fn post(&self, letter: &[u8]) -> bool {
        let is_locked = getppid() == self.parent && self.lock();
        let is_posted = is_locked && self.append(letter);
        if is_locked {
            self.header().writer.store(0, SeqCst);
        }
        is_posted
    }

    /// Empties the mailbox. Only the parent may call this, on one thread at a time.
    pub fn take(&mut self, closes: bool) -> Vec<Vec<u8>> {
        let (header, mut bytes) = (self.header(), Vec::<u8>::new());
        let next = if closes { CLOSED } else { 0 };
        while let used = header.used.load(SeqCst)
            && (bytes.len()..=self.room).contains(&used)
        {
            bytes.make_room(used - bytes.len());
            // SAFETY: these bytes are within the mapping, and no child writes below `used`.
            let all = unsafe { std::slice::from_raw_parts(self.letters(), used) };
            bytes.extend_from_slice(&all[bytes.len()..]);
            if (header.used.compare_exchange(used, next, SeqCst, SeqCst)).is_ok() {
                break;
            }
        }
        let mut rest = &bytes[..];
        memory::collect(std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let letter;
            (letter, rest) = after.split_at_checked(usize::from_ne_bytes(*length))?;
            Some(memory::collect(letter.iter().copied()))
        }))
    }

    /// Takes the lock over from a child that died with it.
    fn lock(&self) -> bool {
        let (writer, deadline, mut expected) = (&self.header().writer, now() + PATIENCE, 0);
        while let Err(other) = writer.compare_exchange(expected, getpid().as_raw(), SeqCst, SeqCst)
        {
            if now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100));
            let is_dead = other != 0 && kill(Pid::from_raw(other), None) == Err(Errno::ESRCH);
            expected = if is_dead { other } else { 0 };
        }
        true
    }

    /// The caller has the lock. If the parent empties the mailbox meanwhile, the copy is made again.
    fn append(&self, letter: &[u8]) -> bool {
        let (header, length) = (self.header(), letter.len().to_ne_bytes());
        loop {
            let used = header.used.load(SeqCst);
            let end = used.saturating_add(length.len() + letter.len());
            if end > self.room {
                return false;
            }
            // SAFETY: the bytes up to `end` are within the mapping, and the lock makes those above
            // `used` this caller's alone.
            unsafe {
                let place = self.letters().add(used);
                place.copy_from_nonoverlapping(length.as_ptr(), length.len());
                (place.add(length.len())).copy_from_nonoverlapping(letter.as_ptr(), letter.len());
            }
            if (header.used.compare_exchange(used, end, SeqCst, SeqCst)).is_ok() {
                return true;
            }
        }
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping is aligned to a page, and began as zeros, which are valid atomics.
        unsafe { self.mapping.cast().as_ref() }
    }

    fn letters(&self) -> *mut u8 {
        (self.mapping.cast::<u8>().as_ptr()).wrapping_add(size_of::<Header>())
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from the mapping now, and other processes have their own.
        _ = unsafe { munmap(self.mapping, size_of::<Header>() + self.room) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    /// A mailbox as this process would have inherited it.
    fn inherited(room: usize) -> Mailbox {
        let mut mailbox = Mailbox::new(room).unwrap();
        mailbox.parent = getppid();
        mailbox
    }

    #[test]
    fn letters_come_in_order_until_the_mailbox_is_full_or_closed() {
        let mut mailbox = inherited(30);
        let letters = ["one", "", "a long letter", "two"];
        let posted = letters.map(|letter| mailbox.post(letter.as_bytes()));
        assert_eq!(posted, [true, true, false, true]);
        assert_eq!(mailbox.take(false), [&b"one"[..], b"", b"two"]);
        assert!(mailbox.post(b"a long letter"));
        assert_eq!(mailbox.take(true), [b"a long letter"]);
        assert!(!mailbox.post(b"") && mailbox.take(false).is_empty() && !mailbox.post(b""));
    }

    #[test]
    fn only_a_child_of_the_living_parent_posts() {
        assert!(!Mailbox::new(30).unwrap().post(b"one"));
    }

    #[test]
    fn a_stalled_writer_stops_only_other_writers_and_a_dead_one_stops_nobody() {
        let (mut mailbox, mut writer) = (inherited(30), Command::new("true").spawn().unwrap());
        assert!(mailbox.post(b"one"));
        mailbox.header().writer.store(writer.id() as i32, SeqCst);
        // Until it is reaped, the writer counts as alive.
        let is_posted = mailbox.post(b"two");
        let taken = mailbox.take(false);
        writer.wait().unwrap();
        assert_eq!((is_posted, taken), (false, vec![b"one".to_vec()]));
        assert!(mailbox.post(b"three"));
    }
}
