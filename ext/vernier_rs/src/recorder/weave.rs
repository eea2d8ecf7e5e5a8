//! Gives the core what it needs of the VM to put native frames among the Ruby ones.

use crate::process::PinnedStacks;
use crate::vm::capabilities::Capability;
use crate::vm::internals::imemo;
use crate::vm::nogvl;
use magnus::{Error, Ruby};
use std::sync::Mutex;
use vernier_rs_core::native::Weaver;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::Thread;
use vernier_rs_core::record::weaving::{Addresses, Plan};
use vernier_rs_core::stack_table::{C_FUNCTION_FILE, RawFrame, StackTable};

/// Reading a library's debug information takes a while, so it is kept for the next profile. It is
/// taken out and put back with the GVL, so that no fork finds the lock held.
static WEAVER: Mutex<Option<Weaver>> = Mutex::new(None);

/// Gives the threads' samples their woven stacks. Runs Ruby code.
pub fn weave(ruby: &Ruby, stacks: &PinnedStacks, threads: &mut [Thread]) -> Result<(), Error> {
    let plan = with_weaver(ruby, stacks, |weaver, table, addresses| {
        Plan::new(weaver, addresses, table, threads)
    })?;
    plan.apply(&mut lock(stacks.stacks()), threads);
    Ok(())
}

/// Runs Ruby code, and then `work` without the GVL.
pub fn with_weaver<T: Send>(
    ruby: &Ruby,
    stacks: &PinnedStacks,
    work: impl FnOnce(&mut Weaver, &StackTable, &Addresses) -> T + Send,
) -> Result<T, Error> {
    stacks.name_all(ruby)?;
    let addresses = addresses_in(stacks);
    let table = lock(stacks.stacks()).table().clone();
    let mut weaver = lock(&WEAVER).take().unwrap_or_default();
    let outcome = nogvl::run(ruby, || work(&mut weaver, &table, &addresses))?;
    *lock(&WEAVER) = Some(weaver);
    Ok(outcome)
}

fn addresses_in(stacks: &PinnedStacks) -> Addresses {
    let (mut stacks, mut addresses) = (lock(stacks.stacks()), Addresses::default());
    let table = stacks.table().clone();
    for (handle, func) in stacks.handles().iter() {
        if let Some(address) = RawFrame::address_in(handle) {
            addresses.native.insert(func, address);
        } else if &*table[func].absolute_path == C_FUNCTION_FILE && Capability::NativeFrames.is_on()
        {
            // SAFETY: the handle is pinned, and the VM said that it is a C method's entry.
            let address = unsafe { imemo::cfunc_address(handle) };
            addresses
                .c_methods
                .extend(address.map(|address| (func, address)));
        }
    }
    addresses
}
