//! The sequence that generates action ids and attempt ids.

use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::{ActionId, FIRST_ID_AFTER_IMPORT, MAX_ACTION_ID, TargetId};
use crate::domain::target::IdGenerator;
use crate::store::schema::actions;
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, Error, Result};
use diesel::prelude::*;
use std::collections::HashMap;

/// Allocates ids within a transaction. Use it after locking the targets, so that the action ids of
/// each target increase in creation order.
pub struct ActionIdAllocator<'c> {
    pub conn: &'c mut Conn,
    reserved: std::vec::IntoIter<i64>,
    allocated_count: usize,
    expected_count: usize,
}

impl<'c> ActionIdAllocator<'c> {
    /// `expected_count` is an estimated upper bound of the number of ids to allocate.
    pub fn new(conn: &'c mut Conn, expected_count: usize) -> Self {
        Self { conn, reserved: Vec::new().into_iter(), allocated_count: 0, expected_count }
    }

    fn reserve_ids(&mut self, count: i64) -> Result<Vec<i64>> {
        if self.conn.dialect().has_sequences {
            let query = QueryBuilder::new("SELECT nextval('action_ids') FROM generate_series(1, ");
            return query.with_statement_cache().bind_int(count).push_sql(")").load_ids(self.conn);
        }
        let update = QueryBuilder::new("UPDATE action_ids SET last = last + ")
            .with_statement_cache()
            .bind_int(count);
        let last_id = update.push_sql(" RETURNING last").load_scalar(self.conn)?;
        Ok((last_id - count + 1..=last_id).collect())
    }
}

impl IdGenerator for ActionIdAllocator<'_> {
    type Error = Error;

    fn generate_id(&mut self) -> Result<i64> {
        if self.reserved.len() == 0 {
            // The id range is small, so reserve in doubling batches: at most half are unused.
            let count = self
                .allocated_count
                .min(self.expected_count.saturating_sub(self.allocated_count))
                .max(1);
            self.reserved = self.reserve_ids(count as i64)?.into_iter();
        }
        self.allocated_count += 1;
        self.reserved.next().filter(|id| *id <= MAX_ACTION_ID).ok_or_else(|| {
            let message = format!(
                "Action ids have reached {MAX_ACTION_ID}, the maximum that devices can parse."
            );
            DomainError::new(ErrorKind::QuotaExceeded, message).into()
        })
    }
}

/// Advances the sequence to `FIRST_ID_AFTER_IMPORT`, reserving lower ids for imported actions.
/// Returns false without changes if the sequence is below that value and any action exists.
pub fn reserve_import_id_range(conn: &mut Conn) -> Result<bool> {
    let dialect = conn.dialect();
    if QueryBuilder::new(dialect.select_last_action_id_sql).load_scalar(conn)?
        >= FIRST_ID_AFTER_IMPORT - 1
    {
        return Ok(true);
    }
    let has_no_actions =
        actions::table.select(actions::id).first::<ActionId>(conn).optional()?.is_none();
    if has_no_actions {
        QueryBuilder::new(dialect.set_last_action_id_prefix)
            .bind_int(FIRST_ID_AFTER_IMPORT - 1)
            .push_sql(")")
            .execute_statement(conn)?;
    }
    Ok(has_no_actions)
}

/// Maps each existing action in `ids` to its target, across all tenants.
pub fn find_action_targets(
    conn: &mut Conn,
    ids: impl IntoIterator<Item = ActionId>,
) -> Result<HashMap<ActionId, TargetId>> {
    let query = actions::table.filter(actions::id.in_list(ids));
    Ok(query
        .select((actions::id, actions::target_id))
        .load::<(ActionId, TargetId)>(conn)?
        .into_iter()
        .collect())
}
