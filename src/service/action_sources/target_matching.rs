//! Target matching for auto-assignments and dynamic rollouts: one scan of all targets at the
//! start, and afterwards a check of each target that changes.

use super::exclusion;
use super::steps::{assign_chunk, find_excluded_targets, run_step_if_current};
use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::action_source::{ActionSource, ActionSourceKind};
use crate::domain::ids::{SourceId, TargetId};
use crate::service::guard_updates::save_locked_sources;
use crate::service::list_query::load_fiql_variables;
use crate::service::unit_of_work::UnitOfWork;
use crate::service::{App, Error, Result};
use crate::store::action_sources::target_matching::{self, TargetCandidates};
use crate::store::action_sources::{self, LockedSources, group_chunks};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::targets::{change_queue, excluded_sets};
use crate::store::{Conn, PoolKind, actions, tenants};
use std::collections::BTreeSet;

/// The number of target ids that one scan step covers.
const SCAN_RANGE_SIZE: i64 = 20_000;

/// Processes one chunk of the target change queue. Returns whether more entries may remain.
pub fn process_changed_targets(app: &App) -> Result<bool> {
    let (entries, targets) = app.db.with_connection(PoolKind::PointQuery, |conn| {
        change_queue::load_next_batch(conn, CHUNK_SIZE)
    })?;
    if entries.is_empty() {
        return Ok(false);
    }
    exclusion::exclude_changed_targets(app, &targets)?;
    // Read the sources after the queue: a source that starts later finds the targets in its scan.
    for source in
        app.db.with_connection(PoolKind::PointQuery, action_sources::list_watching_sources)?
    {
        match match_changed_targets(app, &source, &targets) {
            Err(error @ Error::Unavailable(..)) => return Err(error),
            Err(error) => {
                let error = format!("{error:#}");
                tracing::error!(source = source.id.0, error, "cannot match the changed targets");
                fall_back_to_scan(app, source.id)?;
            }
            Ok(()) => {}
        }
    }
    app.begin_unaudited().run(|tx| Ok(change_queue::delete_entries(tx.conn, entries)?))?;
    Ok(targets.len() == CHUNK_SIZE)
}

fn match_changed_targets(app: &App, source: &ActionSource, targets: &[TargetId]) -> Result<()> {
    let candidates = app.db.with_connection(PoolKind::General, |conn| {
        find_unassigned_targets(conn, source, TargetCandidates::Ids(targets), app.now())
    })?;
    if candidates.is_empty() {
        return Ok(());
    }
    let load_options = build_load_options(&candidates);
    app.begin_unaudited().run(|tx| {
        tx.run_unit_of_work_for_source(Some(source.id), &load_options, |unit_of_work| {
            assign_matching_targets(unit_of_work, &candidates)
        })
    })
}

/// Schedules a scan of all targets for source `id`, which the scheduler retries with a backoff. The
/// shared queue can then advance for the other sources, and this source misses no target.
fn fall_back_to_scan(app: &App, id: SourceId) -> Result<()> {
    app.begin_unaudited().run(|tx| {
        let mut locked = LockedSources::new(tx.conn, &[], &[id])?;
        locked.sources.0.values_mut().for_each(|source| source.schedule_full_scan(app.now()));
        save_locked_sources(tx.conn, &locked, app.now())
    })
}

pub(super) fn scan_targets(app: &App, source: &ActionSource, after_id: TargetId) -> Result<()> {
    let range_end = TargetId(after_id.0 + SCAN_RANGE_SIZE);
    let (candidates, last_target_id) = app.read_snapshot(|conn| {
        Ok((
            find_unassigned_targets(
                conn,
                source,
                TargetCandidates::Range { after_id, max_id: range_end },
                app.now(),
            )?,
            target_matching::get_max_target_id(conn)?,
        ))
    })?;
    let last_scanned_id = candidates.get(CHUNK_SIZE - 1).copied().unwrap_or(range_end);
    run_step_if_current(app, source, &build_load_options(&candidates), |unit_of_work| {
        if let Some(source) = unit_of_work.lock_primary_source()? {
            source.cursor = (last_scanned_id < last_target_id).then_some(last_scanned_id.0);
        }
        assign_matching_targets(unit_of_work, &candidates)
    })
}

