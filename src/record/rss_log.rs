//! Readings of the process's resident memory, taken by a thread of their own.

use crate::os::{self, signal};
use crate::{Nanos, memory, panic};
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(10);

type Readings = Arc<Mutex<Vec<(Nanos, u64)>>>;

/// In a forked child the log starts again from nothing: its thread is gone, and may have held the
/// lock.
#[derive(Default)]
pub struct RssLog {
    process: u32,
    readings: Readings,
    /// The thread ends when the sender is dropped.
    reader: Option<(Sender<()>, JoinHandle<()>)>,
}

impl RssLog {
    pub fn start(&mut self) -> io::Result<()> {
        self.forget_parent();
        if self.reader.is_none() {
            self.record();
            let (sender, receiver) = mpsc::channel();
            let readings = self.readings.clone();
            let read_until_stopped = move || {
                let mut due = Instant::now() + PERIOD;
                while receiver.recv_timeout(due - Instant::now()) == Err(RecvTimeoutError::Timeout)
                {
                    record(&readings);
                    due = (due + PERIOD).max(Instant::now());
                }
            };
            let builder = thread::Builder::new().name("vernier_rs rss".into());
            self.reader = Some((
                sender,
                signal::with_signals_blocked(|| builder.spawn(read_until_stopped))?,
            ));
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        self.forget_parent();
        if let Some((sender, thread)) = self.reader.take() {
            drop(sender);
            let _ = thread.join();
            self.record();
        }
    }

    pub fn record(&mut self) {
        self.forget_parent();
        record(&self.readings);
    }

    /// Each reading's time and bytes.
    pub fn readings(&mut self) -> Vec<(Nanos, u64)> {
        self.forget_parent();
        memory::collect(panic::lock(&self.readings).iter().copied())
    }

    /// Keeps the last reading before that time, and those after it.
    pub fn forget_before(&mut self, time: Nanos) {
        self.forget_parent();
        let mut readings = panic::lock(&self.readings);
        let early = readings.partition_point(|&(at, _)| at < time);
        readings.drain(..early.saturating_sub(1));
    }

    fn forget_parent(&mut self) {
        if self.process != std::process::id() {
            self.process = std::process::id();
            std::mem::forget(self.reader.take());
            self.readings = Readings::default();
        }
    }
}

impl Drop for RssLog {
    fn drop(&mut self) {
        self.forget_parent();
    }
}

fn record(readings: &Readings) {
    if let Ok(bytes) = os::resident_bytes() {
        let mut readings = panic::lock(readings);
        // Without the memory for it, a reading is skipped.
        if readings.try_reserve(1).is_ok() {
            readings.push((os::now(), bytes));
        }
    }
}
