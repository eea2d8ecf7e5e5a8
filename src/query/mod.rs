//! Questions about profiles. A [`Query`] turns files and folders into the profile that a question
//! is about, whole or in parts, and `answers` has what Ruby's `Result` says of a profile.

mod answers;
mod files;
mod moment;
mod parallel;
mod progress;
mod reader;
mod releases;

pub use answers::*;
pub use moment::Moment;
pub use progress::Progress;

use crate::analysis::{Digest, Filter, requests};
use crate::profile::{Annotations, Merger, Profile, refuse_range};
use crate::report::{Fact, diff};
use crate::{Nanos, sort};
use files::{File, Limits};
use reader::Reader;
use serde::Deserialize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Files and folders. `-` is standard input.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// A release's name, or the start of it.
    pub release: Option<String>,
    /// Where a diff of one folder divides it, if not between its last two releases.
    pub at: Option<Moment>,
    /// A request's id, whole or as a report shortens it, or a trace's or a span's.
    pub request: Option<String>,
    #[serde(flatten)]
    pub filter: Filter,
    #[serde(flatten)]
    pub limits: Limits,
    /// How many events make a part, if not [`PART_EVENTS`].
    pub part_events: Option<usize>,
}

/// A part this large takes about 25 MB, and makes the work for each part worth its while.
const PART_EVENTS: usize = 500_000;

pub struct Found {
    /// The whole profile, or its last part.
    pub profile: Arc<Profile>,
    /// Those of each file that was merged, in the order of the paths.
    pub annotations: Vec<Annotations>,
    /// Which releases the files are of, if they say.
    pub releases: Option<Fact>,
}

/// The ends of a stretch of time, counted from the Unix epoch. A missing end is the profiles' own.
type Ends = [Option<Nanos>; 2];

type Take<'a> = &'a mut dyn FnMut(Profile);

impl Query {
    /// One profile of every event that passes the filter, for a file.
    pub fn run(&self, progress: &Progress) -> Result<Found, String> {
        let mut found = self.read(progress, None)?;
        if self.filter != Filter::default() {
            self.filter.check(&found.profile)?;
            found.profile = self.filter.apply(&found.profile).into();
        }
        Ok(found)
    }

    /// Gives `take` all parts of the profile but the last, with no filter applied.
    pub fn fold(
        &self,
        progress: &Progress,
        mut take: impl FnMut(Profile),
    ) -> Result<Found, String> {
        self.read(progress, Some(&mut take))
    }

    /// The same, but with only the events that pass the filter.
    pub fn fold_filtered(
        &self,
        progress: &Progress,
        mut take: impl FnMut(Profile),
    ) -> Result<Found, String> {
        if self.filter == Filter::default() {
            return self.fold(progress, take);
        }
        let mut has_parts = false;
        let mut found = self.fold(progress, |part| {
            has_parts = true;
            take(self.filter.apply_to_part(&part.into()));
        })?;
        self.filter.check(&found.profile)?;
        found.profile = Arc::new(match has_parts {
            true => self.filter.apply_to_part(&found.profile),
            false => self.filter.apply(&found.profile),
        });
        Ok(found)
    }

