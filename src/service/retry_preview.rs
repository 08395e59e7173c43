//! Previews the delays of a retry policy, and replays recorded failures against it.

use super::actions::ActionRef;
use super::retry_summary::select_matching_actions;
use super::{Actor, App, Result};
use crate::domain::error::{DomainError, ErrorKind};
use crate::domain::ids::ActionId;
use crate::domain::maintenance_window::{MaintenanceWindow, WindowSpec};
use crate::domain::retry::failure_cause::{AttemptMessages, Failure};
use crate::domain::retry::policy::{PolicyInput, RetryPolicy};
use crate::domain::time::{Duration, Timestamp};
use crate::store::Conn;
use crate::store::actions::status_history;
use crate::store::statistics::retries::{FailedAttempt, RetryStatisticsQuery};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::ops::Range;
use utoipa::ToSchema;

const PREVIEW_WINDOW_COUNT: usize = 5;
const CHUNK_SIZE: usize = 2000;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PreviewInput {
    pub retry: Option<PolicyInput>,
    /// If set, the preview has the exact delays and maintenance window intervals of this action.
    pub action_id: Option<ActionId>,
    /// FIQL on actions, whose failures are replayed against `retry`. An empty string matches all.
    pub q: Option<String>,
    pub maintenance_window: Option<WindowSpec>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = RetryPreview)]
pub struct Preview {
    pub retries: Vec<Delay>,
    pub replay: Option<Replay>,
    /// The next five intervals in which the maintenance window is open.
    pub openings: Option<Vec<WindowInterval>>,
}

#[skip_serializing_none]
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delay {
    pub retry: u32,
    pub min_delay_millis: Duration,
    pub max_delay_millis: Duration,
    pub delay_millis: Option<Duration>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    pub failures: i64,
    /// The number of failures that the policy's matcher would retry.
    pub would_retry: i64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct WindowInterval {
    start: Timestamp,
    end: Timestamp,
}

pub fn preview_retry_policy(app: &App, actor: &Actor, input: PreviewInput) -> Result<Preview> {
    let policy = input.retry.map(PolicyInput::into_source_policy).transpose()?;
    let window = input
        .maintenance_window
        .map(|spec| MaintenanceWindow::try_new(spec, app.now()))
        .transpose()?;
    if policy.is_none() && (window.is_none() || input.q.is_some()) {
        return Err(DomainError::new(
            ErrorKind::Invalid,
            "retry is required: it is the policy to preview.",
        )
        .into());
    }
    let action = input.action_id;
    let replay = app.read_snapshot(|conn| {
        action
            .map(|id| ActionRef { id, controller_id: None }.load_action(conn, actor))
            .transpose()?;
        let (Some(policy), Some(q)) = (&policy, &input.q) else { return Ok(None) };
        let actions = select_matching_actions(conn, actor, Some(q))?;
        replay_failures(conn, &actions, policy).map(Some)
    })?;
    let retries = policy.iter().flat_map(|RetryPolicy { max_retries, delay_policy, .. }| {
        (1..=max_retries.unsigned_abs()).map(move |retry| {
            let (min_delay_millis, max_delay_millis) =
                delay_policy.compute_delay_range(retry).into_inner();
            let delay_millis = action.map(|action| delay_policy.compute_delay(action, retry));
            Delay { retry, min_delay_millis, max_delay_millis, delay_millis }
        })
    });
    let to_interval = |Range { start, end }| WindowInterval { start, end };
    let openings = window.map(|window| match action {
        Some(action) => window
            .iter_occurrences(action, app.now())
            .take(PREVIEW_WINDOW_COUNT)
            .map(to_interval)
            .collect(),
        None => window
            .iter_occurrences_without_jitter(app.now())
            .take(PREVIEW_WINDOW_COUNT)
            .map(to_interval)
            .collect(),
    });
    Ok(Preview { retries: retries.collect(), replay, openings })
}

fn replay_failures(
    conn: &mut Conn,
    actions: &RetryStatisticsQuery,
    policy: &RetryPolicy,
) -> Result<Replay> {
    let mut replay = Replay::default();
    let matcher = policy.status_code_matcher.as_ref();
    let mut count_failures = |cause, code, details: &[String], failures: i64| {
        let failure = Failure { cause, code, message: None, details };
        replay.failures += failures;
        replay.would_retry +=
            if matcher.is_none_or(|matcher| matcher.allows_retry(&failure)) { failures } else { 0 };
    };
    // Only a matcher with `messages` needs the status history of each attempt.
    if matcher.is_none_or(|matcher| matcher.messages.is_empty()) {
        for group in actions.count_attempts(conn)? {
            group
                .cause
                .into_iter()
                .for_each(|cause| count_failures(cause, group.code, &[], group.attempt_count));
        }
        return Ok(replay);
    }
    for chunk in actions.list_failed_attempt_ids(conn)?.chunks(CHUNK_SIZE) {
        let failures = FailedAttempt::load_by_ids(conn, chunk)?;
        let ids: Vec<_> = failures.iter().map(|failure| (failure.action, failure.id)).collect();
        let attempt_messages = status_history::load_attempt_messages(conn, &ids)?;
        for failure in failures {
            // The status history may have been truncated since the failure.
            let logged_details =
                attempt_messages.get(&failure.id).map(AttemptMessages::find_attempt_lines);
            count_failures(
                failure.cause,
                failure.code,
                logged_details.unwrap_or(failure.message.as_slice()),
                1,
            );
        }
    }
    Ok(replay)
}
