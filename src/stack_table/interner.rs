//! Turns walked frames into stacks of a table.

use super::{
    Branches, Frame, FrameBuffer, FrameId, Frames, Func, FuncId, Handles, Node, Placeholder,
    RawFrame, StackId, StackTable, without_addresses,
};
use crate::memory::{self, Grow};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;

/// The most frames kept of one stack. A walk asks for one more, to learn whether there were more.
pub const MAX_DEPTH: usize = 4096;

const MOST_DIGESTS: usize = 7000;

/// A growing [`StackTable`].
///
/// A function enters as a handle, and is named later by whoever can ask the VM. Until the handles
/// are released, their owner must keep what they point to alive and in place. A method that adds
/// rows may unwind for lack of [`memory`], and leaves the table valid.
#[derive(Default)]
pub struct Interner {
    /// Shared with finished profiles, and copied only if it grows after that.
    table: Arc<StackTable>,
    branches: Branches,
    frames: FxHashMap<Frame, FrameId>,
    by_name: FxHashMap<Func, FuncId>,
    handles: Handles,
    /// The last walked stack. The next one usually begins the same way.
    previous: FrameBuffer,
    /// The node for each of its frames, root first.
    previous_nodes: Vec<StackId>,
    /// The frames that walks have found.
    walked: FxHashMap<RawFrame, FrameId>,
    /// Stacks by a hash of the VM's own frames, which spares a walk.
    by_digest: FxHashMap<u64, StackId>,
}

/// Goes on from a finished table. What is added shares no row with what was there.
impl From<Arc<StackTable>> for Interner {
    fn from(table: Arc<StackTable>) -> Self {
        Self {
            table,
            ..Self::default()
        }
    }
}

impl Interner {
    pub fn table(&self) -> &Arc<StackTable> {
        &self.table
    }

    /// Frames past [`MAX_DEPTH`] are cut, and the stack says so.
    pub fn intern(&mut self, frames: Frames) -> StackId {
        let (frames, excess) = frames.split(MAX_DEPTH);
        let root = (!excess.is_empty()).then(|| self.placeholder(Placeholder::Truncated));
        let has_same_root = self
            .previous_nodes
            .first()
            .is_some_and(|&id| self.table[id].parent == root);
        let shared = if has_same_root {
            frames.shared_with(self.previous.frames())
        } else {
            0
        };
        self.previous.truncate(shared);
        self.previous_nodes.truncate(shared);

        let mut parent = self.previous_nodes.last().copied().or(root);
        for raw in frames.split(frames.len() - shared).0.root_first() {
            let stack = self.walked_child(parent, raw);
            self.previous.push(raw);
            self.previous_nodes.push(stack);
            parent = Some(stack);
        }
        parent.unwrap_or_else(|| self.placeholder(Placeholder::NoFrames))
    }

    pub fn recall(&self, digest: u64) -> Option<StackId> {
        self.by_digest.get(&digest).copied()
    }

    pub fn remember(&mut self, digest: u64, stack: StackId) {
        if self.by_digest.len() >= MOST_DIGESTS {
            self.by_digest.clear();
        }
        self.by_digest.make_room(1);
        self.by_digest.insert(digest, stack);
    }

    /// Interns a stack of named functions and their lines, given root first.
    pub fn intern_named<'a>(
        &mut self,
        frames: impl IntoIterator<Item = (&'a Func, i32)>,
    ) -> Option<StackId> {
        frames.into_iter().fold(None, |parent, (func, line)| {
            let func = self.func_for_name(func);
            Some(self.child(parent, Frame { func, line }))
        })
    }

    /// Copies one stack of another table.
    pub fn copy_stack(&mut self, other: &StackTable, stack: StackId) -> Option<StackId> {
        let frames = memory::collect(other.frames_of(stack));
        self.intern_named(
            frames
                .iter()
                .rev()
                .map(|frame| (&other[frame.func], frame.line)),
        )
    }

    /// Copies every stack of another table, and returns their ids here.
    pub fn import(&mut self, other: &StackTable) -> Vec<StackId> {
        let funcs = memory::collect(other.funcs.iter().map(|func| self.func_for_name(func)));
        let mut ids: Vec<StackId> = Vec::new();
        ids.make_room(other.stacks.len());
        for node in &other.stacks {
            let (parent, frame) = (
                node.parent.map(|parent| ids[parent.index()]),
                other[node.frame],
            );
            ids.push(self.child(
                parent,
                Frame {
                    func: funcs[frame.func.index()],
                    ..frame
                },
            ));
        }
        ids
    }

    /// The stack that is one synthetic frame.
    pub fn placeholder(&mut self, placeholder: Placeholder) -> StackId {
        let func = self.func_for_name(&placeholder.func());
        self.child(None, Frame { func, line: 0 })
    }

    pub fn handles(&mut self) -> &mut Handles {
        &mut self.handles
    }

    /// Names the function from [`Handles::next_unnamed`], unless another caller got there first.
    pub fn name(&mut self, (id, handle): (FuncId, u64), func: Func) {
        if self.handles.next_unnamed() == Some((id, handle)) {
            memory::check();
            unshared(&mut self.table).funcs[id.index()] = func;
            self.handles.note_named();
        }
    }

    /// Forgets the handles that have been named. If one comes again, it is a new function.
    pub fn release_handles(&mut self) {
        self.handles.release();
        self.forget_walks();
    }

