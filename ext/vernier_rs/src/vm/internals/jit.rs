//! The flags by which the interpreter asks whether to run YJIT (`yjit.h`) or RJIT (`rjit.h`).

pub struct JitFlags([*mut bool; 2]);

impl JitFlags {
    /// A Ruby that was built without one of those JITs lacks its flag.
    pub fn find() -> Self {
        // SAFETY: the names are only looked up.
        let find =
            |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        Self([c"rb_yjit_enabled_p", c"rb_rjit_call_p"].map(|name| find(name).cast()))
    }

    /// Has every later call interpreted. Compiling takes a lock of the scheduler's, which a thread
    /// that is now gone may have held.
    ///
    /// # Safety
    ///
    /// The caller must be the only thread of a forked child that never returns to the program.
    pub unsafe fn clear(&self) {
        for flag in self.0.into_iter().filter(|flag| !flag.is_null()) {
            // SAFETY: each flag is a `bool`, and no other thread reads it.
            unsafe { flag.write(false) };
        }
    }
}
