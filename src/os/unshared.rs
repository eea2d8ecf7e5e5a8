//! Which of a forked worker's pages are its own, and whether its parent has them too. Only Linux
//! tells.

use super::resident::{self, Kind};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::parent_id;

/// The flag of a process that has forked and not called `exec`, and fields of `/proc/PID/stat`.
const PF_FORKNOEXEC: u64 = 0x40;
const FLAGS: usize = 9;
const START_CODE: usize = 26;

/// Bits of an entry of `/proc/PID/pagemap`.
const PRESENT: u64 = 1 << 63;
const OF_FILE: u64 = 1 << 61;
const EXCLUSIVE: u64 = 1 << 56;

/// The size and the alignment of a page of Ruby's heap.
pub const HEAP_PAGE: u64 = 64 << 10;

/// The private bytes of one part of a process. These names are in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Private {
    /// The parent has a page at the same address, so the two have stopped sharing it.
    pub copied: u64,
    /// The process has taken these since the fork.
    pub added: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    RubysHeap,
    Malloc,
    /// Both of those, where the heap's pages aren't known.
    HeapAndMalloc,
    Jit,
    Stacks,
    LibrariesData,
}

fn stat_field(process: impl std::fmt::Display, number: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let after_name = String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?);
    after_name.split_whitespace().nth(number - 3)?.parse().ok()
}

/// Whether the process is a fork of this one's parent, and still runs the same program.
fn is_worker(process: impl std::fmt::Display + Copy) -> bool {
    stat_field(process, FLAGS).is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
        && stat_field(process, START_CODE) == stat_field(parent_id(), START_CODE)
}

/// How many workers this process's parent has. None unless this process is one of them.
pub fn worker_count() -> Option<u64> {
    (super::has_linux_features() && is_worker("self")).then_some(())?;
    let threads = fs::read_dir(format!("/proc/{}/task", parent_id())).ok()?;
    let lists = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("children")).ok());
    let count = |list: String| list.split_whitespace().filter(|&it| is_worker(it)).count();
    Some(lists.map(count).sum::<usize>().max(1) as u64)
}

/// Calls `add` with the part of each private page, and its bytes. `heap_pages` has the addresses of
/// the pages of Ruby's heap. Takes about 10 ms for each gigabyte. None if the kernel won't tell.
pub fn each_private_page(
    heap_pages: &FxHashSet<u64>,
    mut add: impl FnMut(Part, Private),
) -> Option<()> {
    let open = |process: String| File::open(format!("/proc/{process}/pagemap")).ok();
    let maps = [open("self".into())?, open(parent_id().to_string())?];
    let size = rustix::param::page_size() as u64;
    let mut entries = [(); 2].map(|()| vec![[0; 8]; 4096]);
    for mapping in resident::mappings()?
        .into_iter()
        .filter(|it| it.resident > 0)
    {
        let pages = mapping.range.start / size..mapping.range.end / size;
        for first in pages.clone().step_by(entries[0].len()) {
            let count = entries[0].len().min((pages.end - first) as usize);
            for (map, entries) in maps.iter().zip(&mut entries) {
                map.read_exact_at(entries[..count].as_flattened_mut(), 8 * first)
                    .ok()?;
            }
            for (index, page) in (first..).take(count).enumerate() {
                let [own, parents] = [0, 1].map(|side| u64::from_ne_bytes(entries[side][index]));
                if own & (PRESENT | OF_FILE | EXCLUSIVE) != PRESENT | EXCLUSIVE {
                    continue;
                }
                let part = match mapping.kind {
                    Kind::File => Part::LibrariesData,
                    Kind::Stack => Part::Stacks,
                    Kind::Jit => Part::Jit,
                    Kind::Other if heap_pages.is_empty() => Part::HeapAndMalloc,
                    Kind::Other if heap_pages.contains(&(page * size / HEAP_PAGE * HEAP_PAGE)) => {
                        Part::RubysHeap
                    }
                    Kind::Other => Part::Malloc,
                };
                let copied = if parents & PRESENT == 0 { 0 } else { size };
                add(
                    part,
                    Private {
                        copied,
                        added: size - copied,
                    },
                );
            }
        }
    }
    Some(())
}
