//! `VernierRs::Native::Profile`: what a `Result` reads and writes.

use super::{datum, rescuing_panics};
use crate::vm::{nogvl, text};
use magnus::value::ReprValue;
use magnus::{Class, Error, Module, RHash, RModule, RString, Ruby, Value, method};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use vernier_rs_core::analysis::{self, ClassTotal};
use vernier_rs_core::format::{self, firefox, summary};
use vernier_rs_core::profile::{self as core, Allocation, Datum, Marker, Sample, Site, Thread};
use vernier_rs_core::stack_table::StackId;

#[magnus::wrap(class = "VernierRs::Native::Profile", free_immediately)]
pub struct Profile {
    pub profile: core::Profile,
    pub used_safepoints: bool,
    pub failure: Option<String>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<Profile>(ruby, native, "Profile")?;
    class.define_method("facts", method!(Profile::facts, 0))?;
    class.define_method("threads", method!(Profile::threads, 0))?;
    class.define_method("total_samples", method!(|this: &Profile| this.samples().count(), 0))?;
    class.define_method(
        "total_weights",
        method!(|this: &Profile| this.samples().map(|sample| sample.weight).sum::<u64>(), 0),
    )?;
    class.define_method("total_unique_samples", method!(Profile::total_unique_samples, 0))?;
    class.define_method("by_class", method!(Profile::by_class, 0))?;
    class.define_method("summary", method!(Profile::summary, 0))?;
    class.define_method("firefox", method!(Profile::firefox, 2))?;
    class.define_method("write_firefox", method!(Profile::write_firefox, 3))
}

impl Profile {
    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.profile.threads.iter().flat_map(|thread| &thread.samples)
    }

    fn total_unique_samples(&self) -> usize {
        self.samples().map(|sample| sample.stack).collect::<FxHashSet<_>>().len()
    }

    fn facts(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let core::Profile { meta, counts, threads, .. } = &this.profile;
        let facts = Datum::fields([
            ("pid", u64::from(meta.pid).into()),
            ("started_at", meta.started_at.into()),
            ("unix_started_at", meta.unix_started_at.into()),
            ("duration", meta.duration().into()),
            ("thread_count", (threads.len() as u64).into()),
            ("scale", Datum::Float(meta.scale)),
            ("collected_samples", counts.collected.into()),
            ("dropped_samples", counts.dropped_by_name()),
            ("used_safepoints", Datum::Bool(this.used_safepoints)),
            ("failure", this.failure.clone().map_or(Datum::Nil, Datum::from)),
        ]);
        datum::to_ruby(ruby, &facts)
    }

    fn threads(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let entry =
            |thread: &Thread| Ok::<_, Error>((thread.identity.object_id, thread_to_ruby(ruby, thread)?));
        rescuing_panics(ruby, || ruby.hash_try_from_iter(this.profile.threads.iter().map(entry)))
    }

    fn by_class(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let entry = |total: ClassTotal| {
            let amounts = Datum::fields([("objects", total.objects.into()), ("bytes", total.bytes.into())]);
            (total.name.to_owned().into(), amounts)
        };
        datum::to_ruby(ruby, &Datum::Map(analysis::by_class(&this.profile).into_iter().map(entry).collect()))
    }

    fn summary(ruby: &Ruby, this: &Self) -> Result<RString, Error> {
        let mut text = Vec::new();
        without_gvl(ruby, || summary::write(&this.profile, &mut text))?;
        Ok(ruby.enc_str_new(text, ruby.utf8_encoding()))
    }

    fn firefox(ruby: &Ruby, this: &Self, metadata: Value, gzip: bool) -> Result<RString, Error> {
        let mut bytes = Vec::new();
        this.stream_firefox(ruby, &mut bytes, metadata, gzip)?;
        Ok(ruby.enc_str_new(bytes, if gzip { ruby.ascii8bit_encoding() } else { ruby.utf8_encoding() }))
    }

    fn write_firefox(
        ruby: &Ruby,
        this: &Self,
        descriptor: RawFd,
        metadata: Value,
        gzip: bool,
    ) -> Result<(), Error> {
        // SAFETY: the caller opened this file, shares it with nobody, and closes it afterwards.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        this.stream_firefox(ruby, &*file, metadata, gzip)
    }

    fn stream_firefox(
        &self,
        ruby: &Ruby,
        out: impl Write + Send,
        metadata: Value,
        gzip: bool,
    ) -> Result<(), Error> {
        let metadata = datum::from_ruby(ruby, metadata)?;
        without_gvl(ruby, || format::stream(out, gzip, |out| firefox::write(&self.profile, &metadata, out)))
    }
}

