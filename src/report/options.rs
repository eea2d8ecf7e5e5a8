//! What a report is asked to show.

use super::table::Limits;
use crate::analysis::{Depth, Digest, Filter, Fold, Grouping, Loads, Scope, Selection};
use crate::profile::Mode;
use serde::Deserialize;

const DEFAULT_ROWS: usize = 20;
/// The page is given a row more than this, so that it can tell when some were left out.
pub const PAGE_ROWS: usize = 100;
const DEFAULT_LEAST_SHARE: f64 = 0.001;

/// The most rows in a table other than a view's main one.
pub const SIDE_TABLE_ROWS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Overview,
    Tree,
    Inverted,
    Source,
    Waits,
    Requests,
    Tests,
    /// `--by`, which is read from the grouping's name.
    #[serde(untagged)]
    Table(Grouping),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(flatten)]
    pub filter: Filter,
    #[serde(alias = "by")]
    pub view: View,
    /// The most rows in a table. Without it, very small rows are left out too.
    pub top: Option<usize>,
    /// The least percentage that a branch or a file must have.
    pub threshold: f64,
    /// Reports on the objects that a time profile sampled, and not on its time.
    pub allocations: bool,
    /// The report is for JSON, so nothing is folded or left out for being small.
    pub json: bool,
    /// The report is for the page, which has room for every table and its rows.
    #[serde(skip)]
    pub is_for_page: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            view: View::Overview,
            top: None,
            threshold: 1.0,
            allocations: false,
            json: false,
            is_for_page: false,
        }
    }
}

impl Options {
    pub fn limits(&self) -> Limits {
        let is_trimmed = self.top.is_none() && !self.json;
        Limits {
            rows: self.top.unwrap_or(if self.is_for_page {
                PAGE_ROWS + 1
            } else {
                DEFAULT_ROWS
            }),
            has_room: self.is_for_page,
            least_share: if is_trimmed { DEFAULT_LEAST_SHARE } else { 0.0 },
            is_verbatim: self.json,
        }
    }

    /// An empty fold that will sum what the view needs.
    pub fn fold(&self) -> Fold {
        let depth = match self.view {
            _ if self.allocations => Depth::Samples,
            _ if self.is_for_page => Depth::Requests,
            View::Requests => Depth::Requests,
            View::Overview | View::Waits | View::Tests => Depth::Causes,
            View::Table(_) if self.filter.state == Some(Scope::Gvl) => Depth::Causes,
            _ => Depth::Samples,
        };
        Fold::new(&self.filter, depth, self.limits().rows)
    }

    /// The samples in every state, or the objects, that the options ask for.
    pub fn select<'a>(&self, digest: &Digest<'a>) -> Result<Selection<'a>, String> {
        let profile = digest.profile;
        self.filter.check(profile)?;
        let needs_code = matches!(self.view, View::Table(by) if by != Grouping::Class);
        if profile.meta.mode == Mode::Heap && needs_code {
            return Err("a heap snapshot has no code, so --by can only be class".into());
        }
        // Only a pprof file's allocated bytes make plain samples that have objects.
        let is_of_allocations = profile.meta.mode == Mode::Custom && digest.has_objects();
        if !self.allocations && !is_of_allocations {
            return Ok(match self.view {
                View::Table(Grouping::Gem | Grouping::Require) => {
                    digest.with_loads(&Loads::new(profile))
                }
                _ => digest.samples.filter_map(Some),
            });
        }
        if !digest.has_objects() {
            return Err(
                "the profile has no allocations: record it with an allocation interval".into(),
            );
        }
        Ok(digest.objects())
    }
}
