//! A file that a query may need, and how to read a part or the whole of it.

use crate::Nanos;
use crate::format::{self, Outline, ReadError};
use crate::profile::{Annotations, Profile};
use serde::Deserialize;
use std::io::{self, Read, Seek};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

const STANDARD_INPUT: &str = "-";

/// The endings of the names that a folder stands for, in any case.
const EXTENSIONS: [&[u8]; 2] = [b".json", b".json.gz"];

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// The most that a file may unpack to.
    pub max_bytes: u64,
    /// Which of a pprof file's sample types to read.
    pub sample_type: Option<String>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_bytes: 1 << 30,
            sample_type: None,
        }
    }
}

pub type Loaded = (Arc<Profile>, Annotations);

/// Why a file gave no profile.
pub enum Fault {
    System(io::Error),
    Content(ReadError),
}

#[derive(Clone, Default)]
pub struct File {
    pub path: PathBuf,
    /// The user gave this path, and not only its folder's.
    pub is_named: bool,
    /// Its index among all the files, in the order of the query's paths.
    pub position: usize,
    pub outline: Outline,
    /// A pipe, or a file without our header, has to be read whole for its outline. A folder
    /// may have too many such files to keep.
    pub loaded: Option<Loaded>,
}

impl File {
    /// The file itself, or a folder's files in order of name. None has its outline yet.
    pub fn list(path: &Path) -> io::Result<Vec<Self>> {
        let file = |path, is_named| Self {
            path,
            is_named,
            ..Self::default()
        };
        if path == STANDARD_INPUT || !path.is_dir() {
            return Ok(vec![file(path.into(), true)]);
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let name = entry.file_name().as_bytes().to_ascii_lowercase();
            let has_extension = EXTENSIONS.iter().any(|ending| name.ends_with(ending));
            if has_extension && !name.starts_with(b".") && entry.path().is_file() {
                paths.push(entry.path());
            }
        }
        paths.sort_unstable();
        Ok(paths.into_iter().map(|path| file(path, false)).collect())
    }

    /// The same file with its outline, for which no more is read than it takes.
    pub fn open(&self, limits: &Limits, request: Option<&str>) -> Result<Self, Fault> {
        let mut opened = self.clone();
        if !self.is_standard_input() && self.path.is_file() {
            let mut file = fs::File::open(&self.path)?;
            if let Some(outline) = format::outline(&file, request) {
                opened.outline = outline;
            }
            // On macOS, each opening of a name under /dev/fd shares one position.
            file.rewind()?;
        }
        if !opened.outline.is_ours {
            let loaded = self.load(limits)?;
            opened.outline = Outline::of(&loaded.0.meta, &loaded.1.options);
            opened.loaded = self.is_named.then_some(loaded);
        }
        Ok(opened)
    }

    pub fn load(&self, limits: &Limits) -> Result<Loaded, Fault> {
        match &self.loaded {
            Some(loaded) => Ok(loaded.clone()),
            None => limits.parse(&self.bytes(limits)?),
        }
    }

    /// None if the file's header or its text rules that request out, which spares parsing it.
    pub fn load_with_request(&self, id: &str, limits: &Limits) -> Result<Option<Loaded>, Fault> {
        if self.loaded.is_some() || self.outline.lacks_request {
            return Ok(self.loaded.clone());
        }
        let bytes = self.bytes(limits)?;
        let may_have =
            !self.outline.is_ours || format::may_have_request(&bytes, limits.max_bytes, id)?;
        may_have.then(|| limits.parse(&bytes)).transpose()
    }

    /// A file with no date is merged at the start of the others, so its own times say nothing.
    pub fn may_overlap(&self, span: &RangeInclusive<Nanos>) -> bool {
        let own = &self.outline.span;
        *own.start() == 0 || (own.start() <= span.end() && own.end() >= span.start())
    }

    fn is_standard_input(&self) -> bool {
        self.path.as_os_str() == STANDARD_INPUT
    }

    fn bytes(&self, limits: &Limits) -> Result<Vec<u8>, Fault> {
        let (limit, mut bytes) = (limits.max_bytes, Vec::new());
        let too_large = Err(ReadError::TooLarge { limit }.into());
        let source: Box<dyn Read> = if self.is_standard_input() {
            Box::new(io::stdin())
        } else {
            let file = fs::File::open(&self.path)?;
            let size = file.metadata()?.len();
            if size > limit {
                return too_large;
            }
            bytes.try_reserve(size as usize).map_err(io::Error::from)?;
            Box::new(file)
        };
        let length = source
            .take(limit.saturating_add(1))
            .read_to_end(&mut bytes)?;
        if length as u64 > limit {
            too_large
        } else {
            Ok(bytes)
        }
    }
}

impl fmt::Display for File {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.is_standard_input() {
            true => write!(out, "standard input"),
            false => write!(out, "{:?}", self.path),
        }
    }
}

impl Limits {
    fn parse(&self, bytes: &[u8]) -> Result<Loaded, Fault> {
        let (profile, annotations) =
            format::read_sample_type(bytes, self.max_bytes, self.sample_type.as_deref())?;
        Ok((Arc::new(profile), annotations))
    }
}

impl Fault {
    pub fn is(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::System(error) if error.kind() == kind)
    }

    pub fn describe(&self, name: impl fmt::Display) -> String {
        match self {
            Self::Content(error) => format!("{name} {error}"),
            Self::System(error) => match error.raw_os_error() {
                Some(code) => {
                    let cause = nix::errno::Errno::from_raw(code).desc();
                    format!("can't read {name}: {cause}")
                }
                None => format!("can't read {name}: {error}"),
            },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

impl From<ReadError> for Fault {
    fn from(error: ReadError) -> Self {
        Self::Content(error)
    }
}

/// From the start of the first file that has a date to the end of the last file.
pub fn whole_span(files: &[File]) -> RangeInclusive<Nanos> {
    let spans = files.iter().map(|file| &file.outline.span);
    let dates = spans.clone().map(|span| *span.start());
    let start = dates.filter(|&date| date > 0).min().unwrap_or(0);
    let ends = spans.map(|span| match *span.start() {
        0 => start.saturating_add(*span.end()),
        _ => *span.end(),
    });
    start..=ends.max().unwrap_or(start)
}
