//! The queue of changed targets that auto-assignments and dynamic rollouts must match again.

use crate::domain::ids::TargetId;
use crate::store::schema::changed_targets;
use crate::store::sql::bulk::{self, row};
use crate::store::sql::in_list::InListMethods;
use crate::store::{Conn, Result};
use diesel::prelude::*;

row! {
    struct ChangeRow in changed_targets, keys = 1 {
        target_id: TargetId,
    }
}

/// Enqueues `targets`. Always inserts new rows, so a change is not lost if an earlier entry for the
/// same target is being processed.
pub(in crate::store) fn enqueue_targets(
    conn: &mut Conn,
    targets: impl IntoIterator<Item = TargetId>,
) -> Result<()> {
    let rows: Vec<ChangeRow> =
        targets.into_iter().map(|target_id| ChangeRow { target_id }).collect();
    bulk::insert_rows(conn, &rows)
}

/// Returns the entry ids and target ids of up to `limit` entries. If there is a backlog, 10% of the
/// batch are the newest entries, so a fleet-wide change does not delay a single target's change.
pub fn load_next_batch(conn: &mut Conn, limit: usize) -> Result<(Vec<i64>, Vec<TargetId>)> {
    let oldest = changed_targets::table.order(changed_targets::id).limit(limit as i64);
    let mut entries = oldest.load::<(i64, TargetId)>(conn)?;
    if entries.len() == limit {
        let newest_count = limit / 10;
        entries.truncate(limit - newest_count);
        let newest =
            changed_targets::table.order(changed_targets::id.desc()).limit(newest_count as i64);
        entries.extend(newest.load::<(i64, TargetId)>(conn)?);
    }
    Ok(entries.into_iter().unzip())
}

/// Deletes entries by id, not by id range: on PostgreSQL a lower id can commit later.
pub fn delete_entries(conn: &mut Conn, entry_ids: Vec<i64>) -> Result<()> {
    diesel::delete(changed_targets::table.filter(changed_targets::id.in_list(entry_ids)))
        .execute(conn)?;
    Ok(())
}
