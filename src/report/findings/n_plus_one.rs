//! One line sends the same query again and again in a request.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use super::n_plus_one_advice::{KEEP_RESULT, advice, is_same_query};
use crate::analysis::digest::{Queries, Shape, Traffic};
use crate::profile::Origin;
use crate::sort;
use crate::stack_table::{FuncId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_A_REQUEST: f64 = 10.0;
/// The least share of its route's time that a line's repeated queries must take, and each of them.
const LEAST_OF_LINE: f64 = 0.1;
const LEAST_OF_QUERY: f64 = 0.02;
/// Reading this many rows, and building their records, takes about as long as one more query.
const ROWS_A_QUERY: f64 = 10.0;

/// A function, and the stack that called it.
type Call = (Option<StackId>, FuncId);

/// The seconds under a query's calls, and the part of them that one query for all wouldn't take.
#[derive(Clone, Copy, Default)]
struct Cost {
    whole: f64,
    of_asking: f64,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let queries = &evidence.digest.sums.queries;
    let repeated = (queries.repeats.iter().enumerate())
        .filter(|(_, (_, sums))| sums.count >= LEAST_A_REQUEST * sums.requests);
    if repeated.clone().next().is_none() {
        return Vec::new();
    }
    let (costs, by_route) = charge(evidence, queries);
    let mut by_line = FxHashMap::<_, f64>::default();
    let mut rows = Vec::from_iter(repeated.filter_map(|(key, (&(index, route), sums))| {
        let look_up = &queries.look_ups[index as usize];
        let shape = Shape::of(&look_up.sql)?;
        let is_cached = sums.cached > 0.0 && sums.count - sums.cached <= sums.requests;
        let (seconds, advice) = match is_same_query(look_up, &shape, is_cached) {
            true => (costs[key].whole, KEEP_RESULT.into()),
            false => (costs[key].of_asking, advice(look_up, &shape)),
        };
        *by_line.entry((&look_up.line, route)).or_default() += seconds;
        let (name, whole) = (
            queries.routes[route as usize].as_deref(),
            by_route[route as usize],
        );
        let finding = Finding {
            message: format!(
                "N+1 query: {:.0} {}{}, {} in all, {} of {}",
                sums.count / sums.requests,
                name.map_or("in a row", |_| "a request"),
                table_of(&look_up.sql).map_or(String::new(), |table| format!(" from {table}")),
                time(seconds),
                percent(seconds, seconds.max(whole)),
                name.unwrap_or("the time")
            ),
            advice,
            cost: seconds,
            place: Some(look_up.line.clone()),
        };
        Some((index, route, finding))
    }));
    sort::descending(&mut rows, |row| row.2.cost);
    let mut told = FxHashSet::default();
    rows.retain(|&(index, route, ref finding)| {
        let (line, whole) = (
            &queries.look_ups[index as usize].line,
            by_route[route as usize],
        );
        by_line[&(line, route)] > LEAST_OF_LINE * whole
            && finding.cost > LEAST_OF_QUERY * whole
            && told.insert(index)
    });
    Vec::from_iter(rows.into_iter().map(|row| row.2))
}

/// Building a query and its records takes longer than sending it. So the queries of one call of the
/// application's share all the time under that call: by their time in SQL, and the rest by their
/// number and their rows. Returns the cost of each of the `repeats`, and each route's seconds.
fn charge(evidence: &Evidence, queries: &Queries) -> (Vec<Cost>, Vec<f64>) {
    let table = &*evidence.profile.stacks;
    let call_at = |stack: StackId| -> Call { (table[stack].parent, table.leaf(stack).func) };
    let callees = application_calls(evidence);
    let call_of = |stack: StackId| call_at(callees[stack.index()].unwrap_or(stack));
    let effort = |sent: &Traffic| sent.queries + sent.more_rows / ROWS_A_QUERY;

    // By call and route: the seconds in SQL, the effort, and the seconds sampled.
    let (mut calls, mut wanted) = (FxHashMap::<_, [f64; 3]>::default(), FxHashSet::default());
    for (&(stack, route, _), sent) in queries.senders.iter() {
        let [in_sql, all_effort, _] = calls.entry((call_of(stack), route)).or_default();
        *in_sql += sent.seconds;
        *all_effort += effort(sent);
        wanted.insert(call_of(stack));
    }
    let mut under = vec![None; table.stacks.len()];
    for (index, node) in table.stacks.iter().enumerate() {
        let own = Some(call_at(StackId(index as u32))).filter(|call| wanted.contains(call));
        under[index] = own.or(node.parent.and_then(|up| under[up.index()]));
    }
    let mut by_route = vec![0.0; queries.routes.len()];
    for (&(stack, route, helps), seconds) in queries.seconds.iter() {
        // The request's own thread waits meanwhile, or the two overlap.
        by_route[route as usize] += f64::from(!helps) * seconds;
        if let Some([.., sampled]) = under[stack.index()].and_then(|it| calls.get_mut(&(it, route)))
        {
            *sampled += seconds;
        }
    }
    let mut costs = vec![Cost::default(); queries.repeats.values.len()];
    for (&(stack, route, key), sent) in queries.senders.iter() {
        let Some(key) = key else { continue };
        let [in_sql, all_effort, sampled] = calls[&(call_of(stack), route)];
        let seconds = match sampled < in_sql {
            true => sampled * sent.seconds / in_sql,
            false => sent.seconds + (sampled - in_sql) * effort(sent) / all_effort,
        };
        costs[key].whole += seconds;
        costs[key].of_asking += seconds * sent.queries / effort(sent);
    }
    (costs, by_route)
}

/// By stack, the last call that the application made in it.
fn application_calls(evidence: &Evidence) -> Vec<Option<StackId>> {
    let (table, roots) = (&*evidence.profile.stacks, &evidence.profile.meta.roots);
    let is_app = Vec::from_iter(
        table
            .funcs
            .iter()
            .map(|func| roots.locate_func(func).0 == Origin::App),
    );
    let mut calls = vec![None; table.stacks.len()];
    for (index, node) in table.stacks.iter().enumerate() {
        calls[index] = node
            .parent
            .and_then(|up| match is_app[table.leaf(up).func.index()] {
                true => Some(StackId(index as u32)),
                false => calls[up.index()],
            });
    }
    calls
}

fn table_of(sql: &str) -> Option<&str> {
    let mut words = sql.split_whitespace();
    let name = words
        .find(|it| it.eq_ignore_ascii_case("from"))
        .and(words.next())?;
    Some(name.trim_matches(['"', '`'])).filter(|name| !name.starts_with('('))
}
