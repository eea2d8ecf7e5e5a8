//! Runs a real timer on a thread's CPU clock.

#![cfg(all(target_os = "linux", not(loom)))]

#[path = "support/signal.rs"]
mod signal;

use libc::{c_int, c_void, siginfo_t};
use signal::handle;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use vernier_rs_core::os::{self, cpu_timer::CpuTimer};

#[test]
fn a_cpu_timer_reaches_a_busy_thread_and_interrupts_no_system_call() {
    static SIGNALS: AtomicU64 = AtomicU64::new(0);
    static SIGNALLED_THREAD: AtomicU64 = AtomicU64::new(0);
    extern "C" fn count_signal(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: a timer's signal has a value.
        if unsafe { (*info).si_value() }.sival_ptr as u64 == 42 {
            SIGNALLED_THREAD.store(os::thread_id(), SeqCst);
            SIGNALS.fetch_add(1, SeqCst);
        }
    }
    handle(os::signal::TIMER_SIGNAL, 0, count_signal);
    let _timer = CpuTimer::start(os::thread_id(), 42).unwrap();
    let (deadline, mut failed_polls) = (Instant::now() + Duration::from_secs(60), 0);
    while SIGNALS.load(SeqCst) < 30 && Instant::now() < deadline {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(2) {}
        // SAFETY: it is given no descriptors.
        failed_polls += usize::from(unsafe { libc::poll(ptr::null_mut(), 0, 1) } != 0);
    }
    assert!(SIGNALS.load(SeqCst) >= 30);
    assert_eq!(
        (SIGNALLED_THREAD.load(SeqCst), failed_polls),
        (os::thread_id(), 0)
    );
    assert!(CpuTimer::start(u64::MAX, 0).is_err());
}
