//! Tells the work that a fresh process does once, as its first requests load code and fill caches.

use super::wait_kind::{method_name, starts_with_any};
use crate::memory;
use crate::stack_table::{StackId, StackTable};

/// The starts of the names of methods that do such work, most of them under a lock.
const DONE_ONCE: &[&str] = &[
    "Kernel#require",
    "Kernel.require",
    "<top (required)>",
    "ActiveRecord::ModelSchema::ClassMethods#load_schema",
    "ActiveRecord::AttributeMethods::ClassMethods#define_attribute_methods",
    "ActionView::Template#compile",
    "ActionView::UnboundTemplate#bind_locals",
    "I18n::Backend::Base#load_translations",
];

pub fn is_done_once(name: &str) -> bool {
    starts_with_any(method_name(name), DONE_ONCE)
}

pub struct WarmUp(Vec<bool>);

impl WarmUp {
    pub fn new(table: &StackTable) -> Self {
        let funcs = memory::collect(table.funcs.iter().map(|func| is_done_once(&func.name)));
        // A main thread may spend its whole life inside a `require`.
        let mut in_main = memory::filled(false, table.stacks.len());
        let mut stacks = memory::filled(false, table.stacks.len());
        for (index, node) in table.stacks.iter().enumerate() {
            let func = table[node.frame].func;
            let is_main = || &*table[func].name == "<main>";
            in_main[index] = node.parent.map_or_else(is_main, |up| in_main[up.index()]);
            stacks[index] = !in_main[index]
                && (funcs[func.index()] || node.parent.is_some_and(|up| stacks[up.index()]));
        }
        Self(stacks)
    }

    pub fn has(&self, stack: StackId) -> bool {
        self.0[stack.index()]
    }
}
