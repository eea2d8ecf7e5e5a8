//! A few lines for a terminal: where the time went, and the hottest methods.

use crate::Nanos;
use crate::analysis::{self, MethodWeight};
use crate::profile::{Origin, Profile, State};
use std::io::{self, Write};

const HOT_ROWS: usize = 12;
const WAIT_ROWS: usize = 3;
const CLASS_ROWS: usize = 5;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let time = |weight: u64| duration(weight * profile.meta.interval);
    let threads = profile.threads.len();
    let [running, blocked, stalled, gc] = analysis::weight_by_state(profile);
    writeln!(
        out,
        "{} in {threads} thread{}: {} running, {} in GC, {} waiting for the GVL, {} blocked",
        duration(profile.meta.duration()),
        if threads == 1 { "" } else { "s" },
        time(running),
        time(gc),
        time(stalled),
        time(blocked),
    )?;
    write_counts(profile, out)?;

    let all = profile.threads.iter().flat_map(|thread| &thread.samples);
    let hot = analysis::top(&profile.stacks, all.filter(|sample| sample.state.holds_gvl()));
    write_table(profile, "hottest methods", hot.iter().take(HOT_ROWS), running + gc, out)?;

    // Other threads' waits are left out: a pool's idle workers would drown the rest.
    let own = || profile.threads.iter().filter(|thread| thread.is_start).flat_map(|thread| &thread.samples);
    let lifetime: u64 = own().map(|sample| sample.weight).sum();
    let waits = analysis::top(&profile.stacks, own().filter(|sample| sample.state == State::Blocked));
    let long_waits = waits.iter().take(WAIT_ROWS).filter(|wait| wait.own * 20 >= lifetime);
    write_table(profile, "longest waits of the starting thread", long_waits, lifetime, out)?;
    write_classes(profile, out)
}

fn write_classes(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    for (row, class) in analysis::by_class(profile).iter().take(CLASS_ROWS).enumerate() {
        if row == 0 {
            writeln!(out, "\n{:>12} {:>13}  most allocated classes (estimated)", "size", "objects")?;
        }
        writeln!(
            out,
            "{:>9.1} MB {:>13}  {}",
            class.bytes as f64 / 1e6,
            class.objects,
            printable(class.name)
        )?;
    }
    Ok(())
}

fn write_counts(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{} samples collected", profile.counts.collected)?;
    for (reason, count) in &profile.counts.dropped {
        write!(out, ", {count} dropped ({})", reason.name())?;
    }
    writeln!(out)
}

fn write_table<'a>(
    profile: &Profile,
    title: &str,
    methods: impl Iterator<Item = &'a MethodWeight<'a>>,
    whole: u64,
    out: &mut impl Write,
) -> io::Result<()> {
    for (row, method) in methods.filter(|method| method.own > 0).enumerate() {
        if row == 0 {
            writeln!(out, "\n{:>9} {:>6} {:>9}  {title}", "self", "", "total")?;
        }
        let place = match profile.meta.roots.locate(method.func.filename()) {
            (Origin::CFunction | Origin::Profiler, _) => String::new(),
            (_, file) if method.func.first_line > 0 => format!("  {file}:{}", method.func.first_line),
            (_, file) => format!("  {file}"),
        };
        writeln!(
            out,
            "{:>9} {:>5.1}% {:>9}  {}{}",
            duration(method.own * profile.meta.interval),
            100.0 * method.own as f64 / whole as f64,
            duration(method.total * profile.meta.interval),
            printable(&method.func.name),
            printable(&place),
        )?;
    }
    Ok(())
}

fn duration(time: Nanos) -> String {
    match time as f64 / 1e6 {
        0.0 => "0 ms".to_owned(),
        ms @ ..10.0 => format!("{ms:.1} ms"),
        ms @ ..999.5 => format!("{ms:.0} ms"),
        ms => format!("{:.2} s", ms / 1000.0),
    }
}

/// Spells out the characters that a terminal would act on.
fn printable(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
