//! One line sends the same query again and again in a request.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::digest::Queries;
use crate::profile::Origin;
use crate::sort;
use crate::stack_table::{FuncId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_A_REQUEST: f64 = 10.0;
/// The least share of its route's time that a repeated query must take.
const LEAST_SHARE: f64 = 0.1;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let queries = &evidence.digest.sums.queries;
    let repeats = &queries.repeats.values;
    let is_repeated = |key: usize| repeats[key].count >= LEAST_A_REQUEST * repeats[key].requests;
    let mut senders = Vec::from_iter(queries.senders.iter().copied());
    senders.retain(|&(.., key)| is_repeated(key));
    if senders.is_empty() {
        return Vec::new();
    }
    sort::descending(&mut senders, |&(.., key)| repeats[key].count);
    let (seconds, by_route) = charge(evidence, queries, &senders);
    let mut rows = Vec::from_iter(queries.repeats.iter().zip(seconds));
    rows.retain(|&((&(_, route), _), seconds)| seconds > LEAST_SHARE * by_route[route as usize]);
    sort::descending(&mut rows, |row| row.1);
    let mut lines = FxHashSet::default();
    let findings = rows.into_iter().filter_map(|((key, sums), seconds)| {
        let look_up = &queries.look_ups[key.0 as usize];
        let (sql, place) = (&look_up.sql, &look_up.line);
        let route = queries.routes[key.1 as usize].as_deref();
        lines.insert(place).then(|| Finding {
            message: format!(
                "N+1 query: {:.0} {}{}, {} in all, {} of {}",
                sums.count / sums.requests,
                route.map_or("in a row", |_| "a request"),
                table_of(sql).map_or(String::new(), |table| format!(" from {table}")),
                time(seconds),
                percent(seconds, seconds.max(by_route[key.1 as usize])),
                route.unwrap_or("the time")
            ),
            advice: match look_up.is_sequels {
                true => "Load them together, with eager.".into(),
                false => "Load them together, with includes or preload.".into(),
            },
            cost: seconds,
            place: Some(place.clone()),
        })
    });
    findings.collect()
}

/// Building a query and its records takes longer than sending it. So a query gets all the time
/// under the call that the application made for it, unless an earlier sender has that call. Returns
/// the seconds of each of the `repeats`, and of each route.
fn charge(
    evidence: &Evidence,
    queries: &Queries,
    senders: &[(StackId, u32, usize)],
) -> (Vec<f64>, Vec<f64>) {
    let table = &*evidence.profile.stacks;
    let call_at = |stack: StackId| -> (Option<StackId>, FuncId) {
        (table[stack].parent, table.leaf(stack).func)
    };
    let (mut keys, mut wanted) = (FxHashMap::default(), FxHashSet::default());
    let callees = application_calls(evidence);
    for &(stack, route, key) in senders {
        let call = call_at(callees[stack.index()].unwrap_or(stack));
        keys.entry((call, route)).or_insert(key);
        wanted.insert(call);
    }
    let mut under = vec![None; table.stacks.len()];
    for (index, node) in table.stacks.iter().enumerate() {
        let own = Some(call_at(StackId(index as u32))).filter(|call| wanted.contains(call));
        under[index] = own.or(node.parent.and_then(|up| under[up.index()]));
    }
    let mut by_key = vec![0.0; queries.repeats.values.len()];
    let mut by_route = vec![0.0; queries.routes.len()];
    for (&(stack, route, helps), seconds) in queries.seconds.iter() {
        // The request's own thread waits meanwhile, or the two overlap.
        by_route[route as usize] += f64::from(!helps) * seconds;
        if let Some(&key) = under[stack.index()].and_then(|call| keys.get(&(call, route))) {
            by_key[key] += seconds;
        }
    }
    (by_key, by_route)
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
