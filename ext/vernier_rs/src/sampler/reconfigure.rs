//! Fits the sampler to the sessions that are running, and turns it off after the last one.
//!
//! Runs in the main Ractor, and lets no other thread or interrupt in while the sampler is half on.

use super::session::Settings;
use super::{
    allocation_hook, gc_hook, gvl_hook, lock_state, raise_hook, registry, signal_driver,
    suspensions, thread_hook, unwinding, wait_sites,
};
use crate::vm::error;
use magnus::{Error, Ruby};
use vernier_rs_core::record::thread_state::CPU_MODE;

/// Sets the sampler to serve the running sessions, and one that is about to join them. False if
/// there is none.
pub fn apply_settings(ruby: &Ruby, joining: Option<Settings>) -> Result<bool, Error> {
    let all: Vec<_> = registry::lock()
        .running
        .iter()
        .map(|session| session.settings)
        .chain(joining)
        .collect();
    let Some(interval) = all.iter().map(|settings| settings.options.interval).min() else {
        return Ok(false);
    };
    let mut driver = signal_driver::lock();
    CPU_MODE.set(all.iter().any(|settings| settings.options.by_cpu));
    unwinding::WANTED.set(all.iter().any(|settings| settings.options.native_frames));
    let spawned = driver.run(interval, all.iter().all(|settings| settings.allows_signals));
    drop(driver);
    spawned.map_err(|cause| error(ruby, format!("can't start the collector thread: {cause}")))?;
    Ok(true)
}

/// Follows a change in the running sessions, and turns everything off after the last.
pub fn stop_if_unused(ruby: &Ruby) -> Result<(), Error> {
    let duty = registry::lock().duty();
    allocation_hook::HOOK.adjust(ruby, duty);
    if !apply_settings(ruby, None)? {
        signal_driver::lock().halt();
        gvl_hook::HOOK.remove(ruby);
        gc_hook::HOOK.remove(ruby);
        thread_hook::HOOK.remove(ruby);
        raise_hook::HOOK.remove(ruby);
        registry::lock().remove_all_threads();
        lock_state::forget_pools();
        *suspensions::lock() = Default::default();
        wait_sites::forget_unused();
    }
    Ok(())
}
