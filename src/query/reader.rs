//! The passes that a query makes over its files.
//!
//! A folder changes while it is read, and may hold anything. So in every pass, a fault in one of its
//! files only drops that file. A fault in a file that the user named ends the query.

use super::files::{Fault, File};
use super::{Ends, Progress, Query, parallel, span_of};
use crate::analysis::requests::Served;
use crate::analysis::{one_trace, requests};
use crate::panic::{self, Failure};
use crate::profile::{Profile, Thread};
use crate::{Nanos, sort};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, ErrorKind};
use std::ops::{Range, RangeInclusive};

pub struct Reader<'a> {
    pub query: &'a Query,
    pub progress: &'a Progress,
}

impl Reader<'_> {
    /// Runs `work` on all cores, and gives `take` the outcomes in the files' order.
    pub fn each<T: Send>(
        &self,
        files: &[File],
        step: &str,
        work: impl Fn(&File) -> Result<T, Fault> + Sync,
        mut take: impl FnMut(&File, T) -> Result<(), String>,
    ) -> Result<(), String> {
        let show = |index: usize| match files {
            [only] => self.progress.show(format!("{step} {only}")),
            _ => (self.progress).show(format!("{step} {} of {} files", index + 1, files.len())),
        };
        show(0);
        let work = |file: &File| panic::contain(|| work(file));
        parallel::in_order(files, work, |index, outcome| {
            let file = &files[index];
            show(index);
            let fault = match outcome {
                Ok(Ok(value)) => return take(file, value),
                Ok(Err(fault)) => fault,
                Err(Failure::OutOfMemory) => io::Error::from(ErrorKind::OutOfMemory).into(),
                Err(bug) => return Err(format!("can't read {file}: {bug}")),
            };
            if file.is_named || fault.is(ErrorKind::OutOfMemory) {
                return Err(fault.describe(file));
            }
            if !fault.is(ErrorKind::NotFound) {
                self.skip(&fault.describe(file));
            }
            Ok(())
        })
    }

    fn skip(&self, reason: &str) {
        self.progress.note(format!("skipping a file: {reason}"));
    }

    pub fn no_profile(&self) -> String {
        let names = Vec::from_iter(self.query.paths.iter().map(|path| format!("{path:?}")));
        format!("there is no profile in {}", names.join(" or "))
    }

    /// Every file that has an outline.
    pub fn open_all(&self) -> Result<Vec<File>, String> {
        let (mut listed, mut opened) = (Vec::new(), Vec::new());
        for path in &self.query.paths {
            let describe = |error| Fault::System(error).describe(format_args!("{path:?}"));
            listed.extend(File::list(path).map_err(describe)?);
        }
        let open = |file: &File| file.open(&self.query.limits, self.query.request.as_deref());
        self.each(&listed, "Reading", open, |_, file| {
            let position = opened.len();
            opened.push(File { position, ..file });
            Ok(())
        })?;
        Ok(opened)
    }

    /// The files that can be merged with the first named one, or else with most of the others. Our
    /// own files count first, since stray text may read as a profile of another kind.
    pub fn of_one_mode(&self, mut files: Vec<File>) -> Result<Vec<File>, String> {
        let mut votes = FxHashMap::<_, (usize, usize)>::default();
        for File { outline, .. } in &files {
            let (ours, all) = votes.entry(outline.mode.name()).or_default();
            (*ours, *all) = (*ours + usize::from(outline.is_ours), *all + 1);
        }
        let commonest = || (files.iter().rev()).max_by_key(|it| votes[it.outline.mode.name()]);
        let model = files.iter().find(|file| file.is_named).or_else(commonest);
        let model = model.ok_or_else(|| self.no_profile())?;
        let mode = model.outline.mode;
        for file in &files {
            if let Err(cause) = mode.check_mix(file.outline.mode) {
                let reason = format!("can't merge {model} and {file}: {cause}");
                if file.is_named {
                    return Err(reason);
                }
                self.skip(&reason);
            }
        }
        files.retain(|file| file.outline.mode == mode);
        Ok(files)
    }

    /// When the request ran, counted from the Unix epoch. Its record is in the file in which it
    /// ended, but its samples may be in earlier ones too. A trace has a time in each of its files.
    pub fn find_request(
        &self,
        files: &mut Vec<File>,
        id: &str,
        ends: Ends,
    ) -> Result<Vec<RangeInclusive<Nanos>>, String> {
        let wanted = span_of(ends);
        let find = |profile: &Profile| {
            let unix = |time: Range<Nanos>| {
                profile.meta.unix_time(time.start)..=profile.meta.unix_time(time.end)
            };
            let is_wanted = |time: &RangeInclusive<Nanos>| {
                time.start() <= wanted.end() && time.end() >= wanted.start()
            };
            match requests::with_id(profile, id, |it| is_wanted(&unix(it.start..it.end))) {
                Some(Served { request, .. }) => {
                    Some((requests::fit(request, id), unix(request.start..request.end)))
                }
                None => Some((
                    None,
                    Some(unix(one_trace::extent(profile, id)?)).filter(is_wanted)?,
                )),
            }
        };
        let found = self.survey(files, "Searching", |file| {
            let loaded = file.load_with_request(id, &self.query.limits)?;
            Ok(loaded.and_then(|(profile, _)| find(&profile)))
        })?;
        let found = found.into_iter().flatten();
        let best = found.clone().map(|(fit, _)| fit).max();
        let best = best.ok_or_else(|| requests::no_such_id(id))?;
        Ok(Vec::from_iter(
            found.filter(|it| it.0 == best).map(|it| it.1),
        ))
    }

    /// Each flush of a heap has all of it, so a sum of a folder's would count an object many times.
    pub fn drop_earlier_heaps(&self, files: &mut Vec<File>) -> Result<(), String> {
        let is_heap = |file: &File| !file.is_named && file.outline.mode.is_of_memory();
        if files.iter().filter(|file| is_heap(file)).count() < 2 {
            return Ok(());
        }
        let mut heaps = Vec::from_iter(files.extract_if(.., |file| is_heap(file)));
        sort::by_key(&mut heaps, |file| *file.outline.span.end());
        let processes = self.survey(&mut heaps, "Searching", |file| {
            let (profile, _) = file.load(&self.query.limits)?;
            Ok(profile.threads.first().map(Thread::process))
        })?;
        let (count, mut seen) = (heaps.len(), FxHashSet::default());
        let latest_first = heaps.into_iter().zip(processes).rev();
        files.extend(latest_first.filter_map(|(file, it)| seen.insert(it).then_some(file)));
        sort::by_key(files, |file| file.position);
        if seen.len() < count {
            let note = format!("reading only each process's last heap, of {count}");
            self.progress.note(note);
        }
        Ok(())
    }

    /// Drops the files that can't be read, and returns what `look` found in each of the others.
    fn survey<T: Send>(
        &self,
        files: &mut Vec<File>,
        step: &str,
        look: impl Fn(&File) -> Result<T, Fault> + Sync,
    ) -> Result<Vec<T>, String> {
        let (mut readable, mut found) = (Vec::new(), Vec::new());
        self.each(files, step, look, |file, value| {
            readable.push(file.clone());
            found.push(value);
            Ok(())
        })?;
        *files = readable;
        Ok(found)
    }
}
