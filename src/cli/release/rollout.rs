//! Starts a release's rollout and waits for it to end.

use super::Rollout;
use super::existing_rollout::validate_existing_rollout;
use super::outcome::{format_status_line, get_exit_code, is_paused_for};
use super::resources::find_or_create_resource;
use super::rollout_request::RolloutRequest;
use crate::cli::progress::Progress;
use crate::client::management::StatusCounts;
use crate::client::{ManagementClient, RequestError};
use crate::domain::action_source::SourceStatus;
use crate::domain::action_source::pause::PauseReason;
use crate::domain::safety::FailureResponse;
use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use std::time::{Duration, Instant};

const STATUS_POLL_INTERVAL: Duration = Duration::from_secs(1);
const STATUS_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Maximum time the server may be unreachable, such as during an upgrade, before `--wait` fails.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(300);
/// Maximum time to wait for an automatic rollback. None follows a pause that timeouts caused.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn start_rollout(
    api: &ManagementClient,
    request: &RolloutRequest,
    set_id: i64,
) -> Result<Rollout> {
    let body = request.build_body(api, Some(set_id)).await?;
    let (rollout, is_created): (Rollout, _) =
        find_or_create_resource(api, "rollouts", &["name"], &body)
            .await
            .context("cannot create the rollout")?;
    if !is_created {
        validate_existing_rollout(api, &rollout, request, &body).await?;
    }
    Ok(fetch_and_start_rollout(api, rollout.id).await?)
}

/// Fetches rollout `id`, first starting it if its status is `ready` and it has no `startAt`.
async fn fetch_and_start_rollout(api: &ManagementClient, id: i64) -> Result<Rollout, RequestError> {
    let rollout: Rollout = api.get_rollout(id).await?;
    if rollout.status != SourceStatus::Ready || rollout.start_at.is_some() {
        return Ok(rollout);
    }
    let start_result = api.start_rollout(id).await;
    let rollout: Rollout = api.get_rollout(id).await?;
    // Ignore the start error if another client has started the rollout concurrently.
    if rollout.status == SourceStatus::Ready {
        start_result?;
    }
    Ok(rollout)
}

pub async fn wait_for_rollout(
    api: &ManagementClient,
    request: &RolloutRequest,
    mut rollout: Rollout,
    timeout: Option<Duration>,
) -> Result<Rollout> {
    let started_at = Instant::now();
    let mut last_response_at = Instant::now();
    let mut progress = Progress::new(rollout.progress.total_targets);
    let mut rollback_deadline = None;
    // The server rolls back shortly after the pause, and the result must include that rollback.
    let mut awaits_rollback = |rollout: &Rollout| {
        is_rollback_expected(request, rollout)
            && Instant::now() < *rollback_deadline.get_or_insert(Instant::now() + ROLLBACK_TIMEOUT)
    };
    while (get_exit_code(&rollout).is_none() || awaits_rollback(&rollout))
        && timeout.is_none_or(|limit| started_at.elapsed() < limit)
    {
        let StatusCounts { finished, error, cancelled, .. } =
            rollout.progress.total_targets_per_status;
        progress.update_status(finished + error + cancelled, &format_status_line(&rollout), "");
        tokio::time::sleep(STATUS_POLL_INTERVAL).await;
        match tokio::time::timeout(STATUS_REQUEST_TIMEOUT, fetch_and_start_rollout(api, rollout.id))
            .await
        {
            Ok(Ok(latest)) => {
                rollout = latest;
                last_response_at = Instant::now();
            }
            // A 404 without an error message comes from a proxy whose upstream is unavailable.
            Ok(Err(RequestError::Status { status: StatusCode::NOT_FOUND, message: Some(_) })) => {
                rollout.status = SourceStatus::Deleted
            }
            Ok(Err(error))
                if !error.is_transient() && error.status() != Some(StatusCode::NOT_FOUND) =>
            {
                return Err(error.into());
            }
            _ => ensure!(
                last_response_at.elapsed() < UNREACHABLE_TIMEOUT,
                "the server is unreachable; run the command again to resume waiting"
            ),
        }
    }
    Ok(rollout)
}

/// Returns whether `rollout` is paused for a reason to which `"onFailure": "rollback"` can apply.
fn is_rollback_expected(request: &RolloutRequest, rollout: &Rollout) -> bool {
    use PauseReason::*;
    request.safety.as_ref().is_some_and(|safety| safety.on_failure == FailureResponse::Rollback)
        && [FailureRate, ErrorThreshold, SuccessThreshold]
            .into_iter()
            .any(|reason| is_paused_for(rollout, reason))
}
