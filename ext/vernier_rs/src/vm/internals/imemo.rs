//! The VM's internal objects (`internal/imemo.h`) and method entries (`method.h`). Signal-safe.

use crate::vm::VALUE;

/// `enum imemo_type`.
#[derive(Clone, Copy)]
pub enum ImemoType {
    Env = 0,
    Svar = 2,
    Ment = 6,
}

const IMEMO_MASK: VALUE = 0x0f;

/// `struct vm_svar`.
#[repr(C)]
pub struct VmSvar {
    _flags: VALUE,
    pub cref_or_me: VALUE,
}

/// `rb_callable_method_entry_t`.
#[repr(C)]
struct MethodEntry {
    _flags: VALUE,
    defined_class: VALUE,
    def: *const MethodDefinition,
    called_id: rb_sys::ID,
    owner: VALUE,
}

/// The start of `rb_method_definition_t`.
#[repr(C)]
struct MethodDefinition {
    /// The low four bits are `type`.
    bit_fields: u64,
    /// `body.cfunc.func`, if the type is [`VM_METHOD_TYPE_CFUNC`].
    func: u64,
}

const VM_METHOD_TYPE_CFUNC: u64 = 1;

/// # Safety
///
/// If `word` is aligned and not null, it must be readable.
#[inline]
pub unsafe fn imemo_type_p(word: VALUE, kind: ImemoType) -> bool {
    const SHIFT: u32 = rb_sys::ruby_fl_ushift::RUBY_FL_USHIFT as u32;
    const MASK: VALUE = rb_sys::RUBY_T_MASK as VALUE | IMEMO_MASK << SHIFT;
    if word == 0 || !word.is_multiple_of(8) {
        return false;
    }
    // SAFETY: an aligned word is readable, and every object begins with its flags.
    let flags = unsafe { (word as *const VALUE).read_volatile() };
    flags & MASK == rb_sys::RUBY_T_IMEMO as VALUE | (kind as VALUE) << SHIFT
}

/// The class or module that has the method, if `word` is a method entry.
///
/// # Safety
///
/// As for [`imemo_type_p`].
#[inline]
pub unsafe fn owner(word: VALUE) -> Option<VALUE> {
    // SAFETY: the word is readable if it is aligned, and `owner` is read only of a method entry.
    unsafe { imemo_type_p(word, ImemoType::Ment).then(|| (*(word as *const MethodEntry)).owner) }
}

/// The class that a method was found in. For a module's method, that is an iclass.
///
/// # Safety
///
/// `cme` must be a method entry that is alive.
pub unsafe fn defined_class(cme: VALUE) -> VALUE {
    // SAFETY: `cme` is a method entry that is alive.
    unsafe { (*(cme as *const MethodEntry)).defined_class }
}

/// The name that a method was called by. `cme` must be a method entry that is alive.
pub unsafe fn called_id(cme: VALUE) -> rb_sys::ID {
    // SAFETY: `cme` is a method entry that is alive.
    unsafe { (*(cme as *const MethodEntry)).called_id }
}

/// The address of the function behind a C method. It is for comparing, and never called or read.
///
/// # Safety
///
/// `cme` must be a method entry that is alive.
#[inline]
pub unsafe fn cfunc_address(cme: VALUE) -> Option<u64> {
    // SAFETY: the entry is alive and keeps its definition alive. Both are longer than these
    // layouts.
    let def = unsafe { (*(cme as *const MethodEntry)).def.as_ref() }?;
    (def.bit_fields & 0xf == VM_METHOD_TYPE_CFUNC).then_some(def.func)
}
