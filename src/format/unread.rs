//! Names the kinds of file that aren't read, and the tool that converts each.

use super::reading::ReadError;

const VIEWER: &str = "open it in the Firefox Profiler, and save it from there";
const SPEEDSCOPE: &str = "open it in speedscope, and export it from there";
const RBSPY: &str = "convert it with `rbspy report -f speedscope`";
const PPROF: &str = "convert it with `pprof -proto`";

/// What a file is, and how to make it readable, if there is a way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unread(&'static str, Option<&'static str>);

pub const OLD_FIREFOX: Unread = Unread("an old or raw Firefox profile", Some(VIEWER));
pub const LIST: Unread = Unread("a JSON list, as Chrome's traces are", Some(VIEWER));
const PERF_SCRIPT: Unread = Unread("the output of `perf script`", Some(VIEWER));

/// JSON objects, by keys that they all have. The first match counts.
#[rustfmt::skip]
const BY_KEYS: &[(&[&str], Unread)] = &[
    (&["traceEvents"], Unread("one of Chrome's traces", Some(VIEWER))),
    (&["head", "startTime"], Unread("V8's older kind of cpuprofile", Some(SPEEDSCOPE))),
    (&["head"], Unread("a V8 heap profile", Some(SPEEDSCOPE))),
    (&["snapshot", "nodes"], Unread("a V8 heap snapshot", None)),
    (&["fileType", "profile"], Unread("a recording by Firefox's old devtools", Some(SPEEDSCOPE))),
    (&["profileJSON"], Unread("a profile from Firefox's old Cleopatra viewer", None)),
    (&["recording", "version"], Unread("a Safari timeline", Some(SPEEDSCOPE))),
    (&["cost_centres"], Unread("a GHC profile", Some(SPEEDSCOPE))),
    (&["dhatFileVersion"], Unread("a DHAT heap profile", Some(VIEWER))),
];

/// Other files, by any one mark near their start. A newline stands for the start of any line.
#[rustfmt::skip]
const BY_MARK: &[(&[&str], Unread)] = &[
    (&["\nrbspy0"], Unread("rbspy's raw data", Some(RBSPY))),
    (&["\n{\"type\":\"ROOT\"", "\n{\"address\":\"0x"], Unread("an ObjectSpace dump", None)),
    (&["\nPERFILE2"], Unread("perf's raw data", Some("convert it with `samply import`"))),
    (&["\nFLR\0"], Unread("a Java Flight Recorder file", None)),
    (&["\nSIMPLEPERF", "\nSLOW\u{fffd}", "\n*version\n"], Unread("an Android trace", Some(VIEWER))),
    (&["\nPK\x03\x04"], Unread("a zip archive", Some("unpack it first"))),
    (&["\nevents: "], Unread("a callgrind file", Some(SPEEDSCOPE))),
    (&["\nv8-version,"], Unread("a V8 log", None)),
    (&["\tSymbol Name"], Unread("a call tree from Instruments", Some(SPEEDSCOPE))),
    (&["\n# captured on"], PERF_SCRIPT),
    (&["\n<?xml", "\n<!DOCTYPE", "\n<!doctype"], Unread("HTML, SVG or other XML", None)),
    (&["\nheap profile: ", " profile: total ", "\n--- heapz", "\n--- contention", "\n--- threadz",
        "\n\0\0\0\0\x03\0\0\0", "\n\0\0\0\0\0\0\0\0\x03\0\0\0"],
        Unread("in one of pprof's legacy formats", Some(PPROF))),
];

impl Unread {
    pub fn by_keys(has: impl Fn(&str) -> bool) -> Option<Self> {
        let mut kinds = BY_KEYS.iter();
        Some(kinds.find(|it| it.0.iter().all(|key| has(key)))?.1)
    }

    /// For the start of a file that no reader took. A mark is too weak to refuse a file by.
    pub fn by_mark(head: &[u8]) -> Option<Self> {
        let head = format!("\n{}", String::from_utf8_lossy(head));
        let mut kinds = BY_MARK.iter();
        let marked = kinds.find(|it| it.0.iter().any(|mark| head.contains(mark)));
        (marked.map(|it| it.1)).or_else(|| begins_as_perf_script(&head).then_some(PERF_SCRIPT))
    }
}

/// Each of perf's samples begins with a command, a pid and seconds, as in `ruby 7 12.345678:`.
fn begins_as_perf_script(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    let is_time = |word: &str| word.contains('.') && word.parse::<f64>().is_ok();
    (first.split_whitespace().skip(2)).any(|word| word.strip_suffix(':').is_some_and(is_time))
}

impl From<Unread> for ReadError {
    fn from(Unread(what, advice): Unread) -> Self {
        Self::Foreign(match advice {
            Some(advice) => format!("it is {what}: {advice}"),
            None => format!("it is {what}"),
        })
    }
}
