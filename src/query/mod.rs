//! Questions about profiles. A [`Query`] turns files and folders into the one profile that a
//! question is about, and `answers` has what Ruby's `Result` says of a profile.

mod answers;
mod files;
mod moment;
mod parallel;
mod progress;
mod reader;

pub use answers::*;
pub use moment::Moment;
pub use progress::Progress;

use crate::analysis::{Filter, requests};
use crate::profile::{Annotations, Merger, Profile, refuse_range};
use crate::{Nanos, sort};
use files::{File, Limits};
use reader::Reader;
use serde::Deserialize;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Files and folders. `-` is standard input.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// A request's id, whole or as a report shortens it.
    pub request: Option<String>,
    #[serde(flatten)]
    pub filter: Filter,
    #[serde(flatten)]
    pub limits: Limits,
    pub purpose: Purpose,
}

/// What the profile is read for, which decides how much of each file is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// A file or a page: every event that passes the filter.
    #[default]
    Export,
    /// A report, which applies the filter itself.
    Report,
}

pub struct Found {
    pub profile: Arc<Profile>,
    /// Those of each file that was merged, in the order of the paths.
    pub annotations: Vec<Annotations>,
}

/// The ends of a stretch of time, counted from the Unix epoch. A missing end is the profiles' own.
type Ends = [Option<Nanos>; 2];

impl Query {
    /// Picks files by their headers, and merges those that are left as they are read.
    pub fn run(&self, progress: &Progress) -> Result<Found, String> {
        let reader = Reader {
            query: self,
            progress,
        };
        let mut files = reader.of_one_mode(reader.open_all()?)?;
        let ends = self.pick_by_time(&mut files, progress)?;
        if let Some(id) = &self.request {
            let span = reader.find_request(&mut files, id, ends)?;
            files.retain(|file| file.may_overlap(&span));
        }
        reader.drop_earlier_heaps(&mut files)?;
        let found = self.merge(&reader, files)?;
        Ok(Found {
            profile: self.narrow(found.profile, ends)?,
            ..found
        })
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
    fn merge(&self, reader: &Reader, mut files: Vec<File>) -> Result<Found, String> {
        sort::by_key(&mut files, |file| *file.outline.span.start());
        let (mut merger, mut only, mut annotations) = (Merger::default(), None, Vec::new());
        let load = |file: &File| file.load(&self.limits);
        reader.each(&files, "Reading", load, |file, (profile, annotated)| {
            annotations.push((file.position, annotated));
            if annotations.len() == 1 {
                only = Some(profile);
                return Ok(());
            }
            let mut waiting = only.take().into_iter().chain([profile]);
            waiting.try_for_each(|it| merger.add(&it, it.meta.unix_started_at))
        })?;
        if annotations.is_empty() {
            return Err(reader.no_profile());
        }
        sort::by_key(&mut annotations, |&(position, _)| position);
        Ok(Found {
            profile: only.map_or_else(|| merger.finish().map(Arc::new), Ok)?,
            annotations: annotations.into_iter().map(|(_, it)| it).collect(),
        })
    }

    fn narrow(&self, mut profile: Arc<Profile>, [from, to]: Ends) -> Result<Arc<Profile>, String> {
        if from.or(to).is_some() {
            let part = Arc::new(profile.between(from, to)?);
            profile = Arc::new(Filter::default().apply(&part));
        }
        if let Some(id) = &self.request {
            profile = Arc::new(requests::one_request(&profile, id)?);
        }
        if self.purpose == Purpose::Export && self.filter != Filter::default() {
            self.filter.check(&profile)?;
            profile = Arc::new(self.filter.apply(&profile));
        }
        Ok(profile)
    }
}

fn span_of([from, to]: Ends) -> RangeInclusive<Nanos> {
    from.unwrap_or(0)..=to.unwrap_or(Nanos::MAX)
}
