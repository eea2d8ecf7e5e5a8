//! Chooses which of a file's sample types to read, and works out what it is of.

use crate::format::import::nanoseconds_in;
use crate::format::reading::ReadError;
use crate::profile::Mode;
use std::sync::Arc;

/// A message lists no more types than this, nor more of a name.
const MOST_LISTED: usize = 8;
const LONGEST_NAME: usize = 30;

pub struct SampleType {
    pub name: Arc<str>,
    pub unit: Arc<str>,
    pub has_data: bool,
}

/// What the values in a sample mean.
pub struct Columns {
    pub mode: Mode,
    pub weight: usize,
    /// Nanoseconds for each of `weight`'s units, or one.
    pub factor: u64,
    pub objects: Option<usize>,
    pub bytes: Option<usize>,
    /// The one that counts samples, of which a record may sum many.
    pub count: Option<usize>,
}

/// The wanted type, or else the default, or if that is empty the best one that isn't.
pub fn choose(
    types: &[SampleType],
    default: &str,
    wanted: Option<&str>,
) -> Result<Columns, ReadError> {
    let find = |name: &str| types.iter().position(|it| &*it.name == name);
    let chosen = match wanted {
        Some(name) => find(name)
            .ok_or_else(|| ReadError::NoSampleType(format!("it has {}", listed(types.iter()))))?,
        None => {
            let default = find(default).unwrap_or(types.len() - 1);
            let rank = |&at: &usize| {
                let SampleType { unit, has_data, .. } = &types[at];
                (
                    *has_data,
                    at == default,
                    nanoseconds_in(unit).is_some(),
                    &**unit == "bytes",
                )
            };
            (0..types.len()).max_by_key(rank).unwrap_or(default)
        }
    };
    let of_objects = types[chosen].name.strip_suffix("_objects");
    let weight = of_objects
        .and_then(|kind| find(&format!("{kind}_space")))
        .unwrap_or(chosen);
    let SampleType { name, unit, .. } = &types[weight];
    let plain = Columns {
        mode: Mode::Custom,
        weight,
        factor: 1,
        objects: None,
        bytes: None,
        count: None,
    };
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    Ok(match nanoseconds_in(unit) {
        Some(factor) => Columns {
            mode: if has(&["cpu"]) { Mode::Cpu } else { Mode::Wall },
            factor,
            objects: find("alloc_objects"),
            bytes: find("alloc_space"),
            count: (["samples", "cpu-samples"].into_iter())
                .find_map(find)
                .filter(|&at| has(&["cpu", "wall"]) && &*types[at].unit == "count"),
            ..plain
        },
        None if &**unit == "bytes" && has(&["alloc", "inuse", "live", "retained", "heap"]) => {
            let counterparts = [
                name.replace("space", "objects"),
                name.replace("size", "samples"),
            ];
            Columns {
                mode: if has(&["alloc"]) {
                    Mode::Custom
                } else {
                    Mode::Retained
                },
                objects: counterparts
                    .iter()
                    .filter(|it| **it != **name)
                    .find_map(|it| find(it)),
                bytes: Some(weight),
                ..plain
            }
        }
        None => Columns {
            count: (&**unit == "count").then_some(weight),
            ..plain
        },
    })
}

impl Columns {
    /// Says what was read, if its name is unusual, and what else could have been.
    pub fn caveats(&self, types: &[SampleType]) -> impl Iterator<Item = String> + use<> {
        let SampleType { name, unit, .. } = &types[self.weight];
        let is_expected = ["wall", "cpu", "samples", "inuse_space"].contains(&&**name);
        let read = [Some(self.weight), self.objects, self.bytes, self.count];
        let others = (0..)
            .zip(types)
            .filter(|(at, it)| it.has_data && !read.contains(&Some(*at)));
        let others = listed(others.map(|(_, it)| it));
        [
            (!is_expected).then(|| format!("the figures are the file's {name:?}, in {unit}")),
            (!others.is_empty()).then(|| format!("--sample-type can also read {others}")),
        ]
        .into_iter()
        .flatten()
    }
}

fn listed<'a>(types: impl Iterator<Item = &'a SampleType>) -> String {
    let name = |it: &SampleType| String::from_iter(it.name.escape_default().take(LONGEST_NAME));
    let mut names = Vec::from_iter(types.take(MOST_LISTED + 1).map(name));
    if let Some(extra) = names.get_mut(MOST_LISTED) {
        *extra = "and more".into();
    }
    names.join(", ")
}
