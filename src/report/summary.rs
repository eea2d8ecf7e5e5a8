//! The facts at the top of a report.

use super::activity::{ACTIVITIES, by_activity};
use super::cell::counted;
use super::{Cell, Fact};
use crate::analysis::{Digest, Selection, Unit, Wait, throttling};
use crate::os::local_time;
use crate::profile::{Annotations, DropReason, MemoryAccount, Meta, Mode, Profile};
use serde_json::{Map, Value, json};

/// A smaller share of the time with the GVL, or of the profile's length, isn't worth a remark.
const NOTABLE_CPU_WAIT: f64 = 0.1;

/// Fewer late ticks than this share don't change what a report says.
const NOTABLE_LATE: f64 = 0.1;

/// With fewer bursts, a place that has a tenth of the objects may be off by half.
pub const ENOUGH_BURSTS: usize = 150;

/// `all` has the samples in every state.
pub fn facts(digest: &Digest, all: &Selection, annotations: &Annotations) -> Vec<Fact> {
    let (profile, meta) = (all.profile, &all.profile.meta);
    let has_interval = meta.mode.is_timed() && !meta.has_caveat(Meta::NO_INTERVAL);
    let mode = match has_interval {
        true => format!(
            "{}, sampled every {}",
            meta.mode.subject(),
            Cell::seconds(meta.period)
        ),
        false => meta.mode.subject().to_owned(),
    };
    let mut facts = vec![Fact::new("mode", json!(meta.mode), "Mode", mode)];
    if has_interval {
        facts.push(Fact::new(
            "interval",
            Cell::seconds(meta.period).to_json(),
            "",
            "",
        ));
    }
    if meta.unix_started_at > 0 {
        let text = local_time::format(meta.unix_started_at, c"%F %T %Z");
        facts.push(Fact::new(
            "started_at",
            Cell::seconds(meta.unix_started_at).to_json(),
            "Began",
            text,
        ));
    }
    if meta.duration() > 0 && (meta.mode.is_timed() || !meta.lacks_times) {
        let duration = Cell::seconds(meta.duration());
        facts.push(Fact::new(
            "duration",
            duration.to_json(),
            "Duration",
            duration.to_string(),
        ));
    }
    facts.extend(ruby(meta));
    facts.extend(threads(profile));
    facts.extend(super::account::facts(all));
    facts.push(if all.is_of_objects() {
        objects(all)
    } else {
        states(all)
    });
    facts.extend(cpu(all));
    facts.extend(
        counts(profile)
            .into_iter()
            .filter(|_| meta.mode != Mode::Heap),
    );

    let entries = annotations.metadata.entries().iter();
    let metadata: Vec<_> = entries
        .map(|(key, value)| format!("{}={}", key.to_text(), value.to_text()))
        .collect();
    facts.push(Fact::new(
        "metadata",
        json!(annotations.metadata),
        "Metadata",
        metadata.join(", "),
    ));
    let of_account = meta.memory.and_then(MemoryAccount::note).map(String::from);
    let notes = meta.caveats.iter().cloned().chain(of_account);
    let notes = Vec::from_iter(notes.chain(too_few_bursts(digest)));
    facts.push(Fact::new("notes", notes.clone(), "Note", notes.join("; ")));
    facts
}

pub fn ruby(meta: &Meta) -> Option<Fact> {
    let (version, vm) = (&*meta.roots.ruby_version, meta.vm.as_ref()?);
    let settings = vm.gc_settings.iter().map(String::as_str);
    let text = Vec::from_iter([version, vm.yjit.description()].into_iter().chain(settings));
    let value = json!({
        "version": version,
        "yjit": vm.yjit,
        "compile_seconds": Cell::seconds(vm.compile_time).to_json(),
        "allocations": vm.allocations,
        "gc_settings": vm.gc_settings,
    });
    Some(Fact::new("ruby", value, "Ruby", text.join(", ")))
}

fn too_few_bursts(digest: &Digest) -> Option<String> {
    (digest.profile.meta.has_bursts && digest.sums.bursts < ENOUGH_BURSTS).then(|| {
        let count = counted(digest.sums.bursts as u64, "burst", "bursts");
        format!("the objects are from {count}, too few to trust their figures")
    })
}

/// Says that the thread lacked a CPU, if that matters, since methods' times include it.
fn cpu(all: &Selection) -> Option<Fact> {
    let holds = || all.items.iter().filter(|item| item.state.holds_gvl());
    let waited: f64 = holds().map(|item| item.cpu_wait).sum();
    let share = waited / holds().map(|item| item.tally.amount).sum::<f64>();
    let is_notable = share >= NOTABLE_CPU_WAIT
        && waited >= NOTABLE_CPU_WAIT * all.profile.meta.duration() as f64 / 1e9;
    let throttled = throttling(all.profile);
    let cause = match throttled {
        Some((seconds, quota)) => format!(
            "the cgroup has a quota of {quota} CPUs, and was throttled for {} over all CPUs",
            Cell::Amount(seconds, Unit::Seconds)
        ),
        None => "the machine was busy, or C code blocked with the GVL".into(),
    };
    let text = match is_notable {
        true => format!(
            "{:.0}% of the methods' time had no CPU: {cause}",
            100.0 * share
        ),
        false if throttled.is_some() => cause,
        false => return None,
    };
    let value = throttled.map(|(seconds, quota)| json!({ "seconds": seconds, "quota": quota }));
    Some(Fact::new("throttled", value, "CPU", text))
}

