//! Endpoints that assign a distribution set, through the target resource or the set resource.

use super::extractors::{ApiRequest, IdempotencyHeader, IdempotentBody, deserialize_body};
use super::key_validation::RequestKeys;
use super::targets::build_target_url;
use crate::domain::error::DomainError;
use crate::domain::ids::{ActionId, DistributionSetId};
use crate::domain::validation;
use crate::http::links::Links;
use crate::http::route_registry::RouteRegistry;
use crate::service::assignments::{self, AssignmentMode, AssignmentOptions, AssignmentRequest};
use crate::service::idempotency::IdempotencyKey;
use crate::service::{Result, targets};
use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, post};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::LazyLock;
use utoipa::{IntoParams, ToSchema};

static ASSIGNMENT_KEYS: LazyLock<RequestKeys> =
    LazyLock::new(RequestKeys::from_schema::<AssignmentItem<DistributionSetId>>);

pub fn register_routes(registry: &mut RouteRegistry<'_>) {
    registry.add_handler(assign_set).add_handler(assign_targets);
}

#[derive(Deserialize, IntoParams)]
struct OfflineQuery {
    /// Record the set as installed, without deploying it to the device.
    offline: Option<bool>,
}

#[derive(ToSchema)]
struct AssignmentItem<Id> {
    id: Id,
    #[serde(flatten)]
    options: AssignmentOptions,
}

#[derive(Deserialize)]
struct ItemId<Id> {
    id: Id,
}

/// Deserializes `id` and the options separately, because errors inside a `flatten` field do not
/// include the field path.
fn parse_assignment_items<Id: DeserializeOwned>(
    body: Vec<Value>,
) -> Result<Vec<AssignmentItem<Id>>, DomainError> {
    let ids = body.iter().map(|item| serde_json::json!({"id": item.get("id")})).collect();
    let body = Value::Array(body);
    ASSIGNMENT_KEYS.validate_keys(&body)?;
    let ids: Vec<ItemId<Id>> = deserialize_body(ids)?;
    let options: Vec<AssignmentOptions> = deserialize_body(body)?;
    Ok(ids
        .into_iter()
        .zip(options)
        .map(|(ItemId { id }, options)| AssignmentItem { id, options })
        .collect())
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AssignmentResult {
    assigned: usize,
    already_assigned: usize,
    total: usize,
    assigned_actions: Vec<AssignedAction>,
}

#[derive(Serialize, ToSchema)]
struct AssignedAction {
    id: ActionId,
    #[serde(rename = "_links")]
    links: Links,
}

async fn execute_assignments(
    request: &ApiRequest,
    required_set: Option<DistributionSetId>,
    requests: Vec<AssignmentRequest>,
    mode: AssignmentMode,
    idempotency_key: Option<IdempotencyKey>,
) -> Result<HttpResponse> {
    let result = request
        .call_service(move |app, actor| {
            assignments::assign_sets(
                app,
                actor,
                required_set,
                requests,
                mode,
                idempotency_key.as_ref(),
            )
        })
        .await?;
    let to_assigned_action = |(id, controller_id): &(ActionId, String)| {
        let self_link = build_target_url(&request.api_url, controller_id)
            .build_link(format_args!("actions/{id}"));
        AssignedAction { id: *id, links: Links::default().with_link("self", self_link) }
    };
    request.respond_ok(&AssignmentResult {
        assigned: result.actions.len(),
        already_assigned: result.already_assigned,
        total: result.actions.len() + result.already_assigned,
        assigned_actions: result.actions.iter().map(to_assigned_action).collect(),
    })
}

/// Assign a distribution set to a target. The body may also be a single-element array.
#[utoipa::path(
    tag = "Targets",
    params(OfflineQuery, IdempotencyHeader),
    request_body = inline(AssignmentItem<DistributionSetId>),
    responses((status = 200, body = AssignmentResult)),
)]
#[post("/targets/{targetId}/assignedDS")]
async fn assign_set(
    request: ApiRequest,
    controller_id: Path<String>,
    query: Query<OfflineQuery>,
    body: IdempotentBody<Vec<Value>>,
) -> Result<HttpResponse> {
    let items = parse_assignment_items(body.0)?;
    if items.is_empty() {
        let controller_id = controller_id.clone();
        request
            .call_service(move |app, actor| targets::get_target(app, actor, &controller_id))
            .await?;
    }
    let assignments = items.into_iter().map(|AssignmentItem { id, options }| AssignmentRequest {
        controller_id: controller_id.clone(),
        set: id,
        options,
    });
    let mode = AssignmentMode { offline: query.offline == Some(true), skip_unknown_targets: false };
    execute_assignments(&request, None, assignments.collect(), mode, body.1).await
}

/// Assign a distribution set to targets. Each `id` is a controller id; unknown ids are skipped.
#[utoipa::path(
    tag = "Sets",
    params(OfflineQuery, IdempotencyHeader),
    request_body = inline(Vec<AssignmentItem<String>>),
    responses((status = 200, body = AssignmentResult)),
)]
#[post("/distributionsets/{distributionSetId}/assignedTargets")]
async fn assign_targets(
    request: ApiRequest,
    set: Path<DistributionSetId>,
    query: Query<OfflineQuery>,
    body: IdempotentBody<Vec<Value>>,
) -> Result<HttpResponse> {
    let assignments = parse_assignment_items::<String>(body.0)?.into_iter().map(
        |AssignmentItem { id, options }| {
            validation::validate_required_text("id", &id, validation::MAX_CONTROLLER_ID_LENGTH)?;
            Ok(AssignmentRequest { controller_id: id, set: *set, options })
        },
    );
    let mode = AssignmentMode { offline: query.offline == Some(true), skip_unknown_targets: true };
    execute_assignments(&request, Some(*set), assignments.collect::<Result<_>>()?, mode, body.1)
        .await
}
