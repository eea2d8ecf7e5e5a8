//! Reads symbols and debug information from a library's file.
//!
//! Files are read and not mapped, since a mapping faults if the file is cut short.

use super::library::Library;
use crate::memory;
use gimli::{Dwarf, EndianArcSlice, LittleEndian};
use object::read::elf::{ElfFile64, Sym};
use object::{
    CompressionFormat, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, SymbolKind,
};
use std::fs::File;
use std::io::Read;
use std::ops::Range;

pub type DebugInfo = addr2line::Context<EndianArcSlice<LittleEndian>>;

type Elf<'a> = ElfFile64<'a, object::LittleEndian, &'a ReadCache<File>>;

pub struct Symbol {
    pub range: Range<u64>,
    pub name: Box<str>,
}

/// A library's functions, in the order of their addresses in memory.
#[derive(Default)]
pub struct Symbols(Vec<Symbol>);

impl Symbols {
    /// The functions whose names are `wanted`. None if the file is missing or has changed.
    pub fn matching(library: &Library, wanted: impl Fn(&str) -> bool) -> Option<Self> {
        let mut all = Vec::new();
        each_file(library, |elf| {
            for (table, strings) in [
                (elf.symbols(), ".strtab"),
                (elf.dynamic_symbols(), ".dynstr"),
            ] {
                // `object` would make a system call for each name.
                let Some(strings) = elf
                    .section_by_name(strings)
                    .and_then(|found| found.data().ok())
                else {
                    continue;
                };
                for symbol in
                    table.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
                {
                    let name = string_at(strings, symbol.elf_symbol().st_name(elf.endian()));
                    if let Some(name) = name.filter(|name| !symbol.is_undefined() && wanted(name)) {
                        let start = symbol.address().wrapping_add(library.bias);
                        memory::push(
                            &mut all,
                            Symbol {
                                range: start..start.saturating_add(symbol.size()),
                                name: name.into(),
                            },
                        );
                    }
                }
            }
        })?;
        memory::require(size_of_val(&*all));
        // Of the names for one function, the plainest stays: `read` and not `__libc_read`.
        all.sort_by_key(|symbol| {
            (
                symbol.range.start,
                symbol.name.starts_with('_'),
                symbol.name.len(),
            )
        });
        all.dedup_by_key(|symbol| symbol.range.start);
        Some(Self(all))
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|symbol| symbol.range.clone())
    }

    pub fn covering(&self, address: u64) -> Option<&Symbol> {
        let nearest = self
            .0
            .partition_point(|symbol| symbol.range.start <= address)
            .checked_sub(1)?;
        Some(&self.0[nearest]).filter(|symbol| symbol.range.contains(&address))
    }
}

pub fn debug_info(library: &Library) -> Option<DebugInfo> {
    let mut found = None;
    each_file(library, |elf| {
        if found.is_none() && elf.section_by_name(".debug_info").is_some() {
            let dwarf = Dwarf::load(|id| {
                let is_needed = !matches!(
                    id,
                    gimli::SectionId::DebugLoc | gimli::SectionId::DebugLocLists
                );
                let bytes = is_needed
                    .then(|| section(elf, id.name()))
                    .flatten()
                    .unwrap_or_default();
                Ok::<_, gimli::Error>(EndianArcSlice::new(bytes.into(), LittleEndian))
            });
            found = dwarf.and_then(DebugInfo::from_dwarf).ok();
        }
    });
    found
}

/// Visits the library's file if it is the one that was loaded, and then its separate debug file if
/// one is installed.
fn each_file(library: &Library, mut visit: impl FnMut(&Elf)) -> Option<()> {
    if !library.path.is_absolute() || !library.path.is_file() {
        return None;
    }
    let file = ReadCache::new(File::open(&library.path).ok()?);
    if !library
        .fingerprint()
        .all(|(at, bytes)| file.read_bytes_at(at, bytes.len() as u64) == Ok(bytes))
    {
        return None;
    }
    let elf = Elf::parse(&file).ok()?;
    visit(&elf);
    if let Ok(Some([first, rest @ ..])) = elf.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        let separate = File::open(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug"));
        if let Ok(file) = separate.map(ReadCache::new) {
            Elf::parse(&file).iter().for_each(visit);
        }
    }
    Some(())
}

fn section(elf: &Elf, name: &str) -> Option<Vec<u8>> {
    let stored = elf.section_by_name(name)?.compressed_data().ok()?;
    // A list that may double as it is filled, and the shared copy that is made of it.
    memory::require((stored.uncompressed_size as usize).saturating_mul(3));
    match stored.format {
        CompressionFormat::None => Some(stored.data.to_vec()),
        CompressionFormat::Zlib => {
            let mut bytes = Vec::new();
            let inflater = flate2::bufread::ZlibDecoder::new(stored.data);
            inflater
                .take(stored.uncompressed_size)
                .read_to_end(&mut bytes)
                .ok()?;
            Some(bytes)
        }
        _ => None,
    }
}

fn string_at(strings: &[u8], offset: u32) -> Option<&str> {
    let rest = strings.get(offset as usize..)?;
    str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()
}
