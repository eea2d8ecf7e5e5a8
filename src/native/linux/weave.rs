//! Puts a sample's native frames among its Ruby frames.
//!
//! The two stacks meet at C methods: Ruby knows the function behind each, and that function is on
//! the native stack unless it ended in a tail call. They are aligned from the leaf, because the
//! native one may be cut short.

use super::names;
use super::symbols::{ResolvedAddress, Symbolizer};
use crate::native::{BOUNDARY, RubyFrame, Woven};
use crate::stack_table::Func;
use std::sync::Arc;

/// Native frames with no Ruby code between them, leaf first.
type Segment = [Arc<ResolvedAddress>];

/// Names native addresses, and remembers them. It reads a library's file when it first meets it.
#[derive(Default)]
pub struct Weaver {
    symbolizer: Symbolizer,
}

impl Weaver {
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the callers of `malloc`, leaf first. They begin at the function that asked: the
    /// innermost that has a name, and isn't a mere wrapper.
    pub fn name_allocating(&mut self, addresses: &[u64]) -> Vec<(Arc<Func>, i32)> {
        self.symbolizer.refresh();
        let places = addresses.iter().filter_map(|&it| self.symbolizer.place(it));
        let places = Vec::from_iter(places);
        let frames = places
            .iter()
            .flat_map(|place| place.frames.iter().map(move |it| (place, it)));
        let asks = |(place, (func, _)): (&Arc<ResolvedAddress>, &(Arc<Func>, i32))| {
            place.name.is_some() && !names::is_allocator(&func.name)
        };
        let wrappers = frames.clone().position(asks).unwrap_or(0);
        frames
            .skip(wrappers)
            .map(|(_, frame)| frame.clone())
            .collect()
    }

    /// Merges a Ruby stack with what [`super::unwind`] wrote. All three are leaf first, and every
    /// Ruby frame comes out once, in order.
    pub fn weave(&mut self, ruby: &[RubyFrame], native: &[u64]) -> Vec<Woven> {
        let symbolizer = &mut self.symbolizer;
        symbolizer.refresh();
        let mut segments: Vec<Vec<_>> = native
            .split(|&address| address == BOUNDARY)
            .map(|addresses| {
                addresses
                    .iter()
                    .filter_map(|&address| symbolizer.place(address))
                    .collect()
            })
            .collect();
        if let Some(outermost) = segments.last_mut() {
            drop_nameless_start_up(outermost);
        }
        let entries = ruby
            .iter()
            .map(|frame| symbolizer.place(frame.entry?))
            .collect();
        let mut mixed = MixedStack {
            entries,
            next: 0,
            woven: Vec::with_capacity(ruby.len() + native.len()),
        };

        let Some((leaf, later)) = segments.split_first() else {
            return mixed.finish();
        };
        let c_methods = ruby
            .iter()
            .take_while(|frame| frame.entry.is_some())
            .count();
        let rest = mixed.add_leaf_methods(leaf, c_methods);
        let own = if symbolizer.has_loop_symbols() {
            rest.len()
        } else {
            mixed.guess_boundary(rest)
        };
        let (own, beyond) = rest.split_at(own);
        if mixed.next < ruby.len() || ruby.is_empty() {
            mixed.add_native(own);
        }
        beyond
            .split(|place| place.in_interpreter)
            .for_each(|segment| mixed.add_later(segment));
        later.iter().for_each(|segment| mixed.add_later(segment));
        mixed.finish()
    }
}

/// A stripped C library has no names for the functions that start a thread or call `main`.
fn drop_nameless_start_up(segment: &mut Vec<Arc<ResolvedAddress>>) {
    let is_start_up = |place: &Arc<ResolvedAddress>| match &place.name {
        Some(name) => names::is_start_up(name),
        None => place.library.file_name().starts_with("libc.so"),
    };
    if let Some(last) = segment.iter().rposition(|place| !is_start_up(place)) {
        segment.truncate(last + 1);
    }
}

/// A stack of Ruby and native frames, as it is built from the leaf.
struct MixedStack {
    /// For each Ruby frame, its C function.
    entries: Vec<Option<Arc<ResolvedAddress>>>,
    /// The first Ruby frame that isn't in `woven`.
    next: usize,
    woven: Vec<Woven>,
}

