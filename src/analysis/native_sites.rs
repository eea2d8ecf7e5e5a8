//! Sums a malloc profile's blocks by the line, and the C function, that asked for them.

use super::{Attribution, Place, Selection, Tally};
use crate::rows::Sums;
use crate::stack_table::{NATIVE_FILE, StackId};
use crate::{memory, sort};

pub struct NativeSite<'a> {
    /// The line, named like `Export#compress → deflateInit2_ (libz.so.1)`.
    pub place: Place,
    pub function: &'a str,
    pub library: &'a str,
    pub live: Tally,
    /// How many blocks were allocated there, live or not.
    pub allocated: f64,
}

impl<'a> NativeSite<'a> {
    pub fn of(attribution: &Attribution<'a>, stack: StackId) -> Self {
        let table = &*attribution.profile.stacks;
        let asker = &table[table.leaf(stack).func];
        let (function, library) = (
            &*asker.name,
            asker
                .absolute_path
                .strip_prefix(NATIVE_FILE)
                .unwrap_or_default(),
        );
        // A function with no symbol has its library in its name.
        let in_c = match function.starts_with(library) {
            true => function.into(),
            false => format!("{function} ({library})"),
        };
        let line = attribution.known_line(stack);
        let name = match table[attribution.frame(stack).func].is_native() {
            true => in_c,
            false => format!("{} → {in_c}", line.name),
        };
        Self {
            place: Place { name, ..line },
            function,
            library,
            live: Tally::default(),
            allocated: 0.0,
        }
    }
}

/// The sites that have a live block, largest first.
pub fn rank<'a>(blocks: &Selection<'a>, attribution: &Attribution<'a>) -> Vec<NativeSite<'a>> {
    let key = |stack| {
        (
            attribution.frame(stack),
            blocks.profile.stacks.leaf(stack).func,
        )
    };
    let mut sites = Sums::default();
    for item in &blocks.items {
        let index = sites.index_or(key(item.stack), || NativeSite::of(attribution, item.stack));
        sites.values[index].live += item.tally;
    }
    for &(stack, count) in &blocks.allocated {
        let index = sites.index_or(key(stack), || NativeSite::of(attribution, stack));
        sites.values[index].allocated += count;
    }
    let mut sites = memory::collect(sites.values.into_iter().filter(|it| it.live.amount > 0.0));
    sort::descending(&mut sites, |site| site.live.amount);
    sites
}
