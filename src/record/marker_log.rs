//! The markers that the program and its hooks have added to a collector.
//!
//! An application makes the same few notifications over and over, so those share their payload. A
//! statement loses its values only when it is read, off the path of the request that made it. A long
//! statement loses them at once, since it would take too much memory until then.

pub use super::sql::{Dialect, LONGEST_STATEMENT};

use super::sql;
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{Datum, Detail, Marker, UserMarker};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

const MOST_KNOWN: usize = 1024;

pub struct Payload {
    given: Arc<UserMarker>,
    /// The dialect of the field `sql`, while that still has its values.
    dialect: Option<Dialect>,
    scrubbed: Mutex<Option<Arc<UserMarker>>>,
}

impl Payload {
    pub fn new(marker: UserMarker, dialect: Option<Dialect>) -> Arc<Self> {
        let sql = marker.data.get("sql").and_then(Datum::as_str);
        let is_long = sql.is_some_and(|sql| sql.len() > LONGEST_STATEMENT);
        let mut payload = Self {
            given: marker.into(),
            dialect,
            scrubbed: Mutex::default(),
        };
        if is_long {
            (payload.given, payload.dialect) = (payload.marker(), None);
        }
        Arc::new(payload)
    }

    /// Only the first call is slow.
    pub fn marker(&self) -> Arc<UserMarker> {
        let Some(dialect) = self.dialect else {
            return self.given.clone();
        };
        let field = |(key, value): &(Datum, Datum)| match key.as_str().zip(value.as_str()) {
            Some(("sql", text)) => (key.clone(), sql::without_values(text, dialect).into()),
            _ => (key.clone(), value.checked_clone()),
        };
        // Never waits for the lock: its owner may be a thread that a fork left behind.
        if let Ok(Some(done)) = self.scrubbed.try_lock().as_deref() {
            return done.clone();
        }
        let done = Arc::new(UserMarker {
            name: self.given.name.clone(),
            phase: self.given.phase,
            data: Datum::Map(self.given.data.entries().iter().map(field).collect()),
        });
        if let Ok(mut place) = self.scrubbed.try_lock() {
            *place = Some(done.clone());
        }
        done
    }
}

#[derive(Clone)]
pub struct Entry {
    /// The object id of the marker's thread.
    pub thread: u64,
    pub start: Nanos,
    pub end: Option<Nanos>,
    pub cause: Option<StackId>,
    pub payload: Arc<Payload>,
}

impl Entry {
    pub fn to_marker(&self) -> (u64, Marker) {
        let marker = Marker {
            start: self.start,
            end: self.end,
            cause: self.cause,
            detail: Detail::User(self.payload.marker()),
        };
        (self.thread, marker)
    }
}

#[derive(Default)]
pub struct MarkerLog {
    pub entries: Vec<Entry>,
    /// The statements that have yet to lose their values.
    pub unscrubbed: Vec<Arc<Payload>>,
    known: FxHashMap<Vec<u8>, Arc<Payload>>,
}

impl MarkerLog {
    pub fn known(&self, key: &[u8]) -> Option<Arc<Payload>> {
        self.known.get(key).cloned()
    }

    /// Remembers a new payload. No other payload may have the same key.
    pub fn learn(&mut self, key: Option<Vec<u8>>, payload: &Arc<Payload>) {
        if payload.dialect.is_some() {
            memory::push(&mut self.unscrubbed, payload.clone());
        }
        if self.known.len() >= MOST_KNOWN {
            self.known.clear();
        }
        self.known.make_room(1);
        self.known.extend(key.map(|key| (key, payload.clone())));
    }
}
