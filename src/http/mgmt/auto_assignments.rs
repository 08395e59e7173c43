//! Auto-assignments.

use super::action_sources::{
    ProgressView, RemarkQuery, SourceFields, build_set_link, build_source_url,
};
use super::extractors::{ApiRequest, Body, deserialize_body};
use super::immutable_fields::put_source;
use super::key_validation::RequestKeys;
use super::pagination::{DetailLevel, ListQuery, Paged, View, ViewContext};
use crate::domain::action::spec::ActionType;
use crate::domain::action_source::{ActionSourceKind, Command, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::ids::{DistributionSetId, SourceId};
use crate::domain::pagination::SoftDeletedMode;
use crate::domain::time::Timestamp;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::action_sources::{SourceInput, SourceRef, SourceUpdate, auto_assignments};
use crate::service::assignments::AssignmentOptions;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::sync::LazyLock;
use utoipa::ToSchema;

static AUTO_ASSIGNMENT_KEYS: LazyLock<RequestKeys> = LazyLock::new(|| {
    RequestKeys::from_schema::<NewAutoAssignment>().with_response::<AutoAssignmentView>()
});

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_auto_assignments)
        .add_handler(list_auto_assignments_of_set)
        .add_handler(create_auto_assignment)
        .add_handler(get_auto_assignment)
        .add_handler(update_auto_assignment)
        .add_handler(approve_auto_assignment)
        .add_handler(deny_auto_assignment)
        .add_handler(start_auto_assignment)
        .add_handler(pause_auto_assignment)
        .add_handler(resume_auto_assignment)
        .add_handler(reset_auto_assignment_breaker)
        .add_handler(delete_auto_assignment);
}

#[derive(ToSchema)]
struct NewAutoAssignment {
    #[serde(flatten)]
    input: SourceInput,
    #[serde(flatten)]
    options: AssignmentOptions,
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = AutoAssignment)]
struct AutoAssignmentView {
    #[serde(flatten)]
    fields: SourceFields,
    start_at: Option<Timestamp>,
    action_type: ActionType,
    confirmation_required: bool,
    approval_decided_by: Option<String>,
    approval_remark: Option<String>,
    #[serde(flatten)]
    progress: ProgressView,
    #[serde(rename = "_links")]
    links: Links,
}

impl View for AutoAssignmentView {
    type Entity = ActionSourceDetails;

    fn new(details: ActionSourceDetails, context: &ViewContext, _: DetailLevel) -> Self {
        let (source, self_url) =
            (&details.source, build_source_url(&context.api_url, &details.source));
        let commands: &[&str] = match source.status {
            SourceStatus::WaitingForApproval => &["approve", "deny"],
            SourceStatus::Ready => &["start"],
            SourceStatus::Running => &["pause"],
            SourceStatus::Paused => &["resume"],
            _ => &[],
        };
        let links = DetailLevel::Full.build_links(&self_url, |links| {
            links.with_link("distributionset", build_set_link(&context.api_url, &details))
        });
        Self {
            fields: SourceFields::from_source(source),
            start_at: source.deployment.start_at,
            action_type: source.deployment.action_spec.schedule.action_type,
            confirmation_required: source.deployment.confirmation_required,
            approval_decided_by: source.info.decided_by.clone(),
            approval_remark: source.info.approval_remark.clone(),
            progress: ProgressView::new(source, source.counts, source.total_targets, context.now),
            links: commands.iter().fold(links, |links, command| {
                links.with_link(command, self_url.build_link(command))
            }),
        }
    }
}

fn build_source_ref(id: SourceId) -> SourceRef {
    SourceRef(ActionSourceKind::AutoAssignment, id)
}

async fn respond_with_auto_assignments(
    request: &ApiRequest,
    set: Option<DistributionSetId>,
    query: &ListQuery,
) -> Result<HttpResponse> {
    request
        .list_sources::<AutoAssignmentView>(
            ActionSourceKind::AutoAssignment,
            SoftDeletedMode::Exclude,
            set,
            query,
            DetailLevel::Full,
        )
        .await
}

