//! Stand-ins for systems that have no timers on a thread's CPU clock.

use crate::Nanos;
use std::io;

pub fn kernel_tick() -> Option<Nanos> {
    None
}

pub struct CpuTimer(());

impl CpuTimer {
    pub fn start(_thread_id: u64, _value: u64) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
