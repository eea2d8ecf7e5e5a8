//! The program's own labels for what a thread is doing.

use crate::rows::Rows;
use serde::{Deserialize, Serialize};
use std::ops::Index;

/// Names and values, in order of name.
pub type LabelSet = Vec<(String, String)>;

/// An index into [`LabelSets`]. The default is the empty set.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LabelsId(pub u16);

/// The distinct sets. Past [`Self::MOST`], each new one is replaced by `(labels)=too many`.
#[derive(Clone, Debug)]
pub struct LabelSets(Rows<LabelSet>);

impl Default for LabelSets {
    fn default() -> Self {
        Self(Rows::starting_with(Vec::new()))
    }
}

impl LabelSets {
    pub const MOST: usize = 10_000;

    pub fn id(&mut self, set: LabelSet) -> LabelsId {
        let mut set = Self::normal(set);
        if self.0.len() > Self::MOST && !self.0.has(&set) {
            set = Self::overflow();
        }
        LabelsId(self.0.index(set) as u16)
    }

    pub(crate) fn normal(mut set: LabelSet) -> LabelSet {
        set.sort();
        set.dedup_by(|a, b| a.0 == b.0);
        set
    }

    pub(crate) fn overflow() -> LabelSet {
        vec![("(labels)".into(), "too many".into())]
    }

    /// What to tell the reader, if sets were lost.
    pub fn caveat(&self) -> Option<String> {
        let caveat = || {
            format!(
                "there were over {} sets of labels, and the later ones aren't told apart",
                Self::MOST
            )
        };
        self.0.has(&Self::overflow()).then(caveat)
    }

    pub fn all(&self) -> &[LabelSet] {
        &self.0
    }

    /// Whether the first set has all the labels of the second.
    pub fn includes(&self, id: LabelsId, part: LabelsId) -> bool {
        id == part || self[part].iter().all(|label| self[id].contains(label))
    }

    /// Whether the set may be a request's or a job's. Each has one of these labels until it ends.
    pub fn is_of_request(&self, id: LabelsId) -> bool {
        let is_its = |name: &str| matches!(name, "route" | "job" | "request" | "(labels)");
        self[id].iter().any(|(name, _)| is_its(name)) || self.is_of_suite(id)
    }

    /// Whether the set is a test's or a hook's, and not that of a request which the test made.
    pub fn is_of_suite(&self, id: LabelsId) -> bool {
        self.value(id, "suite").is_some() && self.request_name(id).is_none()
    }

    pub fn value(&self, id: LabelsId, name: &str) -> Option<&str> {
        self[id].iter().find(|it| it.0 == name).map(|it| &*it.1)
    }

    /// The route, or the name of the job or the request, that the set is from.
    pub fn request_name(&self, id: LabelsId) -> Option<&str> {
        let is_name = |name: &str| matches!(name, "route" | "job" | "request");
        self[id].iter().find(|it| is_name(&it.0)).map(|it| &*it.1)
    }

    /// `name=value, name=value`.
    pub fn describe(&self, id: LabelsId) -> String {
        Vec::from_iter(
            self[id]
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        )
        .join(", ")
    }
}

impl Index<LabelsId> for LabelSets {
    type Output = LabelSet;

    fn index(&self, id: LabelsId) -> &LabelSet {
        &self.0[usize::from(id.0)]
    }
}
