//! Random profiles, and a seeded way to run a property.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use std::sync::Arc;
use vernier_rs_core::profile::*;
use vernier_rs_core::stack_table::{Func, Interner, StackId, StackTable};

const START: u64 = 86_400_000_000_000;

/// The same cases on every run, unless `SEED` is set.
pub fn seeded() -> Config {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}

fn text() -> impl Strategy<Value = String> {
    let pieces = [
        "a",
        "B#c",
        " ",
        ";",
        "\n",
        "\u{1b}[0m",
        "</script>",
        "`|\\",
        "文",
        "type",
        "GC_START",
        "\"",
    ];
    vec(select(pieces.to_vec()), 1..4).prop_map(|pieces| pieces.concat())
}

pub fn datum() -> impl Strategy<Value = Datum> {
    let leaf = prop_oneof![
        Just(Datum::Nil),
        any::<bool>().prop_map(Datum::Bool),
        any::<i128>().prop_map(Datum::Integer),
        any::<u64>().prop_map(Datum::from),
        any::<f64>().prop_map(Datum::Float),
        Just(Datum::Float(f64::NEG_INFINITY)),
        text().prop_map(Datum::from),
        text().prop_map(|name| Datum::Symbol(name.into())),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let field = (
            text().prop_map(|name| Datum::Symbol(name.into())),
            inner.clone(),
        );
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Datum::List),
            vec((inner.clone(), inner), 0..3).prop_map(Datum::Map),
            vec(field, 0..3).prop_map(Datum::Map),
        ]
    })
}

fn stacks() -> impl Strategy<Value = Arc<StackTable>> {
    let paths = select(vec!["", "<cfunc>", "/app/a.rb", "/gems/gems/rack-3.1/b.rb"]);
    let func = (text(), paths, 0..3).prop_map(|(name, path, first_line)| Func {
        name: name.into(),
        path: path.trim_start_matches("/app/").into(),
        absolute_path: path.into(),
        first_line,
    });
    (
        vec(func, 1..6),
        vec(vec((any::<Index>(), -1..4), 1..8), 1..10),
    )
        .prop_map(|(funcs, stacks)| {
            let mut interner = Interner::default();
            for stack in stacks {
                interner.intern_named(
                    stack
                        .into_iter()
                        .map(|(func, line)| (func.get(&funcs), line)),
                );
            }
            interner.table().clone()
        })
}

fn marker(stack: impl Strategy<Value = StackId>) -> impl Strategy<Value = Marker> {
    let user = (text(), select(&Phase::ALL[..]), datum())
        .prop_map(|(name, phase, data)| Detail::User(Arc::new(UserMarker { name, phase, data })));
    let own = select(vec![
        Detail::StateSpan(State::GvlWait),
        Detail::GcPause(GcInfo([Some(0), None, Some(12)])),
        Detail::FiberSwitch { fiber: 8 },
    ]);
    let time = || prop_oneof![9 => START..START + 1_000_000_000, 1 => 0..1u64 << 63];
    let of_user =
        (user, time(), proptest::option::of(time())).prop_map(|(detail, start, end)| Marker {
            start,
            end,
            cause: None,
            detail,
        });
    let of_own = (own, START..2 * START, stack).prop_map(|(detail, start, stack)| Marker {
        cause: Some(stack),
        ..Marker::interval(start, start + 7, detail)
    });
    prop_oneof![of_user, of_own]
}

fn span(stack: impl Strategy<Value = StackId>) -> impl Strategy<Value = Span> {
    let resource = || (0..3u64, 0..3u32).prop_map(|(id, capacity)| Resource { id, capacity });
    let amount = || 0..1_000_000_000u64;
    let kind = prop_oneof![
        resource().prop_map(SpanKind::Awaits),
        resource().prop_map(SpanKind::IsNextFor),
        (
            resource(),
            select(&State::ALL[..]),
            proptest::option::of(resource())
        )
            .prop_map(|(resource, state, awaits)| SpanKind::Holds {
                resource,
                state,
                awaits
            }),
        amount().prop_map(|total| SpanKind::FibersWaited { total }),
        Just(SpanKind::EventLoopHeld),
        (amount(), amount()).prop_map(|(total, running)| SpanKind::CpuWait { total, running }),
        (amount(), 0..4000u64).prop_map(|(total, quota)| SpanKind::Throttled { total, quota }),
    ];
    (amount(), amount(), proptest::option::of(stack), kind).prop_map(
        |(start, length, stack, kind)| Span {
            stack,
            labels: LabelsId(length as u16 % 2),
            ..Span::new(START + start, START + start + length, kind)
        },
    )
}

