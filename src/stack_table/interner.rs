//! Turns walked frames into stacks of a table.

use super::{
    Frame, FrameBuffer, FrameId, Frames, Func, FuncId, Handles, Node, Placeholder, RawFrame,
    StackId, StackTable,
};
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;
use std::sync::Arc;

/// The most frames kept of one stack. A walk asks for one more, to learn whether there were more.
pub const MAX_DEPTH: usize = 4096;

/// A step from a stack to its child, as walked. `parent` is one more than its index, or zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edge {
    handle: u64,
    line: i32,
    parent: u32,
}

#[derive(Clone, Copy)]
struct Step {
    handle: NonZeroU64,
    line: i32,
    child: StackId,
}

/// A growing [`StackTable`].
///
/// A function enters as a handle, and is named later by whoever can ask the VM. Until the handles
/// are released, their owner must keep what they point to alive and in place.
#[derive(Default)]
pub struct Interner {
    /// Shared with finished profiles, and copied only if it grows after that.
    table: Arc<StackTable>,
    stacks: FxHashMap<Node, StackId>,
    frames: FxHashMap<Frame, FrameId>,
    by_name: FxHashMap<Func, FuncId>,
    handles: Handles,
    /// The last walked stack. The next one usually begins the same way.
    previous: FrameBuffer,
    /// The node for each of its frames, root first.
    previous_nodes: Vec<StackId>,
    edges: FxHashMap<Edge, StackId>,
    /// By [`Edge::parent`], the last step taken from there. A chain of calls is close together in it.
    last_steps: Vec<Option<Step>>,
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

    /// Copies every stack of another table, and returns their ids here.
    pub fn import(&mut self, other: &StackTable) -> Vec<StackId> {
        let funcs: Vec<_> = other
            .funcs
            .iter()
            .map(|func| self.func_for_name(func))
            .collect();
        let mut ids = Vec::with_capacity(other.stacks.len());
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

    /// The stack that is one made-up frame.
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
            self.handles.note_named();
            Arc::make_mut(&mut self.table).funcs[id.index()] = func;
        }
    }

    /// Forgets the handles that have been named. If one comes again, it is a new function.
    pub fn release_handles(&mut self) {
        self.handles.release();
        self.forget_walks();
    }

    /// The caller will [`Self::forget`] and [`Self::relocate`] handles, until it calls [`Self::unwatch`].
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

    /// Drops every row that these stacks don't need. Returns each old stack's new id; their order stays.
    pub fn keep_only(&mut self, stacks: impl Iterator<Item = StackId>) -> Vec<Option<StackId>> {
        let old = std::mem::take(self);
        let mut is_needed = vec![false; old.table.stacks.len()];
        stacks.for_each(|stack| is_needed[stack.index()] = true);
        for (index, node) in old.table.stacks.iter().enumerate().rev() {
            if let Some(parent) = node.parent.filter(|_| is_needed[index]) {
                is_needed[parent.index()] = true;
            }
        }
        let (mut funcs, mut ids) = (FxHashMap::default(), vec![None; is_needed.len()]);
        for (index, node) in old
            .table
            .stacks
            .iter()
            .enumerate()
            .filter(|&(index, _)| is_needed[index])
        {
            let frame = old.table[node.frame];
            let func = *funcs.entry(frame.func).or_insert_with(|| {
                FuncId(append(
                    &mut Arc::make_mut(&mut self.table).funcs,
                    old.table[frame.func].clone(),
                ))
            });
            ids[index] = Some(self.child(
                node.parent.and_then(|id| ids[id.index()]),
                Frame { func, ..frame },
            ));
        }
        let moved = |id: FuncId| funcs.get(&id).copied();
        self.handles = old.handles.renumbered(moved);
        self.by_name = old
            .by_name
            .into_iter()
            .filter_map(|(key, id)| Some((key, moved(id)?)))
            .collect();
        ids
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        self.table.memory()
            + self.edges.capacity() * size_of::<(Edge, StackId)>()
            + size_of_val(&*self.last_steps)
            + self.stacks.capacity() * size_of::<(Node, StackId)>()
            + self.frames.capacity() * size_of::<(Frame, FrameId)>()
            + self.handles.memory()
    }

    #[inline]
    fn walked_child(&mut self, parent: Option<StackId>, raw: RawFrame) -> StackId {
        let edge = Edge {
            handle: raw.handle,
            line: raw.line,
            parent: parent.map_or(0, |id| id.0 + 1),
        };
        let index = edge.parent as usize;
        if let Some(Some(step)) = self.last_steps.get(index)
            && (step.handle.get(), step.line) == (raw.handle, raw.line)
        {
            return step.child;
        }
        let child = self.edges.get(&edge).copied().unwrap_or_else(|| {
            let func = self.func_for_handle(raw.handle);
            let child = self.child(
                parent,
                Frame {
                    func,
                    line: raw.line,
                },
            );
            self.edges.insert(edge, child);
            child
        });
        if self.last_steps.len() <= index {
            self.last_steps.resize(index + 1, None);
        }
        self.last_steps[index] = NonZeroU64::new(raw.handle).map(|handle| Step {
            handle,
            line: raw.line,
            child,
        });
        child
    }

    /// Call when a handle may come to mean something else.
    fn forget_walks(&mut self) {
        self.previous_nodes.clear();
        self.edges = FxHashMap::default();
        self.last_steps = Vec::new();
    }

    pub fn child(&mut self, parent: Option<StackId>, frame: Frame) -> StackId {
        let table = &mut self.table;
        let frame = *self
            .frames
            .entry(frame)
            .or_insert_with(|| FrameId(append(&mut Arc::make_mut(table).frames, frame)));
        let node = Node { parent, frame };
        *self
            .stacks
            .entry(node)
            .or_insert_with(|| StackId(append(&mut Arc::make_mut(table).stacks, node)))
    }

    fn func_for_handle(&mut self, handle: u64) -> FuncId {
        let table = &mut self.table;
        self.handles.func_for(handle, || {
            FuncId(append(&mut Arc::make_mut(table).funcs, Func::default()))
        })
    }

    pub fn func_for_name(&mut self, func: &Func) -> FuncId {
        if let Some(&id) = self.by_name.get(func) {
            return id;
        }
        let id = FuncId(append(
            &mut Arc::make_mut(&mut self.table).funcs,
            func.clone(),
        ));
        self.by_name.insert(func.clone(), id);
        id
    }
}

fn append<T>(rows: &mut Vec<T>, row: T) -> u32 {
    let index = u32::try_from(rows.len()).expect("a table has fewer than 2^32 rows");
    rows.push(row);
    index
}
