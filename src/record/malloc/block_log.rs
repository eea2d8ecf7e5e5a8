//! One collector's sampled blocks, and the recording that is made of the live ones.

use super::{Sampled, SampledBlocks, SampledMappings};
use crate::memory::{self, Grow};
use crate::native::{BOUNDARY, Weaver};
use crate::os::resident::{self, Kind};
use crate::profile::{Allocation, Counts, LabelsId, Sample, Site, Thread};
use crate::record::Recording;
use crate::rows::Sums;
use crate::stack_table::{
    Frame, Func, FuncId, Interner, NATIVE_FILE, Placeholder, StackId, StackTable,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// Freed blocks are dropped once the log has grown by half, and by this many.
const LEAST_GROWTH: usize = 1024;

#[derive(Clone, Default)]
pub struct BlockLog {
    /// Live or not. A block that Ruby took for itself has no stack.
    blocks: Vec<(Sampled, Option<StackId>)>,
    /// How many of them were live when the log last looked.
    live: usize,
    /// How many blocks each stack is estimated to have allocated.
    allocated: FxHashMap<StackId, f64>,
}

impl BlockLog {
    pub fn add(&mut self, block: Sampled, stack: Option<StackId>) {
        memory::push(&mut self.blocks, (block, stack));
        if let Some(stack) = stack {
            self.allocated.make_room(1);
            *self.allocated.entry(stack).or_default() += block.count();
        }
    }

    pub fn has_grown(&self) -> bool {
        self.blocks.len() > self.live + LEAST_GROWTH.max(self.live / 2)
    }

    pub fn drop_freed(&mut self, blocks: &SampledBlocks, mappings: &SampledMappings) {
        let mapped = FxHashSet::from_iter(mappings.ranges().map(|(serial, _)| serial));
        self.blocks.retain(|(block, _)| match block.is_mapping {
            true => mapped.contains(&block.serial),
            false => blocks.has(block.address, block.serial),
        });
        self.live = self.blocks.len();
    }

    /// Frees the stacks, and the counts, of the sites that have no block left.
    pub fn prune_stacks(&mut self, stacks: &mut Interner) {
        let ids = stacks.keep_only(self.blocks.iter().filter_map(|block| block.1));
        for (_, stack) in &mut self.blocks {
            *stack = stack.and_then(|old| ids[old.index()]);
        }
        let sites = self.allocated.drain();
        self.allocated =
            (sites.filter_map(|(old, count)| Some((ids[old.index()]?, count)))).collect();
    }

    /// A copy of what is live now.
    pub fn live(&mut self, blocks: &SampledBlocks, mappings: &SampledMappings) -> Blocks {
        self.drop_freed(blocks, mappings);
        Blocks {
            live: memory::collect(self.blocks.iter().copied()),
            allocated: memory::collect(
                self.allocated.iter().map(|(&stack, &count)| (stack, count)),
            ),
            ranges: memory::collect(mappings.ranges()),
            named: FxHashMap::default(),
        }
    }
}

/// A log's live blocks, whose stacks still end in raw addresses.
pub struct Blocks {
    live: Vec<(Sampled, Option<StackId>)>,
    allocated: Vec<(StackId, f64)>,
    ranges: Vec<(u64, Range<u64>)>,
    named: FxHashMap<StackId, NamedStack>,
}

struct NamedStack {
    /// The Ruby frames, or why there are none.
    in_ruby: Result<StackId, Placeholder>,
    /// The C functions and their lines, leaf first.
    native: Vec<(Arc<Func>, i32)>,
}

impl Blocks {
    /// Names the C functions, and weighs each mapping by its resident part. Reads the libraries'
    /// files, which takes a while. `addresses` has the address of each raw native frame.
    pub fn resolve(
        &mut self,
        weaver: &mut Weaver,
        table: &StackTable,
        addresses: &FxHashMap<FuncId, u64>,
    ) {
        self.named.make_room(self.allocated.len());
        for &(stack, _) in &self.allocated {
            let address_of = |frame: Frame| addresses.get(&frame.func).copied();
            let raw = Vec::from_iter(table.frames_of(stack).map_while(address_of));
            let in_ruby = std::iter::successors(Some(stack), |&id| table[id].parent).nth(raw.len());
            let in_ruby = in_ruby.ok_or(match raw.last() {
                Some(&BOUNDARY) => Placeholder::NotSampled,
                _ => Placeholder::NoFrames,
            });
            let native = weaver.name_allocating(&raw);
            self.named.insert(stack, NamedStack { in_ruby, native });
        }
        let mut resident = Sums::<u64, u64>::default();
        // A hook on `mremap` can't tell what was mapped.
        let mut files = self
            .ranges
            .first()
            .and_then(|_| resident::mappings())
            .unwrap_or_default();
        files.retain(|it| it.kind == Kind::File);
        for (serial, range) in self.ranges.drain(..) {
            if !files.iter().any(|file| file.range.contains(&range.start)) {
                *resident.at(serial) += resident::bytes_in(range);
            }
        }
        for (block, _) in self.live.iter_mut().filter(|it| it.0.is_mapping) {
            let bytes = (*resident.at(block.serial)).min(block.size);
            (block.weight, block.size) = ((block.count() * bytes as f64) as u64, bytes);
        }
        self.live.retain(|(block, _)| block.size > 0);
    }

    /// The live bytes that Ruby took for itself, which the recording leaves out.
    pub fn taken_by_ruby(&self) -> u64 {
        let own = self.live.iter().filter(|(_, stack)| stack.is_none());
        own.map(|(block, _)| block.weight).sum()
    }

    /// Call after [`Self::resolve`]. A block's class is the library that asked for it.
    pub fn into_recording(mut self, stacks: &mut Interner) -> Recording {
        let (mut woven, mut sites) = (FxHashMap::default(), Sums::<StackId, Site>::default());
        woven.make_room(self.allocated.len());
        for &(raw, count) in &self.allocated {
            let (stack, library) = self.named[&raw].intern(stacks);
            let site = sites.at(stack);
            (site.allocated, site.freed) = (site.allocated + count, site.freed + count);
            woven.insert(raw, (stack, library));
        }
        self.live.sort_unstable_by_key(|(block, _)| block.time);
        // Rounding each count alone would err the same way for every block of one size.
        let mut owed = Sums::<StackId, f64>::default();
        let allocations = memory::collect(self.live.iter().filter_map(|(block, raw)| {
            let (stack, library) = woven[&(*raw)?].clone();
            let (site, owed) = (sites.at(stack), owed.at(stack));
            site.freed = (site.freed - block.count()).max(0.0);
            let objects = (*owed + block.count()).round().max(1.0);
            *owed += block.count() - objects;
            Some(Allocation {
                time: block.time,
                stack,
                class: library,
                labels: LabelsId::default(),
                objects: objects as u64,
                bytes: block.weight,
            })
        }));
        let samples = allocations
            .iter()
            .map(|it| Sample::running(it.time, it.bytes, it.stack));
        let mut sites = memory::collect(sites.into_rows());
        sites.sort_unstable_by_key(|site| site.0);
        Recording {
            counts: Counts {
                collected: allocations.len() as u64,
                ..Counts::default()
            },
            threads: vec![Thread {
                samples: memory::collect(samples),
                allocations,
                sites,
                ..Thread::only("native memory")
            }],
            scale: 1.0,
            ..Recording::default()
        }
    }
}

impl NamedStack {
    /// The stack, and its leaf's library.
    fn intern(&self, stacks: &mut Interner) -> (StackId, Arc<str>) {
        let root = self.in_ruby.unwrap_or_else(|why| stacks.placeholder(why));
        let stack = self.native.iter().rev().fold(root, |parent, (func, line)| {
            let frame = Frame {
                func: stacks.func_for_name(func),
                line: *line,
            };
            stacks.child(Some(parent), frame)
        });
        let leaf = self.native.first();
        let library = leaf.and_then(|(func, _)| func.absolute_path.strip_prefix(NATIVE_FILE));
        (stack, library.unwrap_or(Allocation::UNKNOWN_CLASS).into())
    }
}
