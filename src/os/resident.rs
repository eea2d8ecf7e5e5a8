//! What the kernel and the allocator know of the process's memory. Only Linux tells.

use super::function;
use serde::{Deserialize, Serialize};
use std::ffi::{c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::ptr;

/// An inaccessible mapping up to this long is the guard of the stack that follows it.
const LONGEST_GUARD: u64 = 64 << 10;

/// Resident bytes, and those of them that a mapping's kind explains.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resident {
    pub total: u64,
    pub jit: u64,
    pub stacks: u64,
    pub files: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Stack,
    Jit,
    Other,
}

pub struct Mapping {
    pub range: Range<u64>,
    pub kind: Kind,
    pub resident: u64,
}

/// The kernel goes through the page tables, which takes a few milliseconds for each gigabyte.
pub fn mappings() -> Option<Vec<Mapping>> {
    let lines = BufReader::new(File::open("/proc/self/smaps").ok()?).split(b'\n');
    let lines = lines.map_while(Result::ok);
    Some(parse_mappings(
        lines.map(|line| String::from_utf8_lossy(&line).into()),
    ))
}

fn parse_mappings(lines: impl Iterator<Item = String>) -> Vec<Mapping> {
    let (mut all, mut guard_end) = (Vec::<Mapping>::new(), None);
    for line in lines {
        let fields = Vec::from_iter(line.split_whitespace().take(6));
        if let (["Rss:", kilobytes, ..], Some(last)) = (&fields[..], all.last_mut()) {
            last.resident = kilobytes.parse::<u64>().unwrap_or(0) * 1024;
        } else if let [range, access, _, _, _, ..] = fields[..]
            && let Some((start, end)) = addresses(range)
        {
            let name = fields.get(5).copied().unwrap_or_default();
            let kind = match name {
                // Shared anonymous memory goes by this name.
                "/dev/zero" => Kind::Other,
                _ if name.starts_with('/') => Kind::File,
                _ if name == "[stack]" || guard_end == Some(start) && access.starts_with("rw") => {
                    Kind::Stack
                }
                _ if access.contains('x') && name != "[vdso]" => Kind::Jit,
                _ => Kind::Other,
            };
            all.push(Mapping {
                range: start..end,
                kind,
                resident: 0,
            });
            let is_guard = access.starts_with("---") && end - start <= LONGEST_GUARD;
            guard_end = (is_guard && !name.starts_with('/')).then_some(end);
        }
    }
    all
}

impl Resident {
    /// Takes as long as [`mappings`].
    pub fn read() -> Option<Self> {
        mappings().as_deref().map(Self::of)
    }

    fn of(mappings: &[Mapping]) -> Self {
        let sum = |kind| {
            mappings
                .iter()
                .filter(|it| it.kind == kind)
                .map(|it| it.resident)
                .sum()
        };
        let [files, stacks, jit, other] =
            [Kind::File, Kind::Stack, Kind::Jit, Kind::Other].map(sum);
        Self {
            total: files + stacks + jit + other,
            jit,
            stacks,
            files,
        }
    }
}

/// The resident bytes in a range of pages, or zero if any of it isn't mapped.
pub fn bytes_in(range: Range<u64>) -> u64 {
    let page = rustix::param::page_size() as u64;
    let mut flags = vec![0u8; 1 << 16];
    let step = page * flags.len() as u64;
    let count = |start: u64| {
        let pages = (range.end - start).min(step).div_ceil(page) as usize;
        // SAFETY: the kernel only looks the range up, and `flags` has a byte for each of its pages.
        let status =
            unsafe { libc::mincore(start as _, pages * page as usize, flags.as_mut_ptr().cast()) };
        (status == 0).then(|| flags[..pages].iter().filter(|&flag| flag & 1 == 1).count() as u64)
    };
    let pages: Option<u64> = range.clone().step_by(step as usize).map(count).sum();
    pages.unwrap_or(0) * page
}

/// How much of a process's resident memory other processes map too, in bytes. These names are in
/// files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharing {
    /// The private bytes, and a fair part of each shared page. These add up over processes.
    pub pss: u64,
    pub shared: u64,
    pub private: u64,
}

impl Sharing {
    /// Takes as long as [`Resident::read`]. While a fork lives, every page looks shared.
    pub fn read() -> Option<Self> {
        let text = fs::read_to_string("/proc/self/smaps_rollup").ok()?;
        let bytes = |key| Some(super::cgroup::entry(&text, key)? * 1024);
        Some(Self {
            pss: bytes("Pss:")?,
            shared: bytes("Shared_Clean:")? + bytes("Shared_Dirty:")?,
            private: bytes("Private_Clean:")? + bytes("Private_Dirty:")?,
        })
        .filter(|_| super::has_linux_features())
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            pss: self.pss.saturating_add(other.pss),
            shared: self.shared.saturating_add(other.shared),
            private: self.private.saturating_add(other.private),
        }
    }
}

