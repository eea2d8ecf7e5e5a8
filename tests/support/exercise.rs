//! What must hold for any file. The property tests and the fuzzer share it.

use vernier_rs_core::analysis::Grouping;
use vernier_rs_core::format::{self, Format, html};
use vernier_rs_core::profile::Mode;
use vernier_rs_core::profile::{Annotations, Profile, merge};
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::view::{self, View};
use vernier_rs_core::report::{diff, json};

pub const LIMIT: u64 = 1 << 24;

pub fn written(profile: &Profile, annotations: &Annotations, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    format::write(profile, annotations, format, false, &mut bytes).unwrap();
    bytes
}

pub fn read_and_use(bytes: &[u8]) {
    let (profile, annotations) = match format::read(bytes, LIMIT) {
        Ok(read) => read,
        Err(error) => return assert!((8..500).contains(&error.to_string().len()), "{error}"),
    };
    for format in [
        Format::Cpuprofile,
        Format::Markdown,
        Format::Pprof,
        Format::Collapsed,
        Format::Html,
    ] {
        written(&profile, &annotations, format);
    }
    let (again, _) =
        format::read(&written(&profile, &annotations, Format::Firefox), u64::MAX).unwrap();
    assert!(
        again
            .samples()
            .map(|sample| sample.weight)
            .eq(profile.samples().map(|sample| sample.weight))
    );

    let tables = [Grouping::Class, Grouping::Label, Grouping::Gem].map(View::Table);
    let others = [
        View::Overview,
        View::Requests,
        View::Tree,
        View::Inverted,
        View::Source,
    ];
    for view in others.into_iter().chain(tables) {
        let options = view::Options {
            view,
            ..view::Options::default()
        };
        let Ok(report) = view::report(&profile, &annotations, &options) else {
            assert!(profile.meta.mode == Mode::Heap && tables.contains(&view));
            continue;
        };
        let text = Terminal {
            width: Some(bytes.len() % 100 + 1),
            colour: false,
        }
        .render(&report);
        assert!(!(text + &json::render(&report)).contains(|c: char| c.is_control() && c != '\n'));
    }

    let merged = merge(&[&profile, &again]).unwrap_or(again);
    let options = diff::Options {
        normalize: true,
        fail_above: Some(1.0),
        ..diff::Options::default()
    };
    let [mut before, mut after] = [options.fold(), options.fold()];
    let runs = [[before.finish(&profile)], [after.finish(&merged)]];
    html::write_diff(
        [&runs[0], &runs[1]],
        &Default::default(),
        &options,
        &mut Vec::new(),
    )
    .unwrap();
}