fn build_load_options(targets: &[TargetId]) -> Vec<LoadOptions> {
    targets.iter().copied().map(LoadOptions::new_for_assignment).collect()
}

fn find_unassigned_targets(
    conn: &mut Conn,
    source: &ActionSource,
    pool: TargetCandidates<'_>,
    now: crate::domain::time::Timestamp,
) -> Result<Vec<TargetId>> {
    let fiql_variables = load_fiql_variables(conn, source.tenant, now)?;
    Ok(target_matching::find_unassigned_targets(conn, source, pool, CHUNK_SIZE, fiql_variables)?)
}

fn assign_matching_targets(
    unit_of_work: &mut UnitOfWork<'_>,
    candidates: &[TargetId],
) -> Result<()> {
    let Some(source) = unit_of_work
        .lock_primary_source()?
        .filter(|source| source.is_matching_targets() && !candidates.is_empty())
        .cloned()
    else {
        return Ok(());
    };
    let now = unit_of_work.now();
    // `candidates` were read without locks, so they may have changed or been assigned by another
    // node.
    let mut targets = find_unassigned_targets(
        unit_of_work.conn(),
        &source,
        TargetCandidates::Ids(candidates),
        now,
    )?;
    if source.kind == ActionSourceKind::AutoAssignment {
        exclude_higher_priority_matches(unit_of_work.conn(), &source, &mut targets, now)?;
    }
    let assignment =
        source.build_assignment(None, &tenants::load_settings(unit_of_work.conn(), source.tenant)?);
    let username = &source.audit.created_by;
    targets.retain(|target| {
        unit_of_work
            .find_target(*target, username)
            .is_some_and(|handle| handle.target.has_action_capacity(&assignment))
    });
    let Some(locked) = unit_of_work.lock_primary_source()? else { return Ok(()) };
    match locked.add_targets(&mut targets, now) {
        Some((group, number)) => {
            group_chunks::insert_chunks(unit_of_work.conn(), &[(group, number, &targets)])?;
            assign_chunk(unit_of_work, &source, group, &targets)
        }
        None => {
            let reassigned =
                actions::find_reassigned_targets(unit_of_work.conn(), &source, &targets)?;
            let excluded = find_excluded_targets(unit_of_work, &targets)?;
            targets.iter().try_for_each(|target| -> Result<()> {
                let handle = unit_of_work.get_target(*target, username)?;
                if excluded.contains(target) {
                    return Ok(handle.target.skip_excluded_target(
                        &assignment,
                        true,
                        handle.id_allocator,
                        handle.stamp,
                    )?);
                }
                if reassigned.contains(target) {
                    return Ok(handle.target.skip_reassigned_target(
                        &assignment,
                        handle.id_allocator,
                        handle.stamp,
                    )?);
                }
                Ok(handle
                    .target
                    .assign_set(&assignment, handle.id_allocator, handle.stamp)
                    .map(drop)?)
            })
        }
    }
}

/// Removes from `targets` those that a higher-priority running auto-assignment matches. They are
/// excluded permanently; otherwise `source` would assign them once that query stopped matching.
fn exclude_higher_priority_matches(
    conn: &mut Conn,
    source: &ActionSource,
    targets: &mut Vec<TargetId>,
    now: crate::domain::time::Timestamp,
) -> Result<()> {
    let (fiql_variables, set) =
        (load_fiql_variables(conn, source.tenant, now)?, source.deployment.action_spec.set);
    for other_source in action_sources::list_watching_sources(conn)?
        .iter()
        .rev()
        .filter(|other_source| other_source.has_priority_over(source))
    {
        let excluded_ids: BTreeSet<TargetId> =
            target_matching::find_matching_targets(conn, other_source, targets, fiql_variables)?
                .into_iter()
                .collect();
        targets.retain(|target| !excluded_ids.contains(target));
        // Exclusions are per set, so recording one would also block an `other_source` that has the
        // same set.
        if other_source.deployment.action_spec.set != set {
            excluded_sets::insert_exclusions(
                conn,
                excluded_ids.into_iter().map(|target| (target, set)),
            )?;
        }
        if targets.is_empty() {
            break;
        }
    }
    Ok(())
}
