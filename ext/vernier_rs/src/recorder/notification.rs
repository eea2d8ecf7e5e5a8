//! Makes a marker of an Active Support notification or a Sequel query, on the path of the request
//! that made it.

use super::Recorder;
use crate::vm::gc::LastAnswer;
use crate::vm::thread::RubyThread;
use crate::vm::{stacks, text};
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::{LazyId, ReprValue};
use magnus::{Error, RArray, RHash, RString, Ruby, StaticSymbol, TryConvert, Value};
use vernier_rs_core::Nanos;
use vernier_rs_core::profile::{Datum, Phase, UserMarker};
use vernier_rs_core::record::marker_log::{Dialect, Entry, LONGEST_STATEMENT, Payload};

/// The native method and the subscriber's.
const OWN_FRAMES: usize = 2;
const MOST_FIELDS: usize = 8;

pub struct Notification {
    /// The Thread that gets the marker, in place of the caller.
    pub track: Option<Value>,
    pub name: Value,
    pub start: Nanos,
    pub end: Nanos,
    /// The Symbols of the payload's entries that are kept.
    pub fields: RArray,
    pub payload: Option<RHash>,
}

/// Caches what the last notification had to ask Ruby, since the next usually asks the same.
#[derive(Default)]
pub struct Answers {
    thread_id: LastAnswer<u64>,
    dialect: LastAnswer<Dialect>,
}

/// A payload's fields. They are on the machine stack, so the GC leaves them in place.
type Fields = [Option<(StaticSymbol, Value)>; MOST_FIELDS];

/// Copies a Ruby value. May run Ruby code.
type Copier = fn(&Ruby, Value) -> Result<Datum, Error>;

impl Recorder {
    /// Runs Ruby code.
    pub fn add_notification(
        &self,
        ruby: &Ruby,
        event: &Notification,
        copy: Copier,
    ) -> Result<(), Error> {
        let thread = RubyThread::current(ruby);
        if !self.takes_markers() || !self.includes(thread) {
            return Ok(());
        }
        let (fields, dialect) = (event.kept_fields()?, event.dialect(ruby, &self.answers)?);
        let key = key_of(event.name, &fields, dialect);
        let look_up = |key: &Vec<u8>| self.markers.borrow().as_ref()?.known(key);
        let payload = match key.as_ref().and_then(look_up) {
            Some(known) => known,
            None => {
                let payload = Payload::new(marker(ruby, event.name, &fields, copy)?, dialect);
                if let Some(log) = &mut *self.markers.borrow_mut() {
                    log.learn(key, &payload);
                }
                payload
            }
        };
        let track = event.track.map_or(thread.value(), AsRawValue::as_raw);
        let id = || {
            // SAFETY: the GVL is held, and an object's id is an object.
            let id = unsafe { Value::from_raw(protect(|| rb_sys::rb_obj_id(track))?) };
            u64::try_convert(id)
        };
        self.log_marker(Entry {
            thread: self.answers.thread_id.about(track, id)?,
            start: event.start,
            end: Some(event.end),
            cause: dialect.map(|_| stacks::intern_current(ruby, &self.table.stacks(), OWN_FRAMES)),
            payload,
        });
        Ok(())
    }
}

impl Notification {
    fn kept_fields(&self) -> Result<Fields, Error> {
        let mut fields = Fields::default();
        for (index, place) in fields.iter_mut().enumerate().take(self.fields.len()) {
            let name: StaticSymbol = self.fields.entry(index as isize)?;
            let value = self.payload.and_then(|payload| payload.get(name));
            *place = value
                .filter(|value| !value.is_nil())
                .map(|value| (name, value));
        }
        Ok(fields)
    }

    /// None unless the notification is a query.
    fn dialect(&self, ruby: &Ruby, answers: &Answers) -> Result<Option<Dialect>, Error> {
        static SQL: LazyId = LazyId::new("sql");
        static CONNECTION: LazyId = LazyId::new("connection");
        let first: Option<StaticSymbol> = self.fields.entry(0)?;
        if first.is_none_or(|name| name != *SQL) {
            return Ok(None);
        }
        let symbol = StaticSymbol::from(LazyId::get_inner_with(&CONNECTION, ruby));
        let connection = self.payload.and_then(|payload| payload.get(symbol));
        let dialect = connection.map(|it| answers.dialect.about(it.as_raw(), || dialect_of(it)));
        Ok(Some(dialect.transpose()?.unwrap_or_default()))
    }
}

fn dialect_of(connection: Value) -> Result<Dialect, Error> {
    let adapter: Option<String> = connection.check_funcall("adapter_name", ()).transpose()?;
    Ok(Dialect::of_adapter(&adapter.unwrap_or_default()))
}

/// A key that only equal payloads share. None if a value is neither a String nor an immediate.
fn key_of(name: Value, fields: &Fields, dialect: Option<Dialect>) -> Option<Vec<u8>> {
    let mut key = Vec::with_capacity(512);
    key.push(dialect.unwrap_or_default() as u8);
    let values = fields.iter().map(|field| field.map(|(_, value)| value));
    for value in [Some(name)].into_iter().chain(values) {
        match value.map(|value| (value.as_raw(), RString::from_value(value))) {
            None => key.push(0),
            // SAFETY: no Ruby code runs while the bytes are read.
            Some((_, Some(string))) => unsafe {
                let bytes = Some(string.as_slice()).filter(|it| it.len() <= LONGEST_STATEMENT)?;
                key.extend([1, rb_sys::rb_enc_get_index(string.as_raw()) as u8]);
                key.extend(bytes.len().to_ne_bytes());
                key.extend_from_slice(bytes);
            },
            Some((word, None)) if rb_sys::SPECIAL_CONST_P(word) => {
                key.push(2);
                key.extend(word.to_ne_bytes());
            }
            Some(_) => return None,
        }
    }
    Some(key)
}

fn marker(ruby: &Ruby, name: Value, fields: &Fields, copy: Copier) -> Result<UserMarker, Error> {
    let kind = copy(ruby, name)?;
    let (name, mut data) = (kind.to_text().to_string(), vec![("type", kind)]);
    for &(field, value) in fields.iter().flatten() {
        data.push(match field.name()? {
            "sql" => ("sql", text::to_text(ruby, value.to_r_string()?)?.into()),
            field => (field, copy(ruby, value)?),
        });
    }
    Ok(UserMarker {
        name,
        phase: Phase::Interval,
        data: Datum::fields(data),
    })
}
