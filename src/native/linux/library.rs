//! Copies what is needed of each loaded library, so that `dlclose` can't take it away.
//!
//! [`Library::function_start`] runs in a signal handler, and must not lock, allocate or panic.

use super::cpu::Section;
use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{BaseAddresses, EhFrameHdr, LittleEndian};
use libc::{Elf64_Phdr, c_int, c_void, dl_phdr_info};
use std::ffi::{CStr, OsStr};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, path, slice};

/// A shared library, the executable or the vdso, which may since have been unloaded.
pub struct Library {
    /// As the loader has it: empty for the executable.
    loader_name: Box<[u8]>,
    /// Has no directory if there is no file.
    pub path: PathBuf,
    /// What was added to the file's addresses.
    pub bias: u64,
    pub code: Range<u64>,
    /// The build id and other notes.
    notes: Vec<Segment>,
    /// `.eh_frame_hdr`, a sorted table of where functions start.
    index: Option<Segment>,
}

struct Segment {
    address: u64,
    file_offset: u64,
    bytes: Section,
}

impl Library {
    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Offsets in the file, and the bytes that are there if it is the one that was loaded.
    pub fn fingerprint(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.notes
            .iter()
            .chain(&self.index)
            .map(|segment| (segment.file_offset, &*segment.bytes))
    }

    /// The start of the last unwind entry at or before `address`.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let index = self.index.as_ref()?;
        // Linkers write one layout: after the header, pairs of 32-bit offsets from its start.
        let [1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _, table @ ..] = &*index.bytes else {
            return None;
        };
        let start = |&[a, b, c, d, ..]: &[u8; 8]| {
            index
                .address
                .wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
        };
        let (rows, _) = table.as_chunks();
        rows.get(
            rows.partition_point(|row| start(row) <= address)
                .checked_sub(1)?,
        )
        .map(start)
    }
}

/// A library that the loader is keeping in place.
pub struct Mapped<'a> {
    name: &'a [u8],
    pub bias: u64,
    headers: &'a [Elf64_Phdr],
    /// How many loads and unloads the process has had.
    pub changes: (u64, u64),
}

/// Shows each library to `visit`, which must not panic, under the loader's lock.
pub fn each_mapped<F: FnMut(&Mapped) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn callback<F: FnMut(&Mapped) -> ControlFlow<()>>(
        info: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader's pointers are valid during the call, and `visit` is the closure
        // below.
        unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() {
                c""
            } else {
                CStr::from_ptr(info.dlpi_name)
            };
            let count = usize::from(info.dlpi_phnum);
            let headers = if count == 0 {
                &[]
            } else {
                slice::from_raw_parts(info.dlpi_phdr, count)
            };
            let changes = (info.dlpi_adds, info.dlpi_subs);
            let mapped = Mapped {
                name: name.to_bytes(),
                bias: info.dlpi_addr,
                headers,
                changes,
            };
            (*visit.cast::<F>())(&mapped).is_break().into()
        }
    }
    // SAFETY: the callback is given the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(callback::<F>), (&raw mut visit).cast()) };
}

impl Mapped<'_> {
    pub fn is(&self, library: &Library) -> bool {
        let is_there = |segment: &Segment| {
            self.memory_from(segment.address)
                .is_some_and(|memory| memory.starts_with(&segment.bytes))
        };
        self.bias == library.bias
            && *self.name == *library.loader_name
            && library.notes.iter().chain(&library.index).all(is_there)
    }

    /// None if it holds no code.
    pub fn copy(&self) -> Option<(Library, Module<Section>)> {
        let executable = || {
            self.segments(libc::PT_LOAD)
                .filter(|header| header.p_flags & libc::PF_X != 0)
        };
        let start = executable().map(|header| self.range(header).start).min()?;
        let end = executable().map(|header| self.range(header).end).max()?;
        let library = Library {
            loader_name: self.name.into(),
            path: self.path(),
            bias: self.bias,
            code: start..end,
            notes: self
                .segments(libc::PT_NOTE)
                .filter_map(|header| self.copy_segment(header))
                .collect(),
            index: self
                .segments(libc::PT_GNU_EH_FRAME)
                .find_map(|header| self.copy_segment(header)),
        };
        let sections = library
            .index
            .as_ref()
            .and_then(|index| self.unwind_sections(index));
        let module = Module::new(
            String::new(),
            start..end,
            self.bias,
            sections.unwrap_or_default(),
        );
        Some((library, module))
    }

    fn path(&self) -> PathBuf {
        let name = Path::new(OsStr::from_bytes(self.name));
        match self.name {
            [] => env::current_exe().unwrap_or_else(|_| "/proc/self/exe".into()),
            bytes if bytes.contains(&b'/') => path::absolute(name).unwrap_or_else(|_| name.into()),
            _ => name.into(),
        }
    }

    fn unwind_sections(&self, index: &Segment) -> Option<ExplicitModuleSectionInfo<Section>> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.address);
        let header = EhFrameHdr::new(&index.bytes, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        let address = header.eh_frame_ptr().direct().ok()?;
        let entries = unwind_entries(self.memory_from(address)?);
        let in_file = |address: u64, bytes: &[u8]| {
            let start = address.wrapping_sub(self.bias);
            Some(start..start.saturating_add(bytes.len() as u64))
        };
        Some(ExplicitModuleSectionInfo {
            eh_frame_svma: in_file(address, entries),
            eh_frame: Some(entries.into()),
            eh_frame_hdr_svma: in_file(index.address, &index.bytes),
            eh_frame_hdr: Some(index.bytes.clone()),
            ..Default::default()
        })
    }

    pub fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
    }

    /// Whether `address` is in a segment that has all of these flags.
    pub fn holds(&self, address: u64, flags: u32) -> bool {
        self.segments(libc::PT_LOAD).any(|header| {
            let offset = address.wrapping_sub(self.range(header).start);
            header.p_flags & flags == flags && offset < header.p_memsz
        })
    }

    pub fn range(&self, header: &Elf64_Phdr) -> Range<u64> {
        let start = self.bias.wrapping_add(header.p_vaddr);
        start..start.saturating_add(header.p_filesz)
    }

    fn copy_segment(&self, header: &Elf64_Phdr) -> Option<Segment> {
        let address = self.range(header).start;
        let bytes = self
            .memory_from(address)?
            .get(..header.p_filesz as usize)?
            .into();
        Some(Segment {
            address,
            file_offset: header.p_offset,
            bytes,
        })
    }

    /// The rest of the readable segment that holds `address`.
    fn memory_from(&self, address: u64) -> Option<&[u8]> {
        let readable = self
            .segments(libc::PT_LOAD)
            .filter(|header| header.p_flags & libc::PF_R != 0);
        let segment = readable
            .map(|header| self.range(header))
            .find(|range| range.contains(&address))?;
        // SAFETY: the loader keeps the segment mapped while `self` lives, and callers read only
        // notes and unwind tables, which nothing writes to.
        Some(unsafe {
            slice::from_raw_parts(address as *const u8, (segment.end - address) as usize)
        })
    }
}

/// Cuts `memory` at the end of `.eh_frame`, whose size no program header gives. Each entry starts
/// with its length, and the last has none.
fn unwind_entries(memory: &[u8]) -> &[u8] {
    let mut rest = memory;
    while let Some((&length, body)) = rest.split_first_chunk() {
        match u32::from_le_bytes(length) as usize {
            length @ 1.. if length <= body.len() => rest = &body[length..],
            _ => break,
        }
    }
    &memory[..memory.len() - rest.len()]
}
