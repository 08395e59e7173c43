//! Retry endpoints, and the API representation of an action's retry state.

use super::actions::{ActionPath, ActionView};
use super::extractors::{
    ApiRequest, Body, IdempotencyHeader, IdempotentBody, RequireRole, RequireViewer,
};
use super::pagination::{DetailLevel, View};
use crate::domain::action::Action;
use crate::domain::action_source::ActionSource;
use crate::domain::retry::budget::HoldReason;
use crate::domain::retry::history::EndedAttempt;
use crate::domain::retry::policy::RetryPolicy;
use crate::domain::retry::{PolicySource, RetryState};
use crate::domain::time::Timestamp;
use crate::http::errors::format_retry_error_code;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::actions::ActionRef;
use crate::service::retries::{self, BulkRetryInput, RetryInput};
use crate::service::retry_preview::{Preview, PreviewInput};
use crate::service::retry_summary::{self, Summary};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, get, post};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(retry_actions)
        .add_handler(retry_action)
        .add_handler(retry_target_action)
        .add_handler(summarise_retries)
        .add_handler(preview_retries);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ActionRetry)]
pub struct RetryView {
    #[serde(flatten)]
    policy: Option<RetryPolicy>,
    source: Option<PolicySource>,
    /// Absent while the action is scheduled.
    state: Option<RetryState>,
    held_by: Option<HoldReason>,
    /// The total number of automatic and manual retries.
    retry_count: i32,
    next_retry_at: Option<Timestamp>,
    last_retry_status_code: Option<i32>,
    /// One entry per ended attempt, oldest first.
    history: Vec<EndedAttempt>,
}

impl RetryView {
    pub fn from_action(action: &Action, source: Option<&ActionSource>) -> Option<Self> {
        let policy = action.resolve_effective_policy(source);
        (policy.is_some() || action.has_failed()).then(|| Self {
            state: action.retry_state(),
            held_by: action.hold_reason(),
            source: policy.as_ref().map(|(source, _)| *source),
            policy: policy.map(|(_, policy)| policy),
            retry_count: action.retries.count,
            next_retry_at: action.next_retry_at(),
            last_retry_status_code: action.retries.last_code,
            history: action.list_ended_attempts(),
        })
    }
}

#[derive(Serialize, ToSchema)]
struct BulkRetryResult {
    matched: usize,
    retried: usize,
    /// Counts of skipped actions, keyed by the `errorCode` that a single retry would return.
    skipped: BTreeMap<String, usize>,
}

async fn execute_retry(
    request: &ApiRequest,
    action: ActionRef,
    IdempotentBody(input, idempotency_key): IdempotentBody<Option<RetryInput>>,
) -> Result<HttpResponse> {
    let context = request.build_view_context();
    let render =
        move |action| serde_json::to_value(ActionView::new(action, &context, DetailLevel::Full));
    let input = input.unwrap_or_default();
    request.respond_ok(
        &request
            .call_service(move |app, actor| {
                retries::retry_action(app, actor, &action, input, idempotency_key.as_ref(), render)
            })
            .await?,
    )
}

/// Retry a failed action, or reschedule its pending retry to an earlier time.
#[utoipa::path(
    tag = "Retries",
    params(IdempotencyHeader),
    request_body = Option<RetryInput>,
    responses((status = 200, body = ActionView)),
)]
#[post("/actions/{actionId}/retry")]
async fn retry_action(
    request: ApiRequest,
    path: Path<ActionPath>,
    body: IdempotentBody<Option<RetryInput>>,
) -> Result<HttpResponse> {
    execute_retry(&request, path.into(), body).await
}

/// Retry a target's action.
#[utoipa::path(
    tag = "Retries",
    params(IdempotencyHeader),
    request_body = Option<RetryInput>,
    responses((status = 200, body = ActionView)),
)]
#[post("/targets/{targetId}/actions/{actionId}/retry")]
async fn retry_target_action(
    request: ApiRequest,
    path: Path<ActionPath>,
    body: IdempotentBody<Option<RetryInput>>,
) -> Result<HttpResponse> {
    execute_retry(&request, path.into(), body).await
}

/// Retry multiple actions, with start times distributed over an interval.
#[utoipa::path(
    tag = "Retries",
    params(IdempotencyHeader),
    request_body = BulkRetryInput,
    responses((status = 200, body = BulkRetryResult)),
)]
#[post("/actions/retry")]
async fn retry_actions(
    request: ApiRequest,
    body: IdempotentBody<Option<BulkRetryInput>>,
) -> Result<HttpResponse> {
    let IdempotentBody(input, idempotency_key) = body;
    let counts = request
        .call_service(move |app, actor| {
            retries::retry_actions_in_bulk(
                app,
                actor,
                input.unwrap_or_default(),
                idempotency_key.as_ref(),
            )
        })
        .await?;
    request.respond_ok(&BulkRetryResult {
        matched: counts.retried + counts.skipped.values().sum::<usize>(),
        retried: counts.retried,
        skipped: counts
            .skipped
            .into_iter()
            .map(|(reason, count)| (format_retry_error_code(reason), count))
            .collect(),
    })
}

#[derive(Deserialize, IntoParams)]
struct SummaryQuery {
    /// A FIQL filter on actions.
    q: Option<String>,
}

/// Count retries and failures.
#[utoipa::path(tag = "Retries", params(SummaryQuery), responses((status = 200, body = Summary)))]
#[get("/retries/summary")]
async fn summarise_retries(
    request: ApiRequest,
    query: Query<SummaryQuery>,
) -> Result<HttpResponse> {
    request.respond_ok(
        &request
            .call_service(move |app, actor| {
                retry_summary::get_retry_summary(app, actor, query.q.as_deref())
            })
            .await?,
    )
}

/// Preview the schedule of a retry policy or maintenance window. Has no side effects.
#[utoipa::path(tag = "Retries", request_body = PreviewInput, responses((status = 200, body = Preview)))]
#[post("/retries/preview")]
async fn preview_retries(
    RequireRole(request): RequireViewer,
    body: Body<PreviewInput>,
) -> Result<HttpResponse> {
    request.respond_ok(
        &request
            .call_service(|app, actor| {
                crate::service::retry_preview::preview_retry_policy(app, actor, body.0)
            })
            .await?,
    )
}
