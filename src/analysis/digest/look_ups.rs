//! Tells a read that may be one of an N+1 from a page of a batch, by its text, rows and stack.

use super::shape::{Paging, Shape};
use crate::analysis::notifications::SEQUEL;
use crate::analysis::{Attribution, Place, innermost_frames};
use crate::profile::{Datum, Origin, Profile, UserMarker};
use crate::stack_table::{FrameId, StackId};
use std::sync::Arc;

/// A query by a list of keys, or by a cursor, reads a batch if it has this many rows.
const LEAST_ROWS_A_BATCH: u64 = 20;

/// A read that may be one of an N+1.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LookUp {
    pub sql: Arc<str>,
    pub line: Place,
    pub is_sequels: bool,
    pub loads_association: bool,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Page,
    /// `index` is the look-up's. One that `may_serve_page` isn't repeated if it comes once a page,
    /// as a batch's preloading does.
    LookUp {
        index: u32,
        may_serve_page: bool,
    },
    Other,
}

/// The library method that a query was sent for.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Batches,
    Association,
    /// Must ask the database each time.
    Check,
}

fn caller(method: &str) -> Option<Caller> {
    let (owner, name) = method.rsplit(' ').next()?.split_once('#')?;
    let owner = (owner.strip_prefix("ActiveRecord::")).or(owner.strip_prefix("Sequel::"))?;
    match (owner, name) {
        ("Batches", _) | (_, "paged_each") => Some(Caller::Batches),
        (_, "find_target" | "load_associated_objects") => Some(Caller::Association),
        ("Validations::UniquenessValidator", _) | ("Persistence", "reload") => Some(Caller::Check),
        _ => None,
    }
}

pub fn rows(query: &UserMarker) -> Option<u64> {
    query.data.get("row_count").and_then(Datum::as_u64)
}

pub struct Purposes<'a> {
    attribution: Attribution<'a>,
    /// By stack, its innermost frame that is a [`Caller`] or the application's.
    callers: Vec<Option<FrameId>>,
    in_batches: Vec<Option<FrameId>>,
}

impl<'a> Purposes<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (table, roots) = (&*profile.stacks, &profile.meta.roots);
        Self {
            attribution: Attribution::new(profile),
            callers: innermost_frames(table, |frame| {
                let func = &table[frame.func];
                caller(&func.name).is_some() || roots.locate_func(func).0 == Origin::App
            }),
            in_batches: innermost_frames(table, |frame| {
                caller(&table[frame.func].name) == Some(Caller::Batches)
            }),
        }
    }

    /// `sql` stands for all the statements of the query's fingerprint. `index` stores a look-up.
    pub fn of(
        &self,
        (query, stack): (&UserMarker, StackId),
        (sql, shape): (&Arc<str>, &Shape),
        index: impl FnOnce(LookUp) -> u32,
    ) -> Purpose {
        let table = &*self.attribution.profile.stacks;
        let caller = self.callers[stack.index()].and_then(|it| caller(&table[table[it].func].name));
        let own_text = query.data.get("sql").and_then(Datum::as_str);
        let has_list = own_text.is_some_and(|it| it.contains(", ...") || it.contains("?, ?"));
        let is_large = rows(query).is_some_and(|rows| rows >= LEAST_ROWS_A_BATCH);
        let is_page = match shape.paging {
            Paging::No => false,
            _ if caller == Some(Caller::Batches) => true,
            Paging::Range => true,
            // A single row is `second`, or a record's neighbour.
            Paging::Next => rows(query).is_none_or(|rows| rows > 1),
            Paging::NextOfOwner => is_large,
        };
        if is_page {
            return Purpose::Page;
        }
        let loads_association = caller == Some(Caller::Association);
        if caller == Some(Caller::Check) || has_list && is_large && !loads_association {
            return Purpose::Other;
        }
        Purpose::LookUp {
            index: index(LookUp {
                sql: sql.clone(),
                line: self.attribution.known_line(stack),
                is_sequels: query.name == SEQUEL,
                loads_association,
            }),
            may_serve_page: has_list || self.in_batches[stack.index()].is_some(),
        }
    }
}
