//! A request, as a file has it.

use crate::Nanos;
use crate::profile::{LabelsId, Request, Split, WaitTimes};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};
use std::sync::Arc;

/// Declares a struct that is written as an array of its fields. Serde reads that form by itself.
macro_rules! array_struct {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $vis:vis $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Deserialize)]
        pub struct $name { $($(#[$about])* $vis $field: $type,)* }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut array = serializer.serialize_seq(None)?;
                $(array.serialize_element(&self.$field)?;)*
                array.end()
            }
        }
    };
}

array_struct! {
    /// The order of the fields is the file's. A released reader refuses a longer row, so any new
    /// field is one of the [`DetailRow`]'s.
    RequestRow {
        /// An index among the thread's strings.
        pub name: u32,
        id: Option<String>,
        pub labels: LabelsId,
        /// Nanoseconds from the profile's start.
        end: i64,
        length: Nanos,
        queued: Option<Nanos>,
        split: Split,
        status: Option<u16>,
        exception: Option<String>,
        queries: Option<u64>,
        allocations: u64,
        left_out: u64,
        #[serde(default)]
        waits: WaitTimes,
    }
}

/// What a request has beside its row. A reader ignores the keys that it doesn't know.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DetailRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backlog: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    all_busy: Option<Nanos>,
}

impl DetailRow {
    pub fn new(request: &Request) -> Self {
        Self {
            action: request.action.clone(),
            format: request.format.clone(),
            trace_id: request.trace_id.clone(),
            backlog: request.backlog,
            all_busy: Some(request.all_busy).filter(|&it| it > 0),
        }
    }

    pub fn add_to(self, request: &mut Request) {
        (request.action, request.format) = (self.action, self.format);
        (request.trace_id, request.backlog) = (self.trace_id, self.backlog);
        request.all_busy = self.all_busy.unwrap_or(0);
    }
}

impl RequestRow {
    pub fn new(request: &Request, name: u32, origin: Nanos) -> Self {
        Self {
            name,
            id: request.id.clone(),
            labels: request.labels,
            end: request.end.wrapping_sub(origin) as i64,
            length: request.length(),
            queued: request.queued,
            split: request.split,
            status: request.status,
            exception: request.exception.clone(),
            queries: request.queries,
            allocations: request.allocations,
            left_out: request.left_out,
            waits: request.waits,
        }
    }

    pub fn into_request(self, name: Arc<str>, labels: LabelsId, origin: Nanos) -> Request {
        let end = origin.saturating_add_signed(self.end).max(self.length);
        Request {
            name,
            id: self.id,
            labels,
            start: end - self.length,
            end,
            queued: self.queued,
            status: self.status,
            exception: self.exception,
            split: self.split,
            queries: self.queries,
            allocations: self.allocations,
            left_out: self.left_out,
            waits: self.waits,
            ..Request::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_an_array_in_the_released_order() {
        let text = r#"[1,"a1",2,90,40,3,[9,8,7,6,5,5],503,"IOError",4,11,12,[5,0,0,0,0,0,0,0]]"#;
        let row: RequestRow = serde_json::from_str(text).unwrap();
        let (name, labels) = (row.name, row.labels);
        let it = row.into_request("job".into(), labels, 1000);
        assert_eq!((name, labels.0, it.start, it.end), (1, 2, 1050, 1090));
        assert_eq!((it.queued, it.queries), (Some(3), Some(4)));
        assert_eq!((it.allocations, it.left_out), (11, 12));
        let written = serde_json::to_string(&RequestRow::new(&it, name, 1000));
        assert_eq!(written.unwrap(), text);
    }
}