fn thread(mode: Mode, stack_count: u32) -> impl Strategy<Value = Thread> {
    let stack = move || (0..stack_count).prop_map(StackId);
    let time = || START..START + 1_000_000_000;
    let states = if mode.is_timed() {
        &State::ALL[..]
    } else {
        &State::ALL[..1]
    };
    let sample =
        (time(), 1..5000u64, stack(), select(states)).prop_map(|(time, weight, stack, state)| {
            Sample {
                time,
                weight,
                stack,
                state,
                labels: LabelsId(weight as u16 % 2),
            }
        });
    let object =
        (time(), stack(), text(), 40..5000u64).prop_map(|(time, stack, class, bytes)| Allocation {
            time,
            stack,
            class: class.into(),
            labels: LabelsId(bytes as u16 % 2),
            objects: 1,
            bytes,
        });
    let site = (stack(), 1.0..9e3, 0.0..1.0)
        .prop_map(|(stack, allocated, freed)| (stack, Site { allocated, freed }));
    let header = (
        text(),
        any::<u64>(),
        1..3u32,
        any::<[bool; 3]>(),
        select(vec![1.0, 200.0, 1.0 / 0.3]),
    );
    (
        header,
        vec(sample, 1..12),
        vec(marker(stack()), 0..4),
        vec(object, 0..5),
        vec(site, 0..2),
        vec(span(stack()), 0..if mode == Mode::Wall { 8 } else { 1 }),
    )
        .prop_map(
            |(
                (name, object_id, pid, [is_main, is_start, ends], scale),
                mut samples,
                markers,
                allocations,
                sites,
                spans,
            )| {
                samples.sort_by_key(|sample| sample.time);
                let (identity, stopped_at) = (
                    Identity {
                        object_id,
                        name,
                        is_main,
                    },
                    ends.then_some(START + 999_999_999),
                );
                let mut requests = Vec::from_iter(spans.iter().map(request));
                (requests.iter_mut().skip(2)).for_each(|it| it.is_unfinished = true);
                Thread {
                    whole_habits: None,
                    identity,
                    pid,
                    process_id: object_id % 2 + 1,
                    tid: 7,
                    is_start,
                    serves: ends,
                    started_at: START,
                    stopped_at,
                    samples,
                    markers,
                    requests,
                    traced: vec![Traced {
                        start: START,
                        end: START + 500_000_000,
                        ids: SpanIds {
                            trace: u128::MAX - u128::from(object_id),
                            span: object_id,
                        },
                    }],
                    spans,
                    allocations,
                    scale,
                    sites,
                }
            },
        )
}

pub fn profile(mode: impl Strategy<Value = Mode>) -> impl Strategy<Value = Profile> {
    (
        mode,
        stacks(),
        select(vec![10_000, 500_000, 333_000]),
        0..9u64,
    )
        .prop_flat_map(|(mode, table, interval, late)| {
            vec(thread(mode, table.stacks.len() as u32), 1..4).prop_map(move |threads| {
                let roots = Roots {
                    app: Some("/app".into()),
                    gems: vec!["/gems".into()],
                    ..Roots::default()
                };
                let (started_at, stopped_at, unix_started_at) =
                    (START, START + 1_000_000_000, (1 << 60) + late * 400_000_000);
                let meta = Meta {
                    mode,
                    interval,
                    period: interval,
                    pid: 1,
                    started_at,
                    stopped_at,
                    unix_started_at,
                    roots,
                    ..Meta::default()
                };
                let mut counts = Counts {
                    collected: 5,
                    ..Counts::default()
                };
                counts.drop(DropReason::Late, late);
                let mut labels = LabelSets::default();
                labels.id(vec![("state".into(), format!("{late}"))]);
                Profile {
                    meta,
                    counts,
                    stacks: table.clone(),
                    threads,
                    labels: labels.into(),
                    whole: None,
                }
            })
        })
}

fn request(span: &Span) -> Request {
    let number = span.start % 7;
    Request {
        name: format!("GET /\u{1b}{}", number % 2).into(),
        id: (number > 2).then(|| span.start.to_string()),
        labels: span.labels,
        start: span.start,
        end: span.end,
        queued: number.checked_sub(1),
        status: (number > 3).then_some(200),
        exception: (number == 1).then(|| "IOError".into()),
        split: Split([span.length(), 1, 2, 3, 4, 5]),
        waits: WaitTimes([number, 0, 1, 2, 3, 4, 5, 6]),
        queries: number.checked_sub(2),
        allocations: number,
        left_out: number * number,
        action: (number > 3).then(|| "IssuesController#index".into()),
        format: (number > 4).then(|| "pdf".into()),
        trace_id: (number == 2).then(|| format!("{:032x}", span.start)),
        backlog: (number > 3).then_some(number as u32),
        all_busy: number,
        is_unfinished: false,
    }
}

pub fn any_mode() -> impl Strategy<Value = Mode> {
    select(vec![
        Mode::Wall,
        Mode::Cpu,
        Mode::Custom,
        Mode::Retained,
        Mode::Heap,
    ])
}
