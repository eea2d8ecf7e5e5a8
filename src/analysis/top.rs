//! Ranks methods by weight.

use crate::profile::Sample;
use crate::stack_table::{Func, StackId, StackTable};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

pub struct MethodWeight<'a> {
    pub func: &'a Func,
    /// With the method as the leaf.
    pub own: u64,
    /// With the method anywhere on the stack. Recursion counts once.
    pub total: u64,
}

/// Every method in `samples`, by its own weight, largest first.
pub fn top<'a>(table: &'a StackTable, samples: impl Iterator<Item = &'a Sample>) -> Vec<MethodWeight<'a>> {
    let mut by_stack = FxHashMap::<StackId, u64>::default();
    samples.for_each(|sample| *by_stack.entry(sample.stack).or_default() += sample.weight);

    let mut methods = Vec::new();
    let mut rows = FxHashMap::default();
    let mut row_of = |func| {
        *rows.entry(func).or_insert_with(|| {
            methods.push(MethodWeight { func, own: 0, total: 0 });
            methods.len() - 1
        })
    };
    let row_by_func: Vec<usize> = table.funcs.iter().map(&mut row_of).collect();

    let mut last_counted_in = vec![None; methods.len()];
    for (stack, weight) in by_stack {
        methods[row_by_func[table.leaf(stack).func.index()]].own += weight;
        for row in table.frames_of(stack).map(|frame| row_by_func[frame.func.index()]) {
            if last_counted_in[row].replace(stack) != Some(stack) {
                methods[row].total += weight;
            }
        }
    }
    methods.retain(|method| method.total > 0);
    methods.sort_by_key(|method| (Reverse((method.own, method.total)), &method.func.name));
    methods
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::State;
    use crate::stack_table::Interner;

    #[test]
    fn recursion_counts_once_in_the_total() {
        let [main, fib] = ["main", "fib"].map(|name| Func { name: name.into(), ..Func::default() });
        let mut interner = Interner::default();
        let samples = [(vec![&main, &fib, &fib], 5), (vec![&main], 2)].map(|(funcs, weight)| {
            let stack = interner.intern_named(funcs.into_iter().map(|func| (func, 1))).unwrap();
            Sample { time: 0, weight, stack, state: State::Running }
        });
        let ranked = top(interner.table(), samples.iter());
        let rows: Vec<_> =
            ranked.iter().map(|method| (&*method.func.name, method.own, method.total)).collect();
        assert_eq!(rows, [("fib", 5, 5), ("main", 2, 7)]);
    }
}
