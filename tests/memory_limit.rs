//! Under a limit on address space, work on a profile succeeds or reports a lack of memory.
//!
//! Each task runs in forked children, with more room each time, until it succeeds. `SCALE=20` makes
//! the profile that many times larger and the steps finer, which needs an optimised build.
#![cfg(all(target_os = "linux", not(loom)))]

#[path = "support/large.rs"]
mod large;

use large::{call, frame, marker, profile, recursion, sample, thread};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};
use vernier_rs_core::analysis::{Filter, Grouping, Scope};
use vernier_rs_core::format::{self, Format, html, pyroscope};
use vernier_rs_core::memory::{self, Buffer, EmergencyReserve};
use vernier_rs_core::panic::{Failure, contain};
use vernier_rs_core::profile::{
    Allocation, Annotations, Counter, Datum, LabelsId, Profile, Request, State, merge,
};
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::view::{self, View};
use vernier_rs_core::report::{diff, json};
use vernier_rs_core::stack_table::StackId;

/// The most that `memory::require` leaves to the reserve.
const LARGEST_RESCUED: usize = 1 << 20;

/// Rescues smaller allocations than the reserve would, so that a small profile is enough to find a
/// list that grows without reserving.
struct StrictReserve(EmergencyReserve<System>);

impl StrictReserve {
    fn allocator_for(&self, size: usize) -> &dyn GlobalAlloc {
        if size <= LARGEST_RESCUED {
            &self.0
        } else {
            &System
        }
    }
}

// SAFETY: either way, every block comes from the system's allocator and goes back to it.
unsafe impl GlobalAlloc for StrictReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.allocator_for(layout.size()).alloc(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.allocator_for(size).realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: StrictReserve = StrictReserve(EmergencyReserve(System));

const SUCCEEDED: i32 = 0;
const RAN_OUT: i32 = 10;
const FAILED: i32 = 11;

fn scale() -> u32 {
    env::var("SCALE").map_or(1, |scale| scale.parse().expect("SCALE is a number"))
}

/// Runs the current test again in a process of its own, which can fork safely. There glibc has one
/// arena, since each further one sets aside 64 MB that a limit set later wouldn't count.
fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "MEMORY_LIMIT_TEST";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let current = std::thread::current();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", current.name().unwrap(), "--nocapture"])
        .envs([
            (MARK, "1"),
            ("MALLOC_ARENA_MAX", "1"),
            ("MALLOC_MMAP_THRESHOLD_", "131072"),
        ])
        .output()
        .unwrap();
    let text = [output.stdout, output.stderr].concat();
    let text = String::from_utf8_lossy(&text);
    println!("{text}");
    assert!(output.status.success() && text.contains("1 passed"));
}

/// Leaves the process `room` bytes beside the emergency reserve.
fn limit_address_space(room: u64) {
    memory::check();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.split_once("VmSize:").unwrap().1;
    let used = 1024
        * size
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap();
    let (_, hard) = getrlimit(Resource::RLIMIT_AS).unwrap();
    setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
    setrlimit(Resource::RLIMIT_AS, used, hard).unwrap();
    // What the allocator holds free would be room too, so it is used up.
    // SAFETY: the layout's size isn't zero.
    while !black_box(unsafe { System.alloc(Layout::new::<[u8; 1024]>()) }).is_null() {}
    setrlimit(Resource::RLIMIT_AS, used + room, hard).unwrap();
}

fn run_with_room(room: u64, task: &dyn Fn() -> io::Result<()>) -> WaitStatus {
    // SAFETY: the only other thread is the harness's, which holds no lock while it waits.
    if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
        return waitpid(child, None).unwrap();
    }
    let outcome = contain(|| {
        limit_address_space(room);
        task()
    });
    let status = match outcome {
        Ok(Ok(())) => SUCCEEDED,
        Err(Failure::OutOfMemory) => RAN_OUT,
        Ok(Err(error)) if error.kind() == io::ErrorKind::OutOfMemory => RAN_OUT,
        other => {
            eprintln!("{other:?}");
            FAILED
        }
    };
    // SAFETY: it ends the child without running the parent's exit handlers.
    unsafe { libc::_exit(status) }
}