impl MixedStack {
    /// Shares the leaf segment among the first `count` Ruby frames, which are C methods. Returns
    /// the part that called them.
    fn add_leaf_methods<'a>(&mut self, mut segment: &'a Segment, count: usize) -> &'a Segment {
        for method in 0..count {
            if segment.is_empty() {
                break;
            }
            let length = self.frames_within(method, segment).unwrap_or_else(|| {
                // After a tail call, its frames end where it was called from.
                let outer = (method + 1..count).find_map(|outer| self.find_entry(outer, segment));
                let inner = &segment[..outer.unwrap_or(segment.len())];
                inner
                    .iter()
                    .position(|place| place.is_interpreter(names::is_dispatch))
                    .unwrap_or(inner.len())
            });
            segment = self.add_under(method, segment, length);
        }
        segment
    }

    /// Places a segment that called Ruby code. What no C method accounts for is dropped.
    fn add_later(&mut self, mut segment: &Segment) {
        while let Some(outermost) = segment.last() {
            let remaining = || self.next..self.entries.len();
            let by_function =
                remaining().find_map(|method| Some((method, self.frames_within(method, segment)?)));
            let by_library = || {
                let is_near = |entry: &Arc<ResolvedAddress>| entry.is_in_library_of(outermost);
                let method =
                    remaining().find(|&method| self.entries[method].as_ref().is_some_and(is_near));
                method.map(|method| (method, segment.len()))
            };
            let Some((method, length)) = by_function.or_else(by_library) else {
                return;
            };
            segment = self.add_under(method, segment, length);
        }
    }

    /// Where Ruby code first ran, in an interpreter whose loop has no symbol.
    fn guess_boundary(&self, segment: &Segment) -> usize {
        if self.next > 0 {
            return 0;
        }
        let entry = (0..self.entries.len())
            .filter_map(|method| self.find_entry(method, segment))
            .min();
        let inner = &segment[..entry.unwrap_or(segment.len())];
        let is_hidden =
            |place: &Arc<ResolvedAddress>| place.in_interpreter && place.frames.is_empty();
        inner.iter().position(is_hidden).unwrap_or(inner.len())
    }

    fn find_entry(&self, method: usize, segment: &Segment) -> Option<usize> {
        let entry = self.entries.get(method)?.as_ref()?;
        segment
            .iter()
            .position(|place| place.is_in_function_of(entry))
    }

    /// How many frames of `segment` ran within a method, if its function is one of them. That
    /// function may have called itself, so this takes all its frames short of the next method's.
    fn frames_within(&self, method: usize, segment: &Segment) -> Option<usize> {
        let least = self.find_entry(method, segment)? + 1;
        let rest = &segment[least..];
        let rest = &rest[..self.find_entry(method + 1, rest).unwrap_or(rest.len())];
        let mut within = rest
            .iter()
            .take_while(|place| !place.is_interpreter(names::is_vm_glue));
        let is_entry = |place: &Arc<ResolvedAddress>| place.is_in_function_of(&segment[least - 1]);
        let mut length = least;
        while let Some(skipped) = within.position(is_entry) {
            length += skipped + 1;
        }
        Some(length)
    }

    /// Adds the first `length` frames of `segment` on the leaf side of a method. Returns the rest.
    fn add_under<'a>(&mut self, method: usize, segment: &'a Segment, length: usize) -> &'a Segment {
        self.woven.extend((self.next..method).map(Woven::Ruby));
        self.add_native(&segment[..length]);
        self.woven.push(Woven::Ruby(method));
        self.next = method + 1;
        &segment[length..]
    }

    fn add_native(&mut self, segment: &Segment) {
        let frames = segment.iter().flat_map(|place| &place.frames);
        self.woven
            .extend(frames.map(|(func, line)| Woven::Native(func.clone(), *line)));
    }

    fn finish(mut self) -> Vec<Woven> {
        self.woven
            .extend((self.next..self.entries.len()).map(Woven::Ruby));
        self.woven
    }
}
