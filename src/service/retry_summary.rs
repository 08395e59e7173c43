//! Retry statistics over the actions that match a query.

use super::{Actor, App, Result};
use crate::domain::fiql::Query;
use crate::domain::retry::RetryState;
use crate::domain::retry::failure_cause::FailureCause;
use crate::domain::retry::history::Outcome;
use crate::store::Conn;
use crate::store::statistics::retries::{AttemptCount, RetryStateCount, RetryStatisticsQuery};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use utoipa::ToSchema;

const MAX_TOP_ENTRIES: usize = 10;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RetrySummary)]
pub struct Summary {
    /// The sum of `retryCount` over the matching actions.
    attempted: i64,
    /// The number of actions that succeeded after a retry.
    succeeded: i64,
    exhausted: i64,
    waiting: i64,
    held: i64,
    /// The ten most frequent status codes of failed attempts.
    top_status_codes: Vec<CodeCount>,
    top_causes: Vec<CauseCount>,
    success_rate_by_attempt: Vec<SuccessRate>,
}

#[derive(Debug, Serialize, ToSchema)]
struct CodeCount {
    code: i32,
    count: i64,
}

#[derive(Debug, Serialize, ToSchema)]
struct CauseCount {
    cause: FailureCause,
    count: i64,
}

#[derive(Debug, Serialize, ToSchema)]
struct SuccessRate {
    attempt: i32,
    /// The number of attempts that succeeded or failed. Canceled attempts are excluded.
    ended: i64,
    succeeded: i64,
    /// `succeeded` divided by `ended`, from 0 to 1.
    rate: f64,
}

pub(super) fn select_matching_actions(
    conn: &mut Conn,
    actor: &Actor,
    q: Option<&str>,
) -> Result<RetryStatisticsQuery> {
    let filter = q.filter(|q| !q.trim().is_empty()).map(Query::parse).transpose()?;
    let fiql_variables = actor.load_fiql_variables(conn)?;
    Ok(RetryStatisticsQuery::new(conn, actor.tenant, filter.as_ref(), fiql_variables)?)
}

/// Sums `counts` by key and returns the `MAX_TOP_ENTRIES` largest totals in descending order.
pub fn compute_top_counts<Key: Ord + Copy>(
    counts: impl Iterator<Item = (Key, i64)>,
) -> Vec<(Key, i64)> {
    let mut totals: BTreeMap<Key, i64> = BTreeMap::new();
    counts.for_each(|(key, count)| *totals.entry(key).or_default() += count);
    let mut totals: Vec<(Key, i64)> = totals.into_iter().collect();
    totals.sort_by_key(|(_, total)| Reverse(*total));
    totals.truncate(MAX_TOP_ENTRIES);
    totals
}

pub fn get_retry_summary(app: &App, actor: &Actor, q: Option<&str>) -> Result<Summary> {
    let (states, attempts, first_attempt_successes) = app.read_snapshot(|conn| {
        let actions = select_matching_actions(conn, actor, q)?;
        Ok((
            actions.count_by_retry_state(conn)?,
            actions.count_attempts(conn)?,
            actions.count_first_attempt_successes(conn)?,
        ))
    })?;
    let count_in_state = |state: RetryState, count: fn(&RetryStateCount) -> i64| {
        states.iter().find(|state_count| state_count.state == Some(state)).map_or(0, count)
    };
    let failed_attempts = || attempts.iter().filter(|group| group.cause.is_some());
    let codes = compute_top_counts(
        failed_attempts().filter_map(|group| Some((group.code?, group.attempt_count))),
    );
    let causes = compute_top_counts(
        failed_attempts().filter_map(|group| Some((group.cause?, group.attempt_count))),
    );
    Ok(Summary {
        attempted: states.iter().map(|state_count| state_count.retry_count).sum(),
        succeeded: count_in_state(RetryState::Succeeded, |state_count| {
            state_count.retried_action_count
        }),
        exhausted: count_in_state(RetryState::Exhausted, |state_count| state_count.action_count),
        waiting: count_in_state(RetryState::Waiting, |state_count| state_count.action_count),
        held: count_in_state(RetryState::Held, |state_count| state_count.action_count),
        top_status_codes: codes
            .into_iter()
            .map(|(code, count)| CodeCount { code, count })
            .collect(),
        top_causes: causes.into_iter().map(|(cause, count)| CauseCount { cause, count }).collect(),
        success_rate_by_attempt: compute_success_rates(&attempts, first_attempt_successes),
    })
}

fn compute_success_rates(
    attempts: &[AttemptCount],
    first_attempt_successes: i64,
) -> Vec<SuccessRate> {
    let mut totals = BTreeMap::from([(1, (first_attempt_successes, first_attempt_successes))]);
    for group in attempts.iter().filter(|group| group.outcome != Outcome::Canceled) {
        let (ended, succeeded) = totals.entry(group.number).or_default();
        *ended += group.attempt_count;
        *succeeded += if group.outcome == Outcome::Succeeded { group.attempt_count } else { 0 };
    }
    let rates = totals.into_iter().filter(|(_, (ended, _))| *ended > 0).map(
        |(attempt, (ended, succeeded))| SuccessRate {
            attempt,
            ended,
            succeeded,
            rate: succeeded as f64 / ended as f64,
        },
    );
    rates.collect()
}
