//! Rollback and exclusion, for rollouts and auto-assignments.

use super::extractors::{ApiRequest, IdempotencyHeader, IdempotentBody};
use crate::domain::action_source::ActionSourceKind::{AutoAssignment, Rollout};
use crate::domain::ids::SourceId;
use crate::http::route_registry::RouteRegistry;
use crate::service::action_sources::SourceRef;
use crate::service::action_sources::exclusion::{ExclusionResult, exclude_targets};
use crate::service::action_sources::rollback::{RollbackResult, roll_back_source};
use crate::service::action_sources::target_selection::SelectionInput;
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Actor, App, Result};
use actix_web::web::Path;
use actix_web::{HttpResponse, post};
use serde::Serialize;

type SelectionBody = IdempotentBody<Option<SelectionInput>>;
type SelectionCommand<T> =
    fn(&App, &Actor, SourceRef, &SelectionInput, Option<&IdempotencyKey>) -> Result<T>;

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(roll_back_rollout)
        .add_handler(exclude_from_rollout)
        .add_handler(roll_back_auto_assignment)
        .add_handler(exclude_from_auto_assignment);
}

async fn run_command<T: Serialize + Send + 'static>(
    request: &ApiRequest,
    command: SelectionCommand<T>,
    source: SourceRef,
    IdempotentBody(input, key): SelectionBody,
) -> Result<HttpResponse> {
    let result = request.call_service(move |app, actor| {
        command(app, actor, source, &input.unwrap_or_default(), key.as_ref())
    });
    request.respond_ok(&result.await?)
}

/// Stop a rollout, or exclude the targets that match `q`, and return them to their previous sets.
#[utoipa::path(tag = "Rollouts", params(IdempotencyHeader), request_body = Option<SelectionInput>, responses((status = 200, body = RollbackResult)))]
#[post("/rollouts/{rolloutId}/rollback")]
async fn roll_back_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    body: SelectionBody,
) -> Result<HttpResponse> {
    run_command(&request, roll_back_source, SourceRef(Rollout, *id), body).await
}

/// Exclude the targets that match `q`, now or later, from a rollout and its thresholds.
#[utoipa::path(tag = "Rollouts", params(IdempotencyHeader), request_body = SelectionInput, responses((status = 200, body = ExclusionResult)))]
#[post("/rollouts/{rolloutId}/exclude")]
async fn exclude_from_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    body: SelectionBody,
) -> Result<HttpResponse> {
    run_command(&request, exclude_targets, SourceRef(Rollout, *id), body).await
}

/// Pause an auto-assignment, or exclude the targets that match `q`, and return them to their
/// previous sets.
#[utoipa::path(tag = "Auto-assignments", params(IdempotencyHeader), request_body = Option<SelectionInput>, responses((status = 200, body = RollbackResult)))]
#[post("/autoassignments/{autoAssignmentId}/rollback")]
async fn roll_back_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    body: SelectionBody,
) -> Result<HttpResponse> {
    run_command(&request, roll_back_source, SourceRef(AutoAssignment, *id), body).await
}

/// Exclude the targets that match `q`, now or later, from an auto-assignment.
#[utoipa::path(tag = "Auto-assignments", params(IdempotencyHeader), request_body = SelectionInput, responses((status = 200, body = ExclusionResult)))]
#[post("/autoassignments/{autoAssignmentId}/exclude")]
async fn exclude_from_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    body: SelectionBody,
) -> Result<HttpResponse> {
    run_command(&request, exclude_targets, SourceRef(AutoAssignment, *id), body).await
}
