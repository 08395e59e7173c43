//! The targets of an action source, and what a rollback needs to know about them.

use super::group_chunks;
use crate::domain::action::state::{ActionState, Status};
use crate::domain::action_source::rollback::{ActionProgress, RollbackCandidate};
use crate::domain::action_source::{ActionSource, ActionSourceKind};
use crate::domain::ids::{ActionId, SourceId, TargetId};
use crate::domain::update_status::UpdateStatus;
use crate::store::schema::{actions, targets};
use crate::store::sql::in_list::InListMethods;
use crate::store::sql::query_builder::QueryBuilder;
use crate::store::sql::type_mapping::parse_optional_json;
use crate::store::targets::{TargetStateRow, list_targets_with_unreported_set};
use crate::store::{Conn, Result};
use diesel::prelude::*;
use diesel::sql_types::{BigInt, Nullable, Text};
use std::collections::HashMap;

/// Lists the targets of `source` in id order. All its groups must be loaded.
pub fn list_members(conn: &mut Conn, source: &ActionSource) -> Result<Vec<TargetId>> {
    let mut members = Vec::new();
    if source.kind == ActionSourceKind::AutoAssignment {
        members = actions::table
            .filter(actions::source_id.eq(source.id))
            .select(actions::target_id)
            .load(conn)?;
        // The action of an attempt whose result is lost may have been cleaned up.
        members.extend(list_targets_with_unreported_set(conn, source.deployment.action_spec.set)?);
    }
    for group in &source.groups {
        members.extend(group_chunks::load_chunk_targets(conn, group.id, 0..group.chunk_count)?);
    }
    members.sort_unstable();
    members.dedup();
    Ok(members)
}

/// Selects `columns` of the actions that `source` has for `targets`.
fn build_action_query(
    columns: &'static str,
    source: SourceId,
    targets: &[TargetId],
) -> QueryBuilder<'static> {
    // `+ 0` disables the source index, which would scan all actions of the source.
    QueryBuilder::from_parts(["SELECT ", columns, " FROM actions WHERE source_id + 0 = "])
        .bind_int(source)
        .push_sql(" AND target_id")
        .append_in_list(targets.iter().copied())
}

/// Finds the actions, including ended ones, that `source` has for `targets`.
pub fn find_member_actions(
    conn: &mut Conn,
    source: SourceId,
    targets: &[TargetId],
) -> Result<Vec<(ActionId, TargetId)>> {
    build_action_query("id, target_id", source, targets).load_rows::<(BigInt, BigInt), _>(conn)
}

/// Loads the existing `targets` in id order. It reads no aggregates, because a rollback plans for a
/// whole fleet in one transaction.
pub fn load_rollback_candidates(
    conn: &mut Conn,
    source: SourceId,
    targets: &[TargetId],
) -> Result<Vec<(TargetId, RollbackCandidate)>> {
    let action_rows: Vec<(TargetId, ActionId, Status, Option<String>)> = build_action_query(
        "target_id, id, status, phase",
        source,
        targets,
    )
    .load_rows::<(BigInt, BigInt, Text, Nullable<Text>), _>(conn)?;
    let actions: HashMap<TargetId, _> = action_rows
        .into_iter()
        .map(|(target, id, status, phase)| (target, (id, status, phase)))
        .collect();
    let query =
        targets::table.filter(targets::id.in_list(targets.iter().copied())).order(targets::id);
    let rows: Vec<TargetStateRow> = query.select(TargetStateRow::as_select()).load(conn)?;
    let candidates = rows.into_iter().map(|row| {
        let target = row.to_target_state()?;
        let action = match actions.get(&row.id) {
            Some((id, status, phase)) => {
                let state: Option<ActionState> = parse_optional_json(phase.as_deref())?;
                ActionProgress::from_action(
                    *status,
                    state.as_ref(),
                    target.newest_action == Some(*id),
                )
            }
            None => ActionProgress::None,
        };
        let candidate = RollbackCandidate {
            installed_set: target.installed.map(|installed| installed.set),
            replaced_set: target.find_replaced_set(),
            is_uncertain: target.installed_uncertain,
            unreported_set: target.install_record.unreported.map(|attempt| attempt.set),
            pending_set: target.assigned_set.filter(|_| target.status == UpdateStatus::Pending),
            action,
        };
        Ok((row.id, candidate))
    });
    candidates.collect()
}
