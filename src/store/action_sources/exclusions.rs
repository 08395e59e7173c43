//! The targets that are excluded from an action source.

use crate::domain::action::safety_state::Omission;
use crate::domain::action_source::ActionSource;
use crate::domain::fiql::Query;
use crate::domain::ids::{SourceId, TargetId};
use crate::domain::target_record::Target;
use crate::store::entity::Entity;
use crate::store::schema::{action_safety, actions, exclusion_chunks, gates};
use crate::store::sql::bulk::{self, row};
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};
use diesel::prelude::*;
use std::collections::BTreeSet;

row! {
    struct ChunkRow in exclusion_chunks, keys = 2 {
        source_id: SourceId,
        number: i32,
        targets: String,
    }
}

/// Stores `chunks` under consecutive indexes from `first_index`.
pub fn insert_chunks(
    conn: &mut Conn,
    source_id: SourceId,
    first_index: i32,
    chunks: &[&[TargetId]],
) -> Result<()> {
    let rows = chunks.iter().zip(first_index..).map(|(targets, number)| {
        Ok(ChunkRow { source_id, number, targets: serde_json::to_string(targets)? })
    });
    bulk::insert_rows(conn, &rows.collect::<Result<Vec<_>>>()?)
}

/// Returns no targets if another node has processed the chunk.
pub fn load_chunk(conn: &mut Conn, source: SourceId, index: i32) -> Result<Vec<TargetId>> {
    let query = exclusion_chunks::table.find((source, index)).select(exclusion_chunks::targets);
    let json: Option<String> = query.get_result(conn).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
}

pub fn delete_chunk(conn: &mut Conn, source: SourceId, index: i32) -> Result<()> {
    diesel::delete(exclusion_chunks::table.find((source, index))).execute(conn)?;
    Ok(())
}

/// Lists the targets whose action of `source` is excluded.
pub fn list_excluded_targets(conn: &mut Conn, source: SourceId) -> Result<Vec<TargetId>> {
    let joined = actions::table
        .inner_join(action_safety::table.on(action_safety::action_id.eq(actions::id)));
    let excluded = joined
        .filter(actions::source_id.eq(source))
        .filter(action_safety::omission.eq(Omission::Excluded));
    Ok(excluded.select(actions::target_id).load(conn)?)
}

/// Finds the `targets` that match an exclusion query of `source`.
pub fn find_matching_targets(
    conn: &mut Conn,
    source: &ActionSource,
    targets: &[TargetId],
    variables: FiqlVariables,
) -> Result<BTreeSet<TargetId>> {
    let mut matching_ids = BTreeSet::new();
    for query in &source.safety.exclusions.queries {
        let scope = QueryBuilder::new("id").append_in_list(targets.iter().copied());
        let from_clause = Target::LIST_SCHEMA.build_correlated_from_clause(
            conn,
            scope,
            &Query::parse(query)?,
            variables,
        )?;
        matching_ids.extend(
            QueryBuilder::new("SELECT id")
                .append_fragment(from_clause)
                .load_ids::<TargetId>(conn)?,
        );
    }
    Ok(matching_ids)
}

/// Lists the action sources of all tenants that have exclusions and can still start an attempt.
pub fn list_excluding_sources(conn: &mut Conn) -> Result<Vec<ActionSource>> {
    let ids: Vec<Option<SourceId>> = gates::table.select(gates::source_id).load(conn)?;
    let mut sources = super::load_sources_without_groups(conn, ids.into_iter().flatten())?;
    sources.retain(|source| !source.safety.exclusions.queries.is_empty());
    Ok(sources)
}
