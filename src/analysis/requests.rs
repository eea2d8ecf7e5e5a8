//! Finds requests, and their samples.

use super::Filter;
use crate::Nanos;
use crate::memory;
use crate::profile::{Detail, LabelSets, Profile, Request, Sample, Thread};
use serde::Deserialize;
use std::sync::Arc;

/// A request, and the thread that it began on.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub thread: &'a Thread,
    pub request: &'a Request,
}

/// The same as [`requests`], without those that are unfinished.
pub fn finished<'a>(profile: &'a Profile, filter: &Filter) -> Vec<Served<'a>> {
    let mut all = requests(profile, filter);
    all.retain(|served| !served.request.is_unfinished);
    all
}

/// The requests on the filter's threads, with its labels.
pub fn requests<'a>(profile: &'a Profile, filter: &Filter) -> Vec<Served<'a>> {
    let (keeps_thread, sets) = (filter.threads(), filter.label_sets(profile));
    let threads = profile.threads.iter().filter(|thread| keeps_thread(thread));
    let all = threads.flat_map(|thread| {
        thread
            .requests
            .iter()
            .map(move |request| Served { thread, request })
    });
    memory::collect(all.filter(|served| sets[usize::from(served.request.labels.0)]))
}

impl<'a> Served<'a> {
    /// Its thread's, for as long as it ran, that have its labels.
    pub fn samples(self, labels: &'a LabelSets) -> impl Iterator<Item = &'a Sample> {
        let Self { thread, request } = self;
        let first = thread
            .samples
            .partition_point(|sample| sample.time < request.start);
        let has_labels = move |sample: &&Sample| labels.includes(sample.labels, request.labels);
        thread.samples[first..]
            .iter()
            .take_while(|sample| sample.time <= request.end)
            .filter(has_labels)
    }
}

/// The start of a UUID or another long random number, and any other id whole.
pub fn short_id(id: &str) -> &str {
    let is_hexadecimal = id
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_hexadecimal && id.len() >= 24 {
        &id[..8]
    } else {
        id
    }
}

/// How well a request answers to an id, if it does. A whole id goes before a short one, and then a
/// longer request before a shorter.
pub fn fit(request: &Request, id: &str) -> Option<(bool, Nanos)> {
    let own = request.id.as_deref()?;
    (own == id || short_id(own) == id).then(|| (own == id, request.length()))
}

/// The request that best [fits](fit) the id, among those that are wanted.
pub fn with_id<'a>(
    profile: &'a Profile,
    id: &str,
    is_wanted: impl Fn(&Request) -> bool,
) -> Option<Served<'a>> {
    let all = requests(profile, &Filter::default()).into_iter();
    let fitting =
        all.filter(|served| fit(served.request, id).is_some() && is_wanted(served.request));
    fitting.max_by_key(|served| fit(served.request, id))
}

pub fn no_such_id(id: &str) -> String {
    format!("no request in the profile has the id {id:?}")
}

/// Clips the profile to one request, on its thread. The other threads are still there to be blamed.
pub fn one_request(profile: &Profile, id: &str) -> Result<Profile, String> {
    let Some(Served { thread, request }) = with_id(profile, id, |_| true) else {
        return super::one_trace::one_trace(profile, id).ok_or_else(|| no_such_id(id));
    };
    let is_inside = |other: &Request| other.start >= request.start && other.end <= request.end;
    let is_beside =
        |other: &Request| other.overlaps(request.start, request.end) && !is_inside(other);
    let mut filter = Filter {
        thread_ids: Some(vec![thread.identity.object_id]),
        ..Filter::default()
    };
    if thread.requests.iter().any(is_beside) {
        let labels = profile.labels[request.labels].iter().cloned();
        filter.label = labels.map(|(name, value)| (name, Some(value))).collect();
    }
    let mut part = filter.apply(&Arc::new(profile.stretch(request.start..request.end)));
    part.meta.note_request(&profile.meta, "request ", id);
    part.threads
        .iter_mut()
        .for_each(|thread| thread.requests.retain(is_inside));
    Ok(part)
}

/// What tells a request that has a profile of its own from the work around it.
#[derive(Deserialize)]
pub struct Ownership {
    /// The label that marks such requests, and this one's value.
    label: (String, String),
    keeps_all_samples: bool,
    /// The object ids of the threads that worked for it only for a while,
    guests: Vec<u64>,
    /// and of the others that outlived it, whose markers may be any request's.
    strangers: Vec<u64>,
}

/// Takes the label away, and leaves only the request's part of a guest, or of a thread that
/// switched fibers.
pub fn without_others(profile: &Profile, own: Ownership) -> Profile {
    let (name, value) = &own.label;
    memory::require(profile.memory());
    let (mut part, mut labels) = (profile.clone(), LabelSets::default());
    let keeps = Filter {
        label: vec![(name.clone(), Some(value.clone()))],
        // Until that has run, a fiber has the labels of the last one.
        ignore: vec!["report_switch".into(), "<module:Labels>".into()],
        ..Filter::default()
    }
    .samples(profile);
    for thread in &mut part.threads {
        let mut details = thread.markers.iter().map(|marker| &marker.detail);
        let is_shared = own.guests.contains(&thread.identity.object_id)
            || details.any(|detail| matches!(detail, Detail::FiberSwitch { .. }));
        if is_shared && !own.keeps_all_samples {
            thread
                .samples
                .retain(|sample| keeps(sample.stack, sample.labels));
            thread
                .allocations
                .retain(|object| keeps(object.stack, object.labels));
            thread
                .spans
                .retain(|span| span.stack.is_none_or(|stack| keeps(stack, span.labels)));
            thread
                .markers
                .retain(|marker| matches!(marker.detail, Detail::User(_)));
        }
        if own.strangers.contains(&thread.identity.object_id) {
            thread
                .markers
                .retain(|marker| !matches!(marker.detail, Detail::User(_)));
        }
        thread.requests.clear();
        thread.relabel(|id| {
            let others = profile.labels[id].iter().filter(|(key, _)| key != name);
            labels.id(others.cloned().collect())
        });
    }
    Profile {
        labels: labels.into(),
        ..part
    }
}
