//! Rollouts.

use super::action_sources::{
    ProgressView, RemarkQuery, SourceFields, build_set_link, build_source_url,
};
use super::extractors::{ApiRequest, Body, IdempotencyHeader, IdempotentBody, deserialize_body};
use super::immutable_fields::put_source;
use super::key_validation::RequestKeys;
use super::pagination::{
    DeletedQuery, DetailLevel, DetailQuery, FIRST_PAGE_QUERY, ListQuery, Paged, View, ViewContext,
};
use super::rollout_groups::GroupView;
use crate::domain::action::spec::ActionType;
use crate::domain::action_source::waiting_for::WaitingFor;
use crate::domain::action_source::{ActionSourceKind, Command, SourceStatus};
use crate::domain::action_source_details::ActionSourceDetails;
use crate::domain::ids::SourceId;
use crate::domain::time::Timestamp;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::Result;
use crate::service::action_sources::rollouts::{self, NewRollout};
use crate::service::action_sources::{SourceRef, SourceUpdate};
use crate::service::idempotency::IdempotencyKey;
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, delete, get, post, put};
use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;
use std::sync::LazyLock;
use utoipa::ToSchema;

pub static ROLLOUT_KEYS: LazyLock<RequestKeys> = LazyLock::new(|| {
    RequestKeys::from_schema::<NewRollout>()
        .with_response::<RolloutView>()
        .with_nested_response::<GroupView>("groups")
});

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry
        .add_handler(list_rollouts)
        .add_handler(create_rollout)
        .add_handler(get_rollout)
        .add_handler(update_rollout)
        .add_handler(retry_rollout)
        .add_handler(approve_rollout)
        .add_handler(deny_rollout)
        .add_handler(start_rollout)
        .add_handler(pause_rollout)
        .add_handler(resume_rollout)
        .add_handler(stop_rollout)
        .add_handler(trigger_next_group)
        .add_handler(reset_rollout_breaker)
        .add_handler(delete_rollout);
}

#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Rollout)]
struct RolloutView {
    #[serde(flatten)]
    fields: SourceFields,
    #[serde(rename = "type")]
    force_type: ActionType,
    forcetime: Timestamp,
    dynamic: bool,
    deleted: bool,
    /// Present while `status` is `running`.
    waiting_for: Option<WaitingFor>,
    #[serde(flatten)]
    details: Option<RolloutDetailsView>,
    #[serde(rename = "_links")]
    links: Links,
}

/// Included in list responses only with `representation=full`.
#[skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RolloutDetails)]
struct RolloutDetailsView {
    #[serde(flatten)]
    progress: ProgressView,
    total_groups: usize,
    start_at: Option<Timestamp>,
    approve_decided_by: Option<String>,
    approval_remark: Option<String>,
}

impl View for RolloutView {
    type Entity = ActionSourceDetails;

    fn new(details: ActionSourceDetails, context: &ViewContext, detail: DetailLevel) -> Self {
        let (rollout, self_url) =
            (&details.source, build_source_url(&context.api_url, &details.source));
        let links = detail.build_links(&self_url, |links| {
            let commands = ["start", "pause", "resume", "triggerNextGroup", "approve", "deny"];
            let links = commands.into_iter().fold(links, |links, command| {
                links.with_link(command, self_url.build_link(command))
            });
            links
                .with_link(
                    "groups",
                    self_url.build_link(format_args!("deploygroups?{FIRST_PAGE_QUERY}")),
                )
                .with_link("distributionset", build_set_link(&context.api_url, &details))
        });
        Self {
            fields: SourceFields::from_source(rollout),
            force_type: rollout.deployment.action_spec.schedule.action_type,
            forcetime: rollout
                .deployment
                .action_spec
                .schedule
                .force_time
                .unwrap_or(Timestamp::EPOCH),
            dynamic: rollout.deployment.dynamic.is_some(),
            deleted: rollout.status == SourceStatus::Deleted,
            waiting_for: rollout.compute_waiting_for(),
            details: (detail == DetailLevel::Full).then(|| RolloutDetailsView {
                progress: ProgressView::new(
                    rollout,
                    rollout.counts,
                    rollout.total_targets,
                    context.now,
                ),
                total_groups: rollout.groups.len(),
                start_at: rollout.deployment.start_at,
                approve_decided_by: rollout.info.decided_by.clone(),
                approval_remark: rollout.info.approval_remark.clone(),
            }),
            links,
        }
    }
}

fn build_source_ref(id: SourceId) -> SourceRef {
    SourceRef(ActionSourceKind::Rollout, id)
}