fn addresses(range: &str) -> Option<(u64, u64)> {
    let (start, end) = range.split_once('-')?;
    u64::from_str_radix(start, 16)
        .ok()
        .zip(u64::from_str_radix(end, 16).ok())
}

/// The bytes that an allocator has from the system.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct MallocUsage {
    pub in_use: u64,
    pub free: u64,
}

/// Asks jemalloc or glibc's malloc. glibc goes through its free lists for this, with each arena
/// locked in turn. musl's doesn't tell.
pub fn malloc_usage() -> Option<MallocUsage> {
    type Mallctl =
        unsafe extern "C" fn(*const c_char, *mut c_void, *mut usize, *mut c_void, usize) -> c_int;
    /// `struct mallinfo2`. Before glibc 2.33 there is only `mallinfo`, whose ints wrap at 4 GB.
    #[repr(C)]
    struct Mallinfo<T>([T; 10]);
    let of_glibc = |[.., hblkhd, _, _, uordblks, fordblks, _]: [u64; 10]| MallocUsage {
        in_use: uordblks + hblkhd,
        free: fordblks,
    };

    // SAFETY: each function, if the process has it, is called as its manual says.
    unsafe {
        if let Some(mallctl) = function::<Mallctl>("mallctl") {
            let (mut epoch, mut size) = (1u64, size_of::<usize>());
            mallctl(
                c"epoch".as_ptr(),
                ptr::null_mut(),
                ptr::null_mut(),
                (&raw mut epoch).cast(),
                size,
            );
            let [resident, allocated] = [c"stats.resident", c"stats.allocated"].map(|name| {
                let mut value = 0usize;
                mallctl(
                    name.as_ptr(),
                    (&raw mut value).cast(),
                    &raw mut size,
                    ptr::null_mut(),
                    0,
                );
                value as u64
            });
            Some(MallocUsage {
                in_use: allocated,
                free: resident.saturating_sub(allocated),
            })
        } else if let Some(mallinfo2) = function::<extern "C" fn() -> Mallinfo<u64>>("mallinfo2") {
            Some(of_glibc(mallinfo2().0))
        } else {
            function::<extern "C" fn() -> Mallinfo<u32>>("mallinfo")
                .map(|mallinfo| of_glibc(mallinfo().0.map(u64::from)))
        }
    }
}

/// Whether [`malloc_usage`] has an answer. This asks the allocator nothing.
pub fn has_malloc_statistics() -> bool {
    // SAFETY: the functions are only looked up.
    let exists = |name| unsafe { function::<*const ()>(name) }.is_some();
    ["mallctl", "mallinfo"].into_iter().any(exists)
}

/// How many more bytes the machine and the cgroup have room for, without swapping.
pub fn available() -> Option<u64> {
    let of_machine =
        super::cgroup::entry(&fs::read_to_string("/proc/meminfo").ok()?, "MemAvailable:")? * 1024;
    Some(super::cgroup::memory_left().map_or(of_machine, |left| left.min(of_machine)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mapping_goes_to_its_kind() {
        let mappings = [
            ("1000-2000 r-xp 0 08:01 7 /usr/lib/libruby.so", 1),
            ("2000-3000 ---p 0 08:01 7 /usr/lib/libruby.so", 0),
            ("3000-4000 rw-p 0 00:00 0", 2),
            ("4000-5000 ---p 0 00:00 0", 0),
            ("5000-9000 rw-p 0 00:00 0", 4),
            ("9000-4000000 ---p 0 00:00 0", 0),
            ("4000000-5000000 rw-p 0 00:00 0", 8),
            ("5000000-6000000 r-xp 0 00:00 0", 16),
            ("7000000-8000000 rw-p 0 00:00 0 [stack]", 32),
        ];
        let lines = mappings.iter().flat_map(|(head, size)| {
            [
                head.to_string(),
                format!("Rss: {size} kB"),
                "VmFlags: rd wr mr mw me".into(),
            ]
        });
        let Resident {
            total,
            jit,
            stacks,
            files,
        } = Resident::of(&parse_mappings(lines));
        assert_eq!(
            [total, jit, stacks, files].map(|bytes| bytes / 1024),
            [63, 16, 36, 1]
        );
    }
}