/// List auto-assignments.
#[utoipa::path(tag = "Auto-assignments", params(ListQuery), responses((status = 200, body = Paged<AutoAssignmentView>)))]
#[get("/autoassignments")]
async fn list_auto_assignments(
    request: ApiRequest,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_auto_assignments(&request, None, &query).await
}

/// List a set's auto-assignments.
#[utoipa::path(tag = "Auto-assignments", params(ListQuery), responses((status = 200, body = Paged<AutoAssignmentView>)))]
#[get("/distributionsets/{distributionSetId}/autoAssignments")]
async fn list_auto_assignments_of_set(
    request: ApiRequest,
    set: Path<DistributionSetId>,
    query: Query<ListQuery>,
) -> Result<HttpResponse> {
    respond_with_auto_assignments(&request, Some(*set), &query).await
}

/// Create an auto-assignment. It starts at `startAt`, or immediately if `startAt` is absent.
#[utoipa::path(tag = "Auto-assignments", request_body = NewAutoAssignment, responses((status = 201, body = AutoAssignmentView)))]
#[post("/autoassignments")]
async fn create_auto_assignment(request: ApiRequest, body: Body<Value>) -> Result<HttpResponse> {
    AUTO_ASSIGNMENT_KEYS.validate_keys(&body.0)?;
    let definition = NewAutoAssignment {
        input: deserialize_body(body.0.clone())?,
        options: deserialize_body(body.0)?,
    };
    let created = request
        .call_service(|app, actor| {
            auto_assignments::create_auto_assignment(
                app,
                actor,
                definition.input,
                definition.options,
            )
        })
        .await?;
    request.respond_created(&AutoAssignmentView::new(
        created,
        &request.build_view_context(),
        DetailLevel::Full,
    ))
}

/// Read an auto-assignment.
#[utoipa::path(tag = "Auto-assignments", responses((status = 200, body = AutoAssignmentView)))]
#[get("/autoassignments/{autoAssignmentId}")]
async fn get_auto_assignment(request: ApiRequest, id: Path<SourceId>) -> Result<HttpResponse> {
    request.respond_with_source::<AutoAssignmentView>(build_source_ref(*id)).await
}

/// Update an auto-assignment's name, description or retry policy.
#[utoipa::path(tag = "Auto-assignments", request_body = SourceUpdate, responses((status = 200, body = AutoAssignmentView)))]
#[put("/autoassignments/{autoAssignmentId}")]
async fn update_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    body: Body<Value>,
) -> Result<HttpResponse> {
    let source = build_source_ref(*id);
    put_source::<AutoAssignmentView>(&request, source, &AUTO_ASSIGNMENT_KEYS, body.0).await
}

/// Approve an auto-assignment.
#[utoipa::path(tag = "Auto-assignments", params(RemarkQuery), responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/approve")]
async fn approve_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Approve, query.0).await
}

/// Deny an auto-assignment.
#[utoipa::path(tag = "Auto-assignments", params(RemarkQuery), responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/deny")]
async fn deny_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Deny, query.0).await
}

/// Start an auto-assignment before its startAt.
#[utoipa::path(tag = "Auto-assignments", responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/start")]
async fn start_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Start, query.0).await
}

/// Pause an auto-assignment: assign no further targets, and hold retries.
#[utoipa::path(tag = "Auto-assignments", responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/pause")]
async fn pause_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Pause, query.0).await
}

/// Resume a paused auto-assignment.
#[utoipa::path(tag = "Auto-assignments", responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/resume")]
async fn resume_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Resume, query.0).await
}

/// Close the circuit breaker.
#[utoipa::path(tag = "Auto-assignments", responses((status = 204)))]
#[post("/autoassignments/{autoAssignmentId}/resetBreaker")]
async fn reset_auto_assignment_breaker(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::ResetBreaker, query.0).await
}

/// Delete an auto-assignment. Its actions continue.
#[utoipa::path(tag = "Auto-assignments", responses((status = 204)))]
#[delete("/autoassignments/{autoAssignmentId}")]
async fn delete_auto_assignment(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Delete, query.0).await
}