fn sweep(name: &str, task: impl Fn() -> io::Result<()>) {
    let growth = if scale() == 1 { 2.0 } else { 1.1 };
    let mut room = 0;
    loop {
        match run_with_room(room, &task) {
            WaitStatus::Exited(_, RAN_OUT) => {}
            WaitStatus::Exited(_, SUCCEEDED) => break,
            other => panic!("{name}, with room for {room} bytes: {other:?}"),
        }
        assert!(
            room < u64::from(scale()) << 26,
            "{name} is refused with room for {room} bytes"
        );
        room = (room as f64 * growth) as u64 + 200_000;
    }
    assert!(room > 0, "{name} never ran out of memory");
    println!("{name} needs {room} bytes");
}

/// Two threads take turns. Each sample, marker and object has one of many stacks.
fn large_profile() -> Profile {
    let (funcs, stacks, samples) = (1500 * scale(), 5000 * scale(), 45_000 * scale());
    let mut table = recursion(0);
    let frames: Vec<_> = (0..funcs)
        .map(|index| {
            frame(
                &mut table,
                &format!("Class{index}#call"),
                &format!("{}.rb", index / 4),
            )
        })
        .collect();
    for index in 0..stacks {
        call(
            &mut table,
            Some(StackId(index / 8)),
            frames[(index % funcs) as usize],
        );
    }
    let take_turns = |id: u32, count| {
        let state = |tick: u32| [State::Running, State::GvlWait][((tick + id) % 2) as usize];
        let samples = (0..count).map(|tick| sample(state(tick), tick.into(), 1, tick / 2 % stacks));
        thread(id.into(), samples.collect())
    };
    let mut busy = take_turns(0, samples);
    let query = |index| {
        let sql = format!("SELECT * FROM table_{}", index / 2);
        let data = Datum::fields([("sql", sql.into()), ("kind", Datum::symbol("read"))]);
        marker("sql.active_record", data, index / 2)
    };
    busy.markers = (0..funcs).map(query).collect();
    let object = |index: u32| Allocation {
        time: index.into(),
        stack: StackId(index),
        class: format!("Class{}", index % funcs).into(),
        labels: LabelsId::default(),
        objects: 1,
        bytes: 40,
    };
    busy.allocations = (0..stacks).map(object).collect();

    let mut profile = profile(table, vec![busy, take_turns(1, stacks)]);
    let column = || Datum::List((0..stacks.into()).map(|row: u64| row.into()).collect());
    let readings = Datum::fields([("time", column()), ("count", column())]);
    let track = Datum::fields([("samples", readings)]);
    profile.meta.counters = vec![Counter {
        process: Default::default(),
        track,
    }];
    profile
}

fn written(profile: &Profile, format: Format, gzip: bool) -> io::Result<Vec<u8>> {
    let mut buffer = Buffer::default();
    format::write(profile, &Annotations::default(), format, gzip, &mut buffer)?;
    Ok(buffer.0)
}

#[test]
fn reading_never_aborts() {
    in_own_process(|| {
        let profile = large_profile();
        let firefox = written(&profile, Format::Firefox, false).unwrap();
        let text = str::from_utf8(&firefox).unwrap();
        let lines = b"a;b;c 1\n".repeat(50_000 * scale() as usize);
        for (name, bytes) in [
            (
                "gzipped Firefox",
                written(&profile, Format::Firefox, true).unwrap(),
            ),
            (
                "another tool's Firefox",
                text.replace("vernierRs", "other")
                    .replace(":{", ": {")
                    .into(),
            ),
            ("pprof", written(&profile, Format::Pprof, false).unwrap()),
            (
                "cpuprofile",
                written(&profile, Format::Cpuprofile, false).unwrap(),
            ),
            (
                "collapsed, not in UTF-8",
                [&lines[..], b"\xff 1\n"].concat(),
            ),
        ] {
            sweep(name, || {
                format::read(&bytes, u64::MAX)
                    .map(drop)
                    .map_err(io::Error::other)
            });
        }
        sweep("JSON", || {
            format::json_in(&firefox, u64::MAX)
                .map(drop)
                .map_err(io::Error::other)
        });
    });
}

