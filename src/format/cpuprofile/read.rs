//! Reads the tree of calls, and the samples, each of which lasts until the next.

use crate::format::import::{Import, Position};
use crate::format::json;
use crate::format::list::List;
use crate::format::reading::ReadError;
use crate::memory::{self, Grow};
use crate::profile::{Mode, Profile};
use crate::{MILLISECOND, Nanos};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    nodes: List<Node>,
    /// Microseconds, like every time here.
    start_time: f64,
    end_time: f64,
    samples: List<u64>,
    time_deltas: List<f64>,
}

/// Some tools give the children, and some the parent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: u64,
    call_frame: CallFrame,
    #[serde(default)]
    hit_count: u64,
    #[serde(default)]
    children: List<u64>,
    parent: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    /// From zero, and -1 if unknown.
    line_number: Option<i32>,
}

pub fn read(text: &str) -> Result<Profile, ReadError> {
    let file: Document = json::parse(text)?;
    if file.samples.len() != file.time_deltas.len() {
        let (samples, times) = (file.samples.len(), file.time_deltas.len());
        return Err(ReadError::Inconsistent(format!(
            "it has {samples} samples and {times} times"
        )));
    }
    let mut import = Import::default();
    let positions = positions(&file.nodes, &mut import)?;
    let position = |id: u64| positions.get(&id).copied().ok_or_else(|| no_node(id));
    import.begin_thread("main");
    if file.samples.is_empty() {
        for node in file.nodes.iter() {
            import.sample(position(node.id)?, node.hit_count, 0);
        }
        return Ok(import.into_counted(Mode::Custom, MILLISECOND, false));
    }

    let nanoseconds = |microseconds: f64| (microseconds * 1e3).round() as Nanos;
    let mut time = 0.0;
    let timed = (0..).zip(file.time_deltas.iter()).map(|(index, delta)| {
        time += delta;
        (nanoseconds(time), index)
    });
    // V8 writes some samples out of order.
    let mut samples: Vec<(Nanos, usize)> = memory::collect(timed);
    samples.sort_unstable();
    let ends = samples.iter().skip(1).map(|sample| sample.0);
    let ends = ends.chain([nanoseconds(file.end_time - file.start_time)]);
    for (&(start, index), end) in samples.iter().zip(ends) {
        let at = position(file.samples[index])?;
        import.sample(at, end.saturating_sub(start), end);
    }
    Ok(import.into_timed())
}

fn no_node(id: u64) -> ReadError {
    ReadError::Inconsistent(format!("there is no node {id}"))
}

/// By each node's id.
fn positions(nodes: &[Node], import: &mut Import) -> Result<FxHashMap<u64, Position>, ReadError> {
    let (mut by_id, mut parents) = (FxHashMap::default(), FxHashMap::default());
    by_id.make_room(nodes.len());
    for node in nodes {
        by_id.insert(node.id, node);
        parents.make_room(node.children.len() + 1);
        parents.extend(node.children.iter().map(|&child| (child, node.id)));
        parents.extend(node.parent.map(|parent| (node.id, parent)));
    }
    let (mut positions, mut path) = (FxHashMap::default(), Vec::new());
    positions.make_room(nodes.len());
    for node in nodes {
        let mut at = Position::ROOT;
        for id in std::iter::successors(Some(node.id), |id| parents.get(id).copied()) {
            if let Some(&known) = positions.get(&id) {
                at = known;
                break;
            }
            if path.len() > nodes.len() {
                let cycle = format!("node {id} is its own caller: that is a cycle");
                return Err(ReadError::Inconsistent(cycle));
            }
            memory::push(&mut path, *by_id.get(&id).ok_or_else(|| no_node(id))?);
        }
        while let Some(node) = path.pop() {
            at = node.call_frame.called_from(at, import);
            positions.insert(node.id, at);
        }
    }
    Ok(positions)
}

impl CallFrame {
    fn called_from(&self, caller: Position, import: &mut Import) -> Position {
        let name = match &*self.function_name {
            "(root)" => return caller,
            "" => "(anonymous)",
            name => name,
        };
        let path = match self.url.strip_prefix("file://") {
            Some(escaped) => percent_decode_str(escaped).decode_utf8_lossy(),
            None => self.url.as_str().into(),
        };
        let line = self.line_number.map_or(0, |it| it.saturating_add(1).max(0));
        let callee = import.callee(name, &path, line);
        import.call(caller, callee, line)
    }
}
