//! The target ids of rollout groups. Each row stores a chunk of ids, so a fleet-wide rollout can be
//! created in a single short transaction.

use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::ids::{GroupId, TargetId};
use crate::store::schema::group_slices;
use crate::store::sql::bulk::{self, row};
use crate::store::{Conn, Result};
use diesel::prelude::*;

row! {
    struct ChunkRow in group_slices, keys = 2 {
        group_id: GroupId,
        number: i32,
        targets: String,
    }
}

pub fn insert_chunks(conn: &mut Conn, chunks: &[(GroupId, i32, &[TargetId])]) -> Result<()> {
    let rows = chunks.iter().map(|&(group_id, number, targets)| {
        Ok(ChunkRow { group_id, number, targets: serde_json::to_string(targets)? })
    });
    bulk::insert_rows(conn, &rows.collect::<Result<Vec<_>>>()?)
}

/// Loads the target ids in the chunks `chunk_range` of `group`, including those of deleted targets.
pub fn load_chunk_targets(
    conn: &mut Conn,
    group: GroupId,
    chunk_range: std::ops::Range<i32>,
) -> Result<Vec<TargetId>> {
    let group_chunks = group_slices::table.filter(group_slices::group_id.eq(group));
    let query =
        group_chunks.filter(group_slices::number.between(chunk_range.start, chunk_range.end - 1));
    let mut targets = Vec::new();
    for json in query.select(group_slices::targets).load::<String>(conn)? {
        targets.extend(serde_json::from_str::<Vec<TargetId>>(&json)?);
    }
    Ok(targets)
}

/// Returns the number of targets per chunk for a new rollout. Smaller on SQLite, where processing
/// a chunk blocks all device feedback.
pub fn get_chunk_size(conn: &Conn) -> usize {
    if conn.dialect().has_single_writer { CHUNK_SIZE } else { 2 * CHUNK_SIZE }
}
