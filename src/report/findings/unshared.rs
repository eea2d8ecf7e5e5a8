//! Forked workers each have a copy of what they could share.
//!
//! The estimates are fitted to the `remedies` benchmark, and err low.

use super::evidence::Evidence;
use super::finding::{Finding, size};
use crate::os::unshared::Part;
use crate::profile::Workers;
use crate::report::cell::counted;
use crate::report::workers::{APPLICATION, late_libraries};

/// A remedy must save this many bytes, and this share of the workers' PSS.
const LEAST_BYTES: f64 = 15e6;
const LEAST_OF_PSS: f64 = 0.05;

/// The memory that loading a file takes, for each byte of its source.
const BYTES_A_SOURCE_BYTE: f64 = 3.0;
/// A worker that loads this share of its files itself wasn't preloaded.
const NOT_PRELOADED: f64 = 0.3;
/// A worker copies or adds about this much of the heap whether that was warmed up or not.
const USUAL_COPY: f64 = 10e6;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let meta = &evidence.profile.meta;
    let Some(workers) = meta.workers.as_ref().filter(|it| it.in_cluster > 1) else {
        return Vec::new();
    };
    let pss = meta
        .memory
        .and_then(|it| it.sharing)
        .map_or(0.0, |it| it.pss as f64);
    let least =
        LEAST_BYTES.max(LEAST_OF_PSS * pss / workers.count as f64 * workers.in_cluster as f64);
    let mut found = [late_loading(evidence, workers), cold_heap(workers)]
        .into_iter()
        .flatten();
    Vec::from_iter(found.find(|finding| finding.cost >= least))
}

fn late_loading(evidence: &Evidence, workers: &Workers) -> Option<Finding> {
    let of_each = |bytes: f64| bytes / workers.count as f64;
    let source = workers
        .late_files
        .values()
        .map(|it| it.bytes as f64 * it.workers as f64);
    let private = workers
        .private
        .values()
        .map(|it| it.added as f64 + it.copied as f64);
    let mut copy = of_each(BYTES_A_SOURCE_BYTE * source.sum::<f64>());
    if !workers.private.is_empty() {
        copy = copy.min(of_each(private.sum()));
    }
    let (count, largest) = (
        workers.late_files.len(),
        late_libraries(evidence.profile).into_iter().next()?,
    );
    let first =
        if workers.lacks_early_files || count as f64 >= NOT_PRELOADED * workers.all_files as f64 {
            "Load the application before the fork, as Puma's preload_app! does"
        } else if largest.name == APPLICATION {
            "Load them before the fork, as Rails's config.eager_load = true does"
        } else {
            "Require them before the fork"
        };
    let cost = copy * (workers.in_cluster - 1) as f64;
    Some(Finding {
        message: format!(
            "Unshared: {} workers loaded {} after the fork, and the spare copies take about {}",
            workers.in_cluster,
            counted(count as u64, "file", "files"),
            size(cost)
        ),
        advice: format!("{first}, and then call Process.warmup."),
        cost,
        place: None,
    })
}

/// A worker copies a page when it fills a free slot there, or when an object there grows old.
fn cold_heap(workers: &Workers) -> Option<Finding> {
    let copied = workers
        .private
        .get(&Part::RubysHeap)
        .filter(|_| !workers.is_compacted)?
        .copied;
    let (of_each, count) = (
        copied as f64 / workers.count as f64,
        workers.in_cluster as f64,
    );
    let cost = (of_each - USUAL_COPY) * count;
    Some(Finding {
        message: format!(
            "Unshared: {count} workers have copied {} of their parent's heap, and could share {} of that",
            size(of_each * count),
            size(cost)
        ),
        advice: "Call Process.warmup in the parent just before it forks, as in Puma's before_fork."
            .into(),
        cost,
        place: None,
    })
}
