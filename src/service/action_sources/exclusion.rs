//! Excludes targets from an action source.
//!
//! The request stores the query and its current matches in one transaction. Scheduler steps then
//! exclude their actions, so the work survives a crash.

use super::SourceRef;
use super::steps::run_step_if_current;
use super::target_selection::{
    SelectionInput, compute_fingerprint, list_matching_targets, select_members,
};
use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::action_source::{ActionSource, SchedulerStep};
use crate::domain::audit::SYSTEM_USERNAME;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, SourceId, TargetId};
use crate::domain::time::Timestamp;
use crate::service::guard_updates::save_locked_sources;
use crate::service::idempotency::IdempotencyKey;
use crate::service::list_query::load_fiql_variables;
use crate::service::unit_of_work::UnitOfWork;
use crate::service::{Actor, App, Result};
use crate::store::action_sources::{self, LockedSources, exclusions, members};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{Conn, PoolKind};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ExclusionResult {
    /// The number of matching targets that were not excluded before.
    pub excluded: usize,
    /// Identifies the matching targets.
    #[serde(skip)]
    pub fingerprint: String,
}

pub fn exclude_targets(
    app: &App,
    actor: &Actor,
    source_ref: SourceRef,
    input: &SelectionInput,
    key: Option<&IdempotencyKey>,
) -> Result<ExclusionResult> {
    input.validate_reason()?;
    let query = input.q.as_deref().ok_or_else(|| {
        DomainError::invalid_field("q", "is required, to select the targets to exclude")
    })?;
    // The queries can be slow, so they run before the transaction. Their error is deferred, because
    // a repeated request must get the stored response regardless.
    let selection = app.read_snapshot(|conn| {
        let source = source_ref.load_undeleted_source(conn, actor)?;
        let matching_ids = list_matching_targets(conn, actor, query)?;
        let targets = select_members(conn, &source, Some(&matching_ids))?;
        let mut excluded: HashSet<TargetId> =
            exclusions::list_excluded_targets(conn, source.id)?.into_iter().collect();
        for earlier_query in &source.safety.exclusions.queries {
            excluded.extend(list_matching_targets(conn, actor, earlier_query)?);
        }
        let result = ExclusionResult {
            excluded: targets.iter().filter(|id| !excluded.contains(id)).count(),
            fingerprint: compute_fingerprint(&targets)?,
        };
        Ok((targets, result))
    });
    if input.dry_run == Some(true) {
        return Ok(selection?.1);
    }
    let result = app.begin_audited(actor).with_general_pool().run_idempotent(key, |tx| {
        let (targets, result) = selection?;
        input.validate_fingerprint(&result.fingerprint)?;
        let mut locked = LockedSources::new(tx.conn, &[], &[source_ref.1])?;
        for source in locked.sources.0.values_mut() {
            add_exclusion(tx.conn, source, query, &targets, actor.now())?;
            source.audit.record_modification(actor.create_stamp());
        }
        save_locked_sources(tx.conn, &locked, actor.now())?;
        Ok(result)
    })?;
    run_pending_steps(app, source_ref.1)?;
    Ok(result)
}

/// Adds `query` to the locked `source`, with the `targets` that currently match it.
pub(super) fn add_exclusion(
    conn: &mut Conn,
    source: &mut ActionSource,
    query: &str,
    targets: &[TargetId],
    now: Timestamp,
) -> Result<()> {
    let chunks: Vec<&[TargetId]> = targets.chunks(CHUNK_SIZE).collect();
    let first_index = source.add_exclusion(query, chunks.len(), now)?;
    Ok(exclusions::insert_chunks(conn, source.id, first_index, &chunks)?)
}

/// Runs the exclusion steps of source `id`, so that the response follows their effects.
pub(super) fn run_pending_steps(app: &App, id: SourceId) -> Result<()> {
    while let Some(source) =
        app.read_snapshot(|conn| Ok(action_sources::load_sources_with_groups(conn, &[id])?.pop()))?
        && let SchedulerStep::ExcludeChunk { chunk_index } = source.compute_next_step()
    {
        run_exclusion_step(app, &source, chunk_index)?;
    }
    Ok(())
}

pub(super) fn run_exclusion_step(app: &App, source: &ActionSource, chunk_index: i32) -> Result<()> {
    let actions = app.db.with_connection(PoolKind::PointQuery, |conn| {
        let targets = exclusions::load_chunk(conn, source.id, chunk_index)?;
        members::find_member_actions(conn, source.id, &targets)
    })?;
    run_step_if_current(app, source, &build_load_options(&actions), |unit_of_work| {
        if let Some(source) = unit_of_work.lock_primary_source()? {
            source.safety.exclusions.pending_chunks.start += 1;
        }
        exclusions::delete_chunk(unit_of_work.conn(), source.id, chunk_index)?;
        exclude_actions(unit_of_work, &actions)
    })
}

/// Excludes the changed `targets` from each action source whose exclusions they now match.
pub(super) fn exclude_changed_targets(app: &App, targets: &[TargetId]) -> Result<()> {
    let actions = app.read_snapshot(|conn| {
        let mut actions = Vec::new();
        for source in exclusions::list_excluding_sources(conn)? {
            let variables = load_fiql_variables(conn, source.tenant, app.now())?;
            let matching_ids = Vec::from_iter(exclusions::find_matching_targets(
                conn, &source, targets, variables,
            )?);
            actions.extend(members::find_member_actions(conn, source.id, &matching_ids)?);
        }
        Ok(actions)
    })?;
    if actions.is_empty() {
        return Ok(());
    }
    app.begin_unaudited().run(|tx| {
        tx.run_unit_of_work(&build_load_options(&actions), |unit_of_work| {
            exclude_actions(unit_of_work, &actions)
        })
    })
}

fn build_load_options(actions: &[(ActionId, TargetId)]) -> Vec<LoadOptions> {
    actions.iter().map(|(action, target)| LoadOptions::from_action(*target, *action)).collect()
}

fn exclude_actions(
    unit_of_work: &mut UnitOfWork<'_>,
    actions: &[(ActionId, TargetId)],
) -> Result<()> {
    for (action, target) in actions {
        // The action or the target may have been deleted before the lock was taken.
        if let Some(handle) = unit_of_work.find_target(*target, SYSTEM_USERNAME)
            && handle.target.get_action(*action).is_ok()
        {
            handle.target.exclude_action(*action, handle.stamp)?;
        }
    }
    Ok(())
}
