//! Distribution sets excluded from automatic assignment to a target that has no action for them:
//! either the action was deleted, or a newer auto-assignment has priority for the target.

use crate::domain::ids::{DistributionSetId, TargetId};
use crate::store::schema::passed_sets;
use crate::store::sql::bulk::{self, row};
use crate::store::{Conn, Result};
use diesel::prelude::*;

row! {
    struct ExcludedSetRow in passed_sets, keys = 2 {
        target_id: TargetId,
        set_id: DistributionSetId,
    }
}

pub fn insert_exclusions(
    conn: &mut Conn,
    pairs: impl Iterator<Item = (TargetId, DistributionSetId)>,
) -> Result<()> {
    let rows: Vec<ExcludedSetRow> =
        pairs.map(|(target_id, set_id)| ExcludedSetRow { target_id, set_id }).collect();
    bulk::insert_missing_rows(conn, &rows).map(drop)
}

/// Deletes the exclusions in `pairs`, and enqueues their targets to be matched again.
pub fn delete_exclusions(conn: &mut Conn, pairs: Vec<(TargetId, DistributionSetId)>) -> Result<()> {
    for pair in &pairs {
        diesel::delete(passed_sets::table.find(*pair)).execute(conn)?;
    }
    super::change_queue::enqueue_targets(conn, pairs.into_iter().map(|(target, _)| target))
}