    /// Lets named handles die or move. Until [`Self::unwatch`], the caller reports each that does
    /// to [`Self::forget`] or [`Self::relocate`].
    pub fn watch(&mut self) {
        self.handles.watch();
    }

    pub fn unwatch(&mut self) {
        self.handles.unwatch();
        self.forget_walks();
    }

    pub fn forget(&mut self, handle: u64) {
        if self.handles.forget(handle) {
            self.forget_walks();
        }
    }

    /// Forgets each of the VM's handles that isn't alive.
    pub fn forget_dead(&mut self, is_alive: impl Fn(u64) -> bool) {
        if self.handles.forget_dead(is_alive) {
            self.forget_walks();
        }
    }

    pub fn relocate(&mut self, new_handle: impl Fn(u64) -> u64) {
        self.handles.relocate(new_handle);
        self.forget_walks();
    }

    /// Drops every row that these stacks don't need. Returns each old stack's new id, in the same
    /// order as before.
    pub fn keep_only(&mut self, stacks: impl Iterator<Item = StackId>) -> Vec<Option<StackId>> {
        let old = &*self.table;
        let mut is_needed = memory::filled(false, old.stacks.len());
        stacks.for_each(|stack| is_needed[stack.index()] = true);
        for (index, node) in old.stacks.iter().enumerate().rev() {
            if let Some(parent) = node.parent.filter(|_| is_needed[index]) {
                is_needed[parent.index()] = true;
            }
        }
        let mut kept = Self::default();
        let mut func_ids = memory::filled(None, old.funcs.len());
        let mut ids = memory::filled(None, old.stacks.len());
        for index in (0..old.stacks.len()).filter(|&index| is_needed[index]) {
            let node = old.stacks[index];
            let frame = old[node.frame];
            let copy = || {
                FuncId(append(
                    &mut unshared(&mut kept.table).funcs,
                    old[frame.func].clone(),
                ))
            };
            let func = *func_ids[frame.func.index()].get_or_insert_with(copy);
            let parent = node.parent.and_then(|id| ids[id.index()]);
            ids[index] = Some(kept.child(parent, Frame { func, ..frame }));
        }
        let moved = |id: FuncId| func_ids[id.index()];
        kept.handles = self.handles.renumbered(moved);
        kept.by_name = std::mem::take(&mut self.by_name);
        kept.by_name
            .retain(|_, id| moved(*id).map(|new| *id = new).is_some());
        *self = kept;
        ids
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        self.table.memory()
            + self.branches.memory()
            + self.walked.capacity() * size_of::<(RawFrame, FrameId)>()
            + self.frames.capacity() * size_of::<(Frame, FrameId)>()
            + self.handles.memory()
    }

    #[inline]
    fn walked_child(&mut self, parent: Option<StackId>, raw: RawFrame) -> StackId {
        let frame = self.walked.get(&raw).copied();
        let frame = frame.unwrap_or_else(|| self.add_walked(raw));
        self.node(Node { parent, frame })
    }

    #[cold]
    fn add_walked(&mut self, raw: RawFrame) -> FrameId {
        let (func, line) = (self.func_for_handle(raw.handle), raw.line);
        let id = self.frame(Frame { func, line });
        self.walked.make_room(1);
        self.walked.insert(raw, id);
        id
    }

    /// Call when a handle may come to mean something else.
    fn forget_walks(&mut self) {
        self.previous_nodes.clear();
        self.walked = FxHashMap::default();
        self.by_digest = FxHashMap::default();
    }

    pub fn child(&mut self, parent: Option<StackId>, frame: Frame) -> StackId {
        let frame = self.frame(frame);
        self.node(Node { parent, frame })
    }

    fn frame(&mut self, frame: Frame) -> FrameId {
        self.frames.make_room(1);
        let add = || FrameId(append(&mut unshared(&mut self.table).frames, frame));
        *self.frames.entry(frame).or_insert_with(add)
    }

    #[inline]
    fn node(&mut self, node: Node) -> StackId {
        let known = self.branches.find(&self.table.stacks, node);
        known.unwrap_or_else(|| (self.branches).add(&mut unshared(&mut self.table).stacks, node))
    }

    fn func_for_handle(&mut self, handle: u64) -> FuncId {
        let table = &mut self.table;
        self.handles.func_for(handle, || {
            FuncId(append(&mut unshared(table).funcs, Func::default()))
        })
    }

    /// An address in the name, as other tools' files have, is left out.
    pub fn func_for_name(&mut self, func: &Func) -> FuncId {
        let renamed = match without_addresses(&func.name) {
            Cow::Owned(name) => Some(Func {
                name: name.into(),
                ..func.clone()
            }),
            Cow::Borrowed(_) => None,
        };
        let func = renamed.as_ref().unwrap_or(func);
        if let Some(&id) = self.by_name.get(func) {
            return id;
        }
        self.by_name.make_room(1);
        let id = FuncId(append(&mut unshared(&mut self.table).funcs, func.clone()));
        self.by_name.insert(func.clone(), id);
        id
    }
}

/// Copies the table first if a finished profile shares it.
fn unshared(table: &mut Arc<StackTable>) -> &mut StackTable {
    if Arc::strong_count(table) > 1 {
        memory::require(2 * table.memory());
    }
    Arc::make_mut(table)
}

fn append<T>(rows: &mut Vec<T>, row: T) -> u32 {
    let index = u32::try_from(rows.len()).expect("a table has fewer than 2^32 rows");
    memory::push(rows, row);
    index
}
