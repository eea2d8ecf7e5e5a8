//! The listening processes, each under its parent.

use super::{Answer, age, rss};
use crate::remote::Process;
use crate::report::terminal::{BOLD, DIM, Terminal, keep_start, push_line};
use crate::report::{json, printable};
use crate::sort;
use serde_json::json;

/// Each process with its depth in the tree, parents first.
fn in_order(answers: &[Answer]) -> Vec<(usize, &Process)> {
    let mut left = Vec::from_iter(answers.iter().map(|answer| &answer.process));
    sort::by_key(&mut left, |process| process.pid);
    let (mut ordered, mut pending) = (Vec::new(), Vec::new());
    while !left.is_empty() {
        let is_root = |child: &&Process| left.iter().all(|other| other.pid != child.parent);
        pending.push((0, left.remove(left.iter().position(is_root).unwrap_or(0))));
        while let Some((depth, process)) = pending.pop() {
            ordered.push((depth, process));
            let children = Vec::from_iter(left.extract_if(.., |it| it.parent == process.pid));
            pending.extend(children.into_iter().rev().map(|child| (depth + 1, child)));
        }
    }
    ordered
}

pub fn render(answers: &[Answer], terminal: Terminal) -> String {
    let columns = |[pid, rss, pss, private, up, ruby]: [&str; 6]| {
        format!("{pid:>7} {rss:>9} {pss:>9} {private:>9} {up:>7}  {ruby:<7}")
    };
    let size = |bytes: Option<u64>| bytes.map_or(String::new(), |it| rss(it).to_string());
    let heading = columns(["PID", "RSS", "PSS", "private", "up", "Ruby"]);
    let room = terminal.room(heading.len() + 1);
    let mut out = String::new();
    push_line(&mut out, &terminal.paint(&(heading + " title"), BOLD));
    for (depth, process) in in_order(answers) {
        let figures = columns([
            &process.pid.to_string(),
            &size(process.rss),
            &size(process.sharing.map(|it| it.pss)),
            &size(process.sharing.map(|it| it.private)),
            &process.uptime.map_or(String::new(), age),
            &printable(&process.roots.ruby_version),
        ]);
        let guide = match depth {
            0 => String::new(),
            _ => "   ".repeat(depth - 1) + "└─ ",
        };
        let title = keep_start(&printable(&process.title), room.saturating_sub(3 * depth));
        let guide = terminal.paint(&guide, DIM);
        push_line(&mut out, &format!("{figures} {guide}{title}"));
    }
    let each = answers.iter().map(|answer| answer.process.sharing);
    if let Some(all) = each.reduce(|a, b| Some(a?.plus(b?))).flatten()
        && answers.len() > 1
    {
        let [pss, private] = [all.pss, all.private].map(|it| size(Some(it)));
        push_line(&mut out, &columns(["in all", "", &pss, &private, "", ""]));
    }
    out
}

pub(super) fn to_json(process: &Process) -> serde_json::Value {
    json!({
        "pid": process.pid,
        "parent": process.parent,
        "title": process.title,
        "ruby": process.roots.ruby_version,
        "rss": process.rss,
        "uptime": process.uptime,
    })
}

pub fn render_json(answers: &[Answer]) -> String {
    let rows = in_order(answers).into_iter().map(|(_, process)| {
        let mut row = to_json(process);
        row["sharing"] = json!(process.sharing);
        row
    });
    json::text(&json!({ "processes": Vec::from_iter(rows) }))
}
