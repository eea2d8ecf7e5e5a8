//! Recognises the files that a series may have written, and no others.

use std::ffi::OsStr;
use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A path with fields such as `%{pid}`. All else in it is plain text.
pub struct Pattern {
    /// The folder above the first name that has a field.
    pub root: PathBuf,
    /// The names below the root. The last is the file's.
    names: Vec<Vec<Piece>>,
}

#[derive(Clone, Copy)]
enum Piece {
    Byte(u8),
    Pid,
    Index,
    UnixTime,
    IsoTime,
    Name,
    /// Nothing, or `-` and a forked child's pid.
    PidSuffix,
    /// Nothing, or from `-2` up for a name that was taken.
    CountSuffix,
}

const FIELDS: [(&[u8], Piece); 5] = [
    (b"%{pid}", Piece::Pid),
    (b"%{index}", Piece::Index),
    (b"%{unixtime}", Piece::UnixTime),
    (b"%{isotime}", Piece::IsoTime),
    (b"%{name}", Piece::Name),
];

/// What [`Pattern::walk`] shows to its caller.
pub enum Found {
    Match(DirEntry),
    /// Any other entry of a folder that may hold matches.
    Neighbour(DirEntry),
    /// An entry of a folder above those.
    Above,
}

impl Pattern {
    /// `stem` is absolute. Suffixes go between it and `extension`.
    pub fn new(stem: &[u8], extension: &[u8]) -> Self {
        let mut pieces = parse(stem);
        let fixed = pieces.iter().take_while(|it| matches!(it, Piece::Byte(_)));
        let last_slash = stem[..fixed.count()].iter().rposition(|&it| it == b'/');
        let root_length = last_slash.map_or(0, |at| at + 1);
        let ending = parse(extension);
        let has_pid = (pieces.iter().chain(&ending)).any(|it| matches!(it, Piece::Pid));
        pieces.extend((!has_pid).then_some(Piece::PidSuffix));
        pieces.push(Piece::CountSuffix);
        pieces.extend(ending);
        let names = pieces[root_length..].split(|it| matches!(it, Piece::Byte(b'/')));
        Self {
            root: OsStr::from_bytes(&stem[..root_length]).into(),
            names: names.map(<[Piece]>::to_vec).collect(),
        }
    }

    /// Visits entries until `visit` returns false, and returns whether it reached the end. No link
    /// below the root is followed, and a folder that can't be read is taken for empty.
    pub fn walk(&self, visit: &mut impl FnMut(Found) -> bool) -> bool {
        walk(self.root.clone(), &self.names, visit)
    }
}

fn walk(folder: PathBuf, names: &[Vec<Piece>], visit: &mut impl FnMut(Found) -> bool) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.all(|entry| {
        let is_match = is_match(&names[0], entry.file_name().as_bytes());
        match &names[1..] {
            [] if is_match => visit(Found::Match(entry)),
            [] => visit(Found::Neighbour(entry)),
            inner if is_match && entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                visit(Found::Above) && walk(entry.path(), inner, visit)
            }
            _ => visit(Found::Above),
        }
    })
}

fn parse(mut text: &[u8]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(&byte) = text.first() {
        let field = FIELDS.iter().find(|(name, _)| text.starts_with(name));
        let (length, piece) = field.map_or((1, Piece::Byte(byte)), |it| (it.0.len(), it.1));
        pieces.push(piece);
        text = &text[length..];
    }
    pieces
}

fn is_match(pieces: &[Piece], name: &[u8]) -> bool {
    match pieces {
        [] => name.is_empty(),
        [piece, rest @ ..] => (piece.lengths())
            .take_while(|&length| length <= name.len())
            .any(|length| piece.admits(&name[..length]) && is_match(rest, &name[length..])),
    }
}

impl Piece {
    fn lengths(self) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::Byte(_) => 1..=1,
            // Linux's largest pid is 4194304.
            Self::Pid => 1..=7,
            Self::PidSuffix | Self::CountSuffix => 0..=8,
            Self::Index => 1..=10,
            Self::UnixTime => 10..=10,
            Self::IsoTime => 16..=16,
            Self::Name => 0..=u8::MAX.into(),
        }
    }

    /// `text` has one of the piece's lengths.
    fn admits(self, text: &[u8]) -> bool {
        let are_digits = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
        let is_positive =
            |text: &[u8]| matches!(text, [b'1'..=b'9', rest @ ..] if are_digits(rest));
        match self {
            Self::Byte(byte) => text == [byte],
            Self::Pid | Self::UnixTime => is_positive(text),
            Self::Index => text == b"0" || is_positive(text),
            Self::IsoTime => {
                are_digits(&text[..8]) && are_digits(&text[9..15]) && [text[8], text[15]] == *b"TZ"
            }
            Self::Name => (text.iter()).all(|&it| it.is_ascii_alphanumeric() || it == b'-'),
            Self::CountSuffix if text == b"-1" => false,
            Self::PidSuffix | Self::CountSuffix => {
                text.is_empty() || text.strip_prefix(b"-").is_some_and(is_positive)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching<'a>(stem: &str, names: &[&'a str]) -> Vec<&'a str> {
        let pattern = Pattern::new(stem.as_bytes(), b".json");
        let is_ours = |name: &&str| is_match(&pattern.names[0], name.as_bytes());
        names.iter().copied().filter(is_ours).collect()
    }

    #[test]
    fn a_field_matches_only_what_it_is_written_as() {
        let ours = ["7-20261225T193000Z.json", "7-20261225T193000Z-2.json"];
        let others = [
            "07-20261225T193000Z.json",
            "20261225-20261225T193000Z.json",
            "x7-20261225T193000Z.json",
            "7-20261225T1930Z.json",
            "7-20261225T193000Z-keep.json",
            "7-20261225T193000Z-1.json",
            "7-20261225T193000Z-2-2.json",
            "7-20261225T193000Z.json.bak",
            "7-20261225T193000Zxjson",
        ];
        let all = [&ours[..], &others].concat();
        assert_eq!(matching("/a/%{pid}-%{isotime}", &all), ours);
    }

    #[test]
    fn a_pattern_without_a_pid_matches_a_forked_childs_files() {
        let ours = ["p[0].json", "p[3]-4702.json", "p[3]-4702-2.json"];
        let all = [&ours[..], &["p0.json", "p[].json", "p[3]-.json"]].concat();
        assert_eq!(matching("/a/p[%{index}]", &all), ours);
    }
}
