//! Replaces the raw native frames on top of each stack with named ones, each in its place among the
//! Ruby frames.

use crate::memory::Grow;
use crate::native::{RubyFrame, Weaver, Woven};
use crate::profile::Thread;
use crate::stack_table::{Frame, Func, FuncId, Interner, Placeholder, StackId, StackTable};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Where a table's functions are in machine code.
#[derive(Default)]
pub struct Addresses {
    /// The address of each raw native frame.
    pub native: FxHashMap<FuncId, u64>,
    /// The address of the function behind each C method.
    pub c_methods: FxHashMap<FuncId, u64>,
}

enum NewFrame {
    Ruby(Frame),
    Native(Arc<Func>, i32),
}

/// What one raw stack becomes.
struct Replacement {
    /// The outer frames, which are in the table as they are.
    base: Option<StackId>,
    /// The frames that go on top of `base`, leaf first.
    frames: Vec<NewFrame>,
}

/// The replacement for each stack that has native frames.
pub struct Plan(FxHashMap<StackId, Replacement>);

impl Plan {
    /// Reads the libraries' files, which takes a while. It needs no lock on the table.
    pub fn new(
        weaver: &mut Weaver,
        addresses: &Addresses,
        table: &StackTable,
        threads: &[Thread],
    ) -> Self {
        let mut plan = FxHashMap::default();
        for sample in threads.iter().flat_map(|thread| &thread.samples) {
            if addresses
                .native
                .contains_key(&table.leaf(sample.stack).func)
            {
                plan.make_room(1);
                plan.entry(sample.stack)
                    .or_insert_with(|| replacement(weaver, addresses, table, sample.stack));
            }
        }
        Self(plan)
    }

    pub fn apply(self, stacks: &mut Interner, threads: &mut [Thread]) {
        let mut woven = FxHashMap::default();
        woven.make_room(self.0.len());
        for (raw, Replacement { base, frames }) in self.0 {
            let stack = frames.into_iter().rev().fold(base, |parent, frame| {
                let frame = match frame {
                    NewFrame::Ruby(frame) => frame,
                    NewFrame::Native(func, line) => Frame {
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
            let sampled = thread.samples.iter_mut().map(|sample| &mut sample.stack);
            let of_spans = thread
                .spans
                .iter_mut()
                .filter_map(|span| span.stack.as_mut());
            for stack in sampled.chain(causes).chain(of_spans) {
                *stack = woven.get(stack).copied().unwrap_or(*stack);
            }
        }
    }
}

fn replacement(
    weaver: &mut Weaver,
    addresses: &Addresses,
    table: &StackTable,
    stack: StackId,
) -> Replacement {
    let address_of = |frame: Frame| addresses.native.get(&frame.func).copied();
    let native = Vec::from_iter(table.frames_of(stack).map_while(address_of));
    let ruby = Vec::from_iter(table.frames_of(stack).skip(native.len()));
    let entries = Vec::from_iter(ruby.iter().map(|frame| RubyFrame {
        entry: addresses.c_methods.get(&frame.func).copied(),
    }));
    let mut woven = weaver.weave(&entries, &native);

    let is_native = |frame: &Woven| matches!(frame, Woven::Native(..));
    let changed = woven.iter().rposition(is_native).map_or(0, |at| at + 1);
    let unchanged = woven.drain(changed..).count();
    let mut callers = std::iter::successors(Some(stack), |&id| table[id].parent);
    let new_frame = |frame| match frame {
        Woven::Ruby(index) => NewFrame::Ruby(ruby[index]),
        Woven::Native(func, line) => NewFrame::Native(func, line),
    };
    Replacement {
        base: callers.nth(native.len() + ruby.len() - unchanged),
        frames: woven.into_iter().map(new_frame).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Detail, Marker, Sample};

    #[test]
    fn samples_and_markers_get_the_same_woven_stack() {
        let func = |name: &str| Func {
            name: name.into(),
            ..Func::default()
        };
        let mut stacks = Interner::default();
        let base = stacks.intern_named([(&func("main"), 1)]);
        let raw = stacks
            .intern_named([(&func("main"), 1), (&func("0x10"), 0)])
            .unwrap();
        let frames = ["leaf", "caller"].map(|name| NewFrame::Native(func(name).into(), 0));
        let plan = Plan(FxHashMap::from_iter([(
            raw,
            Replacement {
                base,
                frames: frames.into(),
            },
        )]));
        let mut threads = [Thread {
            samples: vec![Sample::running(0, 1, raw)],
            markers: vec![Marker {
                cause: Some(raw),
                ..Marker::instant(0, Detail::ThreadStarted)
            }],
            ..Thread::default()
        }];
        plan.apply(&mut stacks, &mut threads);

        let (table, woven) = (stacks.table(), threads[0].samples[0].stack);
        let names = table.frames_of(woven).map(|frame| &*table[frame.func].name);
        assert_eq!(Vec::from_iter(names), ["leaf", "caller", "main"]);
        assert_eq!(threads[0].markers[0].cause, Some(woven));
    }
}