#[test]
fn writing_never_aborts() {
    in_own_process(|| {
        let profile = large_profile();
        for (format, gzip) in [
            (Format::Firefox, false),
            (Format::Cpuprofile, false),
            (Format::Markdown, false),
            (Format::Pprof, true),
            (Format::Collapsed, false),
            (Format::Html, false),
        ] {
            sweep(&format!("{format:?}"), || {
                written(&profile, format, gzip).map(drop)
            });
        }
        let instance = pyroscope::Instance::new().unwrap();
        sweep("Pyroscope", || {
            pyroscope::requests(&profile, &Vec::new(), &instance).map(drop)
        });
    });
}

#[test]
fn merging_and_filtering_never_abort() {
    in_own_process(|| {
        let profile = Arc::new(large_profile());
        sweep("merging and clipping", || {
            let mut merged = merge(&[&profile, &profile]).map_err(io::Error::other)?;
            merged.clip(1000..merged.meta.stopped_at / 2);
            Ok(())
        });
        let filter = Filter {
            focus: vec!["Class1".into()],
            state: Some(Scope::Cpu),
            ..Filter::default()
        };
        sweep("filtering", || {
            filter.apply(&profile);
            Ok(())
        });
    });
}

#[test]
fn reporting_never_aborts() {
    in_own_process(|| {
        let profile = large_profile();
        let every_row = || view::Options {
            top: Some(usize::MAX),
            threshold: 0.0,
            ..view::Options::default()
        };
        for (name, options) in [
            ("overview", view::Options::default()),
            (
                "lines as JSON",
                view::Options {
                    view: View::Table(Grouping::Line),
                    json: true,
                    ..every_row()
                },
            ),
            (
                "tree",
                view::Options {
                    view: View::Tree,
                    ..view::Options::default()
                },
            ),
            (
                "inverted tree",
                view::Options {
                    view: View::Inverted,
                    threshold: 0.005,
                    ..every_row()
                },
            ),
            (
                "source",
                view::Options {
                    view: View::Source,
                    ..every_row()
                },
            ),
            (
                "objects",
                view::Options {
                    allocations: true,
                    ..every_row()
                },
            ),
        ] {
            sweep(name, || {
                let report = view::report(&profile, &Annotations::default(), &options)
                    .map_err(io::Error::other)?;
                if options.json {
                    json::render(&report);
                } else {
                    Terminal::default().render(&report);
                }
                Ok(())
            });
        }
        sweep("diff", || {
            let options = diff::Options::default();
            let mut fold = options.fold();
            let run = [fold.finish(&profile)];
            html::write_diff(
                [&run, &run],
                &Default::default(),
                &options,
                &mut Buffer::default(),
            )
        });
    });
}

#[test]
fn a_report_on_many_requests_never_aborts() {
    in_own_process(|| {
        let mut server = thread(0, vec![sample(State::Running, 0, 1, 0)]);
        let request = |index: u64| Request {
            name: format!("GET /{}", index % 50).into(),
            start: 10 * index,
            end: 10 * index + index % 9,
            ..Request::default()
        };
        server.requests = (0..(30_000 * scale()).into()).map(request).collect();
        let profile = profile(recursion(1), vec![server]);
        let options = view::Options {
            view: View::Requests,
            top: Some(usize::MAX),
            ..view::Options::default()
        };
        sweep("requests", || {
            let report = view::report(&profile, &Annotations::default(), &options);
            report.map(drop).map_err(io::Error::other)
        });
    });
}
