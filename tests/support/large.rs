//! Builds profiles that are large in one way.

use std::sync::Arc;
use vernier_rs_core::profile::{
    Datum, Detail, Identity, Marker, Meta, Mode, Phase, Profile, Sample, State, Thread, UserMarker,
};
use vernier_rs_core::stack_table::{Frame, FrameId, Func, FuncId, Node, StackId, StackTable};
use vernier_rs_core::{MILLISECOND, Nanos};

/// Adds a function to the table, and returns its one frame.
pub fn frame(table: &mut StackTable, name: &str, path: &str) -> FrameId {
    let func = FuncId(table.funcs.len() as u32);
    table.funcs.push(Func {
        name: name.into(),
        path: path.into(),
        absolute_path: path.into(),
        first_line: 1,
    });
    table.frames.push(Frame { func, line: 2 });
    FrameId(table.frames.len() as u32 - 1)
}

pub fn call(table: &mut StackTable, parent: Option<StackId>, frame: FrameId) -> StackId {
    table.stacks.push(Node { parent, frame });
    StackId(table.stacks.len() as u32 - 1)
}

/// The application's `main`, and then a library's `recurse` calling itself. A stack's id is the
/// number of those calls.
pub fn recursion(depth: u32) -> StackTable {
    let mut table = StackTable::default();
    let main = frame(&mut table, "main", "app.rb");
    let recurse = frame(&mut table, "recurse", "<internal:library>");
    let root = call(&mut table, None, main);
    (0..depth).fold(root, |parent, _| call(&mut table, Some(parent), recurse));
    table
}

/// A sample that stands for `weight` milliseconds from millisecond `from` on.
pub fn sample(state: State, from: u64, weight: u64, stack: u32) -> Sample {
    let time: Nanos = match state {
        State::Running => (from + weight) * MILLISECOND - MILLISECOND / 2,
        _ => from * MILLISECOND + weight * MILLISECOND / 2,
    };
    Sample {
        state,
        ..Sample::running(time, weight, StackId(stack))
    }
}

pub fn thread(object_id: u64, samples: Vec<Sample>) -> Thread {
    Thread {
        identity: Identity {
            object_id,
            name: "worker".into(),
            is_main: object_id == 0,
        },
        samples,
        ..Thread::only("")
    }
}

pub fn marker(name: &str, data: Datum, cause: u32) -> Marker {
    let user = UserMarker {
        name: name.into(),
        phase: Phase::Interval,
        data,
    };
    Marker {
        cause: Some(StackId(cause)),
        ..Marker::interval(0, MILLISECOND, Detail::User(Arc::new(user)))
    }
}

/// Of wall time, sampled every millisecond.
pub fn profile(stacks: StackTable, threads: Vec<Thread>) -> Profile {
    let times = threads.iter().flat_map(|thread| &thread.samples);
    let meta = Meta {
        mode: Mode::Wall,
        interval: MILLISECOND,
        period: MILLISECOND,
        stopped_at: times.map(|sample| sample.time).max().unwrap_or(0) + MILLISECOND,
        ..Meta::default()
    };
    Profile {
        meta,
        stacks: Arc::new(stacks),
        threads,
        ..Profile::default()
    }
}
