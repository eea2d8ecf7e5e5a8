//! Every private layout and unpublished function of CRuby's that the extension uses, under CRuby's
//! own names. Nothing outside this folder knows of them.
//!
//! The layouts are the same from 3.3.4 to 4.0, except where a field says otherwise. On any other
//! Ruby this code is built and never run. To add a Ruby, check each file here against its source.

pub mod argf;
pub mod constant;
pub mod control_frame;
pub mod fiber;
pub mod finalizers;
pub mod imemo;
pub mod jit;
pub mod marks;
pub mod mutex;
pub mod objspace;
pub mod scheduler;
pub mod self_test;
pub mod stack_copy;
pub mod trace_arg;
pub mod unpublished;
mod vm_core;

use magnus::{Error, Module, Ruby};

/// Whether the layouts and functions here are this Ruby's. A preview's may be any others.
pub fn are_known(ruby: &Ruby) -> Result<bool, Error> {
    let version = (
        rb_sys::RUBY_API_VERSION_MAJOR,
        rb_sys::RUBY_API_VERSION_MINOR,
    );
    let is_release = ruby.class_object().const_get::<_, i32>("RUBY_PATCHLEVEL")? >= 0;
    // SAFETY: the functions' types were read in the source of those releases.
    Ok(matches!(version, (3, 3 | 4) | (4, 0)) && is_release && unsafe { unpublished::find() })
}
