//! Finds the matching targets that an auto-assignment or a dynamic rollout has not yet assigned.

use crate::domain::action_source::{ActionSource, ActionSourceKind};
use crate::domain::fiql::Query;
use crate::domain::ids::TargetId;
use crate::domain::target_record::Target;
use crate::store::catalog::types;
use crate::store::entity::Entity;
use crate::store::schema::targets;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::{Conn, FiqlVariables, Result};
use diesel::prelude::*;

#[derive(Debug, Clone, Copy)]
pub enum TargetCandidates<'a> {
    Ids(&'a [TargetId]),
    Range { after_id: TargetId, max_id: TargetId },
}

/// Finds up to `limit` of `candidates` that match the query of `source` and have no action or
/// exclusion that prevents an assignment, in ascending id order.
pub fn find_unassigned_targets(
    conn: &mut Conn,
    source: &ActionSource,
    candidates: TargetCandidates<'_>,
    limit: usize,
    variables: FiqlVariables,
) -> Result<Vec<TargetId>> {
    let set = source.deployment.action_spec.set;
    let assigned_condition = match source.kind {
        ActionSourceKind::AutoAssignment => QueryBuilder::new("set_id = ").bind_int(set),
        ActionSourceKind::Rollout => {
            QueryBuilder::new("group_id IS NOT NULL AND source_id + 0 >= ").bind_int(source.id)
        }
    };
    build_match_query(conn, source, candidates, variables)?
        .push_sql(" AND NOT EXISTS (SELECT 1 FROM actions WHERE target_id = targets.id AND ")
        .append_fragment(assigned_condition)
        .push_sql(") AND NOT EXISTS (SELECT 1 FROM passed_sets WHERE target_id = targets.id AND set_id = ")
        .bind_int(set)
        .push_sql(") ORDER BY id LIMIT ")
        .bind_int(limit as i64)
        .load_ids(conn)
}

/// Finds the `targets` that match the query of `source`, whether or not they are already assigned.
pub fn find_matching_targets(
    conn: &mut Conn,
    source: &ActionSource,
    targets: &[TargetId],
    variables: FiqlVariables,
) -> Result<Vec<TargetId>> {
    build_match_query(conn, source, TargetCandidates::Ids(targets), variables)?.load_ids(conn)
}

pub fn get_max_target_id(conn: &mut Conn) -> Result<TargetId> {
    let max_id =
        targets::table.select(targets::id).order(targets::id.desc()).first::<TargetId>(conn);
    Ok(max_id.optional()?.unwrap_or(TargetId(0)))
}

fn build_match_query(
    conn: &Conn,
    source: &ActionSource,
    candidates: TargetCandidates<'_>,
    variables: FiqlVariables,
) -> Result<QueryBuilder<'static>> {
    // `+ 0` disables the `tenant_id` index, which would cause a scan of all the tenant's targets.
    let condition_prefix =
        QueryBuilder::new("tenant_id + 0 = ").bind_int(source.tenant).push_sql(" AND id");
    let scope = match candidates {
        TargetCandidates::Ids(ids) => condition_prefix.append_in_list(ids.iter().copied()),
        TargetCandidates::Range { after_id, max_id } => condition_prefix
            .push_sql(" > ")
            .bind_int(after_id)
            .push_sql(" AND id <= ")
            .bind_int(max_id),
    };
    let from_clause = Target::LIST_SCHEMA.build_correlated_from_clause(
        conn,
        scope,
        &Query::parse(&source.deployment.query)?,
        variables,
    )?;
    Ok(QueryBuilder::new("SELECT id")
        .append_fragment(from_clause)
        .push_sql(" AND ")
        .append_fragment(types::build_compatibility_condition(source.deployment.action_spec.set)))
}