    /// Gives `compare` the runs of two sides, and their names. Each path is a run, and the first `before` of them are
    /// one side. With none before, the paths are divided by release or by time.
    pub fn compare<T>(
        &self,
        before: usize,
        options: &diff::Options,
        progress: &Progress,
        compare: impl FnOnce([&[Digest]; 2], &[String; 2]) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut runs = Vec::new();
        let mut add_run = |query: &Self, picked| {
            let mut fold = options.fold();
            let found = query.read_picked(progress, picked, Some(&mut |part| fold.add(part)))?;
            runs.push((found.profile, fold));
            Ok::<_, String>(())
        };
        let (before, names) = if before == 0 {
            let (files, ends) = self.pick(progress)?;
            let at = self
                .at
                .map(|moment| moment.within(&files::whole_span(&files)));
            let (sides, names) = releases::sides(files, at)?;
            progress.note(format!("comparing {}", names.join(" with ")));
            let before = sides[0].len();
            sides
                .into_iter()
                .flatten()
                .try_for_each(|files| add_run(self, (files, ends)))?;
            (before, names)
        } else {
            for path in &self.paths {
                let query = Self {
                    paths: vec![path.clone()],
                    ..self.clone()
                };
                add_run(&query, query.pick(progress)?)?;
            }
            let name = |path: &PathBuf| format!("{path:?}");
            let names = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(name)).join(", ");
            (
                before,
                <[_; 2]>::from(self.paths.split_at(before)).map(names),
            )
        };
        progress.show("Comparing".into());
        let digests = Vec::from_iter(runs.iter_mut().map(|(last, fold)| fold.finish(last)));
        compare(digests.split_at(before).into(), &names)
            .map_err(|cause| format!("can't compare {}: {cause}", names.join(" with ")))
    }

    fn read(&self, progress: &Progress, take: Option<Take>) -> Result<Found, String> {
        self.read_picked(progress, self.pick(progress)?, take)
    }

    /// Picks files by their headers.
    fn pick(&self, progress: &Progress) -> Result<(Vec<File>, Ends), String> {
        let reader = Reader {
            query: self,
            progress,
        };
        let mut files = reader.of_one_mode(reader.open_all()?)?;
        if let Some(release) = &self.release {
            releases::pick(&mut files, release)?;
        }
        let ends = self.pick_by_time(&mut files, progress)?;
        Ok((files, ends))
    }

    /// Merges the files as they are read.
    fn read_picked(
        &self,
        progress: &Progress,
        (mut files, ends): (Vec<File>, Ends),
        take: Option<Take>,
    ) -> Result<Found, String> {
        let reader = Reader {
            query: self,
            progress,
        };
        if let Some(id) = &self.request {
            let spans = reader.find_request(&mut files, id, ends)?;
            files.retain(|file| spans.iter().any(|span| file.may_overlap(span)));
        }
        reader.drop_earlier_heaps(&mut files)?;
        // A request is found only among all of its events, and a heap's objects keep their ages.
        let is_whole = |file: &File| self.request.is_some() || file.outline.mode.is_of_memory();
        let take = take.filter(|_| !files.iter().any(is_whole));
        let mut found = self.merge(&reader, files, ends, take)?;
        if let Some(release) = &self.release {
            let meta = &mut Arc::make_mut(&mut found.profile).meta;
            meta.filters.push(format!("release {release}"));
            meta.flags.push(("--release", release.clone()));
        }
        if let Some(id) = &self.request {
            found.profile = Arc::new(requests::one_request(&found.profile, id)?);
        }
        Ok(found)
    }

    fn pick_by_time(&self, files: &mut Vec<File>, progress: &Progress) -> Result<Ends, String> {
        if self.from.or(self.to).is_none() {
            return Ok([None; 2]);
        }
        let whole = files::whole_span(files);
        let ends = [self.from, self.to].map(|end| end.map(|moment| moment.within(&whole)));
        progress.note(format!("reading {}", moment::describe(ends)));
        files.retain(|file| file.may_overlap(&span_of(ends)));
        match files.is_empty() {
            true => Err(refuse_range(&whole)),
            false => Ok(ends),
        }
    }

    /// A file that is the only one isn't merged, so that its ids and times stay as they are.
    fn merge(
        &self,
        reader: &Reader,
        mut files: Vec<File>,
        ends: Ends,
        mut take: Option<Take>,
    ) -> Result<Found, String> {
        sort::by_key(&mut files, |file| *file.outline.span.start());
        let mut merger = Merger::of_intervals(files.iter().map(|file| file.outline.interval));
        let (mut only, mut annotations, mut has_parts) = (None, Vec::new(), false);
        let (all_releases, is_for_report) = (releases::list(&files), take.is_some());
        let latest_app = files.last().and_then(|file| file.outline.app.as_deref());
        let load = |file: &File| {
            let (mut profile, annotated) = file.load(&self.limits)?;
            if all_releases.len() > 1 {
                let profile = Arc::make_mut(&mut profile);
                latest_app.inspect(|app| releases::move_to(profile, app));
                if is_for_report {
                    releases::name_requests(profile, file);
                }
            }
            Ok((clipped(profile, ends), annotated))
        };
        reader.each(&files, "Reading", load, |file, (profile, annotated)| {
            annotations.push((file.position, annotated));
            if annotations.len() == 1 {
                only = Some(profile);
                return Ok(());
            }
            only.take().into_iter().chain([profile]).try_for_each(|it| {
                if let Some(take) = &mut take
                    && merger.event_count >= self.part_events.unwrap_or(PART_EVENTS).max(1)
                {
                    has_parts = true;
                    take(merger.take_part()?);
                }
                merger.add(&it, it.meta.unix_started_at)
            })
        })?;
        if annotations.is_empty() {
            return Err(reader.no_profile());
        }
        let mut profile = only.map_or_else(|| merger.finish().map(Arc::new), Ok)?;
        let [from, to] = ends;
        if from.or(to).is_some() {
            let mut part = profile.between(from, to)?;
            if has_parts {
                // A cut drops the threads that have nothing in the last part.
                part.threads = Arc::unwrap_or_clone(profile).threads;
            }
            profile = Arc::new(Filter::default().apply(&part.into()));
        }
        sort::by_key(&mut annotations, |&(position, _)| position);
        let annotations = annotations.into_iter().map(|(_, it)| it).collect();
        Ok(Found {
            profile,
            annotations,
            releases: releases::fact(&all_releases),
        })
    }
}

/// Cuts a file down before it is merged, since a part can't be cut once it has been taken. Cutting
/// the merged profile then describes the stretch, or reports why there can be none.
fn clipped(profile: Arc<Profile>, ends @ [from, to]: Ends) -> Arc<Profile> {
    let (own, wanted) = (profile.meta.unix_span(), span_of(ends));
    let is_inside = wanted.contains(own.start()) && wanted.contains(own.end());
    match (*own.start() > 0 && !is_inside).then(|| profile.between(from, to)) {
        Some(Ok(mut part)) => {
            part.meta.filters.clear();
            part.meta.flags.clear();
            part.into()
        }
        _ => profile,
    }
}

fn span_of([from, to]: Ends) -> RangeInclusive<Nanos> {
    from.unwrap_or(0)..=to.unwrap_or(Nanos::MAX)
}
