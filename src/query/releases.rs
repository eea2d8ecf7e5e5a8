//! A folder's releases: which it has, how they are merged, and which of its files a diff compares.

use super::files::File;
use crate::os::local_time;
use crate::profile::{LabelSets, LabelsId, Profile};
use crate::report::Fact;
use crate::{Nanos, SECOND, sort};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::sync::Arc;

/// The name for the files that have none, beside others that do.
const UNNAMED: &str = "(none)";
/// A commit's hash is shown with this many digits.
const HASH_DIGITS: usize = 10;

/// A process warms up for this long, or for this part of its life if that is shorter.
const WARM_UP: Nanos = 120 * SECOND;
const WARM_UP_PART: u64 = 4;
/// The most runs on a side. Each holds a part of a profile.
const MOST_RUNS: usize = 6;

type Run = Vec<File>;

pub struct Release {
    pub name: String,
    /// When its first file began, counted from the Unix epoch.
    pub began: Nanos,
}

fn name_of(file: &File) -> &str {
    file.outline.release.as_deref().unwrap_or(UNNAMED)
}

fn short(name: &str) -> &str {
    let is_hash = name.len() > 2 * HASH_DIGITS && name.bytes().all(|it| it.is_ascii_hexdigit());
    if is_hash { &name[..HASH_DIGITS] } else { name }
}

/// Oldest first, by when each was last seen, so that a rollback comes last. Empty if no file has one.
pub fn list(files: &[File]) -> Vec<Release> {
    let mut spans = FxHashMap::<&str, (Nanos, Nanos)>::default();
    let has_any = files.iter().any(|it| it.outline.release.is_some());
    for file in files.iter().filter(|_| has_any) {
        let (start, end) = file.outline.span.clone().into_inner();
        let span = spans.entry(name_of(file)).or_insert((start, end));
        *span = (span.0.min(start), span.1.max(end));
    }
    let mut all = Vec::from_iter(spans);
    sort::by_key(&mut all, |&(name, (began, ended))| (ended, began, name));
    Vec::from_iter(all.into_iter().map(|(name, (began, _))| Release {
        name: name.into(),
        began,
    }))
}

fn describe(releases: &[Release]) -> String {
    let each = |it: &Release| {
        format!(
            "{} from {}",
            short(&it.name),
            local_time::format(it.began, c"%F %T")
        )
    };
    Vec::from_iter(releases.iter().map(each)).join(", ")
}

pub fn fact(releases: &[Release]) -> Option<Fact> {
    let value = releases
        .iter()
        .map(|it| json!({ "name": it.name, "started_at": it.began as f64 / 1e9 }));
    let (label, text) = match releases {
        [] => return None,
        [only] => ("Release", only.name.clone()),
        _ => (
            "Releases",
            format!(
                "{}. Each has routes of its own here, and --release picks one",
                describe(releases)
            ),
        ),
    };
    Some(Fact::new("releases", Vec::from_iter(value), label, text))
}

/// Keeps the files of the release whose name is `wanted`, or else begins with that.
pub fn pick(files: &mut Vec<File>, wanted: &str) -> Result<(), String> {
    let all = list(files);
    let begun = Vec::from_iter(all.iter().filter(|it| it.name.starts_with(wanted)));
    let release = match (all.iter().find(|it| it.name == wanted), &*begun) {
        (Some(release), _) | (None, &[release]) => release,
        _ if all.is_empty() => return Err("no file says which release it is of".into()),
        (None, []) => {
            return Err(format!(
                "no release is {wanted:?}; there are {}",
                describe(&all)
            ));
        }
        _ => {
            return Err(format!(
                "several releases begin with {wanted:?}; there are {}",
                describe(&all)
            ));
        }
    };
    files.retain(|file| name_of(file) == release.name);
    Ok(())
}

