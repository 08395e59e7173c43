//! Usage statistics of distribution sets.

use crate::domain::action::state::Status;
use crate::domain::action_source::{ActionSourceKind, SourceStatus};
use crate::domain::catalog::distribution_set::DistributionSet;
use crate::domain::ids::DistributionSetId;
use crate::service::{Actor, App, Result};
use crate::store::catalog::statistics;
use crate::store::statistics::status_counters;

pub fn count_actions(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
) -> Result<Vec<(Status, i64)>> {
    app.get_entity::<DistributionSet>(actor, id)?;
    app.read_snapshot(|conn| Ok(status_counters::count_actions_for_set(conn, id)?))
}

pub fn count_rollouts(
    app: &App,
    actor: &Actor,
    id: DistributionSetId,
) -> Result<Vec<(SourceStatus, i64)>> {
    app.get_entity::<DistributionSet>(actor, id)?;
    app.read_snapshot(|conn| {
        Ok(statistics::count_sources_by_status(conn, id, ActionSourceKind::Rollout)?)
    })
}

pub fn count_auto_assignments(app: &App, actor: &Actor, id: DistributionSetId) -> Result<i64> {
    app.get_entity::<DistributionSet>(actor, id)?;
    let counts = app.read_snapshot(|conn| {
        Ok(statistics::count_sources_by_status(conn, id, ActionSourceKind::AutoAssignment)?)
    })?;
    Ok(counts
        .iter()
        .filter(|(status, _)| *status != SourceStatus::Deleted)
        .map(|(_, count)| count)
        .sum())
}
