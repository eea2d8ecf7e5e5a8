//! Every private layout and unpublished function of CRuby's that the extension uses, under CRuby's
//! own names. Nothing outside this folder knows of them.
//!
//! The layouts are the same from 3.3.4 to 4.0, except where a field says otherwise, and the build
//! refuses any other Ruby. To add a Ruby, check each file here against its source.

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
mod vm_core;

const _: () = assert!(
    matches!(
        (
            rb_sys::RUBY_API_VERSION_MAJOR,
            rb_sys::RUBY_API_VERSION_MINOR
        ),
        (3, 3 | 4) | (4, 0)
    ),
    "vernier_rs reads CRuby's private structures, and knows only those of Ruby 3.3 to 4.0"
);
