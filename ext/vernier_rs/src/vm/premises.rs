//! Checks the premises that need no self-test, as the extension loads.

use super::capabilities::Premise;
use super::{frames, gc, internals, objspace_library, ractor};
use magnus::{Error, Ruby};
use vernier_rs_core::os;

pub fn check(ruby: &Ruby) -> Result<(), Error> {
    let is_allowed = |variable| std::env::var_os(variable).is_none_or(|value| value != "0");
    os::allow_linux_features(is_allowed("VERNIER_RS_LINUX"));
    Premise::Linux.set(os::has_linux_features());
    Premise::KnownCpu.set(cfg!(any(target_arch = "x86_64", target_arch = "aarch64")));
    Premise::SafeTimers.set(os::cpu_timer::kernel_tick().is_some());
    Premise::KnownMalloc.set(os::resident::has_malloc_statistics());

    frames::learn_kinds(ruby);
    Premise::InternalsAllowed.set(is_allowed("VERNIER_RS_INTERNALS"));
    Premise::DefaultGc.set(gc::find_keys(ruby)? && gc::is_default(ruby)?);
    let may_be_known = Premise::InternalsAllowed.holds() && Premise::DefaultGc.holds();
    Premise::KnownRuby.set(may_be_known && internals::are_known(ruby)?);
    Premise::SafeHooks.set(ractor::are_hooks_safe());
    if !Premise::KnownRuby.holds() {
        objspace_library::load(ruby)?;
    }
    Ok(())
}
