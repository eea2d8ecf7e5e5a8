//! The format has one thread and no weights: a sample lasts until the next. So the samples are laid
//! end to end, a thread after another, each as long as its weight. A byte counts as a microsecond.

use crate::analysis::{CallTree, Place};
use crate::format::writing::thread_heading;
use crate::memory;
use crate::profile::{Origin, Profile};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};

const ROOT: u32 = 0;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    nodes: Vec<Node<'a>>,
    start_time: u64,
    end_time: u64,
    samples: Vec<u32>,
    time_deltas: Vec<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: u32,
    call_frame: &'a Value,
    hit_count: u64,
    children: Vec<u32>,
}

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let per_weight = if profile.meta.mode.is_of_memory() {
        1000
    } else {
        profile.meta.interval
    };
    let (mut tree, mut samples, mut time_deltas) = (CallTree::default(), Vec::new(), vec![0]);
    let (mut weight, mut elapsed) = (0u128, 0);
    let mut inserter = tree.inserter(profile, false);
    for thread in &profile.threads {
        let root = thread_heading(profile, thread).map(|name| inserter.heading(None, &name));

        for sample in &thread.samples {
            weight += u128::from(sample.weight);
            let until = u64::try_from(weight * u128::from(per_weight) / 1000).unwrap_or(u64::MAX);
            memory::push(
                &mut samples,
                inserter.insert(root, sample.stack, sample.state) + 1,
            );
            memory::push(
                &mut time_deltas,
                until - std::mem::replace(&mut elapsed, until),
            );
        }
    }
    // A sample lasts until the next, so a final one of no length marks the end.
    let last = samples.last().copied().unwrap_or(ROOT);
    memory::push(&mut samples, last);

    let frames = memory::collect(tree.places.iter().map(call_frame));
    let root_frame = call_frame(&Place::named("(root)", Origin::Profiler));
    let mut nodes = vec![Node {
        id: ROOT,
        call_frame: &root_frame,
        hit_count: 0,
        children: Vec::new(),
    }];
    for (id, node) in (1..).zip(tree.nodes.iter()) {
        let parent = node.parent.map_or(ROOT, |parent| parent + 1);
        memory::push(&mut nodes[parent as usize].children, id);
        memory::push(
            &mut nodes,
            Node {
                id,
                call_frame: &frames[node.place as usize],
                hit_count: 0,
                children: Vec::new(),
            },
        );
    }
    samples[..samples.len() - 1]
        .iter()
        .for_each(|&id| nodes[id as usize].hit_count += 1);

    let start_time = profile.meta.unix_started_at / 1000;
    let end_time = start_time.saturating_add(elapsed);
    Ok(serde_json::to_writer(
        out,
        &Document {
            nodes,
            start_time,
            end_time,
            samples,
            time_deltas,
        },
    )?)
}

/// Lines and columns count from zero, and -1 is unknown.
fn call_frame(place: &Place) -> Value {
    json!({
        "functionName": place.name,
        "scriptId": "0",
        "url": place.path,
        "lineNumber": place.line.max(0) - 1,
        "columnNumber": if place.line > 0 { 0 } else { -1 },
    })
}
