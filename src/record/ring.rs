//! A bounded queue of variable-length records, with many producers and one consumer.
//!
//! A push never waits, allocates or panics, so a signal handler may make one while it interrupts
//! another push, or a pop, on the same thread.

use super::sync::{AtomicU64, AtomicUsize, Ordering::*};

/// The ring had no room for the record.
#[derive(Debug, PartialEq, Eq)]
pub struct Full;

/// A circle of words. A record is a header word, which holds its length, and then its payload.
///
/// A producer reserves words by moving `head`, fills them, and writes the header last. Free words
/// are zero, so a zero header tells the consumer that the record isn't finished.
pub struct Ring {
    words: Box<[AtomicU64]>,
    head: AtomicUsize,
    tail: AtomicUsize,
}

impl Ring {
    /// A ring of at least `capacity` words.
    pub fn new(capacity: usize) -> Self {
        let words = (0..capacity.next_power_of_two()).map(|_| AtomicU64::new(0));
        Self {
            words: words.collect(),
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
        }
    }

    /// Adds a record made of the first `len` words of `payload`.
    pub fn push(&self, len: usize, payload: impl Iterator<Item = u64>) -> Result<(), Full> {
        let size = len + 1;
        let start = loop {
            // The tail is read first, so that it can't be ahead of the head.
            let tail = self.tail.load(Acquire);
            let head = self.head.load(Relaxed);
            if head + size - tail > self.words.len() {
                if self.tail.load(Acquire) == tail {
                    return Err(Full);
                }
            } else if self
                .head
                .compare_exchange(head, head + size, Relaxed, Relaxed)
                .is_ok()
            {
                break head;
            }
        };
        payload
            .take(len)
            .enumerate()
            .for_each(|(offset, word)| self.word(start + 1 + offset).store(word, Relaxed));
        self.word(start).store(size as u64, Release);
        Ok(())
    }

    /// Moves the oldest record into `payload`. False if there is none, or it isn't finished.
    ///
    /// Callers take turns: two pops at once would garble the records.
    pub fn pop(&self, payload: &mut Vec<u64>) -> bool {
        let start = self.tail.load(Relaxed);
        let size = self.word(start).load(Acquire) as usize;
        if size == 0 {
            return false;
        }
        payload.clear();
        payload.extend((start + 1..start + size).map(|at| self.word(at).load(Relaxed)));
        self.release(start, start + size);
        true
    }

    /// How many words are in use.
    pub fn used(&self) -> usize {
        self.head
            .load(Relaxed)
            .saturating_sub(self.tail.load(Relaxed))
    }

    /// Whether over an eighth of the ring is in use.
    pub fn is_filling(&self) -> bool {
        self.used() > self.words.len() / 8
    }

    /// Every word that is reserved but not popped, finished or not.
    pub fn unread(&self) -> impl Iterator<Item = u64> {
        (self.tail.load(Relaxed)..self.head.load(Relaxed)).map(|at| self.word(at).load(Relaxed))
    }

    /// Forgets every record, finished or not. No producer may be running, as after a fork.
    pub fn clear(&self) {
        self.release(self.tail.load(Relaxed), self.head.load(Relaxed));
    }

    fn release(&self, start: usize, end: usize) {
        (start..end).for_each(|at| self.word(at).store(0, Relaxed));
        self.tail.store(end, Release);
    }

    fn word(&self, at: usize) -> &AtomicU64 {
        &self.words[at & (self.words.len() - 1)]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn pop(ring: &Ring) -> Option<Vec<u64>> {
        let mut payload = Vec::new();
        ring.pop(&mut payload).then_some(payload)
    }

    #[test]
    fn records_wrap_around_the_end() {
        let ring = Ring::new(8);
        for round in 0..20 {
            ring.push(4, round..).unwrap();
            assert_eq!(pop(&ring), Some((round..round + 4).collect()));
        }
        assert_eq!(pop(&ring), None);
    }

    #[test]
    fn a_full_ring_refuses_a_record_and_keeps_the_others() {
        let ring = Ring::new(8);
        ring.push(5, 1..).unwrap();
        assert_eq!(ring.push(2, 1..), Err(Full));
        ring.push(1, 9..).unwrap();
        assert_eq!(pop(&ring), Some(vec![1, 2, 3, 4, 5]));
        assert_eq!(pop(&ring), Some(vec![9]));
    }

    #[test]
    fn a_push_may_interrupt_a_push_on_the_same_thread() {
        let ring = Ring::new(8);
        let interrupted = std::iter::once_with(|| {
            ring.push(1, 22..).unwrap();
            assert_eq!(pop(&ring), None);
            assert!(ring.unread().any(|word| word == 22));
            11
        });
        ring.push(1, interrupted).unwrap();
        assert_eq!([pop(&ring), pop(&ring)], [Some(vec![11]), Some(vec![22])]);
    }
}
