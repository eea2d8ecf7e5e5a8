//! Replaces the raw native frames on top of each stack with named ones, each in its place.

use crate::ruby_api::stack_table::name_funcs;
use crate::sampler::SharedStacks;
use crate::vm::{frames, nogvl};
use magnus::{Error, Ruby};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use vernier_rs_core::native::{RubyFrame, Weaver, Woven};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::Thread;
use vernier_rs_core::stack_table::{
    C_FUNCTION_FILE, Frame, Func, FuncId, Placeholder, RawFrame, StackId, StackTable,
};

/// Reading a library's debug information takes a while, so it is kept for the next profile. It is
/// taken out and put back with the GVL, so that no fork finds the lock held.
static WEAVER: Mutex<Option<Weaver>> = Mutex::new(None);

/// Gives the threads' samples their woven stacks.
pub fn weave(ruby: &Ruby, stacks: &SharedStacks, threads: &mut [Thread]) -> Result<(), Error> {
    name_funcs(ruby, stacks)?;
    let addresses = Addresses::of(ruby, stacks);
    let table = lock(stacks).table().clone();
    let mut weaver = lock(&WEAVER).take().unwrap_or_default();
    let plan = nogvl::run(ruby, || addresses.plan(&mut weaver, &table, threads))?;
    *lock(&WEAVER) = Some(weaver);
    drop(table);
    plan.apply(stacks, threads);
    Ok(())
}

/// What weaving needs of the VM, read while the table still has its handles.
struct Addresses {
    native: FxHashMap<FuncId, u64>,
    entries: FxHashMap<FuncId, u64>,
}

impl Addresses {
    fn of(_ruby: &Ruby, stacks: &SharedStacks) -> Self {
        let (mut stacks, mut addresses) = (
            lock(stacks),
            Self {
                native: FxHashMap::default(),
                entries: FxHashMap::default(),
            },
        );
        let table = stacks.table().clone();
        for (handle, func) in stacks.handles().iter() {
            if let Some(address) = RawFrame::address_in(handle) {
                addresses.native.insert(func, address);
            } else if &*table[func].absolute_path == C_FUNCTION_FILE {
                // SAFETY: the table pins its handles, and the VM said that this one is of a C method.
                addresses
                    .entries
                    .extend(unsafe { frames::c_function(handle) }.map(|entry| (func, entry)));
            }
        }
        addresses
    }

    /// For each stack that has native frames: its Ruby frames, and what it becomes. This reads the
    /// libraries' files, and touches no Ruby object.
    fn plan(&self, weaver: &mut Weaver, table: &StackTable, threads: &[Thread]) -> Plan {
        let mut plan = Plan::default();
        for stack in threads
            .iter()
            .flat_map(|thread| &thread.samples)
            .map(|sample| sample.stack)
        {
            if self.native.contains_key(&table.leaf(stack).func) && !plan.0.contains_key(&stack) {
                let native: Vec<_> = table
                    .frames_of(stack)
                    .map_while(|frame| self.native.get(&frame.func).copied())
                    .collect();
                let ruby: Vec<_> = table.frames_of(stack).skip(native.len()).collect();
                let entries: Vec<_> = ruby
                    .iter()
                    .map(|frame| RubyFrame {
                        entry: self.entries.get(&frame.func).copied(),
                    })
                    .collect();
                let woven = weaver.weave(&entries, &native);
                // The frames under the outermost native one are in the table as they are.
                let changed = woven
                    .iter()
                    .rposition(|frame| matches!(frame, Woven::Native(..)))
                    .map_or(0, |at| at + 1);
                let kept = woven.len() - changed;
                let trunk = std::iter::successors(Some(stack), |&id| table[id].parent)
                    .nth(native.len() + ruby.len() - kept);
                let piece = |frame: Woven| match frame {
                    Woven::Ruby(index) => Piece::Known(ruby[index]),
                    Woven::Native(func, line) => Piece::New(func, line),
                };
                plan.0.insert(
                    stack,
                    (trunk, woven.into_iter().take(changed).map(piece).collect()),
                );
            }
        }
        plan
    }
}

enum Piece {
    Known(Frame),
    New(Arc<Func>, i32),
}

/// By raw stack, the part that stays and what goes on top of it, leaf first.
#[derive(Default)]
struct Plan(FxHashMap<StackId, (Option<StackId>, Vec<Piece>)>);

impl Plan {
    fn apply(self, stacks: &SharedStacks, threads: &mut [Thread]) {
        let mut woven = FxHashMap::default();
        for (raw, (trunk, pieces)) in self.0 {
            let mut stacks = lock(stacks);
            let stack = pieces.into_iter().rev().fold(trunk, |parent, piece| {
                let frame = match piece {
                    Piece::Known(frame) => frame,
                    Piece::New(func, line) => Frame {
                        func: stacks.func_for_name(&func),
                        line,
                    },
                };
                Some(stacks.child(parent, frame))
            });
            woven.insert(
                raw,
                stack.unwrap_or_else(|| stacks.placeholder(Placeholder::NoFrames)),
            );
        }
        for thread in threads {
            let causes = thread
                .markers
                .iter_mut()
                .filter_map(|marker| marker.cause.as_mut());
            for stack in thread
                .samples
                .iter_mut()
                .map(|sample| &mut sample.stack)
                .chain(causes)
            {
                *stack = woven.get(stack).copied().unwrap_or(*stack);
            }
        }
    }
}