/// Suspended fibers' waits are beside the threads' time, and not a part of it.
pub fn fibers(waits: &[Wait]) -> Option<Fact> {
    let seconds: f64 = waits.iter().map(|wait| wait.in_fibers).sum();
    let cell = Cell::Amount(seconds, Unit::Seconds);
    let text = format!("{cell} blocked, beside their threads' time");
    (seconds > 0.0).then(|| Fact::new("fiber_waits", cell.to_json(), "Fibers", text))
}

fn threads(profile: &Profile) -> [Fact; 2] {
    let (threads, processes) = (profile.threads.len(), profile.process_count());
    let text = match (profile.meta.mode, processes) {
        (mode, 1) if mode.is_of_memory() => String::new(),
        (_, 1) => threads.to_string(),
        _ => format!("{threads}, in {processes} processes"),
    };
    [
        Fact::new("threads", threads, "Threads", text),
        Fact::new("processes", processes, "", ""),
    ]
}

fn states(all: &Selection) -> Fact {
    if all.unit == Unit::Samples {
        return Fact::new(
            "total",
            Cell::Amount(all.total().amount, all.unit).to_json(),
            "",
            "",
        );
    }
    let (mut parts, mut value) = (Vec::new(), Map::new());
    for ((_, key, _, phrase), amount) in ACTIVITIES.into_iter().zip(by_activity(&all.items)) {
        let cell = Cell::Amount(amount, all.unit);
        parts.extend((amount > 0.0).then(|| format!("{cell} {phrase}")));
        value.insert(key.into(), cell.to_json());
    }
    Fact::new("time", Value::Object(value), "Time", parts.join(", "))
}

pub fn objects(objects: &Selection) -> Fact {
    let total = objects.total();
    let (bytes, count) = (
        Cell::Amount(total.amount, Unit::Bytes),
        total.objects.round() as u64,
    );
    let mode = objects.profile.meta.mode;
    let mut text = match mode {
        Mode::Malloc => counted(count, "block", "blocks"),
        _ => counted(count, "object", "objects"),
    };
    if objects.unit == Unit::Bytes {
        text = format!("{bytes} in {text}");
    }
    text.extend(estimation(objects).iter().map(|how| format!(", {how}")));
    let bytes = (objects.unit == Unit::Bytes).then(|| bytes.to_json());
    let mut value = json!({ "bytes": bytes, "objects": count });
    if has_margin(&objects.profile.meta) {
        text += &format!(" (±{:.0}%)", 100.0 * total.margin());
        value["margin"] = Cell::Share(total.margin()).to_json();
    }
    match mode {
        Mode::Retained | Mode::Heap => Fact::new("retained", value, "Retained", text),
        Mode::Malloc => Fact::new("live", value, "Live", text),
        _ => Fact::new("allocated", value, "Allocated", text),
    }
}

pub fn has_margin(meta: &Meta) -> bool {
    meta.has_bursts || meta.mode == Mode::Malloc
}

/// How the objects' figures were estimated. Empty if they were counted.
pub fn estimation(objects: &Selection) -> Vec<String> {
    let (Profile { meta, threads, .. }, total) = (objects.profile, objects.total());
    let scale = threads.iter().map(|it| it.scale).fold(1.0, f64::max);
    // At a paced rate, each sample has a weight of its own.
    let mean = scale.max((total.objects / total.sampled).floor());
    let rate =
        (scale > 1.0).then(|| format!("estimated from 1 in {}", (mean * 10.0).round() / 10.0));
    let how = match meta.mode {
        Mode::Malloc => Some("estimated"),
        _ => meta.has_bursts.then_some("in bursts"),
    };
    Vec::from_iter(rate.into_iter().chain(how.map(String::from)))
}

fn counts(profile: &Profile) -> [Fact; 2] {
    let counts = &profile.counts;
    let count = |count: u64| Cell::count(count as f64);
    let mut text = format!("{} collected", count(counts.collected));
    // Another tool's file, which has no `vm`, may have a caveat in place of a count.
    let is_complete = profile.meta.caveats.is_empty() || profile.meta.vm.is_some();
    if counts.dropped.is_empty() && !profile.meta.lacks_times && is_complete {
        text += ", none dropped";
    }
    let all = counts
        .dropped
        .values()
        .map(|&ticks| ticks as f64)
        .sum::<f64>()
        + counts.collected as f64;
    for (&reason, &ticks) in &counts.dropped {
        match (reason, ticks as f64 / all) {
            (DropReason::Late, ..NOTABLE_LATE) => {}
            (DropReason::Late, share) => {
                text += &format!(
                    ", {:.0}% late (their time went to the next stack, which blurs short methods)",
                    100.0 * share
                );
            }
            _ => text += &format!(", {} dropped ({})", count(ticks), reason.name()),
        }
    }
    if counts.collected == 0 && profile.meta.lacks_times {
        // Another tool's file has no count of samples.
        text.clear();
    }
    [
        Fact::new("collected_samples", counts.collected, "Samples", text),
        Fact::new("dropped_samples", json!(counts.dropped_by_name()), "", ""),
    ]
}
