//! Works through a list on all cores, with few outcomes in memory at once.

use crate::memory::{self, THREAD_MEMORY};
use crate::os::signal;
use std::sync::mpsc;
use std::thread;

/// One thread takes every outcome, so more workers than this would only hold memory.
const MOST_WORKERS: usize = 16;

/// Gives `take` each item's index and outcome, in order, until it fails. A worker waits for its
/// outcome to be taken before it begins its next item.
pub fn in_order<T: Sync, R: Send, E>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
    mut take: impl FnMut(usize, R) -> Result<(), E>,
) -> Result<(), E> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (count, work) = (cores.min(MOST_WORKERS).min(items.len()), &work);
    thread::scope(|scope| {
        let start_worker = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(0);
            let mut share = items.iter().skip(first).step_by(count);
            let run = move || share.all(|item| sender.send(work(item)).is_ok());
            if count > 1 {
                memory::require(THREAD_MEMORY);
                let spawn = || thread::Builder::new().spawn_scoped(scope, run);
                let _ = signal::with_signals_blocked(spawn);
            }
            receiver
        };
        let workers = Vec::from_iter((0..count).map(start_worker));
        items.iter().enumerate().try_for_each(|(index, item)| {
            // A worker that wasn't started has dropped its sender, and its share is done here.
            let outcome = workers[index % count].recv();
            take(index, outcome.unwrap_or_else(|_| work(item)))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn outcomes_come_in_order_and_a_failure_stops_the_work() {
        let (items, begun, mut taken) = (Vec::from_iter(0..999), AtomicUsize::new(0), Vec::new());
        let double = |item: &usize| {
            begun.fetch_add(1, SeqCst);
            2 * item
        };
        let outcome = in_order(&items, double, |index, value| {
            taken.push(value);
            if index < 3 { Ok(()) } else { Err(index) }
        });
        assert_eq!((outcome, taken), (Err(3), vec![0, 2, 4, 6]));
        assert!(begun.into_inner() <= 4 + MOST_WORKERS);
    }
}
