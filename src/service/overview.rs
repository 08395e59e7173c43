//! Overview of a tenant's target statuses, open failures and unfinished action sources.

use super::{Actor, App, Result};
use crate::domain::action::state::Status;
use crate::domain::action_details::ActionDetails;
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::ids::ActionId;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::statistics::EndedAttemptCount;
use crate::domain::time::{Duration, Timestamp};
use crate::domain::update_status::UpdateStatus;
use crate::store::entity::Entity;
use crate::store::statistics::{overview, status_counters};
use crate::store::{Conn, action_sources};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Bounds the number of failure groups, because devices can send arbitrary status codes.
const MAX_FAILURE_GROUPS: usize = 20;

/// The open failures that have the same `cause` and `code`.
#[derive(Debug, Clone)]
pub struct FailureGroup {
    pub cause: FailureCause,
    pub code: Option<i32>,
    /// The number of actions that have failed permanently.
    pub failed: i64,
    pub retrying: i64,
    /// The device's message for the last failure of the group's newest action.
    pub message: Option<String>,
}

#[derive(Debug, Clone)]
pub struct FailureSummary {
    /// Sorted by `failed` and then by `retrying`, in descending order.
    pub groups: Vec<FailureGroup>,
    pub omitted_group_count: usize,
    pub failed: i64,
    pub retrying: i64,
}

pub struct Overview {
    pub targets: Vec<(UpdateStatus, i64)>,
    pub failures: FailureSummary,
    pub attempts: Vec<EndedAttemptCount>,
    /// The unfinished action sources, oldest first.
    pub sources: Vec<ActionSourceDetails>,
}

/// Returns `None` if the tenant has no action and no unfinished action source. Attempts since
/// `start` are counted in buckets of length `period`.
pub fn get_overview(
    app: &App,
    actor: &Actor,
    start: Timestamp,
    period: Duration,
) -> Result<Option<Overview>> {
    app.read_snapshot(|conn| {
        let unfinished_ids = action_sources::list_unfinished_sources(conn, actor.tenant)?;
        if unfinished_ids.is_empty() && !overview::has_actions(conn, actor.tenant)? {
            return Ok(None);
        }
        Ok(Some(Overview {
            targets: status_counters::count_targets_by_status(conn, Some(actor.tenant))?,
            failures: load_failure_summary(conn, actor)?,
            attempts: overview::count_ended_attempts(conn, actor.tenant, start, period)?,
            sources: ActionSourceDetails::load_by_ids(conn, &unfinished_ids)?,
        }))
    })
}

/// Returns the earliest end time of an attempt since `start`.
pub fn find_first_attempt_time(
    app: &App,
    actor: &Actor,
    start: Timestamp,
) -> Result<Option<Timestamp>> {
    app.read_snapshot(|conn| Ok(overview::find_earliest_attempt_time(conn, actor.tenant, start)?))
}

pub fn get_failure_summary(app: &App, actor: &Actor) -> Result<FailureSummary> {
    app.read_snapshot(|conn| load_failure_summary(conn, actor))
}

fn load_failure_summary(conn: &mut Conn, actor: &Actor) -> Result<FailureSummary> {
    let mut merged: BTreeMap<(FailureCause, Option<i32>), (FailureGroup, ActionId)> =
        BTreeMap::new();
    for row in overview::count_unresolved_failures(conn, actor.tenant)? {
        let empty = FailureGroup {
            cause: row.cause,
            code: row.code,
            failed: 0,
            retrying: 0,
            message: None,
        };
        let (group, newest) =
            merged.entry((row.cause, row.code)).or_insert((empty, row.newest_action));
        *(if row.status == Status::Error { &mut group.failed } else { &mut group.retrying }) +=
            row.action_count;
        *newest = row.newest_action.max(*newest);
    }
    let (failed, retrying) = merged
        .values()
        .fold((0, 0), |sum, (group, _)| (sum.0 + group.failed, sum.1 + group.retrying));
    let omitted_group_count = merged.len().saturating_sub(MAX_FAILURE_GROUPS);
    let mut sorted_groups: Vec<(FailureGroup, ActionId)> = merged.into_values().collect();
    sorted_groups.sort_by_key(|(group, _)| Reverse((group.failed, group.retrying)));
    let (mut groups, newest): (Vec<FailureGroup>, Vec<i64>) =
        sorted_groups.into_iter().take(MAX_FAILURE_GROUPS).map(|(group, id)| (group, id.0)).unzip();
    for (group, mut newest_action) in
        groups.iter_mut().zip(ActionDetails::load_in_order(conn, &newest)?)
    {
        group.message =
            newest_action.action.retries.history.pop().and_then(|failure| failure.message);
    }
    Ok(FailureSummary { groups, omitted_group_count, failed, retrying })
}