async fn create_and_render_rollout(
    request: &ApiRequest,
    definition: NewRollout,
    idempotency_key: Option<IdempotencyKey>,
) -> Result<HttpResponse> {
    let context = request.build_view_context();
    let render =
        move |rollout| serde_json::to_value(RolloutView::new(rollout, &context, DetailLevel::Full));
    request.respond_created(
        &request
            .call_service(move |app, actor| {
                rollouts::create_rollout(app, actor, definition, idempotency_key.as_ref(), render)
            })
            .await?,
    )
}

/// List rollouts.
#[utoipa::path(tag = "Rollouts", params(ListQuery, DetailQuery, DeletedQuery), responses((status = 200, body = Paged<RolloutView>)))]
#[get("/rollouts")]
async fn list_rollouts(
    request: ApiRequest,
    query: Query<ListQuery>,
    detail: Query<DetailQuery>,
    deleted: Query<DeletedQuery>,
) -> Result<HttpResponse> {
    let (deleted, detail) = (deleted.to_deleted_mode(), detail.to_detail_level());
    request
        .list_sources::<RolloutView>(ActionSourceKind::Rollout, deleted, None, &query, detail)
        .await
}

/// Create a rollout and distribute the matching targets among its groups.
#[utoipa::path(tag = "Rollouts", params(IdempotencyHeader), request_body = NewRollout, responses((status = 201, body = RolloutView)))]
#[post("/rollouts")]
async fn create_rollout(request: ApiRequest, body: IdempotentBody<Value>) -> Result<HttpResponse> {
    let IdempotentBody(body, idempotency_key) = body;
    ROLLOUT_KEYS.validate_keys(&body)?;
    // Deserialized separately, because errors inside a `flatten` field omit the field path.
    let definition = NewRollout {
        input: deserialize_body(body.clone())?,
        options: deserialize_body(body.clone())?,
        group_options: deserialize_body(body)?,
    };
    create_and_render_rollout(&request, definition, idempotency_key).await
}

/// Read a rollout.
#[utoipa::path(tag = "Rollouts", responses((status = 200, body = RolloutView)))]
#[get("/rollouts/{rolloutId}")]
async fn get_rollout(request: ApiRequest, id: Path<SourceId>) -> Result<HttpResponse> {
    request.respond_with_source::<RolloutView>(build_source_ref(*id)).await
}

/// Update a rollout's name, description, retry policy or safety settings.
#[utoipa::path(tag = "Rollouts", request_body = SourceUpdate, responses((status = 200, body = RolloutView)))]
#[put("/rollouts/{rolloutId}")]
async fn update_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    body: Body<Value>,
) -> Result<HttpResponse> {
    put_source::<RolloutView>(&request, build_source_ref(*id), &ROLLOUT_KEYS, body.0).await
}

/// Create a new rollout for the failed targets of a finished rollout.
#[utoipa::path(tag = "Rollouts", params(IdempotencyHeader), responses((status = 201, body = RolloutView)))]
#[post("/rollouts/{rolloutId}/retry")]
async fn retry_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    body: IdempotentBody<Value>,
) -> Result<HttpResponse> {
    let definition = request
        .call_service(move |app, actor| rollouts::build_retry_rollout(app, actor, *id))
        .await?;
    create_and_render_rollout(&request, definition, body.1).await
}

/// Approve a rollout.
#[utoipa::path(tag = "Rollouts", params(RemarkQuery), responses((status = 204)))]
#[post("/rollouts/{rolloutId}/approve")]
async fn approve_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Approve, query.0).await
}

/// Deny a rollout.
#[utoipa::path(tag = "Rollouts", params(RemarkQuery), responses((status = 204)))]
#[post("/rollouts/{rolloutId}/deny")]
async fn deny_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Deny, query.0).await
}

/// Start a rollout.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/start")]
async fn start_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Start, query.0).await
}

/// Pause a rollout: start no further actions, and hold retries.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/pause")]
async fn pause_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Pause, query.0).await
}

/// Resume a paused rollout.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/resume")]
async fn resume_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Resume, query.0).await
}

/// Stop a rollout permanently, and cancel its active actions.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/stop")]
async fn stop_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Stop, query.0).await
}

/// Start the next group now.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/triggerNextGroup")]
async fn trigger_next_group(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::TriggerNextGroup, query.0).await
}

/// Close the circuit breaker.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[post("/rollouts/{rolloutId}/resetBreaker")]
async fn reset_rollout_breaker(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::ResetBreaker, query.0).await
}

/// Delete a rollout, and end its actions without confirmation from the devices.
#[utoipa::path(tag = "Rollouts", responses((status = 204)))]
#[delete("/rollouts/{rolloutId}")]
async fn delete_rollout(
    request: ApiRequest,
    id: Path<SourceId>,
    query: Query<RemarkQuery>,
) -> Result<HttpResponse> {
    request.execute_command(build_source_ref(*id), Command::Delete, query.0).await
}