/// Runs a writer while other threads go on. An error from the system becomes its `Errno` exception.
fn without_gvl(ruby: &Ruby, write: impl FnOnce() -> io::Result<()> + Send) -> Result<(), Error> {
    rescuing_panics(ruby, || {
        let Err(cause) = nogvl::run(ruby, write)? else { return Ok(()) };
        Err(match cause.raw_os_error() {
            Some(number) => ruby.exception_system_call_error().new_instance((number,))?.into(),
            None => Error::new(ruby.exception_io_error(), cause.to_string()),
        })
    })
}

fn thread_to_ruby(ruby: &Ruby, thread: &Thread) -> Result<RHash, Error> {
    let hash = ruby.hash_new();
    let set = |key: &str, value: Value| hash.aset(ruby.to_symbol(key), value);
    let column = |read: fn(&Sample) -> u64| ruby.ary_from_iter(thread.samples.iter().map(read)).as_value();
    set("name", ruby.into_value(&*thread.identity.name))?;
    set("tid", ruby.into_value(thread.tid))?;
    set("started_at", ruby.into_value(thread.started_at))?;
    set("stopped_at", ruby.into_value(thread.stopped_at))?;
    set("is_main", ruby.into_value(thread.identity.is_main))?;
    set("is_start", ruby.into_value(thread.is_start))?;
    set("samples", column(|sample| sample.stack.0.into()))?;
    set("weights", column(|sample| sample.weight))?;
    set("timestamps", column(|sample| sample.time))?;
    set("sample_categories", column(|sample| sample.state as u64))?;
    let markers = thread.markers.iter().map(|marker| marker_to_ruby(ruby, thread, marker));
    set("markers", ruby.ary_try_from_iter(markers)?.as_value())?;
    set("allocations", allocations_to_ruby(ruby, &thread.allocations)?.as_value())?;
    if !thread.sites.is_empty() {
        let count = |estimate: f64| Datum::from(estimate.round() as u64);
        let entry = |&(stack, site): &(StackId, Site)| {
            (
                u64::from(stack.0).into(),
                Datum::fields([("allocated", count(site.allocated)), ("freed", count(site.freed))]),
            )
        };
        set("sites", datum::to_ruby(ruby, &Datum::Map(thread.sites.iter().map(entry).collect()))?)?;
    }
    Ok(hash)
}

fn allocations_to_ruby(ruby: &Ruby, allocations: &[Allocation]) -> Result<RHash, Error> {
    let column = |read: fn(&Allocation) -> u64| ruby.ary_from_iter(allocations.iter().map(read));
    let hash = ruby.hash_new();
    hash.aset(ruby.to_symbol("samples"), column(|allocation| allocation.stack.0.into()))?;
    hash.aset(ruby.to_symbol("weights"), column(|_| 1))?;
    hash.aset(ruby.to_symbol("timestamps"), column(|allocation| allocation.time))?;
    hash.aset(ruby.to_symbol("bytes"), column(|allocation| allocation.bytes))?;
    let classes = allocations.iter().map(|allocation| text::interned(ruby, &allocation.class));
    hash.aset(ruby.to_symbol("classes"), ruby.ary_from_iter(classes))?;
    Ok(hash)
}

fn marker_to_ruby(ruby: &Ruby, thread: &Thread, marker: &Marker) -> Result<Value, Error> {
    let data = datum::to_ruby(ruby, &marker.data(marker.cause))?;
    Ok(ruby.into_value((
        thread.identity.object_id,
        marker.name(),
        marker.start,
        marker.end,
        marker.phase() as u8,
        data,
    )))
}
