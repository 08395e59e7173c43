//! The parts that several scheduler steps share.

use crate::domain::action_source::ActionSource;
use crate::domain::ids::{GroupId, TargetId};
use crate::service::list_query::load_fiql_variables;
use crate::service::unit_of_work::UnitOfWork;
use crate::service::{App, Result};
use crate::store::action_sources::exclusions;
use crate::store::catalog::types;
use crate::store::targets::aggregate::LoadOptions;
use crate::store::{actions, tenants};
use std::collections::BTreeSet;

/// Locks the targets and then the source, and runs `operation` only if the source's next step and
/// deployment spec still equal those of `snapshot`.
pub(super) fn run_step_if_current(
    app: &App,
    snapshot: &ActionSource,
    load_options: &[LoadOptions],
    operation: impl FnOnce(&mut UnitOfWork<'_>) -> Result<()>,
) -> Result<()> {
    app.begin_unaudited().run(|tx| {
        tx.run_unit_of_work_for_source(Some(snapshot.id), load_options, |unit_of_work| {
            let is_next = |source: &mut ActionSource| {
                (source.compute_next_step(), &source.deployment)
                    == (snapshot.compute_next_step(), &snapshot.deployment)
            };
            if unit_of_work.lock_primary_source()?.is_some_and(is_next) {
                operation(unit_of_work)
            } else {
                Ok(())
            }
        })
    })
}

pub(super) fn assign_chunk(
    unit_of_work: &mut UnitOfWork<'_>,
    snapshot: &ActionSource,
    group: GroupId,
    targets: &[TargetId],
) -> Result<()> {
    let settings = tenants::load_settings(unit_of_work.conn(), snapshot.tenant)?;
    let Some(chunk_assignment) = unit_of_work
        .lock_primary_source()?
        .and_then(|source| source.claim_next_chunk(group, &settings))
    else {
        return Ok(());
    };
    let incompatible_ids = types::find_incompatible_targets(
        unit_of_work.conn(),
        snapshot.deployment.action_spec.set,
        targets,
    )?;
    let unscheduled = if chunk_assignment.schedule { targets } else { &[] };
    let reassigned = actions::find_reassigned_targets(unit_of_work.conn(), snapshot, unscheduled)?;
    let excluded = find_excluded_targets(unit_of_work, targets)?;
    for target in targets {
        if let Some(handle) = unit_of_work.find_target(*target, &snapshot.audit.created_by) {
            match incompatible_ids.binary_search(target) {
                Ok(_) => handle.target.skip_incompatible_target(&chunk_assignment, handle.stamp)?,
                Err(_) if excluded.contains(target) => handle.target.skip_excluded_target(
                    &chunk_assignment.assignment,
                    chunk_assignment.schedule,
                    handle.id_allocator,
                    handle.stamp,
                )?,
                Err(_) if reassigned.contains(target) => handle.target.skip_reassigned_target(
                    &chunk_assignment.assignment,
                    handle.id_allocator,
                    handle.stamp,
                )?,
                Err(_) => handle.target.apply_chunk_assignment(
                    &chunk_assignment,
                    handle.id_allocator,
                    handle.stamp,
                )?,
            }
        }
    }
    Ok(())
}

/// Finds the `targets` that match an exclusion of the locked primary source.
pub(super) fn find_excluded_targets(
    unit_of_work: &mut UnitOfWork<'_>,
    targets: &[TargetId],
) -> Result<BTreeSet<TargetId>> {
    let source = unit_of_work
        .lock_primary_source()?
        .filter(|source| !source.safety.exclusions.queries.is_empty());
    let Some(source) = source.cloned() else { return Ok(BTreeSet::new()) };
    let now = unit_of_work.now();
    let variables = load_fiql_variables(unit_of_work.conn(), source.tenant, now)?;
    Ok(exclusions::find_matching_targets(unit_of_work.conn(), &source, targets, variables)?)
}
