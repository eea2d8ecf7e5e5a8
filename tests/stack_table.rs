//! Properties of the stack trie.
#![cfg(not(loom))]

use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::HashSet;
use vernier_rs_core::stack_table::{FrameBuffer, Func, Interner, MAX_DEPTH, RawFrame, StackId};

/// Stacks, leaf first, that share a trunk of any length and few distinct frames above it.
fn stacks() -> impl Strategy<Value = Vec<Vec<RawFrame>>> {
    let frames = |count| {
        vec(
            (1..4u64, -1..2i32).prop_map(|(handle, line)| RawFrame { handle, line }),
            count,
        )
    };
    (frames(40..41), vec((frames(1..7), 0..40usize), 1..40)).prop_map(|(trunk, tops)| {
        tops.into_iter()
            .map(|(top, cut)| [&top[..], &trunk[cut..]].concat())
            .collect()
    })
}

fn intern(interner: &mut Interner, frames: &[RawFrame]) -> StackId {
    interner.intern(
        frames
            .iter()
            .rev()
            .copied()
            .collect::<FrameBuffer>()
            .frames(),
    )
}

fn name_after_handles(interner: &mut Interner) {
    while let Some((id, handle)) = interner.handles().next_unnamed() {
        interner.name(
            (id, handle),
            Func {
                name: handle.to_string().into(),
                ..Func::default()
            },
        );
    }
}

fn read(interner: &Interner, stack: StackId) -> Vec<(String, i32)> {
    let table = interner.table();
    table
        .frames_of(stack)
        .map(|frame| (table[frame.func].name.to_string(), frame.line))
        .collect()
}

fn spelled(frames: &[RawFrame]) -> Vec<(String, i32)> {
    frames
        .iter()
        .map(|frame| (frame.handle.to_string(), frame.line))
        .collect()
}

proptest! {
    #[test]
    fn a_stack_reads_back_as_it_was_walked(stacks in stacks(), name_every in 1..9usize) {
        let mut interner = Interner::default();
        let mut ids = Vec::new();
        for (index, frames) in stacks.iter().enumerate() {
            ids.push(intern(&mut interner, frames));
            if index % name_every == 0 {
                name_after_handles(&mut interner);
            }
        }
        name_after_handles(&mut interner);
        for (frames, id) in stacks.iter().zip(ids) {
            prop_assert_eq!(read(&interner, id), spelled(frames));
        }
    }

    #[test]
    fn each_distinct_path_from_the_root_is_one_node(stacks in stacks()) {
        let mut interner = Interner::default();
        let mut paths = HashSet::new();
        for frames in &stacks {
            intern(&mut interner, frames);
            paths.extend((0..frames.len()).map(|skip| spelled(&frames[skip..])));
        }
        prop_assert_eq!(interner.table().stacks.len(), paths.len());
    }

    #[test]
    fn a_parent_comes_before_its_child(stacks in stacks()) {
        let mut interner = Interner::default();
        for frames in &stacks {
            intern(&mut interner, frames);
        }
        for (index, node) in interner.table().stacks.iter().enumerate() {
            prop_assert!(node.parent.is_none_or(|parent| parent.index() < index));
        }
    }
}

#[test]
fn only_a_stack_that_is_too_deep_says_that_it_was_truncated() {
    let mut interner = Interner::default();
    let frames = vec![RawFrame { handle: 1, line: 1 }; MAX_DEPTH + 1];
    for (depth, root) in [(MAX_DEPTH, "1"), (MAX_DEPTH + 1, "(truncated)"), (3, "1")] {
        let id = intern(&mut interner, &frames[..depth]);
        name_after_handles(&mut interner);
        let stack = read(&interner, id);
        assert_eq!((stack.len(), &*stack[depth - 1].0), (depth, root));
    }
}

#[test]
fn a_minor_collection_needs_only_the_handles_that_are_still_young() {
    let mut interner = Interner::default();
    let frames = |handles: &[u64]| {
        Vec::from_iter(handles.iter().map(|&handle| RawFrame { handle, line: 0 }))
    };
    intern(&mut interner, &frames(&[RawFrame::native(4).handle, 16, 8]));
    assert_eq!(interner.handles().needed_unless(|handle| handle == 8), [16]);
    intern(&mut interner, &frames(&[24, 8]));
    assert_eq!(interner.handles().needed_unless(|_| false), [16, 24]);
    assert_eq!(interner.handles().needed().len(), 4);

    name_after_handles(&mut interner);
    interner.watch();
    intern(&mut interner, &frames(&[32, 40]));
    assert_eq!(interner.handles().needed_unless(|_| false), [40, 32]);
    interner.relocate(|handle| handle + 800);
    interner.unwatch();
    assert_eq!(
        HashSet::from_iter(interner.handles().needed_unless(|_| false)),
        HashSet::from([32, 40])
    );
}

#[test]
fn a_large_table_gives_the_same_stacks_again_until_a_handle_is_forgotten() {
    let mut interner = Interner::default();
    let intern_all = |interner: &mut Interner| -> Vec<_> {
        let stack = |line| {
            [
                RawFrame { handle: 2, line },
                RawFrame {
                    handle: 1,
                    line: line % 50,
                },
            ]
        };
        (0..5000)
            .map(|line| intern(interner, &stack(line)))
            .collect()
    };
    let first = intern_all(&mut interner);
    assert_eq!(intern_all(&mut interner), first);
    interner.forget(2);
    assert!(
        intern_all(&mut interner)
            .iter()
            .all(|stack| stack > first.last().unwrap())
    );
}

#[test]
fn a_shared_table_does_not_change() {
    let mut interner = Interner::default();
    intern(&mut interner, &[RawFrame { handle: 1, line: 1 }]);
    let shared = interner.table().clone();
    intern(&mut interner, &[RawFrame { handle: 2, line: 1 }]);
    assert_eq!((shared.stacks.len(), interner.table().stacks.len()), (1, 2));
}