/// Makes the profile's application be in the folder `app`, so that each line of it is one row.
pub fn move_to(profile: &mut Profile, app: &str) {
    let Some(own) = profile
        .meta
        .roots
        .app
        .replace(app.into())
        .filter(|own| own != app)
    else {
        return;
    };
    let moved = |path: &str| {
        Some(format!(
            "{app}/{}",
            path.strip_prefix(&own)?.strip_prefix('/')?
        ))
    };
    for func in &mut Arc::make_mut(&mut profile.stacks).funcs {
        for path in [&mut func.path, &mut func.absolute_path] {
            moved(path).into_iter().for_each(|new| *path = new.into());
        }
    }
    for folder in &mut profile.meta.roots.gems {
        moved(folder).into_iter().for_each(|new| *folder = new);
    }
}

/// Puts the file's release in each request's name and labels, so that no percentile mixes two.
pub fn name_requests(profile: &mut Profile, file: &File) {
    let (own, mut labels) = (profile.labels.clone(), LabelSets::default());
    let release = ("release".to_owned(), short(name_of(file)).to_owned());
    let ids = (0..own.all().len()).map(|id| LabelsId(id as u16));
    let ids = Vec::from_iter(ids.map(|id| {
        let added = own.is_of_request(id).then(|| release.clone());
        labels.id(own[id].iter().cloned().chain(added).collect())
    }));
    profile.labels = labels.into();
    for thread in &mut profile.threads {
        thread.relabel(|id| ids[usize::from(id.0)]);
    }
    for request in profile.threads.iter_mut().flat_map(|it| &mut it.requests) {
        request.name = format!("[{}] {}", short(name_of(file)), request.name).into();
    }
}

/// The runs before and after a deploy, or a time, and names for those two sides.
pub fn sides(
    mut files: Vec<File>,
    at: Option<Nanos>,
) -> Result<([Vec<Run>; 2], [String; 2]), String> {
    let releases = list(&files);
    drop_warm_up(&mut files);
    let (sides, names) = match (at, &*releases) {
        (Some(at), _) => {
            let before = Vec::from_iter(files.extract_if(.., |it| *it.outline.span.end() <= at));
            files.retain(|it| *it.outline.span.start() >= at);
            (
                [before, files],
                [
                    format!("before {}", local_time::format(at, c"%F %T")),
                    "after it".into(),
                ],
            )
        }
        (None, [.., before, after]) => {
            let of = |release: &Release| {
                Vec::from_iter(
                    files
                        .iter()
                        .filter(|it| name_of(it) == release.name)
                        .cloned(),
                )
            };
            (
                [of(before), of(after)],
                [before, after].map(|it| short(&it.name).into()),
            )
        }
        _ => {
            return Err(
                "the folder doesn't have two releases: give --at TIME, or two files".into(),
            );
        }
    };
    match sides.iter().any(Vec::is_empty) {
        true => Err(format!(
            "can't compare {}: one side has no whole period after the warm-up",
            names.join(" with ")
        )),
        false => Ok((sides.map(runs), names)),
    }
}

/// A process keeps its last file, whatever that is.
fn drop_warm_up(files: &mut Vec<File>) {
    let process = |file: &File| (file.outline.pid, file.outline.release.clone());
    let mut starts = FxHashMap::<_, (Nanos, Nanos)>::default();
    for file in files.iter() {
        let start = *file.outline.span.start();
        let (first, last) = starts.entry(process(file)).or_insert((start, start));
        (*first, *last) = (start.min(*first), start.max(*last));
    }
    files.retain(|file| {
        let (first, last) = starts[&process(file)];
        *file.outline.span.start() >= first + WARM_UP.min((last - first) / WARM_UP_PART)
    });
}

/// Neighbouring periods of one process vary less than two processes do, so they stay together.
fn runs(mut files: Vec<File>) -> Vec<Run> {
    // An exit cuts a period short, and fills it with work that is no request's.
    let length = |file: &File| file.outline.span.end() - file.outline.span.start();
    let mean = files.iter().map(length).sum::<Nanos>() / files.len() as Nanos;
    let is_of_memory = files[0].outline.mode.is_of_memory();
    files.retain(|it| is_of_memory || 2 * length(it) >= mean);
    sort::by_key(&mut files, |it| (it.outline.pid, *it.outline.span.start()));
    let most = if is_of_memory { 1 } else { MOST_RUNS };
    let (count, all) = (most.min(files.len()), files.len());
    Vec::from_iter((0..count).map(|run| files[run * all / count..(run + 1) * all / count].to_vec()))
}
