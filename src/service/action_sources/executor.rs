//! Executes the scheduler steps of action sources, each in one short transaction.
//!
//! A step is prepared without locks, and executed only if it is still the next step under the
//! locks.

use super::steps::{assign_chunk, run_step_if_current};
use super::{exclusion, rollback, stragglers, target_matching};
use crate::domain::action_source::rollout_group::CHUNK_SIZE;
use crate::domain::action_source::{ActionSource, SchedulerStep};
use crate::domain::audit::SYSTEM_USERNAME;
use crate::domain::ids::{GroupId, SourceId};
use crate::service::{App, Result};
use crate::store::action_sources::{self, group_chunks};
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{PoolKind, actions};

pub fn list_due_sources(app: &App) -> Result<Vec<SourceId>> {
    Ok(app.db.with_connection(PoolKind::PointQuery, |conn| {
        action_sources::list_due_sources(conn, app.now())
    })?)
}

/// Returns whether the source may have another step due immediately.
pub fn run_next_step(app: &App, id: SourceId) -> Result<bool> {
    let loaded = app.db.with_connection(PoolKind::PointQuery, |conn| {
        action_sources::load_sources_with_groups(conn, &[id])
    })?;
    let Some(source) = loaded.first() else { return Ok(false) };
    match source.compute_next_step() {
        SchedulerStep::AssignChunk { group, chunk_index: chunk } => {
            run_assign_step(app, source, group, chunk)?
        }
        SchedulerStep::ScanTargets { after } => target_matching::scan_targets(app, source, after)?,
        SchedulerStep::CancelActions { after } => run_cancel_step(app, source, after)?,
        SchedulerStep::RollBack => rollback::run_rollback_step(app, source)?,
        SchedulerStep::ExcludeChunk { chunk_index } => {
            exclusion::run_exclusion_step(app, source, chunk_index)?
        }
        SchedulerStep::FindStragglers { after } => {
            stragglers::run_straggler_step(app, source, after)?
        }
        SchedulerStep::EvaluateGroups => return run_evaluate_step(app, source),
    }
    Ok(true)
}

fn run_assign_step(app: &App, source: &ActionSource, group: GroupId, chunk: i32) -> Result<()> {
    let targets = app.db.with_connection(PoolKind::PointQuery, |conn| {
        group_chunks::load_chunk_targets(conn, group, chunk..chunk + 1)
    })?;
    let load_options: Vec<LoadOptions> =
        targets.iter().copied().map(LoadOptions::new_for_assignment).collect();
    run_step_if_current(app, source, &load_options, |unit_of_work| {
        assign_chunk(unit_of_work, source, group, &targets)
    })
}

fn run_cancel_step(app: &App, source: &ActionSource, after: i64) -> Result<()> {
    let open_actions = app.db.with_connection(PoolKind::PointQuery, |conn| {
        actions::list_open_actions_for_source(conn, source.id, after, CHUNK_SIZE)
    })?;
    let load_options: Vec<LoadOptions> =
        open_actions.iter().map(|(_, target)| LoadOptions::new(*target)).collect();
    run_step_if_current(app, source, &load_options, |unit_of_work| {
        // If the rollout was deleted while it was stopping, its cursor was reset: skip this step.
        let Some(locked) =
            unit_of_work.lock_primary_source()?.filter(|locked| locked.status == source.status)
        else {
            return Ok(());
        };
        locked.cursor = open_actions.last().map(|(action, _)| action.0);
        for (action, target) in &open_actions {
            if let Some(handle) = unit_of_work.find_target(*target, SYSTEM_USERNAME) {
                handle.target.withdraw_action(*action, source, handle.stamp)?;
            }
        }
        Ok(())
    })
}

fn run_evaluate_step(app: &App, snapshot: &ActionSource) -> Result<bool> {
    let mut has_more = false;
    run_step_if_current(app, snapshot, &[], |unit_of_work| {
        let now = unit_of_work.now();
        if let Some(source) = unit_of_work.lock_primary_source()? {
            source.evaluate_status(now);
            has_more = source.due_at.is_some_and(|due_at| due_at <= now);
        }
        Ok(())
    })?;
    Ok(has_more)
}
